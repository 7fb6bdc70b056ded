"""To and from TopoNetX's simplicial and cell complexes."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import UNLABELLED
from topo_sheaf.core.polygons import Polygons
from topo_sheaf.core.simplices import Integers, Simplices
from topo_sheaf.lifting.arrays import simple_graph, with_node_data
from topo_sheaf.lifting.attributes import LabelledNodes, edge_weights
from topo_sheaf.lifting.limits import check_cells
from topo_sheaf.linalg.sparse import coo_matrix


def from_simplicial_complex(
    source: Any, max_rank: int, *, x: Any, y: Any, weight: Any, max_cells: int
) -> Complex:
    """Read a `toponetx.SimplicialComplex`, filling nothing."""
    check_cells(sum(source.shape[: max_rank + 1]), max_rank, max_cells)

    def simplices(rank: int) -> list[Any]:
        # TopoNetX's public iteration is quadratic, and its `skeleton` sorts Python objects.
        return list(source._simplex_trie.skeleton(rank)) if rank <= source.dim else []

    def table(rank: int, below: Simplices) -> Integers:
        listed = [simplex.elements for simplex in simplices(rank)]
        rows = np.fromiter((nodes.row_of.get(k, -1) for cell in listed for k in cell), np.int64)
        rows = np.sort(rows.reshape(-1, rank + 1))
        if (broken := below.lacks_face(rows)).any():
            raise ValueError(
                f"The complex holds the simplex {listed[broken.argmax()]} but not all its faces, "
                "as TopoNetX's remove_nodes can leave it. Build it anew from the simplices to keep."
            )
        return rows

    nodes = LabelledNodes({node.elements[0]: node.attributes for node in simplices(0)})
    weights = edge_weights(_by_name(weight), (edge.attributes for edge in simplices(1)))
    n_nodes = len(nodes.labels)
    cells, weights = simple_graph(
        table(1, Simplices([np.arange(n_nodes, dtype=np.int64)])), n_nodes, weights
    )
    for rank in range(2, min(max_rank, source.dim) + 1):
        cells = cells.extended([table(rank, cells)])
    cx = Complex(cells.skeleton(max_rank), nodes.labels, weights)
    return with_node_data(cx, nodes.features(x), nodes.gather("y", y))


def from_cell_complex(
    source: Any, max_rank: int, *, x: Any, y: Any, weight: Any, max_cells: int
) -> Complex:
    """Read a `toponetx.CellComplex`, whose polygons must be regular."""
    check_cells(sum(source.shape[: max_rank + 1]), max_rank, max_cells)
    nodes = LabelledNodes(dict(source.nodes(data=True)))
    weights = edge_weights(_by_name(weight), (data for *_, data in source.edges(data=True)))
    edges = nodes.rows(source.edges()).reshape(-1, 2)
    graph, weights = simple_graph(edges, len(nodes.labels), weights)
    cycles = [cell.elements for cell in source.cells] if max_rank >= 2 else []
    sizes = np.fromiter(map(len, cycles), np.int64)
    cells = Polygons(graph.skeleton(max_rank), nodes.rows(cycles), sizes)
    if (row := cells.first_irregular()) is not None:
        raise ValueError(
            f"The cell {cycles[row]} is not regular: a polygon must run along edges of the "
            "complex through three or more nodes, once each. Subdivide or remove it."
        )
    return with_node_data(
        Complex(cells, nodes.labels, weights), nodes.features(x), nodes.gather("y", y)
    )


def to_toponetx(cx: Complex, relabel: bool, max_cells: int) -> Any:
    """Do the work of `Complex.to_toponetx`."""
    import toponetx

    if sum(cx.shape) > max_cells:
        raise ValueError(
            f"This complex has {sum(cx.shape):,} cells, more than max_cells={max_cells:,}, and "
            "TopoNetX keeps Python objects for each. Convert a skeleton, or raise max_cells."
        )
    if not relabel:
        _check_keeps_order(cx.nodes)
    named = Complex(cx.structure) if relabel else cx
    result = toponetx.SimplicialComplex() if cx.is_simplicial else toponetx.CellComplex()
    for label, attributes in zip(named.nodes, _node_attributes(cx, relabel), strict=True):
        result.add_node(label, **attributes)
    weights = None if cx.weight_array is None else cx.weight_array.tolist()
    for rank in range(1, cx.max_rank + 1):
        for row, cell in enumerate(named.cells(rank)):
            attributes = {"weight": weights[row]} if weights and rank == 1 else {}
            if cx.is_simplicial:
                result.add_simplex(cell, **attributes)
            else:
                result.add_cell(cell, rank=rank, **attributes)
    return result


def _by_name(weight: Any) -> Any:
    if not (weight is None or weight is True or isinstance(weight, str)):
        raise TypeError(
            "weight must name an edge attribute of a TopoNetX complex, whose edges have more "
            f"than one order, but got {type(weight).__name__}."
        )
    return weight


def _check_keeps_order(labels: Sequence[Any]) -> None:
    """Raise unless TopoNetX can build matrices with these labels, and in this order."""
    if not any(all(isinstance(label, kind) for label in labels) for kind in (str, Real)):
        problem = "needs node labels that are all numbers or all text"
    elif not all(low < high for low, high in pairwise(labels)):
        problem = "sorts node labels, which would put its rows in another order than ours"
    else:
        return
    raise ValueError(
        f"TopoNetX {problem}; these start with {labels[:3]}. Call to_toponetx(relabel=True) "
        'to number the nodes by row, with their labels in the attribute "label".'
    )


def _node_attributes(cx: Complex, relabel: bool) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = [{"label": label} if relabel else {} for label in cx.nodes]
    if cx.x_0 is not None:
        for node, row in zip(nodes, _rows(cx.x_0.detach().to("cpu", copy=True)), strict=True):
            node["x"] = row
    if cx.y is not None:
        for node, target in zip(nodes, cx.y.tolist(), strict=True):
            if cx.class_names is None:
                node["y"] = target
            elif target != UNLABELLED:
                node["y"] = cx.class_names[target]
    return nodes


def _rows(x: Tensor) -> Sequence[Tensor]:
    """Split a matrix into its rows. Indexing a sparse one would read all of it for each row."""
    if not x.is_sparse:
        return x.unbind()
    x = x.coalesce()
    counts = torch.bincount(x.indices()[0], minlength=len(x)).tolist()
    parts = zip(x.indices()[1:].split(counts, dim=1), x.values().split(counts), strict=True)
    return [coo_matrix(columns, values, x.shape[1:], coalesced=True) for columns, values in parts]
