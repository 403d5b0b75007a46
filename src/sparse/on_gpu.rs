//! The GPU paths of the sparse routines. A routine that has none fails when it tries to read a GPU
//! tensor on the CPU.

use tch::Tensor;

use super::rowwise::Entries;
use super::{Coo, Csr};
use crate::cuda::rows::{Listed, Selection};
use crate::cuda::{self, Gpu, on_host};
use crate::primitives::ids;
use crate::primitives::select::ensure_rows_exist;
use crate::primitives::weights::Weights;
use crate::runtime::error::Result;
use crate::runtime::rng::Key;
use crate::runtime::tensor::{ArgumentInfo, Shared};

impl Coo {
    pub(super) fn group_on_gpu(&self) -> Result<Csr> {
        let (indptr, order) = ids::group(&self.row, self.frame.num_rows)?;
        let (indptr, Coo { col, data, .. }) =
            (indptr.f_to_kind(self.frame.kind)?.into(), self.select(&order)?);
        Ok(Csr { frame: self.frame, indptr, indices: col, data, sorted: self.col_sorted })
    }
}

impl Csr {
    fn on_host(&self) -> Result<Self> {
        let copy = |ids: &Tensor| on_host(ids).map(Shared::from);
        Ok(Self {
            frame: super::Frame { gpu: None, ..self.frame },
            indptr: copy(&self.indptr)?,
            indices: copy(&self.indices)?,
            data: self.data().map(copy).transpose()?,
            sorted: self.sorted,
        })
    }

    pub(super) fn ensure_sorted_on_gpu(&self) -> Result<()> {
        let step = |ids: &Tensor| ids.f_slice(0, 1, None, 1)?.f_sub(&ids.f_slice(0, 0, -1, 1)?);
        let is_same_row = step(&ids::expand(&self.indptr, self.frame.kind)?)?.f_eq(0)?;
        let falls = step(&self.indices)?.f_lt(0)?.f_logical_and(&is_same_row)?.f_any()?;
        if falls.f_int64_value(&[])? != 0 {
            self.on_host()?.validated()?;
        }
        Ok(())
    }

    pub(super) fn selection(&self) -> Selection<'_> {
        Selection { edge_ids: self.data(), ..Selection::everything(&self.indptr, &self.indices) }
    }

    fn on_gpu<T>(&self, rows: &Tensor, work: impl FnOnce(&Gpu) -> Result<T>) -> Result<T> {
        let entries = self.indices.numel();
        self.data().map_or(Ok(()), |ids| {
            ArgumentInfo::vector("data", ids)?.ensure_len(entries, "entries")
        })?;
        Gpu::run(("rows", rows), &[], work, || {
            ensure_rows_exist((&self.indptr, entries), ("rows", rows))
        })
    }

    pub(super) fn row_nnz_on_gpu(&self, rows: &Tensor) -> Result<Tensor> {
        let counts =
            self.on_gpu(rows, |gpu| self.selection().plan(gpu, Listed::new(rows))?.counts())?;
        Ok(counts.f_to_kind(self.frame.kind)?)
    }

    pub(super) fn take_on_gpu(&self, rows: &Tensor, selection: Selection<'_>) -> Result<Entries> {
        let kinds = (self.frame.kind, Some(self.frame.kind));
        let taken = self.on_gpu(rows, |gpu| selection.take(gpu, Listed::new(rows), kinds))?;
        self.frame.ensure_columns("the result's indices", &taken.indices)?;
        Ok(taken.into_tensors())
    }

    pub(super) fn sample_on_gpu(
        &self,
        rows: &Tensor,
        fanouts: &[usize],
        prob: Option<&Tensor>,
        replace: bool,
        key: Key,
    ) -> Result<Entries> {
        let Some(prob) = prob else {
            return self.take_on_gpu(rows, Selection { fanouts, replace, key, ..self.selection() });
        };
        cuda::ensure_same_device(("the matrix", &self.indptr), ("prob", prob))?;
        let none = rows.f_narrow(0, 0, 0)?;
        let (unique, labels, _) =
            crate::primitives::compact::unique_and_compact(rows, &none, &none)?;
        let (matrix, weights) = self.weighted_rows(&unique, prob)?;
        Weights::check("prob", &weights, matrix.frame.nnz)?;
        if !Weights::are_valid_on_gpu(&weights)? {
            self.on_host()?.sample_rows(
                &on_host(rows)?,
                0,
                Some(&on_host(prob)?),
                false,
                Some(0),
            )?;
        }
        let weights = Some(&weights);
        matrix.take_on_gpu(
            &labels,
            Selection { fanouts, replace, key, weights, ..matrix.selection() },
        )
    }
}
