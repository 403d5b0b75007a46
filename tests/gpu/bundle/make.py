"""Writes a folder that tests and times graphbolt on a machine with a GPU and no toolchain."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import torch

import graphbolt

ROOT = Path(__file__).resolve().parents[3]
MOST_BYTES = 64 << 20
# The newest symbols that Ubuntu 24.04 has.
NEWEST = {"GLIBC": (2, 39), "GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15)}

HELPERS = ["chi_square", "exact", "helpers", "processes", "rows", "sampling_model", "walk_models"]
# They keep their paths. Only a rehearsal reads the kernels' sources.
CONTENTS = [
    "python/graphbolt/**/*.py",
    "tests/gpu/*.py",
    "tests/gpu/host/*.*",
    *(f"tests/python/support/{name}.py" for name in HELPERS),
    "benchmarks/gpu.py",
    "src/cuda/*.cu*",
]


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def ensure_portable(library: Path) -> None:
    needed = re.findall(r"\b([A-Z]+)_(\d[\d.]*)$", output_of("objdump", "-p", library), re.M)
    for family, version in needed:
        if family in NEWEST and tuple(map(int, version.split("."))) > NEWEST[family]:
            sys.exit(f"{library.name} needs {family} {version}, which Ubuntu 24.04 lacks")


def commit() -> str:
    changed = output_of("git", "status", "--porcelain")
    return output_of("git", "rev-parse", "HEAD") + (" with uncommitted changes" if changed else "")


def main(folder: Path) -> None:
    library = Path(graphbolt.library_path())
    ensure_portable(library)
    files = {file.relative_to(ROOT): file for it in CONTENTS for file in ROOT.glob(it)}
    files[Path("python/graphbolt/lib", library.name)] = library
    files[Path("run.py")] = Path(__file__).with_name("run.py")
    size = sum(file.stat().st_size for file in files.values())
    if size >= MOST_BYTES:
        sys.exit(f"the bundle would have {size >> 20} MiB, but must be under {MOST_BYTES >> 20}")

    if (folder / "COMMIT").exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    (folder / "COMMIT").write_text(commit() + "\n")
    # Or pytest would take its settings from a checkout around the bundle.
    (folder / "pytest.ini").write_text("[pytest]\n")
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / name)
    print(
        f"Wrote {size / 2**20:.1f} MiB for torch {torch.__version__}. Run: python3 {folder}/run.py"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
