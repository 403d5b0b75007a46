//! The schemas that take a graph as plain tensors, for `torch.compile` and `torch.export`.
//!
//! Their fake kernels are in `python/graphbolt/_fake.py`.

use tch::Tensor;

use super::registry::{Arguments, FromArguments, Registry};
use crate::graph::Graph;
use crate::graph::borrowed::CscTensors;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::runtime::torch;
use crate::walk::options::WalkOptions;

const CSC: &str = "Tensor indptr, Tensor indices, Tensor? edge_ids, Tensor? weights";
const OPTIONS: &str = "bool replace=False, bool labor=False, SymInt? seed=None";

struct Csc {
    graph: Graph,
    weight: Option<String>,
}

impl FromArguments for Csc {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let (indptr, indices) = (arguments.next()?, arguments.next()?);
        let csc =
            CscTensors { indptr, indices, edge_ids: arguments.next()?, weights: arguments.next()? };
        let weight = csc.weights.is_some().then(|| Graph::BORROWED_WEIGHTS.to_owned());
        Ok(Self { graph: Graph::borrowing(csc)?, weight })
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.op(
        &format!("csc_sample_neighbors({CSC}, Tensor seeds, int fanout, {OPTIONS}) -> (Tensor, Tensor, Tensor)"),
        |Csc { graph, weight }, seeds: Tensor, fanout, replace, labor, seed| {
            let sample = graph.sample_neighbors(&seeds, fanout, &SampleOptions { replace, labor, weight, seed, ..Default::default() })?;
            Ok((sample.indptr, sample.indices, sample.edge_ids))
        },
    ).traceable();
    registry
        .op(
            &format!(
                "csc_sample_blocks({CSC}, Tensor seeds, int[] fanouts, {OPTIONS}) \
             -> (Tensor, Tensor[], Tensor[], Tensor[])"
            ),
            |Csc { graph, weight }, seeds: Tensor, fanouts: Vec<i64>, replace, labor, seed| {
                let batch = graph.sample_blocks(
                    &seeds,
                    &fanouts,
                    &SampleOptions { replace, labor, weight, seed, ..Default::default() },
                )?;
                let blocks = batch
                    .blocks
                    .into_iter()
                    .map(|block| (block.indptr, block.indices, block.edge_ids));
                let (indptr, indices, edge_ids): (Vec<_>, Vec<_>, Vec<_>) = blocks.collect();
                Ok((batch.nodes, indptr, indices, edge_ids))
            },
        )
        .traceable();
    registry
        .op(
            &format!(
                "csc_sample_subgraph({CSC}, Tensor seeds, int[] fanouts, {OPTIONS}) \
             -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
            ),
            |Csc { graph, weight }, seeds: Tensor, fanouts: Vec<i64>, replace, labor, seed| {
                let batch = graph.sample_subgraph(
                    &seeds,
                    &fanouts,
                    &SampleOptions { replace, labor, weight, seed, ..Default::default() },
                )?;
                let beside =
                    |counts| torch::moved_beside(&Tensor::f_from_slice(counts)?, &seeds, true);
                let new_nodes = beside(&batch.num_sampled_nodes)?;
                let new_edges = beside(&batch.num_sampled_edges)?;
                Ok((batch.nodes, batch.edge_index, batch.edge_ids, new_nodes, new_edges))
            },
        )
        .traceable();
    registry
        .op(
            &format!(
                "csc_random_walk({CSC}, Tensor starts, int length, float p=1.0, float q=1.0, \
             float? termination_prob=None, SymInt? seed=None) -> (Tensor, Tensor)"
            ),
            |Csc { graph, weight }, starts: Tensor, length, p, q, termination_prob, seed| {
                let options = WalkOptions { weight, termination_prob, stepwise: None, p, q, seed };
                graph
                    .random_walk(&starts, length, &options)
                    .map(|walks| (walks.nodes, walks.edge_ids))
            },
        )
        .traceable();
}
