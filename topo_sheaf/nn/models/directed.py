"""Sheaf networks on directed graphs."""

from collections.abc import Mapping
from typing import Any, Literal

from topo_sheaf._checks import check_option
from topo_sheaf.nn.layers.in_out import InOutSheafLayer
from topo_sheaf.nn.layers.phase import PhaseSheafLayer
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Learner, Maps, Orthogonal, changed

_OWN_SETTINGS = {"in_out": {"incoming_share", "residual"}, "phase": {"charge"}}


class DirectedSheafNetwork(SheafNetwork):
    """An encoder, layers that follow the arcs of a complex, and a linear read-out.

    `NSD` and the layers describe the parameters that are not listed here.

    Parameters
    ----------
    transport : {"in_out", "phase"}
        Read incoming and outgoing arcs with separate weights, or let each arc turn its message by
        a phase. The layers are `InOutSheafLayer` and `PhaseSheafLayer`.
    charge : float
        The phase of an arc, as a share of a full turn.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = DirectedSheafNetwork(5, 8, 2, transport="phase")
    >>> model(torch.randn(3, 5), ts.lift(nx.path_graph(3, nx.DiGraph))).shape
    torch.Size([3, 2])
    """

    layer_type: Any = InOutSheafLayer
    follows_arcs = True

    @called_like_nsd
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        transport: Literal["in_out", "phase"] = "in_out",
        incoming_share: float = 0.5,
        residual: bool = True,
        charge: float = 0.25,
        learner: Learner = "linear",
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_option("transport", transport, _OWN_SETTINGS)
        own = changed(
            DirectedSheafNetwork, incoming_share=incoming_share, residual=residual, charge=charge
        )
        if lacking := own.keys() - _OWN_SETTINGS[transport]:
            raise ValueError(f"transport={transport!r} has no {min(lacking)}: leave that out.")
        if transport == "phase":
            self.layer_type = PhaseSheafLayer
        self.add_layers(
            n_layers, stalk_dim, maps, learner=learner, orthogonal=orthogonal, gate=gate,
            map_dropout=map_dropout, edge_channels=edge_channels, **own,
        )  # fmt: skip

    @staticmethod
    def idle_settings(settings: Mapping[str, Any]) -> set[str]:
        """Name the settings of the kind of transport that is not chosen."""
        return _OWN_SETTINGS["phase" if settings["transport"] == "in_out" else "in_out"]
