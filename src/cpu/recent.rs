//! Some recently added edges, sorted by row and then by time: one [`Run`] of a grown graph.
//!
//! They touch few of the graph's nodes, so there is no offset for each node. A directory has one
//! for each range of nodes, with about as many ranges as edges, and a short search finds the row in
//! there.

use std::ops::Range;

use super::csr::Span;
use super::group::{Grouped, group_by_row};
use super::order::sort;
use super::runs::{Rows, Run};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, Pace};
use crate::runtime::simd::prefetch;

/// One edge in one row: the row, the key of its time, its id, its source, and its key for the end
/// of a period. Entries sort as a run needs them to.
pub(crate) type Entry = [i64; 5];

pub(crate) struct Recent {
    /// The edges that it has.
    pub(crate) edge_ids: Range<usize>,
    rows: Values,
    ids: Values,
    sources: Values,
    /// These two are empty where they are not needed.
    times: Buffer<i64>,
    end_times: Buffer<i64>,
    extent: [i64; 2],
    /// Where the entries of the nodes from `range << shift` on start.
    directory: Buffer<u32>,
    shift: u32,
    /// A bit for each node modulo its length, a power of two: whether such a node has entries.
    filter: Buffer<u64>,
}

/// Ids of the graph's own width.
enum Values {
    Narrow(Buffer<i32>),
    Wide(Buffer<i64>),
}

impl Values {
    #[inline(always)]
    fn ids(&self) -> Ids<'_> {
        match self {
            Self::Narrow(values) => Ids::I32(values),
            Self::Wide(values) => Ids::I64(values),
        }
    }

    fn merged(&self, later: &Self, places: &[i64]) -> Result<Self> {
        match (self, later) {
            (Self::Narrow(a), Self::Narrow(b)) => merged(a, b, places).map(Self::Narrow),
            (Self::Wide(a), Self::Wide(b)) => merged(a, b, places).map(Self::Wide),
            _ => unreachable!("the runs of a graph have one width"),
        }
    }
}

/// `earlier`, with each of `later` put in front of the value at its place.
fn merged<T: Id>(earlier: &[T], later: &[T], places: &[i64]) -> Result<Buffer<T>> {
    let mut buffer = Buffer::new(earlier.len() + later.len())?;
    let (out, mut done) = (&mut buffer[..], 0);
    for (nth, (place, &value)) in places.iter().map(|it| it.index()).zip(later).enumerate() {
        out[done + nth..place + nth].copy_from_slice(&earlier[done..place]);
        (out[place + nth], done) = (value, place);
    }
    out[done + later.len()..].copy_from_slice(&earlier[done..]);
    Ok(buffer)
}

impl Recent {
    /// The rows of `entries` are below `num_rows`. It keeps the times, and those for ends, if
    /// asked.
    pub(crate) fn new(
        edge_ids: Range<usize>,
        (entries, num_rows): (&[Entry], usize),
        (has_times, has_end_times): (bool, bool),
        (has_wide_ids, has_wide_nodes): (bool, bool),
    ) -> Result<Self> {
        let shift = shift_for(entries.len(), num_rows);
        let ranges = id::tabulate(entries.len(), |at| entries[at][0] >> shift)?;
        let Grouped::<i64, _, _> { indptr, first: mut sorted, .. } =
            group_by_row(("rows", &ranges), ((num_rows >> shift) + 1, "nodes"), |at| {
                (entries[at], ())
            })?;
        let (entries, mut pace) = (&mut sorted[..], Pace::default());
        for ends in indptr.windows(2) {
            pace.advance((ends[1] - ends[0]).index() + 1)?;
            sort(&mut entries[ends[0].index()..ends[1].index()])?;
        }
        let keys = |field: usize, is_kept| {
            id::tabulate(if is_kept { entries.len() } else { 0 }, |at| entries[at][field])
        };
        let ids = |field: usize, is_wide| match is_wide {
            true => keys(field, true).map(Values::Wide),
            false => {
                id::tabulate(entries.len(), |at| entries[at][field] as i32).map(Values::Narrow)
            }
        };
        let times = keys(1, has_times)?;
        let extent = id::bounds(&times).map_or([0; 2], Into::into);
        let ids = [ids(0, has_wide_nodes)?, ids(2, has_wide_ids)?, ids(3, has_wide_nodes)?];
        Self::of(edge_ids, ids, [times, keys(4, has_end_times)?], extent)
    }

