//! The schemas that list their options as arguments. Saved programs call them, so their signatures
//! never change. Each one only hands its arguments on, and a new option is not added here.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::links::{self, LINKS, TARGETS};
use super::options::{Parser, SampleParser};
use super::registry::{Arguments, FromArguments, Registry};
use super::sample::{self, BLOCKS, NEIGHBORS, SUBGRAPH};
use super::{parts, walk};
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::walk::options::WalkOptions;

const GRAPH: Class = Class::Graph;
const PART: Class = Class::GraphPart;

/// Defines a closure's parameter that reads the next arguments as the named options.
macro_rules! option_arguments {
    ($name:ident: $parser:ty => $options:ty, $($option:ident)+) => {
        struct $name($options);

        impl FromArguments for $name {
            fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
                <$parser>::parse_arguments(arguments, &[$(stringify!($option)),+]).map(Self)
            }
        }
    };
}

const DRAW: &str = "bool replace=False, bool labor=False, str? weight=None, int? seed=None";
option_arguments!(Draw: SampleParser => SampleOptions, replace labor weight seed);

/// These follow [`DRAW`].
const FILTERS: &str = "bool disjoint=False, str? time=None, Tensor?[]? times=None, \
                       bool latest=False, Scalar? window=None, (int, Tensor, Tensor)[]? exclude=None";
option_arguments!(Filtered: SampleParser => SampleOptions,
    replace labor weight seed disjoint time times latest window exclude);

const WALK: &str = "str? weight=None, float? termination_prob=None, \
                    Tensor? stepwise_termination_prob=None, int? seed=None";
option_arguments!(Walk: WalkOptions => WalkOptions,
    weight termination_prob stepwise_termination_prob seed);

option_arguments!(Seed: SampleParser => SampleOptions, seed);
option_arguments!(ForLinks: SampleParser => SampleOptions, disjoint time seed);
option_arguments!(ForCheck: SampleParser => SampleOptions, weight time);

pub(super) fn register(registry: &mut Registry) {
    plain_sampling(registry);
    typed_sampling(registry);
    filtered_sampling(registry);
    link_sampling(registry);
    walks(registry);
}

fn plain_sampling(registry: &mut Registry) {
    registry.op(
        "_sample_neighbors($Graph graph, Tensor seeds, int fanout, int? seed=None) \
         -> (Tensor, Tensor, Tensor)",
        |graph, seeds, fanout, Seed(it)| sample::plain_neighbors(graph, seeds, fanout, it),
    );
    registry.method(
        GRAPH,
        &format!("sample_neighbors(Tensor seeds, int fanout, {DRAW}) -> Tensor[]"),
        |graph, seeds, fanout, Draw(it)| {
            sample::plain_neighbors(graph, seeds, fanout, it).map(|it| vec![it.0, it.1, it.2])
        },
    );
    let hops = format!("Tensor seeds, int[] fanouts, {DRAW}");
    registry.method(
        GRAPH,
        &format!("sample_blocks({hops}) -> ((Tensor, Tensor[], Tensor[], Tensor[], int[], int[]))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, Draw(it)| {
            graph
                .sample_blocks(&seeds, &fanouts, &it)
                .map(|it| sample::columns(it.nodes, it.blocks))
        },
    );
    registry.method(
        GRAPH,
        &format!("sample_subgraph({hops}) -> ((Tensor, Tensor, Tensor, int[], int[]))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, Draw(it)| {
            let it = graph.sample_subgraph(&seeds, &fanouts, &it)?;
            Ok((it.nodes, it.edge_index, it.edge_ids, it.num_sampled_nodes, it.num_sampled_edges))
        },
    );
}

