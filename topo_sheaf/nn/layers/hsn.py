"""The layer of a High Skip Network."""

from typing import Any

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.linalg.stored import entries_of
from topo_sheaf.nn._inputs import Edges, check_features, check_matrix, checked_graph, dense
from topo_sheaf.nn.activations import ACTIVATIONS, IN_PLACE
from topo_sheaf.nn.layers.graph_operators import adjacency
from topo_sheaf.nn.resetting import reset_parts


class _Theta(nn.Module):
    """One weight matrix, named, laid out and drawn as in TopoModelX's ``Conv``."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(channels, channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight, gain=1.414)


class HSNLayer(nn.Module):
    r"""Two hops between nodes, plus a skip up to the edges and back.

    .. math::
        X \leftarrow A \sigma(A X \Theta_1) \Theta_2 + B \sigma(B^T X \Theta_3) \Theta_4

    Here σ is the sigmoid, and A and B are used as they are given. The layer loads the
    ``state_dict`` of TopoModelX's ``HSNLayer``.

    Parameters
    ----------
    channels : int
        The width of the features.
    update_func : {None, "sigmoid", "relu", "leaky_relu", "elu", "tanh"}
        An activation on the result. The published equations have none; TopoModelX's layer has
        ``"sigmoid"``.

    Examples
    --------
    >>> edge = torch.tensor([[1.0], [1.0]]), torch.tensor([[0.0, 1.0], [1.0, 0.0]])
    >>> HSNLayer(4)(torch.randn(2, 4), *edge).shape
    torch.Size([2, 4])

    References
    ----------
    .. [1] Hajij, Ramamurthy, Guzmán-Sáenz and Zamzmi. High skip networks: a higher order
        generalization of skip connections. ICLR 2022 workshop on geometrical and topological
        representation learning. https://openreview.net/pdf?id=Sc8glB-k6e9
    """

    def __init__(self, channels: int, update_func: str | None = None) -> None:
        super().__init__()
        check_count("channels", channels)
        check_option("update_func", update_func, ACTIVATIONS)
        self.channels, self.update_func = channels, update_func
        self.conv_level1_0_to_0 = _Theta(channels)
        self.conv_level1_0_to_1 = _Theta(channels)
        self.conv_level2_0_to_0 = _Theta(channels)
        self.conv_level2_1_to_0 = _Theta(channels)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges | Operator,
        adjacency_0: Tensor | Operator | None = None,
        *,
        incidence_1_transpose: Operator | None = None,
    ) -> Tensor:
        """Update the features on the nodes.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            The features on the nodes.
        incidence_1 : Complex, or torch.Tensor or Operator of shape (n_nodes, n_edges)
            B. If it is signed, the result depends on how the nodes are numbered. A complex gives
            its unsigned B, and its A.
        adjacency_0 : torch.Tensor or Operator, shape = (n_nodes, n_nodes)
            A, unless a complex gives it.
        incidence_1_transpose : Operator, shape = (n_edges, n_nodes), optional
            What to use for Bᵀ, if the way up is normalised differently from the way down.

        Returns
        -------
        torch.Tensor, shape = (n_nodes, channels)
            The new features.
        """
        x_0 = dense(check_features(x_0, self.channels, self.conv_level1_0_to_0.weight))
        if isinstance(incidence_1, Complex | Graph):
            graph = checked_graph(self, x_0, incidence_1, adjacency_0)  # type: ignore[arg-type]
            incidence_1, adjacency_0 = _own_matrices(graph, at_least_float32(x_0[:0]).dtype)
        if not isinstance(incidence_1, Operator):
            checked_graph(self, x_0, incidence_1)
        if not isinstance(adjacency_0, Operator):
            check_matrix("adjacency_0", adjacency_0, (len(x_0), len(x_0)), x_0)  # type: ignore[arg-type]
        down, hop = _operator(incidence_1, x_0), _operator(adjacency_0, x_0)  # type: ignore[arg-type]
        up = down.T if incidence_1_transpose is None else incidence_1_transpose

        # Every Θ acts on the nodes, before or after the far more numerous edges.
        on_nodes = (hop @ (x_0 @ self.conv_level1_0_to_0.weight)).sigmoid_()
        z = x_0 @ self.conv_level1_0_to_1.weight
        z = up.round_trip(z, _squash, down) if isinstance(up, Operator) else down @ _squash(up @ z)  # type: ignore[arg-type]
        skipped = z @ self.conv_level2_1_to_0.weight
        total = skipped.addmm(hop @ on_nodes, self.conv_level2_0_to_0.weight)
        return IN_PLACE[self.update_func](total)

    def extra_repr(self) -> str:
        """Give the width and the final activation."""
        return f"{self.channels}, update_func={self.update_func!r}"

    def __repr__(self) -> str:
        if all(isinstance(part, _Theta) for part in self.children()):  # They would say nothing.
            return f"{type(self).__name__}({self.extra_repr()})"
        return super().__repr__()


def _own_matrices(graph: Graph, dtype: torch.dtype) -> tuple[Operator, Operator]:
    """Return a graph's unsigned incidence matrix and its adjacency matrix."""

    def build() -> Operator:
        return RestrictionMaps(graph, graph.ones(1, dtype)).T.operator(signed=False)

    return graph.memo(("incidence", dtype), build), adjacency(graph, dtype)


def _operator(matrix: Tensor | Operator, x: Tensor) -> Tensor | Operator:
    """Return something that multiplies as `matrix` does, faster."""
    if isinstance(matrix, Operator):
        return matrix
    if matrix.layout == torch.strided and matrix.requires_grad:
        return matrix.to(x.dtype)  # Its zeros need gradients too.
    entries = entries_of(matrix)
    return entries.from_values(matrix, "operator", entries.operator)


class _LeanSigmoid(torch.autograd.Function):
    """A sigmoid that overwrites its input and its gradient, which nothing else may need."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.sigmoid_())
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        into = {} if torch.is_grad_enabled() else {"grad_input": grad}
        return torch.ops.aten.sigmoid_backward(grad, *ctx.saved_tensors, **into)


def _squash(on_edges: Tensor) -> Tensor:
    """Apply the sigmoid between the two products of the skip, to the layer's largest tensor."""
    return _LeanSigmoid.apply(on_edges) if on_edges.numel() > 2**18 else on_edges.sigmoid_()
