//! Selecting rows of tensors and columns of CSC matrices.

use tch::{Kind, Tensor};

use super::ids;
use crate::cpu::rows::{Everything, Plan};
use crate::cpu::{csr, gather};
use crate::cuda::rows::{Listed, Selection};
use crate::cuda::{self, Gpu, on_host};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::with_ids;
use crate::runtime::mapped::readahead::{self, Requested};
use crate::runtime::tensor::{self, ArgumentInfo, Array};
use crate::runtime::{memory, torch};

/// `input[index]`: a copy of rows, of any dtype and rank, differentiable in `input`.
///
/// Negative indices count from the end. `index` of another numeric dtype is converted to int64,
/// so a bool index is not a mask. With `index` on a GPU, `input` may be in pinned memory, and the
/// result is on that GPU.
///
/// ```
/// # use tch::Tensor;
/// let input = Tensor::from_slice(&[10., 20., 30.]);
/// let rows = graphbolt::index_select(&input, &Tensor::from_slice(&[-1, 0]))?;
/// assert_eq!(rows, Tensor::from_slice(&[30., 10.]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn index_select(input: &Tensor, index: &Tensor) -> Result<Tensor> {
    let (table, ids) =
        (tensor::dense_layout("input", input)?, tensor::dense_layout("index", index)?);
    let shape = input.size();
    let Some((&rows, row_shape)) = shape.split_first() else {
        return Err(error!(Index, "input is 0-dimensional, so it has no rows to select"));
    };
    if !matches!(tensor::kind_of_code(ids.dtype.into()), Some(Kind::Int | Kind::Int64)) {
        return index_select(input, &ids::converted(index, Kind::Int64)?);
    }
    let width =
        row_shape.iter().fold(table.item_size, |width, &size| width.saturating_mul(size as usize));

    let is_plain =
        (table.contiguous || table.rank == 1) && !table.deferred && !torch::needs_grad(input)?;
    if ids.on_gpu && (is_plain || table.on_cpu) {
        ensure!(
            is_plain,
            "a GPU reads a table on the host only if it is contiguous and needs no gradient; move \
             index to the CPU, or input to the GPU"
        );
        let index = index.f_resolve_neg()?.f_contiguous()?;
        let take = |gpu: &Gpu| {
            let rows = cuda::select::gather(gpu, input, rows as usize, width, &index)?;
            gpu.wait(&[])?;
            Ok(rows.f_view(&[&index.size(), row_shape].concat()[..])?)
        };
        let explain = || {
            let index = on_host(&index)?;
            let array = Array::new("index", &index)?;
            let ids = array.ids()?;
            with_ids!(|ids| gather::gather(&[], rows as usize, 0, ids)).map(drop)
        };
        return Gpu::run(("index", &index), &[("input", input)], take, explain);
    }
    if !(table.on_cpu && table.contiguous && is_plain) {
        if ids.on_gpu {
            cuda::ensure_same_device(("index", index), ("input", input))?;
        }
        if ids.len > 0 {
            for id in [index.f_min()?.f_int64_value(&[])?, index.f_max()?.f_int64_value(&[])?] {
                if !(-rows..rows).contains(&id) {
                    return Err(gather::no_such_row(id, rows as usize));
                }
            }
        }
        if table.on_cpu {
            memory::ensure_available(ids.len.saturating_mul(width))?;
        }
        let _requested = request_rows(input, index)?;
        return Ok(input.f_index(&[Some(index)])?.f_contiguous()?);
    }

    let (table, array) = (Array::new("input", input)?, Array::new("index", index)?);
    let ids = array.ids()?;
    let _requested = table.request_rows(width, ids)?;
    let out = with_ids!(|ids| gather::gather(table.bytes(), rows as usize, width, ids))?;
    out.into_tensor_of(table.dtype(), &[&index.size(), row_shape].concat())
}

