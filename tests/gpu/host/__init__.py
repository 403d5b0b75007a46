"""A stand-in for a GPU: a torch device, and a CUDA driver that runs the kernels on the host.

The shipped library drives it as it would a GPU, through torch's NVRTC and the driver. It takes over
torch's accelerator and pinned memory, so it needs a process of its own. `torch.ops.cuda_on_host`:

    waits()          how many calls so far would have waited for a GPU
    bytes_to_host()  how much has been copied off the device
    side_uploads()   how many copies to the device came from pinned memory on a side stream
    pageable_uploads()  how many came from other memory, or were waited for
    pinned_bytes()   how much torch's allocator of pinned memory has been asked for
    take_contexts()  a bit for each device that memory was pinned on since the last call
    is_pinned_at(a)  whether an address is in pinned memory
    reads_pinned()   whether a kernel that was given pinned memory has not been waited for
    faults()         what a GPU would have objected to since the last call
    launched()       `name@architecture` for each kernel that has run
    last_stream()    the id of the stream that the last one ran on
"""

import contextlib
import hashlib
import os
import re
import subprocess
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

NAME = "cuda_on_host"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SOURCES = ROOT / "src/cuda"
KERNEL = re.compile(r"^KERNEL\((\w+), (\w+)\)", re.MULTILINE)


def kernels():
    """Each kernel's name and struct."""
    return [it for file in sorted(SOURCES.glob("*.cu")) for it in KERNEL.findall(file.read_text())]


def _families():
    lines = [f'#include "{file.name}"' for file in sorted(SOURCES.glob("*.cu"))]
    listed = ", ".join(f'{{"{name}", kernel<{struct}, {name}>}}' for name, struct in kernels())
    return "\n".join([*lines, f"const std::map<std::string, Kernel> KERNELS = {{{listed}}};\n"])


def _compiled(output, inputs, *arguments):
    """Runs the compiler, unless it has made this from the same inputs before."""
    content = [str(arguments).encode(), *(file.read_bytes() for file in sorted(inputs))]
    stamp, digest = output.with_suffix(".stamp"), hashlib.sha256(b"".join(content)).hexdigest()
    if not (output.exists() and stamp.exists() and stamp.read_text() == digest):
        compiler = os.environ.get("CXX", "c++")
        # Another process may have the old file loaded.
        partial = output.with_suffix(f".{os.getpid()}")
        subprocess.check_call([compiler, "-std=c++20", "-fPIC", *arguments, "-o", partial])
        partial.replace(output)
        stamp.write_text(digest)
    return output


def build():
    folder = ROOT / f"target/cuda-on-host-{torch.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "families.inc").write_text(_families())
    home, shared = Path(torch.__file__).parent, HERE / "shared.h"
    units = {
        "device": ([shared], "-isystem", home / "include"),
        "driver": (
            [shared, *SOURCES.glob("*.cu*")],
            *("-O2", "-fopenmp", "-ffp-contract=off", "-Wall", "-Werror", "-Wno-parentheses"),
            *("-I", SOURCES, "-I", folder),
        ),
    }

    def unit(name):
        (headers, *flags), source = units[name], HERE / f"{name}.cpp"
        return _compiled(folder / f"{name}.o", [source, *headers], "-c", source, *flags)

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(unit, units))
    # With this name, the library's search for the driver finds it loaded.
    flags = [
        "-shared",
        "-fopenmp",
        "-Wl,-soname,libcuda.so.1",
        "-Wl,-Bsymbolic",
        "-L",
        home / "lib",
    ]
    return _compiled(folder / "harness.so", objects, *objects, *flags, "-ltorch_cpu", "-lc10")


def install():
    """Returns the two devices, of compute capability 9.0 and 8.0."""
    if os.environ.get("GRAPHBOLT_REQUIRE_GPU"):
        raise RuntimeError("GRAPHBOLT_REQUIRE_GPU is set, so the stand-in may not replace a GPU")
    torch.ops.load_library(build())
    torch.utils.rename_privateuse1_backend(NAME)
    module = types.ModuleType(NAME)
    module.is_available = module.is_initialized = lambda: True
    module._is_in_bad_fork = lambda: False
    module.device_count, module.current_device = lambda: 2, lambda: 0
    module.manual_seed_all = lambda seed: None
    module.device = lambda device: contextlib.nullcontext()
    torch._register_device_module(NAME, module)
    return torch.device(NAME, 0), torch.device(NAME, 1)
