//! The negatives of target edges. This collects what rules a pair out, and calls the kernel for the
//! targets' device.

pub(super) mod cpu;
mod gpu;

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::Targets;
use crate::cuda::Gpu;
use crate::graph::indexes::node_times::ByTime;
use crate::graph::indexes::time_keys::known_by;
use crate::graph::indexes::timeline::Timeline;
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet};
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::runtime::rng::Key;
use crate::runtime::torch;

/// The name of the time attribute, and the time of each target.
pub(super) type TargetTimes<'a> = Option<(&'a str, &'a Tensor)>;

/// Edges whose pairs of nodes cannot be negatives.
pub(super) struct RuledOut<'a> {
    pub(super) edges: &'a Relation,
    /// If they are dated: their times, and the last key that each target knows of.
    dated: Option<(Arc<Timeline>, Tensor)>,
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
        Ok(Self { edges, dated })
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
}

/// One list of targets, and what its negatives are drawn from.
struct Draw<'a> {
    targets: &'a Targets<'a>,
    count: usize,
    key: Key,
    edges: &'a Relation,
    /// The graph's edges, the targets' known pairs, and the edges that a split held out.
    ruled_out: [Option<RuledOut<'a>>; 3],
    existing: Existing,
}

impl Graph {
    /// `count` destinations for each of the checked `targets`, or -1 where there is none to draw.
    pub(crate) fn corrupt(
        &self,
        targets: &Targets<'_>,
        options: &SampleOptions,
        count: usize,
        key: Key,
    ) -> Result<Tensor> {
        let (edges, kind) = (&self.relations[targets.edge_type], targets.src.f_kind()?);
        let is_for_gpu = self.is_for_gpu([&*targets.src]);
        if count == 0 && !is_for_gpu {
            return torch::empty_beside(&targets.src, 0, kind);
        }
        let name = options.time.as_ref().map(|time| time.attribute.as_str());
        let time = name.zip(targets.times.as_deref()).filter(|_| count > 0);
        let existing = Existing::new(&self.nodes[edges.destination], time)?;
        let mut draw = Draw { targets, count, key, edges, ruled_out: [None, None, None], existing };
        let lists = [
            Some((edges, &self.relations)),
            targets.known.map(|known| (&known.relations[0], &known.relations)),
            self.held_out_of(edges).map(|edges| (edges, &self.held_out)),
        ];
        for (ruled_out, list) in draw.ruled_out.iter_mut().zip(lists).filter(|_| count > 0) {
            let Some((edges, siblings)) = list else { continue };
            *ruled_out = Some(RuledOut::new(edges, siblings, time)?);
        }

        if is_for_gpu {
            let known = targets.known.map(|known| ("the known pairs", known.indices()));
            let graphs: Vec<_> = known.into_iter().chain([("the graph", self.indices())]).collect();
            return Gpu::run_valid(("the targets", &targets.src), &graphs, |gpu| draw.on_gpu(gpu));
        }
        if kind == Kind::Int { draw.on_cpu::<i32>() } else { draw.on_cpu::<i64>() }
    }
}
