"""Which faces bound which cells."""

from dataclasses import dataclass, field

from torch import Tensor

from topo_sheaf.linalg.cache import Memo


@dataclass(frozen=True, eq=False)
class Incidence:
    """The non-zeros of an incidence matrix, sorted by cell and then by face.

    A sheaf keeps one restriction map for each of them, in this order.

    Attributes
    ----------
    faces, cells : torch.Tensor, shape = (n_incidences,)
        The row and the column of each non-zero, as int64.
    signs : torch.Tensor, shape = (n_incidences,)
        +1 or -1, as int8.
    shape : tuple of int
        The number of faces and the number of cells.
    memo : Memo
        For index structure that follows from these.
    """

    faces: Tensor
    cells: Tensor
    signs: Tensor
    shape: tuple[int, int]
    memo: Memo = field(default_factory=Memo, init=False, repr=False)
