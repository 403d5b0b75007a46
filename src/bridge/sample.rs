//! The schemas of neighbour sampling on a `torch.classes.graphbolt.Graph`.
//!
//! Results are tuples of tensors and flat lists. A typed result's lists go by type, or by layer and
//! then by edge type.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::{Class, Value};
use super::registry::{Arguments, FromArguments, Registry};
use super::value::FromValue;
use crate::graph::Graph;
use crate::graph::indexes::time_keys::Window;
use crate::neighbor::options::{SampleOptions, TimeOptions};
use crate::neighbor::results::{Block, Neighbors, TypedBlocks, TypedSubgraph};
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::matrix_shape;

const CLASS: Class = Class::Graph;
pub(super) const OPTIONS: &str =
    "bool replace=False, bool labor=False, str? weight=None, int? seed=None";
/// What a [`Filtered`] reads after the options. `exclude` has an edge type, sources and
/// destinations. Sources may have a second row: the one seed that each pair is hidden from.
pub(super) const FILTERS: &str = "bool disjoint=False, str? time=None, Tensor?[]? times=None, bool latest=False, \
                       Scalar? window=None, (int, Tensor, Tensor)[]? exclude=None";

pub(super) fn register(registry: &mut Registry) {
    plain_sampling(registry);
    typed_sampling(registry);
    filtered_sampling(registry);
}

impl FromArguments for SampleOptions {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        Ok(Self {
            replace: arguments.next()?,
            labor: arguments.next()?,
            weight: arguments.next()?,
            seed: arguments.next()?,
            ..Self::default()
        })
    }
}

impl FromValue for Window {
    fn from_value(value: &Value) -> Result<Self> {
        match i64::from_value(value) {
            Ok(length) => Ok(u64::try_from(length).map_or(Self::Real(length as f64), Self::Whole)),
            Err(_) => f64::from_value(value).map(Self::Real),
        }
    }
}

pub(super) struct Filtered(pub(super) SampleOptions);

impl FromArguments for Filtered {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let mut options = SampleOptions::take(arguments)?.disjoint(arguments.next()?);
        let (time, times): (Option<String>, Option<Seeds>) = (arguments.next()?, arguments.next()?);
        let (latest, window): (bool, Option<Window>) = (arguments.next()?, arguments.next()?);
        ensure!(
            time.is_some() || !(times.is_some() || latest || window.is_some()),
            "times, latest and window need time, the name of the attribute that holds the times"
        );
        let time =
            time.map(|attribute| TimeOptions { latest, window, ..TimeOptions::new(attribute) });
        options.time = time.map(|time| time.typed_times(&borrow(&times.unwrap_or_default())));
        let excluded: Option<Vec<(usize, Tensor, Tensor)>> = arguments.next()?;
        for (at, src, dst) in excluded.into_iter().flatten() {
            options = match matrix_shape("src", &src) {
                Ok((2, _)) => options.exclude_for(at, (&src.f_get(0)?, &dst), &src.f_get(1)?),
                _ => options.exclude(at, &src, &dst),
            };
        }
        Ok(Self(options))
    }
}

/// `nodes`, then each block's `indptr`, `indices`, `edge_ids`, `num_src` and `num_dst`.
pub(super) const BLOCKS: &str = "Tensor[], Tensor[], Tensor[], int[], int[]";

fn plain_sampling(registry: &mut Registry) {
    registry.method(
        CLASS,
        "in_subgraph(Tensor seeds) -> ((Tensor, Tensor, Tensor))",
        |graph: Arc<Graph>, seeds: Tensor| graph.in_subgraph(&seeds).map(fields),
    );
    // For the Python package: torch calls an op in ten microseconds less than a method. Exported
    // programs can hold this name and `_random_walk`, so both stay.
    registry.op(
        "_sample_neighbors($Graph graph, Tensor seeds, int fanout, int? seed=None) \
         -> (Tensor, Tensor, Tensor)",
        |graph: Arc<Graph>, seeds: Tensor, fanout, seed| {
            let options = SampleOptions { seed, ..SampleOptions::new() };
            graph.sample_neighbors(&seeds, fanout, &options).map(fields)
        },
    );
    // A list: torch works out a tuple's type on each call, which a small batch would notice.
    registry.method(
        CLASS,
        &format!("sample_neighbors(Tensor seeds, int fanout, {OPTIONS}) -> Tensor[]"),
        |graph: Arc<Graph>, seeds: Tensor, fanout, options: SampleOptions| {
            graph
                .sample_neighbors(&seeds, fanout, &options)
                .map(|sample| vec![sample.indptr, sample.indices, sample.edge_ids])
        },
    );
    registry.method(
        CLASS,
        &format!("sample_blocks(Tensor seeds, int[] fanouts, {OPTIONS}) -> ((Tensor, {BLOCKS}))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, options: SampleOptions| {
            let batch = graph.sample_blocks(&seeds, &fanouts, &options)?;
            Ok(columns(batch.nodes, batch.blocks))
        },
    );
    registry.method(
        CLASS,
        &format!("sample_subgraph(Tensor seeds, int[] fanouts, {OPTIONS}) -> ((Tensor, Tensor, Tensor, int[], int[]))"),
        |graph: Arc<Graph>, seeds: Tensor, fanouts: Vec<i64>, options: SampleOptions| {
            let batch = graph.sample_subgraph(&seeds, &fanouts, &options)?;
            Ok((batch.nodes, batch.edge_index, batch.edge_ids, batch.num_sampled_nodes, batch.num_sampled_edges))
        },
    );
}

