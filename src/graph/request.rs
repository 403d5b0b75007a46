//! The arguments of one sampling call, checked, with the indexes that they call for.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::Graph;
use super::relation::Relation;
use super::time_keys::{self, Doubt, settle};
use super::timeline::Timeline;
use crate::error::{ensure, error};
use crate::options::{TimeOptions, Window, parse_fanouts};
use crate::select::{index_select, select_valid};
use crate::state::no_such_attribute;
use crate::tensor::{self, Described, Shared};
use crate::{Error, Result, SampleOptions, cuda, ids, torch};

pub(super) struct Request<'a> {
    pub(super) graph: &'a Graph,
    pub(super) seeds: &'a [Option<&'a Tensor>],
    pub(super) options: &'a SampleOptions,
    /// For each relation, or for none.
    pub(super) timed: Vec<Option<Timed>>,
}

/// A relation that has times.
pub(super) struct Timed {
    pub(super) timeline: Arc<Timeline>,
    sorted: Option<Arc<Relation>>,
    /// See [`time_keys::bounds`]. The seeds are counted through their types.
    pub(super) bounds: Tensor,
    pub(super) doubts: Vec<Doubt>,
}

impl Graph {
    pub(super) fn request<'a>(
        &'a self,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        let (given, types) = (seeds.len(), self.nodes.len());
        ensure!(given == types, "seeds has {given} entries, but there are {types} node types");
        self.ensure_edge_attribute(options.weight.as_deref())?;
        let mut request = Request { graph: self, seeds, options, timed: Vec::new() };
        // On a GPU a kernel checks their values, which saves waiting.
        let is_alike = |(at, src, dst): &(usize, Shared, Shared)| {
            let len = |ids| Described::ids("", ids).map(|ids| ids.len()).ok();
            *at < self.relations.len() && len(src).is_some() && len(src) == len(dst)
        };
        if !options.excluded.iter().all(|pairs| cuda::holds(&pairs.1) && is_alike(pairs)) {
            request.ensure_excluded()?;
        }
        if let Some(time) = &options.time {
            request.timed = request.with_times(time)?;
        }
        Ok(request)
    }

    pub(super) fn fanouts(&self, fanouts: &[i64]) -> Result<Vec<usize>> {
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

    /// Fails unless `src` and `dst` are as many nodes each, at the two ends of `edge_type`.
    pub(super) fn ensure_pairs(
        &self,
        name: &str,
        edge_type: usize,
        src: &Tensor,
        dst: &Tensor,
    ) -> Result<()> {
        let check = || {
            let edges = self.relation(edge_type)?;
            let count = Described::vector("src", src)?.len();
            Described::vector("dst", dst)?.ensure_len(count, "sources in src")?;
            ids::ensure_below("src", src, edges.num_sources, "nodes")?;
            ids::ensure_below("dst", dst, edges.num_destinations, "nodes")
        };
        check().map_err(|error| error.index_as_invalid().within(name))
    }

    /// Puts the node type in front of an error about its nodes, if there are types.
    pub(super) fn about_nodes(&self, node_type: usize, error: Error) -> Error {
        match self.typed {
            true => error.within(format!("node type '{}'", self.nodes[node_type].name)),
            false => error,
        }
    }
}

