"""Flows on the edges of a complex: those along paths, and reference flows to compare them with.

A flow has one number for each of ``cx.edges``: the amount that runs from the edge's lower node to
its higher one. An amount that runs the other way is negative.
"""

from collections.abc import Hashable, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.node_data import plain
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.linalg.sparse import coo_matrix

Rows = NDArray[np.int64]

#: Reference flows are noise that has diffused for each of these times, from local to global.
#: Saved runs depend on these numbers.
REFERENCE_TIMES, REFERENCES_PER_TIME = (0.5, 4, 32, 256), 32


def path_flows(cx: Complex, paths: Iterable[Iterable[Hashable]]) -> Tensor:
    """Return a flow for each path: 1 along every step, so that a step back cancels it.

    Parameters
    ----------
    cx : Complex
        The mesh or graph.
    paths : iterable of sequences of node labels
        Each step must follow an edge, or stay at its node.

    Returns
    -------
    torch.Tensor, shape = (n_paths, n_edges)
        A sparse COO tensor.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> path_flows(ts.lift(nx.path_graph("abc")), [["a", "b", "c"], ["c", "b"]]).to_dense()
    tensor([[ 1.,  1.],
            [ 0., -1.]])
    """
    check_complex(cx)
    row_of = {node: row for row, node in enumerate(cx.nodes)}
    try:
        rows = [np.array([row_of[node] for node in plain(path)], np.int64) for path in paths]
    except KeyError as error:
        raise ValueError(f"A path visits {error}, which is no node of {cx!r}.") from None
    if not rows:
        raise ValueError("Got no paths, but expected one or more lists of node labels.")
    steps = np.concatenate([np.column_stack([path[:-1], path[1:]]) for path in rows])
    numbers = np.arange(len(rows)).repeat([max(len(path) - 1, 0) for path in rows])
    moves = steps[:, 0] != steps[:, 1]
    edges, signs = find_steps(cx, steps[moves])
    if (edges < 0).any():
        first = edges.argmin()
        tail, head = (cx.nodes[row] for row in steps[moves][first])
        raise ValueError(
            f"Path {numbers[moves][first]} steps from {tail!r} to {head!r}, but no edge joins "
            "them. Add that edge to the complex, or the nodes in between to the path."
        )
    return add_up(numbers[moves], edges, signs, (len(rows), len(cx.edges)))


def find_steps(cx: Complex, steps: Rows) -> tuple[Rows, Rows]:
    """Return the edge of each (from, to) pair of node rows, or -1, and its sign."""
    return cx.structure.graph.find(np.sort(steps)), np.sign(steps[:, 1] - steps[:, 0])


def add_up(numbers: Rows, edges: Rows, amounts: NDArray, shape: tuple[int, int]) -> Tensor:
    """Return sparse ``(n_flows, n_edges)`` flows: the sums of the amounts given for each entry."""
    values = torch.from_numpy(amounts).to(torch.get_default_dtype())
    return coo_matrix(torch.from_numpy(np.stack([numbers, edges])), values, shape).coalesce()


def reference_flows(cx: Complex) -> Tensor:
    """Return 128 smooth flows, against which a model can measure the direction of others.

    They are fixed noise, diffused along the Hodge Laplacian, so the smoothest circle the holes of
    the complex. The noise follows the labels of the nodes and not their rows. So when the nodes
    are listed in another order, each reference turns with the edges, as any flow does.

    Returns
    -------
    torch.Tensor, shape = (n_edges, 128)

    Examples
    --------
    >>> from topo_sheaf.lifting import from_edges
    >>> one, other = (reference_flows(from_edges([[0, 1]], [*nodes])) for nodes in ("ab", "ba"))
    >>> torch.equal(one, -other)
    True
    """
    check_complex(cx)
    if not len(cx.edges):
        raise ValueError(f"{cx!r} has no edges, so there are no flows on it.")
    place = np.argsort(sorted(range(cx.shape[0]), key=list(map(str, cx.nodes)).__getitem__))
    ends = place[cx.edges.cpu().numpy()]
    order = np.lexsort(np.sort(ends).T).argsort()
    shape = len(REFERENCE_TIMES), len(ends), REFERENCES_PER_TIME
    noise = np.random.RandomState(0).standard_normal(shape)[:, order] * np.sign(np.diff(ends))
    sheaf = Sheaf.constant(cx.skeleton(min(cx.max_rank, 2)).to("cpu"), dtype=torch.float64)
    speed = min(1, 32 / np.bincount(ends.ravel()).max())  # Hubs make diffusion slow to compute.
    flows = torch.cat(
        [
            sheaf.diffuse(torch.from_numpy(start), speed * time, rank=1, normalization=None)
            for start, time in zip(noise, REFERENCE_TIMES, strict=True)
        ],
        dim=1,
    )
    sizes = flows.square().mean(0).sqrt().clamp(min=1e-6)
    return (flows / sizes).to(cx.device, torch.get_default_dtype())
