"""The kinds of domain. To add one, subclass `Cells` and list it here."""

from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.combinatorial import RankedGroups
from topo_sheaf.core.domains.hyperedges import Hyperedges
from topo_sheaf.core.domains.polygons import Polygons
from topo_sheaf.core.domains.simplices import Simplices

#: Saved tensors are read by the first kind whose `saved_keys` they have, so `Simplices` is last.
#: TopoNetX's objects are too, by class: its combinatorial complexes are also hypergraphs.
KINDS: tuple[type[Cells], ...] = (RankedGroups, Hyperedges, Polygons, Simplices)
