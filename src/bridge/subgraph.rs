//! The schemas of induced subgraphs, PageRank, and the subgraph samplers of `graphbolt.pyg`.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::registry::Registry;
use super::sample::{SUBGRAPH, Seeds, borrow, flat_subgraph};
use crate::graph::Graph;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::subgraph::pagerank::PageRankOptions;

type Lists = (Vec<Tensor>, Vec<Tensor>);

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        &format!("subgraph(Tensor?[] nodes) -> {SUBGRAPH}"),
        |graph: Arc<Graph>, nodes: Seeds| graph.typed_subgraph(&borrow(&nodes)).map(flat_subgraph),
    );
    registry.op(
        "induced_edges($Graph graph, Tensor[] nodes) -> (Tensor[], Tensor[])",
        |graph: Arc<Graph>, nodes: Vec<Tensor>| -> Result<Lists> {
            Ok(graph.induced_edges(&memory::collect(nodes.iter())?)?.into_iter().unzip())
        },
    );
    registry.op(
        "personalized_pagerank($Graph graph, Tensor?[] seeds, int k, float alpha=0.15, \
         float epsilon=0.0001, str? weight=None) -> (Tensor[], Tensor[])",
        |graph: Arc<Graph>, seeds: Seeds, k, alpha, epsilon, weight| -> Result<Lists> {
            let options = PageRankOptions { alpha, epsilon, weight };
            Ok(graph.typed_personalized_pagerank(&borrow(&seeds), k, &options)?.into_iter().unzip())
        },
    );
    register_for_pyg(registry);
}

fn register_for_pyg(registry: &mut Registry) {
    registry.op(
        "_sample_by_budget($Graph graph, Tensor?[] seeds, int[][] counts, int? seed=None) \
         -> (Tensor[], Tensor[], Tensor[])",
        |graph: Arc<Graph>, seeds: Seeds, counts: Vec<Vec<i64>>, seed| {
            let sub = graph.sample_by_budget(&borrow(&seeds), &counts, seed)?;
            Ok((sub.nodes, sub.edge_index, sub.edge_ids))
        },
    );
    registry.op(
        "_sample_egos($Graph graph, Tensor seeds, int[] fanouts, bool replace=False, \
         int? seed=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, replace, seed| {
            graph.sample_egos(&seeds, &fanouts, replace, seed)
        },
    );
    registry.op(
        "_sorted_subgraph($Graph graph, Tensor nodes) -> (Tensor, Tensor, Tensor)",
        |graph: Arc<Graph>, nodes: Tensor| graph.sorted_subgraph(&nodes),
    );
    registry.op(
        "_count_in_subgraphs($Graph graph, Tensor[] nodes) -> (Tensor, Tensor)",
        |graph: Arc<Graph>, lists: Vec<Tensor>| graph.count_in_subgraphs(&lists),
    );
    registry.op(
        "_saint_norms($Graph graph, Tensor node_counts, Tensor edge_counts, int num_samples) \
         -> (Tensor, Tensor)",
        |graph: Arc<Graph>, nodes: Tensor, edges: Tensor, num_samples| {
            graph.saint_norms((&nodes, &edges), num_samples)
        },
    );
}
