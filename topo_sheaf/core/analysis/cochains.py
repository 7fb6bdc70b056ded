"""A sheaf's coboundaries in NumPy, their ranks, and the linear systems that they make."""

from collections.abc import Sequence
from functools import cached_property
from math import isfinite
from numbers import Real

import numpy as np
import torch
from scipy import sparse

from topo_sheaf._checks import check_option
from topo_sheaf.core.analysis.bundles import Bundle, as_bundle
from topo_sheaf.core.analysis.collapses import Collapse, collapse
from topo_sheaf.core.analysis.rescaling import rescaled
from topo_sheaf.core.analysis.solvers.blocks import Blocks, Precision
from topo_sheaf.core.analysis.solvers.kernels import matrix_rank
from topo_sheaf.core.analysis.solvers.system import LinearSystem, column_grams, stack
from topo_sheaf.core.hypergraph_laplacian import member_tree
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import NORMALIZATIONS, Normalization, degree_scale
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.core.sheaf.checks import check_rank
from topo_sheaf.core.sheaf.operators import differences, restriction_maps
from topo_sheaf.linalg.cache import Memo

MAX_EXPONENT = 140


class Cochains:
    """The coboundaries of a sheaf as they are now, in float64 and without gradients.

    Parameters
    ----------
    sheaf : Sheaf
        The sheaf.
    rank : int
        The rank whose signals are analysed.
    tolerance : float, optional
        The relative error of every map. By default it follows from ``sheaf.precision``.
    """

    def __init__(self, sheaf: Sheaf, rank: int, tolerance: float | None = None) -> None:
        check_rank(sheaf, rank)
        if tolerance is not None and not (
            isinstance(tolerance, Real) and isfinite(tolerance) and 0 <= tolerance < 1
        ):
            raise ValueError(f"tolerance must be at least 0 and below 1, but got {tolerance!r}.")
        maps = [stack.detach() for stack in sheaf.maps]
        if not all(stack.isfinite().all() for stack in maps):
            raise ValueError("The maps hold NaN or infinity: only finite maps can be analysed.")
        sizes = torch.cat([stack.abs().amax((1, 2)).double() for stack in maps])
        if (sizes[sizes > 0].log10().abs() > MAX_EXPONENT).any():
            raise ValueError(
                f"Some maps are larger than 1e{MAX_EXPONENT} or smaller than 1e-{MAX_EXPONENT}, so "
                "their squares leave the range of float64: rescale them, or set tiny ones to zero."
            )
        self.sheaf, self.rank, self._tolerance = sheaf, rank, tolerance
        self.size = sheaf.complex.shape[rank] * sheaf.stalk_dims[rank]
        error = torch.finfo(sheaf.precision).eps if tolerance is None else tolerance
        self.precision = Precision(error, is_given=tolerance is not None)
        self._diagonal = len(set(sheaf.stalk_dims)) == 1 and all(
            stack.count_nonzero() == stack.diagonal(dim1=1, dim2=2).count_nonzero()
            for stack in maps
        )
        self._memo = Memo()

    def matrix_rank(self, part: str = "full") -> int:
        """Return the rank of the Laplacian, or of its "up" or "down" part."""
        if part != "full":
            k = self.rank - (part == "down")
            return self._memo(("rank", k), lambda: self._coboundary_rank(k))
        if self._commutes(self.rank):
            return self.matrix_rank("up") + self.matrix_rank("down")
        return matrix_rank(self.system()[0])

    def system(
        self, normalization: Normalization = None, part: str = "full"
    ) -> tuple[LinearSystem, sparse.csr_array]:
        """Return M such that MᵀM is a part of the Laplacian, and the axes of its unknowns."""
        if not self.sheaf.complex.is_oriented:
            wide = differences(self.sheaf.detach().to(torch.float64), self.rank, part)
            factors = [_to_numpy(maps, self._diagonal) for maps in wide]
        else:
            factors = [] if part == "down" else [self.coboundary(self.rank)]
            if part != "up":
                factors.append(self.coboundary(self.rank - 1).T)
        return laplacian_system(factors, self.precision, normalization)

    def coboundary(self, k: int) -> Blocks:
        """Return δ_k or, for cells without orientations, that of a graph with the same kernel.

        If all maps are diagonal, each stalk coordinate is a cell of its own.
        """

        def build() -> Blocks:
            maps = restriction_maps(self.sheaf, k)
            is_oriented = self.sheaf.complex.is_oriented
            return _to_numpy(maps if is_oriented else member_tree(maps), self._diagonal)

        return self._memo(("blocks", k), build)

    @cached_property
    def bundle(self) -> Bundle | None:
        """The sections, if the sheaf is an orthogonal bundle whose sections need no solver."""
        return as_bundle(self.coboundary(0), self.precision)

    def _commutes(self, k: int) -> bool:
        try:
            self.sheaf.require_commuting(k, tolerance=self._tolerance)
        except ValueError:
            return False
        return True

    def _collapse(self, k: int) -> Collapse:
        def build() -> Collapse:
            blocks = self.coboundary(k)
            if k > 0 and self._commutes(k):
                blocks = blocks.select(~self._collapse(k - 1).independent[blocks.cols])
            return collapse(blocks, self.precision)

        return self._memo(("collapse", k), build)

    def _coboundary_rank(self, k: int) -> int:
        if not 0 <= k < self.sheaf.max_rank:
            return 0
        if k == 0 and (bundle := self.bundle):
            return bundle.sections.shape[0] - bundle.sections.shape[1]
        collapsed = self._collapse(k)
        core = rescaled(collapsed.core, collapsed.invertible) if k == 0 else collapsed.core
        is_bundle = k == 0 and bool(collapsed.invertible.all())
        return collapsed.rank + matrix_rank(stack([core], self.precision)[0], is_bundle)


def laplacian_system(
    factors: Sequence[Blocks], precision: Precision, normalization: Normalization
) -> tuple[LinearSystem, sparse.csr_array]:
    """Stack a Laplacian's factors into M, and scale it so that MᵀM is the normalised Laplacian.

    The second result is the orthogonal matrix from the system's unknowns to the stalks' own axes.
    """
    check_option("normalization", normalization, NORMALIZATIONS)
    system, axes = stack(factors, precision)
    if normalization is None:
        return system, axes
    degrees = torch.from_numpy(column_grams(system.matrix, factors[0].values.shape[2]))
    scale = degree_scale(degrees.permute(1, 2, 0), normalization)
    return system.scale_columns(Blocks.diagonal(scale.permute(2, 0, 1).numpy()).matrix()), axes


def _to_numpy(step: RestrictionMaps, diagonal: bool) -> Blocks:
    """Copy the non-zero blocks of a coboundary, with their signs."""
    incidence = step.incidence
    values = (step.matrices().detach() * incidence.signs[:, None, None]).cpu().double().numpy()
    rows, cols = incidence.cells.cpu().numpy(), incidence.faces.cpu().numpy()
    n_cols, n_rows = incidence.shape
    if diagonal:
        dim = values.shape[1]
        rows, cols = ((at[:, None] * dim + np.arange(dim)).ravel() for at in (rows, cols))
        values = values.diagonal(axis1=1, axis2=2).reshape(-1, 1, 1)
        n_rows, n_cols = n_rows * dim, n_cols * dim
    return Blocks(values, rows, cols, (n_rows, n_cols)).select(np.count_nonzero(values, (1, 2)) > 0)
