//! The launches of `relabel.cu`.

use tch::{Kind, Tensor};

use super::compile::Family::Relabel as FAMILY;
use super::{ABSENT, Gpu, first, scan, trimmed};
use crate::runtime::error::Result;
use crate::runtime::id::Id;

/// Ids that are numbered by their first positions.
pub(crate) struct Numbered {
    pub(crate) ids: Tensor,
    /// In a disjoint batch, each one's seed.
    pub(crate) seeds: Option<Tensor>,
    /// How many ids are in use, on the device. `None` once the host knows and has cut `ids` to
    /// size.
    pub(crate) count: Option<Tensor>,
}

/// Ids to be numbered.
#[derive(Clone, Copy)]
pub(crate) struct Fresh<'a> {
    pub(crate) ids: &'a Tensor,
    pub(crate) count: Option<&'a Tensor>,
    /// In a disjoint batch: each one's row, and each row's seed.
    pub(crate) seeds: Option<(&'a Tensor, &'a Tensor)>,
}

impl<'a> Fresh<'a> {
    pub(crate) fn new(ids: &'a Tensor) -> Self {
        Self { ids, count: None, seeds: None }
    }
}

impl Numbered {
    pub(crate) fn new(ids: Tensor) -> Self {
        Self { ids, seeds: None, count: None }
    }

    /// Builds the hash table. Returns the fields of `Table`, its slots, and each fresh id's slot.
    fn table(&self, gpu: &Gpu, fresh: Fresh<'_>) -> Result<(Vec<i64>, Tensor, Tensor)> {
        let (len, (rows, row_seeds)) = (self.ids.numel() + fresh.ids.numel(), fresh.seeds.unzip());
        let slots = gpu.full((len + len / 2 + 1).next_power_of_two(), -1)?;
        let found = gpu.empty(fresh.ids.numel(), Kind::Int64)?;
        #[rustfmt::skip]
        let fields = gpu.words(&[
            &self.ids, &self.count.as_ref(), fresh.ids, &fresh.count,
            &self.seeds.as_ref(), &rows, &row_seeds, &slots,
        ])?;
        gpu.launch((FAMILY, "insert"), len, &[&fields, &found])?;
        Ok((fields, slots, found))
    }

    /// The number of each fresh id. A new id gets the next number. This does not wait for the GPU.
    pub(crate) fn relabel(&mut self, gpu: &Gpu, fresh: Fresh<'_>) -> Result<Tensor> {
        let (kind, more) = (self.ids.f_kind()?, fresh.ids.numel());
        let (labels, len) = (gpu.empty(more, kind)?, self.ids.numel() + more);
        if more == 0 {
            return Ok(labels);
        }
        if kind == Kind::Int {
            i32::ensure_holds(len - 1, "ids to number")?;
        }
        let ((table, _slots, found), firsts) =
            (self.table(gpu, fresh)?, gpu.empty(more, Kind::Int64)?);
        gpu.launch((FAMILY, "mark_firsts"), more, &[&table, &found, &firsts])?;
        scan(&firsts)?;
        let (ids, count) = (gpu.empty(len, kind)?, gpu.empty(1, Kind::Int64)?);
        let seeds = self.seeds.as_ref().map(|_| gpu.empty(len, kind)).transpose()?;
        gpu.launch(
            (FAMILY, "number"),
            len,
            &[&table, &found, &firsts, &labels, &ids, &seeds.as_ref(), &count],
        )?;
        *self = Self { ids, seeds, count: Some(count) };
        Ok(labels)
    }

    /// Each query's number, or -1, as `kind`. If `kind` is bool, whether it has a number. With
    /// `is_required`, a query without one is flagged as bad input.
    pub(crate) fn look_up(
        &self,
        gpu: &Gpu,
        queries: &Tensor,
        kind: Kind,
        is_required: bool,
    ) -> Result<Tensor> {
        let out = gpu.empty(queries.numel(), kind)?;
        if queries.numel() > 0 {
            let (table, _slots, _) = self.table(gpu, Fresh::new(&first(&self.ids, 0)?))?;
            let status = if is_required { Some(&gpu.status) } else { ABSENT };
            gpu.launch((FAMILY, "look_up"), queries.numel(), &[&table, &status, queries, &out])?;
        }
        Ok(out)
    }

    /// Drops the unused room, once the host knows the count.
    pub(crate) fn cut(&mut self, count: usize) -> Result<()> {
        let seeds = self.seeds.as_ref().map(|seeds| trimmed(seeds, count)).transpose()?;
        *self = Self { ids: trimmed(&self.ids, count)?, seeds, count: None };
        Ok(())
    }

    /// Waits for the count, and for any flag.
    pub(crate) fn settle(&mut self, gpu: &Gpu) -> Result<()> {
        let counts = gpu.wait(&Vec::from_iter(&self.count))?;
        counts.first().map_or(Ok(()), |&count| self.cut(count))
    }
}
