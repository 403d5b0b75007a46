//! Neighbour sampling on a [`Graph`]: one hop, DGL's blocks and PyG's subgraphs.

use tch::Tensor;

use super::relation::View;
use super::{Graph, with_widths};
use crate::cpu::hops::{Frontier, Hops, Sampling};
use crate::cpu::id::Ids;
use crate::error::ensure;
use crate::memory::Buffer;
use crate::options::parse_fanouts;
use crate::state::no_such_attribute;
use crate::tensor::{Array, TensorId};
use crate::{Error, Result, SampleOptions, random};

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
}

/// A mini-batch in which each hop samples for every node met so far.
#[derive(Debug)]
#[non_exhaustive]
pub struct Blocks {
    /// The seeds as given, then the other nodes in the order they were met.
    pub nodes: Tensor,
    /// In the order that a model applies them: the outermost hop first.
    pub blocks: Vec<Block>,
}

/// [`Blocks`] of a typed graph.
#[derive(Debug)]
#[non_exhaustive]
pub struct TypedBlocks {
    /// For each node type.
    pub nodes: Vec<Tensor>,
    /// For each layer, outermost first, and each edge type.
    pub blocks: Vec<Vec<Block>>,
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
}

const BY_TYPE: &str = "give the seeds by node type";

/// The methods for plain graphs. A fanout of -1 takes every edge of positive weight, and
/// `fanouts[0]` is the hop next to the seeds. Each occurrence of a seed is sampled on its own.
impl Graph {
    /// Every in-edge of each seed, by ascending id.
    pub fn in_subgraph(&self, seeds: &Tensor) -> Result<Neighbors> {
        self.ensure_plain(BY_TYPE)?;
        Ok(self.typed_in_subgraph(&[Some(seeds)])?.swap_remove(0))
    }

    /// Up to `fanout` in-edges of each seed.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions, SampleOptions};
    /// let graph = Graph::from_edges(&ids(&[1, 2, 3]), &ids(&[0, 0, 1]), GraphOptions::new())?;
    /// let sample = graph.sample_neighbors(&ids(&[0, 1]), 1, &SampleOptions::new().labor(true))?;
    /// assert_eq!(sample.indptr, ids(&[0, 1, 2]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn sample_neighbors(
        &self,
        seeds: &Tensor,
        fanout: i64,
        options: &SampleOptions,
    ) -> Result<Neighbors> {
        self.ensure_plain(BY_TYPE)?;
        Ok(self.typed_sample_neighbors(&[Some(seeds)], &[fanout], options)?.swap_remove(0))
    }

    /// A block for each hop, in DGL's scheme.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions, SampleOptions};
    /// let graph = Graph::from_edges(&ids(&[1, 2, 3]), &ids(&[0, 0, 1]), GraphOptions::new())?;
    /// let batch = graph.sample_blocks(&ids(&[0]), &[5, 5], &SampleOptions::new())?;
    /// assert_eq!((batch.blocks[0].num_src, batch.blocks[0].num_dst), (4, 3));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn sample_blocks(
        &self,
        seeds: &Tensor,
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Blocks> {
        self.ensure_plain(BY_TYPE)?;
        let mut batch = self.typed_sample_blocks(&[Some(seeds)], &one_per_hop(fanouts), options)?;
        Ok(Blocks {
            nodes: batch.nodes.swap_remove(0),
            blocks: batch.blocks.into_iter().flatten().collect(),
        })
    }

    /// One edge list for all hops, in PyG's scheme.
    pub fn sample_subgraph(
        &self,
        seeds: &Tensor,
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Subgraph> {
        self.ensure_plain(BY_TYPE)?;
        let mut batch =
            self.typed_sample_subgraph(&[Some(seeds)], &one_per_hop(fanouts), options)?;
        Ok(Subgraph {
            nodes: batch.nodes.swap_remove(0),
            edge_index: batch.edge_index.swap_remove(0),
            edge_ids: batch.edge_ids.swap_remove(0),
            num_sampled_nodes: batch.num_sampled_nodes.swap_remove(0),
            num_sampled_edges: batch.num_sampled_edges.swap_remove(0),
        })
    }
}

fn one_per_hop(fanouts: &[i64]) -> Vec<Vec<i64>> {
    fanouts.iter().map(|&fanout| vec![fanout]).collect()
}

/// The same for typed graphs. `seeds` has an entry for each node type, and a hop has a fanout for
/// each edge type. An edge type that lacks the weight attribute is sampled uniformly.
impl Graph {
    /// For each edge type, every in-edge of each seed of its destination type.
    pub fn typed_in_subgraph(&self, seeds: &[Option<&Tensor>]) -> Result<Vec<Neighbors>> {
        let fanouts = vec![-1; self.relations.len()];
        // Nothing is drawn; the seed keeps the call from using up a key.
        with_widths!(self, self.one_hop(seeds, &fanouts, &SampleOptions::new().seed(0)))
    }

    /// For each edge type, a sample of the in-edges of each seed of its destination type.
    pub fn typed_sample_neighbors(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        with_widths!(self, self.one_hop(seeds, fanouts, options)).map_err(Error::index_as_invalid)
    }

    /// A block for each hop and edge type.
    pub fn typed_sample_blocks(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        with_widths!(self, self.blocks(seeds, fanouts, options))
    }

    /// An edge list for each edge type.
    pub fn typed_sample_subgraph(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        with_widths!(self, self.subgraph(seeds, fanouts, options))
    }

