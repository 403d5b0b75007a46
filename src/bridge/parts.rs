//! The schemas of partitioning, and of `torch.classes.graphbolt.GraphPart`.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use tch::Tensor;

use super::callback::Callback;
use super::ffi::{self, Class, Stack, Value};
use super::options::OPTIONS;
use super::registry::Registry;
use super::sample::{
    BLOCKS, Fanouts, FlatBlocks, FlatSubgraph, SUBGRAPH, Seeds, borrow, flat_blocks,
    flat_edge_types, flat_subgraph,
};
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::distributed::{Exchange, Part, PartitionOptions};
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::{Result, ensure, error};

pub(super) const CLASS: Class = Class::GraphPart;

impl Exchange for Callback {
    fn all_to_all(&self, bytes: &Tensor, sent: &[i64], received: &[i64]) -> Result<Tensor> {
        self.call(bytes, sent, received)
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        "partition(str folder, int num_parts, (int, Tensor)[] assignment, \
         (int, str, Tensor)[] features, int? callback=None) -> NoneType",
        partition,
    );
    registry.op(
        "load_part(str path, bool verify=False, int cache=0) -> $GraphPart",
        |path: PathBuf, verify, cache: i64| {
            ensure!(cache >= 0, "cache must be 0 or more bytes, not {cache}");
            let part = if verify { Part::load_verified(path) } else { Part::load(path) }?;
            Ok(part.with_cache(cache as usize))
        },
    );
    properties(registry);
    super::part_calls::register(registry);

    let hops = format!("int callback, Tensor?[] seeds, int[][] fanouts, {OPTIONS}");
    registry.method(CLASS, &format!("sample_blocks_with({hops}) -> {BLOCKS}"), blocks);
    registry.method(CLASS, &format!("sample_subgraph_with({hops}) -> {SUBGRAPH}"), subgraph);
    registry.method(
        CLASS,
        "fetch(int callback, Tensor?[] nodes, str[] names) -> Dict(str, Tensor)[]",
        |part: Arc<Part>, link: Callback, nodes: Seeds, names: Vec<String>| {
            part.fetch(&link, &borrow(&nodes), &names)
        },
    );
    registry.method(
        CLASS,
        "abort(int callback, str message) -> NoneType",
        |part: Arc<Part>, link: Callback, message: String| {
            part.abort(&link, &message);
            Ok(())
        },
    );
}

pub(super) fn blocks(
    part: Arc<Part>,
    link: Callback,
    seeds: Seeds,
    fanouts: Fanouts,
    options: SampleOptions,
) -> Result<FlatBlocks> {
    part.sample_blocks(&link, &borrow(&seeds), &fanouts, &options).map(flat_blocks)
}

pub(super) fn subgraph(
    part: Arc<Part>,
    link: Callback,
    seeds: Seeds,
    fanouts: Fanouts,
    options: SampleOptions,
) -> Result<FlatSubgraph> {
    part.sample_subgraph(&link, &borrow(&seeds), &fanouts, &options).map(flat_subgraph)
}

fn partition(
    graph: Arc<Graph>,
    folder: PathBuf,
    num_parts: usize,
    assignment: Vec<(usize, Tensor)>,
    features: Vec<(usize, String, Tensor)>,
    callback: Option<Callback>,
) -> Result<()> {
    let report = |done: u64, total: u64| {
        callback.as_ref().map_or(Ok(()), |callback| callback.tell(&[done as i64], &[total as i64]))
    };
    let options = PartitionOptions::new(num_parts).progress(&report);
    let options =
        assignment.iter().fold(options, |options, (at, parts)| options.assign(*at, parts));
    let options =
        features.iter().fold(options, |options, (at, name, rows)| options.feature(*at, name, rows));
    graph.partition(folder, options)
}

fn properties(registry: &mut Registry) {
    type This = Arc<Part>;
    registry.method(CLASS, "index() -> int", |part: This| Ok(part.index() as i64));
    registry.method(CLASS, "num_parts() -> int", |part: This| Ok(part.num_parts() as i64));
    registry.method(CLASS, "run() -> int", |part: This| Ok(part.run()));
    registry.method(CLASS, "is_typed() -> bool", |part: This| Ok(part.is_typed()));
    registry.method(CLASS, "device() -> str", |_: This| Ok("cpu".to_owned()));
    registry.method(CLASS, "node_counts() -> int[]", |part: This| Ok(part.node_counts()));
    registry.method(CLASS, "edge_counts() -> int[]", |part: This| Ok(part.edge_counts()));
    registry.method(CLASS, "node_types() -> str[]", |part: This| Ok(part.node_types()));
    registry.method(CLASS, "edge_types() -> ((str[], str[], str[]))", |part: This| {
        Ok(part.edge_types().into_iter().collect::<(Vec<_>, Vec<_>, Vec<_>)>())
    });
    registry.method(CLASS, "node_attribute_names(int node_type=0) -> str[]", |part: This, at| {
        part.node_attribute_names(at)
    });
    registry.method(
        CLASS,
        "sampled_edge_types(str direction) -> ((str[], str[], str[], int[]))",
        |part: This, direction| Ok(flat_edge_types(part.sampled_edge_types(direction))),
    );
    registry.method(CLASS, "holds_dates(str name) -> bool", |part: This, name: String| {
        part.holds_dates(&name)
    });
    registry.method(
        CLASS,
        "check_times(str name, Tensor times) -> NoneType",
        |part: This, name: String, times: Tensor| part.check_times(&name, &times),
    );
    registry.method(CLASS, "edge_attribute_names(int edge_type=0) -> str[]", |part: This, at| {
        part.edge_attribute_names(at)
    });
    registry.method(
        CLASS,
        &format!("check_attributes({OPTIONS}) -> NoneType"),
        |part: This, options: SampleOptions| part.ensure_attributes(&options),
    );
    registry.method(CLASS, "owned_nodes(int node_type=0) -> Tensor", |part: This, at| {
        part.owned_nodes(at)
    });
}

impl FromValue for Arc<Part> {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::Part(part) => Ok(Arc::clone(part)),
            _ => Err(error!("expected a GraphPart")),
        }
    }
}

impl IntoValue for Part {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_object(out, CLASS, Object::boxed(Held::Part(Arc::new(self))));
    }
}
