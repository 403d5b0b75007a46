//! The negatives of target edges: what rules a pair out, handed to the kernel of the right device.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::node_times::ByTime;
use super::relation::Relation;
use super::time_keys::known_by;
use super::timeline::Timeline;
use super::{Graph, Targets};
use crate::cpu::corrupt::{Corruption, Known, Linked};
use crate::cpu::rng::Key;
use crate::cuda::{self, Gpu};
use crate::tensor::{Array, TensorId};
use crate::{Result, SampleOptions, torch};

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
    pub(super) fn corrupt(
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

/// The arrays of a [`Known`].
type KnownArrays<'a> = Option<[Array<'a>; 2]>;

fn arrays<'a>(keys: Option<(&'a Tensor, &'a Tensor)>) -> Result<KnownArrays<'a>> {
    keys.map(|(times, by)| Ok([Array::vector("time", times)?, Array::vector("times", by)?]))
        .transpose()
}

fn slices<'a>(arrays: &'a KnownArrays<'_>) -> Result<Option<Known<'a>>> {
    let known =
        |[times, by]: &'a [Array<'_>; 2]| Ok(Known { times: times.ids_as()?, by: by.ids_as()? });
    arrays.as_ref().map(known).transpose()
}

impl Draw<'_> {
    fn on_cpu<I: TensorId>(&self) -> Result<Tensor> {
        let mut views = [None, None, None];
        for (view, list) in views.iter_mut().zip(&self.ruled_out) {
            let Some(RuledOut { edges, dated }) = list else { continue };
            let sorted = dated.as_ref().map_or(*edges, |(timeline, _)| timeline.relation(edges));
            let keys = dated.as_ref().map(|(timeline, by)| (&*timeline.keys, by));
            *view = Some((sorted.view(None)?, arrays(keys)?));
        }
        let mut linked = [None; 3];
        for (linked, view) in linked.iter_mut().zip(&views) {
            let Some((view, known)) = view else { continue };
            let (indptr, indices) = (view.indptr.ids()?, view.indices.ids()?);
            *linked = Some(Linked { indptr, indices, known: slices(known)? });
        }
        let existing = arrays(self.existing.as_ref().map(|(nodes, by)| (&*nodes.keys, by)))?;
        let order = self.existing.as_ref().and_then(|(nodes, _)| nodes.order.as_ref());
        let order = order.map(|order| Array::vector("order", order)).transpose()?;
        let corruption = Corruption {
            linked: &linked[..2].iter().flatten().copied().collect::<Vec<_>>(),
            held_out: linked[2],
            existing: slices(&existing)?,
            order: order.as_ref().map(Array::ids_as).transpose()?,
            num_destinations: self.edges.num_destinations,
            exclude_loops: self.edges.source == self.edges.destination,
            key: self.key,
        };
        let src = Array::vector("src", &self.targets.src)?;
        let dst = Array::vector("dst", &self.targets.dst)?;
        corruption.draw::<I>(src.ids_as()?, dst.ids_as()?, self.count)?.into_tensor()
    }

    fn on_gpu(&self, gpu: &Gpu) -> Result<Tensor> {
        let mut lists = [None, None, None];
        for (out, list) in lists.iter_mut().zip(&self.ruled_out) {
            let Some(RuledOut { edges, dated }) = list else { continue };
            *out = Some(match dated {
                Some((timeline, by)) => (timeline.out_edges_for_gpu(edges)?, Some(by)),
                None => (edges.out_edges_for_gpu()?, None),
            });
        }
        let corruption = cuda::negative::Corruption {
            linked: lists.each_ref().map(|list| {
                cuda::negative::Linked(list.as_ref().map(|(edges, by)| (&**edges, *by)))
            }),
            existing: self.existing.as_ref().map_or([None; 3], |(nodes, by)| {
                [nodes.order.as_deref(), Some(&nodes.keys), Some(by)]
            }),
            num_destinations: self.edges.num_destinations,
            exclude_loops: self.edges.source == self.edges.destination,
            key: self.key,
        };
        corruption.draw(gpu, &self.targets.src, &self.targets.dst, self.count)
    }
}
