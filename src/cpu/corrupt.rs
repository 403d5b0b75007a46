//! Negatives for link prediction: for each source, destinations that it has no edge to.
//!
//! A uniform candidate is checked by reading its in-edges or, if it has many, by looking the source
//! up among them. If nearly every candidate fails for a source, those that pass are listed and one
//! is drawn from the list. Both draws are uniform. One list serves all of a source's targets.
//!
//! With times, the nodes and each row of edges are sorted by time, and a target reads only the
//! start of each. So nothing that is later than a target can change its draw.

use std::ops::Range;

use super::csr::Span;
use super::hub_sources::HubSources;
use super::replace::Rule;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::{Key, Rng};
use crate::runtime::simd::vectorized;

const CHUNK: usize = 128;
/// After this many failed candidates, a draw waits for the others of its source, to share their
/// work.
const FIRST_TRIALS: usize = 32;
/// After this many, it is made from the list of the free ones.
pub(crate) const MOST_TRIALS: usize = 1024;
/// Checking a random candidate costs about as much as listing this many in order.
const TRIAL_COST: usize = 4;

/// The times of some nodes or edges, and which of them each target knows of.
#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    /// The times, as integer keys that have the same order.
    pub(crate) times: &'a [i64],
    /// For each target, the greatest key that is not in its future.
    pub(crate) by: &'a [i64],
}

impl Known<'_> {
    /// The first part of `span` that `target` knows of. The times ascend within `span`.
    fn part_of(self, span: Span, target: usize) -> Span {
        let len = self.times[span.range()].partition_point(|&time| time <= self.by[target]);
        Span { start: span.start, end: span.start + len }
    }
}

/// The nodes of one type in order of time, so that those which exist by some time come first.
#[derive(Clone, Copy)]
pub(crate) struct Candidates<'a> {
    pub(crate) count: usize,
    /// Their times in ascending order, if they have any.
    pub(crate) known: Option<Known<'a>>,
    /// Their ids in that order, unless the ids are in order already.
    pub(crate) order: Option<&'a [i64]>,
}

impl Candidates<'_> {
    /// How many exist by the time of `target`.
    pub(crate) fn existing(self, target: usize) -> usize {
        let all = Span { start: 0, end: self.count };
        self.known.map_or(all, |known| known.part_of(all, target)).len()
    }

    pub(crate) fn node(self, rank: usize) -> usize {
        self.order.map_or(rank, |order| order[rank] as usize)
    }
}

/// A CSC matrix of the pairs that are ruled out.
#[derive(Clone, Copy)]
pub(crate) struct Linked<'a> {
    pub(crate) indptr: Ids<'a>,
    pub(crate) indices: Ids<'a>,
    /// Saves reading the long rows, and changes no result.
    pub(crate) hubs: Option<&'a HubSources>,
    /// The times of the entries, if they have any.
    pub(crate) known: Option<Known<'a>>,
}

impl Linked<'_> {
    fn whole_row(self, destination: usize) -> Result<Span> {
        let indptr = self.indptr;
        if destination + 1 >= indptr.len() {
            return Ok(Span { start: 0, end: 0 });
        }
        with_ids!(|indptr| Span::of(indptr, destination, self.indices.len()))
    }

    /// The part of a row that `target` knows of, which the caller is about to read.
    fn to_read(self, target: usize, row: Span) -> Result<Span> {
        if row.len() > parallel::PIECE {
            parallel::check_interrupt()?;
        }
        Ok(self.known.map_or(row, |known| known.part_of(row, target)))
    }

    /// The positions of the edges into `destination` that `target` knows of.
    pub(crate) fn row(self, target: usize, destination: usize) -> Result<Span> {
        self.to_read(target, self.whole_row(destination)?)
    }

    pub(crate) fn contains(self, target: usize, source: usize, destination: usize) -> Result<bool> {
        let (row, indices) = (self.whole_row(destination)?, self.indices);
        if let Some(table) = self.hubs.and_then(|hubs| hubs.get(row)) {
            let is_known =
                |edge: usize| self.known.is_none_or(|it| it.times[edge] <= it.by[target]);
            // The first edge of a pair is its earliest.
            return Ok(table.edges_from(source, indices).next().is_some_and(is_known));
        }
        let span = self.to_read(target, row)?;
        // The loop over one block has no early exit, so that it vectorises.
        Ok(with_ids!(|indices| vectorized(
            #[inline(always)]
            || {
                for block in indices[span.range()].chunks(256) {
                    if block.iter().fold(false, |any, id| any | (id.index() == source)) {
                        return true;
                    }
                }
                false
            }
        )))
    }
}

