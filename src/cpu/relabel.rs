//! Numbers ids by first appearance.
//!
//! One pass looks each id up in a table, and gives it the next number if it is new. The table is
//! prefetched well ahead, and there is no branch on whether an id is new.
//!
//! Clearing a table with a slot for every node would take a tenth of a batch's time, on one thread.
//! So such a table is kept for the next call, uncleared. That call starts its labels above all
//! those in the table, and treats any lower label as absent.

use std::cell::RefCell;
use std::hint::select_unpredictable;

use super::id_table::{Slots, Table, Word, with_slots};
use super::relabel_parallel;
use super::rows::Then;
use crate::runtime::error::{Result, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::{parallel, torch};

const AHEAD: usize = 32;

/// Relabelling in parallel is several times the work, and cannot overlap sampling as the one pass
/// here does. So it pays only from this many threads and ids on.
const PARALLEL_FROM_THREADS: usize = 6;
const PARALLEL_FROM_IDS: usize = 1 << 15;

/// Fewer ids than this are faster in a table of their own, which stays in the cache.
const SPARE_FROM: usize = 4096;
/// How many tables are left for later calls, and how many slots each may have.
const SPARE_TABLES: usize = 4;
const SPARE_SLOTS: usize = 1 << 23;

thread_local! {
    /// The tables kept for this thread's later calls, oldest first, each with its greatest label.
    static SPARE: RefCell<Vec<(Buffer<u32>, u64)>> = const { RefCell::new(Vec::new()) };
}

/// The smallest spare table that has room for `capacity` more labels, of offsets up to `reach`.
fn take_spare(reach: u64, capacity: usize) -> Option<(Table, u64)> {
    if !(SPARE_FROM..i32::MAX as usize).contains(&capacity) {
        return None;
    }
    SPARE.with_borrow_mut(|spare| {
        spare.retain(|(_, used)| *used < u64::from(u32::MAX / 2));
        let fitting = (0..spare.len()).filter(|&at| reach < spare[at].0.len() as u64);
        let (slots, used) = spare.remove(fitting.min_by_key(|&at| spare[at].0.len())?);
        Some((Table::Direct(slots), used))
    })
}

impl<I> Drop for Relabeler<I> {
    fn drop(&mut self) {
        self.give_up_table();
    }
}

impl<I> Relabeler<I> {
    fn give_up_table(&mut self) {
        let Some(Table::Direct(slots)) = self.table.take() else { return };
        if (SPARE_FROM..=SPARE_SLOTS).contains(&slots.len()) {
            SPARE.with_borrow_mut(|spare| {
                if spare.len() == SPARE_TABLES {
                    spare.remove(0);
                }
                spare.push((slots, self.used));
            });
        }
    }
}

pub(crate) struct Relabeler<I> {
    /// The ids seen so far. An id's number is its first position here.
    unique: Buffer<I>,
    low: i64,
    /// The greatest id minus the least.
    reach: u64,
    /// Taken out while it is written to, so that a table left half updated by an error is not
    /// reused.
    table: Option<Table>,
    /// Labels up to `base` belong to earlier calls. Ours run from `base + 1` to `used`.
    base: u64,
    used: u64,
}

impl<I: Id> Relabeler<I> {
    /// Starts with the ids `first` already numbered, repeats included. All ids must lie within
    /// `low..=high`.
    pub(crate) fn new(first: Buffer<I>, (low, high): (i64, i64)) -> Self {
        Self { unique: first, low, reach: high.abs_diff(low), table: None, base: 0, used: 0 }
    }

    pub(crate) fn unique(&self) -> &[I] {
        &self.unique
    }

    pub(crate) fn into_unique(mut self) -> Buffer<I> {
        std::mem::take(&mut self.unique)
    }

    /// The table, with room for `more` ids.
    fn table(&mut self, more: usize) -> Result<Table> {
        let capacity = self.unique.len() + more;
        let needed = capacity + self.base as usize;
        if let Some(table) = self.table.take().filter(|table| table.capacity() >= needed) {
            return Ok(table);
        }
        let mut table;
        (table, self.base) = match take_spare(self.reach, capacity) {
            Some(spare) => spare,
            None => (Table::new(self.reach, capacity)?, 0),
        };
        with_slots!(&mut table, |slots| self.enter_known(&mut slots[..]))?;
        Ok(table)
    }

    #[inline(always)]
    fn offset(low: i64, id: I) -> u64 {
        id.wide().wrapping_sub(low) as u64
    }

    fn enter_known<S: Slots + ?Sized>(&self, slots: &mut S) -> Result<()> {
        let (ids, low) = (&self.unique[..], self.low);
        // Backwards, so that a repeated id ends up with its first position.
        let mut pace = parallel::Pace::default();
        for (at, &id) in ids.iter().enumerate().rev() {
            pace.advance(1)?;
            slots.prefetch(Self::offset(low, ids[at.saturating_sub(AHEAD)]));
            if Self::offset(low, id) > self.reach {
                return Err(out_of_range(id.wide()));
            }
            *slots.entry(Self::offset(low, id)) = Word::of(self.base + at as u64 + 1);
        }
        Ok(())
    }

    /// Replaces each id with its number, giving the next number to one that is new.
    pub(crate) fn relabel(&mut self, ids: &mut [I]) -> Result<()> {
        self.relabel_pieces(ids.len(), |relabel| relabel(ids))
    }

    /// Whether [`Self::relabel_quickly`] would use all the threads for so many ids.
    pub(crate) fn is_parallel_for(&self, count: usize) -> bool {
        let known = self.unique.len();
        // It enters the known ids anew each time, so they must not be most of the work.
        count >= PARALLEL_FROM_IDS.max(known / 2)
            && count + known <= i32::MAX as usize
            && torch::num_threads() >= PARALLEL_FROM_THREADS
    }

    /// As [`Self::relabel`], in parallel if that is faster. [`Self::numbers`] cannot follow it.
    pub(crate) fn relabel_quickly(&mut self, ids: &mut [I]) -> Result<()> {
        if !self.is_parallel_for(ids.len()) {
            return self.relabel(ids);
        }
        self.give_up_table();
        relabel_parallel::relabel(&mut self.unique, (self.low, self.reach), ids)
    }

    /// Passes `work` a function that relabels one list after another, `total` ids in all.
    pub(crate) fn relabel_pieces<T>(
        &mut self,
        total: usize,
        work: impl FnOnce(Then<'_, I>) -> Result<T>,
    ) -> Result<T> {
        let mut table = self.table(total)?;
        let mut count = self.unique.len();
        let at_most = total.min(self.reach.saturating_add(1) as usize);
        // One extra place, because every id is written to the next place, even if it is not new.
        self.unique.resize(count + at_most + 1)?;
        let result = work(&mut |ids| {
            parallel::in_pieces(0..ids.len(), |piece| {
                let ids = &mut ids[piece];
                count = with_slots!(&mut table, |slots| self.number(&mut slots[..], count, ids))?;
                Ok(())
            })
        })?;
        self.unique.resize(count)?;
        (self.table, self.used) = (Some(table), self.base + count as u64);
        I::ensure_holds(count.saturating_sub(1), "distinct ids").map(|()| result)
    }

    #[inline(never)]
    fn number<S: Slots + ?Sized>(
        &mut self,
        slots: &mut S,
        mut count: usize,
        ids: &mut [I],
    ) -> Result<usize> {
        let (unique, low, reach, base) = (&mut self.unique[..], self.low, self.reach, self.base);
        ids.iter().take(AHEAD).for_each(|&id| slots.prefetch(Self::offset(low, id)));
        for at in 0..ids.len() {
            if let Some(&later) = ids.get(at + AHEAD) {
                slots.prefetch(Self::offset(low, later));
            }
            let id = ids[at];
            if Self::offset(low, id) > reach {
                return Err(out_of_range(id.wide()));
            }
            let entry = slots.entry(Self::offset(low, id));
            let is_new = entry.get() <= base;
            unique[count] = id;
            count += usize::from(is_new);
            let label = select_unpredictable(is_new, base + count as u64, entry.get());
            *entry = Word::of(label);
            ids[at] = I::of((label - base) as usize - 1);
        }
        Ok(count)
    }

    /// The number of each id, or -1 if it has none. [`Self::relabel`] must have been called.
    pub(crate) fn numbers<N: Id>(&self, ids: &[N]) -> Result<Buffer<N>> {
        let (low, reach, mut numbers) = (self.low, self.reach, Buffer::new(ids.len())?);
        let offset = |id: &N| id.wide().wrapping_sub(low) as u64;
        let table = self.table.as_ref().ok_or_else(|| error!("no ids have been numbered"))?;
        with_slots!(table, |slots| {
            let slots = &slots[..];
            parallel::zip_chunks(ids, &mut numbers, |_, ids, numbers| {
                for (at, (number, id)) in numbers.iter_mut().zip(ids).enumerate() {
                    ids.get(at + AHEAD).inspect(|later| slots.prefetch(offset(later)));
                    let label = if offset(id) <= reach { slots.label(offset(id)) } else { 0 };
                    *number = N::of((label.saturating_sub(self.base) as usize).wrapping_sub(1));
                }
                Ok(())
            })
        })?;
        Ok(numbers)
    }
}

#[cold]
pub(super) fn out_of_range(id: i64) -> crate::runtime::error::Error {
    error!("id {id} is out of range: the graph was changed in place after it was checked")
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;
    use crate::runtime::rng::Key;

    #[test]
    fn a_table_that_is_used_again_remembers_nothing() {
        let mut rng = Key::new(1).stream(0);
        for call in 0..60 {
            let (low, range) = (rng.below(100) as i64 - 50, 5000 + rng.below(5000));
            let mut draw = |count| (0..count).map(|_| low + rng.below(range) as i64).collect();
            let mut relabeler = Relabeler::new(Buffer::default(), (low, low + range as i64 - 1));
            let mut expected = IndexSet::new();
            for count in [100, 6000, 3000] {
                let mut ids: Vec<i64> = draw(count);
                let numbers: Vec<_> =
                    ids.iter().map(|&id| expected.insert_full(id).0 as i64).collect();
                relabeler.relabel(&mut ids).unwrap();
                assert_eq!(ids, numbers);
            }
            let all: Vec<i64> = (low..).take(range).collect();
            let number = |id| expected.get_index_of(id).map_or(-1, |at| at as i64);
            assert!(relabeler.numbers(&all).unwrap().iter().copied().eq(all.iter().map(number)));
            match call % 10 {
                3 => assert!(relabeler.relabel(&mut [&all[..], &[i64::MAX]].concat()).is_err()),
                // As after very many calls, just short of and past the point where a table is
                // retired.
                6 => relabeler.used += u64::from(u32::MAX / 2) - 1_000_000,
                9 => relabeler.used = u64::from(u32::MAX) - 10,
                _ => {}
            }
        }
    }
}
