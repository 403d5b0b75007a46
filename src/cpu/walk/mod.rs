//! Random walks along out-edges.
//!
//! A step is a chain of dependent loads, each of them a cache miss. So a thread advances many walks
//! together: it prefetches one walk's next load and then turns to the next walk, and the misses
//! overlap. Each walk draws from its own random stream, so the grouping does not affect the result.

pub(crate) mod alias;
pub(crate) mod by_degree;
pub(crate) mod node2vec;
pub(crate) mod pinsage;
pub(crate) mod restart;
pub(crate) mod temporal;

use super::csr::Span;
use super::out_edges::OutEdgesView;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;
use crate::runtime::rng::{Key, Rng};
use crate::runtime::simd::prefetch_far;

/// Walks that a thread advances together.
const LANES: usize = 128;

/// The chance that a walk ends before each step.
#[derive(Clone, Copy)]
pub(crate) enum Termination<'a> {
    Constant(f64),
    Stepwise(&'a [f64]),
    /// `Every(period, chance)`: before every `period`th step, but not before the first step.
    Every(usize, f64),
}

impl Termination<'_> {
    #[inline(always)]
    pub(crate) fn before(self, step: usize) -> f64 {
        match self {
            Self::Constant(chance) => chance,
            Self::Stepwise(chances) => chances[step],
            Self::Every(period, chance) if step > 0 && step.is_multiple_of(period) => chance,
            Self::Every(..) => 0.0,
        }
    }
}

/// The edges of one step.
#[derive(Clone, Copy)]
pub(crate) struct Edges<'a, W> {
    pub(crate) rows: OutEdgesView<'a, W>,
    /// The alias table, or `None` for a uniform choice.
    pub(crate) slots: Option<&'a [alias::Slot]>,
}

/// One walk under way.
#[derive(Clone, Copy)]
pub(crate) struct Lane {
    /// Its place among the walks that started together.
    walk: usize,
    /// How many moves it has made.
    moves: usize,
    node: usize,
    /// The id of the edge that led to `node`.
    crossed: usize,
    /// The position of the edge under consideration.
    edge: usize,
    row: Span,
    rng: Rng,
}

impl Lane {
    fn new(walk: usize, node: usize, rng: Rng) -> Self {
        Self { walk, moves: 0, node, crossed: 0, edge: 0, row: Span { start: 0, end: 0 }, rng }
    }

    #[inline(always)]
    fn ends(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.unit() < chance
    }

    /// Finds the node's out-edges. Returns whether it has any.
    #[inline(always)]
    fn find_row<W: Id>(&mut self, edges: &Edges<'_, W>) -> bool {
        self.row = edges.rows.span(self.node);
        self.row.len() > 0
    }

    #[inline(always)]
    fn draw_slot<W: Id>(&mut self, edges: &Edges<'_, W>) {
        self.edge = self.row.start + self.rng.below(self.row.len());
        match edges.slots {
            Some(slots) => prefetch_far(slots, self.edge),
            None => prefetch_far(edges.rows.edges, self.edge),
        }
    }

    /// Returns whether the node has an out-edge to draw.
    #[inline(always)]
    fn try_draw<W: Id>(&mut self, edges: &Edges<'_, W>) -> bool {
        let goes_on = self.find_row(edges);
        if goes_on {
            self.draw_slot(edges);
        }
        goes_on
    }

    /// Turns the slot into a weighted draw. Returns whether the row has any weight.
    #[inline(always)]
    fn weigh<W: Id>(&mut self, edges: &Edges<'_, W>, slots: &[alias::Slot]) -> bool {
        let Some(edge) = alias::resolve(slots, self.row, self.edge, &mut self.rng) else {
            return false;
        };
        self.edge = edge;
        prefetch_far(edges.rows.edges, edge);
        true
    }

    #[inline(always)]
    fn cross<W: Id>(&mut self, edges: &Edges<'_, W>) {
        [self.node, self.crossed] = edges.rows.edges[self.edge].map(Id::index);
        self.moves += 1;
    }
}

/// A kind of walk.
pub(crate) trait Walker: Sync {
    /// The number of steps.
    fn length(&self) -> usize;

    /// Runs the walks to their ends. After each move, calls `moved` with the walks that made it.
    fn run(&self, lanes: &mut Vec<Lane>, moved: &mut dyn FnMut(&[Lane])) -> Result<()>;
}

/// Walks in which step `i` follows `cycle[i % cycle.len()]`.
pub(crate) struct Metapath<'a, W> {
    pub(crate) cycle: Vec<Edges<'a, W>>,
    pub(crate) length: usize,
    pub(crate) termination: Termination<'a>,
}

impl<W: Id> Walker for Metapath<'_, W> {
    fn length(&self) -> usize {
        self.length
    }

    fn run(&self, lanes: &mut Vec<Lane>, moved: &mut dyn FnMut(&[Lane])) -> Result<()> {
        let edges_of = |step: usize| &self.cycle[step % self.cycle.len()];
        let (mut has_drawn, mut pace) = (false, parallel::Pace::default());
        for step in 0..self.length {
            pace.advance(lanes.len())?;
            let edges = edges_of(step);
            if !has_drawn {
                draw_all(lanes, edges, self.termination.before(step));
            }
            if let Some(slots) = edges.slots {
                keep(lanes, |lane| lane.weigh(edges, slots));
            }
            if lanes.is_empty() {
                break;
            }
            has_drawn = step + 1 < self.length && self.termination.before(step + 1) == 0.0;
            if has_drawn {
                let stuck = cross_and_draw(lanes, *edges, *edges_of(step + 1));
                moved(lanes);
                if stuck {
                    keep(lanes, |lane| lane.row.len() > 0);
                }
            } else {
                lanes.iter_mut().for_each(|lane| lane.cross(edges));
                moved(lanes);
            }
        }
        Ok(())
    }
}

