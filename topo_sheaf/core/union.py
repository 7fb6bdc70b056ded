"""Several complexes as one, for batching."""

from collections.abc import Sequence

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_features import EdgeColumns, in_columns
from topo_sheaf.core.node_data import UNLABELLED, sorted_labels


def disjoint_union(complexes: Sequence[Complex]) -> Complex:
    """Put complexes side by side, so that every matrix above B_0 is block diagonal.

    The cells of each rank follow one another in the order of `complexes`, and nodes are labelled
    by their new rows. Classes and categories of edges are matched by name. An unweighted
    edge weighs 1, and an undirected one runs both ways.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> disjoint_union([ts.lift(nx.cycle_graph(3)), ts.lift(nx.path_graph(4))])
    Complex(simplicial, shape=(7, 6, 1))
    """
    kinds = {
        (type(cx.structure), cx.device, cx.class_names is None, _form(cx.x_0), _form(cx.y))
        for cx in complexes
    }
    if len(kinds) != 1:
        raise ValueError(
            "A union needs one or more complexes of one kind, on one device and with the same "
            f"sort of features and labels, but got {list(complexes)}."
        )
    first = complexes[0]
    max_rank = max(cx.max_rank for cx in complexes)
    parts = [cx.structure.skeleton(max_rank) for cx in complexes]
    cells = first.structure.disjoint_union(parts)

    weights = None
    if any(cx.weight_array is not None for cx in complexes):
        each = [
            np.ones(cx.structure.count(1)) if cx.weight_array is None else cx.weight_array
            for cx in complexes
        ]
        weights = np.concatenate(each)
    union = Complex(cells, weights=weights).to(first.device)
    union.part_sizes = tuple(size for cx in complexes for size in cx.part_sizes)
    if first.x_0 is not None:
        union = union.replace(x_0=torch.cat([cx.x_0 for cx in complexes if cx.x_0 is not None]))
    if any(cx.direction is not None for cx in complexes):
        ways = [
            cx.edges.new_zeros(len(cx.edges)) if cx.direction is None else cx.direction
            for cx in complexes
        ]
        union = union.replace(direction=torch.cat(ways))
    union.max_ring = first.max_ring if len({cx.max_ring for cx in complexes}) == 1 else None
    union = union.replace(
        x_1=_edge_features([cx for cx in complexes if cx.structure.count(1)] or [first])
    )
    return union if first.y is None else _with_targets(union, complexes)


def _form(data: torch.Tensor | None) -> object:
    return None if data is None else (data.shape[1:], data.layout)


def _edge_features(complexes: Sequence[Complex]) -> EdgeColumns | None:
    """Join the features of complexes that have edges. Columns from text are matched by name."""
    if not (given := [cx.x_1 for cx in complexes if cx.x_1 is not None]):
        return None
    forms = {_form(cx.x_1) if cx.x_1_names is None else "named" for cx in complexes}
    if len(forms) > 1:
        raise ValueError(f"A union needs the same edge features on all complexes, but got {forms}.")
    if forms != {"named"}:
        return EdgeColumns(torch.cat(given))
    each = [cx.x_1_names or [] for cx in complexes]
    names = sorted({name for own in each for name in own})
    parts = [in_columns(x_1, own, names) for x_1, own in zip(given, each, strict=True)]
    return EdgeColumns(torch.cat(parts), names)


def _with_targets(union: Complex, complexes: Sequence[Complex]) -> Complex:
    targets = [cx.y for cx in complexes if cx.y is not None]
    names = complexes[0].class_names
    if any(cx.class_names != names for cx in complexes):
        each = [cx.class_names or [] for cx in complexes]
        names = sorted_labels(dict.fromkeys(name for own in each for name in own))
        number_of = {name: number for number, name in enumerate(names)}
        targets = [
            y.new_tensor([*map(number_of.get, own), UNLABELLED])[y]
            for y, own in zip(targets, each, strict=True)
        ]
    return union.replace(y=torch.cat(targets), class_names=names)
