//! The GPU back end: a launcher and a `.cu` file for each family of kernels.
//!
//! Torch provides the memory, scans and sorts. Kernels run on torch's current stream, and never
//! assert. Bad input sets a flag instead, which the host reads the next time it has to wait for a
//! size, so checking costs no extra wait.

mod compile;
mod driver;
pub(crate) mod hops;
pub(crate) mod negative;
mod nvrtc;
pub(crate) mod out_edges;
pub(crate) mod pinning;
pub(crate) mod relabel;
pub(crate) mod rows;
pub(crate) mod select;
pub(crate) mod walk;

use std::cell::Cell;

use tch::{Device, Kind, Tensor};

use crate::runtime::error::{Result, ensure, error};
use crate::runtime::rng::Key;
use crate::runtime::tensor::{Array, dense_layout};
use crate::runtime::torch;
use compile::Family;

/// One call's use of one GPU.
pub(crate) struct Gpu {
    index: i32,
    device: &'static driver::Device,
    stream: usize,
    /// One int64, which a kernel sets on bad input.
    status: Tensor,
    is_flagged: Cell<bool>,
    /// Whether a kernel reads host memory. If so, we must wait for it before returning, because the
    /// caller may then free that memory.
    reads_host: Cell<bool>,
    /// A kernel has been launched since the last wait.
    is_busy: Cell<bool>,
}

/// Whether the tensor is on a GPU.
pub(crate) fn is_cuda(tensor: &Tensor) -> bool {
    torch::layout_of(tensor).is_ok_and(|layout| layout.on_gpu)
}

impl Gpu {
    /// Runs `work` on the GPU that holds `leader`. The `others` must be there too, or in pinned
    /// host memory. If a kernel flags bad input, `explain` produces the error by running the CPU's
    /// checks on copies.
    pub(crate) fn run<T>(
        leader: (&str, &Tensor),
        others: &[(&str, &Tensor)],
        work: impl FnOnce(&Self) -> Result<T>,
        explain: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        let gpu = Self::beside(leader, others)?;
        let result = work(&gpu);
        if gpu.is_flagged.get() {
            explain()?;
        }
        if gpu.reads_host.get() && gpu.is_busy.get() {
            drop(on_host(&gpu.status)?);
        }
        result
    }

    /// As [`Self::run`], for `work` that produces its own error if a kernel flags bad input.
    pub(crate) fn run_valid<T>(
        leader: (&str, &Tensor),
        others: &[(&str, &Tensor)],
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        Self::run(leader, others, work, || Ok(()))
    }

    fn beside(leader: (&str, &Tensor), others: &[(&str, &Tensor)]) -> Result<Self> {
        let layout = dense_layout(leader.0, leader.1)?;
        for &other in others {
            let is_there = torch::same_device(leader.1, other.1);
            if !(layout.on_gpu && (is_there || torch::is_reachable(other.1)?)) {
                return Err(mixed_devices(leader, other));
            }
        }
        ensure!(layout.on_gpu, "{} is not on a GPU", leader.0);
        Ok(Self {
            index: layout.device_index,
            device: driver::Device::get(layout.device_index)?,
            stream: torch::current_stream(leader.1)?,
            status: torch::empty_beside(leader.1, 1, Kind::Int64)?.f_zero_()?,
            is_flagged: Cell::new(false),
            reads_host: Cell::new(false),
            is_busy: Cell::new(false),
        })
    }

    /// An uninitialised vector on this GPU.
    pub(crate) fn empty(&self, len: usize, kind: Kind) -> Result<Tensor> {
        torch::empty_beside(&self.status, len, kind)
    }

    fn full(&self, len: usize, value: i64) -> Result<Tensor> {
        Ok(self.empty(len, Kind::Int64)?.f_fill_(value)?)
    }

    /// Copies `values` to the GPU. It need not wait, since the driver copies them before it
    /// returns.
    fn upload<T: tch::kind::Element>(&self, values: &[T]) -> Result<Tensor> {
        torch::moved_beside(&Tensor::f_from_slice(values)?, &self.status, true)
    }

    pub(crate) fn leave_wait_to_caller(&self) {
        self.is_busy.set(false);
    }

    /// Sets the flag if a bool on the device is true.
    pub(crate) fn flag_if(&self, is_bad: &Tensor) -> Result<()> {
        Ok(self.status.shallow_clone().f_add_(is_bad).map(drop)?)
    }

    /// Waits for the stream, and returns the values of some int64 vectors. Fails if the flag is
    /// set.
    pub(crate) fn wait(&self, vectors: &[&Tensor]) -> Result<Vec<usize>> {
        let joined = Tensor::f_cat(&[&[&self.status], vectors].concat(), 0)?;
        let joined = joined.f_to_device(Device::Cpu)?;
        let array = Array::vector("sizes", &joined)?;
        let values = array.ids_as::<i64>()?;
        self.is_busy.set(false);
        self.is_flagged.set(values[0] != 0);
        ensure!(values[0] == 0, "an argument or the graph was changed in place during the call");
        Ok(values[1..].iter().map(|&value| value as usize).collect())
    }

