//! The COO form: construction, conversions and slices.

use tch::Tensor;

use super::listing::Listing;
use super::{Csr, Frame, array_of, ensure_below, ensure_data, with_width};
use crate::cpu::group::{Grouped, group_by_row};
use crate::cpu::sparse::positions;
use crate::cuda;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, ErrorKind, Result, ensure, error};
use crate::runtime::id::{tabulate, with_ids};
use crate::runtime::tensor::{ArgumentInfo, Array, Shared, TensorId};

/// A matrix whose entry `p` is at `(row[p], col[p])`. A clone shares the tensors.
///
/// ```
/// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let matrix = graphbolt::sparse::Coo::new((3, 4), &ids(&[2, 0, 2]), &ids(&[1, 3, 1]), None)?;
/// assert_eq!(matrix.sort(true)?.data(), Some(&ids(&[1, 0, 2])));
/// assert_eq!(matrix.coalesce()?.1, ids(&[1, 2]));
/// assert_eq!(matrix.slice_matrix(&ids(&[2, 0]), &ids(&[3]))?.row(), &ids(&[1]));
/// assert_eq!(matrix.get_data(&ids(&[2]), &ids(&[1]))?, ids(&[0, 2]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Coo {
    pub(super) frame: Frame,
    pub(super) row: Shared,
    pub(super) col: Shared,
    pub(super) data: Option<Shared>,
    pub(super) row_sorted: bool,
    pub(super) col_sorted: bool,
}

impl Coo {
    /// Wraps the tensors with no copy, and checks them in full.
    pub fn new(
        shape: (i64, i64),
        row: &Tensor,
        col: &Tensor,
        data: Option<&Tensor>,
    ) -> Result<Self> {
        Self::wrap(shape, row, col, data, (false, false))?.validated()
    }

    /// Sets the two flags, after checking those that are true.
    pub fn with_sorted(self, row_sorted: bool, col_sorted: bool) -> Result<Self> {
        Self { row_sorted, col_sorted, ..self }.validated()
    }

    /// Checks only dtypes and lengths. Every routine checks what it reads, but trusts the flags.
    pub(crate) fn wrap(
        shape: (i64, i64),
        row: &Tensor,
        col: &Tensor,
        data: Option<&Tensor>,
        (row_sorted, col_sorted): (bool, bool),
    ) -> Result<Self> {
        let frame = Frame::new(shape, ("row", row), ("row", row))?;
        let (row, col) = (frame.adopt("row", row)?, frame.adopt_entries("col", "row", col)?);
        let data = data.map(|data| frame.adopt_entries("data", "row", data)).transpose()?;
        Ok(Self { frame, row, col, data, row_sorted, col_sorted })
    }

    pub(crate) fn validated(self) -> Result<Self> {
        self.ensure_structure()?;
        ensure_data(self.data())?;
        ensure!(
            !self.row_sorted || ascends(&self.row, false)?,
            "row_sorted is set, but row decreases"
        );
        if self.col_sorted {
            let rows = match self.frame.gpu {
                Some(_) => self.group()?,
                None => self.restrict(&Listing::new(&self.row)?)?,
            };
            rows.with_sorted().map_err(|error| match error.kind() {
                ErrorKind::Invalid => {
                    error!("col_sorted is set, but the columns of a row decrease")
                }
                _ => error,
            })?;
        }
        Ok(self)
    }

