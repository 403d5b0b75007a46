//! A batch of blocks as one layered graph.

use super::results::Blocks;
use crate::primitives::ids::{converted, joined, shifted};
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, vector_len};
use crate::sparse::{Csr, NodeFlow};
use tch::{Device, Kind, Tensor};

impl NodeFlow {
    /// The NodeFlow whose remapped slices are the batch's blocks.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions, SampleOptions};
    /// let graph = Graph::from_edges(&ids(&[1, 2, 3]), &ids(&[0, 0, 1]), GraphOptions::new())?;
    /// let batch = graph.sample_blocks(&ids(&[0]), &[5, 5], &SampleOptions::new())?;
    /// let flow = graphbolt::sparse::NodeFlow::from_blocks(&batch)?;
    /// assert_eq!(flow.layer_offsets, ids(&[0, 4, 7, 8]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn from_blocks(batch: &Blocks) -> Result<Self> {
        let mut size = vector_len("nodes", &batch.nodes)? as i64;
        let (mut layers, mut blocks) = (vec![0, size], vec![0]);
        let wide = |ids: &Tensor| -> Result<Tensor> {
            Array::strided("each tensor of the batch", ids)?;
            converted(ids, Kind::Int64)
        };
        let zeros = |len| Tensor::f_zeros([len], (Kind::Int64, Device::Cpu));
        let (mut indptr, mut indices) = (vec![zeros(size + 1)?], vec![zeros(0)?]);
        let (mut nodes, mut edges) = (vec![wide(&batch.nodes)?], vec![zeros(0)?]);
        for (at, block) in batch.blocks.iter().enumerate() {
            ensure!(
                block.num_src == size && (0..=size).contains(&block.num_dst),
                "block {at} runs from {} nodes to {}, but the layer before it has {size}",
                block.num_src,
                block.num_dst
            );
            let (offsets, sources, ids) =
                (wide(&block.indptr)?, wide(&block.indices)?, wide(&block.edge_ids)?);
            let matrix = Csr::new((block.num_dst, size), &offsets, &sources, Some(&ids))
                .map_err(|error| error.within(format!("block {at}")))?;
            size = block.num_dst;
            indptr.push(shifted(&offsets.f_narrow(0, 1, size)?, blocks[at])?);
            indices.push(shifted(&sources, layers[at])?);
            nodes.push(nodes[0].f_narrow(0, 0, size)?);
            edges.push(ids);
            layers.push(layers[at + 1] + size);
            blocks.push(blocks[at] + matrix.nnz());
        }
        Ok(Self {
            indptr: joined(&indptr)?,
            indices: joined(&indices)?,
            layer_offsets: Tensor::f_from_slice(&layers)?,
            block_offsets: Tensor::f_from_slice(&blocks)?,
            node_mapping: joined(&nodes)?,
            edge_mapping: joined(&edges)?,
        })
    }
}
