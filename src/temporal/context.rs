//! A fixed number of distinct nodes around each seed: a transformer's input.

use tch::Tensor;

use crate::cpu::context::Contexts;
use crate::graph::growth::{GrowingGraph, Snapshot};
use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::TensorId;

/// How far the search for a [`Context`] goes.
#[derive(Clone, Debug)]
pub struct ContextOptions {
    pub(crate) budget: i64,
    pub(crate) hops: Option<i64>,
    pub(crate) fanouts: Option<Vec<i64>>,
    pub(crate) first: Vec<usize>,
}

impl ContextOptions {
    /// Up to `budget` nodes, the seed included, however far away.
    pub fn new(budget: i64) -> Self {
        Self { budget, hops: None, fanouts: None, first: Vec::new() }
    }

    /// No node is more than so many edges from its seed.
    pub fn hops(self, hops: i64) -> Self {
        Self { hops: Some(hops), ..self }
    }

    /// For each edge type, the most edges to take from one node, or -1 for all.
    pub fn fanouts(self, fanouts: &[i64]) -> Self {
        Self { fanouts: Some(fanouts.to_vec()), ..self }
    }

    /// The edge types that are followed from a node as soon as it is met, before any other.
    pub fn first(self, edge_types: &[usize]) -> Self {
        Self { first: edge_types.to_vec(), ..self }
    }
}

/// Each tensor has a row for each seed, with the seed first and the others by hop, padded with -1.
#[derive(Debug)]
#[non_exhaustive]
pub struct Context {
    /// Distinct nodes.
    pub nodes: Tensor,
    /// Their types.
    pub node_types: Tensor,
    /// How many edges lie on the path from the seed.
    pub hops: Tensor,
    /// The position in the row of the node before it on that path. The seed has -1, as in the next
    /// two.
    pub parents: Tensor,
    /// The edge from that parent.
    pub edge_ids: Tensor,
    /// The type of that edge.
    pub edge_types: Tensor,
}

impl Graph {
    /// A breadth-first search from each seed. `seeds` has an entry for each node type, and the rows
    /// run through those in turn. Of the `options`, the time, the direction and the seed apply.
    ///
    /// ```
    /// use graphbolt::{ContextOptions, Graph, GraphOptions, SampleOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let graph = Graph::from_edges(&ids(&[1, 2]), &ids(&[0, 1]), GraphOptions::new())?;
    /// let seeds = [Some(&ids(&[0]))];
    /// let context = graph.sample_context(&seeds, &ContextOptions::new(4), &SampleOptions::new())?;
    /// assert_eq!(context.parents.get(0), ids(&[-1, 0, 1, -1]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn sample_context(
        &self,
        seeds: &[Option<&Tensor>],
        limits: &ContextOptions,
        options: &SampleOptions,
    ) -> Result<Context> {
        context(self.snapshot(), seeds, limits, options)
    }
}

impl GrowingGraph {
    /// See [`Graph::sample_context`].
    pub fn sample_context(
        &self,
        seeds: &[Option<&Tensor>],
        limits: &ContextOptions,
        options: &SampleOptions,
    ) -> Result<Context> {
        self.sample(options, |graph| context(graph, seeds, limits, options))
    }
}

fn context(
    snapshot: Snapshot<'_>,
    seeds: &[Option<&Tensor>],
    limits: &ContextOptions,
    options: &SampleOptions,
) -> Result<Context> {
    let (graph, ContextOptions { budget, hops, fanouts, first }) = (snapshot.graph, limits);
    super::ensure_uniform("a context", options)?;
    ensure!(
        !options.replace && !options.goes_by_edge_time(),
        "a context takes no replace or hop_time"
    );
    ensure!(*budget > 0, "budget must be 1 or more, since it counts the seed, not {budget}");
    if let Some(hops @ ..0) = hops {
        return Err(error!("hops must be 0 or more, not {hops}"));
    }
    let mut relations = match fanouts {
        Some(fanouts) => Vec::from_iter(graph.fanouts(fanouts)?.into_iter().map(|it| (it, false))),
        None => vec![(usize::MAX, false); graph.relations.len()],
    };
    for &edge_type in first {
        graph.relation(edge_type)?;
        relations[edge_type].1 = true;
    }
    graph.ensure_on_cpu("sample_context", seeds.iter().flatten().copied())?;
    let request = snapshot.request(seeds, options)?;
    let relations = Vec::from_iter(request.followed.iter().map(|it| relations[it.edge_type]));
    let limits = (*budget as usize, hops.map_or(usize::MAX, |hops| hops as usize));
    with_widths!(graph, on_cpu(&request, limits, &relations)).map_err(Error::index_as_invalid)
}

fn on_cpu<O: TensorId, I: TensorId>(
    request: &Request<'_>,
    (budget, hops): (usize, usize),
    relations: &[(usize, bool)],
) -> Result<Context> {
    let ([nodes, node_types, hops, parents, mut edge_types], edge_ids) = request
        .on_cpu::<O, I, _>(|sampling, seeds| {
            Contexts { sampling, budget, hops, relations }.around(&super::with_types(&seeds)?)
        })?;
    if relations.len() > request.graph.relations.len() {
        let own = |it: &mut I| {
            *it = request.followed.get(it.index()).map_or(*it, |it| I::of(it.edge_type))
        };
        edge_types.iter_mut().for_each(own);
    }
    let shape = [request.num_seeds()? as i64, budget as i64];
    let shaped = |ids: Buffer<I>| ids.into_shaped(I::KIND, &shape);
    Ok(Context {
        nodes: shaped(nodes)?,
        node_types: shaped(node_types)?,
        hops: shaped(hops)?,
        parents: shaped(parents)?,
        edge_ids: edge_ids.into_shaped(O::KIND, &shape)?,
        edge_types: shaped(edge_types)?,
    })
}
