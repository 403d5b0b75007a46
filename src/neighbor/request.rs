//! The arguments of one sampling call, checked, with the indexes that they call for.

use std::borrow::Cow;

use tch::Tensor;

use super::options::{Excluded, SampleOptions};
use super::seed_times::Timed;
use crate::cuda;
use crate::graph::Graph;
use crate::graph::direction::{Direction, Followed};
use crate::graph::growth::{Added, Snapshot};
use crate::graph::indexes::time_keys::{DeferredCheck, settle};
use crate::graph::relation::Relation;
use crate::primitives::draw::parse_fanouts;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{self, ArgumentInfo};

pub(crate) struct Request<'a> {
    pub(crate) graph: &'a Graph,
    /// What has been added to `graph`, if it is the older part of a grown one.
    pub(crate) added: Option<&'a Added>,
    pub(crate) seeds: &'a [Option<&'a Tensor>],
    /// What errors call the seeds.
    pub(crate) name: &'a str,
    pub(crate) options: &'a SampleOptions,
    /// The edge types of the result, and for each the edges that lead to a node's neighbours.
    pub(crate) followed: Vec<Followed>,
    pub(crate) relations: Cow<'a, [Relation]>,
    /// What the seeds see of each relation. It is empty if the call has no time.
    pub(crate) timed: Vec<Option<Timed>>,
    /// Checks of the seeds' times whose results have not been read yet.
    pub(crate) checks: Vec<DeferredCheck>,
}

impl Graph {
    pub(crate) fn request<'a>(
        &'a self,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        self.request_with(None, seeds, options)
    }

    fn request_with<'a>(
        &'a self,
        added: Option<&'a Added>,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        self.ensure_entry_per_node_type(seeds.len())?;
        self.ensure_edge_attribute(options.weight.as_deref())?;
        self.ensure_scalable(options, seeds)?;
        if options.excluded.iter().any(|pairs| pairs.relations.is_some()) {
            self.ensure_on_cpu("hiding inverse relations", seeds.iter().flatten().copied())?;
        }
        let followed = self.followed(options.direction);
        let relation = |&Followed { edge_type, direction }: &Followed| {
            self.relations[edge_type].towards(direction, options.weight.as_deref())
        };
        let relations = match options.direction {
            Direction::In => Cow::Borrowed(&self.relations[..]),
            _ => Cow::Owned(followed.iter().map(relation).collect::<Result<_>>()?),
        };
        let (name, timed, checks) = ("seeds", Vec::new(), Vec::new());
        let mut request = Request {
            graph: self,
            added,
            seeds,
            name,
            options,
            followed,
            relations,
            timed,
            checks,
        };
        // If the excluded pairs are on a GPU, only their shapes are checked here. A kernel checks
        // their values, so that the host need not wait.
        let is_well_shaped = |Excluded { edge_types, src, dst, seed_index, .. }: &Excluded| {
            let len = |ids| ArgumentInfo::ids("", ids).map(|ids| ids.len()).ok();
            let is_as_long = seed_index.iter().chain([dst]).all(|ids| len(ids) == len(src));
            edge_types[0] < self.relations.len() && len(src).is_some() && is_as_long
        };
        if !options.excluded.iter().all(|pairs| cuda::is_cuda(&pairs.src) && is_well_shaped(pairs))
        {
            request.ensure_excluded()?;
        }
        if let Some(time) = &options.time {
            (request.timed, request.checks) = request.with_times(time)?;
        }
        Ok(request)
    }

    /// Fails if `edge_scale` is asked for where there is none.
    pub(crate) fn ensure_scalable(
        &self,
        options: &SampleOptions,
        seeds: &[Option<&Tensor>],
    ) -> Result<()> {
        if options.edge_scale {
            ensure!(
                !options.for_kernels().latest && !options.induced,
                "edge_scale is for random draws: with latest or induced, no factor makes a sum \
                 unbiased"
            );
            self.ensure_on_cpu("sampling with edge_scale", seeds.iter().flatten().copied())?;
        }
        Ok(())
    }

    pub(crate) fn fanouts(&self, fanouts: &[i64]) -> Result<Vec<usize>> {
        let (given, types) = (fanouts.len(), self.relations.len());
        ensure!(given == types, "a hop has {given} fanouts, but there are {types} edge types");
        parse_fanouts(fanouts)
    }
}

