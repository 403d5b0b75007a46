//! The layout of the indexes behind walks and negatives, as kernels take them.

use super::{Argument, Gpu};
use crate::runtime::error::Result;
use crate::runtime::tensor::Shared;

/// `OutEdges` in `common.cuh`.
#[derive(Debug)]
pub(crate) struct GpuOutEdges {
    pub(crate) indptr: Shared,
    pub(crate) edges: Shared,
}

/// The extra arrays of a weighted `Step` in `walk.cu`.
#[derive(Debug)]
pub(crate) struct OutWeights {
    pub(crate) masses: Shared,
    pub(crate) weights: Shared,
}

impl Argument for GpuOutEdges {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        self.indptr.push(gpu, words)?;
        self.edges.push(gpu, words)
    }
}
