"""Exact distributions of neighbour sampling.

A group is described by classes of edges: class `c` has `sizes[c]` edges of weight `weights[c]`.
An outcome is the tuple of how many picks each class gets. With one edge in every class, an
outcome is the whole subset or multiset.
"""

import collections
import functools
import itertools

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy


@functools.cache
def distribution(sizes, weights, k, replace, labor):
    """A dict from outcome to chance. All weights are positive."""
    weights = np.array(weights, dtype=np.float64) / max(weights)
    if not replace and k >= sum(sizes):
        return {tuple(sizes): 1.0}
    if labor:
        # With replacement, an edge is k tickets that compete like k edges.
        return _lowest_scores([n * k if replace else n for n in sizes], weights, k)
    return _successive_draws(sizes, weights, k, replace)


def independent(*distributions):
    """The joint distribution, with the outcomes concatenated."""
    joint = {(): 1.0}
    for other in distributions:
        joint = {a + b: p * q for a, p in joint.items() for b, q in other.items()}
    return joint


def _successive_draws(sizes, weights, k, replace):
    weights = weights.tolist()
    states = {(0,) * len(sizes): 1.0}
    for _ in range(k):
        following = collections.defaultdict(float)
        for taken, chance in states.items():
            masses = [
                w * (n if replace else n - x) for n, w, x in zip(sizes, weights, taken, strict=True)
            ]
            total = sum(masses)
            for c, mass in enumerate(masses):
                if mass > 0:
                    following[(*taken[:c], taken[c] + 1, *taken[c + 1 :])] += chance * mass / total
        states = following
    return dict(states)


def _lowest_scores(sizes, weights, k):
    """Scores are uniform on [0, 1 / weight). Integrates over the value `s` of the k-th lowest.

    Given `s`, the number of a class's scores below it is binomial. The k-th lowest belongs to
    class `c` with density `x[c] / s` times the chance of the counts `x`, while `s < 1 / weight`.
    """
    s, ds = _quadrature(1 / weights, 1 / np.dot(sizes, weights))
    below = np.minimum(np.outer(weights, s), 1)
    tables = [_binomial(n, min(n, k), p) for n, p in zip(sizes, below, strict=True)]
    is_open = (below < 1) * (ds / s)
    chances = {}
    for outcome in _compositions(k, sizes):
        density = np.prod([table[x] for table, x in zip(tables, outcome, strict=True)], axis=0)
        chances[outcome] = float(np.dot(outcome, is_open) @ density)
    return chances


def _binomial(n, most, p):
    x = np.arange(most + 1)[:, None]
    ways = gammaln(n + 1) - gammaln(x + 1) - gammaln(n - x + 1)
    return np.exp(ways + xlogy(x, p) + xlog1py(n - x, -p))


def _quadrature(kinks, scale):
    """Gauss-Legendre points on panels that double from `scale` and close in on each kink."""
    doubling = scale * 2.0 ** np.arange(np.log2(kinks.max() / scale))
    closing = np.outer(kinks, [0.5, 0.75, 0.9, 0.97, 1]).ravel()
    bounds = np.unique(np.concatenate([[0], doubling, closing]))
    points, widths = _legendre()
    half = np.diff(bounds)[:, None] / 2
    return (bounds[:-1, None] + half * (points + 1)).ravel(), (half * widths).ravel()


@functools.cache
def _legendre():
    return np.polynomial.legendre.leggauss(24)


def _compositions(total, limits):
    for head in itertools.product(*(range(min(n, total) + 1) for n in limits[:-1])):
        if 0 <= total - sum(head) <= limits[-1]:
            yield (*head, total - sum(head))
