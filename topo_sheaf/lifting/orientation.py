"""Where the cells of rank 2 cannot be given matching orientations."""

import numpy as np

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Mask


def on_nonorientable_surface(cx: Complex) -> Mask:
    """Tell which nodes lie on a surface that is not orientable, such as a Möbius strip.

    A surface is a set of 2-cells that are connected through edges which lie on exactly two. Each
    such edge relates the signs of its two cells, which gives a sheaf on the dual graph. The
    surface is orientable just if that sheaf has a global section: that is, if a cell and its
    reverse are not connected in the double cover. This takes linear time.

    Examples
    --------
    >>> from topo_sheaf.lifting import from_simplices
    >>> strip = from_simplices([(k, (k + 1) % 5, (k + 2) % 5) for k in range(5)], 6)
    >>> on_nonorientable_surface(strip).tolist()
    [True, True, True, True, True, False]
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    result, count = np.zeros(cx.shape[0], bool), cx.structure.count(2)
    if not (count and cx.is_oriented):
        return result
    signs, edges, starts = cx.structure.boundary(2)
    cells = np.arange(count, dtype=np.int64).repeat(np.diff(starts))
    shared = np.flatnonzero(np.bincount(edges)[edges] == 2)
    first, second = shared[edges[shared].argsort(kind="stable")].reshape(-1, 2).T
    # Cell c has the copies 2c and 2c + 1. Two cells match if they run opposite ways along an edge.
    u, v = 2 * cells[first], 2 * cells[second] + (signs[first] == signs[second])
    pairs = np.concatenate([u, u ^ 1]), np.concatenate([v, v ^ 1])
    cover = coo_array((np.ones(len(pairs[0]), bool), pairs), shape=(2 * count, 2 * count))
    sheets = connected_components(cover, directed=False)[1]
    result[cx.structure.cell_list(2).where(sheets[::2] == sheets[1::2]).corners] = True
    return result
