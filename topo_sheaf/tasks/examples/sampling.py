"""Subcomplexes around a few nodes, drawn in a time that does not grow with the whole complex."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.edge_lists import Weights, distinct
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.linalg.sparse import coo_matrix

_UNSEEN = np.iinfo(np.int64).max


def _count_off(counts: Integers) -> tuple[Integers, Integers]:
    """List the pairs (i, j) with j below ``counts[i]``."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def _between(keys: Integers, lows: Integers, width: int) -> tuple[Integers, Integers]:
    """List the pairs (i, j) with ``lows[i] <= keys[j] < lows[i] + width``, for sorted keys."""
    starts = keys.searchsorted(lows)
    owners, offsets = _count_off(keys.searchsorted(lows + width) - starts)
    return owners, starts[owners] + offsets


def _take_rows(x: Tensor, rows: Tensor) -> Tensor:
    """Return ``x[rows]``. Of a coalesced COO matrix, torch itself would read every entry."""
    if not x.is_sparse:
        return x.index_select(0, rows)
    stored_rows, columns = x.indices().numpy()
    owners, slots = _between(stored_rows, rows.numpy(), 1)
    indices = torch.from_numpy(np.stack([owners, columns[slots]]))
    values = x.values()[torch.from_numpy(slots)]
    return coo_matrix(indices, values, (len(rows), x.shape[1]), coalesced=True)


class Lists:
    """Lists of numbers, one after another in `entries`, from which a few entries are drawn."""

    def __init__(self, entries: Integers, sizes: Integers) -> None:
        self.entries, self.sizes, self.starts = entries, sizes, sizes.cumsum() - sizes

    def draw(
        self, lists: Integers, most: int, rng: np.random.Generator
    ) -> tuple[Integers, Integers, Weights]:
        """Draw up to `most` entries from each of some lists.

        For each draw, return the place of its list in `lists`, the entry, and how many entries of
        that list it stands for.
        """
        counts = np.minimum(self.sizes[lists], most)
        owners, turns = _count_off(counts)
        sizes, counts = self.sizes[lists][owners], counts[owners]
        # Even strides from a random start: distinct entries, at no more cost for a long list.
        first = rng.integers(np.maximum(self.sizes[lists], 1))[owners]
        places = self.starts[lists][owners] + (first + turns * sizes) // counts
        return owners, self.entries[places], sizes / counts


def with_data(
    whole: Complex, structure: Cells, nodes: Integers, edges: Integers, factors: Weights
) -> Complex:
    """Give a sample the data of its `nodes` and `edges`, with their weights times `factors`."""
    weights = factors if whole.weight_array is None else factors * whole.weight_array[edges]
    part = Complex(structure, nodes, weights)  # type: ignore[arg-type]
    part.x_0 = None if whole.x_0 is None else _take_rows(whole.x_0, torch.from_numpy(nodes))
    part.x_1, part.direction = (
        None if data is None else data[torch.from_numpy(edges)]
        for data in (whole.x_1, whole.direction)
    )
    return part


class NeighbourSampler:
    """Draws the neighbourhood of some nodes, hop by hop (Hamilton, Ying and Leskovec, 2017).

    A node with d edges takes k of them, and their weights are multiplied by d / k. An edge is left
    to the end that was reached first, or shared if both were reached together. So every edge of
    such a node keeps its weight on average, and learned degrees stay on the scale that they have
    in the whole graph. A simplex is kept if all its edges are.

    Parameters
    ----------
    cx : Complex
        A graph or a simplicial complex, with features.
    neighbours : sequence of int
        k for each hop.

    Examples
    --------
    >>> from topo_sheaf.lifting import from_edges
    >>> star = from_edges([(0, leaf) for leaf in range(1, 7)], 7, x=torch.eye(7))
    >>> part, rows = NeighbourSampler(star, [2]).sample(np.array([0]), np.random.default_rng(0))
    >>> part.shape, part.edge_weight
    ((3, 2), tensor([3., 3.]))
    """

    def __init__(self, cx: Complex, neighbours: Sequence[int]) -> None:
        if not cx.is_simplicial and any(cx.shape[2:]):
            raise ValueError(
                "Mini-batches are drawn from graphs and simplicial complexes, but this complex has "
                "polygons: leave out batch_size, or train on cx.skeleton(1)."
            )
        self.cx, self.neighbours = cx.to("cpu"), neighbours
        self.ends = self.cx.edges.numpy().ravel()
        degrees = np.bincount(self.ends, minlength=cx.shape[0])
        self.slots = Lists(self.ends.argsort(kind="stable"), degrees)
        self._marks = np.full(cx.shape[0], _UNSEEN)  # Scratch, wiped node by node after each use.

    def sample(self, seeds: Integers, rng: np.random.Generator) -> tuple[Complex, Tensor]:
        """Return a subcomplex, labelled by rows of the whole one, and the rows of `seeds` in it."""
        nodes, edges, factors = self._walk(seeds, rng)
        self._marks[nodes] = np.arange(len(nodes))
        structure, rows = self._cells(len(nodes), edges), self._marks[seeds]
        self._marks[nodes] = _UNSEEN
        return with_data(self.cx, structure, nodes, edges, factors), torch.from_numpy(rows)

    def _walk(
        self, seeds: Integers, rng: np.random.Generator
    ) -> tuple[Integers, Integers, Weights]:
        """Return the nodes and the edges that are reached, in order, and each edge's factor."""
        reached, taken, factors = [seeds], [], []
        self._marks[seeds] = 0
        for hop, most in enumerate(self.neighbours):
            _, slots, shares = self.slots.draw(reached[-1], most, rng)
            others = self.ends[slots ^ 1]
            hops = self._marks[others]
            taken.append(slots[hops >= hop] // 2)
            factors.append((shares / (1 + (hops == hop)))[hops >= hop])
            reached.append(distinct(others[hops == _UNSEEN]))
            self._marks[reached[-1]] = hop + 1
        edges, merged = np.unique(np.concatenate(taken), return_inverse=True)
        totals = np.bincount(merged, np.concatenate(factors), len(edges)).astype(np.float64)
        return np.sort(np.concatenate(reached)), edges, totals

    def _cells(self, n_nodes: int, edges: Integers) -> Simplices:
        """Renumber `edges` and the simplices on them. Renumbering keeps their order."""
        low, high = self._marks[self.ends.reshape(-1, 2)[edges]].T
        keys, kept = [np.arange(n_nodes), low * n_nodes + high], edges
        whole, width = self.cx.structure, self.cx.shape[0]
        for rank in range(2, self.cx.max_rank + 1 if isinstance(whole, Simplices) else 0):
            all_keys = whole.keys[rank]  # type: ignore[attr-defined]
            prefixes, cells = _between(all_keys, kept * width, width)
            faces = self.cx.incidence(rank).faces.numpy().reshape(-1, rank + 1)[cells]
            closed = (kept.take(kept.searchsorted(faces), mode="clip") == faces).all(1)
            kept = cells[closed]
            keys.append(prefixes[closed] * n_nodes + self._marks[all_keys[kept] % width])
        return Simplices(keys)
