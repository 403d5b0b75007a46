//! Keeps calls out while tensors are moved.
//!
//! Sending a tensor to another process moves it into shared memory and frees its old bytes, under
//! any thread that is reading them. A lock would do, but for a forked child, which must not wait for
//! threads that it did not inherit. So the state names the process that it holds for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The process above `CLOSED`, above the number of calls under way.
static STATE: AtomicU64 = AtomicU64::new(0);
const CLOSED: u64 = 1 << 31;

/// Takes back what was added to the state.
pub(super) struct Pass(u64);

impl Drop for Pass {
    fn drop(&mut self) {
        STATE.fetch_sub(self.0, Ordering::Release);
    }
}

fn pause() {
    std::thread::sleep(Duration::from_micros(200));
}

fn add_once_open(amount: u64) -> Pass {
    let process = u64::from(crate::torch::process_id());
    let added = |state: u64| {
        let state = if state >> 32 == process { state } else { process << 32 };
        (state & CLOSED == 0).then_some(state + amount)
    };
    while STATE.fetch_update(Ordering::Acquire, Ordering::Relaxed, added).is_err() {
        pause();
    }
    Pass(amount)
}

/// For the length of one call.
pub(super) fn enter() -> Pass {
    add_once_open(1)
}

/// Runs `work` once no other call is under way. The caller has entered.
pub(super) fn alone<T>(work: impl FnOnce() -> T) -> T {
    // Its own pass is set aside, or two threads that both want to be alone would wait for ever.
    drop(Pass(1));
    let mut closed = add_once_open(CLOSED + 1);
    closed.0 = CLOSED;
    while STATE.load(Ordering::Acquire) & (CLOSED - 1) > 1 {
        pause();
    }
    work()
}
