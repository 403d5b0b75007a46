//! Moving a graph between devices, and pinning it.

use tch::{Device, Kind, Tensor};

use super::Graph;
use super::relation::Relation;
use crate::cuda;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::dense_layout;
use crate::runtime::torch;

impl Graph {
    /// The graph with its edges and attributes on `device`, where it will then be sampled.
    pub fn to(&self, device: Device) -> Result<Self> {
        self.to_device_of(&Tensor::f_empty([0], (Kind::Uint8, device))?)
    }

    pub(crate) fn to_device_of(&self, like: &Tensor) -> Result<Self> {
        let layout = torch::layout_of(like)?;
        let name = torch::device_name(like);
        ensure!(
            layout.on_cpu || layout.on_gpu,
            "a graph can be on the CPU or a CUDA GPU, not on {name}"
        );
        self.map_tensors(|tensor| torch::moved_beside(tensor, like, false))
    }

    /// The graph in pinned host memory, which kernels read directly when the seeds are on a GPU.
    /// Seeds on the CPU are still sampled there. A large tensor is pinned where it is, so
    /// the two graphs share it.
    pub fn pin_memory(&self) -> Result<Self> {
        ensure!(!cuda::is_cuda(self.indices()), "only a graph on the CPU can be pinned");
        self.map_tensors(cuda::pinning::pinned)
    }

    /// Whether its edges are in pinned host memory.
    pub fn is_pinned(&self) -> Result<bool> {
        let mut tensors = self.relations.iter().flat_map(Relation::structure);
        tensors.try_fold(true, |all, tensor| Ok(all && cuda::pinning::is_pinned(tensor)?))
    }

    /// The first relation's `indices`, which show what device the graph is on.
    pub(crate) fn indices(&self) -> &Tensor {
        &self.relations[0].indices
    }

    fn map_tensors(&self, map: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let map = |tensor: &Tensor| dense_layout("an attribute", tensor).and_then(|_| map(tensor));
        self.apply_writes()?;
        let mut graph = self.clone();
        graph.nodes.iter_mut().for_each(|nodes| nodes.times = Default::default());
        for values in graph.nodes.iter_mut().flat_map(|nodes| nodes.attributes.values_mut()) {
            *values = map(values)?.into();
        }
        for edges in graph.relations.iter_mut().chain(&mut graph.held_out) {
            *edges = edges.map_tensors(map)?;
        }
        Ok(graph)
    }

    /// Fails if a call that has no GPU kernels would have to run on one.
    pub(crate) fn ensure_on_cpu<'a>(
        &self,
        call: &str,
        ids: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<()> {
        ensure!(
            !self.is_for_gpu(ids),
            "{call} runs on the CPU: keep the graph and the ids there with .to('cpu'), and move \
             the result"
        );
        Ok(())
    }

    /// Whether a call with these ids runs on a GPU.
    pub(crate) fn is_for_gpu<'a>(&self, ids: impl IntoIterator<Item = &'a Tensor>) -> bool {
        cuda::is_cuda(self.indices()) || ids.into_iter().any(cuda::is_cuda)
    }
}
