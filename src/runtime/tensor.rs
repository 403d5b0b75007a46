//! The one place where a tensor becomes a checked slice, and a buffer becomes a tensor.
//!
//! Torch cannot stop another thread or process from writing to a tensor while we read it. The
//! kernels therefore treat every value they load as untrusted, and index with bounds checks. Such a
//! write can change the sample or fail the call, but cannot corrupt memory. As with torch's own
//! ops, a storage must not be reallocated while it is read, which `resize_` and `share_memory_` do.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;
use tch::{Kind, Tensor};

use super::error::{Error, Result, ensure, error};
use super::id::{Id, Ids};
use super::mapped::readahead;
use super::mapped::reading::{Reading, ensure_reads_were_sound};
use super::memory::{self, Buffer};
use super::torch::{self, Layout};

/// Torch's dtype codes, which are part of its file format and so never change.
const KINDS: [(i8, Kind); 13] = [
    (0, Kind::Uint8),
    (1, Kind::Int8),
    (2, Kind::Int16),
    (3, Kind::Int),
    (4, Kind::Int64),
    (5, Kind::Half),
    (6, Kind::Float),
    (7, Kind::Double),
    (8, Kind::ComplexHalf),
    (9, Kind::ComplexFloat),
    (10, Kind::ComplexDouble),
    (11, Kind::Bool),
    (15, Kind::BFloat16),
];

pub(crate) fn kind_of_code(code: i64) -> Option<Kind> {
    KINDS.iter().find(|entry| i64::from(entry.0) == code).map(|entry| entry.1)
}

pub(crate) fn is_floating(kind: Kind) -> bool {
    matches!(kind, Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double)
}

pub(crate) fn code_of_kind(kind: Kind) -> i8 {
    KINDS.iter().find(|entry| entry.1 == kind).map_or(-1, |entry| entry.0)
}

/// A tensor handle that clones without copying and can be shared between threads.
#[derive(Debug)]
pub(crate) struct Shared(Tensor);

// SAFETY: torch allows concurrent const calls on one tensor, and counts references atomically.
unsafe impl Sync for Shared {}

impl Shared {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        Self(tensor.shallow_clone())
    }
}

impl From<Tensor> for Shared {
    fn from(tensor: Tensor) -> Self {
        Self(tensor)
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        Self::of(self)
    }
}

impl Deref for Shared {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

/// A named argument's length and dtype, on whatever device.
#[derive(Clone, Copy)]
pub(crate) struct ArgumentInfo<'a> {
    name: &'a str,
    layout: Layout,
}

impl<'a> ArgumentInfo<'a> {
    /// A 1-D tensor on the CPU or a GPU.
    pub(crate) fn vector(name: &'a str, tensor: &Tensor) -> Result<Self> {
        let layout = dense_layout(name, tensor)?;
        let layout = if layout.on_gpu { layout } else { host_layout(name, tensor)? };
        Ok(Self { name, layout: ensure_vector(name, tensor, layout)? })
    }

    /// A 1-D tensor of int32 or int64. An empty one may have any dtype, since `tensor([])` is
    /// float.
    pub(crate) fn ids(name: &'a str, tensor: &Tensor) -> Result<Self> {
        let ids = Self::vector(name, tensor)?;
        let is_id = matches!(ids.kind(), Some(Kind::Int | Kind::Int64));
        if is_id || ids.len() == 0 { Ok(ids) } else { Err(ids.wrong_dtype("int32 or int64")) }
    }

    /// Fails unless it is empty or has the dtype `kind`, which is that of the call's other ids.
    pub(crate) fn ensure_width(&self, kind: Kind) -> Result<()> {
        if self.kind() == Some(kind) || self.len() == 0 {
            return Ok(());
        }
        let name = if kind == Kind::Int { i32::NAME } else { i64::NAME };
        Err(self.wrong_dtype(&format!("{name} like the other ids")))
    }

    pub(crate) fn len(&self) -> usize {
        self.layout.len
    }

    /// `None` for the dtypes that only pass through the library, such as uint16 and float8.
    pub(crate) fn kind(&self) -> Option<Kind> {
        kind_of_code(self.layout.dtype.into())
    }

    /// The width of ids: int32 if that is the dtype, and else int64.
    pub(crate) fn id_kind(&self) -> Kind {
        if self.kind() == Some(Kind::Int) { Kind::Int } else { Kind::Int64 }
    }

    pub(crate) fn item_size(&self) -> usize {
        self.layout.item_size
    }

