//! Asks for the pages of a table's rows together, before the rows are read.
//!
//! A read of a mapped page that is not in memory waits for the disk, and Linux then reads many
//! pages around it too. Pages that were asked for are read at once and alone. Asking costs a system
//! call for each row, which is far more than copying a row that is in memory. So only a few rows
//! are asked for, and the rest only if that has made this thread read from a disk.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use crate::runtime::error::Result;
use crate::runtime::id::Ids;
use crate::runtime::memory;
use crate::runtime::parallel::Pace;

/// A smaller table is read whole sooner than its pages could be chosen.
const LEAST_BYTES: usize = 4 << 20;
/// One row in this many is tried first, from 4 rows to 64.
const TRIED_ONE_IN: usize = 256;
/// No more than this is asked for, or the first pages could be evicted before they are read.
const MOST_BYTES: usize = 2 << 30;
/// Linux reads no more than its window of read-ahead for one request, by default this much.
const LONGEST_REQUEST: usize = 128 << 10;
/// After the disk was last read, all rows are asked for during this time. A few tries would miss
/// the absent rows of a table that is mostly in memory.
const COLD_MILLIS: u64 = 1000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
/// In milliseconds since `START`.
static COLD_UNTIL: AtomicU64 = AtomicU64::new(0);
/// The first page of the table of each [`Requested`], or 0. A lock would not survive a fork.
static BEING_READ: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

/// How many blocks this thread has had read from disks.
fn blocks_read() -> i64 {
    // SAFETY: all zeros are a valid `rusage`, and the call only writes to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_inblock
    }
}

/// Gives Linux advice on some pages, by number.
fn advise(pages: Range<usize>, advice: c_int) {
    let size = rustix::param::page_size();
    // SAFETY: the advice given here changes no byte, and an address that is not mapped only makes
    // the call fail.
    unsafe { libc::madvise((pages.start * size) as *mut _, pages.len() * size, advice) };
}

/// While this lives, a read of a table's page that is not in memory brings in no other. When memory
/// is short, some of the pages that were there when they were asked for are gone a moment later.
#[derive(Default)]
pub(crate) struct Requested(Option<(&'static AtomicUsize, Range<usize>)>);

impl Requested {
    fn new(pages: Range<usize>) -> Self {
        let take = |it: &&AtomicUsize| it.compare_exchange(0, pages.start, SeqCst, SeqCst).is_ok();
        let slot = BEING_READ.iter().find(take);
        Self(slot.inspect(|_| advise(pages.clone(), libc::MADV_RANDOM)).map(|it| (it, pages)))
    }
}

impl Drop for Requested {
    fn drop(&mut self) {
        let Some((slot, pages)) = self.0.take() else { return };
        slot.store(0, SeqCst);
        if BEING_READ.iter().all(|it| it.load(SeqCst) != pages.start) {
            advise(pages, libc::MADV_NORMAL);
        }
    }
}

/// Asks for the pages of `rows` of a `table` of addresses that may be mapped from a file. A row of `width`
/// bytes starts every `stride`, and one that is out of range is skipped. Keep the result while reading them.
pub(crate) fn request_rows(
    table: Range<usize>,
    (width, stride): (usize, usize),
    rows: Ids<'_>,
) -> Result<Requested> {
    let (size, count) = (rustix::param::page_size(), rows.len());
    // With several rows for each page, all of the table is wanted, and reading around is right.
    if table.len() < LEAST_BYTES || count == 0 || count / 2 > table.len() / size {
        return Ok(Requested::default());
    }
    let pages = |at: usize| {
        let start = (rows.get(at) as usize).checked_mul(stride).filter(|&it| it < table.len())?;
        let start = table.start + start;
        Some([start / size, (start + width).div_ceil(size)])
    };
    let (before, now) = (blocks_read(), || START.elapsed().as_millis() as u64);
    if now() >= COLD_UNTIL.load(Relaxed) {
        // From the end, since a batch's first rows are those that other batches have too.
        let step = count.div_ceil((count / TRIED_ONE_IN).clamp(4, 64));
        (0..count)
            .rev()
            .step_by(step)
            .filter_map(pages)
            .for_each(|[start, end]| advise(start..end, libc::MADV_WILLNEED));
        if blocks_read() == before {
            return Ok(Requested::default());
        }
    }

    let count = count.min(MOST_BYTES / (width + size));
    let mut spans = memory::collect((0..count).map(|at| pages(at).unwrap_or_default()))?;
    spans.sort_unstable();
    let (most, mut pace) = ((LONGEST_REQUEST / size).max(1), Pace::default());
    for run in spans.chunk_by(|first, next| next[0] <= first[1]) {
        let end = run[run.len() - 1][1];
        for start in (run[0][0]..end).step_by(most) {
            pace.advance(size)?;
            advise(start..end.min(start + most), libc::MADV_WILLNEED);
        }
    }
    if blocks_read() > before {
        COLD_UNTIL.store(now() + COLD_MILLIS, Relaxed);
    }
    Ok(Requested::new(table.start / size..table.end.div_ceil(size)))
}