    pub(super) fn ensure_structure(&self) -> Result<()> {
        for (name, ids) in
            [("row", Some(self.row())), ("col", Some(self.col())), ("data", self.data())]
        {
            ids.map_or(Ok(()), |ids| {
                ArgumentInfo::vector(name, ids)?.ensure_len(self.frame.nnz, "entries")
            })?;
        }
        ensure_below("row", &self.row, self.frame.num_rows, "rows")
            .map_err(Error::index_as_invalid)?;
        self.frame.ensure_columns("col", &self.col)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (i64, i64) {
        self.frame.shape()
    }

    /// The number of entries.
    pub fn nnz(&self) -> i64 {
        self.frame.nnz as i64
    }

    /// Each entry's row.
    pub fn row(&self) -> &Tensor {
        &self.row
    }

    /// Each entry's column.
    pub fn col(&self) -> &Tensor {
        &self.col
    }

    /// Each entry's id, unless it is its position.
    pub fn data(&self) -> Option<&Tensor> {
        self.data.as_deref()
    }

    /// Whether `row` is known never to decrease.
    pub fn is_row_sorted(&self) -> bool {
        self.row_sorted
    }

    /// Whether the columns of each row's entries are known never to decrease, in storage order.
    pub fn is_col_sorted(&self) -> bool {
        self.col_sorted
    }

    /// Swaps rows and columns, with no copy.
    pub fn transpose(&self) -> Self {
        let frame =
            Frame { num_rows: self.frame.num_cols, num_cols: self.frame.num_rows, ..self.frame };
        let (row, col, data) = (self.col.clone(), self.row.clone(), self.data.clone());
        Self { frame, row, col, data, row_sorted: false, col_sorted: false }
    }

    /// Groups the entries by row, in storage order. It neither sorts columns nor merges entries.
    pub fn to_csr(&self) -> Result<Csr> {
        self.ensure_structure()?;
        self.group()
    }

    /// [`Self::to_csr`] of a valid matrix.
    pub(super) fn group(&self) -> Result<Csr> {
        if self.frame.gpu.is_some() {
            return self.group_on_gpu();
        }
        with_width!(self.frame.kind, self.group_as())
    }

    fn group_as<I: TensorId>(&self) -> Result<Csr> {
        let (row, col) = (Array::vector("row", &self.row)?, Array::vector("col", &self.col)?);
        let data = array_of("data", self.data())?;
        let (col, ids) = (col.ids_as::<I>()?, data.as_ref().map(Array::ids_as::<I>).transpose()?);
        let entry = |at| (col[at], ids.map_or(I::of(at), |ids| ids[at]));
        let Grouped::<I, _, _> { indptr, first, second } =
            group_by_row(("row", row.ids_as::<I>()?), (self.frame.num_rows, "rows"), entry)?;
        let (indptr, indices) = (indptr.into_tensor()?.into(), first.into_tensor()?.into());
        let data = Some(second.into_tensor()?.into());
        Ok(Csr { frame: self.frame, indptr, indices, data, sorted: self.col_sorted })
    }

    /// A CSR matrix with one row for each distinct id in `rows`. Its cost does not depend on our
    /// shape.
    pub(super) fn restrict(&self, rows: &Listing) -> Result<Csr> {
        let (labels, positions) = rows.find(&self.row)?;
        let mut kept = self.select(&positions)?;
        (kept.row, kept.frame.num_rows) = (labels.into(), rows.distinct());
        kept.group()
    }

    /// The entries at `positions`, with the same shape and flags.
    pub(super) fn select(&self, positions: &Tensor) -> Result<Self> {
        let pick = |ids: &Tensor| index_select(ids, positions).map(Shared::from);
        Ok(Self {
            frame: self.frame.resized(self.frame.num_rows, self.frame.num_cols, positions),
            row: pick(&self.row)?,
            col: pick(&self.col)?,
            data: Some(
                self.data()
                    .map_or_else(|| Ok(positions.f_to_kind(self.frame.kind)?.into()), pick)?,
            ),
            ..*self
        })
    }

    /// Stably sorted by row, or by row and column. `data` holds each entry's id.
    pub fn sort(&self, sort_column: bool) -> Result<Self> {
        self.ensure_structure()?;
        // Counting needs memory for every row, so a matrix of mostly empty rows is sorted instead.
        let sorted = if self.frame.gpu.is_some() || self.frame.num_rows / 4 > self.frame.nnz {
            let by =
                |matrix: &Self, key: &Tensor, count| matrix.select(&ids::stable_order(key, count)?);
            let matrix =
                if sort_column { by(self, &self.col, self.frame.num_cols)? } else { self.clone() };
            by(&matrix, &matrix.row, self.frame.num_rows)?
        } else {
            let csr = self.group()?;
            let csr = if sort_column && !csr.sorted {
                with_width!(self.frame.kind, csr.sort_valid())?
            } else {
                csr
            };
            csr.to_coo()?
        };
        Ok(Self { row_sorted: true, col_sorted: sort_column, ..sorted })
    }

    /// Merges the entries of each cell. Returns a sorted matrix with no `data`, and the number of
    /// entries that were merged into each of its own.
    pub fn coalesce(&self) -> Result<(Self, Tensor)> {
        let sorted = match self.row_sorted && self.col_sorted {
            true => self.ensure_structure().map(|()| self.clone())?,
            false => self.sort(true)?,
        };
        let (firsts, counts) = match self.frame.gpu {
            Some(_) => ids::runs(&sorted.row, &sorted.col)?,
            None => with_width!(self.frame.kind, sorted.runs())?,
        };
        let counts = counts.f_to_kind(self.frame.kind)?;
        let merged = Self { data: None, ..sorted }.select(&firsts)?;
        Ok((Self { data: None, ..merged }, counts))
    }

    /// Where each run of entries in one cell starts, and its length.
    fn runs<I: TensorId>(&self) -> Result<(Tensor, Tensor)> {
        let (row, col) = (Array::vector("row", &self.row)?, Array::vector("col", &self.col)?);
        let (row, col) = (row.ids_as::<I>()?, col.ids_as::<I>()?);
        let firsts = positions::<I>(row.len(), |at| {
            at == 0 || (row[at] != row[at - 1]) | (col[at] != col[at - 1])
        })?;
        let starts = &firsts[..];
        let end = |run: usize| starts.get(run + 1).map_or(row.len(), |next| next.index());
        let counts = tabulate(starts.len(), |run| I::of(end(run) - starts[run].index()))?;
        Ok((firsts.into_tensor()?, counts.into_tensor()?))
    }

    /// The entries of the rows `start..end` in storage order, with `start` taken off their rows.
    pub fn slice_row_range(&self, start: i64, end: i64) -> Result<Self> {
        let count = self.frame.range(start, end)?;
        self.ensure_structure()?;
        let row = Array::vector("row", &self.row)?;
        let row = row.ids()?;
        let kept = positions::<i64>(row.len(), |at| (start..end).contains(&row.get(at)))?;
        let mut sliced = self.select(&kept.into_tensor()?)?;
        (sliced.row, sliced.frame.num_rows) = (ids::shifted(&sliced.row, -start)?.into(), count);
        Ok(sliced)
    }

    /// The entries of the listed rows in storage order, renumbered to their places in `rows`. An
    /// entry of a row that is listed twice comes twice.
    pub fn slice_rows(&self, rows: &Tensor) -> Result<Self> {
        let rows = self.frame.rows(rows)?;
        self.ensure_structure()?;
        let (row, positions) = Listing::new(&rows)?.renumber(&self.row)?;
        let row_sorted = self.row_sorted && ascends(&rows, true)?;
        let mut sliced = Self { row: row.into(), row_sorted, ..self.select(&positions)? };
        sliced.frame.num_rows = rows.numel();
        Ok(sliced)
    }

    /// As [`Self::slice_rows`], on both axes.
    pub fn slice_matrix(&self, rows: &Tensor, cols: &Tensor) -> Result<Self> {
        let cols = self.frame.cols(cols)?;
        self.ensure_structure()?;
        // Drop the unlisted columns first, or a row that is listed many times would repeat them
        // too.
        let by_rows = self.select(&Listing::new(&cols)?.find(&self.col)?.1)?.slice_rows(rows)?;
        let sliced = by_rows.transpose().slice_rows(&cols)?.transpose();
        Ok(Self {
            row_sorted: by_rows.row_sorted,
            col_sorted: self.col_sorted && ascends(&cols, true)?,
            ..sliced
        })
    }
}

fn ascends(ids: &Tensor, strictly: bool) -> Result<bool> {
    if cuda::is_cuda(ids) {
        let (earlier, later) = (ids.f_slice(0, 0, -1, 1)?, ids.f_slice(0, 1, None, 1)?);
        let climbs =
            if strictly { earlier.f_lt_tensor(&later)? } else { earlier.f_le_tensor(&later)? };
        return Ok(climbs.f_all()?.f_int64_value(&[])? != 0);
    }
    let array = Array::vector("ids", ids)?;
    let ids = array.ids()?;
    Ok(with_ids!(|ids| ids.is_sorted_by(|a, b| a < b || (a == b && !strictly))))
}
