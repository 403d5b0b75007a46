//! Temporal sampling. With each row sorted by time, the edges that a seed may see are one run of
//! it, which two binary searches find; whatever samples a row then samples that run.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::csr::{self, Span};
use super::excluded::RowExclusions;
use super::order::sort;
use super::rows::Row;
use super::runs::Bounds;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::prefetch;

/// How many binary searches advance in turns, so that their cache misses overlap.
pub(crate) const LANES: usize = 64;

/// Which times each listed row may see.
#[derive(Clone, Copy)]
pub(crate) struct Period<'a> {
    /// For each edge, a number that orders as its time does. They ascend within a row.
    pub(crate) times: &'a [i64],
    /// If some edges count as just earlier when they are compared with the end of a period: the
    /// keys for that. They ascend too.
    pub(crate) end_times: Option<&'a [i64]>,
    /// For each seed, or one pair for all.
    pub(crate) bounds: &'a [Bounds],
    /// The seed of each listed row, unless each row has bounds of its own.
    pub(crate) seed_index: Option<Ids<'a>>,
    /// Only so many of the latest edges count.
    pub(crate) latest: usize,
}

impl Period<'_> {
    /// Narrows each row to the edges that its seed may see. `rows[0]` is the listed row `first`.
    pub(crate) fn narrow(
        &self,
        first: usize,
        rows: &mut [Row],
        excluded: Option<RowExclusions<'_>>,
    ) {
        for (first, rows) in (first..).step_by(LANES).zip(rows.chunks_mut(LANES)) {
            narrow([self.times, self.end_times.unwrap_or(self.times)], i64::MAX, rows, |lane| {
                of_row(self.bounds, self.seed_index, first + lane)
            });
            for (column, row) in (first..).zip(rows).filter(|it| it.1.span.len() > self.latest) {
                let excluded =
                    excluded.map_or(&[][..], |excluded| excluded.within(column, row.span));
                row.span = last(row.span, self.latest, excluded);
            }
        }
    }
}

/// Narrows each of up to [`LANES`] rows to its bounds, each of which has its `times`. None is after
/// `latest`.
#[inline(always)]
pub(crate) fn narrow(
    times: [&[i64]; 2],
    latest: i64,
    rows: &mut [Row],
    bounds: impl Fn(usize) -> Bounds,
) {
    for side in [1, 0] {
        let mut wanted = [0; LANES];
        let wanted = &mut wanted[..rows.len()];
        wanted.iter_mut().enumerate().for_each(|(lane, out)| *out = bounds(lane)[side]);
        if side == 1 || wanted.iter().any(|&start| start > i64::MIN) {
            let found = search((times[side], latest), rows, wanted);
            for (Row { span, .. }, found) in rows.iter_mut().zip(found) {
                *[&mut span.start, &mut span.end][side] = found;
            }
        }
    }
}

/// For each row, the first of its positions whose time is not below its bound.
fn search((times, latest): (&[i64], i64), rows: &[Row], bounds: &[i64]) -> [usize; LANES] {
    let (mut found, mut open, mut count) = ([0; LANES], [(0, 0, 0); LANES], 0);
    for (lane, (row, &bound)) in rows.iter().zip(bounds).enumerate() {
        let start = select_unpredictable(bound > latest, row.span.end, row.span.start);
        let len = row.span.end - start;
        (found[lane], open[count]) = (start, (lane, len, bound));
        prefetch(times, select_unpredictable(len > 0, start + len / 2, 0));
        count += usize::from(len > 0);
    }
    while count > 0 {
        for turn in 0..std::mem::take(&mut count) {
            let (lane, len, bound) = open[turn];
            let middle = found[lane] + len / 2;
            let is_before = times[middle] < bound;
            found[lane] = select_unpredictable(is_before, middle + 1, found[lane]);
            let len = (len - usize::from(is_before)) / 2;
            prefetch(times, found[lane] + len / 2);
            open[count] = (lane, len, bound);
            count += usize::from(len > 0);
        }
    }
    found
}

