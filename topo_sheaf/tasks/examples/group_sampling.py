"""Parts of a hypergraph around a few nodes, in a time that does not grow with its hyperedges."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList, Integers
from topo_sheaf.core.domains.edge_lists import distinct
from topo_sheaf.core.domains.hyperedges import Hyperedges
from topo_sheaf.tasks.examples.sampling import Lists, with_data


class GroupSampler:
    """Draws the neighbourhood of some nodes of a hypergraph, hop by hop.

    A node that lies in d hyperedges takes k of them, and each of those brings k of its members. A
    hyperedge then consists of these and of the nodes that took it. Its weight is multiplied by the
    mean of d / k over the nodes that took it first, which keeps degrees near their scale in the
    whole hypergraph.

    Parameters
    ----------
    cx : Complex
        A hypergraph, with features.
    neighbours : sequence of int
        k for each hop.

    Examples
    --------
    >>> from topo_sheaf.lifting import from_hyperedges
    >>> hg = from_hyperedges([range(1000)], 1000)
    >>> GroupSampler(hg, [5]).sample(np.array([0]), np.random.default_rng(0))[0].shape
    (6, 1)
    """

    def __init__(self, cx: Complex, neighbours: Sequence[int]) -> None:
        if any(cx.shape[2:]):
            raise ValueError(
                "Mini-batches are not drawn from the higher ranks of a combinatorial complex: "
                "leave out batch_size, or train on cx.skeleton(1)."
            )
        self.cx, self.neighbours = cx.to("cpu"), neighbours
        cells = cx.structure.cell_list(1)
        self.members = Lists(*cells)
        by_node = cells.owners[cells.corners.argsort(kind="stable")]
        self.groups = Lists(by_node, np.bincount(cells.corners, minlength=cx.shape[0]))

    def sample(self, seeds: Integers, rng: np.random.Generator) -> tuple[Complex, Tensor]:
        """Return a hypergraph, labelled by rows of the whole one, and the rows of `seeds` in it."""
        width, nodes, frontier = self.cx.shape[0], distinct(seeds), seeds
        incidences, taken, factors = [], [], []
        for most in self.neighbours:
            takers, groups, shares = self.groups.draw(frontier, most, rng)
            unique, merged, counts = np.unique(groups, return_inverse=True, return_counts=True)
            owners, members, _ = self.members.draw(unique, most, rng)
            incidences += [groups * width + frontier[takers], unique[owners] * width + members]
            taken.append(unique)
            factors.append(np.bincount(merged, shares, len(unique)) / counts)
            frontier = np.setdiff1d(distinct(members), nodes, assume_unique=True)
            nodes = np.sort(np.concatenate([nodes, frontier]))
        rows, firsts = np.unique(np.concatenate(taken), return_index=True)
        owners, members = np.divmod(distinct(np.concatenate(incidences)), width)
        cells = CellList(nodes.searchsorted(members), np.bincount(rows.searchsorted(owners)))
        structure = Hyperedges(len(nodes), [cells]).skeleton(self.cx.max_rank)
        part = with_data(self.cx, structure, nodes, rows, np.concatenate(factors)[firsts])
        return part, torch.from_numpy(nodes.searchsorted(seeds))
