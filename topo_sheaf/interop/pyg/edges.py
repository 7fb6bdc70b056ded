"""Values on the columns of an ``edge_index``, moved to the undirected edges of its complex."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_features import mean_by_edge


def edge_rows(edge_index: Tensor, cx: Complex) -> Tensor:
    """Find each column's row among the complex's edges. A self-loop gets one past the last."""
    (low, high), n_nodes = cx.edges.T, cx.shape[0]
    first, second = edge_index.long().aminmax(dim=0) if edge_index.numel() else edge_index.long()
    keys, wanted = low * n_nodes + high, first * n_nodes + second
    rows = torch.searchsorted(keys, wanted)
    return rows.masked_fill(pad(keys, (0, 1), value=-1)[rows] != wanted, len(keys))


def both_directions(cx: Complex) -> Tensor:
    """Return the ``edge_index`` that lists a complex's edges, and then their reverses."""
    return torch.cat([cx.edges, cx.edges.flip(1)]).T.contiguous()


class EdgeMerger:
    """Merges values on the columns of an ``edge_index`` into one for each edge of its complex."""

    def __init__(self, edge_index: Tensor, cx: Complex) -> None:
        self.rows, self.n_edges = edge_rows(edge_index, cx), len(cx.edges)
        arcs = 2 * self.rows + (edge_index[0] > edge_index[1])
        counts = arcs.bincount(minlength=2 * self.n_edges + 2)
        #: How often each column's pair of nodes is listed, in that direction.
        self.repeats = counts[arcs]
        self._n_directions = counts.view(-1, 2)[:-1].count_nonzero(1)

    def weights(self, weight: Tensor) -> Tensor:
        """Add the weights of repeated columns, and average the directions that are listed.

        That is linear in `weight`, so it is smooth, and its slope is right at 0 too.
        """
        return (
            weight.new_zeros(self.n_edges + 1).index_add(0, self.rows, weight)[:-1]
            / self._n_directions
        )

    def attributes(self, values: Tensor) -> Tensor:
        """Return the mean of each edge's values, or its first if they are not floating-point."""
        if values.is_floating_point():
            return mean_by_edge(values, self.rows, self.n_edges)
        columns = torch.arange(len(self.rows), device=self.rows.device)
        first = columns.new_full((self.n_edges + 1,), len(columns))
        return values[first.scatter_reduce(0, self.rows, columns, "amin")[:-1]]
