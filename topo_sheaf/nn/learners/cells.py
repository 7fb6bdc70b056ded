"""Learners between any two ranks, which read the features of the cells themselves."""

import torch
from torch import Tensor, nn

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn.learners.base import MapLearner, tanh
from topo_sheaf.nn.learners.map_types import MapType

_MAGNITUDES = 8


class CellLearner(MapLearner):
    """A few numbers for each cell: V x or, if `even`, V |U x|, which is blind to the sign of x.

    Examples
    --------
    >>> learner, flow = CellLearner(4, 3, even=True), torch.randn(5, 4)
    >>> learner(flow).shape, torch.equal(learner(flow), learner(-flow))
    (torch.Size([3, 5]), True)
    """

    def __init__(self, channels: int, n_outputs: int, even: bool = False) -> None:
        super().__init__()
        self.magnitudes = nn.Linear(channels, _MAGNITUDES, bias=False) if even else None
        self.linear = nn.Linear(_MAGNITUDES if even else channels, n_outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Return ``(n_outputs, n_cells)`` numbers for ``(n_cells, channels)`` features."""
        x = x if self.magnitudes is None else self.magnitudes(x).abs()
        return at_least_float32(self.linear(x).T.contiguous())


def free_maps(
    map_type: MapType, incidence: Incidence, at_faces: Tensor | None, at_cells: Tensor | None
) -> Values:
    """Make one block for each incidence, from the numbers at its face plus those at its cell.

    Either side may be missing, but not both. Zeros give a multiple of the identity, so that a flow
    can spread to cells on which it is still zero.
    """
    sides = (incidence.from_faces, at_faces), (incidence.from_cells, at_cells)
    return _free_blocks(map_type, *(gather(side) for gather, side in sides if side is not None))


@per_cell
def _free_blocks(map_type: MapType, first: Tensor, *others: Tensor) -> Tensor:
    numbers = sum(others, first)
    if not map_type.is_orthogonal:
        unit = torch.eye(map_type.stalk_dim, dtype=numbers.dtype, device=numbers.device)
        numbers = numbers + (unit.view(-1, 1) if map_type.maps == "general" else 1)
    return map_type.blocks(tanh(numbers))
