//! Walks in which each edge is strictly later than the one before.
//!
//! All walks take a step together, as one hop that draws one edge for each. The relations are those
//! of out-edges.

use super::Termination;
use crate::cpu::events::Dated;
use crate::cpu::hops::{HopNodes, Sampling};
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};

/// Which child of the call's key ends and restarts walks. The steps use the children from 0 up.
const FATES: u64 = u64::MAX / 2;

pub(crate) struct TemporalWalks<'a, O, I> {
    pub(crate) sampling: &'a Sampling<'a, O, I>,
    /// Step `i` follows `cycle[i % cycle.len()]`.
    pub(crate) cycle: &'a [usize],
    pub(crate) length: usize,
    pub(crate) termination: Termination<'a>,
    pub(crate) restart_prob: f64,
    pub(crate) is_over: IsOver<'a>,
}

/// Whether to stop after a step, given that step and whether all these walks have ended.
pub(crate) type IsOver<'a> = &'a dyn Fn(usize, bool) -> Result<bool>;

/// The walks that are under way.
#[derive(Default)]
struct Going {
    walks: Vec<i64>,
    nodes: Vec<i64>,
    bounds: Vec<[i64; 2]>,
}

impl Going {
    /// The walk's next edge must have a key of `earliest` or more.
    fn push(&mut self, walk: usize, node: i64, earliest: i64) -> Result<()> {
        memory::push(&mut self.walks, walk as i64)?;
        memory::push(&mut self.nodes, node)?;
        memory::push(&mut self.bounds, [earliest, i64::MAX])
    }
}

impl<O: Id, I: Id> TemporalWalks<'_, O, I> {
    /// The nodes and the edge ids of a walk from each of the valid `starts`, padded with -1.
    /// `earliest` gives the least key that a walk's first edge may have. `draw` gets a step's
    /// number and relation, and gives an edge for each row that has one.
    pub(crate) fn from(
        &self,
        starts: Ids<'_>,
        earliest: impl Fn(usize) -> i64,
        mut draw: impl FnMut((usize, usize), HopNodes<'_>) -> Result<Dated<O, I>>,
    ) -> Result<(Buffer<I>, Buffer<O>)> {
        let Self { sampling, cycle, length, .. } = *self;
        let steps = starts.len().saturating_mul(length);
        memory::ensure_available(steps.saturating_mul(size_of::<O>() + size_of::<I>()))?;
        let (mut all_nodes, mut all_ids) =
            (Buffer::new(steps + starts.len())?, Buffer::new(steps)?);
        let (nodes, ids) = (&mut all_nodes[..], &mut all_ids[..]);
        parallel::fill_in_pieces(nodes, I::of(usize::MAX))?;
        parallel::fill_in_pieces(ids, O::of(usize::MAX))?;
        let (mut going, mut pace) = (Going::default(), Pace::default());
        for walk in 0..starts.len() {
            nodes[walk * (length + 1)] = I::of(starts.get(walk) as usize);
            going.push(walk, starts.get(walk), earliest(walk))?;
        }

        let home = sampling.relations[cycle[0]].destination;
        for (step, &relation) in (0..length).zip(cycle.iter().cycle()) {
            let (mut moving, mut next) = (Going::default(), Going::default());
            let (ends, key) =
                (self.termination.before(step), sampling.key.child(FATES).child(step as u64));
            let restarts =
                if sampling.relations[relation].source == home { self.restart_prob } else { 0.0 };
            for (at, walk) in going.walks.iter().map(|walk| walk.index()).enumerate() {
                pace.advance(1)?;
                let mut rng = key.stream(walk as u64);
                if rng.unit() < ends {
                } else if rng.unit() < restarts {
                    nodes[walk * (length + 1) + step + 1] = I::of(starts.get(walk) as usize);
                    next.push(walk, starts.get(walk), earliest(walk))?;
                } else {
                    moving.push(walk, going.nodes[at], going.bounds[at][0])?;
                }
            }
            let rows = HopNodes {
                places: Some(Ids::I64(&moving.walks)),
                bounds: Some(&moving.bounds),
                ..HopNodes::new(Ids::I64(&moving.nodes), Ids::I64(&[]))
            };
            let (taken, times) = draw((step, relation), rows)?;
            for (at, ends) in taken.indptr.windows(2).enumerate().filter(|it| it.1[0] < it.1[1]) {
                let (walk, edge) = (moving.walks[at].index(), ends[0].index());
                nodes[walk * (length + 1) + step + 1] = taken.indices[edge];
                ids[walk * length + step] = taken.ids[edge];
                // An edge with no time leaves the walk's as it is.
                let earliest =
                    times.as_ref().map_or(moving.bounds[at][0], |it| it[edge].saturating_add(1));
                next.push(walk, taken.indices[edge].wide(), earliest)?;
            }
            going = next;
            if (self.is_over)(step, going.walks.is_empty())? {
                break;
            }
        }
        Ok((all_nodes, all_ids))
    }
}
