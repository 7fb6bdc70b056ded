"""The cell complex that has a polygon on each ring of a graph."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList, Integers, Mask, ranges
from topo_sheaf.core.domains.limits import CHUNK
from topo_sheaf.core.domains.polygons import Polygons
from topo_sheaf.core.domains.simplices import Simplices


def check_max_ring(max_ring: int, max_rank: int | None) -> None:
    """Raise unless rings of up to `max_ring` nodes can be the cells of that rank."""
    check_count("max_ring", max_ring, least=3)
    if max_rank not in (None, 2):
        raise ValueError(f"Rings are cells of rank 2: leave out max_rank={max_rank}.")


def with_rings(cx: Complex, max_ring: int, max_cells: int) -> Complex:
    """Return the graph of a complex, with its data, and with its rings as the cells above it."""
    result = cx.with_cells(ring_complex(cx.structure.graph, max_ring, max_cells))
    result.max_ring = max_ring
    return result


def ring_complex(graph: Simplices, max_ring: int, max_cells: int) -> Polygons:
    """Glue a polygon to each chordless cycle of up to `max_ring` nodes, unless there are too many.

    Each polygon runs from its lowest node towards the lower of that node's two neighbours. They
    are listed by lowest node, then by size, and then in lexicographic order.

    Parameters
    ----------
    graph : Simplices
        Nodes and edges, of rank 1.
    """
    found, n_cells = defaultdict(list), sum(graph.shape)
    for rings in _RingSearch(graph, max_ring):
        if (n_cells := n_cells + len(rings)) > max_cells:
            break
        found[rings.shape[1]].append(rings)
    if n_cells > max_cells:
        raise ValueError(
            f"With rings of up to {max_ring} nodes this complex has at least {n_cells:,} cells, "
            f"more than max_cells={max_cells:,}. Lower max_ring, or fill cliques instead. If you "
            "have the memory, you can also lift it in Python and raise max_cells."
        )
    tables = (_in_order(np.concatenate(found.pop(size))) for size in sorted(found))
    cycles = CellList.concatenate(map(CellList.from_table, tables))
    return Polygons.on_graph(graph, cycles.sorted_by(graph.keys[0]), 2)


def _in_order(rings: Integers) -> Integers:
    """Turn each ring to start at its lowest node and go on to the lower neighbour; sort them."""
    size = rings.shape[1]
    rings = np.take_along_axis(rings, (rings.argmin(1)[:, None] + np.arange(size)) % size, 1)
    backwards = rings[:, 1] > rings[:, -1]
    rings[backwards, 1:] = rings[backwards, :0:-1]
    return rings[np.lexsort(rings.T[::-1])]


class _RingSearch:
    """Grows chordless paths by one node at a time, until they close.

    Nodes are renumbered from the highest degree down, and a path goes only through nodes after
    its first. So each ring is found from one node, and no path comes back to a hub.
    """

    def __init__(self, graph: Simplices, max_ring: int) -> None:
        self.n_nodes = n = graph.shape[0]
        self.max_ring = max_ring
        edges = graph.table(1)
        degrees = np.bincount(edges.ravel(), minlength=n)
        edges = edges[(degrees[edges] > 1).all(axis=1)]  # No ring goes through a leaf.
        # Neighbours stay near one another in memory, unless they are hubs.
        self.rows = (-np.maximum(degrees, 8)).argsort(kind="stable")
        number = np.empty(n, np.int64)
        number[self.rows] = np.arange(n, dtype=np.int64)
        u, v = number[edges.T]
        self.keys = np.sort(np.concatenate([u * n + v, v * n + u]))
        self.starts = self.keys.searchsorted(np.arange(n + 1, dtype=np.int64) * n)

    def __iter__(self) -> Iterator[Integers]:
        """Yield all rings, in tables of bounded size."""
        edges = np.column_stack(np.divmod(self.keys, max(self.n_nodes, 1)))
        pending = [self._longer(edges[edges[:, 0] < edges[:, 1]])]
        while pending:  # A stack in place of recursion, as rings may be thousands of nodes long.
            if (paths := next(pending[-1], None)) is None:
                pending.pop()
                continue
            closes = self._joined(paths[:, 0], paths[:, -1])
            yield self.rows[paths[closes & (paths[:, 1] < paths[:, -1])]]
            if paths.shape[1] < self.max_ring and not closes.all():
                pending.append(self._longer(paths[~closes]))

    def _longer(self, paths: Integers) -> Iterator[Integers]:
        """Yield the paths with one more node, which only their last and first nodes may touch."""
        first = self.starts[paths[:, -1]]
        counts = self.starts[paths[:, -1] + 1] - first
        work = counts.cumsum() // max(1, CHUNK // paths.shape[1])
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(work)) + 1), len(paths)]):
            parents = np.arange(start, stop, dtype=np.int64).repeat(counts[start:stop])
            nodes = self.keys[ranges(first[start:stop], counts[start:stop])] % self.n_nodes
            is_open = (nodes > paths[parents, 0]) & (nodes != paths[parents, -2])
            parents, nodes = parents[is_open], nodes[is_open]
            for inner in paths.T[1:-1]:
                is_open = ~self._joined(inner[parents], nodes)
                parents, nodes = parents[is_open], nodes[is_open]
            yield np.column_stack([paths[parents], nodes])

    def _joined(self, u: Integers, v: Integers) -> Mask:
        wanted = u * self.n_nodes + v
        return self.keys.take(self.keys.searchsorted(wanted), mode="clip") == wanted
