//! The schemas of neighbour sampling on a `torch.classes.graphbolt.Graph`.
//!
//! Results are tuples of tensors and flat lists. A typed result's lists go by type, or by layer and
//! then by edge type. With `edge_scale`, the list `edge_ids` goes on with as many tensors of
//! scales. `positional.rs` has the schemas that list their options as arguments.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::graph::Outline;
use super::options::OPTIONS;
use super::registry::Registry;
use crate::graph::growth::GrowingGraph;
use crate::graph::{EdgeType, Graph};
use crate::neighbor::BY_TYPE;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::results::{Block, Neighbors, TypedBlocks, TypedSubgraph};
use crate::runtime::error::{Result, ensure};

const CLASS: Class = Class::Graph;

/// For each node type.
pub(super) type Seeds = Vec<Option<Tensor>>;
/// For each hop and edge type.
pub(super) type Fanouts = Vec<Vec<i64>>;
type Tensors = Vec<Tensor>;
type Counts = Vec<i64>;
type Names = Vec<String>;

/// `indptr`, `indices` and `edge_ids`.
pub(super) const NEIGHBORS: &str = "((Tensor[], Tensor[], Tensor[]))";
type FlatNeighbors = (Tensors, Tensors, Tensors);

/// `nodes`; each block's `indptr`, `indices`, `edge_ids`, `num_src` and `num_dst`; and
/// `seed_index`, which is empty unless the batch is disjoint.
pub(super) const BLOCKS: &str =
    "((Tensor[], Tensor[], Tensor[], Tensor[], int[], int[], Tensor[]))";
pub(super) type FlatBlocks = (Tensors, Tensors, Tensors, Tensors, Counts, Counts, Tensors);

/// The fields of a [`TypedSubgraph`], in order. `seed_index` is empty unless the batch is disjoint.
pub(super) const SUBGRAPH: &str = "((Tensor[], Tensor[], Tensor[], int[][], int[][], Tensor[]))";
pub(super) type FlatSubgraph = (Tensors, Tensors, Tensors, Vec<Counts>, Vec<Counts>, Tensors);

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        CLASS,
        "in_subgraph(Tensor seeds) -> ((Tensor, Tensor, Tensor))",
        |graph: Arc<Graph>, seeds: Tensor| graph.in_subgraph(&seeds).map(fields),
    );
    registry.method(
        CLASS,
        &format!("typed_in_subgraph(Tensor?[] seeds) -> {NEIGHBORS}"),
        |graph: Arc<Graph>, seeds: Seeds| graph.typed_in_subgraph(&borrow(&seeds)).map(lists),
    );
    registry.method(
        CLASS,
        &format!("sample_neighbors_with(Tensor?[] seeds, int[] fanouts, {OPTIONS}) -> {NEIGHBORS}"),
        neighbors,
    );
    // The three parts of each name, and the position of the graph's own type.
    registry.method(
        CLASS,
        "sampled_edge_types(str direction) -> ((str[], str[], str[], int[]))",
        |Outline(graph), direction| Ok(flat_edge_types(graph.sampled_edge_types(direction))),
    );
    let hops = format!("Tensor?[] seeds, int[][] fanouts, {OPTIONS}");
    registry.method(CLASS, &format!("sample_blocks_with({hops}) -> {BLOCKS}"), blocks);
    registry.method(CLASS, &format!("sample_subgraph_with({hops}) -> {SUBGRAPH}"), subgraph);
    // For the Python package. Torch takes longer to call a method, and to convert lists, than one
    // hop from a few seeds takes.
    registry
        .op(
            &format!(
                "_sample_neighbors_with($Graph graph, Tensor seeds, int fanout, {OPTIONS}) \
                 -> (Tensor, Tensor, Tensor)"
            ),
            plain_neighbors,
        )
        .random();
    // An op's results are not packed in a tuple, so their outer brackets go.
    let op = |name, results: &str| {
        format!("_sample_{name}_with($Graph graph, {hops}) -> {}", &results[1..results.len() - 1])
    };
    registry.op(&op("blocks", BLOCKS), blocks).random();
    registry.op(&op("subgraph", SUBGRAPH), subgraph).random();
}

