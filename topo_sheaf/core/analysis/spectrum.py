"""The least eigenvalues of a Laplacian, found as squared singular values of its factors."""

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.analysis.cochains import Cochains, laplacian_system
from topo_sheaf.core.analysis.results import as_vectors, check_dense_size, like_maps
from topo_sheaf.core.analysis.solvers.blocks import Array, Blocks
from topo_sheaf.core.analysis.solvers.component import MAX_SMALL
from topo_sheaf.core.analysis.solvers.kernels import least_nonzero
from topo_sheaf.core.analysis.solvers.singular_values import least_singular_values
from topo_sheaf.core.analysis.solvers.system import LinearSystem
from topo_sheaf.core.normalization import NORMALIZATIONS, Normalization
from topo_sheaf.core.sheaf import Sheaf


def eigenpairs(
    sheaf: Sheaf, k: int, rank: int, normalization: Normalization
) -> tuple[Tensor, Tensor]:
    """Return the Laplacian's `k` least eigenvalues, and their vectors."""
    cochains = Cochains(sheaf, rank)
    check_count("k", k)
    if k > cochains.size:
        raise ValueError(f"Got k={k}, but rank {rank} has only {cochains.size} eigenvalues.")
    check_dense_size(cochains.size, k, "Ask for fewer.")
    system, axes = cochains.system(normalization)
    spectrum = least_singular_values(system, extra=k, accuracy=1e-8, below=-1)
    least = spectrum.values.argsort(kind="stable")[:k]
    values = like_maps(sheaf, torch.from_numpy(spectrum.values[least] ** 2))
    return values, as_vectors(sheaf, axes @ spectrum.vectors[:, least])


def spectral_gap(
    sheaf: Sheaf, rank: int, normalization: Normalization, tolerance: float | None
) -> float:
    """Return the Laplacian's least non-zero eigenvalue."""
    cochains = Cochains(sheaf, rank, tolerance)
    check_option("normalization", normalization, NORMALIZATIONS)
    if not (matrix_rank := cochains.matrix_rank()):
        raise ValueError(f"The Laplacian on rank {rank} is zero, so it has no gap.")
    bundle = cochains.bundle if rank == 0 else None
    if bundle and bundle.graph and sheaf.complex.is_oriented:
        # Without holonomy, the spectrum is that of the weighted graph.
        system, _ = laplacian_system([bundle.graph], cochains.precision, normalization)
        graph_rank = matrix_rank // cochains.coboundary(0).values.shape[2]
        return least_nonzero(system, graph_rank, _constant_signal(bundle.graph, system)) ** 2
    system, _ = cochains.system(normalization)
    if normalization is None and not len(cochains.coboundary(rank).values):
        system = system.T  # The same values, and on a graph a far sparser MᵀM.
    if bundle and np.diff(bundle.sections.indptr).max(initial=0) <= MAX_SMALL:
        no_kernel = np.empty((0, cochains.size))  # Only small components have sections.
        return least_nonzero(system, matrix_rank, no_kernel) ** 2
    return least_nonzero(system, matrix_rank) ** 2


def _constant_signal(graph: Blocks, system: LinearSystem) -> Array:
    """Return the row S⁻¹ 1, where `system` is a graph's coboundary times a diagonal matrix S."""
    plain, scaled = (matrix.power(2).sum(0) for matrix in (graph.matrix(), system.matrix))
    return np.sqrt(plain / np.where(scaled > 0, scaled, 1))[None]
