"""Coboundaries at any rank, and the factors of the Laplacians that they make.

Maps come as blocks with the batch last, one for each non-zero of an `Incidence`.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.graph_laplacian import NORMALIZATIONS, Normalization
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.operator import BlockMatrix
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.roots import FLOAT32_NOISE, inverse_root, outgrows_float32


@dataclass(frozen=True, eq=False)
class Coboundary:
    """The maps from the faces of an `Incidence` to its cells, or their transposes.

    Attributes
    ----------
    incidence : Incidence
        Which faces bound which cells.
    maps : torch.Tensor
        Full blocks, ``(cell_dim, face_dim, n_incidences)``, or diagonal, ``(d, n_incidences)``.
    adjoint : bool
        Whether this stands for δᵀ, which runs from the cells down to their faces.
    """

    incidence: Incidence
    maps: Tensor
    adjoint: bool = False

    def degrees(self) -> Tensor:
        """Return the diagonal blocks of MᵀM, where M is δ or δᵀ: one for each cell that M reads."""
        outward = blocks.transpose(self.maps) if self.adjoint else self.maps
        squares = blocks.product(blocks.transpose(outward), outward)
        sources = self.incidence.cells if self.adjoint else self.incidence.faces
        return blocks.sum_by(squares, sources, self.incidence.shape[self.adjoint])

    def to(self, dtype: torch.dtype) -> "Coboundary":
        """Return the same maps in another dtype."""
        return replace(self, maps=self.maps.to(dtype))

    def scaled(self, scale: Tensor) -> "Coboundary":
        """Return M S, where `scale` holds one symmetric block of S for each cell that M reads."""
        if self.adjoint:
            maps = blocks.product(blocks.take(scale, self.incidence.cells), self.maps)
        else:
            maps = blocks.product(self.maps, blocks.take(scale, self.incidence.faces))
        return replace(self, maps=maps)

    def operator(self, signed: bool = True) -> BlockMatrix:
        """Return M as an operator, with or without the signs of the orientations."""
        incidence, block = self.incidence, tuple(self.maps.shape[:-1])
        pattern = incidence.memo(
            block,
            lambda: BlockPattern(incidence.cells, incidence.faces, incidence.shape[::-1], block),
        )
        values = self.maps * incidence.signs if signed else self.maps.clone()
        return BlockMatrix(pattern, values, transposed=self.adjoint)


def normalize(
    factors: list[Coboundary], normalization: Normalization, noise: float = 0.0
) -> list[Coboundary]:
    """Scale the factors M of L = Σ MᵀM so that they make S L S instead.

    S is I for no normalization, D^(-1/2) for ``"symmetric"`` and (D + I)^(-1/2) for
    ``"augmented"``, where D is the block diagonal of L. `noise` is that of `inverse_root`.
    """
    check_option("normalization", normalization, NORMALIZATIONS)
    if normalization is None:
        return factors
    first, *others = (factor.degrees() for factor in factors)
    degrees, augmented = sum(others, first), normalization == "augmented"
    if outgrows_float32(degrees, augmented):
        wide = normalize(
            [factor.to(torch.float64) for factor in factors], normalization, FLOAT32_NOISE
        )
        return [factor.to(torch.float32) for factor in wide]
    scale = inverse_root(degrees, augmented=augmented, noise=noise)
    return [factor.scaled(scale) for factor in factors]
