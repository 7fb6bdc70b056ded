"""Learners on a graph: the function Φ from the features at an edge's two ends to a map."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.linalg.backends import WHOLE, Values, per_cell
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn.learners.base import MapLearner, tanh
from topo_sheaf.nn.options import Learner

_add, _tanh, _split = per_cell(torch.add), per_cell(tanh), per_cell(torch.split_with_sizes)


class PairLinear(MapLearner):
    """V [x_v ‖ x_u], with no bias.

    It equals V_1 x_v + V_2 x_u, so features are projected at the nodes and only `n_outputs`
    numbers travel to each edge.

    Parameters
    ----------
    channels, n_outputs : int
        The width of the features and of the result.
    ties : int
        Cut the concatenation into this many pieces, which share their weights.
    """

    runs_in_chunks = True

    def __init__(self, channels: int, n_outputs: int, ties: int = 1) -> None:
        super().__init__()
        self.channels, self.n_outputs, self.ties = channels, n_outputs, ties
        self.weight = nn.Parameter(torch.empty(n_outputs, 2 * channels // ties))
        PairLinear.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Draw the weights as `torch.nn.Linear` does."""
        bound = 1 / math.sqrt(self.weight.shape[1])
        nn.init.uniform_(self.weight, -bound, bound)
        super().reset_parameters()

    def matrix(self) -> Tensor:
        """Return V, with any ties written out."""
        return self.weight if self.ties == 1 else torch.cat([self.weight] * self.ties, 1)

    def finish(self, numbers: Values, graph: Graph) -> Values:
        """Turn V [x_v ‖ x_u] into the result."""
        return numbers

    def forward(self, x_0: Tensor, graph: Graph) -> Values:
        """Apply V at each end, and `finish`."""
        return self.finish(_pair_products(self.matrix(), x_0, graph), graph)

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

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 1)

    def finish(self, numbers: Values, graph: Graph) -> Values:
        """Return the gates, of shape ``(n_edges,)``."""
        return _gates(numbers)


@per_cell
def _gates(numbers: Tensor) -> Tensor:
    return torch.mul(*tails_and_heads(numbers.squeeze(0).sigmoid()))


class MLPLearner(MapLearner):
    """Φ(x_v, x_u) = tanh(MLP([x_v ‖ x_u])), with one hidden layer of `hidden_channels`."""

    runs_in_chunks = True

    def __init__(self, channels: int, n_outputs: int, hidden_channels: int = 16) -> None:
        super().__init__()
        check_count("hidden_channels", hidden_channels)
        self.first = PairLinear(channels, hidden_channels)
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
    numbers for each pair. They are used as they are, with no tanh.

    The module may use statistics over all pairs, so it sees them all at once, even under
    `in_chunks`. If it sets ``runs_in_chunks = True``, it predicts a chunk at a time.
    """

    runs_in_chunks = True

    def __init__(self, phi: nn.Module) -> None:
        super().__init__()
        self.phi = phi

    def forward(self, x_0: Tensor, graph: Graph) -> Values:
        """Gather both ends' features and call the module on them."""
        in_chunks = getattr(self.phi, "runs_in_chunks", False) and not torch.is_grad_enabled()
        backend = graph.backend if in_chunks else WHOLE
        x_v, x_u = (backend.gather(x_0, nodes, 0) for nodes in (graph.ends, graph.opposite))
        return _call_on_pairs(self.phi, x_v, x_u)


@per_cell
def _call_on_pairs(phi: nn.Module, x_v: Tensor, x_u: Tensor) -> Tensor:
    numbers = phi(x_v, x_u).unsqueeze(-1).flatten(1)  # A vector is one number for each pair.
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
        return learner.finish(numbers, graph), gate.finish(gates, graph)
    return (
        None if learner is None else run_learner(learner, x_0, graph),
        None if gate is None else run_learner(gate, x_0, graph),
    )


def _is_hooked(module: nn.Module) -> bool:
    forward = module._forward_pre_hooks or module._forward_hooks
    return bool(forward or module._backward_pre_hooks or module._backward_hooks)


def build_learner(learner: Learner, channels: int, n_outputs: int, n_dims: int) -> MapLearner:
    """Make a learner from its name, a module, or a function of ``(channels, n_outputs)``."""
    if not callable(learner):
        check_option("learner", learner, ("linear", "tied", "mlp"))
        if learner == "mlp":
            return MLPLearner(channels, n_outputs)
        return LinearLearner(channels, n_outputs, ties=n_dims if learner == "tied" else 1)
    module = learner if isinstance(learner, nn.Module) else learner(channels, n_outputs)
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"learner(channels, n_outputs) must build a torch.nn.Module, but gave {module!r}. "
            "Wrap a function of (x_v, x_u) in a module."
        )
    return module if isinstance(module, MapLearner) else PairwiseLearner(module)


def own_copy(learner: Learner) -> Learner:
    """Copy a learner that was given as a module, so that layers do not share its weights."""
    return copy.deepcopy(learner) if isinstance(learner, nn.Module) else learner
