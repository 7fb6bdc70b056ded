"""The kinds of domain. To add one, subclass `Cells` and list it here."""

from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.polygons import Polygons
from topo_sheaf.core.domains.simplices import Simplices

#: Saved tensors are read by the first kind whose `saved_keys` they have, so `Simplices` is last.
KINDS: tuple[type[Cells], ...] = (Polygons, Simplices)
