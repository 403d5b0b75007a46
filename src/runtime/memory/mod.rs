//! Fallible allocation of results and scratch space.
//!
//! Faulting in fresh pages costs more than sampling into them. So large blocks ask for huge pages,
//! and a freed block waits in a small pool for the next batch, which is about the same size. The
//! pool grows only if the program keeps asking for sizes that were just evicted.

mod limits;
mod vecs;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use bytemuck::Pod;
use memmap2::MmapMut;

pub(crate) use limits::{PLENTY, ensure_available, has_room};
pub(crate) use vecs::{collect, extend, filled, push, reserve, resize};

use super::error::Result;
use super::parallel;
use limits::{ensure_headroom, granted, too_large};

/// Smaller blocks come from the heap.
const MAPPED_FROM: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;
const POOL_BYTES: usize = 256 << 20;
const MOST_POOL_BYTES: usize = 2 << 30;
/// The pool grows only after this many misses. Building a graph or an index reuses a size only a
/// few times, whereas a loader reuses it for every batch.
const MISSES_BEFORE_GROWING: usize = 8;
const POOL_BLOCKS: usize = 64;

struct Pool {
    /// Oldest first.
    freed: Vec<Mapping>,
    limit: usize,
    /// The capacities of the blocks most recently evicted for lack of room.
    dropped: [usize; 4],
    /// How many requests would have fitted one of those blocks.
    misses: usize,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { freed: Vec::new(), limit: POOL_BYTES, dropped: [0; 4], misses: 0 });

/// Locks the pool, or gives up after a short spin: in a forked child the holder may not exist.
fn pool() -> Option<MutexGuard<'static, Pool>> {
    (0..200).find_map(|_| POOL.try_lock().map_err(|_| std::hint::spin_loop()).ok())
}

struct Mapping {
    map: MmapMut,
    /// The usable part starts here, on a huge page's boundary if it can hold one.
    start: usize,
    capacity: usize,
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
        Ok(Self { map, start, capacity })
    }

    fn recycled(bytes: usize) -> Option<Self> {
        let mut pool = pool()?;
        let fits = bytes..=bytes.saturating_add(bytes / 2);
        if let Some(newest) = pool.freed.iter().rposition(|it| fits.contains(&it.capacity)) {
            return Some(pool.freed.remove(newest));
        }
        if let Some(at) = pool.dropped.iter().position(|capacity| fits.contains(capacity)) {
            let capacity = std::mem::take(&mut pool.dropped[at]);
            pool.misses += 1;
            if pool.misses > MISSES_BEFORE_GROWING && pool.limit + capacity <= MOST_POOL_BYTES {
                pool.limit += capacity;
            }
        }
        None
    }

    fn recycle(self) {
        let Some(mut pool) = pool() else { return };
        // A block larger than the whole pool goes to the front, so that only it is evicted.
        let at = if self.capacity > pool.limit { 0 } else { pool.freed.len() };
        pool.freed.insert(at, self);
        let mut bytes: usize = pool.freed.iter().map(|mapping| mapping.capacity).sum();
        let mut evicted = Vec::new();
        while bytes > pool.limit || pool.freed.len() > POOL_BLOCKS {
            let oldest = pool.freed.remove(0);
            if bytes > pool.limit {
                pool.dropped.rotate_right(1);
                pool.dropped[0] = oldest.capacity;
            }
            bytes -= oldest.capacity;
            evicted.push(oldest);
        }
        drop(pool); // Unmapping is slow, so `evicted` goes after the lock.
    }
}

/// Memory aligned to 16 bytes or more.
#[derive(Default)]
pub(crate) struct Block {
    heap: Vec<u128>,
    mapping: Option<Mapping>,
}

impl Block {
    fn new(bytes: usize) -> Result<Self> {
        if bytes < MAPPED_FROM {
            let mut heap = Vec::new();
            heap.try_reserve_exact(bytes.div_ceil(16)).map_err(|_| too_large(bytes))?;
            heap.resize(bytes.div_ceil(16), 0);
            return ensure_headroom(bytes).map(|()| Self { heap, mapping: None });
        }
        let mapping = Mapping::recycled(bytes).map_or_else(|| Mapping::new(bytes), Ok)?;
        Ok(Self { heap: Vec::new(), mapping: Some(mapping) })
    }

