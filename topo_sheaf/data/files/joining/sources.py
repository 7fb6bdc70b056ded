"""The tables in a user's files, and which of their columns hold ids."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from topo_sheaf.data.files.formats import read_source
from topo_sheaf.data.files.formats.graphs import FILE_ID
from topo_sheaf.data.files.formats.groups import groups_in_table
from topo_sheaf.data.files.joining import columns, graph_sets, label_files
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import GraphFile, Groups, Table, listing, numbering, share_in


@dataclass(frozen=True)
class Headings:
    """Likely names of columns: the usual ones, or those that a saved run was trained on.

    Attributes
    ----------
    others : collection of str
        Columns that the node table should have, and that are not its ids.
    id, ends
        The likeliest names of the ids, and of an edge's two ends.
    of_edges : collection of str
        Columns that the edge table may have, and that are not its ends.
    is_set : bool
        Whether the tables hold many graphs, and so have a column "graph".
    """

    others: Collection[str] = ()
    id: str = "id"
    ends: Sequence[str] = ()
    of_edges: Collection[str] = ()
    is_set: bool = False


@dataclass(eq=False)
class Sources:
    """The tables of a graph, as `read_sources` finds them.

    Attributes
    ----------
    edges, nodes : Table or None
    ends, id_column
        Their columns of ids.
    groups : Groups or None
        The simplices, a mesh's faces, or the hyperedges.
    is_directed : bool
        Whether the edges may be arcs.
    notes : list of str
        What the readers left out.
    """

    edges: Table | None = None
    ends: Sequence[int] = (0, 1)
    groups: Groups | None = None
    nodes: Table | None = None
    id_column: int = 0
    is_directed: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def linked(self) -> pa.Array:
        """The ids that the edges and the groups mention, with repeats."""
        ends = [] if self.edges is None else [self.edges.text(end) for end in self.ends]
        return pa.concat_arrays([*ends, *([self.groups.members.text(0)] if self.groups else [])])


def read_sources(files: GraphFiles, headings: Headings) -> Sources:
    """Read each file, and use what the others hold to settle its header and its ids."""
    given_ends = filter(None, (files.source, files.target))
    end_names = [*given_ends, *headings.ends, *chain.from_iterable(columns.END_NAMES)]
    in_both = graph_sets.GRAPH_NAMES if headings.is_set else ()
    end_names += [*headings.of_edges, *in_both]
    sources = _read_cells(files, end_names)
    known = [*headings.others, files.id or headings.id, *columns.ID_NAMES, *in_both]
    table = _read_nodes(files, known)
    if headings.is_set:
        return _sources_of_a_set(sources, table, files, headings)
    labels = None if table is None else label_files.as_labels(table, headings.others)

    if sources.nodes is not None and labels is not None:
        sources.nodes = label_files.attached(labels, sources.nodes, files.first_id)
        table, labels = None, None
    # --id names an attribute of the whole graph, a column of the node table, or both.
    id_name, is_renamed = files.id, False
    if id_name and sources.nodes and (table is None or sources.nodes.find(id_name) is not None):
        _rename_nodes(sources, sources.nodes.require(id_name, "to take as --id"))
        id_name, is_renamed = id_name if table and table.find(id_name) is not None else None, True

    id_column, candidates = None, []
    if table is not None and labels is None:
        table = columns.settle_node_header(table, known, _leading_columns(sources))
        id_column = columns.named_id_column(table, id_name, headings.id)
        if id_column is None:
            candidates = columns.unique_columns(table, headings.others)
    if sources.edges is not None:
        # Which columns are the ends depends on the ids, which in turn may depend on the ends.
        ids = [] if labels is None else [numbering(0, len(labels) + 1)]
        if table is not None and labels is None:
            ids = [table.text(c) for c in (candidates if id_column is None else [id_column])]
        sources.edges = columns.settle_edge_header(sources.edges, files, end_names, ids)
        sources.ends = columns.end_columns(
            sources.edges, files, headings.ends, ids, headings.of_edges
        )

    if labels is not None:
        sources.nodes = label_files.numbered(labels, sources.linked, files.first_id)
    elif table is not None:
        if id_column is None:
            linked = columns.sample(sources.linked)
            id_column = columns.matching_id_column(table, candidates, linked, headings.others)
        if sources.nodes is not None:
            if not is_renamed:
                _follow_node_table(sources, sources.nodes, table.text(id_column))
            if len(own := sources.nodes.without([sources.id_column]).names):
                sources.notes.append(f"--nodes replaces the graph's own attributes {listing(own)}.")
        sources.nodes, sources.id_column = table, id_column
    return sources


def _sources_of_a_set(
    sources: Sources, nodes: Table | None, files: GraphFiles, headings: Headings
) -> Sources:
    """Find the ids by name, since they repeat, and make them distinct with their graphs' ids."""
    if sources.edges is None or sources.nodes is not None:
        raise ValueError(f"{files.edges} holds one graph: give a set's --edges as a table.")
    edges, graphs = graph_sets.split_off_graphs(sources.edges)
    sources.ends = columns.end_columns(edges, files, headings.ends, [], headings.of_edges)
    sources.edges = graph_sets.with_graph_in_ids(edges, sources.ends, graphs)
    if nodes is not None:
        nodes, graphs = graph_sets.split_off_graphs(nodes)
        if (column := columns.named_id_column(nodes, files.id, headings.id)) is None:
            raise ValueError(
                f"{nodes.origin} has no column 'id': name the one that holds the nodes' ids with "
                f"--id. {nodes.describe_header()}"
            )
        sources.nodes, sources.id_column = (
            graph_sets.with_graph_in_ids(nodes, [column], graphs),
            column,
        )
    return sources


