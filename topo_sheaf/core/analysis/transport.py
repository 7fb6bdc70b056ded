"""Transport between the stalks of nodes, along edges and round cycles."""

from collections.abc import Hashable, Iterable

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.analysis.results import like_maps
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.frames import invert
from topo_sheaf.core.node_data import plain
from topo_sheaf.core.sheaf import Sheaf


def along_path(sheaf: Sheaf, path: Iterable[Hashable], closed: bool = False) -> Tensor:
    """Return the transport along a path of node labels, and if `closed` back to its first node."""
    rows = np.array([sheaf.complex.locate((node,))[1] for node in plain(path)], np.int64)
    if not len(rows):
        raise ValueError("Got an empty path, but expected the labels of one node or more.")
    if closed and rows[0] != rows[-1]:
        rows = np.append(rows, rows[0])
    return like_maps(sheaf, compose(across(sheaf, rows[:-1], rows[1:])))


def along_edges(sheaf: Sheaf) -> Tensor:
    """Return the transport along each edge, from its lower node to its higher one."""
    return like_maps(sheaf, across(sheaf, *sheaf.complex.edges.cpu().numpy().T))


def across(sheaf: Sheaf, sources: np.ndarray, targets: np.ndarray) -> Tensor:
    """Return F_u⁻¹ F_v in float64, for each step from a row v of `sources` to u of `targets`."""
    cx, maps = sheaf.complex, sheaf.maps[0]
    if maps.shape[1] != maps.shape[2]:
        raise ValueError(
            f"Transport needs invertible maps, but nodes have stalks of dimension {maps.shape[2]} "
            f"and edges of dimension {maps.shape[1]}."
        )
    edges = cx.structure.graph.find(np.sort(np.column_stack([sources, targets])))
    if (edges < 0).any():
        v, u = (cx.nodes[rows[edges.argmin()]] for rows in (sources, targets))
        raise ValueError(f"No edge joins {v!r} and {u!r}: each step of a path must follow one.")
    arrivals = torch.from_numpy(2 * edges + (targets > sources)).to(maps.device)
    inverse, singular = invert(maps[arrivals])
    if singular.any():
        v, u = (cx.nodes[rows[int(singular.nonzero()[0])]] for rows in (sources, targets))
        raise ValueError(
            f"There is no transport from {v!r} to {u!r}: the map from {u!r} to their edge is "
            "singular or not finite, and transport needs its inverse."
        )
    return inverse @ maps[arrivals ^ 1].double()


def compose(steps: Tensor) -> Tensor:
    """Compose ``(..., n_steps, d, d)``, first step first, in a logarithmic number of products."""
    dim = steps.shape[-1]
    identity = torch.eye(dim).to(steps).expand(*steps.shape[:-3], 1, dim, dim)
    while (count := steps.shape[-3]) != 1:
        if count % 2 or not count:
            steps = torch.cat([steps, identity], -3)
        if count:
            steps = steps[..., 1::2, :, :] @ steps[..., ::2, :, :]
    return steps.squeeze(-3)


def around_cells(sheaf: Sheaf, filled: Complex) -> Tensor:
    """Return the holonomy round each 2-cell of `filled`, which has the sheaf's edges."""
    cx = sheaf.complex
    if filled.nodes != cx.nodes or not torch.equal(filled.edges.cpu(), cx.edges.cpu()):
        raise ValueError(f"Got {filled!r}, but expected the nodes and edges of the sheaf's {cx!r}.")
    corners, sizes = filled.structure.cell_list(2)
    result = across(sheaf, corners[:0], corners[:0]).new_zeros(len(sizes), *sheaf.maps[0].shape[1:])
    for size in np.unique(sizes):
        cycles = corners[(sizes == size).repeat(sizes)].reshape(-1, size)
        steps = across(sheaf, cycles.ravel(), np.roll(cycles, -1, 1).ravel())
        result[torch.from_numpy(sizes == size)] = compose(steps.unflatten(0, cycles.shape))
    return like_maps(sheaf, result)
