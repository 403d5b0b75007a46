//! Temporal sampling. With each row sorted by time, the edges that a seed may see are one run of
//! it, which two binary searches find; whatever samples a row then samples that run.

use std::hint::select_unpredictable;

use super::csr::{self, Span};
use super::excluded::RowExclusions;
use super::order::sort;
use super::rows::Row;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::prefetch;

/// How many binary searches advance in turns, so that their cache misses overlap.
const LANES: usize = 64;

/// Which times each listed row may see.
#[derive(Clone, Copy)]
pub(crate) struct Period<'a> {
    /// For each edge, a number that orders as its time does. They ascend within a row.
    pub(crate) times: &'a [i64],
    /// For each seed: the first such number that it sees, and the first that it does not. One pair
    /// serves all seeds.
    pub(crate) bounds: &'a [[i64; 2]],
    /// The seed of each listed row.
    pub(crate) seed_index: Ids<'a>,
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
            let bound = |lane, end: usize| of_row(self.bounds, self.seed_index, first + lane)[end];
            let ends = self.search(rows, |lane| bound(lane, 1));
            rows.iter_mut().zip(ends).for_each(|(row, end)| row.span.end = end);
            if (0..rows.len()).any(|lane| bound(lane, 0) > i64::MIN) {
                let starts = self.search(rows, |lane| bound(lane, 0));
                rows.iter_mut().zip(starts).for_each(|(row, start)| row.span.start = start);
            }
            for (column, row) in (first..).zip(rows).filter(|it| it.1.span.len() > self.latest) {
                let excluded =
                    excluded.map_or(&[][..], |excluded| excluded.within(column, row.span));
                row.span = last(row.span, self.latest, excluded);
            }
        }
    }

    /// For each row, the first of its positions whose time is not below `bound(lane)`.
    fn search(&self, rows: &[Row], bound: impl Fn(usize) -> i64) -> [usize; LANES] {
        let (mut found, mut open, mut count) = ([0; LANES], [(0, 0, 0); LANES], 0);
        for (lane, row) in rows.iter().enumerate() {
            (found[lane], open[count]) = (row.span.start, (lane, row.span.len(), bound(lane)));
            prefetch(self.times, row.span.start + row.span.len() / 2);
            count += usize::from(row.span.len() > 0);
        }
        while count > 0 {
            for turn in 0..std::mem::take(&mut count) {
                let (lane, len, bound) = open[turn];
                let middle = found[lane] + len / 2;
                let is_before = self.times[middle] < bound;
                found[lane] = select_unpredictable(is_before, middle + 1, found[lane]);
                let len = (len - usize::from(is_before)) / 2;
                prefetch(self.times, found[lane] + len / 2);
                open[count] = (lane, len, bound);
                count += usize::from(len > 0);
            }
        }
        found
    }
}

/// The value for the listed row `column`: that of its seed, or the one that all seeds share.
#[inline(always)]
pub(crate) fn of_row<T: Copy>(by_seed: &[T], seed_index: Ids<'_>, column: usize) -> T {
    match by_seed {
        [shared] => *shared,
        _ => by_seed[seed_index.get(column) as usize],
    }
}

/// The last part of `span` that has `count` edges which are not excluded, or all of it if it has
/// fewer.
fn last(span: Span, count: usize, excluded: &[usize]) -> Span {
    let is_among = |&(later, skipped): &(usize, &usize)| span.end - skipped <= count + later;
    let len = count + excluded.iter().rev().enumerate().take_while(is_among).count();
    Span { start: span.end - len.min(span.len()), end: span.end }
}

/// The positions that sort each row by time, stably; `None` if all rows are sorted as they are.
pub(crate) fn order_by_time<O: Id>(indptr: &[O], times: &[i64]) -> Result<Option<Buffer<O>>> {
    const ROWS: usize = 2048;

    csr::validate(indptr, times.len())?;
    let span = |ends: &[O]| ends[0].index()..ends[ends.len() - 1].index();
    let (mut rows, mut pace) = (indptr.windows(2).peekable(), Pace::default());
    while let Some(ends) = rows.next_if(|ends| times[span(ends)].is_sorted()) {
        pace.advance(span(ends).len() + 1)?;
    }
    if rows.peek().is_none() {
        return Ok(None);
    }
    let mut order = Buffer::<O>::new(times.len())?;
    let mut rest = &mut order[..];
    let tasks = (0..indptr.len() - 1).step_by(ROWS).map(|first| {
        let offsets = &indptr[first..indptr.len().min(first + ROWS + 1)];
        (offsets, carve(&mut rest, span(offsets).len()))
    });
    parallel::for_each_with(tasks, |row: &mut Vec<(i64, usize)>, (offsets, mut order)| {
        let mut pace = Pace::default();
        for ends in offsets.windows(2) {
            pace.advance(span(ends).len())?;
            row.clear();
            memory::extend(row, span(ends), |at| (times[at], at))?;
            sort(row)?;
            let out = carve(&mut order, row.len());
            out.iter_mut().zip(&*row).for_each(|(out, edge)| *out = O::of(edge.1));
        }
        Ok(())
    })?;
    Ok(Some(order))
}
