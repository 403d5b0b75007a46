//! One hop from a fused graph, on a GPU.

use tch::Tensor;

use super::FusedCscSamplingGraph;
use super::sample::Checked;
use crate::cuda::rows::{Listed, Selection};
use crate::cuda::{Gpu, on_host};
use crate::primitives::ids;
use crate::runtime::error::{Error, Result};
use crate::runtime::tensor::ArgumentInfo;

impl FusedCscSamplingGraph {
    /// `(indptr, indices, edge_ids)`, with the same errors as [`Self::take_on_cpu`].
    pub(super) fn take_on_gpu(&self, call: &Checked<'_>) -> Result<(Tensor, Tensor, Tensor)> {
        let offsets = ArgumentInfo::ids("indptr", &self.indptr)?;
        let sources = ArgumentInfo::ids("indices", &self.indices)?;
        let rows = crate::cpu::csr::num_rows(offsets.len())?;
        ArgumentInfo::ids("nodes", call.nodes)?;
        let selection = Selection {
            types: call.types,
            fanouts: &call.fanouts,
            replace: call.options.replace,
            labor: call.options.labor,
            key: call.key,
            weights: call.weights.map(|(_, weights)| weights),
            times: call.times.map_or([None; 3], |(now, nodes, edges)| [Some(now), nodes, edges]),
            ..Selection::everything(&self.indptr, &self.indices)
        };
        let width = |ids: ArgumentInfo<'_>| ids.id_kind();
        let kinds = (width(offsets), Some(width(sources)));
        let explain = || {
            let checked = ids::ensure_below("nodes", &on_host(call.nodes)?, rows, "nodes");
            checked.map_err(Error::index_as_invalid)?;
            self.replay(call)
        };
        let graph = [("the graph", &*self.indptr), ("the graph", &self.indices)];
        let take = |gpu: &Gpu| selection.take(gpu, Listed::new(call.nodes), kinds);
        Ok(Gpu::run(("nodes", call.nodes), &graph, take, explain)?.into_tensors())
    }

    /// Makes the call on the host, to find what is wrong with the graph.
    fn replay(&self, call: &Checked<'_>) -> Result<()> {
        let copy = |tensor: Option<&Tensor>| tensor.map(on_host).transpose();
        let (nodes, types) = (on_host(call.nodes)?, copy(call.types)?);
        let weights = copy(call.weights.map(|(_, weights)| weights))?;
        let (now, node_times, edge_times) = match call.times {
            Some((now, nodes, edges)) => (Some(on_host(now)?), copy(nodes)?, copy(edges)?),
            None => (None, None, None),
        };
        let copied = Checked {
            nodes: &nodes,
            types: types.as_ref(),
            fanouts: call.fanouts.clone(),
            weights: call.weights.map(|(name, _)| name).zip(weights.as_ref()),
            times: now.as_ref().map(|now| (now, node_times.as_ref(), edge_times.as_ref())),
            ..*call
        };
        let (indptr, indices) = (on_host(&self.indptr)?.into(), on_host(&self.indices)?.into());
        Self { indptr, indices, ..self.clone() }.take_on_cpu(&copied).map(drop)
    }
}