impl<'a> Snapshot<'a> {
    pub(crate) fn request(
        self,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        ensure!(
            self.added.is_none() || !self.graph.is_for_gpu(seeds.iter().flatten().copied()),
            "the seeds are on a GPU, which cannot read edges that were added; sample the graph \
             that .to(device) or .pin_memory() returns"
        );
        self.graph.request_with(self.added, seeds, options)
    }
}

impl Request<'_> {
    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { graph: self.graph, added: self.added }
    }

    /// The edges to sample from: their copy that is sorted by time, if the call needs one.
    pub(crate) fn relation(&self, at: usize) -> &Relation {
        let sorted = self.timed(at).and_then(|timed| timed.sorted.as_deref());
        sorted.unwrap_or(&self.relations[at])
    }

    /// The node types at the two ends of each of the result's edge types.
    pub(crate) fn ends(&self) -> Vec<(usize, usize)> {
        self.relations.iter().map(|edges| (edges.source, edges.destination)).collect()
    }

    /// From a checked fanout for each of the graph's edge types, one for each of the result's.
    pub(crate) fn fanouts(&self, mut fanouts: Vec<usize>) -> Vec<usize> {
        for followed in &self.followed[fanouts.len()..] {
            fanouts.push(fanouts[followed.edge_type]);
        }
        fanouts
    }

    pub(crate) fn timed(&self, relation: usize) -> Option<&Timed> {
        self.timed.get(relation)?.as_ref()
    }

    /// The number of seeds of all types together.
    pub(crate) fn num_seeds(&self) -> Result<usize> {
        self.seeds.iter().flatten().map(|seeds| tensor::vector_len("seeds", seeds)).sum()
    }

    pub(crate) fn ensure_times(&self) -> Result<()> {
        self.checks.iter().try_for_each(settle)
    }

    /// Checks the weights again. Torch does not count every write, such as one through NumPy, so
    /// they can have gone bad since they were first checked.
    pub(crate) fn ensure_weights(&self) -> Result<()> {
        let Some(name) = &self.options.weight else { return Ok(()) };
        let mut weighted =
            self.graph.relations.iter().filter(|it| it.attributes.contains_key(name));
        weighted.try_for_each(|edges| edges.ensure_weights(name))
    }

    /// For each relation, which of the options' lists of excluded pairs apply to it, each with
    /// whether it applies to out-edges. It is empty if there are no such lists.
    pub(crate) fn excluded_lists(&self) -> Vec<Vec<(usize, bool)>> {
        if self.options.excluded.is_empty() {
            return Vec::new();
        }
        let mut lists = vec![Vec::new(); self.graph.relations.len()];
        for (list, pairs) in self.options.excluded.iter().enumerate() {
            pairs.edge_types.iter().for_each(|&at| lists[at].push(list));
        }
        let of_relation = |&Followed { edge_type, direction }: &Followed| {
            let ways: &[bool] = match direction {
                Direction::In => &[false],
                Direction::Out => &[true],
                Direction::Both => &[false, true],
            };
            ways.iter().flat_map(|&way| lists[edge_type].iter().map(move |&it| (it, way))).collect()
        };
        self.followed.iter().map(of_relation).collect()
    }

    pub(crate) fn ensure_excluded(&self) -> Result<()> {
        let mut num_seeds = None;
        self.options.excluded.iter().try_for_each(
            |Excluded { edge_types, src, dst, seed_index, .. }| {
                const NAME: &str = "the edges to exclude";
                self.graph.ensure_pairs(NAME, edge_types[0], src, dst)?;
                let check = |seeds: &Tensor| {
                    ArgumentInfo::vector("seeds", seeds)?
                        .ensure_len(src.numel(), "sources in src")?;
                    let count = num_seeds.get_or_insert_with(|| self.num_seeds()).clone()?;
                    ids::ensure_below("seeds", seeds, count, "seeds")
                };
                seed_index
                    .as_deref()
                    .map_or(Ok(()), check)
                    .map_err(|it| it.index_as_invalid().within(NAME))
            },
        )
    }
}
