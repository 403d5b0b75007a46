//! One hop of neighbours from a fused graph.

use tch::{Kind, Tensor};

use super::FusedCscSamplingGraph;
use crate::cpu::column::Column;
use crate::cpu::csr;
use crate::cpu::rows::Plan;
use crate::cpu::sample::{Sampler, TimeFilter};
use crate::cuda;
use crate::primitives::draw::{DrawOptions, parse_fanouts};
use crate::primitives::ids;
use crate::primitives::select::{index_select, select_columns, select_valid};
use crate::primitives::weights::Weights;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::with_ids;
use crate::runtime::random;
use crate::runtime::rng::Key;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};
use crate::storage::state::{SharedAttributes, no_such_attribute};

/// Some in-edges of each listed node, in CSC form. Sources keep the graph's ids.
#[derive(Debug)]
#[non_exhaustive]
pub struct FusedSampledSubgraph {
    /// Column `i` is the edges `indptr[i]..indptr[i + 1]`.
    pub indptr: Tensor,
    /// Each edge's source.
    pub indices: Tensor,
    /// The node that each column belongs to.
    pub original_column_node_ids: Tensor,
    /// All the graph's nodes for `in_subgraph`, and otherwise `None`.
    pub original_row_node_ids: Option<Tensor>,
    /// Each edge's position in the graph.
    pub original_edge_ids: Option<Tensor>,
    /// Each edge's type, if the graph has types.
    pub type_per_edge: Option<Tensor>,
}

/// The times of a temporal sample. An edge must be strictly earlier than its column.
#[derive(Clone, Copy, Debug)]
pub struct Timestamps<'a> {
    /// An int64 time for each listed node.
    pub nodes: &'a Tensor,
    /// The node attribute that dates an edge's source, integer or floating.
    pub node_attribute: Option<&'a str>,
    /// The edge attribute that dates an edge, integer or floating.
    pub edge_attribute: Option<&'a str>,
}

/// Each listed node's time, and the times of the sources and of the edges.
type Times<'a> = (&'a Tensor, Option<&'a Tensor>, Option<&'a Tensor>);

/// A sampling call whose lengths and dtypes are right.
pub(super) struct Checked<'a> {
    pub(super) nodes: &'a Tensor,
    pub(super) types: Option<&'a Tensor>,
    pub(super) fanouts: Vec<usize>,
    pub(super) options: &'a DrawOptions,
    pub(super) weights: Option<(&'a str, &'a Tensor)>,
    pub(super) times: Option<Times<'a>>,
    pub(super) key: Key,
}

impl FusedCscSamplingGraph {
    /// Every in-edge of each of `nodes`, by ascending id. `indptr` and the edge ids are int64.
    pub fn in_subgraph(&self, nodes: &Tensor) -> Result<FusedSampledSubgraph> {
        let sources = ArgumentInfo::vector("indices", &self.indices)?;
        if sources.len() > 0 && !sources.is_integer() {
            return Err(sources.wrong_dtype("int32 or int64"));
        }
        self.types(sources.len())?;
        let (indptr, indices, edge_ids) = select_columns(&self.indptr, &self.indices, nodes)?;
        let num_nodes = csr::num_rows(ArgumentInfo::vector("indptr", &self.indptr)?.len())?;
        Ok(FusedSampledSubgraph {
            indptr,
            indices,
            original_column_node_ids: nodes.f_to_kind(self.indptr.f_kind()?)?,
            original_row_node_ids: Some(ids::range_beside(nodes, 0..num_nodes, Kind::Int64)?),
            type_per_edge: self.types_of(&edge_ids)?,
            original_edge_ids: Some(edge_ids),
        })
    }

