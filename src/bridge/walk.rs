//! The schemas of walks, PinSAGE and global negative sampling.

use std::sync::Arc;

use tch::Tensor;

use super::options::OPTIONS;
use super::registry::Registry;
use crate::graph::Graph;
use crate::graph::growth::GrowingGraph;
use crate::link::non_edges::NegativeOptions;
use crate::runtime::error::{Result, error};
use crate::walk::options::WalkOptions;
use crate::walk::pinsage::PinSageOptions;

pub(super) fn register(registry: &mut Registry) {
    walks(registry);
    pinsage(registry);
    negatives(registry);
}

/// A metapath sets the length. The results are `nodes`, `edge_ids` and `node_types`.
pub(super) fn walk(
    graph: GrowingGraph,
    starts: Tensor,
    length: Option<i64>,
    metapath: Option<Vec<usize>>,
    options: WalkOptions,
) -> Result<(Tensor, Tensor, Tensor)> {
    let walks = match (metapath, length) {
        (Some(metapath), _) => graph.metapath_walk(&starts, &metapath, &options)?,
        (None, Some(length)) => graph.random_walk(&starts, length, &options)?,
        (None, None) => return Err(error!("give the walks' length, or a metapath")),
    };
    Ok((walks.nodes, walks.edge_ids, walks.node_types))
}

fn walks(registry: &mut Registry) {
    registry
        .op(
            &format!(
                "random_walk_with($Graph graph, Tensor starts, int? length, int[]? metapath=None, \
                 {OPTIONS}) -> (Tensor, Tensor, Tensor)"
            ),
            walk,
        )
        .random();
    registry.op(
        "pack_traces(Tensor traces, Tensor types) -> (Tensor, Tensor, Tensor, Tensor)",
        |traces: Tensor, types: Tensor| {
            let packed = crate::walk::pack::pack_traces(&traces, &types)?;
            Ok((packed.nodes, packed.node_types, packed.lengths, packed.offsets))
        },
    );
}

fn pinsage(registry: &mut Registry) {
    registry.op(
        "select_pinsage_neighbors(Tensor src, Tensor dst, int num_samples_per_node, int k) \
         -> (Tensor, Tensor, Tensor)",
        |src: Tensor, dst: Tensor, chunk, k| {
            crate::walk::pinsage::select_pinsage_neighbors(&src, &dst, chunk, k)
        },
    );
    registry.op(
        "pinsage_neighbors($Graph graph, Tensor seeds, int[] metapath, int num_traversals, \
         float termination_prob, int num_walks, int k, int? seed=None) -> (Tensor, Tensor, Tensor)",
        |graph: Arc<Graph>,
         seeds: Tensor,
         metapath: Vec<usize>,
         num_traversals,
         termination_prob,
         num_walks,
         k,
         seed| {
            let options = PinSageOptions { num_traversals, termination_prob, num_walks, k, seed };
            graph.pinsage_neighbors(&seeds, &metapath, options)
        },
    );
}

fn negatives(registry: &mut Registry) {
    registry.op(
        "global_uniform_negative_sampling($Graph graph, int etype, int num_samples, int \
         num_trials=3, bool exclude_self_loops=True, bool replace=False, float? redundancy=None, \
         int? seed=None) -> (Tensor, Tensor)",
        |graph: Arc<Graph>,
         edge_type,
         count,
         trials,
         exclude_self_loops,
         replace,
         redundancy,
         seed| {
            let options = NegativeOptions { edge_type, exclude_self_loops, replace, seed };
            graph.global_uniform_negative_sampling(count, trials, redundancy, options)
        },
    );
    registry.op(
        "sample_global_negatives($Graph graph, int count, bool exclude_self_loops=True, \
         bool replace=False, int edge_type=0, int? seed=None) -> (Tensor, Tensor)",
        |graph: Arc<Graph>, count, exclude_self_loops, replace, edge_type, seed| {
            graph.sample_global_negatives(
                count,
                NegativeOptions { edge_type, exclude_self_loops, replace, seed },
            )
        },
    );
}
