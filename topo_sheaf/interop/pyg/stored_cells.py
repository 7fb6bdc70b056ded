"""The cells that a lifted graph stores, and the complex that they give on its present edges.

PyG's transforms and samplers drop and renumber nodes and edges, and know nothing of cells. So a
lifted graph also stores how it was lifted, and gives each node an id that PyG carries along. Its
complex is the stored one only while the nodes and edges are those that were lifted.
"""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList, Integers
from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.kinds import KINDS
from topo_sheaf.core.domains.polygons import Polygons
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting.cliques import clique_complex
from topo_sheaf.lifting.pyg_graphs import mesh_complex
from topo_sheaf.lifting.rings import ring_complex

_KINDS = {kind.name: kind for kind in KINDS}
_LARGEST = 2**62


class Source(IntEnum):
    """Where the cells above the edges came from. The first two follow from the edges alone."""

    CLIQUES, RINGS, MESH, GIVEN = range(4)


class Recipe(NamedTuple):
    """How a graph was lifted."""

    source: int
    max_rank: int
    max_ring: int = 0
    max_cells: int = 0


def _list_cells(cells: Cells, first_rank: int) -> CellList:
    return CellList.concatenate(map(cells.cell_list, range(first_rank, len(cells.shape))))


def store(cx: Complex, recipe: Recipe) -> dict[str, Any]:
    """Return what `StoredCells` reads. PyG joins that for a batch, and splits it again."""
    cells = _list_cells(cx.structure, 1)
    numbers = [cx.shape[0], len(cells.corners), *(min(number, _LARGEST) for number in recipe)]
    arrays = {**cells._asdict(), "summary": np.array([numbers], np.int64)}
    tensors = {name: torch.from_numpy(array).to(cx.device) for name, array in arrays.items()}
    return tensors | {"kind": cx.structure.name}


def flattened(names: Any) -> list[str]:
    """List the one name that a graph stores, or those of a batch, which PyG puts in lists."""
    return [names] if isinstance(names, str) else [name for n in names for name in flattened(n)]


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
        self.kinds = [_KINDS[name] for name in flattened(stored["kind"])]
        graphs = np.arange(len(counts), dtype=np.int64).repeat(counts)
        self._lifted_ids = np.arange(len(graphs), dtype=np.int64) + graphs + 1
        self._ids, self.n_nodes = ids, n_nodes
        self.has_same_nodes = n_nodes == len(ids) and np.array_equal(ids, self._lifted_ids)
        #: The number of the graph that each present node is in.
        self.graph_of = graphs if self.has_same_nodes else self._find_graphs(counts)

    def complex(self, edges: Any, weight: Any, faces: Integers | None) -> Complex:
        """Return the complex on the present edges, with their weights and a mesh's `faces`."""
        ranks = self.recipes[:, 1]
        if not ranks.all():  # As self-loops, the edges of complexes of rank 0 drop out.
            edges = as_rows("edges", edges, self.n_nodes)
            edges = np.where(ranks[self.graph_of[edges[:, :1]]] > 0, edges, 0)
        graph, weights, direction = Simplices.of_arcs(edges, self.n_nodes, weight)
        has_same_edges = np.array_equal(graph.table(1), self.cells.table(2))
        if self.has_same_nodes and has_same_edges and faces is None:
            higher = self.cells.where(self.cells.sizes > 2)
        else:
            higher = self._lift_again(graph, faces)
        cx = Complex(
            self._kind().on_graph(graph, higher, int(ranks.max())), None, weights, direction
        )
        cx.part_sizes = tuple(np.bincount(self.graph_of, minlength=len(ranks)).tolist())
        max_ring, *others = set(self.recipes[:, 2].tolist())
        cx.max_ring = max_ring if max_ring and not others else None
        return cx

    def _kind(self) -> type[Cells]:
        """Return the kind of the whole batch. Beside polygons, triangles are polygons too."""
        if len(set(self.kinds)) == 1:
            return self.kinds[0]
        if self.recipes[[k is Simplices for k in self.kinds], 1].max() > 2:
            raise ValueError("Cell complexes cannot share a batch with simplices above rank 2.")
        return Polygons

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
        members = defaultdict(list)
        for number, row in enumerate(self.recipes.tolist()):
            members[self.kinds[number], Recipe(*row)].append(number)
        edges, parts = graph.table(1), []
        for (kind, recipe), graphs in members.items():
            if recipe.max_rank < 2:
                continue
            nodes = np.isin(self.graph_of, graphs)
            own = Simplices([graph.keys[0], graph.keys[1][nodes[edges].all(axis=1)]])
            limit = recipe.max_cells * len(graphs) + int((~nodes).sum())
            if recipe.source == Source.CLIQUES:
                parts.append(_list_cells(clique_complex(own, recipe.max_rank, limit), 2))
            elif recipe.source == Source.RINGS:
                parts.append(ring_complex(own, recipe.max_ring, limit).cycles)
            elif recipe.source == Source.MESH and faces is not None:
                parts.append(_list_cells(mesh_complex(own, faces, recipe.max_rank, _LARGEST), 2))
            else:
                parts.append(kind.supported_by(own, self._renumbered()))
        return CellList.concatenate(parts).sorted_by(self.graph_of)

    def _renumbered(self) -> CellList:
        """Return the stored cells above the edges whose nodes are all left, in present numbers."""
        n_ids = len(self._lifted_ids) + len(self.recipes)
        copies = np.bincount(self._ids, minlength=n_ids)[self._lifted_ids]
        if len(self._ids) != self.n_nodes or (copies > 1).any():
            raise ValueError(
                "A transform has replaced or repeated the nodes of this graph, so its cells, which "
                "do not follow from its edges, cannot be found again. Lift it after that transform."
            )
        row_of = np.full(max(n_ids, self._ids.max(initial=0) + 1), -1, np.int64)
        row_of[self._ids] = np.arange(self.n_nodes)
        return self.cells.where(self.cells.sizes > 2).renumbered(row_of[self._lifted_ids])
