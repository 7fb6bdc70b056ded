"""Betti numbers, global sections and harmonic signals."""

import numpy as np
from torch import Tensor

from topo_sheaf.core.analysis.cochains import Cochains
from topo_sheaf.core.analysis.forests import components
from topo_sheaf.core.analysis.results import as_vectors, check_dense_size
from topo_sheaf.core.analysis.solvers.kernels import kernel
from topo_sheaf.core.analysis.transport import across
from topo_sheaf.core.sheaf import Sheaf


def betti(sheaf: Sheaf, rank: int, tolerance: float | None) -> int:
    """Return the dimension of the cohomology on `rank`."""
    cochains = Cochains(sheaf, rank, tolerance)
    sheaf.require_commuting(rank, tolerance=tolerance)
    return cochains.size - cochains.matrix_rank()


def basis(sheaf: Sheaf, rank: int, sparse: bool, tolerance: float | None) -> Tensor:
    """Return an orthonormal basis of the kernel of the Laplacian on `rank`."""
    cochains = Cochains(sheaf, rank, tolerance)
    sheaf.require_commuting(rank, tolerance=tolerance)
    if not sparse:
        remedy = "Use betti for their number, or pass sparse=True."
        check_dense_size(cochains.size, cochains.size - cochains.matrix_rank(), remedy)
    if rank == 0 and cochains.bundle:
        return as_vectors(sheaf, cochains.bundle.sections, sparse)
    system, axes = cochains.system()
    return as_vectors(sheaf, axes @ kernel(system, cochains.matrix_rank()), sparse)


def is_path_independent(sheaf: Sheaf, tolerance: float | None) -> bool:
    """Tell whether every connected component has as many sections as a stalk has dimensions."""
    edges = sheaf.complex.edges.cpu().numpy()
    across(sheaf.detach(), edges.ravel(), np.fliplr(edges).ravel())  # Refuses singular maps.
    n_components, _ = components(edges[:, 0], edges[:, 1], sheaf.complex.shape[0])
    return betti(sheaf, 0, tolerance) == n_components * sheaf.stalk_dims[0]
