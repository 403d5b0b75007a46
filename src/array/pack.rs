//! Joining prefixes of rows.

use num_traits::NumCast;
use tch::{Kind, Tensor};

use super::ensure_values;
use crate::cpu::pack as kernel;
use crate::runtime::error::{Result, error};
use crate::runtime::id::Ids;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{Array, dense_layout, matrix_shape};

/// The value that ends a row. It is cast to the values' dtype, and NaN matches NaN.
#[derive(Clone, Copy, Debug)]
pub enum Pad {
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f64),
}

impl From<i64> for Pad {
    fn from(pad: i64) -> Self {
        Self::Int(pad)
    }
}

impl From<f64> for Pad {
    fn from(pad: f64) -> Self {
        Self::Float(pad)
    }
}

/// Joins the rows of 2-D `values`, each up to its first `pad`, and returns `(packed, lengths,
/// offsets)`. The lengths and offsets are int64, one for each row. `pad` is cast to the dtype of
/// `values`.
///
/// ```
/// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let (packed, lengths, _) = graphbolt::array::pack(&ids(&[4, -1, 7, 8]).view([2, 2]), -1)?;
/// assert_eq!((packed, lengths), (ids(&[4, 7, 8]), ids(&[1, 2])));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn pack(values: &Tensor, pad: impl Into<Pad>) -> Result<(Tensor, Tensor, Tensor)> {
    fn lengths<T>(table: &Array<'_>, (rows, width): (usize, usize), pad: Pad) -> Result<Buffer<i64>>
    where
        T: bytemuck::Pod + NumCast + PartialOrd + Sync,
    {
        let (cast, pad) = match pad {
            Pad::Int(pad) => (T::from(pad), pad.to_string()),
            Pad::Float(pad) => (T::from(pad), pad.to_string()),
        };
        let pad =
            cast.ok_or_else(|| error!("pad = {pad} does not fit in {}", table.dtype_name()))?;
        let is_nan = |value: &T| value.partial_cmp(value).is_none();
        let is_pad = |value: &T| *value == pad || (is_nan(value) && is_nan(&pad));
        kernel::lengths(bytemuck::cast_slice(table.bytes()), rows, width, is_pad)
    }

    let (shape, table) =
        (matrix_shape("values", values)?, ensure_values(Array::new("values", values)?)?);
    let lengths = match table.kind() {
        Some(Kind::Int) => lengths::<i32>(&table, shape, pad.into()),
        Some(Kind::Int64) => lengths::<i64>(&table, shape, pad.into()),
        Some(Kind::Float) => lengths::<f32>(&table, shape, pad.into()),
        _ => lengths::<f64>(&table, shape, pad.into()),
    }?;
    let (packed, offsets) = join_prefixes(&table, shape.1, shape.1, &lengths)?;
    Ok((packed, lengths.into_tensor()?, offsets.into_tensor()?))
}

/// Joins the first `lengths[i]` values of each row `i`, and returns `(packed, offsets)`. If
/// `values` is 1-D, it is used for every row. The offsets have the width of `lengths`.
pub fn concat_slices(values: &Tensor, lengths: &Tensor) -> Result<(Tensor, Tensor)> {
    let (table, array) =
        (ensure_values(Array::new("values", values)?)?, Array::vector("lengths", lengths)?);
    let (stride, width) = match dense_layout("values", values)?.rank {
        1 => (0, table.len()),
        _ => {
            let (rows, width) = matrix_shape("values", values)?;
            array.ensure_len(rows, "rows")?;
            (width, width)
        }
    };
    let lengths = array.ids()?;
    let (packed, offsets) = join_prefixes(&table, stride, width, &lengths.convert()?)?;
    let bits = if matches!(lengths, Ids::I32(_)) { 32 } else { 64 };
    Ok((
        packed,
        super::as_bits(&offsets.into_tensor()?, bits).map_err(|error| error.within("offsets"))?,
    ))
}

/// Joins `lengths[i]` values from value `i * stride` on, and says where each part starts.
fn join_prefixes(
    values: &Array<'_>,
    stride: usize,
    width: usize,
    lengths: &[i64],
) -> Result<(Tensor, Buffer<i64>)> {
    let (offsets, total) = kernel::offsets(lengths, width)?;
    let packed = kernel::concat(values.bytes(), values.item_size(), stride, lengths, total)?;
    Ok((packed.into_tensor_of(values.dtype(), &[total as i64])?, offsets))
}
