"""Guesses which columns are an edge's two ends, if the caller did not name them."""

import re

from graphbolt._io.files import Problem, Table

ENDS = ("src", "dst")
END_WORDS = ("src|source|from|origin|sender", "dst|dest(ination)?|target|tgt|to|receiver|recipient")
# The name of a row number, or of what describes an edge or an end, as "from date" does.
NO_NODE = (
    r"|id|idx|index|no?|key|edge|eid|unnamed 0|index level \d+|(row|line|record|edge) ?(id|idx|no"
    r"|index|nr|num|number)|rating|stars|score|sign|count|value|label|distance|cost|relationship"
    r"|.*\b(weight|amount|time|timestamp|ts|date|datetime|year|at|created|updated|valid|type|port"
    r"|relation|rel|predicate)\b.*"
)


def words(name: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=_ID)\(.*\)", " ", name)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def find(form: str, names: list[str]) -> set[int]:
    return {at for at, name in enumerate(names) if re.fullmatch(form, words(name))}


def named(names: list[str]) -> list[set[int]]:
    """Where the names of a source and of a destination are, if both occur."""
    # Neo4j writes :START_ID(Person).
    form = "(node|id)? ?({}) ?(node|vertex|n)? ?(id|name|label)?|(.* )?{} ?(node|id)( id)?"
    found = [find(form.format(*it), names) for it in zip(END_WORDS, ("start", "end"), strict=True)]
    return found if all(found) else []


def choose_ends(table: Table, given: dict[str, int]) -> dict[str, int]:
    """``given``, with a position for each end that it lacks."""
    names, kinds, others = table.names, table.kinds[: table.width], find(NO_NODE, table.names)
    numbered = [find(rf"(node|vertex|id|node ?id|user|name) {it}", names) for it in "12"]
    worded = [find(rf".*\b({it})\b.*", names) - others for it in END_WORDS]
    found = named(names) or (numbered if all(numbered) else worded)
    # pandas stores an index last in Parquet, though it comes first in the table.
    labels = [] if names[:2] == ["u", "v"] else getattr(table, "index", [])
    index = [at for at, it in enumerate(names) if it in labels and at not in others]
    front = [0, 1] if given.keys() & ENDS else [*index, 0, 1][:2]
    known = {end: min(at) for end, at in zip(ENDS, found, strict=True) if len(at) == 1} | given
    chosen = dict(zip(ENDS, front, strict=True)) | known
    rest, ends = set(range(len(kinds))) - set(chosen.values()), [chosen[it] for it in ENDS]
    doubts: list[object] = [len(kinds) < 2 or ends[0] == ends[1]]
    doubts += [[*chosen.values()].count(chosen[it]) > 1 for it in ENDS if it not in given]
    if known.keys() >= {*ENDS}:
        # In "u,v,price_from,price_to", the first two columns are as likely to be the ends.
        doubts += [found is worded and not given.keys() & ENDS and {*front} <= rest - others]
    elif len(kinds) > 2:
        # In "user,item,target", the last may be a label. In "h,r,t", the second is a relation.
        is_triple = re.fullmatch(r".*,[rp],[to]|t,(i,j|u,v)", ",".join(names[:3]).lower())
        doubts += [{*front} & (rest | others), is_triple, len(index) == 1 and 1 in rest - others]
        doubts += [it and at not in it for at, it in zip(ends, found, strict=True)]
        doubts += [kinds[at] == "text" or len({kinds[it] for it in ends}) > 1 for at in rest]
    if any(doubts):
        cause = f"it is not clear which two of the columns {names or kinds!r:.500} are the ends"
        raise Problem(f"{cause}; pass src= and dst=, or the file's delimiter=", table.line)
    return chosen
