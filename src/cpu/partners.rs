//! A relation's edges as seen from one of their ends: for each node there, its partners at the
//! other end.
//!
//! A stable sort by one end leaves each row in order of the other. So transposing the graph's rows,
//! which are in order of time, gives rows that ascend by partner and then by time. One binary
//! search then tells whether, and since when, two nodes are linked.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::csr::{self, Span};
use super::group::{Grouped, group_by_row};
use super::order::sort;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::{prefetch, prefetch_run};
use crate::runtime::stored::stored;

/// Rows per task.
const ROWS: usize = 2048;

/// One end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Source,
    Destination,
}

impl End {
    pub(crate) const BOTH: [Self; 2] = [Self::Source, Self::Destination];

    pub(crate) fn other(self) -> Self {
        self.of([Self::Destination, Self::Source])
    }

    /// This end's value, of one for the source and one for the destination.
    pub(crate) fn of<T>(self, [source, destination]: [T; 2]) -> T {
        if self == Self::Source { source } else { destination }
    }
}

pub(crate) struct Partners {
    indptr: Buffer<i64>,
    nodes: Buffer<i32>,
    /// The key of each edge's time, if the edges are dated.
    times: Option<Buffer<i64>>,
    /// Each edge's relation, if those count. A row then ascends by relation first.
    relations: Option<Buffer<i32>>,
    listed: Listed,
}

stored!(Partners { indptr, nodes, times, relations; listed });
stored!(History { indptr, meetings; listed });

/// The nodes that have rows, ascending; or `None` if each node's row is that of its id.
type Listed = Option<Arc<[i64]>>;

/// A node that has no row gets the one past the last.
#[inline(always)]
fn row_of(listed: &Listed, node: usize) -> usize {
    listed.as_ref().map_or(node, |nodes| nodes.binary_search(&(node as i64)).unwrap_or(nodes.len()))
}

impl Partners {
    /// The partners of the nodes at the end `of`, from a CSC matrix whose rows ascend by `times`.
    pub(crate) fn new(
        of: End,
        (indptr, sources): (Ids<'_>, Ids<'_>),
        times: Option<&[i64]>,
        num_sources: usize,
    ) -> Result<Self> {
        with_ids!(|indptr| csr::validate(indptr, sources.len()))?;
        let num_destinations = indptr.len() - 1;
        Self::ensure_fits(num_sources.max(num_destinations))?;
        let out = Self::transposed(indptr, sources, times, num_sources)?;
        if of == End::Source {
            return Ok(out);
        }
        let (indptr, destinations) = (Ids::I64(&out.indptr), Ids::I32(&out.nodes));
        Self::transposed(indptr, destinations, out.times.as_deref(), num_destinations)
    }

    pub(crate) fn ensure_fits(num_nodes: usize) -> Result<()> {
        ensure!(
            num_nodes <= i32::MAX as usize,
            "with 2^31 or more nodes of one type, pairs cannot be looked up, and a loader's \
             negatives can only be given, or be uniform destinations for each target"
        );
        Ok(())
    }

    fn transposed(
        indptr: Ids<'_>,
        columns: Ids<'_>,
        times: Option<&[i64]>,
        count: usize,
    ) -> Result<Self> {
        let rows: Buffer<i32> = with_ids!(|indptr| csr::expand(indptr))?;
        let (rows, count) = (&rows[..], (count, "nodes"));
        let Some(times) = times else {
            let edge = |at: usize| (rows[at], ());
            let Grouped { indptr, first, .. } =
                with_ids!(|columns| group_by_row(("indices", columns), count, edge))?;
            return Ok(Self { indptr, nodes: first, times: None, relations: None, listed: None });
        };
        let edge = |at: usize| (rows[at], times[at]);
        let Grouped { indptr, first, second } =
            with_ids!(|columns| group_by_row(("indices", columns), count, edge))?;
        Ok(Self { indptr, nodes: first, times: Some(second), relations: None, listed: None })
    }

