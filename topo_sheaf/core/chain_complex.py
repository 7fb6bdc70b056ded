"""The incidences of every rank of a complex, as the layers on higher ranks read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.stored import entries_of


def read_incidence(matrix: Tensor) -> Incidence:
    """Read the non-zeros of an incidence matrix and their signs. Their sizes play no part.

    Examples
    --------
    >>> read_incidence(torch.tensor([[-2.0], [0.0], [2.0]])).signs
    tensor([-1,  1], dtype=torch.int8)
    """
    entries = entries_of(matrix)

    def build() -> Incidence:
        signs = entries.values(matrix).detach().sign().to(torch.int8)
        present = signs.nonzero()[:, 0]
        order = present[entries.cols[present].argsort(stable=True)]
        return Incidence(entries.rows[order], entries.cols[order], signs[order], entries.shape)

    return entries.memo("incidence", build)


def averaging(
    incidence: Incidence, dtype: torch.dtype, *, signed: bool = False, downward: bool = False
) -> Operator:
    """Return the mean over each cell's faces or, `downward`, over the cells around each face."""

    def build() -> Operator:
        counts = RestrictionMaps(
            incidence, incidence.ones(1, dtype), adjoint=not downward
        ).degrees()
        gather = incidence.from_faces if downward else incidence.from_cells
        shares = gather(counts.reciprocal())
        return RestrictionMaps(incidence, shares, adjoint=downward).operator(signed)

    return incidence.memo(("mean", dtype, signed, downward), build)


@dataclass(frozen=True, eq=False)
class ChainComplex:
    """The incidences between consecutive ranks, and the weights of the edges.

    Attributes
    ----------
    incidences : sequence of Incidence
        ``incidences[k]`` leads from rank k to rank k + 1.
    edge_weight : torch.Tensor of shape (n_edges,), or None
        A node weighs 1, and a cell above rank 1 as much as its lightest face.
    direction : torch.Tensor of shape (n_edges,), or None
        As `Complex.direction`.
    """

    incidences: Sequence[Incidence]
    edge_weight: Tensor | None = None
    direction: Tensor | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells of each rank."""
        return self.incidences[0].shape[0], *(each.shape[1] for each in self.incidences)

    def weight(self, rank: int, dtype: torch.dtype) -> Values | None:
        """Return the cell's weight over the face's, at each incidence from `rank` to the next.

        Maps that commute still do once they have these weights. None stands for ones.
        """
        if self.edge_weight is None:
            return None
        below = self.edge_weight.new_ones(self.shape[0], dtype=dtype)
        above = self.edge_weight.to(dtype)
        for upper in self.incidences[1 : rank + 1]:
            below = above
            above = below.new_zeros(upper.shape[1]).scatter_reduce(
                0, upper.cells, below[upper.faces], "amin", include_self=False
            )
        incidence, below = self.incidences[rank], below.masked_fill(below == 0, 1)
        return per_cell(torch.div)(incidence.from_cells(above), incidence.from_faces(below))
