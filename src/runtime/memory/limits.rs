//! Checks of how much memory is left.
//!
//! Only allocations that grow with the input report failure as an error. Small ones, such as an
//! error's message, abort the process if they fail. So under a limit such as `ulimit -v`, a large
//! request also fails if it would leave too little room for the small ones.

use std::cell::Cell;
use std::path::Path;

use memmap2::MmapMut;
use rustix::process::{Resource, getrlimit};

use super::release_pool;
use crate::runtime::error::{Error, Result, ensure, error};

/// From this size on, a request is compared with the memory that is free.
const CHECKED_FROM: usize = 1 << 30;
/// A process with room for this many bytes is not near its limit.
pub(crate) const PLENTY: usize = 4 << 30;
/// The bytes that must remain free after a request.
const HEADROOM: usize = 8 << 20;
/// How many bytes a thread allocates between two checks of the headroom.
const LOOK_EVERY: usize = 256 << 10;
/// An estimate of the small allocations that accompany each buffer, such as its tensor's header.
const OVERHEAD: usize = 512;

thread_local!(static SINCE_LOOK: Cell<usize> = const { Cell::new(0) });

/// Whether the process's limits let it map `bytes` more, with the headroom.
pub(crate) fn has_room(bytes: usize) -> bool {
    let is_limited = |resource| getrlimit(resource).current.is_some();
    !(is_limited(Resource::As) || is_limited(Resource::Data))
        || granted(|| MmapMut::map_anon(bytes.saturating_add(HEADROOM))).is_some()
}

/// Tries an allocation. If it is refused, empties the pool and tries once more.
pub(super) fn granted<T, E>(mut request: impl FnMut() -> Result<T, E>) -> Option<T> {
    request().ok().or_else(|| {
        release_pool();
        request().ok()
    })
}

/// Records an allocation of `bytes`, and fails if too little headroom is left.
pub(super) fn ensure_headroom(bytes: usize) -> Result<()> {
    let total = SINCE_LOOK.with(|since| {
        let total = since.get().saturating_add(bytes).saturating_add(OVERHEAD);
        since.set(if total < LOOK_EVERY { total } else { 0 });
        total
    });
    if total < LOOK_EVERY || has_room(0) { Ok(()) } else { Err(too_large(bytes)) }
}

/// Refuses a request for more than the free memory. The kernel would grant it, and then kill the
/// process when the pages are written.
pub(crate) fn ensure_available(bytes: usize) -> Result<()> {
    if bytes < CHECKED_FROM {
        return Ok(());
    }
    ensure!(bytes < 1 << 56, Memory, "the result is too large to allocate on any machine");
    match available() {
        Some(free) if bytes > free => Err(error!(
            Memory,
            "the result is too large to allocate: it needs {bytes} bytes and {free} are free"
        )),
        _ => Ok(()),
    }
}

/// Free memory and swap, within the process's control groups. `None` without Linux's files.
pub(crate) fn available() -> Option<usize> {
    let free = number_in(Path::new("/proc/meminfo"), "MemAvailable:")? << 10;
    let swap = number_in(Path::new("/proc/meminfo"), "SwapFree:")? << 10;
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let rooms = groups.lines().filter_map(|line| {
        let (root, limit, used, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", "anon ", group),
            [_, "memory", group] => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", group)
            }
            _ => return None,
        };
        let room = |group: &Path| {
            let folder = Path::new(root).join(group);
            Some(
                number_in(&folder.join(limit), "")?
                    .saturating_sub(number_in(&folder.join("memory.stat"), used)?),
            )
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
    });
    Some(rooms.fold(free, usize::min) + swap)
}

/// The number that follows `field` at the start of a line.
fn number_in(file: &Path, field: &str) -> Option<usize> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

pub(super) fn too_large(bytes: usize) -> Error {
    error!(Memory, "the result is too large to allocate: {bytes} bytes were refused")
}
