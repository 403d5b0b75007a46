//! Numbers keys in order of first appearance, with a hash table of linear probing.
//!
//! A lookup waits for two cache misses: its slot, and then the stored key. So keys go through in
//! blocks. All of a block's slots are asked for, then all its stored keys, and only then is any
//! compared. An integer lies in its slot, and needs only the first miss.

use std::hash::BuildHasher;

use bytemuck::{Pod, Zeroable};
use foldhash::quality::RandomState;

use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::simd::{prefetch, prefetch_run};

const BLOCK: usize = 32;
/// Keys per task.
const CHUNK: usize = 1 << 13;
const ID_BITS: u32 = 40;
const LEN_BITS: u32 = 28;

/// Keys to look up.
#[derive(Clone, Copy)]
pub(crate) enum Keys<'a> {
    Integers(&'a [i64]),
    /// Key `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    Strings {
        bytes: &'a [u8],
        offsets: &'a [i64],
    },
}

#[derive(Clone, Copy)]
enum Key<'a> {
    Integer(i64),
    String(&'a [u8]),
}

impl<'a> Keys<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Integers(values) => values.len(),
            Self::Strings { offsets, .. } => offsets.len().saturating_sub(1),
        }
    }

    /// The offsets were checked. If another thread has spoilt them since, the key reads as empty.
    #[inline(always)]
    fn get(self, at: usize) -> Key<'a> {
        match self {
            Self::Integers(values) => Key::Integer(values[at]),
            Self::Strings { bytes, offsets } => Key::String(
                bytes.get(offsets[at] as usize..offsets[at + 1] as usize).unwrap_or(&[]),
            ),
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    /// An integer key. For a string, bits high to low: where it starts in `bytes`, and its length.
    word: u64,
    /// Bits, high to low: the top of the key's hash, and its id plus one. An empty slot has 0.
    entry: u64,
}

impl Slot {
    fn id(self) -> i64 {
        (self.entry & ((1 << ID_BITS) - 1)) as i64 - 1
    }

    fn span(self) -> (usize, usize) {
        ((self.word >> LEN_BITS) as usize, (self.word & ((1 << LEN_BITS) - 1)) as usize)
    }
}

/// Holds either integers or strings, and is only ever asked for that kind.
#[derive(Default)]
pub(crate) struct KeyTable {
    /// A power of two of them, at most three quarters full.
    slots: Buffer<Slot>,
    /// By id: an integer key, or where a string ends in `bytes`.
    pub(crate) words: Buffer<i64>,
    pub(crate) bytes: Buffer<u8>,
    hasher: RandomState,
}

impl KeyTable {
    /// Writes each key's id, or -1 if it has none.
    pub(crate) fn find(&self, keys: Keys<'_>, ids: &mut [i64]) -> Result<()> {
        if self.slots.is_empty() {
            return parallel::fill_in_pieces(ids, -1);
        }
        parallel::for_each(ids.chunks_mut(CHUNK).enumerate(), |(chunk, ids)| {
            let (slots, bytes) = (&self.slots[..], &self.bytes[..]);
            for (first, ids) in (chunk * CHUNK..).step_by(BLOCK).zip(ids.chunks_mut(BLOCK)) {
                let hashes = self.prefetched((first..first + ids.len()).map(|at| keys.get(at)));
                for (nth, id) in ids.iter_mut().enumerate() {
                    *id = slots[probe(slots, bytes, keys.get(first + nth), hashes[nth])].id();
                }
            }
            Ok(())
        })
    }

    /// Writes each key's id. A new key takes the next one.
    pub(crate) fn add(&mut self, keys: Keys<'_>, ids: &mut [i64]) -> Result<()> {
        // Known keys are found in parallel. Only the new ones have to go in order.
        self.find(keys, ids)?;
        let mut pace = parallel::Pace::default();
        let mut block = Vec::with_capacity(BLOCK);
        for at in 0..ids.len() {
            if ids[at] < 0 {
                block.push(at);
            }
            if block.len() == BLOCK || (at + 1 == ids.len() && !block.is_empty()) {
                pace.advance(16 * BLOCK)?;
                self.make_room(matches!(keys, Keys::Strings { .. }))?;
                let hashes = self.prefetched(block.iter().map(|&at| keys.get(at)));
                for (at, hash) in block.drain(..).zip(hashes) {
                    ids[at] = self.insert(keys.get(at), hash)?;
                }
            }
        }
        Ok(())
    }

