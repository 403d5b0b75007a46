"""`graphbolt.array`, against Python's integers and lists."""

import itertools
import operator

import numpy as np
import pytest
import torch
from helpers import assert_same, fails, ids, strided
from processes import per_thread_count
from sparse_helpers import (
    VALUES,
    assert_matches,
    bits_of,
    both_widths,
    other_width,
)

import graphbolt as gb


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": toward_zero}

every_value_type = pytest.mark.parametrize("kind", VALUES, ids=str)


def forms(values, dtype):
    tensor = torch.tensor(values, dtype=dtype)
    return [tensor, strided(tensor), tensor.numpy()]


def relabelled(arrays):
    numbers = {}
    new = [[numbers.setdefault(old, len(numbers)) for old in array] for array in arrays]
    return new, list(numbers)


def joined(slices):
    """The slices end to end, their lengths and their offsets."""
    lengths = [len(each) for each in slices]
    return list(itertools.chain(*slices)), lengths, [0, *itertools.accumulate(lengths)][:-1]


def packed(rows, pad):
    return joined([row[: row.index(pad)] if pad in row else row for row in rows])


def test_the_models_give_the_examples():
    assert [toward_zero(7, b) for b in (2, -2)] == [3, -3]
    assert relabelled([[9, 4, 9], [2, 4]]) == ([[0, 1, 0], [2, 1]], [9, 4, 2])
    assert packed([[4, -1, 6], [-1, 2, 2], [7, 8, 9]], -1) == ([4, 7, 8, 9], [1, 0, 3], [0, 1, 1])
    assert joined([[5, 6], [], [5, 6, 7]])[::2] == ([5, 6, 5, 6, 7], [0, 2, 2])


def test_examples():
    assert_matches(gb.array.sub(10, [3, 12]), [7, -2])
    assert_matches(gb.array.div(7, [2, -2]), [3, -3])
    assert_matches(gb.array.scatter([5, 6, 7], [2, 0, 1]), [6, 7, 5])
    assert_matches(gb.array.repeat([5, 6, 7], [2, 0, 1]), [5, 5, 7])
    arrays = ids([9, 4, 9]), ids([2, 4])
    assert_matches(gb.array.relabel_(list(arrays)), [9, 4, 2])
    assert_matches(arrays, ([0, 1, 0], [2, 1]))
    result = gb.array.pack([[4, -1, 6], [-1, 2, 2], [7, 8, 9]], -1)
    assert_matches(result, ([4, 7, 8, 9], [1, 0, 3], [0, 1, 1]))
    assert_matches(gb.array.concat_slices([5, 6, 7], [2, 0, 3]), ([5, 6, 5, 6, 7], [0, 2, 2]))


@both_widths
@pytest.mark.parametrize("length", [0, 1, 5])
def test_new_arrays(length, dtype):
    limits, bits = torch.iinfo(dtype), {"bits": 32} if dtype == torch.int32 else {}
    assert_matches(gb.array.new(length, **bits), [0] * length, dtype)
    for value in (limits.min, -3, limits.max):
        assert_matches(gb.array.full(value, length, **bits), [value] * length, dtype)
    for low in (limits.min, -2, 2**24 + 1, limits.max - length):
        expected = list(range(low, low + length))
        assert_matches(gb.array.arange(low, low + length, **bits), expected, dtype)


def test_bad_new_arrays():
    array = gb.array
    for bits in (0, 16, -32):
        for call, *arguments in (
            (array.new, 1),
            (array.arange, 0, 1),
            (array.full, 0, 1),
            (array.as_bits, [1]),
        ):
            with fails(RuntimeError, "bits"):
                call(*arguments, bits)
    for length in (-1, 2**50, 2**62):
        for call, *arguments in ((array.new,), (array.arange, 0), (array.full, 0)):
            with fails(RuntimeError, length if length < 0 else "too large"):
                call(*arguments, length)
    with fails(RuntimeError, "too large"):
        array.arange(-(2**63), 2**63 - 1)


