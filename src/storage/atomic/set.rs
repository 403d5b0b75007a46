//! Replacing several files of a folder in one step, and leaving its other files alone.
//!
//! One rename changes one name, so for a moment all the names go through one symbolic link:
//!
//! 1. The new files are written to `new/` in a hidden staging folder.
//! 2. The old ones get hard links in `old/`, and the symbolic link `current` points there.
//! 3. Each name becomes a symbolic link to its file in `current/`, which changes nothing for a
//!    reader.
//! 4. `current` is pointed at `new/`. This is the one step.
//! 5. Each file in `current/` is renamed over its link, and a link to no file is removed.
//!
//! Step 5 is safe after any of the others, so the next writer runs it to tidy up after a killed
//! one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{FolderLock, PREFIX, fill, is_ours, permissions_of, sync_folder, unfinished_file};
use crate::runtime::error::Result;

/// New files for a folder, which are deleted unless they are published.
pub(crate) struct FileSet {
    /// An empty file whose lock says that the staging folder of the same name is in use.
    marker: NamedTempFile,
    /// Where each file is to go. In the staging folder it is named by its position here.
    paths: Vec<PathBuf>,
}

fn staging_folder(marker: &Path) -> PathBuf {
    marker.with_extension("files")
}

impl FileSet {
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        let marker = unfinished_file(&std::path::absolute(folder)?, PREFIX, 0o666)?;
        let set = Self { marker, paths: Vec::new() };
        fs::create_dir(staging_folder(set.marker.path()))?;
        fs::create_dir(set.staged("new"))?;
        Ok(set)
    }

    fn staged(&self, name: impl AsRef<Path>) -> PathBuf {
        staging_folder(self.marker.path()).join(name)
    }

    /// Writes the file that is to be at `path`, which is in the folder.
    pub(crate) fn add(
        &mut self,
        path: &Path,
        write: impl FnOnce(&File) -> Result<()>,
    ) -> Result<()> {
        let file = File::create_new(self.staged(format!("new/{}", self.paths.len())))?;
        self.paths.push(path.to_owned());
        fill(&file, permissions_of(path)?, write)
    }

    /// Puts the new files in place, and removes those of the other files that are `outdated`.
    pub(crate) fn publish(mut self, outdated: impl Fn(&Path) -> bool) -> Result<()> {
        let folder = self.marker.path().with_file_name("");
        let (_lock, added) = (FolderLock::new(&folder)?, self.paths.len());
        let names: std::collections::HashSet<_> =
            self.paths.iter().filter_map(|path| Some(path.file_name()?.to_owned())).collect();
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if !names.contains(&entry.file_name()) && outdated(&entry.path()) {
                self.paths.push(entry.path());
            }
        }
        if self.link_old_files().is_err() {
            // The file system has no links, as in a mounted bucket, so the files go one by one.
            for (at, path) in self.paths.iter().enumerate() {
                match at < added {
                    true => fs::rename(self.staged(format!("new/{at}")), path)?,
                    false => fs::remove_file(path)?,
                }
            }
            return Ok(());
        }
        let staging = staging_folder(self.marker.path());
        ["new", "old", ""].iter().for_each(|name| sync_folder(&staging.join(name)));
        let current = Path::new(staging.file_name().unwrap_or_default()).join("current");
        for (at, path) in self.paths.iter().enumerate() {
            self.point(path, &current.join(at.to_string()))?;
        }
        sync_folder(&folder);
        self.point(&self.staged("current"), Path::new("new"))?;
        sync_folder(&staging);
        Ok(replace_links(&staging)?)
    }

    fn link_old_files(&self) -> io::Result<()> {
        fs::create_dir(self.staged("old"))?;
        for (at, path) in self.paths.iter().enumerate() {
            let kept = self.staged(format!("old/{at}"));
            match fs::canonicalize(path) {
                Ok(target) if path.is_symlink() => symlink(target, kept)?,
                Ok(_) => fs::hard_link(path, kept)?,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        symlink("old", self.staged("current"))
    }

    /// Makes `path` a symbolic link to `target`, in one step.
    fn point(&self, path: &Path, target: &Path) -> io::Result<()> {
        symlink(target, self.staged("link"))?;
        fs::rename(self.staged("link"), path)
    }
}

impl Drop for FileSet {
    fn drop(&mut self) {
        let staging = staging_folder(self.marker.path());
        // If this fails, the marker stays, so that the next writer tries again.
        let is_tidy = !staging.exists() || remove(&staging).is_ok();
        self.marker.disable_cleanup(!is_tidy);
    }
}

/// Tidies up after the killed writer of `marker`, if it was writing a set.
pub(super) fn finish(marker: &Path) -> Result<()> {
    let staging = staging_folder(marker);
    match fs::symlink_metadata(&staging) {
        // Only tidy our own user's folder, because another user's links could lead anywhere.
        Ok(found) if found.is_dir() && is_ours(&found) => remove(&staging),
        Ok(_) => Err(io::Error::from(ErrorKind::PermissionDenied).into()),
        Err(_) => Ok(()),
    }
}

fn remove(staging: &Path) -> Result<()> {
    let _lock = FolderLock::new(&staging.with_file_name(""))?;
    replace_links(staging)?;
    Ok(fs::remove_dir_all(staging)?)
}

/// Step 5: replaces each link into the staging folder with the file that it points to.
fn replace_links(staging: &Path) -> io::Result<()> {
    let (folder, name) = (staging.with_file_name(""), staging.file_name().unwrap_or_default());
    for entry in fs::read_dir(&folder)? {
        let link = entry?.path();
        if let Some(target) = fs::read_link(&link).ok().filter(|target| target.starts_with(name)) {
            match fs::rename(folder.join(target), &link) {
                Err(error) if error.kind() == ErrorKind::NotFound => fs::remove_file(&link)?,
                moved => moved?,
            }
        }
    }
    sync_folder(&folder);
    Ok(())
}
