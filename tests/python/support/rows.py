"""Many independent samples of one adjacency row, and their check against the exact distribution."""

import numpy as np
import torch
from chi_square import assert_interchangeable, assert_outcomes_fit, tally
from exact import distribution
from helpers import fused, sample

import graphbolt as gb


def repeated_row(degree, samples, labor):
    """`(indptr, indices, seeds, copies)` such that the seeds' columns are independent samples.

    LABOR gives a repeated seed the same sample, so it gets disjoint copies of the row instead.
    """
    copies = samples if labor else 1
    seeds = torch.arange(samples) if labor else torch.zeros(samples, dtype=torch.int64)
    return torch.arange(copies + 1) * degree, torch.arange(copies * degree), seeds, copies


def positions(indptr, edge_ids, degree):
    """The position in its row of each pick, as an array with a line per column."""
    counts = np.diff(indptr.numpy())
    assert (counts == counts[0]).all()
    return edge_ids.numpy().reshape(len(counts), counts[0]) % degree


def draw(degree, k, samples, *, replace, labor, weights=None, api="raw"):
    """Samples a row through the raw class (`"raw"`) or through `gb.Graph` (`"graph"`)."""
    indptr, indices, seeds, copies = repeated_row(degree, samples, labor)
    attributes = {} if weights is None else {"w": weights.repeat(copies)}
    options = {"replace": replace, "labor": labor, "weight": None if weights is None else "w"}
    if api == "raw":
        sub = sample(fused(indptr, indices, **attributes), seeds, [k], **options)
        return positions(sub.indptr, sub.original_edge_ids, degree)
    # Every source must be a node, so add empty rows.
    indptr = torch.cat([indptr, indptr[-1:].expand(len(indices) - copies)])
    graph = gb.Graph.from_csc(indptr, indices, edge_attributes=attributes)
    sub = graph.sample_neighbors(seeds, k, **options)
    return positions(sub.indptr, sub.edge_ids, degree)


def assert_whole_samples_fit(picks, weights, k, replace, labor):
    """Checks the distribution of whole subsets or multisets. For short rows."""
    weights = np.asarray(weights, dtype=np.float64)
    table = tally(picks, len(weights))
    assert not table[:, weights == 0].any(), "an ineligible edge was picked"
    positive = tuple(weights[weights > 0])
    expected = distribution((1,) * len(positive), positive, k, replace, labor)
    assert_outcomes_fit(table[:, weights > 0], expected)


def assert_classes_fit(picks, weights, k, replace, labor):
    """Checks how picks divide between the edges of each weight, and within them. For long rows."""
    weights = np.asarray(weights, dtype=np.float64)
    assert (weights[picks] > 0).all(), "an ineligible edge was picked"
    if not replace:
        assert np.diff(np.sort(picks, axis=1), axis=1).all(), "an edge was picked twice"
    classes = [np.flatnonzero(weights == w) for w in np.unique(weights[weights > 0])]
    for members in classes:
        assert_interchangeable(picks, members)

    partitions = [classes]
    if len(classes) == 1 and len(classes[0]) > 1:
        # Any split of equal edges has a known distribution. These catch runs and strides.
        edges = classes[0]
        partitions = [np.array_split(edges, 2), [edges[::2], edges[1::2]], [edges[:-1], edges[-1:]]]
    for parts in partitions:
        label = np.zeros(len(weights), dtype=np.int64)
        for c, members in enumerate(parts):
            label[members] = c
        sizes = tuple(len(members) for members in parts)
        levels = tuple(weights[members[0]] for members in parts)
        expected = distribution(sizes, levels, k, replace, labor)
        assert_outcomes_fit(tally(label[picks], len(parts)), expected)
