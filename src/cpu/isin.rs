//! Tests which ids are in a set.
//!
//! If the set's range is narrow enough, a bitmap over that range answers with one load for each id.
//! Otherwise the set goes into an id table, whose size depends only on the number of members.

use std::ops::Range;

use super::id_table::{Slots, Table, Word, with_slots};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;

/// 1 for each of `elements` that is among `members`, else 0.
pub(crate) fn isin<I: Id>(elements: &[I], members: &[I]) -> Result<Buffer<u8>> {
    let Some((low, high)) = id::bounds(members) else { return Buffer::zeroed(elements.len()) };
    let reach = high.abs_diff(low);
    let offset = move |id: &I| id.wide().wrapping_sub(low) as u64;
    // The filter matters only if another thread writes to `members`.
    let offsets = |piece: Range<usize>| members[piece].iter().map(offset).filter(|&it| it <= reach);
    let mut found = Buffer::new(elements.len())?;

    // Use a bitmap if clearing it costs less than hashing would.
    if reach / 8 <= 64 * members.len() as u64 + 4 * elements.len() as u64 {
        // The last word stays zero, and every id out of range is looked up there.
        let mut bitmap = Buffer::<u64>::zeroed(reach as usize / 64 + 2)?;
        let words = &mut bitmap[..];
        parallel::in_pieces(0..members.len(), |piece| {
            offsets(piece).for_each(|offset| words[offset as usize / 64] |= 1 << (offset % 64));
            Ok(())
        })?;
        let (words, last) = (&*words, words.len() - 1);
        parallel::zip_chunks(elements, &mut found, move |_, elements, found| {
            for (found, offset) in found.iter_mut().zip(elements.iter().map(offset)) {
                *found = (words[last.min(offset as usize / 64)] >> (offset % 64)) as u8 & 1;
            }
            Ok(())
        })?;
        return Ok(found);
    }

    with_slots!(&mut Table::new(reach, members.len())?, |slots| {
        let slots = &mut slots[..];
        parallel::in_pieces(0..members.len(), |piece| {
            offsets(piece).for_each(|offset| *slots.entry(offset) = Word::of(1));
            Ok(())
        })?;
        let slots = &*slots;
        parallel::zip_chunks(elements, &mut found, |_, elements, found| {
            for (at, (found, id)) in found.iter_mut().zip(elements).enumerate() {
                elements.get(at + 16).inspect(|later| slots.prefetch(offset(later)));
                *found = u8::from(offset(id) <= reach && slots.label(offset(id)) > 0);
            }
            Ok(())
        })
    })?;
    Ok(found)
}
