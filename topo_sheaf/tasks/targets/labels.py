"""Multi-label classification: each label of an example is 1, 0, or NaN if it is not known."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from topo_sheaf.tasks.metrics import MEAN_ROC_AUC, MICRO_F1
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.targets.base import ClassWeight, Details, Loss, MetricLike, Target
from topo_sheaf.tasks.targets.class_weights import IMBALANCE, Weights, per_class, read_weights
from topo_sheaf.tasks.targets.predictions import LabelPredictions


@dataclass(frozen=True, eq=False)
class Labels(Target):
    """Named labels, each with one logit.

    With "balanced" `weights`, the ones and the zeros of a label have the same share of the
    cross-entropy. A list has the weight of a one, against that of a zero, for each label.
    """

    kind, metrics = "multilabel", (MEAN_ROC_AUC, MICRO_F1)

    weights: Weights = "equal"

    @classmethod
    def of(
        cls, y: Tensor, names: list[Any], split: Split, metric: MetricLike, weights: ClassWeight
    ) -> Self:
        counts = _counts(y.cpu()[torch.cat([split.train, split.val])])
        imbalanced = (counts.amax(0) > IMBALANCE * counts.amin(0))[counts.all(0)].any()
        chosen = cls.metric_for(metric)
        default = "balanced" if imbalanced and chosen != MICRO_F1 else "equal"
        return cls(names, chosen, read_weights(weights, names, default))

    def __str__(self) -> str:
        return f"{self.n_outputs:,} label{'s' * (self.n_outputs > 1)}"

    def check(self, y: Tensor, split: Split) -> None:
        super().check(y, split)
        parts = (y[rows] for rows in (split.val, split.test) if len(rows))
        if self.metric == MEAN_ROC_AUC and not all(_counts(part).all(0).any() for part in parts):
            raise ValueError(
                "ROC AUC needs a label that is 1 for some examples and 0 for others, in both the "
                "validation and the test part of each split. Label more examples, or use 'f1'."
            )

    def default_loss(self, y: Tensor) -> Loss:
        counts = _counts(y).double()
        given = 1 / counts.clamp(min=1) if self.weights == "balanced" else torch.ones_like(counts)
        if not isinstance(self.weights, str):
            given[1] = given.new_tensor(self.weights)
        totals = (given * counts).sum(0)
        weights = given * len(y) / (totals.count_nonzero() * totals.where(totals > 0, 1))

        def entropy(logits: Tensor, y: Tensor) -> Tensor:
            zero, one = weights.to(logits)
            each, known = (y == 0) * zero + (y == 1) * one, y.nan_to_num().to(logits)
            return binary_cross_entropy_with_logits(logits, known, each, reduction="sum") / len(y)

        return entropy

    @property
    def loss_settings(self) -> list[Any]:
        return [*super().loss_settings, self.weights]

    def constant(self, y: Tensor) -> Tensor:
        return y.nanmean(0).nan_to_num().logit(1e-6)

    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        true, predicted = y == 1, (outputs > 0) & ~y.isnan()
        return torch.stack([true.sum(0), predicted.sum(0), (true & predicted).sum(0)], 1).cpu()

    def details(self, tally: Tensor) -> Details:
        return per_class(self.output_names, tally)

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def predictions(self, ids: Any, values: Tensor, id_name: Any, held_out: Tensor | None) -> Any:
        return LabelPredictions(ids, self.output_names, values, id_name, held_out)


def _counts(y: Tensor) -> Tensor:
    """Count the zeros and the ones of each label, in two rows."""
    return torch.stack([(y == 0).sum(0), (y == 1).sum(0)])
