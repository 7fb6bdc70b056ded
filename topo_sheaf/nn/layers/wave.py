"""The layer of Neural Sheaf Propagation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch import Tensor

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
    dense,
)
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SheafWaveLayer(DiffusionUpdate, SheafLayer):
    r"""One leapfrog step of the wave equation along a learned sheaf.

    .. math::
        X_{t+1} = 2 X_t - X_{t-1} - \sigma(\Delta_F (I \otimes W_1) X_t W_2)

    The layer keeps no state: pass it the features of the step before as ``previous=``.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> import torch
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> layer, start = SheafWaveLayer(8), torch.randn(3, 8)
    >>> layer(layer(start, incidence_1), incidence_1, previous=start).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Suk, Giusti, Hemo, Lopez, Barmpas and Bodnar. Surfing on the neural sheaf. NeurIPS 2022
        workshop on symmetry and geometry in neural representations.
        https://openreview.net/forum?id=xOXFkyRzTlu
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        update_func: Activation = "elu",
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, fixed=fixed, orthogonal=orthogonal, learner=learner,
            gate=gate, normalization=normalization, dropout=dropout, map_dropout=map_dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
        self.add_weights(update_func)

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        *,
        sheaf: "Sheaf | Operator | None" = None,
        previous: Tensor | None = None,
    ) -> Tensor:
        """Return the next features. Without `previous`, the wave starts at rest.

        The other arguments are those of `SheafLayer.forward`.
        """
        from_rest = super().forward(x_0, incidence_1, adjacency_0, sheaf=sheaf)
        if previous is None:
            return from_rest
        if previous.shape != x_0.shape:
            raise ValueError(
                f"previous has shape {tuple(previous.shape)}, but expected {tuple(x_0.shape)}: "
                "pass the features that the layer before this one was given."
            )
        return from_rest + (dense(x_0) - dense(previous))
