//! The schemas that build a `torch.classes.graphbolt.Graph`, read it back and store it.

use std::pin::Pin;
use std::sync::Arc;

use tch::Tensor;

use super::ffi::{self, Class, Stack, Value};
use super::registry::Registry;
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::graph::build::{GraphOptions, TypedEdges, TypedNodes};
use crate::graph::growth::GrowingGraph;
use crate::graph::{EdgeType, Graph};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::torch;
use crate::storage::state::Attributes;

const CLASS: Class = Class::Graph;

pub(super) fn register(registry: &mut Registry) {
    constructors(registry);
    properties(registry);
    storage(registry);
    dates(registry);
    roles(registry);
}

fn constructors(registry: &mut Registry) {
    const ATTRIBUTES: &str =
        "Dict(str, Tensor)? edge_attributes=None, Dict(str, Tensor)? node_attributes=None";
    type Given = Option<Attributes>;
    registry.op(
        &format!(
            "graph_from_edges(Tensor src, Tensor dst, int? num_nodes=None, bool undirected=False, \
             {ATTRIBUTES}) -> $Graph"
        ),
        |src: Tensor,
         dst: Tensor,
         num_nodes: Option<i64>,
         undirected,
         edges: Given,
         nodes: Given| {
            let options = GraphOptions::new()
                .undirected(undirected)
                .edge_attributes(edges.unwrap_or_default())
                .node_attributes(nodes.unwrap_or_default());
            Graph::from_edges(
                &src,
                &dst,
                num_nodes.into_iter().fold(options, GraphOptions::num_nodes),
            )
        },
    );
    registry.op(
        &format!("graph_from_csc(Tensor indptr, Tensor indices, {ATTRIBUTES}) -> $Graph"),
        |indptr: Tensor, indices: Tensor, edges: Given, nodes: Given| {
            Graph::from_csc(&indptr, &indices, edges.unwrap_or_default(), nodes.unwrap_or_default())
        },
    );
    registry.op(
        "graph_from_typed_edges((str, str, str)[] edge_types, Tensor[] src, Tensor[] dst, \
         Dict(str, Tensor)[] edge_attributes, str[] node_types, int?[] num_nodes, \
         Dict(str, Tensor)[] node_attributes) -> $Graph",
        from_typed_edges,
    );
    registry.op("_as_uncounted(Tensor values) -> Tensor", |values: Tensor| {
        torch::as_uncounted(&values)
    });
    registry
        .op("graph_from_state(Dict(str, Dict(str, Tensor)) state) -> $Graph", Graph::from_state);
}

fn from_typed_edges(
    edge_types: Vec<EdgeType>,
    src: Vec<Tensor>,
    dst: Vec<Tensor>,
    edge_attributes: Vec<Attributes>,
    node_types: Vec<String>,
    num_nodes: Vec<Option<i64>>,
    node_attributes: Vec<Attributes>,
) -> Result<Graph> {
    ensure!(
        [src.len(), dst.len(), edge_attributes.len()] == [edge_types.len(); 3],
        "src, dst and edge_attributes need an entry for each of the {} edge types",
        edge_types.len()
    );
    ensure!(
        [num_nodes.len(), node_attributes.len()] == [node_types.len(); 2],
        "num_nodes and node_attributes need an entry for each of the {} node types",
        node_types.len()
    );
    let edges = src.into_iter().zip(dst).zip(edge_attributes);
    let edges = edges.map(|((src, dst), attributes)| TypedEdges { src, dst, attributes });
    let nodes = num_nodes.into_iter().zip(node_attributes);
    let nodes = nodes.map(|(count, attributes)| TypedNodes { count, attributes });
    Graph::from_typed_edges(edge_types.into_iter().zip(edges), node_types.into_iter().zip(nodes))
}

