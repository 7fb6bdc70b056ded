"""The weights of classes in a loss, and the figures of each class in a report."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.node_data import plain
from topo_sheaf.tasks.targets.base import ClassWeight, Details

#: Labels are imbalanced if one class is more than this many times the size of another.
IMBALANCE = 2

Weights = str | list[float]


def read_weights(weights: ClassWeight, names: list[Any], default: str) -> Weights:
    """Return "balanced", "equal", or a weight for each name. One left out of a mapping gets 1."""
    if weights is None or isinstance(weights, str):
        check_option("class_weight", weights or default, ("balanced", "equal"))
        return weights or default
    if isinstance(weights, Mapping):
        for name in weights:
            check_option("class in class_weight", name, names)
        weights = [weights.get(name, 1.0) for name in names]
    values = [float(value) for value in plain(weights)]
    if len(values) != len(names) or not any(values) or not all(0 <= v < math.inf for v in values):
        raise ValueError(
            f"class_weight must give each of the {len(names)} classes a finite weight of at "
            f"least 0, and one a positive weight, but got {values}."
        )
    return values


def per_class(names: list[Any], tally: Tensor) -> Details:
    """Describe classes by their counts of examples, of predictions and of right predictions."""
    rows = [
        {
            "class": name,
            "support": size,
            "recall": _percent(right, size),
            "precision": _percent(right, predicted),
            "f1": _percent(2 * right, size + predicted),
        }
        for name, (size, predicted, right) in zip(names, tally.long().tolist(), strict=True)
    ]
    return {"per_class": rows}


def _percent(count: int, total: int) -> float | None:
    return 100 * count / total if total else None
