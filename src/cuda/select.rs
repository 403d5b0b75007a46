//! The launches of `select.cu`.

use tch::{Kind, Tensor};

use super::compile::Family::Select as FAMILY;
use super::{Gpu, first, last};
use crate::runtime::error::Result;
use crate::runtime::tensor::dense_layout;
use crate::runtime::torch;

/// Rows `index` of a `table` that is contiguous or 1-D, as a vector. An id out of range is flagged.
pub(crate) fn gather(
    gpu: &Gpu,
    table: &Tensor,
    rows: usize,
    width: usize,
    index: &Tensor,
) -> Result<Tensor> {
    let (layout, count) = (dense_layout("input", table)?, index.numel());
    let len = count.saturating_mul(width / layout.item_size);
    let out = torch::empty_of_dtype(&gpu.status, len, layout.dtype)?;
    // With no bytes to copy, a piece only checks its id.
    let word = if width == 0 { 0 } else { 1 << (width | layout.address | 16).trailing_zeros() };
    let words = width.checked_div(word).unwrap_or(1);
    let pitch = if layout.contiguous { words } else { words * layout.stride };
    gpu.launch(
        (FAMILY, "gather"),
        count * words,
        &[&gpu.status, table, index, &out, &rows, &words, &pitch, &word],
    )?;
    Ok(out)
}

/// A copy as `kind`. An id that is not below `count` is flagged.
pub(crate) fn copy_ids(gpu: &Gpu, ids: &Tensor, count: usize, kind: Kind) -> Result<Tensor> {
    let out = gpu.empty(ids.numel(), kind)?;
    gpu.launch((FAMILY, "copy_ids"), ids.numel(), &[&gpu.status, ids, &out, &count])?;
    Ok(out)
}

/// Waits for the first and the last offset. Offsets that decrease or are negative are flagged.
pub(crate) fn extent(gpu: &Gpu, offsets: &Tensor) -> Result<(usize, usize)> {
    gpu.launch((FAMILY, "check_offsets"), offsets.numel() - 1, &[&gpu.status, offsets])?;
    let wide = |offset: Tensor| offset.f_to_kind(Kind::Int64);
    let ends = gpu.wait(&[&wide(first(offsets, 1)?)?, &wide(last(offsets)?)?])?;
    Ok((ends[0], ends[1]))
}

/// The row of each of the `total` entries of valid offsets.
pub(crate) fn expand(gpu: &Gpu, offsets: &Tensor, total: usize, kind: Kind) -> Result<Tensor> {
    let out = gpu.empty(total, kind)?;
    gpu.launch((FAMILY, "expand"), total, &[offsets, &out])?;
    Ok(out)
}

/// A number that changes with the values of a vector.
pub(crate) fn checksum(gpu: &Gpu, values: &Tensor) -> Result<usize> {
    let (sum, lanes) = (gpu.full(1, 0)?, values.numel().min(1 << 16));
    gpu.launch((FAMILY, "checksum"), lanes, &[values, &sum, &lanes])?;
    Ok(gpu.wait(&[&sum])?[0])
}
