"""Lists of simplices or hyperedges, whose rows differ in length."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from topo_sheaf.data.files.formats.content import Content, open_content, parsing
from topo_sheaf.data.files.formats.delimited import find_separator, split_rows
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import Groups, Table, listing

GROUP_ROLES = ("simplices", "hyperedges")
_PAIR = re.compile(r"(nverts|simplices)(?!.*(nverts|simplices))")


def read_groups(content: Content, path: Path, files: GraphFiles) -> Groups:
    """Read a group from each row, or from a pair of files as Benson et al. (2018) publish them.

    Of that pair, NAME-nverts.txt has the size of a group on each line, and NAME-simplices.txt has
    all their members, one on each line. Either may be given.
    """
    sizes, members = (
        path.with_name(_PAIR.sub(word, path.name)) for word in ("nverts", "simplices")
    )
    if sizes != members and sizes.is_file() and members.is_file():
        return _read_pair(
            open_content(sizes, files.encoding), open_content(members, files.encoding)
        )
    text, separator = find_separator(content.text)
    rows = list(split_rows(content.origin, text, separator, files.comment))
    if rows and not rows[0][1][0] and all(cells[0] for _, cells in rows[1:]):
        rows = [(number, cells[1:]) for number, cells in rows[1:]]  # An index, as pandas writes.
    groups = groups_of(content.origin, rows, separator)
    if groups.sizes.max() == 1 and files.edges is None:
        raise ValueError(
            f"{content.origin} has one id on each line, so the graph would have no edges. List a "
            "group on each line, or keep the sizes beside the ids, in a pair of files called "
            "NAME-nverts.txt and NAME-simplices.txt."
        )
    return groups


def _read_pair(size_file: Content, member_file: Content) -> Groups:
    words, ids = size_file.text.split(), member_file.text.split()
    with parsing(size_file.origin, "one size on each line", "Correct it."):
        sizes = np.array(words, np.int64)
    if sizes.sum() != len(ids) or sizes.min(initial=1) < 1:
        raise ValueError(
            f"The sizes in {size_file.origin} must be positive and add up to the {len(ids):,} ids "
            f"in {member_file.origin}, but add up to {sizes.sum():,}. Give the files of one pair."
        )
    rows = np.arange(1, len(ids) + 1)
    return Groups(Table(member_file.origin, [""], [pa.array(ids, pa.string())], rows), sizes)


def groups_of(
    origin: str, rows: Iterable[tuple[int, Sequence[str]]], separator: str | None = None
) -> Groups:
    """Make a group of the cells that are not empty in each numbered row."""
    numbers, sizes, ids = [], [], []
    for number, cells in rows:
        if members := [cell for cell in cells if cell]:
            numbers.append(number)
            sizes.append(len(members))
            ids += members
    if not ids:
        raise ValueError(f"{origin} is empty: it lists no groups. Export it again.")
    column, places = pa.array(ids, pa.string()), np.repeat(numbers, sizes)
    return Groups(Table(origin, [""], [column], places, separator=separator), np.array(sizes))


def groups_in_table(table: Table) -> Groups:
    """Make a group of each row of a table, leaving out an index that has no name."""
    check_member_names(table.origin, [name for name in table.names if name])
    columns = [table.text(index).to_pylist() for index, name in enumerate(table.names) if name]
    return groups_of(table.origin, enumerate(zip(*columns, strict=True), 1))


def check_member_names(origin: str, names: Sequence[str]) -> None:
    """Raise unless the columns are named alike, as v1, v2, v3 or a, b, c are."""
    if len({re.sub(r"\d+|(\b|_)[a-z]$", "", name.lower()) for name in names}) > 1:
        raise ValueError(
            f"{origin} has the columns {listing(names)}, and some may hold no members. List one "
            "group in each row, with nothing but its nodes, in columns called v1, v2 and so on."
        )
