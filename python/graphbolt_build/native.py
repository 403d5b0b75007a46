"""Finds torch and runs cargo against it.

As a script: ``native.py`` builds the library into the source tree's package, and
``native.py ARGS...`` runs ``cargo ARGS...`` with the same settings, sharing that build.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OLDEST_TORCH = (2, 11)

_PROBE = """
import importlib.metadata, importlib.util, json
spec = importlib.util.find_spec("torch")
found = spec is not None and spec.origin is not None
print(json.dumps([importlib.metadata.version("torch"), spec.origin] if found else None))
"""


@dataclass(frozen=True)
class Torch:
    """An installed torch. ``version`` has no local part such as ``+cpu``."""

    version: str
    folder: Path

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(int(number) for number in re.findall(r"\d+", self.version)[:3])

    @property
    def library_name(self) -> str:
        return f"libgraphbolt_pytorch_{self.version}.so"


def find_torch() -> Torch | None:
    """The torch of the environment being installed into, or else the one pip got for the build."""
    # pip isolates a build with these two variables, and leaves the interpreter as it is.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolating}
    for env in (outside, os.environ):
        answer = subprocess.check_output([sys.executable, "-c", _PROBE], env=env, text=True)
        if found := json.loads(answer.splitlines()[-1]):
            return Torch(found[0].split("+")[0], Path(found[1]).parent)
    return None


def require_torch() -> Torch:
    torch = find_torch()
    if torch is None:
        sys.exit("graphbolt is built against torch, which is not installed: pip install torch")
    if torch.release < OLDEST_TORCH:
        sys.exit(f"graphbolt needs torch 2.11 or later, but {torch.version} is installed")
    return torch


def fetch_torch(version: str) -> Torch:
    """Unpacks a torch under ``target``, without its dependencies: enough to build against."""
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        sys.exit(f"'{version}' is not a full version of torch, such as 2.11.0")
    folder = ROOT / "target" / f"wheel-torch-{version}"
    torch = Torch(version, folder / "torch")
    if torch.release < OLDEST_TORCH:
        sys.exit(f"graphbolt needs torch 2.11 or later, not {version}")
    if not any(folder.glob("torch-*.dist-info")):
        options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", str(folder)]
        subprocess.check_call(
            [sys.executable, "-m", "pip", "install", *options, f"torch=={version}"]
        )
    return torch


def cargo(torch: Torch, target: Path, *arguments: str) -> None:
    if shutil.which("cargo") is None:
        sys.exit("graphbolt is built from Rust, but cargo is not on PATH: see https://rustup.rs")
    libraries = [str(torch.folder / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    env = os.environ | {
        "LIBTORCH": str(torch.folder),
        "LIBTORCH_BYPASS_VERSION_CHECK": "1",
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "CARGO_TARGET_DIR": str(target),
    }
    env.pop("LIBTORCH_USE_PYTORCH", None)
    if not (torch.folder / "include/ATen").exists():
        # conda keeps the headers and the libraries in its prefix, and links to the libraries.
        env["LIBTORCH_INCLUDE"] = str((torch.folder / "lib/libtorch_cpu.so").resolve().parents[1])
    if torch.release[:2] > OLDEST_TORCH:
        # The header goes by CPATH, since CXXFLAGS cannot hold a path with a space in it.
        env["CPATH"] = os.pathsep.join(filter(None, [str(ROOT / "cpp/compat"), env.get("CPATH")]))
        env["CXXFLAGS"] = f"{env.get('CXXFLAGS', '')} -std=c++20 -include removed_ops.h"
    if status := subprocess.call(["cargo", *arguments], cwd=ROOT, env=env):
        sys.exit(status)


def reuse_dependencies(target: Path) -> None:
    """Starts a new build folder from that of another torch, if there is one.

    Most crates know nothing of torch. Cargo keeps those, and builds the others again. An
    incremental build also keeps this crate's machine code.
    """
    locks = sorted(target.parent.glob("torch-*/release/.cargo-lock"))
    if target.exists() or not locks:
        return
    with locks[0].open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Waits for a cargo that is writing there.
        # The copy takes its name last, so that an interrupted one is never used.
        unfinished = target.with_name(f"unfinished-{target.name}")
        shutil.rmtree(unfinished, ignore_errors=True)
        for name in (".fingerprint", "build", "deps", "incremental"):
            shutil.copytree(locks[0].with_name(name), unfinished / "release" / name, symlinks=True)
        unfinished.rename(target)


def build(torch: Torch, target: Path) -> Path:
    cargo(torch, target, "build", "--release", "--locked", "--lib")
    return target / "release/libgraphbolt.so"


def development_target(torch: Torch) -> Path:
    target = ROOT / "target" / f"torch-{torch.version}"
    reuse_dependencies(target)
    return target


def build_in_place(torch: Torch) -> None:
    library = build(torch, development_target(torch))
    folder = ROOT / "python/graphbolt/lib"
    folder.mkdir(exist_ok=True)
    # Renamed into place: writing over the file would crash any process that has it loaded.
    unfinished = folder / f"unfinished-{torch.version}.so"
    Path(shutil.copy2(library, unfinished)).replace(folder / torch.library_name)


if __name__ == "__main__":
    installed = require_torch()
    if sys.argv[1:]:
        cargo(installed, development_target(installed), *sys.argv[1:])
    else:
        build_in_place(installed)
