//! Draws one of the nodes that exist by some time, uniformly or by weight.
//!
//! The nodes are ranked by time, so those that exist are the first ranks. With running totals of
//! the weights in that order, one binary search draws from any range of ranks.

use std::ops::Range;

use super::corrupt::Candidates;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory;
use crate::runtime::rng::Rng;

#[derive(Clone, Copy)]
pub(crate) struct NodeWeights<'a> {
    pub(crate) by_id: &'a [f64],
    /// For each rank, the weight of the nodes up to and including it.
    pub(crate) totals: &'a [f64],
}

#[derive(Clone, Copy)]
pub(crate) struct NodePool<'a> {
    pub(crate) ranked: Candidates<'a>,
    /// The keys of the nodes' times by id, if they have any.
    pub(crate) times: Option<&'a [i64]>,
    /// Without them, each node weighs 1.
    pub(crate) weights: Option<NodeWeights<'a>>,
}

impl NodePool<'_> {
    pub(crate) fn weight(self, node: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights.by_id[node])
    }

    /// The weight of the nodes before `rank`.
    fn total(self, rank: usize) -> f64 {
        match self.weights {
            Some(weights) if rank > 0 => weights.totals[rank - 1],
            _ => rank as f64,
        }
    }

    /// The log of a node's chance among the first `existing` ranks.
    pub(crate) fn log_chance(self, node: usize, existing: usize) -> f32 {
        (self.weight(node) / self.total(existing)).ln() as f32
    }

    pub(crate) fn exists(self, node: usize, target: usize) -> bool {
        self.times.zip(self.ranked.known).is_none_or(|(times, it)| times[node] <= it.by[target])
    }

    pub(crate) fn rank(self, node: usize) -> usize {
        let Some((times, order)) = self.times.zip(self.ranked.order) else { return node };
        order
            .partition_point(|&other| (times[other as usize], other as usize) < (times[node], node))
    }

    /// One of the nodes that have these ranks, unless they weigh nothing.
    pub(crate) fn draw(self, ranks: Range<usize>, rng: &mut Rng) -> Result<Option<usize>> {
        let Some(NodeWeights { by_id, totals }) = self.weights else {
            let rank = (!ranks.is_empty()).then(|| ranks.start + rng.below(ranks.len()));
            return Ok(rank.map(|rank| self.ranked.node(rank)));
        };
        let Some(point) = point_in(self.total(ranks.start)..self.total(ranks.end), rng) else {
            return Ok(None);
        };
        let rank =
            ranks.start + totals[ranks.start..ranks.end - 1].partition_point(|&it| it <= point);
        let node = self.ranked.node(rank);
        ensure!(
            self.total(rank) + by_id[node] == totals[rank],
            "the weights of the negatives were prepared for other node times; after a write to \
             those, build the loader or the table of weights again"
        );
        Ok(Some(node))
    }
}

/// A uniform number in the range, unless that is empty. Rounding cannot make it the range's end.
fn point_in(Range { start, end }: Range<f64>, rng: &mut Rng) -> Option<f64> {
    (start < end).then(|| (start + rng.unit() * (end - start)).min(end.next_down()))
}

/// The ranges of ranks that lie between some nodes which are ruled out.
#[derive(Default)]
pub(crate) struct Gaps {
    /// Each with the weight of the gaps up to and including it.
    gaps: Vec<(Range<usize>, f64)>,
}

impl Gaps {
    /// The gaps among the first `existing` ranks. `ruled_out` ascends, and may have repeats.
    pub(crate) fn new(pool: NodePool<'_>, existing: usize, ruled_out: &[usize]) -> Result<Self> {
        let (mut gaps, mut start, mut total) = (Vec::new(), 0, 0.0);
        for end in ruled_out.iter().copied().take_while(|&rank| rank < existing).chain([existing]) {
            if start < end {
                total += pool.total(end) - pool.total(start);
                memory::push(&mut gaps, (start..end, total))?;
            }
            start = end + 1;
        }
        Ok(Self { gaps })
    }

    /// One of the nodes in the gaps, unless they weigh nothing.
    pub(crate) fn draw(&self, pool: NodePool<'_>, rng: &mut Rng) -> Result<Option<usize>> {
        let Some(((_, total), others)) = self.gaps.split_last() else { return Ok(None) };
        let Some(point) = point_in(0.0..*total, rng) else { return Ok(None) };
        pool.draw(self.gaps[others.partition_point(|gap| gap.1 <= point)].0.clone(), rng)
    }
}
