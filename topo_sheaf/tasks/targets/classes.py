"""Classification: each example has one class, or -1 if it has no label."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from topo_sheaf.tasks.metrics import ACCURACY, BALANCED_ACCURACY, ROC_AUC
from topo_sheaf.tasks.splits import PARTS, Split
from topo_sheaf.tasks.targets.base import ClassWeight, Details, Loss, MetricLike, Target
from topo_sheaf.tasks.targets.class_weights import IMBALANCE, Weights, per_class, read_weights
from topo_sheaf.tasks.targets.predictions import Predictions

log = logging.getLogger("topo_sheaf")


@dataclass(frozen=True, eq=False)
class Classes(Target):
    """Named classes. With "balanced" `weights`, each has the same share of the cross-entropy."""

    kind, metrics = "classify", (ACCURACY, BALANCED_ACCURACY, ROC_AUC)

    weights: Weights = "equal"

    @classmethod
    def of(
        cls, y: Tensor, names: list[Any], split: Split, metric: MetricLike, weights: ClassWeight
    ) -> Self:
        y = y.cpu()
        sizes = y[torch.cat([split.train, split.val])].bincount()
        validated = y[split.val].bincount(minlength=len(sizes)) > 0
        compared = sizes[validated | (sizes >= len(PARTS))]  # A stray label decides nothing.
        imbalanced = bool(compared.max() > IMBALANCE * compared.min())
        chosen = cls.metric_for(metric or (BALANCED_ACCURACY if imbalanced else ACCURACY))
        balanced = chosen == BALANCED_ACCURACY or (imbalanced and chosen != ACCURACY)
        absent = [names[k] for k in (~validated & (sizes >= len(PARTS))).nonzero()[:, 0].tolist()]
        if absent and chosen == BALANCED_ACCURACY:
            _report_absent(absent, int(validated.sum()))
        return cls(names, chosen, read_weights(weights, names, "balanced" if balanced else "equal"))

    def __str__(self) -> str:
        return f"{self.n_outputs:,} classes"

    @staticmethod
    def strata(y: Tensor) -> Tensor:
        return y

    def check(self, y: Tensor, split: Split) -> None:
        super().check(y, split)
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

    def default_loss(self, y: Tensor) -> Loss:
        if self.weights == "equal":
            return cross_entropy
        sizes = y.bincount(minlength=self.n_outputs).double()
        given = (
            1 / sizes.clamp(min=1) if self.weights == "balanced" else sizes.new_tensor(self.weights)
        )
        weights = given * len(y) / (given @ sizes).clamp(min=1e-300)

        # Torch's own mean divides by a batch's total weight, so its parts would not add up.
        def weighted(logits: Tensor, y: Tensor) -> Tensor:
            return cross_entropy(logits, y, weights.to(logits), reduction="sum") / len(y)

        return weighted

    @property
    def loss_settings(self) -> list[Any]:
        return super().loss_settings + ([] if self.weights == "equal" else [self.weights])

    def constant(self, y: Tensor) -> Tensor:
        return (y.bincount(minlength=self.n_outputs) / len(y)).clamp(min=1e-12).log()

    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        predicted = outputs.argmax(1)
        groups = (y, predicted, y[predicted == y])
        return torch.stack([each.bincount(minlength=self.n_outputs) for each in groups], 1).cpu()

    def details(self, tally: Tensor) -> Details:
        return per_class(self.output_names, tally)

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def predictions(self, ids: Any, values: Tensor, id_name: Any, held_out: Tensor | None) -> Any:
        return Predictions(ids, self.output_names, values, id_name, held_out)


def _report_absent(absent: list[Any], n_validated: int) -> None:
    """Say which classes validation cannot score, and refuse if it could only reward a constant."""
    problem = f"No validation example has the class {' or '.join(map(repr, absent[:5]))}"
    if n_validated < 2:
        raise ValueError(
            f"{problem}, so the epoch that never predicts it would be kept as the best. Move some "
            "from training to validation, leave the splits to be drawn, or give the metric "
            "'accuracy' if that class does not matter."
        )
    log.warning(f"{problem}, so the choice of the epoch ignores it.")
