"""Reading a `Table` from delimited text, as programs and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice, tee

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from topo_sheaf.data.files.formats.content import Content
from topo_sheaf.data.files.tables import Table, flags, name_key

SEPARATORS = "\t;,|"
#: The separator and the header are looked for among this many rows.
HEAD = 100
#: Further down, a row such as "from,to" is an edge between two words.
MAX_TITLE_ROWS = 12
#: What comment lines start with. Ids such as #12 do too, so a line in doubt is kept as a row.
_MARKS = ("#", "%", "```")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def read_delimited(
    content: Content, role: str, known: Collection[str], comment: str | None
) -> Table:
    """Read the rows below the first row of the table, which gives the columns their names.

    Whether that row is really a header shows only beside the other files: see `Table.headless`.
    """
    keys = {name_key(name) for name in known if not name.isdecimal()}
    if content.text.startswith("% bip"):
        raise ValueError(
            f"{content.origin} is a bipartite graph from KONECT, whose two columns each count "
            "their own nodes from 1. Give the two kinds of node distinct ids, and delete row 1."
        )
    text, separator = find_separator(content.text)
    lines = [line for line in islice(_lines(text), HEAD) if any(map(str.isalnum, line))]
    if role == "nodes" and 2 * len(set(lines)) < len(lines):
        separator = "\x1f"  # No two nodes have the same id, so each of these lines is one label.
    text = _with_header_uncommented(content.origin, text, separator, keys)
    head = list(islice(split_rows(content.origin, text, separator, comment), HEAD))
    if not head:
        raise ValueError(f"{content.origin} is empty: it has only blank rows. Export it again.")
    widths = {len(cells) for _, cells in head if not cells[0].startswith(_MARKS)}
    head = [(line, cells) for line, cells in head if len(cells) in widths] or head
    header, names = _find_header(head, keys)
    columns, rows = _parse(content.origin, text, separator, header, len(names), comment)
    filled = [flags(pc.not_equal(column, "")) for column in columns]
    filled[0] = filled[0] & flags(pc.not_equal(columns[0], "#"))
    is_comment = flags(pc.match_substring_regex(columns[0], _comment_pattern(separator, comment)))
    notes = []
    if head[0][0] < header:
        notes.append(f"The rows above row {header} of {content.origin} are skipped as a title.")
    if is_comment.any():
        notes.append(
            f"Rows of {content.origin} that are skipped as comments: {is_comment.sum():,}."
        )
    table = Table(content.origin, names, columns, rows, header, separator, notes=tuple(notes))
    unused = [i for i, name in enumerate(names) if not name and not (filled[i] & ~is_comment).any()]
    return table.keep(np.any(filled, axis=0) & ~is_comment).without(unused)


def _with_header_uncommented(origin: str, text: str, separator: str, known: set[str]) -> str:
    """Take the mark off a first line that names the columns, as NumPy writes it."""
    if (bare := text.removeprefix("#").removeprefix("%").lstrip(" ")) == text.lstrip(" "):
        return text
    rows = [cells for _, cells in islice(split_rows(origin, bare, separator, None), 2)]
    is_header = len(rows) == 2 and len(rows[0]) == len(rows[1])
    return bare if is_header and not known.isdisjoint(map(name_key, rows[0])) else text


def _comment_pattern(separator: str, comment: str | None) -> str:
    """Return what the first cell of a comment line matches."""
    if comment:
        return "^" + re.escape(comment.strip()) + ("( |$)" if comment.endswith(" ") else "")
    return r"^([#%]+( |$)|```|sep=$)" if separator == " " else r"^([#%]+ |%$|```|sep=$)"


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def split_rows(
    origin: str, text: str, separator: str, comment: str | None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the last line and the cells of each row that is not blank or a comment."""
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=separator != " ")
    is_comment = re.compile(_comment_pattern(separator, comment)).match
    while True:
        limit = csv.field_size_limit(2**31 - 1)  # A setting of the whole process.
        try:
            row = next(reader, None)
        except csv.Error as error:
            raise ValueError(f"{origin}, row {reader.line_num}: {error}. Correct it.") from error
        finally:
            csv.field_size_limit(limit)
        if row is None:
            return
        cells = [cell.strip() for cell in row]
        if "".join(cells).strip("#") and not is_comment(cells[0]):
            yield reader.line_num, cells


