"""Which row of a table is its header, and which columns hold node ids."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import Table, listing, name_key, share_in

ID_NAMES = ("id", "node_id", "node", "vertex")
END_NAMES = (
    *[(f"source{end}", f"target{end}") for end in ("", "_id", "_node")],
    *[(f"from{end}", f"to{end}") for end in ("", "_id", "_node")],
    *[("src", "dst"), ("node1", "node2"), ("id1", "id2"), ("head", "tail")],
)
#: What pandas and R call an index that has no name.
UNNAMED = re.compile(r"(Unnamed: \d+|\.\.\.\d+)?")
#: Columns are matched with ids on this many rows, spread over the table.
SAMPLE = 1000


def sample(values: pa.Array) -> pa.Array:
    """Return a spread of a column's cells."""
    return values.take(np.arange(0, len(values), len(values) // SAMPLE + 1))


def _names_any(table: Table, names: Collection[str]) -> bool:
    keys = {name_key(name) for name in names if not name.isdecimal()}
    return not keys.isdisjoint(map(name_key, table.names))


def _has_pandas_names(table: Table) -> bool:
    return table.names == [str(number) for number in range(len(table.names))]


def _recurs(table: Table, column: int) -> bool:
    return share_in(pa.array([table.names[column]]), table.text(column)) > 0


def settle_node_header(nodes: Table, known: Collection[str], linked: Sequence[pa.Array]) -> Table:
    """Take the first row for a node if it names no known column, and looks like the others."""
    if nodes.header is None or not nodes.names[0] or _names_any(nodes, known):
        return nodes
    first = pa.array(nodes.names[:1])
    is_linked = any(share_in(first, ids) for ids in linked)
    if _has_pandas_names(nodes) and (len(nodes.names) > 2 or not is_linked or _recurs(nodes, 0)):
        return nodes
    is_node = is_linked or nodes.names[0].isdecimal() or _recurs(nodes, len(nodes.names) - 1)
    return nodes.headless() if is_node else nodes


def settle_edge_header(
    edges: Table, files: GraphFiles, known: Collection[str], ids: Sequence[pa.Array]
) -> Table:
    """Take the first row for an edge if it starts with nodes, and not with names of columns."""
    heads = edges.names[:2]
    if edges.header is None or not heads[0] or "0" in (files.source, files.target):
        return edges
    if len({name_key(k) for k in known if not k.isdecimal()} & {*map(name_key, edges.names)}) > 1:
        return edges
    is_settled = files.source is not None or (files.weight or "0") not in edges.names
    if _has_pandas_names(edges) and len(edges.names) > 2 and not is_settled:
        raise ValueError(
            f"{edges.origin}, row {edges.header} may be an edge, or the header that pandas gives "
            "columns without names. Pass --source 0 --target 1 if it is a header, or --source 1 "
            "--target 2 if it is an edge."
        )
    places = [*ids, *(edges.text(column) for column in range(len(heads)))]
    is_edge = heads[0].isdecimal() and not _has_pandas_names(edges)
    is_edge = is_edge or any(share_in(pa.array(heads), place) for place in places)
    return edges.headless() if is_edge else edges


def unique_columns(nodes: Table, known: Collection[str] = ()) -> list[int]:
    """Return the columns that could be ids, as they never repeat, but for those called `known`."""
    taken, head = {nodes.find(name) for name in known}, nodes.keep(np.arange(len(nodes)) < 50)

    def is_unique(table: Table, column: int) -> bool:
        return len(table.text(column).unique()) == len(table)

    def could_be_ids(column: int) -> bool:
        if column in taken or pa.types.is_nested(nodes.columns[column].type):
            return False
        has_fractions = pc.any(pc.match_substring_regex(head.text(column), r"^-?\d*\.\d*[1-9]"))
        return not has_fractions.as_py() and is_unique(head, column) and is_unique(nodes, column)

    return list(filter(could_be_ids, range(len(nodes.names))))


def named_id_column(nodes: Table, name: str | None, usual: str) -> int | None:
    """Return the column of ids, if the user or the header says which it is."""
    if name is not None:
        return nodes.require_by_name_or_number(name, "to take as --id")
    return nodes.find(usual, "1") if nodes.is_headless else nodes.find(usual, *ID_NAMES)


def matching_id_column(
    nodes: Table, candidates: Sequence[int], linked: pa.Array, known: Collection[str]
) -> int:
    """Return the one candidate that holds the ids in `linked`, or else the first column."""
    shares = {column: share_in(linked, nodes.text(column)) for column in candidates}
    best = [column for column, share in shares.items() if 0 < share == max(shares.values())]
    if others := [column for column in best if nodes.text(column) != nodes.text(best[0])]:
        first, second = (nodes.flag_value(column) for column in (best[0], others[0]))
        raise ValueError(
            f"{nodes.origin}: the ids could be column {first} or column {second}, since both hold "
            f"those of the edges. Choose with --id {first} or --id {second}."
        )
    taken = {nodes.find(name) for name in known}
    if not (columns := best or [c for c in range(len(nodes.names)) if c not in taken]):
        raise ValueError(f"{nodes.origin} has no column of node ids. {nodes.describe_header()}")
    return columns[0]


def end_columns(
    edges: Table,
    files: GraphFiles,
    usual: Sequence[str],
    ids: Sequence[pa.Array],
    known: Collection[str] = (),
) -> list[int]:
    """Return the two columns of an edge's ends: by name, or as the only two that hold `ids`."""
    if files.source and files.target:
        flags = {"--source": files.source, "--target": files.target}
        return [edges.require_by_name_or_number(v, f"to take as {k}") for k, v in flags.items()]
    for names in filter(None, (usual, *END_NAMES)):
        u, v = map(edges.find, names)
        if u is not None and v is not None:
            return [u, v]
    columns = [i for i, name in enumerate(edges.names) if not UNNAMED.fullmatch(name)]
    if len(columns) < 2:
        raise ValueError(f"{edges.origin} needs two columns of node ids. {edges.describe_header()}")
    others = {name_key(name) for name in (*known, files.weight or "weight", "weight", "edge_id")}
    likely = [i for i in columns if name_key(edges.names[i]) not in others]
    if len(columns) == 2 or len(likely) == 2:
        return columns if len(columns) == 2 else likely
    if len(edges.names) > max(len(edges) - 1, 3):
        raise ValueError(
            f"{edges.origin} has {len(edges.names):,} columns and {len(edges):,} rows, like an "
            "adjacency matrix, which is not supported as text. Give each edge a row, or save the "
            "matrix as .mtx or .npz. If these are edges, name the ends: --source and --target."
        )
    cells = {column: sample(edges.text(column)) for column in likely}
    # With --unknown-nodes, an end's column may hold many other ids beside those of the nodes.
    least = 0.5 if files.unknown_nodes == "refuse" else 0.0
    fitting = [c for c in likely if any(share_in(cells[c], each) > least for each in ids)]
    if len(fitting) == 2 and fitting[1] == fitting[0] + 1:
        # Counts and ratings look like ids too, but take far fewer values than an end does.
        few, many = sorted(len(cells[column].unique()) for column in fitting)
        if 4 * few >= many:
            return fitting
    problem = "it is not clear which two columns are an edge's ends"
    if fitting[2:]:
        problem += f", since {listing(edges.names[column] for column in fitting)} all hold node ids"
    raise ValueError(
        f"{edges.origin}: {problem}. Name them with --source and --target. "
        f"{edges.describe_header()}"
    )
