//! Copies listed rows of a table.
//!
//! The rows are scattered, so nearly every one misses the cache, and the cache of page addresses
//! too. Their ids are known in advance, so the misses can overlap. The two ends of a row are
//! prefetched long before the rest, so that its lines do not all queue up behind the search for its
//! page. The copy is a loop of vector moves, since a call of `memcpy` for each row takes a third
//! longer.

use crate::runtime::error::{Error, Result, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::simd::{prefetch, prefetch_run, vectorized};

/// Bytes of output per task.
const TASK_BYTES: usize = 128 << 10;
/// How many rows ahead the two ends of a row are prefetched, and then the rest of it.
const ENDS_AHEAD: usize = 24;
const ROW_AHEAD: usize = 3;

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
        vectorized(
            #[inline(always)]
            || match width {
                // A constant width turns the copy into one load and one store.
                1 => copy_rows::<1, _>(table, rows, 1, index, out),
                2 => copy_rows::<2, _>(table, rows, 2, index, out),
                4 => copy_rows::<4, _>(table, rows, 4, index, out),
                8 => copy_rows::<8, _>(table, rows, 8, index, out),
                3 => copy_rows::<2, _>(table, rows, width, index, out),
                5..8 => copy_rows::<4, _>(table, rows, width, index, out),
                9..16 => copy_rows::<8, _>(table, rows, width, index, out),
                16..32 => copy_rows::<16, _>(table, rows, width, index, out),
                32..64 => copy_rows::<32, _>(table, rows, width, index, out),
                _ => copy_rows::<64, _>(table, rows, width, index, out),
            },
        )
    })
}

/// Copies each row in pieces of `PIECE` bytes, which is at most `width`.
#[inline(always)]
fn copy_rows<const PIECE: usize, I: Id>(
    table: &[u8],
    rows: usize,
    width: usize,
    index: &[I],
    out: &mut [u8],
) -> Result<()> {
    let start = |id: &I| id.index().wrapping_mul(width);
    for (at, (&id, out)) in index.iter().zip(out.chunks_exact_mut(width)).enumerate() {
        index.get(at + ENDS_AHEAD).inspect(|later| prefetch(table, start(later)));
        if PIECE >= 16 {
            let end = |id: &I| start(id).wrapping_add(width - 1);
            index.get(at + ENDS_AHEAD).inspect(|later| prefetch(table, end(later)));
            index.get(at + ROW_AHEAD).inspect(|later| prefetch_run(table, start(later), width, 16));
        }
        let row = &table[resolve(id, rows)? * width..][..width];
        let mut done = 0;
        loop {
            // The last piece overlaps the one before, so that every piece has the same size.
            let from = done.min(width - PIECE);
            out[from..from + PIECE].copy_from_slice(&row[from..from + PIECE]);
            done += PIECE;
            if done >= width {
                break;
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_gives_the_rows() {
        let index: Vec<i32> = (0..100).map(|at| at * 7 % 13 - 4).collect();
        for width in 0..200 {
            let table: Vec<u8> = (0..9 * width).map(|at| (at % 251) as u8).collect();
            let row = |id: &i32| table[id.rem_euclid(9) as usize * width..][..width].to_vec();
            let expected: Vec<u8> = index.iter().flat_map(row).collect();
            assert_eq!(gather(&table, 9, width, &index).unwrap()[..], expected);
        }
    }
}
