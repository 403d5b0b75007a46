//! The class `Batches`: a running epoch of one of Python's loaders.
//!
//! Python checks a loader's inputs when it is built, and passes them here anew for each epoch.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};

use tch::Tensor;

use super::ffi::{self, Class, Stack, Value};
use super::links::{Listed, TARGETS, bare_targets};
use super::loader::BATCHING;
use super::negatives::{NEGATIVES, Wanted};
use super::options::OPTIONS;
use super::registry::{Arguments, FromArguments, Registry};
use super::sample::{self, BLOCKS, Fanouts, SUBGRAPH};
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::graph::Graph;
use crate::loader::Batches;
use crate::loader::batch::{Batch, Hops, Recipe};
use crate::loader::epoch::Epoch;
use crate::loader::features::{Rows, Table};
use crate::loader::inputs::{Inputs, Seeds};
use crate::loader::options::BatchOptions;
use crate::loader::queue::{Footprint, MOST_THREADS, Queue};
use crate::neighbor::options::SampleOptions;
use crate::primitives::select::take_rows;
use crate::runtime::error::{Result, error};
use crate::runtime::parallel;
use crate::runtime::tensor::{self, Shared};

const CLASS: Class = Class::Batches;

/// A table is whether it is for edges, its type, and its values or the name of an edge attribute.
/// With neither, the batch gets the ids. The devices are given as tensors on them. `previous` is
/// the loader's last epoch, whose memory this one takes over.
const MAKING: &str = "$Graph graph, int[][] fanouts, Dict(str, Any)? options, bool blocks, \
                      (bool, int, Tensor?, str?)[] tables, Tensor? sampled_on, Tensor? device, \
                      int? threads, int? prefetch, $Batches? previous";
/// The epoch as `epoch_start` gave it, and the position of its first batch to make.
const EPOCH: &str = "int key, Tensor? order, int first";
/// `input_ids`, `edge_label_index`, `edge_label`, and the rows of each table.
const EXTRAS: &str = "Tensor[], Tensor[], Tensor[], Tensor[][]";
/// The last two results of [`scored`].
const SCORED: &str = "Tensor[][], Tensor[][]";

/// The hops, the fields that have a tensor for each list of inputs, and the rows of each table.
fn scored(batch: Batch) -> (Hops, Vec<Vec<Tensor>>, Vec<Vec<Tensor>>) {
    let lists = vec![
        batch.input_ids,
        batch.edge_label_index,
        batch.edge_label,
        batch.negative_index,
        batch.negative_mask,
        batch.negative_log_prob,
        batch.negative_is_src,
        batch.edge_label_type,
    ];
    (batch.hops, lists, batch.features)
}

pub(super) struct Running {
    /// `None` once it is closed.
    source: Mutex<Option<Source>>,
    footprint: Arc<Footprint>,
}

enum Source {
    Epoch(Batches),
    /// The caller pushes each batch's seeds.
    Pushed(Queue),
    /// One batch that was made elsewhere, until it is taken.
    Made(Option<Box<Batch>>),
}

/// The arguments [`MAKING`].
struct Making {
    recipe: Recipe,
    options: BatchOptions,
    footprint: Arc<Footprint>,
}

impl FromArguments for Making {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let (graph, fanouts): (Arc<Graph>, Fanouts) = (arguments.next()?, arguments.next()?);
        let mut options =
            BatchOptions::new(1).sampling(arguments.next()?).blocks(arguments.next()?);
        let mut recipe = Recipe::new(graph, fanouts, &options)?;
        let tables: Vec<(bool, usize, Option<Tensor>, Option<String>)> = arguments.next()?;
        for (of_edges, at, values, name) in tables {
            let rows = if of_edges { Rows::Edges(at) } else { Rows::Nodes(at) };
            recipe.tables.push(match (values, name) {
                (Some(values), _) => Table::given(&recipe, rows, &values)?,
                (_, Some(name)) => Table::edge_attribute(&recipe, at, &name)?,
                _ => Table::of_ids(&recipe, rows)?,
            });
        }
        recipe.sampled_on = arguments.next::<Option<Tensor>>()?.map(Shared::from);
        recipe.device = arguments.next::<Option<Tensor>>()?.map(Shared::from);
        (options.threads, options.prefetch) = (arguments.next()?, arguments.next()?);
        let previous: Option<Arc<Running>> = arguments.next()?;
        let footprint = previous.map(|it| Arc::clone(&it.footprint)).unwrap_or_default();
        Ok(Self { recipe, options, footprint })
    }
}

