"""Joins the columns of keys that name the nodes of one type, and gives each row's id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbolt._io.keys import INTEGERS, NOUNS, TEXT, Keys
from graphbolt._io.tables.key_column import Array, KeyColumn
from graphbolt._io.tables.text_keys import as_integers, first_word, is_mark

# In place of an id: the row has no key, or one that no node has.
NULL, UNKNOWN = -1, -2


class Nodes:
    """``key`` is the key column of the type's table, if it has one. ``uses`` are all other columns
    that hold its keys."""

    def __init__(self, node_type: str, key: KeyColumn | None, uses: list[KeyColumn]) -> None:
        self.node_type = node_type
        self._kind = _common_type(node_type, key, uses)
        self._keys = self._keys_that_occur(uses) if key is None else self._keys_of_rows(key)

    def names(self) -> pa.Array:
        return self._keys.names().cast(self._kind)

    def ids_of_keys(self, column: KeyColumn) -> Array:
        """For each distinct key of one of the ``uses``: its node's id, ``NULL`` or ``UNKNOWN``."""
        names = self._converted(column)
        ids = np.full(len(names), UNKNOWN)
        found = self._keys.find(names.drop_null()) if len(self._keys) and len(names) else NULL
        ids[_mask(names.is_valid())] = np.where(found < 0, UNKNOWN, found)
        if column.is_text:
            ids[(ids == UNKNOWN) & _mask(is_mark(column.keys.names().cast(TEXT)))] = NULL
        return ids

    def _converted(self, column: KeyColumn) -> pa.Array:
        """The distinct keys in the common type. A text that cannot be converted is null."""
        names = column.keys.names()
        if column.is_text and len(names):
            integers = as_integers(column)
            is_blank = pc.equal(names, "")
            names = integers if self._kind == INTEGERS else pc.if_else(is_blank, None, names)
        return names.cast(self._kind) if len(names) else pa.nulls(0, self._kind)

    def _keys_of_rows(self, key: KeyColumn) -> Keys:
        names = self._converted(key)
        codes = key.translated(
            np.where(_mask(names.is_valid()), np.arange(len(names)), -1), -1, int
        )
        # Codes are given in order, so they equal the rows until a key is missing or repeated.
        if (is_wrong := codes != np.arange(len(codes))).any():
            row = int(is_wrong.argmax())
            if (first := int(codes[row])) < 0:
                value = key.keys.names()[row].as_py() if key.is_text else None
                raise key.place.error(row, value, "is no key; give the row one, or leave it out")
            cause = f"is also the key of row {first}; keep one of the two rows"
            raise key.place.error(row, names[first].as_py(), cause)
        if key.keys.type == self._kind:
            return key.keys
        (keys := Keys()).add(names)
        return keys

    def _keys_that_occur(self, uses: list[KeyColumn]) -> Keys:
        """Integers in ascending order, and other keys as they first appear."""
        each = [self._converted(column) for column in uses]
        for column, names in zip(uses, each, strict=True):
            if column.is_text and self._kind != INTEGERS:
                is_doubtful = pc.and_(names.is_valid(), is_mark(names.cast(TEXT)))
                if is_doubtful.true_count:
                    raise column.error(
                        pc.index(is_doubtful, True).as_py(),
                        f"may be a name or a missing value; give {self.node_type!r} a NodeTable "
                        "that lists its keys",
                    )
        names = pa.concat_arrays([it.drop_null() for it in each])
        (keys := Keys()).add(
            pa.array(np.sort(names.to_numpy())) if names.type == INTEGERS else names
        )
        return keys


def _common_type(node_type: str, key: KeyColumn | None, uses: list[KeyColumn]) -> pa.DataType:
    """The type of the columns that have one. Text files have integers if they hold nothing else."""
    columns = [it for it in (key, *uses) if it is not None and len(it.keys)]
    typed = [it for it in columns if not it.is_text]
    # Where the type has a table, a word in another column is merely an unknown key.
    deciding = (it for it in columns if it.is_text and key in (None, it))
    wordy = next((it for it in deciding if first_word(it) >= 0), None)
    if not typed:
        return INTEGERS if wordy is None else TEXT
    first, kind = typed[0], typed[0].keys.type
    other = next((it for it in typed if it.keys.type != kind), wordy if kind == INTEGERS else None)
    if other is not None:
        raise other.error(
            first_word(other) if other.is_text else 0,
            f"is one of the {NOUNS[other.keys.type]} that name {node_type!r} nodes, but "
            f"{first.place} names them by {NOUNS[kind]}, such as "
            f"{first.keys.names()[0].as_py()!r}; convert one column to the other's type",
        )
    return kind


def _mask(flags: pa.Array) -> Array:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
