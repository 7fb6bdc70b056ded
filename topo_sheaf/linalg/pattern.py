"""Where the entries of a block-sparse matrix lie.

Values are kept as planes: entry (0, 0) of every block, then entry (0, 1) of every block, and so
on. A pattern knows how to rearrange them for the CSR kernels, and how to gather their gradient.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import pad

from topo_sheaf.linalg.blocks import take
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.sparse import CompressedRows, rearrange

BlockShape = tuple[int, ...]
"""``(d,)`` for a diagonal block and ``(p, q)`` for a full one."""

Positions = list[tuple[int, int]]
"""Rows and columns within a block."""

Planes = dict[tuple[int, int], int]
"""The plane that holds each stored position of a block."""

_CHUNK = 2**20
"""About how many entries are placed at once: all of a small matrix, one plane of a large one."""


@dataclass(frozen=True, eq=False)
class Layout:
    """CSR indices, and for each of their entries the slot among the values that fills it."""

    csr: CompressedRows
    slots: Tensor


def _planes(parts: Sequence[BlockShape]) -> tuple[Planes, tuple[int, int]]:
    """Number the stored positions of a block that has `parts` along its diagonal."""
    positions: Positions = []
    top = left = 0
    for part in parts:
        inside = product(*map(range, part))
        positions += [(top + at[0], left + at[-1]) for at in inside]
        top, left = top + part[0], left + part[-1]
    return {at: plane for plane, at in enumerate(positions)}, (top, left)


def _flipped(positions: Positions) -> Positions:
    return [(j, i) for i, j in positions]


def _lay_out(
    rows: Tensor,
    cols: Tensor,
    cells: tuple[int, int],
    parts: Sequence[BlockShape],
    slots_of: Callable[[Positions], Tensor],
) -> Layout:
    """Expand blocks at (`rows`, `cols`) to scalar CSR, sorting only the blocks."""
    planes, (height, width) = _planes(parts)
    shape = (cells[0] * height, cells[1] * width)
    size = len(rows) * len(planes)
    index = torch.int32 if max(size, *shape) < 2**31 else torch.int64

    degree = rows.bincount(minlength=cells[0])
    first = degree.cumsum(0) - degree
    within = _ranks(rows * cells[1] + cols) - first.index_select(0, rows)
    lengths = Counter(i for i, _ in planes)
    pointers = pad(
        degree.outer(rows.new_tensor(list(lengths.values()))).flatten().cumsum(0), (1, 0)
    )

    columns, slots = rows.new_empty(size, dtype=index), rows.new_empty(size)
    starts, positions = pointers[:-1].view(cells[0], height).T, list(planes)
    step = max(_CHUNK // max(len(rows), 1), 1)
    for chunk in (positions[k : k + step] for k in range(0, len(positions), step)):
        facts = [(i, j, lengths[i], sum(a == i and b < j for a, b in planes)) for i, j in chunk]
        i, j, length, before = rows.new_tensor(facts).T[:, :, None]
        at = (take(starts[i[:, 0]] + before, rows) + within * length).flatten()
        columns.scatter_(0, at, (cols * width + j).to(index).flatten())
        slots.scatter_(0, at, slots_of(chunk).flatten())
    return Layout(CompressedRows(pointers.to(index), columns, shape), slots)


def _ranks(keys: Tensor) -> Tensor:
    """Return the place of each key in sorted order."""
    if (keys.diff() >= 0).all():
        return torch.arange(len(keys), device=keys.device)
    return _inverse(keys.argsort())


def _inverse(slots: Tensor) -> Tensor:
    """Invert a permutation."""
    count = torch.arange(len(slots), dtype=slots.dtype, device=slots.device)
    return torch.empty_like(slots).scatter_(0, slots, count)


class BlockPattern:
    """Blocks of one shape, at given block rows and columns.

    Parameters
    ----------
    rows, cols : torch.Tensor, shape = (n_blocks,)
        Where each block lies, as int64, in any order.
    cells : tuple of int
        The number of block rows and of block columns.
    *parts : tuple of int
        ``(p, q)`` for full blocks or ``(d,)`` for diagonal ones; by default ``(1, 1)``. Values have
        the shape ``(*part, n_blocks)``. With several parts, each block is their direct sum, and
        their values follow one another.
    """

    symmetric = False

    def __init__(
        self, rows: Tensor, cols: Tensor, cells: tuple[int, int], *parts: BlockShape
    ) -> None:
        self.rows, self.cols, self.cells, self.parts = rows, cols, cells, parts or ((1, 1),)
        self._planes, self.block = _planes(self.parts)
        self._memo = Memo()

    def _slots(self, positions: Positions, count: int | None = None) -> Tensor:
        """Find these positions of `count` blocks, by default all, among their values."""
        count = len(self.rows) if count is None else count
        firsts = self.rows.new_tensor([self._planes[at] * count for at in positions])
        return firsts[:, None] + torch.arange(count, device=firsts.device)

    def _build(self, transposed: bool) -> Layout:
        if not transposed:
            return _lay_out(self.rows, self.cols, self.cells, self.parts, self._slots)
        parts = [part[::-1] for part in self.parts]
        return _lay_out(
            self.cols, self.rows, self.cells[::-1], parts, lambda at: self._slots(_flipped(at))
        )

    def layout(self, transposed: bool = False) -> Layout:
        """Return the CSR form of the matrix or of its transpose."""
        return self._memo(transposed, lambda: self._build(transposed))

    def gradient(self, left: Tensor, right: Tensor) -> Tensor:
        """Differentiate ``trace(left.T @ matrix @ right)`` by the matrix's values."""
        layout = self.layout()
        unsort = self._memo("unsort", lambda: _inverse(layout.slots))
        return rearrange(layout.csr.sample((left, right)), unsort)


