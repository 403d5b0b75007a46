//! Makes several batches at once, and hands them over in order.
//!
//! Each worker makes whole batches, so the workers never wait for each other, and the serial steps
//! of one batch overlap those of the others. The caller's thread only checks that no write has
//! outdated a batch since it was made.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::batch::{Batch, Made, Recipe};
use super::features::{Table, Watch};
use super::inputs::Seeds;
use super::options::BatchOptions;
use super::streams::Streams;
use crate::cuda;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::{self, Reservation};
use crate::runtime::parallel::{self, Pending, Workers};
use crate::runtime::torch::{self, Event};

/// The most threads that a loader takes. No machine has more cores.
pub(crate) const MOST_THREADS: usize = 4096;
/// By default, a thread has one batch ahead. If they are small, it has as many as fit in these
/// bytes, up to this number, so that it need not sleep while the caller wakes.
const SMALL_BATCHES: (usize, usize) = (64 << 20, 4);
/// How many batches are made ahead by default, until one has shown how large they are.
const FIRST_AHEAD: usize = 4;

/// The memory that a loader's batches take. It outlives an epoch, so that the next one reuses it.
#[derive(Debug, Default)]
pub(crate) struct Footprint {
    /// The most that making one batch has taken. It is 0 before the first.
    batch_bytes: AtomicUsize,
    /// How many such batches fit in a quarter of the memory that was free then.
    batches_that_fit: AtomicUsize,
    reservation: Reservation,
}

impl Footprint {
    fn note_batch(&self, bytes: usize) {
        let bytes = bytes.max(1).next_multiple_of(1 << 20);
        if self.batch_bytes.fetch_max(bytes, Ordering::Relaxed) < bytes {
            let count = memory::available().map_or(usize::MAX, |free| free / 4 / bytes);
            self.batches_that_fit.store(count, Ordering::Relaxed);
        }
    }

    /// How many batches keep `threads` busy, as far as the memory allows.
    fn default_ahead(&self, threads: usize) -> usize {
        match self.batch_bytes.load(Ordering::Relaxed) {
            0 => threads.min(FIRST_AHEAD),
            bytes => {
                let each = (SMALL_BATCHES.0 / bytes).clamp(1, SMALL_BATCHES.1);
                (threads * each).min(self.batches_that_fit.load(Ordering::Relaxed)).max(1)
            }
        }
    }
}

/// Says what one batch samples for. It gives the same each time, so a batch can be made again.
type Task = Arc<dyn Fn(&Recipe) -> Result<Seeds> + Send + Sync>;

/// A batch, and the bytes that making it took.
type Measured = (Made, usize);
/// A worker's batch, and the events that its work on GPUs ends with.
type Finished = (Measured, Vec<Event>);

/// What the workers share with the caller.
struct Shared {
    recipe: Recipe,
    /// For each table, whether its rows are gathered ahead.
    is_untouched: Vec<AtomicBool>,
    streams: Streams,
}

impl Shared {
    fn make(&self, task: &Task) -> Result<Measured> {
        let is_wanted = |at: usize| self.is_untouched[at].load(Ordering::Relaxed);
        let (made, bytes) =
            memory::counting_bytes(|| self.recipe.make(task(&self.recipe)?, is_wanted));
        Ok((made?, bytes))
    }
}

pub(crate) struct Queue {
    /// Absent when batches are made on the caller's thread. It comes first, so that it ends first.
    workers: Option<Workers>,
    /// The batches to come. Only those that a worker has been given have a result.
    tasks: VecDeque<(Task, Option<Pending<Finished>>)>,
    shared: Arc<Shared>,
    /// The user's own tensors. The recipe has detached ones for the workers.
    tables: Vec<Table>,
    watches: Vec<Option<Watch>>,
    write_counts: Vec<i64>,
    threads: usize,
    prefetch: Option<usize>,
    /// How many workers there are to be.
    team: usize,
    pub(crate) footprint: Arc<Footprint>,
}

