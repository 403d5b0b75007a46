//! The skeleton of every routine that takes some entries from each listed row: count, scan, fill.
//!
//! A [`Picker`] first counts what each row yields. A running sum of the counts gives each row its
//! place in the result, so the rows can then be filled in parallel.
//!
//! Most of the time is spent waiting for memory, so both passes prefetch. The count prefetches the
//! offsets of later rows. The fill prefetches all of a chunk's entries before it loads the first.

use bytemuck::{Pod, Zeroable};

use super::csr::{self, Span};
use super::sample::Scratch;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, InOrder, PIECE, Pace, carve, in_pieces};
use crate::runtime::simd::{Prefetcher, prefetch, prefetch_run, vectorized};
use crate::runtime::tensor::TensorId;
use tch::Tensor;

/// Rows per task. What a task prefetches has to stay in the second-level cache.
const CHUNK: usize = 256;
/// How many rows ahead a row's entries are prefetched.
const ROWS_AHEAD: usize = 6;
/// How many rows have their pages looked up together.
pub(super) const PAGES_AT_ONCE: usize = 128;
/// A task that takes more entries than this checks for an interrupt as it goes.
const LONG_TASK: usize = 16 * PIECE;

/// Decides which entries of a row are taken. `column` is the row's place in the list.
pub(crate) trait Picker: Sync {
    /// May shrink the spans of `rows` before they are counted. `first` is the first one's column.
    fn narrow(&self, _first: usize, _rows: &mut [Row]) -> Result<()> {
        Ok(())
    }

    fn count(&self, column: usize, span: Span) -> Result<usize>;

    /// Appends the positions of the row's picks: exactly as many as [`Picker::count`] returned.
    fn pick(
        &self,
        column: usize,
        span: Span,
        scratch: &mut Scratch,
        out: &mut Picks<'_>,
    ) -> Result<()>;

    /// An optional faster way to [`Picker::pick`] several rows, from column `first` on. It must
    /// also prefetch what it picks. Returns false if it did nothing.
    fn pick_many(
        &self,
        _first: usize,
        _rows: &[Row],
        _: &mut Scratch,
        _: &mut Picks<'_>,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Prefetches up to `lines` cache lines of each array that `count` and `pick` will read.
    fn prefetch(&self, _span: Span, _lines: usize) {}

    /// Whether [`Picker::pick`] must also see the rows that yield nothing, to check them.
    fn checks_rows(&self) -> bool {
        false
    }

    /// `Some(limit)` if every row yields `min(its length, limit)` entries. A limit of `usize::MAX`
    /// also promises that they come in storage order.
    fn limit(&self) -> Option<usize> {
        None
    }
}

/// The positions picked so far, and the arrays that will be read there.
pub(crate) struct Picks<'a> {
    pub(crate) positions: &'a mut Vec<usize>,
    pub(crate) arrays: Prefetcher,
    /// How many of `positions` have been prefetched. A picker that draws them one by one does
    /// that itself, so that the next draw overlaps the wait.
    pub(crate) prefetched: usize,
}

/// Takes whole rows.
pub(crate) struct Everything;

impl Picker for Everything {
    fn count(&self, _: usize, span: Span) -> Result<usize> {
        Ok(span.len())
    }

    fn pick(&self, _: usize, span: Span, _: &mut Scratch, out: &mut Picks<'_>) -> Result<()> {
        memory::extend(out.positions, span.range(), |position| position)
    }

