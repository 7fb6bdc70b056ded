"""Which faces bound which cells."""

import copy
from typing import Self

import torch
from torch import Tensor

from topo_sheaf.linalg.backends import WHOLE, Backend, ChunkedBackend, Values, per_cell
from topo_sheaf.linalg.cache import Memo


class Incidence:
    """The non-zeros of an incidence matrix, sorted by cell and then by face.

    A sheaf keeps one restriction map for each of them, in this order. The methods move values
    between the cells and their incidences, along the last axis.

    Attributes
    ----------
    faces, cells : torch.Tensor, shape = (n_incidences,)
        The row and the column of each non-zero, as int64.
    signs : torch.Tensor, shape = (n_incidences,)
        +1 or -1, as int8.
    shape : tuple of int
        The number of faces and the number of cells.
    backend : Backend
        What computes with the values of the incidences.
    patterns, memo : Memo
        For index structure, and for what also depends on the backend or on weights.
    """

    backend: Backend = WHOLE

    def __init__(self, faces: Tensor, cells: Tensor, signs: Tensor, shape: tuple[int, int]) -> None:
        self.faces, self.cells, self.signs, self.shape = faces, cells, signs, shape
        self.patterns, self.memo = Memo(), Memo()

    def on(self, backend: Backend) -> Self:
        """Return the same incidences on another backend, sharing their index structure."""
        if backend is self.backend:
            return self
        other = copy.copy(self)
        other.backend, other.memo = backend, Memo()
        return other

    def chunked(self, size: int) -> Self:
        """Return the same incidences on a backend that visits `size` cells at a time."""
        if size >= self.shape[1] or not len(self.faces):
            return self
        backend = self.patterns(("chunks", size), lambda: ChunkedBackend(self._bounds(size)))
        return self.memo(backend, lambda: self.on(backend))

    def _bounds(self, size: int) -> list[int]:
        """Return where each chunk of `size` cells starts, and where the last one stops."""
        firsts = torch.arange(0, self.shape[1], size, device=self.cells.device)
        return [*torch.searchsorted(self.cells, firsts).tolist(), len(self.cells)]

    def listed(self, values: Values) -> Values:
        """Hand the backend a tensor that has an entry for each incidence."""
        return self.backend.listed(values)

    def ones(self, n_rows: int, dtype: torch.dtype) -> Values:
        """Return ones of shape ``(n_rows, n_incidences)``: identity maps, as diagonal blocks."""
        return _ones(self.listed(self.faces), n_rows, dtype)

    def from_faces(self, at_faces: Tensor) -> Values:
        """Give each incidence the entry of its face."""
        return self.backend.gather(at_faces, self.faces)

    def from_cells(self, at_cells: Tensor) -> Values:
        """Give each incidence the entry of its cell."""
        return self.backend.gather(at_cells, self.cells)

    def sum_at_faces(self, values: Values) -> Tensor:
        """Add up the values of each face's incidences."""
        return self.backend.sum_by(values, self.faces, self.shape[0])

    def sum_at_cells(self, values: Values) -> Tensor:
        """Add up the values of each cell's incidences."""
        return self.backend.sum_by(values, self.cells, self.shape[1])

    def sorted_by_cell(self, values: Tensor) -> Tensor:
        """Return values in the order of ``cx.incidence(rank)``, which only a `Graph` changes."""
        return values

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


@per_cell
def _ones(faces: Tensor, n_rows: int, dtype: torch.dtype) -> Tensor:
    return faces.new_ones(n_rows, len(faces), dtype=dtype)
