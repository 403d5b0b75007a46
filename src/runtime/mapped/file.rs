//! A loaded file, and what happens when something writes over it.
//!
//! A mapping always shows the file's current bytes, and a read past the file's end kills the
//! process. There are two defences.
//!
//! The first is a lease, which makes a writer wait while we move the pages to an unnamed copy at
//! the same addresses. Readers notice nothing, so this also protects tensors that users hold.
//!
//! The second applies when there is no lease, or no room or time for the copy. We compare the
//! file's timestamps before and after each read. If they differ, the checksums tell a real write
//! from a harmless `touch` or `mv`. A read past the end gives zeros. Once the file is known to be
//! overwritten, every call that uses it fails.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use rustix::fs::{MemfdFlags, fstatvfs, memfd_create};

use super::checksum::Extent;
use super::lease::{self, Lease};
use super::pages::Pages;
use super::sigbus;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::torch;

/// A file up to this size is copied to memory, and a larger one to the disk.
const SMALL: usize = 64 << 20;
/// Pages are moved to the copy this many bytes at a time.
const STEP: usize = 256 << 10;
/// The time allowed for the copy. By default, Linux lets the writer in after 45 seconds.
const PATIENCE: Duration = Duration::from_secs(30);
/// The least time between two checks of the timestamps. Opening a file, writing to it and closing
/// it takes longer than this.
const CHECK_MICROS: u64 = 5;
/// A lease does not stop a writer on another machine, so the times are still compared this often.
const LEASED_CHECK_MICROS: u64 = 1000;
/// Each mapped file takes two descriptors. Beyond this many files, small ones are copied at load.
const MOST_FILES: usize = 128;

/// State: the file is mapped, and a writer has to wait for us.
const LEASED: u8 = 0;
/// State: the file is mapped without a lease, so its pages may change at any time.
const EXPOSED: u8 = 1;
/// State: the pages have moved to a private copy, and the file no longer matters.
const DETACHED: u8 = 2;
const OVERWRITTEN: u8 = 3;

/// The files that are not detached. The list may also hold some that have since been dropped.
static FILES: LazyLock<ArcSwap<Vec<Weak<MappedFile>>>> = LazyLock::new(|| {
    lease::after_fork(renew_leases);
    ArcSwap::default()
});

fn files() -> Vec<Arc<MappedFile>> {
    FILES.load().iter().filter_map(Weak::upgrade).collect()
}

extern "C" fn renew_leases() {
    files().iter().for_each(|file| file.take_lease());
}

fn answer_writers() {
    files().iter().for_each(|file| file.answer_writer());
}

#[derive(PartialEq)]
struct Stamp {
    len: u64,
    /// When the bytes were last written. `touch` can set this too.
    modified: (i64, i64),
    /// When anything about the file last changed. No program can set this.
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &File) -> std::io::Result<Self> {
        let it = file.metadata()?;
        let (modified, changed) = ((it.mtime(), it.mtime_nsec()), (it.ctime(), it.ctime_nsec()));
        Ok(Self { len: it.len(), modified, changed })
    }
}

pub(crate) struct MappedFile {
    path: PathBuf,
    pages: Pages,
    state: AtomicU8,
    /// `None` once the file is detached.
    file: ArcSwapOption<File>,
    lease: ArcSwapOption<Lease>,
    /// The file's length and timestamps when it was last known to be intact.
    stamp: ArcSwap<Stamp>,
    /// Set once the header is read, each with whether it is known to match its checksum.
    extents: OnceLock<Vec<(Extent, AtomicBool)>>,
    opened: Instant,
    /// When the timestamps were last compared, in microseconds since `opened`.
    last_check: AtomicU64,
    /// The process that last installed our SIGBUS handler. A forked child installs it again.
    process: AtomicU32,
}

