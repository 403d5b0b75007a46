//! The negatives of target edges. This collects what rules a pair out, and picks the kernel:
//! uniform destinations are drawn on the targets' device, and all others on the host.

pub(super) mod cpu;
mod given;
mod gpu;
mod host;
pub(crate) mod options;
mod weights;

use std::sync::{Arc, OnceLock};

use tch::{Kind, Tensor};

use self::host::RuleParts;
use self::options::{Corrupt, Negatives};
use super::Targets;
use crate::cpu::negative_slots::Slots;
use crate::cpu::partners::End;
use crate::cuda::{self, Gpu};
use crate::graph::indexes::node_times::ByTime;
use crate::graph::indexes::time_keys::known_by;
use crate::graph::indexes::timeline::Timeline;
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet};
use crate::primitives::ids::host_copy;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::rng::Key;
use crate::runtime::tensor::Array;

/// About how many bytes a batch needs for each negative, before it is sampled.
const SLOT_BYTES: usize = 64;

/// The name of the time attribute, and the time of each target.
pub(super) type TargetTimes<'a> = Option<(&'a str, &'a Tensor)>;

/// One list of checked targets, with their nodes on the host.
pub(super) struct Listed<'a> {
    pub(super) targets: Targets<'a>,
    /// The time of each target, and then that of the negatives if they are shared.
    pub(super) times: Option<Tensor>,
    ends: [Buffer<i64>; 2],
    pub(super) relations: Option<Buffer<i64>>,
}

impl<'a> Listed<'a> {
    /// `shared_time` has one element.
    pub(super) fn new(
        graph: &Graph,
        targets: Targets<'a>,
        shared_time: Option<&Tensor>,
    ) -> Result<Self> {
        let times = targets.times.as_deref().map(|times| match shared_time {
            Some(shared) => Tensor::f_cat(&[times, shared], 0),
            None => Ok(times.shallow_clone()),
        });
        let ends = [host_copy(&targets.src)?, host_copy(&targets.dst)?];
        let relations =
            targets.relations.as_ref().map(|it| it.checked(graph, ends[0].len())).transpose()?;
        ensure!(
            targets.inverses.is_none() || relations.is_some(),
            "inverse relations need the targets' relations"
        );
        Ok(Self { times: times.transpose()?, targets, ends, relations })
    }

    pub(super) fn len(&self) -> usize {
        self.ends[0].len()
    }

    pub(super) fn nodes(&self, end: End) -> &[i64] {
        end.of([&self.ends[0][..], &self.ends[1]])
    }
}

/// Edges whose pairs of nodes cannot be negatives.
pub(super) struct RuledOut<'a> {
    pub(super) edges: &'a Relation,
    /// If they are dated: their times, and the last key that each target knows of.
    dated: Option<(Arc<Timeline>, Tensor)>,
    /// On the CPU, their copy that is sorted by time, once it is needed.
    sorted: OnceLock<Option<Arc<Relation>>>,
}

impl<'a> RuledOut<'a> {
    /// If `edges` have no times but mirror one of `siblings`, they take its times.
    pub(super) fn new(
        edges: &'a Relation,
        siblings: &[Relation],
        time: TargetTimes<'_>,
    ) -> Result<Self> {
        let mut dated = None;
        if let Some((name, times)) = time
            && let Some(timeline) = edges.edge_timeline(siblings, name)?
        {
            let known_by = known_by(timeline.kind, times)?;
            dated = Some((timeline, known_by));
        }
        Ok(Self { edges, dated, sorted: Default::default() })
    }
}

/// The nodes that one end of a negative is drawn from.
pub(super) struct Existing {
    count: usize,
    /// If they are dated: their order, and the last key that each target knows of.
    dated: Option<(Arc<ByTime>, Tensor)>,
}

impl Existing {
    pub(super) fn new(nodes: &NodeSet, time: TargetTimes<'_>) -> Result<Self> {
        let mut dated = None;
        if let Some((name, times)) = time
            && let Some(nodes) = nodes.times(name)?
        {
            dated = Some((nodes.by_time()?, known_by(nodes.kind, times)?));
        }
        Ok(Self { count: nodes.count, dated })
    }

    /// How many exist by the time of each target, if they are dated.
    fn counts(&self) -> Result<Option<Buffer<i64>>> {
        let Some((nodes, by)) = &self.dated else { return Ok(None) };
        let counts = if cuda::is_cuda(&nodes.keys) {
            host_copy(&by.f_searchsorted(&nodes.keys, false, true, "right", None::<Tensor>)?)
        } else {
            let (keys, by) = (Array::vector("time", &nodes.keys)?, host_copy(by)?);
            let keys = keys.ids_as::<i64>()?;
            id::tabulate(by.len(), |target| keys.partition_point(|&key| key <= by[target]) as i64)
        };
        counts.map(Some)
    }
}

