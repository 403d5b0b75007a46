//! The edges of one type: their CSC form, their attributes and the indexes derived from them.

use std::sync::Arc;

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::NodeSet;
use super::cached::Cached;
use crate::cpu::column::Column;
use crate::cpu::csr;
use crate::cpu::hops::InEdges;
use crate::cpu::id::{self, Ids, with_ids};
use crate::cpu::sample::{HubWeights, ensure_weights};
use crate::options::Weights;
use crate::select::{expand, index_select};
use crate::state::{self, Attributes};
use crate::tensor::{Array, Shared, TensorId};
use crate::{Error, Result, torch};

#[derive(Clone, Debug)]
pub(super) struct Relation {
    pub(super) name: String,
    /// The node types of the two ends.
    pub(super) source: usize,
    pub(super) destination: usize,
    pub(super) num_sources: usize,
    pub(super) num_destinations: usize,
    pub(super) num_edges: usize,
    pub(super) indptr: Shared,
    pub(super) indices: Shared,
    /// The id of the edge at each position, in the dtype of `indptr`; absent if they are the same.
    pub(super) edge_ids: Option<Shared>,
    pub(super) attributes: IndexMap<String, Attribute>,
    pub(super) indexes: Arc<Indexes>,
}

#[derive(Clone, Debug)]
pub(super) struct Attribute {
    /// By position, like `indices`.
    pub(super) values: Shared,
    pub(super) indexes: Arc<WeightIndexes>,
}

/// What is derived from a relation's structure.
#[derive(Debug, Default)]
pub(super) struct Indexes {
    /// Has the structure checked again after a write to it.
    validated: Cached,
    pub(super) out_edges: Cached,
    pub(super) pairs: Cached,
    /// By an attribute of the sources.
    pub(super) timeline: Cached,
}

/// What is derived from an attribute in use as weights or times.
#[derive(Debug, Default)]
pub(super) struct WeightIndexes {
    hubs: Cached,
    pub(super) slots: Cached,
    pub(super) out_weights: Cached,
    pub(super) timeline: Cached,
}

/// A relation's parts before they become one. `attributes` are by position.
pub(super) struct Csc {
    pub(super) indptr: Tensor,
    pub(super) indices: Tensor,
    pub(super) edge_ids: Option<Tensor>,
    pub(super) attributes: Attributes,
}

fn validate(
    indptr: &Array<'_>,
    indices: &Array<'_>,
    edge_ids: Option<&Array<'_>>,
    num_sources: usize,
) -> Result<()> {
    let check = || {
        let indptr = indptr.ids()?;
        with_ids!(|indptr| csr::validate(indptr, indices.len()))?;
        indices.ids()?.ensure_below("indices", num_sources, "nodes")?;
        let Some(edge_ids) = edge_ids else { return Ok(()) };
        edge_ids.ensure_len(indices.len(), "edges")?;
        let ids = edge_ids.ids()?;
        with_ids!(|ids| id::ensure_permutation("edge_ids", ids))
    };
    check().map_err(Error::index_as_invalid)
}

impl Csc {
    /// Checks everything, and makes the id tensors contiguous.
    pub(super) fn checked(self, num_sources: Option<usize>) -> Result<Self> {
        let (offsets, sources) =
            (Array::vector("indptr", &self.indptr)?, Array::vector("indices", &self.indices)?);
        let ids = self.edge_ids.as_ref().map(|ids| Array::vector("edge_ids", ids)).transpose()?;
        validate(
            &offsets,
            &sources,
            ids.as_ref(),
            num_sources.unwrap_or(offsets.len().saturating_sub(1)),
        )?;
        for (name, tensor) in &self.attributes {
            state::ensure_rows(name, tensor, sources.len() as i64, "edge")?;
        }
        let kind = self.indptr.f_kind()?;
        let edge_ids = self.edge_ids.as_ref().map(|ids| ids.f_contiguous()?.f_to_kind(kind));
        let indices = match sources.kind() {
            Some(Kind::Int | Kind::Int64) => {
                sources.into_copy().unwrap_or_else(|| self.indices.shallow_clone())
            }
            _ => self.indices.f_to_kind(kind)?, // Empty.
        };
        let indptr = offsets.into_copy().unwrap_or_else(|| self.indptr.shallow_clone());
        Ok(Self { indptr, indices, edge_ids: edge_ids.transpose()?, attributes: self.attributes })
    }
}

impl Relation {
    /// `csc` is known to be valid between those two of `nodes`.
    pub(super) fn new(
        name: String,
        nodes: &[NodeSet],
        (source, destination): (usize, usize),
        csc: Csc,
    ) -> Result<Self> {
        let attribute = |(name, values): (String, Tensor)| {
            (name, Attribute { values: values.into(), indexes: Arc::default() })
        };
        let relation = Self {
            name,
            source,
            destination,
            num_sources: nodes[source].count,
            num_destinations: nodes[destination].count,
            num_edges: csc.indices.numel(),
            indptr: csc.indptr.into(),
            indices: csc.indices.into(),
            edge_ids: csc.edge_ids.map(Shared::from),
            attributes: csc.attributes.into_iter().map(attribute).collect(),
            indexes: Arc::default(),
        };
        relation.indexes.validated.get(&relation.structure(), || Ok(()))?;
        Ok(relation)
    }

