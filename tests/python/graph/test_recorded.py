"""What a seed gives stays the same, bit for bit, for every sampler and loader.

`tests/fixtures/recorded.json` has a digest of each case. If a result is meant to change, say so in
the changelog, and run this file with `GRAPHBOLT_RECORD=1` to write the digests again.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
import os

import numpy as np
import pytest
import torch
from real_data import FIXTURES

import graphbolt as gb

RECORD = FIXTURES / "recorded.json"
ops = torch.ops.graphbolt

BUYS, BOUGHT_BY = ("user", "buys", "item"), ("item", "bought_by", "user")
FOLLOWS = ("user", "follows", "user")
NODES, EDGES = 300, 4000


def numbers(count, below, salt):
    """Scattered numbers that depend on no library's generator."""
    mixed = (np.arange(count, dtype=np.uint64) + np.uint64(salt << 20)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return torch.from_numpy(((mixed >> np.uint64(33)) % np.uint64(below)).astype(np.int64))


def edges(salt):
    """A tenth of them end at the hub 0."""
    dst = numbers(EDGES, NODES, salt + 1) * (torch.arange(EDGES) % 10 > 0)
    return numbers(EDGES, NODES, salt), dst


def on_edges(salt):
    return {"w": numbers(EDGES, 5, salt).float(), "t": numbers(EDGES, 100, salt + 1)}


@functools.cache
def graph(kind):
    on_nodes = {"born": numbers(NODES, 60, 9), "x": torch.arange(NODES * 2).view(-1, 2)}
    if kind == "plain":
        return gb.Graph.from_edges(*edges(1), edge_attributes=on_edges(3), node_attributes=on_nodes)
    return gb.Graph.from_typed_edges(
        {BUYS: edges(1), BOUGHT_BY: edges(1)[::-1], FOLLOWS: edges(5)},
        edge_attributes={BUYS: on_edges(3), FOLLOWS: on_edges(7)},
        node_attributes={"user": on_nodes, "item": on_nodes},
    )


SEEDS, TIMES = numbers(40, NODES, 11) * (torch.arange(40) > 1), numbers(40, 100, 12)
SCHEMES = {
    "uniform": {},
    "replace": {"replace": True},
    "labor": {"labor": True},
    "weighted": {"weight": "w"},
    "weighted-labor-replace": {"weight": "w", "labor": True, "replace": True},
    "temporal": {"time": "t", "times": TIMES, "window": 50},
    "latest": {"time": "born", "times": TIMES, "latest": True},
    "cut-off": {"time": "t", "times": 60},
}
HOPS = SCHEMES | {"disjoint": {"disjoint": True}}
CASES = {}


def by_type(kind, key, values):
    return {key: values} if kind == "typed" else values


def with_keys(kind, key, options):
    has_list = isinstance(options.get("times"), torch.Tensor)
    return options | {"times": by_type(kind, key, options["times"])} if has_list else options


def sample(kind, method, options):
    fanouts = 4 if method == "sample_neighbors" else [4, 3]
    exclude = by_type(kind, FOLLOWS, [end[:500] for end in edges(5 if kind == "typed" else 1)])
    call = functools.partial(getattr(graph(kind), method), by_type(kind, "user", SEEDS), fanouts)
    options = with_keys(kind, "user", options)
    return call(seed=1, **options), call(seed=2, exclude=exclude, **options)


def epochs(kind, loader, options):
    inputs, key = (
        (SEEDS, "user") if loader is gb.NodeLoader else ([it[:40] for it in edges(1)], BUYS)
    )
    options = {"batch_size": 7, "shuffle": True, "seed": 3, **with_keys(kind, key, options)}
    batches = loader(graph(kind), by_type(kind, key, inputs), [3, 2], **options)
    return list(batches), list(batches)


LOADING = HOPS | {
    "blocks": {"blocks": True, "edge_features": ["t"]},
    "in-order": {"shuffle": False, "drop_last": True},
    "shard": {"shard": (1, 3), "batch_size": 13},
}
for kind in ("plain", "typed"):
    for method in ("sample_neighbors", "sample_blocks", "sample_subgraph"):
        for name, options in (SCHEMES if method == "sample_neighbors" else HOPS).items():
            CASES[f"{kind}/{method}/{name}"] = functools.partial(sample, kind, method, options)
    for loader, (name, options) in itertools.product(
        (gb.NodeLoader, gb.LinkLoader), LOADING.items()
    ):
        CASES[f"{kind}/{loader.__name__}/{name}"] = functools.partial(epochs, kind, loader, options)


def drawn_negatives(kind, options):
    batches, _ = epochs(kind, gb.LinkLoader, options)
    return [vars(batch) for batch in batches]


POPULARITY, DATED = numbers(NODES, 9, 13), {"time": "t", "times": TIMES}
NEGATIVES = {
    "uniform": {"negatives": 2, "time": "born", "times": TIMES},
    "weighted": {"negatives": gb.Negatives(2, weight=POPULARITY)},
    "both": {"negatives": gb.Negatives(3, corrupt="both"), "disjoint": True},
    "shared": {"negatives": gb.Negatives(20, weight=POPULARITY, shared=True), **DATED},
    "historical": {"negatives": gb.Negatives(2, historical=0.5), **DATED},
}
for kind, (name, options) in itertools.product(("plain", "typed"), NEGATIVES.items()):
    CASES[f"{kind}/Negatives/{name}"] = functools.partial(drawn_negatives, kind, options)


def matrix():
    return gb.sparse.COO(*edges(1), shape=(NODES, NODES))


def split_and_evaluate(kind):
    split = gb.split_edges(graph(kind), edge_type=BUYS if kind == "typed" else None, seed=1)
    loader = gb.LinkLoader(split.graph, split.val, [2], batch_size=99, negatives=3, seed=1)
    return split.train_ids, split.test_ids, list(loader)


def pyg_epoch(kind, name, **options):
    data = pytest.importorskip("pyg_support")
    import graphbolt.pyg

    given = data.HeteroData() if kind == "typed" else data.Data()
    for key in (BUYS, FOLLOWS) if kind == "typed" else [None]:
        store = given[key] if key else given
        store.edge_index = torch.stack(edges(5 if key == FOLLOWS else 1))
        store.edge_w, store.edge_t = on_edges(3).values()
    for key in ("user", "item") if kind == "typed" else [None]:
        (given[key] if key else given).num_nodes = NODES
    if name == "NeighborLoader":
        options["input_nodes"] = ("item", SEEDS) if kind == "typed" else SEEDS
    else:
        pairs = torch.stack(edges(1))[:, :40]
        options["edge_label_index"] = (BUYS, pairs) if kind == "typed" else pairs
    if "time_attr" in options:
        options["input_time" if name == "NeighborLoader" else "edge_label_time"] = TIMES
    loader = getattr(graphbolt.pyg, name)(
        given, [3, 2], batch_size=9, shuffle=True, seed=1, **options
    )
    return [batch.to_dict() for batch in loader]


PYG = {
    "directional": {},
    "induced": {"subgraph_type": "induced"},
    "bidirectional": {"subgraph_type": "bidirectional"},
    "disjoint-weighted": {"disjoint": True, "weight_attr": "edge_w"},
    "temporal": {"time_attr": "edge_t", "temporal_strategy": "last"},
}
for kind, name in itertools.product(("plain", "typed"), ("NeighborLoader", "LinkNeighborLoader")):
    for label, options in PYG.items():
        CASES[f"{kind}/pyg.{name}/{label}"] = functools.partial(pyg_epoch, kind, name, **options)
    for mode in ("binary", "triplet") if name == "LinkNeighborLoader" else ():
        CASES[f"{kind}/pyg.{name}/{mode}"] = functools.partial(
            pyg_epoch, kind, name, neg_sampling=mode
        )

PINSAGE = {"num_traversals": 2, "termination_prob": 0.3, "num_walks": 9, "k": 3, "seed": 1}
METAPATH = [FOLLOWS, BUYS, BOUGHT_BY]
CASES |= {
    "plain/in_subgraph": lambda: graph("plain").in_subgraph(SEEDS),
    "typed/in_subgraph": lambda: graph("typed").in_subgraph({"item": SEEDS}),
    "plain/history": lambda: graph("plain").sample_history(SEEDS, TIMES, [4, 2], "t", "in", False),
    "typed/history": lambda: graph("typed").sample_history(
        {"user": SEEDS}, 70, [5], "t", "both", False
    ),
    "plain/edge-time": lambda: sample("plain", "sample_subgraph", DATED | {"hop_time": "edge"}),
    "typed/context": lambda: graph("typed").sample_context({"user": SEEDS}, 30, fanout=4),
    "plain/induced": lambda: sample(
        "plain", "sample_subgraph", {"induced": True, "direction": "both"}
    ),
    "plain/walk/by-time": lambda: graph("plain").random_walk(SEEDS, 6, time="t", restart_prob=0.1),
    "plain/fixed-negatives": lambda: graph("plain").sample_negatives(SEEDS, 9, None, "t", TIMES),
    "plain/seed-weight": lambda: epochs("plain", gb.NodeLoader, {"seed_weight": TIMES}),
    "plain/small": lambda: graph("plain").sample_neighbors(SEEDS, 3),
    "plain/walk": lambda: graph("plain").random_walk(SEEDS, 6),
    "plain/walk/weighted": lambda: graph("plain").random_walk(SEEDS, 6, weight="w", seed=1),
    "plain/walk/ending": lambda: graph("plain").random_walk(SEEDS, 6, termination_prob=0.2).pack(),
    "plain/node2vec": lambda: graph("plain").random_walk(SEEDS, 6, p=0.5, q=3, weight="w", seed=1),
    "typed/walk": lambda: graph("typed").random_walk(SEEDS, metapath=METAPATH, weight="w", seed=1),
    "plain/pinsage": lambda: graph("plain").pinsage_neighbors(SEEDS, **PINSAGE),
    "typed/pinsage": lambda: graph("typed").pinsage_neighbors(
        {"item": SEEDS}, via="user", **PINSAGE
    ),
    "plain/negatives": lambda: graph("plain").sample_global_negatives(99, seed=1),
    "typed/negatives": lambda: graph("typed").sample_global_negatives(99, edge_type=BUYS, seed=1),
    "plain/split": lambda: split_and_evaluate("plain"),
    "typed/split": lambda: split_and_evaluate("typed"),
    "plain/nodeflow": lambda: graph("plain").sample_blocks(SEEDS, [2, 2], seed=1).to_nodeflow(),
    "plain/csc_ops": lambda: ops.csc_sample_subgraph(
        *graph("plain").csc(weight="w"), SEEDS, [3], seed=1
    ),
    "fused/neighbors": lambda: (
        graph("plain").fused.sample_neighbors(SEEDS, [3], False, False, True, "w").indices
    ),
    "fused/labor": lambda: (
        graph("typed").fused.sample_neighbors(SEEDS, [3, 2, 1], False, True, True, None).indices
    ),
    "sparse/sample_rows": lambda: matrix().to_csr().sample_rows(SEEDS, 3, seed=1).col,
    "permutation": lambda: ops.random_permutation(99, 1),
    "loader/manual_seed": lambda: (
        torch.manual_seed(5),
        epochs("plain", gb.NodeLoader, {"seed": None}),
    )[1],
}


def plainly(value):
    """A result as nested lists of numbers and names."""
    if isinstance(value, torch.Tensor):
        return [str(value.dtype), value.tolist()]
    if isinstance(value, gb.Batch):
        # The cases of `drawn_negatives` hold these fields.
        return plainly({k: it for k, it in vars(value).items() if not k.startswith("negative_")})
    if dataclasses.is_dataclass(value):
        fields = {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
        return plainly({k: it for k, it in fields.items() if k != "edge_scale" or it is not None})
    if isinstance(value, dict):
        return sorted([str(key), plainly(it)] for key, it in value.items())
    return [plainly(it) for it in value] if isinstance(value, list | tuple) else value


@pytest.mark.filterwarnings("ignore:Cannot convert to bidirectional")
@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_what_was_recorded(name):
    text = json.dumps(plainly(CASES[name]()))
    assert len(text) > 200
    digest, recorded = (
        hashlib.sha256(text.encode()).hexdigest()[:16],
        json.loads(RECORD.read_text()),
    )
    if os.environ.get("GRAPHBOLT_RECORD"):
        recorded[name] = digest
        RECORD.write_text(json.dumps(recorded, indent=0, sort_keys=True) + "\n")
    assert digest == recorded[name]
