//! Copies listed rows of a table.
//!
//! The rows are scattered, so nearly every one is a cache miss. Their ids are known in advance, so
//! each row is prefetched well before it is copied, and the misses overlap.

use crate::runtime::error::{Error, Result, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::simd::prefetch_run;

/// Bytes of output per task.
const TASK_BYTES: usize = 128 << 10;

/// Rows `index` of `table`, which has `rows` rows of `width` bytes. Negative ids count from the
/// end.
pub(crate) fn gather<I: Id>(
    table: &[u8],
    rows: usize,
    width: usize,
    index: &[I],
) -> Result<Buffer<u8>> {
    let mut out = Buffer::new(index.len().saturating_mul(width))?;
    gather_into(table, rows, width, index, &mut out)?;
    Ok(out)
}

pub(crate) fn gather_into<I: Id>(
    table: &[u8],
    rows: usize,
    width: usize,
    index: &[I],
    out: &mut [u8],
) -> Result<()> {
    if width == 0 {
        return index.iter().try_for_each(|&id| resolve(id, rows).map(drop));
    }
    let step = (TASK_BYTES / width.max(16)).max(1);
    parallel::for_each(index.chunks(step).zip(out.chunks_mut(step * width)), |(index, out)| {
        // A constant width turns the copy into one load and one store.
        match width {
            1 => copy_rows(table, rows, 1, index, out),
            2 => copy_rows(table, rows, 2, index, out),
            4 => copy_rows(table, rows, 4, index, out),
            8 => copy_rows(table, rows, 8, index, out),
            _ => copy_rows(table, rows, width, index, out),
        }
    })
}

#[inline(always)]
fn copy_rows<I: Id>(
    table: &[u8],
    rows: usize,
    width: usize,
    index: &[I],
    out: &mut [u8],
) -> Result<()> {
    // About 32 cache lines are on their way at any time.
    let ahead = (32 / width.div_ceil(64)).max(2);
    for (at, (&id, out)) in index.iter().zip(out.chunks_exact_mut(width)).enumerate() {
        if let Some(later) = index.get(at + ahead) {
            prefetch_run(table, later.index().wrapping_mul(width), width, 16);
        }
        out.copy_from_slice(&table[resolve(id, rows)? * width..][..width]);
    }
    Ok(())
}

#[inline(always)]
fn resolve<I: Id>(id: I, rows: usize) -> Result<usize> {
    let row = if id.wide() < 0 { id.index().wrapping_add(rows) } else { id.index() };
    if row < rows { Ok(row) } else { Err(no_such_row(id.wide(), rows)) }
}

#[cold]
pub(crate) fn no_such_row(id: i64, rows: usize) -> Error {
    error!(Index, "index {id} is out of range for an input of {rows} rows")
}
