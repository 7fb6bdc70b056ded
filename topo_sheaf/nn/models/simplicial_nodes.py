"""The simplicial sheaf network that classifies nodes."""

from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.models.lifted import LiftedNetwork
from topo_sheaf.nn.models.simplicial import SimplicialLayers
from topo_sheaf.nn.options import Activation, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SimplicialNodeClassifier(LiftedNetwork):
    """Lift encoded node features to every rank, diffuse them, and average them back to the nodes.

    The signs of the incidences are not read, so predictions do not depend on how the nodes are
    numbered. The read-out is linear in each node's own features and in the mean of those on the
    cells of each rank around it.

    `NSD` and `SimplicialSheafLayer` describe the parameters that are not listed here.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    max_rank : int
        The highest rank that has features. With 1, the model is the graph-only control.
    edge_channels : int
        The width of ``cx.x_1``. It is encoded, and added to what the edges get from their nodes.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = SimplicialNodeClassifier(5, 8, 3)
    >>> model(torch.randn(4, 5), ts.lift(nx.complete_graph(4))).shape
    torch.Size([4, 3])
    """

    layer_type = SimplicialSheafLayer
    layers: SimplicialLayers

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        max_rank: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        flat: bool = True,
        defect_weight: float = 0.1,
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "tanh",
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_count("n_layers", n_layers)
        layer = partial(
            self.layer_type, hidden_channels, max_rank, stalk_dim, maps, signed=False, flat=flat,
            defect_weight=defect_weight, orthogonal=orthogonal, update_func=update_func,
            dropout=dropout,
        )  # fmt: skip
        self.layers = SimplicialLayers(layer() for _ in range(n_layers))
        self.add_ranks(max_rank, edge_channels)

    def penalty(self) -> Tensor:
        """Return the weighted commutativity defect of the latest call, to add to the loss."""
        return self.layers.penalty()

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        check_complex(cx)
        return self.layers.sheaves(self._lifted(x_0, cx)[0], cx)