    fn of(
        edge_ids: Range<usize>,
        [rows, ids, sources]: [Values; 3],
        [times, end_times]: [Buffer<i64>; 2],
        extent: [i64; 2],
    ) -> Result<Self> {
        let listed = rows.ids();
        i32::ensure_holds(listed.len(), "recent edges")?;
        let num_rows = listed.len().checked_sub(1).map_or(0, |last| listed.get(last) as usize + 1);
        let shift = shift_for(listed.len(), num_rows);
        let mut directory = Buffer::<u32>::zeroed((num_rows >> shift) + 2)?;
        let mut filter =
            Buffer::<u64>::zeroed(listed.len().min(num_rows / 64 + 1).next_power_of_two())?;
        let (starts, words) = (&mut directory[..], &mut filter[..]);
        // Each range's end is written by its last entry, and an empty range takes the end before
        // it.
        with_ids!(|listed| for (end, row) in (1..).zip(listed.iter().map(|row| row.index())) {
            starts[(row >> shift) + 1] = end;
            words[(row / 64) & (words.len() - 1)] |= 1 << (row % 64);
        });
        starts.iter_mut().fold(0, |before, end| {
            *end = before.max(*end);
            *end
        });
        Ok(Self {
            edge_ids,
            rows,
            ids,
            sources,
            times,
            end_times,
            extent,
            directory,
            shift,
            filter,
        })
    }

    /// These edges and the `later` ones, which have the next ids and are usually far fewer.
    pub(crate) fn merged(&self, later: &Self) -> Result<Self> {
        let (times, rows, later_times, own) =
            (&self.times[..], later.rows.ids(), &later.times[..], self.directory());
        // How many of these entries come before each later one.
        let places = id::tabulate(rows.len(), |at| {
            let row = own.row(rows.get(at) as usize);
            let before = match later_times.get(at) {
                Some(time) => times[row.range()].partition_point(|earlier| earlier <= time),
                None => row.len(),
            };
            (row.start + before) as i64
        })?;
        let keys =
            |a: &[i64], b: &[i64]| parallel::check_interrupt().and_then(|()| merged(a, b, &places));
        let ids = [
            self.rows.merged(&later.rows, &places)?,
            self.ids.merged(&later.ids, &places)?,
            self.sources.merged(&later.sources, &places)?,
        ];
        let times = [keys(times, later_times)?, keys(&self.end_times, &later.end_times)?];
        let extent = [self.extent[0].min(later.extent[0]), self.extent[1].max(later.extent[1])];
        Self::of(self.edge_ids.start..later.edge_ids.end, ids, times, extent)
    }

    fn directory(&self) -> Directory<'_> {
        Directory {
            rows: self.rows.ids(),
            starts: &self.directory,
            shift: self.shift,
            filter: &self.filter,
        }
    }

    pub(crate) fn run(&self, relation: usize) -> Run<'_> {
        let [times, end_times] =
            [&self.times, &self.end_times].map(|it| Some(&it[..]).filter(|it| !it.is_empty()));
        Run {
            rows: Rows::Recent(self.directory()),
            times,
            extent: self.extent,
            order: None,
            sources: self.sources.ids(),
            ids: Some(self.ids.ids()),
            end_times,
            late_sources: None,
            relation,
        }
    }
}

/// What finds a node's entries in a [`Recent`].
#[derive(Clone, Copy)]
pub(crate) struct Directory<'a> {
    rows: Ids<'a>,
    starts: &'a [u32],
    shift: u32,
    filter: &'a [u64],
}

impl Directory<'_> {
    #[inline(always)]
    pub(crate) fn prefetch(&self, node: usize) {
        prefetch(self.starts, node >> self.shift);
    }

    /// It is seldom true of a node that has no entries.
    #[inline(always)]
    pub(crate) fn may_have(&self, node: usize) -> bool {
        self.filter[(node / 64) & (self.filter.len() - 1)] >> (node % 64) & 1 == 1
    }

    /// A node with no entries gets the empty span where they would be.
    #[inline(always)]
    pub(crate) fn row(&self, node: usize) -> Span {
        let at = |range: usize| self.starts[range.min(self.starts.len() - 1)] as usize;
        let range = Span { start: at(node >> self.shift), end: at((node >> self.shift) + 1) };
        if self.shift == 0 {
            return range;
        }
        let rows = self.rows;
        let below = |limit: usize| {
            with_ids!(|rows| rows[range.range()].partition_point(|row| row.index() < limit))
        };
        Span { start: range.start + below(node), end: range.start + below(node + 1) }
    }
}

/// The log of the nodes in a range, for up to four ranges an entry.
fn shift_for(entries: usize, num_rows: usize) -> u32 {
    num_rows.div_ceil(4 * entries.max(1)).next_power_of_two().ilog2()
}
