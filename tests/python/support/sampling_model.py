"""A naive model of sampling with times, exclusions and disjoint seeds, and graphs to try it on.

The model says which edges a node may get, and how many. A plain graph is treated as a typed one
with the types `NODE` and `EDGE`.
"""

import collections
import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import torch
from helpers import split
from rows import assert_classes_fit, assert_whole_samples_fit

import graphbolt as gb

NODE, EDGE = "n", ("n", "e", "n")

FOLLOWS = ("user", "follows", "user")
BUYS = ("user", "buys", "item")
BOUGHT_BY = ("item", "bought_by", "user")
TAGS = ("tag", "tags", "item")

METHODS = ("sample_neighbors", "sample_blocks", "sample_subgraph")


@dataclass
class Model:
    typed: bool
    counts: dict
    ends: dict
    on_edges: dict
    on_nodes: dict
    graph: gb.Graph = field(init=False)

    def __post_init__(self):
        if self.typed:
            self.graph = gb.Graph.from_typed_edges(
                self.ends,
                num_nodes=self.counts,
                edge_attributes=self.on_edges,
                node_attributes=self.on_nodes,
            )
        else:
            self.graph = gb.Graph.from_edges(
                *self.ends[EDGE],
                num_nodes=self.counts[NODE],
                edge_attributes=self.on_edges[EDGE],
                node_attributes=self.on_nodes[NODE],
            )
        self._rows = collections.defaultdict(list)
        self._sources = {key: src.tolist() for key, (src, _) in self.ends.items()}
        for key, (_, dst) in self.ends.items():
            for edge, node in enumerate(dst.tolist()):
                self._rows[key, node].append(edge)
        self._values = {
            key: {name: values.tolist() for name, values in attributes.items()}
            for key, attributes in (self.on_edges | self.on_nodes).items()
        }

    def given(self, by_type):
        """A dict by type as the graph takes it."""
        return by_type if self.typed or by_type is None else next(iter(by_type.values()))

    def keyed(self, value, key):
        return value if self.typed else {key: value}

    def time_of(self, key, edge, name):
        if name in self._values[key]:
            return self._values[key][name][edge]
        if name in self._values[key[0]]:
            return self._values[key[0]][name][self._sources[key][edge]]
        return None

    def eligible(self, key, node, now, hidden, options):
        window, edges = options.get("window"), []
        weights = self._values[key].get(options.get("weight"))
        for edge in self._rows[key, node]:
            then = self.time_of(key, edge, options.get("time"))
            if (self._sources[key][edge], node) in hidden.get(key, ()):
                continue
            if weights is not None and weights[edge] == 0:
                continue
            if then is not None and not is_visible(then, now, window):
                continue
            born = self._values[key[0]].get(options.get("time"))
            if born is not None and not born[self._sources[key][edge]] < now:
                continue
            edges.append(edge)
        return edges

    def check_row(self, key, node, now, picks, fanout, hidden, options):
        where = f"{key} into {node} at {now}, fanout {fanout}, {options}: got {picks}"
        eligible = self.eligible(key, node, now, hidden, options)
        repeats = options.get("replace") and fanout != -1
        count = len(eligible) if fanout == -1 else min(fanout, len(eligible))
        assert set(picks) <= set(eligible), f"an edge is not eligible. {where}"
        assert len(picks) == (fanout if repeats and eligible else count), f"wrong count. {where}"
        assert repeats or len(set(picks)) == len(picks), f"an edge repeats. {where}"
        if options.get("latest") and picks:
            times = {edge: self.time_of(key, edge, options["time"]) for edge in eligible}
            if None not in times.values():
                latest, got = sorted(times.values())[-count:], sorted(times[it] for it in picks)
                assert got[0] >= latest[0] if repeats else got == latest, f"not latest. {where}"

    def check(self, result, seeds, fanouts, *, times=None, exclude=None, own=None, **options):
        """Checks any kind of sample, and returns its number of edges.

        `seeds`, `times`, `exclude` and each hop of `fanouts` are dicts by type. `times` may also be
        one cut-off. `own` has, for each seed's position, the pairs by type that it alone loses.
        """
        shared = {key: set(pairs(ends)) for key, ends in (exclude or {}).items()}
        hidden = collections.defaultdict(lambda: shared, own or {})
        if is_cutoff := isinstance(times, int | float):
            times = {name: [times] * len(listed) for name, listed in seeds.items()}
        options["disjoint"] = options.get("disjoint") or (options.get("time") and not is_cutoff)
        seeds = {name: as_list(seeds.get(name, [])) for name in self.counts}
        owners, nows = {}, []
        for name, listed in seeds.items():
            owners[name] = list(range(len(nows), len(nows) + len(listed)))
            if options.get("time") is None:
                nows += [None] * len(listed)
            elif times is not None and name in times:
                nows += as_list(times[name])
            else:
                nows += [self._values[name][options["time"]][seed] for seed in listed]
        if hasattr(result, "nodes"):
            return self._check_hops(result, seeds, owners, nows, fanouts, hidden, options)
        total = 0
        for key, sample in self.keyed(result, EDGE).items():
            sources = [self._sources[key][edge] for edge in sample.edge_ids.tolist()]
            assert sample.indices.tolist() == sources, f"wrong sources in {key}"
            rows = split(sample.indptr, sample.edge_ids)
            for node, owner, picks in zip(seeds[key[2]], owners[key[2]], rows, strict=True):
                self.check_row(key, node, nows[owner], picks, fanouts[0][key], shared, options)
            total += len(sources)
        return total

    def _check_hops(self, result, seeds, owners, nows, fanouts, hidden, options):
        nodes = {name: it.tolist() for name, it in self.keyed(result.nodes, NODE).items()}
        if options["disjoint"]:
            index = {name: it.tolist() for name, it in self.keyed(result.seed_index, NODE).items()}
            assert all(index[it][: len(seeds[it])] == owners[it] for it in seeds), "seed_index"
        else:
            assert result.seed_index is None, "seed_index is for disjoint batches"
            index = {name: [0] * len(it) for name, it in nodes.items()}
        for name, listed in seeds.items():
            copies = list(zip(index[name], nodes[name], strict=True))
            assert nodes[name][: len(listed)] == listed, "nodes must start with the seeds"
            repeats = len(listed) - len(set(copies[: len(listed)]))
            assert len(set(copies)) + repeats == len(copies), "a node is listed twice"

        is_blocks, total = hasattr(result, "blocks"), 0
        met, done = {name: len(it) for name, it in seeds.items()}, dict.fromkeys(seeds, 0)
        for hop, fanout in enumerate(fanouts):
            before = dict(met)
            for key in self.ends:
                source, _, destination = key
                rows = {at: [] for at in range(done[destination], before[destination])}
                for tail, head, edge in self._hop(result, hop, key):
                    assert head in rows, f"hop {hop} samples for a node outside its frontier"
                    assert tail <= met[source], "nodes are not in the order they were met"
                    assert nodes[source][tail] == self._sources[key][edge], "wrong source"
                    assert index[source][tail] == index[destination][head], "seeds are joined"
                    met[source] += tail == met[source]
                    rows[head].append(edge)
                    total += 1
                for at, picks in rows.items():
                    node, seed = nodes[destination][at], index[destination][at]
                    self.check_row(key, node, nows[seed], picks, fanout[key], hidden[seed], options)
            if is_blocks:
                for key, block in self.keyed(result.blocks[-1 - hop], EDGE).items():
                    sizes = block.num_src, block.num_dst
                    assert sizes == (met[key[0]], before[key[2]]), "wrong size of a block"
            else:
                done = before
                for name, added in self.keyed(result.num_sampled_nodes, NODE).items():
                    assert sum(added[: hop + 2]) == met[name], "num_sampled_nodes"
        assert met == {name: len(it) for name, it in nodes.items()}, "a node has no edge"
        return total

    def _hop(self, result, hop, key):
        """The source position, destination position and id of each edge."""
        if hasattr(result, "blocks"):
            block = self.keyed(result.blocks[-1 - hop], EDGE)[key]
            return zip(*block.edge_index.tolist(), block.edge_ids.tolist(), strict=True)
        index, edge_ids, counts = (
            self.keyed(it, EDGE)[key]
            for it in (result.edge_index, result.edge_ids, result.num_sampled_edges)
        )
        assert sum(counts) == len(edge_ids), "num_sampled_edges"
        edges = zip(*index.tolist(), edge_ids.tolist(), strict=True)
        return itertools.islice(edges, sum(counts[:hop]), sum(counts[: hop + 1]))

    def sample_and_check(self, method, seeds, fanouts, *, times=None, exclude=None, **options):
        counts = [self.given(hop) for hop in fanouts]
        if method == "sample_neighbors":
            counts = counts[0]
            options.pop("disjoint", None)
        result = getattr(self.graph, method)(
            self.given(seeds),
            counts,
            times=times if isinstance(times, int | float) else self.given(times),
            exclude=self.given(exclude),
            **options,
        )
        return self.check(result, seeds, fanouts, times=times, exclude=exclude, **options)

    def each_hop(self, fanouts):
        return [dict.fromkeys(self.ends, fanout) for fanout in fanouts]

    def random_seeds(self, rng):
        """A few seeds of most types, with repeats and often the hub."""
        names = [name for name in self.counts if rng.random() < 0.8] or list(self.counts)[:1]
        return {
            name: np.maximum(rng.integers(-5, self.counts[name], rng.integers(1, 5)), 0)
            for name in reversed(names)
        }

    def random_fanouts(self, rng):
        choices = [[-1, 0, 1, 2, 3, 9, 40, 300], [0, 1, 2, 3], [1, 2]]
        hops = choices[: rng.integers(1, 4)]
        return [{key: int(rng.choice(hop)) for key in self.ends} for hop in hops]

    def random_exclusion(self, rng):
        """Some edges and some other pairs, for most edge types."""
        excluded = {}
        for key, (src, dst) in self.ends.items():
            if not excluded or rng.random() < 0.7:
                taken = rng.integers(0, len(src), rng.choice([0, 1, 10, 100]))
                others = [rng.integers(0, self.counts[key[end]], 5) for end in (0, 2)]
                excluded[key] = np.concatenate([np.stack([src, dst])[:, taken], others], axis=1)
        return excluded


