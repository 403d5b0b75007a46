//! The CUDA driver, which is opened on first use: loading kernels and launching them.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};

use super::compile::{self, Family};
use crate::runtime::error::{Error, Result, ensure, error};

/// Threads in a block, as `KERNEL` in `common.cuh` expects.
const BLOCK: usize = 256;
/// A larger launch gives each thread several pieces.
const MAX_BLOCKS: usize = 1 << 20;

/// One GPU. Handles are kept as numbers, and are never released.
pub(super) struct Device {
    /// The primary context, which is also torch's.
    context: usize,
    /// The compute capability, such as 90.
    architecture: i32,
    modules: Mutex<HashMap<Family, usize>>,
    functions: Mutex<HashMap<&'static str, usize>>,
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        error!(System, "the CUDA driver failed: {error:?}")
    }
}

/// Makes a context current on this thread for as long as it lives.
struct Current;

impl Drop for Current {
    fn drop(&mut self) {
        let mut popped = std::ptr::null_mut();
        // SAFETY: `Device::enter` pushed a context on this thread.
        unsafe { sys::cuCtxPopCurrent_v2(&mut popped) };
    }
}

impl Device {
    pub(super) fn get(index: i32) -> Result<&'static Self> {
        static OPENED: Mutex<Vec<(i32, &'static Device)>> = Mutex::new(Vec::new());

        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, device)) = opened.iter().find(|known| known.0 == index) {
            return Ok(device);
        }
        let device = Box::leak(Box::new(Self::open(index)?));
        opened.push((index, device));
        Ok(device)
    }

    fn open(index: i32) -> Result<Self> {
        // SAFETY: it only opens the driver's library, which torch has open already.
        let is_present = unsafe { sys::is_culib_present() };
        ensure!(is_present, System, "the CUDA driver's library, libcuda.so.1, cannot be opened");
        result::init()?;
        let device = result::device::get(index)?;
        // SAFETY: `device` has just come from the driver.
        let (context, major, minor) = unsafe {
            let attribute = |name| result::device::get_attribute(device, name);
            (
                result::primary_ctx::retain(device)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            )
        };
        let (modules, functions) = Default::default();
        Ok(Self { context: context as usize, architecture: 10 * major + minor, modules, functions })
    }

    fn enter(&self) -> Result<Current> {
        // SAFETY: the context was retained, and is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.context as sys::CUcontext) }.result()?;
        Ok(Current)
    }

    /// Where kernels find pinned host memory.
    pub(super) fn address_of_pinned(&self, address: usize) -> Result<usize> {
        let (_current, mut mapped) = (self.enter()?, 0);
        // SAFETY: the driver only looks the address up, and writes to `mapped`.
        unsafe { sys::cuMemHostGetDevicePointer_v2(&mut mapped, address as *mut c_void, 0) }
            .result()?;
        Ok(mapped as usize)
    }

    /// Finds a kernel, compiling its family on first use. The context must be current. The cache is
    /// by name alone, so kernels' names must be distinct across families.
    fn function(&self, family: Family, kernel: &'static str) -> Result<usize> {
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&function) = functions().get(kernel) {
            return Ok(function);
        }
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let module = match modules.get(&family) {
            Some(&module) => module,
            None => {
                let image = compile::image(family, self.architecture)?;
                // SAFETY: the image is whole, as NVRTC made it, and the driver copies it.
                let module = unsafe { result::module::load_data(image.as_ptr().cast()) }?;
                *modules.entry(family).or_insert(module as usize)
            }
        };
        let name = CString::new(kernel).unwrap_or_default();
        // SAFETY: the module is loaded, and is never unloaded.
        let function = unsafe { result::module::get_function(module as sys::CUmodule, name) }?;
        Ok(*functions().entry(kernel).or_insert(function as usize))
    }

    pub(super) fn launch(
        &self,
        (family, kernel): (Family, &'static str),
        stream: usize,
        pieces: usize,
        arguments: &[i64],
    ) -> Result<()> {
        let _current = self.enter()?;
        let function = self.function(family, kernel)? as sys::CUfunction;
        let launch = [pieces as i64, size_of_val(arguments) as i64];
        let mut parameters = [launch.as_ptr(), arguments.as_ptr()].map(|it| it.cast_mut().cast());
        let grid = (pieces.div_ceil(BLOCK).min(MAX_BLOCKS) as u32, 1, 1);
        // SAFETY: `arguments` are the fields of the kernel's struct, as the tests check for each
        // launch, and the driver copies them. Every array among them comes with its length, which
        // kernels respect. Torch frees memory in stream order, so not before the kernel ends.
        unsafe {
            let stream = stream as sys::CUstream;
            result::launch_kernel(function, grid, (BLOCK as u32, 1, 1), 0, stream, &mut parameters)
        }?;
        Ok(())
    }
}
