//! PinSAGE's neighbours (Ying et al., 2018): the nodes that a seed's short walks visit most.
//!
//! Visits are counted in a small table, one seed at a time, so the walks are never stored whole.
//! Each walk has its own random stream, and ties go to the larger id, so the result does not depend
//! on how the seeds are split among threads.

use std::hint::select_unpredictable;

use super::{Lane, Walker};
use crate::cpu::id_table::{Slots, Table, Word, with_slots};
use crate::cpu::order;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;
use crate::runtime::rng::Key;

/// About how many visits one task counts.
const TASK_VISITS: usize = 8192;

/// Walks that start together. Most end within a few steps.
const STARTED: usize = 512;

/// `[neighbour, seed, visits]` for each kept neighbour.
type Kept<I> = Vec<[I; 3]>;

/// Counts the visits of one seed after another.
struct Tally {
    table: Table,
    low: i64,
    /// The distinct nodes visited, as offsets from `low`. `counts` is parallel to this, and `table`
    /// maps an offset to its place here.
    visited: Buffer<u64>,
    counts: Buffer<u32>,
    len: usize,
    /// Sort keys: the count in the upper half and the offset in the lower, with all bits inverted,
    /// so that the least keys are the ones to keep.
    ranked: Vec<u128>,
}

impl Tally {
    /// For up to `visits` visits of nodes within `low..=high`.
    fn new((low, high): (i64, i64), visits: usize) -> Result<Self> {
        let reach = high.abs_diff(low);
        let most = visits.min(reach.saturating_add(1) as usize);
        // One extra place, because every node is written to the next place, even if it is not new.
        let (visited, counts) = (Buffer::new(most + 1)?, Buffer::zeroed(most + 1)?);
        Ok(Self {
            table: Table::new(reach, most)?,
            low,
            visited,
            counts,
            len: 0,
            ranked: Vec::new(),
        })
    }

    fn add(&mut self, nodes: impl Iterator<Item = i64>) {
        let (visited, counts) = (&mut self.visited[..], &mut self.counts[..]);
        let (low, mut len) = (self.low, self.len);
        with_slots!(&mut self.table, |slots| {
            let slots = &mut slots[..];
            for offset in nodes.map(|node| node.wrapping_sub(low) as u64) {
                let entry = slots.entry(offset);
                visited[len] = offset;
                len += usize::from(entry.get() == 0);
                let label = select_unpredictable(entry.get() == 0, len as u64, entry.get());
                *entry = Word::of(label);
                counts[label as usize - 1] += 1;
            }
        });
        self.len = len;
    }

    /// Appends the `k` most visited, a tie going to the larger id, and starts afresh.
    fn finish<I: Id>(&mut self, seed: I, k: usize, kept: &mut Kept<I>) -> Result<()> {
        let len = std::mem::take(&mut self.len);
        let (counts, ranked) = (&mut self.counts[..len], &mut self.ranked);
        // Most nodes are visited once or twice. Dropping those first is much faster than selecting.
        let are_enough = |&least: &u32| counts.iter().filter(|&&count| count >= least).count() >= k;
        let least = (2..=4).take_while(are_enough).last().unwrap_or(1);
        memory::resize(ranked, len, 0)?;
        let mut left = 0;
        for (count, &offset) in counts.iter().zip(&self.visited[..len]) {
            ranked[left] = !(u128::from(*count) << 64 | u128::from(offset));
            left += usize::from(*count >= least);
        }
        counts.fill(0);
        self.table.clear();
        order::least_first(&mut ranked[..left], k)?;
        let best = &mut ranked[..left.min(k)];
        order::sort(best)?;
        memory::extend(kept, 0..best.len(), |at| {
            let rank = best[at];
            let node = self.low.wrapping_add(!rank as i64);
            [I::of(node as usize), seed, I::of((!rank >> 64) as usize)]
        })
    }
}

pub(crate) fn ensure_countable(visits: usize) -> Result<()> {
    ensure!(
        visits <= i32::MAX as usize,
        "{visits} visits for each seed are too many; at most 2^31 - 1 are counted"
    );
    Ok(())
}

