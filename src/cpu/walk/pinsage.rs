//! PinSAGE's neighbours (Ying et al., 2018): the nodes that a seed's short walks visit most.

use super::{Lane, Walker};
use crate::cpu::id::{self, Id};
use crate::cpu::id_table::{Slots, Table, Word, with_slots};
use crate::cpu::rng::Key;
use crate::error::ensure;
use crate::memory::Buffer;
use crate::{Result, parallel};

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
    /// The distinct nodes visited, less `low`.
    visited: Vec<u64>,
    /// A count above a node's offset, so that the greatest are the ones to keep.
    ranked: Vec<u128>,
}

impl Tally {
    /// For up to `visits` visits of nodes within `low..=high`.
    fn new((low, high): (i64, i64), visits: usize) -> Result<Self> {
        let reach = high.abs_diff(low);
        let table = Table::new(reach, visits.min(reach.saturating_add(1) as usize))?;
        Ok(Self { table, low, visited: Vec::new(), ranked: Vec::new() })
    }

    fn add(&mut self, nodes: impl Iterator<Item = i64>) {
        with_slots!(&mut self.table, |slots| {
            let slots = &mut slots[..];
            for offset in nodes.map(|node| node.wrapping_sub(self.low) as u64) {
                let count = slots.entry(offset);
                // Pushed and taken back, since a branch on whether it is new would be a coin toss.
                self.visited.push(offset);
                self.visited.truncate(self.visited.len() - usize::from(count.get() > 0));
                *count = Word::of(count.get() + 1);
            }
        });
    }

    /// Appends the `k` most visited, a tie going to the larger id, and starts afresh.
    fn finish<I: Id>(&mut self, seed: I, k: usize, kept: &mut Kept<I>) {
        let ranked = &mut self.ranked;
        ranked.clear();
        with_slots!(&self.table, |slots| {
            let slots = &slots[..];
            let rank = |offset| !(u128::from(slots.label(offset)) << 64 | u128::from(offset));
            ranked.extend(self.visited.drain(..).map(rank));
        });
        self.table.clear();
        if k < ranked.len() {
            ranked.select_nth_unstable(k);
            ranked.truncate(k);
        }
        ranked.sort_unstable();
        kept.extend(ranked.iter().map(|rank| {
            let node = self.low.wrapping_add(!rank as i64);
            [I::of(node as usize), seed, I::of((!rank >> 64) as usize)]
        }));
    }
}

pub(crate) fn ensure_countable(visits: usize) -> Result<()> {
    ensure!(
        visits <= i32::MAX as usize,
        "{visits} visits for each seed are too many; at most 2^31 - 1 are counted"
    );
    Ok(())
}

/// Runs `work` on each range of `seeds` seeds of `visits` visits each, and joins what it keeps.
fn collect<I: Id>(
    seeds: usize,
    visits: usize,
    work: impl Fn(std::ops::Range<usize>, &mut Kept<I>) -> Result<()> + Sync,
) -> Result<[Buffer<I>; 3]> {
    ensure_countable(visits)?;
    let step = (TASK_VISITS / visits.max(1)).max(1);
    let mut parts = vec![Vec::new(); seeds.div_ceil(step)];
    parallel::for_each(parts.iter_mut().enumerate(), |(part, kept)| {
        work(part * step..seeds.min((part + 1) * step), kept)
    })?;
    let column = |field: usize| {
        let mut column = Buffer::new(parts.iter().map(Vec::len).sum())?;
        column.iter_mut().zip(parts.iter().flatten()).for_each(|(out, kept)| *out = kept[field]);
        Ok::<_, crate::Error>(column)
    };
    Ok([column(0)?, column(1)?, column(2)?])
}

/// The `k` most frequent values, other than -1, of each chunk of `src`, with the chunk's first `dst`.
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
            tally.add(visits.iter().map(|node| node.wide()).filter(|&node| node != -1));
            tally.finish(dst[at * chunk], k, kept);
        }
        Ok(())
    })
}

/// The same for `walks` walks from each seed, where every `period`th move is a visit.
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
        let mut waiting = vec![Vec::new(); range.len()];
        if range.len() > 1 {
            waiting.iter_mut().for_each(|waiting| waiting.reserve(visits));
        }
        let mut starts = range.clone().flat_map(|at| (0..walks).map(move |walk| (at, walk)));
        loop {
            lanes.clear();
            lanes.extend(starts.by_ref().take(STARTED).map(|(at, walk)| {
                Lane::new(
                    at - range.start,
                    seeds[at].index(),
                    key.stream((at * walks + walk) as u64),
                )
            }));
            if lanes.is_empty() {
                break;
            }
            walker.run(&mut lanes, &mut |lanes| match waiting.len() {
                _ if !lanes[0].moves.is_multiple_of(period) => {}
                1 => tally.add(lanes.iter().map(|lane| lane.node as i64)),
                _ => lanes.iter().for_each(|lane| waiting[lane.walk].push(lane.node as i64)),
            });
        }
        for (at, visits) in range.zip(waiting) {
            tally.add(visits.into_iter());
            tally.finish(seeds[at], k, kept);
        }
        Ok(())
    })
}
