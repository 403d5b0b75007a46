//! Offsets arrays (`indptr`): reading a row's span, checking them all, and expanding them.
//!
//! Row `i` holds the entries at positions `indptr[i]..indptr[i + 1]`. The offsets come from the
//! caller and can change at any time, so [`Span::of`] checks each pair as it reads it.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;

/// The positions of one row's entries.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    /// The checked span of `row`, in a matrix of `entries` entries. The row must exist.
    #[inline(always)]
    pub(crate) fn of<O: Id>(indptr: &[O], row: usize, entries: usize) -> Result<Self> {
        let (start, end) = (indptr[row].index(), indptr[row + 1].index());
        if start > end || end > entries {
            return Err(broken(row, start as i64, end as i64, entries));
        }
        Ok(Self { start, end })
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

#[cold]
fn broken(row: usize, start: i64, end: i64, entries: usize) -> Error {
    let found = format!("indptr[{row}] = {start} and indptr[{}] = {end}", row + 1);
    match end {
        _ if start > end => error!("{found}, but indptr must never decrease"),
        _ if start < 0 => error!("{found}, but offsets must not be negative"),
        _ => error!("{found}, but offsets must not exceed {entries}, the length of indices"),
    }
}

pub(crate) fn num_rows(indptr_len: usize) -> Result<usize> {
    indptr_len.checked_sub(1).ok_or_else(|| error!("indptr is empty; it needs at least one offset"))
}

fn ensure_spans<O: Id>(indptr: &[O], rows: usize, entries: usize) -> Result<()> {
    parallel::in_pieces(0..rows, |mut rows| {
        rows.try_for_each(|row| Span::of(indptr, row, entries).map(drop))
    })
}

/// Checks that `indptr` climbs from 0 to `entries`.
pub(crate) fn validate<O: Id>(indptr: &[O], entries: usize) -> Result<()> {
    let rows = num_rows(indptr.len())?;
    ensure!(indptr[0].wide() == 0, "indptr must start at 0, not {}", indptr[0]);
    ensure_spans(indptr, rows, entries)?;
    let last = indptr[rows];
    ensure!(last.index() == entries, "indptr ends at {last}, but indices has {entries} elements");
    Ok(())
}

/// How many entries the rows of `indptr` have together. It need not start at 0.
pub(crate) fn total<O: Id>(indptr: &[O]) -> Result<usize> {
    let rows = num_rows(indptr.len())?;
    ensure_spans(indptr, rows, i64::MAX as usize)?;
    Ok(indptr[rows].index().saturating_sub(indptr[0].index()))
}

/// Writes `label(row)` once for each entry of each row. `out` has [`total`] elements.
pub(crate) fn expand_into<O: Id, T: Copy + Send>(
    indptr: &[O],
    out: &mut [T],
    label: impl Fn(usize) -> T + Sync,
) -> Result<()> {
    /// A short row always writes this many labels, which saves a mispredicted branch. The next row
    /// overwrites the excess.
    const OVERSHOOT: usize = 8;

    let base = indptr.first().map_or(0, |offset| offset.index());
    parallel::for_each(out.chunks_mut(parallel::LIGHT_CHUNK).enumerate(), |(part, out)| {
        let first = base.wrapping_add(part * parallel::LIGHT_CHUNK);
        let mut row = indptr.partition_point(|offset| offset.index() <= first).saturating_sub(1);
        let mut done = 0;
        while done < out.len() {
            ensure!(row + 1 < indptr.len(), "indptr changed during the call");
            let end = indptr[row + 1].index().saturating_sub(first).clamp(done, out.len());
            match out[done..].first_chunk_mut::<OVERSHOOT>() {
                Some(window) if end - done <= OVERSHOOT => *window = [label(row); OVERSHOOT],
                _ => out[done..end].fill(label(row)),
            }
            (row, done) = (row + 1, end);
        }
        Ok(())
    })
}

/// The row of each entry.
pub(crate) fn expand<O: Id, I: Id>(indptr: &[O]) -> Result<Buffer<I>> {
    I::ensure_holds(indptr.len().saturating_sub(2), "rows")?;
    let mut rows = Buffer::new(total(indptr)?)?;
    expand_into(indptr, &mut rows, I::of)?;
    Ok(rows)
}