/// The value for the listed row `column`: the one that all seeds share, or that of its seed.
/// Without `seed_index`, each row is a seed.
#[inline(always)]
pub(crate) fn of_row<T: Copy>(by_seed: &[T], seed_index: Option<Ids<'_>>, column: usize) -> T {
    match by_seed {
        [shared] => *shared,
        _ => by_seed[seed_index.map_or(column, |seeds| seeds.get(column) as usize)],
    }
}

/// The last part of `span` that has `count` edges which are not excluded, or all of it if it has
/// fewer.
fn last(span: Span, count: usize, excluded: &[usize]) -> Span {
    let is_among = |&(later, skipped): &(usize, &usize)| span.end - skipped <= count + later;
    let len = count + excluded.iter().rev().enumerate().take_while(is_among).count();
    Span { start: span.end - len.min(span.len()), end: span.end }
}

/// The positions that sort each row by time, stably, and the times in that order; `None` if all
/// rows are sorted as they are.
pub(crate) fn sort_by_time<P: Id>(
    indptr: Ids<'_>,
    times: &[i64],
) -> Result<Option<(Buffer<P>, Buffer<i64>)>> {
    const ROWS: usize = 2048;

    with_ids!(|indptr| csr::validate(indptr, times.len()))?;
    let (num_rows, mut pace) = (indptr.len() - 1, Pace::default());
    let span = |rows: Range<usize>| indptr.get(rows.start) as usize..indptr.get(rows.end) as usize;
    let mut rows = (0..num_rows).map(|row| &times[span(row..row + 1)]).peekable();
    while let Some(row) = rows.next_if(|row| row.is_sorted()) {
        pace.advance(row.len() + 1)?;
    }
    if rows.peek().is_none() {
        return Ok(None);
    }
    let (mut order, mut sorted) = (Buffer::new(times.len())?, Buffer::new(times.len())?);
    let mut rest = (&mut order[..], &mut sorted[..]);
    let tasks = (0..num_rows).step_by(ROWS).map(|first| {
        let rows = first..num_rows.min(first + ROWS);
        let len = span(rows.clone()).len();
        (rows, carve(&mut rest.0, len), carve(&mut rest.1, len))
    });
    parallel::for_each_with(
        tasks,
        |wide: &mut Vec<(i64, usize)>, (rows, mut order, mut sorted)| {
            let mut pace = Pace::default();
            for span in rows.map(|row| span(row..row + 1)) {
                pace.advance(span.len() + 1)?;
                let out = (carve(&mut order, span.len()), carve(&mut sorted, span.len()));
                sort_row(&times[span.clone()], span.start, wide, out)?;
            }
            Ok(())
        },
    )?;
    Ok(Some((order, sorted)))
}

/// Sorts the row that starts at the position `first`.
#[inline(always)]
fn sort_row<P: Id>(
    times: &[i64],
    first: usize,
    wide: &mut Vec<(i64, usize)>,
    (order, sorted): (&mut [P], &mut [i64]),
) -> Result<()> {
    let Some((low, high)) = id::bounds(times) else { return Ok(()) };
    let bits = times.len().next_power_of_two().ilog2();
    if high.abs_diff(low).leading_zeros() <= bits {
        wide.clear();
        memory::extend(wide, 0..times.len(), |at| (times[at], first + at))?;
        sort(wide)?;
        for ((position, time), edge) in order.iter_mut().zip(sorted).zip(&*wide) {
            (*time, *position) = (edge.0, P::of(edge.1));
        }
        return Ok(());
    }
    // A time and its offset fit in one word, and words sort several times as fast as pairs.
    (0..)
        .zip(times)
        .zip(&mut *sorted)
        .for_each(|((at, time), out)| *out = (time - low) << bits | at);
    sort(sorted)?;
    for (position, word) in order.iter_mut().zip(sorted) {
        (*position, *word) = (P::of(first + word.index() % (1 << bits)), low + (*word >> bits));
    }
    Ok(())
}
