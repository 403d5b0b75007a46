//! Draws from rows that lie in several runs. They are those that a `Sampler` makes from stored
//! rows.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::csr::Span;
use super::order::sort;
use super::period::{self, LANES};
use super::rows::Row;
use super::runs::{Bounds, Merged, NOTHING, Piece, Run};
use super::sample::{ALL, Scratch, draw_uniformly};
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::{Pace, in_pieces};
use crate::runtime::rng::Key;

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

/// Up to 64 flags as a word, with the first in the lowest bit.
#[inline(always)]
fn bits(flags: impl Iterator<Item = bool>) -> u64 {
    flags.enumerate().fold(0, |word, (at, flag)| word | u64::from(flag) << at)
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
        let is_plain =
            !has_late_sources && runs.windows(2).all(|two| two[0].extent[1] <= two[1].extent[0]);
        let mut lanes = [Asked { node: 0, bounds: NOTHING, stream: 0 }; LANES];
        for first in rows.clone().step_by(LANES) {
            let lanes = &mut lanes[..LANES.min(rows.end - first)];
            lanes.iter_mut().zip(first..).for_each(|(lane, row)| *lane = asked(row));
            for run in runs {
                lanes.iter().for_each(|lane| {
                    run.prefetch_row(select_unpredictable(run.may_show(lane.bounds), lane.node, 0))
                });
            }
            for (run, spans) in runs.iter().zip(space.rows.chunks_mut(LANES)) {
                let spans = &mut spans[..lanes.len()];
                spans.fill(empty);
                let mut wanted = bits(
                    lanes.iter().map(|lane| run.may_show(lane.bounds) & run.may_have(lane.node)),
                );
                while wanted != 0 {
                    let lane = wanted.trailing_zeros() as usize;
                    (spans[lane].span, wanted) =
                        (run.row(lanes[lane].node)?, wanted & (wanted - 1));
                }
                if let Some(times) = run.times {
                    period::narrow(
                        [times, run.end_times.unwrap_or(times)],
                        run.extent[1],
                        spans,
                        |lane| lanes[lane].bounds,
                    );
                }
            }
            for (lane, &asked) in lanes.iter().enumerate() {
                let count = match is_plain {
                    true => self.row_in_order(asked, lane, space, &mut out.pieces)?,
                    false => {
                        space.merged.clear();
                        for run in 0..runs.len() {
                            let mut span = space.rows[run * LANES + lane].span;
                            if self.latest {
                                span.start = runs[run].start_of_latest(
                                    span,
                                    self.fanout,
                                    asked.bounds[1],
                                )?;
                            }
                            space.merged.push(runs, run, span);
                        }
                        let before = out.pieces.len();
                        let count = self.row(asked, has_late_sources, space, &mut out.pieces)?;
                        if self.sorts && !self.latest && !space.merged.is_in_order {
                            let by_time = |it: &Piece| {
                                (runs[it.run].time(it.span.start), it.run, it.span.start)
                            };
                            out.pieces[before..].sort_unstable_by_key(by_time);
                        }
                        count
                    }
                };
                pace.advance(count + runs.len())?;
                out.counts.push(count);
            }
        }
        Ok(())
    }

    /// As [`Self::row`], where each run ends before the next begins and has no late sources. Which
    /// runs have a node's edges is hard to predict, so this seldom branches on it.
    #[inline(always)]
    fn row_in_order(
        &self,
        asked: Asked,
        lane: usize,
        space: &mut Space,
        out: &mut Vec<Piece>,
    ) -> Result<usize> {
        let Space { rows, ranks, scratch, .. } = space;
        let spans =
            || rows.iter().skip(lane).step_by(LANES).map(|row| row.span).take(self.runs.len());
        let end: usize = spans().map(Span::len).sum();
        let start = if self.latest { end - end.min(self.fanout) } else { 0 };
        let before = out.len();
        if start == end || self.fanout == ALL || (!self.replace && end - start <= self.fanout) {
            memory::resize(out, before + self.runs.len(), Piece::one(0, 0))?;
            let (mut skipped, mut next) = (start, before);
            for (run, span) in spans().enumerate() {
                let cut = skipped.min(span.len());
                out[next] = Piece { run, span: Span { start: span.start + cut, ..span } };
                (skipped, next) = (skipped - cut, next + usize::from(cut < span.len()));
            }
            out.truncate(next);
            return Ok(end - start);
        }
        self.draw_ranks(asked, Span { start, end }, scratch, ranks)?;
        memory::extend(out, 0..ranks.len(), |nth| {
            let (mut rank, mut found) = (ranks[nth], (0, 0));
            for (run, span) in spans().enumerate() {
                found = select_unpredictable(
                    rank < span.len(),
                    (run, span.start.wrapping_add(rank)),
                    found,
                );
                rank = rank.wrapping_sub(span.len());
            }
            Piece::one(found.0, found.1)
        })?;
        Ok(self.fanout)
    }

    #[inline(always)]
    fn draw_ranks(
        &self,
        asked: Asked,
        among: Span,
        scratch: &mut Scratch,
        ranks: &mut Vec<usize>,
    ) -> Result<()> {
        memory::resize(ranks, self.fanout, 0)?;
        draw_uniformly(among, self.key.stream(asked.stream as u64), self.replace, scratch, ranks)?;
        if self.sorts { sort(ranks) } else { Ok(()) }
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

        self.draw_ranks(asked, Span { start, end }, scratch, ranks)?;
        memory::extend(out, 0..ranks.len(), |nth| match is_listed {
            true => of_list(ranks[nth]),
            false => {
                let (run, position) = merged.at(self.runs, ranks[nth]);
                Piece::one(run, position)
            }
        })?;
        Ok(self.fanout)
    }

    /// Lists the row's edges whose sources exist by `end`: by time for the latest, and otherwise in
    /// the order of [`Merged::at`].
    fn list(&self, merged: &Merged, end: i64, out: &mut Vec<(i64, usize, usize)>) -> Result<()> {
        out.clear();
        memory::reserve(out, merged.len)?;
        let (mut first, mut relation) = (0, usize::MAX);
        for &Piece { run: at, span } in &merged.parts {
            let run = &self.runs[at];
            if !self.latest && std::mem::replace(&mut relation, run.relation) != run.relation {
                sort(&mut out[first..])?;
                first = out.len();
            }
            in_pieces(span.range(), |piece| {
                let seen = piece.filter(|&position| run.has_source_by(position, end));
                out.extend(seen.map(|position| (run.time(position), at, position)));
                Ok(())
            })?;
        }
        sort(&mut out[first..])
    }
}
