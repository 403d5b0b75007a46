"""What the keys in a text file mean. The file cannot say whether 7 is an integer or a string."""

import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.edge_list.nodes import POWER
from graphbolt._io.files.values import MISSING, matches, try_cast
from graphbolt._io.keys import INTEGERS, TEXT
from graphbolt._io.tables.key_column import LOST_DIGITS, KeyColumn


def is_mark(names: pa.Array) -> pa.Array:
    """Which are blank, or a mark such as ``NA`` that may stand for a missing value."""
    return pc.is_in(names, pa.array(["", *MISSING], TEXT))


def as_integers(column: KeyColumn) -> pa.Array:
    """The distinct keys as integers. Any that is not a plain one, such as 007, is null."""
    names = column.keys.names().cast(TEXT)
    names = _without_powers(names)
    # These are how pandas and spreadsheets write long integers that they have made floats.
    is_rounded = pc.match_substring_regex(names, r"^-?(\d\.\d+[eE]\+\d+|\d{16,}\.0)$")
    if is_rounded.true_count:
        raise column.error(pc.index(is_rounded, True).as_py(), LOST_DIGITS)
    if pc.or_(pc.ends_with(names, ".0"), is_mark(names)).false_count == 0:
        names = pc.utf8_slice_codeunits(names, 0, -2)
    digits = pc.ascii_ltrim(names, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less_equal(digits, str(2**63 - 1)))
    is_plain = pc.match_substring_regex(names, r"^(0|-?[1-9]\d{0,18})$")
    return pc.if_else(pc.and_(is_plain, fits), names, None).cast(INTEGERS)


def _without_powers(names: pa.Array) -> pa.Array:
    """R writes 100000 as 1e+05. If both forms occur, they stay two keys."""
    if not (is_power := matches(names, POWER)).true_count:
        return names
    whole = try_cast(pc.if_else(is_power, names, None).cast(pa.float64()), INTEGERS)
    plain = names if whole is None else pc.coalesce(whole.cast(TEXT), names)
    return plain if len(plain.unique()) == len(plain) else names


def first_word(column: KeyColumn) -> int:
    """The code of the first key that is neither an integer nor missing, or -1."""
    is_word = pc.and_not(as_integers(column).is_null(), is_mark(column.keys.names().cast(TEXT)))
    return int(pc.index(is_word, True).as_py())
