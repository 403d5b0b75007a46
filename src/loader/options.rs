//! The options of a loader.

use tch::Tensor;

use crate::neighbor::options::SampleOptions;
use crate::runtime::tensor::Shared;

/// How seeds or targets are split into batches, and how those are made.
#[derive(Clone, Debug)]
pub struct BatchOptions {
    pub(crate) batch_size: usize,
    pub(crate) shuffle: bool,
    pub(crate) seed_weight: Option<Shared>,
    pub(crate) drop_last: bool,
    pub(crate) epoch: u64,
    pub(crate) shard: (usize, usize),
    pub(crate) blocks: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) prefetch: Option<usize>,
    pub(crate) sampling: SampleOptions,
}

impl BatchOptions {
    /// Batches of `batch_size` seeds in the order given, sampled uniformly.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            shuffle: false,
            seed_weight: None,
            drop_last: false,
            epoch: 0,
            shard: (0, 1),
            blocks: false,
            threads: None,
            prefetch: None,
            sampling: SampleOptions::new(),
        }
    }

    /// Whether the seeds come in random order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// A weight for each seed or target, counted through their lists. An epoch is then as many of
    /// them as there are, drawn with replacement in proportion to it.
    pub fn seed_weight(self, weights: &Tensor) -> Self {
        Self { seed_weight: Some(Shared::of(weights)), ..self }
    }

    /// Whether a last batch that is not full is left out.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Which epoch of the sampling options' seed comes first. The default is 0.
    pub fn epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Takes one rank's share. Every rank gets as many batches, and no input goes to two.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { shard: (rank, world_size), ..self }
    }

    /// Whether a [`Loader`](crate::Loader) gives DGL's blocks instead of PyG's subgraphs.
    pub fn blocks(self, blocks: bool) -> Self {
        Self { blocks, ..self }
    }

    /// How many cores may make batches. The default is torch's number of threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many batches are made ahead. With 0, each is made when it is asked for. By default,
    /// there are enough to keep the threads busy.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch: Some(prefetch), ..self }
    }

    /// How neighbours are drawn. A seed there fixes every epoch, its order included, and gives the
    /// batches that Python's loaders give for it.
    pub fn sampling(self, sampling: SampleOptions) -> Self {
        Self { sampling, ..self }
    }
}
