//! Subgraphs that are chosen by their nodes.
