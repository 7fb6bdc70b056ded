"""Joining a user's tables by node id. Nothing here loads torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import matches, numbers
from topo_sheaf.data.files.joining.columns import UNNAMED
from topo_sheaf.data.files.joining.graph_sets import read_graph_table
from topo_sheaf.data.files.joining.group_rows import COMMENT, GroupRows, are_comments, group_rows
from topo_sheaf.data.files.joining.ids import NodeIds
from topo_sheaf.data.files.joining.sources import Headings, Sources, read_sources
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table, name_key, share_in

_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True, eq=False)
class GraphTables:
    """A graph in row numbers, which follow the node table.

    Attributes
    ----------
    ids : pyarrow.Array
    nodes, edge_table : Table
        The other columns of the node table and of the edge table.
    edges : numpy.ndarray, shape = (n_edges, 2)
    weights : numpy.ndarray or None, shape = (n_edges,)
    arcs : numpy.ndarray or None, shape = (n_arcs, 2)
        The edges that have a direction, and the others in both. None if the graph is undirected.
    groups : GroupRows or None
        The simplices or the hyperedges.
    summary : Summary
    graphs, graph_ids, graph_of
        For a set: the other columns of the table of graphs, their ids, and each node's graph.
    """

    ids: pa.Array
    nodes: Table
    edge_table: Table
    edges: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    arcs: NDArray[np.int64] | None
    groups: GroupRows | None
    summary: Summary
    graphs: Table | None = None
    graph_ids: Sequence[str] = ()
    graph_of: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def id_name(self) -> str:
        """The heading of the ids, or "id" if they have none."""
        name = self.summary.id or ""
        return "id" if name == "1" or UNNAMED.fullmatch(name) else name

    @property
    def is_hypergraph(self) -> bool:
        """Whether the groups are hyperedges, rather than simplices."""
        return "hyperedges" in self.summary.files

    @cached_property
    def has_edge(self) -> NDArray[np.bool_]:
        """Which nodes are linked to another."""
        marks = np.zeros(len(self.ids), bool)
        marks[self.edges[self.edges[:, 0] != self.edges[:, 1]]] = True
        if (groups := self.groups) is not None:
            marks[groups.members[(groups.sizes > 1).repeat(groups.sizes)]] = True
        return marks


def read_tables(files: GraphFiles, headings: Headings) -> GraphTables:
    """Read the files of a graph, and refuse one without edges."""
    sources = read_sources(files, headings)
    nodes, column, summary = sources.nodes, sources.id_column, Summary(notes=sources.notes)
    if nodes is not None:
        _check_node_table(nodes, column, sources, files, headings)
    ids = NodeIds(nodes, column, files)

    edges, weights, groups, arcs = np.empty((0, 2), np.int64), None, None, None
    edge_table = Table("The graph, which has no --edges table,", [], [], np.empty(0, np.int64))
    if sources.edges is not None:
        edges, weights, edge_table = _edges(sources.edges, sources.ends, ids, files, summary)
        if sources.is_directed and not files.undirected and sources.groups is None:
            arcs = _arcs(edges, edge_table, summary)
            if arcs is not None and weights is not None:  # A weight of 0 means no arc.
                arcs = arcs[np.r_[weights > 0, np.ones(len(arcs) - len(edges), bool)]]
    if sources.groups is not None:
        summary.files["simplices" if files.hyperedges is None else "hyperedges"] = (
            sources.groups.members.origin
        )
        groups = _weighted(group_rows(sources.groups, ids, files, summary), files, summary)
    for table in (sources.edges, nodes):
        if table is not None:
            summary.notes += table.notes
            if table.is_headless:
                summary.notes.append(f"{table.origin} has no header: row {table.rows[0]} is data.")
    summary.notes += ids.notes

    if nodes is None:
        others = Table("The graph, which has no --nodes table,", [], [], np.empty(0, np.int64))
    else:
        summary.files["nodes"], summary.id = nodes.origin, nodes.names[column] or str(column + 1)
        others = replace(_other_columns(nodes, column, summary), decimal=files.decimal)
    others = others.padded(len(ids.typed))
    tables = GraphTables(ids.typed, others, edge_table, edges, weights, arcs, groups, summary)
    has_edge = tables.has_edge
    if not has_edge.any():
        raise ValueError(
            f"The graph in {summary.origin} has no edges between its nodes. "
            + " ".join([*ids.notes, "Check that the files belong together."])
        )
    if nodes is not None:
        name = ids.typed[last := len(nodes) - 1].as_py()
        if not has_edge[last] and name.casefold() in _TOTALS:
            problem = "has no edges, and looks like a row of totals. Delete it, or rename the node."
            raise nodes.error(last, column, f"{name!r} {problem}")
    if not headings.is_set:
        return tables
    graph_ids, graphs, graph_of = read_graph_table(files, headings.others, ids.typed)
    summary.n_graphs = len(graph_ids)
    if files.graphs is not None:
        summary.files["graphs"] = graphs.origin
    return replace(tables, graphs=graphs, graph_ids=graph_ids, graph_of=graph_of)


def _check_node_table(
    nodes: Table, column: int, sources: Sources, files: GraphFiles, headings: Headings
) -> None:
    if not len(nodes):
        raise ValueError(f"{nodes.origin} has a header but no rows: export it again.")
    if column in map(nodes.find, headings.others):
        raise ValueError(
            f"{nodes.origin}: column {nodes.names[column]!r} holds the ids, so it can be no "
            "label, split or feature. Choose another, or name the ids with --id."
        )
    if files.comment is not None or nodes.separator is None:
        return
    marked = matches(first := nodes.text(0), COMMENT)
    if not marked.any() or 2 * marked.sum() > len(marked):
        return
    # An id that an edge has anywhere but at the start of its line cannot be a comment.
    edges, groups = sources.edges, sources.groups
    inside = [] if edges is None else [edges.text(end) for end in sources.ends if end]
    inside += [groups.members.text(0)] if groups else []
    if not any(share_in(first.filter(pa.array(marked)), cells) for cells in inside):
        mark = first[row := int(marked.argmax())].as_py()[0]
        raise nodes.error(
            row,
            0,
            f"the line starts with {mark}, and may be a comment or a node. Pass --comment '{mark}' "
            f"to skip such lines, or --comment '{mark} ' to skip only those with a space there.",
        )


def _other_columns(nodes: Table, id_column: int, summary: Summary) -> Table:
    """Drop the ids, any copy of them, and an index that has no name."""
    ids, head = nodes.text(id_column), nodes.keep(np.arange(len(nodes)) < 3)
    dropped = {id_column}
    for index, name in enumerate(nodes.names):
        alike = index != id_column and nodes.columns[index].type == nodes.columns[id_column].type
        if alike and head.text(index) == ids[:3] and nodes.text(index) == ids:
            summary.unused_columns[name] = "a copy of the ids"
        elif index != id_column and UNNAMED.fullmatch(name):
            summary.unused_columns[name or str(index + 1)] = "an index without a name"
        else:
            continue
        dropped.add(index)
    return nodes.without(dropped)


def _edges(
    table: Table, ends: Sequence[int], ids: NodeIds, files: GraphFiles, summary: Summary
) -> tuple[NDArray[np.int64], NDArray[np.float64] | None, Table]:
    """Return the rows of each edge's nodes, its weight, and the table's other columns."""
    table = replace(table, decimal=files.decimal)
    if table.separator is not None and 0 in ends:
        nodes = ids.typed if len(ids.typed) else table.text(max(ends))
        table = table.keep(~are_comments(table.text(0), nodes, files, summary))
    if not len(table) and files.simplices is None:
        raise ValueError(f"{table.origin} is empty: it lists no edges. Export it again.")
    edges, weights, used = ids.rows(table, ends), None, set(ends)
    if files.weight is not None:
        column = table.require_by_name_or_number(files.weight, "to take as --weight")
        if column in used:
            raise ValueError(f"{table.origin}: --weight {files.weight} names a column of node ids.")
        weights = _weights(table, column)
        summary.weight, used = table.names[column], {*used, column}
    kept = edges.min(axis=1) >= 0
    edges, weights = edges[kept], None if weights is None else weights[kept]

    names = [name or str(index + 1) for index, name in enumerate(table.names)]
    summary.files["edges"], summary.ends = table.origin, [names[end] for end in ends]
    summary.unused_edge_columns = [name for index, name in enumerate(names) if index not in used]
    u, v = edges.T
    pairs = np.sort((np.minimum(u, v) * len(ids.typed) + np.maximum(u, v))[u != v])
    summary.edge_rows, summary.self_loops = len(edges), len(edges) - len(pairs)
    summary.merged_edges = int((pairs[1:] == pairs[:-1]).sum())
    return edges, weights, table.keep(kept).without(ends)


def _arcs(edges: NDArray[np.int64], table: Table, summary: Summary) -> NDArray[np.int64] | None:
    """Take each row for an arc, unless Gephi's column "Type" calls it undirected."""
    both_ways = np.zeros(len(edges), bool)
    for column, name in enumerate(table.names):
        if name_key(name) == "type" and matches(table.text(column), "(?i)^((un)?directed|)$").all():
            both_ways = matches(table.text(column), "(?i)^un")
            summary.unused_edge_columns.remove(name)
    return None if both_ways.all() else np.concatenate([edges, edges[both_ways, ::-1]])


def _weighted(groups: GroupRows, files: GraphFiles, summary: Summary) -> GroupRows:
    """Keep the weights of an HIF file's hyperedges if they are asked for."""
    if files.weight is None:
        summary.unused_edge_columns += ["weight"] * (groups.weights is not None)
        return replace(groups, weights=None)
    if groups.weights is None or name_key(files.weight) != "weight":
        raise ValueError(
            f"{summary.origin} has no {files.weight!r} on its groups: leave out --weight."
        )
    if not (np.isfinite(groups.weights).all() and groups.weights.min() >= 0 < groups.weights.max()):
        raise ValueError(f"{summary.origin}: weights must be numbers, zero or more, and not all 0.")
    summary.weight = "weight"
    return groups


def _weights(table: Table, column: int) -> NDArray[np.float64]:
    weights = numbers(table, column)
    if (bad := ~(weights >= 0)).any():
        raise table.error(int(bad.argmax()), column, "a weight must be a number, zero or more.")
    if not weights.any():
        raise ValueError(
            f"{table.origin}: all the weights in column {table.names[column]!r} are 0, so no edge "
            "would count. Name another column, or leave out --weight."
        )
    return weights
