//! Epochs of mini-batches: their order, shards and keys.

pub(crate) mod epoch;
pub(crate) mod starvation;

use tch::Tensor;

use epoch::Epoch;

use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::results::Blocks;
use crate::primitives::draw::parse_fanouts;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::{tensor, torch};

/// How seeds are split into batches.
#[derive(Clone, Debug)]
pub struct BatchOptions {
    pub(crate) batch_size: usize,
    pub(crate) shuffle: bool,
    drop_last: bool,
    epoch: u64,
    shard: (usize, usize),
    pub(crate) sampling: SampleOptions,
}

impl BatchOptions {
    /// Batches of `batch_size` seeds in the order given, sampled uniformly.
    pub fn new(batch_size: usize) -> Self {
        let sampling = SampleOptions::new();
        Self { batch_size, shuffle: false, drop_last: false, epoch: 0, shard: (0, 1), sampling }
    }

    /// Whether the seeds come in random order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether a last batch that is not full is left out.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Which epoch of the sampling options' seed this is. The default is 0.
    pub fn epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Takes one rank's share. Every rank gets as many batches, and no input goes to two.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { shard: (rank, world_size), ..self }
    }

    /// How neighbours are drawn. A seed there fixes every epoch, its order included, and gives the
    /// batches that Python's loaders give for it.
    pub fn sampling(self, sampling: SampleOptions) -> Self {
        Self { sampling, ..self }
    }
}

/// The iterator of [`Graph::batches`].
#[derive(Debug)]
pub struct Batches<'a> {
    graph: &'a Graph,
    seeds: Tensor,
    fanouts: Vec<i64>,
    sampling: SampleOptions,
    epoch: Epoch,
    left: std::ops::Range<usize>,
}

impl Graph {
    /// One epoch over `seeds`: [`Self::sample_blocks`] for each batch, whose seeds start its `nodes`.
    ///
    /// ```
    /// use graphbolt::{BatchOptions, Graph, GraphOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let graph = Graph::from_edges(&ids(&[0, 1, 2]), &ids(&[1, 2, 0]), GraphOptions::new())?;
    /// let mut seen = 0;
    /// for batch in graph.batches(&ids(&[0, 1, 2]), &[5, 5], BatchOptions::new(2).shuffle(true))? {
    ///     seen += batch?.blocks[1].num_dst;
    /// }
    /// assert_eq!(seen, 3);
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn batches(
        &self,
        seeds: &Tensor,
        fanouts: &[i64],
        options: BatchOptions,
    ) -> Result<Batches<'_>> {
        self.ensure_plain("batches are for plain graphs")?;
        parse_fanouts(fanouts)?;
        let count = tensor::vector_len("seeds", seeds)?;
        ids::ensure_below("seeds", seeds, self.nodes[0].count, "nodes")
            .map_err(Error::index_as_invalid)?;
        for times in options.sampling.time.iter().flat_map(|time| &time.seed_times).flatten() {
            let len = tensor::vector_len("times", times)?;
            ensure!(len == count, "times has {len} elements, but there are {count} seeds");
        }
        let epoch = Epoch::new(&[count], &options)?;
        Ok(Batches {
            graph: self,
            // A copy, so that a later write to the seeds changes no batch.
            seeds: ids::shifted(seeds, 0)?,
            fanouts: fanouts.to_vec(),
            sampling: options.sampling,
            left: 0..epoch.num_batches(),
            epoch,
        })
    }
}

impl Batches<'_> {
    fn sample(&self, position: usize) -> Result<Blocks> {
        let (inputs, seed) = self.epoch.batch(position)?;
        let inputs = torch::moved_beside(&inputs[0], &self.seeds, false)?;
        let mut sampling = self.sampling.clone().seed(seed);
        for times in sampling.time.iter_mut().flat_map(|time| &mut time.seed_times).flatten() {
            *times = index_select(times, &inputs)?.into();
        }
        self.graph.sample_blocks(&index_select(&self.seeds, &inputs)?, &self.fanouts, &sampling)
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Blocks>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left.next().map(|position| self.sample(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Batches<'_> {}
