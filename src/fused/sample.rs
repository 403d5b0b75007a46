//! One hop of neighbours from a fused graph.

use tch::{Kind, Tensor};

use super::FusedCscSamplingGraph;
use crate::cpu::csr;
use crate::cpu::id::{self, Ids, with_ids};
use crate::cpu::rows::Plan;
use crate::cpu::sample::{Sampler, TimeFilter};
use crate::error::ensure;
use crate::options::{Weights, parse_fanouts};
use crate::select::{index_select, select_columns};
use crate::state::{SharedAttributes, no_such_attribute};
use crate::tensor::{Array, TensorId};
use crate::{Result, SampleOptions, random};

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

impl FusedCscSamplingGraph {
    /// Every in-edge of each of `nodes`, by ascending id. `indptr` and the edge ids are int64.
    pub fn in_subgraph(&self, nodes: &Tensor) -> Result<FusedSampledSubgraph> {
        let sources = Array::strided("indices", &self.indices)?;
        if sources.len() > 0 && !sources.is_integer() {
            return Err(sources.wrong_dtype("int32 or int64"));
        }
        self.types(sources.len())?;
        let (indptr, indices, edge_ids) = select_columns(&self.indptr, &self.indices, nodes)?;
        let num_nodes = csr::num_rows(Array::strided("indptr", &self.indptr)?.len())?;
        Ok(FusedSampledSubgraph {
            indptr,
            indices,
            original_column_node_ids: nodes.f_to_kind(self.indptr.f_kind()?)?,
            original_row_node_ids: Some(id::range::<i64>(num_nodes)?.into_tensor()?),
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
        options: &SampleOptions,
    ) -> Result<FusedSampledSubgraph> {
        let nodes = match nodes {
            Some(nodes) => nodes.shallow_clone(),
            None => id::range::<i64>(self.num_nodes()?.max(0) as usize)?.into_tensor()?,
        };
        self.sample(nodes, None, fanouts, return_eids, options)
    }

    /// As [`Self::sample_neighbors`], among the edges that are earlier than their column's time.
    pub fn temporal_sample_neighbors(
        &self,
        nodes: &Tensor,
        timestamps: Timestamps<'_>,
        fanouts: &[i64],
        return_eids: bool,
        options: &SampleOptions,
    ) -> Result<FusedSampledSubgraph> {
        let now = Array::vector("nodes_timestamp", timestamps.nodes)?;
        now.ensure_len(Array::strided("nodes", nodes)?.len(), "nodes listed")?;
        let Ids::I64(columns) = now.ids().map_err(|_| now.wrong_dtype("int64"))? else {
            return Err(now.wrong_dtype("int64"));
        };
        let (num_nodes, num_edges) =
            (self.num_nodes()?.max(0) as usize, self.num_edges()? as usize);
        let node_times =
            times(&self.node_attributes, timestamps.node_attribute, num_nodes, "node")?;
        let edge_times =
            times(&self.edge_attributes, timestamps.edge_attribute, num_edges, "edge")?;
        let filter = TimeFilter {
            columns,
            nodes: node_times
                .as_ref()
                .map(Array::column)
                .transpose()?
                .map(|times| (times, num_nodes)),
            edges: edge_times.as_ref().map(Array::column).transpose()?,
        };
        let filter = Some(filter).filter(|filter| filter.nodes.is_some() || filter.edges.is_some());
        self.sample(nodes.shallow_clone(), filter, fanouts, return_eids, options)
    }

    fn sample(
        &self,
        nodes: Tensor,
        time: Option<TimeFilter<'_>>,
        fanouts: &[i64],
        return_eids: bool,
        options: &SampleOptions,
    ) -> Result<FusedSampledSubgraph> {
        let offsets = Array::vector("indptr", &self.indptr)?;
        let sources = Array::vector("indices", &self.indices)?;
        let listed = Array::vector("nodes", &nodes)?;
        let num_edges = sources.len();
        let types = self.types(num_edges)?;
        ensure!(!fanouts.is_empty(), "fanouts is empty; give one, or one per edge type");
        ensure!(
            fanouts.len() == 1 || types.is_some(),
            "{} fanouts were given, but the graph has no type_per_edge; give one",
            fanouts.len()
        );
        ensure!(
            !options.disjoint && options.time.is_none() && options.excluded.is_empty(),
            "the options disjoint, time and exclude are for a Graph, not a fused graph"
        );
        let weights = match options.weight.as_deref() {
            None | Some("") => None,
            Some(name) => Some(Weights::new(
                name,
                attribute(&self.edge_attributes, name, "edge")?,
                num_edges,
            )?),
        };

        let (indptr, indices) = (offsets.ids()?, sources.ids()?);
        let sampler = Sampler {
            fanouts: &parse_fanouts(fanouts)?,
            replace: options.replace,
            labor: options.labor,
            sources: indices,
            types: types.as_ref().map(Array::column).transpose()?,
            weights: weights.as_ref().map(Weights::column).transpose()?,
            hubs: None,
            period: None,
            holes: None,
            time,
            key: match options.seed {
                Some(_) => random::next_key(options.seed).child(0),
                None => random::next_key(None),
            },
        };
        let plan = Plan::new((indptr, num_edges), ("nodes", listed.ids()?), &sampler)
            .map_err(crate::Error::index_as_invalid)?;
        let (indptr, mut indices, edge_ids) =
            with_ids!(|indptr, indices| fill(&plan, indptr, indices))?;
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

    fn types(&self, num_edges: usize) -> Result<Option<Array<'_>>> {
        let Some(types) = &self.type_per_edge else { return Ok(None) };
        let types = Array::strided("type_per_edge", types)?;
        types.ensure_len(num_edges, "edges")?;
        if num_edges > 0 && !types.is_integer() {
            return Err(types.wrong_dtype("of an integer dtype"));
        }
        Ok(Some(types))
    }

    fn types_of(&self, edge_ids: &Tensor) -> Result<Option<Tensor>> {
        self.type_per_edge.as_ref().map(|types| index_select(types, edge_ids)).transpose()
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
) -> Result<Option<Array<'a>>> {
    let Some(name) = name else { return Ok(None) };
    let times = Array::strided(name, attribute(attributes, name, thing)?)?;
    times.ensure_len(count, &format!("{thing}s"))?;
    if !(times.is_integer() || times.is_floating()) {
        return Err(times.wrong_dtype("integer or floating to serve as timestamps"));
    }
    Ok(Some(times))
}
