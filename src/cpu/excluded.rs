//! The edges that one call must not take: every edge between some listed pairs of nodes.
//!
//! Their positions are found once, by reading the rows that the pairs name or, in a long row, by
//! looking the sources up. After that a row learns in constant time whether it has any, so the rows
//! without cost next to nothing. A pair is hidden from the whole batch or, in a disjoint batch,
//! from one seed's subgraph.

use std::hint::select_unpredictable;

use super::csr::Span;
use super::hub_sources::{HubSources, LOOKUP_COST};
use super::long_rows::LONG;
use super::order::sort;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory;
use crate::runtime::parallel::{self, Pace, in_pieces};
use crate::runtime::simd::prefetch_run;

/// Rows per task.
const CHUNK: usize = 128;
/// The bits of a row's filter of sources.
const FILTER: usize = 4096;

/// Pairs to exclude. The destinations are rows of the matrix.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    pub(crate) sources: Ids<'a>,
    pub(crate) destinations: Ids<'a>,
    /// The one seed that each pair is hidden from, unless it is hidden from all.
    pub(crate) seed_index: Option<Ids<'a>>,
    /// The one relation whose edges each pair names, unless it names all.
    pub(crate) relations: Option<Ids<'a>>,
    /// Whether the edges start at the rows' nodes. It counts only in rows that have both kinds.
    pub(crate) is_outgoing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    destination: usize,
    source: usize,
    /// It is 0 for a pair that is hidden from all seeds.
    seed: usize,
    relation: Option<i32>,
    is_outgoing: bool,
}

/// Some lists of [`Pairs`], ascending and without repeats. Several relations can share them.
pub(crate) struct SortedPairs {
    /// Those hidden from all seeds.
    shared: Vec<Pair>,
    /// Those hidden from one seed.
    own: Vec<Pair>,
}

impl SortedPairs {
    pub(crate) fn new(lists: &[Pairs<'_>]) -> Result<Self> {
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for &Pairs { sources, destinations, seed_index, relations, is_outgoing } in lists {
            let pairs = if seed_index.is_some() { &mut own } else { &mut shared };
            memory::extend(pairs, 0..sources.len().min(destinations.len()), |at| Pair {
                destination: destinations.get(at) as usize,
                source: sources.get(at) as usize,
                seed: seed_index.map_or(0, |seeds| seeds.get(at) as usize),
                relation: relations.map(|relations| relations.get(at) as i32),
                is_outgoing,
            })?;
        }
        for pairs in [&mut shared, &mut own] {
            sort(pairs)?;
            pairs.dedup();
        }
        Ok(Self { shared, own })
    }
}

/// A relation's in-edges, to be searched for pairs.
#[derive(Clone, Copy)]
pub(crate) struct Searched<'a, O, I> {
    pub(crate) indptr: &'a [O],
    pub(crate) indices: &'a [I],
    /// Which entries are out-edges, if the rows have both kinds.
    pub(crate) is_outgoing: Option<&'a [u8]>,
    /// The relation of the entry at a position, if any pair has one.
    pub(crate) relation_of: &'a (dyn Fn(usize) -> i64 + Sync),
    /// Saves reading the long rows, and changes no result.
    pub(crate) hubs: Option<&'a HubSources>,
}

pub(crate) struct ExcludedEdges {
    /// Those hidden from all seeds, ascending.
    positions: Vec<usize>,
    /// How many of them lie before each block of `1 << shift` edges.
    before: Vec<usize>,
    shift: u32,
    /// Those hidden from one seed, by seed and then ascending. In a row where a seed has any, the
    /// row's `positions` are among them.
    own: Vec<usize>,
    /// Where each seed's part of `own` starts. It is empty if no seed has any.
    own_starts: Vec<usize>,
}

/// The excluded edges, as the rows of one hop see them.
#[derive(Clone, Copy)]
pub(crate) struct RowExclusions<'a> {
    pub(crate) edges: &'a ExcludedEdges,
    /// The seed of each listed row, in a disjoint batch.
    pub(crate) seed_index: Ids<'a>,
}

impl<'a> RowExclusions<'a> {
    /// Those in `span`, which lies in the listed row `column`, ascending.
    #[inline(always)]
    pub(crate) fn within(self, column: usize, span: Span) -> &'a [usize] {
        let ExcludedEdges { own, own_starts, .. } = self.edges;
        if !own.is_empty() {
            let seed = self.seed_index.get(column) as usize;
            let own = inside(&own[own_starts[seed]..own_starts[seed + 1]], span);
            if !own.is_empty() {
                return own;
            }
        }
        self.edges.within(span)
    }
}

#[inline(always)]
fn inside(positions: &[usize], span: Span) -> &[usize] {
    let rest = &positions[positions.partition_point(|&skipped| skipped < span.start)..];
    &rest[..rest.partition_point(|&skipped| skipped < span.end)]
}

