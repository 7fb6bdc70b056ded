"""Features made from the edges, for graphs that bring none."""

import hashlib
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

#: Positions are random signs, this many for each number of steps, averaged over random walks.
WIDTH, STEPS = 64, (2, 8)
SKETCH_SIZE = 128


def _adjacency(edges: NDArray[np.int64], n_nodes: int) -> sparse.csr_array:
    ends = np.concatenate([edges, edges[:, ::-1]]).T
    return sparse.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (n_nodes, n_nodes))


def degree_profile(edges: NDArray[np.int64], n_nodes: int) -> NDArray[np.float64]:
    """Return each node's log degree, and the least, greatest, mean and spread of its neighbours'.

    It means the same on any graph. This is the local degree profile of Cai and Wang (2018).

    >>> np.expm1(degree_profile(np.array([[0, 1], [1, 2]]), 3)[1]).round(3)
    array([2., 1., 1., 1., 0.])
    """
    adjacency = _adjacency(edges, n_nodes)
    degree = np.diff(adjacency.indptr)
    own, linked = np.log1p(degree), degree > 0
    around, starts = own[adjacency.indices], adjacency.indptr[:-1][linked]
    profile = np.zeros((n_nodes, 5))
    profile[:, 0] = own
    for column, reduction in enumerate((np.minimum, np.maximum, np.add), start=1):
        profile[linked, column] = reduction.reduceat(around, starts)
    profile[linked, 3] /= degree[linked]
    squares = np.add.reduceat((around - profile[:, 3].repeat(degree)) ** 2, starts)
    profile[linked, 4] = np.sqrt(squares / degree[linked])
    return profile.round(9)  # Or rounding errors would be scaled up, on a regular graph.


def id_hashes(ids: Sequence[str]) -> NDArray[np.uint8]:
    """Return random bytes for each id, the same on every machine."""
    size = WIDTH * len(STEPS) // 8
    keys = (unicodedata.normalize("NFC", name).encode() for name in ids)
    content = b"".join(hashlib.blake2b(key, digest_size=size).digest() for key in keys)
    return np.frombuffer(content, np.uint8).reshape(len(ids), size)


def positions(edges: NDArray[np.int64], hashes: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return features that are alike for nodes whose random walks end in the same places.

    They are random projections of powers of the transition matrix, as in FastRP (Chen et al.,
    2019). Each node's random signs come from its id, so they change little as a graph grows.
    """
    adjacency = _adjacency(edges, len(hashes))
    degree = adjacency.sum(axis=1)
    walk = sparse.diags_array(1 / degree.clip(min=1)) @ adjacency
    x = np.empty((len(hashes), len(STEPS), WIDTH), np.float32)
    for index, part in enumerate(np.split(hashes, len(STEPS), axis=1)):
        signs = 2 * np.unpackbits(part, axis=1).astype(np.float32) - 1
        signs -= degree @ signs / max(degree.sum(), 1)  # What every long walk tends to.
        for _ in range(STEPS[index]):
            signs = walk @ signs
        x[:, index] = signs / np.sqrt((signs**2).mean(axis=1, keepdims=True)).clip(min=1e-6)
    return x.reshape(len(hashes), -1)


def edge_sketch(edges: NDArray[np.int64], hashes: NDArray[np.uint8]) -> list[int]:
    """Return the smallest hashes of the edges: a sample that two graphs draw alike."""
    codes = hashes[:, :8].copy().view("<u8")[:, 0] | np.uint64(1)
    return np.sort(codes[edges].prod(axis=1) >> np.uint64(11))[:SKETCH_SIZE].tolist()


def overlap(first: Sequence[int], second: Sequence[int]) -> float:
    """Estimate from their sketches what share of two graphs' edges are in both (Broder, 1997).

    >>> overlap([1, 2, 3], [2, 3, 4])
    0.5
    """
    sample = set(sorted({*first, *second})[:SKETCH_SIZE])
    return len(sample.intersection(first, second)) / len(sample) if sample else 1.0
