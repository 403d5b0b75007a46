//! The services of libtorch that tch does not offer, from `cpp/runtime.cpp`.
#![allow(unsafe_code)]

use std::sync::Arc;

use memmap2::MmapRaw;
use tch::{Kind, Tensor};

use super::error::{Result, ensure};
use super::mapped::file::MappedTensor;
use super::memory::Block;
use super::tensor::code_of_kind;

pub(crate) use ffi::{
    AtTensor, Layout, current_accelerator, draw_from_default_generator, dtype_name, library_file,
    num_threads, process_id,
};

#[cxx::bridge(namespace = "graphbolt")]
mod ffi {
    /// How a tensor lies in memory.
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Layout {
        /// Not sparse or nested. If false, no other field is set.
        dense: bool,
        /// Its values are in ordinary host memory.
        on_cpu: bool,
        /// Or in those of the CUDA GPU `device_index`.
        on_gpu: bool,
        device_index: i32,
        contiguous: bool,
        /// A negation or conjugation is still to be applied to the stored values.
        deferred: bool,
        dtype: i8,
        item_size: usize,
        rank: usize,
        len: usize,
        /// The first dimension's stride, in elements.
        stride: usize,
        /// Where the first element is, and how many bytes of storage there are from there on.
        address: usize,
        readable: usize,
        /// Its storage is too small for it, as after `untyped_storage().resize_(0)`.
        freed: bool,
        /// Counts in-place writes. It is -1 where they can go uncounted: for an inference tensor,
        /// for a parameter, since fused optimisers skip the count, and for what `is_uncounted`.
        version: i64,
        /// It is from `as_uncounted`, or is a view of such a tensor.
        is_uncounted: bool,
        /// Its memory belongs to something else than torch, such as a NumPy array.
        is_borrowed: bool,
    }

