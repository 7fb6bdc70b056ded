"""Checking the features, targets and arcs that a user gives, and putting them on a complex."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.edge_features import EdgeColumns, as_edge_columns, mean_by_edge
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.domains.targets import as_targets
from topo_sheaf.core.node_data import (
    as_features,
    check_row_order,
    to_numpy,
)


def with_direction(cx: Complex, arcs: Any) -> Complex:
    """Give a complex the direction of some arcs, which are (source, target) rows on its edges.

    An edge without an arc runs both ways.
    """
    if not cx.max_rank:
        return cx
    graph, _, ways = Simplices.of_arcs(arcs, cx.shape[0], directed=True)
    if ((rows := cx.structure.graph.find(graph.table(1))) < 0).any():
        low, high = graph.table(1)[rows.argmin()]
        raise ValueError(f"An arc joins the rows {low} and {high}, but no edge does.")
    return cx.replace(direction=np.bincount(rows, ways, cx.shape[1]))


def with_edge_data(cx: Complex, edges: Any, edge_x: Any) -> Complex:
    """Give a complex the features of a list of its edges, unless `edge_x` is None or False.

    `edges` holds pairs of rows. The features of repeated and opposite ones are averaged, and those
    of self-loops drop.
    """
    if edge_x is None or edge_x is False or not cx.max_rank:
        return cx
    pairs = np.sort(to_numpy(edges).reshape(-1, 2).astype(np.int64, copy=False))
    return with_listed_features(cx, cx.structure.graph.find(pairs), edge_x)


def with_listed_features(cx: Complex, rows: Integers, edge_x: Any) -> Complex:
    """Give each cell of rank 1 the mean of the features that are listed with its row.

    Those with the row -1 drop. Nothing changes if `edge_x` is None or False.
    """
    if edge_x is None or edge_x is False or not cx.max_rank:
        return cx
    values, names = as_edge_columns(edge_x, len(rows))
    merged = mean_by_edge(
        values, torch.from_numpy(rows % (cx.shape[1] + 1)).to(values.device), cx.shape[1]
    )
    if not merged.detach().sum().isfinite() and len(bad := (~merged.isfinite()).nonzero()):
        row, column = bad[0].tolist()
        raise ValueError(
            f"Feature {column} of the edge {cx.cells(1)[row]} is missing "
            "or infinite. Give it a value, or lift with edge_x=False to leave edge features out."
        )
    return cx.replace(x_1=EdgeColumns(merged, names))


def with_node_data(cx: Complex, x: Any, y: Any) -> Complex:
    """Check a user's features and targets, and give a complex those that are not None.

    The result is on the features' device.
    """
    for argument, value in (("x", x), ("y", y)):
        if isinstance(value, str | Mapping):
            raise TypeError(
                f"{argument} must be an array in row order here, but got a {type(value).__name__}: "
                "only the nodes of networkx and TopoNetX are looked up by attribute or label."
            )
        check_row_order(argument, value, cx._labels)
    if x is not None:
        x = as_features(x, cx.shape[0])
        values = (x.values() if x.is_sparse else x).detach()
        # A finite sum vouches for every term, without a mask as large as the features.
        if not values.sum().isfinite() and len(bad := (~values.isfinite()).nonzero()):
            row, column = (x.indices()[:, bad[0, 0]] if x.is_sparse else bad[0]).tolist()
            raise ValueError(
                f"Feature {column} of node {cx.nodes[row]!r} is missing or infinite. "
                f"Give it a value that {x.dtype} can hold, or leave the feature out."
            )
        cx = cx.to(x.device).replace(x_0=x)
    if y is not None:
        targets, names = as_targets(y, cx.shape[0])
        cx = cx.replace(y=targets, class_names=names)
    return cx
