//! The schemas of event streams: adding edges, histories and contexts.

use tch::Tensor;

use super::options::{OPTIONS, Parser, SampleParser};
use super::registry::{Arguments, FromArguments, Registry};
use super::sample::{Seeds, borrow};
use crate::graph::build::TypedNodes;
use crate::graph::growth::{Addition, GrowingGraph};
use crate::graph::names::NodeNames;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::Result;
use crate::storage::state::Attributes;
use crate::temporal::context::ContextOptions;
use crate::temporal::history::History;

type Tensors = Vec<Tensor>;

pub(super) fn register(registry: &mut Registry) {
    adding(registry);
    histories(registry);
    contexts(registry);
}

/// A node type, its count with the new nodes, their attributes, those that are dates, and their
/// names.
type NewNodes = (usize, Option<i64>, Attributes, Vec<String>, Attributes);

fn adding(registry: &mut Registry) {
    registry.op(
        "add_edges($Graph graph, Tensor src, Tensor dst, int edge_type=0, \
         Dict(str, Tensor)? edge_attributes=None, str[]? dates=None, \
         (int, int?, Dict(str, Tensor), str[], Dict(str, Tensor))[]? nodes=None) -> $Graph",
        |graph: GrowingGraph,
         src: Tensor,
         dst: Tensor,
         edge_type,
         attributes: Option<Attributes>,
         dates: Option<Vec<String>>,
         nodes: Option<Vec<NewNodes>>| {
            let edges = Addition::new(&src, &dst)
                .edge_type(edge_type)
                .edge_attributes(attributes.unwrap_or_default());
            let mut addition = dates.iter().flatten().fold(edges, |it, name| it.edge_dates(name));
            for (at, count, attributes, dates, names) in nodes.into_iter().flatten() {
                addition = addition.nodes(at, TypedNodes { count, attributes });
                addition = dates.iter().fold(addition, |it, name| it.node_dates(at, name));
                if !names.is_empty() {
                    addition = addition.node_names(at, NodeNames::from_tensors(names)?)?;
                }
            }
            graph.add_edges(addition)
        },
    );
}

/// The arguments of a history that follow its fanouts.
pub(super) struct HistoryOptions(SampleOptions);

impl FromArguments for HistoryOptions {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let names = ["time", "direction", "latest", "replace", "window", "seed"];
        SampleParser::parse_arguments(arguments, &names).map(Self)
    }
}

impl HistoryOptions {
    pub(super) fn at(mut self, times: Seeds) -> SampleOptions {
        self.0.time = self.0.time.take().map(|time| time.typed_times(&borrow(&times)));
        self.0
    }
}

/// The arguments of a history from its fanouts on.
pub(super) const REST: &str = "int[] fanouts, str time=\"time\", str direction=\"both\", bool latest=True, \
                        bool replace=False, Scalar? window=None, int? seed=None";

pub(super) fn flat_histories(hops: Vec<History>) -> (Tensors, Tensors, Tensors, Tensors, Tensors) {
    let mut lists: (Tensors, Tensors, Tensors, Tensors, Tensors) = Default::default();
    for History { nodes, edge_ids, times, types } in hops {
        let (node_types, edge_types) = types.unzip();
        lists.0.push(nodes);
        lists.1.push(edge_ids);
        lists.2.push(times);
        lists.3.extend(node_types);
        lists.4.extend(edge_types);
    }
    lists
}

fn histories(registry: &mut Registry) {
    // Each result has a tensor for each hop: nodes, edge ids, times; and node types, edge types.
    registry.op(
        &format!("sample_history($Graph graph, Tensor nodes, Tensor? times, {REST}) -> (Tensor[], Tensor[], Tensor[])"),
        |graph: GrowingGraph, nodes: Tensor, times, fanouts: Vec<i64>, options: HistoryOptions| -> Result<(Tensors, Tensors, Tensors)> {
            let hops = graph.sample_history(&[Some(&nodes)], &fanouts, &options.at(vec![times]))?;
            Ok(hops.into_iter().map(|hop| (hop.nodes, hop.edge_ids, hop.times)).collect())
        },
    );
    registry.op(
        &format!("typed_sample_history($Graph graph, Tensor?[] nodes, Tensor?[] times, {REST}) -> (Tensor[], Tensor[], Tensor[], Tensor[], Tensor[])"),
        |graph: GrowingGraph, nodes: Seeds, times, fanouts: Vec<i64>, options: HistoryOptions| {
            graph.sample_history(&borrow(&nodes), &fanouts, &options.at(times)).map(flat_histories)
        },
    );
}

fn contexts(registry: &mut Registry) {
    // The results are the fields of a `Context`, in order.
    registry
        .op(
            &format!(
                "sample_context($Graph graph, Tensor?[] seeds, int budget, int? hops=None, int[]? \
                 fanouts=None, int[]? first=None, {OPTIONS}) -> (Tensor, Tensor, Tensor, Tensor, \
                 Tensor, Tensor)"
            ),
            |graph: GrowingGraph,
             seeds: Seeds,
             budget,
             hops,
             fanouts,
             first: Option<_>,
             options: SampleOptions| {
                let limits =
                    ContextOptions { budget, hops, fanouts, first: first.unwrap_or_default() };
                let it = graph.sample_context(&borrow(&seeds), &limits, &options)?;
                Ok((it.nodes, it.node_types, it.hops, it.parents, it.edge_ids, it.edge_types))
            },
        )
        .random();
}
