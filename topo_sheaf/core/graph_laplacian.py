"""The Laplacian on nodes, assembled from the maps at the two ends of every edge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.operator import BlockMatrix
from topo_sheaf.linalg.roots import FLOAT32_NOISE, inverse_root, outgrows_float32

Normalization = Literal["symmetric", "augmented"] | None
NORMALIZATIONS = (None, *get_args(get_args(Normalization)[0]))


@dataclass(frozen=True, eq=False)
class EdgeMaps:
    """Restriction maps from nodes to edges, in the form that is cheapest to compute with.

    Attributes
    ----------
    at_ends : torch.Tensor
        One block for each end of a `Graph`: diagonal, ``(d, 2 * n_edges)``, or full,
        ``(edge_dim, d, 2 * n_edges)``.
    gate : torch.Tensor of shape (n_edges,), or None
        A factor on both maps of each edge.
    orthogonal : bool
        Whether every block is known to be orthogonal, which makes degrees plain numbers.
    """

    at_ends: Tensor
    gate: Tensor | None = None
    orthogonal: bool = False

    @property
    def stalk_dim(self) -> int:
        """The dimension of the nodes' stalks."""
        return self.at_ends.shape[-2]

    def strength(self, graph: Graph) -> Tensor | None:
        """Return the factor on each edge's share of the Laplacian, or None if it is 1."""
        weight = None if graph.weight is None else graph.weight.to(self.at_ends.dtype)
        if self.gate is None:
            return weight
        return self.gate.square() if weight is None else self.gate.square() * weight

    def matrices(self, graph: Graph) -> Tensor:
        """Return full blocks that include the gates and the edge weights."""
        full = blocks.as_full(self.at_ends, self.stalk_dim)
        if self.gate is not None:
            full = full * self.gate.repeat(2)
        return full if graph.weight is None else full * graph.weight.to(full).sqrt().repeat(2)


@dataclass(frozen=True, eq=False)
class LaplacianBlocks:
    """A Laplacian's blocks at (tail, head) of each edge, and on the diagonal at each node."""

    at_edges: Tensor
    at_nodes: Tensor


def laplacian_blocks(
    graph: Graph, maps: EdgeMaps, normalization: Normalization, noise: float = 0.0
) -> LaplacianBlocks:
    """Compute the blocks of S L S, with L = δᵀδ.

    S is I for no normalization, D^(-1/2) for ``"symmetric"`` and (D + I)^(-1/2) for
    ``"augmented"``, where D is the block diagonal of L.
    """
    check_option("normalization", normalization, NORMALIZATIONS)
    at_ends, strength = maps.at_ends, maps.strength(graph)
    if maps.orthogonal:
        strength = at_ends.new_ones(graph.n_edges) if strength is None else strength
        squares = torch.cat([strength, strength])[None]
    else:
        squares = blocks.product(blocks.transpose(at_ends), at_ends)
        squares = squares if strength is None else squares * torch.cat([strength, strength])
    degree = blocks.sum_by(squares, graph.ends, graph.n_nodes)

    if normalization and outgrows_float32(degree, normalization == "augmented"):
        wide = laplacian_blocks(
            graph, replace(maps, at_ends=at_ends.double()), normalization, FLOAT32_NOISE
        )
        return LaplacianBlocks(wide.at_edges.float(), wide.at_nodes.float())
    if normalization is not None:
        scale = inverse_root(degree, augmented=normalization == "augmented", noise=noise)
        degree = blocks.product(scale, blocks.product(degree, scale))
        scale = blocks.take(scale, graph.ends)
        if maps.orthogonal:
            strength = torch.mul(*graph.split(scale[0])).mul(strength)  # type: ignore[arg-type]
        else:
            at_ends = blocks.product(at_ends, scale)

    at_tails, at_heads = graph.split(at_ends)
    at_tails = -at_tails if strength is None else at_tails * -strength
    at_edges = blocks.product(blocks.transpose(at_tails), at_heads)
    if at_edges.ndim == 3:
        return LaplacianBlocks(at_edges, blocks.as_full(degree, maps.stalk_dim))
    return LaplacianBlocks(at_edges, degree.expand(maps.stalk_dim, -1))


def assemble(graph: Graph, parts: Sequence[LaplacianBlocks]) -> BlockMatrix:
    """Return the Laplacian of a direct sum of sheaves, whose stalks follow one another."""
    pattern = graph.pattern(tuple(tuple(part.at_edges.shape[:-1]) for part in parts))
    planes = [part.at_edges for part in parts] + [part.at_nodes for part in parts]
    return BlockMatrix(pattern, torch.cat([plane.flatten() for plane in planes]))
