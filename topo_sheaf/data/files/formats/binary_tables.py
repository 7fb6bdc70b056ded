"""Tables that are not text: Parquet, Feather, workbooks, and tables in Python."""

import csv
import io
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.formats.groups import GROUP_ROLES, groups_of
from topo_sheaf.data.files.options import Source
from topo_sheaf.data.files.tables import Groups, Table, listing, name_key

_SHEET_NAMES = {"edges": ("edges", "links"), "nodes": ("nodes", "vertices")}


def from_python(source: Source, role: str) -> Table | Groups:
    """Take a data frame, a dict of columns, or a list of groups."""
    if role in GROUP_ROLES and isinstance(source, list | tuple | np.ndarray):
        rows = enumerate(([*map(str, cells)] for cells in source), 1)
        return groups_of(f"the list of {role}", rows)
    origin = f"the table of {role}"
    with parsing(origin, "a data frame or a dict of columns", "Pass one of those, or a path."):
        table = pa.table(dict(source) if isinstance(source, Mapping) else source)
    return _from_arrow(origin, table)


def read_parquet(content: Content) -> Table:
    """Read a Parquet file."""
    from pyarrow.parquet import ParquetFile

    with parsing(content.origin, "Parquet"):
        table = ParquetFile(pa.BufferReader(content.data)).read()
    return _from_arrow(content.origin, table)


def read_feather(content: Content) -> Table:
    """Read a Feather file, which is Arrow's own format."""
    with parsing(content.origin, "Feather"):
        table = pa.ipc.open_file(content.data).read_all()
    return _from_arrow(content.origin, table)


def _from_arrow(origin: str, table: pa.Table) -> Table:
    if not table.num_columns:
        raise ValueError(f"{origin} is empty: it has no columns.")
    # Pandas keeps an index that counts the rows in the metadata alone.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = index["start"] + index["step"] * np.arange(len(table))
            table = table.add_column(0, str(index["name"]), pa.array(values))
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Table.of(origin, zip(names, table.columns, strict=True))


def sheet_as_csv(content: Content, role: str) -> Content:
    """Return a workbook's only sheet with cells, or the one that is called like `role`."""
    from python_calamine import CalamineWorkbook

    with parsing(content.origin, "a workbook"):
        book = CalamineWorkbook.from_filelike(content.stream)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
    if not sheets:
        raise ValueError(f"{content.origin} is empty: export it again.")
    named = [sheet for sheet in sheets if name_key(sheet.name) in _SHEET_NAMES.get(role, [role])]
    if len(named or sheets) > 1:
        raise ValueError(
            f"{content.origin} has the sheets {listing(sheet.name for sheet in sheets)}: call "
            f"the one that holds the {role} {role!r}, or save it as a file of its own."
        )
    sheet, text = (named or sheets)[0], io.StringIO()
    rows = sheet.to_python(skip_empty_area=False)  # So that rows keep their numbers.
    csv.writer(text).writerows(map(_as_typed, row) for row in rows)
    origin = f"{content.origin} (sheet {sheet.name!r})"
    return Content(origin, ".csv", text.getvalue().encode())


def _as_typed(cell: object) -> object:
    """Undo a workbook's storing of whole numbers, such as ids, as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
