"""The clique complex of a graph."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.limits import CHUNK, check_cells, count_faces
from topo_sheaf.core.domains.simplices import Simplices

#: So many nodes of highest degree, the core, may keep their neighbours as bits (128 MB at most).
CORE_NODES = 1 << 15
#: About how many 64-bit words can be intersected in the time that one pair of nodes is tested.
WORDS_PER_PAIR = 24


def clique_complex(graph: Simplices, max_rank: int, max_cells: int) -> Simplices:
    """Fill every clique of at most `max_rank + 1` nodes, unless that gives too many cells.

    The count is settled before any clique is kept: by bounds where they decide it, and
    otherwise by a search in constant memory that stops at the limit.

    Parameters
    ----------
    graph : Simplices
        Nodes and edges, of rank 1.
    """
    n_cells = sum(graph.shape[: max_rank + 1])
    if max_rank < 2 or graph.shape[1] < 3:
        check_cells(n_cells, max_rank, max_cells)
        return graph.skeleton(max_rank)

    search = _Search(graph, max_rank)
    if n_cells + search.upper_bound() > max_cells:
        check_cells(n_cells + search.lower_bound(), max_rank, max_cells)
        for cliques in search:
            n_cells += len(cliques)
            check_cells(n_cells, max_rank, max_cells)

    found = defaultdict(list)
    for cliques in search:
        found[cliques.shape[1]].append(cliques)
    for size in sorted(found):
        graph = graph.extended(np.sort(search.rows[cliques]) for cliques in found.pop(size))
    return graph.skeleton(max_rank)


def is_filled(simplices: Simplices) -> bool:
    """Tell whether every clique is a simplex, up to the complex's own rank."""
    if len(simplices.shape) < 3 or simplices.shape[1] < 3:
        return True
    search = _Search(simplices, len(simplices.shape) - 1)
    counts = accumulate(map(len, search))
    return all(count <= sum(simplices.shape[2:]) for count in counts)


