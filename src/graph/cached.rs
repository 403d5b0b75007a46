//! An index that is built on first use, and again after a write to a tensor that it comes from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tch::Tensor;

use crate::{Result, torch};

/// For each source: where it lies, its length, and torch's count of in-place writes to it.
type Stamp = Vec<(usize, usize, i64)>;

pub(super) struct Cached<T> {
    value: ArcSwapOption<(Stamp, Arc<T>)>,
    /// The process in which a thread is building, or 0. Unlike a mutex, a forked child can take
    /// this over from a thread that it did not inherit.
    builder: AtomicU32,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { value: ArcSwapOption::empty(), builder: AtomicU32::new(0) }
    }
}

impl<T> std::fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.value.load().is_some() { "built" } else { "not built" })
    }
}

struct Building<'a>(&'a AtomicU32);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

impl<T> Cached<T> {
    pub(super) fn get(
        &self,
        sources: &[&Tensor],
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let stamp = |tensor: &&Tensor| {
            torch::layout_of(tensor).map(|now| (now.address, now.len, now.version))
        };
        let stamp: Stamp = sources.iter().map(stamp).collect::<Result<_>>()?;
        let current = || {
            let value = self.value.load();
            value.as_ref().filter(|value| value.0 == stamp).map(|value| Arc::clone(&value.1))
        };
        if let Some(value) = current() {
            return Ok(value);
        }

        let process = std::process::id();
        while self.builder.swap(process, Ordering::Acquire) == process {
            std::thread::sleep(Duration::from_millis(1));
        }
        let _building = Building(&self.builder);
        if let Some(value) = current() {
            return Ok(value);
        }
        self.value.store(None);
        let value = Arc::new(build()?);
        self.value.store(Some(Arc::new((stamp, Arc::clone(&value)))));
        Ok(value)
    }
}
