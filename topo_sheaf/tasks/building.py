"""From a user's labels to a task."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.domains.targets import as_targets
from topo_sheaf.core.node_data import as_classes, plain
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.splits import Split, stratified_splits
from topo_sheaf.tasks.targets.base import ClassWeight, Loss, MetricLike, Target
from topo_sheaf.tasks.task import TARGETS, Task


def make_task(
    examples: Examples,
    labels: Any,
    splits: Sequence[Split] | Callable[[Tensor], Sequence[Split]] = stratified_splits,
    *,
    target: str | None = None,
    names: Sequence[Any] | None = None,
    metric: MetricLike = None,
    loss: Loss | None = None,
    class_weight: ClassWeight = None,
) -> Task:
    """Check labels and splits, and join them to examples. `Dataset` describes the options.

    `splits` may be a function that draws them from `Target.strata`.
    """
    check_option("target", target, (*TARGETS, None))
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of outputs and targets, but got {loss!r}.")
    if loss is not None and class_weight is not None:
        raise ValueError("class_weight is for the default loss: weigh the classes in your own.")
    target, y, names = _read(labels, names, examples, target)
    kind: type[Target] = resolve_name(TARGETS[target])
    strata = kind.strata(y)
    splits = tuple(splits(strata) if callable(splits) else splits)
    for split in splits:
        if not isinstance(split, Split):
            raise TypeError(
                f"splits holds a {type(split).__name__}: make each a Split(train, val, test)."
            )
    splits[0].check(strata)
    signed: dict[str, Any] = {"centred": False} if examples.signed and target == "regress" else {}
    made = replace(kind.of(y, names, splits[0], metric, class_weight), own_loss=loss, **signed)
    for split in splits:
        made.check(y, split)
    return Task(examples, y, made, splits)


def _read(
    labels: Any, names: Sequence[Any] | None, examples: Examples, target: str | None
) -> tuple[str, Tensor, list[Any]]:
    """Return the kind of target, the targets in the form that it takes, and the outputs' names."""
    count = len(examples)
    if not hasattr(labels, "__len__") or len(labels) != count or getattr(labels, "ndim", 1) > 2:
        shape = tuple(getattr(labels, "shape", ())) or type(labels).__name__
        raise ValueError(
            f"The labels must have a value or a row for each of the {count:,} {examples.kind}s, "
            f"but got {len(labels) if isinstance(labels, list) else shape}."
        )
    if target == "regress" and not isinstance(labels, Tensor):
        with suppress(TypeError, ValueError):  # Whole numbers, -1 too, are amounts here.
            labels = torch.from_numpy(np.array(labels, dtype=np.float64))
    y, found = (labels.detach(), None) if isinstance(labels, Tensor) else as_targets(labels, count)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    is_numbered = y.ndim == 1 and not y.is_floating_point()
    if is_numbered and target not in ("regress", "multilabel"):
        y, given = y.long(), list(found or names or ())
        return target or "classify", y, _plain([*given, *range(len(given), int(y.max()) + 1)])

    if is_numbered and (found or len(names or ()) > 1):
        y = y if y.min() < -1 else _values_of_classes(y, found or names or (), target)
        names = names if found else None
    y = y.reshape(count, -1)
    if not y.is_floating_point():  # Rows of -1, 0 and 1 are labels, of which -1 is not known.
        y = y.double()
        y = y.where(y >= 0, torch.nan) if target != "regress" and y.abs().max() <= 1 else y
    if y.isinf().any():
        row = int(y.isinf().any(1).nonzero()[0])
        raise ValueError(f"The target of row {row} is infinite: give NaN for a missing value.")
    others = y[(y != 0) & (y != 1) & ~y.isnan()]
    if target is None:
        target = "regress" if len(others) else "multilabel" if y.shape[1] > 1 else "classify"
    if target == "multilabel" and len(others):
        raise ValueError(f"A multi-label target is 0, 1 or missing, but one is {others[0]:g}.")
    if target == "classify":
        if y.shape[1] > 1 or y.nan_to_num().frac().any():
            raise ValueError(
                "To classify, each example needs one name or whole number, but the labels are "
                f"{'rows' if y.shape[1] > 1 else 'fractions'}: choose another kind of target."
            )
        numbers, found = as_classes([None if v != v else int(v) for v in y[:, 0].tolist()], count)
        return target, numbers.to(y.device), _plain(found)
    names = list(names or (["y"] if y.shape[1] == 1 else range(y.shape[1])))
    if len(set(map(str, names))) != y.shape[1]:
        raise ValueError(f"The {y.shape[1]} targets need as many distinct names, but got {names}.")
    return target, y, _plain(names)


def _values_of_classes(y: Tensor, classes: Sequence[Any], target: str | None) -> Tensor:
    """Undo the numbering of whole numbers as classes."""
    if text := [name for name in classes if not isinstance(name, Real)]:
        raise ValueError(f"To {target}, the labels must be numbers, but one is {text[0]!r}.")
    return torch.tensor([*classes, torch.nan], dtype=torch.float64, device=y.device)[y]


def _plain(names: Sequence[Any]) -> list[Any]:
    """Return names that JSON can hold."""
    return [
        name if isinstance(name, str | int | float) else str(name) for name in map(plain, names)
    ]
