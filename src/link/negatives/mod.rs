//! The negatives of target edges: what rules a pair out, handed to the kernel of the right device.

mod cpu;
mod gpu;

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::Targets;
use crate::cuda::Gpu;
use crate::graph::Graph;
use crate::graph::indexes::node_times::ByTime;
use crate::graph::indexes::time_keys::known_by;
use crate::graph::indexes::timeline::Timeline;
use crate::graph::relation::Relation;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::runtime::rng::Key;
use crate::runtime::torch;

/// Edges whose pairs are no negatives.
struct RuledOut<'a> {
    edges: &'a Relation,
    /// If they are dated: their times, and the last key that each target knows of.
    dated: Option<(Arc<Timeline>, Tensor)>,
}

/// One list of targets, and what its negatives are drawn from.
struct Draw<'a> {
    targets: &'a Targets<'a>,
    count: usize,
    key: Key,
    edges: &'a Relation,
    /// The graph's edges, the targets' known pairs, and the edges that a split held out.
    ruled_out: [Option<RuledOut<'a>>; 3],
    /// If the destinations are dated: their order, and the last key that each target knows of.
    existing: Option<(Arc<ByTime>, Tensor)>,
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
        let time = options.time.as_ref().map(|time| &time.attribute).zip(targets.times.as_deref());
        let mut draw =
            Draw { targets, count, key, edges, ruled_out: [None, None, None], existing: None };
        let lists = [
            Some((edges, &self.relations)),
            targets.known.map(|known| (&known.relations[0], &known.relations)),
            self.held_out_of(edges).map(|edges| (edges, &self.held_out)),
        ];
        for (ruled_out, list) in draw.ruled_out.iter_mut().zip(lists).filter(|_| count > 0) {
            let Some((edges, siblings)) = list else { continue };
            let mut dated = None;
            if let Some((name, times)) = time
                && let Some(timeline) = edges.edge_timeline(siblings, name)?
            {
                let known_by = known_by(timeline.kind, times)?;
                dated = Some((timeline, known_by));
            }
            *ruled_out = Some(RuledOut { edges, dated });
        }
        if let Some((name, times)) = time.filter(|_| count > 0)
            && let Some(nodes) = self.nodes[edges.destination].times(name)?
        {
            draw.existing = Some((nodes.by_time()?, known_by(nodes.kind, times)?));
        }

        if is_for_gpu {
            let known = targets.known.map(|known| ("the known pairs", known.indices()));
            let graphs: Vec<_> = known.into_iter().chain([("the graph", self.indices())]).collect();
            return Gpu::run_valid(("the targets", &targets.src), &graphs, |gpu| draw.on_gpu(gpu));
        }
        if kind == Kind::Int { draw.on_cpu::<i32>() } else { draw.on_cpu::<i64>() }
    }
}
