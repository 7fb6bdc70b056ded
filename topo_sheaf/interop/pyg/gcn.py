"""PyG's graph convolution as a control, with the call and the encoder of our models."""

from typing import cast

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.backends import WHOLE
from topo_sheaf.linalg.operator import BlockMatrix
from topo_sheaf.nn.layers.graph_operators import adjacency
from topo_sheaf.nn.models.controls import MLP


class GCN(MLP):
    """`MLP` with PyG's ``GCNConv`` and relu for each layer, and with the same arguments.

    The normalised adjacency is built once for each graph, as the CSR matrix that PyG runs fastest.

    Examples
    --------
    >>> GCN(5, 8, 3)(torch.randn(2, 5), torch.tensor([[-1.0], [1.0]])).shape
    torch.Size([2, 3])
    """

    reads_edges = True

    def _layer(self, channels: int) -> nn.Module:
        return GCNConv(channels, channels, normalize=False)

    def _step(self, layer: nn.Module, x_0: Tensor, graph: Graph) -> Tensor:
        dtype = self.readout.weight.dtype
        matrix = graph.memo(("gcn", dtype), lambda: _normalized(graph.on(WHOLE), dtype))
        with torch.autocast(x_0.device.type, enabled=False):  # CSR products refuse half precision.
            return layer(x_0.to(dtype), matrix).relu()


def _normalized(graph: Graph, dtype: torch.dtype) -> Tensor:
    """Return (D + I)^(-1/2) (A + I) (D + I)^(-1/2). New weights reuse the sorted indices."""
    matrix = cast(BlockMatrix, adjacency(graph, dtype, "augmented"))
    layout = matrix.pattern.layout()
    return layout.csr.matrix(matrix.values[layout.slots].to(dtype))
