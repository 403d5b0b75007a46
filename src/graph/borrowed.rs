//! A graph around tensors that the caller passes anew on each call, as traced programs must.
//!
//! The graph lasts for one call, but its indexes are cached for as long as the tensors' storages
//! live. The first such call after the storages are freed drops them.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use tch::Tensor;

use super::attribute::Attribute;
use super::build::{PLAIN_EDGES, PLAIN_NODES};
use super::relation::Relation;
use super::{Graph, NodeSet};
use crate::cpu::csr::num_rows;
use crate::runtime::error::Result;
use crate::runtime::tensor::{ArgumentInfo, Shared};
use crate::runtime::torch::{WeakStorage, layout_of};

type Entry = Arc<(Vec<(WeakStorage, usize)>, Arc<dyn Any + Send + Sync>)>;

static KEPT: LazyLock<ArcSwap<Vec<Entry>>> = LazyLock::new(ArcSwap::default);

/// The cached `T` for these tensors, made on first use. They are identified by storage and address.
fn kept_for<T: Any + Default + Send + Sync>(tensors: &[&Tensor]) -> Result<Arc<T>> {
    let place = |tensor: &&Tensor| Ok((WeakStorage::of(tensor)?, layout_of(tensor)?.address));
    let storages: Vec<_> = tensors.iter().map(place).collect::<Result<_>>()?;
    let is_alive = |entry: &Entry| entry.0.iter().all(|(storage, _)| storage.is_alive());
    let kept = KEPT.load();
    let found = kept
        .iter()
        .filter(|entry| entry.0 == storages)
        .find_map(|entry| entry.1.clone().downcast().ok());
    if let Some(found) = found.as_ref().filter(|_| kept.iter().all(is_alive)) {
        return Ok(Arc::clone(found));
    }
    let value = found.clone().unwrap_or_default();
    let new: Option<Entry> = found.is_none().then(|| Arc::new((storages, value.clone() as _)));
    KEPT.rcu(|kept| {
        kept.iter().filter(|entry| is_alive(entry)).chain(&new).cloned().collect::<Vec<_>>()
    });
    Ok(value)
}

/// A plain graph's arrays, with a value for each position in `indices`.
#[derive(Debug)]
#[non_exhaustive]
pub struct CscTensors {
    /// Where each node's in-edges start, and where the last one's end.
    pub indptr: Tensor,
    /// Each edge's source.
    pub indices: Tensor,
    /// Each edge's id, unless it is its position.
    pub edge_ids: Option<Tensor>,
    /// Each edge's weight, if an attribute was named.
    pub weights: Option<Tensor>,
}

impl Graph {
    /// The attribute under which [`Self::borrowing`] keeps the weights.
    pub(crate) const BORROWED_WEIGHTS: &str = "weights";

    /// The graph's own tensors, which the `csc_` ops of `torch.ops.graphbolt` take.
    pub fn csc(&self, weight: Option<&str>) -> Result<CscTensors> {
        self.ensure_plain("only a plain graph is one CSC matrix")?;
        self.ensure_intact()?;
        self.ensure_edge_attribute(weight)?;
        let edges = &self.relations[0];
        Ok(CscTensors {
            indptr: edges.indptr.shallow_clone(),
            indices: edges.indices.shallow_clone(),
            edge_ids: edges.edge_ids.as_deref().map(Tensor::shallow_clone),
            weights: weight.map(|name| edges.attributes[name].values.shallow_clone()),
        })
    }

    /// A graph that shares the tensors. They are checked on first use, and again after each write.
    pub(crate) fn borrowing(csc: CscTensors) -> Result<Self> {
        let (offsets, sources) = (
            ArgumentInfo::vector("indptr", &csc.indptr)?,
            ArgumentInfo::vector("indices", &csc.indices)?,
        );
        for ids in [&offsets, &sources] {
            if !matches!(ids.kind(), Some(tch::Kind::Int | tch::Kind::Int64)) {
                return Err(ids.wrong_dtype("int32 or int64"));
            }
        }
        let count = num_rows(offsets.len())?;
        let mut sources_of: Vec<_> =
            [&csc.indptr, &csc.indices].into_iter().chain(&csc.edge_ids).collect();
        let mut edges = Relation {
            role: Default::default(),
            name: PLAIN_EDGES.into(),
            source: 0,
            destination: 0,
            num_sources: count,
            num_destinations: count,
            num_edges: sources.len(),
            indptr: Shared::of(&csc.indptr),
            indices: Shared::of(&csc.indices),
            edge_ids: csc.edge_ids.as_ref().map(Shared::of),
            is_outgoing: None,
            attributes: Default::default(),
            indexes: kept_for(&sources_of)?,
        };
        if let Some(weights) = &csc.weights {
            sources_of.push(weights);
            let attribute = Attribute::new(weights.shallow_clone(), kept_for(&sources_of)?)?;
            ArgumentInfo::vector("weights", &attribute.values)?;
            edges.attributes.insert(Self::BORROWED_WEIGHTS.into(), attribute);
        }
        Self::of(
            false,
            vec![NodeSet::new(PLAIN_NODES.into(), count as i64, Default::default())?],
            vec![edges],
        )
    }
}
