//! The arguments of one sampling call, checked, with the indexes that they call for.

use tch::Tensor;

use super::Graph;
use super::relation::Relation;
use super::seed_times::Timed;
use super::time_keys::{Doubt, settle};
use crate::error::ensure;
use crate::options::{Excluded, parse_fanouts};
use crate::state::no_such_attribute;
use crate::tensor::{self, Described};
use crate::{Error, Result, SampleOptions, cuda, ids};

pub(super) struct Request<'a> {
    pub(super) graph: &'a Graph,
    pub(super) seeds: &'a [Option<&'a Tensor>],
    pub(super) options: &'a SampleOptions,
    /// For each relation, or for none.
    pub(super) timed: Vec<Option<Timed>>,
    /// The checks of the seeds' times that are still to be read.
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
        let mut request =
            Request { graph: self, seeds, options, timed: Vec::new(), doubts: Vec::new() };
        // On a GPU a kernel checks their values, which saves waiting.
        let is_alike = |Excluded { edge_type, src, dst, seeds }: &Excluded| {
            let len = |ids| Described::ids("", ids).map(|ids| ids.len()).ok();
            let is_as_long = seeds.iter().chain([dst]).all(|ids| len(ids) == len(src));
            *edge_type < self.relations.len() && len(src).is_some() && is_as_long
        };
        if !options.excluded.iter().all(|pairs| cuda::holds(&pairs.src) && is_alike(pairs)) {
            request.ensure_excluded()?;
        }
        if let Some(time) = &options.time {
            (request.timed, request.doubts) = request.with_times(time)?;
        }
        Ok(request)
    }

    pub(super) fn fanouts(&self, fanouts: &[i64]) -> Result<Vec<usize>> {
        let (given, types) = (fanouts.len(), self.relations.len());
        ensure!(given == types, "a hop has {given} fanouts, but there are {types} edge types");
        parse_fanouts(fanouts)
    }

    /// Fails unless some edge type has the attribute. It is then up to date.
    pub(super) fn ensure_edge_attribute(&self, name: Option<&str>) -> Result<()> {
        let known = || self.relations.iter().flat_map(|relation| relation.attributes.keys());
        match name {
            Some(name) if !known().any(|known| known == name) => {
                Err(no_such_attribute(name, "edge", known()))
            }
            Some(_) => self.apply_writes(),
            None => Ok(()),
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

    /// Of all types.
    pub(super) fn num_seeds(&self) -> Result<usize> {
        self.seeds.iter().flatten().map(|seeds| tensor::vector_len("seeds", seeds)).sum()
    }

    pub(super) fn ensure_times(&self) -> Result<()> {
        self.doubts.iter().try_for_each(settle)
    }

    /// Weights whose writes leave no trace can have gone bad since they were checked.
    pub(super) fn ensure_weights(&self) -> Result<()> {
        let Some(name) = &self.options.weight else { return Ok(()) };
        let mut weighted =
            self.graph.relations.iter().filter(|it| it.attributes.contains_key(name));
        weighted.try_for_each(|edges| edges.ensure_weights(name))
    }

    pub(super) fn ensure_excluded(&self) -> Result<()> {
        self.options.excluded.iter().try_for_each(|Excluded { edge_type, src, dst, seeds }| {
            const NAME: &str = "the edges to exclude";
            self.graph.ensure_pairs(NAME, *edge_type, src, dst)?;
            let check = |seeds: &Tensor| {
                Described::vector("seeds", seeds)?.ensure_len(src.numel(), "sources in src")?;
                ids::ensure_below("seeds", seeds, self.num_seeds()?, "seeds")
            };
            seeds.as_deref().map_or(Ok(()), check).map_err(|it| it.index_as_invalid().within(NAME))
        })
    }

    pub(super) fn takes_latest(&self) -> bool {
        self.options.time.as_ref().is_some_and(|time| time.latest)
    }
}