impl Making {
    fn queue(self, count: usize) -> Result<Queue> {
        Queue::new(self.recipe, &self.options, count, self.footprint)
    }

    fn links(
        self,
        listed: Vec<Listed>,
        negatives: Wanted,
        epoch: (u64, Option<Tensor>, usize),
        batching: BatchOptions,
    ) -> Result<Running> {
        let (targets, negatives) = negatives.apply(listed.iter().map(bare_targets).collect())?;
        let lists = targets.into_iter().zip(listed.into_iter().map(|it| it.5)).collect();
        self.epoch(Inputs::Links(lists, negatives), epoch, &batching)
    }

    fn epoch(
        self,
        inputs: Inputs,
        (key, order, first): (u64, Option<Tensor>, usize),
        batching: &BatchOptions,
    ) -> Result<Running> {
        let epoch = Epoch::resume(&inputs.counts(), key, order, batching)?;
        let positions = first..epoch.num_batches();
        let queue = self.queue(positions.len())?;
        Ok(Running::new(Source::Epoch(Batches::new(queue, Arc::new(inputs), epoch, positions))))
    }
}

impl Source {
    fn queue(&mut self) -> Result<&mut Queue> {
        match self {
            Self::Epoch(batches) => Ok(&mut batches.queue),
            Self::Pushed(queue) => Ok(queue),
            Self::Made(_) => Err(error!("the epoch has only one batch")),
        }
    }
}

impl Running {
    fn new(mut source: Source) -> Self {
        let footprint = source.queue().map(|it| Arc::clone(&it.footprint)).unwrap_or_default();
        Self { footprint, source: Mutex::new(Some(source)) }
    }

    pub(super) fn of(batch: Batch) -> Self {
        Self::new(Source::Made(Some(Box::new(batch))))
    }

    /// Never waits, since in a forked child the holder may not exist.
    fn lock(&self) -> Result<MutexGuard<'_, Option<Source>>> {
        match self.source.try_lock() {
            Ok(source) => Ok(source),
            Err(TryLockError::Poisoned(source)) => Ok(source.into_inner()),
            Err(TryLockError::WouldBlock) => Err(error!("another thread is using this epoch")),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Source) -> Result<T>) -> Result<T> {
        work(self.lock()?.as_mut().ok_or_else(|| error!("the epoch has been closed"))?)
    }

    fn next(&self) -> Result<Batch> {
        self.with(|source| {
            let batch = match source {
                Source::Epoch(batches) => batches.next(),
                Source::Pushed(queue) => queue.pop(),
                Source::Made(batch) => batch.take().map(|batch| Ok(*batch)),
            };
            batch.unwrap_or_else(|| Err(error!("the epoch has no more batches")))
        })
    }
}

