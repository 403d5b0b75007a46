//! Joins two matrices row by row, so that each row has the entries of the first and then of the
//! second.

use super::csr::Span;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, carve};

/// Rows per task.
const ROWS: usize = 2048;

/// The offset of `row`. Rows past the matrix's last are empty.
fn offset(indptr: Ids<'_>, row: usize) -> usize {
    indptr.get(row.min(indptr.len() - 1)) as usize
}

/// The offsets of the result. Those of both matrices are valid.
pub(crate) fn offsets<O: Id>(indptrs: [Ids<'_>; 2], num_rows: usize) -> Result<Buffer<O>> {
    crate::runtime::id::tabulate(num_rows + 1, |row| {
        O::of(offset(indptrs[0], row) + offset(indptrs[1], row))
    })
}

/// The values of the result, from `size` bytes for each entry of each matrix.
pub(crate) fn values(indptrs: [Ids<'_>; 2], values: [&[u8]; 2], size: usize) -> Result<Buffer<u8>> {
    let mut joined = Buffer::new(values[0].len() + values[1].len())?;
    let (num_rows, mut left) = (indptrs[0].len().max(indptrs[1].len()) - 1, &mut joined[..]);
    let tasks = (0..num_rows).step_by(ROWS).map(|first| {
        let rows = first..num_rows.min(first + ROWS);
        let len: usize = indptrs.iter().map(|&it| offset(it, rows.end) - offset(it, first)).sum();
        (rows, carve(&mut left, len * size))
    });
    parallel::for_each(tasks, |(rows, mut out)| {
        // The first matrix is copied in long stretches, between the rows where the second has any.
        let (mut done, later) = (offset(indptrs[0], rows.start), indptrs[1]);
        let mut copy = |matrix: usize, span: Span| {
            let bytes = &values[matrix][span.start * size..span.end * size];
            carve(&mut out, bytes.len()).copy_from_slice(bytes);
        };
        for row in rows.clone().filter(|&row| offset(later, row) < offset(later, row + 1)) {
            let end = offset(indptrs[0], row + 1);
            copy(0, Span { start: std::mem::replace(&mut done, end), end });
            copy(1, with_ids!(|later| Span::of(later, row, usize::MAX))?);
        }
        copy(0, Span { start: done, end: offset(indptrs[0], rows.end) });
        Ok(())
    })?;
    Ok(joined)
}