    /// Runs the kernel's `pieces`. `arguments` are the fields of its struct, in order.
    fn launch(
        &self,
        (family, kernel): (Family, &'static str),
        pieces: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        if pieces == 0 {
            return Ok(());
        }
        let words = self.words(arguments)?;
        self.is_busy.set(true);
        self.device.launch((family, kernel), self.stream, pieces, &words)
    }

    fn words(&self, arguments: &[&dyn Argument]) -> Result<Vec<i64>> {
        let mut words = Vec::with_capacity(128);
        arguments.iter().try_for_each(|argument| argument.push(self, &mut words))?;
        Ok(words)
    }
}

pub(crate) fn ensure_same_device(a: (&str, &Tensor), b: (&str, &Tensor)) -> Result<()> {
    if torch::same_device(a.1, b.1) { Ok(()) } else { Err(mixed_devices(a, b)) }
}

fn mixed_devices(a: (&str, &Tensor), b: (&str, &Tensor)) -> crate::runtime::error::Error {
    let (here, there) = (torch::device_name(a.1), torch::device_name(b.1));
    error!(
        "{} and {} must be on the same device, but are on {here} and {there}; move one with .to(). \
         A GPU can also read a graph or a table that is in pinned memory",
        a.0, b.0
    )
}

/// Prepares a new tensor for kernels to read along with `like`. On the host, it is pinned if `like`
/// is. On a GPU, this waits until it is complete, so that other streams can read it.
pub(crate) fn placed_like(tensor: Tensor, like: &Tensor) -> Result<Tensor> {
    if is_cuda(&tensor) {
        drop(on_host(&tensor.f_flatten(0, -1)?.f_slice(0, 0, 1, 1)?)?);
    } else if like.numel() > 0 && pinning::is_pinned(like)? {
        return pinning::pinned(&tensor);
    }
    Ok(tensor)
}

/// The tensor on the host: a copy, if it is elsewhere.
pub(crate) fn on_host(tensor: &Tensor) -> Result<Tensor> {
    dense_layout("a tensor", tensor)?;
    Ok(tensor.f_detach()?.f_to_device(Device::Cpu)?)
}

/// Replaces each int64 with the sum up to it.
pub(crate) fn scan(values: &Tensor) -> Result<()> {
    Ok(values.shallow_clone().f_cumsum_(0, Kind::Int64).map(drop)?)
}

/// The last element, as a vector.
fn last(values: &Tensor) -> Result<Tensor> {
    Ok(values.f_narrow(0, -1, 1)?)
}

fn first(values: &Tensor, len: usize) -> Result<Tensor> {
    Ok(values.f_narrow(0, 0, len as i64)?)
}

/// As [`first`], but copies if the slice would keep far more memory alive than it uses.
fn trimmed(values: &Tensor, len: usize) -> Result<Tensor> {
    let kept = first(values, len)?;
    Ok(if values.numel() > 3 * len + 4096 { kept.f_add_scalar(0)? } else { kept })
}

/// One or more fields of a kernel's struct.
trait Argument {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()>;
}

macro_rules! impl_argument {
    ($($type:ty: $word:expr),+) => {$(
        impl Argument for $type {
            fn push(&self, _: &Gpu, words: &mut Vec<i64>) -> Result<()> {
                words.push($word(*self));
                Ok(())
            }
        }
    )+};
}

impl_argument!(
    usize: |value| value as i64,
    bool: i64::from,
    f64: |value: f64| value.to_bits() as i64,
    Key: |key: Key| key.bits() as i64
);

/// A `View`: of a vector with any stride, or of all the elements of a contiguous tensor.
impl Argument for Tensor {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        let layout = dense_layout("an argument", self)?;
        let stride = if layout.contiguous { 1 } else { layout.stride };
        ensure!(layout.contiguous || layout.rank == 1, "an argument must be contiguous");
        ensure!(!layout.deferred, "an argument is a negated or conjugated view; clone it");
        ensure!(layout.address.is_multiple_of(layout.item_size), "an argument is not aligned");
        let address = if layout.len == 0 || (layout.on_gpu && layout.device_index == gpu.index) {
            layout.address
        } else if layout.on_cpu && torch::is_reachable(self)? {
            gpu.reads_host.set(true);
            gpu.device.address_of_pinned(layout.address)?
        } else {
            return Err(mixed_devices(("the ids", &gpu.status), ("each attribute in use", self)));
        };
        words.extend([address, layout.len, stride * layout.item_size].map(|word| word as i64));
        words.push(layout.dtype.into());
        Ok(())
    }
}

/// A `View` that is absent.
const ABSENT: Option<&Tensor> = None;

impl<T: Argument> Argument for &T {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        T::push(self, gpu, words)
    }
}

impl Argument for Option<&Tensor> {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        match self {
            Some(tensor) => return Tensor::push(tensor, gpu, words),
            None => words.extend([0, 0, 0, -1]),
        }
        Ok(())
    }
}

/// Fields that several kernels share, converted once.
impl Argument for Vec<i64> {
    fn push(&self, _: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        words.extend(self);
        Ok(())
    }
}
