"""Layers of any origin, run one after another on a complex."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, overload

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.domains.limits import MAX_ENTRIES
from topo_sheaf.interop.features import Features, fill_in, hand_over, read_features
from topo_sheaf.interop.layers import Layer, reset_layer, resolve, sheaves_of, split_names
from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.wiring import Wiring
from topo_sheaf.nn._inputs import check_features
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.edge_features import checked_edge_features
from topo_sheaf.nn.options import Fixed, Maps
from topo_sheaf.nn.ranks import key

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

#: Runs a layer, given its wiring, the features that it is to read, and the matrices.
Call = Callable[[Wiring, nn.Module, Features, Matrices], Features]


class Stack(nn.Module):
    """One module that feeds each of its layers the features and matrices that it wants.

    A rank that has no features when a layer needs them gets them from `lift_features`. When a
    layer reads none of the ranks that the one before it wrote, as when a layer on nodes follows
    one on edges, that output is averaged onto its ranks and added to them. A module that takes a
    lone tensor, such as ``ReLU``, acts on whatever the layer before it wrote.

    Parameters
    ----------
    layers : str or iterable
        Names from `layer_names`, in a list or separated by commas; modules; or pairs of a module
        and its `Wiring`. A module of your own is wired by the names of its parameters.
    channels : int, optional
        The width of the layers that are given by name.
    max_rank : int
        The top rank of those among them that let it be chosen.
    stalk_dim, maps, fixed
        The settings of the sheaf layers among them: see `SheafDiffusionLayer`.
    signed : bool
        Whether features above rank 0 are flows, and matrices carry orientations. Otherwise
        features describe their cells, and results do not depend on how nodes are numbered.
    residual : bool
        Whether a layer with no skip term of its own gives x + layer(x / √(1 + mean(x²))), with
        the mean over channels. Features then grow at most linearly with depth.
    dropout : float
        The dropout on what each layer after the first reads.
    max_entries : int
        Refuse a complex on which the layers' dense matrices together, or any one sparse matrix,
        would have more entries.
    edge_channels : int
        The width of ``cx.x_1``. The sheaf layers that are given by name learn their maps from it.
        Unless the stack is `signed`, it is also encoded and added to the features on the edges,
        before the first layer that reads those.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.karate_club_graph())
    >>> stack = Stack(["sheaf", "hsn", nn.ReLU(), "simplicial_sheaf"], channels=8)
    >>> stack(torch.randn(34, 8), cx).shape
    torch.Size([34, 8])
    >>> list(stack({"rank_0": torch.randn(34, 8)}, cx))
    ['rank_0', 'rank_1', 'rank_2']
    """

    def __init__(
        self,
        layers: str | Iterable[Layer],
        channels: int | None = None,
        *,
        max_rank: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (),
        signed: bool = False,
        residual: bool = False,
        dropout: float = 0.0,
        max_entries: int = MAX_ENTRIES,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        if channels is not None:
            check_count("channels", channels)
        check_count("max_rank", max_rank)
        check_count("max_entries", max_entries)
        check_count("edge_channels", edge_channels, least=0)
        check_option("signed", signed, (True, False))
        check_option("residual", residual, (True, False))
        check_probability("dropout", dropout)
        items = split_names(layers) if isinstance(layers, str) else list(layers)
        if not items:
            raise ValueError("A stack needs at least one layer, as in 'sheaf,hsn,sccn'.")
        self.signed, self.residual, self.dropout = signed, residual, dropout
        self.max_entries = max_entries
        self.in_channels = channels if isinstance(items[0], str) else None
        self.out_channels = channels if isinstance(items[-1], str) else None
        settings = {"max_rank": max_rank, "stalk_dim": stalk_dim, "maps": maps, "fixed": fixed}
        settings |= {"signed": signed, "edge_channels": edge_channels}
        resolved = [
            resolve(item, channels, settings | {"dropout": dropout * (index > 0)})
            for index, item in enumerate(items)
        ]
        self.layers = nn.ModuleList(module for module, _ in resolved)
        self.wirings = [wiring for _, wiring in resolved]
        on_edges = not signed and any(1 in wiring.reads for wiring in self.wirings if wiring)
        self.edge_encoder = None
        # Other libraries' layers use the name edge_channels for the width of hidden features.
        domains = {"edge_graph", "whole_complex"}
        ours = [module for module, wiring in resolved if wiring and domains & {*wiring.names}]
        self.edge_channels = max((getattr(layer, "edge_channels", 0) for layer in ours), default=0)
        if edge_channels and channels and on_edges:
            self.edge_encoder, self.edge_channels = (
                nn.Linear(edge_channels, channels),
                edge_channels,
            )

    @property
    def reads_edge_features(self) -> bool:
        """Whether any layer is given the features that the complex has on its edges."""
        wirings = filter(None, self.wirings)
        return bool(self.edge_channels) or any(wiring.reads_edge_features for wiring in wirings)

    @property
    def max_rank(self) -> int:
        """The highest rank whose cells any layer sees."""
        return max((wiring.max_rank for wiring in self.wirings if wiring), default=1)

    def reset_parameters(self) -> None:
        """Draw new weights for every layer that can."""
        for part in filter(None, [*self.layers, self.edge_encoder]):
            reset_layer(part)

    def penalty(self) -> Tensor:
        """Add up the layers' penalties, such as the commutativity defect of free maps."""
        terms = (layer.penalty() for layer in self.layers if hasattr(layer, "penalty"))  # type: ignore[operator]
        return sum(terms, torch.zeros(()))

    def structure(self, cx: Complex) -> tuple[Complex]:
        """Return the arguments that follow the features, as `fit` asks of a model."""
        return (cx,)

    @overload
    def forward(self, features: Tensor, cx: Complex | Matrices) -> Tensor: ...
    @overload
    def forward(
        self, features: Mapping[str, Tensor], cx: Complex | Matrices
    ) -> dict[str, Tensor]: ...
    def forward(
        self, features: Tensor | Mapping[str, Tensor], cx: Complex | Matrices
    ) -> Tensor | dict[str, Tensor]:
        """Run the layers.

        Parameters
        ----------
        features : torch.Tensor or dict, shape = (n_cells, channels)
            Node features, or the features of any ranks, keyed ``rank_0``, ``rank_1``, ...
        cx : Complex
            The complex. Its matrices are built on the first call, and last as long as it does.

        Returns
        -------
        torch.Tensor or dict
            For node features, the new node features. For a dict, those of every rank that has any.
        """
        xs, written, matrices = self.run(features, cx)
        if isinstance(features, Mapping):
            return {key(rank): xs[rank] for rank in sorted(xs)}
        return xs[0] if 0 in written else hand_over(xs, written, (0,), matrices)[0]

    def sheaves(self, features: Tensor | Mapping[str, Tensor], cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer that has one. Call `eval` first to stop dropout."""
        check_complex(cx)
        found: list[Sheaf] = []

        def call(wiring: Wiring, layer: nn.Module, xs: Features, matrices: Matrices) -> Features:
            domain = cx if wiring.reads_edge_features else cx.replace(x_1=None)
            found.extend(sheaves_of(layer, wiring.first_argument(xs, matrices), domain))
            return wiring.call(layer, xs, matrices)

        self.run(features, cx, call)
        return found

    def run(
        self,
        features: Tensor | Mapping[str, Tensor],
        cx: Complex | Matrices,
        call: Call = Wiring.call,
    ) -> tuple[Features, tuple[int, ...], Matrices]:
        """Return the features by rank, the ranks that were written last, and the matrices."""
        xs = read_features(features, cx.complex if isinstance(cx, Matrices) else cx)
        like = next(self.parameters(), next(iter(xs.values())))
        for rank, x in xs.items():
            xs[rank] = check_features(x, self.in_channels or x.shape[1], like, key(rank))
        matrices = self.matrices(cx, like)
        written, x_1 = tuple(xs), None
        if self.edge_channels or (matrices.x_1 is not None and not self.reads_edge_features):
            x_1 = checked_edge_features(self, matrices.x_1, like)
        for index, (layer, wiring) in enumerate(zip(self.layers, self.wirings, strict=True)):
            try:
                if wiring is None:
                    xs = xs | {rank: layer(xs[rank]) for rank in written}
                    continue
                if not set(written) & set(wiring.reads):
                    present = tuple(rank for rank in wiring.reads if rank in xs)
                    xs = hand_over(xs, written, present, matrices)
                xs = fill_in(xs, wiring.reads, matrices)
                if x_1 is not None and self.edge_encoder is not None and 1 in wiring.reads:
                    xs, x_1 = xs | {1: xs[1] + self.edge_encoder(x_1)}, None
                xs, written = xs | self._step(index, wiring, xs, matrices, call), wiring.written
            except RuntimeError as error:
                widths = {key(rank): x.shape[1] for rank, x in xs.items()}
                error.add_note(f"Layer {index}, {type(layer).__name__}, got the widths {widths}.")
                raise
        return xs, written, matrices

    def matrices(self, cx: Complex | Matrices, like: Tensor) -> Matrices:
        """Return the matrices of `cx`, unless the layers' dense ones would pass the limit."""
        if isinstance(cx, Complex):
            cx = Matrices.of(cx, like, self.signed, self.max_entries)
        counts = [
            (type(layer).__name__, wiring.dense(layer, cx))
            for layer, wiring in zip(self.layers, self.wirings, strict=True)
            if wiring and wiring.dense
        ]
        names = " and ".join(dict(counts))
        cx.check_size(f"the dense matrices of {names}", sum(count for _, count in counts))
        return cx

    def _step(
        self, index: int, wiring: Wiring, xs: Features, matrices: Matrices, call: Call
    ) -> Features:
        """Run one layer, with the dropout and the residual connection that it lacks itself."""
        layer = self.layers[index]
        if wiring.skip:
            return call(wiring, layer, xs, matrices)
        inputs = {
            k: dropout(xs[k], self.dropout, self.training and index > 0) for k in wiring.reads
        }
        if not self.residual:
            return call(wiring, layer, inputs, matrices)
        inputs = {rank: rms_norm(x, x.shape[1:], eps=1.0) for rank, x in inputs.items()}
        return {
            rank: xs[rank] + y if rank in xs and xs[rank].shape == y.shape else y
            for rank, y in call(wiring, layer, inputs, matrices).items()
        }

    def extra_repr(self) -> str:
        """Give the settings that act between layers."""
        return f"signed={self.signed}, residual={self.residual}"
