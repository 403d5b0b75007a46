//! A graph that edges are added to, without a pass over those that it has.
//!
//! A version is a whole graph, the *base*, and the rows that were added since. Versions share both.
//! Calls that draw by rank sample the two parts as they are. Any other call first *compacts* them
//! into one graph, and so does an addition once the new rows are an eighth as many as the old ones.

mod adding;
mod chunks;
mod compact;
mod rows;
mod runs;

use std::sync::Arc;

use arc_swap::ArcSwap;
use tch::Tensor;

pub use adding::Addition;

use super::attribute::flattened;
use super::direction::Direction;
use super::indexes::cached::Cached;
use super::names::NodeNames;
use super::{Graph, typed};
use crate::cpu::recent::Recent;
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::storage::state::Attributes;
use chunks::Chunks;
use runs::KnownRuns;

/// One version of a graph that grows. It never changes, and a clone is the same version.
///
/// ```
/// use graphbolt::{Addition, Graph, GraphOptions, GrowingGraph, SampleOptions};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let old = GrowingGraph::from(Graph::from_edges(&ids(&[1]), &ids(&[0]), GraphOptions::new())?);
/// let new = old.add_edges(Addition::new(&ids(&[2]), &ids(&[0])))?;
/// let sample = new.sample_neighbors(&[Some(&ids(&[0]))], &[5], &SampleOptions::new())?;
/// assert_eq!((&sample[0].indices, old.edge_counts()), (&ids(&[1, 2]), vec![1]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone)]
pub struct GrowingGraph(Arc<ArcSwap<Parts>>);

struct Parts {
    base: Arc<Graph>,
    growth: Option<Arc<Growth>>,
}

/// What has been added to a base.
struct Growth {
    /// For each edge type. The columns are the sources, the destinations and the attributes.
    edges: Vec<Chunks>,
    /// For each node type. The columns are the attributes, and then those of the names.
    nodes: Vec<Chunks>,
    runs: KnownRuns,
    whole: Cached,
}

/// What one call samples: a graph, and maybe additions to it.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) added: Option<&'a Added>,
}

/// Additions, sorted for one call's direction and time.
pub(crate) struct Added {
    growth: Arc<Growth>,
    /// For each edge type that the call follows.
    pub(crate) recent: Vec<Vec<Arc<Recent>>>,
}

impl From<Graph> for GrowingGraph {
    fn from(graph: Graph) -> Self {
        Self::of(Arc::new(graph), None)
    }
}

impl std::fmt::Debug for GrowingGraph {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut out = out.debug_struct("GrowingGraph");
        out.field("nodes", &self.node_counts()).field("edges", &self.edge_counts()).finish()
    }
}

impl GrowingGraph {
    fn of(base: Arc<Graph>, growth: Option<Arc<Growth>>) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(Parts { base, growth })))
    }

    /// This version as one graph, for every other call. The first time takes a pass over all edges.
    pub fn graph(&self) -> Result<Arc<Graph>> {
        let parts = self.0.load_full();
        let Some(growth) = &parts.growth else { return Ok(Arc::clone(&parts.base)) };
        let base = growth.whole.get(&[], || growth.compact(&parts.base))?;
        self.0.store(Arc::new(Parts { base: Arc::clone(&base), growth: None }));
        Ok(base)
    }

    /// A graph with the same types, dtypes and names of attributes, which may lack some rows.
    pub(crate) fn outline(&self) -> Arc<Graph> {
        Arc::clone(&self.0.load().base)
    }

    /// The number of nodes of each type.
    pub fn node_counts(&self) -> Vec<i64> {
        let parts = self.0.load();
        with_added(parts.base.node_counts(), parts.growth.as_ref().map(|it| &it.nodes))
    }

    /// The number of edges of each type.
    pub fn edge_counts(&self) -> Vec<i64> {
        let parts = self.0.load();
        with_added(parts.base.edge_counts(), parts.growth.as_ref().map(|it| &it.edges))
    }

    /// The attributes of one type's nodes. If any of those are new, this calls [`Self::graph`].
    pub fn node_attributes(&self, node_type: usize) -> Result<Attributes> {
        let parts = self.0.load_full();
        let has_any = !typed(&parts.base.nodes, node_type, "node")?.attributes.is_empty();
        match parts.growth.as_ref().is_some_and(|it| has_any && it.nodes[node_type].len > 0) {
            true => self.graph()?.node_attributes(node_type),
            false => parts.base.node_attributes(node_type),
        }
    }

    /// The names of one type's nodes, if they have any.
    pub fn node_names(&self, node_type: usize) -> Result<Option<NodeNames>> {
        let parts = self.0.load_full();
        match (parts.base.node_names(node_type)?, &parts.growth) {
            (Some(_), Some(growth)) => {
                NodeNames::from_tensors(growth.names(&parts.base, node_type)?).map(Some)
            }
            (names, _) => Ok(names),
        }
    }

    /// Lends `call` this version, for draws by rank in `direction` and by the attribute `time`.
    pub(crate) fn with_snapshot<T>(
        &self,
        direction: Direction,
        time: Option<&str>,
        call: impl FnOnce(Snapshot<'_>) -> Result<T>,
    ) -> Result<T> {
        let parts = self.0.load_full();
        let (graph, Some(growth)) = (&*parts.base, &parts.growth) else {
            return call(parts.base.snapshot());
        };
        time.map_or(Ok(()), |name| graph.ensure_time_attribute(name))?;
        let recent = |followed| growth.recent(graph, followed, time).transpose();
        match graph.followed(direction).into_iter().map(recent).collect::<Option<Result<_>>>() {
            Some(recent) => {
                let added = Added { growth: Arc::clone(growth), recent: recent? };
                call(Snapshot { graph, added: Some(&added) })
            }
            None => call(self.graph()?.snapshot()),
        }
    }
}

fn with_added(mut counts: Vec<i64>, added: Option<&Vec<Chunks>>) -> Vec<i64> {
    counts
        .iter_mut()
        .zip(added.into_iter().flatten())
        .for_each(|(count, it)| *count += it.len as i64);
    counts
}

impl Graph {
    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { graph: self, added: None }
    }
}

impl Snapshot<'_> {
    pub(crate) fn node_count(self, node_type: usize) -> usize {
        self.graph.nodes[node_type].count
            + self.added.map_or(0, |it| it.growth.nodes[node_type].len)
    }

    /// The values of valid `nodes` in an attribute that their type has.
    pub(crate) fn node_times(self, node_type: usize, name: &str, nodes: &Tensor) -> Result<Tensor> {
        match self.added {
            Some(added) => added.growth.node_times(self.graph, node_type, name, nodes),
            None => index_select(&flattened(&self.graph.nodes[node_type].attributes[name])?, nodes),
        }
    }
}

impl Growth {
    fn node_times(
        &self,
        base: &Graph,
        node_type: usize,
        name: &str,
        nodes: &Tensor,
    ) -> Result<Tensor> {
        let known = &base.nodes[node_type].attributes;
        let (column, _, values) = known.get_full(name).expect("the nodes have the attribute");
        self.nodes[node_type].take((&flattened(values)?, column), nodes)
    }
}
