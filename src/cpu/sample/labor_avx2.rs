//! The common case of [`super::labor::lowest_hashes`], eight sources at a time.
//!
//! Left to itself the compiler hashes four int64 ids at a time, and each source that passes costs a
//! mispredicted branch. Here those that pass are moved to the front of a vector and stored whole.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use super::labor::Bounds;
use crate::cpu::csr::Span;
use crate::runtime::id::Id;
use crate::runtime::rng::{HASH32_FACTORS, Key};
use crate::runtime::simd::{has_avx2, prefetch};

const LANES: usize = 8;
/// Vectors that are hashed at once.
const BLOCK: usize = 16;
/// The most candidates that are ranked. Every pair of them is compared.
const MOST: usize = 128;
/// How many bytes ahead a long row is asked for. The caller has asked for its start.
const AHEAD: usize = 1024;

/// For each set of lanes, as a byte: its members in order.
static MEMBERS: [[u8; LANES]; 256] = {
    let (mut table, mut set) = ([[0; LANES]; 256], 0_usize);
    while set < 256 {
        let (mut left, mut at) = (set, 0);
        while left != 0 {
            table[set][at] = left.trailing_zeros() as u8;
            (left, at) = (left & (left - 1), at + 1);
        }
        set += 1;
    }
    table
};

/// A thread's working space. Its hashes are less by 2^31, since AVX2 compares with sign.
pub(super) struct Candidates {
    block: [__m256i; BLOCK],
    hashes: [i32; MOST + LANES],
    /// Counted from the start of the row.
    offsets: [i32; MOST + LANES],
}

impl Default for Candidates {
    fn default() -> Self {
        Self {
            block: bytemuck::Zeroable::zeroed(),
            hashes: [0; MOST + LANES],
            offsets: [0; MOST + LANES],
        }
    }
}

/// Returns false and appends nothing if the processor lacks AVX2, or the row is an unusual one: it
/// has ids of more than 32 bits, many candidates or a tie for the last place, or ends the array.
#[inline(always)]
pub(super) fn try_lowest_hashes<I: Id>(
    sources: &[I],
    span: Span,
    count: usize,
    key: Key,
    candidates: &mut Candidates,
    out: &mut Vec<usize>,
) -> bool {
    // SAFETY: the processor was just seen to have the features that the function is compiled for.
    has_avx2() && unsafe { lowest_hashes(sources, span, count, key, candidates, out) }.is_some()
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn lowest_hashes<I: Id>(
    sources: &[I],
    span: Span,
    count: usize,
    key: Key,
    candidates: &mut Candidates,
    out: &mut Vec<usize>,
) -> Option<()> {
    if count > MOST / 2 || span.len() > i32::MAX as usize {
        return None;
    }
    let padded = sources.get(span.start..span.start + span.len().next_multiple_of(LANES))?;
    let (mut bounds, mut found) = (Bounds::new(count, span), 0);
    while found < count {
        found = filter(padded, span.len(), key, bounds.raise(), candidates)?;
    }
    let (Candidates { hashes, offsets, .. }, mut kept) = (candidates, 0);
    for first in (0..found).step_by(LANES) {
        let own = load(&hashes[first..]);
        let places = hashes[..found].iter().fold(_mm256_setzero_si256(), |places, &other| {
            _mm256_sub_epi32(places, _mm256_cmpgt_epi32(own, _mm256_set1_epi32(other)))
        });
        let wins = set_of(_mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), places));
        let wins = _bzhi_u32(wins, (found - first) as u32);
        let winners = _mm256_permutevar8x32_epi32(load(&offsets[first..]), members(wins));
        store(winners, &mut offsets[kept..]);
        kept += wins.count_ones() as usize;
    }
    let edges = offsets[..count].iter().map(|&offset| span.start + offset as usize);
    (kept == count).then(|| out.extend(edges))
}

