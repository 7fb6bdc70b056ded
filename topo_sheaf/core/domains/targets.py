"""What is to be predicted on the nodes: classes, amounts, or rows of several numbers."""

from collections.abc import Hashable, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf.core.node_data import UNLABELLED, as_classes, plain, to_numpy

_NUMBERS = (Real, Decimal)


def as_targets(y: Any, n_nodes: int) -> tuple[Tensor, list[Hashable] | None]:
    """Return a target for each node, and the names of the classes if the targets are classes.

    Floats are amounts, unless they are plainly class numbers. They stay as they are, in their own
    precision, and so do rows of several numbers, such as multi-hot rows; a missing one becomes NaN.
    Anything else is a class label, and is numbered by `as_classes`.

    >>> as_targets([2.5, None, 4], 3)
    (tensor([2.5000,    nan, 4.0000], dtype=torch.float64), None)
    >>> as_targets([1.0, None, 0.0], 3)
    (tensor([ 1, -1,  0]), [0.0, 1.0])
    """
    if hasattr(y, "iloc") and y.ndim == 2:
        y = y.to_numpy()
    elif hasattr(y, "toarray"):
        y = y.toarray()
    values = _as_numbers(y)
    if values is None or not is_numeric_target(values):
        return as_classes(y, n_nodes)
    if len(values) != n_nodes:
        raise ValueError(
            f"y must hold one target for each of the {n_nodes} nodes, but has shape {values.shape}."
        )
    if isinstance(y, Tensor):
        return y, None
    return torch.tensor(np.ascontiguousarray(values)), None


def is_numeric_target(values: NDArray[Any]) -> bool:
    """Tell whether an array of numbers holds amounts or rows of several numbers, and no classes.

    Floats are class numbers if they are 0 and 1, or -1 and +1, or if they count from 0 without a
    gap and some repeat. With NaN among them they may count from 1, because that is what pandas
    and NumPy make of a column of integers that has holes.
    """
    if values.size > len(values):
        return True
    if values.dtype.kind != "f":
        return False
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if np.isin(distinct, (UNLABELLED, 0, 1)).all():
        return False
    counted = distinct[distinct != UNLABELLED]
    first = int(counted[0] == 1 and known.size < values.size)
    is_count = np.array_equal(counted, np.arange(first, first + len(counted)))
    return not (is_count and len(distinct) < values.size)


def _as_numbers(y: Any) -> NDArray[Any] | None:
    """Return targets as an array with NaN for missing ones, or None unless they are numbers.

    A list of integers gives None too, since its missing labels would turn it into floats.
    """
    if isinstance(y, Tensor):
        return to_numpy(y) if y.ndim else None
    if isinstance(y, np.ndarray) and y.dtype != object:
        return y if y.dtype.kind in "biuf" and y.ndim else None
    if all(issubclass(kind, str | Integral | None) for kind in set(map(type, y))):
        return None
    rows = [_as_row(target) for target in y]
    given = [row for row in rows if row != [None]]
    cells = [cell for row in given for cell in row if cell is not None]
    kinds, widths = set(map(type, cells)), set(map(len, given))
    if len(widths) != 1 or 0 in widths or not all(issubclass(k, _NUMBERS) for k in kinds):
        _refuse_label_lists(y)
        return None
    (width,) = widths
    if all(issubclass(kind, Integral) for kind in kinds):
        # Tuples of integers can name classes, so they are rows only if they are multi-hot.
        are_names = any(isinstance(target, tuple) for target in y) and not set(cells) <= {0, 1}
        if width == 1 or are_names:
            return None
    if len(cells) == width * len(rows) and Decimal not in kinds:
        table = np.array(rows)
    else:
        table = np.array([row * width if row == [None] else row for row in rows], np.float64)
    return table[:, 0] if width == 1 else table


def _as_row(target: Any) -> list[Any]:
    """Return one node's target as a list of Python's own values, with None for missing ones."""
    target = plain(target)
    cells = map(plain, target) if isinstance(target, list | tuple) else [target]
    # NaN differs from itself, and pandas' NA does not say.
    return [cell if (cell == cell) is True else None for cell in cells]


def _refuse_label_lists(y: Any) -> None:
    """Raise if a node has a list of labels. A tuple, being hashable, may be the name of a class."""
    for target in map(plain, y):
        if isinstance(target, list | Set) and not isinstance(target, Hashable) and len(target) != 1:
            raise ValueError(
                f"y gives a node the labels {target!r}, but expected one label, or a row of as "
                "many numbers as every other node has. For several labels on a node, pass "
                "multi-hot rows, as sklearn's MultiLabelBinarizer makes them."
            )
