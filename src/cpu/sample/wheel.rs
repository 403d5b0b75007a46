//! Independent draws in proportion to weight, from running sums: a roulette wheel.
//!
//! A draw is a uniform point below the total, and a search for the first sum above it. An edge of
//! weight 0 repeats the sum before it, so it is never that one.
//!
//! Some edges can be left out without summing the others again. They cut the span into runs, and a
//! draw then searches first for its run and then within it.

use std::hint::select_unpredictable;

use super::weighted::ORDINARY;
use crate::cpu::csr::Span;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::Pace;
use crate::runtime::rng::Rng;

/// Searches that run side by side, since each step of one waits for the step before.
pub(super) const LANES: usize = 4;

/// A difference of sums is rounded as coarsely as the sums are. If it is at least this share of
/// them, each edge's chance is still right to within 2^-32.
const LEAST_SHARE: f64 = 1.0 / (1 << 20) as f64;

/// Consecutive edges, of which some have weight.
pub(super) struct Run {
    /// Offsets in the wheel's span.
    offsets: Span,
    /// The weight of the earlier runs.
    before: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Wheel<'a> {
    pub(super) span: Span,
    /// A running sum for each edge of `span`. They start from `base`.
    sums: &'a [f64],
    base: f64,
    /// The weight of all the edges that can be drawn.
    pub(super) total: f64,
    /// Empty if no edge is left out.
    runs: &'a [Run],
}

impl<'a> Wheel<'a> {
    #[inline(always)]
    pub(super) fn new(span: Span, sums: &'a [f64], base: f64) -> Self {
        Self { span, sums, base, total: sums[sums.len() - 1] - base, runs: &[] }
    }

    fn sum_before(&self, offset: usize) -> f64 {
        offset.checked_sub(1).map_or(self.base, |last| self.sums[last])
    }

    /// The wheel without the edges at some ascending positions. It is `None` if the others weigh so
    /// little that the sums are too coarse for them.
    pub(super) fn without(self, edges: &[usize], runs: &'a mut Vec<Run>) -> Result<Option<Self>> {
        let (mut start, mut total, mut greatest) = (0, 0.0, 0.0);
        let mut pace = Pace::default();
        runs.clear();
        for end in edges.iter().chain([&self.span.end]).map(|edge| edge - self.span.start) {
            pace.advance(1)?;
            if start < end {
                // A run that seems to weigh nothing may have been lost to rounding, so it counts
                // too.
                greatest = self.sums[end - 1];
                let weight = greatest - self.sum_before(start);
                if weight > 0.0 && !edges.is_empty() {
                    memory::push(runs, Run { offsets: Span { start, end }, before: total })?;
                }
                total += weight;
            }
            start = end + 1;
        }
        let is_precise = ORDINARY.contains(&total) && total >= greatest * LEAST_SHARE;
        Ok(is_precise.then_some(Self { total, runs, ..self }))
    }

    /// Independent offsets in the span.
    #[inline(always)]
    pub(super) fn draw(&self, rng: &mut Rng) -> [usize; LANES] {
        let points: [f64; LANES] = std::array::from_fn(|_| rng.unit() * self.total);
        if !self.runs.is_empty() {
            return points.map(|point| self.find_among_runs(point));
        }
        // Floats that are not negative order as their bits do, and integers compare faster. Adding
        // the base can round a point up to the last sum, which it has to stay below.
        let highest = self.sums[self.sums.len() - 1].to_bits().wrapping_sub(1);
        let targets = points.map(|point| (self.base + point).to_bits().min(highest));
        let (mut found, mut left) = ([0; LANES], self.sums.len());
        while left > 1 {
            let half = left / 2;
            for (found, target) in found.iter_mut().zip(targets) {
                let is_beyond = self.sums[*found + half - 1].to_bits() <= target;
                *found = select_unpredictable(is_beyond, *found + half, *found);
            }
            left -= half;
        }
        found
    }

    #[inline(never)]
    fn find_among_runs(&self, point: f64) -> usize {
        let Run { offsets, before } =
            self.runs[self.runs[1..].partition_point(|run| run.before <= point)];
        let sums = &self.sums[offsets.range()];
        let target = self.sum_before(offsets.start) + (point - before);
        let target = target.min(sums[sums.len() - 1].next_down());
        offsets.start + sums.partition_point(|&sum| sum <= target)
    }
}
