"""Hatchling's build hook: puts native libraries into a wheel that requires their torch."""

import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from graphbolt_build import native, portable

# `make wheel` sets these: the versions of torch, separated by spaces, and the architecture.
SEVERAL, ARCH = "GRAPHBOLT_WHEEL_TORCH", "GRAPHBOLT_WHEEL_ARCH"


class NativeLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        if os.environ.get(SEVERAL) or native.find_torch():
            return []
        # The newest is what uv installs beside the result, since it resolves before it builds.
        return [f"torch=={os.environ['TORCH']}" if os.environ.get("TORCH") else "torch>=2.11"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if several := os.environ.get(SEVERAL, "").split():
            toolchain = portable.Toolchain(os.environ.get(ARCH) or platform.machine())
            torches = list(map(toolchain.fetch_torch, several))
            libraries, tag = list(map(toolchain.build, torches)), toolchain.tag
        else:
            torches = [native.require_torch()]
            if version == "editable":
                native.build_in_place(torches[0])
                libraries = []
            else:
                libraries = [native.build(torches[0], native.ROOT / "target/wheel")]
            tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")

        build_data["dependencies"].append(native.requirement(torches))
        for torch, library in zip(torches, libraries, strict=False):
            build_data["force_include"][str(library)] = f"graphbolt/lib/{torch.library_name}"
        # The library knows nothing of Python, so one wheel serves every version of it.
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")