pub(crate) struct Corruption<'a> {
    pub(crate) linked: &'a [Linked<'a>],
    /// More such pairs, listed by source. There are at most two lists in all.
    pub(crate) by_source: Option<Rule<'a>>,
    /// Pairs that are ruled out only for the targets that are among them.
    pub(crate) held_out: Option<Linked<'a>>,
    pub(crate) destinations: Candidates<'a>,
    pub(crate) exclude_loops: bool,
    pub(crate) key: Key,
}

/// One target edge, and what its negatives are drawn from.
#[derive(Clone, Copy)]
struct Target {
    position: usize,
    source: usize,
    destination: usize,
    is_held_out: bool,
    /// How many destinations exist by its time.
    candidates: usize,
}

/// A draw whose first trials failed.
struct Unlucky {
    target: Target,
    slot: usize,
    rng: Rng,
    drawn: Option<usize>,
}

/// The free candidates of one source, as of one target. Edges only rule more out as time goes on,
/// so a candidate that is not free here is not free for a later target either.
#[derive(Default)]
struct FreeList {
    /// For each candidate that has been checked, in their order.
    is_free: Vec<bool>,
    /// The free ones among those.
    ranks: Vec<usize>,
    /// The [`Corruption::moment`] of the target.
    moment: Option<Moment>,
}

/// How many candidates exist by a target's time, and the last key that it knows of in each list.
type Moment = (usize, [Option<i64>; 3]);

