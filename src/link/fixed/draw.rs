//! The kernel of PyG's negatives.
//!
//! A pair that is an edge is drawn again. In a nearly full graph that can go on failing, so the
//! negatives that are left are drawn from a list of the free pairs. Both ways give the same
//! distribution: that of the first draw, given that it is no edge.

use std::ops::Range;

use super::gaps::Gaps;
use crate::cpu::corrupt::{Candidates, Known, Linked};
use crate::cpu::order::sort;
use crate::runtime::error::Result;
use crate::runtime::id::Ids;
use crate::runtime::memory;
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::{Key, Rng};

const CHUNK: usize = 512;
/// Every negative gets this many trials, which nearly always suffice.
const FIRST_TRIALS: usize = 16;
/// The negatives that are then left share this many more, which bounds the work on a full graph.
const SHARED_TRIALS: usize = 1 << 18;

/// A source and a destination.
pub(super) type Pair = [usize; 2];

/// What one end of a negative is drawn from.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub(super) nodes: Candidates<'a>,
    /// The weights and their running totals, in the order of `nodes`.
    weights: Option<(&'a [f64], &'a [f64])>,
}

impl<'a> End<'a> {
    pub(super) fn new(nodes: Candidates<'a>, table: Option<&'a [f64]>) -> Self {
        Self { nodes, weights: table.map(|table| table.split_at(nodes.count)) }
    }

    /// How many of the first nodes `target` draws from: those that exist by its time. If none does,
    /// it is just enough to reach a node of positive weight.
    pub(super) fn reach(self, target: usize) -> usize {
        match (self.nodes.existing(target), self.weights) {
            (0, Some((_, totals))) => totals.partition_point(|&it| it <= 0.0) + 1,
            (existing, _) => existing.max(1),
        }
        .min(self.nodes.count)
    }

    /// By weight, or uniformly if all the nodes within `reach` weigh 0.
    fn draw(self, reach: usize, rng: &mut Rng) -> usize {
        self.nodes.node(match self.weights {
            Some((_, totals)) if totals[reach - 1] > 0.0 => {
                let point = rng.unit() * totals[reach - 1];
                totals[..reach - 1].partition_point(|&total| total <= point)
            }
            _ => rng.below(reach),
        })
    }

    /// Each node of positive weight among some `ranks`, with that weight.
    pub(super) fn listed(self, ranks: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let weight = move |rank: usize| self.weights.map_or(1.0, |(weights, _)| weights[rank]);
        let all = ranks.map(move |rank| (self.nodes.node(rank), weight(rank)));
        all.filter(|&(_, weight)| weight > 0.0)
    }

    /// This end as it is, and then without its weights if it has any.
    fn fallbacks(self) -> impl Iterator<Item = Self> {
        std::iter::once(self).chain(self.weights.map(|_| Self { weights: None, ..self }))
    }
}

/// The pairs that some targets may have as negatives.
#[derive(Clone, Copy)]
pub(super) struct Pairs<'a> {
    /// Each target's source.
    pub(super) sources: Ids<'a>,
    /// `None` for triplets, which keep their target's source.
    pub(super) src: Option<End<'a>>,
    pub(super) dst: End<'a>,
    /// The graph's own edges come first.
    pub(super) edges: &'a [Linked<'a>],
    /// For triplets, the time of each source node, by id.
    pub(super) source_times: Option<Known<'a>>,
}

