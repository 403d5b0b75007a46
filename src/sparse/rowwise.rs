//! Taking some entries from each listed row: at random, or the best.

use tch::Tensor;

use super::listing::Listing;
use super::query::repeat_rows;
use super::{Coo, Csr, Frame, array_of, ensure_below};
use crate::cpu::rows::Everything;
use crate::cpu::sample::{ALL, HubWeights, Sampler, ensure_weights};
use crate::cpu::sparse::topk::TopK;
use crate::primitives::select::index_select;
use crate::primitives::weights::Weights;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::with_ids;
use crate::runtime::random;
use crate::runtime::tensor::{Array, vector_len};

/// `(indptr, columns, ids)`.
pub(super) type Entries = (Tensor, Tensor, Tensor);

fn parse_count(name: &str, count: i64) -> Result<usize> {
    ensure!(count >= -1, "{name} must be 0 or more, or -1 for all entries, not {count}");
    Ok(if count == -1 { ALL } else { count as usize })
}

impl Frame {
    /// A matrix of our shape with what was taken from each of `rows`.
    fn coo(&self, rows: &Tensor, (indptr, col, data): Entries) -> Result<Coo> {
        let (frame, row) =
            (self.resized(self.num_rows, self.num_cols, &col), repeat_rows(rows, &indptr)?.into());
        Ok(Coo {
            frame,
            row,
            col: col.into(),
            data: Some(data.into()),
            row_sorted: false,
            col_sorted: false,
        })
    }
}

impl Csr {
    /// `num_samples` entries of each of `rows`, or all for -1, as a matrix of our shape.
    ///
    /// `prob` has a weight for each id, and an entry of weight 0 is never taken. An empty `prob` is
    /// the same as none. `seed` fixes the result, whatever [`set_seed`](crate::set_seed) and
    /// torch's generator say.
    pub fn sample_rows(
        &self,
        rows: &Tensor,
        num_samples: i64,
        prob: Option<&Tensor>,
        replace: bool,
        seed: Option<u64>,
    ) -> Result<Coo> {
        let rows = self.frame.rows(rows)?;
        self.frame.coo(&rows, self.sample(&rows, num_samples, prob, replace, seed)?)
    }

    /// The `k` entries of greatest `weight` in each of `rows`, or of least, best first, as a matrix
    /// of our shape. `weight` has a value for each id. A tie goes to the earlier entry.
    pub fn topk(&self, rows: &Tensor, k: i64, weight: &Tensor, ascending: bool) -> Result<Coo> {
        let rows = self.frame.rows(rows)?;
        self.frame.coo(&rows, self.best(&rows, k, weight, ascending)?)
    }

    fn sample(
        &self,
        rows: &Tensor,
        count: i64,
        prob: Option<&Tensor>,
        replace: bool,
        seed: Option<u64>,
    ) -> Result<Entries> {
        let fanouts = &[parse_count("num_samples", count)?];
        let given = prob.map(|prob| vector_len("prob", prob)).transpose()?.unwrap_or(0);
        let prob = prob.filter(|_| given > 0);
        if self.frame.gpu.is_some() {
            return self.sample_on_gpu(rows, fanouts, prob, replace, random::next_key(seed));
        }
        let draw = |matrix: &Self, rows: &Tensor, weights, hubs: Option<&HubWeights>| {
            let indices = Array::vector("indices", &matrix.indices)?;
            let uniform = Sampler::uniform(indices.ids()?, fanouts, random::next_key(seed));
            matrix.take(rows, &Sampler { replace, weights, hubs, ..uniform })
        };
        let Some(prob) = prob else { return draw(self, rows, None, None) };

        let rows = Listing::new(rows)?;
        let (matrix, weights) = self.weighted_rows(&rows.unique()?, prob)?;
        let ids = matrix.slice_ids()?;
        let (weights, ids) =
            (Weights::new("prob", &weights, matrix.frame.nnz)?, Array::vector("data", ids)?);
        let (weights, ids) = (weights.column()?, ids.ids()?);
        ensure_weights(&weights, ids.len(), &|at| ids.get(at))
            .map_err(|error| error.within("prob"))?;
        let indptr = Array::vector("indptr", &matrix.indptr)?;
        let indptr = indptr.ids()?;
        let hubs = rows
            .has_repeats()
            .then(|| with_ids!(|indptr| HubWeights::new(indptr, ids.len(), &weights)));
        draw(&matrix, &rows.labels()?, Some(weights), hubs.transpose()?.as_ref())
    }

    /// The slice of some distinct rows, with its weights by position, as kernels read them.
    pub(super) fn weighted_rows(&self, rows: &Tensor, prob: &Tensor) -> Result<(Self, Tensor)> {
        let matrix = self.slice_rows(rows)?;
        ensure_below("ids", matrix.slice_ids()?, prob.numel(), "values in prob")
            .map_err(|error| error.within("among the rows' entries"))?;
        let weights = index_select(&prob.f_detach()?, matrix.slice_ids()?)?;
        Ok((matrix, weights))
    }

    fn best(&self, rows: &Tensor, k: i64, weight: &Tensor, ascending: bool) -> Result<Entries> {
        let listed = Listing::new(rows)?;
        if listed.has_repeats() {
            let ranked = self.with_rows(self.best(&listed.unique()?, k, weight, ascending)?, false);
            return ranked.take(&listed.labels()?, &Everything);
        }
        let (weights, data) = (Array::strided("weight", weight)?, array_of("data", self.data())?);
        data.iter().try_for_each(|data| data.ensure_len(self.indices.numel(), "entries"))?;
        let ids = data.as_ref().map(Array::ids).transpose()?;
        self.take(
            rows,
            &TopK {
                k: parse_count("k", k)?,
                ascending,
                weights: (weights.column()?, weights.len()),
                ids,
            },
        )
    }
}

impl Coo {
    /// See [`Csr::sample_rows`], which gives the same result for the same seed.
    pub fn sample_rows(
        &self,
        rows: &Tensor,
        num_samples: i64,
        prob: Option<&Tensor>,
        replace: bool,
        seed: Option<u64>,
    ) -> Result<Self> {
        let (csr, labels) = self.index(rows)?;
        self.frame.coo(
            &*self.frame.adopt("rows", rows)?,
            csr.sample(&labels, num_samples, prob, replace, seed)?,
        )
    }

    /// See [`Csr::topk`].
    pub fn topk(&self, rows: &Tensor, k: i64, weight: &Tensor, ascending: bool) -> Result<Self> {
        let (csr, labels) = self.index(rows)?;
        self.frame.coo(&*self.frame.adopt("rows", rows)?, csr.best(&labels, k, weight, ascending)?)
    }
}
