"""Scripts that call one schema, mostly validly but with a few hostile arguments."""

import functools

import hostile_world
import torch
from helpers import GETTERS, ids
from hostile_values import FLOATS, INTEGERS, WORDS, overwrite, source, spoil
from valid_calls import EDGES, TWO, arguments

GRAPHS = {
    "Graph": [
        "csc()",
        "csc(torch.int64, torch.int32)",
        "csc(torch.int32, torch.int32)",
        "listed()",
        "listed(0)",
        "listed(1500)",
        "listed(1500, torch.int32)",
        "typed()",
        "typed(torch.int32)",
    ],
    "FusedCSCSamplingGraph": ["fused()", "fused(torch.int32)", "fused(has_types=False)"],
    "GraphPart": [f"part({name!r})" for name in hostile_world.PARTED],
}

# Values for what the valid calls leave out: by name, or else by type.
OPTIONAL = {
    "edge_ids": EDGES,
    "weights": EDGES / 2,
    "prob": EDGES / 2,
    "stepwise_termination_prob": ids([0.5, 0.1], torch.float32),
    "offsets": ids([0, 1, 2, 3, 4]),
    "node_ids": EDGES[:4],
    "times": [TWO + 1],
    "time": "t",
    "edge_timestamp_name": "t",
    "node_timestamp_name": "born",
}
BY_TYPE = {"TensorType": TWO, "IntType": 1, "FloatType": 0.5, "NumberType": 2, "StringType": "w"}

NOT_SPOILED = ("ClassType", "BoolType")

# A name or a path only ever grows at its end, so it stays ours.
ENDINGS = ["", "x", "/", "/x", "/x/y", "\0", " é ⚡", "x" * 300, "x" * 5000]


@functools.cache
def tensors_of(graph):
    """`(section, key, tensor)` for each tensor that the graph of that text goes on reading."""
    state = hostile_world.state(eval(graph, vars(hostile_world)))
    copies = ("graph", "num_nodes", "part", "version_number", "name", "ends")
    return [
        (section, key, tensor)
        for section, tensors in state.items()
        for key, tensor in tensors.items()
        if section not in copies and key not in copies and "_to_id" not in section
    ]


def plausible(kind):
    """Some value of a TorchScript type."""
    inner = kind.containedTypes()
    match kind.kind():
        case "ListType":
            return [plausible(inner[0])]
        case "TupleType":
            return tuple(map(plausible, inner))
        case "DictType" if inner[1].kind() == "AnyType":
            return {"seed": 0}
        case "DictType":
            return {"w": plausible(inner[1])}
        case "OptionalType":
            return plausible(inner[0])
        case "IntType":
            return 0
        case other:
            return BY_TYPE.get(other)


def hostile(rng, kind, value):
    """Text for a value of that type with one thing wrong."""
    inner = kind.containedTypes()
    match kind.kind():
        case "OptionalType":
            return hostile(rng, inner[0], plausible(kind) if value is None else value)
        case "TensorType":
            return spoil(rng, source(value), value)
        case "IntType" | "SymIntType":
            return repr(rng.choice(INTEGERS))
        case "FloatType":
            return rng.choice(FLOATS)
        case "NumberType" | "AnyType":
            return str(rng.choice(FLOATS + INTEGERS))
        case "BoolType":
            return repr(not value)
        case "StringType":
            return repr(rng.choice(WORDS))
        case "ClassType":
            return rng.choice(GRAPHS[kind.name()])
        case "TupleType":
            items, at = list(map(source, value)), rng.randrange(len(value))
            items[at] = hostile(rng, inner[at], value[at])
            return f"({', '.join(items)},)"
        case "ListType":
            value = value or plausible(kind)
            items, at = list(map(source, value)), rng.randrange(len(value))
            if rng.random() < 0.8:
                items[at] = hostile(rng, inner[0], value[at])
            times = rng.choice(["", "", "", "", " * 0", " * 2", " * 4", " * 70"])
            return f"[{', '.join(items)}]{times}"
        case "DictType":
            value = value or plausible(kind)
            items, key = {k: source(v) for k, v in value.items()}, rng.choice(list(value))
            del items[key]
            if rng.random() < 0.9:
                name = key if rng.random() < 0.8 else rng.choice(WORDS)
                items[name] = hostile(rng, inner[1], value[key])
            return "{" + ", ".join(f"{k!r}: {v}" for k, v in items.items()) + "}"
    raise NotImplementedError(f"add hostile values of the type {kind}")


def reshaped(value, change):
    """`value` with `change` applied to each tensor in it."""
    if isinstance(value, (list, tuple)):
        return type(value)(reshaped(item, change) for item in value)
    return change(value) if isinstance(value, torch.Tensor) else value


def for_two_types(name, value):
    if name == "metapath":
        return [0, 1]
    if name == "fanouts" and value and isinstance(value[0], list):
        return [hop * 2 for hop in value]
    is_by_type = name in ("seeds", "times", "nodes", "fanouts") and isinstance(value, list)
    return value * 2 if is_by_type else value


