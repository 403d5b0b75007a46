//! A graph's state. Format 1 has these sections, with `T` and `R` counting types from 0:
//!
//! - `graph`: `format` and `typed`, each one integer.
//! - `num_nodes`: each node type's name and count, in order.
//! - `node_attributes.T`.
//! - `node_names.T`, if there are any: `integers`; or else `offsets`, with UTF-8 `bytes` or with
//!   `binary`.
//! - `relation.R`: `name` (UTF-8 bytes), `ends` (the source and destination node types), `indptr`,
//!   `indices` and, unless they are the positions, `edge_ids`. In a graph from tables there may be
//!   `reverse_of` (another edge type) and `is_link`.
//! - `edge_attributes.R`, in the order of `indices`.
//! - `dates`, if any attributes hold dates: the integer 1 under each one's `section/name`.
//! - `held_out.H` and `held_out_attributes.H`, in a graph from a split: the edges that one type
//!   lost, laid out as a relation is.

use tch::Tensor;

use super::csc::Csc;
use super::names::NodeNames;
use super::relation::Relation;
use super::roles::Role;
use super::{Graph, NodeSet, typed};
use crate::cuda::on_host;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::Array;
use crate::storage::state::{
    self, Attributes, State, TypeIds, decode_integers, encode_integers, integers, take,
};

const FORMAT: i64 = 1;

impl Graph {
    /// The graph as named tensors, which share its memory. Derived indexes are left out.
    pub fn state(&self) -> Result<State> {
        self.apply_writes()?;
        let header =
            TypeIds::from([("format".into(), FORMAT), ("typed".into(), self.typed.into())]);
        let counts: TypeIds = self.node_types().into_iter().zip(self.node_counts()).collect();
        let mut state = State::new();
        state.insert("graph".into(), encode_integers(&header)?);
        state.insert("num_nodes".into(), encode_integers(&counts)?);
        for (at, nodes) in self.nodes.iter().enumerate() {
            state.insert(format!("node_attributes.{at}"), state::handles(&nodes.attributes));
            if !nodes.names.is_empty() {
                state.insert(format!("node_names.{at}"), state::handles(&nodes.names));
            }
        }
        for (at, edges) in self.relations.iter().enumerate() {
            state.insert(format!("relation.{at}"), structure(edges)?);
            state.insert(format!("edge_attributes.{at}"), edges.attributes_by_position());
        }
        if !self.dates.is_empty() {
            state.insert("dates".into(), encode_integers(self.dates.iter().map(|key| (key, &1)))?);
        }
        for (at, edges) in self.held_out.iter().enumerate() {
            state.insert(format!("held_out.{at}"), structure(edges)?);
            state.insert(format!("held_out_attributes.{at}"), edges.attributes_by_position());
        }
        state.values().flat_map(Attributes::values).try_for_each(crate::runtime::torch::verify)?;
        Ok(state)
    }

    /// The reverse of [`Self::state`], checked in full.
    pub fn from_state(state: State) -> Result<Self> {
        Self::from_sections(state, None)
    }

