"""The statistical helpers themselves: they must be right, and able to fail."""

import math

import numpy as np
import pytest
from chi_square import assert_counts_fit, assert_interchangeable, assert_outcomes_fit
from exact import distribution, independent
from helpers import every_scheme
from rows import assert_classes_fit, assert_whole_samples_fit


def by_definition(weights, k, replace, labor, samples):
    """Samples one group straight from each scheme's definition."""
    rng = np.random.default_rng(0)
    weights = np.asarray(weights, dtype=np.float64)
    if replace and not labor:
        return rng.choice(len(weights), (samples, k), p=weights / weights.sum())
    tickets = k if replace else 1
    shape = (samples, len(weights) * tickets)
    scores = rng.random(shape) if labor else rng.exponential(size=shape)
    return np.argsort(scores / np.repeat(weights, tickets), axis=1)[:, :k] // tickets


@pytest.mark.parametrize(
    ("weights", "k", "replace", "outcome", "plain", "labor"),
    [
        ((1, 3), 1, False, (1, 0), 1 / 4, 1 / 6),
        ((1, 1), 2, True, (2, 0), 1 / 4, 1 / 6),
        ((1, 1), 2, True, (1, 1), 1 / 2, 2 / 3),
        ((1, 1), 2, True, (0, 2), 1 / 4, 1 / 6),
        ((1, 3), 2, True, (2, 0), 1 / 16, 1 / 54),
    ],
)
def test_known_probabilities(weights, k, replace, outcome, plain, labor):
    assert distribution((1, 1), weights, k, replace, False)[outcome] == pytest.approx(plain)
    assert distribution((1, 1), weights, k, replace, True)[outcome] == pytest.approx(labor)


@pytest.mark.parametrize("labor", [False, True])
@pytest.mark.parametrize(("a", "b", "k"), [(3, 4, 2), (50, 51, 100), (1000, 4000, 100)])
def test_equal_weights_are_hypergeometric(a, b, k, labor):
    for (x, y), chance in distribution((a, b), (1, 1), k, False, labor).items():
        expected = math.comb(a, x) * math.comb(b, y) / math.comb(a + b, k)
        assert chance == pytest.approx(expected, abs=1e-8)


@every_scheme
def test_samples_by_definition_pass(replace, labor):
    short, long = [1, 2, 3, 7], [1, 1, 5] * 10
    picks = by_definition(short, 3, replace, labor, 20_000)
    assert_whole_samples_fit(picks, short, 3, replace, labor)
    picks = by_definition(long, 9, replace, labor, 5000)
    assert_classes_fit(picks, long, 9, replace, labor)


@every_scheme
def test_samples_of_the_other_scheme_fail(replace, labor):
    picks = by_definition([1, 2, 3, 7], 2, replace, not labor, 20_000)
    with pytest.raises(AssertionError, match="chi-square"):
        assert_whole_samples_fit(picks, [1, 2, 3, 7], 2, replace, labor)


def test_runs_with_uniform_marginals_fail():
    picks = (np.random.default_rng(0).integers(0, 40, (3000, 1)) + np.arange(5)) % 40
    with pytest.raises(AssertionError, match="chi-square"):
        assert_classes_fit(picks, np.ones(40), 5, False, False)


def test_a_favoured_or_unreachable_value_fails():
    picks = by_definition([1.5] + [1] * 19, 5, False, False, 4000)
    with pytest.raises(AssertionError, match="chi-square"):
        assert_interchangeable(picks, np.arange(20))
    with pytest.raises(AssertionError, match="never picked"):
        assert_interchangeable(picks, np.arange(1, 21))


def test_impossible_and_rare_outcomes_fail():
    with pytest.raises(AssertionError, match="impossible"):
        assert_outcomes_fit([[0]] * 99 + [[1]], {(0,): 1.0})
    with pytest.raises(AssertionError, match="rare"):
        assert_counts_fit([990, 10], [1 - 1e-6, 1e-6])


def test_independent_multiplies_chances():
    joint = independent({(0,): 0.25, (1,): 0.75}, {(5, 6): 1.0})
    assert joint == {(0, 5, 6): 0.25, (1, 5, 6): 0.75}