    /// Torch's code for the dtype.
    pub(crate) fn dtype(&self) -> i8 {
        self.layout.dtype
    }

    pub(crate) fn dtype_name(&self) -> String {
        torch::dtype_name(self.layout.dtype).unwrap_or_else(|_| "an unknown dtype".to_owned())
    }

    pub(crate) fn wrong_dtype(&self, allowed: &str) -> Error {
        error!("{} must be {allowed}, not {}", self.name, self.dtype_name())
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(
            self.kind(),
            Some(Kind::Uint8 | Kind::Int8 | Kind::Int16 | Kind::Int | Kind::Int64)
        )
    }

    pub(crate) fn is_floating(&self) -> bool {
        self.kind().is_some_and(is_floating)
    }

    /// Fails unless there is one element for each of `count` things.
    pub(crate) fn ensure_len(&self, count: usize, things: &str) -> Result<()> {
        let (name, len) = (self.name, self.len());
        ensure!(len == count, "{name} has {len} elements, but there are {count} {things}");
        Ok(())
    }
}

/// A named argument whose values can be read as slices.
pub(crate) struct Array<'a> {
    info: ArgumentInfo<'a>,
    /// A copy that is read instead, if the argument cannot be read in place.
    copy: Option<Tensor>,
    /// Present if the values lie in a saved file.
    _reading: Option<Reading>,
    argument: PhantomData<&'a Tensor>,
}

impl<'a> Deref for Array<'a> {
    type Target = ArgumentInfo<'a>;

    fn deref(&self) -> &ArgumentInfo<'a> {
        &self.info
    }
}

impl<'a> Array<'a> {
    /// A tensor of any rank, copied unless it is contiguous.
    pub(crate) fn new(name: &'a str, tensor: &'a Tensor) -> Result<Self> {
        let layout = host_layout(name, tensor)?;
        Self::with_layout(name, tensor, layout, layout.contiguous)
    }

    /// A 1-D tensor, copied unless it is contiguous.
    pub(crate) fn vector(name: &'a str, tensor: &'a Tensor) -> Result<Self> {
        let layout = vector_layout(name, tensor)?;
        Self::with_layout(name, tensor, layout, layout.contiguous)
    }

    /// A 1-D tensor of any stride, to be read as a `Column`.
    pub(crate) fn strided(name: &'a str, tensor: &'a Tensor) -> Result<Self> {
        Self::with_layout(name, tensor, vector_layout(name, tensor)?, true)
    }

    fn with_layout(name: &'a str, tensor: &Tensor, layout: Layout, usable: bool) -> Result<Self> {
        let info = ArgumentInfo { name, layout };
        let _reading = torch::mapped_from(tensor, &layout).map(Reading::begin).transpose()?;
        let mut array = Self { info, copy: None, _reading, argument: PhantomData };
        if !usable || layout.deferred || !layout.address.is_multiple_of(layout.item_size) {
            memory::ensure_available(layout.len.saturating_mul(layout.item_size))?;
            let source = tensor.f_detach()?.f_resolve_conj()?.f_resolve_neg()?;
            let copy = match layout.contiguous {
                true => Tensor::f_stack(&[source], 0)?.f_squeeze_dim(0)?, // An aligned copy.
                false => source.f_contiguous()?,
            };
            array.info.layout = torch::layout_of(&copy)?;
            array.copy = Some(copy);
        }
        Ok(array)
    }

    /// How many elements' worth of storage lie between the first element and the last.
    fn extent(&self) -> usize {
        match self.layout {
            Layout { contiguous: true, len, .. } | Layout { len: len @ 0, .. } => len,
            Layout { len, stride, .. } => (len - 1).saturating_mul(stride).saturating_add(1),
        }
    }

    /// Starts to read some of its rows of `width` bytes, if it is mapped from a file.
    pub(crate) fn request_rows(&self, width: usize, rows: Ids<'_>) -> Result<readahead::Requested> {
        match self._reading.is_some() || self.layout.is_borrowed {
            true => {
                let table = self.bytes().as_ptr_range();
                readahead::request_rows(
                    table.start as usize..table.end as usize,
                    (width, width),
                    rows,
                )
            }
            false => Ok(Default::default()),
        }
    }

