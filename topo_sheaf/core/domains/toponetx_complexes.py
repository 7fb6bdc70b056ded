"""To and from TopoNetX's complexes. Each kind of `Cells` reads and writes its own cells."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.attributes import edge_features
from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.edge_features import EdgeColumns
from topo_sheaf.core.domains.given_data import with_listed_features, with_node_data
from topo_sheaf.core.domains.kinds import KINDS
from topo_sheaf.core.domains.limits import MAX_CELLS, check_cells, check_limits
from topo_sheaf.core.node_data import UNLABELLED
from topo_sheaf.linalg.sparse import coo_matrix

#: TopoNetX's classes that can be read, for messages.
CLASS_NAMES = ", ".join(kind.toponetx_class for kind in reversed(KINDS))


def toponetx_kind(source: object) -> type[Cells] | None:
    """Return the kind of a TopoNetX complex, or None for any other object."""
    # If TopoNetX has not been imported, it has made nothing, and need not be imported to ask.
    toponetx = sys.modules.get("toponetx")
    kinds = KINDS if toponetx else ()
    return next((k for k in kinds if isinstance(source, getattr(toponetx, k.toponetx_class))), None)


def from_toponetx(
    source: Any,
    max_rank: int | None = None,
    *,
    x: Any = None,
    y: Any = None,
    edge_x: Any = None,
    weight: Any = None,
    max_cells: int = MAX_CELLS,
) -> Complex:
    """Read a TopoNetX complex as it is, up to `max_rank`. The arguments are those of `lift`."""
    if (kind := toponetx_kind(source)) is None:
        raise TypeError(
            f"Expected a TopoNetX {CLASS_NAMES}, but got {type(source).__name__}. "
            "A Complex gives one with to_toponetx()."
        )
    if not isinstance(weight, str | bool | None):
        raise TypeError(
            "weight must name an edge attribute of a TopoNetX complex, whose edges have more "
            f"than one order, but got {type(weight).__name__}."
        )
    max_rank = kind.toponetx_rank(source) if max_rank is None else max_rank
    check_limits(max_rank, max_cells)
    check_cells(sum(source.shape[: max_rank + 1]), max_rank, max_cells)
    cells, nodes, weights = kind.from_toponetx(source, max_rank, weight or None)
    cx = Complex(cells, nodes.labels, weights)
    cx = with_node_data(cx, nodes.features(x), nodes.gather("y", y))
    if edge_x is None or edge_x is False or not max_rank:
        return cx
    rows, attributes = kind.toponetx_edge_list(source, cx.cells(1))
    columns = edge_features(edge_x, attributes)
    if not isinstance(columns, EdgeColumns):
        raise TypeError("edge_x must name edge attributes of a TopoNetX complex.")
    return with_listed_features(cx, rows, columns)


def to_toponetx(cx: Complex, relabel: bool, max_cells: int) -> Any:
    """Return a complex as TopoNetX's, with its nodes called by their rows if `relabel`."""
    import toponetx

    if sum(cx.shape) > max_cells:
        raise ValueError(
            f"This complex has {sum(cx.shape):,} cells, more than max_cells={max_cells:,}, and "
            "TopoNetX keeps Python objects for each. Convert a skeleton, or raise max_cells."
        )
    if not relabel:
        _check_keeps_order(cx.nodes)
    named = Complex(cx.structure) if relabel else cx
    result = getattr(toponetx, cx.structure.toponetx_class)()
    for label in named.nodes:
        result.add_node(label)
    weights = None if cx.weight_array is None else cx.weight_array.tolist()
    features = () if cx.x_1 is None else _rows(cx.x_1.detach().to("cpu", copy=True))
    for rank in range(1, cx.max_rank + 1):
        for row, cell in enumerate(named.cells(rank)):
            attributes = {"weight": weights[row]} if weights and rank == 1 else {}
            attributes |= {"x": features[row]} if features and rank == 1 else {}
            cx.structure.add_to_toponetx(result, cell, rank, attributes)
    # Last, since adding a cell to one of TopoNetX's hypergraphs wipes its nodes' attributes.
    for label, attributes in zip(named.nodes, _node_attributes(cx, relabel), strict=True):
        result.add_node(label, **attributes)
    return result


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
