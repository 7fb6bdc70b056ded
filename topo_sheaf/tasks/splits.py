"""Which nodes train a model, which choose its best epoch, and which score it."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.node_data import to_numpy

PARTS = ("train", "val", "test")


@dataclass(frozen=True, eq=False, init=False)
class Split:
    """Three disjoint sets of nodes, kept as sorted row numbers.

    Parameters
    ----------
    train, val, test : array_like
        Row numbers, or boolean masks of shape (n_nodes,). Only `test` may be empty.

    Examples
    --------
    >>> split = Split(train=[3, 0], val=[False, True, False, False], test=[2])
    >>> split.train, split.val
    (tensor([0, 3]), tensor([1]))
    """

    train: Tensor
    val: Tensor
    test: Tensor
    _mask_lengths: set[int] = field(init=False)

    def __init__(
        self, train: Tensor | ArrayLike, val: Tensor | ArrayLike, test: Tensor | ArrayLike = ()
    ) -> None:
        given = [torch.from_numpy(to_numpy(nodes).copy()) for nodes in (train, val, test)]
        for part, nodes in zip(PARTS, given, strict=True):
            object.__setattr__(self, part, _rows(part, nodes))
        lengths = {len(nodes) for nodes in given if nodes.dtype == torch.bool}
        object.__setattr__(self, "_mask_lengths", lengths)
        if not (len(self.train) and len(self.val)):
            raise ValueError(f"A split needs training and validation nodes, but got {self}.")
        rows, counts = self.rows.unique(return_counts=True)
        if counts.max() > 1:
            raise ValueError(
                f"Row {int(rows[counts.argmax()])} is listed more than once in a split. Give each "
                "node to one of train, val and test, as row numbers or as masks of dtype bool."
            )

    @property
    def rows(self) -> Tensor:
        """The nodes of all three parts."""
        return torch.cat([self.train, self.val, self.test])

    def check(self, y: Tensor) -> None:
        """Raise unless each node of the split has a class in `y`."""
        if wrong := self._mask_lengths - {len(y)}:
            raise ValueError(
                f"A split has a mask of length {min(wrong)}, but there are {len(y)} nodes. "
                "Give a mask one entry for every node, labelled or not."
            )
        rows = self.rows
        outside = rows[(rows < 0) | (rows >= len(y))]
        if len(outside):
            raise ValueError(
                f"A split lists row {int(outside[0])}, but rows run from 0 to {len(y) - 1}."
            )
        unlabelled = rows[y.cpu()[rows] < 0]
        if len(unlabelled):
            raise ValueError(
                f"A split lists row {int(unlabelled[0])}, which has no label. "
                "Leave unlabelled nodes out of every part."
            )

    def __repr__(self) -> str:
        return f"Split({', '.join(f'{part}: {len(getattr(self, part))}' for part in PARTS)})"


def _rows(part: str, nodes: Tensor) -> Tensor:
    if nodes.ndim != 1 or (nodes.is_floating_point() and len(nodes)):
        raise ValueError(
            f"{part} must be a vector of row numbers or a boolean mask, "
            f"but got {nodes.dtype} of shape {tuple(nodes.shape)}."
        )
    return nodes.nonzero()[:, 0] if nodes.dtype == torch.bool else nodes.long().sort().values


def stratified_splits(
    y: Tensor, count: int = 10, *, train: float = 0.6, val: float = 0.2, seed: int = 0
) -> tuple[Split, ...]:
    """Draw random splits that divide every class in the same proportions.

    Each class gives a node to training first, then to validation, then to the test, so one that
    is too small to divide is still learned. Split i depends only on `y`, the shares, `seed` and i.

    Parameters
    ----------
    y : Tensor, shape (n_nodes,)
        Class numbers. Nodes marked -1 are left out.
    count : int
        How many splits to draw.
    train, val : float
        The shares of each class that train and validate. The rest is the test.
    seed : int

    Examples
    --------
    >>> stratified_splits(torch.arange(20) % 2, count=1)
    (Split(train: 12, val: 4, test: 4),)
    """
    check_count("count", count)
    if not (train > 0 and val > 0 and train + val < 1):
        raise ValueError(
            f"train and val must be positive and sum to less than 1, but got {train} and {val}."
        )
    labels = to_numpy(y)
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    if max(map(len, classes), default=0) < len(PARTS):
        raise ValueError("No class has the three labelled nodes that a split needs: label more.")

    def divide(rows: np.ndarray) -> list[np.ndarray]:
        n_train = max(1, min(round(train * len(rows)), len(rows) - 2))
        n_val = max(1, min(round(val * len(rows)), len(rows) - n_train - 1))
        return np.split(rows, [n_train, n_train + n_val])

    def draw(index: int) -> Split:
        rng = np.random.default_rng([seed, index])
        pieces = [divide(rng.permutation(rows)) for rows in classes]
        return Split(*map(np.concatenate, zip(*pieces, strict=True)))

    return tuple(map(draw, range(count)))


def kfold_splits(y: Tensor, count: int = 10, *, seed: int = 0) -> tuple[Split, ...]:
    """Divide every class evenly into folds, for cross-validation.

    Split i tests on fold i, validates on the next fold, and trains on the others. So each example
    is tested once, and no epoch is chosen on the examples that it is scored on.

    Parameters
    ----------
    y : Tensor, shape (n_examples,)
        Class numbers. Examples marked -1 are left out.
    count : int
        The number of folds, and of splits: at least 3.
    seed : int

    Examples
    --------
    >>> kfold_splits(torch.arange(20) % 2, count=5)[0]
    Split(train: 12, val: 4, test: 4)
    """
    check_count("The number of folds", count, least=3)
    labels = to_numpy(y)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    if len(rows) < count:
        raise ValueError(f"{len(rows)} labelled examples cannot fill {count} folds: use fewer.")
    rows, folds = rows[labels[rows].argsort(kind="stable")], np.arange(len(rows)) % count
    turns = ((folds - fold) % count for fold in range(count))
    return tuple(Split(rows[turn > 1], rows[turn == 1], rows[turn == 0]) for turn in turns)
