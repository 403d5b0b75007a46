//! A private mapping whose pages can be exchanged while other threads read them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use memmap2::{MmapOptions, MmapRaw};

/// Written over the header's length, which is never needed again. See [`Pages::has_mark`].
const MARK: [u8; 8] = *b"\xffmapped\xff";

pub(super) struct Pages(MmapRaw);

impl Pages {
    /// Maps a file so that processes share its pages, and a write copies the page instead of
    /// changing the file. No swap is reserved for such copies, or a file larger than memory would
    /// be refused.
    pub(super) fn of(file: &File) -> io::Result<Self> {
        // SAFETY: another program can change these bytes, so every value read is treated as
        // untrusted.
        Ok(Self(unsafe { MmapOptions::new().no_reserve_swap().map_copy(file) }?.into()))
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: this is the mapping. See the note in `tensor.rs` on concurrent writes.
        unsafe { std::slice::from_raw_parts(self.start(), self.len()) }
    }

    pub(super) fn mark(&self) {
        assert!(self.len() >= MARK.len());
        // SAFETY: the mapping is writable and long enough, and no tensor lies on its first bytes.
        unsafe { self.start().cast::<[u8; 8]>().write_volatile(MARK) };
    }

    /// Whether [`Self::mark`]'s bytes are still there. Truncating a file, as `cp` does first,
    /// discards the process's writes to its mapping. So a missing mark reveals the truncation even
    /// if the same bytes and timestamps are put back.
    pub(super) fn has_mark(&self) -> bool {
        self.bytes().starts_with(&MARK)
    }

    /// Atomically remaps the range `bytes` to the same range of `file`, or to zeros if there is no
    /// file. The range must start on a page boundary.
    pub(super) fn replace(&self, bytes: Range<usize>, file: Option<&File>) -> io::Result<()> {
        assert!(bytes.start < bytes.end && bytes.end <= self.len());
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
        let (flags, fd) =
            file.map_or((flags | libc::MAP_ANONYMOUS, -1), |it| (flags, it.as_raw_fd()));
        let (at, access) =
            (self.start().wrapping_add(bytes.start), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the range lies in our own mapping, and stays readable and writable throughout.
        let mapped =
            unsafe { libc::mmap(at.cast(), bytes.len(), access, flags, fd, bytes.start as _) };
        if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
