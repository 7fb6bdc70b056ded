"""Complexes from arrays of row numbers: the fast way in, on which `lift` stands."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.attributes import check_labels
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.given_data import with_edge_data, with_node_data
from topo_sheaf.core.domains.limits import MAX_CELLS, check_limits
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.node_data import plain
from topo_sheaf.lifting.cliques import clique_complex
from topo_sheaf.lifting.closure import closure


def from_edges(
    edges: Any,
    nodes: int | Sequence[Hashable],
    max_rank: int = 1,
    *,
    x: Any = None,
    y: Any = None,
    edge_x: Any = None,
    weight: Any = None,
    directed: bool | None = False,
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
    edge_x : array, tensor or sequence, shape = (n_edges, channels), optional
        Features for each of `edges`: numbers, or one text, which becomes a column for each value.
        Those of repeated and opposite edges are averaged.
    weight : array or tensor, shape = (n_edges,), optional
        Non-negative weights. Those of repeated edges add, and two directions are averaged.
    directed : bool or None
        Read each pair as an arc from its first node to its second, and keep that as `direction`.
        With None, do so only if some edge is not listed both ways.
    max_cells : int
        Refuse a complex that would have more cells, all ranks counted.

    Examples
    --------
    >>> from_edges([(0, 1), (1, 2), (2, 0), (0, 2)], nodes=4, max_rank=2)
    Complex(simplicial, shape=(4, 3, 1))
    """
    check_limits(max_rank, max_cells)
    labels = as_labels(nodes)
    graph, weights, direction = Simplices.of_arcs(edges, len(labels), weight, directed)
    cx = Complex(clique_complex(graph, max_rank, max_cells), labels, weights, direction)
    return with_edge_data(with_node_data(cx, x, y), edges, edge_x)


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
    labels = as_labels(nodes)
    tables = simplex_tables(simplices, len(labels))
    if max_rank is None:
        max_rank = max((table.shape[1] - 1 for table in tables), default=0)
    check_limits(max_rank, max_cells)
    return with_node_data(Complex(closure(len(labels), tables, max_rank, max_cells), labels), x, y)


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


def as_labels(nodes: int | Sequence[Hashable]) -> Sequence[Hashable]:
    """Return the distinct labels of the nodes, given those or only their number."""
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