/// These results have no `seed_index`.
fn typed_sampling(registry: &mut Registry) {
    registry.method(
        GRAPH,
        &format!("typed_sample_neighbors(Tensor?[] seeds, int[] fanouts, {DRAW}) -> {NEIGHBORS}"),
        |graph, seeds, fanouts, Draw(it)| sample::neighbors(graph, seeds, fanouts, it),
    );
    let hops = format!("Tensor?[] seeds, int[][] fanouts, {DRAW}");
    registry.method(
        GRAPH,
        &format!(
            "typed_sample_blocks({hops}) -> ((Tensor[], Tensor[], Tensor[], Tensor[], int[], \
             int[]))"
        ),
        |graph, seeds, fanouts, Draw(it)| {
            sample::blocks(graph, seeds, fanouts, it).map(|it| (it.0, it.1, it.2, it.3, it.4, it.5))
        },
    );
    registry.method(
        GRAPH,
        &format!(
            "typed_sample_subgraph({hops}) -> ((Tensor[], Tensor[], Tensor[], int[][], int[][]))"
        ),
        |graph, seeds, fanouts, Draw(it)| {
            sample::subgraph(graph, seeds, fanouts, it).map(|it| (it.0, it.1, it.2, it.3, it.4))
        },
    );
}

fn filtered_sampling(registry: &mut Registry) {
    let options = format!("{DRAW}, {FILTERS}");
    registry.method(
        GRAPH,
        &format!("filtered_neighbors(Tensor?[] seeds, int[] fanouts, {options}) -> {NEIGHBORS}"),
        |graph, seeds, fanouts, Filtered(it)| sample::neighbors(graph, seeds, fanouts, it),
    );
    let hops = format!("Tensor?[] seeds, int[][] fanouts, {options}");
    registry.method(
        GRAPH,
        &format!("filtered_blocks({hops}) -> {BLOCKS}"),
        |graph, seeds, fanouts, Filtered(it)| sample::blocks(graph, seeds, fanouts, it),
    );
    registry.method(
        GRAPH,
        &format!("filtered_subgraph({hops}) -> {SUBGRAPH}"),
        |graph, seeds, fanouts, Filtered(it)| sample::subgraph(graph, seeds, fanouts, it),
    );
    registry.method(
        PART,
        &format!("filtered_blocks(int callback, {hops}) -> {BLOCKS}"),
        |part, link, seeds, fanouts, Filtered(it)| parts::blocks(part, link, seeds, fanouts, it),
    );
    registry.method(
        PART,
        &format!("filtered_subgraph(int callback, {hops}) -> {SUBGRAPH}"),
        |part, link, seeds, fanouts, Filtered(it)| parts::subgraph(part, link, seeds, fanouts, it),
    );
}

fn link_sampling(registry: &mut Registry) {
    registry.method(
        GRAPH,
        &format!(
            "links({TARGETS}, int negatives=1, bool disjoint=False, str? time=None, \
             int? seed=None) -> {LINKS}"
        ),
        |graph, targets, negatives, ForLinks(it)| links::links(graph, targets, negatives, it),
    );
    registry.method(
        GRAPH,
        &format!(
            "check_link_batches({TARGETS}, int[] fanouts, int batch_size, bool shuffle=False, \
             str? weight=None, str? time=None) -> NoneType"
        ),
        |graph, targets, fanouts, size, shuffle, ForCheck(it)| {
            links::check_batches(graph, targets, fanouts, size, shuffle, it, None)
        },
    );
}

fn walks(registry: &mut Registry) {
    registry.op(
        &format!(
            "random_walk($Graph graph, Tensor starts, int[] metapath, {WALK}) \
             -> (Tensor, Tensor, Tensor)"
        ),
        |graph, starts, metapath, Walk(it)| walk::walk(graph, starts, None, Some(metapath), it),
    );
    registry.op(
        &format!(
            "node2vec_random_walk($Graph graph, Tensor starts, float p, float q, int walk_length, \
             {WALK}) -> (Tensor, Tensor)"
        ),
        |graph, starts, p, q, length, Walk(it)| {
            walk::walk(graph, starts, Some(length), None, it.node2vec(p, q)).map(|it| (it.0, it.1))
        },
    );
    registry.op(
        &format!(
            "_random_walk($Graph graph, Tensor starts, int length, float p, float q, {WALK}) \
             -> (Tensor, Tensor, Tensor)"
        ),
        |graph, starts, length, p, q, Walk(it)| {
            walk::walk(graph, starts, Some(length), None, it.node2vec(p, q))
        },
    );
}
