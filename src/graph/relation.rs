//! The edges of one type: their CSC form, their attributes and the indexes derived from them.

use std::sync::Arc;

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::NodeSet;
use super::attribute::Attribute;
use super::csc::{Csc, validate};
use super::indexes::cached::{Cached, CachedByName};
use super::indexes::partners::ByEnd;
use super::indexes::turned::ByDirection;
use super::roles::Role;
use crate::cuda::{self, on_host};
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::primitives::weights::Weights;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{ArgumentInfo, Shared};
use crate::storage::state::Attributes;

#[derive(Clone, Debug)]
pub(crate) struct Relation {
    pub(crate) name: String,
    /// The node types of the two ends.
    pub(crate) source: usize,
    pub(crate) destination: usize,
    pub(crate) num_sources: usize,
    pub(crate) num_destinations: usize,
    pub(crate) num_edges: usize,
    pub(crate) indptr: Shared,
    pub(crate) indices: Shared,
    /// The id of the edge at each position, in the dtype of `indptr`. `None` if ids equal
    /// positions.
    pub(crate) edge_ids: Option<Shared>,
    /// If the rows have both in-edges and out-edges: a byte for each position, on the host, which
    /// is 1 for an out-edge.
    pub(crate) is_outgoing: Option<Shared>,
    pub(crate) attributes: IndexMap<String, Attribute>,
    pub(crate) role: Role,
    pub(crate) indexes: Arc<Indexes>,
}

/// The caches of what is derived from a relation's structure.
#[derive(Debug, Default)]
pub(crate) struct Indexes {
    /// Records that the structure has been checked. A write to the structure clears it.
    validated: Cached,
    /// The position of each edge id.
    pub(crate) positions: Cached,
    pub(crate) turned: ByDirection,
    pub(crate) out_edges: Cached,
    pub(crate) edges_by_degree: Cached,
    pub(crate) pairs: Cached,
    pub(crate) partners: ByEnd,
    pub(crate) hub_sources: Cached,
    pub(crate) out_edges_for_gpu: Cached,
    pub(crate) census: Cached,
    /// The timelines made from attributes of the source nodes.
    pub(crate) timelines: CachedByName,
    /// The timelines made from attributes of the edge type that this one is named after.
    pub(crate) named_mirror_timelines: CachedByName,
    /// The timelines made from attributes of any other edge types that this one mirrors.
    pub(crate) mirror_timelines: CachedByName,
}

impl Relation {
    /// `csc` must be valid for the node types `source` and `destination`, which index `nodes`.
    pub(crate) fn new(
        name: String,
        nodes: &[NodeSet],
        (source, destination): (usize, usize),
        csc: Csc,
    ) -> Result<Self> {
        Self::between(name, [source, destination].map(|end| (end, nodes[end].count)), csc)
    }

    pub(crate) fn between(name: String, ends: [(usize, usize); 2], csc: Csc) -> Result<Self> {
        let [(source, num_sources), (destination, num_destinations)] = ends;
        let attribute = |(name, values)| Ok((name, Attribute::new(values, Arc::default())?));
        let relation = Self {
            name,
            source,
            destination,
            num_sources,
            num_destinations,
            num_edges: csc.indices.numel(),
            indptr: csc.indptr.into(),
            indices: csc.indices.into(),
            edge_ids: csc.edge_ids.map(Shared::from),
            is_outgoing: None,
            attributes: csc.attributes.into_iter().map(attribute).collect::<Result<_>>()?,
            role: Role::default(),
            indexes: Arc::default(),
        };
        relation.indexes.validated.check_once(&relation.structure(), || Ok(()))?;
        Ok(relation)
    }

    /// The same edges, rearranged within their rows and without attributes. `order` holds each
    /// edge's old position.
    pub(crate) fn reordered(&self, order: &Tensor) -> Result<Self> {
        let edge_ids = match &self.edge_ids {
            Some(ids) => index_select(ids, order)?,
            None => ids::converted(order, self.indptr.f_kind()?)?,
        };
        let indices = index_select(&self.indices, order)?;
        let place = |ids| cuda::placed_like(ids, &self.indptr);
        let csc = Csc {
            indptr: self.indptr.shallow_clone(),
            indices: place(indices)?,
            edge_ids: Some(place(edge_ids)?),
            attributes: Attributes::new(),
        };
        let reorder = |flags: &Shared| index_select(flags, &on_host(order)?).map(Shared::from);
        let is_outgoing = self.is_outgoing.as_ref().map(reorder).transpose()?;
        Ok(Self { is_outgoing, ..self.with_csc(csc)? })
    }

    /// The same edges under other ids, or with their positions as ids.
    pub(crate) fn with_ids(&self, edge_ids: Option<Tensor>) -> Result<Self> {
        let (indptr, indices) = (self.indptr.shallow_clone(), self.indices.shallow_clone());
        self.with_csc(Csc { indptr, indices, edge_ids, attributes: self.attributes_by_position() })
    }

