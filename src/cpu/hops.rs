//! Several hops of sampling and relabelling, over one relation or many.
//!
//! Node ids count within their type, and each type has its own list of the nodes met so far.

use std::mem::take;

use super::column::Column;
use super::csr;
use super::excluded::{ExcludedEdges, RowExclusions};
use super::period::{self, Period};
use super::rows::{Plan, Taken};
use super::sample::{ALL, HubWeights, Sampler, TimeFilter};
use super::visited::Visited;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};
use crate::runtime::rng::Key;

/// The in-edges of one edge type.
pub(crate) struct InEdges<'a, O, I> {
    /// The node types of the two ends.
    pub(crate) source: usize,
    pub(crate) destination: usize,
    pub(crate) indptr: &'a [O],
    pub(crate) indices: &'a [I],
    /// Absent where an edge's id is its position.
    pub(crate) edge_ids: Option<&'a [O]>,
    pub(crate) weights: Option<(Column<'a>, Option<&'a HubWeights>)>,
    /// The `times` and `bounds` of a [`Period`].
    pub(crate) times: Option<(&'a [i64], &'a [[i64; 2]])>,
    pub(crate) holes: Option<ExcludedEdges>,
}

/// The times of a relation's sources, where they hide edges that the edges' own times show.
#[derive(Clone, Copy)]
pub(crate) struct SourceTimes<'a> {
    /// For each source, a number that orders as its time does.
    pub(crate) times: Column<'a>,
    pub(crate) num_sources: usize,
    /// For each seed, or for all: the first such number that it does not see.
    pub(crate) ends: &'a [i64],
}

/// What all the hops of one call share.
pub(crate) struct Sampling<'a, O, I> {
    pub(crate) relations: Vec<InEdges<'a, O, I>>,
    /// For each relation, or for none.
    pub(crate) source_times: Vec<Option<SourceTimes<'a>>>,
    /// For each node type.
    pub(crate) num_nodes: Vec<usize>,
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) latest: bool,
    pub(crate) disjoint: bool,
    pub(crate) key: Key,
}

/// The nodes of one type that a hop samples for.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub(crate) nodes: Ids<'a>,
    /// In a disjoint batch, the seed that each stands for.
    pub(crate) owners: Ids<'a>,
    /// Where each stands in the hop's list, if this is only a part of that.
    pub(crate) places: Option<Ids<'a>>,
}

/// Which nodes a hop samples for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Frontier {
    /// All that were met so far, as DGL's blocks have it.
    All,
    /// Those that the last hop added, as PyG's subgraphs have it.
    New,
}

pub(crate) struct Hops<O, I> {
    /// For each node type: the seeds, then the other nodes in the order they were met.
    pub(crate) nodes: Vec<Buffer<I>>,
    /// For each node type of a disjoint batch: the seed that each node was sampled for.
    pub(crate) seed_index: Option<Vec<Buffer<I>>>,
    /// For the start and then for each hop: how many nodes of each type had been met.
    pub(crate) met: Vec<Vec<usize>>,
    /// For each hop and relation. Its `indices` are positions in `nodes`.
    pub(crate) edges: Vec<Vec<Taken<O, I>>>,
}

