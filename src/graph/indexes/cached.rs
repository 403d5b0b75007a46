//! An index that is built on first use, and again after a write to a tensor that it comes from.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use foldhash::quality::FixedState;
use tch::Tensor;

use crate::cuda::{self, Gpu};
use crate::runtime::error::Result;
use crate::runtime::parallel;
use crate::runtime::tensor::{Array, Shared};
use crate::runtime::torch::{self, Layout};

/// For each source: how it lies in memory, and torch's count of in-place writes to it.
type Stamp = Vec<Layout>;
type Value = Arc<dyn Any + Send + Sync>;

fn stamp(sources: &[&Tensor]) -> Result<Stamp> {
    sources.iter().map(|tensor| torch::layout_of(tensor)).collect()
}

/// Where torch may not count the writes to a tensor, a checksum of its values stands for the count.
fn stamp_by_value(tensor: &Tensor) -> Result<Layout> {
    let layout = torch::layout_of(tensor)?;
    // Any other shape is refused by name when the index is built.
    Ok(if layout.version < 0 && layout.rank == 1 {
        Layout { version: checksum(tensor)? as i64, ..layout }
    } else {
        layout
    })
}

/// As [`stamp`], by value for the sources that are shared with NumPy.
fn full_stamp(sources: &[&Tensor]) -> Result<Stamp> {
    let each = sources.iter().map(|tensor| match torch::layout_of(tensor)? {
        layout if layout.is_uncounted => stamp_by_value(tensor),
        layout => Ok(layout),
    });
    each.collect()
}

/// Builds an index, unless a source comes from a file that is damaged, or is overwritten meanwhile.
fn verified<T>(sources: &[&Tensor], build: impl FnOnce() -> Result<T>) -> Result<T> {
    sources.iter().copied().try_for_each(torch::verify)?;
    let built = build();
    stamp(sources).and(built)
}

fn checksum(values: &Tensor) -> Result<u64> {
    if cuda::is_cuda(values) {
        let sum =
            Gpu::run_valid(("weights", values), &[], |gpu| cuda::select::checksum(gpu, values));
        return Ok(sum? as u64);
    }
    let (values, hasher) = (Array::strided("weights", values)?, FixedState::default());
    let sum = AtomicU64::new(0);
    parallel::for_each(values.bytes().chunks(1 << 20).enumerate(), |piece| {
        sum.fetch_add(hasher.hash_one(piece), Ordering::Relaxed);
        Ok(())
    })?;
    Ok(sum.into_inner())
}

#[derive(Debug, Default)]
pub(crate) struct Cached {
    /// The index, how its sources stood, and those of them that it holds.
    value: ArcSwapOption<(Stamp, Value, Vec<Shared>)>,
    /// An index from a file, which the next call takes in place of building one.
    offered: ArcSwapOption<Value>,
    /// The process in which a thread is building, or 0. Unlike a mutex, a forked child can take
    /// this over from a thread that it did not inherit.
    builder: AtomicU32,
}

struct Building<'a>(&'a AtomicU32);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

impl Cached {
    pub(crate) fn get<T: Any + Send + Sync>(
        &self,
        sources: &[&Tensor],
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.get_for(full_stamp(sources)?, &[], || verified(sources, build))
    }

    /// For an index that also comes from other indexes' tensors, which are `held`. A stamp knows a
    /// tensor by its address, and holding one keeps that from being reused.
    pub(crate) fn get_holding<T: Any + Send + Sync>(
        &self,
        sources: &[&Tensor],
        held: &[&Shared],
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let all = Vec::from_iter(sources.iter().copied().chain(held.iter().map(|it| &***it)));
        self.get_for(full_stamp(&all)?, held, || verified(&all, build))
    }

    /// The index as it was last built, which a write may have outdated.
    pub(super) fn peek<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        Arc::clone(&self.value.load().as_ref()?.1).downcast().ok()
    }

    /// Makes `index` the one that `get` finds when it asks this cache.
    pub(super) fn fill<T: Any + Send + Sync>(
        &self,
        index: T,
        get: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.offered.store(Some(Arc::new(Arc::new(index))));
        let result = get();
        self.offered.store(None);
        result
    }

    pub(crate) fn is_built(&self) -> bool {
        self.value.load().is_some()
    }

    /// For a check that kernels do not rely on, so that it need not follow a write through NumPy.
    pub(crate) fn check_once(
        &self,
        sources: &[&Tensor],
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.get_for(stamp(sources)?, &[], || verified(sources, check)).map(drop)
    }

    /// For an index that also comes from `weights`. If torch may not count the writes to
    /// them, every call has to read them all to see whether they changed.
    pub(crate) fn get_weighted<T: Any + Send + Sync>(
        &self,
        sources: &[&Tensor],
        weights: &Tensor,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut stamp = full_stamp(sources)?;
        stamp.push(stamp_by_value(weights)?);
        self.get_for(stamp, &[], || verified(&[sources, &[weights]].concat(), build))
    }

    fn get_for<T: Any + Send + Sync>(
        &self,
        stamp: Stamp,
        held: &[&Shared],
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let current = || {
            let value = self.value.load();
            Arc::clone(&value.as_ref().filter(|value| value.0 == stamp)?.1).downcast().ok()
        };
        if let Some(value) = current() {
            return Ok(value);
        }

        let process = torch::process_id();
        while self.builder.swap(process, Ordering::Acquire) == process {
            if parallel::is_in_signal_handler() {
                return build().map(Arc::new); // The builder may be the call that it has paused.
            }
            parallel::check_interrupt()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let _building = Building(&self.builder);
        if let Some(value) = current() {
            return Ok(value);
        }
        self.value.store(None);
        let offered = self.offered.swap(None).and_then(|it| Arc::clone(&*it).downcast().ok());
        let value = offered.map_or_else(|| build().map(Arc::new), Ok)?;
        let held = held.iter().map(|&it| it.clone()).collect();
        self.value.store(Some(Arc::new((stamp, value.clone(), held))));
        Ok(value)
    }
}

/// A [`Cached`] for each attribute, so that the index of one does not evict that of another.
#[derive(Debug, Default)]
pub(crate) struct CachedByName(ArcSwap<Vec<(String, Arc<Cached>)>>);

impl CachedByName {
    /// The entry of an attribute that exists. Entries are never removed.
    pub(crate) fn of(&self, name: &str) -> Arc<Cached> {
        loop {
            let entries = self.0.load();
            if let Some((_, cached)) = entries.iter().find(|entry| entry.0 == name) {
                return Arc::clone(cached);
            }
            // If another thread adds an entry first, this does nothing, and the loop looks again.
            let more = [&entries[..], &[(name.to_owned(), Arc::default())]].concat();
            self.0.compare_and_swap(&entries, Arc::new(more));
        }
    }
}
