//! The edges among a batch's nodes.
//!
//! Each node's row is read, and the edges whose source is in the batch are kept. Few are, so a
//! small table of bits turns most sources away before the table of positions is asked. A row that
//! is much longer than the batch is not read: the batch's nodes are looked up in the row's own
//! index instead. So the cost depends on neither the graph's size nor a hub's degree.

use std::ops::Range;
use std::sync::Arc;

use super::csr::Span;
use super::group::{Grouped, group_by_row};
use super::hops::{HopNodes, Hops, Sampling};
use super::hub_sources::{HubSources, LOOKUP_COST};
use super::id_table::{Slots, Table, Word, with_slots};
use super::long_rows::LONG;
use super::order::sort;
use super::rows::{PAGES_AT_ONCE, Plan, Row};
use super::sample::{ALL, Sampler};
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::{prefetch, prefetch_far, prefetch_run, vectorized};

/// A set's filter has this many bits for each member, unless one for each node is fewer.
const BITS_PER_MEMBER: usize = 64;
/// Rows per task, in a batch that shares its nodes.
const CHUNK: usize = 256;
/// How many rows ahead a row is prefetched.
const AHEAD: usize = 3;
/// A row is filtered so many edges at a time.
const PIECE: usize = 512;

/// Gives a relation's index of long rows. It is called only if the index is of use.
pub(crate) type HubsOf<'a> = &'a dyn Fn(usize) -> Result<Option<Arc<HubSources>>>;

/// The nodes of one type in a batch.
pub(crate) struct Members<'a, I> {
    pub(crate) nodes: &'a [I],
    /// In a disjoint batch, the seed that each belongs to.
    pub(crate) seed_index: Option<&'a [I]>,
    /// How many of them there were after each hop.
    pub(crate) hop_ends: Vec<usize>,
}

/// One relation's edges among the members. An edge belongs to the hop that added its later end.
pub(crate) struct Induced<O, I> {
    /// The positions of the sources, followed by those of the destinations.
    pub(crate) ends: Buffer<I>,
    pub(crate) ids: Buffer<O>,
    pub(crate) count_by_hop: Vec<usize>,
}

impl<O: Id, I: Id> Hops<O, I> {
    pub(crate) fn members(&self) -> Vec<Members<'_, I>> {
        let members = |at: usize| Members {
            nodes: &self.nodes[at],
            seed_index: self.seed_index.as_ref().map(|all| &all[at][..]),
            hop_ends: self.num_visited[1..].iter().map(|counts| counts[at]).collect(),
        };
        (0..self.nodes.len()).map(members).collect()
    }
}

/// Finds the position of a node among some members. A repeated node has its first.
struct Set {
    filter: Vec<u64>,
    positions: Table,
}

impl Set {
    fn new<I: Id>(
        nodes: &[I],
        members: impl DoubleEndedIterator<Item = usize> + ExactSizeIterator,
        num_nodes: usize,
    ) -> Result<Self> {
        let bits = num_nodes.min(members.len().saturating_mul(BITS_PER_MEMBER));
        let mut filter = memory::filled(bits.div_ceil(64).next_power_of_two(), 0_u64)?;
        let mut positions = Table::new(num_nodes as u64, members.len())?;
        let (mask, mut pace) = (filter.len() - 1, Pace::default());
        i32::ensure_holds(nodes.len(), "nodes of one subgraph")?;
        with_slots!(&mut positions, |slots| {
            let slots = &mut slots[..];
            for at in members.rev() {
                pace.advance(1)?;
                slots.prefetch(nodes[at.saturating_sub(16)].index() as u64);
                let node = nodes[at].index();
                filter[(node / 64) & mask] |= 1 << (node % 64);
                *slots.entry(node as u64) = Word::of(at as u64 + 1);
            }
        });
        Ok(Self { filter, positions })
    }

    /// Calls `found` with the offset of each of the `sources` that may be a member.
    #[inline(always)]
    fn sift<I: Id>(&self, sources: &[I], mut found: impl FnMut(usize)) {
        let Some(last) = self.filter.len().checked_sub(1) else { return };
        let bit = |node: usize| self.filter[(node / 64) & last] >> (node % 64) & 1;
        for (block, sources) in sources.chunks(64).enumerate() {
            let mut mask = sources.iter().rev().fold(0, |mask, it| 2 * mask + bit(it.index()));
            while mask != 0 {
                found(64 * block + mask.trailing_zeros() as usize);
                mask &= mask - 1;
            }
        }
    }
}

/// An edge's position in the graph, and those of its source and its destination in the batch.
type Found = [usize; 3];

/// One relation, as the rows of the batch see it.
struct Search<'a, O, I> {
    indptr: &'a [O],
    indices: &'a [I],
    sampler: &'a Sampler<'a>,
    /// For each destination, the part of its row that its seed may see.
    rows: &'a [Row],
    sources: &'a Members<'a, I>,
    destinations: &'a Members<'a, I>,
    num_sources: usize,
    hubs: Option<&'a HubSources>,
}