    /// The contiguous copy, if one had to be made.
    pub(crate) fn into_copy(self) -> Option<Tensor> {
        self.copy
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if self.layout.len == 0 {
            return bytemuck::cast_slice::<u128, u8>(&[]); // Empty, and aligned for every dtype.
        }
        let bytes = self.extent() * self.layout.item_size;
        // SAFETY: `dense_layout` checked that the storage holds this many bytes, and the borrowed
        // argument or `copy` keeps it alive. See the module's note on concurrent writes.
        unsafe { std::slice::from_raw_parts(self.layout.address as *const u8, bytes) }
    }

    /// How many elements of [`Self::slice`] lie from one value to the next.
    pub(crate) fn stride(&self) -> usize {
        if self.layout.contiguous { 1 } else { self.layout.stride }
    }

    pub(crate) fn slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self.bytes())
    }

    /// The values as ids of either width. An empty tensor may have any dtype.
    pub(crate) fn ids(&self) -> Result<Ids<'_>> {
        match self.kind() {
            Some(Kind::Int) => Ok(Ids::I32(self.slice())),
            Some(Kind::Int64) => Ok(Ids::I64(self.slice())),
            _ if self.len() == 0 => Ok(Ids::I64(&[])),
            _ => Err(self.wrong_dtype("int32 or int64")),
        }
    }

    /// The values as ids of type `I`, which is that of the call's other ids.
    pub(crate) fn ids_as<I: TensorId>(&self) -> Result<&[I]> {
        self.ensure_width(I::KIND).map(|()| self.slice())
    }
}

/// The layout of a tensor that is neither sparse, nested nor freed, on whatever device.
pub(crate) fn dense_layout(name: &str, tensor: &Tensor) -> Result<Layout> {
    let layout = torch::layout_of(tensor)?;
    ensure!(layout.dense, "{name} must be a dense tensor, not a sparse or nested one");
    ensure!(
        !layout.freed,
        "{name} has {} elements, but its storage has been freed or shrunk",
        layout.len
    );
    Ok(layout)
}

/// The length of a 1-D tensor, on whatever device.
pub(crate) fn vector_len(name: &str, tensor: &Tensor) -> Result<usize> {
    ensure_vector(name, tensor, dense_layout(name, tensor)?).map(|layout| layout.len)
}

/// The rows and columns of a 2-D tensor.
pub(crate) fn matrix_shape(name: &str, tensor: &Tensor) -> Result<(usize, usize)> {
    dense_layout(name, tensor)?;
    match tensor.size()[..] {
        [rows, columns] => Ok((rows as usize, columns as usize)),
        ref shape => Err(error!("{name} must be 2-D, but has shape {shape:?}")),
    }
}

fn host_layout(name: &str, tensor: &Tensor) -> Result<Layout> {
    let layout = dense_layout(name, tensor)?;
    ensure!(
        !layout.on_gpu,
        Device,
        "{name} is on the device {}, but this routine reads it on the CPU, and copies nothing by \
         itself; move it with .cpu()",
        torch::device_name(tensor)
    );
    ensure!(
        layout.on_cpu,
        "{name} must be an ordinary tensor on the CPU device or a CUDA GPU: move it with .cpu(). \
         If torch is tracing this call, use the csc_ ops, or call it outside the compiled code"
    );
    Ok(layout)
}

fn vector_layout(name: &str, tensor: &Tensor) -> Result<Layout> {
    ensure_vector(name, tensor, host_layout(name, tensor)?)
}

fn ensure_vector(name: &str, tensor: &Tensor, layout: Layout) -> Result<Layout> {
    ensure!(layout.rank == 1, "{name} must be 1-D, but has shape {:?}", tensor.size());
    Ok(layout)
}

/// An id type with its dtype.
pub(crate) trait TensorId: Id {
    const KIND: Kind;
}

impl TensorId for i32 {
    const KIND: Kind = Kind::Int;
}

impl TensorId for i64 {
    const KIND: Kind = Kind::Int64;
}

impl<T: Pod> Buffer<T> {
    /// Hands the memory to torch, as a tensor of any dtype and shape of the same size in bytes.
    pub(crate) fn into_tensor_of(self, dtype: i8, shape: &[i64]) -> Result<Tensor> {
        ensure_reads_were_sound()?;
        let (block, bytes) = self.into_block()?;
        torch::adopt_block(block, bytes, shape, dtype)
    }

    pub(crate) fn into_shaped(self, kind: Kind, shape: &[i64]) -> Result<Tensor> {
        self.into_tensor_of(code_of_kind(kind), shape)
    }
}

impl<I: TensorId> Buffer<I> {
    /// Hands the memory to torch, as a 1-D tensor.
    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        let len = self.len() as i64;
        self.into_shaped(I::KIND, &[len])
    }
}
