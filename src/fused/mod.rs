//! DGL's `FusedCSCSamplingGraph`: the fields and the constructor's checks.

mod name;
mod negative;
mod on_gpu;
mod pickle;
mod sample;
mod shared_memory;

use std::sync::Arc;

use tch::Tensor;

pub use sample::{FusedSampledSubgraph, Timestamps};

use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::{Shared, vector_len};
use crate::storage::state::{self, Attributes, SharedAttributes, TypeIds};

/// The optional fields of a [`FusedCscSamplingGraph`].
#[derive(Debug, Default)]
pub struct FusedFields {
    /// Node type `t` owns the ids from `node_type_offset[t]` up to the next offset.
    pub node_type_offset: Option<Tensor>,
    /// Each edge's type. It never decreases among one node's edges.
    pub type_per_edge: Option<Tensor>,
    /// Required with `node_type_offset`.
    pub node_type_to_id: Option<TypeIds>,
    /// Required with `type_per_edge`.
    pub edge_type_to_id: Option<TypeIds>,
    /// Indexed by node id.
    pub node_attributes: Option<Attributes>,
    /// Indexed by edge id.
    pub edge_attributes: Option<Attributes>,
}

/// A graph in CSC form, as DGL's GraphBolt keeps it:
/// `torch.classes.graphbolt.FusedCSCSamplingGraph`.
///
/// The in-edges of node `v` are the positions `indptr[v]..indptr[v + 1]`, which are their ids, and
/// `indices` holds their sources. The graph shares its tensors with the caller and caches nothing:
/// the constructor checks only shapes, the setters nothing, and each call checks what it reads.
/// A clone shares the tensors too.
///
/// ```
/// use graphbolt::{FusedCscSamplingGraph, FusedFields};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let (indptr, indices) = (ids(&[0, 3, 3, 5, 7]), ids(&[1, 2, 3, 0, 3, 1, 2]));
/// let graph = FusedCscSamplingGraph::new(indptr, indices, FusedFields::default())?;
/// assert_eq!(graph.in_subgraph(&ids(&[3, 1, 0]))?.indices, ids(&[1, 2, 1, 2, 3]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct FusedCscSamplingGraph {
    indptr: Shared,
    indices: Shared,
    node_type_offset: Option<Shared>,
    type_per_edge: Option<Shared>,
    node_type_to_id: Option<TypeIds>,
    edge_type_to_id: Option<TypeIds>,
    node_attributes: Option<SharedAttributes>,
    edge_attributes: Option<SharedAttributes>,
    /// The name in shared memory, which is released when this graph and all its clones are dropped.
    _name: Option<Arc<name::Name>>,
}

impl FusedCscSamplingGraph {
    /// Wraps the tensors, with no copy.
    pub fn new(indptr: Tensor, indices: Tensor, fields: FusedFields) -> Result<Self> {
        let graph = Self {
            indptr: indptr.into(),
            indices: indices.into(),
            node_type_offset: fields.node_type_offset.map(Shared::from),
            type_per_edge: fields.type_per_edge.map(Shared::from),
            node_type_to_id: fields.node_type_to_id,
            edge_type_to_id: fields.edge_type_to_id,
            node_attributes: fields.node_attributes.map(state::share),
            edge_attributes: fields.edge_attributes.map(state::share),
            _name: None,
        };
        graph.check_shapes()?;
        Ok(graph)
    }

    fn check_shapes(&self) -> Result<()> {
        let (num_nodes, num_edges) = (self.num_nodes()?, self.num_edges()?);
        ensure!(
            crate::runtime::torch::same_device(&self.indptr, &self.indices),
            "indptr and indices must be on the same device"
        );
        if let Some(offsets) = &self.node_type_offset {
            let len = vector_len("node_type_offset", offsets)?;
            let types = self.node_type_to_id.as_ref().map(TypeIds::len);
            let types = types.ok_or_else(|| error!("node_type_offset needs node_type_to_id"))?;
            ensure!(
                len == types + 1,
                "node_type_offset has {len} elements, but the {types} types of node_type_to_id \
                 need {}",
                types + 1
            );
        }
        if let Some(types) = &self.type_per_edge {
            let len = vector_len("type_per_edge", types)? as i64;
            ensure!(
                len == num_edges,
                "type_per_edge has {len} elements, but there are {num_edges} edges"
            );
            ensure!(self.edge_type_to_id.is_some(), "type_per_edge needs edge_type_to_id");
        }
        for (name, tensor) in self.node_attributes.iter().flatten() {
            state::ensure_rows(name, tensor, num_nodes, "node")?;
        }
        for (name, tensor) in self.edge_attributes.iter().flatten() {
            state::ensure_rows(name, tensor, num_edges, "edge")?;
        }
        Ok(())
    }