/// One list of targets, and what its negatives are drawn from.
struct Draw<'a> {
    targets: &'a Targets<'a>,
    count: usize,
    key: Key,
    edges: &'a Relation,
    /// The graph's edges, the targets' known pairs, and the edges that a split held out.
    ruled_out: [Option<RuledOut<'a>>; 3],
    /// In a part of a graph, the sources' edges stand in for the first of those.
    fetched: Option<RuleParts>,
    existing: Existing,
}

impl Graph {
    /// The negatives of one list. `negatives` have been prepared, and `time` names the attribute.
    pub(super) fn fill_slots(
        &self,
        list: &Listed<'_>,
        negatives: &Negatives,
        time: Option<&str>,
        key: Key,
    ) -> Result<Slots> {
        let host_times = || list.times.as_ref().map(cuda::on_host).transpose();
        if let Some(candidates) = &list.targets.candidates {
            memory::ensure_available(candidates.numel().saturating_mul(SLOT_BYTES))?;
            return self.given_slots(list, candidates, time.zip(host_times()?.as_ref()));
        }
        let Negatives { count, ref weights, historical, shared, corrupt } = *negatives;
        memory::ensure_available(list.len().saturating_mul(count).saturating_mul(SLOT_BYTES))?;
        let node_type = self.relations[list.targets.edge_type].destination;
        let is_uniform =
            !weights.contains_key(&node_type) && historical == 0.0 && list.relations.is_none();
        if count > 0 && !(is_uniform && corrupt == Corrupt::Dst && !shared) {
            return self.draw_on_host(list, negatives, time.zip(host_times()?.as_ref()), key);
        }
        self.uniform_destinations(&list.targets, time, count, key)
    }

    /// The graph's edges, the targets' known pairs, and the edges that a split held out. Each comes
    /// with the relations that it may take its times from.
    fn ruling_out<'a>(
        &'a self,
        targets: &Targets<'a>,
    ) -> [Option<(&'a Relation, &'a [Relation])>; 3] {
        let edges = &self.relations[targets.edge_type];
        [
            Some((edges, &self.relations[..])),
            targets.known.map(|known| (&known.relations[0], &known.relations[..])),
            self.held_out_of(edges).map(|edges| (edges, &self.held_out[..])),
        ]
    }

    /// `count` destinations for each of the checked `targets` that can have any.
    fn uniform_destinations(
        &self,
        targets: &Targets<'_>,
        name: Option<&str>,
        count: usize,
        key: Key,
    ) -> Result<Slots> {
        let (edges, kind) = (&self.relations[targets.edge_type], targets.src.f_kind()?);
        let is_for_gpu = self.is_for_gpu([&*targets.src]);
        if count == 0 && !is_for_gpu {
            return Ok(Slots::default());
        }
        let time = name.zip(targets.times.as_deref()).filter(|_| count > 0);
        let existing = Existing::new(&self.nodes[edges.destination], time)?;
        let (ruled_out, mut lists) = ([None, None, None], self.ruling_out(targets));
        let mut draw = Draw { targets, count, key, edges, ruled_out, fetched: None, existing };
        if let Some(partners) = targets.fetched_partners(End::Source).filter(|_| count > 0) {
            let own = (edges, &self.relations[..]);
            draw.fetched =
                Some(RuleParts::new(own, (End::Source, None), time, false, Some(partners))?);
            lists[0] = None;
        }
        for (ruled_out, list) in draw.ruled_out.iter_mut().zip(lists).filter(|_| count > 0) {
            let Some((edges, siblings)) = list else { continue };
            *ruled_out = Some(RuledOut::new(edges, siblings, time)?);
        }

        let drawn = if is_for_gpu {
            let known = targets.known.map(|known| ("the known pairs", known.indices()));
            let graphs: Vec<_> = known.into_iter().chain([("the graph", self.indices())]).collect();
            Gpu::run_valid(("the targets", &targets.src), &graphs, |gpu| draw.on_gpu(gpu))?
        } else if kind == Kind::Int {
            draw.on_cpu::<i32>()?
        } else {
            draw.on_cpu::<i64>()?
        };
        let mut slots = Slots::of_destinations(host_copy(&drawn)?, count)?;
        let existing = draw.existing.counts()?;
        let rows = slots.nodes.chunks(count.max(1)).zip(slots.log_chances.chunks_mut(count.max(1)));
        // A target has either all its negatives or none.
        for (target, (_, out)) in rows.enumerate().filter(|(_, (nodes, _))| nodes[0] >= 0) {
            let nodes = existing.as_ref().map_or(draw.existing.count, |it| it[target].index());
            out.fill((1.0 / nodes as f64).ln() as f32);
        }
        Ok(slots)
    }
}
