"""A residual block, for deep networks, around any layer on nodes."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, gelu

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.normalization import (
    Normalization,
)
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
    check_features,
    dense,
)
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.layers.attention import SheafAttentionLayer
from topo_sheaf.nn.layers.base import GraphLayer, SheafLayer
from topo_sheaf.nn.layers.bundle import HOPS, BundleLayer
from topo_sheaf.nn.layers.connection import ConnectionLayer
from topo_sheaf.nn.layers.convolution import SheafConvLayer
from topo_sheaf.nn.layers.cooperative import CooperativeSheafLayer
from topo_sheaf.nn.layers.polynomial import PolynomialSheafLayer
from topo_sheaf.nn.options import Fixed, Kernel, Learner, Maps, Orthogonal, changed, taken_by
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


OperatorName = Literal[
    "laplacian", "connection", "attention", "polynomial", "bundle", "cooperative",
    "sum", "mean", "symmetric",
]  # fmt: skip
OPERATORS: dict[str, Callable[..., nn.Module]] = {
    "laplacian": SheafConvLayer,
    "connection": partial(ConnectionLayer, epsilon=False),
    "attention": partial(SheafAttentionLayer, residual=False),
    "polynomial": partial(PolynomialSheafLayer, epsilon=False),
    "bundle": partial(BundleLayer, residual=False, degree=1),
    "cooperative": partial(CooperativeSheafLayer, epsilon=False, directed=False),
    **{hop: partial(BundleLayer, residual=False, kernel=hop) for hop in HOPS},
}
"""The layers that a block builds by name. It builds them with no activation."""


class ResidualSheafLayer(nn.Module):
    r"""Normalise, propagate, and add an MLP of a node's own features and of what it received.

    .. math::
        Z = \mathrm{dropout}(\mathrm{BatchNorm}(X)), \quad
        X \leftarrow X + \mathrm{MLP}([Z \Vert P(Z)])

    The MLP has one hidden layer, twice as wide as the features, and gelu. The parameters that are
    not listed here go to the layer that `operator` names, which must have those that you change.

    Parameters
    ----------
    operator : str or torch.nn.Module
        What the block propagates with. P is ``"laplacian"`` for I - Δ, ``"connection"``,
        ``"attention"``, ``"polynomial"``, ``"cooperative"``, ``"bundle"`` for a `BundleLayer` cut
        to one hop, or ``"sum"``, ``"mean"`` or ``"symmetric"`` for one with that `kernel`. Or a
        layer of yours, which has this block's call and keeps the width.
    dropout : float
        The dropout on Z.
    n_bundles : int, optional
        The number of bundles of frames at a node, for the operators that have them.
    degree : int, optional
        The degree of the polynomial operator, or the number of hops of the bundle operator.
    time : float, optional
        How long the bundle operator diffuses.
    kernel : {"heat", "sum", "mean", "symmetric"}, optional
        The bundle operator's kernel.
    epsilon : bool, optional
        Whether the operator learns the weight of its own skip term. By default it does not.
    residual : bool, optional
        Whether an attention or bundle operator adds its own input. By default it does not.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> ResidualSheafLayer(8, operator="bundle")(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        operator: OperatorName | nn.Module = "laplacian",
        dropout: float = 0.0,
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        map_dropout: float | None = None,
        n_bundles: int | None = None,
        degree: int | None = None,
        time: float | None = None,
        kernel: Kernel | None = None,
        epsilon: bool | None = None,
        residual: bool | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        check_count("channels", channels)
        check_probability("dropout", dropout)
        self.channels, self.dropout = channels, dropout
        self.norm = nn.BatchNorm1d(channels)
        settings = changed(
            ResidualSheafLayer, stalk_dim=stalk_dim, maps=maps, fixed=fixed or (),
            orthogonal=orthogonal, learner=learner, gate=gate, normalization=normalization,
            map_dropout=map_dropout, n_bundles=n_bundles, degree=degree, time=time,
            kernel=kernel, epsilon=epsilon, residual=residual, edge_channels=edge_channels,
        )  # fmt: skip
        if not isinstance(operator, nn.Module):
            operator = _build(operator, channels, settings)
        elif settings:
            raise ValueError(f"The operator is already built, so leave out {', '.join(settings)}.")
        self.layer: Any = operator
        self.edge_channels = operator.edge_channels if isinstance(operator, GraphLayer) else 0
        self.hidden = nn.Linear(2 * channels, 2 * channels)
        self.output = nn.Linear(2 * channels, channels)

    def reset_parameters(self) -> None:
        """Draw new weights, and forget the running statistics."""
        reset_parts(self)

    def normalized(self, x_0: Tensor) -> Tensor:
        """Return the features after batch normalisation."""
        norm = self.norm
        if len(x_0) > 1:
            return norm(x_0)
        # One node, as a sampled subgraph may be, has no statistics of its own.
        return batch_norm(x_0, norm.running_mean, norm.running_var, norm.weight, norm.bias)

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        *,
        sheaf: "Sheaf | Operator | None" = None,
    ) -> Tensor:
        """Update the features on the nodes. The arguments are those of `SheafLayer.forward`."""
        x_0 = dense(check_features(x_0, self.channels, self.output.weight))
        z = dropout(self.normalized(x_0), self.dropout, self.training)
        given = {} if sheaf is None else {"sheaf": sheaf}
        if given and isinstance(self.layer, GraphLayer) and not isinstance(self.layer, SheafLayer):
            raise ValueError(
                f"{type(self.layer).__name__} applies no sheaf Laplacian, so it cannot use a given "
                "one: leave out sheaf."
            )
        received = self.layer(z, incidence_1, adjacency_0, **given)
        return x_0 + self.output(gelu(self.hidden(torch.cat([z, received], 1))))

    def sheaf(self, x_0: Tensor, cx: Complex) -> "Sheaf":
        """Return the sheaf that the inner layer learns from the normalised features."""
        x_0 = dense(check_features(x_0, self.channels, self.output.weight))
        return self.layer.sheaf(self.normalized(x_0), cx)


def _build(name: str, channels: int, settings: dict[str, Any]) -> nn.Module:
    """Build the layer that an operator's name stands for."""
    check_option("operator", name, OPERATORS)
    settings = taken_by(OPERATORS[name], settings)
    if lacking := settings.keys() - inspect.signature(OPERATORS[name]).parameters.keys():
        raise ValueError(f"The operator {name!r} has no {min(lacking)}: leave that out.")
    return OPERATORS[name](channels, update_func=None, **settings)
