//! For each drawn edge, the factor that makes a sum over the draws an unbiased estimate of the sum
//! over the row. It is worked out after the draws, from the same random numbers, and so changes
//! none.
//!
//! - Uniform draws have `n / k`, and weighted ones with replacement `W / (k w)`.
//! - Weighted draws without replacement are the `k` lowest of an exponential rank for each edge.
//!   Given the next rank `r`, an edge is drawn with the chance `1 - exp(-w r)`. The factor is the
//!   mean of one over that, given the set that was drawn: Cohen and Kaplan's subset conditioning
//!   (2008). It is exact for a sum of the weights themselves.
//! - LABOR is priority sampling (Duffield, Lund and Thorup 2007). Given all other random numbers,
//!   an edge is drawn if its score beats a threshold, and the factor is one over the chance of
//!   that.

use super::filtered::merge;
use super::weighted::{self, ORDINARY};
use super::{ALL, Group, Sampler, Scratch, labor};
use crate::cpu::column::ordered_bits;
use crate::cpu::csr::Span;
use crate::cpu::excluded::step_over;
use crate::cpu::id_table::home;
use crate::cpu::order::sort;
use crate::cpu::time::real_of;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory;
use crate::runtime::parallel::{self, Pace};

/// One chance of an edge to be drawn by LABOR: its score, the edge, and which random number made
/// it. Parallel edges have the same numbers.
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
        self.pick_filtered(group, scratch, &mut picks)?;
        let (rest, unit) =
            self.weight_without(group, if self.replace { &[] } else { &picks }, scratch)?;
        let share =
            |&edge: &usize| self.weights.map_or(1.0, |weights| weights.real(edge)) / unit / rest;
        let shares = memory::collect(picks.iter().map(share))?;
        if self.replace || count == 1 {
            let own = if self.replace { 0.0 } else { 1.0 };
            out.iter_mut()
                .zip(shares)
                .for_each(|(out, share)| *out = (own + 1.0 / (share * count as f64)) as f32);
            return Ok(());
        }
        given_the_set(&shares, &mut scratch.sums, out)
    }

    /// The weight of the eligible edges other than `picks`, in a unit in which it does not
    /// overflow; and that unit.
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
        if self.weights.is_none() && !self.has_parallel_edges(span, scratch)? {
            // No edge is favoured, and one factor for all varies less.
            return parallel::fill_in_pieces(out, (eligible as f64 / count as f64) as f32);
        }
        memory::reserve(&mut edges, eligible)?;
        edges.extend(
            weighted::eligible(span, &scratch.weights)
                .map(|(edge, _)| (self.sources.get(edge), edge)),
        );
        sort(&mut edges)?;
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

    /// Whether two of the edges that have a weight in `scratch` have one source.
    fn has_parallel_edges(&self, span: Span, scratch: &mut Scratch) -> Result<bool> {
        let Scratch { weights, edges: table, .. } = scratch;
        table.clear();
        memory::resize(table, 4 * span.len(), usize::MAX)?;
        let mut pace = Pace::default();
        for (edge, _) in weighted::eligible(span, weights) {
            pace.advance(1)?;
            let source = self.sources.get(edge) as usize;
            let mut slot = home(source as u64, table.len());
            while table[slot] != usize::MAX {
                if table[slot] == source {
                    return Ok(true);
                }
                slot = (slot + 1) % table.len();
            }
            table[slot] = source;
        }
        Ok(false)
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
            ensure!(
                parallel.len() <= count,
                "a node has more parallel edges from one source than the fanout of {count}, and \
                 labor never draws the others, so no edge_scale is unbiased; leave out labor"
            );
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

/// The factors of a set of edges, each of which weighs its one of `shares` times all that were not
/// drawn.
///
/// In that unit the next rank `r` has a density in proportion to `exp(-r)` times the edges'
/// chances. Over `ln r` that is so smooth that evenly spaced points give a mean to seven digits.
/// The points form a few chains that double `r`, which turns a chance `c` into `c (2 - c)` with no
/// exponential.
fn given_the_set(shares: &[f64], space: &mut Vec<f64>, out: &mut [f32]) -> Result<()> {
    let (count, mut pace) = (shares.len(), Pace::default());
    let (width, light) =
        (((count + 1) as f64).sqrt(), shares.iter().filter(|&&share| share <= 1.0).count());
    let (lowest, highest) =
        (1e-8_f64.powf(1.0 / light.max(1) as f64), width * (width + 6.0) + 20.0);
    let chains = (0.8 * width).ceil();
    space.clear();
    memory::resize(space, 3 * count, 0.0)?;
    let (chances, rest) = space.split_at_mut(count);
    let (inverses_at_first, sums) = rest.split_at_mut(count);
    // The sums are in the unit of the greatest density so far, whose logarithm is `top`.
    let (mut total, mut top) = (0.0, f64::NEG_INFINITY);
    for chain in 0..chains as usize {
        let mut rank = lowest * (chain as f64 / chains).exp2();
        for (chance, share) in chances.iter_mut().zip(shares) {
            *chance = (-(-share * rank).exp_m1()).max(f64::MIN_POSITIVE);
        }
        if chain == 0 {
            inverses_at_first
                .iter_mut()
                .zip(&*chances)
                .for_each(|(out, chance)| *out = 1.0 / chance);
        }
        while rank < highest {
            pace.advance(count)?;
            // A product of so few ratios cannot overflow.
            let ratios = chances.chunks(16).zip(inverses_at_first.chunks(16));
            let ratios = ratios.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).product::<f64>());
            let log = ratios
                .enumerate()
                .map(|(at, it)| if at == 0 { it * rank } else { it }.ln())
                .sum::<f64>()
                - rank;
            let other = (-(log - top).abs()).exp();
            let (kept, density) = if log > top { (other, 1.0) } else { (1.0, other) };
            for (sum, chance) in sums.iter_mut().zip(&mut *chances) {
                (*sum, *chance) = (*sum * kept + density / *chance, *chance * (2.0 - *chance));
            }
            (total, top, rank) = (total * kept + density, top.max(log), 2.0 * rank);
        }
    }
    out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (*sum / total) as f32);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    /// The chance that the next draws are the edges of these weights, if all others weigh 1.
    fn chance_of(shares: &[f64]) -> f64 {
        let total = 1.0 + shares.iter().sum::<f64>();
        let first = |at: usize| {
            shares[at] / total * chance_of(&[&shares[..at], &shares[at + 1..]].concat())
        };
        if shares.is_empty() { 1.0 } else { (0..shares.len()).map(first).sum() }
    }

    #[test]
    fn the_factors_are_those_that_a_sum_over_all_orders_gives() {
        for seed in 0..400 {
            let mut rng = Key::new(seed).stream(0);
            let (count, spread) = (2 + rng.below(5), [1.0, 4.0, 40.0][rng.below(3)]);
            let shares = Vec::from_iter((0..count).map(|_| ((rng.unit() - 0.5) * spread).exp()));
            let mut out = vec![0.0; count];
            given_the_set(&shares, &mut Vec::new(), &mut out).unwrap();
            for (at, scale) in out.into_iter().enumerate() {
                let exact =
                    chance_of(&[&shares[..at], &shares[at + 1..]].concat()) / chance_of(&shares);
                assert!(
                    (f64::from(scale) / exact - 1.0).abs() < 1e-6,
                    "{shares:?}: {scale} for {exact}"
                );
            }
        }
    }

    #[test]
    fn equal_weights_have_the_degree_over_the_fanout() {
        for (count, others) in [(2, 1), (10, 1), (10, 1_000_000), (3000, 1), (3000, 50_000)] {
            let mut out = vec![0.0; count];
            given_the_set(&vec![1.0 / others as f64; count], &mut Vec::new(), &mut out).unwrap();
            assert!(
                (f64::from(out[0]) * count as f64 / (count + others) as f64 - 1.0).abs() < 1e-6
            );
        }
    }
}