impl Pairs<'_> {
    /// The lists that count for `target`. If its source is later than it, so are the source's edges
    /// in the graph.
    pub(super) fn edges_for(&self, target: usize) -> &[Linked<'_>] {
        let is_late = |it: Known<'_>| it.times[self.sources.get(target) as usize] > it.by[target];
        &self.edges[usize::from(self.source_times.is_some_and(is_late))..]
    }

    pub(super) fn is_free(&self, target: usize, pair: Pair) -> Result<bool> {
        for linked in self.edges_for(target) {
            if linked.contains(target, pair[0], pair[1])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `count` negatives, dealt to the targets in turn. Each has its own stream of random numbers,
    /// so the thread count does not matter.
    pub(super) fn draw(&self, count: usize, num_trials: usize, key: Key) -> Result<Vec<Pair>> {
        let (mut drawn, mut left) = (memory::filled(count, [0; 2])?, Vec::new());
        memory::extend(&mut left, 0..count, |slot| slot)?;
        let first = num_trials.min(FIRST_TRIALS);
        left = self.reject(&mut drawn, &left, 1 + first, key.child(0))?;
        let more = (num_trials - first).min(SHARED_TRIALS / left.len().max(1));
        if more > 0 {
            left = self.reject(&mut drawn, &left, more, key.child(1))?;
        }

        let sources: Vec<_> = match self.src {
            Some(src) => src.fallbacks().map(Some).collect(),
            None => vec![None],
        };
        let ends =
            sources.into_iter().flat_map(|src| self.dst.fallbacks().map(move |it| (src, it)));
        for (round, (src, dst)) in (2..).zip(ends) {
            left = Self { src, dst, ..*self }.draw_listed(&mut drawn, &left, key.child(round))?;
        }
        Ok(drawn)
    }

    /// Draws up to `trials` pairs for each of `slots`, and returns the slots that got only edges.
    /// Those keep their first draw, in case nothing else can be had.
    fn reject(
        &self,
        drawn: &mut [Pair],
        slots: &[usize],
        trials: usize,
        key: Key,
    ) -> Result<Vec<usize>> {
        let mut results = memory::filled(slots.len(), ([0; 2], false))?;
        parallel::for_each(
            slots.chunks(CHUNK).zip(results.chunks_mut(CHUNK)),
            |(slots, results)| {
                for (&slot, result) in slots.iter().zip(results) {
                    let (target, mut rng) = (slot % self.sources.len(), key.stream(slot as u64));
                    let src = self.src.map(|end| (end, end.reach(target)));
                    let (own, reach) = (self.sources.get(target) as usize, self.dst.reach(target));
                    for trial in 0..trials {
                        let source = src.map_or(own, |(end, reach)| end.draw(reach, &mut rng));
                        let pair = [source, self.dst.draw(reach, &mut rng)];
                        if self.is_free(target, pair)? {
                            *result = (pair, true);
                            break;
                        } else if trial == 0 {
                            result.0 = pair;
                        }
                    }
                }
                Ok(())
            },
        )?;
        let (mut left, mut pace) = (Vec::new(), Pace::default());
        for (&slot, (pair, is_free)) in slots.iter().zip(results) {
            pace.advance(1)?;
            drawn[slot] = pair;
            if !is_free {
                memory::push(&mut left, slot)?;
            }
        }
        Ok(left)
    }

    /// Draws for each of `slots` from a list of its free pairs, and returns the slots that have
    /// none.
    ///
    /// A list for each time would be slow to make. But among the same nodes, a pair that is free at
    /// some time was also free before it. So the slots go in order of time, and each first tries
    /// the list that was made for an earlier one, with the destinations that have appeared since.
    fn draw_listed(&self, drawn: &mut [Pair], slots: &[usize], key: Key) -> Result<Vec<usize>> {
        let mut order = Vec::new();
        memory::extend(&mut order, 0..slots.len(), |at| {
            let target = slots[at] % self.sources.len();
            let src = self.src.map_or(self.sources.get(target) as usize, |end| end.reach(target));
            let group = (src, self.edges_for(target).len());
            let time = [0, 1].map(|list| Some(self.edges.get(list)?.known?.by[target]));
            (group, time, self.dst.reach(target), slots[at])
        })?;
        sort(&mut order)?;

        let (mut left, mut pace) = (Vec::new(), Pace::default());
        for group in order.chunk_by(|a, b| a.0 == b.0) {
            let mut gaps = Gaps::new(self, group[0].3 % self.sources.len())?;
            for &(.., slot) in group {
                pace.advance(FIRST_TRIALS)?;
                let (target, mut rng) = (slot % self.sources.len(), key.stream(slot as u64));
                gaps.extend(self, target)?;
                let mut found = gaps.draw(&mut rng);
                let mut trials = 0..FIRST_TRIALS;
                while let Some(pair) = found
                    && !self.is_free(target, pair)?
                {
                    if trials.next().is_none() {
                        gaps.refresh(self, target)?;
                        found = gaps.draw(&mut rng);
                        break;
                    }
                    found = gaps.draw(&mut rng);
                }
                match found {
                    Some(pair) => drawn[slot] = pair,
                    None => memory::push(&mut left, slot)?,
                }
            }
        }
        Ok(left)
    }
}
