"""The classifier of whole edge flows."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.nn._inputs import dense
from topo_sheaf.nn.chunks import on_current_backend
from topo_sheaf.nn.heads.flows import FlowHead
from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.models.simplicial import SimplicialSheafNetwork
from topo_sheaf.nn.options import Activation, Maps, Orthogonal
from topo_sheaf.nn.ranks import ByRank, Cells, checked_chain, key
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class FlowClassifier(nn.Module):
    """Classify whole edge flows, in a way that no choice of orientations changes.

    A `SimplicialSheafNetwork` diffuses on the edges alone. The magnitudes of its output are summed
    over the edges of each flow, normalised, and read out by two linear layers. Those sums are the
    same for a flow and its reverse: to tell them apart, give the model reference flows.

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
    reference_channels : int
        The number of reference flows that `forward` is given.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = FlowClassifier(1, 8, 2)
    >>> model(torch.randn(6, 1), ts.lift(nx.complete_graph(4))).shape
    torch.Size([1, 2])
    >>> model(torch.randn(5, 6, 1), ts.lift(nx.complete_graph(4))).shape
    torch.Size([5, 2])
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
        reference_channels: int = 0,
    ) -> None:
        super().__init__()
        check_count("out_channels", out_channels)
        self.network = SimplicialSheafNetwork(
            in_channels, hidden_channels, hidden_channels, n_layers, max_rank, stalk_dim, maps,
            ranks=[1], signed=signed, flat=flat, defect_weight=defect_weight, orthogonal=orthogonal,
            update_func=update_func, dropout=dropout,
        )  # fmt: skip
        self.hidden_channels, self.ranks = hidden_channels, (1,)
        self.readout = FlowHead(hidden_channels, out_channels, reference_channels)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def structure(self, cx: Complex) -> tuple[ByRank, ByRank]:
        """Return the incidences and adjacencies that can follow the flows in place of `cx`."""
        return self.network.structure(cx)

    def embed(self, x_1: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return, under ``"rank_1"``, the hidden flows whose magnitudes the head adds up."""
        return {key(1): self._hidden(x_1, cx)}

    def _hidden(self, x_1: Tensor, incidences: Cells, adjacencies: ByRank | None = None) -> Tensor:
        """Run the network on one flow, or on several that share their complex."""
        if getattr(x_1, "ndim", 2) != 3:
            return self.network({key(1): x_1}, incidences, adjacencies)[key(1)]
        if not len(x_1):
            raise ValueError(f"x_1 has shape {tuple(x_1.shape)}, but expected one flow or more.")
        x_1 = dense(x_1)
        chain = checked_chain({1: x_1[0]}, incidences, adjacencies, self.network.max_rank)
        hidden = self.network({key(1): x_1.flatten(0, 1)}, _repeated(chain, len(x_1)))[key(1)]
        return hidden.unflatten(0, x_1.shape[:2])

    def forward(
        self,
        x_1: Tensor,
        incidences: Cells,
        adjacencies: ByRank | None = None,
        batch: Tensor | None = None,
        reference: Tensor | None = None,
    ) -> Tensor:
        """Return logits of shape ``(n_flows, out_channels)``.

        Parameters
        ----------
        x_1 : torch.Tensor, shape = (n_edges, in_channels) or (n_flows, n_edges, in_channels)
            The flow along each edge's orientation, or several flows on the same complex.
        incidences : Complex, or dict of torch.Tensor
            The complex, or its signed incidence matrices by rank.
        adjacencies : dict of torch.Tensor, optional
            Beside matrices, ``"rank_0"`` weights the edges.
        batch : torch.Tensor, shape = (n_edges,), optional
            The flow, counted from 0, that each edge of a disjoint union belongs to.
        reference : torch.Tensor, shape = (n_edges, reference_channels), optional
            Fixed flows on the same edges, such as those of `topo_sheaf.lifting.reference_flows`.
        """
        return self.readout(self._hidden(x_1, incidences, adjacencies), batch, reference)

    def embed_examples(
        self,
        x_1: Tensor,
        incidences: Cells,
        adjacencies: ByRank | None = None,
        batch: Tensor | None = None,
        reference: Tensor | None = None,
    ) -> Tensor:
        """Return ``(n_flows, hidden_channels)`` features of whole flows, for `forward`'s inputs."""
        return self.readout.embed(self._hidden(x_1, incidences, adjacencies), batch, reference)

    def penalty(self) -> Tensor:
        """Return the weighted commutativity defect of the latest call, to add to the loss."""
        return self.network.penalty()

    def sheaves(self, x_1: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each layer. Call `eval` first to stop dropout."""
        return self.network.sheaves({key(1): x_1}, cx)


def _repeated(chain: ChainComplex, count: int) -> ChainComplex:
    """Repeat the incidences for each flow of a batch, since each flow learns its own maps."""

    def repeat(step: Incidence) -> Incidence:
        n_faces, n_cells = step.shape
        copy = torch.arange(count, device=step.faces.device)[:, None]
        faces, cells = (step.faces + n_faces * copy).ravel(), (step.cells + n_cells * copy).ravel()
        return Incidence(faces, cells, step.signs.repeat(count), (n_faces * count, n_cells * count))

    steps = [step.patterns(("repeated", count), partial(repeat, step)) for step in chain.incidences]
    weight = None if chain.edge_weight is None else chain.edge_weight.repeat(count)
    return ChainComplex([on_current_backend(step) for step in steps], weight)
