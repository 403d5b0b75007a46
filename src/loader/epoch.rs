//! Which inputs go into which batch on which rank, and with which seed.
//!
//! An epoch has one key. It shuffles the inputs, and each batch's seed comes from it and from the
//! batch's number. So batches can be made in any order, and a rank needs nothing from the others.

use std::ops::Range;

use tch::Tensor;

use super::options::BatchOptions;
use crate::cpu::rows::Plan;
use crate::cpu::sample::Sampler;
use crate::primitives::permutation::random_permutation;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::Ids;
use crate::runtime::memory::Buffer;
use crate::runtime::random;
use crate::runtime::rng::Key;
use crate::runtime::tensor::{Array, Shared};
use crate::runtime::{id, parallel};

/// An independent seed for each pair of numbers, the same on every machine.
pub(crate) fn derive(key: u64, number: u64) -> u64 {
    let mut hasher = blake2b_simd::Params::new().hash_length(8).to_state();
    let digest = hasher.update(&key.to_le_bytes()).update(&number.to_le_bytes()).finalize();
    bytemuck::pod_read_unaligned::<u64>(digest.as_bytes()).to_le()
}

/// `count` independent draws from as many inputs.
fn drawn_by_weight(weights: &Tensor, count: usize, key: u64) -> Result<Tensor> {
    let array = Array::strided("seed_weight", weights)?;
    array.ensure_len(count, "seeds or targets")?;
    let weights = array.column()?;
    if let Some(at) = (0..count).find(|&at| !(0.0..f64::INFINITY).contains(&weights.real(at))) {
        return Err(error!(
            "seed_weight holds {}, but weights must be finite and not negative",
            weights.real(at)
        ));
    }
    // The inputs are the edges of one row.
    let (fanouts, indptr) = ([count], [0, count as i64]);
    let uniform = Sampler::uniform(Ids::I64(&[]), &fanouts, Key::new(key));
    let sampler = Sampler { replace: true, weights: Some(weights), ..uniform };
    let drawn = Plan::new((Ids::I64(&indptr), count), ("", Ids::I64(&[0])), &sampler)?
        .fill::<i64, i64>(None, None)?;
    ensure!(drawn.len() == count, "seed_weight is 0 for all, so there is nothing to draw");
    drawn.ids.into_tensor()
}

/// Where batches start. A round is one batch for each rank, and batches count through the rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cuts {
    total: usize,
    batch_size: usize,
    drop_last: bool,
    rank: usize,
    world_size: usize,
}

impl Cuts {
    pub(crate) fn new(total: usize, options: &BatchOptions) -> Result<Self> {
        let BatchOptions { batch_size, drop_last, shard: (rank, world_size), .. } = *options;
        ensure!(batch_size as i64 > 0, "batch_size must be positive, not {}", batch_size as i64);
        ensure!(
            rank < world_size && world_size as i64 > 0,
            "the shard is ({}, {}), but needs 0 <= rank < world size",
            rank as i64,
            world_size as i64
        );
        Ok(Self { total, batch_size, drop_last, rank, world_size })
    }

    /// How many rounds are full, and how many inputs are left after them.
    fn full_rounds(&self) -> (usize, usize) {
        let round = self.batch_size.saturating_mul(self.world_size);
        (self.total / round, self.total % round)
    }

    pub(crate) fn rounds(&self) -> usize {
        let (full, rest) = self.full_rounds();
        full + usize::from(rest > 0 && !self.drop_last)
    }

    /// The batches of a last round that is not full share its inputs evenly. If that would leave a
    /// rank with none, the round before is shared out too. Any later batch is empty.
    fn start(&self, batch: usize) -> usize {
        let (full, rest) = self.full_rounds();
        let borrows = (1..self.world_size).contains(&rest) && full > 0 && !self.drop_last;
        let whole = (full - usize::from(borrows)) * self.world_size;
        let batches = self.rounds().saturating_mul(self.world_size);
        let batch = batch.min(batches);
        if batch <= whole {
            return batch * self.batch_size;
        }
        let left = (self.total - whole * self.batch_size) as u128;
        self.total - (left * (batches - batch) as u128 / (batches - whole) as u128) as usize
    }

