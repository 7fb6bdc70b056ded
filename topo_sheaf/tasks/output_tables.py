"""Tables of predictions or embeddings, which replace nothing but earlier ones.

Importing this module does not load torch or pyarrow.
"""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topo_sheaf._files import is_run_file, run_around, write_atomically

if TYPE_CHECKING:
    import pyarrow as pa

Columns = list[tuple[str, Any]]

PARQUET = (".parquet", ".pq")
_ENDINGS = (*PARQUET, ".tsv", ".csv", ".txt", "")
# The headings of our tables, joined by NUL characters: those of the ids, and those that follow.
_IDS = r"(?:graph\0)?(?:[^\0]*|source\0target|node_1(?:\0node_\d+)*)"
_HEADINGS = {
    "predictions": r"\0prediction(?:_[^\0]*)?"
    r"(?:\0(?:(?:p|prediction)_[^\0]*|probability(?:_\d+)?))*(?:\0held_out)?",
    "embeddings": r"(?:\0embedding_\d+)+",
}
# A spreadsheet runs a cell that starts so, unless it is a plain number.
_FORMULA, _NUMBER = r"^(\s*[=+\-@＝＋－＠]|[\t\r])", r"^[+-]?\d+(\.\d+)?$"


@dataclass(frozen=True, eq=False, repr=False)
class OutputTable:
    """A row for each of `ids`. A subclass has `id_name` and `columns`, and perhaps `held_out`."""

    ids: Sequence[Any]

    def columns(self) -> Columns:
        """Return the names and the values of the columns that follow the ids."""
        raise NotImplementedError

    def table_of(self, columns: Columns) -> pa.Table:
        """Put the ids, as text, before `columns`, and any flags of held-out rows after them."""
        import pyarrow as pa

        heading, held_out = vars(self)["id_name"], vars(self).get("held_out")
        columns = columns + ([] if held_out is None else [("held_out", held_out.numpy())])
        if isinstance(heading, str):
            ids = [("id" if heading in dict(columns) else heading, text_column(self.ids))]
        else:  # A polygon may have fewer corners than there are columns.
            ids = [(name, text_column(cells)) for name, *cells in zip_longest(heading, *self.ids)]
        names, values = zip(*ids, *columns, strict=True)
        return pa.table(list(values), list(names))

    def to_arrow(self) -> pa.Table:
        """Return the whole table, with the ids as text. ``.to_pandas()`` converts it."""
        return self.table_of(self.columns())

    def text_table(self) -> pa.Table:
        """Return the table that CSV and TSV files hold."""
        return self.to_arrow()

    def to_csv(self, separator: str = ",") -> bytes:
        """Return UTF-8 text, with an apostrophe before whatever looks like a formula."""
        return _csv_bytes(self.text_table(), separator)

    def content_for(self, path: Path) -> bytes:
        """Return the bytes that `save` writes to a file of this name."""
        if path.suffix.lower() in PARQUET:
            from pyarrow.parquet import write_table

            write_table(self.to_arrow(), sink := io.BytesIO())
            return sink.getvalue()
        content = self.to_csv(_separator(path))
        # Excel reads accents rightly only after a byte-order mark.
        return content if content.isascii() else codecs.BOM_UTF8 + content

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write Parquet, TSV or otherwise CSV, by the ending of `path`, atomically.

        Raises
        ------
        FileExistsError
            If `path` is one of a run's own files. Without `overwrite`, also if it exists and is
            inside a run, or holds anything but an earlier table of this kind.
        """
        check_destination(path, overwrite, self.content)
        write_atomically(path, self.content_for(Path(path)))

    @property
    def content(self) -> str:
        """What the table holds: "predictions" or "embeddings"."""
        return "predictions"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.ids)} rows)"


def text_column(values: Iterable[Hashable]) -> pa.Array:
    """Return values as an Arrow column of text, in which None is missing."""
    import pyarrow as pa

    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _csv_bytes(table: pa.Table, separator: str) -> bytes:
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


def check_destination(path: str | os.PathLike[str], overwrite: bool, content: str) -> None:
    """Raise if `content` cannot be written to `path`, or if something would be lost there."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file, such as {content}.csv.")
    real = path.resolve()
    run = run_around(real)
    if run == real.parent and is_run_file(real.name):
        raise FileExistsError(f"{path} belongs to the run in {run}: choose another file.")
    if path.suffix.lower() not in _ENDINGS:
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv or .parquet.")
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    if run is not None or not _holds(path, content):
        reason = f"lies inside the run in {run}" if run else f"is not a file of {content}"
        raise FileExistsError(
            f"{path} exists and {reason}, so it was left as it is. Choose another file, or "
            "replace it with --overwrite (overwrite=True in Python)."
        )


def _holds(path: Path, content: str) -> bool:
    """Tell by the columns. A table to which somebody has added one does not count."""
    try:
        if path.suffix.lower() in PARQUET:
            from pyarrow.parquet import read_schema

            names = read_schema(path).names
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file, delimiter=_separator(path)), [])
    except (ValueError, csv.Error):
        return False
    return bool(re.fullmatch(f"{_IDS}{_HEADINGS[content]}", "\0".join(names)))


def _separator(path: Path) -> str:
    """Return a tab for a TSV file, and otherwise a comma."""
    return "\t" if path.suffix.lower() == ".tsv" else ","
