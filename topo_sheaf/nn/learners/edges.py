"""Learners on a graph: the function Φ from the features at an edge's two ends to a map."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.backends import WHOLE, Values, per_cell
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn.learners.base import MapLearner, tanh
from topo_sheaf.nn.options import Learner

_add, _tanh, _split = per_cell(torch.add), per_cell(tanh), per_cell(torch.split_with_sizes)


class EdgeLinear(nn.Linear):
    """A linear function of the features on a graph's edges, by default with no bias."""

    def __init__(self, edge_channels: int, n_outputs: int, bias: bool = False) -> None:
        super().__init__(edge_channels, n_outputs, bias)

    def at_edges(self, graph: Graph) -> Values:
        """Return ``(n_outputs, n_edges)`` numbers, before any bias."""
        return _matmul(self.weight, graph.listed(graph.features.T))  # type: ignore[union-attr]


@per_cell
def _matmul(weight: Tensor, columns: Tensor) -> Tensor:
    return at_least_float32(weight @ columns)


@per_cell
def _add_at_ends(at_ends: Tensor, at_edges: Tensor) -> Tensor:
    return at_ends + torch.cat([at_edges, at_edges], -1)


class PairLinear(MapLearner):
    """V [x_v ‖ x_u], with no bias, plus U x_e if the edges have features.

    The first term equals V_1 x_v + V_2 x_u, so features are projected at the nodes and only
    `n_outputs` numbers travel to each edge.

    Parameters
    ----------
    channels, n_outputs : int
        The width of the features and of the result.
    ties : int
        Cut the concatenation into this many pieces, which share their weights.
    edge_channels : int
        The width of the features x_e on the edges.
    """

    runs_in_chunks = True

    def __init__(
        self, channels: int, n_outputs: int, ties: int = 1, edge_channels: int = 0
    ) -> None:
        super().__init__()
        self.channels, self.n_outputs, self.ties = channels, n_outputs, ties
        self.weight = nn.Parameter(torch.empty(n_outputs, 2 * channels // ties))
        PairLinear.reset_parameters(self)
        self.edge = EdgeLinear(edge_channels, n_outputs) if edge_channels else None

    def reset_parameters(self) -> None:
        """Draw the weights as `torch.nn.Linear` does."""
        bound = 1 / math.sqrt(self.weight.shape[1])
        nn.init.uniform_(self.weight, -bound, bound)
        super().reset_parameters()

    def matrix(self) -> Tensor:
        """Return V, with any ties written out."""
        return self.weight if self.ties == 1 else torch.cat([self.weight] * self.ties, 1)

    def with_edge_term(self, numbers: Values, graph: Graph) -> Values:
        """Add U x_e at both ends of each edge."""
        return numbers if self.edge is None else _add_at_ends(numbers, self.edge.at_edges(graph))

    def finish(self, numbers: Values, graph: Graph) -> Values:
        """Turn the linear terms into the result."""
        return numbers

    def forward(self, x_0: Tensor, graph: Graph) -> Values:
        """Apply V at each end, and `finish`."""
        numbers = _pair_products(self.matrix(), x_0, graph)
        return self.finish(self.with_edge_term(numbers, graph), graph)

    def extra_repr(self) -> str:
        """Give the sizes."""
        ties = f", ties={self.ties}" if self.ties > 1 else ""
        return f"{self.channels}, {self.n_outputs}{ties}"


def _pair_products(matrix: Tensor, x_0: Tensor, graph: Graph) -> Values:
    """Project the nodes' features by both halves of `matrix`, and add them up at each end."""
    n_outputs = matrix.shape[0]
    projected = at_least_float32(linear(matrix.reshape(2 * n_outputs, -1), x_0))
    own, other = projected.view(n_outputs, 2, graph.n_nodes).unbind(1)
    return _add(graph.from_faces(own), graph.from_opposite(other))


class LinearLearner(PairLinear):
    """Φ(x_v, x_u) = tanh(V [x_v ‖ x_u]), the learner of Bodnar et al. (2022)."""

    runs_in_chunks = True

    def finish(self, numbers: Values, graph: Graph) -> Values:
        """Return the numbers of the map at each end."""
        return _tanh(numbers)


class EdgeGate(PairLinear):
    """One factor for each edge: sigmoid(g · [x_v ‖ x_u]) sigmoid(g · [x_u ‖ x_v])."""

    runs_in_chunks = True

    def __init__(self, channels: int, edge_channels: int = 0) -> None:
        super().__init__(channels, 1, edge_channels=edge_channels)

    def finish(self, numbers: Values, graph: Graph) -> Values:
        """Return the gates, of shape ``(n_edges,)``."""
        return _gates(numbers)


@per_cell
def _gates(numbers: Tensor) -> Tensor:
    return torch.mul(*tails_and_heads(numbers.squeeze(0).sigmoid()))


class EdgeSign(MapLearner):
    """A number s = tanh(1 + 3 (u · x_e + b)) for each edge, which multiplies its transport.

    An edge's features enter Φ alike at both ends, so through Φ alone they could never make it
    join a node to its neighbour's negative. |s| joins the edge's weight, and the sign of s goes on
    the map at its head. Which end that is changes no Laplacian. Most edges start positive, and the
    factor 3 lets a sign turn over within the first epochs.
    """

    def __init__(self, edge_channels: int) -> None:
        super().__init__()
        self.edge = EdgeLinear(edge_channels, 1, bias=True)

    def forward(self, maps: RestrictionMaps, graph: Graph) -> RestrictionMaps:
        """Return `maps` with each edge's sign and size."""
        signed = _signed(maps.blocks, maps.weight, self.edge.at_edges(graph), self.edge.bias)
        return RestrictionMaps(graph, signed[0], signed[1], maps.orthogonal)


@per_cell
def _signed(
    maps: Tensor, weight: Tensor | None, numbers: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    s = (1 + 3 * (numbers[0] + bias)).tanh()
    signs = torch.ones_like(s).masked_fill_(s < 0, -1)
    size = s * signs
    return maps * pad(signs, (len(s), 0), value=1), size if weight is None else size * weight


class MLPLearner(MapLearner):
    """Φ(x_v, x_u) = tanh(MLP([x_v ‖ x_u])), with one hidden layer of `hidden_channels`."""

    runs_in_chunks = True

    def __init__(
        self, channels: int, n_outputs: int, hidden_channels: int = 16, edge_channels: int = 0
    ) -> None:
        super().__init__()
        check_count("hidden_channels", hidden_channels)
        self.first = PairLinear(channels, hidden_channels, edge_channels=edge_channels)
        self.bias = nn.Parameter(torch.zeros(hidden_channels, 1))
        self.second = nn.Linear(hidden_channels, n_outputs)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        nn.init.zeros_(self.bias)
        super().reset_parameters()

    def forward(self, x_0: Tensor, graph: Graph) -> Values:
        """Return the numbers of the map at each end."""
        hidden = run_learner(self.first, x_0, graph)
        return _second_layer(hidden, self.bias, self.second.weight, self.second.bias)


@per_cell
def _second_layer(hidden: Tensor, hidden_bias: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    hidden = (hidden + hidden_bias).relu_().to(weight.dtype)
    return tanh(at_least_float32(torch.addmm(bias[:, None], weight, hidden)))


class PairwiseLearner(MapLearner):
    """Any module ``phi(x_v, x_u)`` as a learner.

    It gets the features at both ends, each ``(2 * n_edges, channels)``, and returns one row of
    numbers for each pair. They are used as they are, with no tanh. With `edge_features` it is
    called as ``phi(x_v, x_u, x_e)``, and also gets the features of each pair's edge.

    The module may use statistics over all pairs, so it sees them all at once, even under
    `in_chunks`. If it sets ``runs_in_chunks = True``, it predicts a chunk at a time.
    """

    runs_in_chunks = True

    def __init__(self, phi: nn.Module, edge_features: bool = False) -> None:
        super().__init__()
        self.phi, self.edge_features = phi, edge_features

    def forward(self, x_0: Tensor, graph: Graph) -> Values:
        """Gather both ends' features and call the module on them."""
        in_chunks = getattr(self.phi, "runs_in_chunks", False) and not torch.is_grad_enabled()
        backend = graph.backend if in_chunks else WHOLE
        rows = [backend.gather(x_0, nodes, 0) for nodes in (graph.ends, graph.opposite)]
        if self.edge_features and graph.features is not None:
            rows.append(backend.gather(graph.features, graph.cells, 0))
        return _call_on_pairs(self.phi, *rows)


@per_cell
def _call_on_pairs(phi: nn.Module, *rows: Tensor) -> Tensor:
    numbers = phi(*rows).unsqueeze(-1).flatten(1)  # A vector is one number for each pair.
    return at_least_float32(numbers.T.contiguous())


def run_learner(learner: MapLearner, x_0: Tensor, graph: Graph) -> Values:
    """Call a learner on the graph's backend, or on the whole graph if it expects real tensors."""
    if graph.backend is WHOLE:
        return learner(x_0, graph)
    expects_tensors = _is_hooked(learner) or not vars(type(learner)).get("runs_in_chunks")
    return graph.listed(learner(x_0, graph.on(WHOLE) if expects_tensors else graph))


def run_learner_and_gate(
    learner: MapLearner | None, gate: EdgeGate | None, x_0: Tensor, graph: Graph
) -> tuple[Values | None, Values | None]:
    """Call a learner and a gate, with one pass over the features if both are linear."""
    if type(learner) is LinearLearner and gate and not (_is_hooked(learner) or _is_hooked(gate)):
        both = _pair_products(torch.cat([learner.matrix(), gate.matrix()]), x_0, graph)
        numbers, gates = _split(both, [learner.n_outputs, 1])
        if graph.features is not None:
            numbers, gates = (
                learner.with_edge_term(numbers, graph),
                gate.with_edge_term(gates, graph),
            )
        return learner.finish(numbers, graph), gate.finish(gates, graph)
    return (
        None if learner is None else run_learner(learner, x_0, graph),
        None if gate is None else run_learner(gate, x_0, graph),
    )


def _is_hooked(module: nn.Module) -> bool:
    forward = module._forward_pre_hooks or module._forward_hooks
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def build_learner(
    learner: Learner, channels: int, n_outputs: int, n_dims: int, edge_channels: int = 0
) -> MapLearner:
    """Make a learner from its name, a module, or a function of ``(channels, n_outputs)``.

    If there are `edge_channels`, they are that function's third argument.
    """
    if not callable(learner):
        check_option("learner", learner, ("linear", "tied", "mlp"))
        if learner == "mlp":
            return MLPLearner(channels, n_outputs, edge_channels=edge_channels)
        return LinearLearner(channels, n_outputs, n_dims if learner == "tied" else 1, edge_channels)
    sizes = (channels, n_outputs, edge_channels) if edge_channels else (channels, n_outputs)
    module = learner if isinstance(learner, nn.Module) else learner(*sizes)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"learner(channels, n_outputs) must build a torch.nn.Module, but gave {module!r}. "
            "Wrap a function of (x_v, x_u) in a module."
        )
    return module if isinstance(module, MapLearner) else PairwiseLearner(module, edge_channels > 0)


def own_copy(learner: Learner) -> Learner:
    """Copy a learner that was given as a module, so that layers do not share its weights."""
    return copy.deepcopy(learner) if isinstance(learner, nn.Module) else learner
