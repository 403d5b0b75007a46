"""Thread counts, forked children, new interpreters and the memory that they share."""

import contextlib
import multiprocessing
import os
import pickle
import runpy
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from pathlib import Path

import pytest
import torch

# Turns a hang into a failure. It is not a limit on speed.
HANG_SECONDS = 120

THREAD_COUNTS = (1, 2, 8)

# Forks from a process that has done the slow imports and nothing else, which saves seconds for
# each child. Optimisers and DDP import torch._dynamo.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(
    ["graphbolt", "pytest", "scipy.special", "torch._dynamo", "tqdm"]
)

SHM = Path("/dev/shm")

needs_dev_shm = pytest.mark.skipif(not SHM.is_dir(), reason="shared memory is not in /dev/shm")


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def loader_threads():
    """How many threads the loaders have now. They are not Python's, so the system is asked."""
    time.sleep(0.01)  # A thread that has been joined stays listed for a moment.
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            count += (task / "comm").read_text() == "graphbolt-load\n"
    return count


def per_thread_count(function, seed=7):
    """The results of `function` with 1, 2 and 8 threads, each after `set_seed(seed)`."""
    results = []
    for count in THREAD_COUNTS:
        with threads(count):
            torch.ops.graphbolt.set_seed(seed)
            results.append(function())
    return results


def in_fork(function):
    """Returns `function()` from a forked child.

    The function must avoid large torch operations: torch's OpenMP pool does not survive a fork.
    """
    read_end, write_end = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(read_end)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(HANG_SECONDS)
            try:
                reply = pickle.dumps((True, function()))
            except BaseException:
                reply = pickle.dumps((False, traceback.format_exc()))
            with os.fdopen(write_end, "wb") as pipe:
                pipe.write(reply)
        finally:
            os._exit(0)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as pipe:
        reply = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code != 0:
        pytest.fail("the child hung" if code == -signal.SIGALRM else f"the child died: {code}")
    succeeded, value = pickle.loads(reply)
    if not succeeded:
        pytest.fail(f"the child raised:\n{value}")
    return value


def run_script(code, *arguments):
    """Runs `code` in a new interpreter and returns what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_program(path, *arguments):
    """Runs a Python file as `__main__` in an empty folder, with torch and graphbolt loaded already.

    A test of what happens on import needs `run_script` instead.
    """
    command = [str(it) for it in (path, *arguments)]
    with tempfile.TemporaryDirectory() as folder:
        process = FORK_SERVER.Process(target=_become, args=(command, folder))
        process.start()
        try:
            process.join(5 * HANG_SECONDS)
            assert process.exitcode is not None, f"{path} hung"
        finally:
            process.kill()
        output = [Path(folder, name).read_text() for name in ("stdout", "stderr")]
    return subprocess.CompletedProcess(command, process.exitcode, *output)


def _become(command, folder):
    os.chdir(folder)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), descriptor)
    # As in a new interpreter. The program's own workers would otherwise use a fork server too.
    multiprocessing.set_start_method(None, force=True)
    sys.argv = command
    sys.path.insert(0, os.path.dirname(command[0]))
    runpy.run_path(command[0], run_name="__main__")


def run_example(name, *arguments):
    """Runs one of the Rust examples, which `make test` builds, and returns what it prints."""
    target = Path(__file__).resolve().parents[3] / f"target/torch-{torch.__version__.split('+')[0]}"
    program = target / "release/examples" / name
    if not program.exists():
        pytest.skip("the Rust examples are not built: run make test")
    env = os.environ | {"LD_LIBRARY_PATH": str(Path(torch.__file__).parent / "lib")}
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def _shared_files():
    """Those that this process has mapped. Tests that run beside it have files there too."""
    maps = map(str.split, Path("/proc/self/maps").read_text().splitlines())
    inodes = {int(fields[4]) for fields in maps if fields[5:] and fields[5].startswith(str(SHM))}
    with os.scandir(SHM) as entries:
        return {
            Path(it) for it in entries if it.name.startswith("graphbolt.") and it.inode() in inodes
        }


def copy_and_find(graph, name):
    """Copies a raw graph to shared memory. Returns the owner and the one file that backs it."""
    before = _shared_files()
    owner = graph.copy_to_shared_memory(name)
    (path,) = _shared_files() - before
    return owner, path
