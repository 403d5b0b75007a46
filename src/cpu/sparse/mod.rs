//! Kernels of the CSR and COO routines that the samplers do not already provide.

pub(crate) mod lookup;
pub(crate) mod sort;
pub(crate) mod topk;

use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, LIGHT_CHUNK, carve};

/// The positions in `0..len` that `keep` accepts, ascending.
pub(crate) fn positions<I: Id>(
    len: usize,
    keep: impl Fn(usize) -> bool + Sync,
) -> Result<Buffer<I>> {
    let mut masks = Buffer::<u64>::new(len.div_ceil(64))?;
    parallel::for_each(masks.chunks_mut(LIGHT_CHUNK / 64).enumerate(), |(task, masks)| {
        for (first, mask) in (task * LIGHT_CHUNK..).step_by(64).zip(masks) {
            *mask = (0..64.min(len - first))
                .fold(0, |mask, bit| mask | u64::from(keep(first + bit)) << bit);
        }
        Ok(())
    })?;

    let count = |masks: &[u64]| masks.iter().map(|mask| mask.count_ones() as usize).sum();
    let mut kept = Buffer::new(count(&masks))?;
    let mut rest = &mut kept[..];
    let tasks = masks.chunks(LIGHT_CHUNK / 64).map(|masks| (masks, carve(&mut rest, count(masks))));
    parallel::for_each(tasks.enumerate(), |(task, (masks, mut kept))| {
        for (first, &(mut mask)) in (task * LIGHT_CHUNK..).step_by(64).zip(masks) {
            for out in carve(&mut kept, mask.count_ones() as usize) {
                *out = I::of(first + mask.trailing_zeros() as usize);
                mask &= mask - 1;
            }
        }
        Ok(())
    })?;
    Ok(kept)
}
