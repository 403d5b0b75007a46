"""Every registered op and method, and valid arguments for each."""

import contextlib
import re

import torch
from helpers import INDICES, INDPTR, all_fields, from_fields, ids

import graphbolt as gb
from graphbolt._native.callbacks import lent

PREFIX = "__torch__.torch.classes.graphbolt."

# A callback that does nothing, lent for as long as the tests run.
_loans = contextlib.ExitStack()
CALLBACK = _loans.enter_context(lent(lambda data, *_: data))


def schemas():
    ops = [it for it in torch._C._jit_get_all_schemas() if it.name.startswith("graphbolt::")]
    methods = [it for it in torch._C._jit_get_custom_class_schemas() if PREFIX in str(it)]
    # Pickling and properties are not called by name; other tests reach them.
    # Pinning needs a GPU, so tests/gpu has it.
    methods = [it for it in methods if not re.search(r"^__|_[gs]etter$|^pin_memory$", it.name)]
    # native/test_options.py has those that take a dict of options.
    listed = [it for it in ops + methods if not it.name.endswith("_with")]
    # native/test_batches.py has those of a running epoch.
    listed = [it for it in listed if PREFIX + "Batches" not in str(it)]
    # loaders/test_mapped.py has the ops that take an open file.
    listed = [it for it in listed if not it.name.endswith("_referenced")]
    # graph/test_names.py has the methods of an index of names.
    return [it for it in listed if f"({PREFIX}NameIndex " not in str(it)]


TWO, EDGES = ids([0, 2]), torch.arange(7)

# A valid value for each name that an argument has, on graph G.
BY_NAME = {
    name: value
    for names, value in [
        ("nodes seeds starts rows cols index elements test_elements src dst a values", TWO),
        ("like src_ids dst_ids unique_dst_ids nodes_timestamp types repeats lengths", TWO),
        ("fanout count length walk_length k num_samples num_walks num_traversals num_trials", 2),
        ("negative_ratio max_node_id high end value scalar pad num_samples_per_node", 2),
        ("seed layer1_start negatives", 2),
        ("low start row_id etype edge_type node_type layer0_size thread cache", 0),
        ("num_rows num_cols layer1_end dtype", 4),
        ("p q termination_prob val test", 0.5),
        ("weight probs_name", "w"),
        ("data input", EDGES),
        ("indptr", ids(INDPTR)),
        ("indices col", ids(INDICES)),
        ("row", ids([0, 0, 0, 2, 2, 3, 3])),
        ("b", TWO + 1),
        ("traces", TWO[None]),
        ("node_pairs", (TWO, TWO)),
        ("fanouts", [2]),
        ("metapath", [0]),
        ("bits", 32),
        ("fmt", "coo"),
        ("direction", "both"),
        ("alpha epsilon", 0.1),
        ("counts", [3, 2]),
        ("key batch_size world_size", 2),
        ("position rank epoch", 1),
        ("link_type", (0, 0, 0)),
    ]
    for name in names.split()
}