@both_widths
def test_clone_is_independent(dtype):
    for source in forms([4, -5, 6], dtype):
        copy = gb.array.clone(source)
        assert_matches(copy, [4, -5, 6], dtype)
        copy.zero_()
        assert source.tolist() == [4, -5, 6]


@both_widths
@pytest.mark.parametrize("values", [[], [-(2**31), 0, 2**31 - 1]], ids=["empty", "limits"])
def test_as_bits(values, dtype):
    other = other_width(dtype)
    for source in forms(values, dtype):
        assert_matches(gb.array.as_bits(source, bits_of(other)), values, other)
    source = ids(values, dtype)
    assert gb.array.as_bits(source, bits_of(dtype)) is source


@both_widths
@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("length", [0, 1, 100])
def test_arithmetic(length, name, dtype):
    rng, call, model = np.random.default_rng(length), getattr(gb.array, name), ARITHMETIC[name]
    a, b = (
        rng.integers(1, [[30_000], [90]], (2, length)) * rng.choice([-1, 1], (2, length))
    ).tolist()
    for left, right in zip(forms(a, dtype), forms(b, dtype), strict=True):
        for sides in ((left, right), (left, b), (a, right)):
            assert_matches(call(*sides), list(map(model, a, b)), dtype)
        for scalar in (-7, 7):
            assert_matches(call(left, scalar), [model(x, scalar) for x in a], dtype)
            assert_matches(call(scalar, right), [model(scalar, x) for x in b], dtype)
        assert (left.tolist(), right.tolist()) == (a, b)


@both_widths
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_is_exact_or_an_error(name, dtype):
    limits, call = torch.iinfo(dtype), getattr(gb.array, name)
    root = int(limits.max**0.5)
    edges = [limits.min, limits.min + 1, -root - 1, -2, -1, 0, 1, root, root + 1, limits.max]
    for a, b in itertools.product(edges, edges):
        exact = None if (name, b) == ("div", 0) else ARITHMETIC[name](a, b)
        left, right = ids([a], dtype), ids([b], dtype)
        for sides in ((left, right), (left, b), (a, right)):
            if exact is not None and limits.min <= exact <= limits.max:
                assert_matches(call(*sides), [exact], dtype)
            else:
                with fails(RuntimeError, "divides by zero" if exact is None else "overflows"):
                    call(*sides)


