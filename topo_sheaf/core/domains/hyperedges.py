"""Hypergraphs: nodes, and groups of any number of them."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from topo_sheaf.core.domains.attributes import LabelledNodes, edge_weights
from topo_sheaf.core.domains.cell_list import CellList, Integers
from topo_sheaf.core.domains.cells import Cell
from topo_sheaf.core.domains.edge_lists import Weights, as_weights
from topo_sheaf.core.domains.groups import Groups, merge_groups


class Hyperedges(Groups):
    """A hypergraph. Its hyperedges are its cells of rank 1, and it has none above them."""

    name, toponetx_class, saved_keys = "hypergraph", "ColoredHyperGraph", ("hypergraph",)

    @classmethod
    def of_lists(
        cls, listed: CellList, n_nodes: int, weight: Any = None
    ) -> tuple[Self, Weights | None, Integers]:
        """Return the hypergraph of some lists of nodes, its weights, and each list's row or -1.

        The weights of repeated groups add up. Without `weight`, each list weighs 1.
        """
        cells, rows = merge_groups(listed, n_nodes)
        each = np.ones(len(rows)) if weight is None else as_weights(weight, len(rows))
        weights = np.bincount(rows + 1, each, len(cells.sizes) + 1)[1:].astype(np.float64)
        is_weighted = weight is not None or (weights != 1).any()
        return cls(n_nodes, [cells]), weights if is_weighted else None, rows

    @classmethod
    def toponetx_rank(cls, source: Any) -> int:
        """Return 1: the ranks of a `toponetx.ColoredHyperGraph` are only colours."""
        return 1

    @classmethod
    def from_toponetx(
        cls, source: Any, max_rank: int, weight: Any
    ) -> tuple[Self, LabelledNodes, Weights | None]:
        """Read a `toponetx.ColoredHyperGraph`, whose cells of all colours become hyperedges."""
        stored = source.cells.hyperedge_dict.get(0, {})
        nodes = LabelledNodes({label: copies[0] for (label,), copies in stored.items()})
        listed = list(_copies(source))
        weight = edge_weights(weight, (attributes for _, attributes in listed))
        groups = nodes.cell_list([cell for cell, _ in listed])
        cells, weights, _ = cls.of_lists(groups, len(nodes.labels), weight)
        return cells.skeleton(max_rank), nodes, weights

    @classmethod
    def toponetx_edge_list(
        cls, source: Any, edges: Sequence[Cell]
    ) -> tuple[Integers, list[dict[Any, Any]]]:
        """Return the row among `edges`, and the attributes, of every copy of every hyperedge."""
        row_of, listed = {frozenset(e): row for row, e in enumerate(edges)}, list(_copies(source))
        rows = np.fromiter((row_of.get(cell, -1) for cell, _ in listed), np.int64)
        return rows, [attributes for _, attributes in listed]

    @staticmethod
    def add_to_toponetx(target: Any, cell: Cell, rank: int, attributes: dict[str, Any]) -> None:
        """Add one hyperedge to a `toponetx.ColoredHyperGraph`."""
        target.add_cell(cell, rank=rank, **attributes)

    @staticmethod
    def toponetx_attributes(source: Any, cells: Sequence[Cell], rank: int) -> list[dict[Any, Any]]:
        """Return TopoNetX's own attributes for each node, or for each hyperedge's first copy."""
        if rank == 0:
            return [source.nodes[cell] for cell in cells]
        first = dict(reversed(list(_copies(source))))
        return [first[frozenset(cell)] for cell in cells]


def _copies(source: Any) -> Iterator[tuple[frozenset[Any], dict[Any, Any]]]:
    """Yield every copy of every hyperedge of a `toponetx.ColoredHyperGraph`, and its attributes."""
    for colour, cells in sorted(source.cells.hyperedge_dict.items()):
        for cell, copies in cells.items() if colour else ():
            yield from ((cell, attributes) for attributes in copies.values())