/// Starts to read the rows `index` of a `table` that is mapped from a file, for a later
/// [`index_select`].
pub(crate) fn request_rows(table: &Tensor, index: &Tensor) -> Result<Requested> {
    let layout = tensor::dense_layout("input", table)?;
    let may_be_mapped = layout.is_borrowed || torch::mapped_from(table, &layout).is_some();
    if !(may_be_mapped && layout.on_cpu && layout.len > 0 && layout.rank > 0)
        || cuda::is_cuda(index)
    {
        return Ok(Requested::default());
    }
    // A slice of columns has gaps between its rows.
    let (shape, strides) = (table.size(), table.stride());
    let span = |from: usize| {
        let last = shape.iter().zip(&strides).skip(from).map(|(size, step)| (size - 1) * step);
        (last.sum::<i64>() as usize + 1) * layout.item_size
    };
    let (width, stride) = (span(1), strides[0] as usize * layout.item_size);
    if width > stride {
        return Ok(Requested::default());
    }
    let addresses = layout.address..layout.address + span(0);
    readahead::request_rows(addresses, (width, stride), Array::new("index", index)?.ids()?)
}

/// [`index_select`] for an `index` that is known to be in range, so that a GPU need not wait for
/// the check. With pinned `values` it must still wait, unless the caller `waits_later`.
pub(crate) fn select_valid(values: &Tensor, index: &Tensor, waits_later: bool) -> Result<Tensor> {
    let table = tensor::dense_layout("input", values)?;
    if !cuda::is_cuda(index) || table.rank != 1 {
        return index_select(values, index);
    }
    let take = |gpu: &Gpu| {
        let taken = cuda::select::gather(gpu, values, table.len, table.item_size, index)?;
        if waits_later {
            gpu.leave_wait_to_caller();
        }
        Ok(taken)
    };
    Gpu::run_valid(("index", index), &[("input", values)], take)
}

/// [`index_select`] whose result is on the device of `values`, wherever `index` is.
pub(crate) fn select_beside(values: &Tensor, index: &Tensor) -> Result<Tensor> {
    match cuda::is_cuda(index) {
        true => index_select(values, &torch::moved_beside(index, values, false)?),
        false => index_select(values, index),
    }
}

/// [`index_select`] with `index` on any device. The result is on that of `table`, or on the GPU of
/// `index` if that can read the table directly.
pub(crate) fn take_rows(table: &Tensor, index: &Tensor) -> Result<Tensor> {
    let layout = tensor::dense_layout("input", table)?;
    let is_direct = torch::same_device(table, index)
        || (layout.contiguous && !table.requires_grad() && torch::is_reachable(table)?);
    match is_direct {
        true => index_select(table, index),
        false => index_select(table, &torch::moved_beside(index, table, false)?),
    }
}

/// The columns `nodes` of a CSC matrix, as `(indptr, indices)`.
///
/// `indices` is any 1-D tensor with a value per entry, and keeps its dtype; the new `indptr` is
/// int64. A node out of range is an [`Index`](crate::ErrorKind::Index) error.
///
/// ```
/// # use tch::Tensor;
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let columns = graphbolt::index_select_csc(&ids(&[0, 2, 3]), &ids(&[7, 8, 9]), &ids(&[1, 0]))?;
/// assert_eq!(columns, (ids(&[0, 1, 3]), ids(&[9, 7, 8])));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn index_select_csc(
    indptr: &Tensor,
    indices: &Tensor,
    nodes: &Tensor,
) -> Result<(Tensor, Tensor)> {
    let (indptr, values, _) = select_columns(indptr, indices, nodes)?;
    Ok((indptr, values))
}

/// [`index_select_csc`], and the int64 position of each entry.
pub(crate) fn select_columns(
    indptr: &Tensor,
    indices: &Tensor,
    nodes: &Tensor,
) -> Result<(Tensor, Tensor, Tensor)> {
    if [indptr, indices, nodes].into_iter().any(cuda::is_cuda) {
        return select_columns_on_gpu(indptr, indices, nodes);
    }
    let (offsets, nodes) = (Array::vector("indptr", indptr)?, Array::vector("nodes", nodes)?);
    let values = Array::strided("indices", indices)?;
    let plan = Plan::new((offsets.ids()?, values.len()), ("nodes", nodes.ids()?), &Everything)?;

    if matches!(values.kind(), Some(Kind::Int | Kind::Int64)) && indices.is_contiguous() {
        let values = values.ids()?;
        return with_ids!(|values| plan.fill::<i64, _>(Some(values), None)?.into_tensors());
    }
    let taken = plan.fill::<i64, i64>(None, None)?;
    let positions = taken.ids.into_tensor()?;
    Ok((taken.indptr.into_tensor()?, index_select(indices, &positions)?, positions))
}

