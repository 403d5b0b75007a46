//! The arguments of one sampling call, checked, with the indexes that they call for.

use tch::Tensor;

use super::options::{Excluded, SampleOptions};
use super::seed_times::Timed;
use crate::cuda;
use crate::graph::Graph;
use crate::graph::indexes::time_keys::{DeferredCheck, settle};
use crate::graph::relation::Relation;
use crate::primitives::draw::parse_fanouts;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{self, ArgumentInfo};

pub(crate) struct Request<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) seeds: &'a [Option<&'a Tensor>],
    pub(crate) options: &'a SampleOptions,
    /// For each relation, or for none.
    pub(crate) timed: Vec<Option<Timed>>,
    /// The checks of the seeds' times that are still to be read.
    pub(crate) checks: Vec<DeferredCheck>,
}

impl Graph {
    pub(crate) fn request<'a>(
        &'a self,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        let (given, types) = (seeds.len(), self.nodes.len());
        ensure!(given == types, "seeds has {given} entries, but there are {types} node types");
        self.ensure_edge_attribute(options.weight.as_deref())?;
        let mut request =
            Request { graph: self, seeds, options, timed: Vec::new(), checks: Vec::new() };
        // On a GPU a kernel checks their values, which saves waiting.
        let is_alike = |Excluded { edge_type, src, dst, seeds }: &Excluded| {
            let len = |ids| ArgumentInfo::ids("", ids).map(|ids| ids.len()).ok();
            let is_as_long = seeds.iter().chain([dst]).all(|ids| len(ids) == len(src));
            *edge_type < self.relations.len() && len(src).is_some() && is_as_long
        };
        if !options.excluded.iter().all(|pairs| cuda::is_cuda(&pairs.src) && is_alike(pairs)) {
            request.ensure_excluded()?;
        }
        if let Some(time) = &options.time {
            (request.timed, request.checks) = request.with_times(time)?;
        }
        Ok(request)
    }

    pub(crate) fn fanouts(&self, fanouts: &[i64]) -> Result<Vec<usize>> {
        let (given, types) = (fanouts.len(), self.relations.len());
        ensure!(given == types, "a hop has {given} fanouts, but there are {types} edge types");
        parse_fanouts(fanouts)
    }
}

impl Request<'_> {
    /// The edges to sample from, sorted by time if they have one.
    pub(crate) fn relation(&self, at: usize) -> &Relation {
        let sorted = self.timed(at).and_then(|timed| timed.sorted.as_deref());
        sorted.unwrap_or(&self.graph.relations[at])
    }

    pub(crate) fn timed(&self, relation: usize) -> Option<&Timed> {
        self.timed.get(relation)?.as_ref()
    }

    /// Of all types.
    pub(crate) fn num_seeds(&self) -> Result<usize> {
        self.seeds.iter().flatten().map(|seeds| tensor::vector_len("seeds", seeds)).sum()
    }

    pub(crate) fn ensure_times(&self) -> Result<()> {
        self.checks.iter().try_for_each(settle)
    }

    /// Weights whose writes leave no trace can have gone bad since they were checked.
    pub(crate) fn ensure_weights(&self) -> Result<()> {
        let Some(name) = &self.options.weight else { return Ok(()) };
        let mut weighted =
            self.graph.relations.iter().filter(|it| it.attributes.contains_key(name));
        weighted.try_for_each(|edges| edges.ensure_weights(name))
    }

    pub(crate) fn ensure_excluded(&self) -> Result<()> {
        self.options.excluded.iter().try_for_each(|Excluded { edge_type, src, dst, seeds }| {
            const NAME: &str = "the edges to exclude";
            self.graph.ensure_pairs(NAME, *edge_type, src, dst)?;
            let check = |seeds: &Tensor| {
                ArgumentInfo::vector("seeds", seeds)?.ensure_len(src.numel(), "sources in src")?;
                ids::ensure_below("seeds", seeds, self.num_seeds()?, "seeds")
            };
            seeds.as_deref().map_or(Ok(()), check).map_err(|it| it.index_as_invalid().within(NAME))
        })
    }

    pub(crate) fn takes_latest(&self) -> bool {
        self.options.time.as_ref().is_some_and(|time| time.latest)
    }
}
