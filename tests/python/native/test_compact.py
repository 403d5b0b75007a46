"""`unique_and_compact` and `isin` against naive models, with each kind of id table."""

import models
import numpy as np
import pytest
import torch
from helpers import INTEGERS, assert_same, fails, ids, ops

# (dtype, lowest id, highest id). Dense ranges get a direct table, sparse ones a 32-bit hash
# table, and spans over 2**32 a 64-bit one.
RANGES = {
    "dense32": (torch.int32, 0, 5000),
    "dense": (torch.int64, 0, 5000),
    "dense-negative": (torch.int64, -3000, 2000),
    "dense-at-min": (torch.int64, -(2**63), -(2**63) + 5000),
    "dense-at-max": (torch.int64, 2**63 - 5000, 2**63 - 1),
    "sparse": (torch.int64, 0, 10**9),
    "sparse-offset": (torch.int64, 2**50, 2**50 + 10**9),
    "all-of-int32": (torch.int32, -(2**31), 2**31 - 1),
    "span-2**32-2": (torch.int64, 0, 2**32 - 2),
    "span-2**32-1": (torch.int64, 0, 2**32 - 1),
    "span-2**32": (torch.int64, 0, 2**32),
    "all-of-int64": (torch.int64, -(2**63), 2**63 - 1),
}


def pool(low, high, size, rng):
    """Ids in `low..=high`, both ends among them."""
    return np.concatenate([[low, high], rng.integers(low, high, size, endpoint=True)])


def check_compact(src, dst, unique_dst, dtype=torch.int64):
    expected = models.unique_and_compact(src, dst, unique_dst)
    actual = ops.unique_and_compact(ids(src, dtype), ids(dst, dtype), ids(unique_dst, dtype))
    assert_same(actual, [ids(values, dtype) for values in expected])


def check_isin(elements, test_elements, dtype=torch.int64):
    actual = ops.isin(ids(elements, dtype), ids(test_elements, dtype))
    assert_same(actual, ids(models.isin(elements, test_elements), torch.bool))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_compact_example(dtype):
    given = [8, 3, 8, 5, 1], [5, 4, 4], [4, 5]
    expected = [4, 5, 8, 3, 1], [2, 3, 2, 1, 4], [1, 0, 0]
    actual = ops.unique_and_compact(*(ids(values, dtype) for values in given))
    assert_same(actual, [ids(values, dtype) for values in expected])


@pytest.mark.parametrize("size", [5, 300, 70_000])
@pytest.mark.parametrize("name", RANGES)
def test_compact_against_the_model(name, size):
    dtype, low, high = RANGES[name]
    rng = np.random.default_rng(size)
    values = pool(low, high, size // 2, rng)
    src = [*rng.choice(values, size).tolist(), high, low]
    unique_dst = rng.choice(values, size // 5).tolist()
    dst = rng.choice(src + unique_dst, size // 3).tolist()
    check_compact(src, dst, unique_dst, dtype)


@pytest.mark.parametrize(
    "given",
    [([], [], []), ([3, 3, 1], [], []), ([], [], [2, 1]), ([], [1], [2, 1]), ([4], [4], [])],
)
def test_compact_of_empty_inputs(given):
    check_compact(*given)


def test_a_repeated_destination_stays_and_maps_to_its_first_position():
    actual = ops.unique_and_compact(ids([7, 9, 4]), ids([4, 7]), ids([7, 4, 7, 4]))
    assert [part.tolist() for part in actual] == [[7, 4, 7, 4, 9], [0, 4, 1], [1, 0]]


@pytest.mark.parametrize("step", [1, 2**10, 2**16, 2**32, 2**48])
def test_ids_that_share_their_low_bits(step):
    values = [step * i for i in range(5000)]
    check_compact(values[::-1] + values, values[::7], values[:10])
    check_isin(values, values[::3])


@pytest.mark.parametrize("known", [[1, 3], [1, 10**9], [-(2**63), 1], []], ids=str)
@pytest.mark.parametrize("missing", [2, 0, -1, 4, 2**32 + 1, 2**63 - 1])
def test_an_unknown_destination_is_an_index_error(known, missing):
    with fails(IndexError, "dst_ids", missing):
        ops.unique_and_compact(ids(known), ids([*known, missing]), ids(known[:1]))


def test_calls_leave_nothing_behind():
    for scale in (1, 10**6, 2**40):
        check_compact([scale * i for i in range(100)], [], [])
        with fails(IndexError, f"dst_ids[0] = {5 * scale} is in neither"):
            ops.unique_and_compact(ids([0, 99 * scale]), ids([5 * scale]), ids([]))
        check_compact([99 * scale, 5 * scale, 0], [0], [7 * scale])
        check_isin([0, 5 * scale, 7 * scale], [0, 99 * scale])


def test_positions_that_do_not_fit_the_dtype_are_an_error():
    src = torch.arange(-100, 100).to(torch.int8)
    with fails(RuntimeError, "positions overflow"):
        ops.unique_and_compact(src, src[:0], src[:0])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_isin_dtypes(dtype):
    info = torch.iinfo(dtype)
    check_isin([5, info.min, 2, 5, info.max, 9], [9, 5, 5, info.max], dtype)


@pytest.mark.parametrize("size", [5, 300, 70_000])
@pytest.mark.parametrize("name", RANGES)
def test_isin_against_the_model(name, size):
    dtype, low, high = RANGES[name]
    rng = np.random.default_rng(size)
    values = pool(low, high, size // 2, rng)
    info = torch.iinfo(dtype)
    outside = [low - 1, high + 1, low + 2**32, high - 2**32, info.min, info.max, -1, 0]
    elements = [*rng.choice(values, size).tolist(), low, high]
    elements += [value for value in outside if info.min <= value <= info.max]
    members = rng.choice(values, size // 4).tolist()
    check_isin(elements, members, dtype)
    check_isin(elements, [*members, high, low], dtype)


@pytest.mark.parametrize("given", [([], []), ([0, 1], []), ([], [1])])
def test_isin_of_empty_inputs(given):
    check_isin(*given)


def test_isin_of_ten_million_elements():
    elements, members = (
        torch.randint(2_000_000, (10_000_000,)),
        torch.randint(2_000_000, (500_000,)),
    )
    table = torch.zeros(2_000_000, dtype=torch.bool)
    table[members] = True
    assert_same(ops.isin(elements, members), table[elements])