pub(super) fn flat_edge_types(types: Vec<(EdgeType, usize)>) -> (Names, Names, Names, Counts) {
    types.into_iter().map(|((src, name, dst), own)| (src, name, dst, own as i64)).collect()
}

pub(super) fn plain_neighbors(
    graph: GrowingGraph,
    seeds: Tensor,
    fanout: i64,
    options: SampleOptions,
) -> Result<(Tensor, Tensor, Tensor)> {
    graph.outline().ensure_plain(BY_TYPE)?;
    ensure!(
        !options.edge_scale,
        "this op has no result for edge_scale; call sample_neighbors_with"
    );
    Ok(fields(graph.sample_neighbors(&[Some(&seeds)], &[fanout], &options)?.swap_remove(0)))
}

pub(super) fn neighbors(
    graph: GrowingGraph,
    seeds: Seeds,
    fanouts: Vec<i64>,
    options: SampleOptions,
) -> Result<FlatNeighbors> {
    graph.sample_neighbors(&borrow(&seeds), &fanouts, &options).map(lists)
}

pub(super) fn blocks(
    graph: GrowingGraph,
    seeds: Seeds,
    fanouts: Fanouts,
    options: SampleOptions,
) -> Result<FlatBlocks> {
    graph.sample_blocks(&borrow(&seeds), &fanouts, &options).map(flat_blocks)
}

pub(super) fn subgraph(
    graph: GrowingGraph,
    seeds: Seeds,
    fanouts: Fanouts,
    options: SampleOptions,
) -> Result<FlatSubgraph> {
    graph.sample_subgraph(&borrow(&seeds), &fanouts, &options).map(flat_subgraph)
}

pub(super) fn flat_blocks(mut batch: TypedBlocks) -> FlatBlocks {
    let scales =
        Vec::from_iter(batch.blocks.iter_mut().flatten().filter_map(|it| it.edge_scale.take()));
    let (nodes, indptr, indices, mut edge_ids, num_src, num_dst) =
        columns(batch.nodes, batch.blocks.into_iter().flatten());
    edge_ids.extend(scales);
    (nodes, indptr, indices, edge_ids, num_src, num_dst, batch.seed_index.unwrap_or_default())
}

pub(super) fn flat_subgraph(batch: TypedSubgraph) -> FlatSubgraph {
    (
        batch.nodes,
        batch.edge_index,
        batch.edge_ids.into_iter().chain(batch.edge_scale.into_iter().flatten()).collect(),
        batch.num_sampled_nodes,
        batch.num_sampled_edges,
        batch.seed_index.unwrap_or_default(),
    )
}

/// `nodes`, and then a list for each field of the blocks.
pub(super) fn columns<N>(
    nodes: N,
    blocks: impl IntoIterator<Item = Block>,
) -> (N, Tensors, Tensors, Tensors, Counts, Counts) {
    let fields =
        |block: Block| (block.indptr, block.indices, block.edge_ids, block.num_src, block.num_dst);
    let (indptr, indices, edge_ids, num_src, num_dst) = blocks.into_iter().map(fields).collect();
    (nodes, indptr, indices, edge_ids, num_src, num_dst)
}

pub(super) fn borrow(seeds: &Seeds) -> Vec<Option<&Tensor>> {
    seeds.iter().map(Option::as_ref).collect()
}

fn lists(mut all: Vec<Neighbors>) -> FlatNeighbors {
    let scales = Vec::from_iter(all.iter_mut().filter_map(|it| it.edge_scale.take()));
    let mut lists: FlatNeighbors = all.into_iter().map(fields).collect();
    lists.2.extend(scales);
    lists
}

pub(super) fn fields(neighbors: Neighbors) -> (Tensor, Tensor, Tensor) {
    (neighbors.indptr, neighbors.indices, neighbors.edge_ids)
}