class _Search:
    """Grows cliques by one node at a time, from their node of least degree upwards.

    Nodes are renumbered by degree, so that none has more than √(2m) neighbours after it and hubs
    cost nothing (Chiba and Nishizeki, 1985). Tables of cliques are in lexicographic order.
    """

    def __init__(self, graph: Simplices, max_rank: int) -> None:
        self.n_nodes = n = graph.shape[0]
        self.max_rank = max_rank
        edges = graph.table(1)
        self.rows = np.bincount(edges.ravel(), minlength=n).argsort(kind="stable")
        number = np.empty(n, np.int64)
        number[self.rows] = np.arange(n, dtype=np.int64)
        u, v = number[edges.T]
        self.keys = np.sort(np.minimum(u, v) * n + np.maximum(u, v))
        self.edges = np.column_stack(np.divmod(self.keys, n)).astype(np.min_scalar_type(-n))
        self.core = max(0, n - CORE_NODES)
        self.n_words = -(-(n - self.core) // 64)
        self.first_core_edge = self.keys.searchsorted(self.core * n)

    def __iter__(self) -> Iterator[NDArray[np.integer]]:
        """Yield all cliques above rank 1, in tables of bounded size."""
        for edges in (self.edges[: self.first_core_edge], self.edges[self.first_core_edge :]):
            if len(edges):
                yield from self._above(edges)

    def upper_bound(self) -> int:
        """Count the cliques above rank 1 as if each node's later neighbours were all joined."""
        n_with_degree = np.bincount(np.bincount(self.edges[:, 0])).tolist()
        ranks = range(1, self.max_rank)
        total = 0
        for degree, count in enumerate(n_with_degree):
            total += count and count * count_faces(degree, ranks)
            if total >> 63:  # More than any memory holds; the rest need not be added.
                break
        return total

    def lower_bound(self) -> int:
        """Count the faces above rank 1 of one large clique, grown greedily from the top node."""
        size, candidates = 0, np.arange(self.n_nodes, dtype=np.int64)
        while len(candidates):
            size += 1
            candidates = candidates[self._joined(candidates * self.n_nodes + candidates[-1])]
        return count_faces(size, range(2, self.max_rank + 1))

    def _above(self, cliques: NDArray[np.integer]) -> Iterator[NDArray[np.integer]]:
        """Yield all larger cliques that start with one of these."""
        n_cliques, size = cliques.shape
        # Siblings differ only in their last node. Joining two gives a larger clique.
        ends = np.flatnonzero((cliques[1:, :-1] != cliques[:-1, :-1]).any(axis=1)) + 1
        ends = np.concatenate([ends, [n_cliques]])
        rows = np.arange(n_cliques, dtype=np.int64)
        n_later = ends[ends.searchsorted(rows, side="right")] - rows - 1
        rows = np.flatnonzero(n_later)
        n_later = n_later[rows]
        # Intersecting reads a row of bits for each node of a clique, and must build them first.
        bit_rows = len(rows) * size + (0 if "_bits" in vars(self) else 64 * self.n_words)
        cheaper = bit_rows * self.n_words <= WORDS_PER_PAIR * n_later.sum()
        by_bits = cheaper and cliques[0, 0] >= self.core
        work = (n_later + by_bits * self.n_words).cumsum() // CHUNK
        cuts = [0, *(np.flatnonzero(work[1:] != work[:-1]) + 1), len(rows)]
        for start, stop in pairwise(cuts):
            nodes: NDArray[np.integer]
            if by_bits:
                parents, nodes = self._intersect(cliques, rows[start:stop])
            else:
                parents, nodes = self._pair(cliques, rows[start:stop], n_later[start:stop])
            if len(nodes):
                larger = np.empty((len(nodes), size + 1), cliques.dtype)
                larger[:, :-1], larger[:, -1] = cliques.take(parents, axis=0), nodes
                yield larger
                if size < self.max_rank:
                    yield from self._above(larger)

    def _pair(
        self, cliques: NDArray[np.integer], rows: Integers, n_later: Integers
    ) -> tuple[Integers, NDArray[np.integer]]:
        """Find the nodes that extend each of `rows` by testing its later siblings."""
        parents = rows.repeat(n_later)
        siblings = np.arange(len(parents), dtype=np.int64) + (
            rows + 1 + n_later - n_later.cumsum()
        ).repeat(n_later)
        nodes = cliques[siblings, -1]
        joined = self._joined(cliques[parents, -1].astype(np.int64) * self.n_nodes + nodes)
        return parents[joined], nodes[joined]

    def _intersect(self, cliques: NDArray[np.integer], rows: Integers) -> tuple[Integers, Integers]:
        """Find the nodes that extend each of `rows` by intersecting neighbours, 64 at a time."""
        first, *others = cliques[rows].T - self.core
        common = self._bits.take(first, axis=0)
        for nodes in others:
            common &= self._bits.take(nodes, axis=0)
        words = np.flatnonzero(common != 0)
        bits = np.unpackbits(common.ravel()[words].view(np.uint8), bitorder="little")
        hits = np.flatnonzero(bits.view(bool))
        parents, columns = np.divmod(words, self.n_words)
        return rows[parents][hits >> 6], (self.core + 64 * columns)[hits >> 6] + (hits & 63)

    def _joined(self, keys: Integers) -> Integers:
        """Return the positions of those keys that are edges."""
        likely = np.flatnonzero(self._hashes[keys % len(self._hashes)])
        keys = keys[likely]
        return likely[self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys]

    @cached_property
    def _hashes(self) -> NDArray[np.bool_]:
        """Mark the edges in a hash table, which spares most other pairs the binary search."""
        table = np.zeros(16 * len(self.keys) + 1, bool)
        table[self.keys % len(table)] = True
        return table

    @cached_property
    def _bits(self) -> NDArray[np.uint64]:
        """Return each core node's later neighbours as a row of bits."""
        low, high = self.edges[self.first_core_edge :].T - self.core
        bits = np.zeros((self.n_nodes - self.core, 8 * self.n_words), np.uint8)
        np.add.at(bits, (low, high >> 3), np.uint8(1) << (high & 7).astype(np.uint8))
        return bits.view(np.uint64)