    /// The index of some edges, from the node at each one's own end, of which there are `count`.
    /// `entry` gives its relation and its partner, which fit in int32, and its key.
    pub(crate) fn sorted(
        (nodes, count): (&[i64], usize),
        entry: impl Fn(usize) -> ([i64; 2], i64) + Sync,
        (has_relations, has_times): (bool, bool),
    ) -> Result<Self> {
        let packed = |at| {
            let ([relation, partner], key) = entry(at);
            ([relation << 32 | partner, key], ())
        };
        let Grouped::<i64, _, _> { indptr, first: mut entries, .. } =
            group_by_row(("src", nodes), (count, "nodes"), packed)?;
        let (mut rest, offsets) = (&mut entries[..], &indptr[..]);
        let tasks = (0..count).step_by(ROWS).map(|first| {
            let ends = &offsets[first..=count.min(first + ROWS)];
            (ends, carve(&mut rest, (ends[ends.len() - 1] - ends[0]).index()))
        });
        parallel::for_each(tasks, |(ends, mut rest)| {
            ends.windows(2).try_for_each(|it| sort(carve(&mut rest, (it[1] - it[0]).index())))
        })?;
        let entries = &entries[..];
        let half = |shift: u32| id::tabulate(entries.len(), |at| (entries[at][0] >> shift) as i32);
        let times =
            has_times.then(|| id::tabulate(entries.len(), |at| entries[at][1])).transpose()?;
        Ok(Self {
            indptr,
            nodes: half(0)?,
            times,
            relations: has_relations.then(|| half(32)).transpose()?,
            listed: None,
        })
    }

    /// The same index, whose row `i` is that of `nodes[i]`. Those ascend.
    pub(crate) fn of_nodes(self, nodes: &[i64]) -> Self {
        Self { listed: Some(nodes.into()), ..self }
    }

    /// Starts to load the rows that come a few turns later, in a loop over `nodes` from its first.
    #[inline]
    pub(crate) fn prefetch(&self, nodes: &[i64]) {
        nodes.get(6).inspect(|node| prefetch(&self.indptr, node.index()));
        if let Some(edges) = nodes.get(3).map(|node| span(&self.indptr, node.index())) {
            prefetch_run(&self.nodes, edges.start, edges.len(), 8);
            self.relations.as_ref().inspect(|all| prefetch_run(all, edges.start, edges.len(), 8));
        }
    }

    /// The edges of `node`. It has none if it is past the last row.
    pub(crate) fn row(&self, node: usize) -> Row<'_> {
        self.row_in(node, None)
    }

    /// Those of them that have the `relation`, if the index has relations.
    #[inline]
    pub(crate) fn row_in(&self, node: usize, relation: Option<i64>) -> Row<'_> {
        self.edges(self.span_in(node, relation))
    }

    #[inline]
    fn edges(&self, span: Span) -> Row<'_> {
        let edges = span.range();
        Row {
            partners: &self.nodes[edges.clone()],
            times: self.times.as_ref().map(|times| &times[edges]),
        }
    }

    #[inline]
    fn span_in(&self, node: usize, relation: Option<i64>) -> Span {
        let row = span(&self.indptr, row_of(&self.listed, node));
        let Some((all, relation)) = self.relations.as_ref().zip(relation) else { return row };
        let [start, end] = [relation, relation + 1]
            .map(|it| row.start + all[row.range()].partition_point(|own| own.wide() < it));
        Span { start, end }
    }

    /// Sets each of up to `LANES` flags to whether a node, in its relation, has that partner. The
    /// searches advance in turns, so that their cache misses overlap. Every node must have a row.
    pub(crate) fn find_all<const LANES: usize>(
        &self,
        (nodes, relations): (&[i64], Option<&[i64]>),
        partners: &[i64],
        found: &mut [u8],
    ) {
        let (indptr, listed) = (&self.indptr[..], &self.nodes[..]);
        let relations = self.relations.as_deref().zip(relations);
        let key =
            |at: usize| relations.map_or(0, |(all, _)| all[at].wide() << 32) | listed[at].wide();
        let load = |at: usize| {
            prefetch(listed, at);
            relations.inspect(|(all, _)| prefetch(all, at));
        };
        nodes.iter().for_each(|node| prefetch(indptr, node.index()));
        found.fill(0);
        let (mut open, mut count) = ([(0, 0, 0, 0); LANES], 0);
        for (lane, node) in nodes.iter().enumerate() {
            let (row, relation) =
                (span(indptr, node.index()), relations.map_or(0, |it| it.1[lane]));
            open[count] = (lane, row.start, row.len(), relation << 32 | partners[lane]);
            load(row.start + row.len() / 2);
            count += usize::from(row.len() > 0);
        }
        while count > 0 {
            for turn in 0..std::mem::take(&mut count) {
                let (lane, start, len, wanted) = open[turn];
                let middle = key(start + len / 2);
                found[lane] |= u8::from(middle == wanted);
                let start = select_unpredictable(middle < wanted, start + len / 2 + 1, start);
                let len = (len - usize::from(middle < wanted)) / 2;
                load(start + len / 2);
                open[count] = (lane, start, len, wanted);
                count += usize::from(len > 0);
            }
        }
    }
}

