"""The layer of a Bundle Neural Network."""

import functools
import math
from typing import get_args

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option, check_real
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.operator import Operator, block_diagonal
from topo_sheaf.linalg.series import chebyshev, heat_weights
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.layers.base import GraphLayer
from topo_sheaf.nn.layers.graph_operators import adjacency, node_means
from topo_sheaf.nn.learners.edges import build_learner
from topo_sheaf.nn.options import Activation, Kernel, Learner, Maps, Orthogonal

MAX_TIME = 1e6
HOPS = get_args(Kernel)[1:]


class BundleLayer(GraphLayer):
    r"""The heat kernel of flat vector bundles: enter each node's frames, diffuse, and leave them.

    .. math::
        X \leftarrow X + \sigma(O^{-1} e^{-t L} (O X W + b))

    L is the graph's random-walk Laplacian. O holds a frame for each node and bundle, made from
    the mean of Φ(x_v, x_u) over the node's neighbours. ``x_0.view(n, n_bundles, stalk_dim, -1)``
    shows the bundles. Diagonal and general frames are invertible by construction.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    n_bundles : int, optional
        The number of bundles of frames at a node. By default 4, 2 or 1: the most that the width
        allows.
    kernel : {"heat", "sum", "mean", "symmetric"}
        The heat kernel, or one hop in its place. A hop leaves out the node's own features, and is
        A, D⁻¹ A or D^(-1/2) A D^(-1/2). It takes no `time` or `degree`.
    time : float
        How long to diffuse. It is at most a million, and the cost grows as its square root.
    degree : int, optional
        Cut the kernel's series off after this many hops. By default it is exact to rounding.
    residual : bool
        Whether to add the layer's input to its output.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> BundleLayer(12, n_bundles=3, time=10.0)(torch.randn(3, 12), incidence_1).shape
    torch.Size([3, 12])

    References
    ----------
    .. [1] Bamberger, Barbero, Dong and Bronstein. Bundle neural networks for message diffusion on
        graphs. ICLR 2025. https://arxiv.org/abs/2405.15540
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        n_bundles: int | None = None,
        kernel: Kernel = "heat",
        time: float = 1.0,
        degree: int | None = None,
        residual: bool = True,
        update_func: Activation = "relu",
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, orthogonal=orthogonal, dropout=dropout,
            map_dropout=map_dropout,
        )  # fmt: skip
        self.n_bundles = math.gcd(channels // stalk_dim, 4) if n_bundles is None else n_bundles
        check_count("edge_channels", edge_channels, least=0)
        check_count("n_bundles", self.n_bundles)
        if channels % (size := self.n_bundles * stalk_dim):
            raise ValueError(
                f"channels={channels} (in a model, hidden_channels) cannot be cut into {n_bundles} "
                f"bundles with stalk_dim={stalk_dim}: use a multiple of {size}."
            )
        check_option("kernel", kernel, ("heat", *HOPS))
        check_real("time", time, zero=True)
        if time > MAX_TIME:
            raise ValueError(f"time must be at most {MAX_TIME:g}, but got {time!r}.")
        if kernel in HOPS and (time, degree) != (1.0, None):
            raise ValueError(f"kernel={kernel!r} takes one hop: leave out time and degree.")
        if degree is not None:
            check_count("degree", degree)
        check_option("residual", residual, (True, False))
        check_option("update_func", update_func, ACTIVATIONS)
        self.kernel, self.time, self.degree, self.residual = kernel, time, degree, residual
        self.update_func, self.linear = update_func, nn.Linear(channels, channels)
        if count := self.n_bundles * self.map_type.n_numbers:
            self.learner = build_learner(learner, channels, count, stalk_dim, edge_channels)
            self.edge_channels = edge_channels

    def frames(self, x_0: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return O and its inverse, as blocks: all the first node's, then the second's, ..."""
        count, bundles = self.map_type.n_numbers, self.n_bundles
        numbers = node_means(graph, self.learn_numbers(x_0, graph, count * bundles)[0])
        return self.map_type.frames(numbers.view(count, bundles, len(x_0)).mT.flatten(1))

    def restriction_maps(self, x_0: Tensor, graph: Graph) -> RestrictionMaps:
        """Return the direct sum of the bundles, in which every map at a node is its frame."""
        d, bundles = self.stalk_dim, self.n_bundles
        own = blocks.as_full(self.frames(x_0, graph)[0], d).view(d, d, len(x_0), bundles)
        summed = own.diag_embed().permute(3, 0, 4, 1, 2).flatten(2, 3).flatten(0, 1)
        weight = graph.edge_weights(own.dtype)
        return RestrictionMaps(graph, graph.from_faces(summed), weight, self.map_type.is_orthogonal)

    def operator(self, x_0: Tensor, graph: Graph) -> tuple[Operator, Operator, Operator]:
        """Learn the frames, and return O, the graph's one hop, and the inverse of O."""
        enter, leave = self.frames(x_0, graph)
        hop = adjacency(graph, enter.dtype, self.kernel if self.kernel in HOPS else "mean")
        return block_diagonal(graph.patterns, enter), hop, block_diagonal(graph.patterns, leave)

    def update(self, x_0: Tensor, operator: tuple[Operator, Operator, Operator]) -> Tensor:
        """Enter the frames, apply the weights and the kernel, and leave the frames."""
        enter, hop, leave = operator
        rows = (-1, self.channels // (self.n_bundles * self.stalk_dim))
        z = dropout(x_0, self.dropout, self.training)
        z = at_least_float32(self.linear(enter.multiply(z.reshape(rows)).view(x_0.shape)))
        if self.kernel in HOPS:
            z = hop.multiply(z)
        else:
            weights = _cut_weights(self.time, self.degree, torch.finfo(z.dtype).eps)
            z = chebyshev(hop.multiply, z, weights)
        z = ACTIVATIONS[self.update_func](
            leave.multiply(z.view(rows)).view(x_0.shape).to(x_0.dtype)
        )
        return x_0 + z if self.residual else z

    def extra_repr(self) -> str:
        """Give the sizes, the kind of map and the kernel."""
        kernel = f"kernel={self.kernel!r}" if self.kernel in HOPS else f"time={self.time}"
        return f"{super().extra_repr()}, n_bundles={self.n_bundles}, {kernel}"


@functools.lru_cache(maxsize=64)
def _cut_weights(time: float, degree: int | None, eps: float) -> list[float]:
    """Expand exp(time (p - 1)) in Chebyshev polynomials, cut so that constants stay as they are."""
    weights = heat_weights(time)
    weights = weights[weights[::-1].cumsum()[::-1] > eps][: None if degree is None else degree + 1]
    return (weights / weights.sum()).tolist()
