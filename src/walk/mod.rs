//! Random walks along out-edges: plain, along a metapath, node2vec's and PinSAGE's.

mod cpu;
mod gpu;
pub(crate) mod options;
pub(crate) mod pack;
pub(crate) mod pinsage;
pub(crate) mod results;
pub(crate) mod temporal;

use tch::Tensor;

use crate::cpu::walk::{self, Termination};
use crate::cuda::{self, Gpu};
use crate::graph::growth::{GrowingGraph, Snapshot};
use crate::graph::{Graph, with_widths};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};
use crate::runtime::{parallel, random, torch};
use crate::walk::options::WalkOptions;
use crate::walk::results::Walks;

/// What a walker is made from: step `i` follows the edge type `cycle[i % cycle.len()]`.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub(crate) cycle: &'a [usize],
    pub(crate) length: usize,
    pub(crate) termination: Termination<'a>,
    pub(crate) options: &'a WalkOptions,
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
        self.snapshot().random_walk(starts, length, options)
    }

    /// A walk from each of `starts` whose step `i` follows an edge of type `metapath[i]`.
    pub fn metapath_walk(
        &self,
        starts: &Tensor,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.snapshot().metapath_walk(starts, metapath, options)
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
                "metapath[{step}] = '{name}' starts from node type '{from}', but the step before \
                 ends on '{here}'"
            );
            at = edges.destination;
        }
        Ok(())
    }

    /// A copy of `starts`, checked to be sources of `edge_type`.
    pub(crate) fn starts<I: Id>(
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
}

impl GrowingGraph {
    /// See [`Graph::random_walk`]. Only a walk by time needs no [`Self::graph`].
    pub fn random_walk(
        &self,
        starts: &Tensor,
        length: i64,
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.walk(options, |graph| graph.random_walk(starts, length, options))
    }

    /// See [`Graph::metapath_walk`].
    pub fn metapath_walk(
        &self,
        starts: &Tensor,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.walk(options, |graph| graph.metapath_walk(starts, metapath, options))
    }

    fn walk(
        &self,
        options: &WalkOptions,
        call: impl FnOnce(Snapshot<'_>) -> Result<Walks>,
    ) -> Result<Walks> {
        match options.for_steps() {
            Some(steps) => self.sample(&steps, call),
            None => call(self.graph()?.snapshot()),
        }
    }
}

impl Graph {
    /// The checked route of walks of one `length`.
    pub(crate) fn plain_route<'a>(
        &self,
        starts: &Tensor,
        length: i64,
        options: &'a WalkOptions,
    ) -> Result<Route<'a>> {
        self.ensure_plain("walks on it need a metapath, and cannot take p or q")?;
        ensure!(length >= 0, "the length of a walk must be 0 or more, not {length}");
        self.route(starts, &[0], length as usize, options)
    }

    /// The checked route of walks along `metapath`.
    pub(crate) fn metapath_route<'a>(
        &self,
        starts: &Tensor,
        metapath: &'a [usize],
        options: &'a WalkOptions,
    ) -> Result<Route<'a>> {
        self.ensure_connected(metapath)?;
        if (options.p, options.q) != (1.0, 1.0) {
            return self.plain_route(starts, metapath.len() as i64, options);
        }
        self.route(starts, metapath, metapath.len(), options)
    }

    fn route<'a>(
        &self,
        starts: &Tensor,
        cycle: &'a [usize],
        length: usize,
        options: &'a WalkOptions,
    ) -> Result<Route<'a>> {
        let (graph, p, q) = (self, options.p, options.q);
        ensure!(
            options.times.is_none() || options.time.is_some(),
            "times needs time, the name of the attribute that holds the times"
        );
        for (name, value) in [("p", p), ("q", q)] {
            ensure!(
                value > 0.0 && value.is_finite(),
                "{name} must be positive and finite, not {value}"
            );
        }
        graph.ensure_edge_attribute(options.weight.as_deref())?;
        let route = Route { cycle, length, termination: options.termination(length)?, options };
        ArgumentInfo::ids("starts", starts)?;
        let chance = options.restart_prob;
        ensure!((0.0..=1.0).contains(&chance), "restart_prob must be from 0 to 1, not {chance}");
        if chance > 0.0 {
            graph.ensure_on_cpu("a walk with restart_prob", [starts])?;
            let home = graph.relations[cycle[0]].source;
            ensure!(
                cycle.iter().any(|&edge_type| graph.relations[edge_type].destination == home),
                "restart_prob needs a metapath that comes back to node type '{}'",
                graph.nodes[home].name
            );
        }
        if options.time.is_some() {
            ensure!((p, q) == (1.0, 1.0), "a walk by time cannot take p or q");
            graph.ensure_on_cpu("a walk by time", [starts])?;
        }
        Ok(route)
    }
}