def find_separator(text: str) -> tuple[str, str]:
    """Choose the separator that divides most of the first rows alike.

    Returns
    -------
    text : str
        With single spaces in place of any runs of spaces and tabs that divide its cells.
    separator : str
    """

    def merit(lines: list[str], separator: str) -> tuple[int, int]:
        """Count the rows of the commonest width, and all the rows that are divided."""
        widths = Counter(line.count(separator) for line in lines if separator in line)
        return max(widths.values(), default=0), widths.total()

    lines, spare = tee(
        line.rstrip("\r\n") for line in islice(_lines(text), 10 * HEAD) if line.strip()
    )
    head = [*islice((line for line in lines if not line.lstrip().startswith(_MARKS)), HEAD)]
    head = head or [*islice(spare, HEAD)]
    head = re.sub(r'"[^"\n]*"|"', "_", "\n".join(head)).split("\n")  # Quoted text divides nothing.
    best = max(SEPARATORS, key=lambda separator: merit(head, separator))
    if 2 * merit(head, best)[1] >= len(head):
        return text, best
    spaced = [_single_spaces(line) for line in head]
    n_alike, n_divided = merit(spaced, " ")
    if n_divided <= max(len(head) / 2, 2 * merit(head, best)[1]):
        return text, best
    if merit(head, " ")[0] > n_alike:  # Two spaces stand round an empty cell.
        return text, " "
    is_regular = not any(gap in text for gap in ("  ", "\t", " \n", " \r", "\n "))
    return text if is_regular and text[0] != " " else _single_spaces(text), " "


def _single_spaces(text: str) -> str:
    text = re.sub(r'("[^"\r\n]*")|[ \t]{2,}|\t', lambda match: match[1] or " ", text)
    return re.sub(r"(?m)^ | (?=\r?$)", "", text)


def _find_header(head: list[tuple[int, list[str]]], known: set[str]) -> tuple[int, list[str]]:
    """Skip titles and export details, which leave cells empty that the table fills."""
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    rows = [(line, cells) for line, cells in head if len(cells) == width]
    if width == 1:
        return rows[0]
    # The first column may be an index without a name.
    used = [any(cells[index] for _, cells in rows) for index in range(1, width)]

    def is_filled(cells: list[str]) -> bool:
        return 2 * sum(map(bool, cells[1:])) > sum(used)

    for line, cells in head[:MAX_TITLE_ROWS]:
        if len(known.intersection(map(name_key, cells))) > 1:
            return line, [""] * (len(cells) == width - 1) + cells  # R does not head its index.
    # A table may have no header, and gaps in its first row.
    ids = {cell for _, cells in rows if is_filled(cells) for cell in cells[:2]}
    for line, cells in head:
        pair = cells[:2]
        is_data = (all(pair) and not ids.isdisjoint(pair)) or pair[0].isdecimal()
        if (is_data and len(pair) == 2) or (len(cells) >= width and is_filled(cells)):
            return line, cells
    return rows[0]


def _parse(
    path: str, text: str, separator: str, header: int, width: int, comment: str | None
) -> tuple[list[pa.Array], np.ndarray]:
    """Return the columns below the header as trimmed text, and the number of each row."""
    skipped, ragged = [], []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        is_comment = row.text.lstrip().startswith(comment or _MARKS)
        if row.text.strip(f"{SEPARATORS} \xa0") and not is_comment:
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    keys = [str(index) for index in range(width)]
    content = f"{text}\n\n".encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # One thread, or Arrow does not number the rows.
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=1 << 24, skip_rows=header, column_names=keys
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"{path} cannot be read ({error}). Is a quote unclosed?") from error
        row = ragged[0]
        raise ValueError(
            f"{path}, row {row.number}: {row.text[:60]!r} has {row.actual_columns} cells, but the "
            f"table's first (row {header}) has {width}. Give every row the same cells, quote text "
            f"that holds {separator!r}, and delete notes above or below the table."
        ) from error
    rows = np.arange(table.num_rows + len(skipped)) + header + 1
    rows = np.delete(rows, np.array(skipped, int) - header - 1)
    # The blank line added above is a row of its own, unless an open quote swallowed it.
    if table.columns[-1][-1].as_py():
        raise ValueError(f"{path}, row {rows[-1]}: a quote is opened and never closed.")
    return [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns], rows
