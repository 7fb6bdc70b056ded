"""Means between nodes and hyperedges, in linear memory, for layers that take them densely."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.linalg.blocks import sum_by
from topo_sheaf.linalg.operator import Operator


class TwoWays:
    """Stands in for an incidence matrix, with one operator for it and another for its transpose."""

    def __init__(self, this_way: Operator, back: Operator) -> None:
        self.this_way, self.back, self.shape = this_way, back, this_way.shape

    def transpose(self, *_: int) -> "TwoWays":
        """Return the other way."""
        return TwoWays(self.back, self.this_way)

    def to(self, device: torch.device) -> "TwoWays":
        """Return this pair, which is on the stack's device already."""
        return self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return function(args[0].this_way, *args[1:], **(kwargs or {}))


def with_means(
    layer: nn.Module, matrices: Matrices, to_hyperedges: float | None, to_nodes: float | None
) -> Callable[..., Any]:
    """Run a hypergraph layer with its own normalisation off, on operators that do the same.

    The layer's own forms the dense incidence matrix, and divides by 0 at an isolated node.

    Parameters
    ----------
    to_hyperedges, to_nodes : float or None
        Each step's mean weighs a node by its degree, or a hyperedge by its size, to this power.
        None means that the layer takes a sum there.
    """
    twin = _without_normalization(layer)

    def run(x_0: Tensor, incidence_1: Operator | Tensor) -> Any:
        if isinstance(incidence_1, Tensor):  # A subclass's own forward may need a real matrix.
            only_sums = to_hyperedges is None and to_nodes is None
            return layer(x_0, incidence_1 if only_sums else matrices.get("incidence_1", "plain"))
        down = incidence_1 if to_nodes is None else _mean(matrices, to_nodes, downward=True)
        up = incidence_1.T if to_hyperedges is None else _mean(matrices, to_hyperedges, False)
        return twin(x_0, TwoWays(down, up))

    return run


def _without_normalization(module: nn.Module) -> nn.Module:
    """Return a copy that shares the weights, and leave the user's layer as it was."""
    twin = copy.copy(module)
    twin._modules = {name: _without_normalization(part) for name, part in module.named_children()}
    for flag in vars(twin).keys() & {"aggr_norm", "use_normalized_incidence"}:
        setattr(twin, flag, False)
    return twin


def _mean(matrices: Matrices, power: float, downward: bool) -> Operator:
    def build() -> Operator:
        incidence = matrices.incidence(1)
        ends = [(incidence.faces, incidence.shape[0]), (incidence.cells, incidence.shape[1])]
        (sources, n_sources), (targets, n_targets) = ends[::-1] if downward else ends
        ones = torch.ones_like(sources, dtype=torch.promote_types(matrices.dtype, torch.float32))
        weights = sum_by(ones, sources, n_sources)[sources] ** power
        shares = weights / sum_by(weights, targets, n_targets)[targets]
        return RestrictionMaps(incidence, shares[None], adjoint=downward).operator()

    return matrices.memo(("mean", power, downward), build)
