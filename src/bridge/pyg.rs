//! The schemas that `graphbolt.pyg` adds to sampling.

use std::sync::Arc;

use tch::Tensor;

use super::registry::Registry;
use crate::graph::Graph;
use crate::link::fixed::{FixedLinks, FixedNegatives, inclusive_bounds, inclusive_times};
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory;

/// The targets' source type and destination type, and their edge type if the graph has it.
type LinkType = (usize, usize, Option<usize>);
const LINKS: &str = "$Graph graph, (int, int, int?) link_type, Tensor src";
const RULES: &str = "bool triplet=False, str? time=None, Tensor? times=None, $Graph? known=None";

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("inclusive_times(Tensor[] columns) -> (Tensor[], Tensor)", |columns: Vec<Tensor>| {
            inclusive_times(&memory::collect(columns.iter())?)
        });
    registry.op(
        "inclusive_bounds(Tensor times, Tensor scale) -> Tensor",
        |times: Tensor, scale: Tensor| inclusive_bounds(&times, &scale),
    );
    registry.op(
        "fixed_links(Tensor src, Tensor dst, Tensor? negative_src=None, Tensor? negative_dst=None, \
         bool same_type=True, bool disjoint=False) -> (Tensor[], Tensor[], Tensor, Tensor)",
        |src: Tensor,
         dst: Tensor,
         from: Option<Tensor>,
         to: Option<Tensor>,
         same_type,
         disjoint| {
            let links =
                FixedLinks::new((&src, &dst), (from.as_ref(), to.as_ref()), same_type, disjoint)?;
            Ok((links.seeds, links.targets, links.src_index, links.dst_index))
        },
    );
    register_negatives(registry);
}

fn negatives(graph: &Graph, (src, dst, edge_type): LinkType) -> Result<FixedNegatives<'_>> {
    FixedNegatives::new(graph, (src, dst), edge_type)
}

fn register_negatives(registry: &mut Registry) {
    registry.op(
        &format!(
            "index_targets({LINKS}, Tensor dst, Tensor? times=None, bool compare=True) -> $Graph?"
        ),
        |graph: Arc<Graph>, link_type, src: Tensor, dst: Tensor, times: Option<Tensor>, compare| {
            negatives(&graph, link_type)?.index_targets((&src, &dst), times.as_ref(), compare)
        },
    );
    registry.op(
        "weight_table($Graph graph, int node_type, Tensor weights, str? time=None) -> Tensor",
        |graph: Arc<Graph>, node_type, weights: Tensor, time: Option<String>| {
            graph.weight_table(node_type, &weights, time.as_deref())
        },
    );
    registry.op(
        &format!(
            "fixed_negatives({LINKS}, int count, {RULES}, Tensor? src_table=None, \
             Tensor? dst_table=None, int? num_trials=None, int? seed=None) -> (Tensor, Tensor)"
        ),
        |graph: Arc<Graph>,
         link_type,
         src: Tensor,
         count: i64,
         triplet,
         time: Option<String>,
         times: Option<Tensor>,
         known: Option<Arc<Graph>>,
         src_table: Option<Tensor>,
         dst_table: Option<Tensor>,
         num_trials: Option<i64>,
         seed| {
            ensure!(count >= 0, "count must be 0 or more, not {count}");
            let mut negatives = negatives(&graph, link_type)?
                .triplet(triplet)
                .time(time.as_deref())
                .known(known.as_deref())
                .weight_tables(src_table.as_ref(), dst_table.as_ref());
            if let Some(trials) = num_trials {
                ensure!(trials >= 0, "num_trials must be 0 or more, not {trials}");
                negatives = negatives.num_trials(trials as usize);
            }
            negatives.draw(&src, times.as_ref(), count as usize, seed)
        },
    );
    registry.op(
        &format!("are_free_pairs({LINKS}, Tensor dst, {RULES}) -> Tensor"),
        |graph: Arc<Graph>,
         link_type,
         src: Tensor,
         dst: Tensor,
         triplet,
         time: Option<String>,
         times: Option<Tensor>,
         known: Option<Arc<Graph>>| {
            let negatives = negatives(&graph, link_type)?.triplet(triplet).time(time.as_deref());
            negatives.known(known.as_deref()).are_free((&src, &dst), times.as_ref())
        },
    );
}