    /// A relation of the same name between the same nodes. `csc` is known to be valid.
    fn with_csc(&self, csc: Csc) -> Result<Self> {
        let ends = [(self.source, self.num_sources), (self.destination, self.num_destinations)];
        Ok(Self { role: self.role, ..Self::between(self.name.clone(), ends, csc)? })
    }

    /// The tensors from which every index is derived.
    pub(crate) fn structure(&self) -> Vec<&Tensor> {
        [&self.indptr, &self.indices]
            .into_iter()
            .chain(&self.edge_ids)
            .map(|tensor| &**tensor)
            .collect()
    }

    /// The number of (source, destination) pairs. Fails if they cannot be numbered in an int64.
    pub(crate) fn num_pairs(&self, purpose: &str) -> Result<usize> {
        let (sources, destinations) = (self.num_sources, self.num_destinations);
        ensure!(
            sources.saturating_mul(destinations) < i64::MAX as usize,
            "{sources} by {destinations} nodes make more than 2^63 pairs, too many to {purpose}"
        );
        Ok(sources * destinations)
    }

    pub(crate) fn is_wide(&self) -> Result<(bool, bool)> {
        Ok((self.indptr.f_kind()? == Kind::Int64, self.indices.f_kind()? == Kind::Int64))
    }

    pub(crate) fn attributes_by_position(&self) -> Attributes {
        let handle = |(name, attribute): (&String, &Attribute)| {
            (name.clone(), attribute.rows.shallow_clone())
        };
        self.attributes.iter().map(handle).collect()
    }

    /// The destination of the edge at each position.
    pub(crate) fn destinations(&self) -> Result<Tensor> {
        self.ensure_valid()?;
        // Check again, since torch's version counter misses some writes, such as NumPy's.
        ids::ensure_offsets(&self.indptr, self.num_edges)?;
        ids::expand(&self.indptr, self.indices.f_kind()?)
    }

    /// The position of each edge id, or `None` if ids equal positions.
    pub(crate) fn positions(&self) -> Result<Option<Tensor>> {
        self.edge_ids.as_ref().map(|ids| ids::invert("edge_ids", ids)).transpose()
    }

    pub(crate) fn edges(&self) -> Result<(Tensor, Tensor)> {
        let destinations = self.destinations()?;
        match self.positions()? {
            Some(positions) => Ok((
                index_select(&self.indices, &positions)?,
                index_select(&destinations, &positions)?,
            )),
            None => Ok((ids::joined(&[&*self.indices])?, destinations)), // A copy.
        }
    }

    /// Checks the structure again, if torch has written to it.
    pub(crate) fn ensure_valid(&self) -> Result<()> {
        let check = || {
            let offsets = ArgumentInfo::vector("indptr", &self.indptr)?;
            offsets.ensure_len(self.num_destinations + 1, "offsets in the graph")?;
            ArgumentInfo::vector("indices", &self.indices)?
                .ensure_len(self.num_edges, "edges in the graph")?;
            validate(&self.indptr, &self.indices, self.edge_ids.as_deref(), self.num_sources)
        };
        self.indexes.validated.check_once(&self.structure(), check)
    }

    /// The attribute `weight`, if the relation has it, for use on a GPU. It is checked on first use
    /// and again after each write.
    pub(crate) fn checked_weights(&self, weight: Option<&str>) -> Result<Option<&Tensor>> {
        let Some((name, attribute)) = weight.and_then(|name| self.attributes.get_key_value(name))
        else {
            return Ok(None);
        };
        let values = &*attribute.values;
        Weights::check(name, values, self.num_edges)?;
        // If writes cannot be detected, the kernels check the rows that they read instead.
        attribute.indexes.checked.check_once(&[values], || self.ensure_weights(name))?;
        Ok(Some(values))
    }

    /// Checks every value of the attribute `name`, wherever it is.
    pub(crate) fn ensure_weights(&self, name: &str) -> Result<()> {
        let values = &self.attributes[name].values;
        // On the CPU use our own check, which unlike torch's ops works in a forked child.
        if cuda::is_cuda(values) && Weights::are_valid_on_gpu(values)? {
            return Ok(());
        }
        let copy = self.map_tensors(on_host)?;
        let weights = Weights::new(name, &copy.attributes[name].values, self.num_edges)?;
        copy.view(None)?.checked(name, &weights).map(drop)
    }

    /// The same relation, with `map` applied to each of its tensors.
    pub(crate) fn map_tensors(&self, map: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        self.ensure_valid()?;
        let attributes =
            self.attributes.iter().map(|(name, it)| Ok((name.clone(), map(&it.rows)?)));
        let csc = Csc {
            indptr: map(&self.indptr)?,
            indices: map(&self.indices)?,
            edge_ids: self.edge_ids.as_deref().map(&map).transpose()?,
            attributes: attributes.collect::<Result<_>>()?,
        };
        self.with_csc(csc)
    }
}
