//! Sorts the entries of each row by column, stably.
//!
//! A column and the entry's place in the row are packed into one integer, so an unstable sort of
//! plain numbers does the job.

use std::ops::{BitOr, Shl, Shr};

use crate::cpu::csr::Span;
use crate::cpu::order;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, LIGHT_CHUNK, carve};

/// The columns and ids of a valid matrix, sorted. Without `ids`, an entry's id is its position.
pub(crate) fn sort_rows<I: Id>(
    indptr: &[I],
    indices: &[I],
    ids: Option<&[I]>,
    num_cols: usize,
) -> Result<(Buffer<I>, Buffer<I>)> {
    let (mut sorted, mut sorted_ids) = (Buffer::new(indices.len())?, Buffer::new(indices.len())?);
    // Tasks of about equal numbers of entries.
    let (mut tasks, mut first, mut done) = (Vec::new(), 0, 0);
    let (mut columns_left, mut ids_left) = (&mut sorted[..], &mut sorted_ids[..]);
    while first + 1 < indptr.len() {
        let rows = indptr[first + 1..].partition_point(|end| end.index() < done + LIGHT_CHUNK / 4);
        let last = (first + rows + 1).min(indptr.len() - 1);
        let len = indptr[last].index().wrapping_sub(done);
        ensure!(len <= columns_left.len(), "indptr changed during the call");
        let task = (first..last, done, carve(&mut columns_left, len), carve(&mut ids_left, len));
        memory::push(&mut tasks, task)?;
        (first, done) = (last, done + len);
    }

    type Keys = (Vec<u64>, Vec<u128>);
    parallel::for_each_with(
        tasks.into_iter(),
        |keys: &mut Keys, (rows, offset, columns, out_ids)| {
            for row in rows {
                let span = Span::of(indptr, row, offset + columns.len())?;
                ensure!(span.start >= offset, "indptr changed during the call");
                let out = span.start - offset..span.end - offset;
                let out = (&mut columns[out.clone()], &mut out_ids[out]);
                let id = |at| ids.map_or(I::of(span.start + at), |ids| ids[span.start + at]);
                if num_cols.max(span.len()) <= u32::MAX as usize {
                    sort_row(
                        &indices[span.range()],
                        &mut keys.0,
                        |key| key as u32 as usize,
                        id,
                        out,
                    )?;
                } else {
                    sort_row(&indices[span.range()], &mut keys.1, |key| key as usize, id, out)?;
                }
            }
            Ok(())
        },
    )?;
    Ok((sorted, sorted_ids))
}

/// `low` gives the lower half of a key.
#[inline(always)]
fn sort_row<I: Id, K>(
    row: &[I],
    keys: &mut Vec<K>,
    low: impl Fn(K) -> usize,
    id: impl Fn(usize) -> I,
    (columns, ids): (&mut [I], &mut [I]),
) -> Result<()>
where
    K: Copy + Ord + From<u64> + Shl<usize, Output = K> + Shr<usize, Output = K> + BitOr<Output = K>,
{
    let half = size_of::<K>() * 4;
    keys.clear();
    let key = |at: usize| K::from(row[at].index() as u64) << half | K::from(at as u64);
    memory::extend(keys, 0..row.len(), key)?;
    order::sort(keys)?;
    parallel::in_pieces(0..row.len(), |piece| {
        let out = columns[piece.clone()].iter_mut().zip(&mut ids[piece.clone()]);
        for (&key, (column, out)) in keys[piece].iter().zip(out) {
            (*column, *out) = (I::of(low(key >> half)), id(low(key)));
        }
        Ok(())
    })
}
