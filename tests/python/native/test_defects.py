"""A test for each defect of DGL's GraphBolt that we must not have."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
import torch
from helpers import (
    EDGE_TIMES,
    FLOATS,
    INDICES,
    INDPTR,
    INTEGERS,
    NODE_TIMES,
    TYPES,
    WEIGHTS,
    all_fields,
    assert_same,
    columns,
    every_scheme,
    fails,
    from_fields,
    from_state,
    fused,
    ids,
    ops,
    random_csc,
    sample,
    state_of,
    strided,
    temporal,
)
from processes import copy_and_find, in_fork, needs_dev_shm, per_thread_count
from rows import assert_whole_samples_fit, positions


def test_results_depend_on_neither_the_thread_count_nor_the_calling_thread():
    graph = fused(**random_csc())

    def run():
        return [sample(graph, None, [5]).indices for _ in range(2)]

    expected, *others = per_thread_count(run, seed=1)
    assert_same(others, [expected] * 2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run).result()
        ops.set_seed(1)
        assert_same(pool.submit(run).result(), expected)


def test_forked_workers_do_not_inherit_a_used_generator():
    graph = fused([0, 1000], torch.arange(1000))

    def draw(worker_seed):
        torch.manual_seed(worker_seed)
        return tuple(sample(graph, [0], [8]).indices.tolist())

    draw(0)
    assert len({in_fork(lambda: draw(1)), in_fork(lambda: draw(2)), draw(1)}) == 3


@pytest.mark.parametrize("size", [256, 257, 100_000])
def test_compact_keeps_first_appearance_at_every_size_and_accepts_minus_one(size):
    src = torch.randperm(size) - 1
    given = torch.cat([src, src.flip(0)]), ids([-1, 5]), ids([5])
    expected = models.unique_and_compact(*(tensor.tolist() for tensor in given))
    assert [part.tolist() for part in ops.unique_and_compact(*given)] == expected


def test_strides_are_honoured_everywhere():
    assert ops.isin(ids([1, 2, 3, 4])[::2], ids([3])).tolist() == [False, True]

    def run(view):
        indptr, indices, types, weights, node_times, edge_times, nodes, times = (
            view(torch.tensor(values))
            for values in (INDPTR, INDICES, TYPES, WEIGHTS, NODE_TIMES, EDGE_TIMES, [3, 0], [5, 7])
        )
        graph = fused(indptr, indices, types=types, node={"t": node_times}, w=weights, t=edge_times)
        ops.set_seed(1)
        subs = [
            graph.in_subgraph(nodes),
            sample(graph, nodes, [1, 1, 1, 1], weight="w"),
            sample(graph, nodes, [9], replace=True, labor=True),
            temporal(graph, nodes, times, [-1], node_time="t", edge_time="t"),
        ]
        return [
            [(s.indptr, s.indices, s.original_edge_ids, s.type_per_edge) for s in subs],
            graph.sample_negative_edges_uniform((nodes, nodes), 2, 9),
            ops.unique_and_compact(indices, nodes, times),
            ops.isin(indices, nodes),
            ops.index_select(weights, nodes),
            ops.index_select_csc(indptr, weights, nodes, None),
            ops.expand_indptr(indptr, torch.int64, node_times, None),
        ]

    assert_same(run(strided), run(torch.clone))


@pytest.mark.parametrize("row", [[3, 2], [5, 8], [-1, 2], [8, 9], [0, 2**62], [-(2**63), 2]])
def test_a_broken_range_is_an_error_when_it_is_read(row):
    indptr = ids([0, 1, *row])
    graph, broken = fused(indptr, w=WEIGHTS), ids([2])
    for call in (
        lambda: graph.in_subgraph(broken),
        lambda: sample(graph, broken, [1]),
        lambda: sample(graph, broken, [-1], weight="w"),
        lambda: sample(graph, broken, [2], replace=True, labor=True),
        lambda: temporal(graph, broken, [1], [1]),
        lambda: ops.index_select_csc(indptr, ids(INDICES), broken, None),
    ):
        with fails(RuntimeError, "indptr"):
            call()
    assert columns(sample(graph, [0], [-1])) == [[0]]


@pytest.mark.parametrize("source", [4, -1, 2**40])
def test_a_source_used_as_a_node_id_is_checked(source):
    graph = fused(INDPTR, [1, source, 3, 0, 3, 1, 2], node={"t": NODE_TIMES})
    with fails(RuntimeError, "indices", source):
        temporal(graph, [0], [9], [-1], node_time="t")
    assert columns(temporal(graph, [3], [9], [-1], node_time="t")) == [[5, 6]]


@pytest.mark.parametrize(
    ("field", "short", "cause"),
    [
        ("indices", ids([1, 2]), "there are 2 edges"),
        ("type_per_edge", ids([0, 1]), "type_per_edge has 2"),
        ("node_attributes", {"time": ids([0])}, "time has 1"),
        ("edge_attributes", {"w": torch.ones(2), "time": ids(EDGE_TIMES)}, "w has 2"),
        ("edge_attributes", {"w": torch.ones(7), "time": ids([0, 0])}, "time has 2"),
    ],
)
def test_lengths_after_a_setter_are_checked(field, short, cause):
    graph = from_fields(all_fields())
    getattr(graph, f"set_{field}")(short)
    with fails(RuntimeError, cause):
        temporal(graph, [3], [9], [-1], weight="w", node_time="time", edge_time="time")
    if not isinstance(short, dict):
        with fails(RuntimeError, cause):
            graph.in_subgraph(ids([3]))


@pytest.mark.parametrize(
    ("types", "fanouts"),
    [(None, []), (TYPES, []), (None, [-2]), (TYPES, [1, 1, 1, -2]), (None, [1, 1])],
)
def test_fanouts_are_checked(types, fanouts):
    with fails(RuntimeError, "fanout"):
        sample(fused(types=types), [0], fanouts)
    with fails(RuntimeError, "fanout"):
        temporal(fused(types=types), [0], [1], fanouts)


@pytest.mark.parametrize("types", [[1, 0, 0], [0, 1, 0], [0] * 40 + [1] + [0] * 200 + [1] * 99])
def test_unsorted_types_are_an_error_when_sampling_per_type(types):
    graph = fused([0, len(types)], [0] * len(types), types=types)
    with fails(RuntimeError, "type"):
        sample(graph, [0], [1, 1])
    assert columns(sample(graph, [0], [-1])) == [list(range(len(types)))]


@every_scheme
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("bad", [-1.0, float("nan"), float("inf"), float("-inf")])
def test_a_bad_weight_in_a_visited_group_is_an_error(bad, dtype, replace, labor):
    options = {"replace": replace, "labor": labor, "weight": "w"}
    for degree in (3, 300):
        weights = torch.ones(degree + 2, dtype=dtype)
        weights[degree - 1] = bad
        graph = fused([0, degree, degree + 2], torch.arange(degree + 2), w=weights)
        for k in (1, -1, 400):
            with fails(RuntimeError, "edge 2", "finite and not negative"):
                sample(graph, [1, 0], [k], **options)
        assert sample(graph, [1], [1], **options).indptr.tolist() == [0, 1]


@every_scheme
@pytest.mark.parametrize(
    "weights",
    [
        torch.tensor([0.1] * 9 + [0.0999999, 0]),
        torch.tensor([1e-45, 0, 1e-45, 3e-45, 1e-45]),
        torch.tensor([3e38, 3e38, 1e-45, 1e-45, 0]),
        torch.tensor([5e-324, 5e-324, 0, 5e-324, 5e-324], dtype=torch.float64),
        torch.tensor([1.7e308, 5e-324, 1.7e308, 5e-324, 0], dtype=torch.float64),
        torch.tensor([6e-8, 6e-8, 65504, 6e-8, 0], dtype=torch.float16),
        torch.tensor([1e-38, 1, 0, 3e38, 1], dtype=torch.bfloat16),
    ],
    ids=["under-one", "tiny32", "both32", "tiny64", "both64", "float16", "bfloat16"],
)
def test_awkward_weights_still_give_the_full_count(weights, replace, labor):
    degree, copies = len(weights), 300
    indptr = ids(range(0, degree * copies + 1, degree), torch.int32)
    graph = fused(indptr, torch.arange(degree * copies), w=weights.repeat(copies))
    keep = (weights != 0).tolist()
    sub = sample(graph, None, [3], replace=replace, labor=labor, weight="w")
    models.assert_valid_sample(
        graph, sub, range(copies), [3], replace, lambda _, e: keep[e % degree]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
@pytest.mark.parametrize("dtype", [np.bool_, np.float16])
def test_narrow_weights_are_not_converted_whole(dtype):
    def child():
        # Zeroed pages cost no memory until written, but a converted copy would: 256 MiB or more.
        count = 2**26
        indices, weights = np.zeros(count, np.int32), np.zeros(count, dtype)
        weights[:4] = 1
        graph = fused([0, 8, count], torch.from_numpy(indices), w=torch.from_numpy(weights))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        picked = columns(sample(graph, [0], [5], weight="w"))
        return picked, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before

    picked, grown_kib = in_fork(child)
    assert picked == [[0, 1, 2, 3]]
    assert grown_kib < 48 * 1024


def test_labor_tickets_of_sources_beyond_the_node_count_do_not_collide():
    count = 10_000
    indices = torch.arange(count)[:, None] + ids([0, count, 2 * count])
    graph = fused(3 * torch.arange(count + 1), indices.flatten())
    sub = sample(graph, None, [3], replace=True, labor=True)
    picks = positions(sub.indptr, sub.original_edge_ids, 3)
    assert_whole_samples_fit(picks, [1, 1, 1], 3, True, True)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float32], ids=str)
@pytest.mark.parametrize("degree", [1000, 1001, 5000])
def test_temporal_groups_follow_one_rule_at_every_degree(degree, dtype):
    graph = fused([0, degree], [0] * degree, t=(torch.arange(degree) % 100).to(dtype))
    early = [e for e in range(degree) if e % 100 < 1]
    for k in (-1, len(early), degree):
        assert columns(temporal(graph, [0, 0], [1, 0], [k], edge_time="t")) == [early, []]
    (picked,) = columns(temporal(graph, [0], [1], [5], edge_time="t"))
    assert len(set(picked) & set(early)) == len(picked) == 5


def test_empty_and_negative_nodes_in_whole_row_selection():
    assert fused().in_subgraph(ids([])).indptr.tolist() == [0]
    assert fused().in_subgraph(ids([])).indices.tolist() == []
    actual = ops.index_select_csc(ids(INDPTR), ids(INDICES), ids([]), None)
    assert_same(actual, [ids([0]), ids([])])
    with fails(IndexError, "nodes[0] = -2"):
        fused().in_subgraph(ids([-2]))
    with fails(IndexError, "nodes[0] = -2"):
        ops.index_select_csc(ids(INDPTR), ids(INDICES), ids([-2]), None)


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS, torch.complex128], ids=str)
def test_index_select_csc_accepts_every_dtype(dtype):
    data = ids(INDICES).to(dtype)
    actual = ops.index_select_csc(ids(INDPTR), data, ids([2, 0]), None)
    assert_same(actual, [ids([0, 2, 5]), data[[3, 4, 0, 1, 2]]])


@pytest.mark.parametrize(("nodes", "k"), [([0], 2**31), ([0] * 4, 2**30), ([0] * 2**12, 2**20)])
def test_an_int32_result_indptr_does_not_overflow(nodes, k):
    with fails(RuntimeError, "overflow int32"):
        sample(fused(ids(INDPTR, torch.int32)), nodes, [k], replace=True)


@pytest.mark.parametrize(
    ("ratio", "max_node_id", "name"),
    [(-1, 4, "negative_ratio"), (1, 0, "max_node_id"), (1, -3, "max_node_id")],
)
def test_negative_sampling_arguments_are_checked(ratio, max_node_id, name):
    with fails(RuntimeError, name):
        fused().sample_negative_edges_uniform((ids([0]), ids([1])), ratio, max_node_id)


def test_a_shared_tensor_outlives_its_graph(shm_name):
    owner = fused(w=WEIGHTS).copy_to_shared_memory(shm_name)
    loaded = ops.load_from_shared_memory(shm_name)
    indices, weights = owner.indices(), loaded.edge_attributes()["w"][1:]
    del owner, loaded
    assert (indices.tolist(), weights.tolist()) == (INDICES, WEIGHTS[1:])


def test_copying_to_a_name_in_use_makes_a_new_object(shm_name):
    earlier = fused().copy_to_shared_memory(shm_name)
    reader = ops.load_from_shared_memory(shm_name)
    later = fused([0, 1], [42]).copy_to_shared_memory(shm_name)
    assert earlier.indices().tolist() == reader.indices().tolist() == INDICES
    del earlier
    assert ops.load_from_shared_memory(shm_name).indices().tolist() == [42]
    del later
    with fails(RuntimeError, "no such name"):
        ops.load_from_shared_memory(shm_name)


def test_a_forked_child_does_not_remove_the_name(shm_name):
    owners = [fused().copy_to_shared_memory(shm_name)]
    in_fork(owners.clear)
    assert ops.load_from_shared_memory(shm_name).indices().tolist() == INDICES


@needs_dev_shm
def test_shared_metadata_is_validated(shm_name):
    owner, path = copy_and_find(fused(), shm_name)
    with path.open("r+b") as file:
        file.write(b"\xff" * path.stat().st_size)
    with fails(RuntimeError, "does not hold a graph"):
        ops.load_from_shared_memory(shm_name)
    del owner


@pytest.mark.parametrize(
    ("outer", "inner", "value", "cause"),
    [
        ("independent_tensors", "indptr", ids([INDPTR]), "indptr must be 1-D"),
        ("independent_tensors", "type_per_edge", ids([0]), "type_per_edge has 1"),
        ("independent_tensors", "node_type_offset", ids([0, 4]), "node_type_offset has 2"),
        ("node_attributes", "time", ids([0]), "'time' has shape [1]"),
        ("edge_attributes", "w", torch.ones(8), "'w' has shape [8]"),
    ],
)
def test_setstate_applies_the_constructors_checks(outer, inner, value, cause):
    state = state_of(from_fields(all_fields()))
    state[outer][inner] = value
    with fails(RuntimeError, cause):
        from_state(state)
