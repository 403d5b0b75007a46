//! Runs torch's operations on long vectors a piece at a time, since a single op cannot be
//! interrupted.

use tch::{Kind, Tensor};

use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::torch::{self, Layout};

/// Elements in a piece: enough for all threads, and few enough to stay in the cache.
const PIECE: usize = 1 << 20;
/// Shorter vectors are left to a single call.
const LONG: usize = 8 * PIECE;

/// The tensor's layout, if it is a vector on the CPU that needs no gradient.
fn plain(tensor: &Tensor) -> Result<Option<Layout>> {
    let layout = torch::layout_of(tensor)?;
    Ok((layout.on_cpu && layout.rank == 1 && !torch::needs_grad(tensor)?).then_some(layout))
}

fn uninitialized(like: &Layout, len: usize) -> Result<Tensor> {
    Buffer::<u8>::new(len.saturating_mul(like.item_size))?.into_tensor_of(like.dtype, &[len as i64])
}

/// Writes `piece(start, len)` to each piece of `out`.
fn fill(out: &Tensor, piece: impl Fn(i64, i64) -> Result<Tensor>) -> Result<()> {
    (0..out.numel()).step_by(PIECE).try_for_each(|start| {
        parallel::check_interrupt()?;
        let (start, len) = (start as i64, PIECE.min(out.numel() - start) as i64);
        Ok(out.f_narrow(0, start, len)?.f_copy_(&piece(start, len)?)?)
    })
}

/// Applies `operation` to tensors of one shape. It must treat each position independently.
pub(crate) fn elementwise<const N: usize>(
    inputs: [&Tensor; N],
    operation: impl Fn([&Tensor; N]) -> Result<Tensor>,
) -> Result<Tensor> {
    let len = inputs[0].numel();
    if len < LONG || plain(inputs[0])?.is_none() {
        return operation(inputs);
    }
    let piece = |start, len| {
        let pieces = inputs.iter().map(|input| input.f_narrow(0, start, len));
        let pieces: Vec<_> = pieces.collect::<Result<_, _>>()?;
        operation(std::array::from_fn(|at| &pieces[at]))
    };
    let out = uninitialized(&torch::layout_of(&piece(0, 1)?)?, len)?;
    fill(&out, piece).map(|()| out)
}

/// The values as `kind`: the tensor itself, if it has that dtype.
pub(crate) fn converted(values: &Tensor, kind: Kind) -> Result<Tensor> {
    if values.f_kind().is_ok_and(|own| own == kind) {
        return Ok(values.shallow_clone());
    }
    elementwise([values], |[values]| Ok(values.f_to_kind(kind)?))
}

/// `value` as a tensor that combines with ids of either width, on any device. Use it instead of
/// tch's `_scalar` methods, which panic if they run out of memory.
pub(crate) fn scalar(value: i64) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(&[value])?.f_squeeze()?)
}

/// `ids + step`, in a new tensor.
pub(crate) fn shifted(ids: &Tensor, step: i64) -> Result<Tensor> {
    let step = scalar(step)?;
    elementwise([ids], |[ids]| Ok(ids.f_add(&step)?))
}

/// `parts` one after another, in a new tensor.
pub(crate) fn joined<T: std::borrow::Borrow<Tensor>>(parts: &[T]) -> Result<Tensor> {
    let each = || parts.iter().map(T::borrow);
    let len = each().map(Tensor::numel).fold(0, usize::saturating_add);
    let first = if len < LONG { None } else { plain(parts[0].borrow())? };
    let is_like =
        |first: &Layout, part| matches!(plain(part), Ok(Some(it)) if it.dtype == first.dtype);
    let Some(first) = first.filter(|first| each().all(|part| is_like(first, part))) else {
        return Ok(Tensor::f_cat(parts, 0)?);
    };
    let (out, mut done) = (uninitialized(&first, len)?, 0);
    for part in each() {
        let place = out.f_narrow(0, done, part.numel() as i64)?;
        fill(&place, |start, len| Ok(part.f_narrow(0, start, len)?))?;
        done += part.numel() as i64;
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_give_what_one_call_does() {
        let ids = Tensor::arange(LONG as i64 + 5, (Kind::Int, tch::Device::Cpu));
        let same = |a: Tensor, b: Tensor| assert!(a.kind() == b.kind() && a.equal(&b));
        same(shifted(&ids, -3).unwrap(), &ids - 3);
        same(converted(&ids, Kind::Double).unwrap(), ids.to_kind(Kind::Double));
        let parts = [ids.slice(0, 1, None, 2), ids.narrow(0, 0, 0), ids];
        same(joined(&parts).unwrap(), Tensor::cat(&parts, 0));
    }
}
