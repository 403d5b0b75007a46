"""Row-wise sampling and top-k."""

import itertools
import math

import numpy as np
import pytest
import torch
from chi_square import assert_interchangeable, assert_outcomes_fit, tally
from exact import distribution, independent
from helpers import WIDTHS, ids, ops, strided
from sparse_helpers import (
    FORMATS,
    VALUES,
    assert_is_sample,
    assert_matches,
    both_formats,
    both_widths,
    build,
    coo,
    draw,
    entries_of,
    one_row,
    random_cases,
    random_models,
)
from sparse_model import Coo

DRAWS = 6000

with_and_without_replacement = pytest.mark.parametrize("replace", [False, True])


def some_weights(model, rng, choices):
    return rng.choice(choices, max(model.ids, default=0) + 1).tolist()


@both_formats
@both_widths
@with_and_without_replacement
@pytest.mark.parametrize("weights", [None, torch.float32, torch.float64], ids=str)
def test_samples_are_allowed_outcomes(weights, replace, fmt, dtype):
    for model, matrix, rng in random_cases(fmt, dtype):
        values = some_weights(model, rng, [0, 0, 0.5, 1, 7]) if weights else None
        prob = strided(torch.tensor(values, dtype=weights)) if weights else None
        rows = draw(rng, model.shape[0], 5)
        for count in (-1, 0, 1, 3, 45):
            result = matrix.sample_rows(rows, count, prob=prob, replace=replace)
            assert_is_sample(result, model, rows, count, values, replace, dtype)


@both_formats
def test_no_rows_give_an_empty_matrix_of_the_same_shape(fmt):
    matrix, empty = one_row(fmt, 3), coo([], [], [], (1, 3))
    assert_matches(matrix.sample_rows([], 2, replace=True), empty)
    assert_matches(matrix.topk([], 2, [1.0, 2.0, 3.0]), empty)


@with_and_without_replacement
@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_gives_the_same_sample_in_any_format_and_width(weighted, replace):
    rng = np.random.default_rng(3)
    for seed, model in enumerate(random_models("coo")):
        prob = torch.tensor(some_weights(model, rng, [0, 0.5, 1, 7.0])) if weighted else None
        rows, options = draw(rng, model.shape[0], 6), {"prob": prob, "replace": replace}
        unflagged = Coo(model.shape, model.entries)
        first, *others = (
            entries_of(build(form, dtype).sample_rows(rows, 3, seed=seed, **options))
            for form, dtype in itertools.product([model, model.to_csr(), unflagged], WIDTHS)
        )
        assert others == [first] * 5


@both_formats
def test_what_fixes_a_sample(fmt):
    matrix = one_row(fmt, 1000)

    def sample(**options):
        return entries_of(matrix.sample_rows([0, 0], 10, **options))

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample(seed=2**64 - 1) == sample(seed=2**64 - 1) != sample(seed=0)
    assert sample(seed=1, prob=torch.empty(0)) == sample(seed=1)
    ops.set_seed(5)
    first, second = sample(), sample()
    ops.set_seed(5)
    assert sample() == first != second


@both_formats
@with_and_without_replacement
@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(
    "weights",
    [None, (1, 2, 3, 4, 10), (1000, 1, 1, 2, 3), (1e-30, 2e-30, 1e-30, 5e-30, 3e-30)],
    ids=["uniform", "weighted", "skewed", "tiny"],
)
def test_distribution_of_a_short_row(weights, count, replace, fmt):
    # Row 1 has ids 0 to 4 out of order. With weights, it also has an entry of weight 0.
    entries = [(1, 2, 3), (0, 0, 6), (1, 2, 0), (1, 1, 4), (2, 0, 7), (1, 0, 1), (1, 3, 2)]
    model = Coo((3, 4), [*entries[:3], *([(1, 0, 5)] if weights else []), *entries[3:]])
    matrix = build(model if fmt == "coo" else model.to_csr())
    prob = torch.tensor([*weights, 0, 1, 1], dtype=torch.float32) if weights else None
    picks = matrix.sample_rows([1] * DRAWS, count, prob=prob, replace=replace).data
    assert picks.max() < 5
    expected = distribution((1,) * 5, weights or (1,) * 5, count, replace, False)
    assert_outcomes_fit(tally(picks.view(DRAWS, count).numpy(), 5), expected)


