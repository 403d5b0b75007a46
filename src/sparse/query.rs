//! Queries of rows and cells. A COO matrix answers them by building a CSR of the rows asked for.

use tch::Tensor;

use super::listing::Listing;
use super::rowwise::Entries;
use super::{Coo, Csr, Frame, with_width};
use crate::cpu::rows::{Everything, Picker};
use crate::cpu::sparse::lookup::Lookup;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, TensorId};

impl Frame {
    /// Checked rows and columns, broadcast to one length.
    fn cells(&self, rows: &Tensor, cols: &Tensor) -> Result<(Tensor, Tensor)> {
        let (rows, cols) = (self.rows(rows)?, self.cols(cols)?);
        let (a, b) = (rows.numel(), cols.numel());
        ensure!(
            a == b || a == 1 || b == 1,
            "rows has {a} elements and cols {b}; they must match, or one must have 1"
        );
        let len = [if a == 1 { b } else { a } as i64];
        Ok((rows.f_expand(len, false)?.f_contiguous()?, cols.f_expand(len, false)?.f_contiguous()?))
    }
}

impl Csr {
    /// How many entries each of `rows` has.
    pub fn row_nnz(&self, rows: &Tensor) -> Result<Tensor> {
        let rows = self.frame.rows(rows)?;
        match self.frame.gpu {
            Some(_) => self.row_nnz_on_gpu(&rows),
            None => with_width!(self.frame.kind, self.counts(&rows, &Everything, usize::MAX)),
        }
    }

    /// The columns of one row, in storage order.
    pub fn row_indices(&self, row: i64) -> Result<Tensor> {
        Ok(self.whole_rows(&self.frame.row(row, &self.indptr)?)?.1)
    }

    /// The ids of one row, in storage order.
    pub fn row_data(&self, row: i64) -> Result<Tensor> {
        Ok(self.whole_rows(&self.frame.row(row, &self.indptr)?)?.2)
    }

    /// 1 for each cell that has an entry, and 0 for the others.
    pub fn is_nonzero(&self, rows: &Tensor, cols: &Tensor) -> Result<Tensor> {
        let (rows, cols) = self.frame.cells(rows, cols)?;
        let count = |matrix: &Self, lookup: &dyn Picker| {
            with_width!(self.frame.kind, matrix.counts(&rows, lookup, 1))
        };
        self.look_up(&rows, &cols, count)
    }

    /// The ids of all entries in the cells, in query order and then storage order. An empty cell
    /// adds nothing, so the result need not line up with the query.
    pub fn get_data(&self, rows: &Tensor, cols: &Tensor) -> Result<Tensor> {
        let (rows, cols) = self.frame.cells(rows, cols)?;
        Ok(self.entries_at(&rows, &cols)?.2)
    }

    fn entries_at(&self, rows: &Tensor, cols: &Tensor) -> Result<Entries> {
        self.look_up(rows, cols, |matrix, lookup| matrix.take(rows, lookup))
    }

    /// `(rows, cols, ids)` of the entries that [`Self::get_data`] finds.
    pub fn get_data_and_indices(
        &self,
        rows: &Tensor,
        cols: &Tensor,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let (rows, cols) = self.frame.cells(rows, cols)?;
        let (indptr, cols, ids) = self.entries_at(&rows, &cols)?;
        Ok((repeat_rows(&rows, &indptr)?, cols, ids))
    }

    /// Whether two entries share a cell.
    pub fn has_duplicate(&self) -> Result<bool> {
        if self.sorted { self.to_coo() } else { self.sort()?.to_coo() }?.has_duplicate()
    }

    fn counts<I: TensorId>(
        &self,
        rows: &Tensor,
        picker: &dyn Picker,
        limit: usize,
    ) -> Result<Tensor> {
        self.plan(rows, picker, |plan| plan.counts::<I>(limit)?.into_tensor())
    }

    /// Calls `then` with this matrix, or a sorted copy of it, and a picker that finds the cells in
    /// it.
    fn look_up<T>(
        &self,
        rows: &Tensor,
        cols: &Tensor,
        then: impl FnOnce(&Self, &dyn Picker) -> Result<T>,
    ) -> Result<T> {
        // Scanning long rows for many queries would cost entries times queries, so sort first.
        if !self.sorted {
            let scanned = self.plan(rows, &Everything, |plan| Ok(plan.total()))?;
            if scanned > 64 * rows.numel() + 32 * self.frame.nnz {
                return self.sort()?.look_up(rows, cols, then);
            }
        }
        let (indices, columns) =
            (Array::vector("indices", &self.indices)?, Array::vector("cols", cols)?);
        let sorted = self.sorted;
        match self.frame.kind {
            tch::Kind::Int => then(
                self,
                &Lookup::<i32> { indices: indices.ids_as()?, sorted, columns: columns.ids_as()? },
            ),
            _ => then(
                self,
                &Lookup::<i64> { indices: indices.ids_as()?, sorted, columns: columns.ids_as()? },
            ),
        }
    }
}

/// `rows[i]` once for each entry that `indptr` gives to `i`.
pub(super) fn repeat_rows(rows: &Tensor, indptr: &Tensor) -> Result<Tensor> {
    index_select(rows, &crate::primitives::ids::expand(indptr, tch::Kind::Int64)?)
}

impl Coo {
    /// The CSR of the distinct `rows`, and `rows` in its numbering.
    pub(super) fn index(&self, rows: &Tensor) -> Result<(Csr, Tensor)> {
        let rows = Listing::new(&*self.frame.rows(rows)?)?;
        self.ensure_structure()?;
        Ok((self.restrict(&rows)?, rows.labels()?))
    }

    /// How many entries each of `rows` has.
    pub fn row_nnz(&self, rows: &Tensor) -> Result<Tensor> {
        let (csr, rows) = self.index(rows)?;
        csr.row_nnz(&rows)
    }

    /// The `(ids, columns)` of one row, in storage order.
    pub fn row_data_and_indices(&self, row: i64) -> Result<(Tensor, Tensor)> {
        let (csr, _) = self.index(&self.frame.row(row, &self.row)?)?;
        Ok((csr.row_data(0)?, csr.indices.shallow_clone()))
    }

    /// See [`Csr::is_nonzero`].
    pub fn is_nonzero(&self, rows: &Tensor, cols: &Tensor) -> Result<Tensor> {
        let (rows, cols) = self.frame.cells(rows, cols)?;
        let (csr, rows) = self.index(&rows)?;
        csr.is_nonzero(&rows, &cols)
    }

    /// See [`Csr::get_data`].
    pub fn get_data(&self, rows: &Tensor, cols: &Tensor) -> Result<Tensor> {
        Ok(self.get_data_and_indices(rows, cols)?.2)
    }

    /// See [`Csr::get_data_and_indices`].
    pub fn get_data_and_indices(
        &self,
        rows: &Tensor,
        cols: &Tensor,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let (rows, cols) = self.frame.cells(rows, cols)?;
        let (csr, labels) = self.index(&rows)?;
        let (indptr, cols, ids) = csr.entries_at(&labels, &cols)?;
        Ok((repeat_rows(&rows, &indptr)?, cols, ids))
    }

    /// Whether two entries share a cell.
    pub fn has_duplicate(&self) -> Result<bool> {
        Ok(self.coalesce()?.0.nnz() < self.nnz())
    }
}
