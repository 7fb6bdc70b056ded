"""Many graphs in one edge table and one node table, told apart by their column "graph"."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from topo_sheaf.data.files.formats import read_source
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import Table, flags

GRAPH_NAMES = ("graph", "graph_id")
#: Joins a graph's id to a node's, since graphs may number their nodes alike.
JOINER = ": "


def split_off_graphs(table: Table) -> tuple[Table, pa.Array]:
    """Return a table without its column of graph ids, and that column."""
    if (column := table.find(*GRAPH_NAMES)) is None:
        raise ValueError(
            f"{table.origin} has no column 'graph' to say which graph each row belongs to. "
            f"{table.describe_header()}"
        )
    if (blank := flags(pc.equal(table.text(column), ""))).any():
        raise table.error(int(blank.argmax()), column, "the id is empty. Fill it in.")
    return table.without([column]), table.text(column)


def with_graph_in_ids(table: Table, columns: Sequence[int], graphs: pa.Array) -> Table:
    """Write each node id in some columns as "GRAPH: ID". An empty id stays empty."""
    arrays = list(table.columns)
    for column in columns:
        ids = table.text(column).cast(pa.string())
        joined = pc.binary_join_element_wise(graphs.cast(pa.string()), ids, JOINER)
        arrays[column] = pc.if_else(pc.equal(ids, ""), ids, joined)
    return replace(table, columns=arrays)


def read_graph_table(
    files: GraphFiles, known: Collection[str], node_ids: pa.Array
) -> tuple[list[str], Table, NDArray[np.int64]]:
    """Return the graphs' ids, the other columns of their table, and the graph of each node.

    Without a table, the graphs come in the order in which the nodes first mention them.
    """
    own = pc.list_element(pc.split_pattern(node_ids, JOINER, max_splits=1), 0)
    if files.graphs is None:
        ids = own.unique()
        table = Table("The set, which has no --graphs table,", [], [], np.arange(1, len(ids) + 1))
        return ids.to_pylist(), table, pc.index_in(own, ids).to_numpy().astype(np.int64)

    whole = read_source(files.graphs, "graphs", files, [*GRAPH_NAMES, *known])
    if not isinstance(whole, Table):
        raise ValueError(f"{files.graphs} is no table: give --graphs a row for each graph.")
    table, ids = split_off_graphs(replace(whole, decimal=files.decimal))

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            row, column = int(bad.argmax()), whole.find(*GRAPH_NAMES) or 0
            raise whole.error(row, column, f"the graph {ids[row].as_py()!r} {problem}")

    refuse(flags(pc.match_substring(ids, JOINER)), f"has {JOINER!r} in its id. Rename it.")
    refuse(pc.index_in(ids, ids).to_numpy() != np.arange(len(ids)), "repeats. Give it one row.")
    rows = pc.index_in(own, ids)
    if rows.null_count:
        raise ValueError(
            f"The graph {own.filter(rows.is_null())[0].as_py()!r} has nodes, but no row in "
            f"{whole.origin}. Ids are text, so spell it alike in all files, or give it a row."
        )
    graph = rows.to_numpy().astype(np.int64)
    refuse(np.bincount(graph, minlength=len(ids)) == 0, "has no nodes. List some, or delete it.")
    return ids.to_pylist(), table, graph