def _read_cells(files: GraphFiles, end_names: Collection[str]) -> Sources:
    """Read the edges and the simplices, and the nodes if those come from a whole graph."""
    sources = Sources()
    for role in ("edges", "simplices", "hyperedges"):
        if (source := getattr(files, role)) is None:
            continue
        content = read_source(source, role, files, end_names)
        if isinstance(content, Table):
            content = GraphFile(None, content) if role == "edges" else groups_in_table(content)
        if isinstance(content, Groups):
            content = GraphFile(None, groups=content)
        if (role != "edges" and content.edges is not None) or (content.groups and sources.groups):
            raise ValueError(
                f"{source} cannot be the --{role} here: give a graph as --edges, and one mesh or "
                f"list of groups as --{role}."
            )
        if content.edges is not None:
            sources.edges, sources.is_directed = content.edges, content.is_directed
        sources.nodes = content.nodes if sources.nodes is None else sources.nodes
        sources.groups = content.groups or sources.groups
        sources.notes += content.notes
    return sources


def _read_nodes(files: GraphFiles, known: Collection[str]) -> Table | None:
    if files.nodes is None:
        return None
    content = read_source(files.nodes, "nodes", files, known)
    table = content.nodes if isinstance(content, GraphFile) else content
    if not isinstance(table, Table):
        raise ValueError(f"{files.nodes} has nothing on the nodes: give --nodes a table of them.")
    return table


def _leading_columns(sources: Sources) -> list[pa.Array]:
    """Return the cells that are likely to be ids, before the ends are known."""
    edges, groups = sources.edges, sources.groups
    cells = [] if edges is None else [edges.text(c) for c in range(min(2, len(edges.names)))]
    return cells + ([groups.members.text(0)] if groups else [])


def _follow_node_table(sources: Sources, own: Table, ids: pa.Array) -> None:
    """Call a whole graph's nodes as the node table does, if that is by another attribute.

    For example, igraph writes the ids n0, n1, ... and keeps the real ones in "name".
    """
    shares = {c: share_in(own.text(c), ids) for c in [0, *columns.unique_columns(own)]}
    best = max(shares, key=shares.__getitem__)
    for column, share in shares.items():
        if (
            0 < share == shares[best]
            and own.names[column] != FILE_ID
            and own.text(column) != own.text(best)
        ):
            first, second = own.flag_value(best), own.flag_value(column)
            raise ValueError(
                f"{own.origin}: the node table's ids could be {first} or {second}, since both "
                f"hold them. Choose with --id {first} or --id {second}."
            )
    if best:
        _rename_nodes(sources, best)
        sources.notes.append(f"The nodes of {own.origin} are matched by {own.names[best]!r}.")


def _rename_nodes(sources: Sources, column: int) -> None:
    """Take another column of a whole graph's nodes for their ids, in its edges and faces too."""
    if (nodes := sources.nodes) is None or not column:
        return

    def renamed(table: Table, count: int) -> Table:
        old = [table.text(index) for index in range(count)]
        new = [pc.coalesce(nodes.text(column).take(pc.index_in(o, nodes.text(0))), o) for o in old]
        return replace(table, columns=[*new, *table.columns[count:]])

    if sources.edges is not None:
        sources.edges = renamed(sources.edges, 2)
    elif sources.groups is not None:
        sources.groups = replace(sources.groups, members=renamed(sources.groups.members, 1))
    sources.nodes, sources.id_column = nodes.without([0]), column - 1
