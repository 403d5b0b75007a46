//! What neighbour sampling returns.

use tch::{Kind, Tensor};

use crate::cpu::hops::Hops;
use crate::cpu::induced::Induced;
use crate::cpu::rows::Taken;
use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::TensorId;

/// In-edges of some seeds. Those of seed `i` are at `indptr[i]..indptr[i + 1]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Neighbors {
    /// One offset for each seed, and a last one.
    pub indptr: Tensor,
    /// Each edge's source.
    pub indices: Tensor,
    /// Each edge's id.
    pub edge_ids: Tensor,
    /// Each edge's [`edge_scale`](crate::SampleOptions::edge_scale), as float32, if that was asked
    /// for.
    pub edge_scale: Option<Tensor>,
}

/// One layer's edges, from the first `num_src` nodes of a batch to its first `num_dst`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Block {
    /// One offset for each destination, and a last one.
    pub indptr: Tensor,
    /// Each edge's source, as a position in the batch's nodes.
    pub indices: Tensor,
    /// Each edge's id.
    pub edge_ids: Tensor,
    /// How many nodes the layer reads.
    pub num_src: i64,
    /// How many nodes the layer computes.
    pub num_dst: i64,
    /// As in [`Neighbors`].
    pub edge_scale: Option<Tensor>,
}

/// A mini-batch in which each hop samples for every node met so far.
#[derive(Debug)]
#[non_exhaustive]
pub struct Blocks {
    /// The seeds as given, then the other nodes in the order they were met.
    pub nodes: Tensor,
    /// In the order that a model applies them: the outermost hop first.
    pub blocks: Vec<Block>,
    /// In a disjoint batch, for each node, the position of the seed that it was sampled for.
    pub seed_index: Option<Tensor>,
}

/// [`Blocks`] of a typed graph.
#[derive(Debug)]
#[non_exhaustive]
pub struct TypedBlocks {
    /// For each node type.
    pub nodes: Vec<Tensor>,
    /// For each layer, outermost first, and each edge type.
    pub blocks: Vec<Vec<Block>>,
    /// See [`Subgraph::seed_index`]. The seeds are counted through the node types, in order.
    pub seed_index: Option<Vec<Tensor>>,
}

/// A mini-batch in which each hop samples only for the nodes that are new.
#[derive(Debug)]
#[non_exhaustive]
pub struct Subgraph {
    /// The seeds as given, then the other nodes in the order they were met.
    pub nodes: Tensor,
    /// Two rows of positions in `nodes`: the sources and the destinations, hop after hop.
    pub edge_index: Tensor,
    /// Each edge's id.
    pub edge_ids: Tensor,
    /// The number of seeds, then how many nodes each hop added.
    pub num_sampled_nodes: Vec<i64>,
    /// How many edges each hop added.
    pub num_sampled_edges: Vec<i64>,
    /// In a disjoint batch, for each node, the position of the seed that it was sampled for.
    pub seed_index: Option<Tensor>,
    /// As in [`Neighbors`].
    pub edge_scale: Option<Tensor>,
}

/// A [`Subgraph`] of a typed graph. Each field has a value for each node type or edge type.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TypedSubgraph {
    /// See [`Subgraph::nodes`].
    pub nodes: Vec<Tensor>,
    /// Positions in the `nodes` of the source type, above positions in those of the destination.
    pub edge_index: Vec<Tensor>,
    /// See [`Subgraph::edge_ids`].
    pub edge_ids: Vec<Tensor>,
    /// See [`Subgraph::num_sampled_nodes`].
    pub num_sampled_nodes: Vec<Vec<i64>>,
    /// See [`Subgraph::num_sampled_edges`].
    pub num_sampled_edges: Vec<Vec<i64>>,
    /// See [`Subgraph::seed_index`]. The seeds are counted through the node types, in order.
    pub seed_index: Option<Vec<Tensor>>,
    /// See [`Subgraph::edge_scale`].
    pub edge_scale: Option<Vec<Tensor>>,
}

impl Neighbors {
    pub(crate) fn of<O: TensorId, I: TensorId>(mut taken: Taken<O, I>) -> Result<Self> {
        let edge_scale = taken.scales.take().map(floats).transpose()?;
        let (indptr, indices, edge_ids) = taken.into_tensors()?;
        Ok(Self { indptr, indices, edge_ids, edge_scale })
    }
}

fn floats(values: Buffer<f32>) -> Result<Tensor> {
    let shape = [values.len() as i64];
    values.into_shaped(Kind::Float, &shape)
}

