//! Tables from an id to a label, for one call.
//!
//! An id is looked up by its offset from the least id. If the range of ids is not much wider than
//! the batch, the table has a slot for every offset. Otherwise it is a hash table, so that its size
//! depends on the batch and not on the graph.

use bytemuck::Pod;

use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::simd::prefetch;

/// A direct table is used up to this many slots per id. Clearing them is cheaper than hashing.
pub(super) const DIRECT_SLOTS_PER_ID: u64 = 16;

pub(super) trait Word: Pod + Eq + Send + Sync {
    fn of(value: u64) -> Self;
    fn get(self) -> u64;
}

impl Word for u32 {
    #[inline(always)]
    fn of(value: u64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn get(self) -> u64 {
        self.into()
    }
}

impl Word for u64 {
    #[inline(always)]
    fn of(value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn get(self) -> u64 {
        self
    }
}

/// A table's slots. Label 0 means absent.
pub(super) trait Slots {
    type Label: Word;

    fn prefetch(&self, offset: u64);
    fn label(&self, offset: u64) -> u64;
    /// The label of `offset`, which is inserted if it is absent. The caller must leave it nonzero.
    fn entry(&mut self, offset: u64) -> &mut Self::Label;
}

impl Slots for [u32] {
    type Label = u32;

    #[inline(always)]
    fn prefetch(&self, offset: u64) {
        prefetch(self, offset as usize);
    }

    #[inline(always)]
    fn label(&self, offset: u64) -> u64 {
        self[offset as usize].into()
    }

    #[inline(always)]
    fn entry(&mut self, offset: u64) -> &mut u32 {
        &mut self[offset as usize]
    }
}

#[inline(always)]
pub(super) fn home(offset: u64, slots: usize) -> usize {
    let mixed = offset.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((u128::from(mixed) * slots as u128) >> 64) as usize
}

/// Linear probing in a table of `[offset, label]` that is never full.
#[inline(always)]
fn probe<W: Word>(slots: &[[W; 2]], offset: u64) -> usize {
    let mut at = home(offset, slots.len());
    loop {
        let [key, label] = slots[at];
        // Test "found or empty" in one branch, which predicts well. Two branches would not.
        if (key.get() ^ offset).min(label.get()) == 0 {
            return at;
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
}

impl<W: Word> Slots for [[W; 2]]
where
    [W; 2]: Pod,
{
    type Label = W;

    #[inline(always)]
    fn prefetch(&self, offset: u64) {
        prefetch(self, home(offset, self.len()));
    }

    #[inline(always)]
    fn label(&self, offset: u64) -> u64 {
        self[probe(self, offset)][1].get()
    }

    #[inline(always)]
    fn entry(&mut self, offset: u64) -> &mut W {
        let [key, label] = &mut self[probe(self, offset)];
        *key = W::of(offset);
        label
    }
}

pub(super) enum Table {
    Direct(Buffer<u32>),
    Narrow(Buffer<[u32; 2]>),
    Wide(Buffer<[u64; 2]>),
}

/// Evaluates the body with the name bound to the table's buffer of [`Slots`].
macro_rules! with_slots {
    ($table:expr, |$slots:ident| $body:expr) => {
        match $table {
            Table::Direct($slots) => $body,
            Table::Narrow($slots) => $body,
            Table::Wide($slots) => $body,
        }
    };
}

pub(super) use with_slots;

pub(super) fn cleared<T: Pod + Send>(len: usize) -> Result<Buffer<T>> {
    let mut slots = Buffer::new(len)?;
    parallel::for_each(slots.chunks_mut(4 * parallel::LIGHT_CHUNK), |slots| {
        bytemuck::fill_zeroes(slots);
        Ok(())
    })?;
    Ok(slots)
}

impl Table {
    /// An empty table with room for `capacity` labels, whose offsets are at most `reach`.
    pub(super) fn new(reach: u64, capacity: usize) -> Result<Self> {
        let labels_fit = capacity < u32::MAX as usize;
        let slots = capacity.saturating_mul(3) + 1;
        Ok(if labels_fit && reach / DIRECT_SLOTS_PER_ID <= capacity as u64 {
            Self::Direct(cleared(reach as usize + 1)?)
        } else if labels_fit && reach <= u32::MAX.into() {
            Self::Narrow(cleared(slots)?)
        } else {
            Self::Wide(cleared(slots)?)
        })
    }

    pub(super) fn clear(&mut self) {
        with_slots!(self, |slots| bytemuck::fill_zeroes(slots));
    }

    /// How many labels it can hold.
    pub(super) fn capacity(&self) -> usize {
        match self {
            Self::Direct(_) => u32::MAX as usize - 1,
            Self::Narrow(slots) => slots.len() / 3,
            Self::Wide(slots) => slots.len() / 3,
        }
    }
}
