//! What every layer stands on: torch, tensors, ids, random numbers, memory, threads and errors.

pub(crate) mod error;
pub(crate) mod id;
pub(crate) mod mapped;
pub(crate) mod memory;
pub(crate) mod parallel;
pub(crate) mod random;
pub(crate) mod rng;
pub(crate) mod simd;
pub(crate) mod stored;
pub(crate) mod tensor;
pub(crate) mod torch;
