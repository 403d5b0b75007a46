//! COO to CSR: a stable counting sort of entries by row, in two levels.
//!
//! Sending each entry straight to its row would miss the cache every time. The first pass sends it
//! to one of a few hundred bands of rows, a stream of writes each; the second sorts a band within
//! the cache. Being stable, the result does not depend on how the work was split.

use bytemuck::Pod;

use super::id::{self, Id};
use crate::error::{ensure, error};
use crate::memory::Buffer;
use crate::parallel::{self, carve};
use crate::{Error, Result};

const MAX_BANDS: usize = 256;
/// A band should have about this many entries, unless that makes too many bands.
const BAND_ENTRIES: usize = 1 << 14;
/// The first pass cuts the input into at most this many tasks.
const MAX_TASKS: usize = 64;

/// Entries in row order.
pub(crate) struct Grouped<O, V> {
    pub(crate) indptr: Buffer<O>,
    pub(crate) values: Buffer<V>,
    /// Where each entry was in the input.
    pub(crate) positions: Buffer<O>,
}

/// The part of one band that one task of the first pass fills, or a whole band in the second.
struct Stream<'a, O, V> {
    /// Counted from the band's first row.
    rows: &'a mut [u32],
    values: &'a mut [V],
    positions: &'a mut [O],
}

impl<'a, O, V> Stream<'a, O, V> {
    fn carve(&mut self, len: usize) -> Self {
        Self {
            rows: carve(&mut self.rows, len),
            values: carve(&mut self.values, len),
            positions: carve(&mut self.positions, len),
        }
    }
}

/// Groups `values` by `rows`, the argument called `name`, whose ids count `things`.
pub(crate) fn group_by_row<O: Id, R: Id, V: Pod + Send + Sync>(
    (name, rows): (&str, &[R]),
    values: &[V],
    (num_rows, things): (usize, &str),
) -> Result<Grouped<O, V>> {
    let len = rows.len();
    O::ensure_holds(len, "entries")?;
    let mut indptr = Buffer::<O>::new(num_rows.saturating_add(1))?;
    let wanted = len.max(num_rows).div_ceil(BAND_ENTRIES).clamp(1, MAX_BANDS);
    let shift = num_rows.div_ceil(wanted).next_power_of_two().ilog2().min(32);
    let bands = num_rows.div_ceil(1 << shift);
    let step = len.div_ceil(MAX_TASKS).max(2 * parallel::LIGHT_CHUNK);

    let mut counts = vec![vec![0_usize; bands]; len.div_ceil(step)];
    parallel::for_each(
        rows.chunks(step).zip(&mut counts).enumerate(),
        |(task, (rows, counts))| {
            for (at, row) in rows.iter().enumerate() {
                if row.index() >= num_rows {
                    return Err(id::out_of_range(
                        name,
                        task * step + at,
                        row.wide(),
                        num_rows,
                        things,
                    ));
                }
                counts[row.index() >> shift] += 1;
            }
            Ok(())
        },
    )?;

    let mut band_rows = Buffer::new(len)?;
    let mut out = (Buffer::new(len)?, Buffer::new(len)?);
    let mut rest = Stream { rows: &mut band_rows, values: &mut out.0, positions: &mut out.1 };
    let mut streams: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(bands)).collect();
    for band in 0..bands {
        for (streams, counts) in streams.iter_mut().zip(&counts) {
            streams.push((0, rest.carve(counts[band])));
        }
    }
    let tasks = rows.chunks(step).zip(values.chunks(step)).zip(streams).enumerate();
    parallel::for_each(tasks, |(task, ((rows, values), mut streams))| {
        spread(rows, values, task * step, shift, &mut streams).ok_or_else(|| changed(name))
    })?;

    let mut rest = Stream { rows: &mut band_rows, values: &mut out.0, positions: &mut out.1 };
    let mut before = 0;
    let tasks = indptr[..num_rows].chunks_mut(1 << shift).enumerate().map(|(band, starts)| {
        let len: usize = counts.iter().map(|counts| counts[band]).sum();
        before += len;
        (before - len, starts, rest.carve(len))
    });
    parallel::for_each_with(tasks, |scratch, (first, starts, band)| {
        ensure!(band.rows.iter().all(|&row| (row as usize) < starts.len()), "{}", changed(name));
        sort_band(first, starts, band, scratch)
    })?;
    indptr[num_rows] = O::of(len);
    Ok(Grouped { indptr, values: out.0, positions: out.1 })
}

fn changed(name: &str) -> Error {
    error!("{name} changed during the call")
}

/// Appends each entry to its band's stream, which comes with how much of it is filled.
fn spread<O: Id, R: Id, V: Copy>(
    rows: &[R],
    values: &[V],
    first: usize,
    shift: u32,
    streams: &mut [(usize, Stream<'_, O, V>)],
) -> Option<()> {
    for (at, (row, &value)) in rows.iter().zip(values).enumerate() {
        let (filled, stream) = streams.get_mut(row.index() >> shift)?;
        *stream.rows.get_mut(*filled)? = (row.index() & ((1 << shift) - 1)) as u32;
        stream.values[*filled] = value;
        stream.positions[*filled] = O::of(first + at);
        *filled += 1;
    }
    Some(())
}

/// Sorts a band whose entries start at `first`, and writes where each of its rows starts.
fn sort_band<O: Id, V: Pod>(
    first: usize,
    starts: &mut [O],
    band: Stream<'_, O, V>,
    (next, values, positions): &mut (Vec<usize>, Buffer<V>, Buffer<O>),
) -> Result<()> {
    next.clear();
    next.resize(starts.len(), 0);
    band.rows.iter().for_each(|&row| next[row as usize] += 1);
    let mut total = 0;
    for (start, next) in starts.iter_mut().zip(next.iter_mut()) {
        *start = O::of(first + total);
        total += std::mem::replace(next, total);
    }
    values.resize(total)?;
    positions.resize(total)?;
    let (values, positions) = (&mut values[..], &mut positions[..]);
    for ((&row, &value), &position) in band.rows.iter().zip(&*band.values).zip(&*band.positions) {
        let at = &mut next[row as usize];
        (values[*at], positions[*at]) = (value, position);
        *at += 1;
    }
    band.values.copy_from_slice(values);
    band.positions.copy_from_slice(positions);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::rng::Key;

    #[test]
    fn grouping_equals_a_stable_sort() {
        for (num_rows, len) in
            [(0, 0), (5, 0), (1, 70_000), (7, 30), (1000, 300_000), (900_000, 999)]
        {
            let mut rng = Key::new(len as u64).stream(0);
            let rows: Vec<i32> = (0..len).map(|_| rng.below(num_rows) as i32).collect();
            let values: Vec<i64> = (0..len).map(|_| rng.bits() as i64).collect();
            let mut order: Vec<i64> = (0..len as i64).collect();
            order.sort_by_key(|&at| rows[at as usize]);

            let grouped =
                group_by_row::<i64, _, _>(("row", &rows), &values, (num_rows, "rows")).unwrap();
            assert_eq!(grouped.positions[..], order);
            assert!(
                order
                    .iter()
                    .zip(&*grouped.values)
                    .all(|(&at, &value)| values[at as usize] == value)
            );
            for (row, &start) in grouped.indptr.iter().enumerate() {
                assert_eq!(
                    start as usize,
                    order.partition_point(|&at| rows[at as usize] < row as i32)
                );
            }
        }
    }
}
