"""What a long run meets: very many batches, and a full disk or /dev/shm."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import HANG_SECONDS, needs_dev_shm

WORKLOADS = Path(__file__).resolve().parents[1] / "support/soak_workloads.py"


def run(*arguments, within=()):
    command = [*within, sys.executable, WORKLOADS, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * HANG_SECONDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="memory cannot be measured")
def test_a_hundred_thousand_batches_leave_memory_flat():
    before, after = run("batches", "100000")
    # Ten bytes a batch, or a hundred for each batch of one kind.
    assert after["bytes"] - before["bytes"] < 1 << 20
    assert after["mappings"] - before["mappings"] < 20
    assert after["files"] <= before["files"]
    assert after["threads"] <= before["threads"] + 2


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """The findings of a process with a /dev/shm and a disk of its own, of a megabyte each."""
    folder = tmp_path_factory.mktemp("disk")
    mounts = 'for at in /dev/shm "$0"; do mount -t tmpfs -o size=1m none "$at" || exit; done'
    within = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts}; exec "$@"', folder]
    if not shutil.which("unshare") or subprocess.run([*within, "true"]).returncode:
        pytest.skip("a private mount namespace is not permitted here")
    return run("full", folder, within=within)


@needs_dev_shm
@pytest.mark.parametrize("room", ["too little room", "no room"])
@pytest.mark.parametrize("call", ["copy", "save", "partition", "send"])
def test_a_full_file_system_is_an_error(full, room, call):
    # Sending is torch's work, and its message has the wrong errno.
    assert ("shared memory" if call == "send" else "No space left on device") in full[room][call]


@needs_dev_shm
def test_a_full_file_system_harms_nothing_that_was_there(full):
    assert full["too little room"]["left"] == full["no room"]["left"] == []
    assert full["kept"] == [[7, 7], 20_000]
    assert full["sampled"] == [0, 0]
    assert full["afterwards"] == 7
