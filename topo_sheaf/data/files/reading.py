"""A data set from a user's files."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from topo_sheaf._checks import check_count
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files.encoding import fit_columns
from topo_sheaf.data.files.graph_tables import GraphTables, read_tables
from topo_sheaf.data.files.labels import label_column, read_labels
from topo_sheaf.data.files.leaks import without_leaks
from topo_sheaf.data.files.options import Files, GraphFiles
from topo_sheaf.data.files.schema import Schema, build_complex
from topo_sheaf.data.files.sources import Headings
from topo_sheaf.data.files.split_columns import read_splits

#: If a smaller share of the labelled nodes has an edge, the files do not belong together.
LEAST_LINKED = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class FileDataset(Dataset):
    """A `Dataset` with the `schema` that made its features, which a saved run keeps."""

    schema: Schema = field(kw_only=True)


def read_dataset(files: GraphFiles, max_rank: int = 1) -> FileDataset:
    """Read a node classification task. Rows follow the node table, and `complex.nodes` are its ids.

    What was read, and what was left out, goes to the logger "topo_sheaf" and into `read`.

    Parameters
    ----------
    files : Files or GraphFiles
        The second has the defaults of `Files`, so its labels are the column "label".
    max_rank : int
        The top rank of the complex. Cliques are filled up to it, unless simplices are listed.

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
    tables = read_tables(
        files, Headings([files.label or "label", *files.split, *files.categorical])
    )
    nodes, summary = tables.nodes, tables.summary
    for name in files.categorical:
        nodes.require(name, "to take as --categorical")
    ignored = {c for name in files.ignore for c in nodes.require_all(name, "to --ignore")}
    if files.label is not None and nodes.find(files.label) in ignored:
        raise ValueError(f"{files.label!r} is both the --label and a column to --ignore: choose.")
    summary.unused_columns |= {nodes.names[column]: "--ignore" for column in sorted(ignored)}
    nodes = nodes.without(ignored)

    column = label_column(nodes, files.label)
    is_categorical = column in map(nodes.find, files.categorical)
    y, classes = read_labels(nodes, column, files.unlabelled, is_categorical, summary)
    _check_linked(tables, y)
    nodes = nodes.without({column})
    splits, taken = read_splits(
        nodes, y, files.split, {*map(nodes.find, files.categorical)}, summary
    )
    nodes = nodes.without(taken)
    nodes = without_leaks(nodes, y, classes, {*map(nodes.find, files.categorical)}, summary)

    columns = fit_columns(nodes, files.categorical, summary)
    structure = files.structure or ("none" if columns else "position")
    if structure == "none" and not columns:
        raise ValueError(f"{nodes.origin} has no features: choose --structure degree or position.")
    cx = build_complex(tables, max_rank, relative_weights=True)
    schema = Schema(
        columns,
        id=tables.id_name,
        label=summary.label,
        weight=summary.weight,
        simplices=tables.simplices is not None,
        ends=summary.ends,
        decimal=files.decimal,
        relative_weights=summary.weight is not None,
    ).with_structure(structure, cx)
    cx = schema.encode(cx, nodes, summary).replace(y=torch.from_numpy(y), class_names=classes)
    dataset = FileDataset(cx, splits, files.metric, files.name, schema=schema, read=summary)
    summary.log()
    return dataset


def _check_linked(tables: GraphTables, y: NDArray[np.int64]) -> None:
    linked, summary = tables.has_edge[y >= 0], tables.summary
    if linked.mean() < LEAST_LINKED:
        raise ValueError(
            f"Only {linked.sum():,} of the {len(linked):,} labelled nodes of {tables.nodes.origin} "
            f"have an edge. Check that the edges use the ids in its column {summary.id!r}: --id, "
            "--source and --target name other columns."
        )
    if not linked.all():
        summary.notes.append(f"Labelled nodes without an edge: {(~linked).sum():,}.")
