"""A data set from a user's files. The table that holds the labels decides what is predicted."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files.complexes import build_complex
from topo_sheaf.data.files.features.encoding import fit_columns
from topo_sheaf.data.files.features.leaks import without_leaks
from topo_sheaf.data.files.features.schema import Schema
from topo_sheaf.data.files.flows import read_flow_dataset
from topo_sheaf.data.files.joining.graph_tables import GraphTables, read_tables
from topo_sheaf.data.files.joining.sources import Headings
from topo_sheaf.data.files.labels.rows import LabelledRows, read_labelled_rows
from topo_sheaf.data.files.labels.split_columns import complete_split
from topo_sheaf.data.files.options import Files, GraphFiles
from topo_sheaf.data.files.tables import Table
from topo_sheaf.data.graph_set import GraphSet
from topo_sheaf.data.links import LinkDataset


def read_dataset(files: GraphFiles, max_rank: int = 1, follows_arcs: bool = False) -> Dataset:
    """Read a task. Rows follow the node table, and `complex.nodes` are its ids.

    What was read, and what was left out, goes to the logger "topo_sheaf" and into `read`.

    Parameters
    ----------
    files : Files or GraphFiles
        The second has the defaults of `Files`, so its labels are the column "label".
    max_rank : int
        The top rank of the complex. Cliques are filled up to it, unless simplices are listed.
    follows_arcs : bool
        Whether the model uses direction. Nodes without features then get their in- and out-degrees.

    Raises
    ------
    ValueError
        Naming the file, row and column of a fault, or the flag that settles an ambiguity.
    """
    check_count("max_rank", max_rank)
    if not isinstance(files, GraphFiles):
        raise TypeError(f"Expected Files(edges, nodes), but got {type(files).__name__}.")
    if not isinstance(files, Files):
        files = Files(**vars(files))
    if files.flows is not None:
        return read_flow_dataset(files, max_rank)
    labels = files.label or ("label",)
    headings = Headings(
        others=[*labels, *files.split, *files.categorical],
        of_edges=[*labels, *files.split, *files.edge_features],
        is_set=files.graphs is not None,
    )
    tables, rows = read_labelled_rows(_without_ignored(read_tables(files, headings), files), files)
    schema, structure = _fit_schema(tables, rows, files, follows_arcs)
    cx = build_complex(tables, max_rank, schema.relative_weights, schema.directed)
    # A link task computes structural features anew for each split, without its held-out edges.
    schema = schema.with_structure("none" if rows.targets is None else structure, cx)
    dataset = _dataset(schema.encode(cx, tables), tables, rows, files, schema, structure)

    tables.summary.structure = structure
    tables.summary.set_splits(dataset.splits, list(rows.splits) or ["random draws"])
    tables.summary.log()
    return dataset


def _without_ignored(tables: GraphTables, files: Files) -> GraphTables:
    """Drop the columns to --ignore, and check that those that other flags name exist."""
    if both := {*files.ignore} & {*files.label, *files.edge_features}:
        raise ValueError(f"{both.pop()!r} is a column to --ignore, and also one to use: choose.")
    nodes, others = tables.nodes, (tables.edge_table, tables.graphs)

    def is_elsewhere(name: str) -> bool:
        return nodes.find(name) is None and any(t and t.find(name) is not None for t in others)

    for name in files.categorical:
        if not is_elsewhere(name):
            nodes.require(name, "to take as --categorical")
    names = [name for name in files.ignore if not is_elsewhere(name)]
    ignored = sorted(
        {column for name in names for column in nodes.require_all(name, "to --ignore")}
    )
    tables.summary.unused_columns |= {nodes.names[column]: "--ignore" for column in ignored}
    return replace(tables, nodes=nodes.without(ignored))


def _fit_schema(
    tables: GraphTables, rows: LabelledRows, files: Files, follows_arcs: bool
) -> tuple[Schema, str]:
    """Choose how the columns become features, and which features to make from the edges."""
    summary, edges = tables.summary, tables.edge_table

    def fit(table: Table, kind: str) -> list[Any]:
        features = {*map(table.find, files.categorical)}
        table = without_leaks(table, rows.targets_on(kind, tables), features, summary)
        return fit_columns(table, files.categorical, summary)

    named = {
        c for name in files.edge_features for c in edges.require_all(name, "for --edge-features")
    }
    columns = fit(tables.nodes, "nodes")
    edge_columns = fit(edges.without({*range(len(edges.names))} - named), "edges") if named else []
    if named and not edge_columns:
        reasons = {summary.unused_columns[edges.names[column]] for column in named}
        raise ValueError(f"{edges.origin}: no --edge-features can be used ({'; '.join(reasons)}).")
    is_set = files.graphs is not None
    usual = "degree" if is_set else "position"
    if follows_arcs and tables.arcs is not None and rows.targets is not None:
        usual = "direction"
    structure = files.structure or ("none" if columns else usual)
    if rows.kind == "graphs" and not (columns or files.structure):
        structure = "none"
        summary.notes.append("The nodes have no features, so the task makes some from the edges.")
    elif structure == "position" and is_set:
        raise ValueError("Positions hold in one graph only: for a set, choose --structure degree.")
    elif structure == "none" and not columns:
        raise ValueError(f"{tables.nodes.origin} has no features: leave out --structure none.")
    schema = Schema(
        columns,
        id=tables.id_name,
        label=summary.label[0] if rows.kind == "nodes" else None,
        weight=summary.weight,
        simplices=tables.groups is not None and not tables.is_hypergraph,
        hyperedges=tables.is_hypergraph,
        directed=tables.arcs is not None,
        ends=summary.ends,
        decimal=files.decimal,
        relative_weights=summary.weight is not None,
        edge_columns=edge_columns,
        is_set=is_set,
        per_graph=rows.kind == "graphs",
    )
    return schema, structure


def _dataset(
    cx: Complex,
    tables: GraphTables,
    rows: LabelledRows,
    files: Files,
    schema: Schema,
    structure: str,
) -> Dataset:
    summary = tables.summary
    if rows.kind == "edges":
        rows = rows.merged_onto(cx, tables)
    strata = np.zeros(cx.shape[1], np.int64) if rows.targets is None else rows.targets.strata
    splits = [
        complete_split(f"{rows.origin}, {source}", parts, strata, summary)
        for source, parts in rows.splits.items()
    ]
    common: dict[str, Any] = {"splits": splits, "metric": files.metric, "name": files.name}
    common |= {"read": summary, "schema": schema}
    if rows.targets is None:
        return LinkDataset(cx, structure=structure, **common)

    y, names = torch.from_numpy(rows.targets.y), rows.targets.names
    common |= {"labels": y, "names": names, "target": rows.targets.task}
    if rows.kind == "nodes":
        cx = cx.replace(y=y, class_names=names if y.ndim == 1 else None)
    try:
        if rows.kind == "graphs":
            return GraphSet(cx, **common)
        return Dataset(cx, rank=int(rows.kind == "edges"), **common)
    except ValueError as error:
        raise ValueError(f"{rows.origin}, column {summary.label[0]!r}: {error}") from None
