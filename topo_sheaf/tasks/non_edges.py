"""Pairs of nodes that are no edges: drawing them, and adding them to splits of the edges."""

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.tasks.splits import Split


class NonEdges:
    """The pairs of distinct nodes that a graph does not join, numbered but never listed.

    A draw is uniform and rejects nothing, so it costs the same on a sparse and on a dense graph.

    Parameters
    ----------
    edges : numpy.ndarray, shape = (n_edges, 2)
        Distinct and in ascending order, each with its lower node first, as `Complex.edges`.
    n_nodes : int

    Examples
    --------
    >>> absent = NonEdges(np.array([[0, 1], [1, 2], [2, 3]]), 4)
    >>> len(absent), absent.sample(3, np.random.default_rng(0)).tolist()
    (3, [[0, 2], [0, 3], [1, 3]])
    """

    def __init__(self, edges: Integers, n_nodes: int) -> None:
        # Pairs are numbered row by row through the upper triangle of the adjacency matrix.
        lengths = np.arange(n_nodes - 1, -1, -1, dtype=np.int64)
        self._row_starts = lengths.cumsum() - lengths
        low, high = edges.T
        self._before_edge = self._row_starts[low] + (high - low - 1) - np.arange(len(edges))
        self._count = int(lengths.sum()) - len(edges)

    def __len__(self) -> int:
        return self._count

    def sample(self, count: int, rng: np.random.Generator, replace: bool = False) -> Integers:
        """Draw `count` pairs, which are distinct unless `replace`, and return them in order."""
        numbers = np.sort(rng.choice(len(self), count, replace, shuffle=False))
        numbers += self._before_edge.searchsorted(numbers, side="right")
        low = self._row_starts.searchsorted(numbers, side="right") - 1
        return np.column_stack([low, numbers - self._row_starts[low] + low + 1])


def edges_and_non_edges(cx: Complex) -> Integers:
    """Return the edges and then as many non-edges, or all there are: the same ones every time."""
    edges = to_numpy(cx.edges)
    absent = NonEdges(edges, cx.shape[0])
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
