"""The kinds of restriction map, and how each is made from a learner's numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.backends import per_cell
from topo_sheaf.linalg.blocks import product, transpose
from topo_sheaf.linalg.orthogonal import PARAMETRIZATIONS

MAPS = ("diagonal", "orthogonal", "general", "identity")
FIXED_SIGNS = {"low_pass": 1.0, "high_pass": -1.0}
"""The map at an edge's head in each fixed dimension, when that at its tail is 1."""


@dataclass(frozen=True)
class MapType:
    """A family of ``(stalk_dim, stalk_dim)`` matrices.

    Examples
    --------
    >>> [MapType(maps, 3).n_numbers for maps in ("diagonal", "orthogonal", "general")]
    [3, 3, 9]
    """

    maps: str
    stalk_dim: int
    orthogonal: str = "householder"

    def __post_init__(self) -> None:
        check_option("maps", self.maps, MAPS)
        check_option("orthogonal", self.orthogonal, PARAMETRIZATIONS)
        check_count("stalk_dim", self.stalk_dim)
        if self.maps == "orthogonal" and self.stalk_dim == 1:
            raise ValueError(
                'maps="orthogonal" has nothing to learn with stalk_dim=1: use maps="diagonal", '
                "which learns signs, or a stalk_dim of 2 or more."
            )

    @property
    def n_numbers(self) -> int:
        """How many numbers describe one map."""
        d = self.stalk_dim
        counts = {"diagonal": d, "orthogonal": d * (d - 1) // 2, "general": d * d, "identity": 0}
        return counts[self.maps]

    @property
    def is_orthogonal(self) -> bool:
        """Whether every map of the family is orthogonal."""
        return self.maps in ("orthogonal", "identity")

    def features_per_dim(self, name: str, channels: int, n_fixed: int = 0) -> int:
        """Return f, the number of features that `channels` gives each stalk dimension."""
        check_count(name, channels)
        n_dims = self.stalk_dim + n_fixed
        f, spare = divmod(channels, n_dims)
        if spare:
            alias = " (in a model, hidden_channels)" if name == "channels" else ""
            raise ValueError(
                f"{name}={channels}{alias} is not divisible by the stalk's {n_dims} dimensions "
                f"(stalk_dim={self.stalk_dim} and {n_fixed} fixed): use a multiple of "
                f"{n_dims}, such as {(f + 1) * n_dims}."
            )
        return f

    def blocks(self, numbers: Tensor) -> Tensor:
        """Turn ``(n_numbers, n)`` numbers into n blocks, diagonal or full, with the batch last."""
        d, n = self.stalk_dim, numbers.shape[1]
        if self.maps == "orthogonal":
            return PARAMETRIZATIONS[self.orthogonal](numbers, d)
        if self.maps == "identity":
            return numbers.new_ones(d, n)
        return numbers.reshape(d, d, n) if self.maps == "general" else numbers

    def frames(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Turn each cell's numbers into an invertible block G, and return G and its inverse.

        G is orthogonal, or a diagonal exponential E, or, in general, P E Q with P and Q orthogonal.
        For numbers between -1 and 1, its singular values lie between 1 / e and e.
        """
        d = self.stalk_dim
        if self.is_orthogonal:
            frame = self.blocks(numbers)
            return frame, transpose(frame)
        stretch = numbers[:d].exp()
        if self.maps == "diagonal" or d == 1:
            return stretch, stretch.reciprocal()
        p, q = (PARAMETRIZATIONS[self.orthogonal](part, d) for part in numbers[d:].chunk(2))
        return product(p * stretch, q), transpose(product(p / stretch, q))


def fixed_maps(fixed: tuple[str, ...], graph: Graph, dtype: torch.dtype) -> RestrictionMaps:
    """Return the diagonal maps of the fixed dimensions, with the graph's edge weights."""
    signs = _signed_at_heads(graph.ones(len(fixed), dtype), fixed)
    return RestrictionMaps(graph, signs, graph.edge_weights(dtype), orthogonal=True)


@per_cell
def _signed_at_heads(ones: Tensor, fixed: tuple[str, ...]) -> Tensor:
    maps = ones.clone()
    for row, name in zip(maps, fixed, strict=True):
        row[len(row) // 2 :].fill_(FIXED_SIGNS[name])
    return maps
