"""Every op and method, with hostile arguments and broken graphs: it returns or it raises.

`hostile_runner.py` says how to read a failure, and how to run for longer.
"""

import os
import signal

import hostile_runner
import pytest
from helpers import fused
from hostile_calls import Calls, CallsAfterFreeing
from hostile_runner import check, needs_linux, outcomes
from hostile_world import write_parts
from valid_calls import PREFIX, schemas

pytestmark = needs_linux

NAME = f"hostile-{os.getpid()}-"


def label(schema):
    owner = str(schema.arguments[0].type) if "::" not in schema.name else ""
    words = owner.removeprefix(PREFIX), schema.name.split("::")[-1], schema.overload_name
    return ".".join(filter(None, words))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    write_parts(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("schema", sorted(schemas(), key=label), ids=label)
def test_a_hostile_call_returns_or_raises(schema, folder, monkeypatch):
    monkeypatch.chdir(folder)
    owner = fused().copy_to_shared_memory(NAME)
    tally = check(Calls(schema, folder, NAME), 50 * max(len(schema.arguments), 1), folder, NAME)
    assert tally["returned"] > 0, "no call got past the checks"
    assert tally["unmade"] < tally["returned"] + tally["raised"]
    del owner


ON_GRAPHS = [it for it in schemas() if any(arg.type.kind() == "ClassType" for arg in it.arguments)]


@pytest.mark.slow
@pytest.mark.parametrize("schema", sorted(ON_GRAPHS, key=label), ids=label)
def test_an_error_path_reads_no_freed_storage(schema, folder, monkeypatch):
    monkeypatch.chdir(folder)
    tally = check(CallsAfterFreeing(schema, folder, NAME), 10 * len(schema.arguments), folder, NAME)
    assert tally["returned"] + tally["raised"] > 0


def stored(section, key):
    return f"state(g)[{section!r}][{key!r}]"


INDPTR, TWO = stored("relation.0", "indptr"), "tensor([0, 2])"
ORIGINS, UNFILTERED = stored("whole.0", "origins"), "2, False, None, None, False, None, None"

# What long runs have found, which a short one can miss.
FOUND = {
    "too-large-to-fill": ["ops.array_full(2, 2**31, 32)"],
    "too-large-to-count": ["ops.array_arange(0, 2**28, 64)"],
    "offsets-under-a-walk": [
        f"g = csc(); {INDPTR}.data.fill_(0)",
        f"ops.random_walk(g, {TWO}, [0])",
    ],
    "offsets-under-a-split": [f"g = csc(); {INDPTR}.data.fill_(0)", "g.split_edges(0.5, 0.5)"],
    "offsets-under-fusing": [f"g = typed(); {INDPTR}.data[-1] = 7", "g.fused()"],
    "a-scalar-attribute": [
        f"g = csc(); {stored('edge_attributes.0', 'w')}.data = tensor(1.0)",
        "g.partition('parts', 1, [], [])",
    ],
    "a-scalar-under-new-nodes": [
        f"g = csc(); {stored('node_attributes.0', 'born')}.data = tensor(1)",
        f"ops.add_edges(g, {TWO}, {TWO}, 0, on_edges(2), None, [(0, 8, on_nodes(), [], {{}})])",
    ],
    "a-short-attribute-under-new-edges": [
        f"g = csc(); {stored('edge_attributes.0', 'w')}.resize_(1)",
        f"use(ops.add_edges(g, {TWO}, {TWO}, 0, on_edges(2)))",
    ],
    "freed-times": [
        f"g, times = gb.Graph(csc()), freed({TWO})",
        "g.sample_neighbors([0, 2], 2, time='t', times=times, window=5)",
    ],
    "freed-index": [f"ops.index_select(torch.ones(3, requires_grad=True), freed({TWO}.byte()))"],
    "freed-nodes": [
        "block = [[tensor(ids).int()] for ids in ([0, 1], [1], [6])]",
        f"ops.nodeflow_from_blocks(freed({TWO}.int()), *block, [2], [1])",
    ],
    "freed-attribute": [f"g = typed(); freed({stored('node_attributes.0', 'y')})", "g.fused()"],
    "freed-origins": [
        f"g = part('csc'); {stored('edge_attributes.0', 'w')}.fill_(-1); freed({ORIGINS})",
        f"g.filtered_blocks(0, [{TWO}], [[2]], False, False, 'w', {UNFILTERED})",
    ],
    "short-origins": [
        f"g = part('csc'); {ORIGINS}.data = tensor([0])",
        f"g.filtered_blocks(0, [{TWO}], [[2]], False, False, None, {UNFILTERED})",
    ],
    "freed-matrix": [
        "g = fused(); g.set_node_attributes({'y': freed(torch.ones(2, 4).T)})",
        f"g.copy_to_shared_memory({NAME!r})",
    ],
}


@pytest.mark.parametrize("script", FOUND.values(), ids=FOUND)
def test_a_call_that_has_gone_wrong_before(script, folder, monkeypatch):
    monkeypatch.chdir(folder)
    tally = check(lambda _: script, 1, folder, NAME)
    assert tally["returned"] + tally["raised"] > 0


def test_the_runner_tells_each_way_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(hostile_runner, "BUSY_SECONDS", 0.5)
    endings = {
        "pass": "returned",
        "raise RuntimeError('no')": "raised",
        "bytearray(1 << 30)": "raised",
        "raise RuntimeError('internal error')": "RuntimeError: internal error",
        f"import os; os.kill(os.getpid(), {signal.SIGSEGV:d})": "it died with SIGSEGV",
        "while True: pass": "it hung",
        "ops.set_seed(1)": "returned",
    }
    lines = list(endings)
    monkeypatch.setattr(hostile_runner, "script_of", lambda _, number: [lines[number]])
    found = sorted(outcomes(None, len(lines), tmp_path))
    assert [outcome for *_, outcome in found] == list(endings.values())
