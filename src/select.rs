//! Selecting rows of tensors and columns of CSC matrices.

use tch::{Kind, Tensor};

use crate::Result;
use crate::cpu::id::{Ids, with_ids};
use crate::cpu::rows::{Everything, Plan};
use crate::cpu::{csr, gather};
use crate::error::{ensure, error};
use crate::tensor::{self, Array};
use crate::{memory, torch};

/// `input[index]`: a copy of rows, of any dtype and rank, differentiable in `input`.
///
/// Negative indices count from the end. `index` of another numeric dtype is converted to int64,
/// so a bool index is not a mask.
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
        return index_select(input, &index.f_to_kind(Kind::Int64)?);
    }
    let width =
        row_shape.iter().fold(table.item_size, |width, &size| width.saturating_mul(size as usize));

    if !(table.on_cpu && table.contiguous && !table.deferred) || torch::needs_grad(input)? {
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
        return Ok(input.f_index(&[Some(index)])?.f_contiguous()?);
    }

    let (table, array) = (Array::new("input", input)?, Array::new("index", index)?);
    let ids = array.ids()?;
    let out = with_ids!(|ids| gather::gather(table.bytes(), rows as usize, width, ids))?;
    out.into_tensor_of(table.dtype(), &[&index.size(), row_shape].concat())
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

/// Repeats `node_ids[i]`, or else `i`, `indptr[i + 1] - indptr[i]` times, as `dtype`.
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
    let array = Array::vector("indptr", indptr)?;
    let (offsets, rows) = (array.ids()?, csr::num_rows(array.len())?);
    if let Some(size) = output_size {
        let total = with_ids!(|offsets| csr::total(offsets))?;
        ensure!(size as usize == total, "output_size is {size}, but indptr spans {total} entries");
    }
    let labels = match node_ids {
        None if dtype == Kind::Int64 => return expand::<i64>(offsets),
        None if dtype == Kind::Int => return expand::<i32>(offsets),
        None => crate::cpu::id::range::<i64>(rows)?.into_tensor()?,
        Some(node_ids) => {
            Array::strided("node_ids", node_ids)?.ensure_len(rows, "columns in indptr")?;
            node_ids.shallow_clone()
        }
    };
    let converted = labels.f_to_kind(dtype)?;
    let is_integer = |ids| Array::strided("node_ids", ids).map(|ids| ids.is_integer());
    if is_integer(&labels)? || is_integer(&converted)? {
        let restored = converted.f_to_kind(labels.f_kind()?)?;
        ensure!(restored.f_equal(&labels)?, "the node ids do not fit in dtype {dtype:?}");
    }
    index_select(&converted, &expand::<i64>(offsets)?)
}

pub(crate) fn expand<I: tensor::TensorId>(indptr: Ids<'_>) -> Result<Tensor> {
    with_ids!(|indptr| csr::expand::<_, I>(indptr))?.into_tensor()
}
