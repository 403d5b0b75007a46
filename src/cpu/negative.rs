//! Pairs that are not edges, drawn uniformly.
//!
//! A pair is numbered `source * num_destinations + destination`. Each slot of the result draws
//! pairs from its own random stream until one is not an edge, which makes it uniform over the
//! non-edges. The slots stay in order, so any prefix of the result is uniform too. Where most draws
//! would be rejected, all the non-edges are listed and drawn from directly.

use super::out_edges::OutEdgesView;
use super::pairs::{Census, Pairs, Query, Search};
use super::relabel::Relabeler;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, in_pieces};
use crate::runtime::rng::{Key, Rng};

/// How many slots have their pairs looked up together.
const LANES: usize = 256;
/// The most slots that one wave tries beyond those that are certainly needed.
const SPARE_SLOTS: usize = 1 << 20;
const UNFILLED: i64 = -1;

/// The pairs to draw from.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    pub(crate) census: Census,
    /// `num_sources * num_destinations` fits in an `i64`.
    pub(crate) num_sources: usize,
    pub(crate) num_destinations: usize,
    pub(crate) exclude_loops: bool,
    pub(crate) replace: bool,
    pub(crate) key: Key,
}

/// The method of drawing.
#[derive(Clone, Copy)]
pub(crate) enum Draw {
    /// Draw this many from a list of all the admissible pairs.
    Listed(usize),
    /// The first `count` pairs that `slots` slots of `trials` attempts each yield.
    Slots { count: usize, slots: usize, trials: usize },
}

impl Draw {
    pub(crate) const NOTHING: Self = Self::Slots { count: 0, slots: 0, trials: 0 };
}

impl Pool {
    pub(crate) fn num_pairs(&self) -> usize {
        self.num_sources * self.num_destinations
    }

    /// How many pairs may be returned.
    pub(crate) fn admissible(&self) -> usize {
        let free_loops = self.num_sources.min(self.num_destinations) - self.census.loops;
        self.num_pairs() - self.census.pairs - if self.exclude_loops { free_loops } else { 0 }
    }

    /// Chooses how to draw exactly `count` pairs. The caller has checked that there are enough.
    pub(crate) fn exactly(&self, count: usize) -> Draw {
        let admissible = self.admissible();
        let repeats_abound = !self.replace && count > admissible / 2;
        let edges_abound = admissible < self.num_pairs() / 4 && count > admissible / 16;
        // In both cases, the list is not much longer than the result or the graph.
        if repeats_abound || edges_abound {
            return Draw::Listed(count);
        }
        self.at_most(count, usize::MAX, usize::MAX)
    }

    pub(crate) fn at_most(&self, count: usize, slots: usize, trials: usize) -> Draw {
        let count = match self.admissible() {
            admissible if admissible == 0 || !self.replace => count.min(admissible),
            _ => count,
        };
        Draw::Slots { count, slots, trials }
    }
}

/// How many slots to try in the next wave, or `None` if there are enough pairs or no slots left.
pub(crate) fn next_wave(
    (count, slots): (usize, usize),
    (found, opened): (usize, usize),
) -> Option<usize> {
    (found < count && opened < slots)
        .then(|| (count - found + (opened / 8).min(SPARE_SLOTS) + count / 64).min(slots - opened))
}

pub(crate) struct NonEdges<'a, W> {
    pub(crate) rows: OutEdgesView<'a, W>,
    pub(crate) pairs: &'a Pairs,
    pub(crate) pool: Pool,
}

