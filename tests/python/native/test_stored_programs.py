"""Programs that a released version saved still run, and give what they gave then.

`tests/fixtures/programs-1.py` has their source.
"""

import json
from pathlib import Path

import torch
from helpers import ids

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
RESULTS = json.loads((FIXTURES / "programs-1.json").read_text())
SEEDS = ids([3, 9, 7])


def as_lists(results):
    return {name: [[str(it.dtype), it.tolist()] for it in each] for name, each in results.items()}


def test_a_torchscript_module():
    # torch 2.16 has this under a private name only.
    module = torch.jit._serialization.load(FIXTURES / "script-1.pt")
    # TorchScript optimises a module after its first runs.
    for _ in range(3):
        assert as_lists(module(SEEDS, 5)) == RESULTS["script"]


def test_an_exported_program():
    module = torch.export.load(FIXTURES / "export-1.pt2").module()
    assert as_lists(module(SEEDS)) == RESULTS["export"]
