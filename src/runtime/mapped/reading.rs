//! Keeps a call from returning what it read from a file that was overwritten meanwhile.

use std::cell::RefCell;
use std::sync::Arc;

use super::file::{MappedFile, MappedTensor};
use crate::runtime::error::Result;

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
        let is_ours = |file: &Arc<MappedFile>| Arc::ptr_eq(file, &self.0);
        // Only the last `Reading` of a file checks it. If the check fails, the file stays in the
        // list, where `ensure_reads_were_sound` finds it.
        let is_last = FILES.with_borrow(|files| files.iter().filter(|it| is_ours(it)).count() == 1);
        if !is_last || self.0.ensure_intact_now().is_ok() {
            FILES.with_borrow_mut(|files| {
                files.iter().rposition(is_ours).map(|at| files.remove(at))
            });
        }
    }
}

/// Fails if a file that this thread has read was overwritten. Call it before returning a result.
pub(crate) fn ensure_reads_were_sound() -> Result<()> {
    if FILES.with_borrow(Vec::is_empty) {
        return Ok(());
    }
    let files = FILES.take();
    files.chunk_by(Arc::ptr_eq).try_for_each(|same| same[0].ensure_intact_now())?;
    FILES.set(files);
    Ok(())
}