impl MappedFile {
    /// Maps the file that was opened at `path`. `parse` receives all of its bytes, and returns the extents to verify.
    pub(crate) fn open<T>(
        (file, path): (File, &Path),
        parse: impl FnOnce(&[u8]) -> Result<(Vec<Extent>, T)>,
    ) -> Result<(Arc<Self>, T)> {
        let stamp = Stamp::of(&file)?;
        ensure!(stamp.len > 0, "the file is empty");
        let mapped = Arc::new(Self {
            path: std::path::absolute(path)?,
            pages: Pages::of(&file)?,
            state: EXPOSED.into(),
            file: ArcSwapOption::from_pointee(file),
            lease: ArcSwapOption::empty(),
            stamp: ArcSwap::from_pointee(stamp),
            extents: OnceLock::new(),
            opened: Instant::now(),
            last_check: 0.into(),
            process: torch::process_id().into(),
        });
        FILES.rcu(|files| {
            let is_attached = |file: &&Weak<Self>| {
                file.upgrade().is_some_and(|file| file.state.load(SeqCst) != DETACHED)
            };
            let others = files.iter().filter(is_attached).cloned();
            others.chain([Arc::downgrade(&mapped)]).collect::<Vec<_>>()
        });
        sigbus::install();
        let (extents, parsed) = parse(mapped.pages.bytes())?;
        mapped.extents.get_or_init(|| extents.into_iter().map(|it| (it, false.into())).collect());
        mapped.pages.mark();
        mapped.take_lease();
        Ok((mapped, parsed))
    }

