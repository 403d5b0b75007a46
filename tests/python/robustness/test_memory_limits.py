"""Under a limit such as `ulimit -v`, running out of memory is an error and never an abort."""

import os
import resource
import subprocess
import sys

import large_calls
import pytest
import torch
from helpers import fails
from processes import HANG_SECONDS, run_script
from ranks import on_ranks, small_graph

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")


@pytest.mark.slow
def test_every_large_call_fails_cleanly_until_it_fits():
    # Without the first setting, malloc serves calls from what building their inputs has freed.
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "131072", "RUST_BACKTRACE": "0"}
    command = [sys.executable, large_calls.__file__, "1000000"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=5 * HANG_SECONDS, env=env
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_loop_runs_on_one_thread_if_there_is_no_room_for_more():
    code = """
        import resource, time, numpy, torch, graphbolt as gb

        ids = torch.from_numpy(numpy.arange(200_000))
        torch.set_num_threads(1)
        loader = gb.NodeLoader(gb.Graph.from_edges(ids, ids), None, [1], batch_size=len(ids))
        torch.set_num_threads(64)
        time.sleep(0.15)  # The limits are not looked at on every call.
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (90 << 20), -1))
        print(torch.ops.graphbolt.isin(ids, ids[:7]).numpy().sum())
        print(gb.array.add(ids, 1).numpy()[-1], len(list(loader)), torch.get_num_threads())
    """
    assert run_script(code).split() == ["7", "200000", "1", "64"]


@on_ranks(2)
def test_a_rank_that_cannot_receive_its_rows_fails_the_call_on_all(world):
    rows = torch.arange(60.0)[:, None].repeat(1, 1024)
    parts = world.partitioned(small_graph(), features={"z": rows}, assignment=[0] * 59 + [1])
    if world.is_last:
        resource.setrlimit(resource.RLIMIT_AS, (large_calls.mapped_bytes() + (100 << 20), -1))
    with fails(RuntimeError, "allocate"):
        parts.fetch([0] * (40_000 if world.is_last else 1), ["z"])
    assert parts.fetch([3, 59], ["z"])["z"][:, 0].tolist() == [3, 59]
