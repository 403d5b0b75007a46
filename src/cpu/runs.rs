//! Rows whose edges lie in several places, each of which is a *run* that is sorted by time.
//!
//! A grown graph has a run for its old edges and a few for the recent ones, and a history merges
//! the runs of several edge types. A row is its runs merged by time, stably, but that merge is
//! seldom made. A draw picks ranks in the merged row, just as it would pick offsets in a stored
//! one, and only the edges of those ranks are found.

use super::csr::Span;
use super::recent::Directory;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::parallel::Pace;
use crate::runtime::simd::{prefetch, prefetch_far};

/// The first key of a time that a row sees, and the first that it does not.
pub(crate) type Bounds = [i64; 2];
/// The bounds of a row that sees nothing.
pub(crate) const NOTHING: Bounds = [i64::MIN; 2];

#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// A matrix's offsets. Nodes that came after it have empty rows.
    Offsets(Ids<'a>),
    Recent(Directory<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) rows: Rows<'a>,
    /// For each position, the key of its time. Without them, a row is in order of id.
    pub(crate) times: Option<&'a [i64]>,
    /// No key is less than the first of these, or greater than the second.
    pub(crate) extent: [i64; 2],
    /// For each position, its place in `sources` and `ids`, unless that is the same.
    pub(crate) order: Option<Ids<'a>>,
    pub(crate) sources: Ids<'a>,
    /// Absent where an edge's id is its place.
    pub(crate) ids: Option<Ids<'a>>,
    /// See [`Period::end_times`](super::period::Period::end_times).
    pub(crate) end_times: Option<&'a [i64]>,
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
    pub(super) fn may_show(&self, [start, end]: Bounds) -> bool {
        (start <= end) & (self.extent[0] <= end) & (start <= self.extent[1])
    }

    #[inline(always)]
    pub(super) fn may_have(&self, node: usize) -> bool {
        match self.rows {
            Rows::Offsets(_) => true,
            Rows::Recent(recent) => recent.may_have(node),
        }
    }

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
    pub(super) fn time(&self, position: usize) -> i64 {
        self.times.map_or(0, |times| times[position])
    }

    /// Whether the edge's source exists before the time whose key is `end`.
    #[inline(always)]
    pub(crate) fn has_source_by(&self, position: usize, end: i64) -> bool {
        self.late_sources
            .is_none_or(|keys| keys.get(self.source(position)).is_some_and(|&it| it < end))
    }

    /// Where the part of `span` starts that has its last `count` edges whose sources exist by
    /// `end`.
    #[inline(always)]
    pub(super) fn start_of_latest(&self, span: Span, count: usize, end: i64) -> Result<usize> {
        if self.late_sources.is_none() {
            return Ok(span.end - span.len().min(count));
        }
        let (mut start, mut missing, mut pace) = (span.end, count, Pace::default());
        while start > span.start && missing > 0 {
            pace.advance(1)?;
            start -= 1;
            missing -= usize::from(self.has_source_by(start, end));
        }
        Ok(start)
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
    pub(crate) fn prefetch_times(&self, span: Span) {
        self.times.inspect(|times| prefetch_ids(Ids::I64(times), span));
    }

    #[inline(always)]
    fn prefetch_places(&self, span: Span) {
        prefetch_ids(self.sources, span);
        self.ids.inspect(|&ids| prefetch_ids(ids, span));
    }

    /// Writes the sources and the ids of the edges of `span`.
    #[inline(always)]
    pub(crate) fn read<O: Id, I: Id>(&self, span: Span, sources: &mut [I], ids: &mut [O]) {
        if let ([source], [id]) = (&mut *sources, &mut *ids) {
            (*source, *id) = (I::of(self.source(span.start)), O::of(self.id(span.start)));
            return;
        }
        if self.order.is_some() {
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
        self.times.inspect(|times| copy_ids(Ids::I64(times), span, out));
    }
}

#[inline(always)]
fn prefetch_ids(ids: Ids<'_>, span: Span) {
    fn lines<T>(ids: &[T], span: Span) {
        span.range().step_by(64 / size_of::<T>()).take(8).for_each(|at| prefetch_far(ids, at));
        prefetch_far(ids, span.end.wrapping_sub(1));
    }
    match span.len() {
        1 => with_ids!(|ids| prefetch_far(ids, span.start)),
        _ => with_ids!(|ids| lines(ids, span)),
    }
}

#[inline(always)]
fn copy_ids<T: Id>(ids: Ids<'_>, span: Span, out: &mut [T]) {
    with_ids!(|ids| out
        .iter_mut()
        .zip(&ids[span.range()])
        .for_each(|(out, id)| *out = T::of(id.index())));
}

/// Calls `read` with each piece, while those after it are loading.
#[inline(always)]
pub(crate) fn for_each_loaded(
    runs: &[Run<'_>],
    pieces: &[Piece],
    mut read: impl FnMut(&Run<'_>, Span),
) {
    /// How many pieces lie between two stages: loading an order, loading the edges, and reading
    /// them.
    const AHEAD: usize = 12;

    let has_order = runs.iter().any(|run| run.order.is_some());
    let lead = AHEAD << usize::from(has_order);
    for at in 0..pieces.len() + lead {
        if let Some(&Piece { run, span }) = pieces.get(at) {
            runs[run].prefetch(span);
            runs[run].prefetch_times(span);
        }
        if let Some(piece) = pieces.get(at.wrapping_sub(AHEAD)).filter(|_| has_order) {
            prefetch_reordered(runs, &[*piece]);
        }
        if let Some(&Piece { run, span }) = pieces.get(at.wrapping_sub(lead)) {
            read(&runs[run], span);
        }
    }
}

/// Starts loading the edges of `pieces` in those runs that have an `order`, which has loaded by
/// now.
#[inline(always)]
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
    pub(super) parts: Vec<Piece>,
    pub(crate) len: usize,
    /// Whether each part ends before the next begins, so that merging them is joining them.
    pub(super) is_in_order: bool,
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

    /// The run and the position of the edge that has `rank` others before it, by relation and then
    /// by time.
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

    /// Looks `rank / parts` edges into each part. Where that edge is the earliest, it and all
    /// before it in its part rank too low, and are dropped.
    fn select(&mut self, runs: &[Run<'_>], mut rank: usize) -> (usize, usize) {
        let left = &mut self.left;
        left.clear();
        for parts in self.parts.chunk_by(|a, b| runs[a.run].relation == runs[b.run].relation) {
            let len = parts.iter().map(|part| part.span.len()).sum();
            if rank < len {
                left.extend(parts);
                break;
            }
            rank -= len;
        }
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
