//! Background threads that each run whole jobs, such as making a batch.
//!
//! Jobs wait in a queue that needs no lock, and each sends its result through a channel of its own.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::{check_interrupt, interrupt, with_threads};
use crate::runtime::error::{Result, error};
use crate::runtime::{memory, torch};

/// The address space that a thread takes: its stack, and a heap that the C library reserves for it.
const THREAD_BYTES: usize = 160 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// Dropping this interrupts the running jobs, cancels the others, and waits for the threads to end.
pub(crate) struct Workers {
    jobs: Option<Sender<Job>>,
    threads: Vec<JoinHandle<()>>,
    has_stopped: Arc<AtomicBool>,
    process: u32,
}

/// The result of a job, once it is there.
pub(crate) struct Pending<T>(Receiver<thread::Result<Result<T>>>);

impl Workers {
    /// Starts up to `count` threads, each of which runs its parallel loops on `threads_each`.
    /// Returns `None` if the process's limits leave no room for them.
    pub(crate) fn start(count: usize, threads_each: usize) -> Option<Self> {
        if !memory::has_room(count.saturating_mul(threads_each).saturating_mul(THREAD_BYTES)) {
            return None;
        }
        let (jobs, queue) = crossbeam_channel::unbounded::<Job>();
        let has_stopped = Arc::<AtomicBool>::default();
        let spawn = |at| {
            let (is_ready, ready) = crossbeam_channel::bounded::<()>(0);
            let (queue, has_stopped) = (queue.clone(), Arc::clone(&has_stopped));
            let serve = move || {
                drop(is_ready);
                for job in queue.iter().take_while(|_| !has_stopped.load(Ordering::Relaxed)) {
                    interrupt::until_set(&has_stopped, job);
                }
            };
            let builder = thread::Builder::new().name("graphbolt-load".into());
            let thread = builder.spawn(move || with_threads(threads_each, serve)).ok()?;
            // In a forked child, the first new thread to ask torch for its count makes torch
            // rebuild a pool of its own. A second one that asks meanwhile aborts the process.
            if at == 0 {
                _ = ready.recv();
            }
            Some(thread)
        };
        let threads: Vec<_> = (0..count).map_while(spawn).collect();
        let workers = Self { jobs: Some(jobs), threads, has_stopped, process: torch::process_id() };
        (!workers.threads.is_empty()).then_some(workers)
    }

    /// Whether this is a forked child, which has neither the threads nor their results.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != torch::process_id()
    }

    pub(crate) fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (result, pending) = crossbeam_channel::bounded(1);
        let job: Job = Box::new(move || _ = result.send(catch_unwind(AssertUnwindSafe(job))));
        // If that fails, the job is dropped, and waiting for it is an error.
        _ = self.jobs.as_ref().map(|jobs| jobs.send(job));
        Pending(pending)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let parts = (self.jobs.take(), std::mem::take(&mut self.threads));
        if self.is_inherited() {
            // The parent's threads may have been in the middle of using these.
            return std::mem::forget(parts);
        }
        self.has_stopped.store(true, Ordering::Relaxed);
        drop(parts.0);
        parts.1.into_iter().for_each(|thread| _ = thread.join());
    }
}

impl<T> Pending<T> {
    /// Waits for the job, and watches for Ctrl-C meanwhile. If the job panicked, so does this.
    pub(crate) fn wait(self) -> Result<T> {
        loop {
            match self.0.recv_timeout(Duration::from_millis(20)) {
                Ok(result) => return result.unwrap_or_else(|panic| resume_unwind(panic)),
                Err(RecvTimeoutError::Timeout) => check_interrupt()?,
                Err(RecvTimeoutError::Disconnected) => return Err(error!("the job was cancelled")),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::runtime::parallel::{for_each, in_pieces};

    #[test]
    fn jobs_run_at_once_with_their_share_of_the_threads() {
        let (workers, barrier) = (Workers::start(3, 2).unwrap(), Arc::new(Barrier::new(3)));
        let pending = [0, 1, 2].map(|job| {
            let barrier = Arc::clone(&barrier);
            workers.submit(move || {
                barrier.wait();
                Ok((job, torch::num_threads()))
            })
        });
        assert_eq!(pending.map(|it| it.wait().unwrap()), [(0, 2), (1, 2), (2, 2)]);
    }

    #[test]
    fn dropping_stops_a_job_and_its_helpers_and_cancels_the_next() {
        let (workers, barrier) = (Workers::start(1, 2).unwrap(), Arc::new(Barrier::new(3)));
        let started = Arc::clone(&barrier);
        let endless = move |_| {
            started.wait();
            in_pieces(0..usize::MAX, |_| Ok(()))
        };
        let running = workers.submit(move || for_each(0..2, endless));
        let waiting = workers.submit(|| Ok(()));
        barrier.wait();
        drop(workers);
        assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(waiting.wait().unwrap_err().to_string(), "the job was cancelled");
    }

    #[test]
    #[should_panic(expected = "in a job")]
    fn a_panic_reaches_the_waiter() {
        let workers = Workers::start(1, 1).unwrap();
        _ = workers.submit::<()>(|| panic!("in a job")).wait();
    }
}
