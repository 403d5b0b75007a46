//! Finds and calls the NVRTC compiler that came with torch.
//!
//! cudarc's loader looks for one version on the library search path. That is not enough, because
//! torch's NVRTC may be from CUDA 12 or 13, and lies inside a Python package.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::runtime::error::{Result, ensure, error};
use crate::runtime::torch;

const NAMES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];
/// Where to look, relative to torch's libraries: two layouts of wheels, then conda and libtorch.
const FOLDERS: [&str; 3] = ["../../nvidia/cu13/lib", "../../nvidia/cuda_nvrtc/lib", "."];

type Program = *mut c_void;

pub(super) struct Nvrtc {
    library: Library,
    /// NVRTC opens these libraries by name. Loading them first makes that work wherever they lie.
    _builtins: Vec<Library>,
}

/// Calls a function of NVRTC's, whose parameters have the given types.
macro_rules! call {
    ($nvrtc:expr, $name:expr, $($argument:expr => $type:ty),*) => {{
        let name: &str = $name;
        // SAFETY: the types are those of nvrtc.h, and each pointer is valid for what it is named.
        let status = unsafe {
            let function = $nvrtc.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name);
            function.map(|function| function($($argument),*))
        };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(error!(System, "{name} failed with status {status}")),
            Err(_) => Err(error!(System, "NVRTC has no {name}")),
        }
    }};
}

fn open(path: &Path) -> Option<Library> {
    // SAFETY: NVRTC's initialisers only set up its own state.
    unsafe { Library::new(path) }.ok()
}

impl Nvrtc {
    pub(super) fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Option<Nvrtc>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref().ok_or_else(|| {
            error!(
                System,
                "GPU kernels are compiled by NVRTC, but neither of {NAMES:?} is beside torch or on \
                 the library path; install a CUDA 12 or 13 build of torch"
            )
        })
    }

    fn find() -> Option<Self> {
        // Prefer one that torch has loaded, then one beside torch, then one on the search path.
        let torch = PathBuf::from(torch::library_file());
        let folders = torch.parent().into_iter().flat_map(|torch| FOLDERS.map(|it| torch.join(it)));
        let loaded = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let loaded = loaded.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
        let is_nvrtc = |path: &&Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            NAMES.iter().any(|known| name.starts_with(known))
        };
        let beside = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
        let mut paths = loaded
            .filter(is_nvrtc)
            .map(PathBuf::from)
            .chain(beside)
            .chain(NAMES.map(PathBuf::from));
        let (library, path) = paths.find_map(|path| Some((open(&path)?, path)))?;

        let siblings = path.parent().and_then(|folder| folder.read_dir().ok());
        let builtins =
            siblings.into_iter().flatten().flatten().filter(|file| {
                file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.")
            });
        Some(Self { library, _builtins: builtins.filter_map(|file| open(&file.path())).collect() })
    }

    pub(super) fn version(&self) -> Result<(c_int, c_int)> {
        let (mut major, mut minor) = (0, 0);
        call!(self, "nvrtcVersion", &mut major => *mut c_int, &mut minor => *mut c_int)?;
        Ok((major, minor))
    }

    /// The options that compile to this GPU's machine code. If the GPU is newer than NVRTC, they
    /// compile to PTX, which the driver finishes.
    pub(super) fn options(&self, architecture: c_int) -> Result<Vec<String>> {
        let mut count = 0;
        call!(self, "nvrtcGetNumSupportedArchs", &mut count => *mut c_int)?;
        let mut known = vec![0; count as usize];
        call!(self, "nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut c_int)?;
        let nearest = known.into_iter().filter(|known| (70..=architecture).contains(known)).max();
        let nearest = nearest.ok_or_else(|| {
            error!(
                System,
                "this GPU's compute capability, {architecture}, is too old for the kernels"
            )
        })?;
        let form = if nearest == architecture { "sm" } else { "compute" };
        // Fused multiply-adds would round differently from the CPU.
        Ok(vec![format!("-arch={form}_{nearest}"), "-std=c++17".into(), "--fmad=false".into()])
    }

    pub(super) fn compile(&self, source: &str, options: &[String]) -> Result<Vec<u8>> {
        type Strings = *const *const c_char;

        let text = |text: &str| CString::new(text).unwrap_or_default();
        let (source, mut program): (_, Program) = (text(source), null_mut());
        let owned: Vec<_> = options.iter().map(|option| text(option)).collect();
        let pointers: Vec<_> = owned.iter().map(|option| option.as_ptr()).collect();
        call!(
            self, "nvrtcCreateProgram", &mut program => *mut Program, source.as_ptr() => *const c_char,
            c"common.cuh".as_ptr() => *const c_char, 0 => c_int, null() => Strings, null() => Strings
        )?;
        let compiled = call!(
            self, "nvrtcCompileProgram", program => Program, pointers.len() as c_int => c_int,
            pointers.as_ptr() => Strings
        );
        let wanted = match &compiled {
            Ok(()) if options[0].contains("sm_") => "CUBIN",
            Ok(()) => "PTX",
            Err(_) => "ProgramLog",
        };
        let output = self.output(program, wanted);
        call!(self, "nvrtcDestroyProgram", &mut program => *mut Program)?;
        let output = output?;
        let log = || String::from_utf8_lossy(&output).trim_end_matches('\0').to_owned();
        ensure!(compiled.is_ok(), System, "NVRTC could not compile the GPU kernels: {}", log());
        Ok(output)
    }

    fn output(&self, program: Program, what: &str) -> Result<Vec<u8>> {
        let (mut len, getter) = (0, format!("nvrtcGet{what}"));
        call!(self, &format!("{getter}Size"), program => Program, &mut len => *mut usize)?;
        let mut bytes = vec![0_u8; len];
        call!(self, &getter, program => Program, bytes.as_mut_ptr() => *mut u8)?;
        Ok(bytes)
    }
}
