//! Subgraphs that are chosen by their nodes.

mod induced;
