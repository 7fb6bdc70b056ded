"""Restriction maps between two ranks: the one container that layers and analysis share."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import Values, computed, per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.roots import root


@dataclass(frozen=True, eq=False)
class RestrictionMaps:
    """One map for each incidence, from the face's stalk to the cell's, and their coboundary δ.

    Attributes
    ----------
    incidence : Incidence
        Which faces bound which cells.
    blocks : torch.Tensor or deferred values
        Full matrices, ``(cell_dim, face_dim, n_incidences)``, or diagonal, ``(d, n_incidences)``.
    weight : torch.Tensor or deferred values, optional
        Each map is its block times the root of its weight. There is one weight for each incidence
        or, on a `Graph`, for each edge. A Laplacian needs no root, so it has a slope at weight 0.
    orthogonal : bool
        Whether every block is known to be orthogonal, which makes degrees plain numbers.
    adjoint : bool
        Whether this stands for δᵀ, which runs from the cells down to their faces.

    Examples
    --------
    >>> edge = Incidence(torch.tensor([0, 1]), torch.tensor([0, 0]), torch.tensor([-1, 1]), (2, 1))
    >>> maps = RestrictionMaps(edge, torch.tensor([[2.0, 3.0]]))
    >>> maps.operator().to_dense(), maps.degrees()
    (tensor([[-2.,  3.]]), tensor([[4., 9.]]))
    """

    incidence: Incidence
    blocks: Values
    weight: Values | None = None
    orthogonal: bool = False
    adjoint: bool = False

    @property
    def T(self) -> "RestrictionMaps":
        """The same maps, standing for the transposed operator."""
        return replace(self, adjoint=not self.adjoint)

    def to(self, dtype: torch.dtype) -> "RestrictionMaps":
        """Return the same maps in another dtype."""
        return replace(self, blocks=per_cell(Tensor.to)(self.blocks, dtype))

    def degrees(self) -> Tensor:
        """Return the diagonal blocks of MᵀM, where M is δ or δᵀ: one for each cell that M reads."""
        incidence = self.incidence
        if not self.orthogonal:
            squares = _squares(self.blocks, self.weight, self.adjoint)
        elif self.weight is None:
            squares = incidence.ones(1, self.blocks.dtype)
        else:
            squares = _for_each(self.weight, incidence.listed(incidence.faces))
        return incidence.sum_at_cells(squares) if self.adjoint else incidence.sum_at_faces(squares)

    def scaled(self, scale: Tensor) -> "RestrictionMaps":
        """Return M S, where `scale` holds one symmetric block of S for each cell that M reads."""
        incidence = self.incidence
        gathered = incidence.from_cells(scale) if self.adjoint else incidence.from_faces(scale)
        scaled = _scaled(self.blocks, self.weight, gathered, self.adjoint)
        return RestrictionMaps(incidence, scaled, adjoint=self.adjoint)

    def weighted_blocks(self) -> Values:
        """Return the blocks times the roots of their weights."""
        return self.blocks if self.weight is None else _times_root(self.blocks, self.weight)

    def operator(self, signed: bool = True) -> Operator:
        """Return δ or δᵀ, with or without the signs of the orientations."""
        incidence, block = self.incidence, tuple(self.blocks.shape[:-1])
        pattern = incidence.patterns(
            block,
            lambda: BlockPattern(incidence.cells, incidence.faces, incidence.shape[::-1], block),
        )
        values = self.weighted_blocks()
        if signed:
            values = _times(values, incidence.listed(incidence.signs))
        coboundary = incidence.backend.matrix(pattern, values)
        return coboundary.T if self.adjoint else coboundary

    def matrices(self, stalk_dim: int | None = None) -> Tensor:
        """Return the maps as a `Sheaf` holds them: ``(n_incidences, cell_dim, face_dim)``.

        Blocks that stand for multiples of the identity are written out to `stalk_dim`.
        """
        maps = self.incidence.sorted_by_cell(computed(self.weighted_blocks()))
        return blocks.as_full(maps, stalk_dim or len(maps)).permute(2, 0, 1)


_times = per_cell(torch.mul)


@per_cell
def _for_each(weight: Tensor, listed: Tensor) -> Tensor:
    """Return a row of weights by incidence, given those or one for each edge of a graph."""
    weight = weight if weight.shape[-1] == listed.shape[-1] else torch.cat([weight, weight])
    return weight if weight.ndim == 2 else weight.unsqueeze(0)


@per_cell
def _times_root(maps: Tensor, weight: Tensor) -> Tensor:
    return maps * _for_each(root(weight), maps)


@per_cell
def _squares(maps: Tensor, weight: Tensor | None, adjoint: bool) -> Tensor:
    maps = blocks.transpose(maps) if adjoint else maps
    squares = blocks.product(blocks.transpose(maps), maps)
    return squares if weight is None else squares * _for_each(weight, maps)


@per_cell
def _scaled(maps: Tensor, weight: Tensor | None, scale: Tensor, adjoint: bool) -> Tensor:
    """Multiply in the precision of `scale`, which may be higher, and return in that of `maps`."""
    if weight is not None:
        scale = _times_root(scale, weight)
    wide = maps.to(scale.dtype)
    return (blocks.product(scale, wide) if adjoint else blocks.product(wide, scale)).to(maps.dtype)
