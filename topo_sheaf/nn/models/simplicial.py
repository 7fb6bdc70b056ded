"""Networks of simplicial sheaf layers."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.edge_features import report_ignored
from topo_sheaf.nn.encoders import RankEncoders
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer, checked_ranks
from topo_sheaf.nn.options import Activation, Maps, Orthogonal
from topo_sheaf.nn.ranks import ByRank, Cells, check_keys, key, on_ranks, rank_matrices
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SimplicialLayers(nn.ModuleList):
    """`SimplicialSheafLayer`s in a row, called as one of them is."""

    def __iter__(self) -> Iterator[SimplicialSheafLayer]:
        return super().__iter__()  # type: ignore[return-value]

    def forward(
        self, features: ByRank, incidences: Cells, adjacencies: ByRank | None = None
    ) -> ByRank:
        """Run every layer."""
        for layer in self:
            features = layer(features, incidences, adjacencies)
        return features

    def penalty(self) -> Tensor:
        """Add up the layers' penalties."""
        first, *others = (layer.penalty() for layer in self)
        return sum(others, first)

    def sheaves(self, features: ByRank, cx: Complex) -> list["Sheaf"]:
        """Return each layer's sheaf on `cx`."""
        sheaves = []
        for layer in self:
            sheaves.append(layer.sheaf(features, cx))
            features = layer(features, cx)
        return sheaves


class SimplicialSheafNetwork(nn.Module):
    """A linear encoder on each rank, `SimplicialSheafLayer`s, and a linear read-out on each rank.

    It is called as TopoModelX's ``SCCN`` is. If it reads signs, nothing above rank 0 has a bias,
    so that flows in give flows out. `SimplicialSheafLayer` describes the other parameters.

    Parameters
    ----------
    in_channels : int or dict of int
        The width of the input, on every rank or under each rank's key.
    hidden_channels, out_channels : int
        The widths of the layers, a multiple of `stalk_dim`, and of the output.
    n_layers : int
        The number of layers.
    ranks : iterable of int, optional
        The ranks that have features. By default, the keys of `in_channels`, or all.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = SimplicialSheafNetwork({"rank_0": 5, "rank_1": 1}, 8, 3)
    >>> features = {"rank_0": torch.randn(4, 5), "rank_1": torch.randn(6, 1)}
    >>> model(features, ts.lift(nx.complete_graph(4)))["rank_1"].shape
    torch.Size([6, 3])
    """

    layer_type = SimplicialSheafLayer

    def __init__(
        self,
        in_channels: int | Mapping[str, int],
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        max_rank: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        ranks: Iterable[int] | None = None,
        signed: bool = True,
        flat: bool = True,
        defect_weight: float = 0.1,
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "tanh",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_count("out_channels", out_channels)
        self.ranks, self.max_rank, self.signed = checked_ranks(ranks, max_rank), max_rank, signed
        if not isinstance(in_channels, Mapping):
            in_channels = {key(rank): in_channels for rank in self.ranks}
        elif ranks is None:
            self.ranks = tuple(rank for rank in self.ranks if key(rank) in in_channels)
        if not in_channels or set(in_channels) != set(map(key, self.ranks)):
            raise ValueError(
                f"in_channels has the keys {list(in_channels)}, but expected one such as 'rank_1' "
                f"for each rank that has features, up to max_rank={max_rank}."
            )
        check_count("n_layers", n_layers)
        layer = partial(
            self.layer_type, hidden_channels, max_rank, stalk_dim, maps, ranks=self.ranks,
            signed=signed, flat=flat, defect_weight=defect_weight, orthogonal=orthogonal,
            update_func=update_func, dropout=dropout,
        )  # fmt: skip
        self.layers = SimplicialLayers(layer() for _ in range(n_layers))
        self.hidden_channels = hidden_channels
        self.encoders, self.readouts = RankEncoders(), nn.ModuleDict()
        for rank in self.ranks:
            name, bias = key(rank), rank == 0 or not signed
            check_count("in_channels", in_channels[name])
            self.encoders[name] = nn.Linear(in_channels[name], hidden_channels, bias)
            self.readouts[name] = nn.Linear(hidden_channels, out_channels, bias)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def structure(self, cx: Complex) -> tuple[ByRank, ByRank]:
        """Return the incidences and adjacencies that can follow the features in place of `cx`."""
        return rank_matrices(cx, self.max_rank, dtype=next(self.parameters()).dtype)

    def encode(self, features: ByRank) -> dict[str, Tensor]:
        """Turn each rank's input into hidden features."""
        check_keys("features", features, self.ranks, "or build the model with other ranks=")
        return self.encoders(features)

    def embed(
        self, features: ByRank, incidences: Cells, adjacencies: ByRank | None = None
    ) -> dict[str, Tensor]:
        """Return the hidden features of each rank after the last layer."""
        hidden, x_1 = self.encode(features), getattr(incidences, "x_1", None)
        if x_1 is not None and (1 not in self.ranks or features[key(1)].shape != x_1.shape):
            report_ignored(type(self).__name__)
        return self.layers(hidden, incidences, adjacencies)

    def forward(self, features: Any, incidences: Cells, adjacencies: ByRank | None = None) -> Any:
        """Return ``(n_cells, out_channels)`` for each rank. The call is that of the layers."""
        if isinstance(features, Tensor) and isinstance(incidences, Complex):
            features = on_ranks(features, incidences, self.ranks, self.signed)
            return self.forward(features, incidences, adjacencies)[key(self.ranks[0])]
        hidden = self.embed(features, incidences, adjacencies)
        return {name: readout(hidden[name]) for name, readout in self.readouts.items()}

    def penalty(self) -> Tensor:
        """Return the weighted commutativity defect of the latest call, to add to the loss."""
        return self.layers.penalty()

    def sheaves(self, features: ByRank | Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        if isinstance(features, Tensor):
            features = on_ranks(features, cx, self.ranks, self.signed)
        return self.layers.sheaves(self.encode(features), cx)
