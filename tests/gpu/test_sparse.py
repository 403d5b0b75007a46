"""A sparse routine gives the CPU's result on a GPU, or else an error that names it."""

import pytest
import torch
from devices import GPU, assert_as_on_cpu, assert_fails_as_on_cpu, assert_refused, moved
from graphs import seeds, shuffled
from helpers import WIDTHS, ids, ops, strided

from graphbolt import array
from graphbolt.sparse import COO, CSR

SHAPE, ENTRIES = (40, 30), 700
ROWS, COLS = ids([7, 39, 0, 7]), ids([3, 3, 29, 0])
VALUES = torch.arange(ENTRIES) * 37 % 101 / 8

# A method and its arguments, after the name of its op.
SHARED = [
    ("has_duplicate", "has_duplicate"),
    ("row_nnz", "row_nnz", ROWS),
    ("row_nnz", "row_nnz", 7),
    ("is_nonzero", "is_nonzero", ROWS, COLS),
    ("get_data", "get_data", ROWS, COLS),
    ("get_data_and_indices", "get_data_and_indices", ROWS, COLS),
    ("transpose", "transpose"),
    ("slice_rows", "slice_rows", ROWS),
    ("slice_rows", "slice_rows", ROWS[:0]),
    ("slice_row_range", "slice_rows", 5, 20),
    ("slice_matrix", "slice_matrix", ROWS, COLS),
    ("sample_rows", "sample_rows", ROWS, 3),
    ("sample_rows", "sample_rows", ROWS, -1),
    ("topk", "topk", ROWS, 3, VALUES),
    ("sort", "sort"),
]
OWN = {
    "csr": [
        ("row_indices", "row_indices", 7),
        ("row_data", "row_data", 7),
        ("to_coo", "to_coo"),
        ("to_coo", "to_coo", True),
    ],
    "coo": [
        ("row_data_and_indices", "row_data_and_indices", 7),
        ("to_csr", "to_csr"),
        ("sort", "sort", True),
        ("coalesce", "coalesce"),
    ],
}
ROUTINES = [(f"{form}_{op}", *rest) for form, own in OWN.items() for op, *rest in SHARED + own]

ARRAY_ROUTINES = {
    "clone": [ROWS],
    "as_bits": [ROWS, 32],
    "add": [ROWS, COLS],
    "sub": [5, ROWS],
    "mul": [ROWS, 3],
    "div": [ROWS, -2],
    "lt": [ROWS, 8],
    "hstack": [ROWS, COLS],
    "index_select": [VALUES, ROWS],
    "scatter": [ROWS, ids([2, 0, 3, 1])],
    "repeat": [ROWS, COLS],
    "relabel_": [[ROWS, COLS]],
    "pack": [torch.stack([ROWS, COLS]), 0],
    "concat_slices": [VALUES, COLS],
}

# When one of these gains a GPU form, take it off the list.
CPU_ONLY = {
    f"{form}_{op}"
    for form in ("csr", "coo")
    for op in ("is_nonzero", "get_data", "get_data_and_indices", "slice_matrix", "topk")
}
CPU_ONLY |= {"coo_row_nnz", "coo_slice_rows", "coo_slice_row_range", "coo_sample_rows"}
CPU_ONLY |= {"coo_row_data_and_indices", "nodeflow_from_blocks"}
CPU_ONLY |= {f"array_{name}" for name in ARRAY_ROUTINES}


def matrix(form, width=torch.int64, with_ids=True, entries=ENTRIES):
    """It has empty rows, and cells with several entries."""
    row, col = (strided(torch.randint(size, [entries], dtype=width)) for size in (38, 30))
    coo = COO(row, col, torch.randperm(entries, dtype=width), shape=SHAPE)
    built = coo if form == "coo" else coo.to_csr()
    return built if with_ids else type(built)(*built._fields[:2], shape=SHAPE)


def check(op, function, *arguments):
    if op in CPU_ONLY:
        assert_refused(op, function, *moved(arguments))
    else:
        assert_as_on_cpu(function, *arguments)


@pytest.mark.parametrize("routine", ROUTINES, ids=[it[0] for it in ROUTINES])
@pytest.mark.parametrize("width", WIDTHS, ids=str)
def test_matrices(routine, width):
    op, method, *arguments = routine
    arguments = [it.to(width) if getattr(it, "dtype", 0) == torch.int64 else it for it in arguments]
    for with_ids, entries in [(True, ENTRIES), (False, ENTRIES), (True, 0)]:
        if entries == 0 and op in CPU_ONLY:
            continue
        given = matrix(op[:3], width, with_ids, entries)
        check(op, getattr(type(given), method), given, *arguments)


@pytest.mark.parametrize("name", ARRAY_ROUTINES)
def test_arrays(name):
    check(f"array_{name}", getattr(array, name), *ARRAY_ROUTINES[name])


