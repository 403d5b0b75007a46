//! The schemas of an epoch's order, shards and keys.

use tch::Tensor;

use super::registry::{Arguments, FromArguments, Registry};
use crate::loader::epoch::{Epoch, derive};
use crate::loader::options::BatchOptions;
use crate::runtime::error::Result;
use crate::runtime::tensor::vector_len;
use crate::runtime::torch;

/// What a [`BatchOptions`] is read from.
pub(super) const BATCHING: &str =
    "int batch_size, bool drop_last=False, int rank=0, int world_size=1";

impl FromArguments for BatchOptions {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let options = Self::new(arguments.next()?).drop_last(arguments.next()?);
        Ok(options.shard(arguments.next()?, arguments.next()?))
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.op(
        &format!("epoch_length(int[] counts, {BATCHING}) -> int"),
        |counts: Vec<usize>, options: BatchOptions| {
            Ok(Epoch::resume(&counts, 0, None, &options)?.num_batches() as i64)
        },
    );
    registry.op(
        "epoch_start(int[] counts, bool shuffle=False, int? seed=None, int epoch=0, int? key=None) \
         -> (int, Tensor?)",
        |counts: Vec<usize>, shuffle, seed: Option<u64>, epoch: u64, key: Option<u64>| {
            // With no seed, `torch.manual_seed` rules, as it does for a `DataLoader`.
            let drawn = || torch::draw_from_default_generator() & i64::MAX as u64;
            let key = key.or(seed.map(|seed| derive(seed, epoch))).unwrap_or_else(drawn);
            let epoch = Epoch::with_key(&counts, key, &BatchOptions::new(1).shuffle(shuffle))?;
            Ok((key as i64, epoch.order.map(|it| it.shallow_clone())))
        },
    );
    registry.op("epoch_draws(Tensor seed_weight, int key) -> Tensor?", |weights: Tensor, key| {
        let (count, options) =
            (vector_len("seed_weight", &weights)?, BatchOptions::new(1).seed_weight(&weights));
        Ok(Epoch::with_key(&[count], key, &options)?.order.map(|it| it.shallow_clone()))
    });
    registry.op(
        &format!(
            "epoch_batch(int[] counts, int key, Tensor? order, int position, {BATCHING}) \
             -> (Tensor[], int)"
        ),
        |counts: Vec<usize>, key, order, position, options: BatchOptions| {
            let (inputs, seed) = Epoch::resume(&counts, key, order, &options)?.batch(position)?;
            Ok((inputs, seed as i64))
        },
    );
}