    /// Fails if one of its tensors lies in a file that has been overwritten.
    pub(crate) fn ensure_files_intact(&self) -> Result<()> {
        let attributes = [&self.node_attributes, &self.edge_attributes].into_iter().flatten();
        [&self.indptr, &self.indices]
            .into_iter()
            .chain(attributes.flat_map(SharedAttributes::values))
            .try_for_each(|tensor| crate::runtime::torch::layout_of(tensor).map(drop))
    }

    /// One less than the length of `indptr`.
    pub fn num_nodes(&self) -> Result<i64> {
        Ok(vector_len("indptr", &self.indptr)? as i64 - 1)
    }

    /// The length of `indices`.
    pub fn num_edges(&self) -> Result<i64> {
        Ok(vector_len("indices", &self.indices)? as i64)
    }

    /// Where each node's in-edges start, and where the last one's end.
    pub fn csc_indptr(&self) -> Tensor {
        self.indptr.shallow_clone()
    }

    /// Each edge's source.
    pub fn indices(&self) -> Tensor {
        self.indices.shallow_clone()
    }

    /// See [`FusedFields::node_type_offset`].
    pub fn node_type_offset(&self) -> Option<Tensor> {
        self.node_type_offset.as_deref().map(Tensor::shallow_clone)
    }

    /// See [`FusedFields::type_per_edge`].
    pub fn type_per_edge(&self) -> Option<Tensor> {
        self.type_per_edge.as_deref().map(Tensor::shallow_clone)
    }

    /// The node types' ids by name. Sampling never reads them.
    pub fn node_type_to_id(&self) -> Option<TypeIds> {
        self.node_type_to_id.clone()
    }

    /// The edge types' ids by name. Sampling never reads them.
    pub fn edge_type_to_id(&self) -> Option<TypeIds> {
        self.edge_type_to_id.clone()
    }

    /// The tensors that are indexed by node id.
    pub fn node_attributes(&self) -> Option<Attributes> {
        self.node_attributes.as_ref().map(state::handles)
    }

    /// The tensors that are indexed by edge id.
    pub fn edge_attributes(&self) -> Option<Attributes> {
        self.edge_attributes.as_ref().map(state::handles)
    }

    /// Replaces [`Self::csc_indptr`].
    pub fn set_csc_indptr(&mut self, indptr: Tensor) {
        self.indptr = indptr.into();
    }

    /// Replaces [`Self::indices`].
    pub fn set_indices(&mut self, indices: Tensor) {
        self.indices = indices.into();
    }

    /// Replaces [`Self::node_type_offset`].
    pub fn set_node_type_offset(&mut self, offsets: Option<Tensor>) {
        self.node_type_offset = offsets.map(Shared::from);
    }

    /// Replaces [`Self::type_per_edge`].
    pub fn set_type_per_edge(&mut self, types: Option<Tensor>) {
        self.type_per_edge = types.map(Shared::from);
    }

    /// Replaces [`Self::node_type_to_id`].
    pub fn set_node_type_to_id(&mut self, ids: Option<TypeIds>) {
        self.node_type_to_id = ids;
    }

    /// Replaces [`Self::edge_type_to_id`].
    pub fn set_edge_type_to_id(&mut self, ids: Option<TypeIds>) {
        self.edge_type_to_id = ids;
    }

    /// Replaces [`Self::node_attributes`].
    pub fn set_node_attributes(&mut self, attributes: Option<Attributes>) {
        self.node_attributes = attributes.map(state::share);
    }

    /// Replaces [`Self::edge_attributes`].
    pub fn set_edge_attributes(&mut self, attributes: Option<Attributes>) {
        self.edge_attributes = attributes.map(state::share);
    }
}
