//! The tables that a loader gathers rows from, and how it notices writes to them.
//!
//! Rows are gathered ahead only while their table is left alone, so that no batch has stale ones.
//! Torch counts most writes. It misses those of a collective such as `all_reduce`, and those
//! through `.data` or NumPy. So a few rows of the last batch are also read again, since those are
//! the rows that a training step writes to.

use tch::Tensor;

use super::batch::Recipe;
use crate::graph::typed;
use crate::primitives::select::{index_select, request_rows, take_rows};
use crate::runtime::error::{Result, ensure};
use crate::runtime::id;
use crate::runtime::tensor::{self, Array, Shared};
use crate::runtime::torch::{self, Layout};

const PROBED_ROWS: usize = 256;

/// What a table has a row for: the nodes or the edges of one of a batch's types.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rows {
    Nodes(usize),
    Edges(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) rows: Rows,
    /// Without them, a batch gets the ids, for the caller to look up.
    pub(crate) values: Option<Shared>,
    /// The row of each id, unless that is the id itself.
    positions: Option<Shared>,
}

impl Rows {
    fn count(self, recipe: &Recipe) -> Result<usize> {
        Ok(match self {
            Self::Nodes(at) => typed(&recipe.graph.nodes, at, "node")?.count,
            Self::Edges(at) => recipe.graph.relations[recipe.own_edge_type(at)?].num_edges,
        })
    }
}

impl Table {
    pub(crate) fn given(recipe: &Recipe, rows: Rows, values: &Tensor) -> Result<Self> {
        tensor::dense_layout("a table of features", values)?;
        let (count, shape) = (rows.count(recipe)?, values.size());
        ensure!(
            shape.first() == Some(&(count as i64)),
            "a table of features has shape {shape:?}, but needs {count} rows"
        );
        Ok(Self { rows, values: Some(Shared::of(values)), positions: None })
    }

    /// Reads an edge attribute where the graph stores it, so that it need not be put in order.
    pub(crate) fn edge_attribute(recipe: &Recipe, edge_type: usize, name: &str) -> Result<Self> {
        let (values, positions) =
            recipe.graph.stored_edge_attribute(recipe.own_edge_type(edge_type)?, name)?;
        Ok(Self { rows: Rows::Edges(edge_type), values: Some(values), positions })
    }

    pub(crate) fn of_ids(recipe: &Recipe, rows: Rows) -> Result<Self> {
        rows.count(recipe).map(|_| Self { rows, values: None, positions: None })
    }

    pub(crate) fn take(&self, ids: &Tensor) -> Result<Tensor> {
        let mut steps = self.positions.iter().chain(&self.values);
        steps.try_fold(ids.shallow_clone(), |ids, table| take_rows(table, &ids))
    }

    /// The same rows, without the values.
    pub(crate) fn of_ids_like(other: &Self) -> Self {
        Self { rows: other.rows, values: None, positions: None }
    }

    /// Whether it is borrowed, as from a NumPy array, and has its rows in order of id.
    pub(crate) fn may_be_mapped(&self) -> bool {
        let layout = self.values.as_ref().and_then(|values| torch::layout_of(values).ok());
        self.positions.is_none() && layout.is_some_and(|it| it.is_borrowed)
    }

    /// Starts to read the rows of some lists of ids, if they lie in a file.
    pub(crate) fn request(&self, ids: &[Tensor]) -> Result<()> {
        let Some(values) = self.values.as_ref().filter(|_| self.may_be_mapped()) else {
            return Ok(());
        };
        ids.iter().try_for_each(|ids| request_rows(values, ids).map(drop))
    }

    /// The same table through a new tensor. That keeps the memory alive for the workers, even if
    /// the user gives their own tensor other memory, as `x.data = y` does.
    pub(crate) fn detached(&self) -> Result<Self> {
        let values = self.values.as_ref().map(|it| it.f_detach().map(Shared::from)).transpose()?;
        Ok(Self { values, ..self.clone() })
    }

    /// `None` if writes to the table go uncounted, as for a parameter or a writable NumPy array.
    /// Also for one on a GPU, where a write may still be queued on the model's stream.
    fn stamp(&self) -> Option<Layout> {
        let layout = torch::layout_of(self.values.as_ref()?).ok()?;
        (layout.on_cpu && layout.version >= 0).then_some(layout)
    }
}

/// Watches one table through an epoch.
pub(crate) struct Watch {
    stamp: Layout,
    /// Some ids of the last batch, and their rows as they were when it was handed over.
    probe: Option<(Tensor, Tensor)>,
}

impl Watch {
    /// `None` if the table cannot be gathered ahead.
    pub(crate) fn new(table: &Table) -> Option<Self> {
        table.stamp().map(|stamp| Self { stamp, probe: None })
    }

    /// Whether the table has been written to. If not, it next probes some of `ids`.
    pub(crate) fn finds_write(&mut self, table: &Table, ids: Option<&Tensor>) -> Result<bool> {
        if table.stamp() != Some(self.stamp) {
            return Ok(true);
        }
        if let Some((ids, before)) = self.probe.take() {
            // As bytes, so that NaN equals itself.
            let now = table.take(&ids)?;
            if Array::new("rows", &now)?.bytes() != Array::new("rows", &before)?.bytes() {
                return Ok(true);
            }
        }
        if let Some(ids) =
            ids.filter(|ids| ids.numel() > 0 && torch::layout_of(ids).is_ok_and(|it| it.on_cpu))
        {
            // The seeds come first, and then the other nodes: take some of both. They are a copy,
            // since the user may write to the batch's ids.
            let (len, half) = (ids.numel(), PROBED_ROWS / 2);
            let step = (len.saturating_sub(half) / half).max(1);
            let place = |nth: usize| nth.min(half) + nth.saturating_sub(half) * step;
            let places = id::tabulate(len.min(PROBED_ROWS), |nth| place(nth) as i64)?;
            let ids = index_select(ids, &places.into_tensor()?)?;
            let rows = table.take(&ids)?;
            self.probe = Some((ids, rows));
        }
        Ok(false)
    }
}
