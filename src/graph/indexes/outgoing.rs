//! A relation's indexes of out-edges. Each is built when a call first needs it.

use std::sync::Arc;

use bytemuck::Pod;
use tch::Kind;

use super::cached::Cached;
use crate::cpu::out_edges::{OutEdges, OutEdgesView};
use crate::cpu::pairs::{Census, Pairs};
use crate::cpu::walk::alias::{self, Slot};
use crate::cpu::walk::by_degree::EdgesByDegree;
use crate::cpu::walk::node2vec::RowWeights;
use crate::cuda::out_edges::{GpuOutEdges, OutWeights};
use crate::graph::attribute::WeightIndexes;
use crate::graph::relation::Relation;
use crate::primitives::weights::Weights;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::Array;

impl Relation {
    pub(crate) fn out_edges<W: Id>(&self) -> Result<Arc<OutEdges<W>>>
    where
        [W; 2]: Pod,
    {
        self.indexes.out_edges.get(&self.structure(), || self.transposed())
    }

    /// The out-edges for uniform walks, if the relation leads from one large node type to itself.
    pub(crate) fn edges_by_degree<W: Id>(&self) -> Result<Option<Arc<EdgesByDegree<W>>>>
    where
        [W; 2]: Pod,
    {
        if self.source != self.destination || !EdgesByDegree::<W>::suits(self.num_sources) {
            return Ok(None);
        }
        // The plain out-edges are not kept, since these walks never read them.
        let build = || EdgesByDegree::new(self.transposed()?.rows());
        self.indexes.edges_by_degree.get(&self.structure(), build).map(Some)
    }

    fn transposed<W: Id>(&self) -> Result<OutEdges<W>>
    where
        [W; 2]: Pod,
    {
        let view = self.view(None)?;
        let ids = view.edge_ids.as_ref().map(Array::ids).transpose()?;
        OutEdges::new(view.indptr.ids()?, view.indices.ids()?, ids, self.num_sources)
    }

    pub(crate) fn pairs<W: Id>(&self, rows: OutEdgesView<'_, W>) -> Result<Arc<Pairs>> {
        self.indexes.pairs.get(&self.structure(), || Pairs::new(rows))
    }

    /// The alias table of the attribute `weight`, if the relation has it.
    pub(crate) fn slots<W: Id>(
        &self,
        rows: OutEdgesView<'_, W>,
        weight: Option<&str>,
    ) -> Result<Option<Arc<Buffer<Slot>>>> {
        self.weighted(weight, |indexes| &indexes.slots, |weights| alias::build(rows, weights))
    }

    /// The attribute `weight` in the order of the out-edges, if the relation has it.
    pub(crate) fn out_weights<W: Id>(
        &self,
        rows: OutEdgesView<'_, W>,
        weight: Option<&str>,
    ) -> Result<Option<Arc<RowWeights>>> {
        let build = |weights| RowWeights::new(rows, weights);
        self.weighted(weight, |indexes| &indexes.out_weights, build)
    }

    pub(crate) fn out_edges_for_gpu(&self) -> Result<Arc<GpuOutEdges>> {
        self.indexes.out_edges_for_gpu.get(&self.structure(), || {
            self.ensure_valid()?;
            let most = self.num_edges.max(self.num_sources).max(self.num_destinations);
            let kind = if most > i32::MAX as usize { Kind::Int64 } else { Kind::Int };
            let edges = (&*self.indptr, &*self.indices, self.edge_ids.as_deref());
            GpuOutEdges::new(edges, self.num_sources, kind)
        })
    }

    pub(crate) fn census_for_gpu(&self) -> Result<Census> {
        let count = || self.out_edges_for_gpu()?.census();
        self.indexes.census.get(&self.structure(), count).map(|census| *census)
    }

    /// The attribute `weight` as a GPU's walks read it, if the relation has it.
    pub(crate) fn weights_for_gpu(&self, weight: Option<&str>) -> Result<Option<Arc<OutWeights>>> {
        let Some(attribute) = weight.and_then(|name| self.attributes.get(name)) else {
            return Ok(None);
        };
        self.checked_weights(weight)?;
        let build = || {
            self.ensure_weights(weight.unwrap_or_default())?;
            OutWeights::new((&self.indptr, &self.indices), &attribute.values, self.num_sources)
        };
        attribute.indexes.masses.get_weighted(&self.structure(), &attribute.values, build).map(Some)
    }

    fn weighted<T: Send + Sync + 'static>(
        &self,
        weight: Option<&str>,
        which: fn(&WeightIndexes) -> &Cached,
        build: impl FnOnce(Buffer<f64>) -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let Some((name, attribute)) = weight.and_then(|name| self.attributes.get_key_value(name))
        else {
            return Ok(None);
        };
        let weights = Weights::new(name, &attribute.values, self.num_edges)?;
        let index =
            which(&attribute.indexes).get_weighted(&self.structure(), &attribute.values, || {
                let view = self.view(None)?;
                build(alias::out_weights(
                    view.indices.ids()?,
                    &view.checked(name, &weights)?.0,
                    self.num_sources,
                )?)
            });
        index.map(Some)
    }
}
