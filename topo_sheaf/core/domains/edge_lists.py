"""From a list of edges, which may repeat, to the distinct undirected ones and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import to_numpy

Weights = NDArray[np.float64]
Direction = NDArray[np.int8]


def merge_edges(edges: Any, n_nodes: int, weight: Any) -> tuple[Integers, Weights | None]:
    """Merge repeated and opposite edges and drop self-loops.

    Returns the ascending keys ``low * n_nodes + high`` of the edges, and their weights. Those of
    repeated edges add, and the directions that are listed are averaged.

    >>> merge_edges([(1, 0), (0, 1), (0, 1), (2, 2)], 3, [4, 1, 1, 9])
    (array([1]), array([3.]))
    """
    u, v, keys = _ends_and_keys(edges, n_nodes)
    keys = keys[u != v]
    if weight is None:
        return distinct(keys), None
    weights = as_weights(weight, len(u))[u != v]
    keys, merged = np.unique(keys, return_inverse=True)
    directions = np.bincount(2 * merged + (u > v)[u != v], minlength=2 * len(keys)).reshape(-1, 2)
    return keys, np.bincount(merged, weights, len(keys)) / np.count_nonzero(directions, axis=1)


def merge_arcs(arcs: Any, n_nodes: int) -> tuple[Integers, Direction]:
    """Return the keys that `merge_edges` does, and which way each edge runs, from one sort.

    That is +1 if the edge's arcs all ascend, -1 if they all descend, and otherwise 0.

    >>> merge_arcs([(1, 0), (1, 0), (1, 2), (2, 1)], 3)
    (array([1, 5]), array([-1,  0], dtype=int8))
    """
    u, v, keys = _ends_and_keys(arcs, n_nodes)
    keys <<= 1
    keys += u > v
    codes = distinct(keys[u != v])
    keys, direction = codes >> 1, 1 - 2 * (codes.astype(np.int8) & 1)
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    direction[:-1] *= is_first[1:]  # An arc that its reverse follows.
    firsts = is_first.nonzero()[0]
    return keys[firsts], direction[firsts]


def _ends_and_keys(edges: Any, n_nodes: int) -> tuple[Integers, Integers, Integers]:
    edges = as_rows("edges", edges, n_nodes)
    if edges.size and edges.shape[1:] != (2,):
        raise ValueError(
            f"edges must have shape (n_edges, 2), but has shape {edges.shape}. "
            "Transpose an edge_index."
        )
    u, v = edges.reshape(-1, 2).T
    return u, v, np.minimum(u, v) * n_nodes + np.maximum(u, v)


def distinct(keys: Integers) -> Integers:
    """Return `np.unique(keys)` by sorting, which is far faster on integers than its hashing."""
    return merge_keys([keys])


def merge_keys(found: list[Integers]) -> Integers:
    """Replace the arrays of a list by one that has their distinct keys, and return that."""
    keys = np.concatenate(found)
    found.clear()
    keys.sort()
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    found.append(keys if is_new.all() else keys[is_new])
    return found[0]


def as_rows(name: str, values: Any, n_nodes: int) -> Integers:
    """Return `values` as int64, or raise unless each is the row number of a node."""
    rows = to_numpy(values)
    if rows.size and rows.dtype.kind not in "iu":
        raise TypeError(
            f"{name} must hold row numbers as integers, but holds {rows.dtype}. "
            "Labels go in `nodes`."
        )
    if rows.size and not 0 <= rows.min() <= rows.max() < n_nodes:
        raise ValueError(
            f"{name} must hold row numbers from 0 to {n_nodes - 1}, as there are {n_nodes} nodes, "
            f"but holds {rows.min() if rows.min() < 0 else rows.max()}."
        )
    return rows.astype(np.int64, copy=False)


def as_weights(weight: Any, n_edges: int) -> Weights:
    """Return a float64 weight for each listed edge, or raise unless they are valid."""
    try:
        weights = to_numpy(weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"weight must hold one number for each edge ({error}).") from error
    if weights.shape not in ((n_edges,), (n_edges, 1)):
        raise ValueError(
            f"weight must hold one number for each of the {n_edges} edges, but has shape "
            f"{weights.shape}."
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"Edge weights must be finite and not negative, but edge number {bad.argmax()} has "
            f"{weights.flat[bad.argmax()]}. Correct it, or lift without weights."
        )
    return weights.ravel()
