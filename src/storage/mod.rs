//! Named tensors, to and from files.

pub(crate) mod atomic;
pub(crate) mod file;
pub(crate) mod state;