/// Runs `work` in parallel on ranges of the seeds, and joins what it keeps. Each seed has up to
/// `visits` visits.
fn collect<I: Id>(
    seeds: usize,
    visits: usize,
    work: impl Fn(std::ops::Range<usize>, &mut Kept<I>) -> Result<()> + Sync,
) -> Result<[Buffer<I>; 3]> {
    ensure_countable(visits)?;
    let step = (TASK_VISITS / visits.max(1)).max(1);
    let mut parts = memory::filled(seeds.div_ceil(step), Vec::new())?;
    parallel::for_each(parts.iter_mut().enumerate(), |(part, kept)| {
        work(part * step..seeds.min((part + 1) * step), kept)
    })?;
    let column = |field: usize| {
        let mut column = Buffer::new(parts.iter().map(Vec::len).sum())?;
        let (mut rest, mut pace) = (&mut column[..], parallel::Pace::default());
        for part in &parts {
            pace.advance(part.len())?;
            let out = parallel::carve(&mut rest, part.len());
            out.iter_mut().zip(part).for_each(|(out, kept)| *out = kept[field]);
        }
        Ok::<_, crate::runtime::error::Error>(column)
    };
    Ok([column(0)?, column(1)?, column(2)?])
}

/// The `k` most frequent values, other than -1, of each chunk of `src`, with the chunk's first
/// `dst`.
pub(crate) fn select<I: Id>(
    src: &[I],
    dst: &[I],
    chunk: usize,
    k: usize,
) -> Result<[Buffer<I>; 3]> {
    let chunks = src.len() / chunk;
    collect(chunks, chunk.min(src.len()), |chunks, kept| {
        // A copy, so that the bounds hold whatever another thread writes.
        let visits = Buffer::copy_of(&src[chunks.start * chunk..chunks.end * chunk])?;
        let mut tally = Tally::new(id::bounds(&visits).unwrap_or_default(), chunk)?;
        for (at, visits) in chunks.zip(visits.chunks(chunk)) {
            parallel::in_pieces(0..chunk, |piece| {
                tally.add(visits[piece].iter().map(|node| node.wide()).filter(|&node| node != -1));
                Ok(())
            })?;
            tally.finish(dst[at * chunk], k, kept)?;
        }
        Ok(())
    })
}

/// The `k` nodes most visited by `walks` walks from each seed. Every `period`th move is a visit.
pub(crate) fn neighbors<I: Id>(
    walker: &dyn Walker,
    (seeds, num_nodes): (&[I], usize),
    (walks, period): (usize, usize),
    k: usize,
    key: Key,
) -> Result<[Buffer<I>; 3]> {
    let visits = walks.saturating_mul(walker.length() / period);
    collect(seeds.len(), visits, |range, kept| {
        let mut tally = Tally::new((0, num_nodes as i64 - 1), visits)?;
        let mut lanes = Vec::with_capacity(STARTED);
        // Short walks of several seeds run together, and their visits wait to be counted.
        let is_alone = range.len() == 1;
        let mut waiting = Buffer::<i64>::new(if is_alone { 0 } else { range.len() * visits })?;
        let mut ends: Vec<_> = (0..range.len()).map(|at| at * visits).collect();
        let (waiting, mut next, last) = (&mut waiting[..], range.start * walks, range.end * walks);
        while next < last {
            parallel::check_interrupt()?;
            lanes.clear();
            while next < last && lanes.len() < STARTED {
                let at = next / walks;
                let (node, end) =
                    (seeds[at].index(), (next + STARTED - lanes.len()).min((at + 1) * walks));
                let start = |walk| Lane::new(at - range.start, node, key.stream(walk as u64));
                lanes.extend((next..end).map(start));
                next = end;
            }
            walker.run(&mut lanes, &mut |lanes| match is_alone {
                _ if !lanes[0].moves.is_multiple_of(period) => {}
                true => tally.add(lanes.iter().map(|lane| lane.node as i64)),
                false => {
                    for lanes in lanes.chunk_by(|a, b| a.walk == b.walk) {
                        let end = &mut ends[lanes[0].walk];
                        let places = waiting[*end..].iter_mut().zip(lanes);
                        places.for_each(|(place, lane)| *place = lane.node as i64);
                        *end += lanes.len();
                    }
                }
            })?;
        }
        for (at, (&seed, end)) in seeds[range].iter().zip(ends).enumerate() {
            tally.add(waiting[at * visits..end].iter().copied());
            tally.finish(seed, k, kept)?;
        }
        Ok(())
    })
}
