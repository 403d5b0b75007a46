//! Numbers ids by first appearance on many threads, with the result of `relabel.rs`.
//!
//! An id's number is how many distinct ids appear before it first does. So there are four passes,
//! each of which splits the list among the threads:
//!
//! 1. Every position is offered to its id's slot in a table, which keeps the least.
//! 2. Each position reads its id's first position back, and each chunk counts the ids that start in
//!    it.
//! 3. A running sum of those counts gives every chunk its first number, so it numbers its new ids.
//! 4. Each position takes the number of its id's first position.
//!
//! The least position does not depend on the order of the offers, so neither does the result.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::FromBytes;

use super::id_table::{DIRECT_SLOTS_PER_ID, cleared, home};
use super::relabel::out_of_range;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};
use crate::runtime::simd::prefetch;

const CHUNK: usize = if cfg!(test) { 64 } else { 1 << 13 };
const AHEAD: usize = 32;

/// For each id, the first position at which it appears in `known` followed by `ids`.
struct FirstPositions<'a, I> {
    known: &'a [I],
    ids: &'a [I],
    low: i64,
    reach: u64,
    /// A slot holds the complement of a position, so that 0 is empty and the greatest comes first.
    slots: &'a [AtomicU32],
    /// Whether each id has a slot of its own. Otherwise it is hashed, and a slot's id is the one at
    /// the slot's position.
    is_direct: bool,
}

impl<I: Id> FirstPositions<'_, I> {
    #[inline(always)]
    fn offset(&self, id: I) -> u64 {
        id.wide().wrapping_sub(self.low) as u64
    }

    #[inline(always)]
    fn home(&self, id: I) -> usize {
        if self.is_direct {
            self.offset(id) as usize
        } else {
            home(self.offset(id), self.slots.len())
        }
    }

    /// The slot of `id`, and what it holds. If it has none, an empty one is claimed with `offer`.
    #[inline(always)]
    fn find(&self, id: I, offer: u32) -> (&AtomicU32, u32) {
        let mut at = self.home(id);
        loop {
            let slot = &self.slots[at];
            let mut held = slot.load(Relaxed);
            if self.is_direct {
                return (slot, held);
            }
            if held == 0 {
                held = slot.compare_exchange(0, offer, Relaxed, Relaxed).err().unwrap_or(offer);
            }
            let position = !held as usize;
            if *self.known.get(position).unwrap_or_else(|| &self.ids[position - self.known.len()])
                == id
            {
                return (slot, held);
            }
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
    }

    /// Calls `visit` with each of `ids` and its index, and prefetches the slots of later ones.
    #[inline(always)]
    fn scan(&self, ids: &[I], mut visit: impl FnMut(usize, I)) -> Result<()> {
        for (at, &id) in ids.iter().enumerate() {
            ids.get(at + AHEAD).inspect(|&&later| prefetch(self.slots, self.home(later)));
            if self.offset(id) > self.reach {
                return Err(out_of_range(id.wide()));
            }
            visit(at, id);
        }
        Ok(())
    }

    /// Offers the positions from `start` on, at which `ids` stand.
    fn offer(&self, start: usize, ids: &[I]) -> Result<()> {
        parallel::for_each(ids.chunks(CHUNK).enumerate(), |(chunk, ids)| {
            self.scan(ids, |at, id| {
                let offer = !((start + chunk * CHUNK + at) as u32);
                let (slot, held) = self.find(id, offer);
                if held < offer {
                    slot.fetch_max(offer, Relaxed);
                }
            })
        })
    }
}

