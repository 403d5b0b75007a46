//! node2vec's second-order walks (Grover and Leskovec, 2016), by rejection.
//!
//! node2vec multiplies an edge's weight by a factor that depends on where it leads: back to the
//! previous node, to a node with an edge to that one, or farther. A trial draws an edge as a plain
//! walk would, and a uniform height up to the greatest factor. It accepts the edge if the edge's
//! factor is above the height, so edges are accepted in proportion to weight times factor.
//!
//! Two ideas from KnightKing (Yang et al., 2019) save work. If the height is below both the near
//! and the far factor, or above both, there is no need to search for an edge to the previous node.
//! And if the factor for going back is the greatest, it is capped at the others, and the excess is
//! drawn separately.
//!
//! Trials are independent, so after too many failures a walk can switch to another way of drawing
//! without biasing the result. That is the [`race`].

mod race;

pub(crate) use race::RowWeights;

use super::restart::Starts;
use super::{Edges, Lane, Termination, Walker, keep};
use crate::cpu::pairs::{Pairs, Query};
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory;
use crate::runtime::parallel::Pace;
use crate::runtime::rng::Rng;

/// A height below every factor, so that the trial always succeeds.
const CERTAIN: f64 = -1.0;

pub(crate) struct Node2Vec<'a, W> {
    pub(crate) edges: Edges<'a, W>,
    /// The same edges by destination: their offsets and their sources.
    pub(crate) in_edges: (Ids<'a>, Ids<'a>),
    /// Present if `edges` has an alias table.
    pub(crate) weights: Option<&'a RowWeights>,
    pub(crate) pairs: &'a Pairs,
    pub(crate) length: usize,
    pub(crate) termination: Termination<'a>,
    pub(crate) restart_prob: f64,
    pub(crate) p: f64,
    pub(crate) q: f64,
}

/// The factors for going back, for going to a node with an edge to the previous one, and for going
/// anywhere else. They are scaled so that the greatest is 1.
#[derive(Clone, Copy)]
struct Factors {
    back: f64,
    near: f64,
    far: f64,
}

struct Walk {
    lane: Lane,
    /// `usize::MAX` at the start, also after a restart.
    previous: usize,
    /// Failed trials in this step.
    failures: usize,
    /// How many may fail. The true number is worked out only after the first few have.
    patience: usize,
    height: f64,
    /// Whether the edge came from a race, and so needs no alias lookup.
    is_drawn: bool,
    is_taken: bool,
}

impl<W: Id> Walker for Node2Vec<'_, W> {
    fn length(&self) -> usize {
        self.length
    }

    fn run(&self, lanes: &mut Vec<Lane>, moved: &mut dyn FnMut(&[Lane])) -> Result<()> {
        self.run_after(|_| usize::MAX, lanes, moved)
    }
}

/// A walk between two steps.
#[derive(Clone, Copy)]
pub(crate) struct Paused {
    pub(crate) node: usize,
    /// `usize::MAX` at the start.
    pub(crate) previous: usize,
    pub(crate) rng: Rng,
}

