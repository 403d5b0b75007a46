//! Neighbour sampling on a [`Graph`]: one hop, DGL's blocks and PyG's subgraphs.

use tch::Tensor;

use super::{Block, Blocks, Graph, Neighbors, Subgraph, TypedBlocks, TypedSubgraph, with_widths};
use crate::cpu::hops::{Frontier, Hops};
use crate::cpu::id::{self, Ids};
use crate::error::ensure;
use crate::memory::Buffer;
use crate::tensor::TensorId;
use crate::{Error, Result, SampleOptions};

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
            seed_index: batch.seed_index.and_then(|mut all| all.pop()),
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
            seed_index: batch.seed_index.and_then(|mut all| all.pop()),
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
        let (fanouts, request) = (self.fanouts(fanouts)?, self.request(seeds, options)?);
        request.on_cpu::<O, I, _>(|sampling, seeds| {
            let sample = |(at, fanout): (usize, usize)| {
                let node_type = self.relations[at].destination;
                let first: usize = seeds[..node_type].iter().map(|seeds| seeds.len()).sum();
                let count = request.timed(at).map_or(0, |_| seeds[node_type].len());
                let owners = id::tabulate(count, |row| (first + row) as i64)?;
                let rows = (seeds[node_type], Ids::I64(&owners));
                let (indptr, indices, edge_ids) =
                    sampling.sample(0, at, rows, fanout)?.into_tensors()?;
                Ok(Neighbors { indptr, indices, edge_ids })
            };
            fanouts.into_iter().enumerate().map(sample).collect()
        })
    }

    fn blocks<O: TensorId, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        let Hops { nodes, seed_index, met, edges } =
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
            nodes: tensors(nodes)?,
            blocks,
            seed_index: seed_index.map(tensors).transpose()?,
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
        batch.seed_index = hops.seed_index.map(tensors).transpose()?;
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
        let hops = self.request(seeds, options)?.on_cpu(|sampling, seeds| {
            let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
            sampling.hops(seeds, &fanouts, frontier)
        });
        hops.map_err(Error::index_as_invalid)
    }
}

fn tensors<I: TensorId>(buffers: Vec<Buffer<I>>) -> Result<Vec<Tensor>> {
    buffers.into_iter().map(Buffer::into_tensor).collect()
}