    /// Samples in-edges of each of `nodes`, or of every node.
    ///
    /// `fanouts` has one count, or one per edge type; -1 takes every edge of positive weight.
    /// Without replacement, so does a count that is not below their number.
    pub fn sample_neighbors(
        &self,
        nodes: Option<&Tensor>,
        fanouts: &[i64],
        return_eids: bool,
        options: impl TryInto<DrawOptions, Error = Error>,
    ) -> Result<FusedSampledSubgraph> {
        let nodes = match nodes {
            Some(nodes) => nodes.shallow_clone(),
            None => {
                ids::range_beside(&self.indptr, 0..self.num_nodes()?.max(0) as usize, Kind::Int64)?
            }
        };
        self.sample(nodes, None, fanouts, return_eids, &options.try_into()?)
    }

    /// As [`Self::sample_neighbors`], among the edges that are earlier than their column's time.
    pub fn temporal_sample_neighbors(
        &self,
        nodes: &Tensor,
        timestamps: Timestamps<'_>,
        fanouts: &[i64],
        return_eids: bool,
        options: impl TryInto<DrawOptions, Error = Error>,
    ) -> Result<FusedSampledSubgraph> {
        let now = ArgumentInfo::vector("nodes_timestamp", timestamps.nodes)?;
        now.ensure_len(ArgumentInfo::vector("nodes", nodes)?.len(), "nodes listed")?;
        if now.kind() != Some(Kind::Int64) && (now.len() > 0 || now.kind() == Some(Kind::Int)) {
            return Err(now.wrong_dtype("int64"));
        }
        let (num_nodes, num_edges) =
            (self.num_nodes()?.max(0) as usize, self.num_edges()? as usize);
        let node_times =
            times(&self.node_attributes, timestamps.node_attribute, num_nodes, "node")?;
        let edge_times =
            times(&self.edge_attributes, timestamps.edge_attribute, num_edges, "edge")?;
        let filter = node_times.or(edge_times).map(|_| (timestamps.nodes, node_times, edge_times));
        self.sample(nodes.shallow_clone(), filter, fanouts, return_eids, &options.try_into()?)
    }

    fn sample(
        &self,
        nodes: Tensor,
        times: Option<Times<'_>>,
        fanouts: &[i64],
        return_eids: bool,
        options: &DrawOptions,
    ) -> Result<FusedSampledSubgraph> {
        ArgumentInfo::vector("indptr", &self.indptr)?;
        let sources = ArgumentInfo::vector("indices", &self.indices)?;
        ArgumentInfo::vector("nodes", &nodes)?;
        let num_edges = sources.len();
        let types = self.types(num_edges)?;
        ensure!(!fanouts.is_empty(), "fanouts is empty; give one, or one per edge type");
        ensure!(
            fanouts.len() == 1 || types.is_some(),
            "{} fanouts were given, but the graph has no type_per_edge; give one",
            fanouts.len()
        );
        let weights = match options.weight.as_deref() {
            None | Some("") => None,
            Some(name) => Some((name, attribute(&self.edge_attributes, name, "edge")?)),
        };
        weights.map_or(Ok(()), |(name, weights)| Weights::check(name, weights, num_edges))?;
        let call = Checked {
            nodes: &nodes,
            types,
            fanouts: parse_fanouts(fanouts)?,
            options,
            weights,
            times,
            key: match options.seed {
                Some(_) => random::next_key(options.seed).child(0),
                None => random::next_key(None),
            },
        };
        let (indptr, mut indices, edge_ids) =
            match cuda::is_cuda(&nodes) || cuda::is_cuda(&self.indptr) {
                true => self.take_on_gpu(&call)?,
                false => self.take_on_cpu(&call)?,
            };
        if !matches!(sources.kind(), Some(Kind::Int | Kind::Int64)) {
            indices = index_select(&self.indices, &edge_ids)?; // Empty, in the graph's odd dtype.
        }
        Ok(FusedSampledSubgraph {
            indptr,
            indices,
            original_column_node_ids: nodes.shallow_clone(),
            original_row_node_ids: None,
            type_per_edge: self.types_of(&edge_ids)?,
            original_edge_ids: return_eids.then_some(edge_ids),
        })
    }

