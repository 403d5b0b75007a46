//! Keeps the pool's free blocks out of forked children.
//!
//! A fork makes every page that it shares copy-on-write. The parent would then copy or split each
//! huge page of the pool when it next writes a batch there, which takes longer than a short epoch.
#![allow(unsafe_code)]

use memmap2::MmapMut;

/// Makes `handler` run before each fork of this process.
pub(super) fn before_each_fork(handler: extern "C" fn()) {
    // SAFETY: the handler is a plain function, and this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(handler), None, None) };
}

/// Whether a forked child gets zeros in place of the mapping's contents. False if that was refused.
pub(super) fn set_wiped_on_fork(map: &mut MmapMut, is_wiped: bool) -> bool {
    #[cfg(target_os = "linux")]
    {
        let advice = if is_wiped { libc::MADV_WIPEONFORK } else { libc::MADV_KEEPONFORK };
        // SAFETY: the range is one whole mapping, and this process sees no change in its contents.
        unsafe { libc::madvise(map.as_mut_ptr().cast(), map.len(), advice) == 0 }
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (map, is_wiped);
        false
    }
}
