"""The yardstick's loader workloads, for graphbolt, DGL's ``graphbolt.DataLoader`` and PyG.

A call is one shuffled epoch over a fixed set of seeds, in batches of 1,024, with 100 float features
gathered for each node. The work is counted in sampled edges. Blocks hold more of them than a
subgraph does, so ``_blocks`` rows compare with DGL and ``_subgraph`` rows with PyG.

- ``nodes``: ``NodeLoader``; in ``nodes_pyg``, ``graphbolt.pyg.NeighborLoader``.
- ``links``: ``LinkLoader`` on edges of the graph, each with a negative that keeps its source.
- ``typed``: the two halves of the nodes are two types, which makes four types of edges.
- ``training``: ``nodes``, with a step of PyG's three-layer GraphSAGE on each batch.
- ``temporal``: each seed has a time, and draws uniformly from the earlier edges at every hop.

The first call builds the loader. If that has worker processes, the call also runs an epoch with
each number of them up to the thread count, and keeps the fastest. Workers persist between epochs.

Where the work differs:

- Neither peer checks that a negative is no edge. PyG leaves the target edges in their batch. DGL
  removes them after sampling, and does not make up the fanout.
- DGL returns no edge ids, and does not merge the repeated nodes of a temporal batch.
- On two threads, pyg-lib 0.4.0's typed batches have a third fewer edges and half the nodes that
  they have on one, as in a worker. So with no workers, it gathers fewer rows for each edge.
- PyG gathers the times of a temporal batch's edges, so graphbolt does too in that row.
- Edges come sorted by destination and time, and PyG is told so, which spares it a sort.
"""

import importlib
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

BATCH_SIZE = 1024
LAST_TIME = 2**30
NODE_TYPES = ("a", "b")
EDGE_TYPES = [(src, src + dst, dst) for dst in NODE_TYPES for src in NODE_TYPES]

# From the seeds outwards. A typed fanout counts for each of the two types of edges into a node.
FANOUTS = {"nodes": [15, 10, 5], "links": [15, 10], "typed": [8, 5, 3], "temporal": [15, 10]}
FANOUTS["training"] = FANOUTS["nodes"]

# name: (seeds of an epoch, unit of work, goal as a multiple of the fastest peer)
WORKLOADS = {
    "nodes_subgraph": (10 * BATCH_SIZE, "edges", 8),
    "nodes_blocks": (10 * BATCH_SIZE, "edges", 8),
    "nodes_pyg": (10 * BATCH_SIZE, "edges", 8),
    "links_subgraph": (12 * BATCH_SIZE, "edges", 8),
    "links_blocks": (10 * BATCH_SIZE, "edges", 8),
    "typed_subgraph": (8 * BATCH_SIZE, "edges", 8),
    "typed_blocks": (8 * BATCH_SIZE, "edges", 8),
    "temporal_subgraph": (24 * BATCH_SIZE, "edges", 8),
    "temporal_blocks": (8 * BATCH_SIZE, "edges", 8),
    "training_subgraph": (4 * BATCH_SIZE, "edges", 1),
}


def total(value: Any, size: Callable[[Any], int]) -> int:
    """Sums ``size`` through lists of layers and dicts by type."""
    if isinstance(value, dict | list):
        return sum(total(it, size) for it in (value.values() if isinstance(value, dict) else value))
    return size(value)


def pyg_edges(batch: Any) -> int:
    return int(batch.num_edges)


def training_step(inputs: int = 100, layers: int = 3) -> Callable[[Any], int]:
    """A function that trains GraphSAGE on a batch and counts its edges."""
    import torch
    from torch_geometric.nn import GraphSAGE

    model = GraphSAGE(inputs, 128, num_layers=layers, out_channels=47)
    optimizer = torch.optim.Adam(model.parameters())

    def step(batch: Any) -> int:
        # With the counts, each layer leaves out the hops that no later layer reads.
        counts = {"num_sampled_nodes_per_hop": batch.num_sampled_nodes}
        counts["num_sampled_edges_per_hop"] = batch.num_sampled_edges
        scores = model(batch.x, batch.edge_index, **counts)[: batch.batch_size]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, torch.arange(len(scores)) % 47).backward()
        optimizer.step()
        return int(batch.edge_index.shape[1])

    return step


