//! The time of each seed of a call, and what it lets the seed see of each relation.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::options::{TimeOptions, is_scalar};
use super::request::Request;
use crate::cpu::time::{Lookback, Window};
use crate::cuda;
use crate::graph::attribute::flattened;
use crate::graph::dates;
use crate::graph::indexes::node_times::NodeTimes;
use crate::graph::indexes::time_keys::{self, DeferredCheck};
use crate::graph::indexes::timeline::{Timeline, Times};
use crate::graph::relation::Relation;
use crate::primitives::ids;
use crate::primitives::select::select_valid;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::tensor::{self, ArgumentInfo};
use crate::runtime::torch;

/// A relation that has times.
pub(crate) struct Timed {
    pub(crate) timeline: Arc<Timeline>,
    /// Absent if the edges are in order as they are, or if the timeline's order serves the call.
    pub(crate) sorted: Option<Arc<Relation>>,
    /// See [`time_keys::bounds`]. It has a row for each seed, node type after node type, or one row
    /// for a cut-off.
    pub(crate) bounds: Tensor,
    /// If some edge is earlier than its source: the sources' times, and for each row of `bounds`
    /// the first of their keys that is not seen.
    pub(crate) late_sources: Option<(Arc<NodeTimes>, Tensor)>,
}

/// A vector of `count` copies of a 0-D time, on the device of `like`.
pub(crate) fn repeated(time: &Tensor, count: usize, like: &Tensor) -> Result<Tensor> {
    time_keys::kind_of_times("times", &time.f_reshape([1])?)?;
    Ok(torch::moved_beside(&time.f_detach()?, like, false)?.f_repeat([count as i64])?)
}

