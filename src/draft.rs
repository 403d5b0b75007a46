//! Replacing a file in one step: the new one is written beside it, and then renamed over it.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::ensure;
use crate::{Error, Result};

/// A whole file on the disk, which is deleted unless it is published.
pub(crate) struct Draft {
    file: tempfile::TempPath,
    path: PathBuf,
}

pub(crate) fn cannot_save(path: &Path, error: Error) -> Error {
    error.within(format!("cannot save to '{}'", path.display()))
}

impl Draft {
    pub(crate) fn new(
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Self> {
        // Through a link to its target, as a plain write would go.
        let mut path = std::path::absolute(path)?;
        for _ in 0..40 {
            let Ok(target) = fs::read_link(&path) else { break };
            path = path.with_file_name("").join(target);
        }
        let old = fs::metadata(&path).ok();
        ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), "it is not a regular file");
        let file = tempfile::Builder::new()
            .prefix(".graphbolt-")
            .suffix(".unfinished")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions())?;
        }
        let mut out = BufWriter::with_capacity(1 << 20, file.as_file());
        write(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        Ok(Self { file: file.into_temp_path(), path })
    }

    pub(crate) fn publish(self) -> Result<()> {
        let Self { file, path } = self;
        file.persist(&path).map_err(|error| cannot_save(&path, error.error.into()))?;
        // Some file systems cannot sync a folder, and the file is whole either way.
        let _ = File::open(path.parent().unwrap_or(&path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
