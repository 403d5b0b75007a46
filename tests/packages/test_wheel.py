"""The wheel in dist/ installs and runs where there is no compiler, and on the oldest glibc."""

import os
import platform
import re
import shlex
import sys
import zipfile
from pathlib import Path

import pytest
from environments import ROOT, UV, VERSION, environment, portable, run, run_the_readme

ARCH = os.environ.get("GRAPHBOLT_WHEEL_ARCH") or platform.machine()
TAG = f"manylinux_2_28_{ARCH}"
WHEEL = ROOT / f"dist/graphbolt-{VERSION}-py3-none-{TAG}.whl"
FILES = zipfile.ZipFile(WHEEL).namelist()
MINORS = sorted(re.findall(r"libgraphbolt_pytorch_(\d+\.\d+)", " ".join(FILES)))
RECORDED = ["-m", "pytest", "-q", "-p", "no:cacheprovider"]
RECORDED += [ROOT / "tests/python/graph/test_recorded.py"]

not_emulated = pytest.mark.skipif(platform.machine() != ARCH, reason="it is for another processor")


def conda_python(version):
    folder = ROOT / f"target/manylinux-{ARCH}/python-{version}"
    return portable.conda(folder, ARCH, f"python={version}") / "bin/python"


def test_auditwheel_agrees_with_the_tag(folder):
    """Torch's own libraries stay out of the wheel, and it needs no other that a system may lack."""
    tools = Path(sys.executable).parent
    command = [tools / "auditwheel", "repair", "-w", folder, WHEEL]
    command += ["--exclude", "libtorch*.so", "--exclude", "libc10.so"]
    run(*command, cwd=folder, PATH=f"{tools}:{os.environ['PATH']}")
    (written,) = folder.glob("*.whl")
    assert TAG in written.name
    assert all(int(it) <= 28 for it in re.findall(r"manylinux_2_(\d+)", written.name))
    repaired = zipfile.ZipFile(written).namelist()
    assert {it for it in repaired if not it.endswith("/")} == set(FILES)


@not_emulated
def test_pip_picks_a_torch_on_the_oldest_python(folder):
    python = environment(folder, python=conda_python("3.10"))
    no_compiler = {"cwd": folder, "PATH": str(python.parent)}
    run(python, "-m", "pip", "install", "--no-compile", WHEEL, **no_compiler)
    assert run_the_readme(python, **no_compiler)["Python"].startswith("3.10.")


@not_emulated
def test_uv_picks_a_torch_and_the_import_says_how_to_undo_an_upgrade(folder):
    python = environment(folder, python=conda_python("3.14"))
    no_compiler = {"cwd": folder, "PATH": str(python.parent)}
    install = [UV, "pip", "install", "--python", python]
    run(*install, WHEEL, **no_compiler)
    assert run_the_readme(python, **no_compiler)["torch"].startswith(f"{MINORS[-1]}.")

    others = ",".join(f"!={it}.*" for it in MINORS)
    run(*install, f"torch{others}", **no_compiler)
    code = "try: import graphbolt\nexcept ImportError as error: print(error)"
    advice = re.search(r"Run `pip install (.*?)`", run(python, "-c", code, **no_compiler))
    run(*install, *shlex.split(advice[1]), **no_compiler)
    run_the_readme(python, **no_compiler)


@not_emulated
@pytest.mark.parametrize("minor", MINORS)
def test_the_latest_patch_of_each_torch_gives_the_recorded_bits(minor, folder):
    python = environment(folder, WHEEL, f"torch=={minor}.*", "pytest", "torch-geometric")
    assert f"_{minor}." in run_the_readme(python, cwd=folder)["Library"]
    run(python, *RECORDED, cwd=folder)


def test_glibc_2_28_gives_the_recorded_bits(folder):
    """On x86-64, with the oldest C++ library too. For another processor it needs qemu-user."""
    toolchain, packages = portable.Toolchain(ARCH), folder / "packages"
    options = ["--python-platform", f"{ARCH}-manylinux_2_28", "--python-version", "3.12"]
    wanted = [WHEEL, f"torch=={MINORS[0]}.*", "pytest", "torch-geometric"]
    run(UV, "pip", "install", "--target", packages, *options, *wanted, cwd=folder)

    (loader,) = toolchain.sysroot.glob("lib64/ld-linux-*")
    python = conda_python("3.12")
    if ARCH == "x86_64":
        old = ["--no-deps", "libstdcxx-ng=7.5", "libgcc-ng=7.5"]
        of_gcc = portable.conda(toolchain.folder / "old", ARCH, *old) / "lib"
    else:
        of_gcc = python.parents[1] / "lib"
    start = ["env"] if platform.machine() == ARCH else [f"qemu-{ARCH}", "-E"]
    start += [f"LD_PRELOAD={of_gcc}/libstdc++.so.6", loader]
    python = [*start, "--library-path", f"{loader.parent}:{of_gcc}", python]
    report = run_the_readme(*python, cwd=folder, PYTHONPATH=str(packages))
    assert report["System"].endswith(f"{ARCH}-with-glibc2.28")
    run(*python, *RECORDED, cwd=folder, PYTHONPATH=str(packages))
