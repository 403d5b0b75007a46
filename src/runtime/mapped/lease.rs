//! Read leases. Linux blocks a process that opens a leased file for writing, and notifies the
//! lease's holder.
//!
//! The notice is a signal, which we direct at one thread of ours that waits for it. So no handler
//! is installed, and no other thread is interrupted.
#![allow(unsafe_code)]

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::c_int;

use crate::runtime::torch::process_id;

/// From `fcntl.h`. The libc crate lacks them.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// `SIGURG` is ignored by default. The usual `SIGIO` would end the process if it went astray.
const SIGNAL: c_int = libc::SIGURG;

/// A read lease on one file. Dropping it lets a waiting writer go on.
pub(super) struct Lease {
    file: File,
    process: u32,
}

impl Lease {
    /// Takes a lease. `on_break` runs on the waiting thread whenever a writer may be waiting for
    /// any of this process's leases.
    ///
    /// Returns `None` for another user's file, for one that is open for writing, and on some
    /// network file systems.
    pub(super) fn take(file: &File, on_break: fn()) -> Option<Self> {
        // Open the file again: a lease belongs to an open file, and forked children share those.
        let file = File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        let (fd, owner) = (file.as_raw_fd(), [F_OWNER_TID, waiting_thread(on_break)?]);
        // SAFETY: the descriptor is open, and `owner` is laid out as a `struct f_owner_ex`.
        let is_taken = unsafe {
            libc::fcntl(fd, F_SETSIG, SIGNAL) == 0
                && libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()) == 0
                && libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) == 0
        };
        is_taken.then(|| Self { file, process: process_id() })
    }

    /// Whether a writer is waiting, or has waited so long that the kernel let it in.
    pub(super) fn is_wanted(&self) -> bool {
        // SAFETY: the descriptor is open, and the command takes no argument.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) != libc::F_RDLCK }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // In a forked child the lease is the parent's, so only close the descriptor.
        if self.process == process_id() {
            // SAFETY: the descriptor is open, and the command takes an integer.
            unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
        }
    }
}

/// The id of this process's waiting thread, which the first call starts.
fn waiting_thread(on_break: fn()) -> Option<c_int> {
    /// Bits, high to low: the process id, the thread's id.
    static THREAD: AtomicU64 = AtomicU64::new(0);

    let (process, known) = (u64::from(process_id()), THREAD.load(Ordering::Acquire));
    if known >> 32 == process {
        return Some(known as c_int);
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    let wait = move || {
        let mut signals = MaybeUninit::uninit();
        // SAFETY: each call gets a pointer to the set, which the first one initialises.
        let (signals, thread) = unsafe {
            libc::sigfillset(signals.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
            libc::sigemptyset(signals.as_mut_ptr());
            libc::sigaddset(signals.as_mut_ptr(), SIGNAL);
            (signals.assume_init(), libc::syscall(libc::SYS_gettid) as c_int)
        };
        let _ = sender.send(thread);
        // SAFETY: both pointers are to live values.
        while unsafe { libc::sigwait(&signals, &mut 0) } == 0 {
            on_break();
        }
    };
    let builder = std::thread::Builder::new().name("graphbolt-files".into());
    builder.stack_size(256 << 10).spawn(wait).ok()?;
    let thread = receiver.recv().ok()?;
    THREAD.store(process << 32 | thread as u64, Ordering::Release);
    Some(thread)
}

/// Registers `renew` to run in each forked child, which inherits neither the leases nor the waiting
/// thread.
pub(super) fn after_fork(renew: extern "C" fn()) {
    // Fork handlers run in the order of registration. This call registers the one that updates the
    // cached process id, which must run before `renew`.
    process_id();
    // SAFETY: the function is never unloaded. The C library has reset its own locks when it runs.
    unsafe { libc::pthread_atfork(None, None, Some(renew)) };
}
