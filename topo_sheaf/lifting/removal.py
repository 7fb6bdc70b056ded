"""Taking edges out of a complex, so that no trace of them is left in its cells."""

from typing import Any

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.limits import MAX_CELLS
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting.rings import ring_complex


def without_edges(cx: Complex, is_removed: Any) -> Complex:
    """Return a complex without the edges that a mask marks, their data, and the cells on them.

    Rings are found anew, since a cycle that lacked its polygon would betray a removed chord.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.diamond_graph(), max_ring=4)
    >>> without_edges(cx, [edge == (1, 2) for edge in cx.cells(1)]).cells(2)
    [(0, 1, 3, 2)]
    """
    is_removed, cells = to_numpy(is_removed), cx.structure
    if is_removed.shape != (cells.count(1),) or (is_removed.size and is_removed.dtype != bool):
        raise ValueError(
            f"Expected a boolean mask of shape ({cells.count(1)},), with a flag for each edge, but "
            f"got {is_removed.dtype} of shape {is_removed.shape}."
        )
    if not is_removed.any():
        return cx
    graph = Simplices([cells.graph.keys[0], cells.graph.keys[1][~is_removed]])
    if cx.max_ring is not None:
        cells = ring_complex(graph, cx.max_ring, max(MAX_CELLS, sum(cx.shape)))
    else:
        higher = CellList.concatenate(map(cells.cell_list, range(2, len(cells.shape))))
        cells = cells.on_graph(graph, cells.supported_by(graph, higher), cx.max_rank)
    result = cx.with_cells(cells, (~is_removed).nonzero()[0])
    result.max_ring = cx.max_ring
    return result
