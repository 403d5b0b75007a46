//! The CSR form: construction, conversions and slices.

use tch::Tensor;

use super::listing::Listing;
use super::{Coo, Frame, array_of, ensure_data, with_width};
use crate::cpu::csr::{self, Span};
use crate::cpu::rows::{Everything, Picker, Plan};
use crate::cpu::sparse::sort::sort_rows;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::id::{tabulate, with_ids};
use crate::runtime::parallel;
use crate::runtime::tensor::{ArgumentInfo, Array, Shared, TensorId};

/// A matrix whose row `r` has the entries `indptr[r]..indptr[r + 1]`. A clone shares the tensors.
///
/// ```
/// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let matrix = graphbolt::sparse::Csr::new((2, 4), &ids(&[0, 2, 3]), &ids(&[3, 1, 0]), None)?;
/// assert_eq!(matrix.sort()?.data(), Some(&ids(&[1, 0, 2])));
/// assert_eq!(matrix.transpose()?.indptr(), &ids(&[0, 1, 2, 2, 3]));
/// assert_eq!(matrix.slice_rows(&ids(&[1, 1]))?.indices(), &ids(&[0, 0]));
/// assert_eq!(matrix.is_nonzero(&ids(&[0]), &ids(&[0, 1]))?, ids(&[0, 1]));
/// assert_eq!(matrix.topk(&ids(&[0]), 1, &ids(&[5, 9, 7]), false)?.col(), &ids(&[1]));
/// assert_eq!(matrix.sample_rows(&ids(&[1]), 2, None, true, None)?.col(), &ids(&[0, 0]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Csr {
    pub(super) frame: Frame,
    pub(super) indptr: Shared,
    pub(super) indices: Shared,
    pub(super) data: Option<Shared>,
    pub(super) sorted: bool,
}

impl Csr {
    /// Wraps the tensors with no copy, and checks them in full. `indices` holds the columns.
    pub fn new(
        shape: (i64, i64),
        indptr: &Tensor,
        indices: &Tensor,
        data: Option<&Tensor>,
    ) -> Result<Self> {
        Self::wrap(shape, indptr, indices, data, false)?.validated()
    }

    /// Sets the flag that columns never decrease within a row, after checking it.
    pub fn with_sorted(self) -> Result<Self> {
        Self { sorted: true, ..self }.validated()
    }

    /// Checks only dtypes and lengths. Every routine checks what it reads, but trusts the flag.
    pub(crate) fn wrap(
        shape: (i64, i64),
        indptr: &Tensor,
        indices: &Tensor,
        data: Option<&Tensor>,
        sorted: bool,
    ) -> Result<Self> {
        let frame = Frame::new(shape, ("indptr", indptr), ("indices", indices))?;
        ArgumentInfo::vector("indptr", indptr)?
            .ensure_len(frame.num_rows + 1, "offsets in a matrix of this shape")?;
        let data = data.map(|data| frame.adopt_entries("data", "indices", data)).transpose()?;
        Ok(Self {
            frame,
            indptr: frame.adopt("indptr", indptr)?,
            indices: frame.adopt("indices", indices)?,
            data,
            sorted,
        })
    }

    pub(crate) fn validated(self) -> Result<Self> {
        self.ensure_structure()?;
        ensure_data(self.data())?;
        if self.sorted && self.frame.gpu.is_some() {
            self.ensure_sorted_on_gpu()?;
        } else if self.sorted {
            let (indptr, indices) =
                (Array::vector("indptr", &self.indptr)?, Array::vector("indices", &self.indices)?);
            let (indptr, indices) = (indptr.ids()?, indices.ids()?);
            let mut pace = parallel::Pace::default();
            with_ids!(|indptr, indices| for row in 0..self.frame.num_rows {
                let columns = &indices[Span::of(indptr, row, indices.len())?.range()];
                pace.advance(columns.len() + 1)?;
                ensure!(
                    columns.is_sorted(),
                    "sorted is set, but the columns of row {row} decrease"
                );
            });
        }
        Ok(self)
    }

    /// The ids of a slice's entries, which a slice always stores.
    pub(super) fn slice_ids(&self) -> Result<&Tensor> {
        self.data().ok_or_else(|| error!("a slice has no ids"))
    }

