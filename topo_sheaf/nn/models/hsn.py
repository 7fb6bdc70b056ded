"""The High Skip Network."""

from collections.abc import Iterator

import torch
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.chain_complex import averaging
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.roots import magnitude
from topo_sheaf.linalg.stored import entries_of
from topo_sheaf.nn._inputs import Edges, check_matrix, checked_graph
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.layers.graph_operators import adjacency
from topo_sheaf.nn.layers.hsn import HSNLayer
from topo_sheaf.nn.models.network import GraphNetwork


def row_means(matrix: Tensor, transposed: bool = False) -> Operator:
    """Return ``|matrix|``, or its transpose, with every row that is not empty summing to 1.

    Sigmoids are positive, so anything but a mean of them would grow with the degree.

    Examples
    --------
    >>> import torch
    >>> row_means(torch.tensor([[1.0, -3.0], [0.0, 0.0]])).to_dense()
    tensor([[0.2500, 0.7500],
            [0.0000, 0.0000]])
    """
    entries = entries_of(matrix)

    def build(values: Tensor) -> Operator:
        targets, sizes = entries.cols if transposed else entries.rows, magnitude(values)
        sums = blocks.sum_by(sizes, targets, entries.shape[transposed])
        operator = entries.operator(sizes / sums.masked_fill(sums == 0, 1)[targets])
        return operator.T if transposed else operator

    return entries.from_values(matrix, ("row means", transposed), build)


class HSN(GraphNetwork):
    """An encoder, high skip layers and a linear read-out, for predictions on nodes.

    The layers get unsigned matrices, divided by degrees so that every hop takes a mean. Thus
    predictions do not depend on how the nodes are numbered, and the sigmoids do not saturate.

    The parameters that are not listed here are those of `NSD`.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    residual : bool
        Whether each layer's output is added to its input, or replaces it. It is divided by
        `n_layers` first. The layer has no term for a node's own features, so without this an
        isolated node loses them.

    Examples
    --------
    >>> import torch
    >>> edge = torch.tensor([[-1.0], [1.0]]), torch.tensor([[0.0, 1.0], [1.0, 0.0]])
    >>> HSN(5, 8, 3)(torch.randn(2, 5), *edge).shape
    torch.Size([2, 3])

    References
    ----------
    .. [1] Hajij, Ramamurthy, Guzmán-Sáenz and Zamzmi. High skip networks: a higher order
        generalization of skip connections. ICLR 2022 workshop on geometrical and topological
        representation learning. https://openreview.net/pdf?id=Sc8glB-k6e9
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        residual: bool = True,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        self.residual = residual
        self.layers.extend(HSNLayer(hidden_channels) for _ in range(n_layers))

    def hidden_states(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        x_0 = self.encode(x_0)
        down, hop, up = self._means(x_0, incidence_1, adjacency_0)
        yield x_0
        for index, layer in enumerate(self.layers):
            dropped = dropout(x_0, self.dropout, self.training and index > 0)
            update = layer(dropped, down, hop, incidence_1_transpose=up)
            x_0 = x_0.add(update, alpha=1 / len(self.layers)) if self.residual else update
            yield x_0

    def _means(self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None) -> list[Operator]:
        """Return the means from edges to nodes, between nodes, and from nodes to edges."""
        if isinstance(incidence_1, Tensor) and adjacency_0 is not None:
            checked_graph(self, x_0, incidence_1)
            check_matrix("adjacency_0", adjacency_0, (len(x_0), len(x_0)), x_0)
            return [row_means(incidence_1), row_means(adjacency_0), row_means(incidence_1, True)]
        graph = checked_graph(self, x_0, incidence_1, adjacency_0)
        dtype = torch.promote_types(x_0.dtype, torch.float32)
        hop = adjacency(graph, dtype, "mean", keep_isolated=False)
        return [averaging(graph, dtype, downward=True), hop, averaging(graph, dtype)]