/// Lists those of the first `len` sources whose hashes are at most `bound`, and counts them.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn filter<I: Id>(
    sources: &[I],
    len: usize,
    key: Key,
    bound: u32,
    Candidates { block, hashes, offsets }: &mut Candidates,
) -> Option<usize> {
    let (bound, sign) = (_mm256_set1_epi32(bound as i32 ^ i32::MIN), _mm256_set1_epi32(i32::MIN));
    let (mut found, mut upper_halves) = (0, _mm256_setzero_si256());
    // Two loops, so that loading ids does not wait behind stores whose addresses depend on hashes.
    for (start, ids) in (0..).step_by(BLOCK * LANES).zip(sources.as_chunks().0.chunks(BLOCK)) {
        let firsts = || (0..ids.len()).map(|at| start + at * LANES);
        for ((first, ids), hash) in firsts().zip(ids).zip(&mut *block) {
            prefetch(sources, (first + AHEAD / size_of::<I>()).min(len));
            let (lower, upper) = halves(ids);
            upper_halves = _mm256_or_si256(upper_halves, upper);
            *hash = _mm256_xor_si256(hash32(key, lower), sign);
        }
        for (first, &hash) in firsts().zip(&*block) {
            let passes = !set_of(_mm256_cmpgt_epi32(hash, bound));
            let passes = _bzhi_u32(passes, (len - first).min(LANES) as u32);
            if found > MOST {
                return None;
            }
            let lanes = members(passes);
            store(_mm256_permutevar8x32_epi32(hash, lanes), &mut hashes[found..]);
            store(_mm256_add_epi32(lanes, _mm256_set1_epi32(first as i32)), &mut offsets[found..]);
            found += passes.count_ones() as usize;
        }
    }
    (found <= MOST && _mm256_testz_si256(upper_halves, upper_halves) == 1).then_some(found)
}

/// The lower halves of `ids` in order, and their upper halves in some order.
#[inline]
#[target_feature(enable = "avx2")]
fn halves<I: Id>(ids: &[I; LANES]) -> (__m256i, __m256i) {
    let words: &[i32] = cast_slice(ids);
    if words.len() == LANES {
        return (load(words), _mm256_srai_epi32::<31>(load(words)));
    }
    let (front, back) = (cast(load(words)), cast(load(&words[LANES..])));
    let lower = cast(_mm256_shuffle_ps::<0b10_00_10_00>(front, back));
    let upper = cast(_mm256_shuffle_ps::<0b11_01_11_01>(front, back));
    (_mm256_permute4x64_epi64::<0b11_01_10_00>(lower), upper)
}

/// [`Key::hash32`] of ids whose upper halves are 0.
#[inline]
#[target_feature(enable = "avx2")]
fn hash32(key: Key, ids: __m256i) -> __m256i {
    let all = |value: u32| _mm256_set1_epi32(value as i32);
    let [first, second, third] = HASH32_FACTORS;
    let x = _mm256_xor_si256(ids, all(key.bits() as u32));
    let x = _mm256_mullo_epi32(_mm256_xor_si256(x, _mm256_srli_epi32::<17>(x)), all(first));
    let x = _mm256_xor_si256(_mm256_xor_si256(x, all(key.salt(0))), _mm256_srli_epi32::<11>(x));
    let x = _mm256_mullo_epi32(x, all(second));
    _mm256_mullo_epi32(_mm256_xor_si256(x, _mm256_srli_epi32::<15>(x)), all(third))
}

/// The lanes in which a comparison held.
#[inline]
#[target_feature(enable = "avx2")]
fn set_of(comparison: __m256i) -> u32 {
    _mm256_movemask_ps(cast(comparison)) as u32
}

#[inline]
#[target_feature(enable = "avx2")]
fn members(set: u32) -> __m256i {
    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(MEMBERS[usize::from(set as u8)])))
}

#[inline(always)]
fn load(from: &[i32]) -> __m256i {
    pod_read_unaligned(cast_slice(&from[..LANES]))
}

#[inline(always)]
fn store(values: __m256i, to: &mut [i32]) {
    to[..LANES].copy_from_slice(&cast::<_, [i32; LANES]>(values));
}
