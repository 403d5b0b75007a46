"""Finds torch and runs cargo against it.

As a script: ``native.py`` builds the library into the source tree's package, and
``native.py ARGS...`` runs ``cargo ARGS...`` with the same settings, sharing that build.
"""

import argparse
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


def requirement(torches: list[Torch]) -> str:
    """What their libraries serve: each patch release of their minor versions, and no other."""
    if not all(re.fullmatch(r"[\d.]+", it.version) for it in torches):
        return f"torch=={torches[0].version}"  # A nightly build has no promise of a stable ABI.
    major, minors = torches[0].release[0], sorted(it.release[1] for it in torches)
    gaps = [f",!={major}.{it}.*" for it in range(minors[0], minors[-1]) if it not in minors]
    return f"torch>={major}.{minors[0]},<{major}.{minors[-1] + 1}{''.join(gaps)}"


def python_of_uv() -> str | None:
    """The interpreter that uv is installing into, if uv has started this build.

    uv builds in an environment that shows nothing of that one. So it is asked again, with the
    variables, the folder and the options that it was started with.
    """
    uv = Path(f"/proc/{os.getppid()}")
    if (uv / "comm").read_text().strip() != "uv":
        return None
    command, variables = (
        os.fsdecode((uv / name).read_bytes()).split("\0")[:-1] for name in ("cmdline", "environ")
    )
    env = dict(it.partition("=")[::2] for it in variables)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for valued in (["-p", "--python"], ["--project"]):
        parser.add_argument(*valued, nargs="?")
    for flag in ("--system", "--active", "-q", "-v", "-U", "-n"):
        parser.add_argument(flag, action="store_true")
    given = parser.parse_known_args(command[1:])[0]
    find = [str(uv / "exe"), "python", "find"]
    if next((it for it in command if it in ("pip", "run", "sync", "add")), None) == "pip":
        find += ["--no-project", *["--system"] * given.system]
        find += filter(None, [given.python or env.get("UV_PYTHON")])
    elif not given.active:
        # A project has an environment of its own, whichever is active.
        env = {name: it for name, it in env.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        find += ["--project", given.project or "."]
        find += filter(None, [env.get("UV_PROJECT_ENVIRONMENT")])
    found = subprocess.run(find, cwd=uv / "cwd", env=env, capture_output=True, text=True)
    return found.stdout.strip() or None


def find_torch() -> Torch | None:
    """The torch of the environment being installed into, or else the one got for the build."""
    # pip isolates a build with these two variables, and leaves the interpreter as it is.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    outside = {name: value for name, value in os.environ.items() if name not in isolating}
    for python, env in ((python_of_uv() or sys.executable, outside), (sys.executable, os.environ)):
        answer = subprocess.check_output([python, "-c", _PROBE], env=env, text=True)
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


def cargo(torch: Torch, target: Path, *arguments: str, **variables: str) -> None:
    if shutil.which("cargo", path=variables.get("PATH")) is None:
        sys.exit("graphbolt is built from Rust, but cargo is not on PATH: see https://rustup.rs")
    libraries = [str(torch.folder / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    env = os.environ | {
        "LIBTORCH": str(torch.folder),
        "LIBTORCH_BYPASS_VERSION_CHECK": "1",
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "CARGO_TARGET_DIR": str(target),
        **variables,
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
        # A build for a named architecture has a second such folder, one level down.
        source = locks[0].parents[1]
        for release in [source / "release", *source.glob("*/release")]:
            for name in (".fingerprint", "build", "deps", "incremental"):
                copy = unfinished / release.relative_to(source) / name
                shutil.copytree(release / name, copy, symlinks=True)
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
