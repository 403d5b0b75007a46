//! The schemas of walks, PinSAGE and global negative sampling.

use std::sync::Arc;

use tch::Tensor;

use super::registry::Registry;
use crate::cuda;
use crate::graph::Graph;
use crate::link::non_edges::NegativeOptions;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::tensor::Array;
use crate::walk::options::WalkOptions;
use crate::walk::pinsage::PinSageOptions;

const OPTIONS: &str = "str? weight=None, float? termination_prob=None, \
                       Tensor? stepwise_termination_prob=None, int? seed=None";

pub(super) fn register(registry: &mut Registry) {
    walks(registry);
    pinsage(registry);
    negatives(registry);
}

fn options(
    weight: Option<String>,
    termination_prob: Option<f64>,
    stepwise: Option<Tensor>,
    seed: Option<u64>,
) -> Result<WalkOptions> {
    let read = |chances: Tensor| {
        let chances = if cuda::is_cuda(&chances) { cuda::on_host(&chances)? } else { chances };
        let array = Array::vector("termination_prob", &chances)?;
        if !array.is_floating() {
            return Err(array.wrong_dtype("floating"));
        }
        let column = array.column()?;
        memory::collect((0..array.len()).map(|step| column.real(step)))
    };
    Ok(WalkOptions {
        weight,
        termination_prob,
        stepwise: stepwise.map(read).transpose()?,
        seed,
        ..WalkOptions::new()
    })
}

fn walks(registry: &mut Registry) {
    registry.op(
        &format!("random_walk($Graph graph, Tensor starts, int[] metapath, {OPTIONS}) -> (Tensor, Tensor, Tensor)"),
        |graph: Arc<Graph>, starts: Tensor, metapath: Vec<usize>, weight, constant, stepwise, seed| {
            let walks = graph.metapath_walk(&starts, &metapath, &options(weight, constant, stepwise, seed)?)?;
            Ok((walks.nodes, walks.edge_ids, walks.node_types))
        },
    );
    registry.op(
        &format!(
            "node2vec_random_walk($Graph graph, Tensor starts, float p, float q, int walk_length, \
             {OPTIONS}) -> (Tensor, Tensor)"
        ),
        |graph: Arc<Graph>, starts: Tensor, p, q, length, weight, constant, stepwise, seed| {
            let options = options(weight, constant, stepwise, seed)?.node2vec(p, q);
            graph.random_walk(&starts, length, &options).map(|walks| (walks.nodes, walks.edge_ids))
        },
    );
    // For the Python package, which would otherwise make the node types with a call of its own.
    registry.op(
        &format!(
            "_random_walk($Graph graph, Tensor starts, int length, float p, float q, {OPTIONS}) \
             -> (Tensor, Tensor, Tensor)"
        ),
        |graph: Arc<Graph>, starts: Tensor, length, p, q, weight, constant, stepwise, seed| {
            let options = options(weight, constant, stepwise, seed)?.node2vec(p, q);
            let walks = graph.random_walk(&starts, length, &options)?;
            Ok((walks.nodes, walks.edge_ids, walks.node_types))
        },
    );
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
        "global_uniform_negative_sampling($Graph graph, int etype, int num_samples, int num_trials=3, \
         bool exclude_self_loops=True, bool replace=False, float? redundancy=None, int? seed=None) \
         -> (Tensor, Tensor)",
        |graph: Arc<Graph>, edge_type, count, trials, exclude_self_loops, replace, redundancy, seed| {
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