impl Queue {
    /// A queue for up to `count` batches.
    pub(crate) fn new(
        mut recipe: Recipe,
        options: &BatchOptions,
        count: usize,
        footprint: Arc<Footprint>,
    ) -> Result<Self> {
        let (threads, prefetch) =
            (options.threads.unwrap_or_else(torch::num_threads), options.prefetch);
        ensure!(
            (1..=MOST_THREADS).contains(&threads),
            "threads must be from 1 to {MOST_THREADS}, not {}",
            threads as i64
        );
        let depth = prefetch.unwrap_or(threads);
        ensure!(depth as i64 >= 0, "prefetch must be 0 or more, not {}", depth as i64);

        // A GPU runs one stream's kernels in turn, so more workers would gain nothing.
        let is_on_gpu =
            cuda::is_cuda(recipe.sampled_on.as_deref().unwrap_or(recipe.graph.indices()));
        let workers =
            if count < 2 { 0 } else { depth.min(count).min(if is_on_gpu { 1 } else { threads }) };
        let streams = Streams::new(if workers > 0 { recipe.gpus() } else { Vec::new() })?;

        let write_counts = recipe.write_counts()?;
        let watch = |table| Watch::new(table).filter(|_| workers > 0);
        let watches: Vec<_> = recipe.tables.iter().map(watch).collect();
        let is_untouched = watches.iter().map(|it| it.is_some().into()).collect();
        let tables = recipe.tables.clone();
        for (table, watch) in recipe.tables.iter_mut().zip(&watches) {
            // The workers gather from a watched table, and start to read one that may be mapped.
            *table = match watch.is_some() || (workers > 0 && table.may_be_mapped()) {
                true => table.detached()?,
                false => Table::of_ids_like(table),
            };
        }
        let mut queue = Self {
            tables,
            workers: None,
            tasks: VecDeque::new(),
            shared: Arc::new(Shared { recipe, is_untouched, streams }),
            watches,
            write_counts,
            threads,
            prefetch,
            team: workers,
            footprint,
        };
        queue.start_workers();
        Ok(queue)
    }

    fn start_workers(&mut self) {
        let count = self.team;
        self.workers = (count > 0).then(|| Workers::start(count, self.threads / count)).flatten();
    }

    /// From here on, each batch is made when it is asked for.
    fn stop_workers(&mut self) {
        let is_inherited = self.workers.take().is_some_and(|it| it.is_inherited());
        for pending in self.tasks.iter_mut().filter_map(|(_, pending)| pending.take()) {
            if is_inherited {
                std::mem::forget(pending); // The parent's worker may have been writing to it.
            }
        }
    }

    /// Ends the threads, and drops the batches that were made ahead.
    pub(crate) fn close(&mut self) {
        self.stop_workers();
        self.tasks.clear();
    }

    /// A forked child starts workers of its own, which make the waiting batches again.
    fn recover_from_fork(&mut self) {
        if self.workers.as_ref().is_some_and(Workers::is_inherited) {
            self.stop_workers();
            self.start_workers();
            for (task, _) in std::mem::take(&mut self.tasks) {
                self.submit(task);
            }
        }
    }