# Where an op means something else by a name.
BY_OP = {
    "array_pack": {"values": TWO[None]},
    "array_index_select": {"values": EDGES},
    "array_scatter": {"indices": ids([1, 0])},
    "csr_topk": {"weight": EDGES},
    "coo_topk": {"weight": EDGES},
    "graph_from_edges": {"edge_attributes": None, "node_attributes": None},
    "graph_from_typed_edges": {
        "edge_types": [("a", "to", "b")],
        "src": [TWO],
        "dst": [TWO],
        "edge_attributes": [{"w": TWO}],
        "node_types": ["a"],
        "num_nodes": [None],
        "node_attributes": [{}],
    },
    "nodeflow_from_blocks": {
        "indptr": [ids([0, 1])],
        "indices": [ids([1])],
        "edge_ids": [ids([6])],
        "num_src": [2],
        "num_dst": [1],
    },
    "filtered_neighbors": {"seeds": [TWO], "time": "w", "times": [TWO + 1], "window": 5.0},
    "filtered_blocks": {"seeds": [TWO], "fanouts": [[2]], "exclude": [(0, TWO + 1, TWO)]},
    "filtered_subgraph": {"seeds": [TWO], "fanouts": [[2]], "time": "w", "times": [TWO]},
    "links": {"targets": [(0, TWO[:1], TWO[1:], None, None, None)]},
    "check_link_batches": {
        "targets": [(0, TWO, TWO + 1, None, None, None)],
        "batch_size": 2,
    },
    "partition": {"num_parts": 1, "assignment": [], "features": [(0, "x", EDGES[:4])]},
    "fetch": {"nodes": [TWO], "names": ["x"]},
    "induced_edges": {"nodes": [TWO]},
    "add_edges": {
        "edge_attributes": {"w": TWO},
        "nodes": [(0, 6, {"born": TWO}, [], {})],
    },
    "sample_history": {"time": "w", "times": TWO + 1, "window": 5.0},
    "typed_sample_history": {"nodes": [TWO], "time": "w", "times": [TWO + 1]},
    "sample_context": {"seeds": [TWO], "budget": 3, "hops": 2, "first": [0]},
    "split_edges_by_type": {"edge_types": [0], "time": "born", "val": 0.0},
    "sample_negatives": {"avoid": (TWO, TWO + 1, None)},
    "epoch_draws": {"seed_weight": EDGES},
    "subgraph": {"nodes": [TWO]},
    "personalized_pagerank": {"seeds": [TWO]},
    "_sample_by_budget": {"seeds": [TWO], "counts": [[2]]},
    "_count_in_subgraphs": {"nodes": [TWO]},
    "_saint_norms": {"node_counts": EDGES[:4], "edge_counts": EDGES},
    "inclusive_times": {"columns": [EDGES, TWO / 2]},
    "inclusive_bounds": {"times": TWO, "scale": EDGES[:0]},
    "negative_weights": {"weights": EDGES[:4].double()},
    "weight_table": {"weights": EDGES[:4].double()},
    "abort": {"message": "no"},
    "with_node_names": {"values": EDGES[:4]},
    "with_binary_node_names": {"values": EDGES[:4].byte(), "offsets": EDGES[:5]},
    "with_edge_roles": {"reverses": [], "links": [0]},
    "typed_in_subgraph": {"seeds": [TWO]},
    "typed_sample_neighbors": {"seeds": [TWO]},
    "typed_sample_blocks": {"seeds": [TWO], "fanouts": [[2]]},
    "typed_sample_subgraph": {"seeds": [TWO], "fanouts": [[2]]},
}


def arguments(schema, name, path):
    plain = gb.Graph.from_csc(
        INDPTR, INDICES, edge_attributes={"w": torch.ones(7)}, node_attributes={"born": EDGES[:4]}
    )
    plain.save(path)
    part = path.parent / "parts/part-0.safetensors"
    if not part.exists():
        gb.distributed.partition(plain, part.parent, 1, features={"x": EDGES[:4]})
    values = all_fields() | BY_NAME | BY_OP.get(schema.name.removeprefix("graphbolt::"), {})
    values |= {
        "arrays": [TWO + 5],
        "name": name,
        "path": str(part if schema.name.endswith("load_part") else path),
        "folder": str(part.parent),
        "graph": plain.native,
        "state": plain.__getstate__(),
    }
    if schema.name in ("edge_attribute", "with_edge_dates", "holds_dates", "check_times"):
        values |= {"name": "w", "times": TWO}
    if schema.name == "sample_history" and "GraphPart" in str(schema):
        values |= BY_OP["typed_sample_history"]
    if schema.name == "with_node_dates":
        values["name"] = "born"

    def value(argument):
        kind = argument.type.annotation_str
        if kind == PREFIX + "GraphPart":
            return torch.ops.graphbolt.load_part(str(part))
        if argument.name == "callback":
            return CALLBACK
        if argument.name == "self":
            return plain.native if kind == PREFIX + "Graph" else from_fields(all_fields())
        if kind == "bool" or (kind == "int" and argument.name in ("a", "b")):
            return False if kind == "bool" else 3
        return values.get(argument.name) if kind.startswith("Optional") else values[argument.name]

    return [value(argument) for argument in schema.arguments]
