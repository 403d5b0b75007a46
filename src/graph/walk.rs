//! Metapath and node2vec walks.

use bytemuck::Pod;
use tch::Tensor;

use super::relation::Relation;
use super::{Graph, with_widths};
use crate::cpu::id::Id;
use crate::cpu::walk::node2vec::Node2Vec;
use crate::cpu::walk::{self, Edges, Metapath, Termination, Walker};
use crate::cuda::{self, Gpu, on_host};
use crate::error::ensure;
use crate::memory::{self, Buffer};
use crate::tensor::{Array, Described, TensorId};
use crate::{Error, Result, parallel, random, torch};

/// How walks choose their steps. The default is uniformly, to the full length or a dead end.
#[derive(Clone, Debug)]
pub struct WalkOptions {
    pub(crate) weight: Option<String>,
    pub(crate) termination_prob: Option<f64>,
    pub(crate) stepwise: Option<Vec<f64>>,
    pub(crate) p: f64,
    pub(crate) q: f64,
    pub(crate) seed: Option<u64>,
}

impl Default for WalkOptions {
    fn default() -> Self {
        Self { weight: None, termination_prob: None, stepwise: None, p: 1.0, q: 1.0, seed: None }
    }
}

impl WalkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the edge attribute of weights. An edge type that lacks it is walked uniformly.
    pub fn weight(self, name: impl Into<String>) -> Self {
        Self { weight: Some(name.into()), ..self }
    }

    /// The chance, in [0, 1), that a walk ends before each step, the first included.
    pub fn termination_prob(self, chance: f64) -> Self {
        Self { termination_prob: Some(chance), ..self }
    }

    /// That chance for each step, in [0, 1].
    pub fn stepwise_termination_prob(self, chances: Vec<f64>) -> Self {
        Self { stepwise: Some(chances), ..self }
    }

    /// Biases the walk as node2vec does. Having come from `t`, a step back to `t` weighs `1 / p`,
    /// one to a node with an edge to `t` weighs 1, and any other `1 / q`.
    pub fn node2vec(self, p: f64, q: f64) -> Self {
        Self { p, q, ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    fn termination(&self, length: usize) -> Result<Termination<'_>> {
        let Some(chances) = &self.stepwise else {
            let chance = self.termination_prob.unwrap_or(0.0);
            ensure!(
                (0.0..1.0).contains(&chance),
                "termination_prob must be at least 0 and below 1, not {chance}"
            );
            return Ok(Termination::Constant(chance));
        };
        ensure!(
            self.termination_prob.is_none(),
            "give a constant termination_prob or a stepwise one, not both"
        );
        ensure!(
            chances.len() == length,
            "termination_prob has {} values, but there are {length} steps",
            chances.len()
        );
        for (step, chance) in chances.iter().enumerate() {
            ensure!(
                (0.0..=1.0).contains(chance),
                "termination_prob[{step}] must be from 0 to 1, not {chance}"
            );
        }
        Ok(Termination::Stepwise(chances))
    }
}

/// A walk for each start. One that ends early is padded with -1.
#[derive(Debug)]
#[non_exhaustive]
pub struct Walks {
    /// A row for each walk: its start, then the node after each step.
    pub nodes: Tensor,
    /// A row for each walk: the edge of each step.
    pub edge_ids: Tensor,
    /// The node type of each column of `nodes`.
    pub node_types: Tensor,
}

/// What a walker is made from: step `i` follows the edge type `cycle[i % cycle.len()]`.
pub(super) struct Route<'a> {
    pub(super) cycle: &'a [usize],
    pub(super) length: usize,
    pub(super) termination: Termination<'a>,
    pub(super) options: &'a WalkOptions,
}

