//! Random permutations.

use tch::Tensor;

use crate::cpu::order;
use crate::runtime::error::Result;
use crate::runtime::{id, random};

/// The numbers `0..count` in uniformly random order, as int64. A `seed` fixes it on every machine.
pub fn random_permutation(count: usize, seed: Option<u64>) -> Result<Tensor> {
    let mut numbers = id::range::<i64>(count)?;
    order::shuffle(random::next_key(seed), &mut numbers)?;
    numbers.into_tensor()
}