    /// Checks the whole structure, for the routines that read all of it.
    fn ensure_structure(&self) -> Result<()> {
        let indptr = ArgumentInfo::ids("indptr", &self.indptr)?;
        indptr.ensure_len(self.frame.num_rows + 1, "offsets in a matrix of this shape")?;
        let entries = ArgumentInfo::vector("indices", &self.indices)?.len();
        ids::ensure_offsets(&self.indptr, entries)?;
        self.data().map_or(Ok(()), |data| {
            ArgumentInfo::vector("data", data)?.ensure_len(entries, "entries")
        })?;
        self.frame.ensure_columns("indices", &self.indices)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (i64, i64) {
        self.frame.shape()
    }

    /// The number of entries.
    pub fn nnz(&self) -> i64 {
        self.frame.nnz as i64
    }

    /// Where each row starts, and where the last one ends.
    pub fn indptr(&self) -> &Tensor {
        &self.indptr
    }

    /// Each entry's column.
    pub fn indices(&self) -> &Tensor {
        &self.indices
    }

    /// Each entry's id, unless it is its position.
    pub fn data(&self) -> Option<&Tensor> {
        self.data.as_deref()
    }

    /// Whether columns are known never to decrease within a row.
    pub fn is_sorted(&self) -> bool {
        self.sorted
    }

    /// The entries in storage order.
    pub fn to_coo(&self) -> Result<Coo> {
        self.ensure_structure()?;
        let row = ids::expand(&self.indptr, self.frame.kind)?.into();
        let (col, data) = (self.indices.clone(), self.data.clone());
        Ok(Coo { frame: self.frame, row, col, data, row_sorted: true, col_sorted: self.sorted })
    }

    /// The entry with id `i` at position `i`. The ids must be a permutation of the positions.
    pub fn to_coo_by_id(&self) -> Result<Coo> {
        let mut coo = Coo { data: None, row_sorted: false, col_sorted: false, ..self.to_coo()? };
        if let Some(data) = self.data() {
            let positions = ids::invert("data", data).map_err(Error::index_as_invalid)?;
            (coo.row, coo.col) = (
                index_select(&coo.row, &positions)?.into(),
                index_select(&coo.col, &positions)?.into(),
            );
        }
        Ok(coo)
    }

    /// The transpose. It is sorted: each new row is in order of old row, and then of old position.
    pub fn transpose(&self) -> Result<Self> {
        Ok(Self { sorted: true, ..self.to_coo()?.transpose().group()? })
    }

    /// Each row stably sorted by column, in new tensors. Ids move with their entries.
    pub fn sort(&self) -> Result<Self> {
        if self.frame.gpu.is_some() {
            let Coo { col, data, .. } = self.to_coo()?.sort(true)?;
            return Ok(Self { indices: col, data, sorted: true, ..self.clone() });
        }
        self.ensure_structure()?;
        with_width!(self.frame.kind, self.sort_valid())
    }

    /// Replaces this matrix with [`Self::sort`]. The tensors that it shared are left as they were.
    pub fn sort_(&mut self) -> Result<()> {
        *self = self.sort()?;
        Ok(())
    }

    pub(super) fn sort_valid<I: TensorId>(&self) -> Result<Self> {
        let (indptr, indices) =
            (Array::vector("indptr", &self.indptr)?, Array::vector("indices", &self.indices)?);
        let data = array_of("data", self.data())?;
        let ids = data.as_ref().map(Array::ids_as::<I>).transpose()?;
        let (indices, data) =
            sort_rows(indptr.ids_as()?, indices.ids_as()?, ids, self.frame.num_cols)?;
        let (indices, data) = (indices.into_tensor()?.into(), Some(data.into_tensor()?.into()));
        Ok(Self { frame: self.frame, indptr: self.indptr.clone(), indices, data, sorted: true })
    }

    /// The rows `start..end`, renumbered from 0. Its columns and ids may be views of ours.
    pub fn slice_row_range(&self, start: i64, end: i64) -> Result<Self> {
        let rows = self.frame.range(start, end)?;
        if self.frame.gpu.is_some() {
            let range = start as usize..end as usize;
            return self.slice_rows(&ids::range_beside(&self.indptr, range, self.frame.kind)?);
        }
        let (indptr, span) = with_width!(self.frame.kind, self.rebased(start, rows))?;
        let (first, len) = (span.start as i64, span.len() as i64);
        let indices = self.indices.f_narrow(0, first, len)?;
        self.frame.ensure_columns("the slice's indices", &indices)?;
        let data = match self.data() {
            Some(data) => data.f_narrow(0, first, len)?,
            None => ids::range_beside(&indices, span.range(), self.frame.kind)?,
        };
        Ok(self.with_rows((indptr, indices, data), self.sorted))
    }

    /// The offsets of `rows` rows from `start` on, shifted to begin at 0, and the entries that they
    /// span.
    fn rebased<I: TensorId>(&self, start: i64, rows: usize) -> Result<(Tensor, Span)> {
        let offsets = self.indptr.f_narrow(0, start, rows as i64 + 1)?;
        let array = Array::vector("indptr", &offsets)?;
        let offsets = array.ids_as::<I>()?;
        csr::total(offsets).map_err(|error| error.within(format!("counting from row {start}")))?;
        let span = Span::of(&[offsets[0], offsets[rows]], 0, self.frame.nnz)
            .map_err(|error| error.within(format!("taking the rows from {start} as one")))?;
        Ok((
            tabulate(rows + 1, |at| I::of(offsets[at].index().wrapping_sub(span.start)))?
                .into_tensor()?,
            span,
        ))
    }

    /// A matrix whose row `i` is our row `rows[i]`, in any order and with repeats.
    pub fn slice_rows(&self, rows: &Tensor) -> Result<Self> {
        Ok(self.with_rows(self.whole_rows(&*self.frame.rows(rows)?)?, self.sorted))
    }

    /// `(indptr, columns, ids)` of `rows`.
    pub(super) fn whole_rows(&self, rows: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
        match self.frame.gpu {
            Some(_) => self.take_on_gpu(rows, self.selection()),
            None => self.take(rows, &Everything),
        }
    }

    /// A matrix whose cell `(i, j)` has the entries of our `(rows[i], cols[j])`, in our order.
    pub fn slice_matrix(&self, rows: &Tensor, cols: &Tensor) -> Result<Self> {
        // A row that is listed many times is filtered once, and repeated afterwards.
        let (rows, cols) = (Listing::new(&*self.frame.rows(rows)?)?, self.frame.cols(cols)?);
        let sliced = self.slice_rows(&rows.unique()?)?;
        let (indices, positions) = Listing::new(&cols)?.renumber(&sliced.indices)?;
        let indptr = with_width!(self.frame.kind, sliced.offsets_among(&positions))?;
        let data = index_select(sliced.slice_ids()?, &positions)?;
        let mut matrix = self.with_rows((indptr, indices, data), false);
        matrix.frame.num_cols = cols.numel();
        if rows.has_repeats() { matrix.slice_rows(&rows.labels()?) } else { Ok(matrix) }
    }

    /// The offsets of the matrix that keeps only the entries at `positions`, which ascend.
    fn offsets_among<I: TensorId>(&self, positions: &Tensor) -> Result<Tensor> {
        let (indptr, positions) =
            (Array::vector("indptr", &self.indptr)?, Array::vector("positions", positions)?);
        let (indptr, positions) = (indptr.ids_as::<I>()?, positions.ids_as::<I>()?);
        let start = |row: usize| I::of(positions.partition_point(|&at| at < indptr[row]));
        tabulate(indptr.len(), start)?.into_tensor()
    }

    pub(super) fn with_rows(
        &self,
        (indptr, indices, data): (Tensor, Tensor, Tensor),
        sorted: bool,
    ) -> Self {
        let frame = self.frame.resized(indptr.numel() - 1, self.frame.num_cols, &indices);
        Self {
            frame,
            indptr: indptr.into(),
            indices: indices.into(),
            data: Some(data.into()),
            sorted,
        }
    }

    /// Locates `rows`, counts what `picker` takes from each, and passes the plan to `then`.
    pub(super) fn plan<T>(
        &self,
        rows: &Tensor,
        picker: &dyn Picker,
        then: impl FnOnce(Plan<'_>) -> Result<T>,
    ) -> Result<T> {
        let (indptr, rows) = (Array::vector("indptr", &self.indptr)?, Array::vector("rows", rows)?);
        let entries = Array::strided("indices", &self.indices)?.len();
        then(Plan::new((indptr.ids()?, entries), ("rows", rows.ids()?), picker)?)
    }

    /// `(indptr, columns, ids)` of what `picker` takes from each of `rows`.
    pub(super) fn take(
        &self,
        rows: &Tensor,
        picker: &dyn Picker,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let taken =
            self.plan(rows, picker, |plan| with_width!(self.frame.kind, self.fill(&plan)))?;
        self.frame.ensure_columns("the result's indices", &taken.1)?;
        Ok(taken)
    }

    fn fill<I: TensorId>(&self, plan: &Plan<'_>) -> Result<(Tensor, Tensor, Tensor)> {
        let (indices, data) =
            (Array::vector("indices", &self.indices)?, array_of("data", self.data())?);
        data.iter().try_for_each(|data| data.ensure_len(indices.len(), "entries"))?;
        let ids = data.as_ref().map(Array::ids_as).transpose()?;
        plan.fill::<I, I>(Some(indices.ids_as()?), ids)?.into_tensors()
    }
}
