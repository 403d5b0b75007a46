//! The CPU kernels. They work on plain slices, which the layers above take from tensors.

pub(crate) mod column;
pub(crate) mod corrupt;
pub(crate) mod csr;
pub(crate) mod excluded;
pub(crate) mod gather;
pub(crate) mod group;
pub(crate) mod hops;
pub(crate) mod hub_sources;
mod id_table;
pub(crate) mod isin;
pub(crate) mod key_table;
pub(crate) mod long_rows;
pub(crate) mod negative;
pub(crate) mod order;
pub(crate) mod out_edges;
pub(crate) mod pack;
pub(crate) mod pairs;
pub(crate) mod period;
pub(crate) mod relabel;
mod relabel_parallel;
pub(crate) mod rows;
pub(crate) mod sample;
pub(crate) mod sparse;
pub(crate) mod visited;
pub(crate) mod walk;
