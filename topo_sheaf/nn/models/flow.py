"""The classifier of whole edge flows."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.heads.flows import FlowHead
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.models.simplicial import SimplicialSheafNetwork
from topo_sheaf.nn.options import Activation, Maps, Orthogonal
from topo_sheaf.nn.ranks import ByRank, Cells, key
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class FlowClassifier(nn.Module):
    """Classify whole edge flows, in a way that no choice of orientations changes.

    A `SimplicialSheafNetwork` diffuses on the edges alone. The magnitudes of its output are summed
    over the edges of each flow, normalised, and read out by two linear layers.

    `SimplicialSheafLayer` describes the parameters that are not listed here.

    Parameters
    ----------
    in_channels : int
        The number of flows on each edge.
    hidden_channels : int
        The width of the layers: a multiple of `stalk_dim`.
    out_channels : int
        The number of classes.
    n_layers : int
        The number of layers.
    update_func : {"tanh", None, "elu", "relu", "leaky_relu", "sigmoid"}
        The activation σ. All but the first two lose the invariance to orientations.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = FlowClassifier(1, 8, 2)
    >>> model(torch.randn(6, 1), ts.lift(nx.complete_graph(4))).shape
    torch.Size([1, 2])
    """

    task, layer_type = "flow", SimplicialSheafLayer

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
        *,
        signed: bool = True,
        flat: bool = True,
        defect_weight: float = 0.1,
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "tanh",
    ) -> None:
        super().__init__()
        check_count("out_channels", out_channels)
        self.network = SimplicialSheafNetwork(
            in_channels, hidden_channels, hidden_channels, n_layers, max_rank, stalk_dim, maps,
            ranks=[1], signed=signed, flat=flat, defect_weight=defect_weight, orthogonal=orthogonal,
            update_func=update_func, dropout=dropout,
        )  # fmt: skip
        self.hidden_channels, self.ranks = hidden_channels, (1,)
        self.readout = FlowHead(hidden_channels, out_channels)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def structure(self, cx: Complex) -> tuple[ByRank, ByRank]:
        """Return the incidences and adjacencies that can follow the flows in place of `cx`."""
        return self.network.structure(cx)

    def embed(self, x_1: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return, under ``"rank_1"``, the hidden flows whose magnitudes the head adds up."""
        return self.network({key(1): x_1}, cx)

    def forward(
        self,
        x_1: Tensor,
        incidences: Cells,
        adjacencies: ByRank | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        """Return logits of shape ``(n_flows, out_channels)``.

        Parameters
        ----------
        x_1 : torch.Tensor, shape = (n_edges, in_channels)
            The flow along each edge's orientation.
        incidences : Complex, or dict of torch.Tensor
            The complex, or its signed incidence matrices by rank.
        adjacencies : dict of torch.Tensor, optional
            Beside matrices, ``"rank_0"`` weights the edges.
        batch : torch.Tensor, shape = (n_edges,), optional
            The flow, counted from 0, that each edge of a disjoint union belongs to.
        """
        flows = self.network({key(1): x_1}, incidences, adjacencies)[key(1)]
        return self.readout(flows, batch)

    def penalty(self) -> Tensor:
        """Return the weighted commutativity defect of the latest call, to add to the loss."""
        return self.network.penalty()

    def sheaves(self, x_1: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        return self.network.sheaves({key(1): x_1}, cx)
