"""Combinatorial complexes: sets of nodes, with ranks that never fall as the sets grow."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np

from topo_sheaf.core.domains.attributes import LabelledNodes, edge_weights
from topo_sheaf.core.domains.cells import Cell
from topo_sheaf.core.domains.edge_lists import Weights, as_weights
from topo_sheaf.core.domains.groups import Groups, merge_groups


class RankedGroups(Groups):
    """A combinatorial complex (Hajij et al., 2022). A cell need not have any faces."""

    name, toponetx_class, saved_keys = "combinatorial", "CombinatorialComplex", ("combinatorial",)

    def check_ranks(self, labels: Sequence[Hashable]) -> None:
        """Raise if a cell lies within one of a lower rank, or has the same nodes."""
        ranks = [rank for rank, count in enumerate(self.shape) if count]
        for low, high in combinations(ranks, 2):
            _, inside, starts = self.contained(high, low)
            if len(inside):
                inner, outer = (
                    tuple(labels[node] for node in self.cell_list(rank).lists()[row])
                    for rank, row in ((high, inside[0]), (low, np.diff(starts).nonzero()[0][0]))
                )
                raise ValueError(
                    f"The cell {inner} of rank {high} lies within the cell {outer} of rank {low}, "
                    "but in a combinatorial complex a set has one rank, and a larger set has no "
                    "lower one. Change the ranks, or use from_hyperedges."
                )

    @classmethod
    def toponetx_rank(cls, source: Any) -> int:
        """Return the highest rank of a `toponetx.CombinatorialComplex`."""
        return max(source.cells.hyperedge_dict, default=0)

    @classmethod
    def from_toponetx(
        cls, source: Any, max_rank: int, weight: Any
    ) -> tuple[Self, LabelledNodes, Weights | None]:
        """Read a `toponetx.CombinatorialComplex`. Its cells keep the order they were added in."""
        stored = source.cells.hyperedge_dict
        nodes = LabelledNodes({label: data for (label,), data in stored.get(0, {}).items()})
        n_nodes, edges = len(nodes.labels), stored.get(1, {})
        listed = [nodes.cell_list(stored.get(rank, {})) for rank in range(1, max_rank + 1)]
        weights = edge_weights(weight, edges.values())
        weights = None if weights is None else as_weights(weights, len(edges))
        return cls(n_nodes, [merge_groups(cells, n_nodes)[0] for cells in listed]), nodes, weights

    @staticmethod
    def add_to_toponetx(target: Any, cell: Cell, rank: int, attributes: dict[str, Any]) -> None:
        """Add one cell to a `toponetx.CombinatorialComplex`."""
        target.add_cell(cell, rank=rank, **attributes)

    @staticmethod
    def toponetx_attributes(source: Any, cells: Sequence[Cell], rank: int) -> list[dict[Any, Any]]:
        """Return TopoNetX's own dict of attributes for each node or cell."""
        return [source.cells.hyperedge_dict[rank][frozenset(cell)] for cell in cells]
