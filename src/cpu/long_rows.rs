//! The long rows of a matrix, for the indexes that cover only those.
//!
//! Reading a short row costs less than the cache misses of an index would. So such an index keeps
//! values for the edges of the long rows alone, one row after another.

use std::ops::Range;

use super::csr::{self, Span};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::stored::stored;

/// The fewest edges of a long row.
pub(crate) const LONG: usize = 256;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct LongRow {
    pub(crate) span: Span,
    /// How many long rows come before it, and how many edges those have.
    rows_before: usize,
    edges_before: usize,
}

impl LongRow {
    /// Its part of an array that has a value for each edge of the long rows.
    pub(crate) fn edges(self) -> Range<usize> {
        self.edges_before..self.edges_before + self.span.len()
    }

    /// Its part of an array that has a value for every `size` edges, and a spare one for each row.
    /// The part holds at least `len / size + 1` values.
    pub(crate) fn blocks(self, size: usize) -> Range<usize> {
        let Range { start, end } = self.edges();
        start / size + self.rows_before..end / size + self.rows_before + 1
    }
}

pub(crate) struct LongRows {
    rows: Vec<LongRow>,
    /// For every `LONG`th position: the long row that holds it, plus one, or else 0.
    directory: Buffer<u32>,
}

stored!(LongRows { rows, directory });

impl LongRows {
    pub(crate) fn new<O: Id>(indptr: &[O], num_edges: usize) -> Result<Self> {
        let mut directory = Buffer::zeroed(num_edges.div_ceil(LONG))?;
        let (mut rows, mut edges_before, mut pace) = (Vec::new(), 0, Pace::default());
        for row in 0..csr::num_rows(indptr.len())? {
            pace.advance(1)?;
            let span = Span::of(indptr, row, num_edges)?;
            if span.len() >= LONG {
                let rows_before = rows.len();
                memory::push(&mut rows, LongRow { span, rows_before, edges_before })?;
                directory[span.start.div_ceil(LONG)..span.end.div_ceil(LONG)]
                    .fill(rows.len() as u32);
                edges_before += span.len();
            }
        }
        Ok(Self { rows, directory })
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = LongRow> + Send {
        self.rows.iter().copied()
    }

    /// The length of an array for [`LongRow::edges`].
    pub(crate) fn num_edges(&self) -> usize {
        self.rows.last().map_or(0, |row| row.edges().end)
    }

    /// The length of an array for [`LongRow::blocks`].
    pub(crate) fn num_blocks(&self, size: usize) -> usize {
        self.rows.last().map_or(0, |row| row.blocks(size).end)
    }

    /// The row that `span` lies in, if `span` itself is long.
    #[inline]
    pub(crate) fn around(&self, span: Span) -> Option<LongRow> {
        if span.len() < LONG {
            return None;
        }
        let number = *self.directory.get(span.start.div_ceil(LONG))? as usize;
        let row = self.rows[number.checked_sub(1)?];
        (row.span.start <= span.start && span.end <= row.span.end).then_some(row)
    }
}
