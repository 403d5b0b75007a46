//! A relation as slices, for the CPU's kernels.

use std::sync::Arc;

use crate::cpu::column::Column;
use crate::cpu::hops::InEdges;
use crate::cpu::hub_sources::HubSources;
use crate::cpu::long_rows::LONG;
use crate::cpu::sample::{HubWeights, ensure_weights};
use crate::graph::relation::Relation;
use crate::primitives::weights::Weights;
use crate::runtime::error::Result;
use crate::runtime::id::{Ids, with_ids};
use crate::runtime::tensor::{Array, TensorId};
use crate::runtime::torch;

impl Relation {
    /// The relation as arrays, weighted by its attribute `weight` if it has one of that name.
    pub(crate) fn view(&self, weight: Option<&str>) -> Result<View<'_>> {
        let mut view = View {
            relation: self,
            indptr: Array::vector("indptr", &self.indptr)?,
            indices: Array::vector("indices", &self.indices)?,
            edge_ids: self
                .edge_ids
                .as_ref()
                .map(|ids| Array::vector("edge_ids", ids))
                .transpose()?,
            weights: None,
        };
        self.ensure_valid()?;

        if let Some((name, attribute)) = weight.and_then(|name| self.attributes.get_key_value(name))
        {
            let weights = Weights::new(name, &attribute.values, self.num_edges)?;
            let build = || {
                let (indptr, (weights, are_all_positive)) =
                    (view.indptr.ids()?, view.checked(name, &weights)?);
                let mut hubs =
                    with_ids!(|indptr| HubWeights::new(indptr, self.num_edges, &weights))?;
                hubs.are_all_positive = are_all_positive;
                Ok(hubs)
            };
            // Without a version counter, a write to the weights would go unnoticed. So cache
            // nothing, and sum each row on every visit.
            let hubs = match torch::layout_of(&attribute.values)?.version {
                0.. => Some(attribute.indexes.hubs.get(&[&self.indptr, &attribute.values], build)?),
                _ => None,
            };
            view.weights = Some((weights, hubs));
        }
        Ok(view)
    }
}

pub(crate) struct View<'a> {
    relation: &'a Relation,
    pub(crate) indptr: Array<'a>,
    pub(crate) indices: Array<'a>,
    pub(crate) edge_ids: Option<Array<'a>>,
    weights: Option<(Weights<'a>, Option<Arc<HubWeights>>)>,
}

impl View<'_> {
    /// Checks every weight. Returns the weights, and whether all of them are positive.
    pub(crate) fn checked<'w>(
        &self,
        name: &str,
        weights: &'w Weights<'_>,
    ) -> Result<(Column<'w>, bool)> {
        let ids: Option<Ids<'_>> = self.edge_ids.as_ref().map(Array::ids).transpose()?;
        let (weights, edge_id) = (weights.column()?, |at| ids.map_or(at as i64, |ids| ids.get(at)));
        let are_all_positive = ensure_weights(&weights, self.relation.num_edges, &edge_id)
            .map_err(|error| error.within(format!("edge attribute '{name}'")))?;
        Ok((weights, are_all_positive))
    }

    /// The index of the sources in long rows. There is none if torch does not count the writes to
    /// the structure, since checking it for changes would cost more than reading those rows.
    pub(crate) fn hub_sources(&self) -> Result<Option<Arc<HubSources>>> {
        let Relation { indptr, indices, num_edges, indexes, .. } = self.relation;
        let is_counted = |ids| torch::layout_of(ids).map(|layout| layout.version >= 0);
        if *num_edges < LONG || !is_counted(indptr)? || !is_counted(indices)? {
            return Ok(None);
        }
        let build = || {
            let (indptr, indices) = (self.indptr.ids()?, self.indices.ids()?);
            with_ids!(|indptr, indices| HubSources::new(indptr, indices))
        };
        indexes.hub_sources.get(&[indptr, indices], build).map(Some)
    }

    pub(crate) fn in_edges<O: TensorId, I: TensorId>(&self) -> Result<InEdges<'_, O, I>> {
        Ok(InEdges {
            source: self.relation.source,
            destination: self.relation.destination,
            indptr: self.indptr.ids_as()?,
            indices: self.indices.ids_as()?,
            edge_ids: self.edge_ids.as_ref().map(Array::ids_as).transpose()?,
            weights: match &self.weights {
                Some((weights, hubs)) => Some((weights.column()?, hubs.as_deref())),
                None => None,
            },
            times: None,
            extent: [0; 2],
            order: None,
            end_times: None,
            recent: None,
            holes: None,
        })
    }
}
