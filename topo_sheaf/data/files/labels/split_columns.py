"""The splits that a table gives, as columns of words or as masks."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import MISSING, category_key, distinct, matches, numbers
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, listing, name_key
from topo_sheaf.tasks.splits import Split, stratified_splits

#: 0 is training, 1 validation, 2 the test and -1 no part.
PART_WORDS = {
    **dict.fromkeys([*MISSING, "none", "unlabelled", "unlabeled", "unused", "predict"], -1),
    **dict.fromkeys(["train", "training"], 0),
    **dict.fromkeys(["val", "valid", "validation", "dev"], 1),
    **dict.fromkeys(["test", "testing"], 2),
}
_MASK = re.compile(
    r"(?:is)?(?P<part>train(ing)?|val(id|idation)?|dev|test(ing)?)(?:mask(?P<number>\d*))?"
)
_FLAG = r"(?i)^([01](\.0)?|t|true|f|false|)$"

#: The columns of one split, each with the part that it marks, or None if it holds words.
SplitColumns = dict[int, int | None]


def read_splits(
    table: Table,
    y: NDArray[np.int64],
    names: Sequence[str],
    features: Collection[int | None],
    summary: Summary,
) -> tuple[dict[str, NDArray], set[int]]:
    """Return the splits that a table gives, and all the columns that describe splits.

    Parameters
    ----------
    y : numpy.ndarray
        The class of each row, or -1 for one that has no label.
    names : sequence of str
        The columns to take. Without any, all that are found are taken.
    features : collection of int
        Columns that are known to be no splits.

    Returns
    -------
    splits : dict
        Under the names of its columns, the part that each split puts each row in, or -1.
    columns : set of int
    """
    found = _find_splits(table, features)
    chosen = _named_splits(table, found, names) if names else found
    splits = {}
    for columns in chosen:
        source = listing(table.names[column] for column in columns)
        parts = np.where(y >= 0, _parts(table, columns, bool(names)), -1)
        if not names and 2 * (covered := (parts >= 0).sum()) < (y >= 0).sum():
            problem = f"they mark only {covered:,} of the {(y >= 0).sum():,} labelled rows"
            raise _in_doubt(table, columns, problem)
        marked = {*columns.values()}
        if None not in marked and (0 not in marked or len(marked) == 1):
            parts[(parts < 0) & (y >= 0)] = 2 if 0 in marked else 0  # What the masks leave over.
        splits[source] = parts
    used = {column for columns in chosen for column in columns}
    others = {column for columns in found for column in columns} - used
    summary.unused_columns |= {table.names[c]: "a split that --split leaves out" for c in others}
    return splits, used | others


def _find_splits(table: Table, features: Collection[int | None]) -> list[SplitColumns]:
    """Find columns of train, val and test, and sets of masks.

    A flag such as is_valid may be a feature, and so counts only in a set with a training flag.
    """
    words: list[SplitColumns] = []
    masks: dict[str, SplitColumns] = {}
    flags: SplitColumns = {}
    for column, key in enumerate(map(name_key, table.names)):
        if column in features:
            continue
        match = _MASK.fullmatch(key)
        if match and (match["number"] is not None or key in ("istrain", "istest")):
            masks.setdefault(match["number"] or "", {})[column] = PART_WORDS[match["part"]]
        elif match and matches(table.text(column), _FLAG).all():
            flags[column] = PART_WORDS[match["part"]]
        elif key == "split" or _says_parts(table, column):
            words.append({column: None})
    together = masks.get("", {}) | flags
    if 0 in together.values() and len(together) > 1:
        masks[""] = together
    return words + list(masks.values())


def _named_splits(
    table: Table, found: list[SplitColumns], names: Sequence[str]
) -> list[SplitColumns]:
    """A mask stands for its set, and train_mask for train_mask0, train_mask1 and so on."""
    chosen = []
    for name in names:
        pattern = re.escape(name_key(name)) + ("" if table.find(name) is not None else r"\d+")
        named = [
            s for s in found if any(re.fullmatch(pattern, name_key(table.names[c])) for c in s)
        ]
        if not named:
            mask = _MASK.fullmatch(name_key(name))
            part = PART_WORDS[mask["part"]] if mask else None
            named = [{table.require(name, "to take as --split"): part}]
        chosen += [columns for columns in named if columns not in chosen]
    return chosen


def _parts(table: Table, columns: SplitColumns, is_named: bool) -> NDArray:
    """Return the part that each node is in."""
    parts = np.full(len(table), -1)
    for column, part in columns.items():
        if part is None:
            return _parts_in_words(table, column)
        if matches(text := table.text(column), _FLAG).all():
            marked = matches(text, "(?i)^[1t]")
        else:
            marked = numbers(table, column) > 0
        if (twice := marked & (parts >= 0)).any():
            if is_named:
                raise table.error(int(twice.argmax()), column, "the node is in two masks.")
            unsure = [c for c in columns if "mask" not in name_key(table.names[c])] or columns
            raise ValueError(
                f"{table.origin}: {listing(table.names[c] for c in columns)} are named like masks, "
                f"but row {table.rows[twice.argmax()]} is in two of them. Correct that, or pass "
                f"--categorical {' '.join(map(table.flag_value, unsure))} for features."
            )
        parts[marked] = part
    return parts


def _in_doubt(table: Table, columns: SplitColumns, problem: str) -> ValueError:
    names = " ".join(map(table.flag_value, columns))
    return ValueError(
        f"{table.origin}: {listing(table.names[c] for c in columns)} may be a split or features, "
        f"as {problem}. Pass --split {re.sub(r'(?<=mask)[0-9]+', '', names)} for a split, or "
        f"--categorical {names} for features."
    )


def complete_split(where: str, parts: NDArray, y: NDArray[np.int64], summary: Summary) -> Split:
    """Make a split of the labelled rows. A part that has none gets a fifth of the training's."""
    if not (parts == 0).any():
        raise ValueError(f"{where}: no labelled row is marked train. Mark some.")
    for part, name in ((1, "val"), (2, "test")):
        if not (parts == part).any():
            try:
                (drawn,) = stratified_splits(torch.from_numpy(np.where(parts == 0, y, -1)), 1)
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
            parts[drawn.val.numpy()] = part
            summary.notes.append(f"{where}: no labelled row is {name}, so a fifth of train is.")
    return Split(parts == 0, parts == 1, parts == 2)


def _says_parts(table: Table, column: int) -> bool:
    """Whether a column has train, and val or test. Any other word in it is then a fault."""
    values = table.columns[column]
    if values.type not in (pa.string(), pa.large_string()):
        return False
    if not any(category_key(value or "") in PART_WORDS for value in values[:5].to_pylist()):
        return False
    words = [PART_WORDS.get(category_key(value)) for value in distinct(table.text(column))[0]]
    return 0 in words and (1 in words or 2 in words) and 2 * words.count(None) < len(words)


def _parts_in_words(table: Table, column: int) -> NDArray:
    spellings, codes = distinct(table.text(column))
    for code, value in enumerate(spellings):
        if category_key(value) not in PART_WORDS:
            raise table.error(
                int((codes == code).argmax()),
                column,
                f"{value!r} is no part of a split. Write train, val or test, or leave it empty; "
                "or pass the column to --ignore.",
            )
    return np.array([PART_WORDS[category_key(value)] for value in spellings])[codes]
