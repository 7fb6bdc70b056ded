"""Cells of any sizes, listed by their nodes."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def ranges(starts: Integers, counts: Integers) -> Integers:
    """Return the `counts[i]` numbers from `starts[i]` on, for one i after another.

    >>> ranges(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    shifts = starts - (counts.cumsum() - counts)
    return np.arange(counts.sum(), dtype=np.int64) + shifts.repeat(counts)


class CellList(NamedTuple):
    """The nodes of one cell after another, and how many each cell has.

    Examples
    --------
    >>> cells = CellList(np.array([0, 1, 1, 2, 3]), np.array([2, 3]))
    >>> cells.table(3).tolist()
    [[1, 2, 3]]
    """

    corners: Integers
    sizes: Integers

    @classmethod
    def from_table(cls, table: Integers) -> "CellList":
        """List cells that are given as rows of nodes."""
        return cls(table.ravel(), np.full(len(table), table.shape[1], np.int64))

    @classmethod
    def concatenate(cls, parts: Iterable["CellList"]) -> "CellList":
        """Put lists of cells one after another."""
        empty = cls(np.empty(0, np.int64), np.empty(0, np.int64))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    @classmethod
    def side_by_side(cls, parts: Iterable["CellList"], n_nodes: Sequence[int]) -> "CellList":
        """Join the cells of several domains, whose nodes follow one another."""
        offsets = np.cumsum([0, *n_nodes[:-1]], dtype=np.int64)
        moved = zip(parts, offsets, strict=True)
        return cls.concatenate(cls(part.corners + offset, part.sizes) for part, offset in moved)

    @property
    def starts(self) -> Integers:
        """Where each cell begins in `corners`."""
        return self.sizes.cumsum() - self.sizes

    @property
    def owners(self) -> Integers:
        """The cell that each corner belongs to."""
        return np.arange(len(self.sizes), dtype=np.int64).repeat(self.sizes)

    def next_corners(self) -> Integers:
        """Return the corner that follows each one round its cell."""
        following, starts = np.roll(self.corners, -1), self.starts
        following[starts + self.sizes - 1] = self.corners[starts]
        return following

    def lists(self) -> list[list[int]]:
        """Return the nodes of each cell, as Python's lists."""
        corners = self.corners.tolist()
        bounds = [*self.starts.tolist(), len(corners)]
        return [corners[start:stop] for start, stop in pairwise(bounds)]

    def table(self, size: int) -> Integers:
        """Return the cells that have `size` nodes, as rows."""
        return self.where(self.sizes == size).corners.reshape(-1, size)

    def where(self, chosen: Mask) -> "CellList":
        """Return the cells that a mask chooses."""
        return CellList(self.corners[chosen.repeat(self.sizes)], self.sizes[chosen])

    def all(self, at_corners: Mask) -> Mask:
        """Tell for each cell whether a mask holds at all its corners."""
        return np.logical_and.reduceat(at_corners, self.starts)

    def sum(self, at_nodes: Integers) -> Integers:
        """Add up, for each cell, a value at each of its nodes."""
        return np.add.reduceat(at_nodes[self.corners], self.starts)

    def where_all(self, at_corners: Mask) -> "CellList":
        """Return the cells at all of whose corners a mask holds."""
        return self.where(self.all(at_corners))

    def renumbered(self, new_rows: Integers) -> "CellList":
        """Give each node its new row. A cell is left out if one of its nodes has the row -1."""
        corners = new_rows[self.corners]
        return CellList(corners, self.sizes).where_all(corners >= 0)

    def sorted_by(self, at_nodes: Integers) -> "CellList":
        """Sort the cells, stably, by a value at their first node."""
        keys = at_nodes[self.corners[self.starts]]
        corners = self.corners[keys.repeat(self.sizes).argsort(kind="stable")]
        return CellList(corners, self.sizes[keys.argsort(kind="stable")])
