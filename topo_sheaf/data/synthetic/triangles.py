"""Tasks that cannot be solved without knowing which triangles are filled."""

import numpy as np

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.lifting import from_simplices


def bowtie(max_rank: int = 1) -> Dataset:
    """300 bowties, each labelled at its centre by which of its two wings is filled.

    One wing's nodes have the feature +1 and the other's -1, and a coin fills one of them. All the
    bowties have the same graph and features, so a model without triangles can only guess.
    """
    n_bowties = 300
    # The legacy generator is the one whose stream NumPy promises never to change.
    coin = np.random.RandomState(0).randint(2, size=n_bowties)
    wings = 5 * np.arange(n_bowties)[:, None, None] + np.array([[0, 1, 2], [0, 3, 4]])
    x, y = np.tile([0.0, -1, -1, 1, 1], n_bowties), np.full(5 * n_bowties, -1)
    y[::5] = coin
    filled = wings[np.arange(n_bowties), coin]
    return _task("bowtie", wings.reshape(-1, 3), filled, x, y, max_rank)


def torus(max_rank: int = 1) -> Dataset:
    """A triangulated torus of 1,024 nodes with random features, whose faces are filled by coin.

    A face is worth the sum of its nodes' features if it is filled, and minus that if it is not.
    A node's class is the sign of the total over its six faces; if its coins alternate, the total
    is 0 and it has none. Turning every coin over swaps the classes and leaves the graph as it is,
    so a model without triangles can only guess.
    """
    side, rng = 32, np.random.RandomState(1)  # The first seed that balances the classes.
    grid = np.arange(side * side).reshape(side, side)
    right, below, across = (np.roll(grid, step, (0, 1)) for step in ((0, -1), (-1, 0), (-1, -1)))
    faces = np.stack([grid, right, across, grid, below, across], -1).reshape(-1, 3)
    x, coin = rng.normal(size=grid.size), rng.randint(2, size=len(faces))
    worth = (2 * coin - 1) * x[faces].sum(1)
    total = np.bincount(faces.ravel(), worth.repeat(3))
    y = np.where(np.isclose(total, 0), -1, total > 0)
    return _task("torus", faces, faces[coin == 1], x, y, max_rank)


def _task(
    name: str, faces: np.ndarray, filled: np.ndarray, x: np.ndarray, y: np.ndarray, max_rank: int
) -> Dataset:
    """Keep the sides of all `faces`, and the interiors of the `filled` ones."""
    sides = faces[:, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2)
    cx = from_simplices([*sides.tolist(), *filled.tolist()], len(x), max_rank, x=x, y=y)
    return Dataset(cx, metric="accuracy", name=name)
