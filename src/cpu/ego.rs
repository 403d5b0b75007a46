//! ShaDow's subgraphs (Zeng et al., 2021): the nodes that a few hops reach from one seed, with all
//! the edges among them.
//!
//! The draws and the layout are those of PyG's sampler. A hop samples for every node that the hop
//! before it drew, also for one that was met earlier. The nodes of a seed are sorted, and the edges
//! are sorted by source and then by destination.

use super::csr::{self, Span};
use super::group::{Grouped, group_by_row};
use super::hops::{HopNodes, Sampling};
use super::induced::{HubsOf, Members};
use super::order::sort;
use super::rows::{Everything, Picker, Picks, Plan};
use super::sample::{Sampler, Scratch};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;

pub(crate) struct Egos<I> {
    pub(crate) nodes: Buffer<I>,
    /// Where each seed's nodes start, and where the last one's end.
    pub(crate) offsets: Buffer<i64>,
    /// The position of each seed in `nodes`.
    pub(crate) roots: Buffer<i64>,
    /// The positions of the sources, followed by those of the destinations.
    pub(crate) ends: Buffer<i64>,
    pub(crate) ids: Buffer<i64>,
}

/// Takes a row whole if it is no longer than the fanout, even with replacement.
struct ShortRowsWhole<'a>(&'a Sampler<'a>);

impl Picker for ShortRowsWhole<'_> {
    fn count(&self, _: usize, span: Span) -> Result<usize> {
        Ok(span.len().min(self.0.fanouts[0]))
    }

    fn pick(
        &self,
        at: usize,
        span: Span,
        scratch: &mut Scratch,
        out: &mut Picks<'_>,
    ) -> Result<()> {
        match span.len() <= self.0.fanouts[0] {
            true => Everything.pick(at, span, scratch, out),
            false => self.0.pick(at, span, scratch, out),
        }
    }
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// For a graph of one type, and valid `seeds`.
    pub(crate) fn egos(
        &self,
        seeds: Ids<'_>,
        fanouts: &[usize],
        hubs: HubsOf<'_>,
    ) -> Result<Egos<I>> {
        I::ensure_holds(seeds.len(), "seeds")?;
        // For the start and for each hop: the nodes drawn, and where those of each seed start.
        let mut drawn = vec![(seeds.convert::<I>()?, id::range::<i64>(seeds.len() + 1)?)];
        for (hop, &fanout) in fanouts.iter().enumerate() {
            let (nodes, starts) = &drawn[hop];
            let rows = HopNodes::new(I::ids(nodes), Ids::I64(&[]));
            let taken = self.with_sampler(self.key, (hop, 0), rows, fanout, |sampler| {
                let picker = ShortRowsWhole(sampler);
                let plan = Plan::new(self.offsets(0), ("seeds", rows.nodes), &picker)?;
                plan.fill::<i64, I>(Some(self.relations[0].indices), None)
            })?;
            I::ids(&taken.indices).ensure_below("the sources", self.num_nodes[0], "nodes")?;
            let starts = id::tabulate(starts.len(), |seed| taken.indptr[starts[seed].index()])?;
            memory::push(&mut drawn, (taken.indices, starts))?;
        }

        let mut lists = memory::filled(seeds.len(), Vec::new())?;
        parallel::for_each(lists.chunks_mut(16).enumerate(), |(task, lists)| {
            for (seed, list) in (16 * task..).zip(lists) {
                for (nodes, starts) in &drawn {
                    let nodes = &nodes[starts[seed].index()..starts[seed + 1].index()];
                    memory::extend(list, 0..nodes.len(), |at| nodes[at])?;
                }
                sort(list)?;
                list.dedup();
            }
            Ok(())
        })?;
        let (mut offsets, mut roots) =
            (Buffer::zeroed(seeds.len() + 1)?, Buffer::new(seeds.len())?);
        let mut nodes = Buffer::new(lists.iter().map(Vec::len).sum())?;
        for (seed, list) in lists.iter().enumerate() {
            let start = Id::index(offsets[seed]);
            nodes[start..][..list.len()].copy_from_slice(list);
            roots[seed] =
                (start + list.partition_point(|node| node.wide() < seeds.get(seed))) as i64;
            offsets[seed + 1] = (start + list.len()) as i64;
        }

        let seed_index: Buffer<I> = csr::expand(&offsets)?;
        let members =
            Members { nodes: &nodes, seed_index: Some(&seed_index), hop_ends: vec![nodes.len()] };
        let edges = self.induce(&[members], seeds.len(), hubs)?.swap_remove(0);
        let (sources, destinations) = edges.ends.split_at(edges.ids.len());
        let ids = &edges.ids[..];
        let sorted: Grouped<i64, _, _> =
            group_by_row(("sources", sources), (nodes.len(), "nodes"), |at| {
                (destinations[at].wide(), ids[at].wide())
            })?;
        let mut ends = Buffer::new(2 * ids.len())?;
        let (sources, destinations) = ends.split_at_mut(ids.len());
        csr::expand_into(&sorted.indptr, sources, i64::of)?;
        parallel::copy(&sorted.first, destinations)?;
        Ok(Egos { nodes, offsets, roots, ends, ids: sorted.second })
    }
}
