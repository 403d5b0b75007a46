//! DGL's id arrays: 1-D int32 or int64 tensors. Value arrays may also be float32 or float64.
//!
//! Torch does the work where it can. These functions add checks, so that nothing is silently
//! truncated, wrapped around or broadcast.
//!
//! ```
//! use graphbolt::array;
//! use tch::Tensor;
//!
//! let ids = Tensor::from_slice(&[3, 12]);
//! assert_eq!(array::sub(10, &ids)?, Tensor::from_slice(&[7, -2]));
//! assert!(array::mul(&ids, 1 << 30).is_err());
//! # Ok::<(), graphbolt::Error>(())
//! ```

mod arithmetic;
mod pack;
mod relabel;

use num_traits::NumCast;
use tch::{Kind, Tensor};

pub use arithmetic::{Operand, add, div, lt, mul, sub};
pub use pack::{Pad, concat_slices, pack};
pub use relabel::relabel_;

use crate::cpu::csr;
use crate::primitives::ids::{converted, joined};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::{self, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;

fn kind_of_bits(bits: i64) -> Result<Kind> {
    match bits {
        32 => Ok(Kind::Int),
        64 => Ok(Kind::Int64),
        _ => Err(error!("bits must be 32 or 64, not {bits}")),
    }
}

fn ensure_fits(name: &str, value: i64, kind: Kind) -> Result<()> {
    ensure!(
        kind != Kind::Int || i32::try_from(value).is_ok(),
        "{name} = {value} does not fit in int32"
    );
    Ok(())
}

/// An id array and its dtype.
fn id_array<'a>(name: &'a str, ids: &'a Tensor) -> Result<(Array<'a>, Kind)> {
    let array = Array::vector(name, ids)?;
    match array.kind() {
        Some(kind @ (Kind::Int | Kind::Int64)) => Ok((array, kind)),
        _ => Err(array.wrong_dtype("int32 or int64")),
    }
}

fn ensure_values(array: Array<'_>) -> Result<Array<'_>> {
    match array.kind() {
        Some(Kind::Int | Kind::Int64 | Kind::Float | Kind::Double) => Ok(array),
        _ => Err(array.wrong_dtype("int32, int64, float32 or float64")),
    }
}

/// The length of a value array.
fn num_values(values: &Tensor) -> Result<usize> {
    Ok(ensure_values(Array::strided("values", values)?)?.len())
}

/// Checks that `b` has the length and width of `a`.
fn ensure_alike(a: &Tensor, b: &Tensor) -> Result<()> {
    let ((a, kind), (b, other)) = (id_array("a", a)?, id_array("b", b)?);
    if other != kind {
        return Err(b.wrong_dtype(&format!("{} like a", a.dtype_name())));
    }
    b.ensure_len(a.len(), "in a")
}

/// `length` zeros, `bits` wide.
pub fn new(length: i64, bits: i64) -> Result<Tensor> {
    full(0, length, bits)
}

/// `length` copies of `value`.
pub fn full(value: i64, length: i64, bits: i64) -> Result<Tensor> {
    let kind = kind_of_bits(bits)?;
    ensure!(length >= 0, "length must be 0 or more, not {length}");
    ensure_fits("value", value, kind)?;
    counted(length as usize, kind, |_| value)
}

/// `low..high`.
pub fn arange(low: i64, high: i64, bits: i64) -> Result<Tensor> {
    let kind = kind_of_bits(bits)?;
    ensure!(low <= high, "high = {high} is below low = {low}");
    ensure_fits("low", low, kind)?;
    ensure_fits("high - 1", high.saturating_sub(1).max(low), kind)?;
    counted(high.abs_diff(low) as usize, kind, |at| low + at as i64)
}

/// `value(0)`, `value(1)` and so on, which fit in `kind`.
fn counted(len: usize, kind: Kind, value: impl Fn(usize) -> i64 + Sync) -> Result<Tensor> {
    match kind {
        Kind::Int => crate::runtime::id::tabulate(len, |at| value(at) as i32)?.into_tensor(),
        _ => crate::runtime::id::tabulate(len, value)?.into_tensor(),
    }
}

/// An independent copy.
pub fn clone(a: &Tensor) -> Result<Tensor> {
    num_values(a)?;
    joined(&[a])
}

/// The same ids at another width, or `a` itself if it has that one.
pub fn as_bits(a: &Tensor, bits: i64) -> Result<Tensor> {
    let (kind, (array, _)) = (kind_of_bits(bits)?, id_array("a", a)?);
    let ids = array.ids()?;
    let (least, greatest) = with_ids!(|ids| id::bounds(ids)).unwrap_or_default();
    ensure_fits("the least value", least, kind)?;
    ensure_fits("the greatest value", greatest, kind)?;
    converted(a, kind)
}

/// `a` followed by `b`, which has the same length.
pub fn hstack(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    ensure_alike(a, b)?;
    joined(&[a, b])
}

/// `values[index[i]]` for each `i`. A negative index is an error.
pub fn index_select(values: &Tensor, index: &Tensor) -> Result<Tensor> {
    Array::vector("index", index)?.ids()?.ensure_below("index", num_values(values)?, "values")?;
    crate::primitives::select::index_select(values, index)
}

/// `values[index]` cast to `T`, which may round it, or an error if it is out of that type's range.
pub fn element<T: NumCast>(values: &Tensor, index: i64) -> Result<T> {
    let array = ensure_values(Array::strided("values", values)?)?;
    let (at, len, column) = (index as usize, array.len(), array.column()?);
    ensure!(at < len, Index, "index {index} is out of range: there are {len} values");
    let value =
        if array.is_integer() { T::from(column.floor(at)) } else { T::from(column.real(at)) };
    value.ok_or_else(|| {
        error!(
            "values[{index}] = {} does not fit in {}",
            column.real(at),
            std::any::type_name::<T>()
        )
    })
}

/// The array with `values[i]` at `indices[i]`, which is a permutation. It undoes [`index_select`].
pub fn scatter(values: &Tensor, indices: &Tensor) -> Result<Tensor> {
    Array::vector("indices", indices)?.ensure_len(num_values(values)?, "values")?;
    crate::primitives::select::index_select(
        values,
        &crate::primitives::ids::invert("indices", indices)?,
    )
}

/// Each of `values`, `repeats[i]` times in a row.
pub fn repeat(values: &Tensor, repeats: &Tensor) -> Result<Tensor> {
    let array = Array::vector("repeats", repeats)?;
    array.ensure_len(num_values(values)?, "values")?;
    let counts = array.ids()?;
    let mut buffer = Buffer::<i64>::new(counts.len() + 1)?;
    let (offsets, mut pace) = (&mut buffer[..], Pace::default());
    offsets[0] = 0;
    for at in 0..counts.len() {
        pace.advance(1)?;
        let count = counts.get(at);
        ensure!(count >= 0, "repeats[{at}] must be 0 or more, not {count}");
        offsets[at + 1] = offsets[at].saturating_add(count);
    }
    // Room for the result, and for the index that selects it.
    memory::ensure_available((offsets[counts.len()] as usize).saturating_mul(16))?;
    crate::primitives::select::index_select(values, &csr::expand::<_, i64>(offsets)?.into_tensor()?)
}
