"""Columns that are the label or the ids again, and so must not become features."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import MISSING, category_key, distinct, matches
from topo_sheaf.data.files.columns import ID_NAMES
from topo_sheaf.data.files.formats.graphs import FILE_ID
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, flags, name_key

#: Among fewer nodes, a column may follow the label by chance.
ENOUGH = 20
#: A copy may differ from the label in this share of the nodes outside its commonest value, or in
#: one node among `ONE_IN` or more.
TOLERANCE, ONE_IN = 0.05, 50
#: Nearly every column shows that it is no copy within this many rows.
SAMPLE = 200
_NUMBERINGS = {name_key(name) for name in (*ID_NAMES, FILE_ID, "index", "level_0")}


def without_leaks(
    table: Table,
    y: NDArray[np.int64],
    classes: Sequence[str],
    features: Collection[int | None],
    summary: Summary,
) -> Table:
    """Leave out what repeats the label or numbers the nodes, but for the columns in `features`."""
    free = [column for column in range(len(table.names)) if column not in features]
    copies = _label_copies(table, free, y, classes)
    numberings = [column for column in free if _is_numbering(table, column)]
    for columns, reason in (
        (copies, "they repeat the label; --categorical keeps one"),
        (numberings, "they number the nodes"),
    ):
        summary.unused_columns |= {table.names[column]: reason for column in columns}
    return table.without({*copies, *numberings})


def _is_numbering(table: Table, column: int) -> bool:
    """Tell a second id, or pandas' old index, which often follows the classes."""
    if name_key(table.names[column]) not in _NUMBERINGS:
        return False
    text = table.text(column).filter(pa.array(table.rows > 0))
    return len(text.unique()) == len(text) and bool(matches(text, r"^\d+$").all())


def _label_copies(
    table: Table, columns: Sequence[int], y: NDArray[np.int64], classes: Sequence[str]
) -> list[int]:
    """Find the label again: as it is, under other names or numbers, or as indicators.

    Such columns have one value in each class, but for a few nodes. Either those values are the
    classes' own names, or between them the columns tell all the classes apart. In the second case
    they are features all the same if they tell classes apart among most unlabelled nodes too, since
    a prediction can then rely on them.
    """
    labelled, sampled = np.flatnonzero(y >= 0), np.zeros(len(y), bool)
    sampled[labelled[:: max(1, len(labelled) // SAMPLE)]] = True
    sample, keys = table.keep(sampled), list(map(category_key, classes))
    spelled, found = [], {}
    for column in columns:
        if _by_class(_codes(sample, column)[1], y[sampled], len(keys), 4 * TOLERANCE) is None:
            continue
        spellings, codes = _codes(table, column)
        values = _by_class(codes, y, len(keys), TOLERANCE)
        if values is None or len(set(values)) == 1:
            continue
        if all(at < 0 or category_key(spellings[at]) == keys[i] for i, at in enumerate(values)):
            spelled.append(column)
            continue
        n_known = ((y >= 0) & (codes >= 0)).sum()
        # An indicator may be blank where it is false.
        n_blank = ((values[y] < 0) & (y >= 0)).sum()
        if (n_known >= ENOUGH and not n_blank) or n_known + n_blank == len(labelled) >= ENOUGH:
            found[column] = values, codes[y < 0]
    if not found:
        return spelled
    of_classes = set(zip(*(values for values, _ in found.values()), strict=True))
    unlabelled = list(zip(*(codes for _, codes in found.values()), strict=True))
    known = [values for values in unlabelled if values in of_classes and max(values) >= 0]
    is_available = len(set(known)) > 1 and 2 * len(known) > len(unlabelled)
    is_copy = len(of_classes) == len(classes) and not is_available
    return [*spelled, *found] if is_copy else spelled


def _codes(table: Table, column: int) -> tuple[list[str], NDArray[np.int64]]:
    """Return a column's values, and which of them each cell holds, or -1 for a missing one."""
    text = table.text(column)
    spellings, codes = distinct(text)
    missing = flags(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))
    return spellings, np.where(missing, -1, codes).astype(np.int64)


def _by_class(
    codes: NDArray[np.int64], y: NDArray[np.int64], n_classes: int, tolerance: float
) -> NDArray[np.int64] | None:
    """Return each class's commonest code (-1 if it has none), or None if too many nodes differ."""
    known, values = (y >= 0) & (codes >= 0), np.full(n_classes, -1)
    if not known.any():
        return values
    codes, y = codes[known], y[known]
    pairs, counts = np.unique(codes * n_classes + y, return_counts=True)
    rising = pairs[np.argsort(counts, kind="stable")]
    values[rising % n_classes] = rising // n_classes  # The last, and commonest, is what stays.
    n_telling = len(codes) - np.bincount(codes).max()
    allowed = max(tolerance * n_telling, (tolerance / TOLERANCE) * (len(codes) >= ONE_IN))
    return values if (values[y] != codes).sum() <= allowed else None
