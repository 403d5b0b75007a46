//! The CUDA driver, which is opened on first use: loading kernels, launching them and pinning.
//!
//! cudarc gives the types. Its own loader tries `libcuda.so` first, which may be a toolkit's stub.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex, PoisonError};

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CU_MEMHOSTREGISTER_PORTABLE, CUdevice_attribute as Attribute,
};
use libloading::Library;

use super::compile::{self, Family};
use crate::runtime::error::{Result, error};
use crate::runtime::torch;

const LIBRARY: &str = "libcuda.so.1";
/// Threads in a block, as `KERNEL` in `common.cuh` expects.
const BLOCK: usize = 256;
/// A larger launch gives each thread several pieces.
const MAX_BLOCKS: usize = 1 << 20;

/// Declares the driver's functions, as `cuda.h` has them. Handles and addresses are numbers here.
macro_rules! functions {
    ($($name:ident($($type:ty),*);)+) => {
        #[allow(non_snake_case)]
        struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)+
            _library: Library,
        }

        impl Driver {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: torch has the library open already, and the types are those of `cuda.h`.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self { $($name: *library.get(stringify!($name))?,)+ _library: library })
                }
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorString(c_int, *mut *const c_char);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, Attribute, c_int);
    cuDevicePrimaryCtxRetain(*mut usize, c_int);
    cuCtxPushCurrent_v2(usize);
    cuCtxPopCurrent_v2(*mut usize);
    cuMemHostGetDevicePointer_v2(*mut usize, usize, c_uint);
    cuMemHostRegister_v2(usize, usize, c_uint);
    cuMemHostUnregister(usize);
    cuModuleLoadData(*mut usize, *const c_void);
    cuModuleGetFunction(*mut usize, usize, *const c_char);
    cuLaunchKernel(usize, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, usize, *mut *mut c_void, *mut *mut c_void);
}

impl Driver {
    fn get() -> Result<&'static Self> {
        static OPENED: LazyLock<Result<Driver, libloading::Error>> = LazyLock::new(Driver::open);
        OPENED.as_ref().map_err(|cause| {
            error!(System, "the CUDA driver's library, {LIBRARY}, cannot be opened: {cause}")
        })
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: the driver leaves `text` null, or points it at a string that lives for ever.
        let text = unsafe {
            (self.cuGetErrorString)(status, &mut text);
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }
        };
        Err(error!(
            System,
            "the CUDA driver failed with status {status}: {}",
            text.to_string_lossy()
        ))
    }
}

/// One GPU. Handles are never released.
pub(super) struct Device {
    driver: &'static Driver,
    /// The primary context, which is also torch's.
    context: usize,
    /// The compute capability, such as 90.
    architecture: i32,
    modules: Mutex<HashMap<Family, usize>>,
    functions: Mutex<HashMap<&'static str, usize>>,
}

/// Makes a context current on this thread for as long as it lives.
struct Current(&'static Driver);

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `Device::enter` pushed a context on this thread.
        unsafe { (self.0.cuCtxPopCurrent_v2)(&mut 0) };
    }
}

/// Keeps some host memory pinned. It must be dropped before that memory is freed.
pub(super) struct Registration {
    device: &'static Device,
    address: usize,
    process: u32,
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A forked child must not call the driver. At exit the call fails, and nothing is lost.
        if self.process == torch::process_id()
            && let Ok(_current) = self.device.enter()
        {
            // SAFETY: the address was registered, and is not unregistered anywhere else.
            unsafe { (self.device.driver.cuMemHostUnregister)(self.address) };
        }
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
        let (driver, mut device, mut context, mut major, mut minor) = (Driver::get()?, 0, 0, 0, 0);
        // SAFETY: each pointer is to a live value, and `device` has just come from the driver.
        unsafe {
            driver.check((driver.cuInit)(0))?;
            driver.check((driver.cuDeviceGet)(&mut device, index))?;
            driver.check((driver.cuDevicePrimaryCtxRetain)(&mut context, device))?;
            let read = |out: &mut c_int, name| {
                driver.check((driver.cuDeviceGetAttribute)(out, name, device))
            };
            read(&mut major, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            read(&mut minor, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        }
        let (modules, functions) = Default::default();
        Ok(Self { driver, context, architecture: 10 * major + minor, modules, functions })
    }

    fn enter(&self) -> Result<Current> {
        // SAFETY: the context was retained, and is never released.
        self.driver.check(unsafe { (self.driver.cuCtxPushCurrent_v2)(self.context) })?;
        Ok(Current(self.driver))
    }

    /// Pins `bytes` of host memory for every GPU.
    pub(super) fn register(
        &'static self,
        (address, bytes): (usize, usize),
    ) -> Result<Registration> {
        let (_current, flags) =
            (self.enter()?, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
        // SAFETY: it locks the pages and changes no byte. It fails if they are not mapped.
        self.driver.check(unsafe { (self.driver.cuMemHostRegister_v2)(address, bytes, flags) })?;
        Ok(Registration { device: self, address, process: torch::process_id() })
    }

    /// Where kernels find pinned host memory.
    pub(super) fn address_of_pinned(&self, address: usize) -> Result<usize> {
        let (_current, mut mapped) = (self.enter()?, 0);
        // SAFETY: the driver only looks the address up, and writes to `mapped`.
        let status = unsafe { (self.driver.cuMemHostGetDevicePointer_v2)(&mut mapped, address, 0) };
        self.driver.check(status).map(|()| mapped)
    }

    /// Finds a kernel, compiling its family on first use. The context must be current. The cache is
    /// by name alone, so kernels' names must be distinct across families.
    fn function(&self, family: Family, kernel: &'static str) -> Result<usize> {
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&function) = functions().get(kernel) {
            return Ok(function);
        }
        let (driver, mut modules) =
            (self.driver, self.modules.lock().unwrap_or_else(PoisonError::into_inner));
        let module = match modules.get(&family) {
            Some(&module) => module,
            None => {
                let (image, mut module) = (compile::image(family, self.architecture)?, 0);
                let load = driver.cuModuleLoadData;
                // SAFETY: the image is whole, as NVRTC made it, and the driver copies it.
                driver.check(unsafe { load(&mut module, image.as_ptr().cast()) })?;
                *modules.entry(family).or_insert(module)
            }
        };
        let (name, mut function) = (CString::new(kernel).unwrap_or_default(), 0);
        // SAFETY: the module is loaded, and is never unloaded.
        let status = unsafe { (driver.cuModuleGetFunction)(&mut function, module, name.as_ptr()) };
        driver.check(status)?;
        Ok(*functions().entry(kernel).or_insert(function))
    }

    pub(super) fn launch(
        &self,
        (family, kernel): (Family, &'static str),
        stream: usize,
        pieces: usize,
        arguments: &[i64],
    ) -> Result<()> {
        let _current = self.enter()?;
        let function = self.function(family, kernel)?;
        let launch = [pieces as i64, size_of_val(arguments) as i64];
        let mut parameters = [launch.as_ptr(), arguments.as_ptr()].map(|it| it.cast_mut().cast());
        let (blocks, threads) = (pieces.div_ceil(BLOCK).min(MAX_BLOCKS) as u32, BLOCK as u32);
        let (run, parameters) = (self.driver.cuLaunchKernel, parameters.as_mut_ptr());
        // SAFETY: `arguments` are the fields of the kernel's struct, as the tests check for each
        // launch, and the driver copies them. Every array among them comes with its length, which
        // kernels respect. Torch frees memory in stream order, so not before the kernel ends.
        let status = unsafe {
            run(function, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, null_mut())
        };
        self.driver.check(status)
    }
}
