"""The smallest simplicial complex that holds some simplices."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, combinations, islice

import numpy as np

from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.edge_lists import merge_keys
from topo_sheaf.core.domains.limits import CHUNK, USE_HYPEREDGES, check_cells, count_faces
from topo_sheaf.core.domains.simplices import Simplices


def closure(n_nodes: int, tables: Sequence[Integers], max_rank: int, max_cells: int) -> Simplices:
    """Return all faces up to `max_rank` of the simplices, unless there are too many.

    Most inputs that are too large are refused by a count, before any face is listed. The others
    are refused as soon as the faces found so far pass `max_cells`.

    Parameters
    ----------
    tables : sequence of numpy.ndarray
        Simplices as rows of ascending nodes, a table for each size. They may repeat.
    """
    check = partial(check_cells, max_rank=max_rank, max_cells=max_cells, advice=USE_HYPEREDGES)
    ranks = range(1, max_rank + 1)
    if n_nodes + sum(len(t) * count_faces(t.shape[1], ranks) for t in tables) > max_cells:
        check(least_cells(n_nodes, tables, max_rank))
    largest = max((table.shape[1] for table in tables), default=0)
    simplices = Simplices.of_nodes(n_nodes)
    for size in range(2, min(max_rank + 1, largest) + 1):
        found = [np.empty(0, np.int64)]
        for faces in _faces(tables, size):
            found.append(simplices.encode(faces))
            # Merging whenever the keys have doubled bounds both the time and the memory.
            if sum(map(len, found)) > 2 * len(found[0]):
                check(sum(simplices.shape) + len(merge_keys(found)))
        keys = merge_keys(found) if len(found) > 1 else found[0]
        simplices = Simplices([*simplices.keys, keys])
        check(sum(simplices.shape))
    return simplices.skeleton(max_rank)


def least_cells(n_nodes: int, tables: Sequence[Integers], max_rank: int) -> int:
    """Return a lower bound on the cells of `closure`. It is exact for disjoint simplices.

    Faces are counted by their lowest node: each node starts at least as many as it does in the
    simplex where the most nodes follow it.

    >>> least_cells(400, [np.arange(400)[None]], 2)
    10667000
    """
    n_later = np.zeros(n_nodes, np.int64)
    for table in tables:
        # `maximum.at` is given whole arrays, as NumPy's fast path for it does not broadcast.
        following = np.tile(np.arange(table.shape[1], dtype=np.int64)[::-1], len(table))
        np.maximum.at(n_later, table.ravel(), following)
    total = n_nodes
    for later, count in reversed(list(enumerate(np.bincount(n_later).tolist()))):
        total += count and count * count_faces(later, range(max_rank))
        if total >> 63:  # More than any memory holds; the rest need not be added.
            break
    return total


def _faces(tables: Sequence[Integers], size: int) -> Iterator[Integers]:
    """Yield every face with `size` nodes of every simplex, in tables of bounded size."""
    for table in tables:
        subsets = chain.from_iterable(combinations(range(table.shape[1]), size))
        n_numbers = max(1, CHUNK // size) * size
        while len(columns := np.fromiter(islice(subsets, n_numbers), np.int64)):
            step = max(1, CHUNK // len(columns))
            for start in range(0, len(table), step):
                yield table[start : start + step].take(columns, axis=1).reshape(-1, size)
