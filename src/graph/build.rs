//! Building a graph from edge lists or from CSC arrays.

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::csc::Csc;
use super::relation::Relation;
use super::reordering::reordered;
use super::{EdgeType, Graph, NodeSet};
use crate::cpu::group::{Grouped, group_by_row};
use crate::cuda;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId, dense_layout};
use crate::storage::state::{self, Attributes};

/// DGL's names for the types of a graph that has none.
pub(crate) const PLAIN_NODES: &str = "_N";
pub(crate) const PLAIN_EDGES: &str = "_E";

/// What [`Graph::from_edges`] takes besides the edges.
#[derive(Debug, Default)]
pub struct GraphOptions {
    num_nodes: Option<i64>,
    undirected: bool,
    edge_attributes: Attributes,
    node_attributes: Attributes,
}

impl GraphOptions {
    /// A directed graph with no attributes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of nodes. The default is one more than the greatest id.
    pub fn num_nodes(self, count: i64) -> Self {
        Self { num_nodes: Some(count), ..self }
    }

    /// Also adds the reverse of each edge. With `E` edges given, edge `E + i` is the reverse of
    /// edge `i` and has the same attributes.
    pub fn undirected(self, undirected: bool) -> Self {
        Self { undirected, ..self }
    }

    /// Tensors with a row for each edge given. They are copied.
    pub fn edge_attributes(self, edge_attributes: Attributes) -> Self {
        Self { edge_attributes, ..self }
    }

    /// Tensors with a row for each node. They are shared.
    pub fn node_attributes(self, node_attributes: Attributes) -> Self {
        Self { node_attributes, ..self }
    }
}

/// One node type of [`Graph::from_typed_edges`].
#[derive(Debug, Default)]
pub struct TypedNodes {
    /// The number of nodes. The default is one more than the greatest id.
    pub count: Option<i64>,
    /// Tensors with a row for each node. They are shared.
    pub attributes: Attributes,
}

/// One edge type of [`Graph::from_typed_edges`].
#[derive(Debug)]
pub struct TypedEdges {
    /// Each edge's source, within the source type.
    pub src: Tensor,
    /// Each edge's destination, within the destination type.
    pub dst: Tensor,
    /// Tensors with a row for each edge. They are copied.
    pub attributes: Attributes,
}

impl Graph {
    /// A graph whose edge `i` runs from `src[i]` to `dst[i]`. Parallel edges and loops are kept.
    ///
    /// Its ids are int32 if both lists are.
    pub fn from_edges(src: &Tensor, dst: &Tensor, options: GraphOptions) -> Result<Self> {
        let (src, dst) = (src.shallow_clone(), dst.shallow_clone());
        let edges = TypedEdges { src, dst, attributes: options.edge_attributes };
        let nodes = TypedNodes { count: options.num_nodes, attributes: options.node_attributes };
        let edge_type = (PLAIN_NODES.into(), PLAIN_EDGES.into(), PLAIN_NODES.into());
        let (edges, nodes) = ([(edge_type, edges)].into(), [(PLAIN_NODES.into(), nodes)].into());
        Self::build(edges, nodes, false, options.undirected)
    }

    /// A graph with several types of nodes and edges.
    ///
    /// The node types are those of `nodes`, then any others in the order that `edges` names them.
    ///
    /// ```
    /// use graphbolt::{Graph, TypedEdges};
    /// use tch::Tensor;
    ///
    /// let (src, dst) = (Tensor::from_slice(&[0, 1, 1]), Tensor::from_slice(&[2, 0, 2]));
    /// let buys = ("user".into(), "buys".into(), "item".into());
    /// let edges = TypedEdges { src, dst, attributes: Default::default() };
    /// let graph = Graph::from_typed_edges([(buys, edges)], [])?;
    /// assert_eq!(graph.node_counts(), [2, 3]);
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn from_typed_edges(
        edges: impl IntoIterator<Item = (EdgeType, TypedEdges)>,
        nodes: impl IntoIterator<Item = (String, TypedNodes)>,
    ) -> Result<Self> {
        Self::build(distinct(edges, "edge")?, distinct(nodes, "node")?, true, false)
    }