class Calls:
    """Makes scripts for a schema. They run in `folder`, where `write_parts` has been."""

    def __init__(self, schema, folder, name):
        self.schema = schema
        valid = arguments(schema, name, folder / "graph")
        self.valid = {it.name: value for it, value in zip(schema.arguments, valid, strict=True)}
        for key in {"path", "folder"} & set(self.valid):
            self.valid[key] = self.valid[key].removeprefix(f"{folder}/")
        if "names" in self.valid:
            self.valid["names"] = ["y"]
        if schema.name.endswith("add_edges"):
            self.valid["edge_attributes"] = hostile_world.on_edges(2)
            self.valid["nodes"] = [(0, 8, hostile_world.on_nodes(), [], {})]

    def valid_script(self, rng):
        """The lines that make the graph, its text, and the arguments as texts and as values."""
        script, values, graph = [], dict(self.valid), None
        for argument in self.schema.arguments:
            if argument.type.kind() == "ClassType":
                graph = rng.choice(GRAPHS[argument.type.name()])
                script.append(f"g = {graph}")
        self.vary(rng, values, graph or "")
        texts = {
            name: "g" if isinstance(value, torch.ScriptObject) else source(value)
            for name, value in values.items()
        }
        return script, graph, texts, values

    def __call__(self, rng):
        script, graph, texts, values = self.valid_script(rng)
        is_broken = graph is not None and rng.random() < 0.4
        if is_broken:
            if rng.random() < 0.6:  # Its indexes are then those of the sound graph.
                script.append(f"with may_raise(): {self.call(texts)}")
            script.append(self.breakage(rng, graph))
            # Torch itself crashes on a tensor whose storage is gone, so nothing follows that.
            if rng.random() < 0.3 and "freed" not in script[-1]:
                script.append(self.breakage(rng, graph))
        open_to = [it for it in self.schema.arguments if it.type.kind() not in NOT_SPOILED]
        count = rng.choice([0, 0, 0, 1] if is_broken else [0, 1, 1, 1, 1, 1, 2, 2, 2, 3])
        for argument in rng.sample(open_to, min(count, len(open_to))):
            value = values[argument.name]
            if argument.type.kind() == "StringType":
                texts[argument.name] = repr(value + rng.choice(ENDINGS))
            else:
                texts[argument.name] = hostile(rng, argument.type, value)
            # On a line of its own, so that torch's refusal to make it does not count as a call.
            script.append(f"{argument.name}_ = {texts[argument.name]}")
            texts[argument.name] = f"{argument.name}_"
        if self.schema.name.startswith("set_"):
            return [*script, f"{self.call(texts)}; use(g)"]
        return [*script, f"use({self.call(texts)})"]

    def vary(self, rng, values, graph):
        """Picks among valid calls: flags, optional arguments, widths and numbers of hops."""
        is_narrow, is_deep = rng.random() < 0.3, rng.random() < 0.5
        for argument in self.schema.arguments:
            name, value = argument.name, values[argument.name]
            if argument.type.kind() == "BoolType":
                value = rng.random() < 0.35
            elif argument.type.kind() == "OptionalType" and rng.random() < 0.3:
                value = OPTIONAL.get(name) if value is None or name == "time" else None
                if name == "times" and value and str(argument.type) == "Optional[Tensor]":
                    value = value[0]
            if name == "fanouts" and value and is_deep and "neighbors" not in self.schema.name:
                value = value * 2
            if "typed" in graph:
                value = for_two_types(name, value)
            if is_narrow:
                value = reshaped(value, lambda it: it.int() if it.dtype == torch.int64 else it)
            values[name] = value

    def breakage(self, rng, graph):
        if graph.startswith("fused") and rng.random() < 0.5:
            field, sound = rng.choice(GETTERS), hostile_world.fused()
            kind = getattr(sound, f"set_{field}").schema.arguments[1].type
            return f"g.set_{field}({hostile(rng, kind, getattr(sound, field)())})"
        tensors = tensors_of(graph)
        structure = [it for it in tensors if "attributes" not in it[0]]
        section, key, like = rng.choice(rng.choice([tensors, structure]))
        return f"t = state(g)[{section!r}][{key!r}]; {overwrite(rng, 't', like)}"

    def call(self, texts):
        if "self" in texts:
            return f"g.{self.schema.name}({', '.join(list(texts.values())[1:])})"
        name, overload = self.schema.name.removeprefix("graphbolt::"), self.schema.overload_name
        return f"ops.{name}.{overload or 'default'}({', '.join(texts.values())})"


class CallsAfterFreeing(Calls):
    """A graph is broken and then loses a storage, which the first fault's error path may read."""

    def __call__(self, rng):
        script, graph, texts, _ = self.valid_script(rng)
        if rng.random() < 0.5:
            script.append(f"with may_raise(): {self.call(texts)}")
        while "freed" in (breakage := self.breakage(rng, graph)):
            pass
        section, key, _ = rng.choice(tensors_of(graph))
        # The state is taken first, since a broken graph may refuse to give it.
        script += [f"lost = state(g)[{section!r}][{key!r}]", breakage, "freed(lost)"]
        return [*script, f"use({self.call(texts)})"]
