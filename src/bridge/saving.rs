//! The schemas that save a graph to a file and load it.

use std::path::PathBuf;
use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::registry::Registry;
use crate::graph::Graph;
use crate::runtime::torch;

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        "save(str path) -> NoneType",
        |graph: Arc<Graph>, path: PathBuf| graph.save(path),
    );
    registry.op("load_graph(str path, bool verify=False) -> $Graph", |path: PathBuf, verify| {
        if verify { Graph::load_verified(path) } else { Graph::load(path) }
    });
    // For Python, before it copies a tensor that may lie in a file.
    registry.op("_verify(Tensor values) -> ()", |values: Tensor| torch::verify(&values));
}