impl<W: Id> NonEdges<'_, W> {
    pub(crate) fn draw(&self, draw: Draw) -> Result<Buffer<i64>> {
        match draw {
            Draw::Listed(count) => self.draw_from_list(count),
            Draw::Slots { count, slots, trials } => self.fill_slots(count, slots, trials),
        }
    }

    fn fill_slots(&self, count: usize, slots: usize, trials: usize) -> Result<Buffer<i64>> {
        // Room for the pairs, and for the table that finds repeats.
        memory::ensure_available(count.saturating_mul(if self.pool.replace { 32 } else { 80 }))?;
        let mut distinct = Relabeler::new(Buffer::default(), (0, self.pool.num_pairs() as i64));
        let mut pairs = Buffer::default();
        let (mut opened, mut found) = (0, 0);
        while let Some(wave) = next_wave((count, slots), (found, opened)) {
            let before = if self.pool.replace { found } else { 0 };
            pairs.resize(before + wave)?;
            let filled = self.fill_wave(opened, trials, &mut pairs[before..])?;
            opened += wave;
            pairs.resize(before + filled)?;
            if !self.pool.replace {
                distinct.relabel(&mut pairs)?;
            }
            found = if self.pool.replace { pairs.len() } else { distinct.unique().len() };
        }
        let mut pairs = if self.pool.replace { pairs } else { distinct.into_unique() };
        pairs.resize(found.min(count))?;
        Ok(pairs)
    }

    /// Tries the slots from `first` on, moves the filled ones to the front, and counts them.
    fn fill_wave(&self, first: usize, trials: usize, pairs: &mut [i64]) -> Result<usize> {
        type Scratch = (Vec<(usize, Rng)>, Vec<Query>, Vec<Search>);

        let tasks = pairs.chunks_mut(LANES).enumerate();
        parallel::for_each_with(tasks, |(slots, queries, open): &mut Scratch, (task, pairs)| {
            slots.clear();
            slots.extend(
                (0..pairs.len())
                    .map(|at| (at, self.pool.key.stream((first + task * LANES + at) as u64))),
            );
            let mut pace = Pace::default();
            for _ in 0..trials {
                pace.advance(slots.len())?;
                queries.clear();
                for (at, rng) in slots.iter_mut() {
                    let (source, destination) =
                        (rng.below(self.pool.num_sources), rng.below(self.pool.num_destinations));
                    let is_excluded = self.pool.exclude_loops && source == destination;
                    pairs[*at] = if is_excluded {
                        UNFILLED
                    } else {
                        (source * self.pool.num_destinations + destination) as i64
                    };
                    queries.push(Query::new(source, destination));
                }
                self.pairs.find_all(self.rows, queries, open);
                let mut answers = queries.iter();
                slots.retain(|&(at, _)| {
                    if answers.next().is_some_and(|query| query.found) {
                        pairs[at] = UNFILLED;
                    }
                    pairs[at] == UNFILLED
                });
                if slots.is_empty() {
                    break;
                }
            }
            Ok(())
        })?;
        let mut filled = 0;
        in_pieces(0..pairs.len(), |piece| {
            for at in piece {
                pairs[filled] = pairs[at];
                filled += usize::from(pairs[at] != UNFILLED);
            }
            Ok(())
        })?;
        Ok(filled)
    }

    fn draw_from_list(&self, count: usize) -> Result<Buffer<i64>> {
        let mut list = Buffer::new(self.pool.admissible())?;
        let (mut places, mut pace) = (list.iter_mut(), Pace::default());
        for source in 0..self.pool.num_sources {
            pace.advance(self.pool.num_destinations)?;
            let taken =
                self.rows.edges[self.rows.span(source).range()].iter().map(|edge| edge[0].index());
            let mut from = 0;
            for to in taken.chain([self.pool.num_destinations]) {
                in_pieces(from..to, |piece| {
                    let free = piece
                        .filter(|&destination| !(self.pool.exclude_loops && destination == source));
                    for (destination, place) in free.zip(&mut places) {
                        *place = (source * self.pool.num_destinations + destination) as i64;
                    }
                    Ok(())
                })?;
                from = to + 1;
            }
        }

        let (mut pairs, list) = (Buffer::new(count)?, &mut list[..]);
        for (at, pair) in pairs.iter_mut().enumerate() {
            pace.advance(1)?;
            let used = if self.pool.replace { 0 } else { at };
            let drawn = used + self.pool.key.stream(at as u64).below(list.len() - used);
            *pair = list[drawn];
            if !self.pool.replace {
                list[drawn] = list[at];
            }
        }
        Ok(pairs)
    }

    /// The sources and the destinations of `pairs`.
    pub(crate) fn ends<I: Id>(&self, pairs: &[i64]) -> Result<(Buffer<I>, Buffer<I>)> {
        let (mut sources, mut destinations) =
            (Buffer::new(pairs.len())?, Buffer::new(pairs.len())?);
        let step = parallel::LIGHT_CHUNK;
        let tasks =
            pairs.chunks(step).zip(sources.chunks_mut(step).zip(destinations.chunks_mut(step)));
        parallel::for_each(tasks, |(pairs, (sources, destinations))| {
            for ((pair, source), destination) in pairs.iter().zip(sources).zip(destinations) {
                *source = I::of(pair.index() / self.pool.num_destinations);
                *destination = I::of(pair.index() % self.pool.num_destinations);
            }
            Ok(())
        })?;
        Ok((sources, destinations))
    }
}
