//! Code that is generic over int32 and int64 ids, and checks of their range.

use std::fmt::{Debug, Display};

use bytemuck::Pod;

use super::error::{Error, Result, ensure, error};
use super::memory::Buffer;
use super::parallel;

/// `i32` or `i64`: a node id, an edge id or an offset.
pub(crate) trait Id: Pod + Ord + Debug + Display + Send + Sync {
    const NAME: &'static str;
    const MAX: usize;

    fn wide(self) -> i64;

    /// Converts without a check. Call [`Id::ensure_holds`] first if the value may not fit.
    fn of(index: usize) -> Self;

    fn ids(values: &[Self]) -> Ids<'_>;

    /// The id as a `usize`. A negative id becomes huge, so one comparison checks both bounds.
    #[inline(always)]
    fn index(self) -> usize {
        self.wide() as usize
    }

    fn ensure_holds(count: usize, things: &str) -> Result<()> {
        let name = Self::NAME;
        ensure!(
            count <= Self::MAX,
            "{count} {things} overflow {name}; use int64 ids, or ask for fewer"
        );
        Ok(())
    }
}

macro_rules! impl_id {
    ($type:ty, $name:literal, $variant:ident) => {
        impl Id for $type {
            const NAME: &'static str = $name;
            const MAX: usize = <$type>::MAX as usize;

            #[inline(always)]
            fn wide(self) -> i64 {
                self.into()
            }

            #[inline(always)]
            fn of(index: usize) -> Self {
                index as Self
            }

            fn ids(values: &[Self]) -> Ids<'_> {
                Ids::$variant(values)
            }
        }
    };
}

impl_id!(i32, "int32", I32);
impl_id!(i64, "int64", I64);

/// A slice of ids whose width is known only at run time.
#[derive(Clone, Copy)]
pub(crate) enum Ids<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

/// Evaluates the body with each named [`Ids`] rebound as a `&[i32]` or a `&[i64]`.
macro_rules! with_ids {
    (|$name:ident| $body:expr) => {
        match $name {
            $crate::runtime::id::Ids::I32($name) => $body,
            $crate::runtime::id::Ids::I64($name) => $body,
        }
    };
    (|$name:ident, $($rest:ident),+| $body:expr) => {
        $crate::runtime::id::with_ids!(|$name| $crate::runtime::id::with_ids!(|$($rest),+| $body))
    };
}

pub(crate) use with_ids;

impl Ids<'_> {
    pub(crate) fn len(self) -> usize {
        let ids = self;
        with_ids!(|ids| ids.len())
    }

    #[inline(always)]
    pub(crate) fn get(self, position: usize) -> i64 {
        let ids = self;
        with_ids!(|ids| ids[position].wide())
    }

    /// Fails on the first id outside `0..count`.
    pub(crate) fn ensure_below(self, name: &str, count: usize, things: &str) -> Result<()> {
        let ids = self;
        with_ids!(|ids| {
            parallel::for_each(ids.chunks(parallel::LIGHT_CHUNK).enumerate(), |(part, ids)| {
                let outside = |id: i64| id as usize >= count;
                // The first pass has no early exit, so it vectorises.
                let any = ids.iter().fold(false, |any, id| any | outside(id.wide()));
                match any.then(|| ids.iter().position(|id| outside(id.wide()))).flatten() {
                    Some(at) => {
                        let position = part * parallel::LIGHT_CHUNK + at;
                        Err(out_of_range(name, position, ids[at].wide(), count, things))
                    }
                    None => Ok(()),
                }
            })
        })
    }

    /// Copies the ids to another width. The caller must know that they fit.
    pub(crate) fn convert<I: Id>(self) -> Result<Buffer<I>> {
        let (ids, mut copy) = (self, Buffer::new(self.len())?);
        with_ids!(|ids| parallel::zip_chunks(ids, &mut copy, |_, ids, copy| {
            copy.iter_mut().zip(ids).for_each(|(copy, id)| *copy = I::of(id.index()));
            Ok(())
        }))?;
        Ok(copy)
    }
}

