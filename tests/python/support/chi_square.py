"""Chi-square checks of independent samples against exact distributions."""

import collections

import numpy as np
from scipy.special import chdtrc

# The suite makes thousands of checks, and a change of generator redraws them all.
ALPHA = 1e-7

# Cells are pooled up to this expected count, so that the far tail is close to chi-square.
MIN_EXPECTED = 20


def assert_counts_fit(counts, probabilities):
    """`counts[i]` independent samples fell in the cell whose chance is `probabilities[i]`."""
    counts = np.asarray(counts, dtype=np.float64)
    probabilities = np.asarray(probabilities, dtype=np.float64)
    assert counts.shape == probabilities.shape
    assert abs(probabilities.sum() - 1) < 1e-6
    assert counts.sum() >= 2 * MIN_EXPECTED
    expected = probabilities * counts.sum()
    assert not counts[expected < 1e-9].any(), "an impossible outcome occurred"

    cells = [[0.0, 0.0]]
    for i in np.argsort(expected, kind="stable"):
        if cells[-1][1] >= MIN_EXPECTED:
            cells.append([0.0, 0.0])
        cells[-1][0] += counts[i]
        cells[-1][1] += expected[i]
    if len(cells) > 1 and cells[-1][1] < MIN_EXPECTED:
        cells[-2:] = [np.add(*cells[-2:])]
    if len(cells) == 1:
        # One outcome is all but certain, so bound how often the others came up.
        rare = counts.sum() - counts[expected.argmax()]
        mean = expected.sum() - expected.max()
        assert rare <= mean + 6 * np.sqrt(max(mean, 0)) + 4, "rare outcomes are too common"
        return
    seen, due = np.array(cells).T
    _assert_plausible(((seen - due) ** 2 / due).sum(), len(cells) - 1)


def assert_outcomes_fit(outcomes, distribution):
    """Each row of `outcomes` is one sample from `distribution`, a dict from tuple to chance."""
    seen = collections.Counter(map(tuple, np.asarray(outcomes).tolist()))
    assert set(seen) <= set(distribution), "an impossible outcome occurred"
    assert_counts_fit([seen[outcome] for outcome in distribution], list(distribution.values()))


def assert_uniform(values, size):
    """`values` are independent and uniform over `range(size)`."""
    assert_counts_fit(np.bincount(values, minlength=size), np.full(size, 1 / size))


def assert_interchangeable(picks, members):
    """No value in `members` is favoured over another. Each row of `picks` is one sample.

    Picks within a row may depend on each other in any symmetric way. The variance of the totals
    is therefore taken from the rows: it is the variance under a random relabelling of each row.
    """
    totals = np.bincount(picks.ravel(), minlength=members.max() + 1)[members]
    if totals.mean() >= 30:
        assert totals.min() > 0, f"{members[totals.argmin()]} is never picked"
    bins = min(len(members), 64)
    while bins >= 2:
        # Bins must be equal. The remainder is cut from the middle, since bugs live at the ends.
        width, extra = divmod(len(members), bins)
        kept = np.delete(members, np.arange(extra) + (len(members) - extra) // 2)
        label = np.full(max(picks.max(), members.max()) + 1, bins)
        label[kept] = np.arange(len(kept)) // width
        table = tally(label[picks], bins + 1)[:, :bins]
        centred = table - table.mean(axis=1, keepdims=True)
        spread = (centred**2).sum()
        if spread >= MIN_EXPECTED * bins:
            _assert_plausible((bins - 1) * (centred.sum(axis=0) ** 2).sum() / spread, bins - 1)
            return
        bins //= 2


def tally(labels, size):
    """How often each of `range(size)` occurs in each row of `labels`."""
    cells = labels + size * np.arange(len(labels))[:, None]
    return np.bincount(cells.ravel(), minlength=size * len(labels)).reshape(-1, size)


def _assert_plausible(statistic, freedom):
    p = chdtrc(freedom, statistic)
    assert p > ALPHA, f"chi-square {statistic:.1f} on {freedom} degrees of freedom: p = {p:.1e}"
