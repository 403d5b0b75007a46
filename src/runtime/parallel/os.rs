//! The operating system's clock and thread ids, and this thread's OpenMP setting.
#![allow(unsafe_code)]

/// A monotonic clock in milliseconds. It is coarse, so it takes only nanoseconds to read.
pub(super) fn milliseconds() -> u64 {
    #[cfg(target_os = "linux")]
    let clock = libc::CLOCK_MONOTONIC_COARSE;
    #[cfg(not(target_os = "linux"))]
    let clock = libc::CLOCK_MONOTONIC;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(clock, &raw mut now) };
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// What Python's `threading.get_ident` gives on this thread.
pub(crate) fn thread_id() -> usize {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// Whether this thread started the process, or made it by forking.
pub(crate) fn is_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes nothing and cannot fail.
    return unsafe { libc::syscall(libc::SYS_gettid) } as u32
        == crate::runtime::torch::process_id();
    #[cfg(not(target_os = "linux"))]
    // SAFETY: it takes nothing and cannot fail.
    return unsafe { libc::pthread_main_np() } == 1;
}

/// Sets the number of threads for the OpenMP loops that this thread starts. Other threads keep
/// theirs.
pub(super) fn set_own_openmp_threads(count: usize) {
    // SAFETY: this is its signature in the OpenMP standard, and it takes any number.
    unsafe extern "C" {
        safe fn omp_set_num_threads(count: libc::c_int);
    }
    omp_set_num_threads(count as libc::c_int);
}
