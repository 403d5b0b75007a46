//! Epochs of mini-batches.
//!
//! An [`Epoch`] says which [`Inputs`] go into each batch. A [`Recipe`] makes a batch from them, and
//! a [`Queue`] has several made at once and hands them over in order.

pub(crate) mod batch;
pub(crate) mod epoch;
pub(crate) mod features;
pub(crate) mod inputs;
pub(crate) mod options;
pub(crate) mod queue;
pub(crate) mod starvation;
mod streams;

use std::ops::Range;
use std::sync::Arc;

use tch::Tensor;

use batch::{Batch, Hops, Recipe};
use epoch::Epoch;
use features::{Rows, Table};
use inputs::Inputs;
use options::BatchOptions;
use queue::{Footprint, Queue};

use crate::graph::Graph;
use crate::link::Targets;
use crate::link::negatives::options::Negatives;
use crate::neighbor::results::Blocks;
use crate::runtime::error::Result;

/// Epochs of batches around seeds or target edges, with their features. Python's loaders run on the
/// same code, and give the same batches for a seed.
///
/// ```
/// use graphbolt::{BatchOptions, Graph, GraphOptions, Loader};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let graph = Graph::from_edges(&ids(&[1, 2, 3]), &ids(&[0, 1, 2]), GraphOptions::new())?;
/// let loader = Loader::nodes(&graph, &[Some(&ids(&[0, 2]))], &[vec![5]], BatchOptions::new(1))?;
/// let mut loader = loader.node_features(0, &ids(&[50, 60, 70, 80]))?;
/// let rows = loader.epoch()?.map(|batch| Ok(batch?.features.remove(0).remove(0)));
/// assert_eq!(rows.collect::<graphbolt::Result<Vec<_>>>()?, [ids(&[50, 60]), ids(&[70, 80])]);
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Debug)]
pub struct Loader {
    recipe: Recipe,
    inputs: Arc<Inputs>,
    options: BatchOptions,
    footprint: Arc<Footprint>,
}

impl Loader {
    /// Batches around `seeds`, which has an entry for each node type. A hop of `fanouts` has one
    /// for each edge type. Times in the sampling options are those of all the seeds.
    pub fn nodes(
        graph: &Graph,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<i64>],
        options: BatchOptions,
    ) -> Result<Self> {
        Self::new(graph, Inputs::nodes(graph, seeds, &options.sampling)?, fanouts, options)
    }

    /// Batches around `targets`, with `negatives` for each, as [`Graph::links`] makes them. No
    /// target of another batch is a negative only if [`Targets::known`] lists it.
    pub fn links(
        graph: &Graph,
        targets: &[Targets<'_>],
        negatives: impl Into<Negatives>,
        fanouts: &[Vec<i64>],
        options: BatchOptions,
    ) -> Result<Self> {
        graph.hop_fanouts(fanouts)?;
        if !options.sampling.disjoint {
            graph.check_link_batches(targets, &fanouts[0], &options)?;
        }
        let inputs = Inputs::links(graph, targets, negatives.into(), &options.sampling)?;
        Self::new(graph, inputs, fanouts, options)
    }

    fn new(
        graph: &Graph,
        inputs: Inputs,
        fanouts: &[Vec<i64>],
        options: BatchOptions,
    ) -> Result<Self> {
        let recipe = Recipe::new(Arc::new(graph.clone()), fanouts.to_vec(), &options)?;
        Ok(Self { recipe, inputs: Arc::new(inputs), options, footprint: Arc::default() })
    }

    /// Adds a table with a row for each node of one type. A write to it shows in the next batch.
    pub fn node_features(self, node_type: usize, table: &Tensor) -> Result<Self> {
        self.with_table(Rows::Nodes(node_type), table)
    }

    /// Adds a table with a row for each edge id of one of the batches' edge types.
    pub fn edge_features(self, edge_type: usize, table: &Tensor) -> Result<Self> {
        self.with_table(Rows::Edges(edge_type), table)
    }

    fn with_table(mut self, rows: Rows, table: &Tensor) -> Result<Self> {
        self.recipe.tables.push(Table::given(&self.recipe, rows, table)?);
        Ok(self)
    }

    /// The batches of the next epoch.
    pub fn epoch(&mut self) -> Result<Batches> {
        let epoch = Epoch::new(&self.inputs.counts(), &self.options)?;
        self.options.epoch = self.options.epoch.wrapping_add(1);
        let positions = 0..epoch.num_batches();
        let footprint = Arc::clone(&self.footprint);
        let queue = Queue::new(self.recipe.clone(), &self.options, positions.len(), footprint)?;
        Ok(Batches::new(queue, Arc::clone(&self.inputs), epoch, positions))
    }
}

/// The batches of one epoch, in order. An error ends it. Dropping it ends its threads.
pub struct Batches {
    pub(crate) queue: Queue,
    source: Arc<(Arc<Inputs>, Epoch)>,
    /// The positions of the batches that are not in the queue yet.
    left: Range<usize>,
}

impl Batches {
    pub(crate) fn new(queue: Queue, inputs: Arc<Inputs>, epoch: Epoch, left: Range<usize>) -> Self {
        Self { queue, source: Arc::new((inputs, epoch)), left }
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        for position in self.left.by_ref().take(self.queue.vacancies()) {
            let source = Arc::clone(&self.source);
            self.queue.push(move |recipe| {
                let (inputs, epoch) = &*source;
                let (positions, seed) = epoch.batch(position)?;
                inputs.seeds(recipe, positions, seed, |targets, negatives, options| {
                    recipe.graph.links(targets, negatives, options)
                })
            });
        }
        let batch = self.queue.pop()?;
        if batch.is_err() || self.len() == 0 {
            self.left = 0..0;
            self.queue.close();
        }
        Some(batch)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.left.len() + self.queue.len();
        (count, Some(count))
    }
}

impl ExactSizeIterator for Batches {}

impl Graph {
    /// One epoch over `seeds`: [`Self::sample_blocks`] for each batch, whose seeds start its
    /// `nodes`.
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
    ) -> Result<impl ExactSizeIterator<Item = Result<Blocks>> + use<>> {
        self.ensure_plain("give a Loader the seeds by node type")?;
        let fanouts: Vec<_> = fanouts.iter().map(|&fanout| vec![fanout]).collect();
        let batches =
            Loader::nodes(self, &[Some(seeds)], &fanouts, options.blocks(true))?.epoch()?;
        Ok(batches.map(|batch| match batch?.hops {
            Hops::Blocks(blocks) => Ok(blocks.into_plain()),
            Hops::Subgraph(_) => unreachable!("the options ask for blocks"),
        }))
    }
}
