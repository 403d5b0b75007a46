//! The checked, immutable graph, with one type of nodes and edges or several.

pub(crate) mod attribute;
pub(crate) mod borrowed;
pub(crate) mod build;
pub(crate) mod checks;
pub(crate) mod csc;
pub(crate) mod dates;
mod degrees;
pub(crate) mod device;
pub(crate) mod direction;
pub(crate) mod fuse;
pub(crate) mod growth;
pub(crate) mod indexes;
pub(crate) mod name_index;
pub(crate) mod names;
pub(crate) mod pickle;
pub(crate) mod relation;
pub(crate) mod reordering;
pub(crate) mod roles;
pub(crate) mod saving;

use std::collections::BTreeSet;
use std::sync::Arc;

use tch::{Kind, Tensor};

use crate::graph::indexes::cached::CachedByName;
use crate::graph::relation::Relation;
use crate::runtime::error::{Result, ensure, error};
use crate::storage::state::{self, Attributes, SharedAttributes};

/// The names of a relation's source node type, of the relation, and of its destination node type.
pub type EdgeType = (String, String, String);

/// A directed graph that is checked in full when it is built, and never changes.
///
/// Edge ids are positions in the lists that built it. In a typed graph, node and edge ids count
/// within their type, and a type is given by its position in [`Self::node_types`] or
/// [`Self::edge_types`]. A plain graph has one of each, so it is type 0.
///
/// Offsets and edge ids in results have the dtype of the graph's offsets, and node ids that of
/// its node ids. Many threads can sample one graph at once, and a clone shares its memory.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) typed: bool,
    pub(crate) nodes: Vec<NodeSet>,
    /// At least one. All have the same two dtypes.
    pub(crate) relations: Vec<Relation>,
    /// The attributes that hold dates, each by its key in the state: `section/name`.
    pub(crate) dates: BTreeSet<String>,
    /// The edges that a split took out, of each type that lost any. They are never sampled.
    pub(crate) held_out: Vec<Relation>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeSet {
    pub(crate) name: String,
    pub(crate) count: usize,
    pub(crate) attributes: SharedAttributes,
    /// The tensors of a [`NodeNames`], or none.
    pub(crate) names: SharedAttributes,
    /// The index of each attribute that has been used as times.
    pub(crate) times: Arc<CachedByName>,
}

/// Calls `$function::<O, I>` with the graph's types of offsets and of node ids.
macro_rules! with_widths {
    ($graph:expr, $($function:ident).+($($argument:expr),*)) => {
        match $graph.is_wide()? {
            (false, false) => $($function).+::<i32, i32>($($argument),*),
            (false, true) => $($function).+::<i32, i64>($($argument),*),
            (true, false) => $($function).+::<i64, i32>($($argument),*),
            (true, true) => $($function).+::<i64, i64>($($argument),*),
        }
    };
}

pub(crate) use with_widths;

impl Graph {
    /// Whether it was built by [`Self::from_typed_edges`].
    pub fn is_typed(&self) -> bool {
        self.typed
    }

    /// The number of nodes of all types.
    pub fn num_nodes(&self) -> i64 {
        self.node_counts().iter().sum()
    }

    /// The number of edges of all types.
    pub fn num_edges(&self) -> i64 {
        self.edge_counts().iter().sum()
    }

    /// The number of nodes of each type.
    pub fn node_counts(&self) -> Vec<i64> {
        self.nodes.iter().map(|nodes| nodes.count as i64).collect()
    }

    /// The number of edges of each type.
    pub fn edge_counts(&self) -> Vec<i64> {
        self.relations.iter().map(|relation| relation.num_edges as i64).collect()
    }

    /// The names of the node types. A plain graph's is `_N`.
    pub fn node_types(&self) -> Vec<String> {
        self.nodes.iter().map(|nodes| nodes.name.clone()).collect()
    }

    /// The names of the edge types. A plain graph's is `(_N, _E, _N)`.
    pub fn edge_types(&self) -> Vec<EdgeType> {
        let name = |node_type: usize| self.nodes[node_type].name.clone();
        let names =
            |edges: &Relation| (name(edges.source), edges.name.clone(), name(edges.destination));
        self.relations.iter().map(names).collect()
    }

    /// The `(src, dst)` of one type's edges, in edge-id order.
    pub fn edges(&self, edge_type: usize) -> Result<(Tensor, Tensor)> {
        self.relation(edge_type)?.edges()
    }

    /// The attributes of one type's nodes.
    pub fn node_attributes(&self, node_type: usize) -> Result<Attributes> {
        self.ensure_intact()?;
        Ok(state::handles(&typed(&self.nodes, node_type, "node")?.attributes))
    }

    /// The names of one type's node attributes.
    pub fn node_attribute_names(&self, node_type: usize) -> Result<Vec<String>> {
        Ok(typed(&self.nodes, node_type, "node")?.attributes.keys().cloned().collect())
    }

    /// The names of one type's edge attributes.
    pub fn edge_attribute_names(&self, edge_type: usize) -> Result<Vec<String>> {
        Ok(self.relation(edge_type)?.attributes.keys().cloned().collect())
    }

    /// Fails if the graph was loaded from a file that has been overwritten since.
    pub(crate) fn ensure_intact(&self) -> Result<()> {
        crate::runtime::torch::layout_of(self.indices()).map(drop)
    }

    /// The node types at the two ends of each edge type.
    pub(crate) fn ends(&self) -> Vec<(usize, usize)> {
        self.relations.iter().map(|edges| (edges.source, edges.destination)).collect()
    }

    pub(crate) fn relation(&self, edge_type: usize) -> Result<&Relation> {
        typed(&self.relations, edge_type, "edge")
    }

    /// Whether the offsets, and whether the node ids, are int64.
    pub(crate) fn is_wide(&self) -> Result<(bool, bool)> {
        self.relations[0].is_wide()
    }

    /// The dtypes of the offsets and of the node ids.
    pub(crate) fn kinds(&self) -> Result<(Kind, Kind)> {
        Ok((self.relations[0].indptr.f_kind()?, self.indices().f_kind()?))
    }

    /// Whether the out-edge indexes need 64-bit words, whatever the width of the ids.
    pub(crate) fn is_huge(&self) -> bool {
        let nodes = self.nodes.iter().map(|nodes| nodes.count);
        nodes
            .chain(self.relations.iter().map(|edges| edges.num_edges))
            .any(|count| count > i32::MAX as usize)
    }

    pub(crate) fn ensure_plain(&self, instead: &str) -> Result<()> {
        ensure!(
            self.nodes.len() == 1 && self.relations.len() == 1,
            "the graph has several types of nodes or edges; {instead}"
        );
        Ok(())
    }
}

pub(crate) fn typed<'a, T>(all: &'a [T], position: usize, thing: &str) -> Result<&'a T> {
    all.get(position).ok_or_else(|| {
        error!("there is no {thing} type {}: the graph has {}", position as i64, all.len())
    })
}
