"""Reading the arrays of a saved complex, which may be damaged."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import to_numpy


class SavedArrays:
    """Saved tensors by name, each checked as it is read."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        self._state = state

    def integers(self, name: str, ndim: int, below: float = np.inf) -> Integers:
        """Return a copy of an int64 array with `ndim` axes, whose entries lie in [0, `below`)."""
        require(name in self._state, f"{name!r} is missing")
        array = to_numpy(self._state[name])
        require(array.dtype == np.int64 and array.ndim == ndim, f"{name!r} has the wrong type")
        require(((array >= 0) & (array < below)).all(), f"{name!r} is out of range")
        return array.copy()


def require(condition: object, problem: str) -> None:
    """Raise a ValueError that names the problem with a saved complex, unless `condition` holds."""
    if not condition:
        raise ValueError(f"These tensors describe no complex: {problem}. Save it again.")
