//! The times of one type's nodes. A node exists from its time on.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::cached::Cached;
use super::time_keys::checked_keys;
use crate::cpu::period::sort_by_time;
use crate::cuda;
use crate::graph::NodeSet;
use crate::graph::attribute::flattened;
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::runtime::id::Ids;
use crate::runtime::tensor::{ArgumentInfo, Array, Shared};

#[derive(Debug)]
pub(crate) struct NodeTimes {
    /// The dtype of the times.
    pub(crate) kind: Kind,
    /// The times, as a vector.
    pub(crate) values: Shared,
    /// The times' keys (see `time_keys`), copied so that a write to the times cannot change them.
    pub(crate) keys: Shared,
    by_time: Cached,
    on_host: Cached,
}

/// The nodes in order of time, so that those which exist by any given time form a prefix.
#[derive(Debug)]
pub(crate) struct ByTime {
    /// `None` if the nodes are already in that order.
    pub(crate) order: Option<Shared>,
    pub(crate) keys: Shared,
}

impl NodeSet {
    /// The attribute `name` as times, if the nodes have it.
    pub(crate) fn times(&self, name: &str) -> Result<Option<Arc<NodeTimes>>> {
        let Some(rows) = self.attributes.get(name) else { return Ok(None) };
        let values = flattened(rows)?;
        let build = || {
            let name = format!("node attribute '{name}'");
            let (kind, keys) = checked_keys(&name, &values)?;
            ArgumentInfo::vector(&name, &keys)?.ensure_len(self.count, "nodes")?;
            let keys = cuda::placed_like(keys.f_add_scalar(0)?, &values)?.into();
            Ok(NodeTimes::new(kind, Shared::of(&values), keys))
        };
        self.times.of(name).get_weighted(&[], &values, build).map(Some)
    }
}

impl NodeTimes {
    fn new(kind: Kind, values: Shared, keys: Shared) -> Self {
        Self { kind, values, keys, by_time: Cached::default(), on_host: Cached::default() }
    }

    /// These times with their keys on the host: a copy, if they are on a GPU.
    pub(crate) fn on_host(self: &Arc<Self>) -> Result<Arc<Self>> {
        if !cuda::is_cuda(&self.keys) {
            return Ok(Arc::clone(self));
        }
        let copy =
            || Ok(Self::new(self.kind, self.values.clone(), cuda::on_host(&self.keys)?.into()));
        self.on_host.get(&[], copy)
    }

    pub(crate) fn by_time(&self) -> Result<Arc<ByTime>> {
        self.by_time.get(&[], || {
            let order = if cuda::is_cuda(&self.keys) {
                Some(self.keys.f_argsort_stable(true, 0, false)?)
            } else {
                let keys = Array::vector("time", &self.keys)?;
                let order = sort_by_time::<i64>(Ids::I64(&[0, keys.len() as i64]), keys.ids_as()?)?;
                order.map(|(order, _)| order.into_tensor()).transpose()?
            };
            let place = |tensor: Tensor| cuda::placed_like(tensor, &self.keys).map(Shared::from);
            let keys = match &order {
                Some(order) => place(index_select(&self.keys, order)?)?,
                None => self.keys.clone(),
            };
            Ok(ByTime { order: order.map(place).transpose()?, keys })
        })
    }
}
