"""New Python environments, and the programs that are run in them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UV = Path(sys.executable).with_name("uv")
VERSION = re.search(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.M)[1]

sys.path.insert(0, str(ROOT / "python"))
from graphbolt_build import native, portable  # noqa: E402, F401

sys.path.pop(0)


def run(*command, cwd, **variables):
    """The output of a command that must succeed. It sees nothing of the checkout or of make."""
    hidden = ("PYTHONPATH", "VIRTUAL_ENV", "TORCH", "MAKEFLAGS")
    env = {name: it for name, it in os.environ.items() if name not in hidden} | variables
    done = subprocess.run(command, cwd=cwd, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def environment(folder, *packages, python=sys.executable):
    """The interpreter of a new environment that has pip."""
    run(UV, "venv", "--seed", "--python", python, "env", cwd=folder)
    if packages:
        run(UV, "pip", "install", "--python", "env", *packages, cwd=folder)
    return folder / "env/bin/python"


def code_block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)[1]


def run_the_readme(*python, cwd, **variables):
    """Runs the README's program, and returns the report for a bug as a dict."""
    (cwd / "readme.py").write_text(code_block("README.md", "python"))
    both = (
        "import runpy; runpy.run_path('readme.py'); runpy.run_module('graphbolt', {}, '__main__')"
    )
    lines = run(*python, "-c", both, cwd=cwd, **variables).splitlines()
    report = {key: value.strip() for key, _, value in (it.partition(":") for it in lines)}
    assert report["graphbolt"] == VERSION
    assert Path(report["Library"]).is_relative_to(cwd)
    return report
