"""The plain backend, which holds the values of all incidences at once."""

from typing import Any

import torch
from torch import Tensor

from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends.deferred import Values
from topo_sheaf.linalg.operator import BlockMatrix, Operator
from topo_sheaf.linalg.pattern import BlockPattern


class Backend:
    """The primitives that move values between cells and incidences. Others override them all.

    An `index` holds a cell for each incidence. Values are listed along their last axis.
    """

    def listed(self, values: Values) -> Values:
        """Take in a tensor that already has an entry for each incidence."""
        return values

    def gather(self, at_cells: Tensor, index: Tensor, dim: int = -1) -> Values:
        """Copy the entries of the cells to their incidences. With ``dim=0``, entries are rows."""
        return blocks.take(at_cells, index, dim)

    def sum_by(self, values: Any, index: Tensor, size: int) -> Tensor:
        """Add up the values of the incidences at each of `size` cells."""
        return blocks.sum_by(values, index, size)

    def max_by(self, values: Any, index: Tensor, least: Tensor) -> Tensor:
        """Return each cell's largest number, or its entry of `least`, without gradients."""
        return least.detach().scatter_reduce(0, index, values.detach(), "amax")

    def matrix(self, pattern: BlockPattern, *planes: Any) -> Operator:
        """Return a block-sparse matrix.

        `planes` holds the listed blocks for each of the pattern's parts, and then, if the pattern
        has a diagonal, a tensor of diagonal blocks for each part.
        """
        if len(planes) == 1:
            return BlockMatrix(pattern, planes[0])
        return BlockMatrix(pattern, torch.cat([plane.flatten() for plane in planes]))


WHOLE = Backend()