impl<W: Id> Node2Vec<'_, W> {
    /// Takes up `walks`, and calls `moved` with the position of each that moves, its new state and
    /// the id of its edge.
    pub(crate) fn resume(
        &self,
        walks: &[Paused],
        mut moved: impl FnMut(usize, Paused, usize),
    ) -> Result<()> {
        let lanes = walks.iter().enumerate().map(|(at, it)| Lane::new(at, it.node, it.rng));
        self.run_after(|at| walks[at].previous, &mut memory::collect(lanes)?, &mut |lanes| {
            for &Lane { walk, node, rng, crossed, .. } in lanes {
                moved(walk, Paused { node, previous: walks[walk].node, rng }, crossed);
            }
        })
    }

    /// [`Walker::run`], where `previous` gives the node that each walk has come from.
    fn run_after(
        &self,
        previous: impl Fn(usize) -> usize,
        lanes: &mut Vec<Lane>,
        moved: &mut dyn FnMut(&[Lane]),
    ) -> Result<()> {
        let (edges, least) = (self.edges, self.p.min(self.q).min(1.0));
        let factors = Factors { back: least / self.p, near: least, far: least / self.q };
        let (low, high) = (factors.near.min(factors.far), factors.near.max(factors.far));
        let start = |lane: Lane| Walk {
            lane,
            previous: previous(lane.walk),
            failures: 0,
            patience: race::FEW_TRIALS,
            height: CERTAIN,
            is_drawn: false,
            is_taken: false,
        };
        let starts = Starts::of(lanes);
        let mut walks: Vec<_> = lanes.drain(..).map(start).collect();
        let (mut queries, mut chosen, mut open) = (Vec::new(), Vec::new(), Vec::new());

        let mut pace = Pace::default();
        while !walks.is_empty() {
            pace.advance(walks.len())?;
            let mut failed = Ok(());
            keep(&mut walks, |walk| {
                if walk.failures == 0 && !self.begin_step(walk, &starts, moved) {
                    return false;
                }
                self.propose(walk, factors).map_err(|error| failed = Err(error)).is_ok()
            });
            failed?;
            if let Some(slots) = edges.slots {
                keep(&mut walks, |walk| walk.is_drawn || walk.lane.weigh(&edges, slots));
            }

            queries.resize(walks.len(), Query::new(0, 0));
            chosen.resize(walks.len(), 0);
            let mut asked = 0;
            for (at, walk) in walks.iter_mut().enumerate() {
                let node = edges.rows.edges[walk.lane.edge][0].index();
                edges.rows.prefetch_span(node);
                let is_back = node == walk.previous;
                walk.is_taken = walk.height < if is_back { factors.back } else { low };
                (queries[asked], chosen[asked]) = (Query::new(node, walk.previous), at);
                asked += usize::from(!is_back & !walk.is_taken & (walk.height < high));
            }
            self.pairs.find_all(edges.rows, &mut queries[..asked], &mut open);
            for (query, &at) in queries[..asked].iter().zip(&chosen) {
                walks[at].is_taken = query.found == (factors.near > factors.far);
            }

            lanes.clear();
            let mut taken = 0;
            for (at, walk) in walks.iter_mut().enumerate() {
                (walk.failures, chosen[taken]) = (walk.failures + 1, at);
                taken += usize::from(walk.is_taken);
            }
            lanes.extend(chosen[..taken].iter().map(|&at| {
                let walk = &mut walks[at];
                (walk.previous, walk.failures) = (walk.lane.node, 0);
                walk.patience = race::FEW_TRIALS;
                walk.lane.cross(&edges);
                walk.lane
            }));
            moved(lanes);
        }
        Ok(())
    }

    /// Makes any restarts that come before the next edge. Returns whether there is such an edge.
    #[inline(always)]
    fn begin_step(&self, walk: &mut Walk, starts: &Starts, moved: &mut dyn FnMut(&[Lane])) -> bool {
        let lane = &mut walk.lane;
        while lane.moves < self.length && !lane.ends(self.termination.before(lane.moves)) {
            if !starts.try_restart(lane, self.restart_prob) {
                return lane.find_row(&self.edges);
            }
            walk.previous = usize::MAX;
            moved(&[*lane]);
        }
        false
    }

    /// Picks the edge or slot of the next trial, and its height.
    #[inline(always)]
    fn propose(&self, walk: &mut Walk, factors: Factors) -> Result<()> {
        let lane = &mut walk.lane;
        (walk.height, walk.is_drawn) = (CERTAIN, false);
        if walk.previous == usize::MAX {
            lane.draw_slot(&self.edges);
            return Ok(());
        }
        let degree = lane.row.len();
        if walk.failures == race::FEW_TRIALS + 1 {
            walk.patience = self.patience(walk.previous, degree)?;
        }
        if walk.failures > walk.patience {
            (lane.edge, walk.is_drawn) = (self.race(lane, walk.previous)?, true);
            return Ok(());
        }

        let mut ceiling = 1.0;
        let (others, most_parallel) =
            (factors.near.max(factors.far), self.pairs.census.most_parallel);
        if factors.back > others && self.weights.is_none() && most_parallel < degree {
            ceiling = others;
            // Allow for the most parallel edges that could lead back. Drawing one that does not
            // exist fails the trial.
            let excess = (factors.back - others) * most_parallel as f64;
            if lane.rng.unit() * (excess + others * degree as f64) < excess {
                let back = self.edges.rows.between(lane.node, walk.previous);
                let drawn = lane.rng.below(most_parallel);
                (lane.edge, walk.height) = match drawn < back.len() {
                    true => (back.start + drawn, CERTAIN),
                    false => (lane.row.start, f64::INFINITY),
                };
                return Ok(());
            }
        }
        walk.height = lane.rng.unit() * ceiling;
        lane.draw_slot(&self.edges);
        Ok(())
    }
}
