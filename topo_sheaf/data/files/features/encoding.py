"""From a node table's columns to features. The recipe is plain data, fitted without labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from topo_sheaf.data.files.column_values import category_key, distinct, kind_of, numbers
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, listing

#: A column of categories keeps this many of its most common values.
MAX_CATEGORIES = 1000
#: Scaled numbers are nearly unchanged up to this size, and grow as a logarithm beyond it.
SOFT_LIMIT = 3.0


@dataclass(frozen=True)
class Number:
    """A column of amounts x, encoded as ``3 asinh((x - centre) / (3 scale))``.

    Without a `scale`, x is kept as it is. A missing x counts as `centre`, and if there were `gaps`
    in training a second feature marks it. The `kind` of column and the `limits` of its values in
    training serve only to check other files against.
    """

    name: str
    centre: float = 0.0
    scale: float | None = None
    gaps: bool = False
    kind: str | None = field(default=None, compare=False)
    limits: Sequence[float] | None = field(default=None, compare=False)

    def encode(self, values: NDArray[np.float64]) -> sparse.csc_array:
        """Return the features of `values`, with shape (n_nodes, 1 + gaps)."""
        missing = np.isnan(values)
        x = np.where(missing, 0, values - self.centre)
        if self.scale is not None:
            x = SOFT_LIMIT * np.arcsinh(x / (SOFT_LIMIT * self.scale))
        return sparse.csc_array(np.stack([x, missing][: 1 + self.gaps], axis=1, dtype=np.float32))


@dataclass(frozen=True)
class Category:
    """A column of categories, with an indicator for each of `values`. Others get none."""

    name: str
    values: Sequence[str]

    def encode(self, spellings: list[str], codes: NDArray[np.int32]) -> sparse.csc_array:
        """Return the features of the cells ``spellings[codes]``."""
        place = {value: index for index, value in enumerate(self.values)}
        columns = np.array([place.get(_key(value), -1) for value in spellings])[codes]
        (rows,) = np.nonzero(columns >= 0)
        entries = np.ones(len(rows), np.float32), (rows, columns[rows])
        return sparse.csc_array(entries, shape=(len(codes), len(self.values)))


def _key(value: str) -> str:
    """Let the case of letters count only in short codes, such as the genotypes Aa and aa."""
    return value if len(value) < 3 and value.isascii() else category_key(value)


Column = Number | Category
REMEDY = ", or pass the column to --categorical or --ignore"


def fit_columns(table: Table, categorical: Collection[str], summary: Summary) -> list[Column]:
    """Choose an encoding for each column that tells nodes apart, in the order of their names.

    Examples
    --------
    >>> import pyarrow as pa
    >>> pets = Table.of("pets", [("coat", pa.array(["Red", "grey", "red", "grey"]))])
    >>> fit_columns(pets, [], Summary())
    [Category(name='coat', values=['grey', 'red'])]
    """
    codes, columns = {table.find(name) for name in categorical}, []
    for name in sorted(table.names, key=str.casefold):
        index = table.require(name, "")
        column: Column | None
        if index in codes or (kind := kind_of(table, index)) == "text":
            column = _fit_category(name, *distinct(table.text(index)))
            reason = "constant, or text that seldom repeats"
        else:
            column = fit_number(name, values := numbers(table, index, REMEDY))
            reason = "constant, or a count of the rows"
            if column is not None:
                limits = [float(np.nanmin(values)), float(np.nanmax(values))]
                column = replace(column, kind=kind, limits=limits)
        if column is None:
            summary.unused_columns[name] = reason
        else:
            columns.append(column)
    return columns


def fit_number(name: str, values: NDArray[np.float64]) -> Number | None:
    """Scale by the median and the quartiles, but leave zeros alone where most values are zero."""
    present = values[~np.isnan(values)]
    gaps = len(present) < len(values)
    if not len(present) or (not gaps and present.min() == present.max()):
        return None
    if len(present) >= 20 and (np.diff(present) == 1).all():
        return None  # Tables are often sorted by class, which a row count would give away.
    nonzero = present[present != 0]
    if (nonzero == 1).all():
        return Number(name, gaps=gaps)
    if 2 * len(nonzero) < len(present):
        return Number(name, 0.0, float(np.median(np.abs(nonzero))), gaps)
    low, centre, high = np.quantile(present, [0.25, 0.5, 0.75])
    # The quartiles of a normal distribution are 1.349 standard deviations apart.
    return Number(name, float(centre), float((high - low) / 1.349 or present.std() or 1), gaps)


def _fit_category(name: str, spellings: list[str], codes: NDArray[np.int32]) -> Category | None:
    counts: Counter[str] = Counter()
    for spelling, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
        counts[_key(spelling)] += count
    filled = len(codes) - counts.pop("", 0)
    ranked = sorted((-count, value) for value, count in counts.items() if 1 < count < len(codes))
    kept = ranked[:MAX_CATEGORIES]
    if not kept or -10 * sum(count for count, _ in kept) < filled:
        return None
    return Category(name, sorted(value for _, value in kept))


def encode_columns(
    columns: Sequence[Column], table: Table, summary: Summary
) -> list[sparse.csc_array]:
    """Return the features of each column, which is found in `table` by name."""
    blocks, gapped, gap_rows, strange = [], [], [], []
    for column in columns:
        index = table.require(column.name, "")
        if isinstance(column, Number):
            values = numbers(table, index)
            blocks.append(column.encode(values))
            if (missing := np.isnan(values) & (table.rows > 0)).any():
                gapped.append(column.name)
                gap_rows.append(table.rows[missing.argmax()])
        else:
            text = table.text(index)
            blocks.append(column.encode(*distinct(text)))
            if 2 * blocks[-1].nnz < pc.sum(pc.not_equal(text, "")).as_py():
                strange.append(column.name)
    if gapped:
        summary.notes.append(
            f"Missing numbers count as typical ones in {listing(gapped)}. "
            f"The first is in row {min(gap_rows)}."
        )
    if strange:
        summary.notes.append(
            f"Most categories are rare or new, and count as none, in {listing(strange)}."
        )
    return blocks
