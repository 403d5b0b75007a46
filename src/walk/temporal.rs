//! Walks in which each edge is strictly later than the one before, through `cpu/walk/temporal.rs`.

use tch::Tensor;

use super::Route;
use crate::cpu::events::Dated;
use crate::cpu::hops::{HopNodes, Sampling};
use crate::cpu::period::of_row;
use crate::cpu::time::Lookback;
use crate::cpu::walk::temporal::{IsOver, TemporalWalks};
use crate::graph::direction::Direction;
use crate::graph::growth::Snapshot;
use crate::graph::indexes::time_keys::{checked_keys, known_by};
use crate::neighbor::options::{SampleOptions, TimeOptions, is_scalar};
use crate::neighbor::request::Request;
use crate::runtime::error::{Error, Result};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};
use crate::walk::options::WalkOptions;

impl WalkOptions {
    /// The options of the hop that each step is, if the walks go by time.
    pub(crate) fn for_steps(&self) -> Option<SampleOptions> {
        let options =
            SampleOptions { weight: self.weight.clone(), seed: self.seed, ..Default::default() };
        Some(options.direction(Direction::Out).time(TimeOptions::new(self.time.as_ref()?)))
    }
}

/// The nodes and the edge ids of a walk from each of `starts`.
pub(super) fn traces<O: TensorId, I: TensorId>(
    snapshot: Snapshot<'_>,
    starts: &Tensor,
    route: &Route<'_>,
    steps: &SampleOptions,
) -> Result<(Buffer<I>, Buffer<O>)> {
    let no_seeds = vec![None; snapshot.graph.nodes.len()];
    let request = snapshot.request(&no_seeds, steps)?.for_walks();
    let draw = |sampling: &Sampling<'_, O, I>, step, rows: HopNodes<'_>| {
        sampling.events(sampling.key, step, rows, (1, true))
    };
    traces_by(
        (&request, request.lookback()?),
        starts,
        (route, &|_, have_ended| Ok(have_ended)),
        draw,
    )
}

impl Request<'_> {
    /// An event is enough to show a walk that the node which it leads to exists.
    pub(crate) fn for_walks(mut self) -> Self {
        self.timed.iter_mut().flatten().for_each(|timed| timed.late_sources = None);
        self
    }
}

/// As [`traces`], where `draw` makes each step. The request has no seeds.
pub(crate) fn traces_by<O: TensorId, I: TensorId>(
    (request, Lookback { kind, .. }): (&Request<'_>, Lookback),
    starts: &Tensor,
    (route, is_over): (&Route<'_>, IsOver<'_>),
    draw: impl Fn(&Sampling<'_, O, I>, (usize, usize), HopNodes<'_>) -> Result<Dated<O, I>>,
) -> Result<(Buffer<I>, Buffer<O>)> {
    let (snapshot, Route { cycle, length, termination, options }) = (request.snapshot(), *route);
    let graph = snapshot.graph;
    let (name, home) =
        (options.time.as_deref().unwrap_or_default(), graph.relations[cycle[0]].source);
    let array = Array::vector("starts", starts)?;
    array
        .ids()?
        .ensure_below("starts", snapshot.node_count(home), "nodes")
        .map_err(Error::index_as_invalid)?;
    let times = match options.times.as_deref() {
        Some(times) => {
            let vector =
                if is_scalar(times) { times.f_reshape([1])? } else { times.shallow_clone() };
            if !is_scalar(times) {
                ArgumentInfo::vector("times", times)?.ensure_len(array.len(), "starts")?;
            }
            graph.check_times(name, &vector).map(|()| Some(vector))?
        }
        None if graph.nodes[home].attributes.contains_key(name) => {
            Some(snapshot.node_times(home, name, starts)?)
        }
        None => None,
    };
    let past = times
        .map(|times| checked_keys("times", &times).and_then(|_| known_by(kind, &times)))
        .transpose()?;
    let past = past.as_ref().map(|keys| Array::vector("times", keys)).transpose()?;
    let past = past.as_ref().map(Array::ids_as::<i64>).transpose()?;
    request.on_cpu(|sampling, _| {
        let walks = TemporalWalks {
            sampling,
            cycle,
            length,
            termination,
            restart_prob: options.restart_prob,
            is_over,
        };
        let earliest =
            |walk| past.map_or(i64::MIN, |keys| of_row(keys, None, walk).saturating_add(1));
        walks.from(array.ids()?, earliest, |step, rows| draw(sampling, step, rows))
    })
}
