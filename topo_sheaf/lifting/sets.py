"""A set of graphs or complexes, lifted once, as one union."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.domains.simplices import Simplices
from topo_sheaf.core.node_data import plain, to_numpy
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.lifting import pyg_graphs
from topo_sheaf.lifting.graphs import lift

#: So many graphs are held as Python objects at a time.
_BLOCK = 2048


def is_set(data: Any) -> bool:
    """Tell whether `data` holds several graphs.

    It does if it is a list, a torch or PyG data set or loader, or a batch with a target a graph.
    """
    if hasattr(data, "to_data_list") and (y := getattr(data, "y", None)) is not None:
        return len(y) == data.num_graphs != data.num_nodes
    return isinstance(data, list | tuple | Dataset | DataLoader)


def members(graphs: Any) -> Iterator[Any]:
    """Yield the graphs of a set. Those of a loader come in the order of its data set."""
    if isinstance(graphs, DataLoader):
        if len(graphs.sampler) != len(graphs.dataset):  # type: ignore[arg-type]
            raise ValueError(
                "The loader's sampler draws only some of its data set. Pass those graphs instead, "
                "as dataset[indices]."
            )
        graphs = graphs.dataset
    if hasattr(graphs, "to_data_list"):
        return iter(graphs.to_data_list())
    if isinstance(graphs, Dataset) and hasattr(graphs, "__len__"):
        return map(graphs.__getitem__, range(len(graphs)))
    return iter(graphs)


def lift_set(
    graphs: Iterable[Any], max_rank: int = 1, label: str | None = None, **options: Any
) -> tuple[Complex, list[Any]]:
    """Lift each graph, and return their union and each graph's attribute `label` or None.

    Cliques are filled up to `max_rank`, but a complex or a mesh keeps its own cells. `options` go
    to `lift`. A mesh without ``x`` has its ``pos`` for features.
    """
    unions, labels, remaining = [], [], members(graphs)
    while block := list(islice(remaining, _BLOCK)):
        labels += [_label(graph, label) for graph in block]
        block = _batched(block, {"y", label})
        unions.append(disjoint_union([_lift(graph, max_rank, options) for graph in block]))
    if not unions:
        raise ValueError("The set has no graphs.")
    return disjoint_union(unions), labels


def _batched(graphs: list[Any], ignored: set[Any]) -> list[Any]:
    """Join PyG graphs that have the same attributes, since one lift is far faster than many."""
    pyg = sys.modules.get("torch_geometric.data")
    if not (pyg and all(isinstance(graph, pyg.Data) for graph in graphs)):
        return graphs
    if len({frozenset(graph.keys()) - ignored for graph in graphs}) > 1:
        return graphs
    return [pyg.Batch.from_data_list(graphs, exclude_keys=ignored)]


def _lift(graph: Any, max_rank: int | None, options: dict[str, Any]) -> Complex:
    if hasattr(graph, "node_stores"):
        if pyg_graphs.is_mesh(graph) and graph.x is None:
            options = {"x": graph.pos} | options
        has_cells = pyg_graphs.is_mesh(graph) or pyg_graphs.is_lifted(graph)
    else:
        has_cells = isinstance(graph, Complex) or type(graph).__module__.startswith("toponetx")
    if has_cells or options.get("max_ring"):
        max_rank = None
    cx = lift(graph, max_rank, **options)
    return cx.skeleton(max(cx.max_rank, 1)).replace(y=None)


def _label(graph: Any, name: str | None) -> Any:
    """Return an attribute of a whole graph of PyG or networkx, without PyG's leading axis."""
    if name is None or not hasattr(graph, "node_stores"):
        return plain(getattr(graph, "graph", {}).get(name))
    value: Any = getattr(graph, name, None)
    if np.ndim(value) and len(value) == graph.num_nodes > 1 and np.ndim(value) == 1:
        raise ValueError(
            f"{graph} has a label for each node, but a set needs one for each graph, of shape (1,) "
            "or (1, n_targets). To predict for the nodes, pass Batch.from_data_list(graphs)."
        )
    value = plain(value)
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def with_parts(cx: Complex, graph_of: Any, ids: Sequence[Hashable]) -> Complex:
    """Return a complex as a union of graphs, with the nodes of each graph in consecutive rows.

    Parameters
    ----------
    cx : Complex
        All the graphs together.
    graph_of : array of integers, shape = (n_nodes,)
        The number of each node's graph.
    ids : sequence
        The name of each graph, in the order of their numbers.
    """
    graph_of = as_rows("graph_of", graph_of, len(ids))
    if graph_of.shape != cx.shape[:1]:
        raise ValueError(f"graph_of has shape {graph_of.shape}, but there are {cx.shape[0]} nodes.")
    edges = cx.structure.graph.table(1)
    if len(across := edges[graph_of[edges[:, 0]] != graph_of[edges[:, 1]]]):
        u, v = (f"{cx.nodes[end]!r} of graph {ids[graph_of[end]]!r}" for end in across[0])
        raise ValueError(f"An edge joins node {u} to node {v}, but each must lie in one graph.")
    order = graph_of.argsort(kind="stable")
    new_rows = np.empty_like(order)
    new_rows[order] = np.arange(len(order))
    graph, _ = Simplices.of_edges(new_rows[edges], len(order))
    cells = cx.structure
    higher = CellList.concatenate(map(cells.cell_list, range(2, len(cx.shape))))
    higher = higher.renumbered(new_rows).sorted_by(graph_of[order])
    edge_order = to_numpy(graph.find(new_rows[edges])).argsort()
    result = cx.with_cells(cells.on_graph(graph, higher, cx.max_rank), edge_order, order)
    result.part_sizes = tuple(np.bincount(graph_of, minlength=len(ids)).tolist())
    if not isinstance(cx._labels, range):
        result._labels = [cx._labels[row] for row in order.tolist()]
    result.part_ids, result.max_ring = list(plain(ids)), cx.max_ring
    return result
