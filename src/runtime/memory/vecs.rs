//! Fallible growth of a `Vec` whose length depends on the input. When memory runs out, these
//! functions return an error, whereas `Vec`'s own methods abort the process.

use super::limits::{ensure_available, ensure_headroom, granted, too_large};
use crate::runtime::error::Result;
use crate::runtime::parallel;

/// Makes room for `more` elements.
#[inline(always)]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    #[inline(never)]
    fn grow<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
        let bytes = more.saturating_mul(size_of::<T>());
        ensure_available(bytes)?;
        granted(|| values.try_reserve(more)).ok_or_else(|| too_large(bytes))?;
        ensure_headroom(values.capacity() * size_of::<T>()).inspect_err(|_| values.shrink_to_fit())
    }

    if values.capacity() - values.len() >= more { Ok(()) } else { grow(values, more) }
}

#[inline(always)]
pub(crate) fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    reserve(values, 1).map(|()| values.push(value))
}

/// As `Vec::resize`.
#[inline(always)]
pub(crate) fn resize<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    reserve(values, len.saturating_sub(values.len()))?;
    parallel::in_pieces(
        values.len().min(len)..len,
        #[inline(always)]
        |piece| {
            values.resize(piece.end, value.clone());
            Ok(())
        },
    )
}

/// As `vec![value; len]`.
pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    resize(&mut values, len, value).map(|()| values)
}

/// Appends `value(at)` for each `at` of `range`.
#[inline(always)]
pub(crate) fn extend<T>(
    values: &mut Vec<T>,
    range: std::ops::Range<usize>,
    mut value: impl FnMut(usize) -> T,
) -> Result<()> {
    reserve(values, range.len())?;
    parallel::in_pieces(
        range,
        #[inline(always)]
        |piece| {
            values.extend(piece.map(&mut value));
            Ok(())
        },
    )
}

/// As `Iterator::collect`.
pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, items.len())?;
    values.extend(items);
    Ok(values)
}