    extern "Rust" {
        type Owner;
        type Job<'a>;
        fn run(self: &Job<'_>);
    }

    unsafe extern "C++" {
        include!("graphbolt/cpp/runtime.h");

        #[namespace = "at"]
        #[cxx_name = "Tensor"]
        type AtTensor;

        fn layout_of(tensor: &AtTensor) -> Result<Layout>;
        /// Null unless its memory came through `adopt`. The tensor has an `address`.
        fn owner_of(tensor: &AtTensor) -> *const Owner;
        fn as_uncounted(tensor: &AtTensor) -> Result<UniquePtr<AtTensor>>;
        fn needs_grad(tensor: &AtTensor) -> Result<bool>;
        fn same_device(a: &AtTensor, b: &AtTensor) -> bool;
        fn dtype_name(dtype: i8) -> Result<String>;
        /// # Safety
        /// `bytes` bytes at `data` stay readable and writable for as long as `owner` lives.
        unsafe fn adopt(
            data: *mut u8,
            bytes: usize,
            shape: &[i64],
            dtype: i8,
            owner: Box<Owner>,
        ) -> Result<*mut AtTensor>;

        fn device_name(tensor: &AtTensor) -> String;
        fn empty_beside(like: &AtTensor, len: i64, dtype: i8) -> Result<UniquePtr<AtTensor>>;
        fn range_beside(
            like: &AtTensor,
            start: i64,
            end: i64,
            dtype: i8,
        ) -> Result<UniquePtr<AtTensor>>;
        fn moved_beside(
            tensor: &AtTensor,
            like: &AtTensor,
            non_blocking: bool,
        ) -> Result<UniquePtr<AtTensor>>;
        fn pinned(tensor: &AtTensor) -> Result<UniquePtr<AtTensor>>;
        fn is_pinned(tensor: &AtTensor) -> Result<bool>;
        fn current_stream(like: &AtTensor) -> Result<usize>;
        fn current_accelerator() -> Result<i32>;
        fn storage_bytes(tensor: &AtTensor) -> &[u8];
        fn unregister_when_freed(tensor: &AtTensor, registration: Box<Owner>) -> Result<()>;
        fn is_registered(tensor: &AtTensor) -> Result<bool>;

        #[namespace = "c10"]
        type Event;
        fn new_stream(like: &AtTensor) -> Result<i64>;
        fn set_stream(like: &AtTensor, id: i64) -> Result<()>;
        fn record_event(like: &AtTensor) -> Result<UniquePtr<Event>>;
        fn wait_for_event(event: &Event, like: &AtTensor) -> Result<()>;
        fn record_stream(tensor: &AtTensor) -> Result<()>;

        /// The path of one of torch's libraries, or an empty one.
        fn library_file() -> String;

        type WeakStorageImpl;
        fn weak_storage(tensor: &AtTensor) -> Result<UniquePtr<WeakStorageImpl>>;
        fn is_alive(storage: &WeakStorageImpl) -> bool;
        fn is_same(a: &WeakStorageImpl, b: &WeakStorageImpl) -> bool;

        /// Without a system call, which a small batch would notice.
        fn process_id() -> u32;
        /// How many threads torch would give a loop that starts here.
        fn num_threads() -> usize;
        fn run_on_pool(workers: usize, job: &Job<'_>);

        fn draw_from_default_generator() -> u64;
    }
}

/// Keeps a tensor's memory alive until torch drops its storage.
enum Owner {
    Memory(#[expect(dead_code, reason = "held for its drop")] Box<dyn Send>),
    File(MappedTensor),
}

/// Names a tensor's storage without keeping its memory, and is never equal to a later one.
pub(crate) struct WeakStorage(cxx::UniquePtr<ffi::WeakStorageImpl>);

// SAFETY: it is a pointer whose only state is an atomic reference count.
unsafe impl Send for WeakStorage {}
// SAFETY: as for `Send`.
unsafe impl Sync for WeakStorage {}

impl WeakStorage {
    pub(crate) fn of(tensor: &Tensor) -> Result<Self> {
        Ok(Self(ffi::weak_storage(as_native(tensor))?))
    }

    pub(crate) fn is_alive(&self) -> bool {
        ffi::is_alive(&self.0)
    }
}

impl PartialEq for WeakStorage {
    fn eq(&self, other: &Self) -> bool {
        ffi::is_same(&self.0, &other.0)
    }
}

struct Job<'a>(&'a (dyn Fn() + Sync));

impl Job<'_> {
    fn run(&self) {
        self.0();
    }
}

/// Calls `job` once on each of up to `workers` threads of torch's pool. It must not panic.
pub(crate) fn run_on_pool(workers: usize, job: &(dyn Fn() + Sync)) {
    ffi::run_on_pool(workers, &Job(job));
}

pub(crate) fn as_native(tensor: &Tensor) -> &AtTensor {
    // SAFETY: a tch tensor is a pointer to an `at::Tensor` that it owns.
    unsafe { &*tensor.as_ptr().cast() }
}

/// A new handle on the same tensor.
pub(crate) fn from_native(tensor: &AtTensor) -> Tensor {
    // SAFETY: the pointer is to a live `at::Tensor`, which tch only copies.
    unsafe { Tensor::clone_from_ptr(std::ptr::from_ref(tensor).cast_mut().cast()) }
}

/// Fails for a tensor in a file that has been overwritten. Everything that reads one asks this
/// first.
pub(crate) fn layout_of(tensor: &Tensor) -> Result<Layout> {
    let layout = ffi::layout_of(as_native(tensor))?;
    mapped_from(tensor, &layout).map_or(Ok(()), MappedTensor::ensure_intact)?;
    Ok(layout)
}

/// The saved tensor that this is, or is a view of.
pub(crate) fn mapped_from<'a>(tensor: &'a Tensor, layout: &Layout) -> Option<&'a MappedTensor> {
    if !layout.on_cpu || layout.address == 0 {
        return None;
    }
    // SAFETY: the tensor's storage keeps its owner alive.
    match unsafe { ffi::owner_of(as_native(tensor)).as_ref() }? {
        Owner::File(mapped) => Some(mapped),
        Owner::Memory(_) => None,
    }
}

