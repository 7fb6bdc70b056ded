"""The cells that a lifted graph stores, and the complex that they give on its present edges.

PyG's transforms and samplers drop and renumber nodes and edges, and know nothing of cells. So a
lifted graph also stores how it was lifted, and gives each node an id that PyG carries along. Its
complex is the stored one only while the nodes and edges are those that were lifted.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.core.polygons import Polygons
from topo_sheaf.core.simplices import Integers, Simplices
from topo_sheaf.lifting.arrays import as_rows, simple_graph
from topo_sheaf.lifting.cliques import clique_complex
from topo_sheaf.lifting.closure import closure
from topo_sheaf.lifting.pyg_graphs import face_tables, on_graph
from topo_sheaf.lifting.rings import ring_complex


class Source(IntEnum):
    """Where the cells above the edges came from. The first two follow from the edges alone."""

    CLIQUES, RINGS, MESH, SIMPLICES, POLYGONS = range(5)


class Recipe(NamedTuple):
    """How a graph was lifted."""

    source: int
    max_rank: int
    max_ring: int = 0
    max_cells: int = 0


class CellList(NamedTuple):
    """Cells of any sizes: the nodes of one after another, and how many each has."""

    corners: Integers
    sizes: Integers

    @classmethod
    def of(cls, cells: Simplices | Polygons, first_rank: int) -> "CellList":
        """List the cells of a complex, from `first_rank` up."""
        graph = cells.graph if isinstance(cells, Polygons) else cells
        tables = map(graph.table, range(first_rank, len(cells.shape)))
        parts = [
            cls(table.ravel(), np.full(len(table), table.shape[1], np.int64)) for table in tables
        ]
        if isinstance(cells, Polygons):
            parts.append(cls(cells.corners, cells.sizes))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: list["CellList"]) -> "CellList":
        """Put lists of cells one after another."""
        empty = cls(np.empty(0, np.int64), np.empty(0, np.int64))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    @property
    def starts(self) -> Integers:
        """Where each cell begins in `corners`."""
        return self.sizes.cumsum() - self.sizes

    def table(self, size: int) -> Integers:
        """Return the cells that have `size` nodes, as rows."""
        return self.where(self.sizes == size).corners.reshape(-1, size)

    def where(self, chosen: NDArray[np.bool_]) -> "CellList":
        """Return the cells that a mask chooses."""
        return CellList(self.corners[chosen.repeat(self.sizes)], self.sizes[chosen])

    def where_all(self, at_corners: NDArray[np.bool_]) -> "CellList":
        """Return the cells at all of whose corners a mask holds."""
        return self.where(np.logical_and.reduceat(at_corners, self.starts))

    def sorted_by(self, at_nodes: Integers) -> "CellList":
        """Sort the cells, stably, by a value at their first node."""
        keys = at_nodes[self.corners[self.starts]]
        corners = self.corners[keys.repeat(self.sizes).argsort(kind="stable")]
        return CellList(corners, self.sizes[keys.argsort(kind="stable")])


def store(cx: Complex, recipe: Recipe) -> dict[str, Any]:
    """Return the tensors that `StoredCells` reads. PyG joins them for a batch, and splits them."""
    cells = CellList.of(cx.structure, 1)
    numbers = [min(number, 2**62) for number in (cx.shape[0], len(cells.corners), *recipe)]
    arrays = {**cells._asdict(), "summary": np.array([numbers], np.int64)}
    return {name: torch.from_numpy(array).to(cx.device) for name, array in arrays.items()}


class StoredCells:
    """The stored cells of a graph or a batch, and what has become of its nodes since.

    Parameters
    ----------
    stored : mapping
        What `store` returned, or several of those as PyG joined them.
    ids : numpy.ndarray
        The id of each present node. A graph of n nodes takes up n + 1 ids: its first stands for
        nodes that were added later, to which PyG gives zeros, and the others for its own.
    n_nodes : int
        The number of nodes at present.
    """

    def __init__(self, stored: Mapping[str, Any], ids: Integers, n_nodes: int) -> None:
        summary = to_numpy(stored["summary"])
        counts, n_corners, self.recipes = summary[:, 0], summary[:, 1], summary[:, 2:]
        corners = to_numpy(stored["corners"]) + (counts.cumsum() - counts).repeat(n_corners)
        self.cells = CellList(corners, to_numpy(stored["sizes"]))
        graphs = np.arange(len(counts), dtype=np.int64).repeat(counts)
        self._lifted_ids = np.arange(len(graphs), dtype=np.int64) + graphs + 1
        self._ids, self.n_nodes = ids, n_nodes
        self.has_same_nodes = n_nodes == len(ids) and np.array_equal(ids, self._lifted_ids)
        #: The number of the graph that each present node is in.
        self.graph_of = graphs if self.has_same_nodes else self._find_graphs(counts)

    def complex(self, edges: Any, weight: Any, faces: Integers | None) -> Complex:
        """Return the complex on the present edges, with their weights and a mesh's `faces`."""
        sources, ranks = self.recipes[:, 0], self.recipes[:, 1]
        has_polygons = (sources == Source.RINGS) | (sources == Source.POLYGONS)
        if has_polygons.any() and (ranks[~has_polygons] > 2).any():
            raise ValueError("Cell complexes cannot share a batch with simplices above rank 2.")
        if not ranks.all():  # As self-loops, the edges of complexes of rank 0 drop out.
            edges = as_rows("edges", edges, self.n_nodes)
            edges = np.where(ranks[self.graph_of[edges[:, :1]]] > 0, edges, 0)
        graph, weights = simple_graph(edges, self.n_nodes, weight)
        has_same_edges = np.array_equal(graph.table(1), self.cells.table(2))
        if self.has_same_nodes and has_same_edges and faces is None:
            higher = self.cells.where(self.cells.sizes > 2)
        else:
            higher = self._lift_again(graph, faces)
        max_rank = int(ranks.max())
        cells: Simplices | Polygons
        if has_polygons.any():
            cells = Polygons(graph.skeleton(max_rank), *higher)
        else:
            for size in range(3, higher.sizes.max(initial=0) + 1):
                graph = graph.extended([higher.table(size)])
            cells = graph.skeleton(max_rank)
        cx = Complex(cells, weights=weights)
        cx.part_sizes = tuple(np.bincount(self.graph_of, minlength=len(ranks)).tolist())
        return cx

    def _find_graphs(self, counts: Integers) -> Integers:
        if len(counts) == 1:
            return np.zeros(self.n_nodes, np.int64)
        graph_of = (counts + 1).cumsum().searchsorted(self._ids, side="right")
        if len(graph_of) != self.n_nodes or (np.diff(graph_of) < 0).any():
            raise ValueError(
                "The nodes of this batch no longer follow one another graph by graph, as they did "
                "when it was made. Change each graph first, and batch them afterwards."
            )
        return graph_of

    def _lift_again(self, graph: Simplices, faces: Integers | None) -> CellList:
        """List the cells above the edges. All graphs that have one recipe are lifted at once."""
        recipes, recipe_of = np.unique(self.recipes, axis=0, return_inverse=True)
        edges, parts = graph.table(1), []
        for number, row in enumerate(recipes.tolist()):
            graphs, recipe = recipe_of.ravel() == number, Recipe(*row)
            if recipe.max_rank < 2:
                continue
            nodes = graphs[self.graph_of]
            own = Simplices([graph.keys[0], graph.keys[1][nodes[edges].all(axis=1)]])
            limit = recipe.max_cells * int(graphs.sum()) + int((~nodes).sum())
            parts.append(CellList.of(self._fill(own, recipe, limit, faces), 2))
        return CellList.joined(parts).sorted_by(self.graph_of)

    def _fill(
        self, graph: Simplices, recipe: Recipe, max_cells: int, faces: Integers | None
    ) -> Simplices | Polygons:
        """Find the cliques or rings of a graph anew, or keep the given cells that it still has."""
        if recipe.source == Source.CLIQUES:
            return clique_complex(graph, recipe.max_rank, max_cells)
        if recipe.source == Source.RINGS:
            return ring_complex(graph, recipe.max_ring, max_cells)
        if recipe.source == Source.MESH and faces is not None:
            return on_graph(
                closure(self.n_nodes, face_tables(faces), recipe.max_rank, 2**62), graph
            )
        cells = self._renumbered()
        if recipe.source == Source.POLYGONS:
            following = np.roll(cells.corners, -1)
            following[cells.starts + cells.sizes - 1] = cells.corners[cells.starts]
            is_side = graph.find(np.sort(np.column_stack([cells.corners, following]))) >= 0
            return Polygons(graph.skeleton(2), *cells.where_all(is_side))
        for size in range(3, recipe.max_rank + 2):
            table = np.sort(cells.table(size))
            graph = graph.extended([table[~graph.lacks_face(table)]])
        return graph

    def _renumbered(self) -> CellList:
        """Return the stored cells above the edges whose nodes are all left, in present numbers."""
        cells = self.cells.where(self.cells.sizes > 2)
        n_ids = len(self._lifted_ids) + len(self.recipes)
        copies = np.bincount(self._ids, minlength=n_ids)[self._lifted_ids]
        if len(self._ids) != self.n_nodes or (copies > 1).any():
            raise ValueError(
                "A transform has replaced or repeated the nodes of this graph, so its cells, which "
                "do not follow from its edges, cannot be found again. Lift it after that transform."
            )
        row_of = np.full(n_ids, -1, np.int64)
        row_of[self._ids[self._ids < n_ids]] = np.flatnonzero(self._ids < n_ids)
        cells = cells._replace(corners=row_of[self._lifted_ids][cells.corners])
        return cells.where_all(cells.corners >= 0)
