"""Sparse factorisation of MᵀM by SciPy's SuperLU, and the choice of what is worth factorising.

Paths, trees and meshes are badly conditioned but factorise with little fill. Expanders fill in
completely but are well conditioned. So the fill is predicted from the pattern. If it is small, the
whole matrix is factorised, and otherwise only its thin parts: the paths and trees within it.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, spilu, splu

from topo_sheaf.core.analysis.solvers.blocks import Array

#: The most non-zeros that MᵀM or its two triangular factors may hold.
MAX_FILL = 70_000_000
#: A cell is thin if it can be eliminated while it has at most this many neighbours.
THIN_DEGREE = 8
#: This many cells of the highest degree are put last, as they would slow the ordering down.
MAX_HUBS = 32


def factorise(matrix: sparse.sparray, order: str, order_only: bool = False) -> SuperLU:
    """Factorise a positive definite matrix without pivoting, as Cholesky's method would.

    With `order_only` all fill is dropped, which is SciPy's one way to compute just the ordering.
    """
    matrix = matrix.tocsc()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.intc), matrix.indptr.astype(np.intc)
    method = partial(spilu, drop_tol=1, fill_factor=1) if order_only else splu
    return method(matrix, permc_spec=order, diag_pivot_thresh=0, options={"SymmetricMode": True})


def columns_to_factorise(matrix: sparse.csr_array, cells: Array) -> Array:
    """List as many columns as can be eliminated within `MAX_FILL`, in a good order.

    `cells` numbers the cell of each column from 0. The columns of a cell stay together.
    """
    n_cells = cells.max() + 1
    block_entries = (len(cells) / n_cells) ** 2
    members = sparse.csr_array((np.ones(len(cells), bool), (np.arange(len(cells)), cells)))
    touched = matrix.astype(bool) @ members
    if np.square(np.diff(touched.indptr), dtype=float).sum() > MAX_FILL:
        return np.empty(0, int)
    adjacency = (touched.T @ touched + sparse.eye_array(n_cells, dtype=bool)).tocsr()
    # For single unknowns, a trial factorisation would cost as much as the real one.
    budget = MAX_FILL / block_entries if block_entries > 1 else None
    order = _minimum_degree_order(adjacency, n_cells, budget)
    if order is None:
        thin, rest, graph = _eliminate_thin_cells(adjacency)
        order = _minimum_degree_order(graph, n_cells, budget and budget - THIN_DEGREE * len(thin))
        if order is not None:
            order = np.append(thin, rest[order])
        else:  # Jacobi's method does as well on short pieces, and costs less.
            pieces = connected_components(adjacency[thin][:, thin], directed=False)[1]
            order = thin[np.bincount(pieces)[pieces] > THIN_DEGREE]
    position = np.full(n_cells, n_cells)
    position[order] = np.arange(len(order))
    return position[cells].argsort(kind="stable")[: (position[cells] < n_cells).sum()]


def _eliminate_thin_cells(graph: sparse.csr_array) -> tuple[Array, Array, sparse.csr_array]:
    """Eliminate independent sets of thin cells, from a graph with a loop at every cell.

    Returns those cells in order, the others, and the graph that elimination leaves on the others.
    """
    random = np.random.default_rng(0)
    thin, rest = [np.empty(0, int)], np.arange(graph.shape[0])
    for _ in range(60):
        degrees = np.diff(graph.indptr) - 1
        if not (degrees <= THIN_DEGREE).any():
            break
        priority = degrees // 3 + random.random(len(rest))
        chosen = priority == np.minimum.reduceat(priority[graph.indices], graph.indptr[:-1])
        chosen &= degrees <= THIN_DEGREE
        links = graph[chosen][:, ~chosen]
        graph = (graph[~chosen][:, ~chosen] + links.T @ links).tocsr()
        thin.append(rest[chosen])
        rest = rest[~chosen]
    return np.concatenate(thin), rest, graph


def _minimum_degree_order(
    graph: sparse.csr_array, n_cells: int, budget: float | None
) -> Array | None:
    """Order the cells of `graph`, or return None if it would be slow or its fill pass `budget`."""
    by_degree = np.diff(graph.indptr).argsort()
    others, hubs = by_degree[:-MAX_HUBS], by_degree[-MAX_HUBS:]
    if not len(others):
        return hubs
    others.sort()
    graph = graph[others][:, others]
    # A band ordering bounds the work. It is far worse than minimum degree, but costs nothing.
    position = reverse_cuthill_mckee(graph, symmetric_mode=True).argsort()
    widths = position - np.minimum.reduceat(position[graph.indices], graph.indptr[:-1])
    if np.square(widths, dtype=float).sum() > max(1e10, 3.0 * n_cells**2):
        return None
    dominant = sparse.diags_array(np.diff(graph.indptr) + 1.0) - graph
    trial = factorise(dominant, "MMD_AT_PLUS_A", order_only=budget is None)
    if budget is not None and trial.nnz > budget:
        return None
    return np.append(others[trial.perm_c.argsort()], hubs)
