//! The schemas that the loaders add to sampling: shuffling, target edges, splits and lookups.

use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::negatives::{NEGATIVES, Wanted, named_relations};
use super::options::OPTIONS;
use super::registry::Registry;
use crate::graph::Graph;
use crate::link::lookups::LookupOptions;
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
             {OPTIONS}, Dict(str, Any)? negatives=None) -> NoneType"
        ),
        check_batches,
    );
    splits(registry);
    lookups(registry);
}

fn splits(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        "split_edges(float val, float test, int edge_type=0, int[]? reverse_types=None, \
         int? seed=None) -> (($Graph, Tensor, Tensor, Tensor))",
        |graph: Arc<Graph>, val, test, edge_type, reverse_types, seed| {
            let options =
                SplitOptions { edge_type, reverse_types, seed, ..SplitOptions::new(val, test) };
            graph
                .split_edges(&options)
                .map(|split| (split.graph, split.train, split.val, split.test))
        },
    );
    // For each edge type: the ids to train on, to validate on and to test on.
    registry.method(
        Class::Graph,
        "split_edges_by_type(int[] edge_types, float val, float test, int[]? reverse_types=None, str? \
         time=None, str? relation=None, Tensor? inverses=None, int? seed=None) -> (($Graph, \
         Tensor[][]))",
        |graph: Arc<Graph>,
         edge_types: Vec<usize>,
         val,
         test,
         reverse_types,
         time,
         relation: Option<String>,
         inverses: Option<Tensor>,
         seed| {
            ensure!(
                relation.is_some() || inverses.is_none(),
                "inverses need relation, the attribute that holds the relations"
            );
            let relation = relation.map(|name| (name, inverses.map(Into::into)));
            let options = SplitOptions {
                reverse_types,
                seed,
                time,
                relation,
                ..SplitOptions::new(val, test)
            };
            let (graph, ids) = graph.split_edges_by_type(&edge_types, &options)?;
            Ok((graph, Vec::from_iter(ids.into_iter().map(Vec::from))))
        },
    );
}

fn lookups(registry: &mut Registry) {
    const EDGES: &str = "int edge_type=0, str? relation=None, Tensor? relations=None";
    registry.op(
        &format!("has_edges($Graph graph, Tensor src, Tensor dst, {EDGES}) -> Tensor"),
        |graph: Arc<Graph>, src: Tensor, dst: Tensor, edge_type, relation, relations| {
            let relations = named_relations(relation, relations)?;
            graph.has_edges(
                &src,
                &dst,
                &LookupOptions { edge_type, relations, ..LookupOptions::new() },
            )
        },
    );
    registry.op(
        &format!(
            "sample_negatives($Graph graph, Tensor src, int k, {EDGES}, \
             (Tensor, Tensor, Tensor?)? avoid=None, bool replace=False, int? seed=None) -> Tensor"
        ),
        |graph: Arc<Graph>,
         src: Tensor,
         count,
         edge_type,
         relation,
         relations,
         avoid: Option<(Tensor, Tensor, Option<Tensor>)>,
         replace,
         seed| {
            let relations = named_relations(relation, relations)?;
            let avoided = avoid
                .map(|(src, dst, of_pairs)| (src.into(), dst.into(), of_pairs.map(Into::into)));
            graph.sample_negatives(
                &src,
                count,
                &LookupOptions { edge_type, relations, avoided, replace, seed },
            )
        },
    );
    registry.method(
        Class::Graph,
        "degrees(str direction=\"in\", int edge_type=0) -> Tensor",
        |graph: Arc<Graph>, direction, at| graph.degrees(direction, at),
    );
}

/// One list of targets, without its known pairs.
pub(super) fn bare_targets((edge_type, src, dst, times, reverses, _): &Listed) -> Targets<'static> {
    let targets = times.iter().fold(Targets::new(*edge_type, src, dst), Targets::times);
    reverses.as_deref().into_iter().fold(targets, Targets::reverse_types)
}

pub(super) fn targets(listed: &[Listed]) -> Vec<Targets<'_>> {
    listed.iter().map(|it| Targets { known: it.5.as_deref(), ..bare_targets(it) }).collect()
}

pub(super) fn check_batches(
    graph: Arc<Graph>,
    listed: Vec<Listed>,
    fanouts: Vec<i64>,
    size: i64,
    shuffle: bool,
    sampling: SampleOptions,
    negatives: Option<Wanted>,
) -> Result<()> {
    ensure!(size > 0, "batch_size must be positive, not {size}");
    let options = BatchOptions::new(size as usize).shuffle(shuffle).sampling(sampling);
    let (targets, _) = negatives.unwrap_or_default().apply(targets(&listed))?;
    graph.check_link_batches(&targets, &fanouts, &options)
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

/// [`FlatLinks`], and then the lists of the four fields that describe the negatives, and
/// `edge_label_type` if there are relations.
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
    let mut fields = Vec::from(fields);
    fields.extend(Some(std::mem::take(&mut links.edge_label_type)).filter(|it| !it.is_empty()));
    let (seeds, index, labels, times, types, src, dst) = flat_links(links)?;
    Ok((seeds, index, labels, times, types, src, dst, fields))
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
        ensure!(
            pairs.relations.is_none(),
            "only a loader takes inverses; without them, whole pairs are hidden"
        );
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
