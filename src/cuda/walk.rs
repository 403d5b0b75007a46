//! The launches of `walk.cu`.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::compile::Family::Walk as FAMILY;
use super::out_edges::{GpuOutEdges, OutWeights};
use super::{Gpu, last, scan};
use crate::cpu::walk::Termination;
use crate::cpu::walk::pinsage::ensure_countable;
use crate::runtime::error::Result;
use crate::runtime::rng::Key;

/// A kind of walk: step `i` follows `cycle[i % cycle.len()]`.
pub(crate) struct Walker<'a> {
    pub(crate) cycle: Vec<(Arc<GpuOutEdges>, Option<Arc<OutWeights>>)>,
    /// How many nodes a walk can start from.
    pub(crate) num_starts: usize,
    pub(crate) length: usize,
    pub(crate) termination: Termination<'a>,
    /// node2vec's `p` and `q`, and the most edges that one pair has.
    pub(crate) bias: (f64, f64, usize),
    /// For node2vec, the same edges by destination: their offsets and their sources.
    pub(crate) in_edges: Option<(&'a Tensor, &'a Tensor)>,
    pub(crate) key: Key,
}

impl Walker<'_> {
    /// A walk from each start: a row of its nodes and a row of its edge ids, of those dtypes.
    pub(crate) fn traces(
        &self,
        gpu: &Gpu,
        starts: &Tensor,
        (offset_kind, id_kind): (Kind, Kind),
    ) -> Result<(Tensor, Tensor)> {
        let (walks, steps) = (starts.numel(), starts.numel().saturating_mul(self.length));
        let (nodes, ids) =
            (gpu.empty(steps.saturating_add(walks), id_kind)?, gpu.empty(steps, offset_kind)?);
        self.launch(gpu, starts, (1, 1), &nodes, Some(&ids))?;
        gpu.wait(&[])?;
        let (rows, columns) = (walks as i64, self.length as i64);
        Ok((nodes.f_view([rows, columns + 1])?, ids.f_view([rows, columns])?))
    }

    /// The `k` nodes that each seed's `walks` visit most, where every `period`th move is a visit.
    pub(crate) fn most_visited(
        &self,
        gpu: &Gpu,
        seeds: &Tensor,
        (walks, period): (usize, usize),
        k: usize,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let chunk = walks.saturating_mul(self.length / period);
        ensure_countable(chunk)?;
        let visits = gpu.empty(seeds.numel().saturating_mul(chunk), seeds.f_kind()?)?;
        self.launch(gpu, seeds, (walks, period), &visits, None)?;
        most_frequent(gpu, &visits, seeds, chunk, k)
    }

    fn launch(
        &self,
        gpu: &Gpu,
        starts: &Tensor,
        (walks, period): (usize, usize),
        nodes: &Tensor,
        edge_ids: Option<&Tensor>,
    ) -> Result<()> {
        let mut cycle = Vec::new();
        for (edges, weights) in &self.cycle {
            let (masses, weights) = weights.as_ref().map(|it| (&*it.masses, &*it.weights)).unzip();
            cycle.extend(gpu.words(&[&**edges, &masses, &weights])?);
        }
        let (chances, chance, at_once) = match self.termination {
            Termination::Constant(chance) => (None, chance, true),
            Termination::Stepwise(chances) => (Some(gpu.upload(chances)?), 0.0, true),
            Termination::Every(_, chance) => (None, chance, false),
        };
        let ((p, q, most_parallel), steps) = (self.bias, gpu.upload(&cycle)?);
        let (in_offsets, in_sources) = self.in_edges.unzip();
        #[rustfmt::skip]
        let fields = gpu.words(&[
            &gpu.status, starts, &self.num_starts, &walks, &self.length, &period,
            &steps, &self.cycle.len(), &chances.as_ref(), &chance, &at_once,
            &p, &q, &most_parallel, &in_offsets, &in_sources, &self.key, nodes, &edge_ids,
        ])?;
        gpu.launch((FAMILY, "walk"), starts.numel() * walks, &[&fields])
    }
}

/// The `k` most frequent values, other than -1, of each chunk of `visits`, with the chunk's seed.
pub(crate) fn most_frequent(
    gpu: &Gpu,
    visits: &Tensor,
    seeds: &Tensor,
    chunk: usize,
    k: usize,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (kind, k, shape) = (visits.f_kind()?, k.min(chunk), [seeds.numel() as i64, chunk as i64]);
    if k == 0 || visits.numel() == 0 {
        gpu.wait(&[])?;
        return Ok((gpu.empty(0, kind)?, gpu.empty(0, kind)?, gpu.empty(0, kind)?));
    }
    ensure_countable(chunk)?;
    let visits = visits.f_reshape(shape)?.f_sort(1, false)?.0.f_contiguous()?;
    let ranks = gpu.empty(visits.numel(), Kind::Int64)?;
    gpu.launch((FAMILY, "rank_visits"), visits.numel(), &[&visits, &ranks, &chunk])?;
    let best = ranks.f_view(shape)?.f_topk(k as i64, 1, true, true)?.0.f_reshape([-1])?;
    let ends = best.f_ne(0)?.f_to_kind(Kind::Int64)?;
    scan(&ends)?;
    let total = gpu.wait(&[&last(&ends)?])?[0];
    let (nodes, out_seeds, counts) =
        (gpu.empty(total, kind)?, gpu.empty(total, kind)?, gpu.empty(total, kind)?);
    gpu.launch(
        (FAMILY, "keep_visits"),
        best.numel(),
        &[&visits, seeds, &best, &ends, &chunk, &k, &nodes, &out_seeds, &counts],
    )?;
    Ok((nodes, out_seeds, counts))
}
