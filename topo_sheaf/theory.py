"""The sheaves with which diffusion separates classes, after Bodnar et al. (2022), section 3.

Each constructor takes a complex and the class of every node, and returns a sheaf on its nodes and
edges. On a connected graph, diffusion along the sheaf's normalised Laplacian takes almost any
signal to one in which a hyperplane separates each class from the rest. On any other graph, that
holds within each component. Edge weights play no part.

Examples
--------
>>> import networkx as nx, topo_sheaf as ts
>>> cx = ts.lift(nx.cycle_graph(4)).replace(y=["even", "odd", "even", "odd"])
>>> signed_sheaf(cx).laplacian(0) @ torch.tensor([1.0, -1.0, 1.0, -1.0])
tensor([0., 0., 0., 0.])

References
----------
.. [1] Bodnar, Di Giovanni, Chamberlain, Liò and Bronstein. Neural sheaf diffusion: a topological
    perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
    https://arxiv.org/abs/2202.04579
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.node_data import UNLABELLED, as_classes, to_numpy
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.core.sheaf.checks import float_dtype

__all__ = [
    "diagonal_sheaf",
    "is_linearly_separable",
    "orthogonal_sheaf",
    "signed_sheaf",
    "symmetric_sheaf",
]


def symmetric_sheaf(cx: Complex, y: Any = None, *, dtype: torch.dtype | None = None) -> Sheaf:
    """Separate two classes with a weighted graph: both maps of an edge are one positive number.

    Diffusion ends in a multiple of the root of each node's weighted degree. The edges within one
    class are made so heavy that its nodes all outweigh the others, which needs each of them to
    have a neighbour in its own class.

    Parameters
    ----------
    cx : Complex
        The graph.
    y : tensor or sequence, shape = (n_nodes,), optional
        The class of each node; by default ``cx.y``.
    dtype : torch.dtype, optional
        That of the maps; by default, torch's.
    """
    classes, _ = _classes(cx, y, max_classes=2)
    edges = cx.edges
    inside = classes[edges[:, 0]] == classes[edges[:, 1]]
    degree, class_degree = (
        e.flatten().bincount(minlength=len(classes)) for e in (edges, edges[inside])
    )
    for heavy in (classes == 0, classes == 1):
        if heavy.any() and class_degree[heavy].all():
            weight = 4 * degree.masked_fill(heavy, 1).max().to(float_dtype(dtype))
            maps = torch.where(inside & heavy[edges[:, 0]], weight.sqrt(), 1)
            return Sheaf(cx, [maps.repeat_interleave(2).view(-1, 1, 1)])
    isolated = [
        cx.nodes[row]
        for k in (0, 1)
        for row in ((classes == k) & (class_degree == 0)).nonzero()[:1]
    ]
    raise ValueError(
        "A symmetric sheaf needs a class whose nodes all have a neighbour in it, but the nodes "
        f"{isolated} have none in theirs. signed_sheaf separates any two classes."
    )


def signed_sheaf(cx: Complex, y: Any = None, *, dtype: torch.dtype | None = None) -> Sheaf:
    """Separate two classes by sign: the maps are -1 at nodes of the first, and +1 at the others.

    Transport is -1 between the classes and +1 within each. The parameters are those of
    `symmetric_sheaf`.
    """
    classes, _ = _classes(cx, y, max_classes=2)
    return _by_class(cx, classes, torch.tensor([-1, 1]).view(2, 1, 1), dtype)


def diagonal_sheaf(
    cx: Complex, y: Any = None, stalk_dim: int | None = None, *, dtype: torch.dtype | None = None
) -> Sheaf:
    """Separate any number of classes: dimension k is the signed sheaf of class k against the rest.

    `stalk_dim` is the number of classes, or more. The other parameters are those of
    `symmetric_sheaf`.
    """
    if stalk_dim is not None:
        check_count("stalk_dim", stalk_dim)
    classes, count = _classes(cx, y, max_classes=stalk_dim)
    signs = 1 - 2 * torch.eye(count, stalk_dim or max(count, 1))
    return _by_class(cx, classes, torch.diag_embed(signs), dtype)


def orthogonal_sheaf(
    cx: Complex, y: Any = None, stalk_dim: int | None = None, *, dtype: torch.dtype | None = None
) -> Sheaf:
    """Separate up to ``2 * stalk_dim`` classes with rotations.

    Each class multiplies by one of ±1, ±i in the plane, or of ±1, ±i, ±j, ±k among the
    quaternions. Whatever the signal, the classes end on rays that are opposite or at right angles.

    `stalk_dim` is 2 or 4; by default, the least that is enough. The other parameters are those of
    `symmetric_sheaf`.
    """
    check_option("stalk_dim", stalk_dim, (None, 2, 4))
    classes, count = _classes(cx, y, max_classes=2 * (stalk_dim or 4))
    one, quarter_turn = torch.eye(2), torch.tensor([[0.0, -1.0], [1.0, 0.0]])
    units = [one, quarter_turn]
    if stalk_dim == 4 or count > 4:
        i = torch.kron(one, quarter_turn)
        j = torch.kron(quarter_turn, torch.diag(torch.tensor([1.0, -1.0])))
        units = [torch.eye(4), i, j, i @ j]
    return _by_class(cx, classes, torch.stack([s * u for u in units for s in (1, -1)]), dtype)


def is_linearly_separable(x: Tensor, y: Any, *, margin: float = 1e-5) -> bool:
    """Tell whether a hyperplane separates each class from the rest, by linear programming.

    Parameters
    ----------
    x : torch.Tensor, shape = (n_nodes, ...) or (n_nodes * stalk_dim, ...)
        The features of the nodes.
    y : tensor or sequence, shape = (n_nodes,)
        Their classes. Nodes without one are left out.
    margin : float
        The least distance from the hyperplane that counts, as a share of the largest entry of `x`
        and with weights of at most 1. It keeps rounding errors from separating anything.

    Examples
    --------
    >>> x = torch.tensor([0.0, 1.0, 2.0])
    >>> is_linearly_separable(x, [0, 0, 1]), is_linearly_separable(x, [0, 1, 2])
    (True, False)
    """
    from scipy.optimize import linprog

    classes, points = as_classes(y, len(y))[0].numpy(), to_numpy(x).astype(np.float64)
    if not len(y) or len(points) % len(y) or not np.isfinite(points).all():
        raise ValueError(
            f"x must hold finite features for each of the {len(y)} nodes in y, in one row or "
            f"stalk_dim rows a node, but has shape {points.shape} or holds NaN or infinity."
        )
    points, classes = points.reshape(len(y), -1)[classes >= 0], classes[classes >= 0]
    points = np.column_stack([points / (np.abs(points).max(initial=0) or 1), np.ones(len(points))])
    bounds = [(-1, 1)] * (points.shape[1] - 1) + [(None, None), (0, 1)]
    cost = np.append(np.zeros(points.shape[1]), -1)
    for k in np.unique(classes):
        # Find weights, an offset and the largest t with side * (w · x + b) >= t at every node.
        sides = np.where(classes == k, 1, -1)[:, None]
        rows = np.column_stack([-sides * points, np.ones(len(points))])
        result = linprog(cost, rows, np.zeros(len(rows)), bounds=bounds)
        if not result.success:
            raise RuntimeError(f"The linear programme was not solved: {result.message}")
        if -result.fun <= margin:
            return False
    return True


def _classes(cx: Complex, y: Any, max_classes: int | None) -> tuple[Tensor, int]:
    """Number the classes that occur from 0, and count them."""
    check_complex(cx)
    y = cx.y if y is None else as_classes(y, cx.shape[0])[0].to(cx.device)
    if y is None or y.ndim != 1 or y.is_floating_point() or (y == UNLABELLED).any():
        raise ValueError(
            "These sheaves are built from the class of every node, but some or all have none: "
            "pass y=, with one label for each node, or lift the graph with y=."
        )
    names, classes = y.unique(return_inverse=True)
    if max_classes is not None and len(names) > max_classes:
        raise ValueError(
            f"Got {len(names)} classes, but this sheaf separates at most {max_classes}: "
            f"use diagonal_sheaf, with stalk_dim={len(names)}."
        )
    return classes, len(names)


def _by_class(cx: Complex, classes: Tensor, table: Tensor, dtype: torch.dtype | None) -> Sheaf:
    """Give every map out of a node the matrix of its class."""
    return Sheaf(cx, [table.to(cx.device, float_dtype(dtype))[classes[cx.incidence(1).faces]]])