    /// The same edges with no attributes, moved within their rows: `order` has their old positions.
    pub(super) fn reordered(&self, order: &Tensor) -> Result<Self> {
        let edge_ids = match &self.edge_ids {
            Some(ids) => index_select(ids, order)?,
            None => order.shallow_clone(),
        };
        let relation = Self {
            indices: index_select(&self.indices, order)?.into(),
            edge_ids: Some(edge_ids.into()),
            attributes: IndexMap::new(),
            indexes: Arc::default(),
            ..self.clone()
        };
        relation.indexes.validated.get(&relation.structure(), || Ok(()))?;
        Ok(relation)
    }

    /// The tensors that every index comes from.
    pub(super) fn structure(&self) -> Vec<&Tensor> {
        [&self.indptr, &self.indices]
            .into_iter()
            .chain(&self.edge_ids)
            .map(|tensor| &**tensor)
            .collect()
    }

    pub(super) fn is_wide(&self) -> Result<(bool, bool)> {
        Ok((self.indptr.f_kind()? == Kind::Int64, self.indices.f_kind()? == Kind::Int64))
    }

    pub(super) fn attributes_by_position(&self) -> Attributes {
        let handle = |(name, attribute): (&String, &Attribute)| {
            (name.clone(), attribute.values.shallow_clone())
        };
        self.attributes.iter().map(handle).collect()
    }

    /// The destination of the edge at each position.
    pub(super) fn destinations(&self) -> Result<Tensor> {
        let view = self.view(None)?;
        let (indptr, (_, wide)) = (view.indptr.ids()?, self.is_wide()?);
        if wide { expand::<i64>(indptr) } else { expand::<i32>(indptr) }
    }

    /// The position of each edge id, unless they are the same.
    fn positions(&self) -> Result<Option<Tensor>> {
        let Some(ids) = &self.edge_ids else { return Ok(None) };
        let ids = Array::vector("edge_ids", ids)?;
        let ids = ids.ids()?;
        with_ids!(|ids| id::invert("edge_ids", ids)?.into_tensor()).map(Some)
    }

    pub(super) fn edges(&self) -> Result<(Tensor, Tensor)> {
        let destinations = self.destinations()?;
        match self.positions()? {
            Some(positions) => Ok((
                index_select(&self.indices, &positions)?,
                index_select(&destinations, &positions)?,
            )),
            None => Ok((self.indices.f_add_scalar(0)?, destinations)), // A copy.
        }
    }

    pub(super) fn attributes_by_id(&self) -> Result<Attributes> {
        let mut attributes = self.attributes_by_position();
        if let Some(positions) = if attributes.is_empty() { None } else { self.positions()? } {
            for values in attributes.values_mut() {
                *values = index_select(values, &positions)?;
            }
        }
        Ok(attributes)
    }

    /// The relation as arrays, weighted by its attribute `weight` if it has one of that name.
    pub(super) fn view(&self, weight: Option<&str>) -> Result<View<'_>> {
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
        self.indexes.validated.get(&self.structure(), || {
            view.indptr.ensure_len(self.num_destinations + 1, "offsets in the graph")?;
            view.indices.ensure_len(self.num_edges, "edges in the graph")?;
            validate(&view.indptr, &view.indices, view.edge_ids.as_ref(), self.num_sources)
        })?;

        if let Some((name, attribute)) = weight.and_then(|name| self.attributes.get_key_value(name))
        {
            let weights = Weights::new(name, &attribute.values, self.num_edges)?;
            let build = || {
                let (indptr, weights) = (view.indptr.ids()?, view.checked(name, &weights)?);
                with_ids!(|indptr| HubWeights::new(indptr, self.num_edges, &weights))
            };
            // Where a write may leave no trace, rows are summed on each visit.
            let hubs = match torch::layout_of(&attribute.values)?.version {
                0.. => Some(attribute.indexes.hubs.get(&[&self.indptr, &attribute.values], build)?),
                _ => None,
            };
            view.weights = Some((weights, hubs));
        }
        Ok(view)
    }
}

pub(super) struct View<'a> {
    relation: &'a Relation,
    pub(super) indptr: Array<'a>,
    pub(super) indices: Array<'a>,
    pub(super) edge_ids: Option<Array<'a>>,
    weights: Option<(Weights<'a>, Option<Arc<HubWeights>>)>,
}

impl View<'_> {
    /// All the weights, once each is known to be valid.
    pub(super) fn checked<'w>(&self, name: &str, weights: &'w Weights<'_>) -> Result<Column<'w>> {
        let ids: Option<Ids<'_>> = self.edge_ids.as_ref().map(Array::ids).transpose()?;
        let (weights, edge_id) = (weights.column()?, |at| ids.map_or(at as i64, |ids| ids.get(at)));
        ensure_weights(&weights, self.relation.num_edges, &edge_id)
            .map_err(|error| error.within(format!("edge attribute '{name}'")))?;
        Ok(weights)
    }

    pub(super) fn in_edges<O: TensorId, I: TensorId>(&self) -> Result<InEdges<'_, O, I>> {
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
            holes: None,
        })
    }
}
