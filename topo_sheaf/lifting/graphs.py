"""`lift`, and its readers for each kind of graph."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.attributes import LabelledNodes, edge_features, edge_weights
from topo_sheaf.core.domains.given_data import with_edge_data, with_listed_features, with_node_data
from topo_sheaf.core.domains.limits import MAX_CELLS, check_cells, check_limits
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.domains.toponetx_complexes import CLASS_NAMES, from_toponetx, toponetx_kind
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting import pyg_graphs
from topo_sheaf.lifting.arrays import from_edges
from topo_sheaf.lifting.cliques import clique_complex, is_filled
from topo_sheaf.lifting.heterogeneous import from_hetero_data
from topo_sheaf.lifting.neighbourhoods import neighbourhood_hypergraph
from topo_sheaf.lifting.pyg_hypergraphs import from_hypergraph_data, is_hypergraph
from topo_sheaf.lifting.rings import check_max_ring, with_rings


def lift(
    graph: Any,
    max_rank: int | None = None,
    *,
    x: Any = None,
    y: Any = None,
    edge_x: Any = None,
    weight: Any = None,
    max_ring: int | None = None,
    hops: int | None = None,
    max_cells: int = MAX_CELLS,
) -> Complex:
    """Lift a graph to its clique complex, or read a mesh or a TopoNetX complex as it is.

    Rows follow the sorted node labels, or the graph's order if they cannot be sorted. Opposite and
    repeated edges merge, and which way they ran is kept as `direction`. Self-loops drop and
    isolated nodes stay. The input is not changed.

    Parameters
    ----------
    graph : networkx graph, PyG Data, adjacency matrix, TopoNetX complex or Complex
        An adjacency matrix is SciPy's, NumPy's or torch's. A `Complex` is cut down to `max_rank`,
        or lifted further if it is a graph or a clique complex. PyG data with a ``face`` is a mesh,
        and with a ``hyperedge_index`` and no edges a hypergraph, as is a ``HyperGraphData``.
        The types of a ``HeteroData`` become columns of `x_0` and `x_1`.
    max_rank : int, optional
        The highest rank. By default 2 for a graph, and its own for a complex.
    x : str, list of str, mapping, array or tensor, optional
        Node features: attribute names, values by node label, or rows in the order of the nodes.
        Sparse features stay sparse. A PyG graph brings its own.
    y : str, mapping, array or tensor, optional
        Targets, given like `x`. Floats and rows of several numbers stay as they are. Class labels
        of any other type are numbered, and a node without one gets -1.
    edge_x : str, list of str, array or tensor, optional
        Edge features: attribute names, or a row for each edge of the graph. Text becomes a column
        for each of its values. Those of repeated and opposite edges are averaged. A PyG graph
        brings its ``edge_attr`` and ``edge_type``, unless this is False.
    weight : str, True, array or tensor, optional
        Edge weights: an attribute name, True for the usual attribute or a matrix's entries, or
        one number for each edge of the graph. Repeated edges add and two directions are averaged.
    max_ring : int, optional
        Make a cell complex instead, with a polygon on each chordless cycle of up to so many nodes.
    hops : int, optional
        Make a hypergraph instead, with a hyperedge of the nodes within so many hops of each node.
        Data on the edges is left behind, and `max_cells` counts the members of all hyperedges.
    max_cells : int
        Refuse a complex that would have more cells, all ranks counted, before building it.

    Examples
    --------
    >>> import networkx as nx
    >>> cx = lift(nx.karate_club_graph(), y="club")
    >>> cx.shape, cx.class_names
    ((34, 78, 45), ['Mr. Hi', 'Officer'])
    """
    read, own_rank = _reader(graph)
    if hops is not None:
        check_count("hops", hops)
        if max_rank not in (None, 1) or any(
            given is not None and given is not False for given in (max_ring, weight, edge_x)
        ):
            raise ValueError(
                "With hops, hyperedges replace the edges and all above them: leave out max_rank, "
                "max_ring, weight and edge_x."
            )
        cx = lift(graph, 1, x=x, y=y, edge_x=False, max_cells=max_cells)
        return neighbourhood_hypergraph(cx, hops, max_cells)
    if max_ring is not None:
        check_max_ring(max_ring, max_rank)
        max_rank = 1
    max_rank = own_rank if max_rank is None else max_rank
    check_limits(max_rank, max_cells)
    weight = None if weight is False else weight
    cx = read(graph, max_rank, x=x, y=y, edge_x=edge_x, weight=weight, max_cells=max_cells)
    return cx if max_ring is None else with_rings(cx, max_ring, max_cells)


def _reader(graph: Any) -> tuple[Callable[..., Complex], int]:
    """Return the function that reads a graph, and its default rank."""

    def is_a(module: str, *classes: str) -> bool:
        # What a library made implies that it is imported, so none need be imported to ask.
        library = sys.modules.get(module)
        return bool(library) and isinstance(graph, tuple(getattr(library, c) for c in classes))

    if isinstance(graph, Complex):
        return _from_complex, graph.max_rank
    if is_a("networkx", "Graph"):
        return _from_networkx, 2
    if is_a("torch_geometric.data", "Data"):
        if is_hypergraph(graph):
            return from_hypergraph_data, 1
        return _from_pyg, pyg_graphs.default_rank(graph)
    if is_a("torch_geometric.data", "HeteroData"):
        return from_hetero_data, 2
    if isinstance(graph, Tensor | np.ndarray) or is_a("scipy.sparse", "sparray", "spmatrix"):
        return _from_matrix, 2
    if kind := toponetx_kind(graph):
        return from_toponetx, kind.toponetx_rank(graph)
    raise TypeError(
        f"Cannot lift a {type(graph).__name__}: expected a networkx graph, a PyG Data, an "
        f"adjacency matrix, or a TopoNetX {CLASS_NAMES}. For a list of edges or groups, use "
        "from_edges, from_simplices or from_hyperedges of topo_sheaf.lifting."
    )


def _from_networkx(
    graph: Any, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    nodes = LabelledNodes(dict(graph.nodes(data=True)))
    x, y = nodes.features(x), nodes.gather("y", y)
    weight = edge_weights(weight, (data for *_, data in graph.edges(data=True)))
    edges = nodes.rows(graph.edges()).reshape(-1, 2)
    cx = from_edges(
        edges,
        nodes.labels,
        max_rank,
        x=x,
        y=y,
        weight=weight,
        directed=graph.is_directed(),
        max_cells=max_cells,
    )
    attributes = (data for *_, data in graph.edges(data=True))
    return with_edge_data(cx, edges, edge_features(edge_x, attributes))


def _from_matrix(
    matrix: Any, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    from scipy.sparse import coo_array

    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"An adjacency matrix must be square, but got shape {tuple(matrix.shape)}. "
            "For a list of edges, use topo_sheaf.lifting.from_edges."
        )
    if not (weight is None or weight is True or (isinstance(weight, str) and weight == "weight")):
        raise ValueError("The weights of an adjacency matrix are its entries: pass weight=True.")
    if edge_x is not None and edge_x is not False:
        raise ValueError(
            "An adjacency matrix lists its edges in no order that edge_x could follow. Lift it "
            "first, and pass cx.replace(x_1=) a row for each of cx.edges."
        )
    device = matrix.device if isinstance(matrix, Tensor) else "cpu"
    if isinstance(matrix, Tensor):
        matrix = matrix.to_sparse_coo().coalesce()
        matrix = coo_array((to_numpy(matrix.values()), to_numpy(matrix.indices())), matrix.shape)
    entries = coo_array(matrix).tocsr().tocoo()  # Repeated entries add up, and may cancel.
    if not (finite := np.isfinite(entries.data)).all():
        at = finite.argmin()
        raise ValueError(
            f"The adjacency matrix holds {entries.data[at]} at ({entries.row[at]}, "
            f"{entries.col[at]}), but expected finite numbers: write 0 where there is no edge."
        )
    present = entries.data != 0
    edges = np.column_stack(entries.coords)[present]
    weight = None if weight is None else entries.data[present]
    cx = from_edges(
        edges, matrix.shape[0], max_rank, weight=weight, directed=None, max_cells=max_cells
    )
    return with_node_data(cx.to(device), x, y)


def _from_pyg(
    data: Any, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    weight = pyg_graphs.attribute(data, "weight", "edge_weight" if weight is True else weight)
    if pyg_graphs.is_lifted(data):
        cx = data.bare_complex()
        cx = cx.skeleton(max_rank) if pyg_graphs.is_mesh(data) else cx  # So that nothing is filled.
        cx = _from_complex(
            cx, max_rank, x=None, y=None, edge_x=None, weight=weight, max_cells=max_cells
        )
    else:
        cx = pyg_graphs.read_cells(data, max_rank, weight, max_cells)
    cx = with_node_data(cx, data.x if x is None else pyg_graphs.attribute(data, "x", x), None)
    if edge_x is None:
        own = ["edge_type"] if data.edge_attr is weight else ["edge_attr", "edge_type"]
        cx = pyg_graphs.with_own_edge_attributes(cx, data, own)
    else:
        cx = pyg_graphs.with_edge_attributes(cx, data, edge_x)
    return pyg_graphs.with_targets(cx, data, y)


def _from_complex(
    cx: Complex, max_rank: int, *, x: Any, y: Any, edge_x: Any, weight: Any, max_cells: int
) -> Complex:
    if weight is not None:
        raise ValueError("A Complex keeps its own weights: pass weight= when lifting the graph.")
    result = cx.skeleton(max_rank)
    check_cells(sum(result.shape), max_rank, max_cells)
    if max_rank > cx.max_rank and isinstance(cells := cx.structure, Simplices) and is_filled(cells):
        result.structure = clique_complex(cells.graph, max_rank, max_cells)
    result = result.replace(x_1=None) if edge_x is False else result
    result = with_node_data(result, x, y)
    return with_listed_features(result, np.arange(cx.structure.count(1)), edge_x)
