//! Stopping a call early, on Ctrl-C.
//!
//! The library installs no signal handler. Instead, a call that comes through torch is [`watched`]:
//! ten times a second, the calling thread asks a callback whether to stop. After a yes, every
//! [`check_interrupt`] fails, on the helper threads too, and the call returns that error like any
//! other. Calls made directly from Rust are not watched, so their checks never fail.
//!
//! The parallel loops check before each task. Code that can run for long inside one task, or
//! outside any, must check for itself: with [`in_pieces`] for one long loop, or with a [`Pace`] for
//! many uneven steps.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::os;
use crate::runtime::error::{Error, Result, error};

/// Milliseconds between two calls of `should_stop`, which may have to wait for Python's lock.
const ASK_EVERY: u64 = 100;
/// Steps between two checks, where a step takes from a nanosecond to a microsecond.
pub(crate) const PIECE: usize = 1 << 16;

/// This thread's role in a watched call, which decides what a check does.
enum Watch {
    Nothing,
    /// The thread made the call. It next calls `should_stop` at `due`, which the first check sets.
    Calling {
        should_stop: fn() -> bool,
        due: Option<u64>,
    },
    /// The thread runs tasks for another thread's call. The caller sets the flag when it stops.
    Helping(Arc<AtomicBool>),
    Stopped,
}

thread_local! {
    static WATCH: RefCell<Watch> = const { RefCell::new(Watch::Nothing) };
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this call was made by a Python signal handler that runs inside another call's check.
pub(crate) fn is_in_signal_handler() -> bool {
    IS_ASKING.get()
}

/// Runs `work`, which must not panic, under `watch`. Also returns whether it was stopped.
fn under<T>(watch: Watch, work: impl FnOnce() -> T) -> (T, bool) {
    let outer = WATCH.replace(watch);
    let result = work();
    (result, matches!(WATCH.replace(outer), Watch::Stopped))
}

/// Runs `call`, which must not panic. Also returns whether `should_stop` stopped it.
pub(crate) fn watched<T>(should_stop: fn() -> bool, call: impl FnOnce() -> T) -> (T, bool) {
    under(Watch::Calling { should_stop, due: None }, call)
}

/// Runs `work`, which must not panic. Its checks fail once another thread sets `flag`.
pub(super) fn until_set(flag: &Arc<AtomicBool>, work: impl FnOnce()) {
    under(Watch::Helping(Arc::clone(flag)), work);
}

/// Whether this thread is within a [`watched`] call, or helps one.
pub(crate) fn is_watched() -> bool {
    WATCH.try_with(|watch| !matches!(*watch.borrow(), Watch::Nothing)).unwrap_or(false)
}

/// Fails if the call has been interrupted. It takes some ten nanoseconds.
///
/// Python's signal handlers may run within it, so hold no lock.
#[inline(never)]
pub(crate) fn check_interrupt() -> Result<()> {
    let question = WATCH.with_borrow_mut(|watch| match watch {
        Watch::Calling { should_stop, due } => {
            let now = os::milliseconds();
            Ok((now >= *due.get_or_insert(now + ASK_EVERY)).then_some(*should_stop))
        }
        Watch::Helping(has_stopped) if has_stopped.load(Ordering::Relaxed) => Err(interrupted()),
        Watch::Stopped => Err(interrupted()),
        _ => Ok(None),
    })?;
    let Some(should_stop) = question else { return Ok(()) };
    let was_asking = IS_ASKING.replace(true);
    let stops = should_stop();
    IS_ASKING.set(was_asking);
    if stops {
        WATCH.set(Watch::Stopped);
        return Err(interrupted());
    }
    postpone_interrupt();
    Ok(())
}

/// Restarts the interval before `should_stop` is next called.
pub(crate) fn postpone_interrupt() {
    WATCH.with_borrow_mut(|watch| {
        if let Watch::Calling { due, .. } = watch {
            *due = Some(os::milliseconds() + ASK_EVERY);
        }
    });
}

#[cold]
fn interrupted() -> Error {
    error!(Interrupted, "the call was interrupted")
}

/// Runs `work` on one piece of `range` after another, on this thread, and checks between them.
/// A range of ordinary length is one piece, and costs no check.
#[inline(always)]
pub(crate) fn in_pieces(
    range: Range<usize>,
    mut work: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let mut start = range.start;
    loop {
        let end = range.end.min(start.saturating_add(PIECE));
        work(start..end)?;
        if end == range.end {
            return Ok(());
        }
        check_interrupt()?;
        start = end;
    }
}

/// Counts the steps of a loop, and checks for an interrupt after every [`PIECE`] of them.
#[derive(Default)]
pub(crate) struct Pace(usize);

impl Pace {
    #[inline(always)]
    pub(crate) fn advance(&mut self, steps: usize) -> Result<()> {
        self.0 += steps;
        if self.0 < PIECE {
            return Ok(());
        }
        self.0 = 0;
        check_interrupt()
    }
}

/// The threads of one parallel loop of a watched call.
pub(super) struct Team {
    caller: Thread,
    has_stopped: Arc<AtomicBool>,
    /// How many threads other than the caller are at work.
    helpers: AtomicUsize,
}

impl Team {
    /// `None` if nothing can interrupt this thread.
    pub(super) fn of_caller() -> Option<Self> {
        let has_stopped = WATCH.with_borrow(|watch| match watch {
            Watch::Nothing => None,
            Watch::Helping(has_stopped) => Some(Arc::clone(has_stopped)),
            Watch::Calling { .. } | Watch::Stopped => Some(Arc::default()),
        })?;
        Some(Self { caller: thread::current(), has_stopped, helpers: 0.into() })
    }

    /// Runs this thread's share of the loop. `share` must not panic.
    pub(super) fn join(&self, share: impl FnOnce()) {
        if thread::current().id() == self.caller.id() {
            share();
            return self.watch_helpers();
        }
        self.helpers.fetch_add(1, Ordering::SeqCst);
        under(Watch::Helping(Arc::clone(&self.has_stopped)), share);
        if self.helpers.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.caller.unpark();
        }
    }

    /// Waits for the helpers, and keeps checking for an interrupt. Only the caller can call
    /// `should_stop`, and it could not do so while it was blocked in the pool's own wait.
    fn watch_helpers(&self) {
        let start = Instant::now();
        while self.helpers.load(Ordering::SeqCst) > 0 {
            if check_interrupt().is_err() {
                return self.has_stopped.store(true, Ordering::Relaxed);
            }
            // Yield at first, because most last tasks end sooner than a sleeping thread would wake.
            match start.elapsed() < Duration::from_millis(2) {
                true => thread::yield_now(),
                false => thread::park_timeout(Duration::from_millis(ASK_EVERY / 4)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::error::ErrorKind;
    use crate::runtime::parallel::for_each;

    #[test]
    fn a_helper_stops_after_the_caller_has_run_out_of_tasks() {
        tch::set_num_threads(2);
        let (caller, has_helper) = (thread::current().id(), AtomicBool::new(false));
        let work = |_| {
            if thread::current().id() == caller {
                while !has_helper.load(Ordering::Relaxed) {
                    thread::yield_now();
                }
                return Ok(());
            }
            has_helper.store(true, Ordering::Relaxed);
            in_pieces(0..usize::MAX, |_| Ok(()))
        };
        let (result, was_stopped) = watched(|| true, || for_each(0..2, work));
        assert_eq!((result.unwrap_err().kind(), was_stopped), (ErrorKind::Interrupted, true));
        assert!(check_interrupt().is_ok());
    }
}
