#!/usr/bin/env python3
"""Tests and times the graphbolt in this folder on a GPU, within 10 minutes.

Exit status: 0 if all is well, 1 if a step failed or ran out of time, 2 if there is no GPU, and 3
if the only fault is that the benchmark missed a goal.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
FAILED, NO_GPU, MISSED_GOAL = 1, 2, 3

# A step may also use what the earlier ones left, so their sum bounds the run.
SECONDS = {"setup": 90, "tests": 130, "stream": 85, "probe": 30, "sanitizer": 95, "benchmark": 150}
# A rehearsal compiles the stand-in, and may have few cores.
REHEARSAL_FACTOR = 4

PYTEST = [sys.executable, "-m", "pytest", "tests/gpu", "-v", "--tb=short", "--durations=10"]
PYTEST += ["-p", "no:cacheprovider"]
# Torch makes calls that it expects to fail, and those are not memory errors.
MEMCHECK = ["--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "86"]

SETUP = f"""
import pathlib, sys, torch, graphbolt
for file in (graphbolt.__file__, graphbolt.library_path()):
    assert pathlib.Path(file).is_relative_to(pathlib.Path.cwd()), f"not the bundle's: {{file}}"
device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
print(f"Python {{sys.version.split()[0]}}, torch {{torch.__version__}}, {{device}}")
sys.exit(0 if torch.cuda.is_available() else {NO_GPU})
"""
PROBE = "import torch; print(torch.ones(2, device='cuda').sum().item())"


class Steps:
    def __init__(self, logs: Path, is_rehearsal: bool) -> None:
        self.logs, self.factor = logs, REHEARSAL_FACTOR if is_rehearsal else 1
        self.start, self.summary = time.monotonic(), list[str]()
        self.environment = os.environ | {
            "PYTHONPATH": str(HERE / "python"),
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "XDG_CACHE_HOME": str(HERE / "target/cache"),
            "GRAPHBOLT_REQUIRE_GPU": "" if is_rehearsal else "1",
            "COLUMNS": "200",
        }
        if is_rehearsal:
            self.environment["CUDA_VISIBLE_DEVICES"] = ""

    def run(self, name: str, command: list[str], **environment: str) -> int | None:
        """The exit status, or `None` if time ran out."""
        due = sum(list(SECONDS.values())[: list(SECONDS).index(name) + 1]) * self.factor
        print(f"{time.monotonic() - self.start:4.0f} s: {name}", flush=True)
        with (self.logs / f"{name}.log").open("w") as log:
            child = subprocess.Popen(
                command,
                cwd=HERE,
                env=self.environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            return child.wait(max(self.start + due - time.monotonic(), 1))
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def lines(self, name: str) -> list[str]:
        return (self.logs / f"{name}.log").read_text(errors="replace").strip().splitlines()

    def note(self, name: str, verdict: str, details: list[str]) -> None:
        self.summary += [f"{name}: {verdict}", *(f"    {line[:160]}" for line in details)]

    def tests(self, name: str, command: list[str], **environment: str) -> bool:
        status = self.run(name, command, **environment)
        lines = self.lines(name)
        failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
        totals = [line for line in lines[:-1] if re.match(r"Ran on|=+ \d+ (passed|failed)", line)]
        # The last line is pytest's total, or the sanitizer's, or the test that hung.
        details = [line.strip("= ") for line in failures[:8] + totals + lines[-1:]]
        self.note(name, verdict_of(status), details)
        return status == 0


def verdict_of(status: int | None) -> str:
    return {0: "passed", None: "RAN OUT OF TIME"}.get(status, f"FAILED with status {status}")


def sanitize(steps: Steps, is_rehearsal: bool) -> bool:
    """Without the cache, each tensor is an allocation of its own, whose ends the tool knows."""
    quick, uncached = [*PYTEST, "-m", "quick"], {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    tool = shutil.which("compute-sanitizer", path=f"{os.getenv('PATH')}:/usr/local/cuda/bin")
    if tool is None:
        steps.note("sanitizer", "SKIPPED: compute-sanitizer is not installed", [])
    elif (status := steps.run("probe", [tool, *MEMCHECK, sys.executable, "-c", PROBE])) == 0:
        return steps.tests("sanitizer", [tool, *MEMCHECK, *quick], **uncached)
    else:
        reason = f"compute-sanitizer cannot run torch here; a probe {verdict_of(status)}"
        steps.note("sanitizer", f"SKIPPED: {reason}", steps.lines("probe")[-3:])
    if not is_rehearsal:
        return True
    steps.note("sanitizer", "its tests are rehearsed without the tool", [])
    return steps.tests("sanitizer", quick, **uncached)


def run_all(steps: Steps, is_rehearsal: bool) -> int:
    status = steps.run("setup", [sys.executable, "-c", SETUP])
    if status == NO_GPU and not is_rehearsal:
        steps.note("setup", "REFUSED: torch sees no GPU; --rehearse uses the stand-in", [])
        return NO_GPU
    is_ready = status in (0, NO_GPU)
    steps.note("setup", verdict_of(0 if is_ready else status), steps.lines("setup")[-5:])
    if not is_ready:
        return FAILED
    passed = [
        steps.tests("tests", PYTEST),
        steps.tests("stream", [*PYTEST, "--side-stream"]),
        sanitize(steps, is_rehearsal),
    ]
    status = steps.run("benchmark", [sys.executable, "benchmarks/gpu.py"])
    verdict = "MISSED A GOAL" if status == MISSED_GOAL else verdict_of(status)
    steps.note("benchmark", verdict, steps.lines("benchmark")[-60:])
    return status if all(passed) and status in (0, MISSED_GOAL) else FAILED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=HERE / "logs", help="a folder for the logs")
    parser.add_argument(
        "--rehearse", action="store_true", help="use the stand-in, which needs a C++ compiler"
    )
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    for name in SECONDS:
        (arguments.logs / f"{name}.log").unlink(missing_ok=True)
    (HERE / "target/cache").mkdir(parents=True, exist_ok=True)

    steps = Steps(arguments.logs, arguments.rehearse)
    status = run_all(steps, arguments.rehearse)
    lines = [f"graphbolt at {(HERE / 'COMMIT').read_text().strip()}", *steps.summary]
    if arguments.rehearse:
        lines.append("This was a rehearsal on the stand-in. Nothing ran on a GPU.")
    lines.append(f"Exit status {status} after {time.monotonic() - steps.start:.0f} s")
    (arguments.logs / "summary.txt").write_text("\n".join(lines) + "\n")
    print("", *lines, f"The logs are in {arguments.logs}", sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
