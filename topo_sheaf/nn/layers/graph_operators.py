"""The parts of operators on a graph's nodes that are not sheaf Laplacians."""

import torch
from torch import Tensor

from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.linalg import blocks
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


def at_incoming_ends(graph: Graph, weight: Values | None, dtype: torch.dtype) -> Values:
    """Return one row with each edge's `weight` at the ends that an arc enters, and 0 elsewhere."""
    ways = None if graph.direction is None else graph.listed(graph.direction)
    return _entering(graph.ones(1, dtype), weight, ways)


@per_cell
def _entering(ones: Tensor, weight: Tensor | None, ways: Tensor | None) -> Tensor:
    entered = ones if ways is None else ones * torch.cat([ways <= 0, ways >= 0])
    return entered if weight is None else entered * weight.repeat(2)


def arc_weights(graph: Graph, dtype: torch.dtype) -> tuple[Values, Tensor, Tensor]:
    """Return the weight of the arc that enters each end, then the in- and the out-degrees."""
    if graph.direction is None:
        weights, degree = end_weights(graph, dtype)
        return weights, degree, degree

    def build() -> tuple[Values, Tensor, Tensor]:
        weights = at_incoming_ends(graph, graph.edge_weights(dtype), dtype)
        out_degree = graph.backend.sum_by(weights, graph.opposite, graph.n_nodes)
        return weights, graph.sum_at_faces(weights), out_degree

    return graph.memo.latest(("arcs", dtype), [graph.direction], build, sync=False)


@per_cell
def transports(maps: Tensor, factors: Tensor) -> Tensor:
    """Return the transport F_vᵀ F_u into each end v from the opposite one, times its factor."""
    at_tails, at_heads = tails_and_heads(maps)
    forth = blocks.product(blocks.transpose(at_tails), at_heads)
    return torch.cat([forth, blocks.transpose(forth)], -1) * factors
