//! The schemas of `torch.classes.graphbolt.Graph`.
//!
//! Results are tuples of tensors and flat lists. A typed result's lists go by type, or by layer and
//! then by edge type.

use std::pin::Pin;
use std::sync::Arc;

use tch::Tensor;

use super::ffi::{self, Class, Stack, Value};
use super::registry::Registry;
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::error::{ensure, error};
use crate::{
    Attributes, Block, EdgeType, Graph, GraphOptions, Neighbors, Result, SampleOptions, TypedEdges,
    TypedNodes,
};

const CLASS: Class = Class::Graph;
const OPTIONS: &str = "bool replace=False, bool labor=False, str? weight=None, int? seed=None";

pub(super) fn register(registry: &mut Registry) {
    constructors(registry);
    properties(registry);
    plain_sampling(registry);
    typed_sampling(registry);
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
    registry.method(CLASS, "is_typed() -> bool", |graph: Arc<Graph>| Ok(graph.is_typed()));
    registry.method(CLASS, "num_nodes() -> int", |graph: Arc<Graph>| Ok(graph.num_nodes()));
    registry.method(CLASS, "num_edges() -> int", |graph: Arc<Graph>| Ok(graph.num_edges()));
    registry.method(CLASS, "node_counts() -> int[]", |graph: Arc<Graph>| Ok(graph.node_counts()));
    registry.method(CLASS, "edge_counts() -> int[]", |graph: Arc<Graph>| Ok(graph.edge_counts()));
    registry.method(CLASS, "node_types() -> str[]", |graph: Arc<Graph>| Ok(graph.node_types()));
    registry.method(CLASS, "edge_types() -> ((str[], str[], str[]))", |graph: Arc<Graph>| {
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
        |graph: Arc<Graph>, at| graph.node_attributes(at),
    );
    registry.method(
        CLASS,
        "edge_attributes(int edge_type=0) -> Dict(str, Tensor)",
        |graph: Arc<Graph>, at| graph.edge_attributes(at),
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

/// `nodes`, then each block's `indptr`, `indices`, `edge_ids`, `num_src` and `num_dst`.
const BLOCKS: &str = "Tensor[], Tensor[], Tensor[], int[], int[]";

fn plain_sampling(registry: &mut Registry) {
    registry.method(
        CLASS,
        "in_subgraph(Tensor seeds) -> ((Tensor, Tensor, Tensor))",
        |graph: Arc<Graph>, seeds: Tensor| graph.in_subgraph(&seeds).map(fields),
    );
    // A list: torch works out a tuple's type on each call, which a small batch would notice.
    registry.method(
        CLASS,
        &format!("sample_neighbors(Tensor seeds, int fanout, {OPTIONS}) -> Tensor[]"),
        |graph: Arc<Graph>, seeds: Tensor, fanout, replace, labor, weight, seed| {
            graph
                .sample_neighbors(&seeds, fanout, &SampleOptions { replace, labor, weight, seed })
                .map(|sample| vec![sample.indptr, sample.indices, sample.edge_ids])
        },
    );
    registry.method(
        CLASS,
        &format!("sample_blocks(Tensor seeds, int[] fanouts, {OPTIONS}) -> ((Tensor, {BLOCKS}))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, replace, labor, weight, seed| {
            let batch = graph.sample_blocks(
                &seeds,
                &fanouts,
                &SampleOptions { replace, labor, weight, seed },
            )?;
            Ok(columns(batch.nodes, batch.blocks))
        },
    );
    registry.method(
        CLASS,
        &format!("sample_subgraph(Tensor seeds, int[] fanouts, {OPTIONS}) -> ((Tensor, Tensor, Tensor, int[], int[]))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, replace, labor, weight, seed| {
            let batch = graph.sample_subgraph(&seeds, &fanouts, &SampleOptions { replace, labor, weight, seed })?;
            Ok((batch.nodes, batch.edge_index, batch.edge_ids, batch.num_sampled_nodes, batch.num_sampled_edges))
        },
    );
}

type Seeds = Vec<Option<Tensor>>;

fn typed_sampling(registry: &mut Registry) {
    const NEIGHBORS: &str = "((Tensor[], Tensor[], Tensor[]))";
    let lists =
        |all: Vec<Neighbors>| all.into_iter().map(fields).collect::<(Vec<_>, Vec<_>, Vec<_>)>();
    registry.method(
        CLASS,
        &format!("typed_in_subgraph(Tensor?[] seeds) -> {NEIGHBORS}"),
        move |graph: Arc<Graph>, seeds: Seeds| graph.typed_in_subgraph(&borrow(&seeds)).map(lists),
    );
    registry.method(
        CLASS,
        &format!(
            "typed_sample_neighbors(Tensor?[] seeds, int[] fanouts, {OPTIONS}) -> {NEIGHBORS}"
        ),
        move |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<i64>, replace, labor, weight, seed| {
            let options = SampleOptions { replace, labor, weight, seed };
            graph.typed_sample_neighbors(&borrow(&seeds), &fanouts, &options).map(lists)
        },
    );
    registry.method(
        CLASS,
        &format!("typed_sample_blocks(Tensor?[] seeds, int[][] fanouts, {OPTIONS}) -> ((Tensor[], {BLOCKS}))"),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, replace, labor, weight, seed| {
            let options = SampleOptions { replace, labor, weight, seed };
            let batch = graph.typed_sample_blocks(&borrow(&seeds), &fanouts, &options)?;
            Ok(columns(batch.nodes, batch.blocks.into_iter().flatten()))
        },
    );
    registry.method(
        CLASS,
        &format!(
            "typed_sample_subgraph(Tensor?[] seeds, int[][] fanouts, {OPTIONS}) \
             -> ((Tensor[], Tensor[], Tensor[], int[][], int[][]))"
        ),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, replace, labor, weight, seed| {
            let options = SampleOptions { replace, labor, weight, seed };
            let batch = graph.typed_sample_subgraph(&borrow(&seeds), &fanouts, &options)?;
            Ok((
                batch.nodes,
                batch.edge_index,
                batch.edge_ids,
                batch.num_sampled_nodes,
                batch.num_sampled_edges,
            ))
        },
    );
}

fn borrow(seeds: &Seeds) -> Vec<Option<&Tensor>> {
    seeds.iter().map(Option::as_ref).collect()
}

fn fields(neighbors: Neighbors) -> (Tensor, Tensor, Tensor) {
    (neighbors.indptr, neighbors.indices, neighbors.edge_ids)
}

type Tensors = Vec<Tensor>;

fn columns<N>(
    nodes: N,
    blocks: impl IntoIterator<Item = Block>,
) -> (N, Tensors, Tensors, Tensors, Vec<i64>, Vec<i64>) {
    let fields =
        |block: Block| (block.indptr, block.indices, block.edge_ids, block.num_src, block.num_dst);
    let (indptr, indices, edge_ids, num_src, num_dst) = blocks.into_iter().map(fields).collect();
    (nodes, indptr, indices, edge_ids, num_src, num_dst)
}

impl FromValue for Arc<Graph> {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::Graph(graph) => Ok(Arc::clone(graph)),
            _ => Err(error!("expected a Graph")),
        }
    }
}

impl IntoValue for Graph {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_object(out, CLASS, Object::boxed(Held::Graph(Arc::new(self))));
    }
}
