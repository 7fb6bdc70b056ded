"""Complexes from arrays of row numbers: the fast way in, on which `lift` stands."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import as_features, check_row_order, plain, to_numpy
from topo_sheaf.core.simplices import Integers, Simplices
from topo_sheaf.core.targets import as_targets
from topo_sheaf.lifting.cliques import clique_complex
from topo_sheaf.lifting.closure import closure, distinct
from topo_sheaf.lifting.limits import MAX_CELLS, check_max_rank


def from_edges(
    edges: Any,
    nodes: int | Sequence[Hashable],
    max_rank: int = 1,
    *,
    x: Any = None,
    y: Any = None,
    weight: Any = None,
    max_cells: int = MAX_CELLS,
) -> Complex:
    """Return the clique complex of a list of edges.

    Parameters
    ----------
    edges : array or tensor of integers, shape = (n_edges, 2)
        Pairs of row numbers. Repeated and opposite edges merge, and self-loops drop.
    nodes : int or sequence
        The number of nodes, or their labels in row order.
    max_rank : int
        Cliques of up to `max_rank + 1` nodes are filled.
    x : array or tensor, shape = (n_nodes, channels), optional
        Features in row order. Sparse ones stay sparse.
    y : sequence, array or tensor, shape = (n_nodes,) or (n_nodes, n_targets), optional
        Class labels, amounts or rows of numbers, in row order. None, NaN or -1 in an array of
        integers means no label.
    weight : array or tensor, shape = (n_edges,), optional
        Non-negative weights. Those of repeated edges add, and two directions are averaged.
    max_cells : int
        Refuse a complex that would have more cells, all ranks counted.

    Examples
    --------
    >>> from_edges([(0, 1), (1, 2), (2, 0), (0, 2)], nodes=4, max_rank=2)
    Complex(simplicial, shape=(4, 3, 1))
    """
    check_max_rank(max_rank)
    check_count("max_cells", max_cells, least=0)
    labels = _as_labels(nodes)
    graph, weights = simple_graph(edges, len(labels), weight)
    return with_node_data(
        Complex(clique_complex(graph, max_rank, max_cells), labels, weights), x, y
    )


def from_simplices(
    simplices: Iterable[Collection[int]],
    nodes: int | Sequence[Hashable],
    max_rank: int | None = None,
    *,
    x: Any = None,
    y: Any = None,
    max_cells: int = MAX_CELLS,
) -> Complex:
    """Return the complex of some simplices and all their faces. Nothing else is filled.

    Parameters
    ----------
    simplices : iterable of collections of int, or a two-dimensional array or tensor
        The row numbers of each simplex, in any order. Simplices may repeat.
    max_rank : int, optional
        By default that of the largest simplex. Larger simplices leave their faces.
    nodes, x, y, max_cells
        As in `from_edges`.

    Examples
    --------
    >>> from_simplices([(0, 1, 2), (2, 3), (1, 3)], nodes="abcd").cells(2)
    [('a', 'b', 'c')]
    """
    labels = _as_labels(nodes)
    tables = simplex_tables(simplices, len(labels))
    if max_rank is None:
        max_rank = max((table.shape[1] - 1 for table in tables), default=0)
    check_max_rank(max_rank)
    check_count("max_cells", max_cells, least=0)
    return with_node_data(Complex(closure(len(labels), tables, max_rank, max_cells), labels), x, y)


def with_node_data(cx: Complex, x: Any, y: Any) -> Complex:
    """Give a complex the features and labels that are not None, on the features' device."""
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


