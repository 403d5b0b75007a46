//! Some recently added edges, sorted by row and then by time: one [`Run`] of a grown graph.
//!
//! They touch few of the graph's nodes, so there is no offset for each node. A directory has one for
//! each range of nodes, with about as many ranges as edges, and a short search finds the row in there.

use std::ops::Range;

use super::csr::Span;
use super::group::{Grouped, group_by_row};
use super::order::sort;
use super::runs::{Rows, Run, ShownTimes};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, Pace};
use crate::runtime::simd::prefetch;

/// The columns of the entries. Those of times are empty where they are not needed.
const ROWS: usize = 0;
const TIMES: usize = 1;
const IDS: usize = 2;
const SOURCES: usize = 3;
const SHOWN_TIMES: usize = 4;

/// One edge in one row, with a value for each column. Entries sort as a run needs them to.
pub(crate) type Entry = [i64; 5];

pub(crate) struct Recent {
    /// The edges that it has.
    pub(crate) edge_ids: Range<usize>,
    columns: Vec<Buffer<i64>>,
    /// Where the entries of the nodes from `range << shift` on start.
    directory: Buffer<u32>,
    shift: u32,
}

impl Recent {
    /// The rows of `entries` are below `num_rows`. It keeps the times, or the times to show, if asked.
    pub(crate) fn new(
        edge_ids: Range<usize>,
        (entries, num_rows): (&[Entry], usize),
        (has_times, has_shown_times): (bool, bool),
    ) -> Result<Self> {
        let shift = shift_for(entries.len(), num_rows);
        let ranges = id::tabulate(entries.len(), |at| entries[at][ROWS] >> shift)?;
        let Grouped::<i64, _, _> { indptr, first: mut sorted, .. } =
            group_by_row(("rows", &ranges), ((num_rows >> shift) + 1, "nodes"), |at| {
                (entries[at], ())
            })?;
        let (entries, mut pace) = (&mut sorted[..], Pace::default());
        for ends in indptr.windows(2) {
            pace.advance((ends[1] - ends[0]).index() + 1)?;
            sort(&mut entries[ends[0].index()..ends[1].index()])?;
        }
        let column = |(at, is_kept): (usize, bool)| {
            id::tabulate(if is_kept { entries.len() } else { 0 }, |entry| entries[entry][at])
        };
        let kept = [true, has_times, true, true, has_shown_times];
        Self::of(edge_ids, kept.into_iter().enumerate().map(column).collect::<Result<_>>()?)
    }

    fn of(edge_ids: Range<usize>, columns: Vec<Buffer<i64>>) -> Result<Self> {
        let rows = &columns[ROWS][..];
        i32::ensure_holds(rows.len(), "recent edges")?;
        let num_rows = rows.last().map_or(0, |row| row.index() + 1);
        let shift = shift_for(rows.len(), num_rows);
        let mut directory = Buffer::<u32>::zeroed((num_rows >> shift) + 2)?;
        let starts = &mut directory[..];
        // Each range's end is written by its last entry, and an empty range takes the end before it.
        (1..).zip(rows).for_each(|(end, row)| starts[(row.index() >> shift) + 1] = end);
        starts.iter_mut().fold(0, |before, end| {
            *end = before.max(*end);
            *end
        });
        Ok(Self { edge_ids, columns, directory, shift })
    }

    /// These edges and the `later` ones, which have the next ids and are usually far fewer.
    pub(crate) fn merged(&self, later: &Self) -> Result<Self> {
        let (times, rows) = (&self.columns[TIMES][..], &later.columns[ROWS][..]);
        let later_times = &later.columns[TIMES][..];
        // How many of these entries come before each later one.
        let places = id::tabulate(rows.len(), |at| {
            let row = self.row(rows[at].index());
            let before = match later_times.get(at) {
                Some(time) => times[row.range()].partition_point(|earlier| earlier <= time),
                None => row.len(),
            };
            (row.start + before) as i64
        })?;
        let room = |(a, b): (&Buffer<i64>, &Buffer<i64>)| Buffer::new(a.len() + b.len());
        let pairs = || self.columns.iter().zip(&later.columns);
        let mut columns: Vec<Buffer<i64>> = pairs().map(room).collect::<Result<_>>()?;
        parallel::for_each(columns.iter_mut().zip(pairs()), |(out, (earlier, later))| {
            let (out, earlier, mut done) = (&mut out[..], &earlier[..], 0);
            for (nth, (place, &value)) in
                places.iter().map(|it| it.index()).zip(&**later).enumerate()
            {
                out[done + nth..place + nth].copy_from_slice(&earlier[done..place]);
                (out[place + nth], done) = (value, place);
            }
            out[done + later.len()..].copy_from_slice(&earlier[done..]);
            Ok(())
        })?;
        Self::of(self.edge_ids.start..later.edge_ids.end, columns)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, node: usize) {
        prefetch(&self.directory, node >> self.shift);
    }

    /// A node with no entries gets the empty span where they would be.
    #[inline(always)]
    pub(crate) fn row(&self, node: usize) -> Span {
        let directory = &self.directory[..];
        let at = |range: usize| directory[range.min(directory.len() - 1)] as usize;
        let range = Span { start: at(node >> self.shift), end: at((node >> self.shift) + 1) };
        if self.shift == 0 || range.len() == 0 {
            return range;
        }
        let rows = &self.columns[ROWS][range.range()];
        let start = range.start + rows.partition_point(|row| row.index() < node);
        Span { start, end: range.start + rows.partition_point(|row| row.index() <= node) }
    }

    pub(crate) fn run(&self, relation: usize) -> Run<'_> {
        let column = |at: usize| Some(&self.columns[at][..]).filter(|values| !values.is_empty());
        Run {
            rows: Rows::Recent(self),
            times: column(TIMES),
            order: None,
            sources: Ids::I64(&self.columns[SOURCES]),
            ids: Some(Ids::I64(&self.columns[IDS])),
            shown_times: column(SHOWN_TIMES).map(ShownTimes::ByPosition),
            late_sources: None,
            relation,
        }
    }
}

/// The log of the nodes in a range, for up to four ranges an entry.
fn shift_for(entries: usize, num_rows: usize) -> u32 {
    num_rows.div_ceil(4 * entries.max(1)).next_power_of_two().ilog2()
}