    fn ahead(&self) -> usize {
        match self.workers {
            Some(_) => self.prefetch.unwrap_or_else(|| self.footprint.default_ahead(self.team)),
            None => 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.tasks.len()
    }

    /// How many batches to [`Self::push`] before the next [`Self::pop`].
    pub(crate) fn vacancies(&self) -> usize {
        self.ahead().saturating_add(1).saturating_sub(self.tasks.len())
    }

    pub(crate) fn push(&mut self, task: impl Fn(&Recipe) -> Result<Seeds> + Send + Sync + 'static) {
        self.recover_from_fork();
        self.submit(Arc::new(task));
    }

    fn submit(&mut self, task: Task) {
        let pending = self.workers.as_ref().map(|workers| {
            let (shared, task) = (Arc::clone(&self.shared), Arc::clone(&task));
            workers.submit(move || shared.streams.run(|| shared.make(&task)))
        });
        self.tasks.push_back((task, pending));
    }

    /// The next batch, with the weights, times and features as they are now.
    pub(crate) fn pop(&mut self) -> Option<Result<Batch>> {
        self.recover_from_fork();
        (!self.tasks.is_empty()).then(|| {
            parallel::with_threads(self.threads.min(torch::num_threads()), || self.hand_over())
        })
    }

    fn hand_over(&mut self) -> Result<Batch> {
        // A program that writes to them once does so at every step, so sampling ahead would be in
        // vain.
        if self.shared.recipe.write_counts()? != self.write_counts {
            self.stop_workers();
        }
        let in_flight = self.tasks.len();
        let (task, pending) = self.tasks.pop_front().expect("`pop` has seen one");
        let Shared { recipe, is_untouched, streams } = &*self.shared;
        let ((mut made, mut bytes), events) =
            pending.map_or_else(|| Ok((self.shared.make(&task)?, Vec::new())), Pending::wait)?;
        if !events.is_empty() {
            streams.wait(&events)?;
            made.record_stream()?;
        }

        let Made { mut batch, ids } = made;
        for (at, watch) in self.watches.iter_mut().enumerate() {
            if let Some(watching) = watch
                && parallel::with_threads(1, || {
                    watching.finds_write(&self.tables[at], ids[at].last())
                })?
            {
                *watch = None;
                is_untouched[at].store(false, Ordering::Relaxed);
            }
            if watch.is_none() {
                let is_again = !std::mem::take(&mut batch.features[at]).is_empty();
                let (rows, taken) =
                    memory::counting_bytes(|| recipe.gather(&self.tables[at], &ids[at]));
                batch.features[at] = rows?;
                bytes += if is_again { 0 } else { taken };
            }
        }
        self.footprint.note_batch(bytes);
        // The caller still holds the batch before this one.
        self.footprint.reservation.grow_to(bytes.saturating_mul(in_flight + 1));
        Ok(batch)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.close();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};
    use std::thread;

    use tch::{Device, Kind, Tensor};

    use super::*;
    use crate::graph::Graph;
    use crate::graph::build::GraphOptions;
    use crate::loader::features::Rows;

    fn queue(options: BatchOptions, tables: &[&Tensor]) -> Queue {
        let ids = Tensor::from_slice(&[0_i64, 1, 2]);
        let graph = Arc::new(Graph::from_edges(&ids, &ids, GraphOptions::new()).unwrap());
        let mut recipe = Recipe::new(graph, vec![vec![1]], &options).unwrap();
        recipe.tables =
            tables.iter().map(|it| Table::given(&recipe, Rows::Nodes(0), it).unwrap()).collect();
        Queue::new(recipe, &options, 1000, Arc::default()).unwrap()
    }

    fn seeds(position: i64) -> Result<Seeds> {
        let (nodes, input_ids) =
            (vec![Some(Tensor::from_slice(&[1_i64]))], vec![Tensor::from(position)]);
        Ok(Seeds { nodes, input_ids, ..Seeds::default() })
    }

    #[test]
    fn exactly_so_many_batches_are_made_ahead() {
        for (depth, threads) in [(0, 2), (1, 4), (3, 1), (3, 2)] {
            let mut queue = queue(BatchOptions::new(1).prefetch(depth).threads(threads), &[]);
            let (made, makers) = mpsc::channel();
            for taken in 0..3 {
                let count = queue.vacancies();
                assert_eq!(count, if taken == 0 { depth + 1 } else { 1 });
                for made in vec![made.clone(); count] {
                    queue.push(move |_| {
                        made.send((thread::current().id(), torch::num_threads())).unwrap();
                        seeds(0)
                    });
                }
                queue.pop().unwrap().unwrap();
                for (maker, its_threads) in makers.iter().take(count) {
                    assert_eq!(maker == thread::current().id(), depth == 0);
                    assert!(its_threads * depth.clamp(1, threads) <= threads);
                }
            }
        }
    }

    #[test]
    fn batches_are_made_at_once_and_arrive_in_order() {
        let mut queue = queue(BatchOptions::new(1).threads(4), &[]);
        let all_started = Arc::new(Barrier::new(4));
        for position in 0..4 {
            let all_started = Arc::clone(&all_started);
            queue.push(move |_| {
                all_started.wait();
                thread::sleep(std::time::Duration::from_millis(20 - 5 * position as u64));
                seeds(position)
            });
        }
        let positions =
            std::iter::from_fn(|| queue.pop()).map(|it| it.unwrap().input_ids[0].int64_value(&[]));
        assert_eq!(Vec::from_iter(positions), [0, 1, 2, 3]);
    }

    #[test]
    fn only_the_tables_that_could_be_stale_are_gathered_late() {
        let [kept, mut written, hidden, shared] =
            [(); 4].map(|()| Tensor::zeros([3], (Kind::Float, Device::Cpu)));
        let uncounted = torch::as_uncounted(&shared).unwrap();
        let mut queue = queue(BatchOptions::new(1), &[&kept, &written, &hidden, &uncounted]);
        (0..3).for_each(|position| queue.push(move |_| seeds(position)));
        for step in [0.0, 1.0, 2.0] {
            let rows = queue.pop().unwrap().unwrap().features;
            let values: Vec<_> = rows.iter().map(|it| it[0].double_value(&[0])).collect();
            assert_eq!(values, [0.0, step, step, step]);
            written += 1;
            _ = hidden.data().fill_(step + 1.0);
            _ = shared.shallow_clone().fill_(step + 1.0);
        }
        let are_early = queue.shared.is_untouched.iter().map(|it| it.load(Ordering::Relaxed));
        assert_eq!(Vec::from_iter(are_early), [true, false, false, false]);
    }

    #[test]
    fn large_batches_are_made_ahead_only_as_far_as_memory_allows() {
        let footprint = Footprint::default();
        assert_eq!(footprint.default_ahead(32), FIRST_AHEAD);
        footprint.note_batch(1);
        assert_eq!(footprint.default_ahead(2), 8);
        footprint.note_batch(100 << 20);
        assert_eq!(footprint.default_ahead(1), 1);
        footprint.note_batch(1 << 50);
        assert_eq!(footprint.default_ahead(32), if memory::available().is_some() { 1 } else { 32 });
    }
}