/// Replaces each of `ids` with its position in `unique`, to which the new ones are appended.
///
/// No id is below `low` or more than `reach` above it. The two lists have under 2^31 ids together.
pub(super) fn relabel<I: Id>(
    unique: &mut Buffer<I>,
    (low, reach): (i64, u64),
    ids: &mut [I],
) -> Result<()> {
    let (known, total) = (unique.len(), unique.len() + ids.len());
    let is_direct = reach / DIRECT_SLOTS_PER_ID <= total as u64;
    let mut words = cleared::<u32>(if is_direct { reach as usize + 1 } else { 3 * total + 1 })?;
    let slots = <[AtomicU32]>::mut_from_bytes(bytemuck::cast_slice_mut(&mut words));
    let slots = &*slots.expect("an atomic word is laid out as a word");
    let table = FirstPositions { known: unique, ids, low, reach, slots, is_direct };
    table.offer(0, unique)?;
    table.offer(known, ids)?;

    let mut firsts = Buffer::<u32>::new(ids.len())?;
    let mut counts = memory::filled(ids.len().div_ceil(CHUNK), 0)?;
    let tasks = ids.chunks(CHUNK).zip(firsts.chunks_mut(CHUNK)).zip(&mut counts).enumerate();
    parallel::for_each(tasks, |(chunk, ((ids, firsts), count))| {
        let (start, mut new) = (known + chunk * CHUNK, 0);
        table.scan(ids, |at, id| {
            firsts[at] = !table.find(id, 0).1;
            new += usize::from(firsts[at] as usize == start + at);
        })?;
        *count = new;
        Ok(())
    })?;
    drop(words);

    let count = known + counts.iter().sum::<usize>();
    I::ensure_holds(count.saturating_sub(1), "distinct ids")?;
    unique.resize(count)?;
    // Only the numbers at first positions mean anything.
    let mut numbers = Buffer::<u32>::new(ids.len())?;
    let (mut left, mut next) = (&mut unique[known..], known);
    let shares = counts.iter().map(|&count| {
        next += count;
        (next - count, carve(&mut left, count))
    });
    let lists = ids.chunks(CHUNK).zip(firsts.chunks(CHUNK)).zip(numbers.chunks_mut(CHUNK));
    parallel::for_each(lists.zip(shares).enumerate(), |(chunk, (lists, (first_number, new)))| {
        let (((ids, firsts), numbers), start, mut count) = (lists, known + chunk * CHUNK, 0);
        for (at, ((&id, &first), number)) in ids.iter().zip(firsts).zip(numbers).enumerate() {
            // Every id is written to the next place, which spares a branch on whether it is new.
            let Some(place) = new.get_mut(count) else { break };
            (*place, *number) = (id, (first_number + count) as u32);
            count += usize::from(first as usize == start + at);
        }
        Ok(())
    })?;

    let numbers = &numbers[..];
    parallel::for_each(ids.chunks_mut(CHUNK).zip(firsts.chunks(CHUNK)), |(ids, firsts)| {
        for (id, &first) in ids.iter_mut().zip(firsts) {
            let (is_known, at) = ((first as usize) < known, (first as usize).saturating_sub(known));
            *id = I::of(std::hint::select_unpredictable(is_known, first, numbers[at]) as usize);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    #[test]
    fn it_gives_what_a_search_for_each_id_gives() {
        let mut rng = Key::new(2).stream(0);
        for case in 0..200 {
            // Some ranges are narrow enough for a slot for each id, and some have to be hashed.
            let (distinct, step) = (1 + rng.below(900), [1, 3, 1 << 40][case % 3]);
            let lengths = [rng.below(200), rng.below(1500)];
            let mut draw =
                |count| (0..count).map(|_| (rng.below(distinct) * step) as i64 - 7).collect();
            let [mut expected, mut ids]: [Vec<i64>; 2] = lengths.map(&mut draw);
            let mut unique = Buffer::copy_of(&expected).unwrap();
            let mut number = |&id| {
                expected.iter().position(|&it| it == id).unwrap_or_else(|| {
                    expected.push(id);
                    expected.len() - 1
                }) as i64
            };
            let numbers: Vec<_> = ids.iter().map(&mut number).collect();
            let range = (-7, (distinct * step) as u64);
            parallel::with_threads(1 + case % 4, || relabel(&mut unique, range, &mut ids)).unwrap();
            assert_eq!((ids, &unique[..]), (numbers, &expected[..]));
            assert!(relabel(&mut unique, range, &mut [-8]).is_err());
        }
    }
}