    fn one_hop<O: TensorId, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        let (arrays, fanouts, views) =
            (self.seeds(seeds)?, self.fanouts(fanouts)?, self.views(options)?);
        let seeds = self.checked_ids(&arrays)?;
        let sampling = self.sampling::<O, I>(&views, options)?;
        let sample = |(at, fanout): (usize, usize)| {
            let seeds = seeds[self.relations[at].destination];
            let (indptr, indices, edge_ids) =
                sampling.sample(0, at, seeds, fanout)?.into_tensors()?;
            Ok(Neighbors { indptr, indices, edge_ids })
        };
        fanouts.into_iter().enumerate().map(sample).collect()
    }

    fn blocks<O: TensorId, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        let Hops { nodes, met, edges } =
            self.hops::<O, I>(seeds, fanouts, options, Frontier::All)?;
        let mut blocks = Vec::new();
        for (hop, edges) in edges.into_iter().enumerate().rev() {
            let mut layer = Vec::new();
            for (taken, relation) in edges.into_iter().zip(&self.relations) {
                let (indptr, indices, edge_ids) = taken.into_tensors()?;
                let (num_src, num_dst) =
                    (met[hop + 1][relation.source], met[hop][relation.destination]);
                layer.push(Block {
                    indptr,
                    indices,
                    edge_ids,
                    num_src: num_src as i64,
                    num_dst: num_dst as i64,
                });
            }
            blocks.push(layer);
        }
        Ok(TypedBlocks {
            nodes: nodes.into_iter().map(Buffer::into_tensor).collect::<Result<_>>()?,
            blocks,
        })
    }

    fn subgraph<O: TensorId, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        let hops = self.hops::<O, I>(seeds, fanouts, options, Frontier::New)?;
        let mut batch = TypedSubgraph::default();
        for relation in 0..self.relations.len() {
            let (ends, ids) = hops.edge_list(relation)?;
            batch.edge_index.push(ends.into_shaped(I::KIND, &[2, ids.len() as i64])?);
            batch.edge_ids.push(ids.into_tensor()?);
            batch
                .num_sampled_edges
                .push(hops.edges.iter().map(|hop| hop[relation].ids.len() as i64).collect());
        }
        for (node_type, nodes) in hops.nodes.into_iter().enumerate() {
            let mut before = 0;
            let added = |met: &Vec<usize>| {
                (met[node_type] - std::mem::replace(&mut before, met[node_type])) as i64
            };
            batch.num_sampled_nodes.push(hops.met.iter().map(added).collect());
            batch.nodes.push(nodes.into_tensor()?);
        }
        Ok(batch)
    }

    fn hops<O: TensorId, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
        frontier: Frontier,
    ) -> Result<Hops<O, I>> {
        ensure!(!fanouts.is_empty(), "fanouts is empty; give one for each hop");
        let fanouts: Vec<_> = fanouts.iter().map(|hop| self.fanouts(hop)).collect::<Result<_>>()?;
        let (arrays, views) = (self.seeds(seeds)?, self.views(options)?);
        let seeds = self.checked_ids(&arrays).map_err(Error::index_as_invalid)?;
        let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
        self.sampling(&views, options)?.hops(seeds, &fanouts, frontier)
    }

    fn seeds<'a>(&self, seeds: &[Option<&'a Tensor>]) -> Result<Vec<Option<Array<'a>>>> {
        let (given, types) = (seeds.len(), self.nodes.len());
        ensure!(given == types, "seeds has {given} entries, but there are {types} node types");
        seeds
            .iter()
            .map(|seeds| seeds.map(|seeds| Array::vector("seeds", seeds)).transpose())
            .collect()
    }

    fn checked_ids<'a>(&self, seeds: &'a [Option<Array<'_>>]) -> Result<Vec<Ids<'a>>> {
        let check = |(seeds, nodes): (&'a Option<Array<'_>>, &super::NodeSet)| {
            let ids = seeds.as_ref().map_or(Ok(Ids::I64(&[])), Array::ids)?;
            ids.ensure_below("seeds", nodes.count, "nodes").map_err(|error| match self.typed {
                true => error.within(format!("node type '{}'", nodes.name)),
                false => error,
            })?;
            Ok(ids)
        };
        seeds.iter().zip(&self.nodes).map(check).collect()
    }

    fn fanouts(&self, fanouts: &[i64]) -> Result<Vec<usize>> {
        let (given, types) = (fanouts.len(), self.relations.len());
        ensure!(given == types, "a hop has {given} fanouts, but there are {types} edge types");
        parse_fanouts(fanouts)
    }

    /// Fails unless some edge type has the attribute.
    pub(super) fn ensure_edge_attribute(&self, name: Option<&str>) -> Result<()> {
        let known = || self.relations.iter().flat_map(|relation| relation.attributes.keys());
        match name {
            Some(name) if !known().any(|known| known == name) => {
                Err(no_such_attribute(name, "edge", known()))
            }
            _ => Ok(()),
        }
    }

    fn views(&self, options: &SampleOptions) -> Result<Vec<View<'_>>> {
        let weight = options.weight.as_deref();
        self.ensure_edge_attribute(weight)?;
        self.relations.iter().map(|relation| relation.view(weight)).collect()
    }

    fn sampling<'a, O: TensorId, I: TensorId>(
        &self,
        views: &'a [View<'_>],
        options: &SampleOptions,
    ) -> Result<Sampling<'a, O, I>> {
        Ok(Sampling {
            relations: views.iter().map(View::in_edges).collect::<Result<_>>()?,
            num_nodes: self.nodes.iter().map(|nodes| nodes.count).collect(),
            replace: options.replace,
            labor: options.labor,
            key: random::next_key(options.seed),
        })
    }
}
