//! An index of a list of rows or columns. With it, a matrix is scanned only once, however long the
//! list is.

use tch::{Kind, Tensor};

use super::with_width;
use crate::cpu::group::{Grouped, group_by_row};
use crate::cpu::relabel::Relabeler;
use crate::cpu::rows::{Everything, Plan};
use crate::cpu::{csr, sparse};
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{Array, TensorId};

pub(super) struct Listing {
    /// The distinct ids, numbered by first appearance.
    relabeler: Relabeler<i64>,
    /// The number of each listed id.
    labels: Buffer<i64>,
    kind: Kind,
}

impl Listing {
    pub(super) fn new(list: &Tensor) -> Result<Self> {
        let mut labels = Array::vector("the list", list)?.ids()?.convert::<i64>()?;
        let mut relabeler =
            Relabeler::new(Buffer::default(), id::bounds(&labels).unwrap_or_default());
        relabeler.relabel(&mut labels)?;
        Ok(Self { relabeler, labels, kind: list.f_kind()? })
    }

    pub(super) fn distinct(&self) -> usize {
        self.relabeler.unique().len()
    }

    pub(super) fn has_repeats(&self) -> bool {
        self.distinct() < self.labels.len()
    }

    /// The distinct ids.
    pub(super) fn unique(&self) -> Result<Tensor> {
        with_width!(self.kind, narrowed(self.relabeler.unique()))
    }

    /// The list, with each id replaced by its number.
    pub(super) fn labels(&self) -> Result<Tensor> {
        with_width!(self.kind, narrowed(&self.labels))
    }

    /// Finds the elements of `ids` that are in the list. Returns their numbers, and their positions
    /// in `ids`.
    pub(super) fn find(&self, ids: &Tensor) -> Result<(Tensor, Tensor)> {
        with_width!(self.kind, self.find_as(ids))
    }

    fn find_as<I: TensorId>(&self, ids: &Tensor) -> Result<(Tensor, Tensor)> {
        let numbers = self.relabeler.numbers(Array::vector("ids", ids)?.ids_as::<I>()?)?;
        let listed = &numbers[..];
        let positions =
            sparse::positions::<I>(listed.len(), |at| listed[at].wide() >= 0)?.into_tensor()?;
        Ok((index_select(&numbers.into_tensor()?, &positions)?, positions))
    }

    /// Pairs each element of `ids` with every place that it has in the list. Returns the places,
    /// and the positions in `ids`.
    pub(super) fn renumber(&self, ids: &Tensor) -> Result<(Tensor, Tensor)> {
        let (labels, positions) = self.find(ids)?;
        if !self.has_repeats() {
            return Ok((labels, positions));
        }
        let (places, copies) = with_width!(self.kind, self.places(&labels))?;
        Ok((places, index_select(&positions, &copies)?))
    }

    /// Every place in the list of each of `labels`, and for each place the position of its label.
    fn places<I: TensorId>(&self, labels: &Tensor) -> Result<(Tensor, Tensor)> {
        let Grouped::<I, _, _> { indptr, first: places, .. } =
            group_by_row(("the list", &self.labels), (self.distinct(), "ids"), |at| {
                (I::of(at), ())
            })?;
        let labels = Array::vector("labels", labels)?;
        let plan =
            Plan::new((I::ids(&indptr), places.len()), ("labels", labels.ids()?), &Everything)?;
        let taken = plan.fill::<I, I>(Some(&places), None)?;
        Ok((taken.indices.into_tensor()?, csr::expand::<I, I>(&taken.indptr)?.into_tensor()?))
    }
}

fn narrowed<I: TensorId>(ids: &[i64]) -> Result<Tensor> {
    i64::ids(ids).convert::<I>()?.into_tensor()
}