def is_visible(then, now, window):
    if window is None or window == math.inf:
        return then < now
    return then < now and Fraction(now) - Fraction(then) <= window


def as_list(values):
    return values if isinstance(values, list) else values.tolist()


def pairs(ends):
    return list(zip(as_list(ends[0]), as_list(ends[1]), strict=True))


def random_times(rng, count, dtype):
    """Few values, so that many are tied, and exact in every dtype."""
    times = torch.from_numpy(rng.integers(-8, 25, count))
    return (times / 4 if dtype.is_floating_point else times).to(dtype)


def random_model(rng, typed=False, width=torch.int64, time_dtype=torch.int64):
    """A multigraph whose node 0 of each type is a hub, with the weight `w` and three times.

    `t` is on edges, `born` is on nodes, and `mixed` is on some of each. Tags have no time at all.
    """
    counts = {"user": 40, "item": 30, "tag": 6} if typed else {NODE: 40}
    ends, on_edges = {}, {}
    for key in (BUYS, FOLLOWS, TAGS, BOUGHT_BY) if typed else (EDGE,):
        hub, rest = (0, 30) if key == TAGS else (int(rng.integers(260, 600)), 150)
        dst = np.concatenate([np.zeros(hub, int), rng.integers(0, counts[key[2]] - 2, rest)])
        src, size = rng.integers(0, counts[key[0]], len(dst)), len(dst)
        ends[key] = tuple(torch.from_numpy(it).to(width) for it in (src, rng.permutation(dst)))
        weights = np.exp(rng.choice([0.5, 5]) * rng.standard_normal(size))
        attributes = {"w": torch.from_numpy(weights * (rng.random(size) < 0.7)).float()}
        attributes["t"] = random_times(rng, size, time_dtype)
        if rng.random() < 0.3:
            attributes["t"] = attributes["t"].sort().values
        if key in (BUYS, EDGE):
            attributes["mixed"] = random_times(rng, size, time_dtype)
        on_edges[key] = {} if key == TAGS else attributes
    on_nodes = {
        name: {it: random_times(rng, count, time_dtype) for it in ("born", "mixed")}
        for name, count in counts.items()
    }
    if typed:
        on_nodes["tag"] = {}
    return Model(typed, counts, ends, on_edges, on_nodes)