@both_widths
def test_overflow_is_judged_element_by_element(dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    a = ids([high, low, 1], dtype)
    assert_matches(gb.array.add(a, [low, high, 1]), [-1, -1, 2], dtype)
    assert_matches(gb.array.sub(a, a), [0, 0, 0], dtype)
    assert_matches(gb.array.mul(a, [-1, 1, low]), [-high, low, low], dtype)
    assert_matches(gb.array.div(a, [-1, 1, -1]), [-high, low, -1], dtype)


@both_widths
def test_lt_and_hstack(dtype):
    for a in forms([3, -4, 2, 1], dtype):
        assert_matches(gb.array.lt(a, 2), [0, 1, 0, 1], dtype)
        assert_matches(gb.array.lt(a, -4), [0, 0, 0, 0], dtype)
        assert_matches(gb.array.hstack(a, [5, 6, 7, 8]), [3, -4, 2, 1, 5, 6, 7, 8], dtype)
    assert_matches(gb.array.lt(ids([], dtype), 0), [], dtype)
    assert_matches(gb.array.hstack([], ids([], dtype)), [], dtype)


@pytest.mark.parametrize("name", [*ARITHMETIC, "hstack"])
def test_arrays_that_do_not_match(name):
    call = getattr(gb.array, name)
    for a, b, cause in (
        ([1, 2], [1], "b has 1"),
        ([1], [1, 2], "b has 2"),
        ([], [1], "b has 1"),
        ([[1, 2]], [[1, 2]], "a must be 1-D"),
    ):
        with fails(RuntimeError, cause):
            call(a, b)
    with fails(RuntimeError, "b must be int32"):
        call(ids([1], torch.int32), ids([1]))
    for a, b, cause in (
        ([1], [1.5], "b must hold integers"),
        ([1], 1.5, "b must"),
        (torch.ones(1), [1], "a must hold integers"),
        ("1", [1], "a must be a tensor"),
        ([1], None, "b must be a tensor"),
    ):
        with fails(TypeError, cause):
            call(a, b)


@both_widths
@every_value_type
@pytest.mark.parametrize("length", [0, 1, 40])
def test_index_select_scatter_and_repeat(length, kind, dtype):
    rng = np.random.default_rng(length)
    plain, order = rng.integers(-99, 99, length), rng.permutation(length)
    index, repeats = rng.integers(0, length or 1, 2 * length), rng.integers(0, 4, length)
    arrays = [forms(each.tolist(), dtype) for each in (index, order, repeats)]
    for values, at, to, counts in zip(forms(plain.tolist(), kind), *arrays, strict=True):
        assert_matches(gb.array.index_select(values, at), plain[index], kind)
        assert_matches(gb.array.scatter(values, to), plain[np.argsort(order)], kind)
        assert_matches(gb.array.scatter(gb.array.index_select(values, to), to), plain, kind)
        assert_matches(gb.array.repeat(values, counts), plain.repeat(repeats), kind)


@pytest.mark.parametrize(
    ("value", "kind"),
    [(-7, torch.int32), (2**63 - 1, torch.int64), (0.5, torch.float32), (0.1, torch.float64)],
    ids=str,
)
def test_index_select_of_one_index_gives_a_number(value, kind):
    for values in forms([0, value], kind):
        assert_matches(gb.array.index_select(values, 1), value)


@both_widths
@pytest.mark.parametrize("view", [torch.clone, strided], ids=["contiguous", "strided"])
@pytest.mark.parametrize("lengths", [[0], [1], [0, 9, 0], [30, 1, 500]], ids=str)
def test_relabel(lengths, view, dtype):
    limits, rng = torch.iinfo(dtype), np.random.default_rng(0)
    pool = [limits.min, -1, 0, limits.max, *rng.integers(0, limits.max, 300).tolist()]
    old = [rng.choice(pool, length).tolist() for length in lengths]
    arrays, (new, mapping) = [view(ids(each, dtype)) for each in old], relabelled(old)
    assert_matches(gb.array.relabel_(arrays), mapping, dtype)
    assert_matches(tuple(arrays), tuple(new), dtype)


def test_relabel_writes_only_to_the_views():
    base = ids([9, 8, 4, 7, 9, 6, 4, 2])
    assert_matches(gb.array.relabel_([base[:5:2], base[6:]]), [9, 4, 2])
    assert_matches(base, [0, 8, 1, 7, 0, 6, 1, 2])


def test_relabel_takes_the_rows_or_columns_of_an_edge_index():
    by_rows, by_columns = ids([[9, 4, 9], [2, 4, 7]]), ids([[9, 2], [4, 4], [9, 7]]).T
    for edges in (by_rows, by_columns):
        assert_matches(gb.array.relabel_(list(edges)), [9, 4, 2, 7])
        assert edges.tolist() == [[0, 1, 0], [2, 1, 3]]


def test_relabel_refuses_before_it_writes():
    base = ids([9, 4, 9, 2])
    for arrays, error, cause in (
        ([base[:3], base[2:]], RuntimeError, "overlap"),
        ([base, base[:2]], RuntimeError, "overlap"),
        ([base, base[::2]], RuntimeError, "overlap"),
        ([base, ids([[1]])], RuntimeError, "must be 1-D"),
        ([base, ids([1], torch.int32)], RuntimeError, "as wide as"),
        ([base, torch.ones(1)], RuntimeError, "not float32"),
        ([base, [1, 2]], TypeError, "must be tensors"),
    ):
        with fails(error, cause):
            gb.array.relabel_(arrays)
        assert_matches(base, [9, 4, 9, 2])


def test_relabel_of_many_ids():
    old = np.random.default_rng(0).integers(0, 150_000, (2, 160_000)) * 2**20
    new, mapping = relabelled(old.tolist())

    def run():
        arrays = [torch.tensor(row) for row in old]
        return gb.array.relabel_(arrays), *arrays

    for result in per_thread_count(run):
        assert_matches(result, (np.array(mapping), *np.array(new)))


@every_value_type
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1), (30, 6), (20_000, 4)], ids=str)
def test_pack(shape, kind):
    values = torch.randint(-1, 5, shape).to(kind)
    for pad, view in ((-1, values), (0, strided(values)), (9, values.T.contiguous().T)):
        flat, lengths, offsets = packed(values.tolist(), pad)
        expected = torch.tensor(flat, dtype=kind), ids(lengths), ids(offsets)
        assert_same(gb.array.pack(view, pad), expected)


