//! Rows whose edges lie in several places, each of which is a *run* that is sorted by time.
//!
//! A grown graph has a run for its old edges and a few for the recent ones, and a history merges the
//! runs of several edge types. A row is its runs merged by time, stably, but that merge is seldom
//! made. A draw picks ranks in the merged row, just as it would pick offsets in a stored one, and only
//! the edges of those ranks are found.

use std::ops::Range;

use super::csr::Span;
use super::order::sort;
use super::period::{self, LANES};
use super::recent::Recent;
use super::rows::Row;
use super::sample::{ALL, Scratch, draw_uniformly};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory;
use crate::runtime::parallel::{Pace, in_pieces};
use crate::runtime::rng::Key;
use crate::runtime::simd::{prefetch, prefetch_run};

/// The first key of a time that a row sees, and the first that it does not.
pub(crate) type Bounds = [i64; 2];
/// The bounds of a row that sees nothing.
pub(crate) const NOTHING: Bounds = [i64::MIN; 2];

#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// A matrix's offsets. Nodes that came after it have empty rows.
    Offsets(Ids<'a>),
    Recent(&'a Recent),
}

/// Where to find the times that a result shows, if they are not those that sort the run.
#[derive(Clone, Copy)]
pub(crate) enum ShownTimes<'a> {
    ByPosition(&'a [i64]),
    BySource(&'a [i64]),
}

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) rows: Rows<'a>,
    /// For each position, the key of its time. Without them, a row is in order of id.
    pub(crate) times: Option<&'a [i64]>,
    /// For each position, its place in `sources` and `ids`, unless that is the same.
    pub(crate) order: Option<Ids<'a>>,
    pub(crate) sources: Ids<'a>,
    /// Absent where an edge's id is its place.
    pub(crate) ids: Option<Ids<'a>>,
    pub(crate) shown_times: Option<ShownTimes<'a>>,
    /// The keys of the sources' times, if some edge is earlier than its source.
    pub(crate) late_sources: Option<&'a [i64]>,
    /// The relation that it belongs to.
    pub(crate) relation: usize,
}

/// Consecutive positions of one run.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) run: usize,
    pub(crate) span: Span,
}

impl Piece {
    pub(crate) fn one(run: usize, position: usize) -> Self {
        Self { run, span: Span { start: position, end: position + 1 } }
    }
}

impl Run<'_> {
    #[inline(always)]
    pub(crate) fn prefetch_row(&self, node: usize) {
        match self.rows {
            Rows::Offsets(indptr) => with_ids!(|indptr| prefetch(indptr, node)),
            Rows::Recent(recent) => recent.prefetch(node),
        }
    }

    #[inline(always)]
    pub(crate) fn row(&self, node: usize) -> Result<Span> {
        match self.rows {
            Rows::Offsets(indptr) if node >= indptr.len() - 1 => Ok(Span { start: 0, end: 0 }),
            Rows::Offsets(indptr) => with_ids!(|indptr| Span::of(indptr, node, self.sources.len())),
            Rows::Recent(recent) => Ok(recent.row(node)),
        }
    }

    #[inline(always)]
    fn place(&self, position: usize) -> usize {
        self.order.map_or(position, |order| order.get(position) as usize)
    }

    #[inline(always)]
    pub(crate) fn source(&self, position: usize) -> usize {
        self.sources.get(self.place(position)) as usize
    }

    #[inline(always)]
    pub(crate) fn id(&self, position: usize) -> usize {
        let place = self.place(position);
        self.ids.map_or(place, |ids| ids.get(place) as usize)
    }

    #[inline(always)]
    fn time(&self, position: usize) -> i64 {
        self.times.map_or(0, |times| times[position])
    }

    /// Whether the edge's source exists before the time whose key is `end`.
    #[inline(always)]
    pub(crate) fn has_source_by(&self, position: usize, end: i64) -> bool {
        self.late_sources
            .is_none_or(|keys| keys.get(self.source(position)).is_some_and(|&it| it < end))
    }

    /// Starts loading what leads to the edges of `span`.
    #[inline(always)]
    pub(crate) fn prefetch(&self, span: Span) {
        match self.order {
            Some(order) => prefetch_ids(order, span),
            None => self.prefetch_places(span),
        }
    }

    #[inline(always)]
    fn prefetch_places(&self, span: Span) {
        prefetch_ids(self.sources, span);
        self.ids.inspect(|&ids| prefetch_ids(ids, span));
    }

    /// Writes the sources and the ids of the edges of `span`.
    #[inline(always)]
    pub(crate) fn read<O: Id, I: Id>(&self, span: Span, sources: &mut [I], ids: &mut [O]) {
        if self.order.is_some() || span.len() == 1 {
            for (position, (source, id)) in span.range().zip(sources.iter_mut().zip(ids)) {
                (*source, *id) = (I::of(self.source(position)), O::of(self.id(position)));
            }
            return;
        }
        copy_ids(self.sources, span, sources);
        match self.ids {
            Some(own) => copy_ids(own, span, ids),
            None => id::count_from(span.start, ids),
        }
    }

    /// Writes the keys of their times. It does nothing if the run has none.
    #[inline(always)]
    pub(crate) fn read_times(&self, span: Span, out: &mut [i64]) {
        match (self.shown_times, self.times) {
            (Some(ShownTimes::BySource(keys)), _) => {
                let key = |position| keys.get(self.source(position)).copied().unwrap_or_default();
                span.range().zip(out).for_each(|(position, out)| *out = key(position));
            }
            (Some(ShownTimes::ByPosition(times)), _) | (None, Some(times)) => {
                out.copy_from_slice(&times[span.range()]);
            }
            (None, None) => {}
        }
    }
}

