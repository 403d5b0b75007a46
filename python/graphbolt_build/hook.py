"""Hatchling's build hook: puts the native library into a wheel that pins its torch."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from graphbolt_build import native

DEFAULT_TORCH = "2.11.0"


class NativeLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        return [] if native.find_torch() else [f"torch=={os.environ.get('TORCH', DEFAULT_TORCH)}"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        torch = native.require_torch()
        build_data["dependencies"].append(f"torch=={torch.version}")
        if version == "editable":
            native.build_in_place(torch)
            return
        library = native.build(torch, native.ROOT / "target/wheel")
        build_data["force_include"][str(library)] = f"graphbolt/lib/{torch.library_name}"
        # The library knows nothing of Python, so one wheel serves every version of it.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
