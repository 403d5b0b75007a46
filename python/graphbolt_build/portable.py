"""Builds the library so that it runs on any Linux with glibc 2.28, as torch's own wheels do.

The compiler and the old glibc come from conda-forge. The compiler's C++ library is newer than such
a system's, so the library is linked against an old one, and gets a copy of the few parts that are
missing there.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from graphbolt_build import native

GLIBC = "2.28"
# conda-forge's name for each architecture.
PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
GCC = "14"
# The newest of GCC's libraries that the tag manylinux_2_28 allows.
OLD_LIBRARIES = ["libstdcxx-ng=7.5", "libgcc-ng=7.5"]
# For another architecture. The compiler and its standard library must be of one build.
CROSS_RUST = "1.94"


def conda(folder: Path, arch: str, *packages: str) -> Path:
    """Installs packages for ``arch`` into ``folder``, unless it has them."""
    stamp = folder / "installed"
    if not (stamp.exists() and stamp.read_text() == str(packages)):
        if shutil.which("micromamba") is None:
            sys.exit("micromamba installs the toolchain for a wheel, but is not on PATH")
        shutil.rmtree(folder, ignore_errors=True)
        command = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
        command += ["--override-channels", "-c", "conda-forge", "--platform", PLATFORMS[arch]]
        env = os.environ | {"CONDA_OVERRIDE_GLIBC": GLIBC}
        subprocess.check_call([*command, *packages], env=env)
        stamp.write_text(str(packages))
    return folder


class Toolchain:
    def __init__(self, arch: str) -> None:
        if arch not in PLATFORMS:
            sys.exit(f"a wheel is for {' or '.join(PLATFORMS)}, not for '{arch}'")
        self.arch, self.triple = arch, f"{arch}-unknown-linux-gnu"
        self.folder = native.ROOT / "target" / f"manylinux-{arch}"
        packages = [f"gxx_impl_{PLATFORMS[arch]}={GCC}", f"sysroot_{PLATFORMS[arch]}={GLIBC}"]
        if arch != platform.machine():
            packages += [f"rust={CROSS_RUST}", f"rust-std-{self.triple}={CROSS_RUST}"]
        self.tools = conda(self.folder / "tools", platform.machine(), *packages)
        self.sysroot = self.tools / f"{arch}-conda-linux-gnu/sysroot"
        old = conda(self.folder / "old", arch, "--no-deps", *OLD_LIBRARIES)
        self.cxx_library = old / "lib/libstdc++.so.6"

    def _tool(self, name: str) -> str:
        return str(self.tools / f"bin/{self.arch}-conda-linux-gnu-{name}")

    def _linker_scripts(self) -> Path:
        """A folder whose files the linker takes in place of the libraries of those names."""
        folder = self.folder / "scripts"
        folder.mkdir(exist_ok=True)
        new = subprocess.check_output(
            [self._tool("g++"), "-print-file-name=libstdc++.a"], text=True
        )
        (folder / "libstdc++.so").write_text(f'INPUT("{self.cxx_library}" "{new.strip()}")\n')
        # OpenMP then comes from the copy that torch has loaded, whatever torch calls its file.
        (folder / "libgomp.so").write_text("/* Nothing. */\n")
        return folder

    def _environment(self) -> dict[str, str]:
        key = self.triple.replace("-", "_")
        tools = {"CC": "gcc", "CXX": "g++", "AR": "ar"}
        env = {f"{name}_{key}": self._tool(tool) for name, tool in tools.items()}
        env[f"CARGO_TARGET_{key.upper()}_LINKER"] = self._tool("gcc")
        # Messages name source files, which should not show the folders of whoever built them.
        flags = [f"--remap-path-prefix={Path.home()}=~", f"-Lnative={self._linker_scripts()}"]
        env["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(flags)
        env["PATH"] = os.pathsep.join([str(self.tools / "bin"), os.environ["PATH"]])
        return env

    def build(self, torch: native.Torch) -> Path:
        target = self.folder / f"torch-{torch.version}"
        native.reuse_dependencies(target)
        command = ["build", "--release", "--locked", "--lib", "--target", self.triple]
        native.cargo(torch, target, *command, **self._environment())
        library = Path(shutil.copy(target / self.triple / "release/libgraphbolt.so", target))
        # conda's compiler adds its own folder to the search path.
        subprocess.check_call(
            [Path(sys.executable).with_name("patchelf"), "--remove-rpath", library]
        )
        return library

    def fetch_torch(self, version: str) -> native.Torch:
        """Unpacks a torch without its dependencies, which is enough to build against."""
        folder = self.folder / f"package-{version}"
        torch = native.Torch(version, folder / "torch")
        if len(torch.release) != 3 or not version.replace(".", "").isdigit():
            sys.exit(f"'{version}' is not a full version of torch, such as 2.11.0")
        if torch.release < native.OLDEST_TORCH:
            sys.exit(f"graphbolt needs torch 2.11 or later, not {version}")
        if not any(folder.glob("torch-*.dist-info")):
            options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", str(folder)]
            options += ["--platform", self.tag, "--python-version", "3.12"]
            pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check"]
            subprocess.check_call([*pip, *options, f"torch=={version}"])
        return torch

    @property
    def tag(self) -> str:
        return f"manylinux_{GLIBC.replace('.', '_')}_{self.arch}"
