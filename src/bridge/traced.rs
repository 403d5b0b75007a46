//! The schemas that take a graph as plain tensors, for `torch.compile` and `torch.export`.
//!
//! Their fake kernels are in `python/graphbolt/_native/fake.py`.

use tch::Tensor;

use super::options::{Parser, SampleParser};
use super::registry::{Arguments, FromArguments, Registry};
use super::sample::{columns, fields};
use crate::graph::Graph;
use crate::graph::borrowed::CscTensors;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::runtime::torch;
use crate::walk::options::WalkOptions;

const CSC: &str = "Tensor indptr, Tensor indices, Tensor? edge_ids, Tensor? weights";
const DRAW: &str = "bool replace=False, bool labor=False, SymInt? seed=None";

/// The arguments [`CSC`]: a graph, and the name that its weights have in it.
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

/// The arguments [`DRAW`].
struct Draw(SampleOptions);

impl FromArguments for Draw {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        SampleParser::parse_arguments(arguments, &["replace", "labor", "seed"]).map(Self)
    }
}

pub(super) fn register(registry: &mut Registry) {
    let schema = format!(
        "csc_sample_neighbors({CSC}, Tensor seeds, int fanout, {DRAW}) -> (Tensor, Tensor, Tensor)"
    );
    let neighbors = |Csc { graph, weight }, seeds: Tensor, fanout, Draw(options)| {
        graph.sample_neighbors(&seeds, fanout, &SampleOptions { weight, ..options }).map(fields)
    };
    registry.op(&schema, neighbors).traceable();

    let hops = format!("{CSC}, Tensor seeds, int[] fanouts, {DRAW}");
    let schema = format!("csc_sample_blocks({hops}) -> (Tensor, Tensor[], Tensor[], Tensor[])");
    let blocks = |Csc { graph, weight }, seeds: Tensor, fanouts: Vec<i64>, Draw(options)| {
        let batch = graph.sample_blocks(&seeds, &fanouts, &SampleOptions { weight, ..options })?;
        let (nodes, indptr, indices, edge_ids, ..) = columns(batch.nodes, batch.blocks);
        Ok((nodes, indptr, indices, edge_ids))
    };
    registry.op(&schema, blocks).traceable();

    let schema = format!("csc_sample_subgraph({hops}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)");
    let subgraph = |Csc { graph, weight }, seeds: Tensor, fanouts: Vec<i64>, Draw(options)| {
        let batch =
            graph.sample_subgraph(&seeds, &fanouts, &SampleOptions { weight, ..options })?;
        let beside = |counts| torch::moved_beside(&Tensor::f_from_slice(counts)?, &seeds, true);
        let new_nodes = beside(&batch.num_sampled_nodes)?;
        let new_edges = beside(&batch.num_sampled_edges)?;
        Ok((batch.nodes, batch.edge_index, batch.edge_ids, new_nodes, new_edges))
    };
    registry.op(&schema, subgraph).traceable();

    let schema = format!(
        "csc_random_walk({CSC}, Tensor starts, int length, float p=1.0, float q=1.0, \
         float? termination_prob=None, SymInt? seed=None) -> (Tensor, Tensor)"
    );
    let walk = |Csc { graph, weight }, starts: Tensor, length, p, q, termination_prob, seed| {
        let options = WalkOptions { weight, termination_prob, p, q, seed, ..WalkOptions::new() };
        graph.random_walk(&starts, length, &options).map(|walks| (walks.nodes, walks.edge_ids))
    };
    registry.op(&schema, walk).traceable();
}