/// Whether it is quicker to look up so many nodes than to read the row.
fn is_hub(row: Span, lookups: usize) -> bool {
    row.len() >= LONG && lookups.saturating_mul(LOOKUP_COST) < row.len()
}

impl<O: Id, I: Id> Search<'_, O, I> {
    /// The edges from the `count` members of `set`, which `member` lists, into the listed rows.
    fn find(
        &self,
        (set, count, member): (&Set, usize, &dyn Fn(usize) -> usize),
        listed: &[usize],
    ) -> Result<Vec<Found>> {
        let (mut found, mut pace) = (Vec::new(), Pace::default());
        for (nth, &row) in listed.iter().enumerate() {
            if nth % PAGES_AT_ONCE == 0 {
                // The first read of a row waits for a page-table lookup. Several can run at once.
                let next = listed[nth..].iter().take(PAGES_AT_ONCE + AHEAD);
                next.for_each(|&row| prefetch_far(self.indices, self.rows[row].span.start));
            }
            if let Some(&later) = listed.get(nth + AHEAD) {
                let span = self.rows[later].span;
                prefetch_run(self.indices, span.start, span.len(), 16);
            }
            let span = self.rows[row].span;
            let hubs = self.hubs.filter(|_| is_hub(span, count));
            let node = self.destinations.nodes[row].index();
            let whole =
                hubs.map(|_| Span::of(self.indptr, node, self.indices.len())).transpose()?;
            if let Some(table) = hubs.zip(whole).and_then(|(hubs, whole)| hubs.get(whole)) {
                let mut edges = Vec::new();
                for source in (0..count).map(|nth| self.sources.nodes[member(nth)].index()) {
                    pace.advance(LOOKUP_COST)?;
                    for edge in table.edges_from(source, I::ids(self.indices)) {
                        if span.range().contains(&edge) {
                            memory::push(&mut edges, edge)?;
                        }
                    }
                }
                sort(&mut edges)?;
                edges.dedup(); // A repeated node has found its edges more than once.
                let edge = |at: usize| [edges[at], self.indices[edges[at]].index(), row];
                memory::extend(&mut found, 0..edges.len(), edge)?;
                continue;
            }
            for start in span.range().step_by(PIECE) {
                let sources = &self.indices[start..span.end.min(start + PIECE)];
                pace.advance(sources.len())?;
                memory::reserve(&mut found, sources.len())?;
                vectorized(
                    #[inline(always)]
                    || set.sift(sources, |at| found.push([start + at, sources[at].index(), row])),
                );
            }
        }
        with_slots!(&set.positions, |slots| self.keep_members(&slots[..], &mut found))?;
        Ok(found)
    }

    /// Replaces each edge's source with its position. Drops those that have none, or are hidden.
    fn keep_members<S: Slots + ?Sized>(&self, slots: &S, found: &mut Vec<Found>) -> Result<()> {
        let Sampler { weights, time, excluded, .. } = self.sampler;
        let hides_none = weights.is_none() && time.is_none() && excluded.is_none();
        let (mut kept, mut pace) = (0, Pace::default());
        for at in 0..found.len() {
            pace.advance(1)?;
            found.get(at + 16).inspect(|later| slots.prefetch(later[1] as u64));
            let [edge, source, row] = found[at];
            let label = if source < self.num_sources { slots.label(source as u64) } else { 0 };
            found[kept] = [edge, (label as usize).wrapping_sub(1), row];
            kept += usize::from((label > 0) & (hides_none || self.sampler.is_eligible(row, edge)?));
        }
        found.truncate(kept);
        found.shrink_to_fit();
        Ok(())
    }

    fn among_all(&self, set: &Set) -> Result<Vec<Vec<Found>>> {
        let mut parts = memory::filled(self.rows.len().div_ceil(CHUNK), Vec::new())?;
        parallel::for_each(parts.iter_mut().enumerate(), |(task, found)| {
            let listed = Vec::from_iter(task * CHUNK..self.rows.len().min((task + 1) * CHUNK));
            *found = self.find((set, self.sources.nodes.len(), &|nth| nth), &listed)?;
            Ok(())
        })?;
        Ok(parts)
    }

    fn within_seeds(&self, sources: &BySeed, destinations: &BySeed) -> Result<Vec<Vec<Found>>> {
        let mut parts = memory::filled(sources.indptr.len() - 1, Vec::new())?;
        parallel::for_each(parts.iter_mut().enumerate(), |(seed, found)| {
            let members = &sources.first[of_seed(sources, seed)];
            let listed = &destinations.first[of_seed(destinations, seed)];
            if !members.is_empty() && !listed.is_empty() {
                let set = Set::new(self.sources.nodes, members.iter().copied(), self.num_sources)?;
                *found = self.find((&set, members.len(), &|nth| members[nth]), listed)?;
            }
            Ok(())
        })?;
        Ok(parts)
    }
}

/// For each seed, the positions of its nodes of one type, ascending.
type BySeed = Grouped<i64, usize, ()>;

fn of_seed(groups: &BySeed, seed: usize) -> Range<usize> {
    groups.indptr[seed].index()..groups.indptr[seed + 1].index()
}

