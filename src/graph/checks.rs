//! Checks of a call's arguments against the graph, which several operations share.

use super::Graph;
use crate::primitives::ids;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::tensor::ArgumentInfo;
use crate::storage::state::no_such_attribute;
use tch::Tensor;

impl Graph {
    /// Fails unless some edge type has the attribute. Also applies any pending writes to
    /// attributes.
    pub(crate) fn ensure_edge_attribute(&self, name: Option<&str>) -> Result<()> {
        let known = || self.relations.iter().flat_map(|relation| relation.attributes.keys());
        match name {
            Some(name) if !known().any(|known| known == name) => {
                Err(no_such_attribute(name, "edge", known()))
            }
            Some(_) => self.apply_writes(),
            None => Ok(()),
        }
    }

    pub(crate) fn ensure_entry_per_node_type(&self, given: usize) -> Result<()> {
        let types = self.nodes.len();
        ensure!(given == types, "seeds has {given} entries, but there are {types} node types");
        Ok(())
    }

    /// Fails unless `src` and `dst` have the same length and hold valid nodes for `edge_type`.
    pub(crate) fn ensure_pairs(
        &self,
        name: &str,
        edge_type: usize,
        src: &Tensor,
        dst: &Tensor,
    ) -> Result<()> {
        let check = || {
            let edges = self.relation(edge_type)?;
            let count = ArgumentInfo::vector("src", src)?.len();
            ArgumentInfo::vector("dst", dst)?.ensure_len(count, "sources in src")?;
            ids::ensure_below("src", src, edges.num_sources, "nodes")?;
            ids::ensure_below("dst", dst, self.nodes[edges.destination].count, "nodes")
        };
        check().map_err(|error| error.index_as_invalid().within(name))
    }

    /// Puts the node type in front of an error about its nodes, if there are types.
    pub(crate) fn about_nodes(&self, node_type: usize, error: Error) -> Error {
        match self.typed {
            true => error.within(format!("node type '{}'", self.nodes[node_type].name)),
            false => error,
        }
    }
}
