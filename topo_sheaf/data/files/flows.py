"""Flows from a user's table: paths, values on edges, or the known part of one flow."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files.column_values import distinct, numbers
from topo_sheaf.data.files.complexes import build_complex
from topo_sheaf.data.files.formats import read_source
from topo_sheaf.data.files.joining.columns import END_NAMES
from topo_sheaf.data.files.joining.graph_tables import read_tables
from topo_sheaf.data.files.joining.ids import find_ids
from topo_sheaf.data.files.joining.sources import Headings
from topo_sheaf.data.files.labels.split_columns import complete_split, read_splits
from topo_sheaf.data.files.labels.targets import read_targets
from topo_sheaf.data.files.options import Files, GraphFiles
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table
from topo_sheaf.data.flows import FlowDataset, PartialFlowDataset
from topo_sheaf.lifting.flows import Rows, add_up, find_steps
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.flows import Flows
from topo_sheaf.tasks.examples.partial_flows import PartialFlow
from topo_sheaf.tasks.splits import PARTS
from topo_sheaf.tasks.task import Blueprint


@dataclass(frozen=True, eq=False)
class FlowTable:
    """What the files hold.

    Attributes
    ----------
    flows : torch.Tensor
        Sparse ``(n_flows, n_edges)``, or for one partly known flow ``(n_edges,)`` with NaN gaps.
    ids : list of str, or None for a partly known flow
    others : Table
        The columns that do not describe the flows, such as labels.
    flow_of_row : numpy.ndarray
        The number of the flow that each row of the table belongs to.
    """

    complex: Complex
    flows: Tensor
    ids: list[str] | None
    others: Table
    flow_of_row: Rows
    summary: Summary


def read_flow_dataset(files: Files, max_rank: int) -> Dataset:
    """Read flows and their labels, or one flow that is to be filled in."""
    for flag in ("edge_features", "categorical", "structure"):
        if getattr(files, flag):
            raise ValueError(f"Flows are the only features: leave out --{flag.replace('_', '-')}.")
    read = read_flows(files, max_rank)
    summary = read.summary
    common: dict[str, Any] = {"metric": files.metric, "name": files.name, "read": summary}
    try:
        if read.ids is None:
            dataset, sources = _partial_flow(read, files, common), ["random draws"]
        else:
            dataset, sources = _labelled_flows(read, files, common)
    except ValueError as error:
        origin = read.others.origin
        raise ValueError(error if str(error).startswith(origin) else f"{origin}: {error}") from None
    for index, split in enumerate(dataset.splits):
        sizes = {part: len(getattr(split, part)) for part in PARTS}
        summary.splits.append({"from": sources[index % len(sources)]} | sizes)
    summary.log()
    return dataset


def read_flow_examples(files: GraphFiles, max_rank: int, run: Blueprint) -> Examples:
    """Read the flows that a saved run is to predict for."""
    if files.flows is None:
        raise ValueError("The run predicts from flows: give them with --flows.")
    if run.examples.model_task != "flow":
        raise ValueError(f"The run predicts for each {run.kind}: leave out --flows.")
    if run.examples is Flows:
        raise ValueError("The run takes flows on a disjoint union: give it a FlowDataset of those.")
    read = read_flows(files, max_rank)
    if (read.ids is None) != (is_partial := run.examples is PartialFlow):
        raise ValueError(
            f"{read.others.origin} must have the form of the table that the run was trained on, "
            f"{'without' if is_partial else 'with'} a column 'flow' or 'path'."
        )
    read.summary.log()
    given: dict[str, Any] = {"flows": read.flows} | ({} if is_partial else {"ids": read.ids})
    return run.examples.rebuild(read.complex, run.settings, **given)


def read_flows(files: GraphFiles, max_rank: int) -> FlowTable:
    """Read the graph and the flows on it."""
    graph = read_tables(files, Headings())
    cx, summary = build_complex(graph, max_rank, relative_weights=False), graph.summary
    known = ["flow", "path", "value", "label", *chain.from_iterable(END_NAMES)]
    table = read_source(files.flows, "flows", files, known)
    if not isinstance(table, Table) or not len(table):
        raise ValueError(f"{files.flows} is no table, or has no rows: give --flows a table.")
    table = replace(table, decimal=files.decimal)
    summary.files["flows"] = table.origin
    summary.n_nodes, summary.n_edges, *summary.n_higher_cells = cx.shape
    summary.unused_columns |= dict.fromkeys(graph.nodes.names, "flows have no node features")

    id_column, path = table.find("flow"), table.find("path")
    if path is not None:
        used, (rows, edges, amounts) = [path], _path_steps(table, path, cx, graph.ids)
    else:
        used = _value_columns(table)
        rows, edges, amounts = _edge_values(table, used, cx, graph.ids)
    summary.features = [table.names[used[-1]]]
    others = table.without({*used, id_column} - {None})  # type: ignore[arg-type]
    if path is None and id_column is None:
        flow = np.bincount(edges, amounts, len(cx.edges))
        flow[np.bincount(edges, minlength=len(flow)) == 0] = np.nan
        return FlowTable(cx, torch.from_numpy(flow), None, others, np.zeros_like(rows), summary)

    if np.isnan(amounts).any():
        problem = "the value is missing. Give it, or delete the row if nothing flows there."
        raise table.error(int(rows[np.isnan(amounts).argmax()]), used[-1], problem)
    ids, flow_of_row = _flow_ids(table, id_column, one_row_each=path is not None)
    flows = add_up(flow_of_row[rows], edges, amounts, (len(ids), len(cx.edges)))
    return FlowTable(cx, flows, ids, others, flow_of_row, summary)


def _value_columns(table: Table) -> list[int]:
    for names in END_NAMES:
        columns = [table.find(name) for name in (*names, "value")]
        if None not in columns:
            return columns  # type: ignore[return-value]
    raise ValueError(
        f"{table.origin} needs a column 'path', or the columns 'source', 'target' and 'value'. "
        f"{table.describe_header()}"
    )


def _path_steps(
    table: Table, column: int, cx: Complex, ids: pa.Array
) -> tuple[Rows, Rows, NDArray]:
    """Return the table row, the edge and the sign of each step of each path."""
    text = table.text(column)
    if (blank := pc.index(text, "").as_py()) >= 0:
        raise table.error(blank, column, "the path is empty. List its nodes, or delete the row.")
    paths = pc.utf8_split_whitespace(text)
    rows = pc.list_parent_indices(paths).to_numpy().astype(np.int64)
    nodes = _node_rows(table, column, rows, paths.flatten(), ids)
    moves = (rows[1:] == rows[:-1]) & (nodes[1:] != nodes[:-1])
    steps, rows = np.column_stack([nodes[:-1], nodes[1:]])[moves], rows[1:][moves]
    return rows, *_edges_of(table, column, rows, steps, cx)


def _edge_values(
    table: Table, columns: list[int], cx: Complex, ids: pa.Array
) -> tuple[Rows, Rows, NDArray[np.float64]]:
    """Return the table rows, their edges, and their values along the edges' orientations."""
    rows = np.arange(len(table), dtype=np.int64)
    ends = [_node_rows(table, end, rows, table.text(end), ids) for end in columns[:2]]
    edges, signs = _edges_of(table, columns[1], rows, np.column_stack(ends), cx)
    return rows, edges, signs * numbers(table, columns[2])


