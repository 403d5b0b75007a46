//! Neighbour sampling on a [`Graph`]: one hop, DGL's blocks and PyG's subgraphs.

pub(crate) mod cpu;
pub(crate) mod gpu;
pub(crate) mod nodeflow;
pub(crate) mod options;
pub(crate) mod request;
pub(crate) mod results;
pub(crate) mod seed_times;

use tch::Tensor;

use crate::graph::growth::{GrowingGraph, Snapshot};
use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::neighbor::results::{Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph};
use crate::runtime::error::{Error, Result, ensure};

pub(crate) const BY_TYPE: &str = "give the seeds by node type";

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
        Ok(self.typed_sample_blocks(&[Some(seeds)], &one_per_hop(fanouts), options)?.into_plain())
    }

    /// One edge list for all hops, in PyG's scheme.
    pub fn sample_subgraph(
        &self,
        seeds: &Tensor,
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Subgraph> {
        self.ensure_plain(BY_TYPE)?;
        Ok(self.typed_sample_subgraph(&[Some(seeds)], &one_per_hop(fanouts), options)?.into_plain())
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
        self.snapshot().one_hop(seeds, &fanouts, &SampleOptions::new().seed(0))
    }

    /// For each edge type, a sample of the in-edges of each seed of its destination type.
    pub fn typed_sample_neighbors(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        self.snapshot().neighbors(seeds, fanouts, options)
    }

    /// A block for each hop and edge type.
    pub fn typed_sample_blocks(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        self.snapshot().blocks(seeds, fanouts, options)
    }

    /// An edge list for each edge type.
    pub fn typed_sample_subgraph(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        self.snapshot().subgraph(seeds, fanouts, options)
    }

    pub(crate) fn hop_fanouts(&self, fanouts: &[Vec<i64>]) -> Result<Vec<Vec<usize>>> {
        ensure!(!fanouts.is_empty(), "fanouts is empty; give one for each hop");
        fanouts.iter().map(|hop| self.fanouts(hop)).collect()
    }
}

impl GrowingGraph {
    /// See [`Graph::typed_sample_neighbors`].
    pub fn sample_neighbors(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        self.sample(options, |graph| graph.neighbors(seeds, fanouts, options))
    }

    /// See [`Graph::typed_sample_blocks`].
    pub fn sample_blocks(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        self.sample(options, |graph| graph.blocks(seeds, fanouts, options))
    }

    /// See [`Graph::typed_sample_subgraph`].
    pub fn sample_subgraph(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        self.sample(options, |graph| graph.subgraph(seeds, fanouts, options))
    }

    /// Lends `call` the graph in a form that `options` can sample.
    pub(crate) fn sample<T>(
        &self,
        options: &SampleOptions,
        call: impl FnOnce(Snapshot<'_>) -> Result<T>,
    ) -> Result<T> {
        if !options.draws_by_rank() {
            return call(self.graph()?.snapshot());
        }
        let time = options.time.as_ref().map(|time| time.attribute.as_str());
        self.with_snapshot(options.direction, time, call)
    }
}

type Seeds<'a> = &'a [Option<&'a Tensor>];

impl<'a> Snapshot<'a> {
    fn neighbors(
        self,
        seeds: Seeds<'a>,
        fanouts: &[i64],
        options: &'a SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        self.one_hop(seeds, fanouts, options).map_err(Error::index_as_invalid)
    }

    fn blocks(
        self,
        seeds: Seeds<'a>,
        fanouts: &[Vec<i64>],
        options: &'a SampleOptions,
    ) -> Result<TypedBlocks> {
        ensure!(!options.induced, "induced is for subgraphs: blocks have only the edges drawn");
        let (fanouts, request) = self.hop_request(seeds, fanouts, options)?;
        if request.is_for_gpu() {
            return request.blocks_on_gpu(&fanouts);
        }
        with_widths!(self.graph, request.blocks(&fanouts))
    }

    fn subgraph(
        self,
        seeds: Seeds<'a>,
        fanouts: &[Vec<i64>],
        options: &'a SampleOptions,
    ) -> Result<TypedSubgraph> {
        if options.induced {
            ensure!(
                !options.goes_by_edge_time(),
                "induced needs one copy of each node, and hop_time='edge' makes one for each edge; \
                 leave out one of the two"
            );
            self.graph.ensure_on_cpu("induced sampling", seeds.iter().flatten().copied())?;
        }
        let (fanouts, request) = self.hop_request(seeds, fanouts, options)?;
        if request.is_for_gpu() {
            return request.subgraph_on_gpu(&fanouts);
        }
        with_widths!(self.graph, request.subgraph(&fanouts))
    }

    fn one_hop(
        self,
        seeds: Seeds<'a>,
        fanouts: &[i64],
        options: &'a SampleOptions,
    ) -> Result<Vec<Neighbors>> {
        ensure!(!options.induced, "induced is for subgraphs: one hop has only the edges drawn");
        let (fanouts, request) = (self.graph.fanouts(fanouts)?, self.request(seeds, options)?);
        let fanouts = request.fanouts(fanouts);
        if request.is_for_gpu() {
            return request.neighbors_on_gpu(&fanouts);
        }
        with_widths!(self.graph, request.neighbors(&fanouts))
    }

    /// The request, and each hop's fanout for each of its relations.
    fn hop_request(
        self,
        seeds: Seeds<'a>,
        fanouts: &[Vec<i64>],
        options: &'a SampleOptions,
    ) -> Result<(Vec<Vec<usize>>, Request<'a>)> {
        if options.goes_by_edge_time() {
            self.graph.ensure_on_cpu("hop_time='edge'", seeds.iter().flatten().copied())?;
        }
        let (fanouts, request) = (self.graph.hop_fanouts(fanouts)?, self.request(seeds, options)?);
        Ok((fanouts.into_iter().map(|hop| request.fanouts(hop)).collect(), request))
    }
}
