//! Survives a read of a mapped file that has been truncated, which the kernel answers with SIGBUS.
#![allow(unsafe_code)]

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use libc::{SIGBUS, c_int, c_void, sigaction, siginfo_t};

use super::file::MappedFile;

/// The handler that ours replaced.
static PREVIOUS: ArcSwapOption<sigaction> = ArcSwapOption::const_empty();

fn default_action() -> sigaction {
    // SAFETY: all zeros are a valid `sigaction`: the default, with no flags and an empty mask.
    unsafe { std::mem::zeroed() }
}

/// Installs the handler, unless it is in place. Torch's workers and `faulthandler` replace it.
pub(super) fn install() {
    let (mut ours, mut previous) = (default_action(), default_action());
    ours.sa_sigaction = handle as *const () as usize;
    ours.sa_flags = libc::SA_SIGINFO;
    // SAFETY: both pointers are to live values, and the handler has the signature that the flag
    // says.
    unsafe { sigaction(SIGBUS, &ours, &mut previous) };
    if previous.sa_sigaction != ours.sa_sigaction {
        PREVIOUS.store(Some(Arc::new(previous)));
    }
}

/// The SIGBUS handler. A fault is raised by the read itself, so it never interrupts the allocator
/// or code that holds a lock needed here. The read is retried when this returns.
extern "C" fn handle(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which for a fault has an address.
    let fault = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr() as usize) };
    if fault.is_some_and(MappedFile::recover) {
        return;
    }
    // The fault is not in our files. Restore the previous handler, and forget it, so that the two
    // cannot pass the signal back and forth for ever.
    let previous = PREVIOUS.swap(None).map_or_else(default_action, |previous| *previous);
    // SAFETY: this restores an action that the kernel gave us, or the default.
    unsafe {
        sigaction(SIGBUS, &previous, std::ptr::null_mut());
        if fault.is_none() {
            libc::raise(SIGBUS);
        }
    }
}
