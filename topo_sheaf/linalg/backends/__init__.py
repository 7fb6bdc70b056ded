"""The ways of computing with values that are listed by incidence: all at once, or in chunks.

Equations are written once, from three primitives of a `Backend` (gather from the cells, add up at
the cells, form a block matrix) and from functions marked `per_cell`. They never ask which backend
runs them.
"""

from topo_sheaf.linalg.backends.chunked import ChunkedBackend
from topo_sheaf.linalg.backends.deferred import Values, computed, per_cell
from topo_sheaf.linalg.backends.whole import WHOLE, Backend

__all__ = ["WHOLE", "Backend", "ChunkedBackend", "Values", "computed", "per_cell"]
