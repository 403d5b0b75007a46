//! The schemas of DGL's fused graph, of December 2023 and of version 2.1.0.

use std::pin::Pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tch::Tensor;

use super::ffi::{self, Class, Stack, Value};
use super::registry::Registry;
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::fused::{FusedCscSamplingGraph as Fused, FusedFields, FusedSampledSubgraph, Timestamps};
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::{Result, error};
use crate::storage::state::{Attributes, TypeIds};

const CLASS: Class = Class::FusedCSCSamplingGraph;

pub(super) fn register(registry: &mut Registry) {
    constructors(registry);
    fields(registry);
    sampling(registry);
}

fn constructors(registry: &mut Registry) {
    const SHARED: &str = "Tensor indptr, Tensor indices, Tensor? node_type_offset, Tensor? type_per_edge, \
                          Dict(str, int)? node_type_to_id, Dict(str, int)? edge_type_to_id";
    let new = |indptr,
               indices,
               node_type_offset,
               type_per_edge,
               node_type_to_id,
               edge_type_to_id,
               node_attributes,
               edge_attributes| {
        let fields = FusedFields {
            node_type_offset,
            type_per_edge,
            node_type_to_id,
            edge_type_to_id,
            node_attributes,
            edge_attributes,
        };
        Fused::new(indptr, indices, fields)
    };
    registry.op(
        &format!(
            "fused_csc_sampling_graph({SHARED}, Dict(str, Tensor)? node_attributes, \
             Dict(str, Tensor)? edge_attributes) -> $FusedCSCSamplingGraph"
        ),
        new,
    );
    // The seventh argument means something else here, so a default would not do.
    registry.op(
        &format!(
            "fused_csc_sampling_graph.edge_attributes_only({SHARED}, Dict(str, Tensor)? \
             edge_attributes) -> $FusedCSCSamplingGraph"
        ),
        move |indptr, indices, offsets, types, node_types, edge_types, edge_attributes| {
            new(indptr, indices, offsets, types, node_types, edge_types, None, edge_attributes)
        },
    );
    registry.op("load_from_shared_memory(str name) -> $FusedCSCSamplingGraph", |name: String| {
        Fused::load_from_shared_memory(&name)
    });
    registry.method(
        CLASS,
        "copy_to_shared_memory(str name) -> $FusedCSCSamplingGraph",
        |graph: Arc<Fused>, name: String| graph.copy_to_shared_memory(&name),
    );
}

fn fields(registry: &mut Registry) {
    registry.method(CLASS, "num_nodes() -> int", |graph: Arc<Fused>| graph.num_nodes());
    registry.method(CLASS, "num_edges() -> int", |graph: Arc<Fused>| graph.num_edges());
    field::<Tensor>(registry, "csc_indptr", "Tensor", Fused::csc_indptr, Fused::set_csc_indptr);
    field::<Tensor>(registry, "indices", "Tensor", Fused::indices, Fused::set_indices);
    let tensor = |registry: &mut Registry, name, get, set| {
        field::<Option<Tensor>>(registry, name, "Tensor?", get, set)
    };
    tensor(registry, "node_type_offset", Fused::node_type_offset, Fused::set_node_type_offset);
    tensor(registry, "type_per_edge", Fused::type_per_edge, Fused::set_type_per_edge);
    let ids = |registry: &mut Registry, name, get, set| {
        field::<Option<TypeIds>>(registry, name, "Dict(str, int)?", get, set)
    };
    ids(registry, "node_type_to_id", Fused::node_type_to_id, Fused::set_node_type_to_id);
    ids(registry, "edge_type_to_id", Fused::edge_type_to_id, Fused::set_edge_type_to_id);
    let attributes = |registry: &mut Registry, name, get, set| {
        field::<Option<Attributes>>(registry, name, "Dict(str, Tensor)?", get, set);
    };
    attributes(registry, "node_attributes", Fused::node_attributes, Fused::set_node_attributes);
    attributes(registry, "edge_attributes", Fused::edge_attributes, Fused::set_edge_attributes);
}

