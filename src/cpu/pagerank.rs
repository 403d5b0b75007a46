//! Personalised PageRank by forward push (Andersen, Chung and Lang, 2006).
//!
//! Each node has a score and a residual: the chance that a walk has stopped there, and the chance
//! that it is there and undecided. A push moves the share `alpha` of a residual to the score, and
//! spreads the rest over the out-edges. A push of `d` edges settles at least `alpha * epsilon * d`
//! of a total of 1, so a seed costs at most `1 / (alpha * epsilon)` edges, whatever the graph.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::id_table::home;
use super::order::{least_first, sort};
use super::out_edges::OutEdgesView;
use super::walk::node2vec::RowWeights;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::prefetch_run;

/// Seeds per task.
const CHUNK: usize = 8;
/// How far ahead in the queue a node's edges are prefetched.
const AHEAD: usize = 4;

/// One edge type that leaves a node type.
pub(crate) struct Leaving<'a, W> {
    pub(crate) rows: OutEdgesView<'a, W>,
    /// Without them, each edge weighs 1.
    pub(crate) weights: Option<&'a RowWeights>,
    pub(crate) destination: usize,
}

/// A node is known by its *number*: its id, plus the number of nodes of all earlier types.
pub(crate) struct PageRank<'a, W> {
    /// For each node type.
    pub(crate) leaving: Vec<Vec<Leaving<'a, W>>>,
    /// The number of each type's first node.
    pub(crate) firsts: Vec<usize>,
    pub(crate) alpha: f64,
    pub(crate) epsilon: f64,
}

struct Reached {
    number: usize,
    score: f64,
    residual: f64,
    /// The residual at which it joins the queue: `epsilon` until its degree has been read, and
    /// infinity while it is in the queue.
    threshold: f64,
}

/// One seed's state. A thread uses its memory again for the next.
#[derive(Default)]
struct Push {
    reached: Vec<Reached>,
    /// A hash table of positions in `reached`, each plus one. It is at most a quarter full.
    slots: Vec<u32>,
    queue: VecDeque<usize>,
    ranked: Vec<(Reverse<u64>, usize)>,
}

impl Push {
    /// Makes room for `more` nodes, so that [`Self::add`] need not allocate.
    fn reserve(&mut self, more: usize) -> Result<()> {
        let count = self.reached.len() + more;
        i32::ensure_holds(count, "nodes that one seed reaches")?;
        memory::reserve(&mut self.reached, more)?;
        if 4 * count > self.slots.len() {
            self.slots = memory::filled(8 * count, 0)?;
            for at in 0..self.reached.len() {
                let slot = self.slot(self.reached[at].number);
                self.slots[slot] = at as u32 + 1;
            }
        }
        if self.queue.capacity() < count {
            let mut queue = Vec::from(std::mem::take(&mut self.queue));
            memory::reserve(&mut queue, count)?;
            self.queue = queue.into();
        }
        Ok(())
    }

    #[inline(always)]
    fn slot(&self, number: usize) -> usize {
        let mut slot = home(number as u64, self.slots.len());
        while self.slots[slot] != 0 && self.reached[self.slots[slot] as usize - 1].number != number
        {
            slot = if slot + 1 == self.slots.len() { 0 } else { slot + 1 };
        }
        slot
    }

    /// Adds to a node's residual. Returns whether that has put it in the queue.
    #[inline(always)]
    fn add(&mut self, number: usize, share: f64, epsilon: f64) -> bool {
        let slot = self.slot(number);
        if self.slots[slot] == 0 {
            self.reached.push(Reached { number, score: 0.0, residual: 0.0, threshold: epsilon });
            self.slots[slot] = self.reached.len() as u32;
        }
        let at = self.slots[slot] as usize - 1;
        let node = &mut self.reached[at];
        node.residual += share;
        let is_due = node.residual >= node.threshold;
        if is_due {
            node.threshold = f64::INFINITY;
            self.queue.push_back(at);
        }
        is_due
    }

    fn clear(&mut self) {
        // A table that one seed has made large would slow down all the others.
        if self.slots.len() > 64 * self.reached.len() {
            self.slots = Vec::new();
        }
        self.slots.fill(0);
        self.reached.clear();
        self.queue.clear();
    }
}