impl Graph {
    /// A walk of `length` steps along out-edges from each of `starts`, on a graph of one type.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, WalkOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let graph = Graph::from_edges(&ids(&[0, 1]), &ids(&[1, 2]), GraphOptions::new())?;
    /// let walks = graph.random_walk(&ids(&[0]), 3, &WalkOptions::new().node2vec(0.5, 2.0))?;
    /// assert_eq!(walks.nodes.get(0), ids(&[0, 1, 2, -1]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn random_walk(
        &self,
        starts: &Tensor,
        length: i64,
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.ensure_plain("walks on it need a metapath, and cannot take p or q")?;
        ensure!(length >= 0, "the length of a walk must be 0 or more, not {length}");
        self.walks(starts, &[0], length as usize, options)
    }

    /// A walk from each of `starts` whose step `i` follows an edge of type `metapath[i]`.
    pub fn metapath_walk(
        &self,
        starts: &Tensor,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.ensure_connected(metapath)?;
        if (options.p, options.q) != (1.0, 1.0) {
            return self.random_walk(starts, metapath.len() as i64, options);
        }
        self.walks(starts, metapath, metapath.len(), options)
    }

    pub(super) fn ensure_connected(&self, metapath: &[usize]) -> Result<()> {
        ensure!(!metapath.is_empty(), "metapath is empty; give an edge type for each step");
        let mut at =
            self.relation(metapath[0]).map_err(|error| error.within("metapath[0]"))?.source;
        for (step, &edge_type) in metapath.iter().enumerate() {
            let edges = self
                .relation(edge_type)
                .map_err(|error| error.within(format!("metapath[{step}]")))?;
            let (name, from, here) =
                (&edges.name, &self.nodes[edges.source].name, &self.nodes[at].name);
            ensure!(
                edges.source == at,
                "metapath[{step}] = '{name}' starts from node type '{from}', but the step before ends on '{here}'"
            );
            at = edges.destination;
        }
        Ok(())
    }

    /// A copy of `starts`, checked to be sources of `edge_type`.
    pub(super) fn starts<I: Id>(
        &self,
        name: &str,
        starts: &Tensor,
        edge_type: usize,
    ) -> Result<Buffer<I>> {
        let array = Array::vector(name, starts)?;
        let count = self.relations[edge_type].num_sources;
        array.ids()?.ensure_below(name, count, "nodes").map_err(Error::index_as_invalid)?;
        array.ids()?.convert()
    }

    fn walks(
        &self,
        starts: &Tensor,
        cycle: &[usize],
        length: usize,
        options: &WalkOptions,
    ) -> Result<Walks> {
        let WalkOptions { p, q, .. } = *options;
        for (name, value) in [("p", p), ("q", q)] {
            ensure!(
                value > 0.0 && value.is_finite(),
                "{name} must be positive and finite, not {value}"
            );
        }
        self.ensure_edge_attribute(options.weight.as_deref())?;
        let route = Route { cycle, length, termination: options.termination(length)?, options };
        Described::ids("starts", starts)?;
        with_widths!(self, self.traces(starts, &route))
    }

    fn traces<O: TensorId, I: TensorId>(
        &self,
        starts: &Tensor,
        route: &Route<'_>,
    ) -> Result<Walks> {
        let Route { cycle, length, options, .. } = *route;
        let mut types = Buffer::<I>::new(length.saturating_add(1))?;
        let ends = cycle.iter().cycle().map(|&edge_type| self.relations[edge_type].destination);
        let mut ends = std::iter::once(self.relations[cycle[0]].source).chain(ends);
        parallel::in_pieces(0..types.len(), |piece| {
            types[piece].iter_mut().zip(&mut ends).for_each(|(out, end)| *out = I::of(end));
            Ok(())
        })?;
        let node_types = types.into_tensor()?;

        if self.is_for_gpu([starts]) {
            let walk = |gpu: &Gpu, walker: &cuda::walk::Walker<'_>| {
                walker.traces(gpu, starts, (O::KIND, I::KIND))
            };
            let (nodes, edge_ids) =
                self.with_gpu_walker(("starts", starts), route, options.seed, walk)?;
            let node_types = torch::moved_beside(&node_types, &nodes, true)?;
            return Ok(Walks { nodes, edge_ids, node_types });
        }
        let starts = self.starts::<I>("starts", starts, cycle[0])?;
        let (nodes, edge_ids) = self.with_walker(route, |walker| {
            walk::traces::<O, I>(walker, &starts, random::next_key(options.seed))
        })?;
        let (rows, columns) = (starts.len() as i64, length as i64);
        Ok(Walks {
            nodes: nodes.into_shaped(I::KIND, &[rows, columns + 1])?,
            edge_ids: edge_ids.into_shaped(O::KIND, &[rows, columns])?,
            node_types,
        })
    }

    /// As [`Self::with_walker`], on the GPU of `starts`.
    pub(super) fn with_gpu_walker<T>(
        &self,
        starts: (&str, &Tensor),
        route: &Route<'_>,
        seed: Option<u64>,
        run: impl FnOnce(&Gpu, &cuda::walk::Walker<'_>) -> Result<T>,
    ) -> Result<T> {
        let Route { cycle, length, termination, options } = *route;
        let walk = |gpu: &Gpu| {
            let step = |&edge_type: &usize| {
                let edges = &self.relations[edge_type];
                Ok((edges.out_edges_for_gpu()?, edges.weights_for_gpu(options.weight.as_deref())?))
            };
            let most_parallel = match (options.p, options.q) {
                (1.0, 1.0) => 0,
                _ => self.relations[0].census_for_gpu()?.most_parallel,
            };
            let walker = cuda::walk::Walker {
                cycle: cycle.iter().map(step).collect::<Result<_>>()?,
                num_starts: self.relations[cycle[0]].num_sources,
                length,
                termination,
                bias: (options.p, options.q, most_parallel),
                key: random::next_key(seed),
            };
            run(gpu, &walker)
        };
        let explain = || self.starts::<i64>(starts.0, &on_host(starts.1)?, cycle[0]).map(drop);
        Gpu::run(starts, &[("the graph", self.indices())], walk, explain)
    }

    /// Builds the indexes that `route` needs, and lends a walker on them.
    pub(super) fn with_walker<T>(
        &self,
        route: &Route<'_>,
        run: impl FnOnce(&dyn Walker) -> Result<T>,
    ) -> Result<T> {
        if self.is_huge() {
            self.with_walker_of::<i64, T>(route, run)
        } else {
            self.with_walker_of::<i32, T>(route, run)
        }
    }

    fn with_walker_of<W: Id, T>(
        &self,
        route: &Route<'_>,
        run: impl FnOnce(&dyn Walker) -> Result<T>,
    ) -> Result<T>
    where
        [W; 2]: Pod,
    {
        let Route { cycle, length, termination, options } = *route;
        let (weight, p, q) = (options.weight.as_deref(), options.p, options.q);
        let index = |(edge_type, relation): (usize, &Relation)| {
            if !cycle.contains(&edge_type) {
                return Ok(None);
            }
            let edges = relation.out_edges::<W>()?;
            relation.slots(edges.rows(), weight).map(|slots| Some((edges, slots)))
        };
        let indexes: Vec<_> =
            self.relations.iter().enumerate().map(index).collect::<Result<_>>()?;
        let step = |&edge_type: &usize| {
            let (edges, slots) = indexes[edge_type].as_ref().expect("the cycle has this type");
            Edges { rows: edges.rows(), slots: slots.as_ref().map(|slots| &slots[..]) }
        };
        if (p, q) == (1.0, 1.0) {
            let cycle = memory::collect(cycle.iter().map(step))?;
            return run(&Metapath { cycle, length, termination });
        }
        let (relation, edges) = (&self.relations[0], step(&0));
        let weights = relation.out_weights(weight)?;
        let weights = weights.as_ref().map(|weights| &weights[..]);
        let pairs = &*relation.pairs(edges.rows)?;
        run(&Node2Vec { edges, weights, pairs, length, termination, p, q })
    }
}
