//! For each drawn edge, the factor that makes a sum over the draws an unbiased estimate of the sum over
//! the row. It is worked out after the draws, from the same random numbers, and so changes none.
//!
//! - Uniform draws have `n / k`, and weighted ones with replacement `W / (k w)`.
//! - Weighted draws without replacement have Des Raj's estimator (1956). Each draw makes an estimate of
//!   its own: the earlier draws as they are, plus itself over its chance among those that were left.
//!   The factor comes from the mean of these. It is exact for a sum of the weights themselves.
//! - LABOR is priority sampling (Duffield, Lund and Thorup 2007). Given all other random numbers, an
//!   edge is drawn if its score beats a threshold, and the factor is one over the chance of that.

use super::filtered::merge;
use super::weighted::{self, ORDINARY};
use super::{ALL, Group, Sampler, Scratch, labor};
use crate::cpu::column::ordered_bits;
use crate::cpu::csr::Span;
use crate::cpu::excluded::step_over;
use crate::cpu::order::sort;
use crate::cpu::time::real_of;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::{self, Pace};

/// One chance of an edge to be drawn by LABOR: its score, the edge, and which random number made it.
/// Parallel edges have the same numbers.
type Ticket = (i64, usize, (i64, usize));

impl Sampler<'_> {
    /// Writes the factor of each edge that the listed row `column` takes from its narrowed `span`.
    pub(crate) fn scales(
        &self,
        column: usize,
        span: Span,
        scratch: &mut Scratch,
        out: &mut [f32],
    ) -> Result<()> {
        let (stream, fanout) = (self.stream(column), self.fanouts[0]);
        let group = Group { column, stream, span, fanout, key: self.key };
        let eligible =
            if out.len() == fanout && fanout > 0 { self.count_eligible(group, ALL)? } else { 0 };
        if self.takes_all(group, eligible) {
            parallel::fill_in_pieces(out, 1.0)
        } else if self.labor {
            self.labor_scales(group, scratch, out)
        } else if self.weights.is_some() {
            self.weighted_scales(group, scratch, out)
        } else {
            parallel::fill_in_pieces(out, (eligible as f64 / fanout as f64) as f32)
        }
    }

    fn weighted_scales(&self, group: Group, scratch: &mut Scratch, out: &mut [f32]) -> Result<()> {
        let (count, mut picks) = (group.fanout, Vec::new());
        memory::reserve(&mut picks, count)?;
        scratch.num_scored = 0;
        self.pick_filtered(group, scratch, &mut picks)?;
        // The picks are in the order of their draws, but for any last ones that were chosen by score.
        let first_scored = count - scratch.num_scored;
        let scores = &mut scratch.scores[..scratch.num_scored];
        sort(scores)?;
        let order = memory::collect((0..count).map(|nth| match nth.checked_sub(first_scored) {
            Some(rank) => {
                first_scored + picks[first_scored..].partition_point(|&it| it < scores[rank].edge)
            }
            None => nth,
        }))?;

        let (mut left, unit) =
            self.weight_without(group, if self.replace { &[] } else { &picks }, scratch)?;
        for (later, at) in order.into_iter().rev().enumerate() {
            let weight = self.weights.map_or(1.0, |weights| weights.real(picks[at])) / unit;
            let later = if self.replace { 0.0 } else { later as f64 };
            left += if self.replace { 0.0 } else { weight };
            out[at] = ((later + left / weight) / count as f64) as f32;
        }
        Ok(())
    }

    /// The weight of the eligible edges other than `picks`, in a unit in which it does not overflow; and
    /// that unit.
    fn weight_without(
        &self,
        group: Group,
        picks: &[usize],
        scratch: &mut Scratch,
    ) -> Result<(f64, f64)> {
        if let Some(hub) =
            self.hub(group).filter(|_| self.hubs.is_some_and(|hubs| !hubs.is_rescaled))
        {
            merge(self.excluded(group), picks, &mut scratch.edges)?;
            if let Some(wheel) = hub.wheel().without(&scratch.edges, &mut scratch.runs)? {
                return Ok((wheel.total, 1.0));
            }
        }
        let weights = &mut scratch.weights;
        self.read_weights(group, weights)?;
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let unit = if ORDINARY.contains(&largest) { 1.0 } else { largest };
        picks.iter().for_each(|edge| weights[edge - group.span.start] = 0.0);
        Ok((weights.iter().map(|weight| weight / unit).sum(), unit))
    }

    fn labor_scales(&self, group: Group, scratch: &mut Scratch, out: &mut [f32]) -> Result<()> {
        let (Group { span, fanout: count, .. }, mut edges) = (group, Vec::new());
        let eligible = self.read_weights(group, &mut scratch.weights)?;
        memory::reserve(&mut edges, eligible)?;
        edges.extend(
            weighted::eligible(span, &scratch.weights)
                .map(|(edge, _)| (self.sources.get(edge), edge)),
        );
        sort(&mut edges)?;
        if self.weights.is_none() && edges.windows(2).all(|two| two[0].0 != two[1].0) {
            // No edge is favoured, and one factor for all varies less.
            return parallel::fill_in_pieces(out, (eligible as f64 / count as f64) as f32);
        }
        let log_weight = |edge: usize| scratch.weights[edge - span.start].ln();
        let mut tickets = self.tickets(&edges, count, log_weight)?;
        sort(&mut tickets)?;
        let mut by_number =
            memory::collect(tickets.iter().enumerate().map(|(rank, it)| (it.2, rank)))?;
        sort(&mut by_number)?;

        let (mut winners, mut ranks) = (Vec::new(), Vec::new());
        for alike in by_number.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike[0].1 < count) {
            ranks.clear();
            memory::extend(&mut ranks, 0..alike.len(), |at| alike[at].1)?;
            // The tickets of one number keep their order, whatever that number is.
            for (before, &rank) in ranks.iter().enumerate().take_while(|it| *it.1 < count) {
                let (edge, rival) =
                    (tickets[rank].1, tickets.get(step_over(&ranks, count - before - 1)));
                let chance =
                    rival.map_or(1.0, |it| (real_of(it.0) + log_weight(edge)).exp().min(1.0));
                let tickets = if self.replace { count as f64 } else { 1.0 };
                memory::push(&mut winners, (edge, ((1.0 / (chance * tickets)) as f32).to_bits()))?;
            }
        }
        sort(&mut winners)?;
        out.iter_mut().zip(winners).for_each(|(out, (_, bits))| *out = f32::from_bits(bits));
        Ok(())
    }

    /// The tickets that can win or set a threshold. `edges` has each one's source, and is sorted.
    fn tickets(
        &self,
        edges: &[(i64, usize)],
        count: usize,
        log_weight: impl Fn(usize) -> f64,
    ) -> Result<Vec<Ticket>> {
        let of = |&(source, edge): &(i64, usize)| {
            let (log_weight, mut numbers) =
                (log_weight(edge), labor::log_numbers(self.key, source, count));
            (0..if self.replace { count } else { 1 }).map(move |nth| {
                let number = if self.replace {
                    numbers.next().unwrap_or_default()
                } else {
                    labor::number(self.key, source).ln()
                };
                (ordered_bits(number - log_weight), edge, (source, nth))
            })
        };
        // Each ticket has `count` rivals among the best tickets of `count + 1` sources.
        let (mut best, mut pace) = (Vec::new(), Pace::default());
        for parallel in edges.chunk_by(|a, b| a.0 == b.0) {
            pace.advance(parallel.len())?;
            memory::push(&mut best, parallel.iter().filter_map(|it| Some(of(it).next()?.0)).min())?;
        }
        sort(&mut best)?;
        let (bound, mut tickets) =
            (best.get(count).copied().flatten().unwrap_or(i64::MAX), Vec::new());
        for ticket in edges.iter().flat_map(|edge| of(edge).take_while(|it| it.0 <= bound)) {
            pace.advance(1)?;
            memory::push(&mut tickets, ticket)?;
        }
        Ok(tickets)
    }
}