@pytest.mark.parametrize("remap", [False, True])
@pytest.mark.parametrize("form", ["csr", "coo"])
@pytest.mark.parametrize("with_ids", [False, True])
def test_a_slice_of_a_nodeflow(form, remap, with_ids):
    flow = shuffled().sample_blocks(seeds(), [3, 2]).to_nodeflow()
    start, end = flow.layer_offsets[1:3].tolist()
    edge_ids = torch.randperm(len(flow.indices)) if with_ids else None
    arguments = flow.indptr, flow.indices, edge_ids, form, start, start, end, remap
    check("nodeflow_slice", ops.nodeflow_slice, *arguments)


def test_a_nodeflow_from_blocks():
    def from_blocks(graph, listed):
        return graph.sample_blocks(listed, [3, 2]).to_nodeflow()

    check("nodeflow_from_blocks", from_blocks, shuffled(), seeds())


def test_every_op_is_listed():
    names = {schema.name for schema in torch._C._jit_get_all_schemas()}
    names = {name.removeprefix("graphbolt::") for name in names if "graphbolt::" in name}
    found = {name for name in names if name.startswith(("csr_", "coo_", "array_"))}
    # These take no tensor, or are the constructors' checks.
    others = {"array_new", "array_full", "array_arange", "csr_validate", "coo_validate"}
    listed = {it[0] for it in ROUTINES} | {f"array_{name}" for name in ARRAY_ROUTINES}
    assert found == listed | others


@pytest.mark.parametrize("replace", [False, True])
def test_sampling_rows_with_a_seed(replace):
    assert_as_on_cpu(CSR.sample_rows, matrix("csr"), ROWS, 40, replace=replace, seed=3)
    assert_as_on_cpu(CSR.sample_rows, matrix("csr"), ROWS, -1, prob=VALUES, replace=replace)


def test_true_flags_are_accepted():
    csr, coo = matrix("csr").sort(), matrix("coo").sort(True)
    assert_as_on_cpu(CSR, *csr._fields[:3], shape=SHAPE, sorted=True)
    assert_as_on_cpu(COO, *coo._fields[:3], shape=SHAPE, row_sorted=True, col_sorted=True)


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_conversion_to_scipy_is_refused(form):
    given = moved(matrix(form))
    assert_refused("to_scipy", given.to_scipy, moved(VALUES))
    assert_refused(f"build a {type(given).__name__} from", given.to_scipy)


@pytest.mark.real_gpu
@pytest.mark.parametrize("form", ["csr", "coo"])
def test_conversion_to_torch_and_back(form):
    def there_and_back(given, values):
        converted = given.to_torch(values)
        return converted.to_dense(), type(given).from_torch(converted)

    assert_as_on_cpu(there_and_back, matrix(form), VALUES)


def csr(indptr, indices, data=None, **flags):
    return CSR(indptr, indices, data, shape=(2, 3), **flags)


def coo(row, col, **flags):
    return COO(row, col, shape=(2, 3), **flags)


SMALL = csr([0, 2, 3], [2, 0, 1], [5, 1, 1])
BAD_CALLS = {
    "offsets": (csr, ids([0, 2, 1]), ids([0])),
    "column": (csr, ids([0, 1, 1]), ids([3])),
    "entry id": (csr, ids([0, 1, 1]), ids([0]), ids([-1])),
    "sorted": (lambda *arrays: csr(*arrays, sorted=True), ids([0, 2, 2]), ids([1, 0])),
    "row": (coo, ids([2]), ids([0])),
    "row_sorted": (lambda *arrays: coo(*arrays, row_sorted=True), ids([1, 0]), ids([0, 0])),
    "col_sorted": (lambda *arrays: coo(*arrays, col_sorted=True), ids([1, 1]), ids([2, 0])),
    "row_nnz": (CSR.row_nnz, SMALL, ids([0, 2])),
    "row_data": (CSR.row_data, SMALL, -1),
    "slice_rows": (CSR.slice_rows, SMALL, ids([-1])),
    "range": (CSR.slice_rows, SMALL, 1, 3),
    "sample_rows": (CSR.sample_rows, SMALL, ids([2]), 1),
    "no permutation": (CSR.to_coo, SMALL, True),
    "short prob": (lambda it, prob: it.sample_rows([0], 1, prob=prob), SMALL, torch.ones(5)),
    "bad prob": (lambda it, prob: it.sample_rows([0], 1, prob=prob), SMALL, -torch.ones(6)),
    "unchecked to_csr": (ops.coo_to_csr, ids([2]), ids([0]), None, 2, 3, False, False),
    "unchecked to_coo": (ops.csr_to_coo, ids([0, 2, 1]), ids([0]), None, 2, 3, False, False),
    "unchecked transpose": (ops.csr_transpose, ids([0, 1, 1]), ids([3]), None, 2, 3, False),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input(call):
    assert_fails_as_on_cpu(*call)


def test_mixed_devices():
    given = moved(matrix("csr"))
    assert_refused("same device", given.slice_rows, ROWS)
    assert_refused("same device", given.sample_rows, [0], 1, prob=VALUES)
    assert_refused("same device", matrix("csr").row_nnz, ROWS.to(GPU))
    assert_refused("same device", coo, ids([0]).to(GPU), ids([0]))