#[inline(always)]
fn prefetch_ids(ids: Ids<'_>, span: Span) {
    match span.len() {
        1 => with_ids!(|ids| prefetch(ids, span.start)),
        len => with_ids!(|ids| prefetch_run(ids, span.start, len, 8)),
    }
}

#[inline(always)]
fn copy_ids<T: Id>(ids: Ids<'_>, span: Span, out: &mut [T]) {
    with_ids!(|ids| out
        .iter_mut()
        .zip(&ids[span.range()])
        .for_each(|(out, id)| *out = T::of(id.index())));
}

/// Starts loading the edges of `pieces` in those runs that have an `order`, which has loaded by now.
pub(crate) fn prefetch_reordered(runs: &[Run<'_>], pieces: &[Piece]) {
    for Piece { run, span } in pieces.iter().filter(|piece| runs[piece.run].order.is_some()) {
        for place in span.range().take(64).map(|position| runs[*run].place(position)) {
            runs[*run].prefetch_places(Span { start: place, end: place + 1 });
        }
    }
}

/// One row: the parts of it that are not empty, in the order of their runs.
#[derive(Default)]
pub(crate) struct Merged {
    parts: Vec<Piece>,
    pub(crate) len: usize,
    /// Whether each part ends before the next begins, so that merging them is joining them.
    is_in_order: bool,
    left: Vec<Piece>,
}

/// Whether one edge comes before another in a merged row.
#[inline(always)]
fn is_before(runs: &[Run<'_>], (a, at): (usize, usize), (b, other): (usize, usize)) -> bool {
    (runs[a].time(at), a) < (runs[b].time(other), b)
}

impl Merged {
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.parts.clear();
        (self.len, self.is_in_order) = (0, true);
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, runs: &[Run<'_>], run: usize, span: Span) {
        if span.len() > 0 {
            if let Some(last) = self.parts.last().filter(|_| self.is_in_order) {
                self.is_in_order =
                    is_before(runs, (last.run, last.span.end - 1), (run, span.start));
            }
            self.len += span.len();
            self.parts.push(Piece { run, span });
        }
    }

    /// The run and the position of the edge that has `rank` others before it.
    #[inline(always)]
    pub(crate) fn at(&mut self, runs: &[Run<'_>], mut rank: usize) -> (usize, usize) {
        if !self.is_in_order {
            return self.select(runs, rank);
        }
        for part in &self.parts {
            if rank < part.span.len() {
                return (part.run, part.span.start + rank);
            }
            rank -= part.span.len();
        }
        unreachable!("the rank is below the length")
    }

    /// Looks `rank / parts` edges into each part. Where that edge is the earliest, it and all before it
    /// in its part rank too low, and are dropped.
    fn select(&mut self, runs: &[Run<'_>], mut rank: usize) -> (usize, usize) {
        let left = &mut self.left;
        left.clone_from(&self.parts);
        while left.len() > 1 {
            let step = (rank / left.len()).max(1);
            let probe = |part: &Piece| (part.run, part.span.start + step.min(part.span.len()) - 1);
            let earlier = |best: usize, other: usize| match is_before(
                runs,
                probe(&left[other]),
                probe(&left[best]),
            ) {
                true => other,
                false => best,
            };
            let best = (1..left.len()).fold(0, earlier);
            if rank == 0 {
                return probe(&left[best]);
            }
            let dropped = step.min(left[best].span.len());
            (rank, left[best].span.start) = (rank - dropped, left[best].span.start + dropped);
            if left[best].span.len() == 0 {
                left.swap_remove(best);
            }
        }
        (left[0].run, left[0].span.start + rank)
    }
}

/// Uniform draws from merged rows, or their latest edges.
pub(crate) struct Draw<'a> {
    pub(crate) runs: &'a [Run<'a>],
    pub(crate) fanout: usize,
    pub(crate) latest: bool,
    pub(crate) replace: bool,
    /// Whether a row's edges come in order of time, and not in that of the draws.
    pub(crate) sorts: bool,
    pub(crate) key: Key,
}

/// A row to draw from.
#[derive(Clone, Copy)]
pub(crate) struct Asked {
    pub(crate) node: usize,
    pub(crate) bounds: Bounds,
    /// Its stream of random numbers.
    pub(crate) stream: usize,
}

/// What was drawn for some rows.
#[derive(Clone, Default)]
pub(crate) struct Drawn {
    pub(crate) pieces: Vec<Piece>,
    /// For each row, its number of edges.
    pub(crate) counts: Vec<usize>,
}

/// A thread's working space.
#[derive(Default)]
pub(crate) struct Space {
    /// For each run, [`LANES`] rows.
    rows: Vec<Row>,
    merged: Merged,
    /// A whole row: each edge's time, run and position.
    listed: Vec<(i64, usize, usize)>,
    ranks: Vec<usize>,
    scratch: Scratch,
}

impl Draw<'_> {
    /// Appends the draws of the rows that `asked` gives for the numbers `rows`.
    pub(crate) fn rows(
        &self,
        rows: Range<usize>,
        asked: &dyn Fn(usize) -> Asked,
        space: &mut Space,
        out: &mut Drawn,
    ) -> Result<()> {
        let (runs, mut pace) = (self.runs, Pace::default());
        let empty = Row { span: Span { start: 0, end: 0 }, count: 0 };
        memory::resize(&mut space.rows, runs.len() * LANES, empty)?;
        memory::reserve(&mut out.counts, rows.len())?;
        let has_late_sources = runs.iter().any(|run| run.late_sources.is_some());
        let mut lanes = [Asked { node: 0, bounds: NOTHING, stream: 0 }; LANES];
        for first in rows.clone().step_by(LANES) {
            let lanes = &mut lanes[..LANES.min(rows.end - first)];
            lanes.iter_mut().zip(first..).for_each(|(lane, row)| *lane = asked(row));
            runs.iter().for_each(|run| lanes.iter().for_each(|lane| run.prefetch_row(lane.node)));
            for (run, spans) in runs.iter().zip(space.rows.chunks_mut(LANES)) {
                for (row, lane) in spans.iter_mut().zip(&*lanes) {
                    row.span =
                        if lane.bounds == NOTHING { empty.span } else { run.row(lane.node)? };
                }
                if let Some(times) = run.times {
                    period::narrow(times, &mut spans[..lanes.len()], |lane| lanes[lane].bounds);
                }
            }
            let done = out.pieces.len();
            for (lane, &asked) in lanes.iter().enumerate() {
                space.merged.clear();
                for run in 0..runs.len() {
                    let mut span = space.rows[run * LANES + lane].span;
                    if self.latest && !has_late_sources {
                        span.start = span.end - span.len().min(self.fanout);
                    }
                    space.merged.push(runs, run, span);
                }
                let count = self.row(asked, has_late_sources, space, &mut out.pieces)?;
                pace.advance(count + runs.len())?;
                out.counts.push(count);
            }
            out.pieces[done..].iter().for_each(|piece| runs[piece.run].prefetch(piece.span));
        }
        Ok(())
    }

    /// Draws from `space.merged`, and returns the number of edges.
    #[inline(always)]
    fn row(
        &self,
        asked: Asked,
        is_filtered: bool,
        space: &mut Space,
        out: &mut Vec<Piece>,
    ) -> Result<usize> {
        let Space { merged, listed, ranks, scratch, .. } = space;
        if merged.len == 0 || self.fanout == 0 {
            return Ok(0);
        }
        // Finding one rank costs about as much as sorting a few edges.
        let is_short = || self.latest || merged.len <= self.fanout.saturating_mul(4);
        let is_listed = is_filtered || (!merged.is_in_order && is_short());
        if is_listed {
            self.list(merged, asked.bounds[1], listed)?;
        }
        let end = if is_listed { listed.len() } else { merged.len };
        let start = if self.latest { end - end.min(self.fanout) } else { 0 };
        let of_list = |rank: usize| Piece::one(listed[rank].1, listed[rank].2);
        if start == end || self.fanout == ALL || (!self.replace && end - start <= self.fanout) {
            if is_listed {
                return memory::extend(out, start..end, of_list).map(|()| end - start);
            }
            let mut skipped = start;
            for &Piece { run, span } in &merged.parts {
                let cut = skipped.min(span.len());
                skipped -= cut;
                if cut < span.len() {
                    memory::push(
                        out,
                        Piece { run, span: Span { start: span.start + cut, ..span } },
                    )?;
                }
            }
            return Ok(end - start);
        }

        ranks.clear();
        memory::resize(ranks, self.fanout, 0)?;
        let rng = self.key.stream(asked.stream as u64);
        draw_uniformly(Span { start, end }, rng, self.replace, scratch, ranks)?;
        if self.sorts {
            sort(ranks)?;
        }
        memory::extend(out, 0..ranks.len(), |nth| match is_listed {
            true => of_list(ranks[nth]),
            false => {
                let (run, position) = merged.at(self.runs, ranks[nth]);
                Piece::one(run, position)
            }
        })?;
        Ok(self.fanout)
    }

    /// Lists the row's edges whose sources exist by `end`, in order.
    fn list(&self, merged: &Merged, end: i64, out: &mut Vec<(i64, usize, usize)>) -> Result<()> {
        out.clear();
        memory::reserve(out, merged.len)?;
        for &Piece { run: at, span } in &merged.parts {
            let run = &self.runs[at];
            in_pieces(span.range(), |piece| {
                let seen = piece.filter(|&position| run.has_source_by(position, end));
                out.extend(seen.map(|position| (run.time(position), at, position)));
                Ok(())
            })?;
        }
        sort(out)
    }
}
