//! Tensors that lie in a mapped file, kept whole if the file is damaged or overwritten.

pub(crate) mod checksum;
pub(crate) mod file;
mod lease;
mod pages;
pub(crate) mod reading;
mod sigbus;
