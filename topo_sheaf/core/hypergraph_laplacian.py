"""The sheaf Laplacian of cells that have no orientation, such as hyperedges.

Without signs there is no difference along a cell. Its members are compared with their mean:

    xᵀ L x = Σ_e Σ_(v in e) ‖F_ve x_v − mean_(u in e) F_ue x_u‖²

This is positive semi-definite, and on cells of two nodes it is half the Laplacian of the graph.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import Normalization, scale_and_degrees
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import computed, per_cell
from topo_sheaf.linalg.composite import Gram
from topo_sheaf.linalg.operator import Operator, block_diagonal
from topo_sheaf.linalg.sparse import coo_matrix


class HypergraphLaplacian(Operator):
    """D − Σ MᵀM, applied in two passes over the incidences and never multiplied out unasked."""

    def __init__(self, diagonal: Operator, means: Sequence[Operator]) -> None:
        self.diagonal, self.means = diagonal, Gram(means)
        self.cells, self.block = self.means.cells, self.means.block

    @property
    def T(self) -> "HypergraphLaplacian":
        """The operator itself, which is symmetric."""
        return self

    def multiply(self, x: Tensor) -> Tensor:
        """Subtract from each member what comes back from the means of its cells."""
        return self.diagonal.multiply(x) - self.means.multiply(x)

    def to_sparse(self) -> Tensor:
        """Multiply it out. The result has a block for every two members of a cell."""
        own, others = self.diagonal.to_sparse(), self.means.to_sparse()
        indices = torch.cat([own.indices(), others.indices()], 1)
        values = torch.cat([own.values(), -others.values()])
        return coo_matrix(indices, values, self.shape).coalesce()


def hypergraph_laplacian(
    factors: Sequence[RestrictionMaps],
    normalization: Normalization = None,
    eps: float | None = None,
) -> Operator:
    """Return the normalised sum of the Laplacians of `factors`, which share their faces.

    Examples
    --------
    >>> cells, signs = torch.zeros(3, dtype=torch.long), torch.ones(3, dtype=torch.int8)
    >>> maps = RestrictionMaps(Incidence(torch.arange(3), cells, signs, (3, 1)), torch.ones(1, 3))
    >>> (3 * hypergraph_laplacian([maps]).to_dense()).round()
    tensor([[ 2., -1., -1.],
            [-1.,  2., -1.],
            [-1., -1.,  2.]])
    """
    sizes = [cell_sizes(maps.incidence).to(maps.blocks.dtype).clamp(min=1) for maps in factors]
    if normalization is not None:
        own = [_weighted(maps, 1 - 1 / size) for maps, size in zip(factors, sizes, strict=True)]
        scale, _ = scale_and_degrees(own, normalization, eps)
        factors = [maps.scaled(scale) for maps in factors]  # type: ignore[arg-type]
    degrees, means = [], []
    for maps, size in zip(factors, sizes, strict=True):
        counts = (size > 1).to(size)  # A lone member's terms would cancel only up to rounding.
        degrees.append(_weighted(maps, counts).degrees())
        means.append(_weighted(maps, counts / size).operator(signed=False))
    first, total = factors[0], sum(degrees[1:], degrees[0])
    total = total.expand(first.blocks.shape[-2], -1) if total.ndim == 2 else total
    return HypergraphLaplacian(block_diagonal(first.incidence.patterns, total), means)


def cell_sizes(incidence: Incidence) -> Tensor:
    """Return the number of members of each cell."""
    return incidence.patterns(
        "sizes", lambda: incidence.cells.bincount(minlength=incidence.shape[1])
    )


def _weighted(maps: RestrictionMaps, at_cells: Tensor) -> RestrictionMaps:
    weight = maps.incidence.from_cells(at_cells)
    if maps.weight is not None:
        weight = per_cell(torch.mul)(weight, maps.weight)
    return replace(maps, weight=weight)


def dual(maps: RestrictionMaps) -> RestrictionMaps:
    """Swap faces and cells, so that each face is the group of the cells that it lies in."""
    incidence = maps.incidence

    def build() -> tuple[Incidence, Tensor]:
        order = incidence.faces.argsort(stable=True)
        swapped = incidence.cells[order], incidence.faces[order], incidence.signs[order]
        return Incidence(*swapped, incidence.shape[::-1]), order

    swapped, order = incidence.patterns("dual", build)
    return _picked(replace(maps, blocks=blocks.transpose(computed(maps.blocks))), swapped, order)


def contrasts(maps: RestrictionMaps) -> RestrictionMaps:
    """Return a sparse δ with δᵀδ = L. A cell of k members has k − 1 rows, and k log k blocks.

    The rows are Haar wavelets: each compares the means of two halves of the members, of two
    quarters, and so on. They are an orthonormal basis of the deviations from the mean.
    """
    incidence, picks, weights = maps.incidence.patterns("contrasts", lambda: _haar(maps.incidence))
    picked = _picked(maps, incidence, picks)
    return replace(picked, weight=weights.to(picked.blocks.dtype))


def _haar(incidence: Incidence) -> tuple[Incidence, Tensor, Tensor]:
    """Return the wavelets' incidences, and for each its place in `incidence` and its square."""
    sizes = cell_sizes(incidence)
    starts = sizes.cumsum(0) - sizes
    levels, n_rows = [(starts[:0], starts[:0], starts[:0], starts[:0].double())], 0
    while len(starts := starts[sizes > 1]):
        sizes = sizes[sizes > 1]
        lower, row = sizes // 2, torch.repeat_interleave(sizes)
        offset = torch.arange(len(row), device=row.device) - (sizes.cumsum(0) - sizes)[row]
        is_upper = offset >= lower[row]
        half = torch.where(is_upper, (sizes - lower)[row], lower[row]).double()
        square = 1 / half - 1 / sizes[row].double()
        levels.append((starts[row] + offset, n_rows + row, 2 * is_upper - 1, square))
        n_rows += len(sizes)
        starts, sizes = torch.cat([starts, starts + lower]), torch.cat([lower, sizes - lower])
    picks, rows, signs, squares = map(torch.cat, zip(*levels, strict=True))
    shape = incidence.shape[0], n_rows
    return Incidence(incidence.faces[picks], rows, signs.to(torch.int8), shape), picks, squares


def member_tree(maps: RestrictionMaps) -> RestrictionMaps:
    """Return the δ of a graph with the same sections: a binary tree on the members of each cell."""
    incidence, sizes = maps.incidence, cell_sizes(maps.incidence)
    first = (sizes.cumsum(0) - sizes)[incidence.cells]
    child = (torch.arange(len(first), device=first.device) > first).nonzero()[:, 0]
    picks = torch.stack([(first[child] + child - 1) // 2, child], 1).ravel()
    edges = torch.arange(len(child), device=first.device).repeat_interleave(2)
    signs = incidence.signs.new_tensor([-1, 1]).repeat(len(child))
    tree = Incidence(incidence.faces[picks], edges, signs, (incidence.shape[0], len(child)))
    return _picked(maps, tree, picks)


def _picked(maps: RestrictionMaps, incidence: Incidence, picks: Tensor) -> RestrictionMaps:
    return RestrictionMaps(incidence, blocks.take(computed(maps.weighted_blocks()), picks))
