"""Refusing to predict from a column that is nothing like the one trained on."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from topo_sheaf.data.files.column_values import distinct, kind_of, numbers
from topo_sheaf.data.files.features.encoding import Category, Column, Number
from topo_sheaf.data.files.tables import Table, listing

#: Fewer values than this may all be new, or a little beyond those in training, by chance.
MANY = 20
#: So small a share of familiar values does not make a column familiar.
FEW = 0.02


def check_like_training(columns: Sequence[Column], table: Table, exempt: Collection[str]) -> None:
    """Raise if a column is missing, or holds nothing like what it held in training."""
    if absent := [column.name for column in columns if table.find(column.name) is None]:
        raise ValueError(
            f"{table.origin} lacks columns that the run was trained on: {listing(absent)}. "
            f"{table.describe_header()}"
        )
    skipped = {*map(table.find, exempt)}
    table = table.keep(table.rows > 0)
    for column in columns:
        if (index := table.require(column.name, "")) in skipped:
            continue
        change = (
            _changed_numbers(column, table, index)
            if isinstance(column, Number)
            else _changed_categories(column, table, index)
        )
        if change:
            raise ValueError(
                f"{table.origin}, column {table.names[index]!r}: {change}. Write it as it was in "
                f"training, or pass --extrapolate {table.flag_value(index)} if this is right."
            )


def _changed_numbers(column: Number, table: Table, index: int) -> str | None:
    values = numbers(table, index)
    if not len(present := values[~np.isnan(values)]):
        return "it is empty, but had values in training" if len(values) >= MANY else None
    if column.kind and (column.kind == "dates") != ((kind := kind_of(table, index)) == "dates"):
        return f"it holds {kind}, but held {column.kind} in training"
    if column.limits is not None:
        low, high = column.limits
    elif column.scale is not None:  # All that a run without limits knows of its values.
        low, high = column.centre - 100 * column.scale, column.centre + 100 * column.scale
    else:
        return None
    margin = 0 if len(present) >= MANY else high - low
    if (inside := (low - margin <= present) & (present <= high + margin)).mean() > FEW:
        return None
    example = table.text(index)[int(np.flatnonzero(~np.isnan(values))[inside.argmin()])].as_py()
    limits = f", {low:g} to {high:g}" if column.kind == "numbers" else ""
    return (
        f"all or nearly all its values, such as {example!r}, lie outside those in training{limits}"
    )


def _changed_categories(column: Category, table: Table, index: int) -> str | None:
    text = table.text(index)
    filled = text.filter(pc.not_equal(text, ""))
    if column.encode(*distinct(text)).nnz > FEW * len(filled):
        return None
    were_digits = any(value[:1].isdecimal() for value in column.values)
    is_other_kind = len(filled) and not were_digits and kind_of(table, index) != "text"
    if len(text) < MANY and not is_other_kind:
        return None
    held = (
        f"has only new values or nearly so, such as {filled[0].as_py()!r}"
        if len(filled)
        else "is empty"
    )
    return f"it {held}, but had {listing(column.values, 3)} in training"