impl Request<'_> {
    /// The edges to sample from, sorted by time if they have one.
    pub(super) fn relation(&self, at: usize) -> &Relation {
        let sorted = self.timed(at).and_then(|timed| timed.sorted.as_deref());
        sorted.unwrap_or(&self.graph.relations[at])
    }

    pub(super) fn timed(&self, relation: usize) -> Option<&Timed> {
        self.timed.get(relation)?.as_ref()
    }

    pub(super) fn doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.timed.iter().flatten().flat_map(|timed| &timed.doubts)
    }

    pub(super) fn ensure_times(&self) -> Result<()> {
        self.doubts().try_for_each(settle)
    }

    /// Weights whose writes leave no trace can have gone bad since they were checked.
    pub(super) fn ensure_weights(&self) -> Result<()> {
        let Some(name) = &self.options.weight else { return Ok(()) };
        let mut weighted =
            self.graph.relations.iter().filter(|it| it.attributes.contains_key(name));
        weighted.try_for_each(|edges| edges.ensure_weights(name))
    }

    pub(super) fn ensure_excluded(&self) -> Result<()> {
        self.options.excluded.iter().try_for_each(|(edge_type, src, dst)| {
            self.graph.ensure_pairs("the edges to exclude", *edge_type, src, dst)
        })
    }

    pub(super) fn takes_latest(&self) -> bool {
        self.options.time.as_ref().is_some_and(|time| time.latest)
    }

    fn with_times(&self, time: &TimeOptions) -> Result<Vec<Option<Timed>>> {
        let (graph, weight) = (self.graph, self.options.weight.as_deref());
        graph.ensure_time_attribute(&time.attribute)?;
        ensure!(!time.latest || weight.is_none(), "latest takes edges by time, not by weight");
        if let Some(window) = time.window.map(Window::real) {
            ensure!(window >= 0.0, "window must be 0 or more, not {window}");
        }
        let (given, types) = (time.seeds.len(), graph.nodes.len());
        ensure!(
            given == 0 || given == types,
            "times has {given} entries, but there are {types} node types"
        );
        let (seeded, others): (Vec<_>, Vec<_>) =
            (0..types).partition(|&at| self.seeds[at].is_some());
        let times = seeded.into_iter().chain(others).filter_map(|at| {
            self.seed_times(at, time).map_err(|error| graph.about_nodes(at, error)).transpose()
        });
        let times: Vec<_> = times.collect::<Result<_>>()?;

        let timed = |edges| {
            let Some(timeline) = graph.timeline(edges, &time.attribute)? else { return Ok(None) };
            let window = time.window.filter(|window| window.real().is_finite());
            let mut doubts = Vec::new();
            let bounds = times
                .iter()
                .map(|times| time_keys::bounds(timeline.kind, times, window, &mut doubts));
            let mut bounds: Vec<_> = bounds.collect::<Result<_>>()?;
            if bounds.is_empty() {
                bounds.push(torch::empty_beside(&timeline.keys, 0, Kind::Int64)?);
            }
            let (sorted, bounds) = (timeline.sorted(edges, weight)?, Tensor::f_cat(&bounds, 0)?);
            Ok(Some(Timed { timeline, sorted, bounds, doubts }))
        };
        graph.relations.iter().map(timed).collect()
    }

    /// The times of one type's seeds, if it has any seeds.
    fn seed_times(&self, node_type: usize, time: &TimeOptions) -> Result<Option<Tensor>> {
        let given = time.seeds.get(node_type).and_then(Option::as_ref);
        let Some(seeds) = self.seeds[node_type] else {
            ensure!(given.is_none_or(|times| times.numel() == 0), "there are times, but no seeds");
            return Ok(None);
        };
        let (count, nodes) = (tensor::vector_len("seeds", seeds)?, &self.graph.nodes[node_type]);
        match (given, nodes.attributes.get(&time.attribute)) {
            (Some(times), _) => {
                let len = tensor::vector_len("times", times)?;
                ensure!(len == count, "times has {len} elements, but there are {count} seeds");
                cuda::ensure_same_device(("seeds", seeds), ("times", times))?;
                Ok((count > 0).then(|| times.shallow_clone()))
            }
            _ if count == 0 => Ok(None),
            // On a GPU a kernel checks the seeds, which saves waiting.
            (None, Some(times)) if cuda::holds(seeds) && nodes.count > 0 => {
                Described::ids("seeds", seeds)?;
                select_valid(times, &seeds.f_clamp(0, nodes.count as i64 - 1)?, true).map(Some)
            }
            (None, Some(times)) => {
                let checked = ids::ensure_below("seeds", seeds, nodes.count, "nodes");
                checked.map_err(Error::index_as_invalid)?;
                index_select(times, seeds).map(Some)
            }
            (None, None) => Err(error!(
                "give times, one for each seed: the seeds have no attribute '{}' to take them from",
                time.attribute
            )),
        }
    }
}
