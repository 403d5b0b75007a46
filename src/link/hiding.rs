//! Which edges a batch of links must not show.

use tch::Tensor;

use super::Targets;
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::{Result, ensure};

impl Graph {
    /// The edge types in which to hide `edge_type`'s pairs, and those in which to hide them reversed.
    ///
    /// Unless reverse types are `given`, that is every type between the same two node types. If one
    /// of them kept a pair, a model could spot the target as the edge whose mirror is missing.
    pub(crate) fn hiding_types(
        &self,
        edge_type: usize,
        given: Option<&[usize]>,
    ) -> Result<[Vec<usize>; 2]> {
        let (edges, ends) = (self.relation(edge_type)?, self.ends());
        let is_parallel = |&at: &usize| ends[at] == ends[edge_type];
        let is_opposite = |&at: &usize| ends[at] == (edges.destination, edges.source);
        let Some(given) = given else {
            let all = || 0..ends.len();
            return Ok([all().filter(is_parallel).collect(), all().filter(is_opposite).collect()]);
        };
        for at in given {
            self.relation(*at)?;
            let names = || self.edge_types();
            ensure!(
                is_opposite(at),
                "{:?} cannot hold the reverses of {:?}: it does not run the opposite way",
                names()[*at],
                names()[edge_type]
            );
        }
        let types = || given.iter().copied().filter(|&at| at != edge_type).chain([edge_type]);
        Ok([types().filter(is_parallel).collect(), types().filter(is_opposite).collect()])
    }

    /// Excludes every edge between some pairs of nodes, which are at the ends of the targets' type.
    /// With `seeds`, each pair is hidden from that seed alone.
    ///
    /// Where each target has its own time, a type with dated edges loses none: that time hides the
    /// target, and the pair's earlier edges are its history. A cut-off may be later than a target.
    pub(crate) fn hide(
        &self,
        targets: &Targets<'_>,
        (src, dst): (&Tensor, &Tensor),
        seeds: Option<&Tensor>,
        mut options: SampleOptions,
    ) -> Result<SampleOptions> {
        let [same, reverses] =
            self.hiding_types(targets.edge_type, targets.reverse_types.as_deref())?;
        let reverses = reverses.into_iter().map(|at| (at, (dst, src)));
        for (at, ends) in reverses.chain(same.into_iter().map(|at| (at, (src, dst)))) {
            if let Some(time) = options.time.as_ref().filter(|time| time.cutoff.is_none())
                && self.relations[at].edge_timeline(&self.relations, &time.attribute)?.is_some()
            {
                continue;
            }
            options = match seeds {
                Some(seeds) => options.exclude_for(at, ends, seeds),
                None => options.exclude(at, ends.0, ends.1),
            };
        }
        Ok(options)
    }
}