/// Compares a saved tensor with its checksum, unless that has been done. Others always pass.
pub(crate) fn verify(tensor: &Tensor) -> Result<()> {
    mapped_from(tensor, &layout_of(tensor)?).map_or(Ok(()), MappedTensor::verify)
}

/// Knows devices, such as meta, that tch does not.
pub(crate) fn same_device(a: &Tensor, b: &Tensor) -> bool {
    ffi::same_device(as_native(a), as_native(b))
}

pub(crate) fn device_name(tensor: &Tensor) -> String {
    ffi::device_name(as_native(tensor))
}

/// A vector of arbitrary values on the device of `like`, from torch's allocator.
pub(crate) fn empty_of_dtype(like: &Tensor, len: usize, dtype: i8) -> Result<Tensor> {
    ensure!(len < 1 << 56, Memory, "the result is too large to allocate on any machine");
    Ok(from_native(&*ffi::empty_beside(as_native(like), len as i64, dtype)?))
}

pub(crate) fn empty_beside(like: &Tensor, len: usize, kind: Kind) -> Result<Tensor> {
    empty_of_dtype(like, len, code_of_kind(kind))
}

pub(crate) fn range_beside(
    like: &Tensor,
    range: std::ops::Range<usize>,
    kind: Kind,
) -> Result<Tensor> {
    let (start, end) = (range.start as i64, range.end as i64);
    Ok(from_native(&*ffi::range_beside(as_native(like), start, end, code_of_kind(kind))?))
}

/// The tensor on the device of `like`: itself, if it is there.
pub(crate) fn moved_beside(tensor: &Tensor, like: &Tensor, non_blocking: bool) -> Result<Tensor> {
    if !same_device(tensor, like) {
        verify(tensor)?;
    }
    Ok(from_native(&*ffi::moved_beside(as_native(tensor), as_native(like), non_blocking)?))
}

/// The same memory, marked as open to writes that torch does not count, such as NumPy's.
pub(crate) fn as_uncounted(tensor: &Tensor) -> Result<Tensor> {
    let layout = crate::runtime::tensor::dense_layout("tensor", tensor)?;
    ensure!(layout.on_cpu && !layout.deferred, "tensor must be an ordinary one on the CPU");
    Ok(from_native(&*ffi::as_uncounted(as_native(tensor))?))
}

/// The tensor in pinned memory: itself, if it is there.
pub(crate) fn pinned(tensor: &Tensor) -> Result<Tensor> {
    verify(tensor)?;
    Ok(from_native(&*ffi::pinned(as_native(tensor))?))
}

/// Whether it is on the CPU, and any GPU can read it there.
pub(crate) fn is_reachable(tensor: &Tensor) -> Result<bool> {
    let layout = layout_of(tensor)?;
    Ok(layout.on_cpu
        && (layout.len == 0 || is_registered(tensor)? || ffi::is_pinned(as_native(tensor))?))
}

/// Whether this process has given it to [`unregister_when_freed`]. That asks no driver.
pub(crate) fn is_registered(tensor: &Tensor) -> Result<bool> {
    Ok(layout_of(tensor)?.address != 0 && ffi::is_registered(as_native(tensor))?)
}

/// The address and the size of all the memory that a tensor on the CPU is a view of.
pub(crate) fn storage_span(tensor: &Tensor) -> (usize, usize) {
    let bytes = ffi::storage_bytes(as_native(tensor));
    (bytes.as_ptr() as usize, bytes.len())
}

/// Drops `registration` just before the tensor's memory is freed.
pub(crate) fn unregister_when_freed(tensor: &Tensor, registration: Box<dyn Send>) -> Result<()> {
    Ok(ffi::unregister_when_freed(as_native(tensor), Box::new(Owner::Memory(registration)))?)
}

