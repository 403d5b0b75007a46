//! Fallible allocation of results and scratch space.

mod fork;
mod limits;
mod pool;
mod vecs;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

pub(crate) use limits::{PLENTY, available, ensure_available, has_room};
pub(crate) use pool::{Reservation, counting_bytes, hide_pool_from_forks, release_pool};
pub(crate) use vecs::{collect, extend, filled, push, reserve, resize};

use super::error::Result;
use super::mapped::file::MappedTensor;
use super::parallel;
use limits::{ensure_headroom, too_large};
use pool::Mapping;

/// Smaller blocks come from the heap.
const MAPPED_FROM: usize = 128 << 10;

/// Memory aligned to 16 bytes or more.
#[derive(Default)]
pub(crate) struct Block {
    heap: Vec<u128>,
    mapping: Option<Mapping>,
    /// In place of both, for a saved index. It is only read.
    file: Option<Box<MappedTensor>>,
}

impl Block {
    fn new(bytes: usize) -> Result<Self> {
        if bytes < MAPPED_FROM {
            let mut heap = Vec::new();
            heap.try_reserve_exact(bytes.div_ceil(16)).map_err(|_| too_large(bytes))?;
            heap.resize(bytes.div_ceil(16), 0);
            return ensure_headroom(bytes).map(|()| Self { heap, mapping: None, file: None });
        }
        Ok(Self { heap: Vec::new(), mapping: Some(pool::take(bytes)?), file: None })
    }

    fn bytes(&self) -> &[u8] {
        match (&self.mapping, &self.file) {
            (Some(mapping), _) => mapping.bytes(),
            (_, Some(file)) => file.bytes(),
            _ => bytemuck::cast_slice(&self.heap),
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.mapping {
            Some(mapping) => mapping.bytes_mut(),
            None => bytemuck::cast_slice_mut(&mut self.heap),
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping.take() {
            pool::put(mapping);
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

    /// A saved tensor's bytes, with no copy, if they are whole elements. It must not be written to.
    pub(crate) fn on_file(tensor: MappedTensor) -> Option<Self> {
        let len = bytemuck::try_cast_slice::<u8, T>(tensor.bytes()).ok()?.len();
        let block = Block { heap: Vec::new(), mapping: None, file: Some(Box::new(tensor)) };
        Some(Self { block, len, element: PhantomData })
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

    pub(crate) fn append(&mut self, more: &[T]) -> Result<()> {
        let before = self.len;
        self.resize(before + more.len())?;
        parallel::in_pieces(0..more.len(), |piece| {
            self[before..][piece.clone()].copy_from_slice(&more[piece]);
            Ok(())
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resizing_keeps_the_contents_from_heap_to_mapping() {
        let mut buffer = Buffer::copy_of(&[1_i64, 2, 3]).unwrap();
        for len in [100, MAPPED_FROM, 2 << 20, 3] {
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