    fn limit(&self) -> Option<usize> {
        Some(usize::MAX)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Row {
    pub(crate) span: Span,
    pub(crate) count: usize,
}

/// The listed rows of a matrix, located and counted.
pub(crate) struct Plan<'a> {
    picker: &'a dyn Picker,
    rows: Buffer<Row>,
    /// The entries taken by each chunk of rows.
    totals: Vec<usize>,
    /// Places to leave free at the front of the result's `indices` and `ids`. If this is not zero,
    /// `indices` also gets twice the capacity, so that it can grow into an edge list without a
    /// copy.
    pub(crate) margin: usize,
}

/// The taken entries, with a column for each listed row.
pub(crate) struct Taken<O, I> {
    pub(crate) indptr: Buffer<O>,
    pub(crate) indices: Buffer<I>,
    pub(crate) ids: Buffer<O>,
    /// Each entry's `edge_scale`, if that was asked for. It has no margin.
    pub(crate) scales: Option<Buffer<f32>>,
}

impl<O: Id, I> Taken<O, I> {
    /// The number of entries, without a [`Plan::margin`].
    pub(crate) fn len(&self) -> usize {
        self.indptr[self.indptr.len() - 1].index()
    }
}

impl<O: TensorId, I: TensorId> Taken<O, I> {
    /// `(indptr, indices, ids)`.
    pub(crate) fn into_tensors(self) -> Result<(Tensor, Tensor, Tensor)> {
        Ok((self.indptr.into_tensor()?, self.indices.into_tensor()?, self.ids.into_tensor()?))
    }
}

pub(crate) type Then<'a, I> = &'a mut (dyn FnMut(&mut [I]) -> Result<()> + Send);

/// The part of the result that one task writes.
struct Part<'a, O, I> {
    indices: &'a mut [I],
    ids: &'a mut [O],
}

