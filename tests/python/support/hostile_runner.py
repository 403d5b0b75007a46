"""Runs generated scripts in a child with little memory, and says which of them went wrong.

A script is a list of statements over the names in `hostile_world`, so a failure can be pasted after
`from hostile_world import *`. GRAPHBOLT_FUZZ_SCALE multiplies the number of scripts, and
GRAPHBOLT_FUZZ_SEED gives other ones.
"""

import faulthandler
import json
import math
import mmap
import os
import random
import re
import resource
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import hostile_world
import pytest
import torch
from processes import HANG_SECONDS, SHM

SCALE = float(os.environ.get("GRAPHBOLT_FUZZ_SCALE", "1"))
SEED = os.environ.get("GRAPHBOLT_FUZZ_SEED", "0")

MEMORY_BYTES, FILE_BYTES = 512 << 20, 16 << 20
# Filling that much memory takes a second or two, so a script that computes this long has hung.
BUSY_SECONDS = 20
MOST_DEATHS = 3

needs_linux = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")


def script_of(generate, number):
    return generate(random.Random(f"{SEED}/{number}"))


def execute(script, note_line=lambda _: None):
    """Returns "returned", "raised", or "unmade" if it raised before its last statement."""
    names = dict(vars(hostile_world))
    torch.ops.graphbolt.set_seed(0)
    try:
        for at, line in enumerate(script):
            note_line(at)
            exec(line, names)
    except Exception as error:
        if hostile_world.is_a_bug(error):
            raise
        return "raised" if at == len(script) - 1 else "unmade"
    finally:
        names.clear()
    return "returned"


def confine(folder):
    os.chdir(folder)
    os.environ["RUST_BACKTRACE"] = "0"
    faulthandler.disable()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for limit, most in [
        (resource.RLIMIT_AS, used + MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, FILE_BYTES),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(limit, (most, most))
    for timer in (signal.SIGALRM, signal.SIGPROF):
        signal.signal(timer, signal.SIG_DFL)


def work(generate, numbers, place, report):
    for number in numbers:
        place[0] = number
        signal.alarm(HANG_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, BUSY_SECONDS)
        try:
            outcome = execute(script_of(generate, number), lambda at: place.__setitem__(1, at))
        except Exception as error:
            outcome = f"{type(error).__name__}: {str(error)[:300]}"
        report.write(json.dumps([number, place[1], outcome]).encode() + b"\n")


def outcomes(generate, count, folder):
    """`[number, last statement, outcome]` of each script. A new child follows one that dies."""
    place, deaths, start = memoryview(mmap.mmap(-1, 16)).cast("q"), [], 0
    results = []
    while start < count and len(deaths) < MOST_DEATHS:
        # In batches, since the report is a file too and has to stay below the limit.
        numbers = range(start, min(count, start + 20_000))
        with tempfile.TemporaryFile(buffering=0, dir=folder) as report:
            place[0] = start
            if (pid := os.fork()) == 0:
                try:
                    confine(folder)
                    work(generate, numbers, place, report)
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            report.seek(0)
            results += map(json.loads, report.read().splitlines())
        if code:
            how = signal.Signals(-code).name if code < 0 else f"status {code}"
            hung = -code in (signal.SIGALRM, signal.SIGPROF)
            deaths.append([*place, "it hung" if hung else f"it died with {how}"])
        start = place[0] + 1
    return results + deaths


def check(generate, count, folder, name):
    """Fails unless every script returns or raises. `name` starts their shared-memory names."""
    try:
        results = outcomes(generate, math.ceil(count * SCALE), folder)
    finally:
        for left in SHM.glob(f"graphbolt.{name}*"):
            left.unlink(missing_ok=True)
    tally, kinds = Counter(), {}
    for number, line, outcome in results:
        if outcome in ("returned", "raised", "unmade"):
            tally[outcome] += 1
        else:
            text = "\n    ".join([outcome, *script_of(generate, number)[: line + 1]])
            kind = number if outcome.startswith("it ") else re.sub(r"\d+", "", outcome)
            kinds.setdefault(kind, []).append(f"script {number}: {text}")
    print(f"scripts: {dict(tally)}")
    if kinds:
        shortest = (f"{min(it, key=len)}\n    ({len(it)} like it)" for it in kinds.values())
        pytest.fail("\n".join(shortest), pytrace=False)
    return tally
