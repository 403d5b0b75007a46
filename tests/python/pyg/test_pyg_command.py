"""``python -m graphbolt.pyg``, and the processes that an enabled program starts."""

import subprocess
import sys

import pyg_support  # noqa: F401
import pytest

from graphbolt.pyg.__main__ import main

PROGRAM = """
import os, subprocess, sys
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader, ShaDowKHopSampler
import atexit, pickle
from beside import RING

class Both(torch.utils.data.IterableDataset):
    def __init__(self, *loaders):
        self.loaders = loaders

    def __iter__(self):
        return (next(iter(it)).x.tolist() for it in (*self.loaders, NeighborLoader(data, [1])))

data = Data(x=torch.arange(3), edge_index=torch.tensor(RING))
if __name__ == "__main__":
    both = Both(NeighborLoader(data, [1, 1]), ShaDowKHopSampler(data, 1, 1))
    if sys.argv[1] == "child":
        print("child", *both)
        sys.exit()
    child = subprocess.Popen([sys.executable, __file__, "child"])
    options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": "spawn"}
    batches = list(torch.utils.data.DataLoader(both, **options))
    child.wait()
    atexit.register(lambda: print(len(pickle.loads(pickle.dumps(Both())).loaders)))
    print(*sys.argv[1:], *batches)
    sys.exit(3)
"""


@pytest.mark.slow
def test_an_unchanged_script_with_a_spawned_worker_and_a_new_interpreter(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    (tmp_path / "beside.py").write_text("RING = [[1, 2, 0], [0, 1, 2]]")
    command = [sys.executable, "-m", "graphbolt.pyg", tmp_path / "train.py", "--help", "-m"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    batches = "[0, 1, 2] [0, 1] [0, 1]"
    assert done.stdout.splitlines() == [f"child {batches}", f"--help -m {batches}", "0"], (
        done.stderr
    )
    assert done.returncode == 3


@pytest.mark.parametrize("arguments", [[], ["-m"], ["no such.py"]])
def test_without_a_program_it_says_how_it_is_used(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: python -m graphbolt.pyg" in capsys.readouterr().err
