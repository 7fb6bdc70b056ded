"""Classification: each example has one class, or -1 if it has no label."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from topo_sheaf._checks import check_option
from topo_sheaf.core.node_data import plain
from topo_sheaf.tasks.metrics import ACCURACY, BALANCED_ACCURACY, ROC_AUC, Metric
from topo_sheaf.tasks.predictions import Predictions
from topo_sheaf.tasks.splits import Split, stratified_splits
from topo_sheaf.tasks.task import Details, Examples, Loss, Target, Task

METRICS = {metric.name: metric for metric in (ACCURACY, BALANCED_ACCURACY, ROC_AUC)}
#: Labels are imbalanced if one class is more than this many times the size of another.
IMBALANCE = 2


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """Named classes. With `balanced`, every class weighs the same in the cross-entropy."""

    output_names: list[Any]
    metric: Metric
    balanced: bool = False

    @property
    def loss_settings(self) -> list[Any]:
        return ["balanced"] if self.balanced else []

    def __str__(self) -> str:
        return f"{self.n_outputs:,} classes"

    def check(self, y: Tensor, split: Split) -> None:
        split.check(y)
        if self.metric != ROC_AUC:
            return
        if self.n_outputs != 2:
            raise ValueError(
                f"ROC AUC needs two classes, but there are {self.n_outputs}: "
                "use 'accuracy' or 'balanced_accuracy'."
            )
        if any(len(y[rows].unique()) == 1 for rows in (split.val, split.test)):
            raise ValueError(
                "ROC AUC needs both classes among the validation and the test nodes of each "
                "split. Use stratified_splits, or 'accuracy'."
            )

    def loss(self, y: Tensor) -> Loss:
        if not self.balanced:
            return cross_entropy
        sizes = y.bincount(minlength=self.n_outputs).double()
        weights = len(y) / (sizes.count_nonzero() * sizes.clamp(min=1))

        # Torch's own mean divides by a batch's total weight, so its parts would not add up.
        def balanced(logits: Tensor, y: Tensor) -> Tensor:
            return cross_entropy(logits, y, weights.to(logits), reduction="sum") / len(y)

        return balanced

    def constant(self, y: Tensor) -> Tensor:
        return y.bincount(minlength=self.n_outputs).float()

    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Count for each class its examples, its predictions, and the right ones among them."""
        predicted = outputs.argmax(1)
        groups = (y, predicted, y[predicted == y])
        return torch.stack([each.bincount(minlength=self.n_outputs) for each in groups], 1).cpu()

    def details(self, tally: Tensor) -> Details:
        rows = [
            {
                "class": name,
                "support": size,
                "recall": _percent(right, size),
                "precision": _percent(right, predicted),
                "f1": _percent(2 * right, size + predicted),
            }
            for name, (size, predicted, right) in zip(
                self.output_names, tally.tolist(), strict=True
            )
        ]
        return {"per_class": rows}

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def predictions(
        self, ids: Sequence[Hashable], values: Tensor, id_name: str, held_out: Tensor | None
    ) -> Predictions:
        return Predictions(ids, self.output_names, values, id_name, held_out)


def classification(
    examples: Examples,
    y: Tensor,
    splits: Sequence[Split],
    metric: str | None = None,
    balance_classes: bool | None = None,
) -> Task:
    """Make the task of predicting the class numbers `y`. `Dataset` describes the defaults."""
    check_option("metric", metric, (*METRICS, None))
    if y.is_floating_point() or y.ndim != 1:
        raise ValueError(
            f"y must hold one class number a node, but is {y.dtype} of shape {tuple(y.shape)}. "
            "Amounts and multi-hot rows cannot be trained on. If these are classes, pass "
            "cx.replace(y=) whole numbers or a list of names."
        )
    given = examples.complex.class_names or []
    names = [*map(plain, given), *range(len(given), int(y.max()) + 1)]
    names = [name if isinstance(name, str | int | float) else str(name) for name in names]
    checked = Task(examples, y, Classes(names, ACCURACY), tuple(splits) or stratified_splits(y))

    imbalanced = _is_imbalanced(y.cpu(), checked.splits[0])
    chosen = METRICS[metric or ("balanced_accuracy" if imbalanced else "accuracy")]
    if balance_classes is None:
        balance_classes = chosen == BALANCED_ACCURACY or (chosen == ROC_AUC and imbalanced)
    return Task(examples, y, Classes(names, chosen, balance_classes), checked.splits)


def _is_imbalanced(y: Tensor, split: Split) -> bool:
    """Compare the classes that validation can score, without reading a test label."""
    sizes = y[torch.cat([split.train, split.val])].bincount()[y[split.val].unique()]
    return bool(sizes.max() > IMBALANCE * sizes.min())


def _percent(count: int, total: int) -> float | None:
    return 100 * count / total if total else None
