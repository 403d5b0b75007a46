//! The edges that one call must not take: every edge between some listed pairs of nodes.
//!
//! Their positions are found once, by reading the rows that the pairs name. After that a row learns
//! in constant time whether it has any, so the rows without cost next to nothing. A pair is hidden
//! from the whole batch or, in a disjoint batch, from one seed's subgraph.

use super::csr::Span;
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

/// The positions of the edges between the pairs, ascending.
fn find<O: Id, I: Id>(indptr: &[O], indices: &[I], lists: &[Pairs<'_>]) -> Result<Vec<usize>> {
    let mut pairs = Vec::new();
    for &Pairs { sources, destinations, .. } in lists {
        memory::reserve(&mut pairs, sources.len())?;
        in_pieces(0..sources.len().min(destinations.len()), |piece| {
            let listed = piece.map(|at| (destinations.get(at) as usize, sources.get(at) as usize));
            pairs.extend(listed.filter(|pair| pair.0 < indptr.len() - 1));
            Ok(())
        })?;
    }
    sort(&mut pairs)?;
    let (mut rows, mut pace) = (Vec::new(), Pace::default());
    memory::reserve(&mut rows, pairs.chunk_by(|a, b| a.0 == b.0).count())?;
    for pairs in pairs.chunk_by(|a, b| a.0 == b.0) {
        pace.advance(pairs.len())?;
        rows.push((Span::of(indptr, pairs[0].0, indices.len())?, pairs));
    }

    let mut found = memory::filled(rows.len().div_ceil(CHUNK), Vec::new())?;
    parallel::for_each(rows.chunks(CHUNK).zip(&mut found), |(rows, found)| {
        let (mut filter, mut pace) = ([false; FILTER], Pace::default());
        for (at, &(span, pairs)) in rows.iter().enumerate() {
            rows.get(at + 2).inspect(|row| prefetch_run(indices, row.0.start, row.0.len(), 16));
            pairs.iter().for_each(|pair| filter[pair.1 % FILTER] = true);
            pace.advance(span.len())?;
            in_pieces(span.range(), |piece| {
                for (position, source) in piece.clone().zip(&indices[piece]) {
                    if filter[source.index() % FILTER]
                        && pairs.binary_search_by_key(&source.index(), |pair| pair.1).is_ok()
                    {
                        memory::push(found, position)?;
                    }
                }
                Ok(())
            })?;
            pairs.iter().for_each(|pair| filter[pair.1 % FILTER] = false);
        }
        Ok(())
    })?;
    let mut positions = Vec::new();
    memory::reserve(&mut positions, found.iter().map(Vec::len).sum())?;
    positions.extend(found.into_iter().flatten());
    Ok(positions)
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
        indptr: &[O],
        indices: &[I],
        lists: &[Pairs<'_>],
        num_seeds: usize,
    ) -> Result<Self> {
        let (own, shared): (Vec<_>, Vec<_>) = lists.iter().partition(|it| it.seed_index.is_some());
        let positions = find(indptr, indices, &shared)?;
        let shift = (indices.len() / (8 * positions.len() + 1)).next_power_of_two().ilog2();
        let blocks = positions.iter().map(|position| position >> shift);
        let before = offsets((indices.len() >> shift) + 1, blocks)?;
        let mut excluded =
            Self { positions, before, shift, own: Vec::new(), own_starts: Vec::new() };
        if !own.is_empty() {
            let own = excluded.by_seed(indptr, indices, &own)?;
            excluded.own_starts = offsets(num_seeds, own.iter().map(|skipped| skipped.0))?;
            excluded.own = memory::collect(own.iter().map(|skipped| skipped.1))?;
        }
        Ok(excluded)
    }

    /// `(seed, position)` for each edge that `lists` hide from a seed, ascending.
    fn by_seed<O: Id, I: Id>(
        &self,
        indptr: &[O],
        indices: &[I],
        lists: &[Pairs<'_>],
    ) -> Result<Vec<(usize, usize)>> {
        // Each row is read once, however many seeds name it. A pair's edges are then one run.
        let (positions, mut found) = (find(indptr, indices, lists)?, Vec::new());
        let with_source = |at: usize| (indices[positions[at]].index(), positions[at]);
        memory::extend(&mut found, 0..positions.len(), with_source)?;
        sort(&mut found)?;
        let (mut own, mut pace) = (Vec::new(), Pace::default());
        for &Pairs { sources, destinations, seed_index } in lists {
            let Some(seeds) = seed_index else { continue };
            for at in 0..seeds.len() {
                let span = Span::of(indptr, destinations.get(at) as usize, indices.len())?;
                let [start, end] = [span.start, span.end].map(|position| {
                    found.partition_point(|&it| it < (sources.get(at) as usize, position))
                });
                pace.advance(1)?;
                if start < end {
                    let excluded =
                        found[start..end].iter().map(|it| &it.1).chain(self.within(span));
                    pace.advance(excluded.size_hint().0)?;
                    memory::reserve(&mut own, excluded.size_hint().0)?;
                    own.extend(excluded.map(|&position| (seeds.get(at) as usize, position)));
                }
            }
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

/// Turns a position among the edges that remain into a position among all edges. `excluded` ascends.
#[inline]
pub(crate) fn step_over(excluded: &[usize], position: usize) -> usize {
    excluded.iter().fold(position, |position, &skipped| position + usize::from(skipped <= position))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    #[test]
    fn the_excluded_edges_of_a_span_are_those_that_a_scan_finds() {
        for seed in 0..200 {
            let mut rng = Key::new(seed).stream(0);
            let (rows, degree) = (1 + rng.below(300), rng.below(20));
            let mut draw = |len, below| (0..len).map(|_| rng.below(below) as i64).collect();
            let indptr: Vec<i64> = (0..=rows).map(|row| (row * degree) as i64).collect();
            let indices: Vec<i64> = draw(rows * degree, 12);
            let (src, dst): (Vec<i64>, Vec<i64>) = (draw(rows, 12), draw(rows, rows));
            let pairs =
                Pairs { sources: Ids::I64(&src), destinations: Ids::I64(&dst), seed_index: None };
            let excluded = ExcludedEdges::new(&indptr, &indices, &[pairs], 0).unwrap();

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
