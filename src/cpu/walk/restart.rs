//! Walks that now and then go back to their start.

use super::{Lane, Metapath, Walker, draw_all, keep};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::parallel::Pace;

/// Where each of some walks that start together starts.
pub(super) struct Starts(Vec<usize>);

impl Starts {
    pub(super) fn of(lanes: &[Lane]) -> Self {
        debug_assert!(lanes.iter().enumerate().all(|(at, lane)| lane.walk == at));
        Self(lanes.iter().map(|lane| lane.node).collect())
    }

    /// With the given chance, makes the walk's next move: to its start, along no edge.
    #[inline(always)]
    pub(super) fn try_restart(&self, lane: &mut Lane, chance: f64) -> bool {
        let restarts = chance > 0.0 && lane.rng.unit() < chance;
        if restarts {
            (lane.node, lane.crossed) = (self.0[lane.walk], usize::MAX);
            lane.moves += 1;
        }
        restarts
    }
}

pub(crate) struct Restarting<'a, W> {
    pub(crate) walks: Metapath<'a, W>,
    /// The chance of a restart, for each step of the cycle.
    pub(crate) chances: Vec<f64>,
}

impl<W: Id> Walker for Restarting<'_, W> {
    fn length(&self) -> usize {
        self.walks.length
    }

    fn run(&self, lanes: &mut Vec<Lane>, moved: &mut dyn FnMut(&[Lane])) -> Result<()> {
        let Metapath { cycle, length, termination } = &self.walks;
        let (starts, mut restarted, mut pace) = (Starts::of(lanes), Vec::new(), Pace::default());
        for (step, (edges, &chance)) in (0..*length).zip(cycle.iter().zip(&self.chances).cycle()) {
            if lanes.is_empty() {
                break;
            }
            pace.advance(lanes.len())?;
            keep(lanes, |lane| {
                if lane.ends(termination.before(step)) {
                    return false;
                }
                let restarts = starts.try_restart(lane, chance);
                restarted.extend(restarts.then_some(*lane));
                !restarts
            });
            draw_all(lanes, edges, 0.0);
            if let Some(slots) = edges.slots {
                keep(lanes, |lane| lane.weigh(edges, slots));
            }
            lanes.iter_mut().for_each(|lane| lane.cross(edges));
            lanes.append(&mut restarted);
            moved(lanes);
        }
        Ok(())
    }
}
