//! A relation's indexes of each node's partners, for drawing negatives. They are on the host,
//! wherever the graph is, and each is built when a call first needs it.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::cached::Cached;
use super::timeline::Timeline;
use crate::cpu::partners::{End, History, Partners};
use crate::cuda::on_host;
use crate::graph::relation::Relation;
use crate::primitives::ids::{self, host_copy};
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, error};
use crate::runtime::id::Ids;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Array};

/// One cache for the sources, and one for the destinations.
pub(crate) type ByEnd = [Cached; 2];

/// A copy of a vector of relations, checked to be integers from `least` to 2^31 - 1.
pub(crate) fn relation_ids(name: &str, values: &Tensor, least: i64) -> Result<Buffer<i64>> {
    let info = ArgumentInfo::vector(name, values)?;
    if !info.is_integer() && info.len() > 0 {
        return Err(info.wrong_dtype("an integer dtype to hold relations"));
    }
    let ids = host_copy(&ids::converted(values, Kind::Int64)?)?;
    match ids.iter().find(|id| !(least..=i32::MAX.into()).contains(id)) {
        Some(id) => Err(error!("{name} holds {id}, but relations are numbered from 0 to 2^31 - 1")),
        None => Ok(ids),
    }
}

impl Relation {
    /// The node type at one end.
    pub(crate) fn node_type(&self, end: End) -> usize {
        end.of([self.source, self.destination])
    }

    /// The partners of the nodes at the end `of`, with no times.
    pub(crate) fn partners(&self, of: End) -> Result<Arc<Partners>> {
        of.of(self.indexes.partners.each_ref())
            .get(&self.structure(), || self.list(of, &self.indices, None))
    }

    /// As [`Self::partners`], by the relations in the `attribute`, if the edges have it.
    pub(crate) fn partners_in(&self, attribute: Option<&str>, of: End) -> Result<Arc<Partners>> {
        let Some((name, it)) = attribute.and_then(|name| self.attributes.get_key_value(name))
        else {
            return self.partners(of);
        };
        let build = || self.list_by_relation(of, (name, &it.values), None);
        of.of(it.indexes.partners.each_ref()).get_weighted(&self.structure(), &it.values, build)
    }

    /// `keys` are by position, as the relations are.
    fn list_by_relation(
        &self,
        of: End,
        (name, values): (&str, &Tensor),
        keys: Option<&Tensor>,
    ) -> Result<Partners> {
        Partners::ensure_fits(self.num_sources.max(self.num_destinations))?;
        let name = format!("edge attribute '{name}'");
        ArgumentInfo::vector(&name, values)?.ensure_len(self.num_edges, "edges")?;
        let ends = [host_copy(&self.indices)?, host_copy(&self.destinations()?)?];
        Ids::I64(&ends[0]).ensure_below("indices", self.num_sources, "nodes")?;
        let (relations, keys) = (relation_ids(&name, values, 0)?, keys.map(host_copy).transpose()?);
        let ([nodes, partners], relations, keys) = (
            [of, of.other()].map(|end| &end.of(ends.each_ref())[..]),
            &relations[..],
            keys.as_deref(),
        );
        let entry = |at: usize| ([relations[at], partners[at]], keys.map_or(0, |keys| keys[at]));
        Partners::sorted(
            (nodes, of.of([self.num_sources, self.num_destinations])),
            entry,
            (true, keys.is_some()),
        )
    }

    fn list(&self, of: End, sources: &Tensor, keys: Option<&Tensor>) -> Result<Partners> {
        self.ensure_valid()?;
        let (indptr, indices) = (on_host(&self.indptr)?, on_host(sources)?);
        let (indptr, indices) =
            (Array::vector("indptr", &indptr)?, Array::vector("indices", &indices)?);
        let keys = keys.map(on_host).transpose()?;
        let keys = keys.as_ref().map(|keys| Array::vector("time", keys)).transpose()?;
        keys.iter().try_for_each(|keys| keys.ensure_len(indices.len(), "edges"))?;
        let keys = keys.as_ref().map(Array::ids_as).transpose()?;
        Partners::new(of, (indptr.ids()?, indices.ids()?), keys, self.num_sources)
    }
}

impl Timeline {
    /// [`Relation::partners`] of `edges`, with these times.
    pub(crate) fn partners(&self, edges: &Relation, of: End) -> Result<Arc<Partners>> {
        let build = || edges.list(of, &self.sources(edges)?, Some(&self.keys));
        of.of(self.partners.each_ref()).get(&[], build)
    }

    /// [`Relation::partners_in`] of `edges`, with these times.
    pub(crate) fn partners_in(
        &self,
        edges: &Relation,
        attribute: Option<&str>,
        of: End,
    ) -> Result<Arc<Partners>> {
        let Some((name, it)) = attribute.and_then(|name| edges.attributes.get_key_value(name))
        else {
            return self.partners(edges, of);
        };
        let build = || {
            let by_position = self
                .order
                .as_ref()
                .map(|order| index_select(&self.keys, &ids::invert("order", order)?))
                .transpose()?;
            edges.list_by_relation(
                of,
                (name, &it.values),
                Some(by_position.as_ref().unwrap_or(&self.keys)),
            )
        };
        of.of(self.partners_by_relation.each_ref()).get_weighted(&[], &it.values, build)
    }

    pub(crate) fn history(&self, edges: &Relation, of: End) -> Result<Arc<History>> {
        of.of(self.histories.each_ref()).get(&[], || History::new(&*self.partners(edges, of)?))
    }
}
