"""Finds the columns that were asked for, and guesses an edge's two ends if they were not named."""

import re

from graphbolt._io.edge_list.options import Options
from graphbolt._io.edge_list.problem import Problem, shown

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
    r"|id|idx|index|no|key|edge|eid|unnamed0|indexlevel\d+"
    r"|(row|line|record|edge)(id|idx|index|no|nr|num|number)"
)
# A name with one of these words describes an edge or an end, as ``from_date`` does.
ATTRIBUTE = re.compile(
    r"weight|amount|time|timestamp|ts|date|datetime|year|at|created|updated|valid"
    r"|type|port|relation|rel|predicate"
)
# These describe an edge only as a whole name: ``label`` does, but ``user_label`` may be a node.
VALUE = re.compile(r"rating|stars|score|sign|count|value|label|distance|cost|relationship")
NUMBERED = re.compile(r"(node|vertex|id|nodeid|user|name)1")


def _plain(name: str) -> str:
    # Neo4j's :START_ID(Person) ends in the kind of node.
    name = re.sub(r".*(:(?:START|END)_ID)\(.*\)", r"\1", name)
    return re.sub(r"[\W_]", "", name.casefold())


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_no_node(name: str) -> bool:
    """Whether this is the name of a row number, or of something that describes an edge."""
    if ROW_NUMBER.fullmatch(_plain(name)) or VALUE.fullmatch(_plain(name)):
        return True
    return any(map(ATTRIBUTE.fullmatch, words(name)))


def _starts_as_triple(names: list[str]) -> bool:
    """Whether a letter in front stands for a relation or a time, as in ``h,r,t`` and ``t,i,j``."""
    letters = ",".join(map(_plain, names[:3]))
    return bool(re.fullmatch(r"[^,]*,[rp],[to]|t,(i,j|u,v)", letters))


def _suggests(role: str, name: str) -> bool:
    return bool(END_WORDS[role] & words(name)) and not is_no_node(name)


def _known_ends(names: list[str]) -> dict[str, list[int]]:
    """As :func:`named_ends`, for names known to be a header, so ``from_user`` counts too."""
    known = named_ends(names)
    if all(known.values()):
        return known
    worded = {}
    for role, exact in known.items():
        found = [at for at, name in enumerate(names) if _suggests(role, name)]
        if exact and min(exact) > 1:
            # In "from_user,to_user,target", "target" may be a label, so the others count too.
            exact = [at for at in found if at < 2] + exact
        worded[role] = exact or found
    return numbered_ends(names) or worded


def has_named_ends(names: list[str]) -> bool:
    return all(_known_ends(names).values())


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
    unsure = width < 2
    for default, role in enumerate(("src", "dst")):
        if role in chosen:
            continue
        if len(known[role]) == 1:
            chosen[role] = known[role][0]
            # In "user,item,target", "target" may be a label, unless "item" has another role.
            other = "dst" if role == "src" else "src"
            if other not in options.columns and not known[other] and chosen[role] > 1:
                unsure |= default not in chosen.values()
            # In "u,v,price_from,price_to", the first two columns are just as likely to be the ends.
            if not named_ends(names)[role] and not numbered_ends(names):
                taken = {*chosen.values(), *known["src"], *known["dst"]}
                unsure |= not taken & {0, 1} and not any(map(is_no_node, names[:2]))
        else:
            chosen[role] = default
            unsure |= bool(known[role]) and default not in known[role]
            if names and width > 2:
                unsure |= any(map(is_no_node, names[:2])) or _starts_as_triple(names)
        unsure |= list(chosen.values()).count(chosen[role]) > 1
    if unsure:
        raise _unclear(names, width, line)
    if chosen["src"] == chosen["dst"]:
        raise Problem(f"src and dst are both column {chosen['src']}; pass two columns", line)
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