def random_scheme(rng):
    return {
        "replace": bool(rng.random() < 0.3),
        "labor": bool(rng.random() < 0.3),
        "weight": "w" if rng.random() < 0.4 else None,
        "seed": int(rng.integers(2**62)),
    }


def stars(count, degree, **attributes):
    """Node `i < count` has edges `i * degree` and on, each from a node of its own."""
    edges = torch.arange(count * degree)
    attributes = {name: torch.as_tensor(it).repeat(count) for name, it in attributes.items()}
    return gb.Graph.from_edges(count + edges, edges // degree, edge_attributes=attributes)


def assert_star_samples_fit(sample, weights, k, replace, labor):
    """`sample` has a row for each star, whose edges have these effective weights."""
    picks = sample.edge_ids.numpy().reshape(len(sample.indptr) - 1, k) % len(weights)
    fit = assert_whole_samples_fit if len(weights) <= 12 else assert_classes_fit
    fit(picks, weights, k, replace, labor)


def contents(batch):
    """A loader's batch as nested dicts and lists of tensors and numbers."""
    if isinstance(batch, gb.Batch):
        return contents(vars(batch))
    if isinstance(batch, gb.Block):
        return [batch.indptr, batch.indices, batch.edge_ids, batch.num_src, batch.num_dst]
    if isinstance(batch, dict):
        return {key: contents(value) for key, value in batch.items()}
    return [contents(it) for it in batch] if isinstance(batch, list) else batch


def epoch(loader):
    return [contents(batch) for batch in loader]


def flights(arrays):
    """OpenFlights, with reverses for the edge types that join two node types."""
    route, serves, within = (
        (torch.from_numpy(arrays[f"{name}_src"]), torch.from_numpy(arrays[f"{name}_dst"]))
        for name in ("route", "serves", "in_country")
    )
    return gb.Graph.from_typed_edges(
        {
            ("airport", "route", "airport"): route,
            ("airline", "serves", "airport"): serves,
            ("airport", "served_by", "airline"): serves[::-1],
            ("airport", "in", "country"): within,
            ("country", "has", "airport"): within[::-1],
        }
    )


def codes(src, dst):
    """A number for each pair of nodes."""
    return np.asarray(src, np.int64) * 2**32 + np.asarray(dst, np.int64)
