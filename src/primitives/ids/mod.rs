//! Checks and small operations on vectors of ids, on whichever device they are.
//!
//! On a GPU, a check only finds out whether it fails. If it does, the CPU checks a copy to produce
//! the error.

mod pieces;

use std::ops::Range;

use tch::{Kind, Tensor};

pub(crate) use pieces::{converted, elementwise, joined, scalar, shifted};

use crate::cpu::{csr, order};
use crate::cuda::{self, Gpu, on_host};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Array};
use crate::runtime::torch;

/// The ids of a tensor of any shape and on any device, as int64 on the host.
pub(crate) fn host_copy(ids: &Tensor) -> Result<Buffer<i64>> {
    let copy = cuda::is_cuda(ids).then(|| on_host(ids)).transpose()?;
    Array::new("ids", copy.as_ref().unwrap_or(ids))?.ids()?.convert()
}

/// The least and the greatest id, or `None` if there is none.
pub(crate) fn bounds(name: &str, ids: &Tensor) -> Result<Option<(i64, i64)>> {
    if !cuda::is_cuda(ids) {
        let array = Array::vector(name, ids)?;
        let ids = array.ids()?;
        return Ok(with_ids!(|ids| id::bounds(ids)));
    }
    if ArgumentInfo::ids(name, ids)?.len() == 0 {
        return Ok(None);
    }
    let (least, greatest) = ids.f_aminmax(None, false)?;
    let both = on_host(&Tensor::f_stack(&[least, greatest], 0)?)?;
    Ok(Some((both.f_int64_value(&[0])?, both.f_int64_value(&[1])?)))
}

/// Fails on the first id outside `0..count`.
pub(crate) fn ensure_below(name: &str, ids: &Tensor, count: usize, things: &str) -> Result<()> {
    if !cuda::is_cuda(ids) {
        return Array::vector(name, ids)?.ids()?.ensure_below(name, count, things);
    }
    match bounds(name, ids)? {
        Some((least, greatest)) if least < 0 || greatest as usize >= count => {
            ensure_below(name, &on_host(ids)?, count, things)
        }
        _ => Ok(()),
    }
}

/// Checks on a GPU that the offsets never decrease, and returns the first and the last.
fn extent(indptr: &Tensor) -> Result<(usize, usize)> {
    csr::num_rows(ArgumentInfo::ids("indptr", indptr)?.len())?;
    let explain = || total(&on_host(indptr)?).map(drop);
    Gpu::run(("indptr", indptr), &[], |gpu| cuda::select::extent(gpu, indptr), explain)
}

/// How many entries the rows of `indptr` have together. It need not start at 0.
pub(crate) fn total(indptr: &Tensor) -> Result<usize> {
    if cuda::is_cuda(indptr) {
        return extent(indptr).map(|(first, last)| last - first);
    }
    let array = Array::vector("indptr", indptr)?;
    let offsets = array.ids()?;
    with_ids!(|offsets| csr::total(offsets))
}

/// Checks that `indptr` climbs from 0 to `entries`.
pub(crate) fn ensure_offsets(indptr: &Tensor, entries: usize) -> Result<()> {
    if !cuda::is_cuda(indptr) {
        let array = Array::vector("indptr", indptr)?;
        let offsets = array.ids()?;
        return with_ids!(|offsets| csr::validate(offsets, entries));
    }
    match extent(indptr) {
        Ok(ends) if ends == (0, entries) => Ok(()),
        found => ensure_offsets(&on_host(indptr)?, entries).and(found.map(drop)),
    }
}

/// The row of each entry, as int32 or int64.
pub(crate) fn expand(indptr: &Tensor, kind: Kind) -> Result<Tensor> {
    if cuda::is_cuda(indptr) {
        let total = total(indptr)?;
        if kind == Kind::Int {
            i32::ensure_holds(indptr.numel().saturating_sub(2), "rows")?;
        }
        return Gpu::run_valid(("indptr", indptr), &[], |gpu| {
            cuda::select::expand(gpu, indptr, total, kind)
        });
    }
    let array = Array::vector("indptr", indptr)?;
    let offsets = array.ids()?;
    with_ids!(|offsets| match kind {
        Kind::Int => csr::expand::<_, i32>(offsets)?.into_tensor(),
        _ => csr::expand::<_, i64>(offsets)?.into_tensor(),
    })
}

