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

// From the top layer down. A module imports only from the groups below its own.
mod bridge;

pub mod distributed;

mod loader;

mod link;
mod subgraph;
mod temporal;

mod walk;

mod neighbor;

mod graph;

pub mod array;
mod fused;
pub mod sparse;

mod primitives;
mod storage;

mod cuda;

mod cpu;

mod runtime;

pub use fused::{FusedCscSamplingGraph, FusedFields, FusedSampledSubgraph, Timestamps};
pub use graph::borrowed::CscTensors;
pub use graph::build::{GraphOptions, TypedEdges, TypedNodes};
pub use graph::direction::Direction;
pub use graph::growth::{Addition, GrowingGraph};
pub use graph::name_index::NameIndex;
pub use graph::names::NodeNames;
pub use graph::{EdgeType, Graph};
pub use link::fixed::{FixedLinks, FixedNegatives, inclusive_bounds, inclusive_times};
pub use link::lookups::LookupOptions;
pub use link::negatives::options::{Corrupt, Negatives};
pub use link::non_edges::NegativeOptions;
pub use link::split::{EdgeSplit, SplitOptions};
pub use link::{Links, Targets};
pub use loader::batch::{Batch, Hops};
pub use loader::epoch::Epoch;
pub use loader::options::BatchOptions;
pub use loader::{Batches, Loader};
pub use neighbor::options::{HopTime, SampleOptions, TimeOptions};
pub use neighbor::results::{Block, Blocks, Neighbors, Subgraph, TypedBlocks, TypedSubgraph};
pub use primitives::compact::unique_and_compact;
pub use primitives::draw::DrawOptions;
pub use primitives::membership::isin;
pub use primitives::permutation::random_permutation;
pub use primitives::select::{expand_indptr, index_select, index_select_csc};
pub use runtime::error::{Error, ErrorKind, Result};
pub use runtime::random::set_seed;
pub use storage::state::{Attributes, State, TypeIds};
pub use subgraph::pagerank::PageRankOptions;
pub use temporal::context::{Context, ContextOptions};
pub use temporal::history::History;
pub use walk::options::WalkOptions;
pub use walk::pack::{PackedTraces, pack_traces};
pub use walk::pinsage::{PinSageOptions, select_pinsage_neighbors};
pub use walk::results::Walks;

/// Runs the manual's Rust code with the other examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
