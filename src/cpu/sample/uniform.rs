//! Uniform draws from a span.
//!
//! Floyd's algorithm (Bentley and Floyd, "A sample of brilliance", 1987) makes a uniform subset
//! of `k` in `k` draws, whatever the row's length: for each of the last `k` positions in turn, it
//! draws from everything up to that position, and takes the position itself on a repeat.

use std::hint::select_unpredictable;

use crate::cpu::csr::Span;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::in_pieces;
use crate::runtime::rng::Rng;

/// Up to this many draws from a long row are told apart without a set in memory, whose stores would
/// hold up the loads of the next draws.
const FEW: usize = 16;

/// A set of offsets into a row. It is empty between uses.
#[derive(Default)]
pub(crate) struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    pub(crate) fn fit(&mut self, len: usize) -> Result<()> {
        if self.0.len() * 64 < len {
            memory::resize(&mut self.0, len.div_ceil(64), 0)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn contains(&self, offset: usize) -> bool {
        self.0[offset / 64] >> (offset % 64) & 1 == 1
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, offset: usize) {
        self.0[offset / 64] |= 1 << (offset % 64);
    }

    /// Empties the set, whose members are `edges` counted from `start`.
    #[inline(always)]
    pub(crate) fn clear(&mut self, start: usize, edges: &[usize]) {
        edges.iter().for_each(|edge| self.0[(edge - start) / 64] = 0);
    }
}

/// Fills `out` with distinct positions, fewer than there are. `drawn` hears of each at once.
#[inline(always)]
pub(super) fn distinct(
    span: Span,
    mut rng: Rng,
    taken: &mut Bits,
    out: &mut [usize],
    drawn: impl Fn(usize),
) -> Result<()> {
    let lasts = span.len() - out.len()..span.len();
    if span.len() <= 64 {
        // The set fits in a register.
        let mut taken = 0_u64;
        for (out, last) in out.iter_mut().zip(lasts) {
            let offset = rng.below(last + 1);
            let offset = select_unpredictable(taken >> offset & 1 == 1, last, offset);
            taken |= 1 << offset;
            *out = span.start + offset;
            drawn(*out);
        }
        return Ok(());
    }
    if out.len() <= FEW {
        // The register rules out most repeats, and a search settles the rest.
        let mut taken = 0_u64;
        for (at, last) in lasts.enumerate() {
            let mut edge = span.start + rng.below(last + 1);
            if taken >> (edge % 64) & 1 == 1 && out[..at].contains(&edge) {
                edge = span.start + last;
            }
            taken |= 1 << (edge % 64);
            out[at] = edge;
            drawn(edge);
        }
        return Ok(());
    }
    taken.fit(span.len())?;
    in_pieces(
        0..out.len(),
        #[inline(always)]
        |piece| {
            for (last, out) in (lasts.start + piece.start..).zip(&mut out[piece]) {
                let offset = rng.below(last + 1);
                let offset = if taken.contains(offset) { last } else { offset };
                taken.insert(offset);
                *out = span.start + offset;
                drawn(*out);
            }
            Ok(())
        },
    )?;
    taken.clear(span.start, out);
    Ok(())
}

/// Fills `out` with independent draws.
#[inline(always)]
pub(super) fn repeated(
    span: Span,
    mut rng: Rng,
    out: &mut [usize],
    drawn: impl Fn(usize),
) -> Result<()> {
    in_pieces(
        0..out.len(),
        #[inline(always)]
        |piece| {
            for out in &mut out[piece] {
                *out = span.start + rng.below(span.len());
                drawn(*out);
            }
            Ok(())
        },
    )
}
