"""Mutations of what the library parses. Each is refused, or gives a graph that samples safely.

`hostile_runner.py` says how to read a failure, and how to run for longer.
"""

import os
import re
from pathlib import Path

import hostile_world as world
import pytest
from hostile_runner import check, needs_linux
from hostile_values import INTEGERS, WORDS, spoil
from processes import copy_and_find, needs_dev_shm

pytestmark = needs_linux

NAME = f"fuzz-{os.getpid()}-"

GRAPHS = ["csc(torch.int64, torch.int32)", "listed(0)", "named()", "typed(torch.int32)", "typed()"]
FUSED = ["fused()", "fused(torch.int32, False)"]
# Each with the sound part that it samples with, if it is one of two.
PARTS = {(name, 1, 0): "None" for name in world.PARTED}
PARTS |= {(name, 2, at): f"part({name!r}, 2, {1 - at})" for name in world.PARTED for at in (0, 1)}

NUMBERS = [*INTEGERS, *range(48), 2**63, 2**64 - 1, 2**64]
JUNK = [None, True, 0.5, -1, "", "1", [], {}, [[]], [0], [0, 2**62, 2**62], [1] * 70]
SAME_SIZE = [
    ["I64", "U64", "F64", "C64"],
    ["I32", "U32", "F32"],
    ["I16", "U16", "F16", "BF16"],
    ["U8", "I8", "BOOL", "F8_E4M3", "F8_E8M0", "F4", "F6_E2M3"],
]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    world.write_parts(folder)
    return folder


@pytest.fixture
def fuzz(parts, monkeypatch):
    monkeypatch.chdir(parts)

    def run(generate, count):
        tally = check(generate, count, parts, NAME)
        # Mutations that all load, or that none survives, would show little.
        assert min(tally["returned"], tally["raised"]) > tally.total() / 20

    return run


def build(text):
    return eval(text, vars(world))


def renamed(rng, key):
    numbered = re.sub(r"\d+", str(rng.choice([0, 1, 2, -1, "00", 2**64])), key)
    return numbered if numbered != key else rng.choice([*WORDS, "edge_ids", "origins", "parts"])


def change_state(rng, state):
    """A statement that changes `s`, which is like `state`."""
    section, other = rng.choices([key for key in state if state[key]], k=2)
    key, other_key = rng.choice(list(state[section])), rng.choice(list(state[other]))
    entry, like = f"s[{section!r}][{key!r}]", state[section][key]
    if rng.random() < 0.25 and like.numel() == 1:
        return f"{entry} = tensor({rng.choice(INTEGERS)})"
    if rng.random() < 0.7:
        return f"{entry} = {spoil(rng, f'{entry}.clone()', like)}"
    forms = [
        f"del {entry}",
        f"del s[{section!r}]",
        f"s[{section!r}] = {{}}",
        f"s[{section!r}] = dict(reversed(s[{section!r}].items()))",
        f"s[{section!r}] = dict(s[{other!r}])",
        f"s[{renamed(rng, section)!r}] = s.pop({section!r})",
        f"s[{renamed(rng, section)!r}] = dict(s[{section!r}])",
        f"s[{section!r}][{renamed(rng, key)!r}] = {entry}",
        f"{entry} = s[{other!r}][{other_key!r}]",
    ]
    return rng.choice(forms)


def state_scripts(kind, endings):
    """`endings` maps the text of a graph to what is done with its restored copy, `{}`."""
    states = {text: world.state(build(text)) for text in endings}

    def generate(rng):
        text = rng.choice(list(states))
        script = [f"s = state({text})"]
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            if "freed" not in script[-1]:  # Torch itself cannot copy such a tensor.
                script.append(change_state(rng, states[text]))
        return [*script, endings[text].format(f"restore({kind!r}, s)")]

    return generate


def test_the_state_of_a_fused_graph(fuzz):
    fuzz(state_scripts("FusedCSCSamplingGraph", dict.fromkeys(FUSED, "use({})")), 1000)


def test_the_state_of_a_graph(fuzz):
    fuzz(state_scripts("Graph", dict.fromkeys(GRAPHS, "use_checked({})")), 1500)


def test_the_state_of_a_part(fuzz):
    endings = {f"part{key}": f"use({{}}, {peer})" for key, peer in PARTS.items()}
    fuzz(state_scripts("GraphPart", endings), 1000)


