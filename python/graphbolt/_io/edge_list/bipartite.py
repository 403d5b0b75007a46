"""Detects files with two kinds of node, so that user 5 and item 5 are not merged into one."""

import re

import numpy as np

from graphbolt._io.edge_list.columns import words
from graphbolt._io.edge_list.nodes import Ends
from graphbolt._io.edge_list.problem import Problem, shown

# Each string lists words that may name the same kind of node. It is not enough that two column
# names differ, since "follower" and "followee" are two roles of one kind.
KINDS = (
    "user uid customer client person people member author actor director artist student teacher "
    "patient doctor player employee reviewer buyer shopper visitor viewer reader listener voter "
    "investor developer inventor account",
    "item iid product asin sku movie film book isbn song track video game app anime joke recipe "
    "ad article paper publication document doc page post tweet question news patent",
    "business company firm employer merchant shop store restaurant hotel vendor organization "
    "institution affiliation school university brand venue journal conference",
    "group community club team forum subreddit channel",
    "tag hashtag category genre topic keyword word term skill",
    "location place poi city country",
    "order basket cart invoice transaction session",
    "gene protein",
    "drug compound chemical",
    "disease phenotype diagnosis",
    "project repo repository",
    "course",
    "event",
    "job",
    "album",
    "playlist",
    "ingredient",
    "device",
    "plant",
    "pollinator",
)
KIND_OF = {word: kind for kind, listed in enumerate(KINDS) for word in listed.split()}
# KONECT's files start with "% bip".
REMARK = re.compile(r"^\W*bip\b|(?<!non-)(?<!not )\bbipartite\b", re.IGNORECASE)
NEO4J_SPACE = re.compile(r":(?:START|END)_ID\((.+)\)")


def check_one_kind(ends: Ends, columns: list[str], remarks: list[tuple[int, str]]) -> None:
    """Raises if the file suggests two kinds of node, and one name occurs in both columns.

    ``columns`` has the names of the two ends, if any. ``remarks`` has the comments above the edges.
    """
    line, sign = next(((at, it) for at, it in remarks if REMARK.search(it)), (None, None))
    if sign is None and not (columns and _differ(*columns)):
        return
    is_source = np.zeros(len(ends.names), bool)
    is_source[ends.src] = True
    if not (shared := is_source[ends.dst]).any():
        return
    name, rule = ends.names[int(ends.dst[shared.argmax()])], "text"
    if isinstance(ends.names, np.ndarray):
        name, rule = int(name), "numbers"
    raise Problem(
        f"{shown(sign or columns)} suggests two kinds of node, but {shown(name)} is in both "
        f"columns and would be one node; if it is one, pass nodes={rule!r}. If not, read it the "
        "same way, renumber each of its edges() with unique(return_inverse=True), and pass the "
        "results to Graph.from_typed_edges",
        line,
    )


def _differ(src: str, dst: str) -> bool:
    if len(spaces := NEO4J_SPACE.findall(f"{src}\n{dst}")) == 2:
        return bool(spaces[0] != spaces[1])
    first, second = _kinds(src), _kinds(dst)
    return bool(first and second and not first & second)


def _kinds(name: str) -> set[int]:
    stems = {re.sub(r"(id|idx|name)?s?$", "", word) for word in words(name)}
    return {KIND_OF[word] for word in words(name) | stems if word in KIND_OF}