    /// Wraps CSC arrays with no copy: `indices[indptr[v]..indptr[v + 1]]` are the sources of the
    /// edges into `v`, and an edge's id is its position.
    ///
    /// The attributes are shared too, so a later in-place torch write to a weight takes effect.
    pub fn from_csc(
        indptr: &Tensor,
        indices: &Tensor,
        edge_attributes: Attributes,
        node_attributes: Attributes,
    ) -> Result<Self> {
        let (indptr, indices) = (indptr.shallow_clone(), indices.shallow_clone());
        let csc =
            Csc { indptr, indices, edge_ids: None, attributes: edge_attributes }.checked(None)?;
        let nodes =
            NodeSet::new(PLAIN_NODES.into(), csc.indptr.numel() as i64 - 1, node_attributes)?;
        let nodes = vec![nodes];
        let edges = Relation::new(PLAIN_EDGES.into(), &nodes, (0, 0), csc)?;
        Self::of(false, nodes, vec![edges])
    }

    /// Assembles a graph from valid relations, and checks that they agree in dtype and device.
    pub(crate) fn of(typed: bool, nodes: Vec<NodeSet>, relations: Vec<Relation>) -> Result<Self> {
        ensure!(!relations.is_empty(), "a graph needs at least one edge type");
        let widths = relations[0].is_wide()?;
        for relation in &relations {
            ensure!(relation.is_wide()? == widths, "the edge types have different dtypes");
            let first = ("the first edge type", &*relations[0].indptr);
            cuda::ensure_same_device(first, (&relation.name, &relation.indptr))?;
        }
        let total = nodes.iter().fold(0_usize, |total, nodes| total.saturating_add(nodes.count));
        ensure!(total <= i64::MAX as usize, "the node types have 2^63 nodes or more together");
        for nodes in &nodes {
            let count = nodes.count;
            ensure!(
                widths.1 || count <= i32::MAX as usize,
                "{count} nodes overflow int32; use int64 ids"
            );
        }
        Ok(Self { typed, nodes, relations, dates: Default::default(), held_out: Vec::new() })
    }

    pub(crate) fn build(
        edges: IndexMap<EdgeType, TypedEdges>,
        mut nodes: IndexMap<String, TypedNodes>,
        typed: bool,
        undirected: bool,
    ) -> Result<Self> {
        let context = |edge_type: &EdgeType, error: Error| {
            let error = error.index_as_invalid();
            if typed { error.within(format!("edge type {edge_type:?}")) } else { error }
        };
        let lengths = edges.values().filter_map(|edges| dense_layout("src", &edges.src).ok());
        let most_edges = lengths.map(|layout| layout.len).max().unwrap_or(0);
        let (mut greatest, mut wide) = (IndexMap::new(), false);
        for (edge_type, edges) in &edges {
            let (ends, is_wide) = edges.survey().map_err(|error| context(edge_type, error))?;
            // An empty list decides the width only if all are empty.
            wide |= is_wide && (edges.src.numel() > 0 || most_edges == 0);
            for (name, id) in [&edge_type.0, &edge_type.2].into_iter().zip(ends) {
                nodes.entry(name.clone()).or_default();
                greatest
                    .entry(name.clone())
                    .and_modify(|most: &mut i64| *most = id.max(*most))
                    .or_insert(id);
            }
        }
        let node_set = |(name, nodes): (String, TypedNodes)| {
            let count =
                nodes.count.unwrap_or(greatest.get(&name).map_or(0, |id| id.saturating_add(1)));
            let context = format!("node type '{name}'");
            let is_longer = |rows: &Tensor| {
                dense_layout("", rows).is_ok() && rows.size().first() > Some(&count)
            };
            let hint = match nodes.count.is_none() && nodes.attributes.values().any(is_longer) {
                true => "; nodes past the greatest id count only if num_nodes says so",
                false => "",
            };
            NodeSet::new(name, count, nodes.attributes)
                .map_err(|error| error!("{error}{hint}"))
                .map_err(|error| if typed { error.within(context) } else { error })
        };
        let position = |name: &String| nodes.get_index_of(name).unwrap_or_default();
        let ends: Vec<_> =
            edges.keys().map(|names| (position(&names.0), position(&names.2))).collect();
        let nodes: Vec<_> = nodes.into_iter().map(node_set).collect::<Result<_>>()?;

        let wide_offsets = wide || most_edges << usize::from(undirected) > i32::MAX as usize;
        let relation = |((edge_type, edges), ends): ((EdgeType, TypedEdges), (usize, usize))| {
            let counts = (nodes[ends.0].count, nodes[ends.1].count);
            let csc = match (wide_offsets, wide) {
                (_, true) => edges.into_csc::<i64, i64>(counts, undirected),
                (true, false) => edges.into_csc::<i64, i32>(counts, undirected),
                (false, false) => edges.into_csc::<i32, i32>(counts, undirected),
            };
            Relation::new(
                edge_type.1.clone(),
                &nodes,
                ends,
                csc.map_err(|error| context(&edge_type, error))?,
            )
        };
        let relations = edges.into_iter().zip(ends).map(relation).collect::<Result<_>>()?;
        Self::of(typed, nodes, relations)
    }
}