/// An edge's position, and the pairs that name it: one for each seed that it is hidden from.
type Found<'a> = (usize, &'a [Pair]);

impl<O: Id, I: Id> Searched<'_, O, I> {
    fn row(self, destination: usize) -> Result<Span> {
        match destination < self.indptr.len() - 1 {
            true => Span::of(self.indptr, destination, self.indices.len()),
            false => Ok(Span { start: 0, end: 0 }),
        }
    }

    /// Whether an entry between the pair's two nodes runs the same way as the pair, and has its
    /// relation.
    fn is_named(self, position: usize, pair: &Pair) -> bool {
        self.is_outgoing.is_none_or(|flags| (flags[position] != 0) == pair.is_outgoing)
            && pair.relation.is_none_or(|relation| (self.relation_of)(position) == relation.wide())
    }

    /// The edges between the sorted pairs.
    fn find<'p>(self, pairs: &'p [Pair]) -> Result<Vec<Found<'p>>> {
        let (mut rows, mut pace) = (Vec::new(), Pace::default());
        for pairs in pairs.chunk_by(|a, b| a.destination == b.destination) {
            pace.advance(pairs.len())?;
            let span = self.row(pairs[0].destination)?;
            if span.len() > 0 {
                memory::push(&mut rows, (span, pairs))?;
            }
        }

        let mut parts = memory::filled(rows.len().div_ceil(CHUNK), Vec::new())?;
        parallel::for_each(rows.chunks(CHUNK).zip(&mut parts), |(rows, found)| {
            let (mut filter, mut pace) = ([false; FILTER], Pace::default());
            for (at, &(span, pairs)) in rows.iter().enumerate() {
                if let Some((later, _)) = rows.get(at + 2).filter(|row| row.0.len() < LONG) {
                    prefetch_run(self.indices, later.start, later.len(), 16);
                }
                let hubs = self.hubs.filter(|_| pairs.len() * LOOKUP_COST < span.len());
                let Some(table) = hubs.and_then(|hubs| hubs.get(span)) else {
                    pace.advance(span.len())?;
                    self.read_row(span, pairs, &mut filter, found)?;
                    continue;
                };
                for pairs in pairs.chunk_by(|a, b| a.source == b.source) {
                    pace.advance(LOOKUP_COST)?;
                    for position in table.edges_from(pairs[0].source, I::ids(self.indices)) {
                        pace.advance(1)?;
                        memory::push(found, (position, pairs))?;
                    }
                }
            }
            Ok(())
        })?;
        let mut found = Vec::new();
        memory::reserve(&mut found, parts.iter().map(Vec::len).sum())?;
        let is_named = |(at, pairs): &Found<'_>| pairs.iter().any(|pair| self.is_named(*at, pair));
        found.extend(parts.into_iter().flatten().filter(is_named));
        Ok(found)
    }

    /// Appends the edges of one row that its `pairs` name. `filter` is all false before and after.
    fn read_row<'p>(
        self,
        span: Span,
        pairs: &'p [Pair],
        filter: &mut [bool; FILTER],
        found: &mut Vec<Found<'p>>,
    ) -> Result<()> {
        pairs.iter().for_each(|pair| filter[pair.source % FILTER] = true);
        in_pieces(span.range(), |piece| {
            for (position, source) in piece.clone().zip(&self.indices[piece]) {
                let source = source.index();
                if !filter[source % FILTER] {
                    continue;
                }
                let rest = &pairs[pairs.partition_point(|pair| pair.source < source)..];
                let count = rest.iter().take_while(|pair| pair.source == source).count();
                if count > 0 {
                    memory::push(found, (position, &rest[..count]))?;
                }
            }
            Ok(())
        })?;
        pairs.iter().for_each(|pair| filter[pair.source % FILTER] = false);
        Ok(())
    }
}

/// For each of `count` groups and then for the end, how many of the `groups` are lower.
fn offsets(count: usize, groups: impl Iterator<Item = usize>) -> Result<Vec<usize>> {
    let mut counts = memory::filled(count + 1, 0)?;
    groups.for_each(|group| counts[group + 1] += 1);
    (1..=count).for_each(|group| counts[group] += counts[group - 1]);
    Ok(counts)
}

