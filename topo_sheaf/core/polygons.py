"""Cell complexes: polygons glued along the cycles of a graph."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.simplices import Boundary, Integers, Simplices


class Polygons:
    """A regular cell complex of rank at most 2, with the methods of `Simplices`.

    As in TopoNetX, polygons keep the order they came in, and each is oriented along its cycle.

    Parameters
    ----------
    graph : Simplices
        The nodes and edges, with as many ranks as the complex is to have.
    corners : numpy.ndarray, shape = (sum of sizes,)
        The nodes along each polygon, one polygon after another.
    sizes : numpy.ndarray, shape = (n_polygons,)
        The number of corners of each polygon.
    """

    def __init__(self, graph: Simplices, corners: Integers, sizes: Integers) -> None:
        self.graph, self.corners, self.sizes = graph, corners, sizes
        self.shape = tuple(len(sizes) if k == 2 else n for k, n in enumerate(graph.shape))

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.graph, self.corners, self.sizes)

    def skeleton(self, rank: int) -> "Polygons":
        """Return the ranks up to `rank`, which are empty above this complex's own."""
        kept = slice(None if rank >= 2 else 0)
        return Polygons(self.graph.skeleton(rank), self.corners[kept], self.sizes[kept])

    def induced(self, kept: NDArray[np.bool_]) -> "Polygons":
        """Return the cells whose nodes are all `kept`, renumbered in the same order."""
        whole = np.bincount(self._owners, ~kept[self.corners], len(self.sizes)) == 0
        corners = (kept.cumsum(dtype=np.int64) - 1)[self.corners[whole[self._owners]]]
        return Polygons(self.graph.induced(kept), corners, self.sizes[whole])

    def locate(self, nodes: Sequence[int]) -> tuple[int, int] | None:
        """Return the rank and the row of one cell, if present."""
        if len(nodes) < 3:
            return self.graph.locate(nodes)
        row = self._rows.get(tuple(nodes), self._rows.get(_least_rotation(nodes)))
        return None if row is None else (2, row)

    def nodes_of(self, rank: int) -> Iterable[Sequence[int]]:
        """Yield the nodes of each cell of a rank."""
        if rank != 2:
            return self.graph.nodes_of(rank)
        corners = self.corners.tolist()
        return [corners[start:stop] for start, stop in pairwise(self._starts.tolist())]

    def boundary(self, rank: int) -> Boundary:
        """Return the faces of each cell: a side has the sign +1 if the cycle ascends along it."""
        return self._sides if rank == 2 else self.graph.boundary(rank)

    def first_irregular(self) -> int | None:
        """Return the row of the first polygon that is no simple cycle of the graph, if any."""
        owners = self._owners
        visits = np.sort(owners * self.shape[0] + self.corners)
        irregular = self.sizes < 3
        irregular[visits[1:][visits[1:] == visits[:-1]] // self.shape[0]] = True
        if not irregular.any():
            irregular[owners[self._sides.faces < 0]] = True
        return int(irregular.argmax()) if irregular.any() else None

    @property
    def _starts(self) -> Integers:
        return np.concatenate([[0], self.sizes.cumsum()])

    @property
    def _owners(self) -> Integers:
        return np.arange(len(self.sizes), dtype=np.int64).repeat(self.sizes)

    @cached_property
    def _sides(self) -> Boundary:
        starts = self._starts
        following = np.roll(self.corners, -1)
        following[starts[1:] - 1] = self.corners[starts[:-1]]
        edges = self.graph.find(np.sort(np.column_stack([self.corners, following])))
        signs = np.where(self.corners < following, 1, -1).astype(np.int8)
        order = np.lexsort((edges, self._owners))
        return Boundary(signs[order], edges[order], starts)

    @cached_property
    def _rows(self) -> dict[tuple[int, ...], int]:
        """Map cycles to rows. Two polygons on one cycle are each found as they were written."""
        cycles = list(enumerate(self.nodes_of(2)))[::-1]
        rotated = {_least_rotation(cycle): row for row, cycle in cycles}
        return rotated | {tuple(cycle): row for row, cycle in cycles}


def _least_rotation(cycle: Sequence[int]) -> tuple[int, ...]:
    """Return the one spelling that all rotations and reflections of a cycle share."""
    start = cycle.index(min(cycle))
    others = [*cycle[start + 1 :], *cycle[:start]]
    return (cycle[start], *min(others, others[::-1]))
