//! Graph sampling for PyTorch, on [`tch::Tensor`].
//!
//! [`Graph`] is the place to start: it is checked once, and samples whole mini-batches.
//! [`FusedCscSamplingGraph`] and the free functions are DGL's GraphBolt ops. Linking this crate
//! also registers all of it as `torch.ops.graphbolt`, for TorchScript modules.
//!
//! ```
//! use graphbolt::{Graph, GraphOptions, SampleOptions};
//! use tch::Tensor;
//!
//! let src = Tensor::from_slice(&[1_i64, 2, 3, 0, 3]);
//! let dst = Tensor::from_slice(&[0_i64, 0, 0, 2, 2]);
//! let graph = Graph::from_edges(&src, &dst, GraphOptions::new())?;
//!
//! let seeds = Tensor::from_slice(&[0_i64]);
//! let batch = graph.sample_subgraph(&seeds, &[2, 2], &SampleOptions::new().seed(7))?;
//! assert_eq!(batch.num_sampled_edges[0], 2);
//! # Ok::<(), graphbolt::Error>(())
//! ```
//!
//! Ids are int32 or int64 tensors, and a call runs on their device. A random result depends on the
//! inputs and on one key (see [`set_seed`]), not on the thread count or the width of the ids.

pub mod array;
mod bridge;
mod compact;
mod cpu;
mod cuda;
mod draft;
mod error;
mod file;
mod fused;
mod graph;
mod ids;
mod memory;
mod options;
mod parallel;
mod random;
mod select;
pub mod sparse;
mod state;
mod tensor;
mod torch;

pub use compact::{isin, unique_and_compact};
pub use error::{Error, ErrorKind, Result};
pub use fused::{FusedCscSamplingGraph, FusedFields, FusedSampledSubgraph, Timestamps};
pub use graph::{
    BatchOptions, Batches, Block, Blocks, CscTensors, EdgeSplit, EdgeType, Graph, GraphOptions,
    Links, NegativeOptions, Neighbors, NodeNames, PackedTraces, PinSageOptions, SplitOptions,
    Subgraph, Targets, TypedBlocks, TypedEdges, TypedNodes, TypedSubgraph, WalkOptions, Walks,
    pack_traces, select_pinsage_neighbors,
};
pub use options::{SampleOptions, TimeOptions};
pub use random::{random_permutation, set_seed};
pub use select::{expand_indptr, index_select, index_select_csc};
pub use state::{Attributes, State, TypeIds};

/// A graph in parts, each held by one process. See [`distributed::Part`].
pub mod distributed {
    pub use crate::graph::parts::{Exchange, Part, PartitionOptions, part_path};
}

/// Runs the manual's Rust code with the other examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