impl Corruption<'_> {
    /// `count` destinations for each edge `src[i]`, `dst[i]`, none of them its own. They are -1
    /// where there is none to draw.
    pub(crate) fn draw<I: Id>(&self, src: &[I], dst: &[I], count: usize) -> Result<Buffer<I>> {
        let mut drawn = Buffer::new(src.len().saturating_mul(count))?;
        let mut unlucky = memory::collect(drawn.chunks(CHUNK).map(|_| Vec::new()))?;
        let tasks = drawn.chunks_mut(CHUNK).zip(&mut unlucky).enumerate();
        parallel::for_each(tasks, |(task, (drawn, unlucky))| {
            let mut last: Option<Target> = None;
            for (slot, out) in (task * CHUNK..).zip(drawn) {
                let at = slot / count;
                let target = match last.filter(|target| target.position == at) {
                    Some(target) => target,
                    None => *last.insert(self.target(at, src[at].index(), dst[at].index())?),
                };
                let mut rng = self.key.stream(slot as u64);
                match self.try_candidates(target, 0..FIRST_TRIALS, &mut rng, |_| true)? {
                    Some(node) => *out = I::of(node),
                    None => memory::push(unlucky, Unlucky { target, slot, rng, drawn: None })?,
                }
            }
            Ok(())
        })?;

        let mut left = Vec::new();
        memory::reserve(&mut left, unlucky.iter().map(Vec::len).sum())?;
        left.extend(unlucky.into_iter().flatten());
        let source = |draw: &Unlucky| (draw.target.source, draw.target.is_held_out);
        left.sort_unstable_by_key(|draw| (source(draw), self.moment(draw.target)));
        let mut groups = Vec::new();
        for group in left.chunk_by_mut(|a, b| source(a) == source(b)) {
            memory::push(&mut groups, group)?;
        }
        parallel::for_each(groups.into_iter(), |group| self.finish(group))?;
        left.iter().for_each(|draw| drawn[draw.slot] = I::of(draw.drawn.unwrap_or(usize::MAX)));
        Ok(drawn)
    }

    /// Finishes the draws of one source, which are in order of time.
    ///
    /// Once the trials have cost as much as a list would, the list is brought up to date, and it
    /// then turns most candidates down at a glance. That changes only how long a draw takes.
    fn finish(&self, draws: &mut [Unlucky]) -> Result<()> {
        let (mut list, mut checked, mut pace) = (FreeList::default(), 0, Pace::default());
        for Unlucky { target, rng, drawn, .. } in draws {
            let target = *target;
            let unlisted = target.candidates.saturating_sub(list.is_free.len());
            if checked * TRIAL_COST > list.ranks.len() + unlisted {
                self.update(&mut list, target)?;
                checked = 0;
            }
            pace.advance(MOST_TRIALS)?;
            *drawn = self.try_candidates(target, FIRST_TRIALS..MOST_TRIALS, rng, |rank| {
                let may_be_free = list.is_free.get(rank) != Some(&false);
                checked += usize::from(may_be_free);
                may_be_free
            })?;
            if drawn.is_none() {
                self.update(&mut list, target)?;
                pace.advance(list.ranks.len())?;
                *drawn = self.draw_listed(&list.ranks, target, rng);
            }
        }
        Ok(())
    }

    fn target(&self, position: usize, source: usize, destination: usize) -> Result<Target> {
        let is_held_out = self.held_out.map_or(Ok(false), |held_out| {
            Linked { known: None, ..held_out }.contains(position, source, destination)
        })?;
        let candidates = self.destinations.existing(position);
        Ok(Target { position, source, destination, is_held_out, candidates })
    }

    /// Sorts targets by time. Those of one source and moment have the same free nodes.
    fn moment(&self, target: Target) -> Moment {
        let lists = self.linked.iter().chain(&self.held_out).map(|it| Some(it.known?.by));
        let mut lists = lists.chain(self.by_source.map(|rule| rule.known_by));
        let times = std::array::from_fn(|_| Some(lists.next()??[target.position]));
        (target.candidates, times)
    }

    /// Whether no edge or loop rules the node out. The caller skips the target's own destination.
    fn is_free(&self, target: Target, node: usize) -> Result<bool> {
        if self.exclude_loops && node == target.source {
            return Ok(false);
        }
        if let Some(rule) = self.by_source
            && let Some(time) = rule.partners.row(target.source).first_time(node)
            && time <= rule.known_by(target.position)
        {
            return Ok(false);
        }
        for linked in self.linked.iter().chain(self.held_out.iter().filter(|_| target.is_held_out))
        {
            if linked.contains(target.position, target.source, node)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes some `trials`, and checks only the candidates whose rank `may_be_free`.
    fn try_candidates(
        &self,
        target: Target,
        trials: Range<usize>,
        rng: &mut Rng,
        mut may_be_free: impl FnMut(usize) -> bool,
    ) -> Result<Option<usize>> {
        for _ in trials.start..trials.end.min(target.candidates) {
            let rank = rng.below(target.candidates);
            if may_be_free(rank) {
                let node = self.destinations.node(rank);
                if node != target.destination && self.is_free(target, node)? {
                    return Ok(Some(node));
                }
            }
        }
        Ok(None)
    }

    /// Brings the list from an earlier target, or from none, up to the time of `target`.
    fn update(&self, list: &mut FreeList, target: Target) -> Result<()> {
        let moment = Some(self.moment(target));
        if std::mem::replace(&mut list.moment, moment) == moment {
            return Ok(());
        }
        let unlisted = list.is_free.len()..target.candidates;
        memory::resize(&mut list.is_free, target.candidates, false)?;
        let mut pace = Pace::default();
        for rank in std::mem::take(&mut list.ranks).into_iter().chain(unlisted) {
            pace.advance(TRIAL_COST)?;
            list.is_free[rank] = self.is_free(target, self.destinations.node(rank))?;
            if list.is_free[rank] {
                memory::push(&mut list.ranks, rank)?;
            }
        }
        Ok(())
    }

    /// One of the `free` candidates other than the target's own destination, if there is one.
    fn draw_listed(&self, free: &[usize], target: Target, rng: &mut Rng) -> Option<usize> {
        let own = free.iter().position(|&rank| self.destinations.node(rank) == target.destination);
        let others = free.len() - own.iter().len();
        let at = (others > 0).then(|| rng.below(others))?;
        Some(self.destinations.node(free[at + usize::from(own.is_some_and(|own| own <= at))]))
    }
}
