"""The connection that best aligns the tangent spaces of the features at neighbouring nodes.

Bags of words are full of ties, between distances and between singular values, and a singular vector
has no sign. All are settled by the features' columns, never by how the nodes are numbered.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.batched import decompose
from topo_sheaf.linalg.pattern import BlockPattern

Matrix = Any
"""A NumPy array or a SciPy CSR array."""

_TIE_BREAK = 1e-5
"""Each column of the features is stretched by at most this share."""

_CHUNK, _HUB = 2**22, 64
"""The numbers in a temporary array, and the neighbours beyond which Lanczos iteration is faster."""


def aligning_transports(x_0: Tensor, graph: Graph, dim: int) -> Tensor:
    """Return the orthogonal polar factor of O_tailᵀ O_head for each edge, in float64 on the CPU.

    O_v holds the top `dim` principal directions of x_u - x_v over the neighbours u. A node with
    fewer than `dim` neighbours adds the nearest other nodes of its connected component. An edge
    of weight 0 makes no neighbours.

    Parameters
    ----------
    x_0 : torch.Tensor, shape = (n_nodes, n_features)
        Dense or sparse.

    Returns
    -------
    torch.Tensor, shape = (dim, dim, n_edges)

    Examples
    --------
    >>> line, path = torch.tensor([[0.0], [1.0], [3.0]]), Graph(torch.tensor([[0, 1], [1, 2]]), 3)
    >>> aligning_transports(line, path, 1)
    tensor([[[1., 1.]]], dtype=torch.float64)
    """
    n, (tails, heads) = graph.n_nodes, graph.split(graph.ends.cpu())
    generic = np.random.default_rng(0).uniform(-1, 1, x_0.shape[1])
    x = _as_array(x_0.detach().cpu().double()) * (1 + _TIE_BREAK * generic)
    x = x.tocsr() if sparse.issparse(x) else x
    pairs = graph.ends.cpu().numpy(), graph.opposite.cpu().numpy()
    present = torch.ones(graph.n_edges) if graph.weight is None else graph.weight != 0
    near = sparse.csr_array((present.repeat(2).cpu().double().numpy(), pairs), shape=(n, n))
    near.eliminate_zeros()
    recipes = _frames(x, _padded(x, near, dim), dim, generic)

    # The frames are as large as dim copies of dense features, so they are formed by columns.
    pattern = BlockPattern(tails, heads, (n, n), (dim, dim))
    overlaps = torch.zeros(dim * dim * graph.n_edges, dtype=torch.float64, device="cpu")
    width = max(_CHUNK // max(n * dim, 1), 16)
    for start in range(0, x.shape[1], width):
        frames = torch.from_numpy(_dense(recipes @ x[:, start : start + width]))
        overlaps += pattern.gradient(frames, frames)
    overlaps = overlaps.view(dim, dim, graph.n_edges).permute(2, 0, 1)
    # What aligns with nothing stays as it is. A multiple of I could leave an overlap singular.
    tilt = np.random.default_rng(1).normal(size=(dim, dim))
    overlaps += 1e-8 * torch.from_numpy(np.eye(dim) + tilt @ tilt.T / dim)
    left, _, right = decompose(torch.linalg.svd, overlaps)
    return (left @ right).permute(1, 2, 0)


def _as_array(x: Tensor) -> Matrix:
    x = x if x.layout == torch.strided else x.to_sparse().coalesce()
    values = x.values() if x.is_sparse else x
    if not values.isfinite().all():
        raise ValueError("x_0 holds NaN or infinity: tangent spaces need finite features.")
    if not x.is_sparse:
        return x.numpy()
    return sparse.csr_array((values.numpy(), tuple(x.indices().numpy())), shape=x.shape)


def _dense(x: Matrix) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def _groups(labels: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the positions of each label that occurs among `wanted`."""
    order, wanted = labels.argsort(kind="stable"), np.unique(wanted)
    starts, stops = (labels[order].searchsorted(wanted, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return (order[start:stop] for start, stop in zip(starts, stops, strict=True))


def _padded(x: Matrix, near: Matrix, dim: int) -> Matrix:
    """Give the nodes that have edges, but fewer than `dim`, their nearest non-neighbours too."""
    from sklearn.neighbors import NearestNeighbors

    degree, component = np.diff(near.indptr), connected_components(near, directed=False)[1]
    lacks, found = (degree > 0) & (degree < dim), []
    for members in _groups(component, component[lacks]):
        nodes = members[lacks[members]]
        nearest = np.broadcast_to(members, (len(nodes), len(members)))
        if len(members) > dim + 1:
            search = NearestNeighbors(n_neighbors=dim + 1).fit(x[members])
            nearest = members[search.kneighbors(x[nodes], return_distance=False)]
        owners = np.broadcast_to(nodes[:, None], nearest.shape)
        new = (nearest != owners) & (near[owners.ravel(), nearest.ravel()] == 0).reshape(
            owners.shape
        )
        new &= new.cumsum(1) <= dim - degree[owners]
        found.append(np.stack([owners[new], nearest[new]]))
    if not found:
        return near
    pairs = np.concatenate(found, 1)
    return near + sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=near.shape)


def _frames(x: Matrix, near: Matrix, dim: int, generic: np.ndarray) -> Matrix:
    """Return the sparse C for which row ``v * dim + i`` of C x is direction i at node v.

    A direction along which the neighbours do not differ is zero.
    """
    sizes, heights = np.diff(near.indptr), x @ generic
    entries = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    for group in _groups(sizes, sizes[sizes > 0]):
        size = sizes[group[0]]
        is_hub = size > max(_HUB, 2 * dim)
        step = 1 if is_hub else max(_CHUNK // (size * max(x.shape[1], size)), 1)
        for nodes in np.split(group, range(step, len(group), step)):
            others = near.indices[near.indptr[nodes, None] + np.arange(size)]
            rises = heights[others] - heights[nodes, None]
            differences = x[others.ravel()] - x[nodes.repeat(size)]
            if is_hub:
                values, vectors = _top_eigenpairs(differences, dim, rises[0])
            else:
                stacked = _dense(differences).reshape(len(nodes), size, -1)
                values, vectors = np.linalg.eigh(stacked @ stacked.swapaxes(1, 2))
            values, vectors = values[:, None, ::-1][..., :dim], vectors[..., ::-1][..., :dim]
            lengths = np.sqrt(np.where(values > 1e-12 * values[..., :1], values, np.inf))
            shares = vectors * np.copysign(1 / lengths, rises[:, None] @ vectors)
            shares = np.concatenate([shares, -shares.sum(1, keepdims=True)], 1)
            rows = nodes[:, None, None] * dim + np.arange(shares.shape[2])
            cols = np.concatenate([others, nodes[:, None]], 1)[..., None]
            entries.append(tuple(a.ravel() for a in np.broadcast_arrays(shares, rows, cols)))  # type: ignore[arg-type]
    shares, rows, cols = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((shares, (rows, cols)), shape=(len(sizes) * dim, len(sizes)))


def _top_eigenpairs(rows: Matrix, dim: int, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve for the Gram matrix of `rows` without forming it, as a batch of one."""
    if not start.any():
        return np.zeros((1, dim)), np.zeros((1, len(start), dim))
    columns = rows.T
    gram = LinearOperator((len(start),) * 2, lambda v: rows @ (columns @ v), dtype=float)
    values, vectors = eigsh(gram, dim, which="LA", v0=start)
    return values[None], vectors[None]