/// Ends each walk with the given chance, or at a dead end, and has the others draw a slot.
fn draw_all<W: Id>(lanes: &mut Vec<Lane>, edges: &Edges<'_, W>, chance: f64) {
    if chance > 0.0 {
        let mut left = 0;
        for at in 0..lanes.len() {
            let mut lane = lanes[at];
            let ends = lane.ends(chance);
            lanes[left] = lane;
            left += usize::from(!ends);
        }
        lanes.truncate(left);
    }
    lanes.iter().for_each(|lane| edges.rows.prefetch_span(lane.node));
    keep(lanes, |lane| lane.try_draw(edges));
}

/// Moves each walk, and draws the next slot of the walk a few lanes behind it, whose prefetch has
/// had time to arrive. Returns whether any walk is at a dead end.
fn cross_and_draw<W: Id>(lanes: &mut [Lane], edges: Edges<'_, W>, next: Edges<'_, W>) -> bool {
    const BEHIND: usize = 24;

    let (mut stuck, behind) = (false, BEHIND.min(lanes.len()));
    for at in 0..lanes.len() + behind {
        if let Some(lane) = lanes.get_mut(at) {
            lane.cross(&edges);
            next.rows.prefetch_span(lane.node);
        }
        if let Some(lane) = lanes.get_mut(at.wrapping_sub(behind)) {
            stuck |= !lane.try_draw(&next);
        }
    }
    stuck
}

/// Like `retain_mut`, but it fills a gap from the end.
#[inline(always)]
fn keep<T>(lanes: &mut Vec<T>, mut goes_on: impl FnMut(&mut T) -> bool) {
    let mut at = 0;
    while let Some(lane) = lanes.get_mut(at) {
        if goes_on(lane) {
            at += 1;
        } else {
            lanes.swap_remove(at);
        }
    }
}

/// A walk from each of `starts`, which are valid: its nodes and its edge ids, padded with -1.
pub(crate) fn traces<O: Id, I: Id>(
    walker: &dyn Walker,
    starts: &[I],
    key: Key,
) -> Result<(Buffer<I>, Buffer<O>)> {
    let length = walker.length();
    let steps = starts.len().saturating_mul(length);
    memory::ensure_available(steps.saturating_mul(size_of::<O>() + size_of::<I>()))?;
    let (mut nodes, mut ids) = (Buffer::<I>::new(steps + starts.len())?, Buffer::<O>::new(steps)?);
    let (mut nodes_left, mut ids_left) = (&mut nodes[..], &mut ids[..]);
    let tasks = starts.chunks(LANES).enumerate().map(|(task, starts)| {
        let nodes = parallel::carve(&mut nodes_left, starts.len() * (length + 1));
        (task * LANES, starts, nodes, parallel::carve(&mut ids_left, starts.len() * length))
    });
    parallel::for_each_with(tasks, |lanes: &mut Vec<Lane>, (first, starts, nodes, ids)| {
        parallel::fill_in_pieces(nodes, I::of(usize::MAX))?;
        parallel::fill_in_pieces(ids, O::of(usize::MAX))?;
        lanes.clear();
        for (walk, &start) in starts.iter().enumerate() {
            nodes[walk * (length + 1)] = start;
            lanes.push(Lane::new(walk, start.index(), key.stream((first + walk) as u64)));
        }
        walker.run(lanes, &mut |lanes| {
            for lane in lanes {
                let step = lane.walk * length + lane.moves - 1;
                (nodes[step + lane.walk + 1], ids[step]) = (I::of(lane.node), O::of(lane.crossed));
            }
        })
    })?;
    Ok((nodes, ids))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::out_edges::tests::random;

    #[test]
    fn walks_in_step_equal_walks_one_by_one() {
        let ((narrow, edges), (wide, _)) = (random::<i32>(), random::<i64>());
        let (starts, key): (Vec<i64>, _) = ((0..300).collect(), Key::new(5));
        let mut expected = vec![-1; 300 * 7];
        for (walk, ids) in expected.chunks_mut(7).enumerate() {
            let (mut node, mut rng) = (walk, key.stream(walk as u64));
            for id in ids {
                let row: Vec<_> = (0..edges.len()).filter(|&edge| edges[edge].0 == node).collect();
                if rng.unit() < 0.1 || row.is_empty() {
                    break;
                }
                let edge = row[rng.below(row.len())];
                (node, *id) = (edges[edge].1, edge as i64);
            }
        }

        fn walker<W>(rows: OutEdgesView<'_, W>) -> Metapath<'_, W> {
            Metapath {
                cycle: vec![Edges { rows, slots: None }],
                length: 7,
                termination: Termination::Constant(0.1),
            }
        }
        for walker in [&walker(narrow.rows()) as &dyn Walker, &walker(wide.rows())] {
            assert_eq!(traces::<i64, i64>(walker, &starts, key).unwrap().1[..], expected);
        }
    }
}
