//! Large blocks of memory, which are used again once they have been freed.
//!
//! Faulting in fresh pages costs more than sampling into them. So large blocks ask for huge pages,
//! and a freed block waits in the pool for the next batch, which is about the same size.
//!
//! The pool is an array of slots, each with a lock of its own, so threads do not wait for each
//! other. No lock is ever waited for, since in a forked child its holder may not exist.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::MmapMut;

use super::fork;
use super::limits::{ensure_available, ensure_headroom, granted, too_large};
use crate::runtime::error::Result;

const HUGE_PAGE: usize = 2 << 20;
const SLOTS: usize = 1024;
/// How many bytes the pool holds at first, and how many it can grow to, without reservations.
const FIRST_LIMIT: usize = 256 << 20;
const LAST_LIMIT: usize = 2 << 30;
/// The pool grows only after this many requests for a size that it has just evicted. Building a
/// graph or an index reuses a size only a few times, whereas training reuses it for every batch.
const MISSES_BEFORE_GROWING: usize = 8;

static MAPPINGS: [Mutex<Option<Mapping>>; SLOTS] = [const { Mutex::new(None) }; SLOTS];
/// The capacity of each slot's mapping, or 0, and when it was freed. They are read without the
/// lock.
static CAPACITIES: [AtomicUsize; SLOTS] = [const { AtomicUsize::new(0) }; SLOTS];
static FREED_AT: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];
static CLOCK: AtomicU64 = AtomicU64::new(1);

static LIMIT: AtomicUsize = AtomicUsize::new(FIRST_LIMIT);
static RESERVED: AtomicUsize = AtomicUsize::new(0);
/// The capacities of the last few evicted blocks, and how many requests would have fitted one.
static EVICTED: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
static EVICTIONS: AtomicUsize = AtomicUsize::new(0);
static MISSES: AtomicUsize = AtomicUsize::new(0);

thread_local!(static BYTES_TAKEN: Cell<usize> = const { Cell::new(0) });

pub(super) struct Mapping {
    map: MmapMut,
    /// The usable part starts here, on a huge page's boundary if it can hold one.
    start: usize,
    capacity: usize,
    /// Only a block in the pool may be, since a child can inherit any other as a tensor.
    is_wiped_on_fork: bool,
}

impl Mapping {
    fn new(bytes: usize) -> Result<Self> {
        ensure_available(bytes)?;
        // Rounded up by at most an eighth, so that the next batch fits too.
        let capacity = bytes.next_multiple_of(bytes.next_power_of_two() / 16);
        let slack = if capacity >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let map =
            granted(|| MmapMut::map_anon(capacity + slack)).ok_or_else(|| too_large(bytes))?;
        ensure_headroom(bytes)?;
        let start = if slack > 0 { map.as_ptr().align_offset(HUGE_PAGE) } else { 0 };
        #[cfg(target_os = "linux")]
        if slack > 0 {
            // Only a hint: the kernel may have huge pages turned off.
            let _ = map.advise_range(memmap2::Advice::HugePage, start, capacity);
        }
        Ok(Self { map, start, capacity, is_wiped_on_fork: false })
    }

    fn kept_on_fork(mut self) -> Option<Self> {
        let was_wiped = std::mem::take(&mut self.is_wiped_on_fork);
        (!was_wiped || fork::set_wiped_on_fork(&mut self.map, false)).then_some(self)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map[self.start..][..self.capacity]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.capacity]
    }
}

/// The slots that are in use, each with its capacity.
fn occupied() -> impl Iterator<Item = (usize, usize)> {
    CAPACITIES.iter().map(|it| it.load(Relaxed)).enumerate().filter(|&(_, capacity)| capacity > 0)
}

/// Empties a slot, unless another thread is at it or has changed it.
fn remove(slot: usize, capacity: usize) -> Option<Mapping> {
    let mut held = MAPPINGS[slot].try_lock().ok()?;
    held.take_if(|it| it.capacity == capacity).inspect(|_| CAPACITIES[slot].store(0, Relaxed))
}