#[cold]
pub(crate) fn out_of_range(name: &str, at: usize, id: i64, count: usize, things: &str) -> Error {
    match count {
        _ if id < 0 => error!(
            Index,
            "{name}[{at}] = {id} is out of range: ids are never negative, and there are {count} \
             {things}"
        ),
        0 => error!(Index, "{name}[{at}] = {id} is out of range: there are no {things}"),
        _ => error!(
            Index,
            "{name}[{at}] = {id} is out of range: there are {count} {things}, with ids 0 to {}",
            count - 1
        ),
    }
}

/// The least and the greatest id, or `None` if there is none.
pub(crate) fn bounds<I: Id>(ids: &[I]) -> Option<(i64, i64)> {
    let first = *ids.first()?;
    let (low, high) = super::simd::vectorized(
        #[inline(always)]
        || ids.iter().fold((first, first), |(low, high), &id| (low.min(id), high.max(id))),
    );
    Some((low.wide(), high.wide()))
}

/// Writes `first`, `first + 1` and so on.
#[inline(always)]
pub(crate) fn count_from<I: Id>(first: usize, out: &mut [I]) {
    out.iter_mut().enumerate().for_each(|(step, out)| *out = I::of(first + step));
}

/// A buffer of `value(0)`, `value(1)` and so on, computed in parallel.
pub(crate) fn tabulate<I: Id>(len: usize, value: impl Fn(usize) -> I + Sync) -> Result<Buffer<I>> {
    let mut values = Buffer::new(len)?;
    parallel::for_each(values.chunks_mut(parallel::LIGHT_CHUNK).enumerate(), |(task, values)| {
        (task * parallel::LIGHT_CHUNK..).zip(values).for_each(|(at, out)| *out = value(at));
        Ok(())
    })?;
    Ok(values)
}

/// A buffer of the ids `0..len`.
pub(crate) fn range<I: Id>(len: usize) -> Result<Buffer<I>> {
    tabulate(len, I::of)
}

/// Checks that `ids` is a permutation, as [`invert`] does, but uses only one bit for each id.
pub(crate) fn ensure_permutation<I: Id>(name: &str, ids: &[I]) -> Result<()> {
    let mut buffer = Buffer::<u64>::zeroed(ids.len().div_ceil(64))?;
    let seen = &mut buffer[..];
    let mut pace = parallel::Pace::default();
    for (at, id) in ids.iter().enumerate() {
        pace.advance(1)?;
        ids.get(at + 32).inspect(|later| super::simd::prefetch(seen, later.index() / 64));
        if id.index() >= ids.len() {
            return Err(out_of_range(name, at, id.wide(), ids.len(), "positions"));
        }
        let (word, bit) = (&mut seen[id.index() / 64], 1 << (id.index() % 64));
        if *word & bit != 0 {
            let first = ids.iter().position(|other| other == id).unwrap_or(at);
            return Err(repeated(name, id.wide(), first, at));
        }
        *word |= bit;
    }
    Ok(())
}

fn repeated(name: &str, id: i64, first: usize, second: usize) -> Error {
    error!("{name} must be a permutation, but holds {id} at both {first} and {second}")
}

/// The inverse of `permutation`: the position of each of `0..len`. Fails if it is not a
/// permutation.
pub(crate) fn invert<I: Id>(name: &str, permutation: &[I]) -> Result<Buffer<I>> {
    let (len, unset) = (permutation.len(), I::of(usize::MAX));
    let mut buffer = Buffer::new(len)?;
    let inverse = &mut buffer[..];
    parallel::fill_in_pieces(inverse, unset)?;
    let mut pace = parallel::Pace::default();
    for (at, &id) in permutation.iter().enumerate() {
        pace.advance(1)?;
        permutation.get(at + 32).inspect(|later| super::simd::prefetch(inverse, later.index()));
        let slot = inverse.get_mut(id.index());
        let slot = slot.ok_or_else(|| out_of_range(name, at, id.wide(), len, "positions"))?;
        if *slot != unset {
            return Err(repeated(name, id.wide(), slot.index(), at));
        }
        *slot = I::of(at);
    }
    Ok(buffer)
}
