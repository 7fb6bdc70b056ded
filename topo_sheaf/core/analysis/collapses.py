"""The part of a coboundary's rank that its pattern shows, found without arithmetic.

A row with a single, injective block fixes its column at zero, and a column with a single,
surjective block can always satisfy its row. Either pair can be removed, which leaves every other
entry as it was. These are the reductions and coreductions of Mrozek and Batko (2009).
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from topo_sheaf.core.analysis.solvers.blocks import Array, Blocks, Precision


@dataclass(frozen=True, eq=False)
class Collapse:
    """A coboundary with its pairs removed.

    Attributes
    ----------
    rank : int
        The rank of what was removed.
    core : Blocks
        The remainder, which holds the rest of the rank.
    invertible : numpy.ndarray of bool
        Which blocks of the remainder are invertible.
    independent : numpy.ndarray of bool
        Cells whose rows are linearly independent. If δδ = 0, their columns in the next coboundary
        are combinations of its other columns, and add nothing to its rank.
    """

    rank: int
    core: Blocks
    invertible: Array
    independent: Array


def collapse(blocks: Blocks, precision: Precision) -> Collapse:
    """Remove pairs of a row and a column for as long as there are any."""
    (n_rows, n_cols), (count, height, width) = blocks.shape, blocks.values.shape
    full = blocks.full_rank(precision)

    # Rows and columns are the two sides of one graph, whose edges are the blocks.
    ends = np.concatenate([blocks.rows, blocks.cols + n_rows])
    order = ends.argsort(kind="stable")
    degree_array = np.bincount(ends, minlength=n_rows + n_cols)
    alive_array, independent = degree_array > 0, np.zeros(n_rows, bool)
    # Views give Python's own integers, which are several times faster to loop over.
    starts, neighbours = np.append(0, degree_array.cumsum()).data, np.roll(ends, count)[order].data
    pivots = np.concatenate([full & (height >= width), full & (height <= width)])[order].data
    degrees, alive = degree_array.data, alive_array.data
    queue = deque(np.flatnonzero(degree_array == 1).tolist())

    def remove(vertex: int) -> None:
        alive[vertex] = False
        for other in neighbours[starts[vertex] : starts[vertex + 1]]:
            degrees[other] -= 1
            if degrees[other] == 1 and alive[other]:
                queue.append(other)

    def remove_pairs() -> int:
        n_pairs = 0
        while queue:
            vertex = queue.popleft()
            if alive[vertex] and degrees[vertex] == 1:
                slot = starts[vertex]
                while not alive[neighbours[slot]]:
                    slot += 1
                if pivots[slot]:
                    remove(vertex)
                    remove(neighbours[slot])
                    independent[min(vertex, neighbours[slot])] = height <= width
                    n_pairs += 1
        return n_pairs

    rank = remove_pairs() * min(height, width)
    left = alive_array[blocks.rows] & alive_array[blocks.cols + n_rows]
    # Giving up a column starts the pairing again. On a graph, this grows a spanning forest.
    for vertex in (n_rows + np.unique(blocks.cols[left])).tolist():
        if alive[vertex]:
            remove(vertex)
            remove_pairs()
    return Collapse(
        rank, blocks.select(left).compact(), full[left] & (height == width), independent
    )
