"""The rows that get a prediction, which are those of the table that holds the labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.complex import Complex
from topo_sheaf.data.files.joining.graph_tables import GraphTables
from topo_sheaf.data.files.labels.classes import usual_label_column
from topo_sheaf.data.files.labels.split_columns import read_splits
from topo_sheaf.data.files.labels.targets import Targets, read_targets
from topo_sheaf.data.files.options import Files
from topo_sheaf.data.files.tables import Table, listing

#: If a smaller share of the labelled nodes has an edge, the files do not belong together.
LEAST_LINKED = 0.1


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The targets and the splits that a table gives.

    Attributes
    ----------
    kind : {"nodes", "edges", "graphs"}
    origin : str
        The table, as messages call it.
    targets : Targets or None
        None if the edges themselves are predicted.
    splits : dict
        As `read_splits` returns them.
    """

    kind: str
    origin: str
    targets: Targets | None
    splits: dict[str, NDArray]

    def targets_on(self, kind: str, tables: GraphTables) -> Targets | None:
        """Return the targets that a column of the "nodes" or of the "edges" could be a copy of."""
        if self.targets is None or self.kind != "graphs":
            return self.targets if self.kind == kind else None
        graph = tables.graph_of if kind == "nodes" else tables.graph_of[tables.edges[:, 0]]
        return replace(self.targets, y=self.targets.y[graph])

    def merged_onto(self, cx: Complex, tables: GraphTables) -> Self:
        """Give each edge of `cx` the values of the rows that list it, which must agree."""
        edge = cx.structure.graph.find(np.sort(tables.edges))

        def merged(values: NDArray, what: str) -> NDArray:
            missing = np.nan if values.ndim > 1 else -1
            result = np.full((cx.shape[1], *values.shape[1:]), missing, values.dtype)
            known = ~np.isnan(values) if values.ndim > 1 else values >= 0
            row, *column = np.nonzero((known.T & (edge >= 0)).T)
            result[edge[row], *column] = values[row, *column]
            if (differs := result[edge[row], *column] != values[row, *column]).any():
                first = row[differs.argmax()]
                rows = tables.edge_table.rows[edge == edge[first]]
                raise ValueError(
                    f"{self.origin}: rows {', '.join(map(str, rows[:5]))} list one edge, in either "
                    f"direction, with different {what}. Give each edge one row."
                )
            return result

        splits = {name: merged(parts, f"parts in {name}") for name, parts in self.splits.items()}
        targets = self.targets and replace(self.targets, y=merged(self.targets.y, "labels"))
        if targets:
            tables.summary.n_labelled = int((targets.strata >= 0).sum())
        return replace(self, targets=targets, splits=splits)


def read_labelled_rows(tables: GraphTables, files: Files) -> tuple[GraphTables, LabelledRows]:
    """Read the labels and the splits, and return the tables without those columns."""
    summary = tables.summary
    kind = "edges" if files.task == "link" else _table_with_labels(tables, files)
    field = {"nodes": "nodes", "edges": "edge_table", "graphs": "graphs"}[kind]
    table: Table = getattr(tables, field)
    summary.examples, summary.task = kind, files.task
    targets, strata = None, np.zeros(len(table), np.int64)
    if files.task != "link":
        columns = [c for name in files.label for c in table.require_all(name, "to take as --label")]
        columns = list(dict.fromkeys(columns)) or [usual_label_column(table)]
        if kind == "edges" and {*columns} & {
            *map(table.find, [*files.edge_features, files.weight or ""])
        }:
            raise ValueError("A --label cannot also be the --weight or one of the --edge-features.")
        targets = read_targets(table, columns, files, summary)
        table, strata = table.without(columns), targets.strata
    if kind == "nodes":
        _check_linked(tables, strata)
    features = {*map(table.find, [*files.categorical, *files.edge_features, *files.ignore])}
    splits, taken = read_splits(table, strata, files.split, features, summary)
    table = table.without(taken)
    if kind == "edges":
        summary.unused_edge_columns = [n for n in summary.unused_edge_columns if n in table.names]
    tables = replace(tables, **{field: table})  # type: ignore[arg-type]
    if tables.graphs is not None and tables.graphs.names:
        names = listing(tables.graphs.names)
        summary.notes.append(f"The columns {names} of {tables.graphs.origin} are not used.")
    return tables, LabelledRows(kind, table.origin, targets, splits)


def _table_with_labels(tables: GraphTables, files: Files) -> str:
    """Look among the graphs, the nodes and the edges, in that order."""
    name = files.label[0] if files.label else "label"
    places = {"graphs": tables.graphs, "nodes": tables.nodes, "edges": tables.edge_table}
    if not files.label and tables.nodes.names:
        del places["edges"]  # Drawing programs give every edge a "label".
    for kind, table in places.items():
        if table is not None and table.find(name, f"{name}0") is not None:
            return kind
    return "nodes" if tables.graphs is None else "graphs"


def _check_linked(tables: GraphTables, strata: NDArray[np.int64]) -> None:
    linked, summary = tables.has_edge[strata >= 0], tables.summary
    if linked.mean() < LEAST_LINKED:
        raise ValueError(
            f"Only {linked.sum():,} of the {len(linked):,} labelled nodes of {tables.nodes.origin} "
            f"have an edge. Check that the edges use the ids in its column {summary.id!r}: --id, "
            "--source and --target name other columns."
        )
    if not linked.all():
        summary.notes.append(f"Labelled nodes without an edge: {(~linked).sum():,}.")
