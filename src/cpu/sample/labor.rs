//! LABOR-0 (Balin and Catalyurek, arXiv:2210.13339).
//!
//! The random numbers belong to the source nodes, not to the edges, so rows that share sources tend
//! to keep the same ones and the next hop is smaller. The price is that a whole row must be read.

use std::collections::BinaryHeap;

use super::Scratch;
use super::weighted::Score;
use crate::cpu::csr::Span;
use crate::cpu::order;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory;
use crate::runtime::parallel::{Pace, in_pieces};
use crate::runtime::rng::Key;
use crate::runtime::simd::vectorized;

/// Sources that are hashed at once.
const BLOCK: usize = 32;
/// Up to this many candidates are ranked by comparing every pair, which has no branches.
const FEW: usize = 64;

/// The uniform number in (0, 1) of a source. It orders as the source's hash does.
#[inline(always)]
pub(super) fn number(key: Key, source: i64) -> f64 {
    (f64::from(key.hash32(source)) + 0.5) / (1_u64 << 32) as f64
}

/// Only hashes up to a bound are ranked. The first lets through a few more than are wanted on
/// average, and it is raised if too few pass, so it never changes the result.
pub(super) struct Bounds {
    /// The part of the row that the next one lets through.
    share: f32,
}

impl Bounds {
    #[inline(always)]
    pub(super) fn new(count: usize, span: Span) -> Self {
        Self { share: (count as f32 + 2.0 * (count as f32).sqrt() + 1.0) / span.len() as f32 }
    }

    #[inline(always)]
    pub(super) fn raise(&mut self) -> u32 {
        let bound = (self.share * u32::MAX as f32) as u32;
        self.share *= 2.0;
        bound
    }
}

/// Appends the `count` edges of `span` whose sources hash lowest, by ascending edge.
#[inline(always)]
pub(super) fn lowest_hashes<I: Id>(
    sources: &[I],
    span: Span,
    count: usize,
    key: Key,
    scratch: &mut Scratch,
    out: &mut Vec<usize>,
) -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    if super::labor_avx2::try_lowest_hashes(sources, span, count, key, &mut scratch.candidates, out)
    {
        return Ok(());
    }
    lowest_hashes_of_any_row(sources, span, count, key, scratch, out)
}

fn lowest_hashes_of_any_row<I: Id>(
    sources: &[I],
    span: Span,
    count: usize,
    key: Key,
    scratch: &mut Scratch,
    out: &mut Vec<usize>,
) -> Result<()> {
    let Scratch { edges, hashes, .. } = scratch;
    vectorized(
        #[inline(always)]
        || {
            let mut bounds = Bounds::new(count, span);
            edges.clear();
            while edges.len() < count {
                filter(sources, span, key, bounds.raise(), edges)?;
            }
            hashes.clear();
            // The hash above the candidate's number, so that a tie goes to the lower edge.
            memory::extend(
                hashes,
                0..edges.len(),
                #[inline(always)]
                |at| {
                    (i64::from(key.hash32(sources[edges[at]].wide())) - (1 << 31)) << 32 | at as i64
                },
            )?;
            keep_lowest(hashes, edges, count, out)
        },
    )
}

/// Replaces `edges` with those of `span` whose source's hash is at most `bound`.
#[inline(always)]
fn filter<I: Id>(
    sources: &[I],
    span: Span,
    key: Key,
    bound: u32,
    edges: &mut Vec<usize>,
) -> Result<()> {
    #[inline(always)]
    fn passing<I: Id>(block: &[I], key: Key, bound: u32) -> u32 {
        let mut mask = 0;
        for (at, source) in block.iter().enumerate() {
            mask |= u32::from(key.hash32(source.wide()) <= bound) << at;
        }
        mask
    }

    edges.clear();
    in_pieces(
        span.range(),
        #[inline(always)]
        |piece| {
            memory::reserve(edges, piece.len())?;
            for start in piece.step_by(BLOCK) {
                // A full block reads on into the next row, whose bits are then dropped.
                let mut mask = match sources[start..].first_chunk::<BLOCK>() {
                    Some(block) => passing(block, key, bound),
                    None => passing(&sources[start..], key, bound),
                };
                mask &= u32::MAX >> (BLOCK - BLOCK.min(span.end - start));
                while mask != 0 {
                    edges.push(start + mask.trailing_zeros() as usize);
                    mask &= mask - 1;
                }
            }
            Ok(())
        },
    )
}

