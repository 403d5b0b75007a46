//! Walks on a GPU, through `cuda/walk.rs`.

use super::Route;
use crate::cuda::{self, Gpu, on_host};
use crate::graph::Graph;
use crate::runtime::error::Result;
use crate::runtime::random;
use tch::Tensor;

impl Graph {
    /// As [`Self::with_walker`], on the GPU of `starts`.
    pub(super) fn with_gpu_walker<T>(
        &self,
        starts: (&str, &Tensor),
        route: &Route<'_>,
        seed: Option<u64>,
        run: impl FnOnce(&Gpu, &cuda::walk::Walker<'_>) -> Result<T>,
    ) -> Result<T> {
        let Route { cycle, length, termination, options } = *route;
        let walk = |gpu: &Gpu| {
            let step = |&edge_type: &usize| {
                let edges = &self.relations[edge_type];
                Ok((edges.out_edges_for_gpu()?, edges.weights_for_gpu(options.weight.as_deref())?))
            };
            let biased = Some(&self.relations[0]).filter(|_| (options.p, options.q) != (1.0, 1.0));
            let census = biased.map(|edges| edges.census_for_gpu()).transpose()?;
            let most_parallel = census.map_or(0, |census| census.most_parallel);
            let walker = cuda::walk::Walker {
                cycle: cycle.iter().map(step).collect::<Result<_>>()?,
                num_starts: self.relations[cycle[0]].num_sources,
                length,
                termination,
                bias: (options.p, options.q, most_parallel),
                in_edges: biased.map(|edges| (&*edges.indptr, &*edges.indices)),
                key: random::next_key(seed),
            };
            run(gpu, &walker)
        };
        let explain = || self.starts::<i64>(starts.0, &on_host(starts.1)?, cycle[0]).map(drop);
        Gpu::run(starts, &[("the graph", self.indices())], walk, explain)
    }
}
