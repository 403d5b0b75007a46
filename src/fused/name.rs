//! The ownership of names in shared memory.
//!
//! Beside each name's file `graphbolt.X` is an empty file `graphbolt-owner.X`, which the owning
//! process keeps locked. The kernel drops the lock however that process ends. So every use of a
//! name can first clean up, by removing the files of all names that are no longer locked.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapOption;
use memmap2::{Advice, MmapOptions, MmapRaw};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::runtime::error::{Result, ensure, error};
use crate::runtime::torch;
use crate::storage::atomic::{self, FolderLock};

pub(super) const FOLDER: &str = "/dev/shm";
const GRAPH: &str = "graphbolt.";
const OWNER: &str = "graphbolt-owner.";

/// Releases a name when it is dropped. It does nothing in a forked child, or if the name has since
/// passed to a later copy.
#[derive(Debug)]
pub(super) struct Name {
    key: String,
    copy: u64,
    process: u32,
}

/// For each name that this process owns: the number of the copy that has it, and the lock.
type Owned = HashMap<String, (u64, MmapRaw)>;

/// Turns any text into a file name: its safe characters for people to read, and then a digest to
/// keep different names apart.
fn key_of(name: &str) -> String {
    let harmless = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let shown: String = name.chars().take(64).map(harmless).collect();
    format!("{shown}.{}", &format!("{:x}", Sha256::digest(name))[..32])
}

fn path_of(prefix: &str, key: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("{prefix}{key}"))
}

/// Runs `work` while no other thread or process uses any name.
fn alone<T>(work: impl FnOnce(&mut Owned) -> Result<T>) -> Result<T> {
    static OWNED: ArcSwapOption<(u32, Mutex<Owned>)> = ArcSwapOption::const_empty();

    let (_lock, process) = (FolderLock::new(Path::new(FOLDER))?, torch::process_id());
    let owned = OWNED.load_full().filter(|owned| owned.0 == process).unwrap_or_else(|| {
        let owned = Arc::new((process, Mutex::default()));
        // A forked child owns none of its parent's names. Leak the old table, whose mappings the
        // child did not inherit and must not unmap.
        std::mem::forget(OWNED.swap(Some(Arc::clone(&owned))));
        owned
    });
    work(&mut owned.1.lock().unwrap_or_else(PoisonError::into_inner))
}

fn remove(key: &str) {
    for prefix in [GRAPH, OWNER] {
        let _ = fs::remove_file(path_of(prefix, key));
    }
}

fn remove_abandoned(owned: &Owned) -> Result<()> {
    for entry in fs::read_dir(FOLDER)? {
        let name = entry?.file_name();
        if let Some(key) = name.to_str().and_then(|name| name.strip_prefix(OWNER))
            && !owned.contains_key(key)
            && atomic::abandoned(&path_of(OWNER, key)).is_some()
        {
            remove(key);
        }
    }
    Ok(())
}

fn ensure_free(key: &str, owned: &Owned) -> Result<()> {
    remove_abandoned(owned)?;
    ensure!(
        owned.contains_key(key) || !path_of(OWNER, key).exists(),
        "the name is in use by another process; choose another, or open that graph with \
         load_from_shared_memory"
    );
    Ok(())
}

/// Creates and locks the owner's file. The lock is held through a mapping that forks do not
/// inherit. A descriptor would be inherited, and the name would then last as long as any child.
fn claim(key: &str) -> Result<MmapRaw> {
    let mut options = File::options();
    let file =
        options.read(true).write(true).create_new(true).mode(0o600).open(path_of(OWNER, key))?;
    atomic::lock(&file);
    let lock = MmapOptions::new().len(1).map_raw_read_only(&file)?;
    lock.advise(Advice::DontFork)?;
    Ok(lock)
}

impl Name {
    /// Fails if another process has the name.
    pub(super) fn ensure_free(name: &str) -> Result<()> {
        alone(|owned| ensure_free(&key_of(name), owned))
    }

    /// Gives the name to a finished file in [`FOLDER`].
    pub(super) fn give(name: &str, file: NamedTempFile) -> Result<Self> {
        static COPIES: AtomicU64 = AtomicU64::new(0);

        let (key, copy) = (key_of(name), COPIES.fetch_add(1, Ordering::Relaxed));
        alone(|owned| {
            ensure_free(&key, owned)?;
            let new_lock = (!owned.contains_key(&key)).then(|| claim(&key)).transpose()?;
            file.persist(path_of(GRAPH, &key)).map_err(|failure| failure.error)?;
            owned.extend(new_lock.map(|lock| (key.clone(), (copy, lock))));
            owned.entry(key.clone()).and_modify(|entry| entry.0 = copy);
            Ok(())
        })?;
        Ok(Self { key, copy, process: torch::process_id() })
    }

    /// Opens the file with this name, which must belong to a running process of this user.
    pub(super) fn open(name: &str) -> Result<File> {
        let file = alone(|owned| {
            remove_abandoned(owned)?;
            let file = File::options().read(true).write(true).open(path_of(GRAPH, &key_of(name)));
            file.map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => error!(
                    "no such name; it lasts only as long as the graph that copy_to_shared_memory \
                     returned"
                ),
                _ => cause.into(),
            })
        })?;
        let (owner, user) = (file.metadata()?.uid(), rustix::process::geteuid().as_raw());
        ensure!(owner == user, "it belongs to user {owner}, and this is user {user}");
        Ok(file)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        if self.process != torch::process_id() {
            return;
        }
        let _ = alone(|owned| {
            if owned.get(&self.key).is_some_and(|entry| entry.0 == self.copy) {
                remove(&self.key);
                owned.remove(&self.key);
            }
            Ok(())
        });
    }
}
