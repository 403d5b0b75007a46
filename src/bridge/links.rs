//! The schemas that the loaders add to sampling: shuffling, target edges and splits.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::negatives::{NEGATIVES, Wanted};
use super::options::OPTIONS;
use super::registry::Registry;
use crate::graph::Graph;
use crate::link::split::SplitOptions;
use crate::link::{Links, Targets};
use crate::loader::options::BatchOptions;
use crate::neighbor::options::SampleOptions;
use crate::primitives::permutation::random_permutation;
use crate::runtime::error::{Result, ensure};

/// An edge type, sources, destinations, times, reverse edge types and known pairs.
pub(super) type Listed =
    (usize, Tensor, Tensor, Option<Tensor>, Option<Vec<usize>>, Option<Arc<Graph>>);
pub(super) const TARGETS: &str = "(int, Tensor, Tensor, Tensor?, int[]?, $Graph?)[] targets";
type Tensors = Vec<Tensor>;

pub(super) fn register(registry: &mut Registry) {
    registry.op("random_permutation(int count, int? seed=None) -> Tensor", |count: i64, seed| {
        ensure!(count >= 0, "count must be 0 or more, not {count}");
        random_permutation(count as usize, seed)
    });
    registry.method(
        Class::Graph,
        &format!("links_with({TARGETS}, int negatives=1, {OPTIONS}) -> {LINKS}"),
        links,
    );
    registry.method(
        Class::Graph,
        &format!(
            "scored_links_with({TARGETS}, {NEGATIVES}, {OPTIONS}) \
             -> ((Tensor[], Tensor[], Tensor[], Tensor[], int[], Tensor[], Tensor[], Tensor[][]))"
        ),
        scored_links,
    );
    registry.method(
        Class::Graph,
        "negative_weights(int node_type, Tensor weights, str? time=None) -> Tensor",
        |graph: Arc<Graph>, node_type, weights: Tensor, time: Option<String>| {
            graph.negative_weights(node_type, &weights, time.as_deref())
        },
    );
    registry.method(
        Class::Graph,
        &format!(
            "check_link_batches_with({TARGETS}, int[] fanouts, int batch_size, bool shuffle=False, \
             {OPTIONS}) -> NoneType"
        ),
        check_batches,
    );
    const SPLIT: &str = "float val, float test, int edge_type=0, int[]? reverse_types=None";
    const PARTS: &str = "(($Graph, Tensor, Tensor, Tensor))";
    let split = |graph: Arc<Graph>, options| {
        graph.split_edges(&options).map(|split| (split.graph, split.train, split.val, split.test))
    };
    registry.method(
        Class::Graph,
        &format!("split_edges({SPLIT}, int? seed=None) -> {PARTS}"),
        move |graph, val, test, edge_type, reverse_types, seed| {
            split(
                graph,
                SplitOptions { shares: [val, test], edge_type, reverse_types, seed, time: None },
            )
        },
    );
    registry.method(
        Class::Graph,
        &format!("split_edges_by_time(str time, {SPLIT}) -> {PARTS}"),
        move |graph, time, val, test, edge_type, reverse_types| {
            split(
                graph,
                SplitOptions { shares: [val, test], edge_type, reverse_types, seed: None, time },
            )
        },
    );
}

/// One list of targets, without its known pairs.
pub(super) fn bare_targets((edge_type, src, dst, times, reverses, _): &Listed) -> Targets<'static> {
    let targets = times.iter().fold(Targets::new(*edge_type, src, dst), Targets::times);
    reverses.as_deref().into_iter().fold(targets, Targets::reverse_types)
}

fn targets(listed: &[Listed]) -> Vec<Targets<'_>> {
    listed.iter().map(|it| Targets { known: it.5.as_deref(), ..bare_targets(it) }).collect()
}

pub(super) fn check_batches(
    graph: Arc<Graph>,
    listed: Vec<Listed>,
    fanouts: Vec<i64>,
    size: i64,
    shuffle: bool,
    sampling: SampleOptions,
) -> Result<()> {
    ensure!(size > 0, "batch_size must be positive, not {size}");
    let options = BatchOptions::new(size as usize).shuffle(shuffle).sampling(sampling);
    graph.check_link_batches(&targets(&listed), &fanouts, &options)
}

/// The seeds, `edge_label_index` and `edge_label`; the option `times`, if there is a time; and the
/// edge types, sources and destinations for the option `exclude`.
pub(super) const LINKS: &str =
    "((Tensor[], Tensor[], Tensor[], Tensor[], int[], Tensor[], Tensor[]))";
type FlatLinks = (Tensors, Tensors, Tensors, Tensors, Vec<i64>, Tensors, Tensors);

pub(super) fn links(
    graph: Arc<Graph>,
    listed: Vec<Listed>,
    negatives: i64,
    options: SampleOptions,
) -> Result<FlatLinks> {
    let (targets, negatives) = Wanted::uniform(negatives)?.apply(targets(&listed))?;
    flat_links(graph.links(&targets, negatives, &options)?)
}

/// [`FlatLinks`], and then the lists of the four fields that describe the negatives.
type ScoredLinks = (Tensors, Tensors, Tensors, Tensors, Vec<i64>, Tensors, Tensors, Vec<Tensors>);

fn scored_links(
    graph: Arc<Graph>,
    listed: Vec<Listed>,
    negatives: Wanted,
    options: SampleOptions,
) -> Result<ScoredLinks> {
    let (targets, negatives) = negatives.apply(targets(&listed))?;
    let mut links = graph.links(&targets, negatives, &options)?;
    let Links { negative_index, negative_mask, negative_log_prob, negative_is_src, .. } =
        &mut links;
    let fields =
        [negative_index, negative_mask, negative_log_prob, negative_is_src].map(std::mem::take);
    let (seeds, index, labels, times, types, src, dst) = flat_links(links)?;
    Ok((seeds, index, labels, times, types, src, dst, fields.into()))
}

fn flat_links(links: Links) -> Result<FlatLinks> {
    let times = links.options.time.iter().flat_map(|time| {
        links.seeds.iter().enumerate().map(|(at, seeds)| {
            let times = time.cutoff.as_ref().or_else(|| time.seed_times[at].as_ref());
            times.map_or(seeds, |times| times).shallow_clone()
        })
    });
    let times = times.collect();
    let (mut types, mut src, mut dst) = (Vec::new(), Vec::new(), Vec::new());
    for pairs in &links.options.excluded {
        let sources = match &pairs.seed_index {
            Some(seeds) => Tensor::f_stack(&[&*pairs.src, seeds], 0)?,
            None => pairs.src.shallow_clone(),
        };
        for &edge_type in &pairs.edge_types {
            types.push(edge_type as i64);
            src.push(sources.shallow_clone());
            dst.push(pairs.dst.shallow_clone());
        }
    }
    Ok((links.seeds, links.edge_label_index, links.edge_label, times, types, src, dst))
}
