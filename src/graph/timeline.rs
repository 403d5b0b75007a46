//! A relation's edges, sorted by time within each row.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::Graph;
use super::cached::Cached;
use super::relation::{Attribute, Relation};
use super::time_keys::{any_nan, keys_of, kind_of_times, settle};
use crate::cpu::id::with_ids;
use crate::cpu::period;
use crate::select::index_select;
use crate::tensor::{Array, Described, Shared, is_floating};
use crate::{Result, cuda};

#[derive(Debug)]
pub(super) struct Timeline {
    /// The dtype of the times.
    pub(super) kind: Kind,
    /// The key of each edge of the sorted relation.
    pub(super) keys: Shared,
    /// Where its edges were, and the relation itself, unless sorting moved nothing.
    sorted: Option<(Shared, Arc<Relation>)>,
    /// The sorted relation with the weights that were last asked for.
    weighted: Cached,
}

/// The positions that sort each row by `keys`, stably; `None` if all rows are sorted as they are.
fn order_by_time(edges: &Relation, keys: &Tensor) -> Result<Option<Tensor>> {
    if !cuda::holds(keys) {
        let (indptr, keys) =
            (Array::vector("indptr", &edges.indptr)?, Array::vector("time", keys)?);
        let indptr = indptr.ids()?;
        return with_ids!(|indptr| {
            period::order_by_time(indptr, keys.ids_as()?)?
                .map(|order| order.into_tensor())
                .transpose()
        });
    }
    let by_time = keys.f_argsort_stable(true, 0, false)?;
    let by_row =
        index_select(&edges.destinations()?, &by_time)?.f_argsort_stable(true, 0, false)?;
    let order = index_select(&by_time, &by_row)?.f_to_kind(edges.indptr.f_kind()?)?;
    Ok((!index_select(keys, &order)?.f_equal(keys)?).then_some(order))
}

impl Timeline {
    fn new(edges: &Relation, name: &str, times: &Tensor, of_sources: bool) -> Result<Self> {
        let thing = if of_sources { "node" } else { "edge" };
        let name = format!("{thing} attribute '{name}'");
        let kind = kind_of_times(&name, times)?;
        if is_floating(kind) {
            settle(&any_nan(&name, times)?)?;
        }
        cuda::ensure_same_device(("the graph", &edges.indices), (&name, times))?;
        edges.ensure_valid()?;
        let keys = keys_of(times)?;
        let keys = if of_sources { index_select(&keys, &edges.indices)? } else { keys };
        Described::vector(&name, &keys)?.ensure_len(edges.num_edges, "edges")?;
        let order = order_by_time(edges, &keys)?;
        let place = |keys| cuda::placed_like(keys, &edges.indptr).map(Shared::from);
        let Some(order) = order else {
            return Ok(Self {
                kind,
                keys: place(keys)?,
                sorted: None,
                weighted: Cached::default(),
            });
        };
        let keys = place(index_select(&keys, &order)?)?;
        let sorted = Arc::new(edges.reordered(&order)?);
        Ok(Self { kind, keys, sorted: Some((order.into(), sorted)), weighted: Cached::default() })
    }

    /// `edges` in this order, with the attribute `weight` if they have it, unless nothing moves.
    pub(super) fn sorted(
        &self,
        edges: &Relation,
        weight: Option<&str>,
    ) -> Result<Option<Arc<Relation>>> {
        let Some((order, sorted)) = &self.sorted else { return Ok(None) };
        let Some((name, weights)) = weight.and_then(|name| edges.attributes.get_key_value(name))
        else {
            return Ok(Some(Arc::clone(sorted)));
        };
        let with_weights = || {
            let values = index_select(&weights.values.f_detach()?, order)?;
            let values = cuda::placed_like(values, &edges.indptr)?.into();
            let attributes = [(name.clone(), Attribute { values, indexes: Arc::default() })].into();
            Ok(Relation { attributes, ..Relation::clone(sorted) })
        };
        let with_weights = self.weighted.get_weighted(&[], &weights.values, with_weights)?;
        // Two names can share one tensor.
        let attributes = [(name.clone(), with_weights.attributes[0].clone())].into();
        Ok(Some(Arc::new(Relation { attributes, ..Relation::clone(&with_weights) })))
    }
}

impl Graph {
    /// The relation's edges by their attribute `name`, or else by that of their sources.
    pub(super) fn timeline(&self, edges: &Relation, name: &str) -> Result<Option<Arc<Timeline>>> {
        let of_sources = self.nodes[edges.source].attributes.get(name);
        let (cached, times, of_sources) = match (edges.attributes.get(name), of_sources) {
            (Some(times), _) => (&times.indexes.timeline, &times.values, false),
            (None, Some(times)) => (&edges.indexes.timeline, times, true),
            (None, None) => return Ok(None),
        };
        let build = || Timeline::new(edges, name, times, of_sources);
        cached.get_weighted(&edges.structure(), times, build).map(Some)
    }

    /// Fails unless the nodes or the edges of some type have the attribute.
    pub(super) fn ensure_time_attribute(&self, name: &str) -> Result<()> {
        let of_edges = self.relations.iter().flat_map(|edges| edges.attributes.keys());
        let of_nodes = self.nodes.iter().flat_map(|nodes| nodes.attributes.keys());
        let known: Vec<_> = of_edges.chain(of_nodes).collect();
        if known.iter().any(|known| *known == name) {
            return Ok(());
        }
        Err(crate::state::no_such_attribute(name, "edge or node", known.into_iter()))
    }
}
