"""The sheaf Laplacian, at any rank."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from topo_sheaf.core.graph import Graph, tails_and_heads
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import (
    Normalization,
    diagonal_blocks,
    normalize,
    scale_and_degrees,
)
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import Values, computed, per_cell
from topo_sheaf.linalg.composite import Gram
from topo_sheaf.linalg.operator import Operator


def laplacian_of(
    factors: Sequence[RestrictionMaps],
    normalization: Normalization = None,
    eps: float | None = None,
) -> Operator:
    """Return the normalised Σ MᵀM, where each M of `factors` is a δ or a δᵀ.

    It is applied factor by factor, since the product can be far larger than they are. Only where
    every cell has two faces, as a graph's edges do, is it multiplied out.

    Examples
    --------
    >>> edge = Graph(torch.tensor([[0, 1]]), n_nodes=2)
    >>> laplacian_of([RestrictionMaps(edge, torch.tensor([[2.0, 3.0]]))]).to_dense()
    tensor([[ 4., -6.],
            [-6.,  9.]])
    """
    maps = _on_graph(factors[0]) if len(factors) == 1 else None
    if maps is None:
        return Gram([factor.operator() for factor in normalize(factors, normalization, eps)])
    return assemble(maps.incidence, [laplacian_blocks(maps, normalization, eps)])  # type: ignore[arg-type]


def _on_graph(maps: RestrictionMaps) -> RestrictionMaps | None:
    """Return the same maps in the layout of a `Graph`, if their δ is that of one."""
    if maps.adjoint or (graph := Graph.of(maps.incidence)) is None:
        return None
    if graph is maps.incidence:
        return maps
    by_cell = computed(maps.weighted_blocks()).unflatten(-1, (graph.n_edges, 2))
    return RestrictionMaps(graph, by_cell.mT.flatten(-2))


class LaplacianBlocks(NamedTuple):
    """A graph Laplacian's blocks at (tail, head) of each edge, and on the diagonal."""

    at_edges: Values
    at_nodes: Tensor


def laplacian_blocks(
    maps: RestrictionMaps, normalization: Normalization, eps: float | None = None
) -> LaplacianBlocks:
    """Multiply out the normalised δᵀδ, for maps on a `Graph`."""
    scale, degrees = scale_and_degrees([maps], normalization, eps)
    at_ends = None if scale is None else maps.incidence.from_faces(scale)
    at_edges = _off_diagonal(maps.blocks, maps.weight, at_ends, maps.orthogonal)
    at_nodes, d = diagonal_blocks(scale, degrees), at_edges.shape[0]
    at_nodes = blocks.as_full(at_nodes, d) if at_edges.ndim == 3 else at_nodes.expand(d, -1)
    if at_nodes.dtype != (dtype := maps.blocks.dtype):  # The normalisation needed float64.
        return LaplacianBlocks(per_cell(Tensor.to)(at_edges, dtype), at_nodes.to(dtype))
    return LaplacianBlocks(at_edges, at_nodes)


@per_cell
def _off_diagonal(
    maps: Tensor, weight: Tensor | None, scale: Tensor | None, orthogonal: bool
) -> Tensor:
    """Return -w (F S)ᵀ at the tail times F S at the head, for each edge of weight w."""
    if scale is not None and orthogonal:  # S is then a number, and joins the weight.
        both = torch.mul(*tails_and_heads(scale[0]))
        weight = both if weight is None else both * weight
    elif scale is not None:
        maps = blocks.product(maps.type_as(scale), scale)
    at_tails, at_heads = tails_and_heads(maps)
    at_tails = -at_tails if weight is None else at_tails * -weight
    return blocks.product(blocks.transpose(at_tails), at_heads)


def assemble(graph: Graph, parts: Sequence[LaplacianBlocks]) -> Operator:
    """Return the Laplacian of a direct sum of sheaves, whose stalks follow one another."""
    at_edges, at_nodes = zip(*parts, strict=True)
    return graph.symmetric_matrix(at_edges, at_nodes)