/// The driver's handle on torch's current stream for the device of `like`.
pub(crate) fn current_stream(like: &Tensor) -> Result<usize> {
    Ok(ffi::current_stream(as_native(like))?)
}

/// Torch's own number for another stream on the device of `like`.
pub(crate) fn new_stream(like: &Tensor) -> Result<i64> {
    Ok(ffi::new_stream(as_native(like))?)
}

/// Makes that device and its stream `id` the current ones of this thread.
pub(crate) fn set_stream(like: &Tensor, id: i64) -> Result<()> {
    Ok(ffi::set_stream(as_native(like), id)?)
}

/// A point in the work of a stream.
pub(crate) struct Event(cxx::UniquePtr<ffi::Event>);

// SAFETY: an event is recorded once, when it is made, and any thread may wait for it or free it.
unsafe impl Send for Event {}
// SAFETY: as for `Send`.
unsafe impl Sync for Event {}

impl Event {
    /// The end of what has been queued on the current stream of the device of `like`.
    pub(crate) fn record(like: &Tensor) -> Result<Self> {
        Ok(Self(ffi::record_event(as_native(like))?))
    }

    /// Puts that device's current stream behind the event. The host does not wait.
    pub(crate) fn wait(&self, like: &Tensor) -> Result<()> {
        Ok(ffi::wait_for_event(&self.0, as_native(like))?)
    }
}

/// Tells torch that the current stream uses a tensor that another made, so that its memory is not
/// reused too early. It does nothing for one on the CPU.
pub(crate) fn record_stream(tensor: &Tensor) -> Result<()> {
    Ok(ffi::record_stream(as_native(tensor))?)
}

/// Whether autograd would record an op on this tensor.
pub(crate) fn needs_grad(tensor: &Tensor) -> Result<bool> {
    Ok(ffi::needs_grad(as_native(tensor))?)
}

/// A tensor that owns the first `bytes` bytes of `block`, with no copy.
pub(crate) fn adopt_block(block: Block, bytes: usize, shape: &[i64], dtype: i8) -> Result<Tensor> {
    let mut block = Box::new(block);
    let data = block.bytes_mut()[..bytes].as_mut_ptr();
    // SAFETY: the range was just checked, and a block's memory does not move with it.
    unsafe { adopt(data, bytes, shape, dtype, Owner::Memory(block)) }
}

/// A tensor on the mapping of a saved file, which it keeps alive.
pub(crate) fn adopt_saved(tensor: MappedTensor, shape: &[i64], dtype: i8) -> Result<Tensor> {
    let (data, bytes) = tensor.memory();
    // SAFETY: that memory is writable, and stays mapped for as long as `tensor` lives.
    unsafe { adopt(data, bytes, shape, dtype, Owner::File(tensor)) }
}

/// A tensor on part of a writable mapping, which it keeps alive.
pub(crate) fn adopt_mapped(
    mapping: &Arc<MmapRaw>,
    offset: usize,
    bytes: usize,
    shape: &[i64],
    dtype: i8,
) -> Result<Tensor> {
    ensure!(
        offset.checked_add(bytes).is_some_and(|end| end <= mapping.len()),
        "a tensor of {bytes} bytes at {offset} does not fit in {} bytes",
        mapping.len()
    );
    let data = mapping.as_mut_ptr().wrapping_add(offset);
    // SAFETY: the range was just checked to lie in the mapping.
    unsafe { adopt(data, bytes, shape, dtype, Owner::Memory(Box::new(Arc::clone(mapping)))) }
}

/// # Safety
/// As for [`ffi::adopt`].
unsafe fn adopt(
    data: *mut u8,
    bytes: usize,
    shape: &[i64],
    dtype: i8,
    owner: Owner,
) -> Result<Tensor> {
    // SAFETY: the caller vouches for the memory. C++ returns the tensor from `new`, as tch expects.
    unsafe {
        let tensor = ffi::adopt(data, bytes, shape, dtype, Box::new(owner))?;
        Ok(Tensor::from_ptr(tensor.cast()))
    }
}
