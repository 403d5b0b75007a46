//! Running sums of the weights of long rows, so that a draw there need not read the row.
//!
//! Short rows are summed on each visit, which costs less than the cache misses of an index.

use super::weighted;
use crate::cpu::column::Column;
use crate::cpu::csr::{self, Span};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};

/// The shortest row that is indexed.
const HUB: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Hub<'a> {
    pub(super) sums: &'a [f64],
    pub(super) eligible: usize,
}

struct Entry {
    span: Span,
    /// Where the row's sums start.
    offset: usize,
    eligible: usize,
}

pub(crate) struct HubWeights {
    /// Which entry, plus one, starts in each block of `HUB` edges. No two hubs can.
    directory: Buffer<u32>,
    entries: Vec<Entry>,
    sums: Buffer<f64>,
    /// No weight is 0, so a row can be counted without being read.
    pub(crate) are_all_positive: bool,
}

impl HubWeights {
    pub(crate) fn new<O: Id>(indptr: &[O], num_edges: usize, weights: &Column<'_>) -> Result<Self> {
        let mut directory = Buffer::zeroed(num_edges.div_ceil(HUB))?;
        let (mut entries, mut total, mut pace) = (Vec::new(), 0, Pace::default());
        for row in 0..csr::num_rows(indptr.len())? {
            pace.advance(1)?;
            let span = Span::of(indptr, row, num_edges)?;
            if span.len() >= HUB {
                memory::push(&mut entries, Entry { span, offset: total, eligible: 0 })?;
                directory[span.start / HUB] = entries.len() as u32;
                total += span.len();
            }
        }
        let mut sums = Buffer::new(total)?;
        let mut rest = &mut sums[..];
        let tasks = entries.iter_mut().map(|entry| (carve(&mut rest, entry.span.len()), entry));
        parallel::for_each_with(tasks, |row, (sums, entry)| {
            entry.eligible = weighted::read(weights, entry.span, row, &|edge| edge as i64)?;
            weighted::accumulate(row, sums)
        })?;
        Ok(Self { directory, entries, sums, are_all_positive: false })
    }

    #[inline]
    pub(super) fn get(&self, span: Span) -> Option<Hub<'_>> {
        if span.len() < HUB {
            return None;
        }
        let entry =
            &self.entries[(*self.directory.get(span.start / HUB)? as usize).checked_sub(1)?];
        (entry.span.range() == span.range()).then(|| Hub {
            sums: &self.sums[entry.offset..][..span.len()],
            eligible: entry.eligible,
        })
    }
}