    fn extents(&self) -> &[(Extent, AtomicBool)] {
        self.extents.get().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn tensor(self: &Arc<Self>, extent: usize) -> MappedTensor {
        MappedTensor { file: Arc::clone(self), extent }
    }

    pub(crate) fn verify_at_load(&self, everything: bool) -> Result<()> {
        let is_due = |at: &usize| everything || !self.extents()[*at].0.is_large;
        (0..self.extents().len()).filter(is_due).try_for_each(|at| self.verify(at))
    }

    /// The position of the tensor that has this key and this checksum.
    pub(crate) fn find(&self, key: &str, checksum: u32) -> Option<usize> {
        self.extents()
            .iter()
            .position(|(it, _)| it.key == key && it.checksum.get() == Some(&checksum))
    }

    /// A checksum of all the checksums, which is never 0. `None` if it has no tensor `key`, or has
    /// moved to a copy.
    pub(crate) fn fingerprint(&self, key: &str) -> Option<i64> {
        let (mut sum, extents) = (crc32fast::Hasher::new(), self.extents());
        extents
            .iter()
            .filter_map(|it| it.0.checksum.get())
            .for_each(|it| sum.update(&it.to_le_bytes()));
        let has_key = self.file.load().is_some() && extents.iter().any(|it| it.0.key == key);
        has_key.then(|| i64::from(sum.finalize()) + 1)
    }

    pub(crate) fn finish_loading(&self) -> Result<()> {
        if FILES.load().len() > MOST_FILES && self.pages.len() <= SMALL {
            self.detach()?;
            self.lease.store(None);
        }
        self.ensure_intact_now()
    }

    fn verify(&self, extent: usize) -> Result<()> {
        let (extent, is_sound) = &self.extents()[extent];
        if is_sound.load(SeqCst) || (extent.is_large && extent.checksum.get().is_none()) {
            return Ok(());
        }
        let matches = self.file.load_full().map_or(Ok(false), |file| extent.matches(&file));
        // If the file was detached meanwhile, `detach` verified this extent before any write.
        if matches!(matches, Ok(true)) || is_sound.load(SeqCst) {
            is_sound.store(true, SeqCst);
            return Ok(());
        }
        matches?;
        Err(error!("it is damaged: '{}' does not match its checksum", extent.key))
    }

    /// Changes the state, unless the file is already detached or overwritten.
    fn enter(&self, state: u8) {
        let is_open = |old| matches!(old, LEASED | EXPOSED);
        let _ = self.state.fetch_update(SeqCst, SeqCst, |old| is_open(old).then_some(state));
    }

    fn take_lease(&self) {
        self.enter(EXPOSED);
        self.lease.store(None);
        let Some(file) = self.file.load_full().filter(|_| self.extents.get().is_some()) else {
            return;
        };
        let Some(lease) = Lease::take(&file, answer_writers) else { return };
        // If the file has already changed, stay exposed, so that the next call verifies it.
        if Stamp::of(&file).is_ok_and(|now| self.is_unwritten(&now)) {
            self.enter(LEASED);
        }
        self.lease.store(Some(Arc::new(lease)));
        self.answer_writer(); // One may have come before the waiting thread could find this lease.
    }

    fn is_unwritten(&self, now: &Stamp) -> bool {
        let then = self.stamp.load();
        (now.len, now.modified) == (then.len, then.modified)
    }

    fn answer_writer(&self) {
        if self.lease.load().as_ref().is_some_and(|lease| lease.is_wanted())
            && let Some(_lease) = self.lease.swap(None)
            && self.detach().is_err()
        {
            self.enter(EXPOSED);
        }
    }

    /// Moves the pages to a private copy, including what this process has written to them.
    fn detach(&self) -> Result<()> {
        let Some(file) = self.file.load_full() else { return Ok(()) };
        let (len, began) = (self.pages.len(), Instant::now());
        let copy = self.room_for_copy()?;
        for start in (0..len).step_by(STEP) {
            ensure!(began.elapsed() < PATIENCE, "the copy takes too long");
            let bytes = start..len.min(start + STEP);
            copy.write_all_at(&self.pages.bytes()[bytes.clone()], start as u64)?;
            self.pages.replace(bytes, Some(&copy))?;
        }
        // This is the last chance to read the file as it was saved.
        for (extent, is_sound) in self.extents() {
            if !is_sound.load(SeqCst) && (extent.checksum.get().is_some() || !extent.is_large) {
                is_sound.store(extent.matches_serially(&file)?, SeqCst);
            }
        }
        let now = Stamp::of(&file)?;
        ensure!(
            self.is_unwritten(&now) || self.has_same_bytes(&file, &now, true)?,
            "it has changed"
        );
        self.enter(DETACHED);
        self.file.store(None);
        Ok(())
    }

    fn room_for_copy(&self) -> Result<File> {
        if self.pages.len() <= SMALL {
            let memory = memfd_create("graphbolt", MemfdFlags::CLOEXEC);
            return Ok(memory.map_err(std::io::Error::from)?.into());
        }
        // Take at most half of the free space, because the writer needs room too.
        let has_room = |copy: &File| {
            let free = fstatvfs(copy).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            free / 2 >= self.pages.len() as u64
        };
        [self.path.with_file_name(""), std::env::temp_dir()]
            .into_iter()
            .find_map(|folder| tempfile::tempfile_in(folder).ok().filter(has_room))
            .ok_or_else(|| error!("there is no room for a copy"))
    }

    /// Fails if the pages may no longer hold what was loaded. One call asks this dozens of times,
    /// so the file is checked at most once in `CHECK_MICROS`.
    pub(crate) fn ensure_intact(&self) -> Result<()> {
        self.ensure_intact_within(CHECK_MICROS)
    }

    /// As [`Self::ensure_intact`], but it detects even the most recent write from this machine.
    pub(crate) fn ensure_intact_now(&self) -> Result<()> {
        self.ensure_intact_within(0)
    }

    fn ensure_intact_within(&self, micros: u64) -> Result<()> {
        let is_over = |micros: u64| {
            let now = self.opened.elapsed().as_micros() as u64;
            let is_over = now.saturating_sub(self.last_check.load(SeqCst)) >= micros;
            if is_over {
                self.last_check.store(now, SeqCst);
            }
            is_over
        };
        let is_due = match self.state.load(SeqCst) {
            LEASED => is_over(LEASED_CHECK_MICROS),
            EXPOSED => is_over(micros),
            _ => false,
        };
        let checked = if is_due { self.look_for_writes() } else { Ok(()) };
        match self.state.load(SeqCst) {
            DETACHED => Ok(()),
            OVERWRITTEN => Err(error!(
                "the file '{}' was overwritten after it was loaded; load it again, and replace \
                 a file in use with save or mv, which leave its readers alone",
                self.path.display()
            )),
            _ => checked.map_err(|error| self.cannot_read(error)),
        }
    }

    fn look_for_writes(&self) -> Result<()> {
        if self.process.swap(torch::process_id(), SeqCst) != torch::process_id() {
            sigbus::install();
        }
        let Some(file) = self.file.load_full() else { return Ok(()) };
        let now = Stamp::of(&file)?;
        if now == **self.stamp.load() {
            return Ok(());
        }
        let is_leased = self.state.load(SeqCst) == LEASED;
        if (is_leased && self.is_unwritten(&now)) || self.has_same_bytes(&file, &now, is_leased)? {
            self.stamp.store(Arc::new(now));
        } else {
            self.enter(OVERWRITTEN);
        }
        Ok(())
    }

    /// Verifies again the extents that were verified at load. They include the header, which holds
    /// the checksums of the rest. If a write in place is possible, the large extents are read too.
    fn has_same_bytes(&self, file: &File, now: &Stamp, is_leased: bool) -> Result<bool> {
        if now.len != self.pages.len() as u64 || !self.pages.has_mark() {
            return Ok(false);
        }
        let reads_all = !is_leased && !self.is_unwritten(now);
        for (extent, _) in self.extents().iter().filter(|it| reads_all || !it.0.is_large) {
            let is_known = extent.checksum.get().is_some() || !extent.is_large;
            let matches = || match is_leased {
                true => extent.matches_serially(file),
                false => extent.matches(file),
            };
            if !(is_known && matches()?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn cannot_read(&self, error: crate::runtime::error::Error) -> crate::runtime::error::Error {
        error.within(format!("cannot read the file '{}'", self.path.display()))
    }

    /// Handles a fault at `address`. If it lies in a loaded file, this marks the file as
    /// overwritten, maps zeros from there on, and returns true.
    pub(crate) fn recover(address: usize) -> bool {
        FILES.load().iter().filter_map(Weak::upgrade).any(|file| {
            let (offset, len) =
                (address.wrapping_sub(file.pages.start() as usize), file.pages.len());
            offset < len && {
                file.state.store(OVERWRITTEN, SeqCst);
                file.pages.replace(offset - offset % STEP..len, None).is_ok()
            }
        })
    }
}

/// One tensor of a file that may have been renamed or replaced since it was opened.
pub(crate) struct Reference {
    pub(crate) file: File,
    /// For errors.
    pub(crate) path: PathBuf,
    pub(crate) key: String,
    pub(crate) checksum: u32,
}

/// One tensor of a loaded file.
#[derive(Clone)]
pub(crate) struct MappedTensor {
    file: Arc<MappedFile>,
    extent: usize,
}

impl MappedTensor {
    pub(crate) fn file(&self) -> &Arc<MappedFile> {
        &self.file
    }

    /// Where it starts in the mapping, and its size in bytes.
    pub(crate) fn memory(&self) -> (*mut u8, usize) {
        let bytes = &self.file.extents()[self.extent].0.bytes;
        assert!(bytes.start <= bytes.end && bytes.end <= self.file.pages.len());
        (self.file.pages.start().wrapping_add(bytes.start), bytes.len())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.file.pages.bytes()[self.file.extents()[self.extent].0.bytes.clone()]
    }

    /// What another process needs to map the same bytes, unless they have moved to a copy.
    pub(crate) fn reference(&self) -> Result<Option<Reference>> {
        self.file.ensure_intact_now()?;
        let Some(file) = self.file.file.load_full() else { return Ok(None) };
        let (extent, path) = (&self.file.extents()[self.extent].0, self.file.path.clone());
        let Some(&checksum) = extent.checksum.get() else { return Ok(None) };
        Ok(Some(Reference { file: file.try_clone()?, path, key: extent.key.clone(), checksum }))
    }

    pub(crate) fn ensure_intact(&self) -> Result<()> {
        self.file.ensure_intact()
    }

    /// Verifies a large attribute against its checksum, once. Other tensors are verified at load.
    pub(crate) fn verify(&self) -> Result<()> {
        if !self.file.extents()[self.extent].0.is_large {
            return Ok(());
        }
        self.file.verify(self.extent).or_else(|error| {
            self.file.ensure_intact_now()?;
            Err(self.file.cannot_read(error))
        })
    }

    /// Verifies what loading the whole file would have verified of it.
    pub(crate) fn verify_unless_large(&self) -> Result<()> {
        if self.file.extents()[self.extent].0.is_large {
            Ok(())
        } else {
            self.file.verify(self.extent)
        }
    }

    /// Verifies only an attribute with one value for each row. A table of features is skipped,
    /// because it may be larger than memory and a gather reads little of it.
    pub(crate) fn verify_if_column(&self) -> Result<()> {
        if self.file.extents()[self.extent].0.is_column { self.verify() } else { Ok(()) }
    }
}
