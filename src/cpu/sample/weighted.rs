//! Draws in proportion to weight.
//!
//! Without replacement a repeat is drawn again, which is the same as drawing among the edges left.
//! Where a few edges hold most of the weight that would take too long. So after some repeats a long
//! row starts afresh without the edges that it has. Failing that, the rest are the lowest `E / w`,
//! with an exponential `E` for each edge (Efraimidis and Spirakis, 2006). Each step is exact, and
//! so is the switch from one to the next.

use std::sync::atomic::{AtomicBool, Ordering};

use super::uniform::Bits;
use super::wheel::{LANES, Wheel};
use crate::cpu::column::{Column, ordered_bits};
use crate::cpu::csr::Span;
use crate::cpu::order;
use crate::runtime::error::{Result, error};
use crate::runtime::memory;
use crate::runtime::parallel::{self, Pace, in_pieces};
use crate::runtime::rng::Rng;
use crate::runtime::simd::vectorized;

/// Sums and quotients of weights in this range neither overflow nor lose precision.
pub(super) const ORDINARY: std::ops::RangeInclusive<f64> = 1e-280..=1e280;

/// An edge with a number to rank it by. A tie goes to the lower edge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Score {
    rank: i64,
    pub(super) edge: usize,
}

impl Score {
    #[inline(always)]
    pub(super) fn new(score: f64, edge: usize) -> Self {
        Self { rank: ordered_bits(score), edge }
    }
}

/// Reads and checks the weights in `span`, and counts the positive ones. `edge_id` is for errors.
#[inline(always)]
pub(super) fn read(
    column: &Column<'_>,
    span: Span,
    weights: &mut Vec<f64>,
    edge_id: &dyn Fn(usize) -> i64,
) -> Result<usize> {
    column.read(span, weights)?;
    let is_valid = |weight: f64| (0.0..f64::INFINITY).contains(&weight);
    let (mut valid, mut positive) = (0, 0);
    for &weight in weights.iter() {
        valid += usize::from(is_valid(weight));
        positive += usize::from(weight > 0.0);
    }
    if valid == span.len() {
        return Ok(positive);
    }
    let at = weights.iter().position(|&weight| !is_valid(weight)).unwrap_or_default();
    let (edge, weight) = (edge_id(span.start + at), weights[at]);
    Err(error!("edge {edge} has weight {weight}, but weights must be finite and not negative"))
}

/// Checks all `len` weights, and says whether all are positive.
pub(crate) fn ensure_weights(
    column: &Column<'_>,
    len: usize,
    edge_id: &(dyn Fn(usize) -> i64 + Sync),
) -> Result<bool> {
    const STEP: usize = 4096;
    let has_zero = AtomicBool::new(false);
    parallel::for_each_with((0..len).step_by(STEP), |weights, start| {
        let span = Span { start, end: len.min(start + STEP) };
        let positive = vectorized(
            #[inline(always)]
            || read(column, span, weights, edge_id),
        )?;
        has_zero.fetch_or(positive < span.len(), Ordering::Relaxed);
        Ok(())
    })?;
    Ok(!has_zero.into_inner())
}

/// The edges of `span` with a positive weight, and that weight.
pub(super) fn eligible(span: Span, weights: &[f64]) -> impl Iterator<Item = (usize, f64)> {
    span.range().zip(weights.iter().copied()).filter(|&(_, weight)| weight > 0.0)
}

/// Writes the running sums of valid weights, rescaled if their total is extreme. Says if it was.
pub(super) fn accumulate(weights: &[f64], sums: &mut [f64]) -> Result<bool> {
    fn run(weights: &[f64], scaled: impl Fn(f64) -> f64, sums: &mut [f64]) -> Result<f64> {
        let mut total = 0.0;
        in_pieces(0..weights.len(), |piece| {
            let pairs = sums[piece.clone()].iter_mut().zip(&weights[piece]);
            total = pairs.fold(total, |total, (sum, &weight)| {
                *sum = total + scaled(weight);
                *sum
            });
            Ok(())
        })?;
        Ok(total)
    }

    let total = run(weights, |weight| weight, sums)?;
    let is_extreme = total > 0.0 && !ORDINARY.contains(&total);
    if is_extreme {
        let largest = weights.iter().copied().fold(0.0, f64::max);
        run(weights, |weight| weight / largest, sums)?;
    }
    Ok(is_extreme)
}

/// Fills `out` with independent draws.
pub(super) fn repeated(wheel: Wheel<'_>, rng: &mut Rng, out: &mut [usize]) -> Result<()> {
    let (start, mut pace) = (wheel.span.start, Pace::default());
    for out in out.chunks_mut(LANES) {
        pace.advance(LANES)?;
        out.iter_mut().zip(wheel.draw(rng)).for_each(|(out, offset)| *out = start + offset);
    }
    Ok(())
}

/// Appends up to `count` distinct edges. Returns how many are missing, if it gave up after about
/// `repeats` repeats.
pub(super) fn redraw_repeats(
    wheel: Wheel<'_>,
    (count, repeats): (usize, usize),
    rng: &mut Rng,
    taken: &mut Bits,
    out: &mut Vec<usize>,
) -> Result<usize> {
    let (before, span) = (out.len(), wheel.span);
    let (mut patience, mut found) = (count + repeats, 0);
    taken.fit(span.len())?;
    let picks = super::grow(out, count + LANES)?;
    let mut pace = Pace::default();
    while found < count && patience >= LANES {
        for offset in wheel.draw(rng) {
            picks[found] = span.start + offset;
            found += usize::from(!taken.contains(offset));
            taken.insert(offset);
        }
        patience -= LANES;
        pace.advance(LANES)?;
    }
    taken.clear(span.start, &picks[..found]);
    let found = found.min(count);
    out.truncate(before + found);
    Ok(count - found)
}

/// Appends the `count` eligible edges of lowest `number(edge) / weight`, by ascending edge.
pub(super) fn lowest_scores(
    span: Span,
    weights: &[f64],
    count: usize,
    mut number: impl FnMut(usize) -> f64,
    scores: &mut Vec<Score>,
    out: &mut Vec<usize>,
) -> Result<()> {
    let ordinary = weights.iter().all(|weight| *weight == 0.0 || ORDINARY.contains(weight));
    scores.clear();
    memory::reserve(scores, span.len())?;
    in_pieces(0..span.len(), |piece| {
        let part = Span { start: span.start + piece.start, end: span.start + piece.end };
        scores.extend(eligible(part, &weights[piece]).map(|(edge, weight)| {
            let number = number(edge);
            Score::new(if ordinary { number / weight } else { number.ln() - weight.ln() }, edge)
        }));
        Ok(())
    })?;
    order::least_first(scores, count)?;
    let before = out.len();
    memory::extend(out, 0..count.min(scores.len()), |at| scores[at].edge)?;
    order::sort(&mut out[before..])
}