def test_the_pad_is_compared_in_the_type_of_the_values():
    assert gb.array.pack(torch.tensor([[0.5, 0.1, 2]]), 0.1)[1].tolist() == [1]
    assert gb.array.pack(ids([[2**53, 2**53 + 1, 0]]), 2**53 + 1)[1].tolist() == [1]


@both_widths
@every_value_type
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1), (30, 6)], ids=str)
def test_concat_slices(shape, kind, dtype):
    table, line = torch.randint(99, shape).to(kind), torch.randint(99, shape[1:]).to(kind)
    lengths = torch.randint(shape[1] + 1, shape[:1], dtype=dtype)
    for values, rows in ((table, table.tolist()), (line, [line.tolist()] * shape[0])):
        flat, _, offsets = joined([row[:n] for row, n in zip(rows, lengths.tolist(), strict=True)])
        expected = torch.tensor(flat, dtype=kind), ids(offsets, dtype)
        assert_same(gb.array.concat_slices(values, lengths), expected)
        assert_same(gb.array.concat_slices(strided(values), strided(lengths)), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "cause"),
    [
        ("index_select", ([], [0]), IndexError, "index[0] = 0"),
        ("index_select", ([5, 6], [[0, 1]]), RuntimeError, "index must be 1-D"),
        ("index_select", ([5, 6], [0.5]), TypeError, "index must hold integers"),
        ("index_select", ([5, 6], 0.5), TypeError, "index must be an integer"),
        ("scatter", ([5, 6], [0, 1, 2]), RuntimeError, "indices has 3"),
        ("scatter", ([5, 6], [0, 2**32 + 1]), IndexError, "indices[1] = 4294967297"),
        ("repeat", ([5, 6], [2]), RuntimeError, "repeats has 1"),
        ("repeat", ([5], [1, 1]), RuntimeError, "repeats has 2"),
        ("repeat", ([5], [2**50]), RuntimeError, "too large"),
        ("repeat", ([5] * 4, [2**62] * 4), RuntimeError, "too large"),
        ("pack", ([5, 6], 0), RuntimeError, "must be 2-D"),
        ("pack", ([[[5]]], 0), RuntimeError, "must be 2-D"),
        ("pack", ([[5]], "0"), TypeError, "pad must be a number"),
        ("concat_slices", ([[[5]]], [1]), RuntimeError, "must be 2-D"),
        ("full", (0.5, 1), TypeError, "value must be an integer"),
        ("new", (1.5,), TypeError, "length must be an integer"),
        ("lt", ([1], 0.5), TypeError, "scalar must be an integer"),
    ],
    ids=str,
)
def test_bad_arguments(name, arguments, error, cause):
    with fails(error, cause):
        getattr(gb.array, name)(*arguments)
