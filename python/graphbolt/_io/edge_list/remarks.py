"""What a header or a comment says of the graph: that it is undirected, or has two kinds of node."""

import re
from typing import Any

import numpy as np

from graphbolt._io.edge_list.ends import words
from graphbolt._io.files import Problem, Table, text

# Commas separate the kinds of node. Two words of one kind, such as actor and director, are roles.
KINDS = (
    "user uid customer client person people member author actor director artist student teacher "
    "patient doctor player employee reviewer buyer shopper visitor viewer reader listener voter "
    "investor developer inventor account, item iid product asin sku movie film book isbn song "
    "track video game app anime joke recipe ad article paper publication document doc page post "
    "tweet question news patent, business company firm employer merchant shop store restaurant "
    "hotel vendor organization institution affiliation school university brand venue journal "
    "conference, group community club team forum subreddit channel, tag hashtag category genre "
    "topic keyword word term skill, location place poi city country, order basket cart invoice "
    "transaction session, gene protein, drug compound chemical, disease phenotype diagnosis, job, "
    "project repo repository, course, event, album, playlist, ingredient, device, plant, pollinator"
)
KIND_OF = {word: kind for kind in KINDS.split(",") for word in kind.split()}
# KONECT's files start with "% bip" or "% sym", and SNAP's with "# Undirected graph".
BIPARTITE = re.compile(r"^\W*bip\b|(?<!non-)(?<!not )\bbipartite\b", re.IGNORECASE)
DECLARED = re.compile(r"%\s*sym\b|\W*undirected( graph\b|\W*$)", re.IGNORECASE)
MENTIONED = re.compile(r"^%\s*sym\b|(?<!not )\bundirected\b(?!\W*(false|no|0)\b)", re.IGNORECASE)


def two_kinds(table: Table, ends: list[int]) -> tuple[str, str] | None:
    """Names for the kinds of node in these two columns, if they seem to differ."""
    file = table if isinstance(table, text.TextFile) else None
    names = table.names or (file.last_remark.fields if file else [])
    columns = [names[at] if len(names) == len(table.kinds) else "" for at in ends]
    if len(spaces := re.findall(r":(?:START|END)_ID\((.+)\)", "\n".join(columns))) == 2:
        return (spaces[0], spaces[1]) if spaces[0] != spaces[1] else None
    stems = [f"{it} " + re.sub(r"(id|idx|name)?s?\b", "", it) for it in map(words, columns)]
    src, dst = ({KIND_OF[it]: it for it in stem.split() if it in KIND_OF} for stem in stems)
    if src and dst and not src.keys() & dst.keys():
        return min(src.values()), min(dst.values())
    return ("left", "right") if file and any(map(BIPARTITE.search, file.remarks.values())) else None


def merged(kinds: tuple[str, str], name: object, path: str, options: dict[str, Any]) -> Problem:
    if "weight" in options:
        options["attributes"] = [options.pop("weight")]
    given = ", ".join(f"{key}={value!r}" for key, value in options.items())
    edges = f"edges={{{(kinds[0], 'to', kinds[1])}: gb.EdgeTable({path!r}, {given})}}"
    rule = "numbers" if isinstance(name, np.integer) else "text"
    cause = f"the file suggests two kinds of node, but '{name}' is in both columns; if it is one"
    return Problem(f"{cause}, pass nodes={rule!r}, or else call gb.Graph.from_tables({edges})")


def needs_reverses(src: Any, dst: Any, count: int, remarks: dict[int, str]) -> bool:
    if not (lines := [line for line, it in remarks.items() if MENTIONED.search(it)]):
        return False
    pairs: Any = (np.sort(a.astype(np.int64) * count + b) for a, b in ((src, dst), (dst, src)))
    # Unequal sums rule out most files without a sort.
    is_complete = src.sum() == dst.sum() and np.array_equal(*pairs)
    if not (is_complete or any(map(DECLARED.match, remarks.values()))):
        advice = "pass undirected=True to add them, or undirected=False to keep the rows as listed"
        raise Problem(f"the graph may be undirected, but reverses are missing; {advice}", lines[0])
    return not is_complete