fn field<T: FromValue + IntoValue + 'static>(
    registry: &mut Registry,
    name: &str,
    schema_type: &str,
    get: fn(&Fused) -> T,
    set: fn(&mut Fused, T),
) {
    registry.method(CLASS, &format!("{name}() -> {schema_type}"), move |graph: Arc<Fused>| {
        graph.ensure_files_intact().map(|()| get(&graph))
    });
    let setter = move |cell: Arc<ArcSwap<Fused>>, value: T| {
        let mut changed = Fused::clone(&cell.load());
        set(&mut changed, value);
        // If another setter came in between, the field is carried over to the graph that it made.
        cell.rcu(|current| {
            let mut next = Fused::clone(current);
            set(&mut next, get(&changed));
            next
        });
        Ok(())
    };
    registry.method(CLASS, &format!("set_{name}({schema_type} {name}) -> NoneType"), setter);
}

fn sampling(registry: &mut Registry) {
    const OPTIONS: &str =
        "int[] fanouts, bool replace, bool layer, bool return_eids, str? probs_name";
    registry.method(
        CLASS,
        "in_subgraph(Tensor nodes) -> $FusedSampledSubgraph",
        |graph: Arc<Fused>, nodes: Tensor| graph.in_subgraph(&nodes),
    );
    registry.method(
        CLASS,
        &format!("sample_neighbors(Tensor? nodes, {OPTIONS}) -> $FusedSampledSubgraph"),
        |graph: Arc<Fused>,
         nodes: Option<Tensor>,
         fanouts: Vec<i64>,
         replace,
         labor,
         return_eids,
         weight| {
            let options = SampleOptions { replace, labor, weight, ..Default::default() };
            graph.sample_neighbors(nodes.as_ref(), &fanouts, return_eids, &options)
        },
    );
    registry.method(
        CLASS,
        &format!(
            "temporal_sample_neighbors(Tensor nodes, Tensor nodes_timestamp, {OPTIONS}, \
             str? node_timestamp_name, str? edge_timestamp_name) -> $FusedSampledSubgraph"
        ),
        |graph: Arc<Fused>,
         nodes: Tensor,
         times: Tensor,
         fanouts: Vec<i64>,
         replace,
         labor,
         return_eids,
         weight,
         node_name: Option<String>,
         edge_name: Option<String>| {
            let (node_attribute, edge_attribute) = (node_name.as_deref(), edge_name.as_deref());
            let times = Timestamps { nodes: &times, node_attribute, edge_attribute };
            let options = SampleOptions { replace, labor, weight, ..Default::default() };
            graph.temporal_sample_neighbors(&nodes, times, &fanouts, return_eids, &options)
        },
    );
    registry.method(
        CLASS,
        "sample_negative_edges_uniform((Tensor, Tensor) node_pairs, int negative_ratio, int \
         max_node_id) -> ((Tensor, Tensor))",
        |graph: Arc<Fused>, (src, _): (Tensor, Tensor), ratio, max_node_id| {
            graph.sample_negative_edges_uniform(&src, ratio, max_node_id)
        },
    );
}

impl FromValue for Arc<ArcSwap<Fused>> {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::Fused(cell) => Ok(Arc::clone(cell)),
            _ => Err(error!("expected a FusedCSCSamplingGraph")),
        }
    }
}

impl FromValue for Arc<Fused> {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(Arc::<ArcSwap<Fused>>::from_value(value)?.load_full())
    }
}

impl IntoValue for Fused {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_object(
            out,
            CLASS,
            Object::boxed(Held::Fused(Arc::new(ArcSwap::from_pointee(self)))),
        );
    }
}

impl IntoValue for FusedSampledSubgraph {
    fn push(self, mut out: Pin<&mut Stack>) {
        let (indptr, indices, columns) =
            (Some(self.indptr), Some(self.indices), Some(self.original_column_node_ids));
        for field in [
            indptr,
            indices,
            columns,
            self.original_row_node_ids,
            self.original_edge_ids,
            self.type_per_edge,
        ] {
            field.push(out.as_mut());
        }
        ffi::pack_subgraph(out);
    }
}
