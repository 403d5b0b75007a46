"""The names that generated scripts use: graphs, odd tensors, and a workout for a graph."""

import contextlib
import hashlib
import json
import threading
from math import inf, nan  # noqa: F401
from pathlib import Path

import torch
from helpers import INDICES, INDPTR, all_fields, from_fields, ops
from torch import tensor
from valid_calls import PREFIX

import graphbolt as gb
from graphbolt._native.callbacks import lent


def is_a_bug(error):
    """Whether it is a caught panic, a failed check, or a mistake in a script."""
    if isinstance(error, (AssertionError, NameError, SyntaxError, AttributeError)):
        return True
    return any(words in str(error) for words in ("internal error", "INTERNAL ASSERT"))


@contextlib.contextmanager
def may_raise():
    try:
        yield
    except Exception as error:
        if is_a_bug(error):
            raise


def misaligned(values):
    raw = bytearray(b"\0" + values.numpy().tobytes())
    return torch.frombuffer(raw, dtype=values.dtype, offset=1).view(values.shape)


def freed(values):
    """Its shape outlives its storage, as a parameter's does when FSDP shards it."""
    values.untyped_storage().resize_(0)
    return values


def inferred(values):
    with torch.inference_mode():
        return values.clone()


def put(values, at, value):
    values.view(-1)[at % values.numel()] = value
    return values


def on_edges(count):
    steps = torch.arange(count)
    return {"w": (steps % 3).float(), "mask": steps % 4 > 0, "t": steps % 5}


def on_nodes():
    return {"born": torch.arange(4), "y": torch.ones(4, 2)}


def csc(offsets=torch.int64, width=torch.int64):
    """Graph G. Each of these graphs has four nodes of its first type."""
    indptr, indices = tensor(INDPTR, dtype=offsets), tensor(INDICES, dtype=width)
    return ops.graph_from_csc(indptr, indices, on_edges(7), on_nodes())


def listed(count=9, width=torch.int64):
    """With many edges, its rows are long enough for the kernels that serve hubs."""
    steps = torch.arange(count, dtype=width)
    return ops.graph_from_edges(steps % 4, steps * steps % 3, 4, False, on_edges(count), on_nodes())


def named():
    names = tensor(list("aébc".encode()), dtype=torch.uint8)
    return listed().with_node_names(0, names, tensor([0, 1, 3, 4, 5]))


def typed(width=torch.int64):
    src, dst = tensor([[0, 1, 3, 3, 2], [2, 0, 0, 1, 2]], dtype=width)
    return ops.graph_from_typed_edges(
        [("a", "to", "b"), ("b", "from", "a")],
        [src, dst],
        [dst, src],
        [on_edges(5), on_edges(5)],
        ["a", "b"],
        [4, 3],
        [on_nodes(), {"born": torch.arange(3), "y": torch.ones(3, 2)}],
    )


def fused(width=torch.int64, has_types=True):
    fields = all_fields() | {"node_attributes": on_nodes(), "edge_attributes": on_edges(7)}
    fields |= {key: fields[key].to(width) for key in ("csc_indptr", "indices")}
    return from_fields({k: v for k, v in fields.items() if has_types or "type" not in k})


# The graphs that `write_parts` cuts into one part and into two, with the owners of their nodes.
PARTED = {"csc": (csc, []), "listed": (listed, [(0, tensor([1, 0, 0, 1]))]), "typed": (typed, [])}


def write_parts(folder):
    for name, (build, owners) in PARTED.items():
        for count in (1, 2):
            assignment = [(at, parts % count) for at, parts in owners]
            build().partition(str(folder / f"{name}-{count}"), count, assignment, [], None)


def part(name, count=1, index=0):
    return ops.load_part(f"{name}-{count}/part-{index}.safetensors")


def state(graph):
    """Its tensors are the graph's own."""
    return graph.__getstate__()[0]


def restore(kind, state):
    graph = torch.ScriptObject.__new__(torch.ScriptObject)
    graph.__setstate__((state, PREFIX + kind))
    return graph


def split_file(raw):
    """The header and the rest of a safetensors file."""
    end = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:end])
    notes = header["__metadata__"]
    notes["graphbolt.sections"] = json.loads(notes["graphbolt.sections"])
    return header, bytearray(raw[end:])


def join_file(header, data):
    with contextlib.suppress(KeyError, TypeError):
        notes = header["__metadata__"]
        notes["graphbolt.sections"] = json.dumps(notes["graphbolt.sections"])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return bytearray(len(text).to_bytes(8, "little") + text + data)


def split_shared(raw):
    end = 48 + int.from_bytes(raw[8:16], "little")
    return json.loads(raw[48:end]), bytearray(raw[end + -end % 64 :])


def join_shared(header, data):
    """With a checksum that matches, so that the header is parsed."""
    text = json.dumps(header).encode()
    front = b"gbshm\0\0\1" + len(text).to_bytes(8, "little") + hashlib.sha256(text).digest() + text
    return bytearray(front + bytes(-len(front) % 64) + data)


