"""Node ids, which are text, and their row numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import matches
from topo_sheaf.data.files.joining.columns import sample, unique_columns
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import Table, flags, numbering, share_in


def _keys(ids: pa.Array) -> pa.Array:
    """Let an accent match whether it is part of its letter or follows it."""
    return ids if flags(pc.string_is_ascii(ids)).all() else pc.utf8_normalize(ids, "NFD")


def find_ids(wanted: pa.Array, ids: pa.Array) -> NDArray[np.int64]:
    """Return the place of each of `wanted` among `ids`, or -1."""
    return pc.index_in(_keys(wanted), _keys(ids)).fill_null(-1).to_numpy().astype(np.int64)


def _loose_keys(ids: pa.Array) -> pa.Array:
    """Let "Ann" match "ann", and 100 match 0100, 100.0 and 1e+02."""
    text = pc.utf8_lower(ids)
    is_power = pc.match_substring_regex(text, r"^\d(\.\d+)?e\+?(0?\d|1[0-7])$")
    powers = pc.if_else(is_power, text, None).cast(pa.float64()).cast(pa.int64(), safe=False)
    text = pc.coalesce(powers.cast(pa.string()), text)
    return pc.replace_substring_regex(text, r"^0*(\d+?)([.,]0*)?$", r"\1")


class NodeIds:
    """The ids in a column of the node table, and then any that other tables add.

    Attributes
    ----------
    typed : pyarrow.Array
        The ids as they were written.
    notes : list of str
        What `rows` has added or dropped.
    """

    def __init__(self, nodes: Table | None, column: int, files: GraphFiles) -> None:
        self.typed = pa.array([], pa.string()) if nodes is None else nodes.text(column)
        self.notes: list[str] = []
        self._nodes, self._column, self._files = nodes, column, files
        if nodes is None:
            return
        if (blank := flags(pc.equal(self.typed, ""))).any():
            problem = "the id is empty. Fill it in, or delete the row if it is a note or units."
            raise nodes.error(int(blank.argmax()), column, problem)
        keys = _keys(self.typed)
        firsts = pc.index_in(keys, keys).to_numpy()
        if (repeated := firsts != np.arange(len(keys))).any():
            row = int(repeated.argmax())
            raise nodes.error(
                row,
                column,
                f"the id {self.typed[row].as_py()!r} repeats row {nodes.rows[firsts[row]]}. Give "
                "each node one row, or name the column of ids with --id.",
            )

    def holds(self, ids: pa.Array) -> NDArray[np.bool_]:
        """Mark which of `ids` are nodes."""
        return find_ids(ids, self.typed) >= 0

    def rows(self, table: Table, columns: Sequence[int]) -> NDArray[np.int64]:
        """Return the rows of the ids in some columns, side by side, with -1 for one to drop."""
        typed = pa.concat_arrays([table.text(column) for column in columns])

        def side_by_side(found: pa.Array) -> NDArray[np.int64]:
            return found.fill_null(-1).to_numpy().astype(np.int64).reshape(len(columns), -1).T

        def first(bad: NDArray[np.bool_]) -> tuple[int, int, str]:
            row, side = divmod(int(bad.reshape(len(columns), -1).T.argmax()), len(columns))
            return row, columns[side], typed[side * len(table) + row].as_py()

        if (blank := flags(pc.equal(typed, ""))).any():
            raise table.error(*first(blank)[:2], "the id is empty. Fill it in, or delete the row.")
        keys = _keys(typed)
        found = pc.index_in(keys, _keys(self.typed))
        if not found.null_count:
            return side_by_side(found)

        unknown = found.is_null()
        new = keys.filter(unknown)
        new = typed.filter(unknown).take(pc.index_in(pc.unique(new), new))
        row, column, name = first(flags(unknown))
        if (nodes := self._nodes) is not None:
            cause = self._cause_of_mismatch(nodes, new, typed)
            if cause or self._files.unknown_nodes == "refuse":
                others = f", and neither are {len(new) - 1:,} more" if len(new) > 1 else ""
                home = f"column {nodes.names[self._column] or self._column + 1!r} of {nodes.origin}"
                remedy = cause or self._remedy(side_by_side(found))
                if table.header is not None and row < 3 and not cause:
                    remedy += " If this row is the header, delete the rows above it."
                problem = f"the node {name!r} is not in {home}{others}. {remedy}"
                raise table.error(row, column, problem)
            did = "dropped with their rows" if self._files.unknown_nodes == "drop" else "added"
            self.notes.append(f"Unknown nodes of {table.origin} that are {did}: {len(new):,}.")
            if self._files.unknown_nodes == "drop":
                return side_by_side(found)
        self.typed = pa.concat_arrays([self.typed, new])
        return side_by_side(pc.index_in(keys, _keys(self.typed)))

    def _cause_of_mismatch(self, nodes: Table, unknown: pa.Array, used: pa.Array) -> str | None:
        """Explain unknown ids that are really known, so that adding or dropping them is wrong."""
        some = sample(used)
        if self._files.id is None or self._files.unknown_nodes == "refuse":
            own = max(share_in(some, self.typed), 0.5)
            for column in unique_columns(nodes):
                text = nodes.text(column)
                if share_in(sample(unknown), text) > 0.5 and share_in(some, text) > own:
                    name = nodes.flag_value(column)
                    return f"Its column {name} does hold these ids: pass --id {name}."
        alike = pc.index_in(_loose_keys(few := sample(unknown)), _loose_keys(self.typed))
        if 2 * alike.null_count < len(alike):
            place = int(flags(alike.is_valid()).argmax())
            here, there = few[place].as_py(), self.typed[alike[place].as_py()].as_py()
            return (
                f"The files spell ids differently, such as {here!r} here. Ids are text, so "
                f"{there!r} is another: write them alike, or give each its own row."
            )
        if len(unknown) == 1 and matches(self.typed, r"^\d+$").all():
            for first in (0, 1):
                count, shifted = len(self.typed), numbering(1 - first, len(self.typed))
                if share_in(numbering(first, count), self.typed) == share_in(used, shifted) == 1:
                    return (
                        f"The ids seem to count from {1 - first} here, but from {first} there. "
                        "Number both alike, or give this node a row if it is one more."
                    )
        return None

    def _remedy(self, rows: NDArray[np.int64]) -> str:
        """Offer to add or drop unknown nodes only if most known ones would have an edge."""
        linked = {"add": rows[rows >= 0], "drop": rows[(rows >= 0).all(axis=1)]}
        choices = [k for k, v in linked.items() if 2 * len(np.unique(v)) >= len(self.typed)]
        if choices:
            return f"Correct it, or pass --unknown-nodes {' or '.join(choices)}."
        return (
            "Most nodes there are never linked, so check that the files belong together, and that "
            "these are the columns of ids: --id, --source and --target name others."
        )
