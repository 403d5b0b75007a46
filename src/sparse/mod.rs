//! Sparse matrices of entry ids, in CSR and COO form, and NodeFlows.
//!
//! `data` holds ids, not numeric values. If it is absent, an entry's id is its position. Several
//! entries may share a cell. The tensors of one matrix, its queries and its results are all int32
//! or all int64. A "sorted" flag is a promise that can make a routine faster, and never changes its
//! result. In a query, `rows` and `cols` of equal length are paired up, and a side of length 1 is
//! paired with every element of the other.
//!
//! ```
//! use graphbolt::sparse::Coo;
//! use tch::Tensor;
//!
//! let ids = |values: &[i64]| Tensor::from_slice(values);
//! let matrix = Coo::new((3, 4), &ids(&[2, 0, 2]), &ids(&[1, 3, 0]), None)?.to_csr()?;
//! assert_eq!(matrix.indptr(), &ids(&[0, 1, 1, 3]));
//! assert_eq!(matrix.get_data(&ids(&[2]), &ids(&[0, 1, 2]))?, ids(&[2, 0]));
//! # Ok::<(), graphbolt::Error>(())
//! ```

mod coo;
mod csr;
mod listing;
mod nodeflow;
mod on_gpu;
mod query;
mod rowwise;

use tch::{Kind, Tensor};

pub use coo::Coo;
pub use csr::Csr;
pub use nodeflow::{NodeFlow, SliceFormat, nodeflow_slice};

use crate::primitives::ids::{self, ensure_below};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::tensor::{ArgumentInfo, Array, Shared};
use crate::runtime::torch;

/// Calls `$function::<I>` with the id type of `$kind`.
macro_rules! with_width {
    ($kind:expr, $($function:ident).+($($argument:expr),*)) => {
        match $kind {
            tch::Kind::Int => $($function).+::<i32>($($argument),*),
            _ => $($function).+::<i64>($($argument),*),
        }
    };
}

use with_width;

/// The shape, dtype and device of a matrix of either form.
#[derive(Clone, Copy, Debug)]
struct Frame {
    num_rows: usize,
    num_cols: usize,
    nnz: usize,
    kind: Kind,
    /// The index of the GPU that the matrix is on.
    gpu: Option<i32>,
}

impl Frame {
    /// The dtype is that of `first`, and `entries` has a value for each entry.
    fn new(
        (rows, cols): (i64, i64),
        (name, first): (&str, &Tensor),
        entries: (&str, &Tensor),
    ) -> Result<Self> {
        ensure!(rows >= 0 && cols >= 0, "shape must not be negative, but is ({rows}, {cols})");
        let is_narrow = ArgumentInfo::ids(name, first)?.kind() == Some(Kind::Int);
        let kind = if is_narrow { Kind::Int } else { Kind::Int64 };
        let nnz = ArgumentInfo::vector(entries.0, entries.1)?.len();
        ensure!(
            kind == Kind::Int64 || rows.max(cols).max(nnz as i64) <= i32::MAX.into(),
            "shape ({rows}, {cols}) with {nnz} entries overflows int32; use int64 ids"
        );
        Ok(Self {
            num_rows: rows as usize,
            num_cols: cols as usize,
            nnz,
            kind,
            gpu: gpu_of(first)?,
        })
    }

    fn shape(&self) -> (i64, i64) {
        (self.num_rows as i64, self.num_cols as i64)
    }

    /// A handle on `ids`, which must have the matrix's width unless it is empty.
    fn adopt(&self, name: &str, ids: &Tensor) -> Result<Shared> {
        let array = ArgumentInfo::vector(name, ids)?;
        array.ensure_width(self.kind)?;
        ensure!(
            gpu_of(ids)? == self.gpu,
            "{name} is on {}, but a matrix's tensors and its queries must be on the same device",
            torch::device_name(ids)
        );
        Ok(if array.kind() == Some(self.kind) {
            Shared::of(ids)
        } else {
            ids.f_to_kind(self.kind)?.into()
        })
    }

    fn adopt_entries(&self, name: &str, like: &str, ids: &Tensor) -> Result<Shared> {
        ArgumentInfo::vector(name, ids)?.ensure_len(self.nnz, &format!("in {like}"))?;
        self.adopt(name, ids)
    }

    /// A query's row ids, checked.
    fn rows(&self, rows: &Tensor) -> Result<Shared> {
        self.adopt("rows", rows)
            .and_then(|rows| ensure_below("rows", &rows, self.num_rows, "rows").map(|()| rows))
    }

    fn cols(&self, cols: &Tensor) -> Result<Shared> {
        self.adopt("cols", cols)
            .and_then(|cols| ensure_below("cols", &cols, self.num_cols, "columns").map(|()| cols))
    }

    /// A single row as a query, on the device of `like`.
    fn row(&self, row: i64, like: &Tensor) -> Result<Tensor> {
        let count = self.num_rows;
        ensure!((row as usize) < count, Index, "row {row} is out of range: there are {count} rows");
        ids::range_beside(like, row as usize..row as usize + 1, self.kind)
    }

    /// Checks the range of rows `start..end`, and returns its length.
    fn range(&self, start: i64, end: i64) -> Result<usize> {
        let count = self.num_rows;
        ensure!(
            0 <= start && start <= end && end as usize <= count,
            Index,
            "rows {start} to {end} are out of range: a slice needs 0 <= start <= end <= {count}"
        );
        Ok((end - start) as usize)
    }

    /// The frame of a result with our dtype and device, but another shape and other entries.
    fn resized(&self, num_rows: usize, num_cols: usize, entries: &Tensor) -> Self {
        Self { num_rows, num_cols, nnz: entries.numel(), ..*self }
    }

    /// Checks stored columns.
    fn ensure_columns(&self, name: &str, columns: &Tensor) -> Result<()> {
        ensure_below(name, columns, self.num_cols, "columns").map_err(Error::index_as_invalid)
    }
}

fn gpu_of(tensor: &Tensor) -> Result<Option<i32>> {
    torch::layout_of(tensor).map(|layout| layout.on_gpu.then_some(layout.device_index))
}

fn ensure_data(data: Option<&Tensor>) -> Result<()> {
    let Some(data) = data else { return Ok(()) };
    let least = ids::bounds("data", data)?.map_or(0, |(least, _)| least);
    ensure!(least >= 0, "data holds the id {least}, but ids must not be negative");
    Ok(())
}

fn array_of<'a>(name: &'a str, ids: Option<&'a Tensor>) -> Result<Option<Array<'a>>> {
    ids.map(|ids| Array::vector(name, ids)).transpose()
}
