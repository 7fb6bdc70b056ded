"""The cell complex that has a polygon on each ring of a graph."""

import numpy as np

from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.limits import check_cells
from topo_sheaf.core.domains.polygons import Polygons
from topo_sheaf.core.domains.simplices import Simplices


def ring_complex(graph: Simplices, max_ring: int, max_cells: int) -> Polygons:
    """Glue a polygon to each chordless cycle of up to `max_ring` nodes, unless there are too many.

    Parameters
    ----------
    graph : Simplices
        Nodes and edges, of rank 1.
    """
    import networkx as nx

    check_cells(sum(graph.shape), 2, max_cells)
    rings = []
    for ring in nx.chordless_cycles(nx.Graph(graph.table(1).tolist()), length_bound=max_ring):
        rings.append(ring)
        check_cells(sum(graph.shape) + len(rings), 2, max_cells)
    corners = np.array([node for ring in rings for node in ring], np.int64)
    sizes = np.array([len(ring) for ring in rings], np.int64)
    return Polygons.on_graph(graph, CellList(corners, sizes), 2)
