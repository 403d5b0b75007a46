//! Kernels on plain slices. Nothing here knows of tch.

pub(crate) mod column;
pub(crate) mod corrupt;
pub(crate) mod csr;
pub(crate) mod gather;
pub(crate) mod group;
pub(crate) mod holes;
pub(crate) mod hops;
pub(crate) mod id;
mod id_table;
pub(crate) mod isin;
pub(crate) mod met;
pub(crate) mod negative;
pub(crate) mod order;
pub(crate) mod out_edges;
pub(crate) mod pack;
pub(crate) mod pairs;
pub(crate) mod period;
pub(crate) mod relabel;
pub(crate) mod rng;
pub(crate) mod rows;
pub(crate) mod sample;
mod simd;
pub(crate) mod sparse;
pub(crate) mod walk;
