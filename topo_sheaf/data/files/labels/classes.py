"""The classes that a column of labels gives."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import MISSING, category_key, distinct, kind_of, matches
from topo_sheaf.data.files.formats.arrays import LABELS
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, listing

_INTEGER = re.compile(r"-?\d{1,18}")


def usual_label_column(table: Table) -> int:
    """Find the labels where no column is named: in 'label', or in an npz file's 'y'.

    Without a header they are the last column, if it is the only one of its kind.
    """
    if not table.names:
        raise ValueError(
            f"{table.origin} has no column of labels: give one and its --label, or predict the "
            "edges with --task link."
        )
    usual = LABELS if ".npz" in table.origin.lower() else ("label",)
    if (column := table.find(*usual)) is not None:
        return column
    if not table.is_headless:
        raise ValueError(
            f"{table.origin} has no column 'label': say which to predict with --label. "
            f"{table.describe_header()}"
        )
    columns, head = range(len(table.names)), table.keep(np.arange(len(table)) < 200)
    likely = [column for column in columns if kind_of(head, column) == "text"]
    likely = likely or [c for c in columns if not matches(head.text(c), r"\.\d*[1-9]").any()]
    is_split = {"train", "test"} <= {*map(category_key, distinct(head.text(columns[-1]))[0])}
    if (is_split or likely != [columns[-1]]) and len(columns) > 1:
        raise ValueError(
            f"{table.origin} has no header, and it is not clear which column holds the labels. "
            f"Give its number with --label: the last is {table.names[-1]}."
        )
    return columns[-1]


def read_classes(
    table: Table, column: int, unlabelled: Collection[str] | None, summary: Summary
) -> tuple[NDArray[np.int64], list[str]]:
    """Return each row's class number, or -1, and the classes as typed, in sorted order."""
    spellings, codes = distinct(table.text(column))
    # NumPy writes the class 1 as 1.000000000000000000e+00.
    spellings = [f"{float(s):g}" if re.fullmatch(r"-?\d\.\d+e\+0\d", s) else s for s in spellings]
    keys = list(map(category_key, spellings))
    where = f"{table.origin}, column {table.names[column]!r}"
    if unlabelled is None:
        # A node that the edges added is blank, which says nothing of how the file marks gaps.
        unlabelled = _usual_marks(where, {keys[code] for code in np.unique(codes[table.rows > 0])})
        if unlabelled:
            summary.notes.append(f"{listing(sorted(unlabelled))} means no label; see --unlabelled.")
    blank = {"", *map(category_key, unlabelled)}

    names: dict[str, str] = {}
    for code, key in enumerate(keys):
        if key in blank:
            continue
        name = unicodedata.normalize("NFC", spellings[code])
        # Single letters may well be classes in both cases.
        keys[code] = key = name if len(key) == 1 and key.isalpha() else key.rstrip(".") or key
        if names.setdefault(key, name) != name and not _INTEGER.fullmatch(key):
            raise table.error(
                int((codes == code).argmax()),
                column,
                f"the class {name!r} is spelled {names[key]!r} in row "
                f"{table.rows[(codes == keys.index(key)).argmax()]}. Spell them alike, or rename "
                "one if they are two classes.",
            )
    order = sorted(names, key=int if all(map(_INTEGER.fullmatch, names)) else str)
    number = {key: index for index, key in enumerate(order)}
    y, classes = np.array([number.get(key, -1) for key in keys])[codes], [names[k] for k in order]

    sizes = np.bincount(y[y >= 0], minlength=len(classes))
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labels"
        raise ValueError(f"{where} has {found}: give at least two classes.")
    if rare := [name for name, size in zip(classes, sizes, strict=True) if size < 3]:
        summary.notes.append(f"Too few examples to train, validate and test on: {listing(rare)}.")
    return y, classes


def _usual_marks(where: str, keys: set[str]) -> set[str]:
    """Choose which values stand for no label."""
    marks, others = keys.intersection(MISSING) - {""}, keys.difference(MISSING)
    if not all(map(_INTEGER.fullmatch, others)):
        if "" in keys or all(len(key) == 2 for key in others):
            marks.discard("na")  # Beside blanks, or among codes such as EU, it is a class.
    elif "" not in keys and not marks and {"-1", "0"} <= others and min(map(int, others)) == -1:
        if len(others) <= 3 and ".npz" not in where.lower():  # There it is PyG's convention.
            raise ValueError(
                f"{where}: -1 may be a class or mean no label. Pass --unlabelled=-1 for no label, "
                "or --unlabelled with no value for a class."
            )
        marks.add("-1")
    return marks
