"""Tables that remember where each cell came from, so that an error can name it."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def name_key(name: str) -> str:
    """Reduce a column's name to what must match.

    >>> name_key(" Node_ID") == name_key("node id")
    True
    """
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listing(names: Iterable[str], most: int = 12) -> str:
    """Quote the first few names for a message."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + rest


def flags(mask: pa.Array) -> NDArray[np.bool_]:
    """Turn Arrow's booleans into NumPy's, with False for null."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def share_in(values: pa.Array, others: pa.Array) -> float:
    """Return the share of `values` that are among `others`."""
    return float(flags(pc.is_in(values, others)).mean()) if len(values) else 0.0


def numbering(first: int, count: int) -> pa.Array:
    """Return `count` consecutive whole numbers, as text."""
    return pa.array(np.arange(first, first + count)).cast(pa.string())


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length.

    Attributes
    ----------
    origin : str
        The file, as messages call it.
    names, columns : list
        Names may be empty or repeated.
    rows : numpy.ndarray
        The number of each row in the file, or 0 for one that `padded` added.
    header : int or None
        The number of the row that gave the names, in a text file.
    separator : str or None
        Between the cells of a text file.
    decimal : {"point", "comma", None}
        The decimal mark, if the user has said which it is.
    notes : tuple of str
        What the reader skipped.
    """

    origin: str
    names: list[str]
    columns: list[pa.Array]
    rows: NDArray[np.int64]
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, origin: str, columns: Iterable[tuple[str, pa.Array]]) -> Self:
        """Make a table from names and columns. A column of vectors becomes x0, x1, ..."""
        names, arrays = [], []
        for name, column in columns:
            if isinstance(column, pa.ChunkedArray):
                column = column.combine_chunks()
            if pa.types.is_dictionary(column.type):
                column = column.dictionary_decode()
            if pa.types.is_string_view(column.type):  # Polars' text, which few kernels take.
                column = column.cast(pa.string())
            if type(column) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray):
                width = pc.max(pc.list_value_length(column)).as_py() or 0
                padded = pc.list_slice(column, 0, max(width, 1), return_fixed_size_list=True)
                names += [f"{name}{index}" for index in range(width)]
                arrays += [pc.list_element(padded, index) for index in range(width)]
            else:
                names.append(name.strip())
                arrays.append(column)
        return cls(origin, names, arrays, np.arange(1, len(arrays[0]) + 1 if arrays else 1))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(index)
        return places

    def find(self, *names: str) -> int | None:
        """Return the column with the first of `names` that there is. An exact spelling wins."""
        for name in names:
            found = self._places.get(name_key(name), [])
            found = [index for index in found if self.names[index] == name] or found
            if len(found) > 1:
                raise ValueError(
                    f"{self.origin} has two columns called {name!r}: rename or delete one."
                )
            if found:
                return found[0]
        return None

    def require(self, name: str, purpose: str) -> int:
        """Return the column called `name`, or raise."""
        if (index := self.find(name)) is None:
            raise ValueError(
                f"{self.origin} has no column {name!r} {purpose}. {self.describe_header()}"
            )
        return index

    def require_by_name_or_number(self, name: str, purpose: str) -> int:
        """Return the column called `name`, or else the one with that number, counting from 1."""
        if self.find(name) is None and name.isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        return self.require(name, purpose)

    def require_all(self, name: str, purpose: str) -> list[int]:
        """Return the column called `name`, or else those that a column of vectors gave."""
        parts = [
            i for i, each in enumerate(self.names) if re.fullmatch(rf"{re.escape(name)}\d+", each)
        ]
        return parts if parts and self.find(name) is None else [self.require(name, purpose)]

    def flag_value(self, column: int) -> str:
        """Return what to type on a command line to name a column."""
        return shlex.quote(self.names[column] or str(column + 1))

    @property
    def is_headless(self) -> bool:
        """Whether this is a text file without a header, whose columns are called 1, 2, ..."""
        return self.separator is not None and self.header is None

    def describe_header(self) -> str:
        """Say what the columns are, and where their names were read."""
        if self.is_headless:
            return f"It has no header, so its columns are called 1 to {len(self.names)}."
        if self.header is None:
            return f"Its columns are: {listing(self.names) or 'none'}."
        names = listing(self.names) or "only ids"
        return (
            f"Its header, row {self.header}, has {names}; if that is no header, "
            "put the column names in the first row."
        )

    def error(self, row: int, column: int, problem: str) -> ValueError:
        """Make the error for one cell."""
        name = self.names[column] or str(column + 1)
        place = f", column {name if name.isdecimal() else repr(name)}" if self.names != [""] else ""
        return ValueError(f"{self.origin}, row {self.rows[row]}{place}: {problem}")

    def text(self, column: int) -> pa.Array:
        """Return a column as text without surrounding spaces. Null and NaN become empty."""
        values = self.columns[column]
        if self.separator is not None:
            return values
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64()) if values.type == pa.float16() else values
            values = pc.if_else(pc.is_nan(values), None, values)
            with suppress(pa.ArrowInvalid):  # Pandas keeps whole numbers with gaps as floats.
                values = values.cast(pa.int64())
        try:
            return pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(""))
        except pa.ArrowException as error:
            raise self.error(
                0, column, f"it holds {values.type}, not text or numbers. Drop it with --ignore."
            ) from error

    def keep(self, mask: NDArray[np.bool_]) -> Self:
        """Return the rows that `mask` marks."""
        if mask.all():
            return self
        chosen = pa.array(mask)
        return replace(self, columns=[c.filter(chosen) for c in self.columns], rows=self.rows[mask])

    def without(self, columns: Collection[int]) -> Self:
        """Return all but some columns."""
        kept = [index for index in range(len(self.names)) if index not in columns]
        names, arrays = [self.names[i] for i in kept], [self.columns[i] for i in kept]
        return replace(self, names=names, columns=arrays)

    def headless(self) -> Self:
        """Return a text file's table with its header taken for a row like the others."""
        pairs = zip(self.names, self.columns, strict=True)
        columns = [pa.concat_arrays([pa.array([name]), column]) for name, column in pairs]
        rows = np.insert(self.rows, 0, self.header or 0)
        names = [str(number) for number in range(1, len(columns) + 1)]
        return replace(self, names=names, columns=columns, rows=rows, header=None)

    def with_first_column(self, name: str, values: pa.Array) -> Self:
        """Return the table with another column before the others."""
        return replace(self, names=[name, *self.names], columns=[values, *self.columns])

    def padded(self, length: int) -> Self:
        """Return the table with empty rows added, up to `length`."""
        if not (added := length - len(self)):
            return self
        blank = None if self.separator is None else ""
        columns = [pa.concat_arrays([c, pa.array([blank] * added, c.type)]) for c in self.columns]
        return replace(self, columns=columns, rows=np.pad(self.rows, (0, added)))


@dataclass(frozen=True, eq=False)
class Groups:
    """Sets of nodes, of any sizes.

    Attributes
    ----------
    members : Table
        One column, with the ids of each group after those of the group before.
    sizes : numpy.ndarray, shape = (n_groups,)
    weights : numpy.ndarray or None, shape = (n_groups,)
    """

    members: Table
    sizes: NDArray[np.int64]
    weights: NDArray[np.float64] | None = None


@dataclass(frozen=True, eq=False)
class GraphFile:
    """What a file that holds a whole graph, mesh or hypergraph has in it.

    Attributes
    ----------
    nodes : Table or None
        With the ids in its first column.
    edges : Table or None
        With the two ends in its first two columns.
    groups : Groups or None
        The faces of a mesh, or hyperedges.
    notes : tuple of str
        What the reader left out or changed.
    is_directed : bool
        Whether each edge is an arc. If only some are, the others are listed in both directions.
    """

    nodes: Table | None
    edges: Table | None = None
    groups: Groups | None = None
    notes: tuple[str, ...] = ()
    is_directed: bool = True
