//! Renumbering ids from 0.

use tch::{Kind, Tensor};

use crate::cpu::relabel::Relabeler;
use crate::cuda::relabel::{Fresh, Numbered};
use crate::cuda::{self, Gpu, on_host};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};

/// Renumbers the ends of edges from 0. Returns `(unique, src_positions, dst_positions)`.
///
/// `unique` is `unique_dst_ids` as given, then the other values of `src_ids` in order of first
/// appearance. A repeated id maps to its first position. All inputs have one integer dtype, and
/// a value of `dst_ids` that is not in `unique` is an [`Index`](crate::ErrorKind::Index) error.
///
/// ```
/// # use tch::Tensor;
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let (unique, src, dst) =
///     graphbolt::unique_and_compact(&ids(&[8, 3, 8, 5]), &ids(&[5, 4]), &ids(&[4, 5]))?;
/// assert_eq!((unique, src, dst), (ids(&[4, 5, 8, 3]), ids(&[2, 3, 2, 1]), ids(&[1, 0])));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn unique_and_compact(
    src_ids: &Tensor,
    dst_ids: &Tensor,
    unique_dst_ids: &Tensor,
) -> Result<(Tensor, Tensor, Tensor)> {
    let named = [("src_ids", src_ids), ("dst_ids", dst_ids), ("unique_dst_ids", unique_dst_ids)];
    let (kind, is_for_gpu) = survey(&named)?;
    match kind {
        Kind::Int | Kind::Int64 if is_for_gpu => compact_on_gpu(named.map(|(_, ids)| ids), kind),
        Kind::Int => compact::<i32>(named),
        Kind::Int64 => compact::<i64>(named),
        narrow => {
            let (unique, src, dst) =
                unique_and_compact(&widen(src_ids)?, &widen(dst_ids)?, &widen(unique_dst_ids)?)?;
            let narrowed = |wide: Tensor| {
                let narrowed = wide.f_to_kind(narrow)?;
                ensure!(
                    widen(&narrowed)?.f_equal(&wide)?,
                    "the ids' positions overflow {}; use int32 ids",
                    ArgumentInfo::vector("src_ids", src_ids)?.dtype_name()
                );
                Ok(narrowed)
            };
            Ok((narrowed(unique)?, narrowed(src)?, narrowed(dst)?))
        }
    }
}

fn compact_on_gpu([src, dst, first]: [&Tensor; 3], kind: Kind) -> Result<(Tensor, Tensor, Tensor)> {
    let compact = |gpu: &Gpu| {
        let mut unique = Numbered::new(gpu.empty(first.numel(), kind)?);
        unique.ids.f_copy_(first)?;
        let src = unique.relabel(gpu, Fresh::new(src))?;
        let dst = unique.look_up(gpu, dst, kind, true)?;
        unique.settle(gpu)?;
        Ok((unique.ids, src, dst))
    };
    let explain = || unique_and_compact(&on_host(src)?, &on_host(dst)?, &on_host(first)?).map(drop);
    Gpu::run(("src_ids", src), &[], compact, explain)
}

fn compact<I: TensorId>(named: [(&str, &Tensor); 3]) -> Result<(Tensor, Tensor, Tensor)> {
    let [src, dst, first] = named.map(|(name, ids)| Array::vector(name, ids));
    let (src, dst, first) = (&src?, &dst?, &first?);
    let copy = |array: &Array<'_>| I::ids(array.ids_as()?).convert::<I>();
    let (mut src, dst_ids, first): (Buffer<I>, _, _) =
        (copy(src)?, dst.ids_as::<I>()?, copy(first)?);
    let bounds = [&src, &first].into_iter().filter_map(|ids| id::bounds(ids));
    let bounds = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();

    let mut relabeler = Relabeler::new(first, bounds);
    relabeler.relabel(&mut src)?;
    let dst = relabeler.numbers(dst_ids)?;
    if let Some(at) = dst.iter().position(|number| number.wide() < 0) {
        return Err(error!(
            Index,
            "dst_ids[{at}] = {} is in neither unique_dst_ids nor src_ids", dst_ids[at]
        ));
    }
    Ok((relabeler.into_unique().into_tensor()?, src.into_tensor()?, dst.into_tensor()?))
}

pub(super) fn widen(ids: &Tensor) -> Result<Tensor> {
    crate::primitives::ids::converted(ids, Kind::Int64)
}

/// Checks that the vectors share a dtype and a device. Returns the dtype, and whether it is a GPU.
pub(super) fn survey(named: &[(&str, &Tensor)]) -> Result<(Kind, bool)> {
    let infos = named.iter().map(|&(name, ids)| ArgumentInfo::vector(name, ids));
    let kind = common_kind(&infos.collect::<Result<Vec<_>>>()?)?;
    named.iter().try_for_each(|&other| cuda::ensure_same_device(named[0], other))?;
    Ok((kind, cuda::is_cuda(named[0].1)))
}

/// The one integer dtype of the arrays. An empty one may be floating, as `tensor([])` is.
fn common_kind(arrays: &[ArgumentInfo<'_>]) -> Result<Kind> {
    let mut typed = arrays.iter().filter(|array| array.len() > 0 || array.is_integer());
    let Some(first) = typed.next() else { return Ok(Kind::Int64) };
    let kind = first.kind().filter(|_| first.is_integer());
    let kind = kind.ok_or_else(|| first.wrong_dtype("of an integer dtype"))?;
    match typed.find(|array| array.kind() != Some(kind)) {
        Some(other) => {
            Err(other.wrong_dtype(&format!("{} like the other ids", first.dtype_name())))
        }
        None => Ok(kind),
    }
}
