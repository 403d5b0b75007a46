//! Sorting, selecting and shuffling that can be interrupted, and that fail if memory runs out.
//!
//! A long slice is split around pivots, as in quicksort, until its parts are short enough for the
//! standard library to finish in a moment.

use super::group::{Grouped, group_by_row};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{check_interrupt, in_pieces};
use crate::runtime::rng::Key;

/// The longest slice that is sorted without a check. It takes well under a tenth of a second.
pub(crate) const SHORT: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };

/// As `sort_unstable`.
#[inline(always)]
pub(crate) fn sort<T: Ord + Copy>(values: &mut [T]) -> Result<()> {
    if values.len() > SHORT {
        return sort_long(values);
    }
    values.sort_unstable();
    Ok(())
}

#[inline(never)]
fn sort_long<T: Ord + Copy>(values: &mut [T]) -> Result<()> {
    check_interrupt()?;
    if values.is_sorted() {
        return Ok(());
    }
    let equal = split(values)?;
    sort(&mut values[..equal.start])?;
    sort(&mut values[equal.end..])
}

/// Moves the `count` least values to the front, in any order.
#[inline(always)]
pub(crate) fn least_first<T: Ord + Copy>(mut values: &mut [T], mut count: usize) -> Result<()> {
    while values.len() > SHORT && (1..values.len()).contains(&count) {
        let equal = split(values)?;
        (values, count) = match count < equal.start {
            true => (&mut values[..equal.start], count),
            false => (&mut values[equal.end..], count.saturating_sub(equal.end)),
        };
    }
    if (1..values.len()).contains(&count) {
        values.select_nth_unstable(count);
    }
    Ok(())
}

/// Partitions around a pivot. Returns a range of values that are in their sorted places, with
/// nothing greater before it and nothing less after it. The range is empty if the split alone is
/// even enough to make progress.
#[inline(never)]
fn split<T: Ord + Copy>(values: &mut [T]) -> Result<std::ops::Range<usize>> {
    let mut rng = Key::new(values.len() as u64).stream(0);
    let mut sample: [T; 127] = std::array::from_fn(|_| values[rng.below(values.len())]);
    let pivot = *sample.select_nth_unstable(63).1;
    let less = move_to_front(values, |value| value < pivot)?;
    if less > values.len() / 4 {
        return Ok(less..less);
    }
    Ok(less..less + move_to_front(&mut values[less..], |value| value == pivot)?)
}

/// Moves the wanted values to the front and counts them. This is Lomuto's partition, without
/// branches.
fn move_to_front<T: Copy>(values: &mut [T], is_wanted: impl Fn(T) -> bool) -> Result<usize> {
    let mut count = 0;
    in_pieces(0..values.len(), |piece| {
        for at in piece {
            let wanted = is_wanted(values[at]);
            values.swap(count, at);
            count += usize::from(wanted);
        }
        Ok(())
    })?;
    Ok(count)
}

/// The positions that sort `ids`, which lie in `0..count`, stably. It is a radix sort.
pub(crate) fn stable_order(ids: Ids<'_>, count: usize) -> Result<Buffer<i64>> {
    const DIGIT: usize = 20;

    let (mut ids, mut order) = (ids.convert::<i64>()?, id::range::<i64>(ids.len())?);
    for shift in (0..count.next_power_of_two().ilog2()).step_by(DIGIT) {
        let (keys, positions) = (&ids[..], &order[..]);
        let digits =
            id::tabulate(keys.len(), |at| (keys[at] >> shift) as i32 & ((1 << DIGIT) - 1))?;
        let entry = |at| (keys[at], positions[at]);
        let grouped: Grouped<i64, _, _> =
            group_by_row(("digits", &digits), (1 << DIGIT, "digits"), entry)?;
        (ids, order) = (grouped.first, grouped.second);
    }
    Ok(order)
}

/// Each of `ids`, which lie in `0..count`, once and in ascending order.
pub(crate) fn distinct(ids: Ids<'_>, count: usize) -> Result<Buffer<i64>> {
    let mut values = crate::runtime::memory::collect(ids.convert::<i64>()?.iter().copied())?;
    // Reading a word of a bitmap is several times as quick as sorting an id.
    if count / 64 > 4 * values.len() {
        sort(&mut values)?;
        values.dedup();
        return Buffer::copy_of(&values);
    }
    let mut bitmap = Buffer::<u64>::zeroed(count.div_ceil(64))?;
    let words = &mut bitmap[..];
    in_pieces(0..values.len(), |piece| {
        values[piece].iter().for_each(|&id| words[id as usize / 64] |= 1 << (id % 64));
        Ok(())
    })?;
    values.clear();
    in_pieces(0..words.len(), |piece| {
        for at in piece {
            while words[at] != 0 {
                values.push(64 * at as i64 + i64::from(words[at].trailing_zeros()));
                words[at] &= words[at] - 1;
            }
        }
        Ok(())
    })?;
    Buffer::copy_of(&values)
}

/// Puts `values` in uniformly random order, with stream 0 of `key`.
pub(crate) fn shuffle<T>(key: Key, values: &mut [T]) -> Result<()> {
    let (mut rng, len) = (key.stream(0), values.len());
    in_pieces(0..len.saturating_sub(1), |piece| {
        piece.for_each(|done| values.swap(len - 1 - done, rng.below(len - done)));
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_slices_end_as_the_standard_library_leaves_them() {
        let mut rng = Key::new(0).stream(0);
        for distinct in [1, 2, 3, 50, 1 << 20, 1 << 45] {
            let values: Vec<i64> = (0..20 * SHORT).map(|_| rng.below(distinct) as i64).collect();
            let mut positions: Vec<i64> = (0..values.len() as i64).collect();
            positions.sort_by_key(|&at| values[at as usize]);
            assert_eq!(stable_order(Ids::I64(&values), distinct).unwrap()[..], positions);

            let expected: Vec<i64> = positions.iter().map(|&at| values[at as usize]).collect();
            for count in [0, 1, SHORT, values.len() / 2, values.len() - 1, values.len()] {
                let mut values = values.clone();
                least_first(&mut values, count).unwrap();
                sort(&mut values[..count]).unwrap();
                sort(&mut values[count..]).unwrap();
                assert_eq!(values, expected);
            }
        }
    }
}
