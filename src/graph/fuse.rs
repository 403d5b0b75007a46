//! A graph in DGL's fused form.

use tch::{Kind, Tensor};

use super::Graph;
use crate::cpu::group::{Grouped, group_by_row};
use crate::fused::{FusedCscSamplingGraph, FusedFields};
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, dense_layout};
use crate::storage::state::{self, Attributes, TypeIds};

/// DGL's name for the attribute that maps a position to the user's edge id.
const EDGE_IDS: &str = "_ORIGINAL_EDGE_ID";

impl Graph {
    /// The graph in the form that DGL's GraphBolt uses. Calling its setters does not change this
    /// graph.
    ///
    /// Its edge ids are positions. Where they differ from this graph's ids, the attribute
    /// `_ORIGINAL_EDGE_ID` maps them back. A plain graph shares its tensors with the result. A
    /// typed graph is copied into one id space, and keeps only the attributes that all types have
    /// with the same dtype and row shape.
    pub fn fused(&self) -> Result<FusedCscSamplingGraph> {
        self.apply_writes()?;
        if self.typed {
            return self.fuse_types();
        }
        let edges = &self.relations[0];
        let mut edge_attributes = edges.attributes_by_position();
        if let Some(ids) = &edges.edge_ids {
            edge_attributes.entry(EDGE_IDS.into()).or_insert_with(|| ids.shallow_clone());
        }
        let fields = FusedFields {
            node_attributes: unless_empty(state::handles(&self.nodes[0].attributes)),
            edge_attributes: unless_empty(edge_attributes),
            ..FusedFields::default()
        };
        FusedCscSamplingGraph::new(
            edges.indptr.shallow_clone(),
            edges.indices.shallow_clone(),
            fields,
        )
    }

    fn fuse_types(&self) -> Result<FusedCscSamplingGraph> {
        let mut offsets = vec![0];
        self.node_counts()
            .iter()
            .for_each(|count| offsets.push(offsets[offsets.len() - 1] + count));
        let (mut src, mut dst, mut types, mut attributes) = (vec![], vec![], vec![], vec![]);
        let type_kind = if self.relations.len() <= 256 { Kind::Uint8 } else { Kind::Int };
        for (at, edges) in self.relations.iter().enumerate() {
            edges.ensure_valid()?;
            let renumbered = |ends: &Tensor, node_type: usize| {
                ids::shifted(&ids::converted(ends, Kind::Int64)?, offsets[node_type])
            };
            src.push(renumbered(&edges.indices, edges.source)?);
            dst.push(renumbered(&edges.destinations()?, edges.destination)?);
            let edge_type = ids::scalar(at as i64)?.f_to_kind(type_kind)?;
            types.push(edge_type.f_expand([edges.num_edges as i64], false)?);
            let ids = match &edges.edge_ids {
                Some(ids) => ids.shallow_clone(),
                None => {
                    ids::range_beside(&edges.indptr, 0..edges.num_edges, edges.indptr.f_kind()?)?
                }
            };
            attributes.push(edges.attributes_by_position());
            attributes[at].entry(EDGE_IDS.into()).or_insert(ids);
        }
        let (src, dst) = (ids::joined(&src)?, ids::joined(&dst)?);
        let (src, dst) = (Array::vector("indices", &src)?, Array::vector("indptr", &dst)?);
        // The sort is stable, so each node's edges stay in the order of their types.
        let nodes = (self.num_nodes() as usize, "nodes");
        let (src, dst) = (src.ids_as::<i64>()?, ("indptr", dst.ids_as::<i64>()?));
        let grouped: Grouped<i64, _, _> = group_by_row(dst, nodes, |at| (src[at], at as i64))?;
        let order = grouped.second.into_tensor()?;

        let mut edge_attributes = join(&attributes)?;
        for values in edge_attributes.values_mut() {
            *values = index_select(values, &order)?;
        }
        let node_attributes: Vec<_> =
            self.nodes.iter().map(|nodes| state::handles(&nodes.attributes)).collect();
        let edge_names =
            self.edge_types().into_iter().map(|(src, name, dst)| format!("{src}:{name}:{dst}"));
        let edge_type_to_id: TypeIds = edge_names.zip(0..).collect();
        ensure!(
            edge_type_to_id.len() == self.relations.len(),
            "two of the edge types {:?} have one name when joined with ':'; rename one",
            self.edge_types()
        );
        let (wide_offsets, wide_ids) = self.is_wide()?;
        let kind = |wide: bool, most: i64| {
            if wide || most > i32::MAX.into() { Kind::Int64 } else { Kind::Int }
        };
        let id_kind = kind(wide_ids, self.num_nodes());
        let fields = FusedFields {
            node_type_offset: Some(Tensor::f_from_slice(&offsets)?.f_to_kind(id_kind)?),
            type_per_edge: Some(index_select(&ids::joined(&types)?, &order)?),
            node_type_to_id: Some(self.node_types().into_iter().zip(0..).collect::<TypeIds>()),
            edge_type_to_id: Some(edge_type_to_id),
            node_attributes: unless_empty(join(&node_attributes)?),
            edge_attributes: Some(edge_attributes),
        };
        let indptr =
            grouped.indptr.into_tensor()?.f_to_kind(kind(wide_offsets, self.num_edges()))?;
        FusedCscSamplingGraph::new(
            indptr,
            ids::converted(&grouped.first.into_tensor()?, id_kind)?,
            fields,
        )
    }
}

fn unless_empty(attributes: Attributes) -> Option<Attributes> {
    Some(attributes).filter(|attributes| !attributes.is_empty())
}

/// Concatenates, type after type, each attribute that all types have with one dtype and row shape.
fn join(types: &[Attributes]) -> Result<Attributes> {
    let mut joined = Attributes::new();
    for name in types[0].keys() {
        let parts: Option<Vec<_>> = types.iter().map(|attributes| attributes.get(name)).collect();
        let Some(mut parts) = parts else { continue };
        ensure!(parts.iter().all(|part| part.dim() > 0), "attribute '{name}' has lost its rows");
        // Ignore parts with no rows, such as `tensor([])`, whose dtype and shape mean nothing.
        parts.sort_by_key(|part| part.size()[0] == 0);
        parts.truncate(parts.iter().filter(|part| part.size()[0] > 0).count().max(1));
        let form = |part: &Tensor| {
            dense_layout(name, part).map(|it| (it.dtype, part.size()[1..].to_vec()))
        };
        let forms: Vec<_> = parts.iter().map(|part| form(part)).collect::<Result<_>>()?;
        if forms.iter().all(|form| *form == forms[0]) {
            parts.iter().try_for_each(|part| crate::runtime::torch::verify(part))?;
            joined.insert(name.clone(), ids::joined(&parts)?);
        }
    }
    Ok(joined)
}
