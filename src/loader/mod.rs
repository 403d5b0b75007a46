//! One epoch of mini-batches.

pub(crate) mod starvation;

use tch::Tensor;

use crate::cuda;
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::results::Blocks;
use crate::primitives::draw::parse_fanouts;
use crate::runtime::error::{Result, ensure};
use crate::runtime::rng::Key;
use crate::runtime::{random, torch};

/// How seeds are split into batches.
#[derive(Clone, Debug)]
pub struct BatchOptions {
    pub(crate) batch_size: usize,
    pub(crate) shuffle: bool,
    drop_last: bool,
    pub(crate) sampling: SampleOptions,
}

impl BatchOptions {
    /// Batches of `batch_size` seeds in the order given, sampled uniformly.
    pub fn new(batch_size: usize) -> Self {
        Self { batch_size, shuffle: false, drop_last: false, sampling: SampleOptions::new() }
    }

    /// Whether the seeds come in random order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether a last batch that is not full is left out.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// How neighbours are drawn. A seed there fixes the whole epoch, its order included.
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
    options: BatchOptions,
    key: Key,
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
        ensure!(options.batch_size > 0, "batch_size must be positive, not 0");
        ensure!(
            options.sampling.time.as_ref().is_none_or(|time| time.seed_times.is_empty()),
            "batches take their seeds' times from a node attribute, or one cut-off; sample others batch by batch"
        );
        parse_fanouts(fanouts)?;
        let given = seeds;
        let on_host =
            if cuda::is_cuda(given) { cuda::on_host(given)? } else { given.shallow_clone() };
        let mut seeds = self.starts::<i64>("seeds", &on_host, 0)?;
        let (len, size, key) =
            (seeds.len(), options.batch_size, random::next_key(options.sampling.seed));
        if options.shuffle {
            crate::cpu::order::shuffle(key, &mut seeds)?;
        }
        let left = 0..if options.drop_last { len / size } else { len.div_ceil(size) };
        Ok(Batches {
            graph: self,
            seeds: torch::moved_beside(&seeds.into_tensor()?, given, false)?,
            fanouts: fanouts.to_vec(),
            options,
            key,
            left,
        })
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Blocks>;

    fn next(&mut self) -> Option<Self::Item> {
        let (batch, size) = (self.left.next()?, self.options.batch_size);
        let sampling = self.options.sampling.clone().seed(self.key.stream(batch as u64 + 1).bits());
        let len = size.min(self.seeds.numel() - batch * size);
        let seeds = self.seeds.f_narrow(0, (batch * size) as i64, len as i64).map_err(Into::into);
        Some(seeds.and_then(|seeds| self.graph.sample_blocks(&seeds, &self.fanouts, &sampling)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Batches<'_> {}