def _node_rows(table: Table, column: int, rows: Rows, names: pa.Array, ids: pa.Array) -> Rows:
    nodes = find_ids(names, ids)
    if (nodes < 0).any():
        problem = f"the node {names[nodes.argmin()].as_py()!r} is not in the graph. Correct it."
        raise table.error(int(rows[nodes.argmin()]), column, problem)
    return nodes


def _edges_of(table: Table, column: int, rows: Rows, steps: Rows, cx: Complex) -> tuple[Rows, Rows]:
    edges, signs = find_steps(cx, steps)
    if (edges < 0).any():
        tail, head = (cx.nodes[node] for node in steps[edges.argmin()])
        problem = f"no edge joins {tail!r} and {head!r}. Correct that, or add the edge to --edges."
        raise table.error(int(rows[edges.argmin()]), column, problem)
    return edges, signs


def _flow_ids(table: Table, column: int | None, one_row_each: bool) -> tuple[list[str], Rows]:
    """Return the ids in order of appearance, and each row's. Without any, rows count from 1."""
    if column is None:
        return [str(row + 1) for row in range(len(table))], np.arange(len(table), dtype=np.int64)
    ids, codes = distinct(table.text(column))
    if "" in ids:
        raise table.error(int((codes == ids.index("")).argmax()), column, "the id is empty.")
    if one_row_each and len(ids) < len(table):
        row = int((codes != np.arange(len(table))).argmax())
        raise table.error(row, column, f"the id {ids[codes[row]]!r} repeats: give each path one.")
    return ids, codes.astype(np.int64)


def _partial_flow(read: FlowTable, files: Files, common: dict[str, Any]) -> Dataset:
    if files.label or files.split or files.task not in (None, "regress"):
        raise ValueError(
            "it has no column 'flow', so it is one flow to fill in: leave out --label, --split and "
            "--task, or add that column to predict something of each whole flow."
        )
    summary = read.summary
    summary.task, summary.examples, summary.label = "regress", "edges", summary.features
    summary.n_labelled = int((~read.flows.isnan()).sum())
    summary.unused_columns |= dict.fromkeys(read.others.names, "no part of the flow")
    return PartialFlowDataset(read.complex, flows=read.flows, names=summary.label, **common)


def _labelled_flows(
    read: FlowTable, files: Files, common: dict[str, Any]
) -> tuple[Dataset, list[str]]:
    if files.task == "link":
        raise ValueError("links are predicted without flows: leave out --flows, or --task link.")
    summary, firsts = read.summary, np.unique(read.flow_of_row, return_index=True)[1]
    table = read.others.keep(np.isin(np.arange(len(read.others)), firsts))
    labels = [table.require(name, "to take as --label") for name in files.label or ["label"]]
    targets = read_targets(table, labels, files, summary)
    parts, split_columns = read_splits(table, targets.strata, files.split, labels, summary)
    for column in (*labels, *split_columns):
        codes = distinct(read.others.text(column))[1]
        if (differs := codes != codes[firsts][read.flow_of_row]).any():
            first = read.others.rows[firsts[read.flow_of_row[differs.argmax()]]]
            problem = f"it differs from row {first} of the same flow. Give all its rows one value."
            raise read.others.error(int(differs.argmax()), column, problem)
    unused = table.without({*labels, *split_columns}).names
    summary.examples = "flows"
    summary.unused_columns |= dict.fromkeys(unused, "no part of the flows")
    if (n_empty := len(table) - len(_non_zero(read.flows))) > 0:
        summary.notes.append(f"Flows that cancel out, or never leave their node: {n_empty:,}.")
    splits = [
        complete_split(f"{table.origin}, {source}", each, targets.strata, summary)
        for source, each in parts.items()
    ]
    dataset = FlowDataset(
        read.complex, splits, flows=read.flows, ids=read.ids, labels=torch.from_numpy(targets.y),
        names=targets.names, target=targets.task, **common,
    )  # fmt: skip
    return dataset, list(parts) or ["random draws"]


def _non_zero(flows: Tensor) -> Tensor:
    return flows.indices()[0, flows.values() != 0].unique()