/// The inverse of `permutation`: the position of each of `0..len`. Fails if it is not a
/// permutation.
pub(crate) fn invert(name: &str, permutation: &Tensor) -> Result<Tensor> {
    if !cuda::is_cuda(permutation) {
        let array = Array::vector(name, permutation)?;
        let ids = array.ids()?;
        return with_ids!(|ids| id::invert(name, ids)?.into_tensor());
    }
    let (len, kind) = (ArgumentInfo::ids(name, permutation)?.len(), permutation.f_kind()?);
    let (sorted, positions) = permutation.f_sort(0, false)?;
    if !sorted.f_equal(&range_beside(permutation, 0..len, kind)?)? {
        ensure_permutation(name, &on_host(permutation)?)?;
    }
    Ok(positions.f_to_kind(kind)?)
}

/// Checks that `ids` is a permutation. On the CPU it needs less memory than [`invert`].
pub(crate) fn ensure_permutation(name: &str, ids: &Tensor) -> Result<()> {
    if cuda::is_cuda(ids) {
        return invert(name, ids).map(drop);
    }
    let array = Array::vector(name, ids)?;
    let ids = array.ids()?;
    with_ids!(|ids| id::ensure_permutation(name, ids))
}

/// The numbers of `range`, on the device of `like`.
pub(crate) fn range_beside(like: &Tensor, range: Range<usize>, kind: Kind) -> Result<Tensor> {
    if cuda::is_cuda(like) {
        return torch::range_beside(like, range, kind);
    }
    match kind {
        Kind::Int => id::tabulate(range.len(), |at| i32::of(range.start + at))?.into_tensor(),
        _ => id::tabulate(range.len(), |at| i64::of(range.start + at))?.into_tensor(),
    }
}

/// The int64 positions that sort `ids`, which lie in `0..count`, stably.
pub(crate) fn stable_order(ids: &Tensor, count: usize) -> Result<Tensor> {
    // Torch's sort cannot be interrupted, so a long vector on the CPU uses ours.
    if cuda::is_cuda(ids) || ids.numel() <= order::SHORT {
        return Ok(ids.f_argsort_stable(true, 0, false)?);
    }
    order::stable_order(Array::vector("ids", ids)?.ids()?, count)?.into_tensor()
}

/// Groups valid `rows` with torch's stable sort. Returns each row's int64 offset, and the positions
/// in sorted order.
pub(crate) fn group(rows: &Tensor, num_rows: usize) -> Result<(Tensor, Tensor)> {
    let (sorted, order) = rows.f_sort_stable(true, 0, false)?;
    let all = range_beside(rows, 0..num_rows + 1, rows.f_kind()?)?;
    Ok((all.f_searchsorted(&sorted, false, false, "left", None::<Tensor>)?, order))
}

/// The start and the length of each run of equal pairs `(a[i], b[i])`, as int64. It uses torch's
/// ops.
pub(crate) fn runs(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
    let len = a.numel();
    let changes =
        |ids: &Tensor| ids.f_slice(0, 1, None, 1)?.f_ne_tensor(&ids.f_slice(0, 0, -1, 1)?);
    let later =
        changes(a)?.f_logical_or(&changes(b)?)?.f_nonzero()?.f_reshape([-1])?.f_add_scalar(1)?;
    let firsts = Tensor::f_cat(&[range_beside(a, 0..len.min(1), Kind::Int64)?, later], 0)?;
    let end = range_beside(a, len..len + 1, Kind::Int64)?;
    let lengths = firsts.f_diff(1, 0, None::<&Tensor>, Some(&end))?;
    Ok((firsts, lengths))
}
