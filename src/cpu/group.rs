//! COO to CSR: a stable counting sort of entries by row, in two levels.
//!
//! Writing each entry straight to its row would miss the cache every time. So the first pass only
//! sends it to one of a few hundred bands of consecutive rows, each of which is written
//! sequentially. The second pass sorts each band, which fits in the cache. Both passes are stable,
//! so the result does not depend on how the work was split among threads.

use bytemuck::Pod;

use crate::runtime::error::{Error, Result, error};
use crate::runtime::id::{self, Id};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve, in_pieces};
use crate::runtime::simd::prefetch_run;

const MAX_BANDS: usize = 256;
/// A band should have about this many entries, unless that makes too many bands.
const BAND_ENTRIES: usize = 1 << 14;
/// The first pass cuts the input into at most this many tasks.
const MAX_TASKS: usize = 64;
/// A band's entries are buffered until there are this many. One store to a cached line is cheaper
/// than three stores to pages far apart.
const HELD: usize = 32;

/// Entries in row order, as two arrays. The second costs nothing if `B` is `()`.
pub(crate) struct Grouped<O, A, B> {
    pub(crate) indptr: Buffer<O>,
    pub(crate) first: Buffer<A>,
    pub(crate) second: Buffer<B>,
}

/// The part of one band that one task of the first pass fills, or a whole band in the second.
struct Stream<'a, A, B> {
    /// Each entry's row, counted from the band's first row.
    rows: &'a mut [u32],
    first: &'a mut [A],
    second: &'a mut [B],
}

impl<A: Copy, B: Copy> Stream<'_, A, B> {
    /// Appends the entries, or returns `None` if they do not fit.
    #[inline(always)]
    fn write(&mut self, entries: &[(u32, A, B)]) -> Option<()> {
        let part = (entries.len() <= self.rows.len()).then(|| self.carve(entries.len()))?;
        part.rows.iter_mut().zip(entries).for_each(|(out, entry)| *out = entry.0);
        part.first.iter_mut().zip(entries).for_each(|(out, entry)| *out = entry.1);
        part.second.iter_mut().zip(entries).for_each(|(out, entry)| *out = entry.2);
        prefetch_run(self.rows, 0, HELD, HELD);
        prefetch_run(self.first, 0, HELD, HELD);
        prefetch_run(self.second, 0, HELD, HELD);
        Some(())
    }

    #[inline(always)]
    fn carve(&mut self, len: usize) -> Self {
        Self {
            rows: carve(&mut self.rows, len),
            first: carve(&mut self.first, len),
            second: carve(&mut self.second, len),
        }
    }
}

/// Groups `entry(0)`, `entry(1)` and so on by their `rows`. `name` and `things` are for error
/// messages: the argument's name, and what its ids count.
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
            streams.push(rest.carve(counts[band]));
        }
    }
    let tasks = rows.chunks(step).zip(streams).enumerate();
    parallel::for_each_with(tasks, |held, (task, (rows, mut streams))| {
        memory::resize(held, bands, [(0, A::zeroed(), B::zeroed()); HELD])?;
        spread(rows, |at| entry(task * step + at), shift, &mut streams, held)
            .map_or_else(|| parallel::check_interrupt().and(Err(changed(name))), Ok)
    })?;

    let mut rest = Stream { rows: &mut band_rows, first: &mut first, second: &mut second };
    let mut before = 0;
    let tasks = indptr[..num_rows].chunks_mut(1 << shift).enumerate().map(|(band, starts)| {
        let len: usize = counts.iter().map(|counts| counts[band]).sum();
        before += len;
        (before - len, starts, rest.carve(len))
    });
    parallel::for_each_with(tasks, |scratch, (offset, starts, band)| {
        sort_band(name, offset, starts, band, scratch)
    })?;
    indptr[num_rows] = O::of(len);
    Ok(Grouped { indptr, first, second })
}

fn changed(name: &str) -> Error {
    error!("{name} changed during the call")
}

/// Appends each entry to its band's stream. Returns `None` if the rows have changed since they were
/// counted, or if the call is interrupted.
fn spread<R: Id, A: Pod, B: Pod>(
    rows: &[R],
    entry: impl Fn(usize) -> (A, B),
    shift: u32,
    streams: &mut [Stream<'_, A, B>],
    held: &mut [[(u32, A, B); HELD]],
) -> Option<()> {
    let (mut counts, mut pace) = ([0_u8; MAX_BANDS], parallel::Pace::default());
    for (at, row) in rows.iter().map(|row| row.index()).enumerate() {
        let (band, (a, b)) = (row >> shift, entry(at));
        let (held, count) = (held.get_mut(band)?, usize::from(*counts.get(band)?) % HELD);
        held[count] = ((row & ((1 << shift) - 1)) as u32, a, b);
        counts[band] = ((count + 1) % HELD) as u8;
        if count + 1 == HELD {
            // Count this as many steps: a band's first writes may wait for a huge page to be
            // cleared.
            pace.advance(parallel::PIECE / 64).ok()?;
            streams[band].write(held)?;
        }
    }
    let mut rests = streams.iter_mut().zip(held).zip(counts);
    rests.try_for_each(|((stream, held), count)| stream.write(&held[..count.into()]))
}

/// Sorts a band whose entries start at `offset`, and writes where each of its rows starts.
fn sort_band<O: Id, A: Pod, B: Pod>(
    name: &str,
    offset: usize,
    starts: &mut [O],
    band: Stream<'_, A, B>,
    (next, sorted): &mut (Vec<O>, Vec<(A, B)>),
) -> Result<()> {
    next.clear();
    memory::resize(next, starts.len(), O::of(0))?;
    let (next, len) = (&mut next[..], band.rows.len());
    in_pieces(0..len, |piece| {
        for &row in &band.rows[piece] {
            let count = next.get_mut(row as usize).ok_or_else(|| changed(name))?;
            *count = O::of(count.index() + 1);
        }
        Ok(())
    })?;
    let mut total = 0;
    for (start, next) in starts.iter_mut().zip(next.iter_mut()) {
        *start = O::of(offset + total);
        total += std::mem::replace(next, O::of(total)).index();
    }
    memory::resize(sorted, len.max(sorted.len()), (A::zeroed(), B::zeroed()))?;
    let sorted = &mut sorted[..len];
    in_pieces(0..len, |piece| {
        let entries = band.first[piece.clone()].iter().zip(&band.second[piece.clone()]);
        for (&row, (&a, &b)) in band.rows[piece].iter().zip(entries) {
            let at = next[row as usize].index();
            (sorted[at], next[row as usize]) = ((a, b), O::of(at + 1));
        }
        Ok(())
    })?;
    in_pieces(0..len, |piece| {
        let sorted = &sorted[piece.clone()];
        band.first[piece.clone()].iter_mut().zip(sorted).for_each(|(out, entry)| *out = entry.0);
        band.second[piece].iter_mut().zip(sorted).for_each(|(out, entry)| *out = entry.1);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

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
