//! Compiles the C++ side of the bridge against the libtorch that `torch-sys` found.

use std::path::PathBuf;

fn main() {
    let torch_lib = PathBuf::from(
        std::env::var_os("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names libtorch's folder"),
    );
    // The same override as torch-sys has, for headers that are kept apart.
    let root = std::env::var_os("LIBTORCH_INCLUDE").map_or(torch_lib.join(".."), PathBuf::from);
    let include = root.join("include");

    cxx_build::bridges(["src/runtime/torch.rs", "src/bridge/ffi.rs"])
        .files(["cpp/autograd.cpp", "cpp/runtime.cpp", "cpp/values.cpp", "cpp/register.cpp"])
        .flag("-isystem")
        .flag(include)
        .std("c++20")
        // As torch itself is built.
        .define("NDEBUG", None)
        // `at::parallel_for` is a header template that runs serially without this.
        .flag("-fopenmp")
        // Nothing names the registration, a static initialiser, so the linker would drop it.
        .link_lib_modifier("+whole-archive")
        .compile("graphbolt_bridge");

    println!("cargo:rustc-link-lib=gomp");
    println!("cargo:rerun-if-env-changed=LIBTORCH_INCLUDE");
    for path in ["cpp", "src/runtime/torch.rs", "src/bridge/ffi.rs"] {
        println!("cargo:rerun-if-changed={path}");
    }
}
