"""Transport and holonomy, each reduced to an angle and a flag for reflection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.linalg.batched import decompose
from topo_sheaf.plot._style import Array


class Rotations(NamedTuple):
    """For each cell: its largest angle in degrees (NaN if it has none), and whether it reflects."""

    angle: Array
    reflects: Array


def restrict_to_edges(sheaf: Sheaf, dims: int | Sequence[int] | None) -> Sheaf:
    """Return the maps from nodes to edges on the CPU, in the stalk dimensions `dims`."""
    maps = sheaf.maps[0].detach().cpu()
    _, edge_dim, node_dim = maps.shape
    if edge_dim != node_dim:
        raise ValueError(
            f"Transport needs square maps, but nodes have stalks of dimension {node_dim} and "
            f"edges of dimension {edge_dim}. draw_complex(sheaf.complex) draws the cells alone."
        )
    kept = np.arange(node_dim) if dims is None else np.unique(dims)
    if kept.dtype.kind not in "iu" or not len(kept) or kept[0] < 0 or kept[-1] >= node_dim:
        raise ValueError(f"dims must be one or more of 0 to {node_dim - 1}, but got {dims!r}.")
    inside = torch.from_numpy(np.isin(np.arange(node_dim), kept))
    if maps[:, inside[:, None] != inside].any():
        raise ValueError(
            f"The maps mix dims={dims!r} with the other stalk dimensions, so those have no "
            "transport of their own. Choose a whole block, or leave dims out."
        )
    return Sheaf(sheaf.complex.skeleton(1).to("cpu"), [maps[:, inside][:, :, inside]])


def edge_strengths(sheaf: Sheaf) -> Array:
    """Return the size of each edge's block F_uᵀ F_v in the Laplacian, as a share of the largest."""
    maps = sheaf.maps[0].double()
    sizes = torch.linalg.matrix_norm(maps[::2].mT @ maps[1::2]).numpy()
    return sizes / (sizes.max(initial=0) or 1)


def rotations(sheaf: Sheaf, filled: Complex) -> tuple[Rotations, Rotations]:
    """Measure the transport along each edge, and the holonomy round each 2-cell of `filled`.

    An edge shows the orthogonal polar factor of its transport, and a face the eigenvalues of its
    holonomy. Neither then depends on the direction of travel, or on the node it starts from.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> sheaf = Sheaf.constant(ts.lift(nx.cycle_graph(3)), stalk_dim=2)
    >>> sheaf[(0,), (0, 1)][:] = torch.tensor([[0.0, -3.0], [3.0, 0.0]])
    >>> [found.angle.round().tolist() for found in rotations(sheaf, sheaf.complex)]
    [[90.0, 0.0, 0.0], [90.0]]
    """
    maps, dim = sheaf.maps[0].double(), sheaf.stalk_dims[0]
    rows = torch.nn.functional.normalize(maps, dim=2, eps=1e-300)
    noise = 16 * dim * min(torch.finfo(sheaf.dtype).eps, torch.finfo(torch.float32).eps)
    singular = decompose(torch.linalg.svdvals, rows)[:, -1] <= noise
    regular = Sheaf(sheaf.complex, [torch.where(singular[:, None, None], torch.eye(dim), maps)])

    holonomies = regular.cell_holonomies(filled).numpy()
    left, _, right = np.linalg.svd(regular.edge_transports().numpy())
    undefined = singular.view(-1, 2).any(1).numpy()
    sides = filled.incidence(2)
    n_singular_sides = np.bincount(
        to_numpy(sides.cells), undefined[to_numpy(sides.faces)], len(holonomies)
    )
    return _rotations(left @ right, undefined), _rotations(holonomies, n_singular_sides > 0)


def _rotations(matrices: Array, undefined: Array) -> Rotations:
    """Find each matrix's largest angle, leaving out the negative eigenvalue of a reflection."""
    angles = np.sort(np.abs(np.angle(np.linalg.eigvals(matrices), deg=True)))
    reflects = np.linalg.slogdet(matrices).sign < 0
    largest = np.where(reflects, angles[:, -min(2, angles.shape[1])], angles[:, -1])
    return Rotations(np.where(undefined, np.nan, largest), reflects & ~undefined)
