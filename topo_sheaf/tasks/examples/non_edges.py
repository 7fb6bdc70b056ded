"""Pairs of nodes that are no edges: drawing them, and adding them to splits of the edges."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.tasks.splits import Split

_TYPED_ID = re.compile(r"\D.*:\d+")


class NonEdges:
    """The pairs of distinct nodes that a graph does not join, numbered but never listed.

    Only pairs of types that some edge joins count, since others are trivial to tell from edges.
    A draw is uniform and rejects nothing, so it costs the same on a sparse and on a dense graph.

    Parameters
    ----------
    edges : numpy.ndarray, shape = (n_edges, 2)
        Distinct, undirected and without loops.
    types : numpy.ndarray, shape = (n_nodes,)
        The number of each node's type.

    Examples
    --------
    >>> absent = NonEdges(np.array([[0, 1], [1, 2], [2, 3]]), np.zeros(4, int))
    >>> len(absent), absent.sample(3, np.random.default_rng(0)).tolist()
    (3, [[0, 2], [0, 3], [1, 3]])
    """

    def __init__(self, edges: Integers, types: Integers) -> None:
        # With the nodes sorted by type, the pairs fill rectangles of the adjacency matrix: a row
        # for each node within its own type, and then a block for each two types.
        self._order, sizes = types.argsort(kind="stable"), np.bincount(types)
        places, types, ends = np.arange(len(types)), types[self._order], sizes.cumsum()
        low, high = np.sort(self._order.argsort()[edges]).T
        is_within = types[low] == types[high]
        joined, blocks = np.unique(
            (types[low] * len(sizes) + types[high])[~is_within], return_inverse=True
        )
        first, second = np.divmod(joined, len(sizes))
        has_own_edges = np.bincount(types[low[is_within]], minlength=len(sizes)) > 0
        lengths = (ends[types] - places - 1) * has_own_edges[types]
        self._tops = np.concatenate([places, (ends - sizes)[first]])
        self._lefts = np.concatenate([places + 1, (ends - sizes)[second]])
        self._widths = np.concatenate([lengths, sizes[second]])
        areas = np.concatenate([lengths, sizes[first] * sizes[second]])
        self._starts, self._count = areas.cumsum() - areas, int(areas.sum()) - len(edges)

        at = low.copy()
        at[~is_within] = len(types) + blocks
        within = (low - self._tops[at]) * self._widths[at] + high - self._lefts[at]
        self._before_edge = np.sort(self._starts[at] + within) - np.arange(len(edges))

    def __len__(self) -> int:
        return self._count

    def sample(self, count: int, rng: np.random.Generator, replace: bool = False) -> Integers:
        """Draw `count` pairs, the lower node first. They are distinct unless `replace`."""
        numbers = np.sort(rng.choice(len(self), count, replace, shuffle=False))
        numbers += self._before_edge.searchsorted(numbers, side="right")
        at = self._starts.searchsorted(numbers, side="right") - 1
        rows, columns = np.divmod(numbers - self._starts[at], self._widths[at])
        places = np.column_stack([self._tops[at] + rows, self._lefts[at] + columns])
        return np.sort(self._order[places])


def node_types(ids: Sequence[Hashable]) -> Integers:
    """Number the nodes' types if all ids are like "user:7", as those of a lifted ``HeteroData``.

    Otherwise all nodes have the type 0.

    Examples
    --------
    >>> node_types(["user:0", "item:0", "user:1"]), node_types(["user:0", "Ann"])
    (array([1, 0, 1]), array([0, 0]))
    """
    if not all(isinstance(name, str) and _TYPED_ID.fullmatch(name) for name in ids):
        return np.zeros(len(ids), np.int64)
    return np.unique([str(name).rpartition(":")[0] for name in ids], return_inverse=True)[1]


def edges_and_non_edges(cx: Complex) -> Integers:
    """Return the edges and then as many non-edges, or all there are: the same ones every time."""
    edges = to_numpy(cx.edges)
    absent = NonEdges(edges, node_types(cx.nodes))
    if not len(edges):
        raise ValueError("The graph has no edges: give it those that are known.")
    if len(absent) < 2:
        raise ValueError(
            f"The graph joins {'all but one' if len(absent) else 'all'} of its pairs of nodes, so "
            "there is nothing to tell its edges from. If they have weights, leave out weak ones."
        )
    drawn = absent.sample(min(len(absent), len(edges)), np.random.default_rng(0))
    return np.concatenate([edges, drawn])


def with_non_edges(split: Split, n_edges: int, n_non_edges: int, seed: int) -> Split:
    """Extend a split of the edges to the non-edges, whose rows follow theirs.

    Validation and the test each get as many non-edges as they have edges, or else their share of
    all that there are. The training part gets none, since every epoch draws its own.
    """
    n_val, n_held_out = len(split.val), len(split.val) + len(split.test)
    if n_held_out > n_non_edges:
        n_val, n_held_out = max(1, n_val * n_non_edges // n_held_out), n_non_edges
    drawn = np.random.default_rng([seed, n_edges]).choice(n_non_edges, n_held_out, replace=False)
    rows = torch.from_numpy(drawn + n_edges)
    val, test = torch.cat([split.val, rows[:n_val]]), torch.cat([split.test, rows[n_val:]])
    return Split(split.train, val, test)
