"""The normalisation S L S of a sheaf Laplacian L, at any rank.

With D the block diagonal of L, S is D^(-1/2) for ``"symmetric"`` and (D + I)^(-1/2) for
``"augmented"``. A singular block of D takes the pseudo-inverse.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.roots import inverse_root

Normalization = Literal["symmetric", "augmented"] | None
NORMALIZATIONS = (None, *get_args(get_args(Normalization)[0]))


def degree_scale(degrees: Tensor, normalization: Normalization, eps: float | None = None) -> Tensor:
    """Return the blocks of S, given those of D.

    `eps` is the machine epsilon to which the maps are known, if that is coarser than the dtype of
    `degrees`. A direction in which a block's maps are smaller than their error counts as singular.

    Examples
    --------
    >>> degree_scale(torch.tensor([[3.0, 0.0]]), "augmented")
    tensor([[0.5000, 1.0000]])
    """
    noise = (8 * (eps or 0.0)) ** 2
    return inverse_root(degrees, augmented=normalization == "augmented", noise=noise)


def scale_and_degrees(
    factors: Sequence[RestrictionMaps], normalization: Normalization, eps: float | None = None
) -> tuple[Tensor | None, Tensor]:
    """Return the blocks of S, or None for no normalization, and those of D, for L = Σ MᵀM.

    Both come in float64 where float32 would not do. Degrees square the maps, so a full map with a
    singular value of 1e-3 would pass for singular, and a large D would drown the I in D + I.
    """
    check_option("normalization", normalization, NORMALIZATIONS)
    maps = factors[0]
    is_narrow = maps.blocks.dtype == torch.float32 and maps.blocks.ndim == 3 and not maps.orthogonal
    if not (is_narrow and normalization == "symmetric"):
        first, *others = (factor.degrees() for factor in factors)
        degrees = sum(others, first)
        if normalization is None:
            return None, degrees
        if not (is_narrow and _drowns_identity(degrees)):
            return degree_scale(degrees, normalization, eps), degrees
    wide = [factor.to(torch.float64) for factor in factors]
    return scale_and_degrees(wide, normalization, eps or torch.finfo(torch.float32).eps)


@eager
def _drowns_identity(degrees: Tensor) -> bool:
    """Tell whether rounding in D is large beside I. A GPU is not asked: it would synchronize."""
    return degrees.is_cpu and bool((degrees > 2**14).any())


def diagonal_blocks(scale: Tensor | None, degrees: Tensor) -> Tensor:
    """Return S D S, the block diagonal of the normalised Laplacian."""
    return degrees if scale is None else blocks.product(scale, blocks.product(degrees, scale))


def normalize(
    factors: Sequence[RestrictionMaps], normalization: Normalization, eps: float | None = None
) -> list[RestrictionMaps]:
    """Scale the factors M of L = Σ MᵀM, each a δ or a δᵀ, so that they make S L S instead."""
    if normalization is None:
        return list(factors)
    scale, _ = scale_and_degrees(factors, normalization, eps)
    return [factor.scaled(scale) for factor in factors]  # type: ignore[arg-type]
