//! A relation's indexes of each node's partners, for drawing negatives. They are on the host,
//! wherever the graph is, and each is built when a call first needs it.

use std::sync::Arc;

use tch::Tensor;

use super::cached::Cached;
use super::timeline::Timeline;
use crate::cpu::partners::{End, History, Partners};
use crate::cuda::on_host;
use crate::graph::relation::Relation;
use crate::runtime::error::Result;
use crate::runtime::tensor::Array;

/// One cache for the sources, and one for the destinations.
pub(crate) type ByEnd = [Cached; 2];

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

    pub(crate) fn history(&self, edges: &Relation, of: End) -> Result<Arc<History>> {
        of.of(self.histories.each_ref()).get(&[], || History::new(&*self.partners(edges, of)?))
    }
}