class Loaders:
    """The inputs, which are the same in every system, and the loader of the row in hand."""

    torch: Any
    indptr: Any
    indices: Any
    features: Any
    num_nodes: int
    workload: str | None = None
    size: int
    run_epoch: Callable[[], int]

    def build(self, task: str, form: str) -> Callable[[], int]:
        """A function that runs an epoch and counts its edges."""
        raise NotImplementedError

    def epoch(self, workload: str) -> int:
        if workload != self.workload:
            self.size = WORKLOADS[workload][0]
            self.run_epoch, self.workload = self.build(*workload.split("_")), workload
        return self.run_epoch()

    def fastest(
        self, name: str, make: Callable[[int], Any], edges: Callable[[Any], int]
    ) -> Callable[[], int]:
        """The epoch of ``make(workers)``, with the number of workers that suits it best."""

        def rate(loader: Any) -> float:
            start = time.perf_counter()
            return sum(map(edges, loader)) / (time.perf_counter() - start)

        # Freeing a loader can wait 5 s for each of its workers, so all are kept, idle.
        loaders, rates = [], []
        for workers in range(self.torch.get_num_threads() + 1):
            loaders.append(make(workers))
            rates.append(rate(loaders[-1]))
            if workers and rates[-1] > 0.7 * max(rates):  # Close enough for start-up to matter.
                rates[-1] = rate(loaders[-1])
        best = rates.index(max(rates))
        tried = ", ".join(f"{workers}: {it / 1e6:.2f}" for workers, it in enumerate(rates))
        print(f"{'':19} {name:9} num_workers={best} ({tried} M edges/s)", flush=True)
        return lambda: sum(map(edges, loaders[best]))

    @cached_property
    def ranges(self) -> dict[str, slice]:
        """The nodes of each type."""
        half = self.num_nodes // 2
        return dict(zip(NODE_TYPES, [slice(0, half), slice(half, self.num_nodes)], strict=True))

    def seeds(self, task: str) -> Any:
        """Distinct nodes; of the first type, if the graph is typed."""
        nodes = self.ranges["a"].stop if task == "typed" else self.num_nodes
        count = min(self.size, nodes)
        ids = np.random.default_rng(1).choice(nodes, count, replace=False)
        return self.torch.from_numpy(ids).to(self.indices.dtype)

    def targets(self) -> Any:
        """Two rows: the sources and the destinations of some edges."""
        ids = np.random.default_rng(1).integers(len(self.indices), size=self.size)
        dst = self.torch.from_numpy(np.searchsorted(self.indptr.numpy(), ids, side="right") - 1)
        return self.torch.stack([self.indices[ids], dst.to(self.indices.dtype)])

    def seed_times(self) -> Any:
        """In the later half, so that a seed sees most of the edges."""
        count = len(self.seeds("temporal"))
        return self.torch.from_numpy(
            np.random.default_rng(2).integers(LAST_TIME // 2, LAST_TIME, count)
        )

    def edge_times(self) -> Any:
        """The edges into each node are spread evenly over time."""
        indptr = self.indptr.numpy()
        degrees = np.diff(indptr)
        times = np.arange(len(self.indices))
        times -= np.repeat(indptr[:-1], degrees)
        times *= LAST_TIME
        times //= np.repeat(degrees, degrees)
        return self.torch.from_numpy(times)

    def in_edges(self, nodes: slice) -> Any:
        """Two rows, for the edges into ``nodes``. Destinations count from the first of those."""
        indptr = self.indptr[nodes.start : nodes.stop + 1]
        src = self.indices[int(indptr[0]) : int(indptr[-1])]
        return self.torch.stack([src, self.torch.repeat_interleave(indptr.diff())])

    def typed_edges(self) -> dict[tuple[str, str, str], Any]:
        edges = {}
        for key in EDGE_TYPES:
            sources, pairs = self.ranges[key[0]], self.in_edges(self.ranges[key[2]])
            edges[key] = pairs[:, (pairs[0] >= sources.start) & (pairs[0] < sources.stop)]
            edges[key][0] -= sources.start
        return edges

    def typed_features(self) -> dict[str, Any]:
        return {key: self.features[nodes] for key, nodes in self.ranges.items()}

    def pyg_epoch(self, name: str, module: Any, task: str) -> Callable[[], int]:
        """``module`` has PyG's loaders, or their stand-ins."""
        from torch_geometric.data import Data, HeteroData

        if task == "typed":
            data = HeteroData()
            for node_type, x in self.typed_features().items():
                data[node_type].x = x
            for edge_type, pairs in self.typed_edges().items():
                data[edge_type].edge_index = pairs
        else:
            data = Data(x=self.features, edge_index=self.in_edges(slice(0, self.num_nodes)).long())

        if task == "links":
            kind = module.LinkNeighborLoader
            options = {"edge_label_index": self.targets(), "neg_sampling": "triplet"}
        else:
            kind, seeds = module.NeighborLoader, self.seeds(task).long()
            options = {"input_nodes": ("a", seeds) if task == "typed" else seeds}
        if task == "temporal":
            data.edge_time = self.edge_times()
            options |= {"time_attr": "edge_time", "input_time": self.seed_times()}
        options |= {"batch_size": BATCH_SIZE, "shuffle": True, "is_sorted": True}

        def make(workers: int) -> Any:
            loader = kind(
                data, FANOUTS[task], num_workers=workers, persistent_workers=workers > 0, **options
            )
            # Later loaders share the graph that the first one built.
            options["neighbor_sampler"] = (
                loader.link_sampler if task == "links" else loader.node_sampler
            )
            return loader

        return self.fastest(name, make, training_step() if task == "training" else pyg_edges)


class GraphboltLoaders(Loaders):
    gb: Any

    nodes_subgraph = links_subgraph = typed_subgraph = temporal_subgraph = Loaders.epoch
    nodes_blocks = links_blocks = typed_blocks = temporal_blocks = nodes_pyg = Loaders.epoch
    training_subgraph = Loaders.epoch

    def build(self, task: str, form: str) -> Callable[[], int]:
        if form == "pyg":
            return self.pyg_epoch("graphbolt", importlib.import_module("graphbolt.pyg"), task)
        gb, x, seeds = self.gb, self.features, self.seeds(task)
        options: dict[str, Any] = {
            "batch_size": BATCH_SIZE,
            "shuffle": True,
            "blocks": form == "blocks",
        }
        if task == "typed":
            x, seeds = self.typed_features(), {"a": seeds}
            counts = {key: len(rows) for key, rows in x.items()}
            graph = gb.Graph.from_typed_edges(self.typed_edges(), num_nodes=counts)
        elif task == "temporal":
            attributes = {"time": self.edge_times()}
            graph = gb.Graph.from_csc(self.indptr, self.indices, edge_attributes=attributes)
            options |= {"time": "time", "times": self.seed_times()}
            options["edge_features"] = attributes if form == "subgraph" else None
        else:
            graph = gb.Graph.from_csc(self.indptr, self.indices)
        kind, inputs = (
            (gb.LinkLoader, self.targets()) if task == "links" else (gb.NodeLoader, seeds)
        )
        loader = kind(graph, inputs, FANOUTS[task], features={"x": x}, **options)
        if task == "training":
            step = training_step()
            return lambda: sum(map(step, loader))
        if form == "blocks":
            return lambda: sum(total(it.blocks, lambda block: len(block.indices)) for it in loader)
        return lambda: sum(total(batch.edge_ids, len) for batch in loader)


class PygLoaders(Loaders):
    nodes_subgraph = links_subgraph = typed_subgraph = temporal_subgraph = nodes_pyg = Loaders.epoch
    training_subgraph = Loaders.epoch

    def build(self, task: str, form: str) -> Callable[[], int]:
        return self.pyg_epoch("pyg", importlib.import_module("torch_geometric.loader"), task)


class DglLoaders(Loaders):
    dgl: Any

    nodes_blocks = links_blocks = typed_blocks = temporal_blocks = Loaders.epoch

    def typed_graph(self) -> Any:
        # Each row is sorted by source, and so by edge type, as DGL needs.
        half, torch = self.ranges["b"].start, self.torch
        edge_types = (self.indices >= half).to(torch.uint8)
        edge_types[int(self.indptr[half]) :] += len(NODE_TYPES)
        return self.dgl.graphbolt.fused_csc_sampling_graph(
            self.indptr,
            self.indices,
            node_type_offset=torch.tensor([0, half, self.num_nodes], dtype=self.indices.dtype),
            type_per_edge=edge_types,
            node_type_to_id={key: at for at, key in enumerate(NODE_TYPES)},
            edge_type_to_id={":".join(key): at for at, key in enumerate(EDGE_TYPES)},
        )

    def build(self, task: str, form: str) -> Callable[[], int]:
        gb, fanouts = self.dgl.graphbolt, FANOUTS[task][::-1]  # DGL lists the outermost hop first.
        seeds = self.targets().T.contiguous() if task == "links" else self.seeds(task)
        items = gb.ItemSet(seeds, names="seeds")
        tables: dict[Any, Any] = {None: self.features}
        keys: Any = ["x"]
        if task == "typed":
            graph, items = self.typed_graph(), gb.ItemSetDict({"a": items})
            tables, keys = self.typed_features(), dict.fromkeys(NODE_TYPES, keys)
            fanouts = [self.torch.full((len(EDGE_TYPES),), fanout) for fanout in fanouts]
        else:
            graph = gb.fused_csc_sampling_graph(self.indptr, self.indices)
        if task == "temporal":
            graph.edge_attributes = {"time": self.edge_times()}
            items = gb.ItemSet((seeds, self.seed_times()), names=("seeds", "timestamp"))
        store = gb.BasicFeatureStore(
            {("node", key, "x"): gb.TorchBasedFeature(x) for key, x in tables.items()}
        )

        def make(workers: int) -> Any:
            pipe = gb.ItemSampler(items, batch_size=BATCH_SIZE, shuffle=True)
            if task == "temporal":
                pipe = pipe.temporal_sample_neighbor(
                    graph, fanouts, edge_timestamp_attr_name="time"
                )
            elif task == "links":
                pipe = pipe.sample_uniform_negative(graph, 1).sample_neighbor(graph, fanouts)
                pipe = pipe.transform(partial(gb.exclude_seed_edges, include_reverse_edges=True))
            else:
                pipe = pipe.sample_neighbor(graph, fanouts)
            # The copy is free, and makes DGL prefetch on a thread.
            pipe = pipe.fetch_feature(store, node_feature_keys=keys).copy_to("cpu")
            return gb.DataLoader(pipe, num_workers=workers)

        def edges(batch: Any) -> int:
            layers = [layer.sampled_csc for layer in batch.sampled_subgraphs]
            return total(layers, lambda csc: len(csc.indices))

        return self.fastest("dgl", make, edges)