impl<W: Id> PageRank<'_, W> {
    /// The type and the id of a node.
    #[inline(always)]
    fn node(&self, number: usize) -> (usize, usize) {
        let node_type = self.firsts.partition_point(|&first| first <= number) - 1;
        (node_type, number - self.firsts[node_type])
    }

    fn run(&self, seed: usize, push: &mut Push) -> Result<()> {
        let (epsilon, mut pace) = (self.epsilon, Pace::default());
        push.clear();
        push.reserve(1)?;
        push.add(seed, 1.0, 0.0);
        while let Some(at) = push.queue.pop_front() {
            if let Some(&later) = push.queue.get(AHEAD) {
                self.prefetch_edges(&push.reached[later]);
            }
            let (node_type, node) = self.node(push.reached[at].number);
            let leaving = &self.leaving[node_type];
            let degree: usize = leaving.iter().map(|edges| edges.rows.span(node).len()).sum();
            let own = &mut push.reached[at];
            own.threshold = epsilon * degree.max(1) as f64;
            pace.advance(1)?;
            // The seed is pushed once in any case, so that even a hub gets its neighbours.
            if own.residual < own.threshold && (at > 0 || own.score > 0.0) {
                continue;
            }
            let residual = std::mem::take(&mut own.residual);
            own.score += self.alpha * residual;
            let moving = (1.0 - self.alpha) * residual;
            push.reserve(degree)?;
            pace.advance(degree)?;
            if !self.spread(moving, (leaving, node), push) {
                push.add(seed, moving, epsilon); // A walk at a dead end starts again.
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn prefetch_edges(&self, reached: &Reached) {
        let (node_type, node) = self.node(reached.number);
        for Leaving { rows, .. } in &self.leaving[node_type] {
            let span = rows.span(node);
            if reached.residual >= self.epsilon * span.len() as f64 {
                prefetch_run(rows.edges, span.start, span.len(), 8);
            }
        }
    }

    /// Shares `mass` out among the node's edges. Returns false if none has any weight.
    fn spread(
        &self,
        mass: f64,
        (leaving, node): (&[Leaving<'_, W>], usize),
        push: &mut Push,
    ) -> bool {
        let weights = || {
            leaving.iter().map(|edges| {
                let span = edges.rows.span(node);
                (edges.weights.map(|weights| weights.of(span)), span.len())
            })
        };
        // Divide by the largest first, since the sum may overflow.
        let largest = weights().fold(0.0, |most: f64, (weights, len)| match weights {
            Some(weights) => weights.iter().fold(most, |most, &weight| most.max(weight)),
            None => most.max(len.min(1) as f64),
        });
        if largest == 0.0 {
            return false;
        }
        let total = weights().map(|(weights, len)| match weights {
            Some(weights) => weights.iter().map(|weight| weight / largest).sum(),
            None => len as f64 / largest,
        });
        let unit = mass / total.sum::<f64>();
        for (edges, (weights, _)) in leaving.iter().zip(weights()) {
            let (first, next) = (self.firsts[edges.destination], &self.leaving[edges.destination]);
            let equal = unit / largest;
            for (at, edge) in edges.rows.edges[edges.rows.span(node).range()].iter().enumerate() {
                let share = weights.map_or(equal, |weights| unit * (weights[at] / largest));
                if share > 0.0 && push.add(first + edge[0].index(), share, self.epsilon) {
                    next.iter().for_each(|edges| edges.rows.prefetch_span(edge[0].index()));
                }
            }
        }
        true
    }

    /// For each node type, a row of its `k` best nodes for each seed, and their scores. `seeds` are
    /// valid numbers.
    pub(crate) fn top<I: Id>(&self, seeds: &[usize], k: usize) -> Result<Vec<Top<I>>> {
        let (len, types) = (seeds.len().saturating_mul(k), self.firsts.len());
        memory::ensure_available(len.saturating_mul(types * (size_of::<I>() + 4)))?;
        let top = |_| Ok((Buffer::new(len)?, Buffer::new(len)?));
        let mut tops: Vec<Top<I>> = (0..types).map(top).collect::<Result<_>>()?;
        let mut left: Vec<_> = tops.iter_mut().map(|it| (&mut it.0[..], &mut it.1[..])).collect();
        let tasks = seeds.chunks(CHUNK).map(|seeds| {
            let len = seeds.len() * k;
            let rows = left.iter_mut().map(|it| (carve(&mut it.0, len), carve(&mut it.1, len)));
            (seeds, rows.collect::<Vec<_>>())
        });
        parallel::for_each_with(tasks, |push: &mut Push, (seeds, mut rows)| {
            for &seed in seeds {
                self.run(seed, push)?;
                for (node_type, (nodes, scores)) in rows.iter_mut().enumerate() {
                    self.rank(node_type, push, carve(nodes, k), carve(scores, k))?;
                }
            }
            Ok(())
        })?;
        Ok(tops)
    }

    fn rank<I: Id>(
        &self,
        node_type: usize,
        Push { reached, ranked, .. }: &mut Push,
        nodes: &mut [I],
        scores: &mut [f32],
    ) -> Result<()> {
        let numbers =
            self.firsts[node_type]..*self.firsts.get(node_type + 1).unwrap_or(&usize::MAX);
        ranked.clear();
        memory::reserve(ranked, reached.len())?;
        for node in reached.iter().filter(|node| numbers.contains(&node.number)) {
            // The share `alpha` of a residual is sure to stay. Positive floats sort as their bits
            // do.
            let score = node.score + self.alpha * node.residual;
            ranked.push((Reverse(score.to_bits()), node.number - numbers.start));
        }
        least_first(ranked, nodes.len())?;
        ranked.truncate(nodes.len());
        sort(ranked)?;
        parallel::fill_in_pieces(nodes, I::of(usize::MAX))?;
        parallel::fill_in_pieces(scores, 0.0)?;
        for (at, &(Reverse(score), node)) in ranked.iter().enumerate() {
            (nodes[at], scores[at]) = (I::of(node), f64::from_bits(score) as f32);
        }
        Ok(())
    }
}

/// Nodes and their scores.
pub(crate) type Top<I> = (Buffer<I>, Buffer<f32>);
