"""Operators on a graph's nodes that hold no restriction maps."""

import torch
from torch import Tensor

from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.operator import Operator

_plus, _times, _over = per_cell(torch.add), per_cell(torch.mul), per_cell(torch.div)


def end_weights(graph: Graph, dtype: torch.dtype) -> tuple[Values, Tensor]:
    """Return the weight of the edge at each end, and their sum at each node, each as one row."""

    def build() -> tuple[Values, Tensor]:
        weight = graph.edge_weights(dtype)
        weights = graph.ones(1, dtype) if weight is None else per_cell(Tensor.repeat)(weight, 1, 2)
        return weights, graph.sum_at_faces(weights)

    return graph.memo(("end weights", dtype), build)


def adjacency(
    graph: Graph, dtype: torch.dtype, kind: str = "sum", *, keep_isolated: bool = True
) -> Operator:
    """Return A for a ``"sum"``, D⁻¹ A for a ``"mean"``, or the ``"symmetric"`` D^(-1/2) A D^(-1/2).

    With `keep_isolated`, the last two have a 1 on the diagonal at each isolated node.
    ``"augmented"`` is the symmetric form of A + I, as in graph convolution.
    """

    def build() -> Operator:
        weights, degree = end_weights(graph, dtype)
        if kind == "sum":
            return graph.matrix([weights])
        loops = torch.ones_like(degree) if kind == "augmented" else (degree == 0).to(dtype)
        if kind == "mean":
            weights = _over(weights, graph.from_faces(degree + loops))
        else:
            scale = (degree + loops).rsqrt()
            weights = _times(_times(graph.from_faces(scale), weights), graph.from_opposite(scale))
            loops = loops * scale.square()
        return graph.matrix([weights], [loops] if keep_isolated else [])

    return graph.memo(("adjacency", kind, dtype, keep_isolated), build)


def node_means(graph: Graph, at_ends: Values, *, continuous: bool = False) -> Tensor:
    """Average numbers over the ends at each node, by their edges' weights. With none, give 0.

    If `continuous`, a node whose edges all weigh 0 gets their plain mean, as it would just above 0.
    """
    weights, degree = end_weights(graph, at_ends.dtype)
    if graph.weight is not None:
        if continuous:
            weights = _plus(weights, graph.from_faces((degree == 0).to(degree.dtype)))
            degree = graph.sum_at_faces(weights)
        at_ends = _times(at_ends, weights)
    return graph.sum_at_faces(at_ends) / degree.masked_fill(degree == 0, 1)