fn select_columns_on_gpu(
    indptr: &Tensor,
    indices: &Tensor,
    nodes: &Tensor,
) -> Result<(Tensor, Tensor, Tensor)> {
    csr::num_rows(ArgumentInfo::ids("indptr", indptr)?.len())?;
    ArgumentInfo::ids("nodes", nodes)?;
    let values = ArgumentInfo::vector("indices", indices)?;
    let kind = values.kind().filter(|kind| matches!(kind, Kind::Int | Kind::Int64));
    let take = |gpu: &Gpu| {
        Selection::everything(indptr, indices).take(gpu, Listed::new(nodes), (Kind::Int64, kind))
    };
    let explain = || ensure_rows_exist((indptr, values.len()), ("nodes", nodes));
    let taken =
        Gpu::run(("nodes", nodes), &[("indptr", indptr), ("indices", indices)], take, explain)?;
    let values = if kind.is_some() { taken.indices } else { index_select(indices, &taken.ids)? };
    Ok((taken.indptr, values, taken.ids))
}

/// Runs the CPU's check of listed rows and their offsets on copies, to explain a GPU's failure.
pub(crate) fn ensure_rows_exist(
    (indptr, entries): (&Tensor, usize),
    (name, rows): (&str, &Tensor),
) -> Result<()> {
    let (indptr, rows) = (on_host(indptr)?, on_host(rows)?);
    let (indptr, rows) = (Array::vector("indptr", &indptr)?, Array::vector(name, &rows)?);
    Plan::new((indptr.ids()?, entries), (name, rows.ids()?), &Everything).map(drop)
}

/// For each `i`, repeats `node_ids[i]` (by default, `i`) `indptr[i + 1] - indptr[i]` times, as
/// `dtype`.
///
/// `output_size`, if given, must be the total.
///
/// ```
/// # use tch::{Kind, Tensor};
/// let indptr = Tensor::from_slice(&[0, 2, 2, 3]);
/// let columns = graphbolt::expand_indptr(&indptr, Kind::Int, None, None)?;
/// assert_eq!(columns, Tensor::from_slice(&[0, 0, 2]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn expand_indptr(
    indptr: &Tensor,
    dtype: Kind,
    node_ids: Option<&Tensor>,
    output_size: Option<i64>,
) -> Result<Tensor> {
    let rows = csr::num_rows(ArgumentInfo::ids("indptr", indptr)?.len())?;
    if let Some(size) = output_size {
        let total = ids::total(indptr)?;
        ensure!(size as usize == total, "output_size is {size}, but indptr spans {total} entries");
    }
    let labels = match node_ids {
        None if matches!(dtype, Kind::Int | Kind::Int64) => return ids::expand(indptr, dtype),
        None => ids::range_beside(indptr, 0..rows, Kind::Int64)?,
        Some(node_ids) => {
            ArgumentInfo::vector("node_ids", node_ids)?.ensure_len(rows, "columns in indptr")?;
            cuda::ensure_same_device(("indptr", indptr), ("node_ids", node_ids))?;
            node_ids.shallow_clone()
        }
    };
    let converted = ids::converted(&labels, dtype)?;
    let is_integer = |ids| ArgumentInfo::vector("node_ids", ids).map(|ids| ids.is_integer());
    if is_integer(&labels)? || is_integer(&converted)? {
        let restored = ids::converted(&converted, labels.f_kind()?)?;
        ensure!(restored.f_equal(&labels)?, "the node ids do not fit in dtype {dtype:?}");
    }
    index_select(&converted, &ids::expand(indptr, Kind::Int64)?)
}