fn span(indptr: &[i64], node: usize) -> Span {
    match indptr.get(node..node + 2) {
        Some(ends) => Span { start: ends[0].index(), end: ends[1].index() },
        None => Span { start: 0, end: 0 },
    }
}

/// The edges of one node, by partner and then by time.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) partners: &'a [i32],
    times: Option<&'a [i64]>,
}

impl Row<'_> {
    /// An edge that has no time was always there.
    #[inline(always)]
    pub(crate) fn time(self, edge: usize) -> i64 {
        self.times.map_or(i64::MIN, |times| times[edge])
    }

    /// The time of the first edge with `partner`, if there is one.
    #[inline]
    pub(crate) fn first_time(self, partner: usize) -> Option<i64> {
        let edge = self.partners.partition_point(|other| other.index() < partner);
        (self.partners.get(edge)?.index() == partner).then(|| self.time(edge))
    }

    /// The time of the first edge with `partner` that is not before `start`, if there is one.
    pub(crate) fn next_time(self, partner: usize, start: i64) -> Option<i64> {
        let [first, end] =
            [partner, partner + 1].map(|id| self.partners.partition_point(|it| it.index() < id));
        let times = &self.times?[first..end];
        times.get(times.partition_point(|&time| time < start)).copied()
    }
}

/// Each node's distinct partners, in the order that it first met them.
pub(crate) struct History {
    indptr: Buffer<i64>,
    /// The time of the first edge, and the partner.
    meetings: Buffer<[i64; 2]>,
    listed: Listed,
}

impl History {
    pub(crate) fn new(partners: &Partners) -> Result<Self> {
        let count = partners.indptr.len() - 1;
        let meetings_of = |node: usize| {
            let row = partners.edges(span(&partners.indptr, node));
            let is_first = move |&at: &usize| at == 0 || row.partners[at - 1] != row.partners[at];
            let firsts = (0..row.partners.len()).filter(is_first);
            firsts.map(move |at| [row.time(at), row.partners[at].wide()])
        };
        let (mut indptr, mut pace) = (Buffer::<i64>::zeroed(count + 1)?, Pace::default());
        let offsets = &mut indptr[..];
        for node in 0..count {
            pace.advance(span(&partners.indptr, node).len() + 1)?;
            offsets[node + 1] = offsets[node] + meetings_of(node).count() as i64;
        }

        let mut meetings = Buffer::new(offsets[count].index())?;
        let (mut rest, offsets) = (&mut meetings[..], &*offsets);
        let tasks = (0..count).step_by(ROWS).map(|first| {
            let nodes = first..count.min(first + ROWS);
            let len = (offsets[nodes.end] - offsets[first]).index();
            (nodes, carve(&mut rest, len))
        });
        parallel::for_each(tasks, |(nodes, mut rest)| {
            for node in nodes {
                let out = carve(&mut rest, span(offsets, node).len());
                out.iter_mut().zip(meetings_of(node)).for_each(|(out, meeting)| *out = meeting);
                sort(out)?;
            }
            Ok(())
        })?;
        Ok(Self { indptr, meetings, listed: partners.listed.clone() })
    }

    /// `[time, partner]` for each partner that `node` met before `end`.
    pub(crate) fn before(&self, node: usize, end: i64) -> &[[i64; 2]] {
        let all = &self.meetings[span(&self.indptr, row_of(&self.listed, node)).range()];
        &all[..all.partition_point(|meeting| meeting[0] < end)]
    }
}
