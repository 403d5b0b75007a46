//! Each node's events before its time, as dense tensors.

use tch::Tensor;

use crate::cpu::history::{Events, Histories};
use crate::cpu::time::Lookback;
use crate::graph::growth::{GrowingGraph, Snapshot};
use crate::graph::indexes::time_keys::times_of;
use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::TensorId;

/// One hop of events. Each tensor has a row for each seed, and a group of columns for each column
/// of the hop before. A group is in order of time, edge type and id, and is padded at the front
/// with -1.
#[derive(Debug)]
#[non_exhaustive]
pub struct History {
    /// The node at each event's other end.
    pub nodes: Tensor,
    /// Each event's edge.
    pub edge_ids: Tensor,
    /// Each event's time, in the dtype of the graph's. The padding is 0.
    pub times: Tensor,
    /// On a typed graph: the types of `nodes`, and of `edge_ids`.
    pub types: Option<(Tensor, Tensor)>,
}

impl Graph {
    /// For each of `fanouts`, that many events of each node of the hop before, all strictly earlier
    /// than the event that led to it. The first hop goes by the seeds' times.
    ///
    /// `seeds` has an entry for each node type, and the rows run through those in turn. The events
    /// of all edge types count together. The options must have a time.
    ///
    /// ```
    /// use graphbolt::{Direction, Graph, GraphOptions, SampleOptions, TimeOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let times = GraphOptions::new().edge_attributes([("t".into(), ids(&[30, 10, 20]))].into());
    /// let graph = Graph::from_edges(&ids(&[1, 0, 3]), &ids(&[0, 2, 0]), times)?;
    /// let before = TimeOptions::new("t").times(&ids(&[30])).latest(true);
    /// let options = SampleOptions::new().time(before).direction(Direction::Both);
    /// let hops = graph.sample_history(&[Some(&ids(&[0]))], &[3], &options)?;
    /// assert_eq!(hops[0].nodes.get(0), ids(&[-1, 2, 3]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn sample_history(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<History>> {
        histories(self.snapshot(), seeds, fanouts, options)
    }
}

impl GrowingGraph {
    /// See [`Graph::sample_history`].
    pub fn sample_history(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<History>> {
        self.sample(options, |graph| histories(graph, seeds, fanouts, options))
    }
}

fn histories(
    snapshot: Snapshot<'_>,
    seeds: &[Option<&Tensor>],
    fanouts: &[i64],
    options: &SampleOptions,
) -> Result<Vec<History>> {
    let (fanouts, options) = checked(fanouts, options)?;
    snapshot.graph.ensure_on_cpu("sample_history", seeds.iter().flatten().copied())?;
    let request = Request { name: "nodes", ..snapshot.request(seeds, &options)? };
    with_widths!(snapshot.graph, on_cpu(&request, &fanouts)).map_err(Error::index_as_invalid)
}

/// A history's fanouts, and the options to sample it with.
pub(crate) fn checked(
    fanouts: &[i64],
    options: &SampleOptions,
) -> Result<(Vec<usize>, SampleOptions)> {
    super::ensure_uniform("a history", options)?;
    let time = options.time.as_ref().ok_or_else(|| {
        error!("a history needs time, the name of the attribute that holds the times")
    })?;
    ensure!(!fanouts.is_empty(), "fanouts is empty; give one for each hop");
    if let Some(fanout) = fanouts.iter().find(|&&fanout| fanout < 0) {
        return Err(error!(
            "a history has a fixed length, so a fanout must be 0 or more, not {fanout}"
        ));
    }
    // The latest events are no draw, and so use up no key.
    let options = SampleOptions {
        seed: options.seed.or((time.latest && !options.replace).then_some(0)),
        ..options.clone()
    };
    Ok((memory::collect(fanouts.iter().map(|&fanout| fanout as usize))?, options))
}

fn on_cpu<O: TensorId, I: TensorId>(
    request: &Request<'_>,
    fanouts: &[usize],
) -> Result<Vec<History>> {
    draw::<O, I>(request, request.lookback()?, fanouts, |histories, seeds| {
        let (sampling, runs) = (histories.sampling, histories.runs());
        histories.hops(seeds, sampling.seed_bounds(), fanouts, |hop, count, parents| {
            histories.hop((sampling.key, &runs), hop, count, parents)
        })
    })
}

/// The histories that `hops` draws. It gets each seed as its node type and its id.
pub(crate) fn draw<O: TensorId, I: TensorId>(
    request: &Request<'_>,
    lookback: Lookback,
    fanouts: &[usize],
    hops: impl FnOnce(&Histories<'_, O, I>, &[(usize, usize)]) -> Result<Vec<Events<O, I>>>,
) -> Result<Vec<History>> {
    let edge_types = Vec::from_iter(request.followed.iter().map(|it| it.edge_type));
    let edge_types = request.graph.typed.then_some(&edge_types[..]);
    let hops = request.on_cpu::<O, I, _>(|sampling, seeds| {
        hops(&Histories { sampling, lookback, edge_types }, &super::with_types(&seeds)?)
    })?;
    let mut shape = [request.num_seeds()? as i64, 1];
    let hop = |(events, &fanout): (Events<O, I>, &usize)| {
        shape[1] = shape[1]
            .checked_mul(fanout as i64)
            .ok_or_else(|| error!("a history would have 2^63 events or more"))?;
        let shaped = |ids: Buffer<I>| ids.into_shaped(I::KIND, &shape);
        let types = || Ok::<_, Error>((shaped(events.node_types)?, shaped(events.edge_types)?));
        Ok(History {
            types: edge_types.map(|_| types()).transpose()?,
            nodes: shaped(events.nodes)?,
            edge_ids: events.edge_ids.into_shaped(O::KIND, &shape)?,
            times: times_of(events.times, lookback.kind, &shape)?,
        })
    };
    hops.into_iter().zip(fanouts).map(hop).collect()
}
