"""A sheaf's coboundaries and Laplacians, and other quantities that are products of its maps.

All of them are differentiable in the maps. The methods of `Sheaf` with the same names document
their parameters.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.commutativity import defect, relative_differences
from topo_sheaf.core.hypergraph_laplacian import contrasts, dual, hypergraph_laplacian
from topo_sheaf.core.laplacian import laplacian_of
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import Normalization, normalize
from topo_sheaf.core.sheaf.checks import check_rank, dense_signal
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.sparse import at_least_float32

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

PARTS = ("full", "up", "down")


def restriction_maps(sheaf: Sheaf, rank: int, adjoint: bool = False) -> RestrictionMaps:
    """Return the maps from `rank` to the next. Past either end of the sheaf there are none."""
    if 0 <= rank < sheaf.max_rank:
        stack = sheaf.maps[rank]
    else:
        # Cut from the maps, so that a zero operator too has a gradient.
        dim = sheaf.stalk_dims[max(rank, 0)]
        stack = sheaf.maps[0][:0].reshape(0, dim, dim)
    maps = at_least_float32(stack).permute(1, 2, 0).contiguous()
    return RestrictionMaps(sheaf.complex.incidence(rank + 1), maps, adjoint=adjoint)


def _factors(sheaf: Sheaf, rank: int, part: str) -> list[RestrictionMaps]:
    """Return the maps that a Laplacian is made of: δ_k (up), and δ_(k-1)ᵀ (down) or its dual."""
    check_rank(sheaf, rank)
    check_option("part", part, PARTS)
    factors = [] if part == "down" else [restriction_maps(sheaf, rank)]
    if part == "down" or (part == "full" and rank > 0):
        factors.append(restriction_maps(sheaf, rank - 1, adjoint=True))
    if sheaf.complex.is_oriented:
        return factors
    return [dual(maps.T) if maps.adjoint else maps for maps in factors]


def differences(sheaf: Sheaf, rank: int, part: str) -> list[RestrictionMaps]:
    """Return the maps M whose MᵀM add up to a Laplacian."""
    factors = _factors(sheaf, rank, part)
    return factors if sheaf.complex.is_oriented else [contrasts(maps) for maps in factors]


def _eps(sheaf: Sheaf) -> float:
    return torch.finfo(torch.promote_types(sheaf.precision, torch.float32)).eps


def laplacian_factors(
    sheaf: Sheaf, rank: int, part: str, normalization: Normalization
) -> list[Operator]:
    """Return the normalised operators M whose MᵀM add up to a Laplacian."""
    factors = normalize(differences(sheaf, rank, part), normalization, _eps(sheaf))
    return [factor.operator() for factor in factors]


def coboundary(sheaf: Sheaf, rank: int, normalization: Normalization) -> Operator:
    """Return δ, from signals on `rank` to signals on the next."""
    return laplacian_factors(sheaf, rank, "up", normalization)[0]


def laplacian(sheaf: Sheaf, rank: int, part: str, normalization: Normalization) -> Operator:
    """Return the Laplacian: assembled on the nodes, and as a product of factors above them."""
    build = laplacian_of if sheaf.complex.is_oriented else hypergraph_laplacian
    return build(_factors(sheaf, rank, part), normalization, _eps(sheaf))


def dirichlet_energy(sheaf: Sheaf, x: Tensor, rank: int, normalization: Normalization) -> Tensor:
    """Return trace(Xᵀ Δ X), as a sum of squares."""
    x = at_least_float32(dense_signal(x))
    factors = laplacian_factors(sheaf, rank, "full", normalization)
    return torch.stack([(factor @ x).square().sum() for factor in factors]).sum()


def commutativity_defect(sheaf: Sheaf) -> Tensor:
    """Return the mean squared difference between the two routes up any two ranks."""
    if sheaf.max_rank > 1:
        _require_oriented(sheaf)
    return defect([restriction_maps(sheaf, rank) for rank in range(sheaf.max_rank)])


@torch.no_grad()
def require_commuting(sheaf: Sheaf, rank: int | None, tolerance: float | None) -> None:
    """Raise a ValueError that names the worst cell, unless the maps into and out of `rank` commute.

    With no rank, all ranks are checked.
    """
    if rank is not None:
        check_rank(sheaf, rank)
    if (sheaf.max_rank - 1 if rank is None else rank) > 0:
        _require_oriented(sheaf)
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


def _require_oriented(sheaf: Sheaf) -> None:
    if not sheaf.complex.is_oriented:
        raise ValueError(
            f"The cells of {sheaf.complex!r} have no orientations, so it has no commuting maps, "
            "no cohomology above H⁰ and no Hodge decomposition. Use global_sections, or the "
            "laplacian, eigenpairs and diffuse of any rank."
        )
