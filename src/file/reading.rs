//! Keeps a call from returning what it read from a file that was overwritten meanwhile.

use std::cell::RefCell;
use std::sync::Arc;

use super::mapped::{MappedFile, MappedTensor};
use crate::Result;

thread_local! {
    /// The files that this thread is reading, and those that were overwritten while it read them.
    static FILES: RefCell<Vec<Arc<MappedFile>>> = const { RefCell::new(Vec::new()) };
}

/// Held while a saved tensor is in use as a slice.
pub(crate) struct Reading(Arc<MappedFile>);

impl Reading {
    pub(crate) fn begin(tensor: &MappedTensor) -> Result<Self> {
        tensor.verify_if_column()?;
        FILES.with_borrow_mut(|files| files.push(Arc::clone(tensor.file())));
        Ok(Self(Arc::clone(tensor.file())))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        if self.0.ensure_intact().is_ok() {
            FILES.with_borrow_mut(|files| {
                let at = files.iter().rposition(|file| Arc::ptr_eq(file, &self.0));
                at.map(|at| files.swap_remove(at))
            });
        }
    }
}

/// Asked before a result is handed out.
pub(crate) fn ensure_reads_were_sound() -> Result<()> {
    if FILES.with_borrow(Vec::is_empty) {
        return Ok(());
    }
    let files = FILES.take();
    files.iter().try_for_each(|file| file.ensure_intact())?;
    FILES.set(files);
    Ok(())
}
