//! What a walk returns.

use tch::Tensor;

/// A walk for each start. One that ends early is padded with -1.
#[derive(Debug)]
#[non_exhaustive]
pub struct Walks {
    /// A row for each walk: its start, then the node after each step.
    pub nodes: Tensor,
    /// A row for each walk: the edge of each step.
    pub edge_ids: Tensor,
    /// The node type of each column of `nodes`.
    pub node_types: Tensor,
}
