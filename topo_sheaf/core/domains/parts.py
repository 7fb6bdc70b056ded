"""Taking some of the complexes out of a union, in time that does not grow with the others."""

import numpy as np

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers, ranges
from topo_sheaf.core.node_data import to_numpy


class Parts:
    """The complexes that a union joins. Each has its cells of any rank in consecutive rows.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> from topo_sheaf.core.union import disjoint_union
    >>> union = disjoint_union([ts.lift(nx.complete_graph(n)) for n in (2, 3, 4)])
    >>> Parts(union).take(np.array([2, 0]))
    Complex(simplicial, shape=(6, 7, 4))
    """

    def __init__(self, union: Complex) -> None:
        self.union = union
        #: For each part and each rank, the row of its first cell; and then the totals.
        self.offsets = np.zeros((len(union.part_sizes) + 1, len(union.shape)), np.int64)
        for rank in range(len(union.shape)):
            owners = to_numpy(union.batch(rank))
            self.offsets[1:, rank] = np.bincount(owners, minlength=len(union.part_sizes)).cumsum()
        self.counts = np.diff(self.offsets, axis=0)

    def take(self, numbers: Integers) -> Complex:
        """Return the union of the parts that have these numbers, in that order, with their data."""
        starts, counts = self.offsets[numbers], self.counts[numbers]
        rows = [ranges(*each) for each in zip(starts.T, counts.T, strict=True)]
        shifts = counts.cumsum(axis=0) - counts - starts
        structure = self.union.structure.take_parts(rows, shifts, counts)
        result = self.union.with_cells(structure, rows[1] if len(rows) > 1 else None, rows[0])
        result.part_sizes, result.max_ring = tuple(counts[:, 0].tolist()), self.union.max_ring
        return result
