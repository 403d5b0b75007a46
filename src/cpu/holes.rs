//! The edges that one call must not take: every edge between some listed pairs of nodes.
//!
//! Their positions are found once, by reading the rows that the pairs name. After that a row learns
//! in constant time whether it has any, so the rows without cost next to nothing.

use super::csr::Span;
use super::id::{Id, Ids};
use super::simd::prefetch_run;
use crate::{Result, parallel};

/// Rows per task.
const CHUNK: usize = 128;
/// The bits of a row's filter of sources.
const FILTER: usize = 4096;

pub(crate) struct Holes {
    /// Ascending.
    positions: Vec<usize>,
    /// How many of them lie before each block of `1 << shift` edges.
    before: Vec<usize>,
    shift: u32,
}

impl Holes {
    /// `pairs` are lists of `(sources, destinations)`, whose destinations are rows of `indptr`.
    pub(crate) fn new<O: Id, I: Id>(
        indptr: &[O],
        indices: &[I],
        pairs: &[(Ids<'_>, Ids<'_>)],
    ) -> Result<Self> {
        let listed = pairs.iter().flat_map(|&(sources, destinations)| {
            (0..sources.len().min(destinations.len()))
                .map(move |at| (destinations.get(at) as usize, sources.get(at) as usize))
        });
        let mut pairs: Vec<_> = listed.filter(|pair| pair.0 < indptr.len() - 1).collect();
        pairs.sort_unstable();
        let rows = pairs.chunk_by(|a, b| a.0 == b.0);
        let rows = rows.map(|pairs| Ok((Span::of(indptr, pairs[0].0, indices.len())?, pairs)));
        let rows: Vec<_> = rows.collect::<Result<_>>()?;

        let mut found = vec![Vec::new(); rows.len().div_ceil(CHUNK)];
        parallel::for_each(rows.chunks(CHUNK).zip(&mut found), |(rows, found)| {
            let mut filter = [false; FILTER];
            for (at, &(span, pairs)) in rows.iter().enumerate() {
                rows.get(at + 2).inspect(|row| prefetch_run(indices, row.0.start, row.0.len(), 16));
                pairs.iter().for_each(|pair| filter[pair.1 % FILTER] = true);
                for (position, source) in span.range().zip(&indices[span.range()]) {
                    if filter[source.index() % FILTER]
                        && pairs.binary_search_by_key(&source.index(), |pair| pair.1).is_ok()
                    {
                        found.push(position);
                    }
                }
                pairs.iter().for_each(|pair| filter[pair.1 % FILTER] = false);
            }
            Ok(())
        })?;

        let positions = found.concat();
        let shift = (indices.len() / (8 * positions.len() + 1)).next_power_of_two().ilog2();
        let mut before = vec![0; (indices.len() >> shift) + 2];
        positions.iter().for_each(|position| before[(position >> shift) + 1] += 1);
        (1..before.len()).for_each(|block| before[block] += before[block - 1]);
        Ok(Self { positions, before, shift })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Those in `span`, ascending.
    #[inline(always)]
    pub(crate) fn within(&self, span: Span) -> &[usize] {
        let blocks = (span.start >> self.shift, (span.end >> self.shift) + 1);
        let near = &self.positions[self.before[blocks.0]..self.before[blocks.1]];
        if near.is_empty() {
            return near;
        }
        let near = &near[near.partition_point(|&hole| hole < span.start)..];
        &near[..near.partition_point(|&hole| hole < span.end)]
    }
}

/// Where a position that was counted without the ascending `holes` really is.
#[inline]
pub(crate) fn step_over(holes: &[usize], position: usize) -> usize {
    holes.iter().fold(position, |position, &hole| position + usize::from(hole <= position))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::rng::Key;

    #[test]
    fn the_holes_of_a_span_are_those_that_a_scan_finds() {
        for seed in 0..200 {
            let mut rng = Key::new(seed).stream(0);
            let (rows, degree) = (1 + rng.below(300), rng.below(20));
            let mut draw = |len, below| (0..len).map(|_| rng.below(below) as i64).collect();
            let indptr: Vec<i64> = (0..=rows).map(|row| (row * degree) as i64).collect();
            let indices: Vec<i64> = draw(rows * degree, 12);
            let (src, dst): (Vec<i64>, Vec<i64>) = (draw(rows, 12), draw(rows, rows));
            let holes = Holes::new(&indptr, &indices, &[(Ids::I64(&src), Ids::I64(&dst))]).unwrap();

            let ends: Vec<i64> = draw(2, indices.len() + 1);
            let span = Span { start: ends[0].min(ends[1]) as _, end: ends[0].max(ends[1]) as _ };
            let is_listed = |&at: &usize| {
                (0..rows).any(|pair| src[pair] == indices[at] && dst[pair] as usize == at / degree)
            };
            let (expected, rest): (Vec<_>, Vec<_>) = span.range().partition(is_listed);
            assert_eq!(holes.within(span), expected);
            assert!((span.start..).zip(rest).all(|(at, real)| step_over(&expected, at) == real));
        }
    }
}
