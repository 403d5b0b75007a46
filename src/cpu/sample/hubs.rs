//! Running sums of the weights of long rows, so that a draw there need not read the row.
//!
//! The sums serve any long part of a row, such as the edges before some time. A sum cannot tell a
//! tiny weight from 0, so the index also has a bit for each edge whose weight is positive.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, Zeroable};

use super::weighted;
use super::wheel::Wheel;
use crate::cpu::column::Column;
use crate::cpu::csr::Span;
use crate::cpu::long_rows::LongRows;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::stored::stored;

const BLOCK: usize = u64::BITS as usize;

/// Which of `BLOCK` edges have a positive weight, and how many earlier ones in their row do.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Positive {
    bits: u64,
    before: u64,
}

pub(crate) struct HubWeights {
    rows: LongRows,
    sums: Buffer<f64>,
    positive: Buffer<Positive>,
    /// No weight is 0, so a row can be counted without being read.
    pub(crate) are_all_positive: bool,
    /// The sums of some row are not in the weights' own unit.
    pub(super) is_rescaled: bool,
}

/// A part of a long row, with the whole row's index.
#[derive(Clone, Copy)]
pub(super) struct Hub<'a> {
    span: Span,
    row_start: usize,
    sums: &'a [f64],
    positive: &'a [Positive],
}

stored!(HubWeights { rows, sums, positive, are_all_positive, is_rescaled });

impl HubWeights {
    pub(crate) fn new<O: Id>(indptr: &[O], num_edges: usize, weights: &Column<'_>) -> Result<Self> {
        let rows = LongRows::new(indptr, num_edges)?;
        let mut sums = Buffer::new(rows.num_edges())?;
        let mut positive = Buffer::new(rows.num_blocks(BLOCK))?;
        let (mut sums_left, mut positive_left) = (&mut sums[..], &mut positive[..]);
        let tasks = rows.iter().map(|row| {
            let sums = carve(&mut sums_left, row.span.len());
            (row.span, sums, carve(&mut positive_left, row.blocks(BLOCK).len()))
        });
        let is_rescaled = AtomicBool::new(false);
        parallel::for_each_with(tasks, |row, (span, sums, positive)| {
            weighted::read(weights, span, row, &|edge| edge as i64)?;
            mark_positive(row, positive)?;
            is_rescaled.fetch_or(weighted::accumulate(row, sums)?, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(Self {
            rows,
            sums,
            positive,
            are_all_positive: false,
            is_rescaled: is_rescaled.into_inner(),
        })
    }

    /// The index for `span`, if that is long.
    #[inline]
    pub(super) fn get(&self, span: Span) -> Option<Hub<'_>> {
        self.rows.around(span).map(|row| Hub {
            span,
            row_start: row.span.start,
            sums: &self.sums[row.edges()],
            positive: &self.positive[row.blocks(BLOCK)],
        })
    }
}

fn mark_positive(weights: &[f64], blocks: &mut [Positive]) -> Result<()> {
    let (mut chunks, mut before, mut pace) = (weights.chunks(BLOCK), 0, Pace::default());
    for block in blocks {
        pace.advance(BLOCK)?;
        let weights = chunks.next().unwrap_or_default().iter();
        let bits = weights.rfold(0, |bits, &weight| bits << 1 | u64::from(weight > 0.0));
        *block = Positive { bits, before };
        before += u64::from(bits.count_ones());
    }
    Ok(())
}

impl<'a> Hub<'a> {
    /// How many edges of the row before the position `edge` have a positive weight.
    fn positive_before(self, edge: usize) -> usize {
        let offset = edge - self.row_start;
        let Positive { bits, before } = self.positive[offset / BLOCK];
        before as usize + (bits & ((1 << (offset % BLOCK)) - 1)).count_ones() as usize
    }

    fn is_positive(self, edge: usize) -> bool {
        let offset = edge - self.row_start;
        self.positive[offset / BLOCK].bits >> (offset % BLOCK) & 1 == 1
    }

    /// How many edges have a positive weight and are not `excluded`.
    pub(super) fn count_eligible(self, excluded: &[usize]) -> usize {
        let lost = excluded.iter().filter(|&&edge| self.is_positive(edge)).count();
        self.positive_before(self.span.end) - self.positive_before(self.span.start) - lost
    }

    /// Appends those edges, in order. `excluded` ascends.
    pub(super) fn list_eligible(self, excluded: &[usize], out: &mut Vec<usize>) -> Result<()> {
        let (mut block, mut pace) = ((self.span.start - self.row_start) / BLOCK, Pace::default());
        while self.row_start + block * BLOCK < self.span.end {
            pace.advance(BLOCK)?;
            let Positive { mut bits, before } = self.positive[block];
            let first = self.row_start + block * BLOCK;
            // A search steps over a run of blocks whose weights are all 0.
            block += match bits {
                0 => self.positive[block + 1..].partition_point(|it| it.before == before).max(1),
                _ => 1,
            };
            while bits != 0 {
                let edge = first + bits.trailing_zeros() as usize;
                if self.span.range().contains(&edge) && excluded.binary_search(&edge).is_err() {
                    memory::push(out, edge)?;
                }
                bits &= bits - 1;
            }
        }
        Ok(())
    }

    /// A wheel with all the edges of the span.
    pub(super) fn wheel(self) -> Wheel<'a> {
        let (start, end) = (self.span.start - self.row_start, self.span.end - self.row_start);
        let base = start.checked_sub(1).map_or(0.0, |last| self.sums[last]);
        Wheel::new(self.span, &self.sums[start..end], base)
    }
}
