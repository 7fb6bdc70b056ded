"""Approximate inverses of MᵀM, in memory that does not blow up on any graph.

Paths, trees and meshes are badly conditioned but factorise with little fill. Expanders fill in
completely but are well conditioned. So the fill is predicted from the pattern: if it is small the
whole matrix is factorised, and otherwise only its thin parts are, with Jacobi's method on the rest.
"""

from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, spilu, splu

from topo_sheaf.core.analysis.solvers.blocks import Array

#: The most non-zeros that MᵀM or its two triangular factors may hold.
MAX_FILL = 70_000_000
#: A cell is thin if it can be eliminated while it has at most this many neighbours.
THIN_DEGREE = 8
MAX_HUBS = 32
#: The degree of the polynomial in `Preconditioner.refine`.
DEGREE = 12


class Preconditioner:
    """Solves approximately with MᵀM, whose diagonal is first raised by the share `shift`.

    Parameters
    ----------
    matrix : scipy.sparse.csr_array
        M.
    cells : numpy.ndarray
        The cell of each column. The columns of a cell are eliminated together.
    shift : float
        Keeps the factors of a singular matrix finite.

    Attributes
    ----------
    diagonal : numpy.ndarray
        The diagonal of MᵀM, with 1 for an empty column.
    exact : bool
        Whether the whole matrix was factorised.
    """

    def __init__(self, matrix: sparse.csr_array, cells: Array, shift: float) -> None:
        self._matrix, squares = matrix, matrix.power(2).sum(0)
        self.diagonal = np.where(squares > 0, squares, 1)
        self._columns = _columns_to_factorise(matrix, np.unique(cells, return_inverse=True)[1])
        self.exact = len(self._columns) == len(cells)
        if len(self._columns):
            part = matrix[:, self._columns]
            raised = sparse.diags_array(shift * self.diagonal[self._columns])
            self._factors = _factorise(part.T @ part + raised, "NATURAL")

    def __call__(self, vectors: Array) -> Array:
        """Solve for each row of `vectors`."""
        result = vectors / self.diagonal
        if len(self._columns):
            result[:, self._columns] = self._factors.solve(vectors[:, self._columns].T).T
        return result

    def refine(self, solved: Array) -> Array:
        """Improve an inexact solution by Chebyshev's iteration, which suits smooth errors.

        A step of it costs far less than a step of the solver that it saves.
        """
        centre, radius = 0.505 * self._largest, 0.495 * self._largest
        ratio, step = radius / centre, solved / centre
        result, left = step.copy(), solved.copy()
        for _ in range(DEGREE - 1):
            left -= self._apply(step)
            previous, ratio = ratio, 1 / (2 * centre / radius - ratio)
            step *= ratio * previous
            step += 2 * ratio / radius * left
            result += step
        return result

    def _apply(self, vectors: Array) -> Array:
        return self(np.stack([self._matrix.T @ (self._matrix @ vector) for vector in vectors]))

    @cached_property
    def _largest(self) -> float:
        """Somewhat more than the largest eigenvalue of the preconditioned MᵀM."""
        vector = np.random.default_rng(0).standard_normal((1, len(self.diagonal)))
        for _ in range(30):
            vector = self._apply(vector / np.linalg.norm(vector))
        return 1.1 * float(np.linalg.norm(vector))


def _factorise(matrix: sparse.sparray, order: str, order_only: bool = False) -> SuperLU:
    """Factorise a positive definite matrix without pivoting, as Cholesky's method would.

    With `order_only` all fill is dropped, which is SciPy's one way to compute just the ordering.
    """
    matrix = matrix.tocsc()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.intc), matrix.indptr.astype(np.intc)
    factorise = partial(spilu, drop_tol=1, fill_factor=1) if order_only else splu
    return factorise(matrix, permc_spec=order, diag_pivot_thresh=0, options={"SymmetricMode": True})


def _columns_to_factorise(matrix: sparse.csr_array, cells: Array) -> Array:
    """List as many columns as can be eliminated within `MAX_FILL`, in a good order."""
    n_cells = cells.max() + 1
    block = (len(cells) / n_cells) ** 2
    members = sparse.csr_array((np.ones(len(cells), bool), (np.arange(len(cells)), cells)))
    reads = matrix.astype(bool) @ members
    if np.square(np.diff(reads.indptr), dtype=float).sum() > MAX_FILL:
        return np.empty(0, int)
    whole = (reads.T @ reads + sparse.eye_array(n_cells, dtype=bool)).tocsr()
    # For single unknowns, a trial factorisation would cost as much as the real one.
    budget = MAX_FILL / block if block > 1 else None
    order = _minimum_degree_order(whole, n_cells, budget)
    if order is None:
        thin, rest, graph = _eliminate_thin_cells(whole)
        order = _minimum_degree_order(graph, n_cells, budget and budget - THIN_DEGREE * len(thin))
        if order is not None:
            order = np.append(thin, rest[order])
        else:  # Jacobi's method does as well on short pieces, and costs less.
            pieces = connected_components(whole[thin][:, thin], directed=False)[1]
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
    trial = _factorise(dominant, "MMD_AT_PLUS_A", order_only=budget is None)
    if budget is not None and trial.nnz > budget:
        return None
    return np.append(others[trial.perm_c.argsort()], hubs)