def places(value, text="header"):
    """`(text, value)` for everything inside a JSON value."""
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{text}[{key!r}]", item
            yield from places(item, f"{text}[{key!r}]")


def change_header(rng, everywhere):
    """A statement that changes `header`, often so that its sizes still add up."""
    place, value = rng.choice(everywhere)
    if rng.random() < 0.1:
        return f"del {place}"
    if rng.random() < 0.1:
        return f"{place} = {rng.choice(JUNK)!r}"
    if isinstance(value, int):
        near = [value - 1, value + 1, value - 8, value + 8, value * 2]
        return f"{place} = {rng.choice(rng.choice([near, NUMBERS]))}"
    if place.endswith("['shape']"):
        shapes = [[*value, 1], [1, *value], value[::-1], value[1:], [*value, rng.choice(NUMBERS)]]
        return f"{place} = {rng.choice(shapes)}"
    for dtypes in SAME_SIZE:
        if value in dtypes:
            return f"{place} = {rng.choice(dtypes)!r}"
    if isinstance(value, list):
        return rng.choice([f"{place}.reverse()", f"{place} *= 2", f"{place}.clear()"])
    alike = [text for text, other in everywhere if type(other) is type(value)]
    other = rng.choice(alike)
    return f"{place}, {other} = {other}, {place}"


def change_bytes(rng, name, size):
    at, width = rng.randrange(size), rng.choice([1, 4, 8])
    number = rng.choice(INTEGERS) % 256**width
    start = at - at % width
    forms = [
        *[f"{name}[{start}:{start + width}] = ({number}).to_bytes({width}, 'little')"] * 4,
        f"{name}[{at}] ^= {1 << rng.randrange(8)}",
        f"{name}[{at}] = {rng.choice(b'0123456789')}",
        f"del {name}[{at}:{rng.choice(['', at + width])}]",
        f"{name}[{at}:{at}] = bytes({width})",
    ]
    return rng.choice(forms)


AS_FORMAT_1 = (
    "notes = header['__metadata__']; notes['graphbolt.format'] = '1'; "
    "del notes['graphbolt.checksums']"
)


def file_scripts(layout, endings):
    """`endings` maps the path of a sound file to the statement that loads its mutant, `raw`."""
    files = {path: world.read(path) for path in endings}
    split = {path: getattr(world, f"split_{layout}")(raw) for path, raw in files.items()}
    everywhere = {
        path: [it for it in places(header) if "graphbolt.checksums" not in it[0]]
        for path, (header, _) in split.items()
    }

    def generate(rng):
        path = rng.choice(list(files))
        script, late = [f"header, data = split_{layout}(read({path!r}))"], []
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            if (choice := rng.random()) < 0.55:
                script.append(change_header(rng, everywhere[path]))
            elif choice < 0.9:
                script.append(change_bytes(rng, "data", len(split[path][1])))
            else:
                late.append(change_bytes(rng, "raw", len(files[path])))
        if layout == "file" and rng.random() < 0.85:  # Or checksums would refuse nearly all.
            script.insert(1, AS_FORMAT_1)
        return [*script, f"raw = join_{layout}(header, data)", *late, endings[path]]

    return generate


def test_a_saved_graph(fuzz):
    paths = [f"sound-{at}" for at in range(len(GRAPHS))]
    for path, text in zip(paths, GRAPHS, strict=True):
        build(text).save(path)
    ending = "use_checked(touch(ops.load_graph(write('mutant', raw))))"
    fuzz(file_scripts("file", dict.fromkeys(paths, ending)), 1500)


def test_a_saved_part(fuzz):
    endings = {
        f"{name}-{count}/part-{at}.safetensors": (
            f"use(touch(ops.load_part(write('mutant', raw))), {peer})"
        )
        for (name, count, at), peer in PARTS.items()
    }
    fuzz(file_scripts("file", endings), 1000)


@needs_dev_shm
def test_a_graph_in_shared_memory(fuzz):
    endings = {}
    for at, text in enumerate(FUSED):
        owner, path = copy_and_find(build(text), NAME)
        Path(f"shared-{at}").write_bytes(path.read_bytes())
        del owner
        load = f"use(touch(ops.load_from_shared_memory({NAME!r})))"
        endings[f"shared-{at}"] = f"write({str(path)!r}, raw); {load}"
    fuzz(file_scripts("shared", endings), 1500)