def read(path):
    return Path(path).read_bytes()


def write(path, raw):
    """A new file, since a graph may still map the old one."""
    Path(path).unlink(missing_ok=True)
    Path(path).write_bytes(raw)
    return path


def touch(graph):
    """Reads every byte of a graph that lies in a file."""
    for tensors in state(graph).values():
        for values in tensors.values():
            values.untyped_storage().clone()
    return graph


def use(value, peer=None):
    """Samples every graph in a result. A part of two does so together with `peer`."""
    if isinstance(value, tuple):
        for item in value:
            use(item)
    elif isinstance(value, torch.ScriptObject):
        kind = value._type().name()
        if kind == "Graph":
            try_each(graph_calls(value))
        elif kind == "FusedCSCSamplingGraph":
            try_each(fused_calls(value))
        elif kind == "GraphPart":
            try_each(part_calls(value, peer))


def use_checked(graph):
    """A `Graph` is checked in full when it loads, so it has to give its own edges."""
    counts = graph.node_counts()
    seeds = [torch.arange(min(count, 8)) for count in counts]
    try:
        nodes, *_ = graph.typed_sample_subgraph(seeds, [[-1] * len(graph.edge_counts())])
    except (RuntimeError, IndexError) as error:
        if "too large" not in str(error):
            raise AssertionError(f"it loaded, but cannot be sampled: {error}") from error
    else:
        for found, count in zip(nodes, counts, strict=True):
            assert all(0 <= node < count for node in found.tolist())
    use(graph)


def try_each(calls):
    for call in calls:
        with may_raise():
            call()


def graph_calls(graph):
    seeds = [torch.arange(min(count, 3)) for count in graph.node_counts()]
    types = range(len(graph.edge_counts()))
    hops, path = [[2 for _ in types]] * 2, [*types, *types]
    filters = False, False, None, 1, True
    return [
        lambda: graph.typed_sample_blocks(seeds, hops, True, False, "w"),
        lambda: graph.typed_sample_subgraph(seeds, hops, False, True, "mask"),
        lambda: graph.filtered_subgraph(seeds, hops, *filters, "t", seeds, True),
        lambda: graph.filtered_blocks(seeds, hops, *filters, "born", seeds),
        lambda: ops.random_walk(graph, seeds[0], path, "w"),
        lambda: ops.node2vec_random_walk(graph, seeds[0], 0.5, 2.0, 3),
        lambda: ops.sample_global_negatives(graph, 2),
        lambda: graph.edges(0),
        lambda: graph.edge_attributes(0),
        lambda: graph.split_edges(0.3, 0.3),
        lambda: graph.fused().in_subgraph(seeds[0]),
        lambda: (repr(wrapped := gb.Graph(graph)), wrapped.node_names),
    ]


def fused_calls(graph):
    nodes = tensor([0, 2, 3])
    return [
        lambda: graph.in_subgraph(nodes),
        lambda: graph.sample_neighbors(None, [2], False, False, True, None),
        lambda: graph.sample_neighbors(nodes, [1] * 4, True, True, True, "w"),
        lambda: graph.temporal_sample_neighbors(
            nodes, nodes, [2], False, False, True, "mask", "born", "t"
        ),
    ]


def part_calls(ours, peer):
    seeds = [torch.arange(min(count, 3)) for count in ours.node_counts()]
    hops = [[2] * len(ours.edge_counts())] * 2
    collective = [
        lambda part, link: part.filtered_blocks(link, seeds, hops, False, False, "w", 1),
        lambda part, link: part.filtered_subgraph(link, seeds, hops, False, True, None, 1),
        lambda part, link: part.fetch(link, seeds, ["y"]),
    ]
    parts = [ours, peer] if peer is not None and ours.num_parts() == 2 else [ours]
    return [lambda: ours.owned_nodes(0), *(lambda c=c: together(parts, c) for c in collective)]


def together(parts, call):
    """Makes a collective call on one part or two, with a thread for each."""
    meeting, sent, errors = threading.Barrier(len(parts)), [None, None], []

    def run(rank):
        def exchange(data, *_):
            if len(parts) == 1:
                raise ConnectionError("there is no other rank")
            sent[rank] = data
            meeting.wait()
            received = sent[1 - rank].clone()
            # The last exchange is whole even if the peer has already left.
            with contextlib.suppress(threading.BrokenBarrierError):
                meeting.wait()
            return received

        try:
            with lent(exchange) as link:
                call(parts[rank], link)
        except Exception as error:
            errors.append(error)
        finally:
            meeting.abort()

    peers = [threading.Thread(target=run, args=(rank,)) for rank in range(1, len(parts))]
    for thread in peers:
        thread.start()
    run(0)
    for thread in peers:
        thread.join()
    if errors:
        raise max(errors, key=is_a_bug)
