//! The schemas that save a graph to a file and load it.

use std::fs::File;
use std::os::fd::IntoRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use tch::Tensor;

use super::ffi::Class;
use super::registry::Registry;
use crate::graph::Graph;
use crate::graph::saving::FILE;
use crate::runtime::error::ensure;
use crate::runtime::mapped::file::{MappedTensor, Reference};
use crate::runtime::torch;

/// In place of a descriptor: the tensor is not from a saved graph, or has moved to a copy of it.
const NOT_SAVED: i64 = -1;
const NOT_IN_FILE: i64 = -2;

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        "save(str path, bool indexes=False) -> NoneType",
        |graph: Arc<Graph>, path: PathBuf, indexes| {
            if indexes { graph.save_with_indexes(path) } else { graph.save(path) }
        },
    );
    registry.op("load_graph(str path, bool verify=False) -> $Graph", |path: PathBuf, verify| {
        if verify { Graph::load_verified(path) } else { Graph::load(path) }
    });
    // For Python, before it copies a tensor that may lie in a file.
    registry.op("_verify(Tensor values) -> ()", |values: Tensor| torch::verify(&values));
    // These two pass a saved tensor to another process. The caller closes each descriptor.
    registry.op("_reference(Tensor values) -> (int, str, str, int)", |values: Tensor| {
        let mapped = torch::mapped_from(&values, &torch::layout_of(&values)?);
        Ok(match mapped.map(MappedTensor::reference).transpose()? {
            None => (NOT_SAVED, String::new(), String::new(), 0),
            Some(None) => (NOT_IN_FILE, String::new(), String::new(), 0),
            Some(Some(Reference { file, path, key, checksum })) => {
                (file.into_raw_fd().into(), path.display().to_string(), key, checksum.into())
            }
        })
    });
    // These two pass a whole graph with its saved indexes.
    registry.method(Class::Graph, "_file_fingerprint() -> int?", |graph: Arc<Graph>| {
        graph.file_fingerprint()
    });
    registry.op(
        "_load_graph_referenced(int descriptor, str path) -> $Graph",
        |descriptor: i64, path: PathBuf| {
            let own = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
            FILE.read_as((&own, &path), false, Graph::from_file)
        },
    );
    registry.op(
        "_load_referenced(int descriptor, str path, str key, int checksum) -> Tensor",
        |descriptor: i64, path: PathBuf, key: String, checksum: i64| {
            let own = format!("/proc/self/fd/{descriptor}");
            ensure!(std::fs::metadata(&own)?.is_file(), "the descriptor is not that of a file");
            FILE.read_referenced(Reference {
                file: File::open(own)?,
                path,
                key,
                checksum: checksum as u32,
            })
        },
    );
}
