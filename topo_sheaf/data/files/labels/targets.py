"""What a table's label columns ask to be predicted: classes, amounts or several labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import (
    MISSING,
    category_key,
    distinct,
    kind_of,
    matches,
    numbers,
)
from topo_sheaf.data.files.labels.classes import read_classes
from topo_sheaf.data.files.options import Files
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, listing

#: More whole numbers than this are classes only if they count from 0 or 1, as class numbers do.
FEW_CLASSES = 20
#: Labels that are listed in cells become columns, so there is a limit to how many there can be.
MAX_LISTED_LABELS = 2000
#: A list as Python, NumPy, R or SQL writes it, or a row of zeros and ones.
_LIST = re.compile(r"c?[\[({].*[ ,;].*[\])}]|[01]([ ,;|]+[01])+")


@dataclass(frozen=True, eq=False)
class Targets:
    """The values to predict.

    Attributes
    ----------
    task : {"classify", "regress", "multilabel"}
    y : numpy.ndarray
        A class number for each row, or -1; or else a row of numbers, with NaN for missing ones.
    names : list of str
        Those of the classes, or of the columns of `y`.
    """

    task: str
    y: NDArray
    names: list[str]

    @property
    def strata(self) -> NDArray[np.int64]:
        """The group within which each row is dealt to the parts of a split, or -1 for none."""
        return self.y if self.y.ndim == 1 else np.where(np.isnan(self.y).all(axis=1), -1, 0)


def read_targets(table: Table, columns: Sequence[int], files: Files, summary: Summary) -> Targets:
    """Read the label columns for `files.task`, or for the one task that their values allow."""
    task = files.task or _evident_task(table, columns, files)
    if task == "classify":
        if len(columns) > 1:
            raise ValueError(
                f"{table.origin}: classes come from one column, but --label has {len(columns)}. "
                "Name one, or choose --task multilabel or --task regress."
            )
        targets = Targets(task, *read_classes(table, columns[0], files.unlabelled, summary))
        if files.task is None:
            _check_are_classes(table, columns[0], targets)
    elif task == "multilabel" and len(columns) == 1:
        targets = _listed_labels(table, columns[0], files)
    else:
        y = np.stack([_amounts(table, column, files, task) for column in columns], axis=1)
        targets = Targets(task, y, [table.names[column] for column in columns])
    summary.task, summary.label = task, [table.names[column] for column in columns]
    summary.classes = [] if task == "regress" else targets.names
    summary.n_labelled = int((targets.strata >= 0).sum())
    return targets


def _evident_task(table: Table, columns: Sequence[int], files: Files) -> str:
    """Take fractions for amounts, and several columns of zeros and ones for labels."""
    if len(columns) == 1:
        # A comma is a decimal mark only where it does not separate cells. Elsewhere, 1,3 is a list.
        mark = "[.,]" if table.separator == ";" or files.decimal == "comma" else r"\."
        is_fraction = matches(table.text(columns[0]), rf"^[+−-]?\d*{mark}\d*[1-9]\d*$|\d[eE]-\d")
        return (
            "regress"
            if is_fraction.any() and kind_of(table, columns[0]) == "numbers"
            else "classify"
        )
    is_flag = [matches(_known(table, c, files), r"(?i)^([01](\.0*)?|true|false)$") for c in columns]
    return "multilabel" if all(each.all() for each in is_flag) else "regress"


def _is_blank(table: Table, column: int, files: Files) -> NDArray[np.bool_]:
    spellings, codes = distinct(table.text(column))
    marks = {"", *map(category_key, MISSING if files.unlabelled is None else files.unlabelled)}
    return np.array([category_key(spelling) in marks for spelling in spellings])[codes]


def _known(table: Table, column: int, files: Files) -> pa.Array:
    return table.text(column).filter(pa.array(~_is_blank(table, column, files)))


def _amounts(table: Table, column: int, files: Files, task: str) -> NDArray[np.float64]:
    known = np.ones(len(table), bool) if not files.unlabelled else ~_is_blank(table, column, files)
    values = np.full(len(table), np.nan)
    remedy = ", pass it to --unlabelled, or choose --task classify for one column of classes"
    values[known] = numbers(table.keep(known), column, remedy)
    if task == "multilabel" and (bad := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
        problem = "a label must be 0, 1 or empty. Correct it, or choose --task regress."
        raise table.error(int(bad.argmax()), column, problem)
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise ValueError(
            f"{table.origin}, column {table.names[column]!r} does not have two different values, "
            "so there is nothing to learn. Leave it out of --label."
        )
    return values


def _listed_labels(table: Table, column: int, files: Files) -> Targets:
    """Read cells that list labels, as a|b does, or that are rows of zeros and ones."""
    spellings, codes = distinct(table.text(column))
    blank = np.zeros(len(spellings), bool)
    blank[codes[_is_blank(table, column, files)]] = True
    bare = [re.sub(r"^c?[\[({]|[\])}]$", "", cell) for cell in spellings]
    rows = [re.split(r"[\s,;|]+", cell.strip()) for cell in bare]
    given = [row for row, is_blank in zip(rows, blank, strict=True) if not is_blank]
    if len({*map(len, given)}) == 1 and {*map(category_key, set().union(*given))} <= {"0", "1"}:
        names = [f"{table.names[column]}{place}" for place in range(len(given[0]))]
        values = np.zeros((len(rows), len(names)))
        values[~blank] = np.array(given, float)
    else:
        sets = [{part.strip(" '\"") for part in re.split("[,;|]", cell)} - {""} for cell in bare]
        names = sorted(set().union(*(own for own, gap in zip(sets, blank, strict=True) if not gap)))
        if not 2 <= len(names) <= MAX_LISTED_LABELS:
            raise ValueError(
                f"{table.origin}, column {table.names[column]!r} lists {len(names):,} different "
                f"labels, but 2 to {MAX_LISTED_LABELS:,} can be learned. Choose another --label."
            )
        values = np.array([[name in own for name in names] for own in sets], float)
    values[blank] = np.nan
    return Targets("multilabel", values[codes].astype(np.float32), names)


def _check_are_classes(table: Table, column: int, targets: Targets) -> None:
    if doubt := _other_than_classes(targets.names, int((targets.y >= 0).sum())):
        raise ValueError(
            f"{table.origin}, column {table.names[column]!r} may hold {doubt[0]}. Say what it "
            f"holds with --task {doubt[1]}, or with --task classify if each value is a class."
        )


def _other_than_classes(classes: list[str], n_labelled: int) -> tuple[str, str] | None:
    """Say what else a column may hold than one class in each row, and the task for that."""
    keys = list(map(category_key, classes))
    whole = sorted(int(key) for key in keys if re.fullmatch(r"-?\d{1,18}", key))
    others = [key for key in keys if not re.fullmatch(r"-?\d{1,18}|true|false", key)]
    parts = [{*map(str.strip, re.split("[;,|]", key))} for key in keys]
    shares_parts = len(set().union(*parts)) < len(keys)
    for name, key, own in zip(classes, keys, parts, strict=True):
        if _LIST.fullmatch(key) or (len(own) > 1 and (shares_parts or own.issubset(keys))):
            return f"several labels in a cell, such as {name!r}", "multilabel"
    if len(keys) > FEW_CLASSES and 2 * len(keys) > n_labelled:
        return f"amounts or ids, with {len(keys):,} values in {n_labelled:,} rows", "regress"
    if len(whole) > FEW_CLASSES and not (whole[0] in (0, 1) and whole[-1] < 1.1 * len(whole)):
        return (
            f"amounts, with {len(whole):,} whole numbers from {whole[0]} to {whole[-1]}",
            "regress",
        )
    if others and kind_of(Table.of("", [("", pa.array(others))]), 0) != "text":
        return f"amounts, such as {listing(others, 3)}", "regress"
    return None
