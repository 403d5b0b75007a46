//! Replacing a file in one step: the new one is written beside it, and then renamed over it.
//!
//! The writer holds a lock on its unfinished file, and the kernel drops the lock if the writer is
//! killed. So the next writer in that folder can tell an abandoned file from one that is still
//! being written, and removes it.

mod set;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::{Errno, retry_on_intr};
use tempfile::NamedTempFile;

pub(crate) use set::FileSet;

use crate::runtime::error::{Error, Result, ensure};

const PREFIX: &str = ".graphbolt-";
const SUFFIX: &str = ".unfinished";

pub(crate) fn cannot_save(path: &Path, error: Error) -> Error {
    error.within(format!("cannot save to '{}'", path.display()))
}

/// Replaces the file at `path`. The old file stays until `write` has filled the new one and it is
/// on the disk.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    // Follow symbolic links, as a plain write would.
    let mut path = std::path::absolute(path)?;
    for _ in 0..40 {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.with_file_name("").join(target);
    }
    let (folder, permissions) = (path.parent().unwrap_or(&path), permissions_of(&path)?);
    let file = unfinished_file(folder, PREFIX, 0o666)?;
    fill(file.as_file(), permissions, write)?;
    file.persist(&path).map_err(|failure| failure.error)?;
    sync_folder(folder);
    Ok(())
}

/// The permissions of the file that is to be replaced, if there is one.
fn permissions_of(path: &Path) -> Result<Option<Permissions>> {
    let old = fs::metadata(path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), "it is not a regular file");
    Ok(old.map(|old| old.permissions()))
}

fn fill(
    file: &File,
    permissions: Option<Permissions>,
    write: impl FnOnce(&File) -> Result<()>,
) -> Result<()> {
    permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
    write(file)?;
    Ok(file.sync_all()?)
}

fn sync_folder(folder: &Path) {
    // Some file systems cannot sync a folder, and its files are whole either way.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// A new, locked file in `folder`, made after removing those that killed writers left there.
pub(crate) fn unfinished_file(folder: &Path, prefix: &str, mode: u32) -> Result<NamedTempFile> {
    remove_litter(folder, prefix);
    loop {
        let file = tempfile::Builder::new()
            .prefix(prefix)
            .suffix(SUFFIX)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)?;
        lock(file.as_file());
        // Another writer may have removed it as abandoned just before we locked it.
        if file.path().try_exists()? {
            return Ok(file);
        }
    }
}

fn remove_litter(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(prefix) && name.ends_with(SUFFIX))
            && let Some(_locked) = abandoned(&entry.path())
            && set::finish(&entry.path()).is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Waits for the file's lock. On a file system that has none, no file ever counts as abandoned.
pub(crate) fn lock(file: &File) {
    let _ = retry_on_intr(|| flock(file, FlockOperation::LockExclusive));
}

/// Opens the file if no process holds its lock. No writer can lock it until the result is dropped.
pub(crate) fn abandoned(path: &Path) -> Option<File> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    flock(&file, FlockOperation::NonBlockingLockShared).ok().map(|()| file)
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Lets one thread of one process at a time rearrange a folder.
pub(crate) struct FolderLock(File);

impl FolderLock {
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        let folder = File::open(folder)?;
        // We hold the lock only briefly, but another program, such as flock(1), may hold it for
        // ever. So go on without it after five seconds.
        let began = Instant::now();
        while flock(&folder, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK)
            && began.elapsed() < Duration::from_secs(5)
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self(folder))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough, as a child that was forked meanwhile has the folder open too.
        let _ = flock(&self.0, FlockOperation::Unlock);
    }
}
