"""From graphs and TopoNetX complexes to a `Complex`, and back."""

from topo_sheaf.core.domains.limits import MAX_CELLS
from topo_sheaf.lifting.arrays import from_edges, from_simplices
from topo_sheaf.lifting.flows import path_flows, reference_flows
from topo_sheaf.lifting.graphs import lift
from topo_sheaf.lifting.groups import from_hyperedges, from_ranked_cells
from topo_sheaf.lifting.neighbourhoods import clique_expansion

__all__ = [
    "MAX_CELLS",
    "clique_expansion",
    "from_edges",
    "from_hyperedges",
    "from_ranked_cells",
    "from_simplices",
    "lift",
    "path_flows",
    "reference_flows",
]
