//! Negatives for link prediction: for each source, destinations that it has no edge to.
//!
//! A candidate is checked by reading its in-edges. Candidates are uniform, so that costs the mean
//! degree however large the hubs are, and needs no index. A source that nearly every candidate
//! fails for gets one from the list of those that pass; either way the draw is uniform.

use super::csr::Span;
use super::id::{Id, Ids, with_ids};
use super::rng::Key;
use super::simd::vectorized;
use crate::error::error;
use crate::memory::Buffer;
use crate::{Error, Result, parallel};

const CHUNK: usize = 128;

/// A CSC matrix of the pairs that are ruled out.
#[derive(Clone, Copy)]
pub(crate) struct Linked<'a> {
    pub(crate) indptr: Ids<'a>,
    pub(crate) indices: Ids<'a>,
}

impl Linked<'_> {
    fn contains(self, source: usize, destination: usize) -> Result<bool> {
        let Self { indptr, indices } = self;
        if destination + 1 >= indptr.len() {
            return Ok(false);
        }
        let span = with_ids!(|indptr| Span::of(indptr, destination, indices.len()))?;
        Ok(with_ids!(|indices| vectorized(
            #[inline(always)]
            || indices[span.range()].iter().fold(false, |any, id| any | (id.index() == source))
        )))
    }
}

pub(crate) struct Corruption<'a> {
    pub(crate) linked: &'a [Linked<'a>],
    pub(crate) num_destinations: usize,
    pub(crate) exclude_loops: bool,
    pub(crate) key: Key,
}

impl Corruption<'_> {
    /// `count` destinations for each edge `src[i]`, `dst[i]`, none of them its own.
    pub(crate) fn draw<I: Id>(&self, src: &[I], dst: &[I], count: usize) -> Result<Buffer<I>> {
        let mut drawn = Buffer::new(src.len().saturating_mul(count))?;
        parallel::for_each(drawn.chunks_mut(CHUNK).enumerate(), |(task, drawn)| {
            for (slot, out) in (task * CHUNK..).zip(drawn) {
                *out =
                    I::of(self.one(slot, src[slot / count].index(), dst[slot / count].index())?);
            }
            Ok(())
        })?;
        Ok(drawn)
    }

    fn one(&self, slot: usize, source: usize, own: usize) -> Result<usize> {
        let passes = |candidate: usize| -> Result<bool> {
            let fails = candidate == own || (self.exclude_loops && candidate == source);
            let fails = self.linked.iter().try_fold(fails, |fails, linked| -> Result<bool> {
                Ok(fails || linked.contains(source, candidate)?)
            });
            Ok(!fails?)
        };
        let mut rng = self.key.stream(slot as u64);
        // So many attempts cost as much as the list does.
        for _ in 0..self.num_destinations {
            let candidate = rng.below(self.num_destinations);
            if passes(candidate)? {
                return Ok(candidate);
            }
        }
        let mut free = Vec::new();
        for candidate in 0..self.num_destinations {
            free.extend(passes(candidate)?.then_some(candidate));
        }
        if free.is_empty() {
            Err(no_negative(source as i64))
        } else {
            Ok(free[rng.below(free.len())])
        }
    }
}

pub(crate) fn no_negative(source: i64) -> Error {
    error!(
        "node {source} is linked to every possible destination, so its edges have no negatives; \
         leave them out of the targets, or ask for no negatives"
    )
}