    /// `(indptr, indices, edge_ids)`.
    pub(super) fn take_on_cpu(&self, call: &Checked<'_>) -> Result<(Tensor, Tensor, Tensor)> {
        fn column<'a>(array: &'a Option<Array<'_>>) -> Result<Option<Column<'a>>> {
            array.as_ref().map(Array::column).transpose()
        }

        let offsets = Array::vector("indptr", &self.indptr)?;
        let sources = Array::vector("indices", &self.indices)?;
        let (listed, num_edges) = (Array::vector("nodes", call.nodes)?, sources.len());
        let strided =
            |name, tensor: Option<_>| tensor.map(|it| Array::strided(name, it)).transpose();
        let types = strided("type_per_edge", call.types)?;
        let weights =
            call.weights.map(|(name, it)| Weights::new(name, it, num_edges)).transpose()?;
        let now = call.times.map(|times| Array::vector("nodes_timestamp", times.0)).transpose()?;
        let node_times = strided("the nodes' times", call.times.and_then(|times| times.1))?;
        let edge_times = strided("the edges' times", call.times.and_then(|times| times.2))?;
        let time = match &now {
            Some(now) => Some(TimeFilter {
                columns: now.ids_as()?,
                nodes: column(&node_times)?.zip(node_times.as_ref().map(|times| times.len())),
                edges: column(&edge_times)?,
            }),
            None => None,
        };

        let (indptr, indices) = (offsets.ids()?, sources.ids()?);
        let sampler = Sampler {
            replace: call.options.replace,
            labor: call.options.labor,
            types: column(&types)?,
            weights: weights.as_ref().map(Weights::column).transpose()?,
            time,
            ..Sampler::uniform(indices, &call.fanouts, call.key)
        };
        let plan = Plan::new((indptr, num_edges), ("nodes", listed.ids()?), &sampler)
            .map_err(crate::runtime::error::Error::index_as_invalid)?;
        with_ids!(|indptr, indices| fill(&plan, indptr, indices))
    }

    fn types(&self, num_edges: usize) -> Result<Option<&Tensor>> {
        let Some(tensor) = &self.type_per_edge else { return Ok(None) };
        let types = ArgumentInfo::vector("type_per_edge", tensor)?;
        types.ensure_len(num_edges, "edges")?;
        if num_edges > 0 && !types.is_integer() {
            return Err(types.wrong_dtype("of an integer dtype"));
        }
        Ok(Some(tensor))
    }

    fn types_of(&self, edge_ids: &Tensor) -> Result<Option<Tensor>> {
        self.type_per_edge.as_ref().map(|types| select_valid(types, edge_ids, false)).transpose()
    }
}

/// `_indptr` gives the width of the offsets and edge ids.
fn fill<O: TensorId, I: TensorId>(
    plan: &Plan<'_>,
    _indptr: &[O],
    indices: &[I],
) -> Result<(Tensor, Tensor, Tensor)> {
    plan.fill::<O, I>(Some(indices), None)?.into_tensors()
}

fn attribute<'a>(
    attributes: &'a Option<SharedAttributes>,
    name: &str,
    thing: &str,
) -> Result<&'a Tensor> {
    match attributes.as_ref().and_then(|attributes| attributes.get(name)) {
        Some(tensor) => Ok(tensor),
        None => Err(no_such_attribute(name, thing, attributes.iter().flat_map(|all| all.keys()))),
    }
}

fn times<'a>(
    attributes: &'a Option<SharedAttributes>,
    name: Option<&'a str>,
    count: usize,
    thing: &str,
) -> Result<Option<&'a Tensor>> {
    let Some(name) = name else { return Ok(None) };
    let tensor = attribute(attributes, name, thing)?;
    let times = ArgumentInfo::vector(name, tensor)?;
    times.ensure_len(count, &format!("{thing}s"))?;
    if !(times.is_integer() || times.is_floating()) {
        return Err(times.wrong_dtype("integer or floating to serve as timestamps"));
    }
    Ok(Some(tensor))
}
