"""Simplicial complexes, graphs among them, with one integer for each simplex."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.domains.attributes import LabelledNodes, edge_weights
from topo_sheaf.core.domains.cell_list import CellList, Integers, Mask
from topo_sheaf.core.domains.cells import Boundary, Cell, Cells
from topo_sheaf.core.domains.edge_lists import Direction, Weights, merge_arcs, merge_edges
from topo_sheaf.core.domains.saved_arrays import SavedArrays, require


class Simplices(Cells):
    """A simplicial complex on the nodes 0, ..., n - 1.

    The simplex (v_0 < ... < v_k) is stored as the key `row of (v_0, ..., v_{k-1}) * n + v_k`, which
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

    name, toponetx_class = "simplicial", "SimplicialComplex"
    has_empty_cell = has_signed_adjacency = True

    def __init__(self, keys: Sequence[Integers]) -> None:
        self.keys = tuple(keys)
        self.shape = tuple(map(len, keys))
        self._faces: dict[int, Integers] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.keys,)

    @classmethod
    def of_nodes(cls, n_nodes: int) -> Self:
        """Return the complex of rank 0 that has so many nodes."""
        return cls([np.arange(n_nodes, dtype=np.int64)])

    @classmethod
    def of_edges(cls, edges: Any, n_nodes: int, weight: Any = None) -> tuple[Self, Weights | None]:
        """Return the undirected graph of pairs of rows, without loops, and its edges' weights."""
        keys, weights = merge_edges(edges, n_nodes, weight)
        return cls([np.arange(n_nodes, dtype=np.int64), keys]), weights

    @classmethod
    def of_arcs(
        cls, arcs: Any, n_nodes: int, weight: Any = None, directed: bool | None = None
    ) -> tuple[Self, Weights | None, Direction | None]:
        """Return what `of_edges` does, and each edge's direction if the graph is `directed`.

        With None it is so if some edge runs one way, as PyG and adjacency matrices have it.
        """
        if directed is not None and not directed:
            return *cls.of_edges(arcs, n_nodes, weight), None
        keys, direction = merge_arcs(arcs, n_nodes)
        weights = None if weight is None else merge_edges(arcs, n_nodes, weight)[1]
        graph = cls([np.arange(n_nodes, dtype=np.int64), keys])
        return graph, weights, direction if directed or direction.any() else None

    @property
    def graph(self) -> "Simplices":
        """The nodes and the edges."""
        return self if len(self.shape) == 2 else self.skeleton(1)

    def skeleton(self, rank: int) -> Self:
        """Return the ranks up to `rank`, which are empty above this complex's own."""
        padding = [np.empty(0, np.int64)] * (rank + 1 - len(self.keys))
        skeleton = type(self)([*self.keys[: rank + 1], *padding])
        skeleton._faces = {k: faces for k, faces in self._faces.items() if k <= rank}
        return skeleton

    def induced(self, is_chosen: Mask) -> Self:
        """Return the chosen nodes and the simplices among them, renumbered in the same order."""
        new_rows, part = is_chosen.cumsum(dtype=np.int64) - 1, self.of_nodes(int(is_chosen.sum()))
        for table in map(self.table, range(1, len(self.shape))):
            part = part.extended([new_rows[table[is_chosen[table].all(1)]]])
        return part

    def extended(self, tables: Iterable[NDArray[np.integer]]) -> Self:
        """Add the next rank, from tables of distinct simplices whose faces are all present."""
        keys = np.concatenate([np.empty(0, np.int64), *map(self.encode, tables)])
        keys.sort()
        return type(self)([*self.keys, keys])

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

    def lacks_face(self, table: Integers) -> Mask:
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

    def cell_list(self, rank: int) -> CellList:
        """Return the ascending nodes of the simplices of a rank."""
        return CellList.from_table(self.table(rank))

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

    def take_parts(self, rows: Sequence[Integers], shifts: Integers, counts: Integers) -> Self:
        """Return some of the complexes that this one is a union of, side by side."""
        n_nodes = len(rows[0])
        keys = [np.arange(n_nodes, dtype=np.int64)]
        for rank in range(1, len(rows)):
            first, last = np.divmod(self.keys[rank][rows[rank]], max(self.shape[0], 1))
            moves = shifts[:, rank - 1] * n_nodes + shifts[:, 0]
            keys.append(first * n_nodes + last + moves.repeat(counts[:, rank]))
        return type(self)(keys)

    @classmethod
    def disjoint_union(cls, parts: Sequence[Self]) -> Self:
        """Put complexes that have equally many ranks side by side."""
        counts = np.array([part.shape for part in parts], np.int64)
        offsets = counts.cumsum(axis=0) - counts
        n_nodes = counts[:, 0].sum()
        keys = [np.arange(n_nodes, dtype=np.int64)]
        for rank in range(1, counts.shape[1]):
            owner = np.arange(len(parts), dtype=np.int64).repeat(counts[:, rank])
            first, last = np.divmod(np.concatenate([p.keys[rank] for p in parts]), counts[owner, 0])
            keys.append((first + offsets[owner, rank - 1]) * n_nodes + last + offsets[owner, 0])
        return cls(keys)

    @classmethod
    def on_graph(cls, graph: "Simplices", cells: CellList, max_rank: int) -> Self:
        """Add simplices to a graph. Their nodes must ascend, and their faces be among them."""
        simplices = cls(graph.keys)
        for size in range(3, min(cells.sizes.max(initial=0), max_rank + 1) + 1):
            simplices = simplices.extended([cells.table(size)])
        return simplices.skeleton(max_rank)

    @classmethod
    def supported_by(cls, graph: "Simplices", cells: CellList) -> CellList:
        """Return the simplices that are cliques of a graph, with their nodes ascending."""
        parts = []
        for size in np.flatnonzero(np.bincount(cells.sizes)).tolist():
            table = np.sort(cells.table(size))
            for ends in combinations(range(size), 2):
                table = table[graph.find(table[:, ends]) >= 0]
            parts.append(CellList.from_table(table))
        return CellList.concatenate(parts)

    def to_arrays(self) -> dict[str, Integers]:
        """Return "simplices_1", "simplices_2", ...: the rows of nodes of each rank."""
        return {f"simplices_{rank}": self.table(rank) for rank in range(1, len(self.shape))}

    @classmethod
    def from_arrays(cls, saved: SavedArrays, shape: tuple[int, ...]) -> Self:
        """Rebuild the complex from `to_arrays`, or raise a ValueError if they describe none."""
        simplices = cls.of_nodes(shape[0])
        for rank in range(1, len(shape)):
            table = saved.integers(f"simplices_{rank}", 2, shape[0])
            size = table.shape[1]
            require(size == rank + 1, f"simplices of rank {rank} have {size} nodes")
            require((np.diff(table) > 0).all(), "the nodes of a simplex do not ascend")
            require(not simplices.lacks_face(table).any(), "a simplex lacks a face")
            keys = simplices.encode(table)
            require((np.diff(keys) > 0).all(), "the simplices are out of order")
            simplices = cls([*simplices.keys, keys])
        return simplices

    @classmethod
    def toponetx_rank(cls, source: Any) -> int:
        """Return the highest rank of a `toponetx.SimplicialComplex`."""
        return max(source.dim, 0)

    @classmethod
    def from_toponetx(
        cls, source: Any, max_rank: int, weight: Any
    ) -> tuple[Self, LabelledNodes, Weights | None]:
        """Read a `toponetx.SimplicialComplex`, filling nothing."""

        def simplices(rank: int) -> list[Any]:
            # TopoNetX's public iteration is quadratic, and its `skeleton` sorts Python objects.
            return list(source._simplex_trie.skeleton(rank)) if rank <= source.dim else []

        def table(rank: int, below: Simplices) -> Integers:
            listed = [simplex.elements for simplex in simplices(rank)]
            rows = np.fromiter((nodes.row_of.get(k, -1) for cell in listed for k in cell), np.int64)
            rows = np.sort(rows.reshape(-1, rank + 1))
            if (broken := below.lacks_face(rows)).any():
                raise ValueError(
                    f"The complex holds the simplex {listed[broken.argmax()]} but not all its "
                    "faces, as TopoNetX's remove_nodes can leave it. Build it anew from the "
                    "simplices to keep."
                )
            return rows

        nodes = LabelledNodes({node.elements[0]: node.attributes for node in simplices(0)})
        weights = edge_weights(weight, (edge.attributes for edge in simplices(1)))
        n_nodes = len(nodes.labels)
        cells, weights = cls.of_edges(table(1, cls.of_nodes(n_nodes)), n_nodes, weights)
        for rank in range(2, min(max_rank, source.dim) + 1):
            cells = cells.extended([table(rank, cells)])
        return cells.skeleton(max_rank), nodes, weights

    @staticmethod
    def add_to_toponetx(target: Any, cell: Cell, rank: int, attributes: dict[str, Any]) -> None:
        """Add one simplex to a `toponetx.SimplicialComplex`."""
        target.add_simplex(cell, **attributes)

    @staticmethod
    def toponetx_attributes(source: Any, cells: Sequence[Cell], rank: int) -> list[dict[Any, Any]]:
        """Return TopoNetX's own dict of attributes for each simplex."""
        return [source[cell] for cell in cells]
