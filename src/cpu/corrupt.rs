//! Negatives for link prediction: for each source, destinations that it has no edge to.
//!
//! A candidate is checked by reading its in-edges, which needs no index. Candidates are uniform, so
//! a check costs the mean degree however large the hubs are. If nearly every candidate fails for a
//! source, those that pass are listed and one is drawn from the list. Both draws are uniform.
//!
//! With times, the nodes and each row of edges are sorted by time, and a target reads only the
//! start of each. So nothing that is later than a target can change its draw.

use super::csr::Span;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;
use crate::runtime::rng::{Key, Rng};
use crate::runtime::simd::vectorized;

const CHUNK: usize = 128;
/// After this many failed candidates, the free ones are listed. One list serves a source's draws.
pub(crate) const MOST_TRIALS: usize = 1024;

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
    /// The times of the entries, if they have any.
    pub(crate) known: Option<Known<'a>>,
}

impl Linked<'_> {
    /// The positions of the edges into `destination` that `target` knows of.
    pub(crate) fn row(self, target: usize, destination: usize) -> Result<Span> {
        let Self { indptr, indices, known } = self;
        if destination + 1 >= indptr.len() {
            return Ok(Span { start: 0, end: 0 });
        }
        let span = with_ids!(|indptr| Span::of(indptr, destination, indices.len()))?;
        if span.len() > parallel::PIECE {
            parallel::check_interrupt()?;
        }
        Ok(known.map_or(span, |known| known.part_of(span, target)))
    }

    pub(crate) fn contains(self, target: usize, source: usize, destination: usize) -> Result<bool> {
        let (span, indices) = (self.row(target, destination)?, self.indices);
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
                match self.try_candidates(target, &mut rng)? {
                    Some(node) => *out = I::of(node),
                    None => memory::push(unlucky, (target, slot, rng))?,
                }
            }
            Ok(())
        })?;

        let mut left = Vec::new();
        memory::reserve(&mut left, unlucky.iter().map(Vec::len).sum())?;
        left.extend(unlucky.into_iter().flatten());
        left.sort_unstable_by_key(|(target, ..)| self.choices(target));
        let mut pace = parallel::Pace::default();
        for alike in left.chunk_by_mut(|a, b| self.choices(&a.0) == self.choices(&b.0)) {
            let free = self.free(alike[0].0)?;
            for (target, slot, rng) in alike {
                pace.advance(free.len() + 1)?;
                let own = free.iter().position(|&node| node == target.destination);
                let rank = (free.len() > own.iter().len())
                    .then(|| rng.below(free.len() - own.iter().len()))
                    .map(|rank| rank + usize::from(own.is_some_and(|own| own <= rank)));
                drawn[*slot] = I::of(rank.map_or(usize::MAX, |rank| free[rank]));
            }
        }
        Ok(drawn)
    }

    fn target(&self, position: usize, source: usize, destination: usize) -> Result<Target> {
        let is_held_out = self.held_out.map_or(Ok(false), |held_out| {
            Linked { known: None, ..held_out }.contains(position, source, destination)
        })?;
        let candidates = self.destinations.existing(position);
        Ok(Target { position, source, destination, is_held_out, candidates })
    }

    /// A sort key. Targets with equal keys have the same free nodes, and so can share a list.
    fn choices(&self, target: &Target) -> (usize, bool, usize, [Option<i64>; 3]) {
        let mut lists = self.linked.iter().chain(&self.held_out);
        let times = std::array::from_fn(|_| Some(lists.next()?.known?.by[target.position]));
        (target.source, target.is_held_out, target.candidates, times)
    }

    /// Whether no edge or loop rules the node out. The caller skips the target's own destination.
    fn is_free(&self, target: Target, node: usize) -> Result<bool> {
        if self.exclude_loops && node == target.source {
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

    fn try_candidates(&self, target: Target, rng: &mut Rng) -> Result<Option<usize>> {
        for _ in 0..target.candidates.min(MOST_TRIALS) {
            let node = self.destinations.node(rng.below(target.candidates));
            if node != target.destination && self.is_free(target, node)? {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    /// Every candidate that is free, in their order.
    fn free(&self, target: Target) -> Result<Vec<usize>> {
        const STEP: usize = 4096;

        let mut parts = memory::filled(target.candidates.div_ceil(STEP), Vec::new())?;
        parallel::for_each(parts.iter_mut().enumerate(), |(part, free)| {
            for rank in part * STEP..target.candidates.min((part + 1) * STEP) {
                let node = self.destinations.node(rank);
                if self.is_free(target, node)? {
                    memory::push(free, node)?;
                }
            }
            Ok(())
        })?;
        let mut free = Vec::new();
        memory::reserve(&mut free, parts.iter().map(Vec::len).sum())?;
        free.extend(parts.into_iter().flatten());
        Ok(free)
    }
}
