//! Tensors in a memory-mapped file, and their protection if the file is damaged or overwritten.

pub(crate) mod checksum;
pub(crate) mod file;
mod lease;
mod pages;
pub(crate) mod readahead;
pub(crate) mod reading;
mod sigbus;
