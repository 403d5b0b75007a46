//! A graph split into parts, one for each process (rank). The part that owns a node stores its
//! attributes and its in-edges, and samples its neighbours.
//!
//! A part's file holds a graph's state (see `graph/pickle.rs`) with the whole graph's counts and
//! ids, but with rows only for the nodes that the part owns, in ascending order. The names are
//! those of all nodes, and the edges that a split held out are all there. It has three more kinds of section.
//!
//! `part` has `index`, `count` and `run`, a random number that the parts of one partition share.
//!
//! `owners.T` has either `starts`, where each part's range of node ids starts, or `parts`, the part
//! of each node.
//!
//! `whole.R` has the whole graph's `num_edges`. If edge ids are positions, it also has `origins`,
//! the id of each row's first edge.

mod batch;
mod cache;
mod edge_rows;
mod edges;
mod exchange;
mod fetch;
mod hidden;
mod history;
mod hop;
mod links;
mod local;
mod message;
mod node2vec;
mod owners;
mod sample;
mod walk;
mod write;

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tch::Tensor;

pub use exchange::Exchange;
pub use write::PartitionOptions;

use crate::graph::Graph;
use crate::graph::direction::Direction;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, Shared};
use crate::storage::file::Format;
use crate::storage::state::{self, State, decode_integers, integers, take};
use owners::Ranks;

const FILE: Format = Format { kind: "part of a graph", version: 2 };

/// Where [`Graph::partition`] writes a part.
pub fn part_path(folder: impl AsRef<Path>, index: usize) -> PathBuf {
    folder.as_ref().join(format!("part-{index}.safetensors"))
}

/// Whether this is a file that [`Graph::partition`] wrote, and it still has a part's name.
fn is_part(path: &Path) -> bool {
    let index =
        path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("part-")?.parse().ok());
    index.is_some_and(|index| path.ends_with(part_path("", index))) && FILE.is_kind_of(path)
}

/// One process's share of a partitioned graph.
///
/// Its calls are collective. The process of every part must make each call, in the same order and
/// with the same options, but each may pass its own seed nodes and random seed. A call that fails
/// on one process fails on all. A sample is exactly what the whole [`Graph`] would give for the
/// same arguments.
///
/// ```
/// use graphbolt::distributed::{Part, PartitionOptions, part_path};
/// use graphbolt::{Graph, GraphOptions, SampleOptions};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let graph = Graph::from_edges(&ids(&[1, 2]), &ids(&[0, 1]), GraphOptions::new())?;
/// let folder = tempfile::tempdir()?;
/// graph.partition(&folder, PartitionOptions::new(1))?;
///
/// let alone = |_: &Tensor, _: &[i64], _: &[i64]| unreachable!("one part has no peers");
/// let part = Part::load(part_path(&folder, 0))?;
/// let batch = part.sample_subgraph(&alone, &[Some(&ids(&[0]))], &[vec![5]], &SampleOptions::new())?;
/// assert_eq!(batch.nodes[0], ids(&[0, 1]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Debug)]
pub struct Part {
    /// Kept private, because it has the whole graph's counts and ids but only this part's rows.
    graph: Arc<Graph>,
    index: usize,
    count: usize,
    run: i64,
    /// For each node type, the rank that owns each node.
    owners: Vec<Ranks>,
    /// For each relation: the whole graph's number of edges, and the `origins`.
    whole: Vec<(i64, Option<Shared>)>,
    state: Vec<(String, state::SharedAttributes)>,
    /// What the parts have built together, by name.
    indexes: Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>,
    /// For each node type, or none.
    caches: Mutex<cache::Caches>,
}

