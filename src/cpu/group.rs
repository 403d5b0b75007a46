//! COO to CSR: a stable counting sort of entries by row, in two levels.
//!
//! Sending each entry straight to its row would miss the cache every time. The first pass sends it
//! to one of a few hundred bands of rows, a stream of writes each; the second sorts a band within
//! the cache. Being stable, the result does not depend on how the work was split.

use bytemuck::Pod;

use super::id::{self, Id};
use crate::error::error;
use crate::memory::{self, Buffer};
use crate::parallel::{self, carve};
use crate::{Error, Result};

const MAX_BANDS: usize = 256;
/// A band should have about this many entries, unless that makes too many bands.
const BAND_ENTRIES: usize = 1 << 14;
/// The first pass cuts the input into at most this many tasks.
const MAX_TASKS: usize = 64;

/// Entries in row order, as two arrays. The second costs nothing if `B` is `()`.
pub(crate) struct Grouped<O, A, B> {
    pub(crate) indptr: Buffer<O>,
    pub(crate) first: Buffer<A>,
    pub(crate) second: Buffer<B>,
}

/// The part of one band that one task of the first pass fills, or a whole band in the second.
struct Stream<'a, A, B> {
    /// Counted from the band's first row.
    rows: &'a mut [u32],
    first: &'a mut [A],
    second: &'a mut [B],
}

impl<A, B> Stream<'_, A, B> {
    fn carve(&mut self, len: usize) -> Self {
        Self {
            rows: carve(&mut self.rows, len),
            first: carve(&mut self.first, len),
            second: carve(&mut self.second, len),
        }
    }
}

/// Groups `entry(0)`, `entry(1)` and so on by `rows`, the argument called `name`, whose ids count
/// `things`.
pub(crate) fn group_by_row<O: Id, R: Id, A: Pod + Send, B: Pod + Send>(
    (name, rows): (&str, &[R]),
    (num_rows, things): (usize, &str),
    entry: impl Fn(usize) -> (A, B) + Sync,
) -> Result<Grouped<O, A, B>> {
    let len = rows.len();
    O::ensure_holds(len, "entries")?;
    let mut indptr = Buffer::<O>::new(num_rows.saturating_add(1))?;
    memory::ensure_available(len * (size_of::<u32>() + size_of::<A>() + size_of::<B>()))?;
    let wanted = len.max(num_rows).div_ceil(BAND_ENTRIES).clamp(1, MAX_BANDS);
    let shift = num_rows.div_ceil(wanted).next_power_of_two().ilog2().min(32);
    let bands = num_rows.div_ceil(1 << shift);
    let step = len.div_ceil(MAX_TASKS).max(2 * parallel::LIGHT_CHUNK);

    let mut counts = vec![vec![0_usize; bands]; len.div_ceil(step)];
    let tasks = rows.chunks(step).zip(&mut counts).enumerate();
    parallel::for_each(tasks, |(task, (rows, counts))| {
        for (at, row) in (task * step..).zip(rows) {
            if row.index() >= num_rows {
                return Err(id::out_of_range(name, at, row.wide(), num_rows, things));
            }
            counts[row.index() >> shift] += 1;
        }
        Ok(())
    })?;

    let mut band_rows = Buffer::new(len)?;
    let (mut first, mut second) = (Buffer::new(len)?, Buffer::new(len)?);
    let mut rest = Stream { rows: &mut band_rows, first: &mut first, second: &mut second };
    let mut streams: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(bands)).collect();
    for band in 0..bands {
        for (streams, counts) in streams.iter_mut().zip(&counts) {
            streams.push((0, rest.carve(counts[band])));
        }
    }
    parallel::for_each(
        rows.chunks(step).zip(streams).enumerate(),
        |(task, (rows, mut streams))| {
            spread(rows, |at| entry(task * step + at), shift, &mut streams)
                .ok_or_else(|| changed(name))
        },
    )?;

    let mut rest = Stream { rows: &mut band_rows, first: &mut first, second: &mut second };
    let mut before = 0;
    let tasks = indptr[..num_rows].chunks_mut(1 << shift).enumerate().map(|(band, starts)| {
        let len: usize = counts.iter().map(|counts| counts[band]).sum();
        before += len;
        (before - len, starts, rest.carve(len))
    });
    parallel::for_each_with(tasks, |scratch, (offset, starts, band)| {
        sort_band(offset, starts, band, scratch)?.ok_or_else(|| changed(name))
    })?;
    indptr[num_rows] = O::of(len);
    Ok(Grouped { indptr, first, second })
}

fn changed(name: &str) -> Error {
    error!("{name} changed during the call")
}

/// Appends each entry to its band's stream, which comes with how much of it is filled.
fn spread<R: Id, A, B>(
    rows: &[R],
    entry: impl Fn(usize) -> (A, B),
    shift: u32,
    streams: &mut [(usize, Stream<'_, A, B>)],
) -> Option<()> {
    for (at, row) in rows.iter().map(|row| row.index()).enumerate() {
        let (filled, stream) = streams.get_mut(row >> shift)?;
        *stream.rows.get_mut(*filled)? = (row & ((1 << shift) - 1)) as u32;
        (stream.first[*filled], stream.second[*filled]) = entry(at);
        *filled += 1;
    }
    Some(())
}

/// Sorts a band whose entries start at `offset`, and writes where each of its rows starts.
fn sort_band<O: Id, A: Pod, B: Pod>(
    offset: usize,
    starts: &mut [O],
    band: Stream<'_, A, B>,
    (next, first, second): &mut (Vec<usize>, Buffer<A>, Buffer<B>),
) -> Result<Option<()>> {
    next.clear();
    next.resize(starts.len(), 0);
    for &row in &*band.rows {
        let Some(count) = next.get_mut(row as usize) else { return Ok(None) };
        *count += 1;
    }
    let mut total = 0;
    for (start, next) in starts.iter_mut().zip(next.iter_mut()) {
        *start = O::of(offset + total);
        total += std::mem::replace(next, total);
    }
    first.resize(total)?;
    second.resize(total)?;
    let (first, second) = (&mut first[..], &mut second[..]);
    for ((&row, &a), &b) in band.rows.iter().zip(&*band.first).zip(&*band.second) {
        let at = &mut next[row as usize];
        (first[*at], second[*at]) = (a, b);
        *at += 1;
    }
    band.first.copy_from_slice(first);
    band.second.copy_from_slice(second);
    Ok(Some(()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::rng::Key;

    #[test]
    fn grouping_equals_a_stable_sort() {
        let shapes = [(0, 0), (5, 0), (1, 70_000), (7, 30), (1000, 300_000), (900_000, 999)];
        for (num_rows, len) in shapes {
            let mut rng = Key::new(len as u64).stream(0);
            let rows: Vec<i32> = (0..len).map(|_| rng.below(num_rows) as i32).collect();
            let mut order: Vec<usize> = (0..len).collect();
            order.sort_by_key(|&at| rows[at]);

            let grouped: Grouped<i64, _, _> =
                group_by_row(("row", &rows), (num_rows, "rows"), |at| (at, rows[at])).unwrap();
            assert_eq!(grouped.first[..], order);
            assert!(order.iter().zip(&*grouped.second).all(|(&at, &row)| rows[at] == row));
            for (row, &start) in grouped.indptr.iter().enumerate() {
                assert_eq!(start as usize, order.partition_point(|&at| rows[at] < row as i32));
            }
        }
    }
}