impl ExcludedEdges {
    /// The batch has `num_seeds` seeds.
    pub(crate) fn new<O: Id, I: Id>(
        edges: Searched<'_, O, I>,
        pairs: &SortedPairs,
        num_seeds: usize,
    ) -> Result<Self> {
        let mut positions = memory::collect(edges.find(&pairs.shared)?.iter().map(|it| it.0))?;
        sort(&mut positions)?;
        let num_edges = edges.indices.len();
        let shift = (num_edges / (8 * positions.len() + 1)).next_power_of_two().ilog2();
        let blocks = positions.iter().map(|position| position >> shift);
        let before = offsets((num_edges >> shift) + 1, blocks)?;
        let mut excluded =
            Self { positions, before, shift, own: Vec::new(), own_starts: Vec::new() };
        let own = excluded.by_seed(edges, &pairs.own)?;
        if !own.is_empty() {
            excluded.own_starts = offsets(num_seeds, own.iter().map(|skipped| skipped.0))?;
            excluded.own = memory::collect(own.iter().map(|skipped| skipped.1))?;
        }
        Ok(excluded)
    }

    /// `(seed, position)` for each edge that `pairs` hide from a seed, ascending.
    fn by_seed<O: Id, I: Id>(
        &self,
        edges: Searched<'_, O, I>,
        pairs: &[Pair],
    ) -> Result<Vec<(usize, usize)>> {
        let (mut own, mut rows, mut pace) = (Vec::new(), Vec::new(), Pace::default());
        for (position, pairs) in edges.find(pairs)? {
            pace.advance(pairs.len())?;
            for pair in pairs.iter().filter(|pair| edges.is_named(position, pair)) {
                memory::push(&mut own, (pair.seed, position))?;
                if !self.positions.is_empty() {
                    memory::push(&mut rows, (pair.seed, pair.destination))?;
                }
            }
        }
        sort(&mut rows)?;
        rows.dedup();
        for (seed, destination) in rows {
            let shared = self.within(edges.row(destination)?);
            pace.advance(shared.len() + 1)?;
            memory::extend(&mut own, 0..shared.len(), |at| (seed, shared[at]))?;
        }
        sort(&mut own)?;
        own.dedup();
        Ok(own)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.own.is_empty()
    }

    /// Those in `span` that are hidden from all seeds, ascending.
    #[inline(always)]
    fn within(&self, span: Span) -> &[usize] {
        let blocks = (span.start >> self.shift, (span.end >> self.shift) + 1);
        let near = &self.positions[self.before[blocks.0]..self.before[blocks.1]];
        if near.is_empty() { near } else { inside(near, span) }
    }
}

/// Turns a position among the edges that remain into a position among all edges. `excluded`
/// ascends.
#[inline]
pub(crate) fn step_over(excluded: &[usize], position: usize) -> usize {
    // Without the `n` excluded edges before it, the next one would be at `excluded[n] - n`. Those
    // numbers never decrease, so a binary search counts the ones that are not past `position`.
    let (mut count, mut left) = (0, excluded.len());
    while left > 0 {
        let middle = count + left / 2;
        let is_before = excluded[middle] - middle <= position;
        count = select_unpredictable(is_before, middle + 1, count);
        left = (left - usize::from(is_before)) / 2;
    }
    position + count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    #[test]
    fn the_excluded_edges_of_a_span_are_those_that_a_scan_finds() {
        for seed in 0..200 {
            let mut rng = Key::new(seed).stream(0);
            let (rows, degree) = match seed % 4 {
                0 => (1 + rng.below(20), LONG + rng.below(100)),
                _ => (1 + rng.below(300), rng.below(20)),
            };
            let mut draw = |len, below| (0..len).map(|_| rng.below(below) as i64).collect();
            let indptr: Vec<i64> = (0..=rows).map(|row| (row * degree) as i64).collect();
            let indices: Vec<i64> = draw(rows * degree, 12);
            let (src, dst): (Vec<i64>, Vec<i64>) = (draw(rows, 12), draw(rows, rows));
            let pairs = Pairs {
                sources: Ids::I64(&src),
                destinations: Ids::I64(&dst),
                seed_index: None,
                relations: None,
                is_outgoing: false,
            };
            let hubs = HubSources::new(&indptr, &indices).unwrap();
            let hubs = Some(&hubs).filter(|_| seed % 8 == 0);
            let edges = Searched {
                indptr: &indptr,
                indices: &indices,
                is_outgoing: None,
                relation_of: &|_| 0,
                hubs,
            };
            let excluded =
                ExcludedEdges::new(edges, &SortedPairs::new(&[pairs]).unwrap(), 0).unwrap();

            let ends: Vec<i64> = draw(2, indices.len() + 1);
            let span = Span { start: ends[0].min(ends[1]) as _, end: ends[0].max(ends[1]) as _ };
            let is_listed = |&at: &usize| {
                (0..rows).any(|pair| src[pair] == indices[at] && dst[pair] as usize == at / degree)
            };
            let (expected, rest): (Vec<_>, Vec<_>) = span.range().partition(is_listed);
            assert_eq!(excluded.within(span), expected);
            assert!((span.start..).zip(rest).all(|(at, real)| step_over(&expected, at) == real));
        }
    }
}
