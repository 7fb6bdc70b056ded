"""Cell complexes: polygons glued along the cycles of a graph."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from topo_sheaf.core.domains.attributes import LabelledNodes, edge_weights
from topo_sheaf.core.domains.cell_list import CellList, Integers, Mask, ranges
from topo_sheaf.core.domains.cells import Boundary, Cell, Cells
from topo_sheaf.core.domains.edge_lists import Weights
from topo_sheaf.core.domains.saved_arrays import SavedArrays, require
from topo_sheaf.core.domains.simplices import Simplices


class Polygons(Cells):
    """A regular cell complex, which has no cells above rank 2.

    As in TopoNetX, polygons keep the order they came in, and each is oriented along its cycle.

    Parameters
    ----------
    graph : Simplices
        The nodes and edges, with as many ranks as the complex is to have.
    cycles : CellList
        The nodes along each polygon.
    """

    name, toponetx_class, saved_keys = "cell", "CellComplex", ("corners",)

    def __init__(self, graph: Simplices, cycles: CellList) -> None:
        self._graph, self.cycles = graph, cycles
        self.shape = tuple(len(cycles.sizes) if k == 2 else n for k, n in enumerate(graph.shape))

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self._graph, self.cycles)

    @property
    def graph(self) -> Simplices:
        """The nodes and the edges."""
        return self._graph.graph

    def skeleton(self, rank: int) -> Self:
        """Return the ranks up to `rank`, which are empty above this complex's own."""
        return self.on_graph(self._graph, self.cycles, rank)

    def induced(self, is_chosen: Mask) -> Self:
        """Return the chosen nodes and the cells among them, renumbered in the same order."""
        new_rows = np.where(is_chosen, is_chosen.cumsum(dtype=np.int64) - 1, -1)
        return type(self)(self._graph.induced(is_chosen), self.cycles.renumbered(new_rows))

    def locate(self, nodes: Sequence[int]) -> tuple[int, int] | None:
        """Return the rank and the row of one cell, if present."""
        if len(nodes) < 3:
            return self._graph.locate(nodes)
        row = self._rows.get(tuple(nodes), self._rows.get(_least_rotation(nodes)))
        return None if row is None else (2, row)

    def cell_list(self, rank: int) -> CellList:
        """Return the nodes of the cells of a rank, those of a polygon along its cycle."""
        return self.cycles if rank == 2 else self._graph.cell_list(rank)

    def nodes_of(self, rank: int) -> Iterable[Sequence[int]]:
        """Yield the nodes of each cell of a rank."""
        return self.cycles.lists() if rank == 2 else self._graph.nodes_of(rank)

    def boundary(self, rank: int) -> Boundary:
        """Return the faces of each cell: a side has the sign +1 if the cycle ascends along it."""
        return self._sides if rank == 2 else self._graph.boundary(rank)

    def first_irregular(self) -> int | None:
        """Return the row of the first polygon that is no simple cycle of the graph, if any."""
        owners = self.cycles.owners
        visits = np.sort(owners * self.shape[0] + self.cycles.corners)
        irregular = self.cycles.sizes < 3
        irregular[visits[1:][visits[1:] == visits[:-1]] // self.shape[0]] = True
        if not irregular.any():
            irregular[owners[self._sides.faces < 0]] = True
        return int(irregular.argmax()) if irregular.any() else None

    @cached_property
    def _sides(self) -> Boundary:
        cycles = self.cycles
        edges = _find_sides(self._graph, cycles)
        signs = np.where(cycles.corners < cycles.next_corners(), 1, -1).astype(np.int8)
        order = np.lexsort((edges, cycles.owners))
        return Boundary(signs[order], edges[order], np.append(cycles.starts, len(edges)))

    @cached_property
    def _rows(self) -> dict[tuple[int, ...], int]:
        """Map cycles to rows. Two polygons on one cycle are each found as they were written."""
        cycles = list(enumerate(self.nodes_of(2)))[::-1]
        rotated = {_least_rotation(cycle): row for row, cycle in cycles}
        return rotated | {tuple(cycle): row for row, cycle in cycles}

    def take_parts(self, rows: Sequence[Integers], shifts: Integers, counts: Integers) -> Self:
        """Return some of the complexes that this one is a union of, side by side."""
        cycles = self.cycles
        if len(rows) > 2:
            sizes = cycles.sizes[rows[2]]
            corners = cycles.corners[ranges(self._sides.starts[rows[2]], sizes)]
            cycles = CellList(corners + shifts[:, 0].repeat(counts[:, 2]).repeat(sizes), sizes)
        return self.on_graph(
            self._graph.take_parts(rows[:2], shifts, counts), cycles, len(rows) - 1
        )

    @classmethod
    def disjoint_union(cls, parts: Sequence[Self]) -> Self:
        """Put complexes that have equally many ranks side by side."""
        cycles = CellList.side_by_side([p.cycles for p in parts], [p.shape[0] for p in parts])
        return cls(Simplices.disjoint_union([part._graph for part in parts]), cycles)

    @classmethod
    def on_graph(cls, graph: Simplices, cells: CellList, max_rank: int) -> Self:
        """Glue polygons to cycles of a graph."""
        return cls(graph.skeleton(max_rank), cells if max_rank >= 2 else CellList.concatenate([]))

    @classmethod
    def supported_by(cls, graph: Simplices, cells: CellList) -> CellList:
        """Return the polygons whose sides are all edges of a graph."""
        return cells.where_all(_find_sides(graph, cells) >= 0)

    def to_arrays(self) -> dict[str, Integers]:
        """Return the arrays of the graph, and the "corners" and "sizes" of the polygons."""
        own = {name: array.copy() for name, array in self.cycles._asdict().items()}
        return self._graph.to_arrays() | own

    @classmethod
    def from_arrays(cls, saved: SavedArrays, shape: tuple[int, ...]) -> Self:
        """Rebuild the complex from `to_arrays`, or raise a ValueError if they describe none."""
        graph = Simplices.from_arrays(saved, shape)
        corners = saved.integers("corners", 1, shape[0])
        sizes = saved.integers("sizes", 1, len(corners) + 1)
        fit = sizes.sum() == len(corners) and (len(shape) > 2 or not len(sizes))
        require(fit and not any(graph.shape[2:]), "the polygons do not fit the complex")
        polygons = cls(graph, CellList(corners, sizes))
        require(polygons.first_irregular() is None, "a polygon is no cycle of the graph")
        return polygons

    @classmethod
    def toponetx_rank(cls, source: Any) -> int:
        """Return 2, which is the rank of a `toponetx.CellComplex` even if it has no polygons."""
        return 2

    @classmethod
    def from_toponetx(
        cls, source: Any, max_rank: int, weight: Any
    ) -> tuple[Self, LabelledNodes, Weights | None]:
        """Read a `toponetx.CellComplex`, whose polygons must be regular."""
        nodes = LabelledNodes(dict(source.nodes(data=True)))
        weights = edge_weights(weight, (data for *_, data in source.edges(data=True)))
        edges = nodes.rows(source.edges()).reshape(-1, 2)
        graph, weights = Simplices.of_edges(edges, len(nodes.labels), weights)
        cycles = [cell.elements for cell in source.cells] if max_rank >= 2 else []
        polygons = cls.on_graph(graph, nodes.cell_list(cycles), max_rank)
        if (row := polygons.first_irregular()) is not None:
            raise ValueError(
                f"The cell {cycles[row]} is not regular: a polygon must run along edges of the "
                "complex through three or more nodes, once each. Subdivide or remove it."
            )
        return polygons, nodes, weights

    @staticmethod
    def add_to_toponetx(target: Any, cell: Cell, rank: int, attributes: dict[str, Any]) -> None:
        """Add one edge or polygon to a `toponetx.CellComplex`."""
        target.add_cell(cell, rank=rank, **attributes)

    @staticmethod
    def toponetx_attributes(source: Any, cells: Sequence[Cell], rank: int) -> list[dict[Any, Any]]:
        """Return TopoNetX's own dict of attributes for each edge, or for each polygon."""
        if rank == 1:
            return [source.edges[edge] for edge in cells]
        # Polygons on the very same cycle follow one another, and TopoNetX gives them as a list.
        found = (source.cells[cycle] for cycle in dict.fromkeys(cells))
        return [one for each in found for one in (each if isinstance(each, list) else [each])]


def _find_sides(graph: Simplices, cycles: CellList) -> Integers:
    """Return the row of the edge from each corner to the next, or -1 if the graph lacks it."""
    return graph.find(np.sort(np.column_stack([cycles.corners, cycles.next_corners()])))


def _least_rotation(cycle: Sequence[int]) -> tuple[int, ...]:
    """Return the one spelling that all rotations and reflections of a cycle share."""
    start = cycle.index(min(cycle))
    others = [*cycle[start + 1 :], *cycle[:start]]
    return (cycle[start], *min(others, others[::-1]))
