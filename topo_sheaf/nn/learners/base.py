"""What all map learners share."""

import torch
from torch import Tensor, nn


class MapLearner(nn.Module):
    """Base class of the map learners.

    On a graph, ``forward(x_0, graph)`` returns ``(n_outputs, 2 * n_edges)``: column k holds the
    numbers of the map at node ``graph.ends[k]``, on its edge to ``graph.opposite[k]``. That edge's
    features, in a layer that has `edge_channels`, are ``graph.features[graph.cells[k]]``.

    Under `in_chunks`, a subclass still runs once on the whole graph, so it may compute anything.
    If it uses only the graph's ``from_faces`` and ``from_opposite`` and `per_cell` functions, set
    ``runs_in_chunks = True`` on it. That promise is about one class's code, so it is not inherited.
    """

    def reset_parameters(self) -> None:
        """Draw new weights for every part that knows how."""
        for part in self.modules():
            if part is not self and hasattr(part, "reset_parameters"):
                part.reset_parameters()  # type: ignore[operator]


def map_parameters(module: nn.Module) -> list[nn.Parameter]:
    """List the parameters of every map learner in `module`, to give them their own weight decay."""
    learners = [part for part in module.modules() if isinstance(part, MapLearner)]
    return list(nn.ModuleList(learners).parameters())


def tanh(x: Tensor) -> Tensor:
    """Compute tanh, through the sigmoid where that kernel's speed outweighs the extra calls."""
    if x.numel() < 2**13 or not x.is_cpu:
        return x.tanh()
    return torch.sigmoid(x + x).mul(2).sub_(1)