impl NodeSet {
    pub(crate) fn new(name: String, count: i64, attributes: Attributes) -> Result<Self> {
        ensure!(count >= 0, "num_nodes must be 0 or more, not {count}");
        for (name, tensor) in &attributes {
            state::ensure_rows(name, tensor, count, "node")?;
        }
        Ok(Self {
            name,
            count: count as usize,
            attributes: state::share(attributes),
            names: Default::default(),
            times: Default::default(),
        })
    }
}

impl TypedEdges {
    /// Checks the shapes. Returns the greatest id at each end (-1 if there is none), and whether
    /// int64 is needed.
    pub(super) fn survey(&self) -> Result<([i64; 2], bool)> {
        let ends =
            [ArgumentInfo::vector("src", &self.src)?, ArgumentInfo::vector("dst", &self.dst)?];
        cuda::ensure_same_device(("src", &self.src), ("dst", &self.dst))?;
        ends[1].ensure_len(ends[0].len(), "sources in src")?;
        for (name, tensor) in &self.attributes {
            state::ensure_rows(name, tensor, ends[0].len() as i64, "edge")?;
        }
        let greatest =
            |name, end| ids::bounds(name, end).map(|it| it.map_or(-1, |(_, high)| high.max(-1)));
        let wide = ends.iter().any(|end| end.kind() != Some(Kind::Int));
        Ok(([greatest("src", &self.src)?, greatest("dst", &self.dst)?], wide))
    }

    pub(super) fn into_csc<O: TensorId, I: TensorId>(
        self,
        (num_sources, num_destinations): (usize, usize),
        undirected: bool,
    ) -> Result<Csc> {
        I::ensure_holds(num_sources.max(num_destinations), "nodes")?;
        let (mut src, mut dst) =
            (ids::converted(&self.src, I::KIND)?, ids::converted(&self.dst, I::KIND)?);
        ids::ensure_below("src", &src, num_sources, "nodes")?;
        let given = src.numel() as i64;
        if undirected {
            (src, dst) = (ids::joined(&[&src, &dst])?, ids::joined(&[&dst, &src])?);
        }
        let (indptr, indices, edge_ids) = by_destination::<O, I>(&src, &dst, num_destinations)?;

        let mut attributes = self.attributes;
        if !attributes.is_empty() {
            let rows = if undirected {
                let given = ids::scalar(given.max(1))?;
                ids::elementwise([&edge_ids], |[ids]| Ok(ids.f_remainder_tensor(&given)?))?
            } else {
                edge_ids.shallow_clone()
            };
            for values in attributes.values_mut() {
                *values = reordered(&values.f_detach()?, &rows)?;
            }
        }
        Ok(Csc { indptr, indices, edge_ids: Some(edge_ids), attributes })
    }
}

/// The offsets, the sources and the ids of the edges, stably sorted by destination.
fn by_destination<O: TensorId, I: TensorId>(
    src: &Tensor,
    dst: &Tensor,
    count: usize,
) -> Result<(Tensor, Tensor, Tensor)> {
    if cuda::is_cuda(dst) {
        ids::ensure_below("dst", dst, count, "nodes")?;
        let (indptr, order) = ids::group(dst, count)?;
        return Ok((
            indptr.f_to_kind(O::KIND)?,
            index_select(src, &order)?,
            order.f_to_kind(O::KIND)?,
        ));
    }
    let (src, dst) = (Array::vector("src", src)?, Array::vector("dst", dst)?);
    let (src, dst) = (src.ids_as::<I>()?, ("dst", dst.ids_as::<I>()?));
    let Grouped::<O, _, _> { indptr, first, second } =
        group_by_row(dst, (count, "nodes"), |at| (src[at], O::of(at)))?;
    Ok((indptr.into_tensor()?, first.into_tensor()?, second.into_tensor()?))
}

fn distinct<K: std::hash::Hash + Eq + std::fmt::Debug, V>(
    entries: impl IntoIterator<Item = (K, V)>,
    thing: &str,
) -> Result<IndexMap<K, V>> {
    let mut map = IndexMap::new();
    for (key, value) in entries {
        ensure!(!map.contains_key(&key), "{thing} type {key:?} is given twice");
        map.insert(key, value);
    }
    Ok(map)
}
