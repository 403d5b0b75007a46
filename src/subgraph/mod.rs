//! Subgraphs that are chosen by their nodes, and the ways of choosing those.

pub(crate) mod budget;
pub(crate) mod ego;
mod induced;
pub(crate) mod pagerank;
pub(crate) mod saint;
