//! What a graph derives from its edges and attributes. Each index is built when a call first needs
//! it.

pub(crate) mod cached;
mod gpu_out_edges;
mod mirror;
pub(crate) mod node_times;
mod outgoing;
pub(crate) mod partners;
pub(crate) mod saved;
pub(crate) mod time_keys;
pub(crate) mod timeline;
pub(crate) mod turned;
pub(crate) mod twins;
pub(crate) mod view;
