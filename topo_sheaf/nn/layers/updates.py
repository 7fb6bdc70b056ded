"""The weights around an operator, and the update rule of diffusion."""

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.activations import ACTIVATIONS, IN_PLACE
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.layers.base import GraphLayer
from topo_sheaf.nn.options import Activation


def mix(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    """Return (I ⊗ W1) X W2 as one matrix product, for `x` with one row for each cell.

    `w1` mixes the stalk dimensions, and `w2` the features in each.

    Examples
    --------
    >>> swap = torch.tensor([[0.0, 1.0], [1.0, 0.0]])
    >>> mix(torch.tensor([[1.0, 2.0, 3.0, 4.0]]), swap, torch.eye(2))
    tensor([[3., 4., 1., 2.]])
    """
    return x @ torch.kron(w1.T.contiguous(), w2.contiguous())


def reset_mixing(w1: Tensor, w2: Tensor) -> None:
    """Start W1 as the identity and W2 as a random orthogonal matrix."""
    nn.init.eye_(w1)
    with torch.no_grad():
        w2.copy_(nn.init.orthogonal_(torch.empty_like(w2, dtype=torch.float64)))


def skip_term(x: Tensor, eps: Tensor | None) -> Tensor:
    """Return the skip term (1 + tanh ε) X, for `eps` with one row for each stalk dimension."""
    if eps is None:
        return x
    return x * (1 + eps.tanh()).expand(-1, x.shape[1] // len(eps)).flatten()


class DiffusionUpdate(GraphLayer):
    """The update rule X ← (1 + tanh ε) X - σ(M Z), with Z = (I ⊗ W1) X W2, for any operator M."""

    def add_weights(
        self, update_func: Activation, epsilon: bool = False, out_features: int | None = None
    ) -> None:
        """Create W1, W2 and, if asked, ε. W2 is square unless it has `out_features` columns."""
        check_option("update_func", update_func, ACTIVATIONS)
        check_option("epsilon", epsilon, (True, False))
        self.update_func, f = update_func, self.channels // self.n_dims
        self.w1 = nn.Parameter(torch.empty(self.n_dims, self.n_dims))
        self.w2 = nn.Parameter(torch.empty(f, out_features or f))
        self.eps = nn.Parameter(torch.zeros(self.n_dims, 1)) if epsilon else None
        reset_mixing(self.w1, self.w2)

    def reset_parameters(self) -> None:
        """Start again: a new Φ, W1 = I, a random orthogonal W2 and ε = 0."""
        super().reset_parameters()
        reset_mixing(self.w1, self.w2)
        if self.eps is not None:
            nn.init.zeros_(self.eps)

    def _any_weight(self, default: Tensor) -> Tensor:
        return self.w1

    def mixed(self, x_0: Tensor) -> Tensor:
        """Return Z: the features after dropout, W1 and W2."""
        return mix(dropout(x_0, self.dropout, self.training), self.w1, self.w2)

    def flow(self, x_0: Tensor, operator: Operator) -> Tensor:
        """Return σ(M Z), the amount that leaves each node."""
        z = self.mixed(x_0)
        product = operator.multiply(z.view(-1, self.w2.shape[1]))
        return IN_PLACE[self.update_func](product).view_as(z)

    def update(self, x_0: Tensor, operator: Operator) -> Tensor:
        """Take one step."""
        return skip_term(x_0, self.eps) - self.flow(x_0, operator)
