"""Finds the columns that were asked for, and the two ends of an edge if they were not."""

import re
import warnings

from graphbolt._read.options import Options
from graphbolt._read.problem import Problem, shown

_NOUN = r"(node|vertex|n)?(id|name|label)?"
END_NAMES = {
    "src": re.compile(rf"(node|id)?(src|source|from|origin|sender){_NOUN}|start(node|id)"),
    "dst": re.compile(
        rf"(node|id)?(dst|dest|destination|target|tgt|to|receiver|recipient){_NOUN}|end(node|id)"
    ),
}
END_WORDS = {
    "src": {"src", "source", "from", "origin", "sender"},
    "dst": {"dst", "dest", "destination", "target", "tgt", "to", "receiver", "recipient"},
}
ROW_NUMBER = re.compile(
    r"|id|idx|index|no|edge|eid|unnamed0|(row|line|record|edge)(id|idx|index|no|nr|num|number)"
)
# A name with one of these words describes an edge or an end, as ``from_date`` does.
ATTRIBUTE = re.compile(
    r"weight|amount|time|timestamp|ts|date|datetime|year|at|created|updated|valid"
    r"|type|port|relation|rel|predicate"
)
NUMBERED = re.compile(r"(node|vertex|id|nodeid|user|name)1")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _is_no_node(name: str) -> bool:
    return bool(ROW_NUMBER.fullmatch(_plain(name))) or any(map(ATTRIBUTE.fullmatch, _words(name)))


def _known_ends(names: list[str]) -> dict[str, list[int]]:
    """As :func:`named_ends`, but ``from_user`` counts too, since these are known to be a header."""
    known = named_ends(names)
    if all(known.values()):
        return known
    worded = {
        role: known[role]
        or [at for at, name in enumerate(names) if words & _words(name) and not _is_no_node(name)]
        for role, words in END_WORDS.items()
    }
    return numbered_ends(names) or worded


def _unclear(names: list[str], width: int, line: int | None) -> Problem:
    return Problem(
        f"it is not clear which two of the columns {shown(names or list(range(width)))} are "
        "an edge's ends; pass src= and dst=",
        line,
    )


def named_ends(names: list[str]) -> dict[str, list[int]]:
    """The positions of the names that mean a source, and of those that mean a destination."""
    return {
        role: [at for at, name in enumerate(names) if words.fullmatch(_plain(name))]
        for role, words in END_NAMES.items()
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

    known = _known_ends(names)
    unsure, may_be_label = width < 2, False
    for default, role in enumerate(("src", "dst")):
        if role in chosen:
            continue
        if len(known[role]) == 1:
            chosen[role] = known[role][0]
            # In "user,item,target" the name may be a label's, unless item has another role.
            other = "dst" if role == "src" else "src"
            if other not in options.columns and not known[other] and chosen[role] > 1:
                may_be_label = default not in chosen.values()
            # In "u,v,price_from,price_to" the first two have as good a claim.
            if not named_ends(names)[role] and not numbered_ends(names):
                taken = {*chosen.values(), *known["src"], *known["dst"]}
                unsure |= not taken & {0, 1} and not any(map(_is_no_node, names[:2]))
        else:
            chosen[role] = default
            unsure |= bool(known[role]) and default not in known[role]
            if names and width > 2:
                unsure |= any(map(_is_no_node, names[:2]))
        unsure |= list(chosen.values()).count(chosen[role]) > 1
    if unsure:
        raise _unclear(names, width, line)
    if chosen["src"] == chosen["dst"]:
        raise Problem(f"src and dst are both column {chosen['src']}; pass two columns", line)
    if may_be_label:
        warnings.warn(
            f"of the columns {shown(names)}, the edges are read from {names[chosen['src']]!r} to "
            f"{names[chosen['dst']]!r}, though one may be a label; pass src= and dst= to be sure",
            stacklevel=2,
        )
    return chosen


def check_guess(
    options: Options, names: list[str], kinds: list[str], chosen: dict[str, int], line: int | None
) -> None:
    """Refuses ends that were chosen by position alone, if other columns could as well be meant.

    Each of ``kinds`` is ``"number"``, ``"date"`` or ``"text"``.
    """
    known = _known_ends(names)
    if all(role in options.columns or len(known[role]) == 1 for role in known):
        return
    ends = {kinds[chosen[role]] for role in known}
    rest = [kind for at, kind in enumerate(kinds) if at not in chosen.values()]
    if rest and (ends not in ({"number"}, {"text"}) or "text" in rest):
        raise _unclear(names, len(kinds), line)