/// A block of at least `bytes`, with arbitrary contents.
pub(super) fn take(bytes: usize) -> Result<Mapping> {
    const TRIES: usize = 4;

    let fits = bytes..=bytes.saturating_add(bytes / 2);
    // The smallest that fits, and of those the one most likely to be still in the cache.
    let rank = |&(slot, capacity): &(usize, usize)| (capacity, !FREED_AT[slot].load(Relaxed));
    let best = || occupied().filter(|it| fits.contains(&it.1)).min_by_key(rank);
    let mut tried = std::iter::from_fn(best).take(TRIES);
    let mapping = match tried.find_map(|(slot, capacity)| remove(slot, capacity)?.kept_on_fork()) {
        Some(mapping) => mapping,
        None => {
            if let Some(evicted) = EVICTED.iter().find(|it| fits.contains(&it.load(Relaxed))) {
                note_miss(evicted.swap(0, Relaxed));
            }
            Mapping::new(bytes)?
        }
    };
    BYTES_TAKEN.set(BYTES_TAKEN.get().wrapping_add(mapping.capacity));
    Ok(mapping)
}

fn note_miss(capacity: usize) {
    if MISSES.fetch_add(1, Relaxed) >= MISSES_BEFORE_GROWING {
        let grown = |limit: usize| Some(limit + capacity).filter(|&it| it <= LAST_LIMIT);
        _ = LIMIT.fetch_update(Relaxed, Relaxed, grown);
    }
}

/// Keeps a freed block for a later [`take`], and evicts the oldest if that overfills the pool.
pub(super) fn put(mapping: Mapping) {
    // A block larger than the whole pool counts as the oldest, so that only it is evicted.
    let now = if mapping.capacity > limit() { 0 } else { CLOCK.fetch_add(1, Relaxed) };
    let mut empty = (0..SLOTS).filter(|&slot| CAPACITIES[slot].load(Relaxed) == 0);
    let lock =
        |slot: usize| Some((slot, MAPPINGS[slot].try_lock().ok().filter(|it| it.is_none())?));
    if let Some((slot, mut held)) = empty.find_map(lock) {
        FREED_AT[slot].store(now, Relaxed);
        CAPACITIES[slot].store(mapping.capacity, Relaxed);
        *held = Some(mapping);
    }
    trim();
}

fn limit() -> usize {
    LIMIT.load(Relaxed).saturating_add(RESERVED.load(Relaxed))
}

/// Evicts the oldest blocks until the pool is within its limit and has a slot to spare.
fn trim() {
    let totals = || occupied().fold((0, 0), |sum, it| (sum.0 + 1, sum.1 + it.1));
    while let (count, bytes) = totals()
        && (count == SLOTS || bytes > limit())
        && let Some((slot, capacity)) = occupied().min_by_key(|it| FREED_AT[it.0].load(Relaxed))
    {
        if remove(slot, capacity).is_none() {
            // The thread that is at this slot will set it right. After a fork there may be none.
            FREED_AT[slot].store(CLOCK.fetch_add(1, Relaxed), Relaxed);
            return;
        }
        EVICTED[EVICTIONS.fetch_add(1, Relaxed) % EVICTED.len()].store(capacity, Relaxed);
    }
}

/// Gives the pool's blocks back to the system.
pub(crate) fn release_pool() {
    occupied().for_each(|(slot, capacity)| drop(remove(slot, capacity)));
}

/// Call this once. See [`fork`].
pub(crate) fn hide_pool_from_forks() {
    extern "C" fn hide() {
        for mut held in occupied().filter_map(|(slot, _)| MAPPINGS[slot].try_lock().ok()) {
            if let Some(mapping) = held.as_mut().filter(|it| !it.is_wiped_on_fork) {
                mapping.is_wiped_on_fork = fork::set_wiped_on_fork(&mut mapping.map, true);
            }
        }
    }

    fork::before_each_fork(hide);
}

/// Runs `work`, and also returns how many bytes of large blocks it has taken on this thread.
pub(crate) fn counting_bytes<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = BYTES_TAKEN.get();
    (work(), BYTES_TAKEN.get().wrapping_sub(before))
}

/// Lets the pool hold more for as long as this lives, such as the batches that a loader has in
/// flight.
#[derive(Debug, Default)]
pub(crate) struct Reservation(AtomicUsize);

impl Reservation {
    pub(crate) fn grow_to(&self, bytes: usize) {
        RESERVED.fetch_add(bytes.saturating_sub(self.0.fetch_max(bytes, Relaxed)), Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(*self.0.get_mut(), Relaxed);
        trim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_block_goes_to_two_threads() {
        std::thread::scope(|scope| {
            for mark in 1..=8_u8 {
                scope.spawn(move || {
                    for round in 0..2000 {
                        let mut block = take((150 + round % 3 * 40) << 10).unwrap();
                        block.bytes_mut()[0] = mark;
                        std::thread::yield_now();
                        assert_eq!(block.bytes()[0], mark);
                        put(block);
                    }
                });
            }
        });
    }
}
