"""Naive versions of the operations, short enough to be obviously right."""

import itertools

from helpers import columns


def unique_and_compact(src, dst, unique_dst):
    unique = list(unique_dst)
    position = {}
    for i, value in enumerate(unique):
        position.setdefault(value, i)
    for value in src:
        if value not in position:
            position[value] = len(unique)
            unique.append(value)
    return [unique, [position[v] for v in src], [position[v] for v in dst]]


def isin(elements, test_elements):
    members = set(test_elements)
    return [value in members for value in elements]


def in_edges(indptr, nodes):
    indptr = indptr.tolist()
    return [list(range(indptr[v], indptr[v + 1])) for v in nodes]


def assert_valid_sample(graph, sub, nodes, fanouts, replace, eligible=lambda column, edge: True):
    """Checks every rule on counts, membership and order that a raw sample must obey."""
    edge_ids = sub.original_edge_ids.long()
    assert sub.indptr[0] == 0
    assert sub.indptr[-1] == len(edge_ids)
    assert sub.indices.tolist() == graph.indices()[edge_ids].tolist()
    types = graph.type_per_edge()
    if types is not None:
        assert sub.type_per_edge.tolist() == types[edge_ids].tolist()
        types = types.tolist()

    rows = in_edges(graph.csc_indptr(), nodes)
    for i, (row, picked) in enumerate(zip(rows, columns(sub), strict=True)):
        row = [e for e in row if eligible(i, e)]
        if len(fanouts) > 1:
            groups = [[e for e in row if types[e] == t] for t in range(len(fanouts))]
        else:
            groups = [row]
            assert types is None or picked == sorted(picked)
        rest = iter(picked)
        for group, k in zip(groups, fanouts, strict=True):
            if not group or k == -1 or (k >= len(group) and not replace):
                assert list(itertools.islice(rest, len(group))) == group
            else:
                part = list(itertools.islice(rest, k))
                assert len(part) == k
                assert set(part) <= set(group)
                assert replace or len(set(part)) == k
        assert list(rest) == []