impl<'a> Plan<'a> {
    /// Locates and counts the `listed` rows. `indptr` points into `entries` entries, and `name` is
    /// what errors call `listed`.
    pub(crate) fn new(
        (indptr, entries): (Ids<'_>, usize),
        (name, listed): (&str, Ids<'_>),
        picker: &'a dyn Picker,
    ) -> Result<Self> {
        csr::num_rows(indptr.len())?;
        let mut rows = Buffer::<Row>::new(listed.len())?;
        let mut totals = memory::filled(listed.len().div_ceil(CHUNK), 0)?;
        // Counting is light, so a task is several chunks.
        let tasks = rows.chunks_mut(8 * CHUNK).zip(totals.chunks_mut(8)).enumerate();
        parallel::for_each(tasks, |(task, (rows, totals))| {
            let first = task * 8 * CHUNK;
            with_ids!(|indptr, listed| locate(indptr, entries, name, listed, first, rows))?;
            picker.narrow(first, rows)?;
            count(picker, first, rows)?;
            for (total, rows) in totals.iter_mut().zip(rows.chunks(CHUNK)) {
                *total = rows.iter().fold(0, |sum, row| row.count.saturating_add(sum));
            }
            Ok(())
        })?;
        Ok(Self { picker, rows, totals, margin: 0 })
    }

    /// The rows as [`Self::new`] locates and narrows them, without their counts.
    pub(crate) fn locate(
        (indptr, entries): (Ids<'_>, usize),
        (name, listed): (&str, Ids<'_>),
        picker: &dyn Picker,
    ) -> Result<Buffer<Row>> {
        let mut rows = Buffer::<Row>::new(listed.len())?;
        parallel::for_each(rows.chunks_mut(8 * CHUNK).enumerate(), |(task, rows)| {
            let first = task * 8 * CHUNK;
            with_ids!(|indptr, listed| locate(indptr, entries, name, listed, first, rows))?;
            picker.narrow(first, rows)
        })?;
        Ok(rows)
    }

    /// How many entries are taken.
    pub(crate) fn total(&self) -> usize {
        self.totals.iter().fold(0, |sum, total| total.saturating_add(sum))
    }

    /// How many each row yields, up to `limit`.
    pub(crate) fn counts<I: Id>(&self, limit: usize) -> Result<Buffer<I>> {
        let rows = &self.rows[..];
        id::tabulate(rows.len(), |at| I::of(rows[at].count.min(limit)))
    }

    /// Fails if the result would not fit in its offsets, or in memory.
    pub(crate) fn ensure_room<O: Id, I: Id>(&self) -> Result<()> {
        let total = self.total();
        if O::MAX < i64::MAX as usize {
            O::ensure_holds(total, "sampled edges")?;
        }
        let largest = self.totals.iter().max().map_or(0, |total| total.saturating_mul(8));
        let bytes = total.saturating_mul(size_of::<O>() + size_of::<I>());
        memory::ensure_available(bytes.saturating_add(largest))
    }

    /// Reads the taken entries from `indices`. An entry's id is `ids[position]`, or its position if
    /// there are no `ids`. Without `indices`, that part of the result stays empty.
    pub(crate) fn fill<O: Id, I: Id>(
        &self,
        indices: Option<&[I]>,
        ids: Option<&[O]>,
    ) -> Result<Taken<O, I>> {
        self.fill_then(indices, ids, None)
    }

    /// As [`Self::fill`]. `then` gets the result's indices piece by piece and in order, while later
    /// pieces are still being read.
    pub(crate) fn fill_then<O: Id, I: Id>(
        &self,
        indices: Option<&[I]>,
        ids: Option<&[O]>,
        then: Option<Then<'_, I>>,
    ) -> Result<Taken<O, I>> {
        self.ensure_room::<O, I>()?;
        let (margin, len) = (self.margin, self.margin + self.total());
        let width = usize::from(indices.is_some());
        let mut taken = Taken {
            indptr: Buffer::new(self.rows.len() + 1)?,
            indices: Buffer::new(len * width * if margin > 0 { 2 } else { 1 })?,
            ids: Buffer::new(len)?,
            scales: None,
        };
        taken.indices.resize(len * width)?;
        taken.indptr[0] = O::of(0);
        let (mut indices_left, mut ids_left) =
            (&mut taken.indices[margin * width..], &mut taken.ids[margin..]);
        let mut before = 0;
        let tasks = self.rows.chunks(CHUNK).zip(taken.indptr[1..].chunks_mut(CHUNK));
        let tasks = tasks.zip(&self.totals).enumerate().map(|(chunk, ((rows, ends), &total))| {
            let indices = carve(&mut indices_left, total * width);
            before += total;
            let part = Part { indices, ids: carve(&mut ids_left, total) };
            (chunk * CHUNK, rows, (before - total, ends), part)
        });

        let then = then.map(|then| InOrder::new(self.totals.len(), then)).transpose()?;
        let whole_rows = self.picker.limit() == Some(usize::MAX);
        parallel::for_each_with(tasks, |scratch, (first, rows, (mut end, ends), part)| {
            for (out, row) in ends.iter_mut().zip(rows) {
                end += row.count;
                *out = O::of(end);
            }
            let Part { indices: filled, ids: out } = part;
            let part = Part { indices: &mut *filled, ids: out };
            if whole_rows && part.ids.len() > LONG_TASK {
                copy_long_rows(rows, indices, ids, part)?;
            } else if whole_rows {
                vectorized(
                    #[inline(always)]
                    || copy_rows(rows, indices, ids, part),
                );
            } else {
                pick_rows(self.picker, first, rows, scratch, indices, ids, part)?;
            }
            then.as_ref().map_or(Ok(()), |then| then.put(first / CHUNK, filled))
        })?;
        drop(then);
        Ok(taken)
    }
}

fn locate<O: Id, N: Id>(
    indptr: &[O],
    entries: usize,
    name: &str,
    listed: &[N],
    first: usize,
    rows: &mut [Row],
) -> Result<()> {
    const AHEAD: usize = 32;

    let num_rows = csr::num_rows(indptr.len())?;
    let listed = &listed[first..][..rows.len()];
    let ask = |row: &N| {
        prefetch(indptr, row.index());
        prefetch(indptr, row.index().wrapping_add(1));
    };
    listed.iter().take(AHEAD).for_each(ask);
    for (at, (row, &id)) in rows.iter_mut().zip(listed).enumerate() {
        listed.get(at + AHEAD).map(ask);
        if id.index() >= num_rows {
            return Err(id::out_of_range(name, first + at, id.wide(), num_rows, "nodes"));
        }
        row.span = Span::of(indptr, id.index(), entries)?;
    }
    Ok(())
}

fn count(picker: &dyn Picker, first: usize, rows: &mut [Row]) -> Result<()> {
    if let Some(limit) = picker.limit() {
        rows.iter_mut().for_each(|row| row.count = row.span.len().min(limit));
        return Ok(());
    }
    let mut pace = Pace::default();
    for at in 0..rows.len() {
        pace.advance(rows[at].span.len())?;
        if let Some(later) = rows.get(at + 2 * ROWS_AHEAD) {
            picker.prefetch(later.span, 1);
        }
        rows[at].count = picker.count(first + at, rows[at].span)?;
    }
    Ok(())
}

#[inline(always)]
fn copy_rows<O: Id, I: Id>(
    rows: &[Row],
    indices: Option<&[I]>,
    ids: Option<&[O]>,
    mut part: Part<'_, O, I>,
) {
    for (at, &Row { span, .. }) in rows.iter().enumerate() {
        if let Some(&Row { span, .. }) = rows.get(at + ROWS_AHEAD) {
            indices.inspect(|indices| prefetch_run(indices, span.start, span.len(), 8));
            ids.inspect(|ids| prefetch_run(ids, span.start, span.len(), 8));
        }
        if let Some(indices) = indices {
            carve(&mut part.indices, span.len()).copy_from_slice(&indices[span.range()]);
        }
        let out = carve(&mut part.ids, span.len());
        match ids {
            Some(ids) => out.copy_from_slice(&ids[span.range()]),
            None => id::count_from(span.start, out),
        }
    }
}

#[inline(never)]
fn copy_long_rows<O: Id, I: Id>(
    rows: &[Row],
    indices: Option<&[I]>,
    ids: Option<&[O]>,
    mut part: Part<'_, O, I>,
) -> Result<()> {
    rows.iter().try_for_each(|row| {
        parallel::check_interrupt()?;
        in_pieces(row.span.range(), |piece| {
            let (count, span) = (piece.len(), Span { start: piece.start, end: piece.end });
            let part = Part {
                indices: carve(&mut part.indices, indices.map_or(0, |_| count)),
                ids: carve(&mut part.ids, count),
            };
            copy_rows(&[Row { span, count }], indices, ids, part);
            Ok(())
        })
    })
}

fn pick_rows<O: Id, I: Id>(
    picker: &dyn Picker,
    first: usize,
    rows: &[Row],
    (scratch, picks): &mut (Scratch, Vec<usize>),
    indices: Option<&[I]>,
    ids: Option<&[O]>,
    part: Part<'_, O, I>,
) -> Result<()> {
    picks.clear();
    // A picker may write a few places past its last pick. Without the extra room, that would double
    // the vector.
    memory::reserve(picks, part.ids.len() + 8)?;
    let arrays = Prefetcher::new(indices.unwrap_or_default(), ids);
    let mut out = Picks { positions: picks, arrays, prefetched: 0 };
    for (first, rows) in (first..).step_by(PAGES_AT_ONCE).zip(rows.chunks(PAGES_AT_ONCE)) {
        // The first read of a row also waits for a page-table lookup. Prefetching the rows back to
        // back lets several of those lookups run at once.
        rows.iter().for_each(|Row { span, .. }| arrays.prefetch(span.start + span.len() / 2));
        if part.ids.len() > LONG_TASK || !picker.pick_many(first, rows, scratch, &mut out)? {
            pick_each(picker, first, rows, scratch, &mut out)?;
        }
    }
    in_pieces(0..picks.len(), |piece| {
        let (out, picks) = (part.ids[piece.clone()].iter_mut(), &picks[piece.clone()]);
        match ids {
            Some(ids) => out.zip(picks).for_each(|(out, &at)| *out = ids[at]),
            None => out.zip(picks).for_each(|(out, &at)| *out = O::of(at)),
        }
        if let Some(indices) = indices {
            part.indices[piece].iter_mut().zip(picks).for_each(|(out, &at)| *out = indices[at]);
        }
        Ok(())
    })
}

fn pick_each(
    picker: &dyn Picker,
    first: usize,
    rows: &[Row],
    scratch: &mut Scratch,
    out: &mut Picks<'_>,
) -> Result<()> {
    let (arrays, checks_rows) = (out.arrays, picker.checks_rows());
    if checks_rows {
        rows.iter().for_each(|row| picker.prefetch(row.span, 1));
    }
    let ask = |later: &Row| (later.count > 0).then(|| picker.prefetch(later.span, 16));
    rows.iter().take(ROWS_AHEAD).for_each(|row| _ = ask(row));
    let mut pace = Pace::default();
    for (at, row) in rows.iter().enumerate() {
        pace.advance(row.span.len() + row.count)?;
        rows.get(at + ROWS_AHEAD).and_then(ask);
        if row.count == 0 && !checks_rows {
            continue;
        }
        out.prefetched = out.positions.len();
        let expected = out.positions.len() + row.count;
        picker.pick(first + at, row.span, scratch, out)?;
        ensure!(out.positions.len() == expected, "the graph's attributes changed during the call");
        let later = out.positions[out.prefetched..].iter().take(PIECE); // No cache holds more.
        later.for_each(|&position| arrays.prefetch(position));
    }
    Ok(())
}
