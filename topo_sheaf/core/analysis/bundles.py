"""The sections of an orthogonal bundle, read off a spanning forest without a solver.

A section is fixed by its value at the root of each component. Carried along the forest, that value
either fits the other edges to within rounding, or misses one by more than rounding could add up to.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from topo_sheaf.core.analysis.forests import Forest
from topo_sheaf.core.analysis.solvers.blocks import RESOLUTION, Array, Blocks, Precision
from topo_sheaf.core.analysis.solvers.singular_values import compare_with_rounding
from topo_sheaf.core.analysis.solvers.system import LinearSystem

#: The error that one computed map may have, in multiples of the machine epsilon.
MAP_ERROR_IN_EPS = 100


@dataclass(frozen=True, eq=False)
class Bundle:
    """A sheaf on a graph, with two orthogonal maps on each edge that share one weight.

    Attributes
    ----------
    sections : scipy.sparse.csc_array
        An orthonormal basis of H⁰.
    graph : Blocks or None
        If no cycle has holonomy, δ₀ of the weighted graph, which then has the same singular values.
    """

    sections: sparse.csc_array
    graph: Blocks | None


def as_bundle(blocks: Blocks, precision: Precision) -> Bundle | None:
    """Analyse δ₀, or return None if it is no such bundle or its holonomy is too slight to tell."""
    n_ends, (_, edge_dim, dim) = np.bincount(blocks.rows), blocks.values.shape
    is_graph = n_ends.any() and np.isin(n_ends, (0, 2)).all()
    if not is_graph or edge_dim != dim or precision.error > 1e-6:
        return None
    blocks = blocks.select(blocks.rows.argsort(kind="stable"))  # Each tail, and then its head.
    weights = np.linalg.norm(blocks.values[::2], axis=(1, 2)).repeat(2)[:, None, None] / dim**0.5
    blocks = replace(blocks, values=blocks.values / weights)
    error = MAP_ERROR_IN_EPS * precision.error + RESOLUTION
    if abs(blocks.values.swapaxes(1, 2) @ blocks.values - np.eye(dim)).max() > error:
        return None

    forest = Forest(blocks.cols[::2], blocks.cols[1::2], blocks.shape[1])
    frames, fitting = _transported_frames(blocks, forest, error)
    sections = _orthonormal(frames, fitting, forest)
    used = blocks.select(fitting[forest.labels[blocks.cols], 0])
    rows, cols = (np.arange(count * dim) // dim for count in blocks.shape)
    system = LinearSystem(used.matrix(), used.noise(precision), rows, cols, precision)
    # Trees that hang off a cycle dilute its residual, so the floor is lower than a solver's.
    spectrum = compare_with_rounding(system, sections, RESOLUTION / 100, len(rows))
    if (spectrum.noise_ratios > 1).any():
        return None
    signs = np.resize([-1, 1], weights.shape)
    return Bundle(sections, replace(blocks, values=weights * signs) if fitting.all() else None)


def _transported_frames(blocks: Blocks, forest: Forest, error: float) -> tuple[Array, Array]:
    """Carry a frame from each root to every node, and mark its columns that may be sections.

    Those come first. The others miss some edge by more than maps with this `error` can explain.
    """
    tails, heads = blocks.cols[::2], blocks.cols[1::2]
    steps = -np.linalg.solve(blocks.values[1::2], blocks.values[::2])
    frames = forest.accumulate(steps, np.eye(steps.shape[1]), np.matmul, np.linalg.inv)
    threshold = 1e-6 + error * (2 * forest.depth + 1)
    residuals = steps @ frames[tails] - frames[heads]
    is_misfit = np.linalg.norm(residuals, axis=(1, 2)) > threshold
    squares, axes = np.linalg.eigh(
        _mean_grams(residuals[is_misfit], forest.labels[tails[is_misfit]], forest)
    )
    return frames @ axes[forest.labels], squares <= threshold**2


def _mean_grams(matrices: Array, labels: Array, forest: Forest) -> Array:
    """Average MᵀM over the matrices of each component."""
    sums = np.zeros((forest.n_trees, *matrices.shape[1:]))
    np.add.at(sums, labels, matrices.swapaxes(1, 2) @ matrices)
    return sums / np.bincount(labels, minlength=forest.n_trees).clip(min=1)[:, None, None]


def _orthonormal(frames: Array, kept: Array, forest: Forest) -> sparse.csc_array:
    """Orthonormalise each component's columns in order, and return the leading ones, `kept`."""
    labels = forest.labels
    grams = _mean_grams(frames, labels, forest) * np.bincount(labels)[:, None, None]
    frames = frames @ np.linalg.inv(np.linalg.cholesky(grams)).swapaxes(1, 2)[labels]
    columns = Blocks(frames, np.arange(len(labels)), labels, (len(labels), forest.n_trees))
    return columns.matrix().tocsc()[:, kept.ravel()]
