//! Parallel loops. This module alone decides which threads run a loop, and when it is interrupted.

mod interrupt;
mod os;
mod pool;
mod workers;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

pub(crate) use interrupt::{
    PIECE, Pace, check_interrupt, in_pieces, is_in_signal_handler, is_watched, postpone_interrupt,
    watched,
};
pub(crate) use os::{is_main_thread, thread_id};
pub(crate) use pool::{
    is_forked, note_loading_process, set_own_threads, with_threads, with_threads_that_fit,
};
pub(crate) use workers::{Pending, Workers};

use super::error::{Error, Result};
use super::{memory, torch};

/// Runs `work` on every task. The error, if any, is that of the earliest task that fails.
pub(crate) fn for_each<T>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    for_each_with(tasks, |(): &mut (), task| work(task))
}

/// As [`for_each`], with scratch space that a thread keeps from task to task.
pub(crate) fn for_each_with<T, S: Default>(
    tasks: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(&mut S, T) -> Result<()> + Sync,
) -> Result<()> {
    let work = |scratch: &mut S, task| check_interrupt().and_then(|()| work(scratch, task));
    let workers = if tasks.len() > 1 { tasks.len().min(torch::num_threads()) } else { 1 };
    if workers <= 1 {
        let mut scratch = S::default();
        return tasks.into_iter().try_for_each(|task| work(&mut scratch, task));
    }
    let queue = Mutex::new(Some(tasks.enumerate()));
    let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    run(workers, &|| {
        let mut scratch = S::default();
        let next = || queue().as_mut()?.next();
        while let Some((position, task)) = next() {
            if let Err(error) = work(&mut scratch, task) {
                // Tasks are handed out in order, so all earlier ones have started and will finish.
                *queue() = None;
                return Err((position, error));
            }
        }
        Ok(())
    })
}

/// Runs `work` in parallel on matching chunks of `input` and `output`, passing each chunk's offset.
pub(crate) fn zip_chunks<A: Sync, B: Send>(
    input: &[A],
    output: &mut [B],
    work: impl Fn(usize, &[A], &mut [B]) -> Result<()> + Sync,
) -> Result<()> {
    debug_assert_eq!(input.len(), output.len());
    let parts = input.chunks(LIGHT_CHUNK).zip(output.chunks_mut(LIGHT_CHUNK)).enumerate();
    for_each(parts, |(part, (input, output))| work(part * LIGHT_CHUNK, input, output))
}

pub(crate) fn copy<T: Copy + Send + Sync>(from: &[T], to: &mut [T]) -> Result<()> {
    zip_chunks(from, to, |_, from, to| {
        to.copy_from_slice(from);
        Ok(())
    })
}

/// As `slice::fill`, on this thread, with checks for an interrupt.
pub(crate) fn fill_in_pieces<T: Copy>(values: &mut [T], value: T) -> Result<()> {
    in_pieces(0..values.len(), |piece| {
        values[piece].fill(value);
        Ok(())
    })
}

/// Elements per task, where an element costs a nanosecond or so.
pub(crate) const LIGHT_CHUNK: usize = 1 << 15;

/// Cuts the next `len` elements off the front of `rest`, to hand to a task.
pub(crate) fn carve<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    let (front, back) = std::mem::take(rest).split_at_mut(len);
    *rest = back;
    front
}

/// Feeds the results of parallel tasks to a serial consumer, in the order of the tasks.
///
/// A thread that finishes a task consumes whichever results are next in order, unless another
/// thread is already doing so. The serial stage therefore needs no thread of its own.
pub(crate) struct InOrder<T, F>(Mutex<Waiting<T, F>>);

struct Waiting<T, F> {
    results: Vec<Option<T>>,
    next: usize,
    /// Absent while a thread is using it.
    consume: Option<F>,
}

impl<T, F: FnMut(T) -> Result<()>> InOrder<T, F> {
    pub(crate) fn new(tasks: usize, consume: F) -> Result<Self> {
        let results = memory::collect((0..tasks).map(|_| None))?;
        Ok(Self(Mutex::new(Waiting { results, next: 0, consume: Some(consume) })))
    }

    pub(crate) fn put(&self, task: usize, result: T) -> Result<()> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut waiting = lock();
        waiting.results[task] = Some(result);
        let Some(mut consume) = waiting.consume.take() else { return Ok(()) };
        loop {
            let next = waiting.next;
            let Some(result) = waiting.results.get_mut(next).and_then(Option::take) else { break };
            waiting.next += 1;
            drop(waiting);
            check_interrupt()?;
            consume(result)?;
            waiting = lock();
        }
        waiting.consume = Some(consume);
        Ok(())
    }
}

type Worker<'a> = &'a (dyn Fn() -> Result<(), (usize, Error)> + Sync);

fn run(workers: usize, worker: Worker<'_>) -> Result<()> {
    let errors = Mutex::new(Vec::new());
    let panic: Mutex<Option<Box<dyn Any + Send>>> = Mutex::new(None);
    let job = || match catch_unwind(AssertUnwindSafe(worker)) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => errors.lock().unwrap_or_else(PoisonError::into_inner).push(error),
        Err(payload) => *panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload),
    };
    match interrupt::Team::of_caller() {
        Some(team) => pool::run(workers, &|| team.join(job)),
        None => pool::run(workers, &job),
    }
    if let Some(payload) = panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(payload);
    }
    let errors = errors.into_inner().unwrap_or_else(PoisonError::into_inner);
    errors.into_iter().min_by_key(|(position, _)| *position).map_or(Ok(()), |(_, error)| Err(error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::error::ensure;

    #[test]
    fn the_earliest_error_wins() {
        tch::set_num_threads(4);
        for _ in 0..50 {
            let result = for_each(0..1000, |task| {
                ensure!(task < 500, "task {task}");
                Ok(())
            });
            assert_eq!(result.unwrap_err().to_string(), "task 500");
        }
    }

    #[test]
    #[should_panic(expected = "in a worker")]
    fn a_panic_reaches_the_caller() {
        tch::set_num_threads(4);
        let _ = for_each(0..1000, |task| if task == 700 { panic!("in a worker") } else { Ok(()) });
    }
}
