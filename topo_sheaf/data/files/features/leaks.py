"""Columns that are the label or the ids again, and so must not become features."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import (
    MISSING,
    category_key,
    distinct,
    kind_of,
    matches,
    numbers,
)
from topo_sheaf.data.files.features.encoding import REMEDY
from topo_sheaf.data.files.formats.graphs import FILE_ID
from topo_sheaf.data.files.joining.columns import ID_NAMES
from topo_sheaf.data.files.labels.targets import Targets
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, flags, listing, name_key

#: Among fewer nodes, a column may follow the label by chance.
ENOUGH = 20
#: A copy may differ from the label in this share of the nodes outside its commonest value, or in
#: one node among `ONE_IN` or more.
TOLERANCE, ONE_IN = 0.05, 50
#: Nearly every column shows that it is no copy within this many rows.
SAMPLE = 200
#: A copy of an amount has a rank correlation with it above this.
RANK_CORRELATION = 0.999
#: Of many label columns, copies are looked for of the first few.
MAX_CHECKED = 20
_NUMBERINGS = {name_key(name) for name in (*ID_NAMES, FILE_ID, "index", "level_0")}


def without_leaks(
    table: Table, targets: Targets | None, features: Collection[int | None], summary: Summary
) -> Table:
    """Leave out what repeats the label or numbers the nodes, but for the columns in `features`."""
    free = [column for column in range(len(table.names)) if column not in features]
    copies: list[int] = []
    if targets is not None and targets.task == "classify":
        copies = _label_copies(table, free, targets.y, targets.names, summary)
    elif targets is not None and targets.task == "regress":
        copies = [column for column in free if _follows_amount(table, column, targets.y)]
    elif targets is not None:
        for label in np.nan_to_num(targets.y, nan=-1).astype(np.int64).T[:MAX_CHECKED]:
            copies += _label_copies(table, free, label, ["0", "1"], summary)
    numberings = [column for column in free if _is_numbering(table, column)]
    for columns, reason in (
        (copies, "they repeat the label; --categorical keeps one"),
        (numberings, "they number the nodes"),
    ):
        summary.unused_columns |= {table.names[column]: reason for column in columns}
    return table.without({*copies, *numberings})


def _follows_amount(table: Table, column: int, y: NDArray[np.float64]) -> bool:
    """Whether a column ranks the rows as one of the amounts does, in any unit or on any scale."""
    from scipy.stats import rankdata  # Slow to import, and seldom needed.

    if kind_of(table, column) == "text":
        return False
    values = numbers(table, column, REMEDY)
    for amounts in y.T[:MAX_CHECKED]:
        rows = np.flatnonzero(~np.isnan(values + amounts))
        rows = rows[:: len(rows) // (5 * SAMPLE) + 1]
        if len(rows) >= ENOUGH and np.ptp(values[rows]) and np.ptp(amounts[rows]):
            ranks = rankdata(np.stack([values[rows], amounts[rows]]), axis=1)
            if abs(np.corrcoef(ranks)[0, 1]) > RANK_CORRELATION:
                return True
    return False


def _is_numbering(table: Table, column: int) -> bool:
    """Tell a second id, or pandas' old index, which often follows the classes."""
    if name_key(table.names[column]) not in _NUMBERINGS:
        return False
    text = table.text(column).filter(pa.array(table.rows > 0))
    return len(text.unique()) == len(text) and bool(matches(text, r"^\d+$").all())


def _label_copies(
    table: Table,
    columns: Sequence[int],
    y: NDArray[np.int64],
    classes: Sequence[str],
    summary: Summary,
) -> list[int]:
    """Find the label again: as it is, under other names or numbers, or as indicators.

    Such columns have one value in each class. Either those values are the classes' own names, or
    between them the columns tell the classes apart. All of this need hold only for nearly all rows.
    In the second case they are features all the same if the rows to be predicted have them too.
    """
    labelled, sampled = np.flatnonzero(y >= 0), np.zeros(len(y), bool)
    sampled[labelled[:: max(1, len(labelled) // SAMPLE)]] = True
    sample, keys = table.keep(sampled), np.array([*map(category_key, classes)])
    sizes = np.bincount(y[labelled], minlength=len(keys))
    allowed = _allowance(y[labelled])
    spelled, found = [], {}
    for column in columns:
        if _by_class(_codes(sample, column)[1], y[sampled], len(keys), slack=4) is None:
            continue
        spellings, codes = _codes(table, column)
        if (values := _by_class(codes, y, len(keys))) is None or len(set(values)) == 1:
            continue
        renamed = (values >= 0) & (keys != [category_key(spellings[code]) for code in values])
        n_known, n_blank = (codes[labelled] >= 0).sum(), sizes[values < 0].sum()
        if sizes[renamed].sum() <= allowed:
            spelled.append(column)
        # An indicator may be blank where it is false.
        elif (n_known >= ENOUGH and not n_blank) or n_known + n_blank == len(labelled) >= ENOUGH:
            found[column] = values, codes[y < 0]
    if not found:
        return spelled

    largest: dict[tuple[int, ...], int] = {}  # Of the classes that the columns cannot tell apart.
    for size, *values_of_class in zip(sizes, *(v for v, _ in found.values()), strict=True):
        largest[(*values_of_class,)] = max(size, largest.get((*values_of_class,), 0))
    if len(labelled) - sum(largest.values()) > allowed:
        return spelled
    unlabelled = list(zip(*(codes for _, codes in found.values()), strict=True))
    known = [row for row in unlabelled if row in largest and max(row) >= 0]
    if len(set(known)) < 2 or len(known) <= max(len(unlabelled) / 2, TOLERANCE * len(y)):
        return [*spelled, *found]
    names = listing(table.names[column] for column in found)
    summary.notes.append(
        f"{names} gives the label away, but stays, as unlabelled rows have it too."
    )
    return spelled


def _allowance(codes: NDArray[np.int64]) -> float:
    """Return in how many rows a copy of `codes` may differ."""
    return max(TOLERANCE * (len(codes) - np.bincount(codes).max()), len(codes) >= ONE_IN)


def _codes(table: Table, column: int) -> tuple[list[str], NDArray[np.int64]]:
    """Return a column's values, and which of them each cell holds, or -1 for a missing one."""
    text = table.text(column)
    spellings, codes = distinct(text)
    missing = flags(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)))
    return spellings, np.where(missing, -1, codes).astype(np.int64)


def _by_class(
    codes: NDArray[np.int64], y: NDArray[np.int64], n_classes: int, slack: float = 1
) -> NDArray[np.int64] | None:
    """Return each class's commonest code (-1 if it has none), or None if too many nodes differ."""
    known, values = (y >= 0) & (codes >= 0), np.full(n_classes, -1)
    if not known.any():
        return values
    codes, y = codes[known], y[known]
    pairs, counts = np.unique(codes * n_classes + y, return_counts=True)
    rising = pairs[np.argsort(counts, kind="stable")]
    values[rising % n_classes] = rising // n_classes  # The last, and commonest, is what stays.
    return values if (values[y] != codes).sum() <= slack * _allowance(codes) else None
