//! Finds the entries at given cells of a CSR matrix.
//!
//! Each query lists its row, and a [`Picker`] takes the entries that have its column. A sorted row
//! is searched by bisection, and any other is scanned.

use std::ops::Range;

use crate::cpu::csr::Span;
use crate::cpu::rows::{Picker, Picks};
use crate::cpu::sample::Scratch;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::simd::{prefetch, prefetch_run};

/// Picks, from the row of query `i`, the entries whose column is `columns[i]`.
pub(crate) struct Lookup<'a, I> {
    pub(crate) indices: &'a [I],
    pub(crate) sorted: bool,
    pub(crate) columns: &'a [I],
}

impl<I: Id> Lookup<'_, I> {
    /// The part of the row that can hold `column`.
    #[inline(always)]
    fn candidates(&self, span: Span, column: I) -> Range<usize> {
        if !self.sorted {
            return span.range();
        }
        let row = &self.indices[span.range()];
        let before = row.partition_point(|&other| other < column);
        let count = match row.get(before + 1) {
            Some(&next) if next == column => {
                row[before..].partition_point(|&other| other == column)
            }
            _ => usize::from(before < row.len()),
        };
        span.start + before..span.start + before + count
    }
}

impl<I: Id> Picker for Lookup<'_, I> {
    fn count(&self, query: usize, span: Span) -> Result<usize> {
        let column = self.columns[query];
        let candidates = &self.indices[self.candidates(span, column)];
        Ok(match candidates {
            [first, .., last] if self.sorted && first == last => candidates.len(),
            _ => candidates.iter().filter(|&&other| other == column).count(),
        })
    }

    fn pick(&self, query: usize, span: Span, _: &mut Scratch, out: &mut Picks<'_>) -> Result<()> {
        let column = self.columns[query];
        out.positions
            .extend(self.candidates(span, column).filter(|&at| self.indices[at] == column));
        Ok(())
    }

    fn prefetch(&self, span: Span, _: usize) {
        // Prefetch all of a short row. For a long one, prefetch the first three levels of the
        // search.
        match span.len() {
            len @ 64.. if self.sorted => {
                (1..8).for_each(|at| prefetch(self.indices, span.start + len * at / 8))
            }
            len => prefetch_run(self.indices, span.start, len, 8),
        }
    }
}
