//! Joins a prefix of each row of a table into one array, as when padding is removed from walks.
//!
//! A running sum of the prefixes' lengths gives each row its own place in the result, so the rows
//! can be copied in parallel.

use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, Pace, carve};

/// Rows per task.
const ROWS: usize = 1024;

/// For each of `rows` rows of `width` values, how many come before its first pad.
pub(crate) fn lengths<T: Sync>(
    table: &[T],
    rows: usize,
    width: usize,
    is_pad: impl Fn(&T) -> bool + Sync,
) -> Result<Buffer<i64>> {
    let mut lengths = Buffer::new(rows)?;
    parallel::for_each(lengths.chunks_mut(ROWS).enumerate(), |(task, lengths)| {
        let mut pace = Pace::default();
        for (row, length) in (task * ROWS..).zip(lengths) {
            pace.advance(width)?;
            let values = &table[row * width..][..width];
            *length = values.iter().position(&is_pad).unwrap_or(width) as i64;
        }
        Ok(())
    })?;
    Ok(lengths)
}

/// Where each prefix starts in the result, and their total. None may be longer than `width`.
pub(crate) fn offsets(lengths: &[i64], width: usize) -> Result<(Buffer<i64>, usize)> {
    let (mut offsets, mut total) = (Buffer::new(lengths.len())?, 0_usize);
    let mut pace = Pace::default();
    for (row, (offset, &length)) in offsets.iter_mut().zip(lengths).enumerate() {
        pace.advance(1)?;
        ensure!(
            length as usize <= width,
            "lengths[{row}] = {length}, but a row has {width} values to take from"
        );
        *offset = total as i64;
        total = total.saturating_add(length as usize);
    }
    Ok((offsets, total))
}

/// Joins `total` values of `size` bytes: `lengths[i]` of them from value `i * stride` on.
pub(crate) fn concat(
    table: &[u8],
    size: usize,
    stride: usize,
    lengths: &[i64],
    total: usize,
) -> Result<Buffer<u8>> {
    let mut packed = Buffer::new(total.saturating_mul(size))?;
    let mut rest = &mut packed[..];
    let tasks = lengths.chunks(ROWS).enumerate().map(|(task, lengths)| {
        (task * ROWS, lengths, carve(&mut rest, lengths.iter().sum::<i64>() as usize * size))
    });
    parallel::for_each(tasks, |(first, lengths, mut out)| {
        let mut pace = Pace::default();
        for (row, &length) in (first..).zip(lengths) {
            pace.advance(length as usize)?;
            let bytes = length as usize * size;
            carve(&mut out, bytes).copy_from_slice(&table[row * stride * size..][..bytes]);
        }
        Ok(())
    })?;
    Ok(packed)
}
