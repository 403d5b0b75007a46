//! The threads that loops run on.
//!
//! Loops run on torch's OpenMP pool. It obeys `torch.set_num_threads`, and its threads spin after
//! every torch op, so a second pool would compete with them for the cores. OpenMP hangs in a forked
//! child, however, so a child that asks for several threads gets a rayon pool of its own.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arc_swap::ArcSwapOption;
use rustix::process::{Resource, getrlimit};

use super::os;
use crate::runtime::{memory, torch};

static LOADED_BY: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// OpenMP keeps a pool for each thread that starts loops. This is the size of this thread's.
    static STARTED: Cell<usize> = const { Cell::new(1) };
    /// When [`with_threads_that_fit`] next looks at the limits on memory, and in which process.
    static NEXT_LOOK: Cell<(u64, u32)> = const { Cell::new((0, 0)) };
    static IS_IN_FORKED_LOOP: Cell<bool> = const { Cell::new(false) };
}

/// Records which process loaded the library; any other is a forked child.
pub(crate) fn note_loading_process() {
    LOADED_BY.store(torch::process_id(), Ordering::Relaxed);
}

pub(crate) fn is_forked() -> bool {
    torch::process_id() != LOADED_BY.load(Ordering::Relaxed)
}

/// Calls `job`, which must not panic, on this thread and on up to `workers - 1` others.
pub(super) fn run(workers: usize, job: &(dyn Fn() + Sync)) {
    let threads = torch::num_threads();
    if is_forked() {
        run_after_fork(workers, threads, job);
    } else if has_room_for(threads.saturating_sub(STARTED.get())) {
        STARTED.set(threads);
        torch::run_on_pool(workers, job);
    } else {
        job();
    }
}

/// Gives this thread's parallel loops `count` threads, torch's own included. Returns the old count.
pub(crate) fn set_own_threads(count: usize) -> usize {
    // Torch sets a thread's count when it is first asked for it, which must not undo ours.
    let before = torch::num_threads();
    os::set_own_openmp_threads(count);
    before
}

/// Runs `work` under [`set_own_threads`].
pub(crate) fn with_threads<T>(count: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);

    impl Drop for Restore {
        fn drop(&mut self) {
            os::set_own_openmp_threads(self.0);
        }
    }

    let _restore = Restore(set_own_threads(count));
    work()
}

/// Runs `call`, which must not panic, so that torch's ops within it cannot die starting threads.
///
/// Unlike [`run`], torch's loops do not check that there is memory for their threads' stacks. So
/// near a memory limit, this starts the threads beforehand if they fit, and otherwise runs `call`
/// on one thread.
pub(crate) fn with_threads_that_fit<T>(call: impl FnOnce() -> T) -> T {
    const LOOK_EVERY_MS: u64 = 100;

    let (now, process, next) = (os::milliseconds(), torch::process_id(), NEXT_LOOK.get());
    if now < next.0 && process == next.1 {
        return call();
    }
    let threads = torch::num_threads();
    let new_threads = threads.saturating_sub(STARTED.get());
    let is_near = new_threads > 0 && !memory::has_room(memory::PLENTY);
    let may_hang = || process != LOADED_BY.load(Ordering::Relaxed) && os::is_main_thread();
    if is_near && (may_hang() || !has_room_for(new_threads)) {
        os::set_own_openmp_threads(1);
        let result = call();
        // Only the main thread gets its threads back. Any other stays serial, which also protects
        // the torch ops that a loader runs between our calls.
        if os::is_main_thread() {
            os::set_own_openmp_threads(threads);
        }
        return result;
    }
    NEXT_LOOK.set((now + LOOK_EVERY_MS, process));
    if is_near {
        STARTED.set(threads);
        torch::run_on_pool(threads, &|| ());
    }
    call()
}

/// Whether the new threads' stacks fit. OpenMP ends the process if it cannot map one.
fn has_room_for(new_threads: usize) -> bool {
    new_threads == 0 || memory::has_room(new_threads.saturating_mul(stack_size()))
}

/// An upper bound on the size of the stack that OpenMP gives a thread.
fn stack_size() -> usize {
    let setting = ["OMP_STACKSIZE", "GOMP_STACKSIZE"].into_iter().find_map(|name| {
        let text = std::env::var(name).ok()?.trim().to_ascii_uppercase();
        let unit = text.chars().last().and_then(|unit| "BKMG".find(unit)).unwrap_or(1);
        let count: usize = text.trim_end_matches(['B', 'K', 'M', 'G', ' ']).parse().ok()?;
        Some(count.saturating_mul(1 << (10 * unit)))
    });
    setting.unwrap_or_else(|| getrlimit(Resource::Stack).current.map_or(8 << 20, |it| it as usize))
}

fn run_after_fork(workers: usize, threads: usize, job: &(dyn Fn() + Sync)) {
    static POOL: ArcSwapOption<(u32, rayon::ThreadPool)> = ArcSwapOption::const_empty();

    // A loop within a task would wait for threads that are busy with the outer one.
    if IS_IN_FORKED_LOOP.replace(true) {
        return job();
    }
    let (process, helpers) = (torch::process_id(), threads.max(2) - 1);
    let mut current = POOL.load_full();
    if current.as_ref().is_some_and(|pool| pool.0 != process) {
        // An ancestor's pool has no threads here, and dropping it would touch their locks.
        std::mem::forget(current.take());
    }
    let current = current.filter(|pool| pool.1.current_num_threads() == helpers).or_else(|| {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(helpers);
        let pool = has_room_for(helpers).then(|| builder.build().ok())??;
        let pool = Some(Arc::new((process, pool)));
        POOL.store(pool.clone());
        pool
    });
    match current {
        Some(pool) => pool.1.in_place_scope(|scope| {
            (1..workers).for_each(|_| scope.spawn(|_| job()));
            job();
        }),
        None => job(),
    }
    IS_IN_FORKED_LOOP.set(false);
}
