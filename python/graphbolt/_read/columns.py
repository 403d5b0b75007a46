"""Finds the columns that were asked for, and the two ends of an edge if they were not."""

import re

from graphbolt._read.options import Options, Problem, shown

_NOUN = r"(node|vertex|n)?(id|name|label)?"
ENDS = {
    "src": re.compile(rf"(node|id)?(src|source|from|origin|sender){_NOUN}|start(node|id)"),
    "dst": re.compile(
        rf"(node|id)?(dst|dest|destination|target|tgt|to|receiver|recipient){_NOUN}|end(node|id)"
    ),
}
NO_NODE = re.compile(r"|id|idx|index|rowid|no|edge|edgeid|eid|unnamed0|weight|time|timestamp|date")
NUMBERED = re.compile(r"(node|vertex|id|nodeid|user|name)1")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def named_ends(names: list[str]) -> dict[str, list[int]]:
    """The positions of the names that mean a source, and of those that mean a destination."""
    return {
        role: [at for at, name in enumerate(names) if words.fullmatch(_plain(name))]
        for role, words in ENDS.items()
    }


def numbered_ends(names: list[str]) -> dict[str, list[int]] | None:
    """As :func:`named_ends`, for a pair such as ``node1`` and ``node2``."""
    plain = [_plain(name) for name in names]
    for at, name in enumerate(plain):
        if NUMBERED.fullmatch(name) and (second := f"{name[:-1]}2") in plain:
            return {"src": [at], "dst": [plain.index(second)]}
    return None


def positions(name: str, names: list[str]) -> list[int]:
    """Where ``name`` is: as written, or else in any case."""
    exact = [at for at, it in enumerate(names) if it == name]
    return exact or [at for at, it in enumerate(names) if it.casefold() == name.strip().casefold()]


def choose(options: Options, names: list[str], width: int, line: int | None) -> dict[str, int]:
    """The position for each role. ``names`` is empty if the columns have none."""
    chosen = {}
    for role, column in options.columns.items():
        if isinstance(column, int):
            if column >= width:
                raise Problem(f"{role}={column}, but the columns are 0 to {width - 1}", line)
            chosen[role] = column
        elif len(found := positions(column, names)) == 1:
            chosen[role] = found[0]
        else:
            raise Problem(
                f"{role}={column!r}, but {len(found) or 'none'} of the columns {shown(names)} "
                "have that name; pass another name, or a position from 0",
                line,
            )

    known = named_ends(names)
    if not all(known.values()):
        known = numbered_ends(names) or known
    unsure = width < 2
    for default, role in enumerate(("src", "dst")):
        if role in chosen:
            continue
        if len(known[role]) == 1:
            chosen[role] = known[role][0]
        else:
            chosen[role] = default
            unsure |= bool(known[role]) and default not in known[role]
            if names and width > 2:
                unsure |= any(NO_NODE.fullmatch(_plain(name)) for name in names[:2])
        unsure |= list(chosen.values()).count(chosen[role]) > 1
    if unsure:
        raise Problem(
            f"it is not clear which two of the columns {shown(names or list(range(width)))} are "
            "an edge's ends; pass src= and dst=",
            line,
        )
    if chosen["src"] == chosen["dst"]:
        raise Problem(f"src and dst are both column {chosen['src']}; pass two columns", line)
    return chosen
