//! Id arrays.

use tch::Tensor;

use crate::Result;
use crate::cpu::pack;
use crate::memory::Buffer;
use crate::tensor::Array;

/// Joins `lengths[i]` values from value `i * stride` on, and says where each part starts.
pub(crate) fn join_prefixes(
    values: &Array<'_>,
    stride: usize,
    width: usize,
    lengths: &[i64],
) -> Result<(Tensor, Buffer<i64>)> {
    let (offsets, total) = pack::offsets(lengths, width)?;
    let packed = pack::concat(values.bytes(), values.item_size(), stride, lengths, total)?;
    Ok((packed.into_tensor_of(values.dtype(), &[total as i64])?, offsets))
}
