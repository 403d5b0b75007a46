//! The two reasons for which a call stops early.
//!
//! On the main thread, Python's signal handlers run during a long call, as they do between two
//! lines of Python. If one raises, the call stops and raises that. Any other thread has to be named
//! to `_stop_calls`, as a loader does with its own when its loop is left.

use std::sync::LazyLock;

use arc_swap::ArcSwap;

use super::ffi;
use super::registry::Registry;
use crate::runtime::{parallel, torch};

/// Each with its process, since a forked child gives the same ids to new threads.
static STOPPED_THREADS: LazyLock<ArcSwap<Vec<(u32, usize)>>> = LazyLock::new(ArcSwap::default);

pub(super) fn register(registry: &mut Registry) {
    LazyLock::force(&STOPPED_THREADS); // Now, so that no fork finds it half made.
    registry.op("_stop_calls(int thread, bool stop) -> ()", |thread: usize, stop: bool| {
        let named = (torch::process_id(), thread);
        STOPPED_THREADS.rcu(|all| {
            let others = all.iter().copied().filter(|&other| other != named);
            others.chain(stop.then_some(named)).collect::<Vec<_>>()
        });
        Ok(())
    });
}

pub(super) fn should_stop() -> bool {
    STOPPED_THREADS.load().contains(&(torch::process_id(), parallel::thread_id()))
        || (parallel::is_main_thread() && ffi::signal_handler_raises())
}