/// What is worked out once for each node type.
enum Lookup {
    Shared(Set),
    Disjoint(BySeed),
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// For each relation, every edge among the `members` of each type that could have been drawn.
    pub(crate) fn induce(
        &self,
        members: &[Members<'_, I>],
        num_seeds: usize,
        hub_sources: HubsOf<'_>,
    ) -> Result<Vec<Induced<O, I>>> {
        let lookup = |(it, &count): (&Members<'_, I>, &usize)| match it.seed_index {
            None => Set::new(it.nodes, 0..it.nodes.len(), count).map(Lookup::Shared),
            Some(seeds) => group_by_row(("seeds", seeds), (num_seeds, "seeds"), |at| (at, ()))
                .map(Lookup::Disjoint),
        };
        let lookups: Vec<_> =
            members.iter().zip(&self.num_nodes).map(lookup).collect::<Result<_>>()?;
        let induce = |at: usize| {
            let edges = &self.relations[at];
            let (sources, destinations) = (&members[edges.source], &members[edges.destination]);
            let seed_index = destinations.seed_index.map_or(Ids::I64(&[]), I::ids);
            let listed = HopNodes::new(I::ids(destinations.nodes), seed_index);
            let parts = self.with_sampler(self.key, (0, at), listed, ALL, |sampler| {
                let rows = Plan::locate(self.offsets(at), ("nodes", listed.nodes), sampler)?;
                let lookups_for = |row: usize| match &lookups[edges.source] {
                    Lookup::Shared(_) => sources.nodes.len(),
                    Lookup::Disjoint(groups) => of_seed(groups, seed_index.get(row) as usize).len(),
                };
                let mut all = rows.iter().enumerate();
                let has_hubs = all.any(|(at, row)| is_hub(row.span, lookups_for(at)));
                let hubs = if has_hubs { hub_sources(at)? } else { None };
                let search = Search {
                    indptr: edges.indptr,
                    indices: edges.indices,
                    sampler,
                    rows: &rows,
                    sources,
                    destinations,
                    num_sources: self.num_nodes[edges.source],
                    hubs: hubs.as_deref(),
                };
                match (&lookups[edges.source], &lookups[edges.destination]) {
                    (Lookup::Disjoint(from), Lookup::Disjoint(to)) => search.within_seeds(from, to),
                    (Lookup::Shared(set), _) => search.among_all(set),
                    _ => unreachable!("a batch is disjoint in all its types or in none"),
                }
            })?;
            by_hop(&parts, [&sources.hop_ends, &destinations.hop_ends], edges.edge_ids)
        };
        (0..self.relations.len()).map(induce).collect()
    }
}

/// Joins the tasks' edges, hop after hop.
fn by_hop<O: Id, I: Id>(
    parts: &[Vec<Found>],
    hop_ends: [&[usize]; 2],
    edge_ids: Option<&[O]>,
) -> Result<Induced<O, I>> {
    let hops = hop_ends[0].len();
    let hop_of = |&[_, source, destination]: &Found| {
        let hop = |ends: &[usize], position| ends.partition_point(|&end| end <= position);
        if hops == 1 { 0 } else { hop(hop_ends[0], source).max(hop(hop_ends[1], destination)) }
    };
    let tasks = || parts.chunks(parts.len().div_ceil(64).max(1));
    let mut counts = memory::collect(tasks().map(|_| vec![0; hops]))?;
    parallel::for_each(tasks().zip(&mut counts), |(parts, counts)| {
        parts.iter().flatten().for_each(|edge| counts[hop_of(edge)] += 1);
        Ok(())
    })?;
    let count_by_hop: Vec<usize> =
        (0..hops).map(|hop| counts.iter().map(|counts| counts[hop]).sum()).collect();
    let total: usize = count_by_hop.iter().sum();
    let (mut ends, mut ids) = (Buffer::new(2 * total)?, Buffer::new(total)?);

    let ((mut sources, mut destinations), mut ids_left) = (ends.split_at_mut(total), &mut ids[..]);
    let mut outputs = memory::collect(tasks().map(|_| Vec::new()))?;
    for hop in 0..hops {
        for (output, len) in outputs.iter_mut().zip(counts.iter().map(|counts| counts[hop])) {
            let ends = carve(&mut sources, len).iter_mut().zip(carve(&mut destinations, len));
            output.push(ends.zip(carve(&mut ids_left, len)));
        }
    }
    parallel::for_each(tasks().zip(outputs), |(parts, mut output)| {
        for part in parts {
            for (at, found @ &[edge, source, destination]) in part.iter().enumerate() {
                edge_ids.zip(part.get(at + 16)).inspect(|(ids, later)| prefetch(ids, later[0]));
                let ((from, to), id) = output[hop_of(found)].next().expect("it was counted");
                (*from, *to) = (I::of(source), I::of(destination));
                *id = edge_ids.map_or(O::of(edge), |ids| ids[edge]);
            }
        }
        Ok(())
    })?;
    Ok(Induced { ends, ids, count_by_hop })
}
