//! The schemas that save a graph to a file and load it.

use std::path::PathBuf;
use std::sync::Arc;

use super::ffi::Class;
use super::registry::Registry;
use crate::Graph;

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        "save(str path) -> NoneType",
        |graph: Arc<Graph>, path: PathBuf| graph.save(path),
    );
    registry.op("load_graph(str path) -> $Graph", |path: PathBuf| Graph::load(path));
}
