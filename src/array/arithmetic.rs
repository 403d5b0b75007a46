//! Element-wise arithmetic that returns an error where torch would wrap around or crash.

use tch::{Device, Kind, Tensor};

use super::{ensure_alike, ensure_fits, id_array};
use crate::primitives::ids;
use crate::runtime::error::{Result, error};
use crate::runtime::parallel;
use crate::runtime::tensor::Array;

/// One side of an operation. At least one side is an array.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// An id array. Two arrays must have the same length and width.
    Array(&'a Tensor),
    /// A number that fits the array's width.
    Scalar(i64),
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(array: &'a Tensor) -> Self {
        Self::Array(array)
    }
}

impl From<i64> for Operand<'_> {
    fn from(scalar: i64) -> Self {
        Self::Scalar(scalar)
    }
}

/// `a + b`.
pub fn add<'a>(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Result<Tensor> {
    let (a, b) = checked(a.into(), b.into(), '+', i64::checked_add)?;
    ids::elementwise([&a, &b], |[a, b]| Ok(a.f_add(b)?))
}

/// `a - b`.
pub fn sub<'a>(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Result<Tensor> {
    let (a, b) = checked(a.into(), b.into(), '-', i64::checked_sub)?;
    ids::elementwise([&a, &b], |[a, b]| Ok(a.f_sub(b)?))
}

/// `a * b`.
pub fn mul<'a>(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Result<Tensor> {
    let (a, b) = checked(a.into(), b.into(), '*', i64::checked_mul)?;
    ids::elementwise([&a, &b], |[a, b]| Ok(a.f_mul(b)?))
}

/// `a / b`, rounded toward zero.
pub fn div<'a>(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Result<Tensor> {
    let (a, b) = checked(a.into(), b.into(), '/', i64::checked_div)?;
    ids::elementwise([&a, &b], |[a, b]| Ok(a.f_div_tensor_mode(b, "trunc")?))
}

/// 1 where `a` is below `scalar` and 0 elsewhere, in the width of `a`.
pub fn lt(a: &Tensor, scalar: i64) -> Result<Tensor> {
    let (_, kind) = id_array("a", a)?;
    ensure_fits("the scalar", scalar, kind)?;
    let scalar = ids::scalar(scalar)?;
    ids::elementwise([a], |[a]| Ok(a.f_lt_tensor(&scalar)?.f_to_kind(kind)?))
}

/// Checks that `operation` is safe on every pair, and returns both sides as arrays of one length.
fn checked(
    a: Operand<'_>,
    b: Operand<'_>,
    symbol: char,
    operation: fn(i64, i64) -> Option<i64>,
) -> Result<(Tensor, Tensor)> {
    let like = |array: &Tensor, scalar: i64| -> Result<Tensor> {
        let (array, kind) = id_array("the array", array)?;
        ensure_fits("the scalar", scalar, kind)?;
        Ok(Tensor::f_full([1], scalar, (kind, Device::Cpu))?
            .f_expand([array.len() as i64], false)?)
    };
    let (a, b) = match (a, b) {
        (Operand::Array(a), Operand::Array(b)) => {
            ensure_alike(a, b).map(|()| (a.shallow_clone(), b.shallow_clone()))?
        }
        (Operand::Array(a), Operand::Scalar(b)) => (a.shallow_clone(), like(a, b)?),
        (Operand::Scalar(a), Operand::Array(b)) => (like(b, a)?, b.shallow_clone()),
        _ => return Err(error!("one side of {symbol} must be an array")),
    };

    let (left, right) = (Array::strided("a", &a)?, Array::strided("b", &b)?);
    let (len, narrow, name) = (left.len(), left.kind() == Some(Kind::Int), left.dtype_name());
    let (left, right) = (left.column()?, right.column()?);
    parallel::for_each((0..len).step_by(parallel::LIGHT_CHUNK), |first| {
        for at in first..len.min(first + parallel::LIGHT_CHUNK) {
            let (x, y) = (left.floor(at), right.floor(at));
            if !operation(x, y).is_some_and(|result| !narrow || i32::try_from(result).is_ok()) {
                let cause = if symbol == '/' && y == 0 {
                    "divides by zero".into()
                } else {
                    format!("overflows {name}")
                };
                return Err(error!("{x} {symbol} {y}, at position {at}, {cause}"));
            }
        }
        Ok(())
    })?;
    Ok((a, b))
}
