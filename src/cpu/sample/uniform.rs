//! Uniform draws from a span.
//!
//! Floyd's algorithm (Bentley and Floyd, "A sample of brilliance", 1987) makes a uniform subset
//! of `k` in `k` draws, whatever the row's length: for each of the last `k` positions in turn, it
//! draws from everything up to that position, and takes the position itself on a repeat.

use crate::cpu::csr::Span;
use crate::cpu::rng::Rng;

/// A set of offsets into a row. It is empty between uses.
#[derive(Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    pub(super) fn fit(&mut self, len: usize) {
        if self.0.len() * 64 < len {
            self.0 = vec![0; len.div_ceil(64).next_power_of_two()];
        }
    }

    #[inline(always)]
    pub(super) fn contains(&self, offset: usize) -> bool {
        self.0[offset / 64] >> (offset % 64) & 1 == 1
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, offset: usize) {
        self.0[offset / 64] |= 1 << (offset % 64);
    }

    /// Empties the set, whose members are `edges` counted from `start`.
    #[inline(always)]
    pub(super) fn clear(&mut self, start: usize, edges: &[usize]) {
        edges.iter().for_each(|edge| self.0[(edge - start) / 64] = 0);
    }
}

/// `count` distinct positions, fewer than there are.
#[inline(always)]
pub(super) fn distinct(
    span: Span,
    count: usize,
    mut rng: Rng,
    taken: &mut Bits,
    out: &mut Vec<usize>,
) {
    let (before, len) = (out.len(), span.len());
    taken.fit(len);
    out.extend((len - count..len).map(|last| {
        let drawn = rng.below(last + 1);
        let offset = std::hint::select_unpredictable(taken.contains(drawn), last, drawn);
        taken.insert(offset);
        span.start + offset
    }));
    taken.clear(span.start, &out[before..]);
}

/// `count` independent draws.
#[inline(always)]
pub(super) fn repeated(span: Span, count: usize, mut rng: Rng, out: &mut Vec<usize>) {
    out.extend((0..count).map(|_| span.start + rng.below(span.len())));
}
