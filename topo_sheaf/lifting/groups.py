"""Hypergraphs and combinatorial complexes, from lists of row numbers."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.combinatorial import RankedGroups
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.given_data import with_listed_features, with_node_data
from topo_sheaf.core.domains.groups import merge_groups
from topo_sheaf.core.domains.hyperedges import Hyperedges
from topo_sheaf.core.domains.limits import MAX_CELLS, check_limits
from topo_sheaf.core.node_data import plain, to_numpy
from topo_sheaf.lifting.arrays import as_labels


def from_hyperedges(
    hyperedges: Iterable[Collection[int]] | CellList,
    nodes: int | Sequence[Hashable],
    *,
    x: Any = None,
    y: Any = None,
    edge_x: Any = None,
    weight: Any = None,
) -> Complex:
    """Return a hypergraph, in memory that grows with the total size of its groups.

    Hyperedges keep the order in which they first appear. A group that is listed several times, in
    any order of its nodes, is one hyperedge whose weight is that count. Isolated nodes and groups
    of one node stay, and empty groups drop.

    Parameters
    ----------
    hyperedges : iterable of collections of int, or a two-dimensional array or tensor
        The row numbers of each group's nodes. A node that a group repeats counts once.
    nodes : int or sequence
        The number of nodes, or their labels in row order.
    x, y : array or tensor, optional
        Features and targets of the nodes, as in `from_edges`.
    edge_x : array, tensor or sequence, shape = (n_groups, channels), optional
        Numbers or one text for each listed group. Those of repeated groups are averaged.
    weight : array or tensor, shape = (n_groups,), optional
        A non-negative weight for each listed group. Those of repeated groups add.

    Examples
    --------
    >>> hg = from_hyperedges([[0, 1, 2], [2, 3], [3, 2]], nodes=5)
    >>> hg.cells(1), hg.edge_weight
    ([(0, 1, 2), (2, 3)], tensor([1., 2.]))
    """
    labels = as_labels(nodes)
    listed = _as_cell_list("hyperedges", hyperedges, len(labels))
    cells, weights, rows = Hyperedges.of_lists(listed, len(labels), weight)
    return with_listed_features(with_node_data(Complex(cells, labels, weights), x, y), rows, edge_x)


def from_ranked_cells(
    cells: Mapping[int, Iterable[Collection[int]]],
    nodes: int | Sequence[Hashable],
    *,
    x: Any = None,
    y: Any = None,
    edge_x: Any = None,
    weight: Any = None,
) -> Complex:
    """Return a combinatorial complex: groups of nodes with ranks, and no faces added.

    Parameters
    ----------
    cells : mapping
        For each rank from 1 on, its groups of row numbers. A group may not lie within a group of a
        lower rank. A repeated group is one cell.
    nodes, x, y, edge_x, weight
        As in `from_hyperedges`. The last two belong to the groups of rank 1.

    Examples
    --------
    >>> cc = from_ranked_cells({1: [[0, 1], [2, 3]], 2: [[0, 1, 2]]}, nodes=4)
    >>> cc, cc.incidence_matrix(2).to_dense().T
    (Complex(combinatorial, shape=(4, 2, 1)), tensor([[1., 0.]]))
    """
    if not isinstance(cells, Mapping):
        raise TypeError(
            "cells must map each rank to its groups, as in {1: [[0, 1]], 2: [[0, 1, 2]]}, but got "
            f"a {type(cells).__name__}."
        )
    for rank in cells:
        check_count("A rank of cells", rank, least=1)
    check_limits(max_rank := max(cells, default=1), MAX_CELLS)
    cx = from_hyperedges(cells.get(1, ()), nodes, x=x, y=y, edge_x=edge_x, weight=weight)
    n_nodes, groups = cx.shape[0], [cx.structure.cell_list(1)]
    for rank in range(2, max_rank + 1):
        listed = _as_cell_list("cells", cells.get(rank, ()), n_nodes)
        groups.append(merge_groups(listed, n_nodes)[0])
    structure = RankedGroups(n_nodes, groups)
    structure.check_ranks(cx.nodes)
    return cx.with_cells(structure)


def _as_cell_list(name: str, groups: Any, n_nodes: int) -> CellList:
    if isinstance(groups, CellList):
        return CellList(as_rows(name, groups.corners, n_nodes), np.asarray(groups.sizes, np.int64))
    if isinstance(groups, Tensor | np.ndarray) and groups.ndim == 2:
        return CellList.from_table(as_rows(name, to_numpy(groups), n_nodes))
    lists = list(map(plain, groups))
    for group in lists:
        if isinstance(group, str) or not isinstance(group, Collection):
            raise TypeError(f"Each of {name} is a collection of row numbers, but got {group!r}.")
    members = as_rows(name, list(chain.from_iterable(lists)), n_nodes)
    if members.ndim != 1:
        raise TypeError(f"Each of {name} is a flat collection of row numbers, but got {lists[0]}.")
    return CellList(members, np.fromiter(map(len, lists), np.int64))
