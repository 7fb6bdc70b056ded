"""Writing tables of predictions, which replace nothing but earlier predictions."""

from __future__ import annotations

import csv
import io
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from topo_sheaf._files import is_run_file, run_around

if TYPE_CHECKING:
    import pyarrow as pa

PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".xlsx", ".xls", ".ods", ".json", ".gz", ".npz")
# Every column that may follow the id and "prediction".
_COLUMN = re.compile(r"p_.*|(prediction|probability)_\d+|probability|held_out", re.DOTALL)
# A spreadsheet runs a cell that starts so, unless it is a plain number.
_FORMULA, _NUMBER = r"^(\s*[=+\-@＝＋－＠]|[\t\r])", r"^[+-]?\d+(\.\d+)?$"


def csv_bytes(table: pa.Table, separator: str) -> bytes:
    """Return UTF-8 text, with an apostrophe before whatever looks like a formula."""
    import pyarrow as pa
    import pyarrow.csv

    columns = [_as_text(each) if each.type == pa.string() else each for each in table.columns]
    table, sink = (
        pa.table(columns, _as_text(pa.array(table.column_names)).to_pylist()),
        io.BytesIO(),
    )
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(delimiter=separator))
    return sink.getvalue()


def _as_text(cells: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    formula, number = (pc.match_substring_regex(cells, each) for each in (_FORMULA, _NUMBER))
    quoted = pc.binary_join_element_wise("'", cells, "")
    return pc.if_else(pc.and_not(formula, number), quoted, cells)


def check_destination(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Raise if predictions cannot be written to `path`, or if something would be lost there."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file, such as predictions.csv.")
    real = path.resolve()
    run = run_around(real)
    if run == real.parent and is_run_file(real.name):
        raise FileExistsError(f"{path} belongs to the run in {run}: choose another file.")
    if path.suffix.lower() in _UNSUPPORTED:
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv or .parquet.")
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    if run is not None or not _holds_predictions(path):
        reason = f"lies inside the run in {run}" if run else "is not a file of predictions"
        raise FileExistsError(
            f"{path} exists and {reason}, so it was left as it is. Choose another file, or "
            "replace it with --overwrite (overwrite=True in Python)."
        )


def _holds_predictions(path: Path) -> bool:
    """Tell by the columns. A table to which somebody has added one does not count."""
    try:
        if path.suffix.lower() in PARQUET:
            from pyarrow.parquet import read_schema

            names = read_schema(path).names
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file, delimiter=separator_of(path)), [])
    except (ValueError, csv.Error):
        return False
    return len(names) > 2 and names[1] == "prediction" and all(map(_COLUMN.fullmatch, names[2:]))


def separator_of(path: Path) -> str:
    """Return a tab for a TSV file, and otherwise a comma."""
    return "\t" if path.suffix.lower() == ".tsv" else ","