    /// The hashes of up to a block of keys. What their lookups will read is then on its way.
    #[inline(always)]
    fn prefetched<'a>(&self, keys: impl ExactSizeIterator<Item = Key<'a>>) -> [u64; BLOCK] {
        let (slots, bytes, len) = (&self.slots[..], &self.bytes[..], keys.len());
        let (mask, mut hashes) = (slots.len() - 1, [0; BLOCK]);
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.hash(key);
            prefetch_run(slots, *hash as usize & mask, 2, 1);
        }
        if !bytes.is_empty() {
            for &hash in &hashes[..len] {
                let (start, len) = slots[next_candidate(slots, hash as usize, hash)].span();
                prefetch_run(bytes, start, len, 2);
            }
        }
        hashes
    }

    #[inline(always)]
    fn hash(&self, key: Key<'_>) -> u64 {
        match key {
            Key::Integer(value) => self.hasher.hash_one(value),
            Key::String(text) => self.hasher.hash_one(text),
        }
    }

    #[inline(always)]
    fn insert(&mut self, key: Key<'_>, hash: u64) -> Result<i64> {
        let at = probe(&self.slots, &self.bytes, key, hash);
        if self.slots[at].entry == 0 {
            let (id, start) = (self.words.len(), self.bytes.len());
            reserve(&mut self.words, 1)?;
            let (word, stored) = match key {
                Key::Integer(value) => (value as u64, value),
                Key::String(text) => {
                    ensure!(text.len() >> LEN_BITS == 0, "a key must be shorter than 256 MiB");
                    ensure!(start >> (64 - LEN_BITS) == 0, "the keys take more than 64 GiB");
                    reserve(&mut self.bytes, text.len())?;
                    self.bytes.resize(start + text.len())?;
                    self.bytes[start..].copy_from_slice(text);
                    (string_word(start, text.len()), self.bytes.len() as i64)
                }
            };
            self.words.resize(id + 1)?;
            self.words[id] = stored;
            self.slots[at] = Slot { word, entry: entry(hash, id) };
        }
        Ok(self.slots[at].id())
    }

    /// Doubles the slots if one more block of keys could overfill them.
    fn make_room(&mut self, has_strings: bool) -> Result<()> {
        if 4 * (self.words.len() + BLOCK) <= 3 * self.slots.len() {
            return Ok(());
        }
        let mut larger = Buffer::<Slot>::zeroed((2 * self.slots.len()).max(4 * BLOCK))?;
        let (slots, words, bytes) = (&mut larger[..], &self.words[..], &self.bytes[..]);
        let (mask, mut start, mut pace) = (slots.len() - 1, 0, parallel::Pace::default());
        let mut waiting = Vec::with_capacity(BLOCK);
        for (first, block) in (0..).step_by(BLOCK).zip(words.chunks(BLOCK)) {
            pace.advance(16 * BLOCK)?;
            for (id, &word) in (first..).zip(block) {
                let (key, word) = if has_strings {
                    let span = std::mem::replace(&mut start, word as usize)..word as usize;
                    (Key::String(&bytes[span.clone()]), string_word(span.start, span.len()))
                } else {
                    (Key::Integer(word), word as u64)
                };
                let hash = self.hash(key);
                prefetch(slots, hash as usize & mask);
                waiting.push((hash as usize & mask, Slot { word, entry: entry(hash, id) }));
            }
            for (mut at, slot) in waiting.drain(..) {
                while slots[at].entry != 0 {
                    at = (at + 1) & mask;
                }
                slots[at] = slot;
            }
        }
        self.slots = larger;
        Ok(())
    }
}

fn string_word(start: usize, len: usize) -> u64 {
    (start as u64) << LEN_BITS | len as u64
}

fn entry(hash: u64, id: usize) -> u64 {
    (hash >> ID_BITS << ID_BITS) | (id as u64 + 1)
}

/// Makes room for `more` elements, by doubling if there is too little.
#[inline(always)]
fn reserve<T: Pod>(values: &mut Buffer<T>, more: usize) -> Result<()> {
    let len = values.len();
    values.resize((len + more).next_power_of_two())?;
    values.resize(len)
}

/// The first slot from `at` on that is empty or has the top of this hash.
#[inline(always)]
fn next_candidate(slots: &[Slot], mut at: usize, hash: u64) -> usize {
    loop {
        at &= slots.len() - 1;
        if slots[at].entry == 0 || (slots[at].entry ^ hash) >> ID_BITS == 0 {
            return at;
        }
        at += 1;
    }
}

/// The key's slot, or the empty one where it belongs.
#[inline(always)]
fn probe(slots: &[Slot], bytes: &[u8], key: Key<'_>, hash: u64) -> usize {
    let mut at = hash as usize;
    loop {
        at = next_candidate(slots, at, hash);
        let (slot, (start, len)) = (slots[at], slots[at].span());
        let is_same = || match key {
            Key::Integer(value) => slot.word == value as u64,
            Key::String(text) => bytes[start..start + len] == *text,
        };
        if slot.entry == 0 || is_same() {
            return at;
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::runtime::rng;

    #[test]
    fn ids_equal_those_of_a_plain_map() {
        for (has_strings, distinct) in [(false, 3), (false, 90_000), (true, 3), (true, 90_000)] {
            let mut rng = rng::Key::new(distinct as u64).stream(0);
            let (mut table, mut plain) = (KeyTable::default(), HashMap::new());
            for len in [0, 1, 31, 32, 33, 70_000, 5, 70_000] {
                let values: Vec<_> = (0..len).map(|_| rng.below(distinct) as i64 - 1).collect();
                let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
                for value in &values {
                    // Of many lengths, and -1 is the empty string.
                    bytes.extend(
                        format!("{value},").repeat((value + 1).min(1 + value % 7) as usize).bytes(),
                    );
                    offsets.push(bytes.len() as i64);
                }
                let keys = match has_strings {
                    true => Keys::Strings { bytes: &bytes, offsets: &offsets },
                    false => Keys::Integers(&values),
                };
                let mut ids = vec![0; len];
                table.find(keys, &mut ids).unwrap();
                assert!(values.iter().zip(&ids).all(|(it, id)| plain.get(it).unwrap_or(&-1) == id));
                table.add(keys, &mut ids).unwrap();
                for (value, id) in values.iter().zip(ids) {
                    let next = plain.len() as i64;
                    assert_eq!(*plain.entry(*value).or_insert(next), id);
                }
            }
            assert_eq!(table.words.len(), plain.len());
        }
    }
}