impl Route<'_> {
    /// The node type of each column of the walks.
    fn node_types<I: TensorId>(&self, graph: &Graph) -> Result<Tensor> {
        let (cycle, mut types) = (self.cycle, Buffer::<I>::new(self.length.saturating_add(1))?);
        let ends = cycle.iter().cycle().map(|&edge_type| graph.relations[edge_type].destination);
        let mut ends = std::iter::once(graph.relations[cycle[0]].source).chain(ends);
        parallel::in_pieces(0..types.len(), |piece| {
            types[piece].iter_mut().zip(&mut ends).for_each(|(out, end)| *out = I::of(end));
            Ok(())
        })?;
        types.into_tensor()
    }

    /// The walks that have these nodes and edge ids, one walk after the other.
    pub(crate) fn walks<O: TensorId, I: TensorId>(
        &self,
        graph: &Graph,
        (nodes, edge_ids): (Buffer<I>, Buffer<O>),
    ) -> Result<Walks> {
        let node_types = self.node_types::<I>(graph)?;
        let (rows, columns) = ((nodes.len() / (self.length + 1)) as i64, self.length as i64);
        Ok(Walks {
            nodes: nodes.into_shaped(I::KIND, &[rows, columns + 1])?,
            edge_ids: edge_ids.into_shaped(O::KIND, &[rows, columns])?,
            node_types,
        })
    }
}

impl Snapshot<'_> {
    fn random_walk(self, starts: &Tensor, length: i64, options: &WalkOptions) -> Result<Walks> {
        let route = self.graph.plain_route(starts, length, options)?;
        with_widths!(self.graph, self.traces(starts, &route))
    }

    fn metapath_walk(
        self,
        starts: &Tensor,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Walks> {
        let route = self.graph.metapath_route(starts, metapath, options)?;
        with_widths!(self.graph, self.traces(starts, &route))
    }

    fn traces<O: TensorId, I: TensorId>(self, starts: &Tensor, route: &Route<'_>) -> Result<Walks> {
        let (graph, Route { cycle, options, .. }) = (self.graph, *route);
        if options.time.is_none() && graph.is_for_gpu([starts]) {
            let walk = |gpu: &Gpu, walker: &cuda::walk::Walker<'_>| {
                walker.traces(gpu, starts, (O::KIND, I::KIND))
            };
            let (nodes, edge_ids) =
                graph.with_gpu_walker(("starts", starts), route, options.seed, walk)?;
            let node_types = torch::moved_beside(&route.node_types::<I>(graph)?, &nodes, true)?;
            return Ok(Walks { nodes, edge_ids, node_types });
        }
        let traces = match options.for_steps() {
            Some(steps) => temporal::traces::<O, I>(self, starts, route, &steps)?,
            None => {
                let starts = graph.starts::<I>("starts", starts, cycle[0])?;
                graph.with_walker(route, |walker| {
                    walk::traces(walker, &starts, random::next_key(options.seed))
                })?
            }
        };
        route.walks(graph, traces)
    }
}