impl Part {
    /// Maps one part's file into memory, and checks it as [`Graph::load`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        FILE.read(path.as_ref(), false, Self::from_state)
    }

    /// As [`Self::load`], but verifies the whole file against its checksums.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        FILE.read(path.as_ref(), true, Self::from_state)
    }

    pub(crate) fn state(&self) -> State {
        self.state.iter().map(|(name, tensors)| (name.clone(), state::handles(tensors))).collect()
    }

    pub(crate) fn from_state(mut state: State) -> Result<Self> {
        let handles = |tensors: &state::Attributes| {
            tensors.iter().map(|(name, tensor)| (name.clone(), Shared::of(tensor))).collect()
        };
        let kept = state.iter().map(|(name, tensors)| (name.clone(), handles(tensors))).collect();
        let mut header = decode_integers(take(&mut state, "part")?)?;
        let (index, count) = (take(&mut header, "index")?, take(&mut header, "count")?);
        ensure!(
            (0..count).contains(&index) && count as usize <= owners::MAX_PARTS,
            "it is damaged: it says that it is part {index} of {count}"
        );
        let (index, count) = (index as usize, count as usize);

        let mut ranks = Vec::new();
        let totals: Vec<_> = state.get("num_nodes").into_iter().flatten().collect();
        let totals = totals.into_iter().map(|(name, total)| integers(name, total));
        for [total] in totals.collect::<Result<Vec<_>>>()? {
            let tensors = take(&mut state, &format!("owners.{}", ranks.len()))?;
            ranks.push(Ranks::from_tensors(tensors, total as usize, (index, count))?);
        }
        let mut whole = Vec::new();
        while let Some(mut tensors) = state.swap_remove(&format!("whole.{}", whole.len())) {
            let [num_edges] = integers("num_edges", &take(&mut tensors, "num_edges")?)?;
            whole.push((num_edges, tensors.swap_remove("origins").map(Shared::from)));
        }
        let owned: Vec<_> = ranks.iter().map(Ranks::owned).collect();
        let graph = Graph::from_sections(state, Some(&owned))?;
        ensure!(whole.len() == graph.relations.len(), "it is damaged: an edge type has no count");
        for (edges, (count, origins)) in graph.relations.iter().zip(&whole) {
            ensure!(
                *count >= edges.num_edges as i64,
                "it is damaged: it has more edges than the {count} of the whole graph"
            );
            let ensure_below = |name, ids, bound| {
                ids::ensure_below(name, ids, bound, "edges")
                    .map_err(|error| error.index_as_invalid().within("it is damaged"))
            };
            if let Some(ids) = &edges.edge_ids {
                ensure_below("edge_ids", ids, *count as usize)?;
            }
            ensure!(
                origins.is_some() != edges.edge_ids.is_some(),
                "it is damaged: its edges have no ids"
            );
            if let Some(origins) = origins {
                Array::vector("origins", origins)?.ensure_len(edges.num_destinations, "rows")?;
                ensure_below("origins", origins, *count as usize + 1)?;
            }
        }
        Ok(Self {
            graph: Arc::new(graph),
            index,
            count,
            run: take(&mut header, "run")?,
            owners: ranks,
            whole,
            state: kept,
            indexes: Mutex::default(),
            caches: Mutex::default(),
        })
    }

    /// Which part this is.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many parts there are.
    pub fn num_parts(&self) -> usize {
        self.count
    }

    /// A number that only the parts of one partition share.
    pub fn run(&self) -> i64 {
        self.run
    }

    /// See [`Graph::is_typed`].
    pub fn is_typed(&self) -> bool {
        self.graph.typed
    }

    /// See [`Graph::node_types`].
    pub fn node_types(&self) -> Vec<String> {
        self.graph.node_types()
    }

    /// See [`Graph::edge_types`].
    pub fn edge_types(&self) -> Vec<crate::graph::EdgeType> {
        self.graph.edge_types()
    }

    /// The whole graph's number of nodes of each type.
    pub fn node_counts(&self) -> Vec<i64> {
        self.graph.node_counts()
    }

    /// The whole graph's number of edges of each type.
    pub fn edge_counts(&self) -> Vec<i64> {
        self.whole.iter().map(|whole| whole.0).collect()
    }

    /// The names of all of one type's nodes, if they have any.
    pub fn node_names(&self, node_type: usize) -> Result<Option<crate::graph::names::NodeNames>> {
        self.graph.node_names(node_type)
    }

    /// See [`Graph::sampled_edge_types`].
    pub fn sampled_edge_types(&self, direction: Direction) -> Vec<(crate::graph::EdgeType, usize)> {
        self.graph.sampled_edge_types(direction)
    }

    /// See [`Graph::holds_dates`].
    pub fn holds_dates(&self, name: &str) -> Result<bool> {
        self.graph.holds_dates(name)
    }

    /// See [`Graph::check_times`].
    pub fn check_times(&self, name: &str, times: &Tensor) -> Result<()> {
        self.graph.check_times(name, times)
    }

    /// The dtype of node ids.
    pub(crate) fn id_kind(&self) -> Result<tch::Kind> {
        Ok(self.graph.kinds()?.1)
    }

    /// The names of one type's node attributes, which [`Self::fetch`] takes.
    pub fn node_attribute_names(&self, node_type: usize) -> Result<Vec<String>> {
        Ok(crate::graph::typed(&self.graph.nodes, node_type, "node")?
            .attributes
            .keys()
            .cloned()
            .collect())
    }

    /// The names of one type's edge attributes.
    pub fn edge_attribute_names(&self, edge_type: usize) -> Result<Vec<String>> {
        self.graph.edge_attribute_names(edge_type)
    }

    /// Fails unless the graph has the attributes that `options` name. It needs no other part.
    pub(crate) fn ensure_attributes(
        &self,
        options: &crate::neighbor::options::SampleOptions,
    ) -> Result<()> {
        self.graph.ensure_edge_attribute(options.weight.as_deref())?;
        options.time.as_ref().map_or(Ok(()), |time| self.holds_dates(&time.attribute).map(drop))
    }

    /// The nodes of one type that this part owns, ascending, as int64.
    pub fn owned_nodes(&self, node_type: usize) -> Result<Tensor> {
        crate::graph::typed(&self.owners, node_type, "node")?.nodes()?.into_tensor()
    }
}
