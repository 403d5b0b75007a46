//! The schemas that the loaders add to sampling: shuffling, target edges and splits.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::registry::Registry;
use crate::error::ensure;
use crate::{Graph, Result, SampleOptions, SplitOptions, Targets, TimeOptions};

/// An edge type, sources, destinations, times, reverse edge types and known pairs.
type Listed = (usize, Tensor, Tensor, Option<Tensor>, Option<Vec<usize>>, Option<Arc<Graph>>);
type Tensors = Vec<Tensor>;

pub(super) fn register(registry: &mut Registry) {
    registry.op("random_permutation(int count, int? seed=None) -> Tensor", |count: i64, seed| {
        ensure!(count >= 0, "count must be 0 or more, not {count}");
        crate::random_permutation(count as usize, seed)
    });
    registry.method(
        Class::Graph,
        "links((int, Tensor, Tensor, Tensor?, int[]?, $Graph?)[] targets, int negatives=1, \
         bool disjoint=False, str? time=None, int? seed=None) \
         -> ((Tensor[], Tensor[], Tensor[], Tensor[], int[], Tensor[], Tensor[]))",
        links,
    );
    registry.method(
        Class::Graph,
        "split_edges(float val, float test, int edge_type=0, int[]? reverse_types=None, \
         int? seed=None) -> (($Graph, Tensor, Tensor, Tensor))",
        |graph: Arc<Graph>, val, test, edge_type, reverse_types, seed| {
            let options = SplitOptions { shares: [val, test], edge_type, reverse_types, seed };
            let split = graph.split_edges(&options)?;
            Ok((split.graph, split.train, split.val, split.test))
        },
    );
}

/// The seeds, `edge_label_index` and `edge_label`; each node type's seed times, if there is a time;
/// and the edge types, sources and destinations to exclude.
type Results = (Tensors, Tensors, Tensors, Tensors, Vec<i64>, Tensors, Tensors);

fn links(
    graph: Arc<Graph>,
    listed: Vec<Listed>,
    negatives: i64,
    disjoint: bool,
    time: Option<String>,
    seed: Option<u64>,
) -> Result<Results> {
    ensure!(negatives >= 0, "negatives must be 0 or more, not {negatives}");
    let targets = listed.iter().map(|(edge_type, src, dst, times, reverse_types, known)| {
        let targets = times.iter().fold(Targets::new(*edge_type, src, dst), Targets::times);
        let targets = reverse_types.as_deref().into_iter().fold(targets, Targets::reverse_types);
        known.as_deref().into_iter().fold(targets, Targets::known)
    });
    let options =
        SampleOptions { disjoint, time: time.map(TimeOptions::new), seed, ..Default::default() };
    let links = graph.links(&targets.collect::<Vec<_>>(), negatives as usize, &options)?;

    let times = links.options.time.iter().flat_map(|time| &time.seeds).zip(&links.seeds);
    let times = times.map(|(times, seeds)| times.as_deref().unwrap_or(seeds).shallow_clone());
    let times = times.collect();
    let excluded = links.options.excluded.iter();
    let (types, src, dst) = excluded
        .map(|(at, src, dst)| (*at as i64, src.shallow_clone(), dst.shallow_clone()))
        .collect();
    Ok((links.seeds, links.edge_label_index, links.edge_label, times, types, src, dst))
}
