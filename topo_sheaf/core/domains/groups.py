"""Cells that are plain sets of nodes, as in hypergraphs and combinatorial complexes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from topo_sheaf.core.domains.cell_list import CellList, Integers, Mask, ranges
from topo_sheaf.core.domains.cells import Boundary, Cells
from topo_sheaf.core.domains.edge_lists import distinct
from topo_sheaf.core.domains.saved_arrays import SavedArrays, require


class Groups(Cells):
    """Sets of nodes, each with a rank. A cell's faces are the cells one rank down that it contains.

    Sets have no orientation, so all signs are +1.

    Parameters
    ----------
    n_nodes : int
        The number of nodes.
    groups : sequence of CellList
        The cells of the ranks 1, 2, ..., each with one or more nodes in ascending order.
    """

    is_oriented = False

    def __init__(self, n_nodes: int, groups: Sequence[CellList]) -> None:
        self.groups = tuple(groups)
        self.shape = (n_nodes, *(len(cells.sizes) for cells in groups))

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.shape[0], self.groups)

    def cell_list(self, rank: int) -> CellList:
        """Return the ascending nodes of the cells of a rank."""
        if rank == 0:
            return CellList.from_table(np.arange(self.shape[0], dtype=np.int64)[:, None])
        return self.groups[rank - 1] if rank < len(self.shape) else CellList.concatenate([])

    def nodes_of(self, rank: int) -> Iterable[Sequence[int]]:
        """Yield the nodes of each cell of a rank."""
        return self.cell_list(rank).lists()

    def boundary(self, rank: int) -> Boundary:
        """Return the cells of the rank below that each cell contains."""
        if rank == 0:
            return Boundary.unsigned(np.empty(0, np.int64), np.zeros(self.shape[0], np.int64))
        return self.contained(rank - 1, rank)

    def locate(self, nodes: Sequence[int]) -> tuple[int, int] | None:
        """Return the rank and the row of a cell. One node is the node, and not a group of one."""
        if len(nodes) == 1:
            return 0, nodes[0]
        return self._places.get(tuple(sorted(nodes)))

    @cached_property
    def _places(self) -> dict[tuple[int, ...], tuple[int, int]]:
        return {
            tuple(cell): (rank, row)
            for rank in range(1, len(self.shape))
            for row, cell in enumerate(self.nodes_of(rank))
        }

    def skeleton(self, rank: int) -> Self:
        """Return the ranks up to `rank`, which are empty above this domain's own."""
        return type(self)(self.shape[0], [self.cell_list(k) for k in range(1, rank + 1)])

    def induced(self, is_chosen: Mask) -> Self:
        """Return the chosen nodes and the cells all of whose nodes are chosen."""
        new_rows = np.where(is_chosen, is_chosen.cumsum(dtype=np.int64) - 1, -1)
        groups = [cells.renumbered(new_rows) for cells in self.groups]
        return type(self)(int(is_chosen.sum()), groups)

    def take_parts(self, rows: Sequence[Integers], shifts: Integers, counts: Integers) -> Self:
        """Return some of the domains that this one is a union of, side by side."""
        groups = []
        for rank, (cells, starts) in enumerate(zip(self.groups, self._starts, strict=True), 1):
            sizes = cells.sizes[rows[rank]]
            moves = shifts[:, 0].repeat(counts[:, rank]).repeat(sizes)
            groups.append(CellList(cells.corners[ranges(starts[rows[rank]], sizes)] + moves, sizes))
        return type(self)(len(rows[0]), groups)

    @cached_property
    def _starts(self) -> list[Integers]:
        return [cells.starts for cells in self.groups]

    @classmethod
    def disjoint_union(cls, parts: Sequence[Self]) -> Self:
        """Put domains that have equally many ranks side by side."""
        counts = [part.shape[0] for part in parts]
        by_rank = zip(*(part.groups for part in parts), strict=True)
        return cls(sum(counts), [CellList.side_by_side(cells, counts) for cells in by_rank])

    def to_arrays(self) -> dict[str, Integers]:
        """Return "members_1", "sizes_1", "members_2", ..., and an empty array named as the kind."""
        arrays = {self.name: np.empty(0, np.int64)}
        for rank, (members, sizes) in enumerate(self.groups, start=1):
            arrays |= {f"members_{rank}": members.copy(), f"sizes_{rank}": sizes.copy()}
        return arrays

    @classmethod
    def from_arrays(cls, saved: SavedArrays, shape: tuple[int, ...]) -> Self:
        """Rebuild the cells from `to_arrays`, or raise a ValueError if they are not valid."""
        groups = []
        for rank in range(1, len(shape)):
            members = saved.integers(f"members_{rank}", 1, shape[0])
            cells = CellList(members, saved.integers(f"sizes_{rank}", 1, len(members) + 1))
            fit = cells.sizes.sum() == len(members) and cells.sizes.all()
            require(fit, "the sizes of the cells do not fit their members")
            ascending = (np.diff(members) > 0) | (np.diff(cells.owners) > 0)
            require(ascending.all(), "the members of a cell do not ascend")
            groups.append(cells)
        return cls(shape[0], groups)


def merge_groups(listed: CellList, n_nodes: int) -> tuple[CellList, Integers]:
    """Return the distinct sets among some lists of nodes, in the order that they first come in.

    Also return each list's row among them. An empty list is no cell, and gets the row -1.

    >>> cells, rows = merge_groups(CellList(np.array([2, 1, 0, 1, 2, 1]), np.array([2, 1, 3])), 3)
    >>> cells.lists(), rows.tolist()
    ([[1, 2], [0]], [0, 1, 0])
    """
    owners, members = np.divmod(distinct(listed.owners * n_nodes + listed.corners), max(n_nodes, 1))
    cells = CellList(members, np.bincount(owners, minlength=len(listed.sizes)))
    content, bounds = members.tobytes(), [0, *(cells.sizes.cumsum() * members.itemsize).tolist()]
    row_of = {b"": -1}
    keys = (content[start:stop] for start, stop in pairwise(bounds))
    rows = np.fromiter((row_of.setdefault(key, len(row_of) - 1) for key in keys), np.int64)
    is_first = np.diff(np.maximum.accumulate(rows), prepend=-1) > 0
    return cells.where(is_first), rows