impl Request<'_> {
    /// What the seeds see of each relation, and the checks of their times that are still to be
    /// read.
    pub(crate) fn with_times(
        &self,
        time: &TimeOptions,
    ) -> Result<(Vec<Option<Timed>>, Vec<DeferredCheck>)> {
        let (graph, name, options) = (self.graph, &time.attribute, self.options);
        let mut node_times = vec![None; graph.nodes.len()];
        self.with_timelines(time, options.labor || options.induced || self.is_for_gpu(), |at| {
            let edges = &self.relations[at];
            let sources = match &mut node_times[edges.source] {
                Some(sources) => sources,
                unread => unread.insert(graph.nodes[edges.source].times(name)?),
            };
            graph.timeline((self.followed[at], edges), name, sources.as_ref())
        })
    }

    /// As [`Self::with_times`], where `times_of` gives each relation's times.
    pub(crate) fn with_timelines(
        &self,
        time: &TimeOptions,
        reads_all_rows: bool,
        mut times_of: impl FnMut(usize) -> Result<Option<Times>>,
    ) -> Result<(Vec<Option<Timed>>, Vec<DeferredCheck>)> {
        let (graph, name, weight) = (self.graph, &time.attribute, self.options.weight.as_deref());
        let holds_dates = graph.holds_dates(name)?;
        ensure!(!time.latest || weight.is_none(), "latest takes edges by time, not by weight");
        if let Some(window) = time.window.map(Window::real) {
            ensure!(window >= 0.0, "window must be 0 or more, not {window}");
        }
        let (times, mut checks) = (self.times(time)?, Vec::new());
        if holds_dates {
            time.window.map_or(Ok(()), |window| dates::ensure_seconds(name, window))?;
            for (times, _) in times.iter().filter(|(_, is_given)| *is_given) {
                checks.extend(dates::any_finer(name, times)?);
            }
        }

        // The relations whose times have one dtype share their bounds.
        let mut known: Vec<((Kind, bool), Tensor)> = Vec::new();
        let mut bounds = |kind: Kind, window: Option<Window>, like: &Tensor| {
            let key = (kind, window.is_some());
            if let Some((_, bounds)) = known.iter().find(|it| it.0 == key) {
                return Ok(bounds.shallow_clone());
            }
            let each = times.iter().map(|it| time_keys::bounds(kind, &it.0, window, &mut checks));
            let bounds = match each.collect::<Result<Vec<_>>>()? {
                each if each.is_empty() => {
                    torch::empty_beside(like, 0, Kind::Int64)?.f_view([0, 2])?
                }
                mut each if each.len() == 1 => each.swap_remove(0),
                each => Tensor::f_cat(&each, 0)?,
            };
            known.push((key, bounds.shallow_clone()));
            Ok::<_, Error>(bounds)
        };
        let excluded = self.excluded_lists();
        let timed = |(at, edges): (usize, &Relation)| {
            let Some((timeline, late)) = times_of(at)? else { return Ok(None) };
            let window = time.window.filter(|window| window.real().is_finite());
            let reads_rows = reads_all_rows
                || late.is_some()
                || weight.is_some_and(|name| edges.attributes.contains_key(name))
                || excluded.get(at).is_some_and(|lists| !lists.is_empty());
            let late_sources = late.map(|sources| {
                let ends = bounds(sources.kind, None, &timeline.keys)?.f_select(1, 1)?;
                Ok::<_, Error>((sources, ends))
            });
            Ok(Some(Timed {
                late_sources: late_sources.transpose()?,
                bounds: bounds(timeline.kind, window, &timeline.keys)?,
                sorted: if reads_rows { timeline.sorted(edges, weight)? } else { None },
                timeline,
            }))
        };
        let timed = self.relations.iter().enumerate().map(timed).collect::<Result<_>>()?;
        Ok((timed, checks))
    }

    /// What a node sees from the time of the edge that led to it. That needs all the times to
    /// compare as they are; and then all relations have the same bounds too.
    pub(crate) fn lookback(&self) -> Result<Lookback> {
        self.lookback_among(|at| {
            self.relations[at].num_edges > 0
                || self.added.is_some_and(|it| !it.recent[at].is_empty())
        })
    }

    /// As [`Self::lookback`], where `has_edges` tells which relations have any.
    pub(crate) fn lookback_among(&self, has_edges: impl Fn(usize) -> bool) -> Result<Lookback> {
        let has_none = !(0..self.timed.len()).any(|at| self.timed(at).is_some() && has_edges(at));
        let timed = (0..self.timed.len())
            .filter(|&at| has_edges(at) || has_none)
            .filter_map(|at| self.timed(at));
        let timed = timed.take(if has_none { 1 } else { usize::MAX });
        let late = timed.clone().filter_map(|timed| Some(timed.late_sources.as_ref()?.0.kind));
        let mut kinds = timed.map(|timed| timed.timeline.kind).chain(late);
        let (mut kind, time) = (kinds.next().unwrap_or(Kind::Int64), self.options.time.as_ref());
        for other in kinds {
            let name = |kind| torch::dtype_name(tensor::code_of_kind(kind));
            ensure!(
                time_keys::are_alike(kind, other),
                "the times are {} for one type and {} for another, but this call compares them \
                 with each other; give them one dtype",
                name(kind)?,
                name(other)?
            );
            kind = if other == kind { kind } else { Kind::Int64 };
        }
        let window = time.and_then(|time| time.window).filter(|window| window.real().is_finite());
        Ok(Lookback { kind, window })
    }

    /// The cut-off, or the times of each type that has seeds. With each, whether the caller gave
    /// it.
    fn times(&self, time: &TimeOptions) -> Result<Vec<(Tensor, bool)>> {
        if let Some(cutoff) = &time.cutoff {
            let like = self.seeds.iter().flatten().next().copied();
            return Ok(vec![(repeated(cutoff, 1, like.unwrap_or(self.graph.indices()))?, true)]);
        }
        let (given, types) = (time.seed_times.len(), self.graph.nodes.len());
        ensure!(
            given == 0 || given == types,
            "times has {given} entries, but there are {types} node types"
        );
        let (seeded, others): (Vec<_>, Vec<_>) =
            (0..types).partition(|&at| self.seeds[at].is_some());
        let times = seeded.into_iter().chain(others).filter_map(|at| {
            self.times_of(at, time).map_err(|error| self.graph.about_nodes(at, error)).transpose()
        });
        times.collect()
    }

    fn times_of(&self, node_type: usize, time: &TimeOptions) -> Result<Option<(Tensor, bool)>> {
        let given = time.seed_times.get(node_type).and_then(Option::as_ref);
        let Some(seeds) = self.seeds[node_type] else {
            ensure!(given.is_none_or(|times| times.numel() == 0), "there are times, but no seeds");
            return Ok(None);
        };
        let (count, nodes) = (tensor::vector_len("seeds", seeds)?, &self.graph.nodes[node_type]);
        let own = nodes.attributes.get(&time.attribute).map(|it| flattened(it)).transpose()?;
        let times = match (given, own) {
            (Some(time), _) if is_scalar(time) => repeated(time, count, seeds)?,
            (Some(times), _) => {
                let len = tensor::vector_len("times", times)?;
                ensure!(len == count, "times has {len} elements, but there are {count} seeds");
                cuda::ensure_same_device(("seeds", seeds), ("times", times))?;
                times.shallow_clone()
            }
            _ if count == 0 => return Ok(None),
            // On a GPU a kernel checks the seeds, which saves waiting.
            (None, Some(times)) if cuda::is_cuda(seeds) && nodes.count > 0 => {
                ArgumentInfo::ids("seeds", seeds)?;
                select_valid(&times, &seeds.f_clamp(0, nodes.count as i64 - 1)?, true)?
            }
            (None, Some(_)) => {
                let count = self.snapshot().node_count(node_type);
                ids::ensure_below("seeds", seeds, count, "nodes")
                    .map_err(Error::index_as_invalid)?;
                self.snapshot().node_times(node_type, &time.attribute, seeds)?
            }
            (None, None) => {
                return Err(error!(
                    "give times, one for each seed: the seeds have no attribute '{}' to take them \
                     from",
                    time.attribute
                ));
            }
        };
        Ok((count > 0).then_some((times, given.is_some())))
    }
}