fn properties(registry: &mut Registry) {
    registry.method(CLASS, "is_typed() -> bool", |Outline(graph)| Ok(graph.is_typed()));
    registry.method(CLASS, "num_nodes() -> int", |graph: GrowingGraph| {
        Ok(graph.node_counts().iter().sum::<i64>())
    });
    registry.method(CLASS, "num_edges() -> int", |graph: GrowingGraph| {
        Ok(graph.edge_counts().iter().sum::<i64>())
    });
    registry.method(CLASS, "node_counts() -> int[]", |graph: GrowingGraph| Ok(graph.node_counts()));
    registry.method(CLASS, "edge_counts() -> int[]", |graph: GrowingGraph| Ok(graph.edge_counts()));
    registry.method(CLASS, "node_types() -> str[]", |Outline(graph)| Ok(graph.node_types()));
    registry.method(CLASS, "edge_types() -> ((str[], str[], str[]))", |Outline(graph)| {
        Ok(graph.edge_types().into_iter().collect::<(Vec<_>, Vec<_>, Vec<_>)>())
    });
    registry.method(
        CLASS,
        "edges(int edge_type=0) -> ((Tensor, Tensor))",
        |graph: Arc<Graph>, at| graph.edges(at),
    );
    registry.method(
        CLASS,
        "node_attributes(int node_type=0) -> Dict(str, Tensor)",
        |graph: GrowingGraph, at| graph.node_attributes(at),
    );
    registry.method(
        CLASS,
        "edge_attributes(int edge_type=0) -> Dict(str, Tensor)",
        |graph: Arc<Graph>, at| graph.edge_attributes(at),
    );
    registry.method(
        CLASS,
        "_large_edge_attributes(int edge_type) -> str[]",
        |graph: Arc<Graph>, at| graph.large_edge_attributes(at),
    );
    registry.method(
        CLASS,
        "edge_attribute(str name, int edge_type=0) -> Tensor",
        |graph: Arc<Graph>, name: String, at| graph.edge_attribute(at, &name),
    );
    registry.method(
        CLASS,
        "csc(str? weight=None) -> ((Tensor, Tensor, Tensor?, Tensor?))",
        |graph: Arc<Graph>, weight: Option<String>| {
            graph
                .csc(weight.as_deref())
                .map(|csc| (csc.indptr, csc.indices, csc.edge_ids, csc.weights))
        },
    );
    registry.method(CLASS, "fused() -> $FusedCSCSamplingGraph", |graph: Arc<Graph>| graph.fused());
}

fn storage(registry: &mut Registry) {
    registry
        .method(CLASS, "device() -> str", |Outline(graph)| Ok(torch::device_name(graph.indices())));
    registry.method(CLASS, "is_pinned() -> bool", |graph: Arc<Graph>| graph.is_pinned());
    registry.method(
        CLASS,
        "to_device_of(Tensor like) -> $Graph",
        |graph: Arc<Graph>, like: Tensor| graph.to_device_of(&like),
    );
    registry.method(CLASS, "pin_memory() -> $Graph", |graph: Arc<Graph>| graph.pin_memory());
    registry.method(
        CLASS,
        "node_attribute_names(int node_type=0) -> str[]",
        |Outline(graph), at| graph.node_attribute_names(at),
    );
    registry.method(
        CLASS,
        "edge_attribute_names(int edge_type=0) -> str[]",
        |Outline(graph), at| graph.edge_attribute_names(at),
    );
}

fn dates(registry: &mut Registry) {
    registry.method(
        CLASS,
        "with_node_dates(str name, int node_type=0) -> $Graph",
        |graph: Arc<Graph>, name: String, at| Graph::clone(&graph).with_node_dates(at, &name),
    );
    registry.method(
        CLASS,
        "with_edge_dates(str name, int edge_type=0) -> $Graph",
        |graph: Arc<Graph>, name: String, at| Graph::clone(&graph).with_edge_dates(at, &name),
    );
    registry.method(CLASS, "holds_dates(str name) -> bool", |Outline(graph), name: String| {
        graph.holds_dates(&name)
    });
    registry.method(
        CLASS,
        "check_times(str name, Tensor times) -> NoneType",
        |Outline(graph), name: String, times: Tensor| graph.check_times(&name, &times),
    );
}

fn roles(registry: &mut Registry) {
    registry.method(
        CLASS,
        "with_edge_roles((int, int)[] reverses, int[] links) -> $Graph",
        |graph: Arc<Graph>, reverses: Vec<(usize, usize)>, links: Vec<usize>| {
            let pair =
                |graph: Graph, (forward, reverse)| graph.with_reverse_edge_type(forward, reverse);
            let graph = reverses.into_iter().try_fold(Graph::clone(&graph), pair)?;
            links.into_iter().try_fold(graph, Graph::with_links)
        },
    );
}

impl FromValue for GrowingGraph {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::Graph(graph) => Ok(graph.clone()),
            _ => Err(error!("expected a Graph")),
        }
    }
}

/// A graph that has grown is compacted first.
impl FromValue for Arc<Graph> {
    fn from_value(value: &Value) -> Result<Self> {
        GrowingGraph::from_value(value)?.graph()
    }
}

/// For a closure that reads only what does not change as a graph grows, and so need not compact it.
pub(super) struct Outline(pub(super) Arc<Graph>);

impl FromValue for Outline {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(Self(GrowingGraph::from_value(value)?.outline()))
    }
}

impl IntoValue for GrowingGraph {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_object(out, CLASS, Object::boxed(Held::Graph(self)));
    }
}

impl IntoValue for Graph {
    fn push(self, out: Pin<&mut Stack>) {
        GrowingGraph::from(self).push(out);
    }
}
