//! The subgraph that some nodes induce.

use tch::Tensor;

use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::neighbor::results::{Subgraph, TypedSubgraph};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::memory;
use crate::runtime::tensor::TensorId;

impl Graph {
    /// `nodes` as given, with every edge among them. It runs on the CPU.
    ///
    /// The edges come in the order of their destinations, and then of their ids. Each occurrence of
    /// a repeated node gets the node's in-edges, and its out-edges start at the first occurrence.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions};
    /// let graph = Graph::from_edges(&ids(&[0, 1, 2]), &ids(&[1, 2, 0]), GraphOptions::new())?;
    /// let sub = graph.subgraph(&ids(&[2, 1]))?;
    /// assert_eq!((sub.edge_index, sub.edge_ids), (ids(&[1, 0]).view([2, 1]), ids(&[1])));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn subgraph(&self, nodes: &Tensor) -> Result<Subgraph> {
        self.ensure_plain("give the nodes by node type")?;
        Ok(self.typed_subgraph(&[Some(nodes)])?.into_plain())
    }

    /// As [`Self::subgraph`], with an entry in `nodes` for each node type.
    pub fn typed_subgraph(&self, nodes: &[Option<&Tensor>]) -> Result<TypedSubgraph> {
        let (given, types) = (nodes.len(), self.nodes.len());
        ensure!(given == types, "nodes has {given} lists, but there are {types} node types");
        self.ensure_on_cpu("subgraph", nodes.iter().flatten().copied())?;
        // Nothing is drawn; the seed keeps the call from using up a key.
        let options = SampleOptions::new().seed(0);
        let request = Request { name: "nodes", ..self.request(nodes, &options)? };
        with_widths!(self, request.among_seeds()).map_err(Error::index_as_invalid)
    }

    /// For each edge type, the `(edge_index, edge_ids)` of [`Self::typed_subgraph`].
    pub fn induced_edges(&self, nodes: &[&Tensor]) -> Result<Vec<(Tensor, Tensor)>> {
        let sub = self.typed_subgraph(&memory::collect(nodes.iter().copied().map(Some))?)?;
        Ok(sub.edge_index.into_iter().zip(sub.edge_ids).collect())
    }
}

impl Request<'_> {
    fn among_seeds<O: TensorId, I: TensorId>(&self) -> Result<TypedSubgraph> {
        self.on_cpu::<O, I, _>(|sampling, nodes| {
            self.among(sampling, nodes.into_iter().map(Ids::convert).collect::<Result<_>>()?)
        })
    }
}