    fn bytes(&self) -> &[u8] {
        match &self.mapping {
            Some(mapping) => &mapping.map[mapping.start..][..mapping.capacity],
            None => bytemuck::cast_slice(&self.heap),
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.mapping {
            Some(mapping) => &mut mapping.map[mapping.start..][..mapping.capacity],
            None => bytemuck::cast_slice_mut(&mut self.heap),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping.take() {
            mapping.recycle();
        }
    }
}

/// An array that can become a tensor with no copy. Dereference it once, outside a hot loop.
pub(crate) struct Buffer<T> {
    block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Default for Buffer<T> {
    fn default() -> Self {
        Self { block: Block::default(), len: 0, element: PhantomData }
    }
}

impl<T: Pod> Buffer<T> {
    /// `len` elements of arbitrary value, which the caller overwrites.
    pub(crate) fn new(len: usize) -> Result<Self> {
        let block = Block::new(len.saturating_mul(size_of::<T>()))?;
        Ok(Self { block, len, element: PhantomData })
    }

    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        let mut buffer = Self::new(len)?;
        parallel::fill_in_pieces(&mut buffer, T::zeroed()).map(|()| buffer)
    }

    pub(crate) fn copy_of(values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(values.len())?;
        buffer.start_with(values).map(|()| buffer)
    }

    fn start_with(&mut self, values: &[T]) -> Result<()> {
        parallel::in_pieces(0..values.len(), |piece| {
            self[piece.clone()].copy_from_slice(&values[piece]);
            Ok(())
        })
    }

    /// Changes the length and keeps the contents. New elements have arbitrary values.
    pub(crate) fn resize(&mut self, len: usize) -> Result<()> {
        if len.saturating_mul(size_of::<T>()) > self.block.bytes().len() {
            let mut larger = Self::new(len)?;
            larger.start_with(self)?;
            *self = larger;
        }
        self.len = len;
        Ok(())
    }

    /// The same bytes, as another type of the same size.
    pub(crate) fn cast<U: Pod>(self) -> Buffer<U> {
        const { assert!(size_of::<T>() == size_of::<U>()) };
        Buffer { block: self.block, len: self.len, element: PhantomData }
    }

    /// The memory, and how many of its bytes are in use. A block that is less than a third full is
    /// first copied to a smaller one, unless it is tiny.
    pub(crate) fn into_block(self) -> Result<(Block, usize)> {
        let bytes = self.len * size_of::<T>();
        ensure_headroom(0)?; // For the tensor.
        let wasteful = self.block.bytes().len() > 3 * bytes + 1024;
        Ok((if wasteful { Self::copy_of(&self)?.block } else { self.block }, bytes))
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        if size_of::<T>() == 0 {
            return units(self.len);
        }
        bytemuck::cast_slice(&self.block.bytes()[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        if size_of::<T>() == 0 {
            return units(self.len);
        }
        bytemuck::cast_slice_mut(&mut self.block.bytes_mut()[..self.len * size_of::<T>()])
    }
}

/// A slice of a type that has no size, so nothing is allocated or leaked.
fn units<T: Pod>(len: usize) -> &'static mut [T] {
    vec![T::zeroed(); len].leak()
}

/// Gives the pool's blocks back to the system.
pub(crate) fn release_pool() {
    let freed = pool().map(|mut pool| std::mem::take(&mut pool.freed));
    drop(freed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_keeps_the_contents_from_heap_to_mapping() {
        let mut buffer = Buffer::copy_of(&[1_i64, 2, 3]).unwrap();
        for len in [100, MAPPED_FROM, HUGE_PAGE, 3] {
            buffer.resize(len).unwrap();
            assert_eq!((buffer.len(), &buffer[..3]), (len, &[1, 2, 3][..]));
        }
        let (block, bytes) = buffer.into_block().unwrap();
        assert_eq!((bytes, block.bytes().len()), (24, 32));
    }

    #[test]
    fn a_recycled_block_is_zeroed_on_request() {
        Buffer::<u8>::new(3 * MAPPED_FROM).unwrap().fill(7);
        assert!(Buffer::<u8>::zeroed(3 * MAPPED_FROM).unwrap().iter().all(|&byte| byte == 0));
    }

    #[test]
    fn impossible_sizes_are_errors() {
        for len in [1 << 45, 1 << 60, usize::MAX] {
            assert_eq!(
                Buffer::<i64>::new(len).err().unwrap().kind(),
                crate::runtime::error::ErrorKind::Memory
            );
        }
    }
}
