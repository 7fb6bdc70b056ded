"""A sheaf's coboundaries and Laplacians, and other quantities that are products of its maps.

All of them are differentiable in the maps. The methods of `Sheaf` with the same names document
their parameters.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.coboundary import Coboundary, normalize
from topo_sheaf.core.commutativity import both_routes, mean_squared_difference, relative_differences
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.graph_laplacian import EdgeMaps, Normalization, assemble, laplacian_blocks
from topo_sheaf.core.sheaf.checks import check_rank, dense_signal
from topo_sheaf.linalg.composite import Gram
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.sparse import at_least_float32

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

PARTS = ("full", "up", "down")


def restriction_maps(sheaf: Sheaf, rank: int, adjoint: bool = False) -> Coboundary:
    """Return the maps from `rank` to the next. Past either end of the sheaf there are none."""
    if 0 <= rank < sheaf.max_rank:
        stack = sheaf.maps[rank]
    else:
        # Cut from the maps, so that a zero operator too has a gradient.
        dim = sheaf.stalk_dims[max(rank, 0)]
        stack = sheaf.maps[0][:0].reshape(0, dim, dim)
    maps = at_least_float32(stack).permute(1, 2, 0).contiguous()
    return Coboundary(sheaf.complex.incidence(rank + 1), maps, adjoint)


def laplacian_factors(
    sheaf: Sheaf, rank: int, part: str, normalization: Normalization
) -> list[Operator]:
    """Return the operators M whose MᵀM add up to a Laplacian: δ_k (up) and δ_(k-1)ᵀ (down)."""
    check_rank(sheaf, rank)
    check_option("part", part, PARTS)
    factors = [] if part == "down" else [restriction_maps(sheaf, rank)]
    if part == "down" or (part == "full" and rank > 0):
        factors.append(restriction_maps(sheaf, rank - 1, adjoint=True))
    return [factor.operator() for factor in _normalized(sheaf, factors, normalization)]


def coboundary(sheaf: Sheaf, rank: int, normalization: Normalization) -> Operator:
    """Return δ, from signals on `rank` to signals on the next."""
    return laplacian_factors(sheaf, rank, "up", normalization)[0]


def laplacian(sheaf: Sheaf, rank: int, part: str, normalization: Normalization) -> Operator:
    """Return the Laplacian: assembled on the nodes, and as a product of factors above them."""
    check_rank(sheaf, rank)
    if rank > 0 or part not in ("full", "up"):
        return Gram(laplacian_factors(sheaf, rank, part, normalization))
    cx = sheaf.complex
    graph = cx.incidence(1).memo("graph", lambda: Graph(cx.edges, cx.shape[0]))
    (step,) = _normalized(sheaf, [restriction_maps(sheaf, 0)], normalization)
    by_end = step.maps.unflatten(2, (graph.n_edges, 2)).mT.flatten(2)
    return assemble(graph, [laplacian_blocks(graph, EdgeMaps(by_end), None)])


def dirichlet_energy(sheaf: Sheaf, x: Tensor, rank: int, normalization: Normalization) -> Tensor:
    """Return trace(Xᵀ Δ X), as a sum of squares."""
    x = at_least_float32(dense_signal(x))
    factors = laplacian_factors(sheaf, rank, "full", normalization)
    return torch.stack([(factor @ x).square().sum() for factor in factors]).sum()


def commutativity_defect(sheaf: Sheaf) -> Tensor:
    """Return the mean squared difference between the two routes up any two ranks."""
    steps = [restriction_maps(sheaf, rank) for rank in range(sheaf.max_rank)]
    pairs = [
        both_routes(lower.incidence, lower.maps, upper.incidence, upper.maps)[:2]
        for lower, upper in pairwise(steps)
    ]
    return mean_squared_difference(pairs, steps[0].maps)


@torch.no_grad()
def require_commuting(sheaf: Sheaf, rank: int | None, tolerance: float | None) -> None:
    """Raise a ValueError that names the worst cell, unless the maps into and out of `rank` commute.

    With no rank, all ranks are checked.
    """
    if rank is not None:
        check_rank(sheaf, rank)
    failures: list[tuple[float, int, int]] = []
    for k in range(1, sheaf.max_rank):
        if rank in (None, k) and sheaf.complex.shape[k + 1]:
            lower, upper = restriction_maps(sheaf, k - 1), restriction_maps(sheaf, k)
            differences, cells = relative_differences(lower, upper)
            allowed = max(torch.finfo(sheaf.precision).eps ** (2 / 3), 4 * (tolerance or 0))
            if (largest := float(differences.max())) > allowed:
                failures.append((largest, k + 1, int(cells[differences.argmax()])))
    if failures:
        largest, top, row = max(failures)
        raise ValueError(
            f"The maps do not commute: at the worst cell, {sheaf.complex.cells(top)[row]}, two "
            f"routes from rank {top - 2} differ by {largest:.2g} of their size. Cohomology "
            "above H⁰ and the Hodge decomposition need maps that do, such as those of "
            "Sheaf.from_frames or Sheaf.random(..., commuting=True)."
        )


def _normalized(
    sheaf: Sheaf, steps: list[Coboundary], normalization: Normalization
) -> list[Coboundary]:
    """Normalise, taking pseudo-inverses in float64.

    Degrees square the maps, so in float32 a map with a singular value of 1e-3 would pass for
    singular. In float64 the cut can lie just above the maps' own rounding.
    """
    if normalization != "symmetric":
        return normalize(steps, normalization)
    noise = (8 * torch.finfo(torch.promote_types(sheaf.precision, torch.float32)).eps) ** 2
    wide = normalize([step.to(torch.float64) for step in steps], normalization, noise)
    return [step.to(steps[0].maps.dtype) for step in wide]