class SquarePattern(BlockPattern):
    """Square blocks at the given rows and columns, and one more in each row on the diagonal.

    The values are the planes of the given blocks, followed by those of the diagonal ones.
    """

    @property
    def _diagonal_start(self) -> int:
        return len(self._planes) * len(self.rows)

    def _build(self, transposed: bool, *, mirrored: bool = False) -> Layout:
        size, n_sides = self.cells[0], 3 if mirrored else 2
        diagonal = torch.arange(size, device=self.rows.device)

        def slots(at: Positions) -> Tensor:
            at = _flipped(at) if transposed else at
            sides = [self._slots(at, size) + self._diagonal_start, self._slots(at)]
            return torch.cat([*sides, self._slots(_flipped(at))] if mirrored else sides, 1)

        rows = torch.cat([diagonal, self.rows, self.cols][:n_sides])
        cols = torch.cat([diagonal, self.cols, self.rows][:n_sides])
        rows, cols = (cols, rows) if transposed else (rows, cols)
        return _lay_out(rows, cols, self.cells, self.parts, slots)


class SymmetricPattern(SquarePattern):
    """A symmetric matrix, in which each given block also stands, transposed, for its mirror image.

    The blocks on the diagonal must be symmetric.
    """

    symmetric = True

    def _build(self, transposed: bool, *, mirrored: bool = True) -> Layout:
        return super()._build(False, mirrored=mirrored)

    def _stored_half(self) -> tuple[CompressedRows, Tensor]:
        layout = self._build(False, mirrored=False)
        return layout.csr, _inverse(layout.slots)

    def gradient(self, left: Tensor, right: Tensor) -> Tensor:
        """Sample ``left @ right.T`` plus its transpose, on the stored half only."""
        csr, unsort = self._memo("half", self._stored_half)
        pairs = [(left, right), (right, left)]
        if len(unsort) > left.numel():  # Copying the features then costs less than a second pass.
            pairs = [(torch.cat(pairs[0], 1), torch.cat(pairs[1], 1))]
        gradient = rearrange(csr.sample(*pairs), unsort)
        gradient[self._diagonal_start :] *= 0.5
        return gradient
