//! The edges that a batch of links reads, for a graph that has to fetch them first.
//!
//! A target's negatives depend on no edges but those of the end that they keep. So a part of a
//! graph that has those draws what the whole graph would.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Targets;
use super::negatives::options::Negatives;
use crate::cpu::partners::{End, Partners};
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::primitives::ids::host_copy;
use crate::runtime::error::Result;
use crate::runtime::memory::{self, Buffer};

/// What an index of partners tells besides the pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    Pairs,
    /// The edges' times, if they and the call have any.
    Times,
    /// Those, and the edges' relations.
    Relations,
}

/// An edge type, the end of it whose partners are listed, and how much is told of them.
pub(crate) type Lookup = (usize, End, Detail);

#[derive(Default)]
pub(crate) struct Fetched(pub(crate) IndexMap<Lookup, Arc<Partners>>);

impl std::fmt::Debug for Fetched {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}

impl Fetched {
    /// It must be one of [`Graph::lookups`].
    pub(super) fn of(&self, edge_type: usize, end: End, detail: Detail) -> Arc<Partners> {
        Arc::clone(&self.0[&(edge_type, end, detail)])
    }
}

impl Targets<'_> {
    fn detail(&self) -> Detail {
        if self.relations.is_some() { Detail::Relations } else { Detail::Times }
    }

    /// The edges that rule out the negatives which keep that end, if they were fetched.
    pub(super) fn fetched_partners(&self, kept: End) -> Option<Arc<Partners>> {
        self.fetched?.0.get(&(self.edge_type, kept, self.detail())).cloned()
    }
}

impl Graph {
    /// What [`Self::links`] looks up, each with the nodes that it is looked up for, ascending. The
    /// keys do not depend on the targets' nodes.
    pub(crate) fn lookups(
        &self,
        targets: &[Targets<'_>],
        negatives: &Negatives,
        options: &SampleOptions,
    ) -> Result<IndexMap<Lookup, Vec<i64>>> {
        let (options, mut wanted) =
            (self.with_cutoff(targets, options)?, IndexMap::<_, Vec<_>>::new());
        for list in targets.iter().filter(|it| negatives.count > 0 && it.candidates.is_none()) {
            self.ensure_pairs("the target edges", list.edge_type, &list.src, &list.dst)?;
            let mut lookups = Vec::new();
            for kept in End::BOTH {
                lookups.push((kept, (list.edge_type, kept, list.detail())));
                if negatives.historical > 0.0 && list.relations.is_some() {
                    lookups.push((kept, (list.edge_type, kept, Detail::Times)));
                }
            }
            if negatives.shared {
                let searches = self.searches_for_shared(list, &options)?.into_iter();
                lookups.extend(searches.map(|(kept, at, end)| (kept, (at, end, Detail::Pairs))));
            }
            let ends: [Buffer<i64>; 2] = [host_copy(&list.src)?, host_copy(&list.dst)?];
            for (kept, lookup) in lookups.into_iter().filter(|it| negatives.replaces(it.0.other()))
            {
                let nodes = kept.of(ends.each_ref());
                memory::extend(wanted.entry(lookup).or_default(), 0..nodes.len(), |at| nodes[at])?;
            }
        }
        for nodes in wanted.values_mut() {
            nodes.sort_unstable();
            nodes.dedup();
        }
        Ok(wanted)
    }
}
