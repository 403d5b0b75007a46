//! NodeFlow: a layered sample stored as one graph.

use tch::Tensor;

use super::Csr;
use crate::primitives::ids::{joined, shifted};
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{ArgumentInfo, vector_len};

/// The form of a NodeFlow's slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SliceFormat {
    /// `[indptr, sources, edge ids]`, with a row for each destination.
    Csr,
    /// `[all destinations followed by all sources, edge ids]`.
    Coo,
}

/// A layered sample as one graph of in-edges, in int64.
///
/// Layer 0 has the input nodes and the last layer the seeds. A node has its own id in each layer
/// that it is in. Block `b` is the edges from layer `b` to layer `b + 1`.
#[derive(Debug)]
#[non_exhaustive]
pub struct NodeFlow {
    /// Where each node's in-edges start. An edge's id is its position.
    pub indptr: Tensor,
    /// Each edge's source.
    pub indices: Tensor,
    /// Where each layer's nodes start, and where the last one's end.
    pub layer_offsets: Tensor,
    /// Where each block's edges start, and where the last one's end.
    pub block_offsets: Tensor,
    /// Each node's id in the sampled graph.
    pub node_mapping: Tensor,
    /// Each edge's id in the sampled graph.
    pub edge_mapping: Tensor,
}

impl NodeFlow {
    /// [`nodeflow_slice`] for the edges from layer `block` to the next.
    pub fn block(&self, block: usize, format: SliceFormat, remap: bool) -> Result<Vec<Tensor>> {
        let blocks = vector_len("layer_offsets", &self.layer_offsets)?.saturating_sub(2);
        ensure!(
            block < blocks,
            Index,
            "block {} is out of range: there are {blocks}",
            block as i64
        );
        let offset = |at: usize| self.layer_offsets.f_int64_value(&[(block + at) as i64]);
        let layers = (offset(1)?.saturating_sub(offset(0)?), offset(1)?, offset(2)?);
        nodeflow_slice(&self.indptr, &self.indices, None, format, layers, remap)
    }
}

/// The in-edges of the nodes `layer1_start..layer1_end`, from the `layer0_size` nodes before them.
///
/// `layers` is `(layer0_size, layer1_start, layer1_end)`. With `remap`, nodes count from the start
/// of their layer and edges from the block's least id.
pub fn nodeflow_slice(
    indptr: &Tensor,
    indices: &Tensor,
    edge_ids: Option<&Tensor>,
    format: SliceFormat,
    (size, start, end): (i64, i64, i64),
    remap: bool,
) -> Result<Vec<Tensor>> {
    let num_nodes = crate::cpu::csr::num_rows(vector_len("indptr", indptr)?)? as i64;
    ensure!(
        [0, size, start, end, num_nodes].is_sorted(),
        Index,
        "a slice needs 0 <= layer0_size <= layer1_start <= layer1_end <= {num_nodes}, not {size}, \
         {start} and {end}"
    );
    if let Some(ids) = edge_ids {
        ArgumentInfo::vector("edge_ids", ids)?
            .ensure_len(vector_len("indices", indices)?, "edges")?;
    }
    let graph = Csr::wrap((num_nodes, num_nodes), indptr, indices, edge_ids, false)?;
    let block = graph.slice_row_range(start, end)?;
    let mut sources = block.indices.shallow_clone();
    let mut ids = block.slice_ids()?.shallow_clone();
    if remap && block.nnz() > 0 {
        for source in [sources.f_min()?.f_int64_value(&[])?, sources.f_max()?.f_int64_value(&[])?] {
            let first = start - size;
            ensure!(
                (first..start).contains(&source),
                "source {source} is not in the layer from {first} up to {start}"
            );
        }
        sources = shifted(&sources, size - start)?;
        ids = shifted(&ids, ids.f_min()?.f_int64_value(&[])?.wrapping_neg())?;
    }
    Ok(match format {
        SliceFormat::Csr => vec![block.indptr.shallow_clone(), sources, ids],
        SliceFormat::Coo => {
            let destinations = shifted(&block.to_coo()?.row, if remap { 0 } else { start })?;
            vec![joined(&[destinations, sources])?, ids]
        }
    })
}
