"""The simplices of a complex, as one integer each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


class Boundary(NamedTuple):
    """An incidence matrix by columns: cell `j` has the faces `faces[starts[j] : starts[j + 1]]`."""

    signs: NDArray[np.int8]
    faces: Integers
    starts: Integers


class Simplices:
    """A simplicial complex on the nodes 0, ..., n - 1.

    The simplex (v_0 < ... < v_k) is kept as the key `row of (v_0, ..., v_{k-1}) * n + v_k`, which
    makes this a simplex tree (Boissonnat and Maria, 2014) in flat arrays. Ascending keys list the
    simplices in lexicographic order, as TopoNetX does, and a binary search finds any of them.

    Parameters
    ----------
    keys : sequence of numpy.ndarray
        For each rank, its keys in ascending order. Those of rank 0 are 0, ..., n - 1.

    Examples
    --------
    >>> path = Simplices([np.arange(3), np.array([0 * 3 + 1, 1 * 3 + 2])])
    >>> path.table(1).tolist(), path.find(np.array([[1, 2], [0, 2]])).tolist()
    ([[0, 1], [1, 2]], [1, -1])
    """

    def __init__(self, keys: Sequence[Integers]) -> None:
        self.keys = tuple(keys)
        self.shape = tuple(map(len, keys))
        self._faces: dict[int, Integers] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.keys,)

    def skeleton(self, rank: int) -> "Simplices":
        """Return the ranks up to `rank`, which are empty above this complex's own."""
        padding = [np.empty(0, np.int64)] * (rank + 1 - len(self.keys))
        skeleton = Simplices([*self.keys[: rank + 1], *padding])
        skeleton._faces = {k: faces for k, faces in self._faces.items() if k <= rank}
        return skeleton

    def induced(self, kept: NDArray[np.bool_]) -> "Simplices":
        """Return the simplices whose nodes are all `kept`, renumbered in the same order."""
        new_rows, part = (
            kept.cumsum(dtype=np.int64) - 1,
            Simplices([np.arange(kept.sum(), dtype=np.int64)]),
        )
        for table in map(self.table, range(1, len(self.shape))):
            part = part.extended([new_rows[table[kept[table].all(1)]]])
        return part

    def extended(self, tables: Iterable[NDArray[np.integer]]) -> "Simplices":
        """Add the next rank, from tables of distinct simplices whose faces are all present."""
        keys = np.concatenate([np.empty(0, np.int64), *map(self.encode, tables)])
        keys.sort()
        return Simplices([*self.keys, keys])

    def encode(self, table: NDArray[np.integer]) -> Integers:
        """Return the keys of simplices, given as rows of ascending nodes."""
        return self.find(table[:, :-1]) * self.shape[0] + table[:, -1]

    def find(self, table: NDArray[np.integer]) -> Integers:
        """Return the rows of simplices, given as rows of ascending nodes; -1 for absent ones."""
        rank = table.shape[1] - 1
        if rank == 0:
            return table[:, 0].astype(np.int64)
        if rank >= len(self.shape) or not self.shape[rank]:
            return np.full(len(table), -1, np.int64)
        wanted = self.encode(table)
        rows = self.keys[rank].searchsorted(wanted)
        rows[self.keys[rank].take(rows, mode="clip") != wanted] = -1
        return rows

    def lacks_face(self, table: Integers) -> NDArray[np.bool_]:
        """Tell which simplices, given as rows of ascending nodes, have a face that is absent."""
        faces = (np.delete(table, column, axis=1) for column in range(table.shape[1]))
        return np.any([self.find(face) < 0 for face in faces], axis=0)

    def locate(self, nodes: Sequence[int]) -> tuple[int, int] | None:
        """Return the rank and the row of one simplex, if present.

        This is `find` on Python's integers, several times faster for a single simplex.
        """
        if not 0 < len(nodes) <= len(self.keys):
            return None
        row, *others = sorted(nodes)
        for keys, node in zip(self.keys[1:], others, strict=False):
            key = row * self.shape[0] + node
            row = int(keys.searchsorted(key))
            if row == len(keys) or keys[row] != key:
                return None
        return len(others), row

    def table(self, rank: int) -> Integers:
        """Return the nodes of each simplex of a rank, with shape (n_simplices, rank + 1)."""
        if rank >= len(self.shape) or not self.shape[rank]:
            return np.empty((0, rank + 1), np.int64)
        table = np.empty((self.shape[rank], rank + 1), np.int64)
        keys = self.keys[rank]
        for k in range(rank, 0, -1):
            rows, table[:, k] = np.divmod(keys, self.shape[0])
            keys = self.keys[k - 1][rows]
        table[:, 0] = keys
        return table

    def nodes_of(self, rank: int) -> Iterable[Sequence[int]]:
        """Yield the nodes of each cell of a rank."""
        return zip(*self.table(rank).T.tolist(), strict=True)

    def boundary(self, rank: int) -> Boundary:
        """Return the faces of each cell: leaving out a simplex's node i gives the sign (-1)^i."""
        if not 0 < rank < len(self.shape) or not self.shape[rank]:
            n_cells = self.shape[0] if rank == 0 else 0
            nothing = np.empty(0, np.int64)
            return Boundary(nothing.astype(np.int8), nothing, np.zeros(n_cells + 1, np.int64))
        faces = self._face_table(rank)
        signs = np.array([(-1) ** i for i in range(rank, -1, -1)], np.int8)
        starts = np.arange(0, faces.size + 1, rank + 1, dtype=np.int64)
        return Boundary(np.tile(signs, len(faces)), faces.ravel(), starts)

    def _face_table(self, rank: int) -> Integers:
        """Return the ascending rows of each simplex's faces, with shape (n_simplices, rank + 1)."""
        if rank == 1 and rank not in self._faces:
            self._faces[rank] = self.table(1)
        elif rank not in self._faces:
            # The first face lacks the last node. The others are its own faces, with that node.
            first, last = np.divmod(self.keys[rank], self.shape[0])
            faces = np.empty((len(first), rank + 1), np.int64)
            faces[:, 0] = first
            for i, ridges in enumerate(self._face_table(rank - 1).T, start=1):
                faces[:, i] = self.keys[rank - 1].searchsorted(ridges[first] * self.shape[0] + last)
            self._faces[rank] = faces
        return self._faces[rank]
