"""Builds the library so that it runs on any Linux with glibc 2.28, as torch's own wheels do.

The compiler and the old glibc come from conda-forge. The compiler's C++ library is newer than such
a system's, so the library is linked against a list of the symbols that an old one has, and gets a
copy of the few others that it needs.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from graphbolt_build import native

GLIBC = "2.28"
# conda-forge's name for each architecture.
PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
GCC = "14"
# The newest versions of the C++ library's symbols that the tag manylinux_2_28 allows.
NEWEST = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}
SECTIONS = {"FUNC": ".text", "OBJECT": ".data", "TLS": '.section .tbss,"awT"'}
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

    def _tool(self, name: str) -> str:
        return str(self.tools / f"bin/{self.arch}-conda-linux-gnu-{name}")

    def _library(self, name: str) -> str:
        command = [self._tool("g++"), f"-print-file-name={name}"]
        return subprocess.check_output(command, text=True).strip()

    def _old_cxx_library(self, folder: Path) -> Path:
        """A library for linking only: it has the old symbols' names and versions, and no code."""
        command = [self._tool("readelf"), "--dyn-syms", "--wide", self._library("libstdc++.so")]
        pattern = r" (FUNC|OBJECT|TLS) +\w+ +\w+ +\d+ (\w+)@+(GLIBCXX|CXXABI)_([\d.]+)$"
        found = re.findall(pattern, subprocess.check_output(command, text=True), re.MULTILINE)
        dated = sorted((tuple(map(int, it[3].split("."))), it) for it in found)
        # Of a symbol's several versions, the newest that is allowed comes last and stays.
        symbols = {
            name: (kind, f"{family}_{version}")
            for numbers, (kind, name, family, version) in dated
            if numbers <= NEWEST[family]
        }
        code, names = [], defaultdict(list)
        for name, (kind, version) in symbols.items():
            code.append(
                f"{SECTIONS[kind]}\n.globl {name}\n.type {name}, STT_{kind}\n{name}: .zero 8\n"
            )
            names[version].append(f"{name};")
        (folder / "old.s").write_text("".join(code))
        script = (f"{version} {{ {' '.join(each)} }};\n" for version, each in names.items())
        (folder / "old.map").write_text("".join(script))
        flags = ["-shared", "-nostdlib", "-Wl,-soname,libstdc++.so.6,--version-script,old.map"]
        subprocess.check_call([self._tool("gcc"), *flags, "old.s", "-o", "old.so"], cwd=folder)
        return folder / "old.so"

    def _linker_scripts(self) -> Path:
        """A folder whose files the linker takes in place of the libraries of those names."""
        folder = self.folder / "scripts"
        folder.mkdir(exist_ok=True)
        old, new = self._old_cxx_library(folder), self._library("libstdc++.a")
        (folder / "libstdc++.so").write_text(f'INPUT("{old}" "{new}")\n')
        # OpenMP then comes from the copy that torch has loaded, whatever torch calls its file.
        (folder / "libgomp.so").write_text("/* Nothing. */\n")
        return folder

    def _environment(self) -> dict[str, str]:
        key = self.triple.replace("-", "_")
        tools = {"CC": "gcc", "CXX": "g++", "AR": "ar"}
        env = {f"{name}_{key}": self._tool(tool) for name, tool in tools.items()}
        env[f"CARGO_TARGET_{key.upper()}_LINKER"] = self._tool("gcc")
        # Messages name source files, which should not show the folders of whoever built them.
        hidden = [f"{Path.home()}=~", f"{native.ROOT}=graphbolt"]
        mapping = shlex.join(f"-ffile-prefix-map={it}" for it in hidden)
        env |= {"CFLAGS": mapping, "CXXFLAGS": mapping, "CC_SHELL_ESCAPED_FLAGS": "1"}
        flags = [f"--remap-path-prefix={it}" for it in hidden]
        flags.append(f"-Lnative={self._linker_scripts()}")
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