/// The blocks of each hop's `edges`, outermost first. `ends` has each relation's two node types,
/// and `num_visited` counts each type's nodes before each hop.
pub(crate) fn layers<T>(
    ends: &[(usize, usize)],
    edges: Vec<Vec<T>>,
    num_visited: &[Vec<usize>],
    into_tensors: impl Fn(T) -> Result<Neighbors>,
) -> Result<Vec<Vec<Block>>> {
    let layer = |(hop, edges): (usize, Vec<T>)| {
        let block = |(taken, &(source, destination)): (T, &(usize, usize))| {
            let Neighbors { indptr, indices, edge_ids, edge_scale } = into_tensors(taken)?;
            let (num_src, num_dst) =
                (num_visited[hop + 1][source] as i64, num_visited[hop][destination] as i64);
            Ok(Block { indptr, indices, edge_ids, num_src, num_dst, edge_scale })
        };
        edges.into_iter().zip(ends).map(block).collect()
    };
    edges.into_iter().enumerate().rev().map(layer).collect()
}

fn tensors<I: TensorId>(buffers: Vec<Buffer<I>>) -> Result<Vec<Tensor>> {
    buffers.into_iter().map(Buffer::into_tensor).collect()
}

impl TypedBlocks {
    /// For a graph with one type of nodes and one of edges.
    pub(crate) fn into_plain(mut self) -> Blocks {
        Blocks {
            nodes: self.nodes.swap_remove(0),
            blocks: self.blocks.into_iter().flatten().collect(),
            seed_index: self.seed_index.and_then(|mut all| all.pop()),
        }
    }

    pub(crate) fn of<O: TensorId, I: TensorId>(
        hops: Hops<O, I>,
        ends: &[(usize, usize)],
    ) -> Result<Self> {
        let blocks = layers(ends, hops.edges, &hops.num_visited, Neighbors::of)?;
        Ok(Self {
            nodes: tensors(hops.nodes)?,
            blocks,
            seed_index: hops.seed_index.map(tensors).transpose()?,
        })
    }
}

impl TypedSubgraph {
    pub(crate) fn of<O: TensorId, I: TensorId>(mut hops: Hops<O, I>) -> Result<Self> {
        let mut batch = Self::nodes_of(&mut hops)?;
        for relation in 0..hops.edges[0].len() {
            let (ends, ids) = hops.take_edge_list(relation)?;
            batch.edge_index.push(ends.into_shaped(I::KIND, &[2, ids.len() as i64])?);
            batch.edge_ids.push(ids.into_tensor()?);
            let counts = hops.edges.iter().map(|hop| hop[relation].len() as i64);
            batch.num_sampled_edges.push(counts.collect());
            if hops.edges[0][relation].scales.is_some() {
                let mut scales = Buffer::default();
                hops.edges
                    .iter()
                    .flat_map(|hop| &hop[relation].scales)
                    .try_for_each(|it| scales.append(it))?;
                batch.edge_scale.get_or_insert_default().push(floats(scales)?);
            }
        }
        Ok(batch)
    }

    /// Takes the nodes out of `hops`. The result has no edges yet.
    pub(crate) fn nodes_of<O: TensorId, I: TensorId>(hops: &mut Hops<O, I>) -> Result<Self> {
        let nodes = tensors(std::mem::take(&mut hops.nodes))?;
        let seed_index = hops.seed_index.take().map(tensors).transpose()?;
        Ok(Self::around(nodes, seed_index, &hops.num_visited))
    }

    pub(crate) fn with_induced<O: TensorId, I: TensorId>(
        mut self,
        edges: Vec<Induced<O, I>>,
    ) -> Result<Self> {
        for Induced { ends, ids, count_by_hop } in edges {
            self.edge_index.push(ends.into_shaped(I::KIND, &[2, ids.len() as i64])?);
            self.edge_ids.push(ids.into_tensor()?);
            self.num_sampled_edges.push(count_by_hop.iter().map(|&count| count as i64).collect());
        }
        Ok(self)
    }

    /// For a graph with one type of nodes and one of edges.
    pub(crate) fn into_plain(mut self) -> Subgraph {
        Subgraph {
            nodes: self.nodes.swap_remove(0),
            edge_index: self.edge_index.swap_remove(0),
            edge_ids: self.edge_ids.swap_remove(0),
            num_sampled_nodes: self.num_sampled_nodes.swap_remove(0),
            num_sampled_edges: self.num_sampled_edges.swap_remove(0),
            edge_scale: self.edge_scale.and_then(|mut all| all.pop()),
            seed_index: self.seed_index.and_then(|mut all| all.pop()),
        }
    }

    /// With no edges yet. `num_visited` counts each type's nodes at the start and after each hop.
    pub(crate) fn around(
        nodes: Vec<Tensor>,
        seed_index: Option<Vec<Tensor>>,
        num_visited: &[Vec<usize>],
    ) -> Self {
        let added = |node_type: usize| {
            let mut before = 0;
            let step = |num_visited: &Vec<usize>| {
                num_visited[node_type] - std::mem::replace(&mut before, num_visited[node_type])
            };
            num_visited.iter().map(step).map(|count| count as i64).collect()
        };
        let num_sampled_nodes = (0..nodes.len()).map(added).collect();
        Self { nodes, num_sampled_nodes, seed_index, ..Self::default() }
    }
}