    /// As [`Self::from_state`]. For one part of a partitioned graph, `owned` says how many nodes of
    /// each type it has attributes and in-edges for.
    pub(crate) fn from_sections(mut state: State, owned: Option<&[usize]>) -> Result<Self> {
        let mut header = decode_integers(take(&mut state, "graph")?)?;
        let format = take(&mut header, "format")?;
        ensure!(
            format == FORMAT,
            "the graph's state has format {format}, but only {FORMAT} is known; upgrade graphbolt"
        );

        let mut nodes = Vec::new();
        for (name, count) in decode_integers(take(&mut state, "num_nodes")?)? {
            let attributes = take(&mut state, &format!("node_attributes.{}", nodes.len()))?;
            let whole = NodeSet::new(name.clone(), count, Attributes::new())?;
            let rows = owned.map_or(whole.count, |owned| owned[nodes.len()]);
            nodes.push(NodeSet {
                count: whole.count,
                ..NodeSet::new(name, rows as i64, attributes)?
            });
        }
        let count = state.keys().filter(|key| key.starts_with("edge_attributes.")).count();
        let mut relations = Vec::new();
        while relations.len() < count
            || state.contains_key(&format!("relation.{}", relations.len()))
        {
            let tensors = take(&mut state, &format!("relation.{}", relations.len()))?;
            let attributes = take(&mut state, &format!("edge_attributes.{}", relations.len()))?;
            relations.push(relation(tensors, attributes, &nodes, owned)?);
        }
        let is_typed = take(&mut header, "typed")? != 0;
        let mut graph = Self::of(is_typed, nodes, relations)?;
        for at in 0..graph.relations.len() {
            if let Some(forward) = graph.relations[at].role.reverse_of {
                graph = graph.with_reverse_edge_type(forward, at)?;
            }
        }
        graph.dates = state.swap_remove("dates").unwrap_or_default().into_keys().collect();
        while let Some(tensors) = state.swap_remove(&format!("held_out.{}", graph.held_out.len())) {
            let attributes =
                take(&mut state, &format!("held_out_attributes.{}", graph.held_out.len()))?;
            graph.held_out.push(relation(tensors, attributes, &graph.nodes, None)?);
        }
        for at in 0..graph.nodes.len() {
            if let Some(names) = state.swap_remove(&format!("node_names.{at}")) {
                // `torch.load` may have put them on a GPU with the rest.
                let names = names.into_iter().map(|(key, names)| Ok((key, on_host(&names)?)));
                let names = names.collect::<Result<_>>()?;
                graph = graph.with_node_names(at, NodeNames::from_tensors(names)?)?;
            }
        }
        if !is_typed {
            graph.ensure_plain("its state is damaged")?;
        }
        Ok(graph)
    }
}

fn structure(edges: &Relation) -> Result<Attributes> {
    let ends = [edges.source as i64, edges.destination as i64];
    let mut tensors = Attributes::from([
        ("name".into(), Tensor::f_from_slice(edges.name.as_bytes())?),
        ("ends".into(), Tensor::f_from_slice(&ends)?),
        ("indptr".into(), edges.indptr.shallow_clone()),
        ("indices".into(), edges.indices.shallow_clone()),
    ]);
    tensors.extend(edges.edge_ids.as_ref().map(|ids| ("edge_ids".into(), ids.shallow_clone())));
    tensors.extend(edges.role.tensors()?);
    Ok(tensors)
}

fn relation(
    mut tensors: Attributes,
    attributes: Attributes,
    nodes: &[NodeSet],
    owned: Option<&[usize]>,
) -> Result<Relation> {
    let name = on_host(&take(&mut tensors, "name")?)?;
    let name = String::from_utf8(Array::vector("name", &name)?.bytes().to_vec())
        .map_err(|_| error!("the graph's state is damaged: an edge type's name is not UTF-8"))?;
    let [source, destination] =
        integers("ends", &take(&mut tensors, "ends")?)?.map(|end| end as usize);
    let (indptr, indices) = (take(&mut tensors, "indptr")?, take(&mut tensors, "indices")?);
    // A part's edge ids are the whole graph's, so they are not checked to be a permutation.
    let mut edge_ids = tensors.swap_remove("edge_ids");
    let csc = Csc { indptr, indices, edge_ids: edge_ids.take_if(|_| owned.is_none()), attributes };
    let num_sources = typed(nodes, source, "node")?.count;
    let mut csc = csc.checked(Some(num_sources))?;
    if let Some(ids) = edge_ids {
        let array = Array::vector("edge_ids", &ids)?;
        array.ensure_len(csc.indices.numel(), "edges")?;
        array.ensure_width(csc.indptr.f_kind()?)?;
        csc.edge_ids = Some(ids);
    }
    let (rows, count) = (csc.indptr.numel() - 1, typed(nodes, destination, "node")?.count);
    let count = owned.map_or(count, |owned| owned[destination]);
    ensure!(rows == count, "the graph's state is damaged: indptr covers {rows} nodes, not {count}");
    let edges = Relation::between(name, [(source, num_sources), (destination, count)], csc)?;
    Ok(Relation { role: Role::from_tensors(&tensors)?, ..edges })
}
