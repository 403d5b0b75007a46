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
# The versions of torch that one wheel is to serve, separated by spaces.
SEVERAL = "GRAPHBOLT_WHEEL_TORCH"


class NativeLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        if os.environ.get(SEVERAL) or native.find_torch():
            return []
        return [f"torch=={os.environ.get('TORCH', DEFAULT_TORCH)}"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if several := os.environ.get(SEVERAL, "").split():
            torches = sorted(map(native.fetch_torch, several), key=lambda torch: torch.release)
            libraries = [native.build(torch, torch.folder.parent / "build") for torch in torches]
            # No specifier lists versions. One in between is refused at import, by name.
            build_data["dependencies"].append(
                f"torch>={torches[0].version},<={torches[-1].version}"
            )
        else:
            torches = [native.require_torch()]
            build_data["dependencies"].append(f"torch=={torches[0].version}")
            if version == "editable":
                native.build_in_place(torches[0])
                return
            libraries = [native.build(torches[0], native.ROOT / "target/wheel")]

        for torch, library in zip(torches, libraries, strict=True):
            build_data["force_include"][str(library)] = f"graphbolt/lib/{torch.library_name}"
        # The library knows nothing of Python, so one wheel serves every version of it.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