pub(super) fn register(registry: &mut Registry) {
    registry.op(
        &format!("_node_batches({MAKING}, (int, Tensor)[] seeds, {EPOCH}, {BATCHING}) -> $Batches"),
        |making: Making, seeds: Vec<(usize, Tensor)>, key, order, first, batching: BatchOptions| {
            for (node_type, seeds) in &seeds {
                crate::graph::typed(&making.recipe.graph.nodes, *node_type, "node")?;
                tensor::vector_len("seeds", seeds)?;
            }
            let lists = seeds.into_iter().map(|(at, seeds)| (at, seeds.into())).collect();
            making.epoch(Inputs::Nodes(lists), (key, order, first), &batching)
        },
    );
    registry.op(
        &format!(
            "_link_batches({MAKING}, {TARGETS}, int negatives, {EPOCH}, {BATCHING}) -> $Batches"
        ),
        |making: Making, listed, negatives, key, order, first, batching| {
            making.links(listed, Wanted::uniform(negatives)?, (key, order, first), batching)
        },
    );
    registry.op(
        &format!(
            "_scored_batches({MAKING}, {TARGETS}, {NEGATIVES}, {EPOCH}, {BATCHING}) -> $Batches"
        ),
        |making: Making, listed, negatives, key, order, first, batching| {
            making.links(listed, negatives, (key, order, first), batching)
        },
    );
    registry.op(
        &format!("_pushed_batches({MAKING}, int count) -> $Batches"),
        |making: Making, count| Ok(Running::new(Source::Pushed(making.queue(count)?))),
    );
    // These two serve a loader on a partitioned graph, which makes its batches in Python.
    registry.op("_set_own_threads(int count) -> int", |count: i64| {
        Ok(parallel::set_own_threads(count.clamp(1, MOST_THREADS as i64) as usize) as i64)
    });
    registry
        .op("_take_rows(Tensor input, Tensor index) -> Tensor", |table: Tensor, ids: Tensor| {
            take_rows(&table, &ids)
        });

    registry.method(
        CLASS,
        &format!("push(Tensor?[] seeds, {OPTIONS}) -> NoneType"),
        |running: Arc<Running>, seeds: sample::Seeds, options: SampleOptions| {
            let seeds: Vec<_> = seeds.into_iter().map(|it| it.map(Shared::from)).collect();
            let task = move |_: &Recipe| {
                let nodes =
                    seeds.iter().map(|it| it.as_deref().map(Tensor::shallow_clone)).collect();
                Ok(Seeds { nodes, options: options.clone(), ..Seeds::default() })
            };
            running.with(|source| {
                source.queue()?.push(task);
                Ok(())
            })
        },
    );
    registry.method(CLASS, "vacancies() -> int", |running: Arc<Running>| {
        running.with(|source| Ok(source.queue()?.vacancies() as i64))
    });
    registry.method(
        CLASS,
        &format!("next_blocks() -> (({BLOCKS}, {EXTRAS}))"),
        |running: Arc<Running>| {
            let Batch { hops, input_ids, edge_label_index, edge_label, features, .. } =
                running.next()?;
            let Hops::Blocks(blocks) = hops else { return Err(error!("the epoch has subgraphs")) };
            Ok((sample::flat_blocks(blocks), input_ids, edge_label_index, edge_label, features))
        },
    );
    registry.method(
        CLASS,
        &format!("next_subgraph() -> (({SUBGRAPH}, {EXTRAS}))"),
        |running: Arc<Running>| {
            let Batch { hops, input_ids, edge_label_index, edge_label, features, .. } =
                running.next()?;
            let Hops::Subgraph(subgraph) = hops else { return Err(error!("the epoch has blocks")) };
            Ok((sample::flat_subgraph(subgraph), input_ids, edge_label_index, edge_label, features))
        },
    );
    registry.method(
        CLASS,
        &format!("next_scored_blocks() -> (({BLOCKS}, {SCORED}))"),
        |running: Arc<Running>| match scored(running.next()?) {
            (Hops::Blocks(it), lists, rows) => Ok((sample::flat_blocks(it), lists, rows)),
            _ => Err(error!("the epoch has subgraphs")),
        },
    );
    registry.method(
        CLASS,
        &format!("next_scored_subgraph() -> (({SUBGRAPH}, {SCORED}))"),
        |running: Arc<Running>| match scored(running.next()?) {
            (Hops::Subgraph(it), lists, rows) => Ok((sample::flat_subgraph(it), lists, rows)),
            _ => Err(error!("the epoch has blocks")),
        },
    );
    // Python's lock is released during a call but not during a drop, so the threads are ended here.
    registry.method(CLASS, "close() -> NoneType", |running: Arc<Running>| {
        running.lock().map(|mut source| *source = None)
    });
}

impl FromValue for Arc<Running> {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::Batches(running) => Ok(Arc::clone(running)),
            _ => Err(error!("expected the batches of an epoch")),
        }
    }
}

impl IntoValue for Running {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_object(out, CLASS, Object::boxed(Held::Batches(Arc::new(self))));
    }
}