def simple_graph(
    edges: Any, n_nodes: int, weight: Any
) -> tuple[Simplices, NDArray[np.float64] | None]:
    """Merge repeated and opposite edges and drop self-loops; return the graph and its weights."""
    edges = as_rows("edges", edges, n_nodes)
    if edges.size and edges.shape[1:] != (2,):
        raise ValueError(
            f"edges must have shape (n_edges, 2), but has shape {edges.shape}. "
            "Transpose an edge_index."
        )
    u, v = edges.reshape(-1, 2).T
    keys = (np.minimum(u, v) * n_nodes + np.maximum(u, v))[u != v]
    if weight is None:
        return Simplices([np.arange(n_nodes, dtype=np.int64), distinct(keys)]), None
    weights = _as_weights(weight, len(u))[u != v]
    keys, merged = np.unique(keys, return_inverse=True)
    directions = np.bincount(2 * merged + (u > v)[u != v], minlength=2 * len(keys)).reshape(-1, 2)
    means = np.bincount(merged, weights, len(keys)) / np.count_nonzero(directions, axis=1)
    return Simplices([np.arange(n_nodes, dtype=np.int64), keys]), means


def simplex_tables(simplices: Iterable[Collection[int]], n_nodes: int) -> list[Integers]:
    """Return simplices as rows of ascending nodes, in one table for each size, smallest first."""
    by_size: dict[int, Any] = defaultdict(list)
    if isinstance(simplices, Tensor | np.ndarray) and simplices.ndim == 2:
        by_size[simplices.shape[1]] = simplices
    else:
        for simplex in simplices:
            if not isinstance(simplex, Collection):
                raise TypeError(f"A simplex is a collection of row numbers, but got {simplex!r}.")
            by_size[len(simplex)].append(tuple(plain(simplex)))
    sizes = [size for size in sorted(by_size) if size and len(by_size[size])]
    tables = [np.sort(as_rows("simplices", by_size[size], n_nodes)) for size in sizes]
    for table in tables:
        if (repeats := (table[:, 1:] == table[:, :-1]).any(axis=1)).any():
            simplex = tuple(table[repeats.argmax()].tolist())
            raise ValueError(f"The simplex {simplex} repeats a node: list each node once.")
    return tables


def _as_labels(nodes: int | Sequence[Hashable]) -> Sequence[Hashable]:
    nodes = plain(nodes)
    if not isinstance(nodes, Iterable):
        check_count("nodes", nodes, least=0)
        return range(nodes)
    labels = tuple(nodes)
    check_labels(labels)
    if len(set(labels)) < len(labels):
        label, count = Counter(labels).most_common(1)[0]
        raise ValueError(f"Node labels must be distinct, but {label!r} occurs {count} times.")
    return labels


def check_labels(labels: Iterable[Hashable]) -> None:
    """Raise if a node label is a tensor."""
    if any(issubclass(kind, Tensor) for kind in set(map(type, labels))):
        raise TypeError(
            "Node labels are tensors, which count as different nodes even when they are equal. "
            "Use plain numbers: call .tolist() on the tensor that they came from."
        )


def as_rows(name: str, values: Any, n_nodes: int) -> Integers:
    """Return `values` as int64, or raise unless each is the row number of a node."""
    rows = to_numpy(values)
    if rows.size and rows.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must hold row numbers as integers, but holds {rows.dtype}. "
            "Labels go in `nodes`."
        )
    if rows.size and not 0 <= rows.min() <= rows.max() < n_nodes:
        raise ValueError(
            f"{name} must hold row numbers from 0 to {n_nodes - 1}, as there are {n_nodes} nodes, "
            f"but holds {rows.min() if rows.min() < 0 else rows.max()}."
        )
    return rows.astype(np.int64, copy=False)


def _as_weights(weight: Any, n_edges: int) -> NDArray[np.float64]:
    try:
        weights = to_numpy(weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"weight must hold one number for each edge ({error}).") from error
    if weights.shape not in ((n_edges,), (n_edges, 1)):
        raise ValueError(
            f"weight must hold one number for each of the {n_edges} edges, but has shape "
            f"{weights.shape}."
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"Edge weights must be finite and not negative, but edge number {bad.argmax()} has "
            f"{weights.flat[bad.argmax()]}. Correct it, or lift without weights."
        )
    return weights.ravel()
