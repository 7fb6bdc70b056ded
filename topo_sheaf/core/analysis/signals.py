"""Functions of a Laplacian applied to signals: diffusion and the Hodge decomposition."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.analysis.cochains import Cochains
from topo_sheaf.core.analysis.solvers.blocks import Array
from topo_sheaf.core.analysis.solvers.kernels import mark_zeros
from topo_sheaf.core.analysis.solvers.projection import KernelProjection
from topo_sheaf.core.analysis.solvers.singular_values import least_singular_values
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.core.sheaf.checks import dense_signal
from topo_sheaf.core.sheaf.operators import laplacian_factors
from topo_sheaf.linalg.composite import Gram
from topo_sheaf.linalg.series import chebyshev, heat_weights, n_heat_terms

#: A symmetric linear function of the columns of an array.
Filter = Callable[[Array], Array]

#: Times that would need a longer Chebyshev series are reached through the lowest modes.
MAX_TERMS = 20_000
#: exp(-DECAYED) is below the precision of float64.
DECAYED = 37


class HodgeParts(NamedTuple):
    """The orthogonal parts of a signal on rank k: in im δ_(k-1), in im δ_kᵀ, and in ker L_k."""

    gradient: Tensor
    curl: Tensor
    harmonic: Tensor


def hodge_decomposition(sheaf: Sheaf, x: Tensor, rank: int, tolerance: float | None) -> HodgeParts:
    """Split a signal into its gradient, curl and harmonic parts."""
    cochains = Cochains(sheaf, rank, tolerance)
    sheaf.require_commuting(rank, tolerance=tolerance)
    columns = _as_columns(sheaf, x, rank)
    gradient, curl = (
        columns - _apply(_projection(cochains, part), columns, sheaf) for part in ("down", "up")
    )
    return HodgeParts(*(_like(x, part) for part in (gradient, curl, columns - gradient - curl)))


def diffuse(
    sheaf: Sheaf,
    x: Tensor,
    time: float,
    rank: int,
    normalization: Normalization,
    tolerance: float | None,
) -> Tensor:
    """Return exp(-time Δ) x: by a series, from the lowest modes, or in the limit by projection."""
    if isinstance(time, Tensor) and time.ndim == 0 and not time.requires_grad:
        time = time.item()
    if not isinstance(time, Real) or not float(time) >= 0:
        raise ValueError(f"time must be a number from 0 to math.inf, but got {time!r}.")
    columns, time = _as_columns(sheaf, x, rank), float(time)
    if time == math.inf:
        heat = _projection(Cochains(sheaf, rank, tolerance), "full", normalization)
    else:
        laplacian = Gram(laplacian_factors(sheaf, rank, "full", normalization))
        if (result := _heat_by_series(laplacian, columns, time)) is not None:
            return _like(x, result)
        heat = _heat_by_modes(Cochains(sheaf, rank, tolerance), time, normalization)
    return _like(x, _apply(heat, columns, sheaf))


def _as_columns(sheaf: Sheaf, x: Tensor, rank: int) -> Tensor:
    """Check a signal, and give it one row for each stalk coordinate, in float64."""
    x, coboundary = dense_signal(x), sheaf.coboundary(rank)
    coboundary @ x.detach()  # Refuses what is no signal on this rank.
    size = coboundary.shape[1]
    return x.reshape(size, x.numel() // max(size, 1)).double()


def _like(x: Tensor, columns: Tensor) -> Tensor:
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    return columns.reshape(x.shape).to(dtype)


def _projection(cochains: Cochains, part: str, normalization: Normalization = None) -> Filter:
    """Return the orthogonal projection onto the kernel of a part of the Laplacian."""
    system, axes = cochains.system(normalization, part)
    project = KernelProjection(system, cochains.matrix_rank(part))
    return lambda x: axes @ project(axes.T @ x)


def _heat_by_modes(cochains: Cochains, time: float, normalization: Normalization) -> Filter:
    """Return exp(-time Δ), from the few eigenvectors that have not died out by then."""
    system, axes = cochains.system(normalization)
    spectrum = least_singular_values(system, 1, 1e-8, below=np.sqrt(DECAYED / time) + 1e-5)
    zero = mark_zeros(spectrum, cochains.size - cochains.matrix_rank())
    gains = np.where(zero, 1, np.exp(-time * spectrum.values**2))
    modes = axes @ spectrum.vectors
    return lambda x: modes @ (gains[:, None] * (modes.T @ x))


def _heat_by_series(laplacian: Gram, x: Tensor, time: float) -> Tensor | None:
    """Return exp(-time Δ) x as a Chebyshev series, or None if that would be too long.

    It takes about 6 √(time ‖Δ‖) products, and is differentiable as they are.
    """
    sizes = [abs(factor.to_scipy()).astype(float) for factor in laplacian.factors]
    row_sums = sum(size.T @ size.sum(1) for size in sizes)
    radius = float(np.max(row_sums, initial=0)) / 2 or 1.0
    if not math.isfinite(radius):
        raise ValueError("The maps hold NaN or infinity: only finite maps can be analysed.")
    if n_heat_terms(time * radius) > MAX_TERMS:
        return None
    # The second term always stays: through it, the maps have a gradient at time 0 too.
    first, second, *others = heat_weights(time * radius).tolist()
    weights = [first, second, *(weight for weight in others if weight > 2e-17)]
    return chebyshev(lambda z: z.add(laplacian.multiply(z), alpha=-1 / radius), x, weights)


def _apply(function: Filter, x: Tensor, sheaf: Sheaf) -> Tensor:
    """Apply a function that a solver made from the sheaf's maps.

    The result is differentiable in `x`. Asking for its gradient by the maps raises.
    """
    return _Symmetric.apply(x, function) + _NoGradient.apply(*sheaf.maps)


class _Symmetric(torch.autograd.Function):
    """A symmetric linear map, which is therefore its own derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, function: Filter) -> Tensor:
        ctx.function = function
        if not x.isfinite().all():
            raise ValueError("The signal holds NaN or infinity: a solver needs finite values.")
        return torch.from_numpy(function(x.detach().cpu().numpy())).to(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Symmetric.apply(grad, ctx.function), None


class _NoGradient(torch.autograd.Function):
    """A zero that stands for a dependence on the maps which autograd cannot follow."""

    @staticmethod
    def forward(ctx: Any, *maps: Tensor) -> Tensor:
        return maps[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> None:
        raise RuntimeError(
            "Hodge parts, and diffusion to a very long or infinite time, have no gradient by the "
            "maps, since a kernel can jump when they change. Detach the maps, or diffuse for a "
            "shorter time."
        )
