"""The layer of Polynomial Neural Sheaf Diffusion."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.normalization import (
    Normalization,
)
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.series import chebyshev
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class PolynomialSheafLayer(DiffusionUpdate, SheafLayer):
    r"""Sheaf diffusion with a learned spectral filter, which reaches `degree` hops on one sheaf.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X
        - \sigma\Big(\sum_{k=0}^K \theta_k T_k(\Delta_F - I) Z + \alpha (I - \Delta_F / 2) Z\Big)

    Z is (I ⊗ W1) X W2 and T_k are the Chebyshev polynomials. θ is a softmax, so their mix never
    amplifies. It starts uniform, and α starts at 0. The Laplacian must be normalised, even one
    that is given.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    degree : int
        The degree K of the polynomial filter.
    epsilon : bool
        Whether to learn the weight ε of the skip term, one for each stalk dimension.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> PolynomialSheafLayer(8, maps="diagonal", degree=4)(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])

    References
    ----------
    .. [1] Borgi, Silvestri and Liò. Polynomial neural sheaf diffusion: a spectral filtering
        approach on cellular sheaves. 2025. https://arxiv.org/abs/2512.00242
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        degree: int = 3,
        epsilon: bool = True,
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
        self.add_weights(update_func, epsilon)
        check_count("degree", degree)
        if self.normalization is None:
            raise ValueError(
                "Chebyshev polynomials explode unless the Laplacian's spectrum lies in [0, 2]: "
                "use normalization='augmented' or 'symmetric', not None."
            )
        self.logits = nn.Parameter(torch.zeros(degree + 1))
        self.alpha = nn.Parameter(torch.zeros(()))

    def reset_parameters(self) -> None:
        """Start again, with a uniform θ and α = 0."""
        super().reset_parameters()
        nn.init.zeros_(self.logits)
        nn.init.zeros_(self.alpha)

    def flow(self, x_0: Tensor, laplacian: Operator) -> Tensor:
        """Return σ of the filtered features."""
        z = self.mixed(x_0)
        zeroth, first, *others = self.logits.softmax(0)
        half = self.alpha / 2  # I - Δ / 2 is (T_0 - T_1) / 2, so it needs no product of its own.
        filtered = chebyshev(lambda x: laplacian @ x - x, z, [zeroth + half, first - half, *others])
        return ACTIVATIONS[self.update_func](filtered)

    def extra_repr(self) -> str:
        """Give the sizes, the kind of map and the degree."""
        return f"{super().extra_repr()}, degree={len(self.logits) - 1}"