/// The key of one relation's part of a hop. With LABOR, relations from one node type share theirs.
pub(crate) fn hop_key(
    key: Key,
    labor: bool,
    (hop, relation, source): (usize, usize, usize),
    (relations, node_types): (usize, usize),
) -> Key {
    key.child(if labor { hop * node_types + source } else { hop * relations + relation } as u64)
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// One relation's part of a hop of the call that has `key`. `met` numbers the sources, and comes
    /// with a [`Plan::margin`].
    pub(crate) fn sample(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        Rows { nodes: seeds, owners, places }: Rows<'_>,
        fanout: usize,
        met: Option<(&mut Visited<I>, usize)>,
    ) -> Result<Taken<O, I>> {
        let edges = &self.relations[relation];
        let types = (self.relations.len(), self.num_nodes.len());
        let sources = self.source_times.get(relation).copied().flatten();
        let ends = sources
            .map(|it| id::tabulate(seeds.len(), |row| period::of_row(it.ends, owners, row)))
            .transpose()?;
        let sampler = Sampler {
            fanouts: &[fanout],
            replace: self.replace,
            labor: self.labor,
            key: hop_key(key, self.labor, (hop, relation, edges.source), types),
            sources: I::ids(edges.indices),
            types: None,
            weights: edges.weights.map(|(weights, _)| weights),
            hubs: edges.weights.and_then(|(_, hubs)| hubs),
            time: sources.zip(ends.as_deref()).map(|(sources, columns)| TimeFilter {
                columns,
                nodes: Some((sources.times, sources.num_sources)),
                edges: None,
            }),
            period: edges.times.map(|(times, bounds)| Period {
                times,
                bounds,
                seeds: owners,
                latest: if self.latest { fanout } else { ALL },
            }),
            holes: edges.holes.as_ref().map(|holes| RowExclusions { holes, seeds: owners }),
            places,
        };
        let mut plan =
            Plan::new((O::ids(edges.indptr), edges.indices.len()), ("seeds", seeds), &sampler)?;
        match met {
            Some((met, margin)) => {
                plan.margin = if self.disjoint { 0 } else { margin };
                met.fill(&plan, (edges.indices, edges.edge_ids), owners)
            }
            None => plan.fill(Some(edges.indices), edges.edge_ids),
        }
    }

    /// A hop for each of `fanouts`, from valid `seeds` of each node type.
    pub(crate) fn hops(
        &self,
        seeds: Vec<Buffer<I>>,
        fanouts: &[Vec<usize>],
        frontier: Frontier,
    ) -> Result<Hops<O, I>> {
        let mut earlier = vec![0; self.relations.len()];
        self.hops_by(seeds, (fanouts.len(), frontier), |hop, rows, met| {
            // The last hop has most of an edge list, so the others are copied in front of it.
            let is_listed = frontier == Frontier::New && hop + 1 == fanouts.len();
            let sample = |(at, edges): (usize, &InEdges<'_, O, I>)| {
                let met = Some((&mut met[edges.source], if is_listed { earlier[at] } else { 0 }));
                let rows = rows[edges.destination];
                let taken = self.sample(self.key, (hop, at), rows, fanouts[hop][at], met)?;
                earlier[at] += taken.len();
                Ok(taken)
            };
            self.relations.iter().enumerate().map(sample).collect()
        })
    }

    /// `count` hops, of which `sample` gives every relation's part, relabelled. It gets the rows and
    /// the nodes met by node type.
    pub(crate) fn hops_by(
        &self,
        seeds: Vec<Buffer<I>>,
        (count, frontier): (usize, Frontier),
        mut sample: impl FnMut(usize, &[Rows<'_>], &mut [Visited<I>]) -> Result<Vec<Taken<O, I>>>,
    ) -> Result<Hops<O, I>> {
        let (mut nodes, mut first) = (Vec::new(), 0);
        let total = seeds.iter().map(|seeds| seeds.len()).sum();
        for (seeds, &count) in seeds.into_iter().zip(&self.num_nodes) {
            let len = seeds.len();
            nodes.push(match self.disjoint {
                true => Visited::disjoint(seeds, count, (first, total))?,
                false => Visited::shared(seeds, count),
            });
            first += len;
        }
        let counts = |nodes: &[Visited<I>]| -> Vec<usize> {
            nodes.iter().map(|nodes| nodes.nodes().len()).collect()
        };
        let (mut met, mut edges) = (vec![counts(&nodes)], Vec::new());
        for hop in 0..count {
            parallel::check_interrupt()?;
            let range = |node_type: usize| match (frontier, hop) {
                (Frontier::New, 1..) => met[hop - 1][node_type]..met[hop][node_type],
                _ => 0..met[hop][node_type],
            };
            let copies = nodes.iter().enumerate().map(|(at, known)| known.copy(range(at)));
            let copies: Vec<_> = copies.collect::<Result<_>>()?;
            let rows = copies.iter().map(|(nodes, owners)| Rows {
                nodes: I::ids(nodes),
                owners: I::ids(owners),
                places: None,
            });
            let sampled = sample(hop, &rows.collect::<Vec<_>>(), &mut nodes)?;
            memory::push(&mut met, counts(&nodes))?;
            memory::push(&mut edges, sampled)?;
        }
        let (nodes, seeds): (_, Vec<_>) = nodes.into_iter().map(Visited::finish).unzip();
        Ok(Hops { nodes, seed_index: seeds.into_iter().collect(), met, edges })
    }
}

impl<O: Id, I: Id> Hops<O, I> {
    /// One relation's edges from all hops of a [`Frontier::New`] sample: the sources followed by
    /// the destinations, and the edge ids.
    pub(crate) fn take_edge_list(&mut self, relation: usize) -> Result<(Buffer<I>, Buffer<O>)> {
        let total: usize = self.edges.iter().map(|hop| hop[relation].len()).sum();
        let (mut ends, mut ids) = match self.edges.last_mut().map(|hop| &mut hop[relation]) {
            Some(last) if last.ids.len() == total => (take(&mut last.indices), take(&mut last.ids)),
            _ => (Buffer::default(), Buffer::new(total)?),
        };
        ends.resize(2 * total)?;
        let (mut sources, mut destinations) = ends.split_at_mut(total);
        let (mut ids_left, mut first) = (&mut ids[..], 0);
        for hop in self.edges.iter().map(|hop| &hop[relation]) {
            parallel::copy(&hop.indices, carve(&mut sources, hop.ids.len()))?;
            parallel::copy(&hop.ids, carve(&mut ids_left, hop.ids.len()))?;
            let destinations = carve(&mut destinations, hop.len());
            csr::expand_into(&hop.indptr, destinations, |row| I::of(first + row))?;
            first += hop.indptr.len() - 1;
        }
        Ok((ends, ids))
    }
}