    /// The number of this rank's batch at `position`, and its part of the epoch's order.
    fn batch(&self, position: usize) -> (u64, Range<usize>) {
        let number = position.saturating_mul(self.world_size).saturating_add(self.rank);
        (number as u64, self.start(number)..self.start(number.saturating_add(1)))
    }
}

/// One rank's pass over some inputs, such as seeds or target edges. Python's loaders use it too.
///
/// ```
/// use graphbolt::{BatchOptions, Epoch};
/// use tch::Tensor;
///
/// let epoch = Epoch::new(&[5], &BatchOptions::new(2))?;
/// assert_eq!(epoch.num_batches(), 3);
/// assert_eq!(epoch.batch(1)?.0, [Tensor::from_slice(&[2_i64, 3])]);
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Debug)]
pub struct Epoch {
    pub(crate) key: u64,
    /// The inputs as they come, counted through their types. Absent if they are not shuffled.
    pub(crate) order: Option<Shared>,
    counts: Vec<usize>,
    cuts: Cuts,
}

impl Epoch {
    /// `counts` has the number of inputs of each type. All types are shuffled together.
    pub fn new(counts: &[usize], options: &BatchOptions) -> Result<Self> {
        let key = match options.sampling.seed {
            Some(seed) => derive(seed, options.epoch),
            None => random::next_key(None).bits(),
        };
        Self::with_key(counts, key, options)
    }

    pub(crate) fn with_key(counts: &[usize], key: u64, options: &BatchOptions) -> Result<Self> {
        let epoch = Self::resume(counts, key, None, options)?;
        let order = match &options.seed_weight {
            Some(weights) => Some(drawn_by_weight(weights, epoch.cuts.total, key)),
            None => options.shuffle.then(|| random_permutation(epoch.cuts.total, Some(key))),
        };
        Ok(Self { order: order.transpose()?.map(Shared::from), ..epoch })
    }

    /// The epoch that has this key and order.
    pub(crate) fn resume(
        counts: &[usize],
        key: u64,
        order: Option<Tensor>,
        options: &BatchOptions,
    ) -> Result<Self> {
        let total = counts.iter().fold(0_usize, |total, &count| total.saturating_add(count));
        ensure!(total as i64 >= 0, "counts must be 0 or more, and add up to less than 2^63");
        Ok(Self {
            key,
            order: order.map(Shared::from),
            counts: counts.to_vec(),
            cuts: Cuts::new(total, options)?,
        })
    }

    /// It is the same on every rank.
    pub fn num_batches(&self) -> usize {
        self.cuts.rounds()
    }

    /// For each type, the positions of its inputs in this rank's batch at `position`, as int64; and
    /// the seed to sample that batch with. A batch past the last is empty.
    pub fn batch(&self, position: usize) -> Result<(Vec<Tensor>, u64)> {
        let (number, range) = self.cuts.batch(position);
        let inputs = match &self.order {
            None => id::tabulate(range.len(), |at| (range.start + at) as i64)?,
            Some(order) => {
                let order = Array::vector("order", order)?;
                order.ensure_len(self.cuts.total, "inputs")?;
                Buffer::copy_of(&order.ids_as::<i64>()?[range])?
            }
        };
        let by_type = match self.counts[..] {
            [_] => vec![inputs.into_tensor()?],
            _ => self.by_type(&inputs)?,
        };
        Ok((by_type, derive(self.key, number)))
    }

    /// Splits inputs that count through the types, and keeps their order within each.
    fn by_type(&self, inputs: &[i64]) -> Result<Vec<Tensor>> {
        let ends = self.counts.iter().scan(0, |end, count| {
            *end += *count as i64;
            Some(*end)
        });
        let ends: Vec<_> = ends.collect();
        let mut lists = vec![Vec::new(); ends.len()];
        parallel::in_pieces(0..inputs.len(), |piece| {
            inputs[piece].iter().try_for_each(|&input| {
                let at = ends.partition_point(|&end| end <= input);
                ensure!(input >= 0 && at < ends.len(), "order holds {input}, which is no input");
                let first = ends[at] - self.counts[at] as i64;
                crate::runtime::memory::push(&mut lists[at], input - first)
            })
        })?;
        lists.iter().map(|list| Buffer::copy_of(list)?.into_tensor()).collect()
    }
}
