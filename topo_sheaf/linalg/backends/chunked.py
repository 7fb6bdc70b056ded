"""The backend that visits a chunk of cells at a time, and holds nothing for all incidences.

A sheaf layer reads features two hops away, through its neighbours' learned degrees, so a ball
around one node soon holds a whole small-world graph. But degrees and messages are both sums over
incidences. Those are added up here chunk by chunk, and each chunk is computed again for gradients.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends.deferred import Deferred, Index, Read, Values, computed, per_cell
from topo_sheaf.linalg.backends.sums import sum_of_chunks
from topo_sheaf.linalg.backends.whole import WHOLE, Backend
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import Operator, block_diagonal
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.sparse import at_least_float32


class ChunkedBackend(Backend):
    """Defers values, and computes them for one chunk at a time where they are added up.

    Parameters
    ----------
    bounds : sequence of int
        The position at which each chunk starts, and then the length of a list of values. A tensor
        may hold several such lists in a row, as a graph's tails and then its heads.
    """

    def __init__(self, bounds: Sequence[int]) -> None:
        self.chunks = [slice(start, stop) for start, stop in pairwise(bounds) if start < stop]
        self.length, self.patterns = bounds[-1], Memo()

    def cut(self, *indices: Tensor) -> Index:
        """Return the function that gives a chunk's part of each of `indices`, one after another."""
        lists = [one for index in indices for one in index.view(-1, self.length)]
        return lambda chunk: torch.cat([one[chunk] for one in lists])

    def listed(self, values: Values) -> Deferred:
        """Read a tensor one chunk at a time."""
        if isinstance(values, Deferred):
            return values
        length, device = self.length, values.device
        starts = torch.arange(0, values.shape[-1], length, device=device)[:, None]

        def positions(chunk: slice) -> Tensor:
            return (starts + torch.arange(*chunk.indices(length), device=device)).flatten()

        return Deferred.reading(values, Read(positions))

    def gather(self, at_cells: Tensor, index: Tensor, dim: int = -1) -> Deferred:
        """Note which entries each chunk is to copy."""
        return Deferred.reading(at_cells, Read(self.cut(index), dim))

    def sum_by(self, values: Deferred, index: Tensor, size: int) -> Tensor:
        """Compute each chunk and add it up."""
        return sum_of_chunks(values, self.chunks, Read(self.cut(index)), size)

    @torch.no_grad()
    def max_by(self, values: Deferred, index: Tensor, least: Tensor) -> Tensor:
        """Compute each chunk and keep its largest numbers."""
        largest, cells = least.clone(), self.cut(index)
        for chunk in self.chunks:
            largest.scatter_reduce_(0, cells(chunk), values.compute(chunk), "amax")
        return largest

    def matrix(self, pattern: BlockPattern, *planes: Any) -> Operator:
        """Return a matrix whose blocks are computed anew for every product."""
        return ChunkedMatrix(self, pattern, planes)


class ChunkedMatrix(Operator):
    """A block-sparse matrix with deferred blocks. Its arguments are those of `Backend.matrix`."""

    def __init__(
        self,
        backend: ChunkedBackend,
        pattern: BlockPattern,
        planes: Sequence[Any],
        transposed: bool = False,
    ) -> None:
        self.backend, self.pattern = backend, pattern
        self.planes, self.transposed = planes, transposed
        self.cells = pattern.cells[::-1] if transposed else pattern.cells
        self.block = pattern.block[::-1] if transposed else pattern.block
        rows, cols = (pattern.cols, pattern.rows) if transposed else (pattern.rows, pattern.cols)
        self._listed, diagonal = planes[: len(pattern.parts)], planes[len(pattern.parts) :]
        self._diagonal = block_diagonal(backend.patterns, *diagonal) if diagonal else None
        if pattern.symmetric:
            self._listed = [_with_transposes(plane) for plane in self._listed]
            self._rows, self._cols = backend.cut(rows, cols), backend.cut(cols, rows)
        else:
            self._rows, self._cols = backend.cut(rows), backend.cut(cols)

    @property
    def T(self) -> "ChunkedMatrix":
        """The transpose."""
        if self.pattern.symmetric:
            return self
        return ChunkedMatrix(self.backend, self.pattern, self.planes, not self.transposed)

    def _gather(self, x: Tensor) -> Deferred:
        by_cell = at_least_float32(x).reshape(self.cells[1], -1)
        return Deferred.reading(by_cell, Read(self._cols, 0))

    def _send(self, rows: Deferred) -> Deferred:
        return _times_own_block(rows, self.backend.patterns, self.transposed, *self._listed)

    def _add_up(self, rows: Deferred) -> Tensor:
        return sum_of_chunks(rows, self.backend.chunks, Read(self._rows, 0), self.cells[0])

    def _listed_product(self, x: Tensor) -> Tensor:
        return self._add_up(self._send(self._gather(x))).view(self.shape[0], x.shape[1])

    @eager
    def multiply(self, x: Tensor) -> Tensor:
        """Multiply by the blocks of one chunk after another, and by those on the diagonal."""
        is_learned = any(t.requires_grad for plane in self._listed for t in plane.inputs.values())
        total = self._listed_product(x) if is_learned else _ConstantProduct.apply(x, self)
        if self._diagonal is not None:
            total = total + (self._diagonal.T if self.transposed else self._diagonal).multiply(x)
        return total.to(x.dtype)

    @eager
    def round_trip(self, x: Tensor, function: Callable[[Tensor], Tensor], back: Operator) -> Tensor:
        """Go there and back within each chunk, so that no features are held on all the cells."""
        if not (isinstance(back, ChunkedMatrix) and back.backend is self.backend):
            return super().round_trip(x, function, back)
        cells = self.backend.listed(self.pattern.rows)
        returned = _apply_at_cells(self._send(self._gather(x)), cells, function)
        return back._add_up(back._send(returned)).to(x.dtype)

    def to_sparse(self) -> Tensor:
        """Compute all the blocks after all, and return a coalesced torch COO tensor."""
        matrix = WHOLE.matrix(self.pattern, *map(computed, self.planes))
        return (matrix.T if self.transposed else matrix).to_sparse()


class _ConstantProduct(torch.autograd.Function):
    """The product with blocks that need no gradient, for which `x` is neither kept nor replayed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: ChunkedMatrix) -> Tensor:
        ctx.matrix = matrix
        return matrix._listed_product(x).detach()  # Not a view, which could not change in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _ConstantProduct.apply(grad, ctx.matrix.T), None


@per_cell
def _with_transposes(matrices: Tensor) -> Tensor:
    return torch.cat([matrices, blocks.transpose(matrices)], -1)


@per_cell
def _times_own_block(rows: Tensor, patterns: Memo, transposed: bool, *parts: Tensor) -> Tensor:
    if len(parts) == 1 and parts[0].shape[:-1] == (1,):
        return rows * parts[0].T.type_as(rows)
    matrix = block_diagonal(patterns, *parts)
    return (matrix.T if transposed else matrix) @ rows


@per_cell
def _apply_at_cells(rows: Tensor, cells: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Add up the rows of each cell, apply `function`, and give each row its cell's result."""
    cells = cells - cells[0]
    totals = rows.new_zeros(int(cells[-1]) + 1, rows.shape[1]).index_add_(0, cells, rows)
    return function(totals).index_select(0, cells)