const NEIGHBORS: &str = "((Tensor[], Tensor[], Tensor[]))";

pub(super) type Seeds = Vec<Option<Tensor>>;

fn typed_sampling(registry: &mut Registry) {
    registry.method(
        CLASS,
        &format!("typed_in_subgraph(Tensor?[] seeds) -> {NEIGHBORS}"),
        |graph: Arc<Graph>, seeds: Seeds| graph.typed_in_subgraph(&borrow(&seeds)).map(lists),
    );
    registry.method(
        CLASS,
        &format!(
            "typed_sample_neighbors(Tensor?[] seeds, int[] fanouts, {OPTIONS}) -> {NEIGHBORS}"
        ),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<i64>, options: SampleOptions| {
            graph.typed_sample_neighbors(&borrow(&seeds), &fanouts, &options).map(lists)
        },
    );
    registry.method(
        CLASS,
        &format!("typed_sample_blocks(Tensor?[] seeds, int[][] fanouts, {OPTIONS}) -> ((Tensor[], {BLOCKS}))"),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, options: SampleOptions| {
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
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, options: SampleOptions| {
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

/// The typed methods with every option. The last result is `seed_index`, or else empty.
fn filtered_sampling(registry: &mut Registry) {
    let options = format!("{OPTIONS}, {FILTERS}");
    registry.method(
        CLASS,
        &format!("filtered_neighbors(Tensor?[] seeds, int[] fanouts, {options}) -> {NEIGHBORS}"),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<i64>, Filtered(options)| {
            graph.typed_sample_neighbors(&borrow(&seeds), &fanouts, &options).map(lists)
        },
    );
    registry.method(
        CLASS,
        &format!(
            "filtered_blocks(Tensor?[] seeds, int[][] fanouts, {options}) \
             -> ((Tensor[], {BLOCKS}, Tensor[]))"
        ),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, Filtered(options)| {
            graph.typed_sample_blocks(&borrow(&seeds), &fanouts, &options).map(flat_blocks)
        },
    );
    registry.method(
        CLASS,
        &format!(
            "filtered_subgraph(Tensor?[] seeds, int[][] fanouts, {options}) \
             -> ((Tensor[], Tensor[], Tensor[], int[][], int[][], Tensor[]))"
        ),
        |graph: Arc<Graph>, seeds: Seeds, fanouts: Vec<Vec<i64>>, Filtered(options)| {
            graph.typed_sample_subgraph(&borrow(&seeds), &fanouts, &options).map(flat_subgraph)
        },
    );
}

type Counts = Vec<i64>;

pub(super) fn flat_blocks(
    batch: TypedBlocks,
) -> (Tensors, Tensors, Tensors, Tensors, Counts, Counts, Tensors) {
    let (nodes, indptr, indices, edge_ids, num_src, num_dst) =
        columns(batch.nodes, batch.blocks.into_iter().flatten());
    (nodes, indptr, indices, edge_ids, num_src, num_dst, batch.seed_index.unwrap_or_default())
}

pub(super) fn flat_subgraph(
    batch: TypedSubgraph,
) -> (Tensors, Tensors, Tensors, Vec<Counts>, Vec<Counts>, Tensors) {
    let TypedSubgraph { nodes, edge_index, edge_ids, num_sampled_nodes, num_sampled_edges, .. } =
        batch;
    (
        nodes,
        edge_index,
        edge_ids,
        num_sampled_nodes,
        num_sampled_edges,
        batch.seed_index.unwrap_or_default(),
    )
}

fn lists(all: Vec<Neighbors>) -> (Tensors, Tensors, Tensors) {
    all.into_iter().map(fields).collect()
}

pub(super) fn borrow(seeds: &Seeds) -> Vec<Option<&Tensor>> {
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
