"""A model around a stack of layers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.limits import MAX_ENTRIES
from topo_sheaf.interop.features import hand_over
from topo_sheaf.interop.layers import Layer, settings_taken
from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.pooling import POOLS, Pool, pool_cells
from topo_sheaf.interop.stack import Stack
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.options import Fixed, Maps
from topo_sheaf.nn.ranks import key

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class MixedNetwork(Network):
    """An encoder, a residual `Stack` and a linear read-out, for nodes or for whole complexes.

    The read-out sees every rank that has features: averaged onto the nodes and added to theirs,
    or pooled over each complex.

    The parameters that are not listed here are those of `Network`.

    Parameters
    ----------
    layers : str or iterable
        The layers, as in ``"sheaf,hsn,sccn"``. `Stack` describes the other ways to list them.
    stalk_dim : int
        The number of learned stalk dimensions of the sheaf layers that are given by name.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map that those layers learn.
    fixed : sequence of {"low_pass", "high_pass"}
        Further stalk dimensions, for those of them that can have any.
    pool : {None, "mean", "sum", "max"}
        Predict for each complex of a batch, with `pool_cells`. By default, predict for each node.
    residual : bool
        Whether a layer that has no skip term of its own is given one.
    max_rank : int
        The highest rank of the named layers that let it be chosen.
    signed : bool
        Whether features above rank 0 are flows, and matrices carry orientations.
    max_entries : int
        Refuse a complex on which the layers' matrices would have more entries.
    edge_channels : int
        The width of ``cx.x_1``, which the map learners and the layers on edges then read.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> cx, x_0 = ts.lift(nx.karate_club_graph()), torch.randn(34, 5)
    >>> MixedNetwork(5, 8, 2, "sheaf,hsn")(x_0, cx).shape
    torch.Size([34, 2])
    >>> MixedNetwork(5, 8, 2, "sheaf,simplicial_sheaf", pool="mean")(x_0, cx).shape
    torch.Size([1, 2])
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        layers: str | Iterable[Layer] = "sheaf,hsn",
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        pool: Pool | None = None,
        residual: bool = True,
        max_rank: int = 2,
        signed: bool = False,
        max_entries: int = MAX_ENTRIES,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        check_option("pool", pool, (None, *POOLS))
        self.pool = pool
        stack = Stack(
            layers, hidden_channels, max_rank=max_rank, stalk_dim=stalk_dim, maps=maps, fixed=fixed,
            signed=signed, residual=residual, dropout=dropout, max_entries=max_entries,
            edge_channels=edge_channels,
        )  # fmt: skip
        self.layers.append(stack)
        self.edge_channels = stack.edge_channels
        wirings = filter(None, self.stack.wirings)
        self.ranks = sorted({0}.union(*(wiring.written for wiring in wirings)))
        if pool is not None:
            self.readout = nn.Linear(len(self.ranks) * hidden_channels, out_channels)

    @staticmethod
    def idle_settings(settings: Mapping[str, Any]) -> set[str]:
        """Name the settings of sheaves that none of ``settings["layers"]`` takes."""
        return {"maps", "stalk_dim", "fixed"} - settings_taken(settings["layers"])

    @property
    def stack(self) -> Stack:
        """The layers."""
        return self.layers[0]  # type: ignore[return-value]

    def structure(self, cx: Complex) -> tuple[Complex]:
        """Return the arguments that follow the features, or refuse a complex that is too large."""
        self.stack.matrices(cx, self.readout.weight)
        return (cx,)

    def penalty(self) -> Tensor:
        """Add up the layers' penalties."""
        return self.stack.penalty()

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer that has one. Call `eval` first to stop dropout."""
        return self.stack.sheaves(self.encode(x_0), cx)

    def embed(self, x_0: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return the hidden features after the stack, on each of `ranks`."""
        xs = self.stack.run(self.encode(x_0), cx)[0]
        return {key(rank): xs[rank] for rank in self.ranks}

    def forward(self, x_0: Tensor, cx: Complex | Matrices) -> Tensor:
        """Return logits, with a row for each node or, if pooling, for each complex.

        `x_0` is ``(n_nodes, in_channels)``, sparse or dense.
        """
        xs, _, matrices = self.stack.run(self.encode(x_0), cx)
        if self.pool is None:
            return self.readout(hand_over(xs, tuple(self.ranks[1:]), (0,), matrices)[0])
        features = {key(rank): xs[rank] for rank in self.ranks}
        return self.readout(pool_cells(features, matrices.complex, self.pool, matrices.signed))
