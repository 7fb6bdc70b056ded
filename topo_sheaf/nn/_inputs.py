"""Checks of what a layer is called with."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.graph import Graph, read_graph
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.chunks import on_current_backend
from topo_sheaf.nn.edge_features import checked_edge_features

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

Edges = Tensor | Complex | Graph
"""What tells a layer its edges: an incidence matrix, a complex, or a graph that a model read."""


def check_features(x: Tensor, channels: int, weight: Tensor, name: str = "x_0") -> Tensor:
    """Check features against a module's width and one of its weights, and return them.

    Under autocast, they come back in the weight's dtype.
    """
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} must be a torch.Tensor, but got {type(x).__name__}. Convert an array with "
            "torch.as_tensor. A complex has features only if it came from lift(..., x=...)."
        )
    if x.ndim != 2 or x.shape[1] != channels:
        raise ValueError(
            f"{name} has shape {tuple(x.shape)}, but expected (n_cells, {channels}): reshape it, "
            "or build the module with as many channels as it has columns."
        )
    if x.device != weight.device:
        raise ValueError(
            f"{name} is on device {x.device}, but the module is on {weight.device}: "
            "move one of them with .to()."
        )
    if x.dtype == weight.dtype:
        return x
    if x.is_floating_point() and torch.is_autocast_enabled(x.device.type):
        return x.to(weight.dtype)
    raise ValueError(
        f"{name} has dtype {x.dtype}, but the module's weights have {weight.dtype}: "
        f"pass {name}.to({weight.dtype}), or convert the module with .to()."
    )


def check_matrix(name: str, matrix: Tensor, shape: tuple[int, int | None], x: Tensor) -> None:
    """Check a neighbourhood matrix's shape, and that it is on the device of the features `x`.

    Its dtype is free: values are used in the precision of the features.
    """
    if not isinstance(matrix, Tensor):
        raise TypeError(
            f"{name} must be a torch.Tensor, sparse or dense, but got {type(matrix).__name__}. "
            "lift(...) turns a graph or a TopoNetX complex into one that layers take."
        )
    rows, cols = shape
    if matrix.ndim != 2 or matrix.shape[0] != rows or cols not in (None, matrix.shape[1]):
        flipped = matrix.ndim == 2 and matrix.shape[1] == rows and cols in (None, matrix.shape[0])
        raise ValueError(
            f"{name} has shape {tuple(matrix.shape)}, but the features call for "
            f"({rows}, {'any' if cols is None else cols}). "
            + (
                f"It looks transposed: pass {name}.T."
                if flipped
                else "Take the features and the matrices from the same complex."
            )
        )
    if matrix.device != x.device:
        raise ValueError(
            f"{name} is on device {matrix.device}, but the features are on {x.device}: "
            f"pass {name}.to('{x.device}')."
        )


def check_domain(cx: Complex, rank: int, x: Tensor, **matrices: object) -> None:
    """Raise unless `x` has a row for each cell of a rank, and no matrices came beside `cx`."""
    if given := [name for name, matrix in matrices.items() if matrix is not None]:
        raise ValueError(f"A complex brings its own matrices and weights: leave out {given[0]}.")
    if len(x) != (count := cx.shape[rank] if rank <= cx.max_rank else 0):
        raise ValueError(
            f"The features have {len(x)} rows, but the complex has {count} cells of rank {rank}. "
            "Take the features from the same complex."
        )


@eager
def incidence_of(cx: Complex, rank: int, device: torch.device) -> Incidence:
    """Return the incidences of a rank on a device. They are moved there only once."""
    incidence = cx.incidence(rank)
    if device == cx.device:
        return incidence
    return incidence.patterns(device, lambda: cx.to(device).incidence(rank))


@eager
def graph_of(cx: Complex, x: Tensor) -> Graph:
    """Return the graph of a complex, on the device of the features and in their precision."""
    if not cx.is_oriented:
        raise cx.structure.no_edges("This model")
    graph: Graph = Graph.of(incidence_of(cx, 1, x.device))  # type: ignore[assignment]
    if (weights := cx.weight_array) is None:
        return graph
    dtype = torch.promote_types(x.dtype, torch.float32)
    return graph.memo.tied_to(weights)(
        dtype, lambda: graph.weighted(torch.tensor(weights, dtype=dtype, device=x.device))
    )


def checked_graph(
    module: nn.Module, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
) -> Graph:
    """Return the graph of a module's arguments, with the edge features if the module reads them.

    A model reads the graph once, and hands it on to its layers.
    """
    if isinstance(incidence_1, Graph):
        if getattr(module, "edge_channels", 0):  # The model has already said if nobody reads them.
            return incidence_1.with_features(
                checked_edge_features(module, incidence_1.features, x_0)
            )
        return incidence_1
    if isinstance(incidence_1, Complex):
        check_domain(incidence_1, 0, x_0, adjacency_0=adjacency_0)
        graph, x_1 = graph_of(incidence_1, x_0), incidence_1.x_1
        direction = incidence_1.direction
    else:
        n_nodes = x_0.shape[0]
        check_matrix("incidence_1", incidence_1, (n_nodes, None), x_0)
        if adjacency_0 is not None:
            check_matrix("adjacency_0", adjacency_0, (n_nodes, n_nodes), x_0)
        graph, x_1, direction = read_graph(incidence_1, adjacency_0), None, None
    graph = on_current_backend(graph).with_direction(direction)
    return graph.with_features(checked_edge_features(module, x_1, x_0))


def given_laplacian(
    sheaf: "Sheaf | Operator", graph: Graph, stalk_dim: int, normalization: Normalization
) -> Operator:
    """Return the Laplacian that a layer's ``sheaf=`` stands for, if it fits the layer and graph."""
    if not isinstance(sheaf, Operator):
        _check_same_edges(sheaf, graph)
        sheaf = sheaf.laplacian(0, normalization=normalization)
    if (sheaf.cells[1], sheaf.block[1]) != (graph.n_nodes, stalk_dim):
        raise ValueError(
            f"The sheaf has {sheaf.cells[1]} nodes with stalks of dimension {sheaf.block[1]}, "
            f"but expected {graph.n_nodes} with dimension {stalk_dim}: build the layer "
            "with the sheaf's stalk_dim, and the sheaf on the same complex."
        )
    if sheaf.shape[0] != sheaf.shape[1]:
        raise ValueError(
            f"The operator has shape {sheaf.shape}, but expected a square one: pass the "
            "sheaf itself, or its laplacian(0)."
        )
    return sheaf


def _check_same_edges(sheaf: "Sheaf", graph: Graph) -> None:
    if not hasattr(sheaf, "complex"):
        raise TypeError(f"sheaf must be a Sheaf or an Operator, but got {type(sheaf).__name__}.")
    ends = sheaf.complex.edges.T.flatten().to(graph.ends.device)
    if not torch.equal(ends, graph.ends):
        raise ValueError(
            f"The sheaf lies on other edges ({len(ends) // 2}) than incidence_1 ({graph.n_edges}):"
            " pass sheaf.complex.incidence_matrix(1), or build the sheaf on this complex."
        )


def dense(x: Tensor) -> Tensor:
    """Return hidden features as a dense tensor, the size of the layer's output."""
    return x if x.layout == torch.strided else x.to_dense()