#[inline(always)]
fn keep_lowest(
    hashes: &mut Vec<i64>,
    edges: &[usize],
    count: usize,
    out: &mut Vec<usize>,
) -> Result<()> {
    let before = out.len();
    if edges.len() > FEW {
        order::least_first(hashes, count)?;
        memory::extend(out, 0..count, |at| edges[hashes[at] as u32 as usize])?;
        return order::sort(&mut out[before..]);
    }
    hashes.resize(edges.len().next_multiple_of(8), i64::MAX);
    let (picks, mut kept) = (super::grow(out, count + 1)?, 0);
    for (&edge, &hash) in edges.iter().zip(hashes.iter()) {
        let mut lower = [0_usize; 8];
        for others in hashes.as_chunks::<8>().0 {
            (0..8).for_each(|lane| lower[lane] += usize::from(others[lane] < hash));
        }
        picks[kept] = edge;
        kept += usize::from(lower.iter().sum::<usize>() < count);
    }
    out.truncate(before + count);
    Ok(())
}

/// The logarithms of a source's `count` uniform numbers, in ascending order.
#[inline(always)]
pub(super) fn log_numbers(key: Key, source: i64, count: usize) -> impl Iterator<Item = f64> {
    // The logarithm of what lies above the latest number.
    let (mut rng, mut log_above) = (key.stream(source as u64), 0.0_f64);
    (1..=count).rev().map(move |left| {
        log_above += rng.unit().ln() / left as f64;
        (-log_above.exp_m1()).ln()
    })
}

/// With replacement: appends an edge once for each of the `count` lowest tickets that it holds.
///
/// `edges` gives each eligible edge with its source and the logarithm of its weight. An edge's
/// `count` tickets are made in ascending order, so it is left at the first that loses.
pub(super) fn lowest_tickets(
    edges: impl Iterator<Item = (usize, i64, f64)>,
    count: usize,
    key: Key,
    scores: &mut Vec<Score>,
    out: &mut Vec<usize>,
) -> Result<()> {
    scores.clear();
    memory::reserve(scores, count)?;
    let mut winners = BinaryHeap::from(std::mem::take(scores));
    let mut pace = Pace::default();
    for (edge, source, log_weight) in edges {
        for number in log_numbers(key, source, count) {
            pace.advance(1)?;
            let ticket = Score::new(number - log_weight, edge);
            if winners.len() < count {
                winners.push(ticket);
                continue;
            }
            match winners.peek_mut() {
                Some(mut worst) if ticket < *worst => *worst = ticket,
                _ => break,
            }
        }
    }
    *scores = winners.into_vec();
    let before = out.len();
    memory::extend(out, 0..scores.len(), |at| scores[at].edge)?;
    order::sort(&mut out[before..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filtering_keeps_what_sorting_the_row_keeps() {
        let mut scratch = Scratch::default();
        for seed in 0..10_000 {
            let mut rng = Key::new(seed).stream(0);
            let len = 2 + rng.below(if seed % 10 == 0 { 3000 } else { 100 });
            let (start, count) = (rng.below(5), 1 + rng.below((len - 1).min(80)));
            // Few distinct sources make ties, and rows that no bound splits.
            let distinct = [1, 3, 50, 1000, 1 << 31, 1 << 32, 1 << 40][rng.below(7)];
            let mut sources: Vec<i64> =
                (0..start + len + rng.below(40)).map(|_| rng.below(distinct) as i64).collect();
            if seed % 7 == 0 {
                sources[start + rng.below(len)] = [-1, 1 << 32][rng.below(2)];
            }
            let (span, key) = (Span { start, end: start + len }, Key::new(!seed));

            let mut expected: Vec<usize> = span.range().collect();
            expected.sort_by_key(|&edge| key.hash32(sources[edge]));
            expected.truncate(count);
            expected.sort_unstable();
            expected.insert(0, usize::MAX); // What earlier rows picked stays.
            let mut found = [(); 3].map(|()| vec![usize::MAX]);
            lowest_hashes(&sources, span, count, key, &mut scratch, &mut found[0]).unwrap();
            lowest_hashes_of_any_row(&sources, span, count, key, &mut scratch, &mut found[1])
                .unwrap();
            match sources.iter().map(|&id| i32::try_from(id)).collect::<Result<Vec<_>, _>>() {
                Ok(narrow) => {
                    lowest_hashes(&narrow, span, count, key, &mut scratch, &mut found[2]).unwrap()
                }
                Err(_) => found[2].clone_from(&expected),
            }
            assert_eq!(found, [(); 3].map(|()| expected.clone()), "seed {seed}");
        }
    }
}