@both_formats
@with_and_without_replacement
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("size", "count"), [(40, 30), (300, 5), (1500, 70)])
def test_distribution_of_a_long_row(size, count, weighted, replace, fmt):
    draws, weights = 1000, (1, 6) if weighted else (1, 1)
    classes = (np.arange(size) % 4 == 0).astype(np.int64)
    prob = np.array(weights, np.float64)[classes] if weighted else None
    result = one_row(fmt, size).sample_rows([0] * draws, count, prob=prob, replace=replace)
    picks = result.data.view(draws, count).numpy()
    sizes = tuple(np.bincount(classes).tolist())
    expected = distribution(sizes, weights, count, replace, False)
    assert_outcomes_fit(tally(classes[picks], 2), expected)
    for label in (0, 1):
        assert_interchangeable(picks, np.flatnonzero(classes == label))


@both_formats
@pytest.mark.parametrize("weights", [None, (1, 2, 3)], ids=["uniform", "weighted"])
@pytest.mark.parametrize("repeated", [False, True], ids=["distinct", "repeated"])
def test_rows_are_sampled_independently(repeated, weights, fmt):
    height = 2 * DRAWS
    matrix = build(coo(np.arange(height).repeat(3), np.tile([0, 1, 2], height), None, (height, 3)))
    matrix = matrix if fmt == "coo" else matrix.to_csr()
    rows = np.arange(DRAWS).repeat(2) if repeated else np.arange(height)
    prob = np.tile(np.array(weights, np.float64), height) if weights else None
    picks = matrix.sample_rows(rows, 1, prob=prob).col.view(height, 1).numpy()
    one = distribution((1, 1, 1), weights or (1, 1, 1), 1, False, False)
    assert_outcomes_fit(tally(picks, 3).reshape(DRAWS, 6), independent(one, one))


@both_formats
@with_and_without_replacement
@pytest.mark.parametrize("kind", [torch.float32, torch.float64], ids=str)
def test_weights_whose_sum_overflows(kind, replace, fmt):
    prob = torch.tensor([1, 0.5, 1], dtype=kind) * torch.finfo(kind).max
    picks = one_row(fmt, 3).sample_rows([0] * DRAWS, 2, prob=prob, replace=replace).data
    expected = distribution((1, 1, 1), (2, 1, 2), 2, replace, False)
    assert_outcomes_fit(tally(picks.view(DRAWS, 2).numpy(), 3), expected)


@both_formats
@both_widths
@pytest.mark.parametrize("ascending", [False, True])
def test_topk(ascending, fmt, dtype):
    kinds = itertools.cycle([*VALUES, torch.float32])
    for model, matrix, rng in random_cases(fmt, dtype):
        values = some_weights(model, rng, np.arange(-4, 5))
        weight = strided(torch.tensor(values, dtype=next(kinds)))
        rows = draw(rng, model.shape[0], 5)
        for k in (-1, 0, 1, 3, 30, 2**62):
            result = matrix.topk(ids(rows, dtype), k, weight, ascending=ascending)
            assert_matches(result, model.topk(rows, k, values, ascending=ascending), dtype)


@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([2**53, 2**53 + 1, 2**63 - 2, -(2**63) + 1, 2**63 - 1, -(2**63), 2**53], torch.int64),
        ([2**24, 2**24 + 1, 2**31 - 2, -(2**31) + 1, 2**31 - 1, -(2**31), 0], torch.int32),
        ([0.0, -0.0, 0.0, -0.0, 1.0, -1.0], torch.float32),
        ([-0.0, 0.0, -0.0, 0.0, 5e-324, -5e-324], torch.float64),
        ([1.0, 1 + 2**-52, 1 - 2**-53, 1e300, 2e300, -1e300, -2e300], torch.float64),
        ([1.0, math.inf, -math.inf, -2.0, math.inf, -math.inf, -1.0], torch.float32),
    ],
    ids=["int64", "int32", "zeros32", "zeros64", "float64", "infinite"],
)
def test_topk_compares_exactly(values, kind, ascending):
    size = len(values)
    model = Coo((1, size), [(0, at, at) for at in range(size)])
    weight = torch.tensor(values, dtype=kind)
    for fmt, k in itertools.product(FORMATS, range(-1, size + 1)):
        result = one_row(fmt, size).topk([0], k, weight, ascending=ascending)
        assert_matches(result, model.topk([0], k, values, ascending=ascending))


@both_formats
def test_weights_need_cover_only_the_ids_that_are_read(fmt):
    model = Coo((2, 2), [(0, 0, 1), (1, 0, 99), (0, 1, 0)])
    matrix = build(model if fmt == "coo" else model.to_csr())
    assert entries_of(matrix.sample_rows([0], 1, prob=[1.0, 0.0])) == [(0, 1, 0)]
    assert entries_of(matrix.topk([0], 1, [1.0, 2.0])) == [(0, 0, 1)]
