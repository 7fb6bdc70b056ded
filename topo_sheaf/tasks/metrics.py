"""Metrics. Those of classes are in percent, from (n, n_classes) logits and n class numbers."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Metric:
    """A score of outputs against targets: its `name` in JSON, and its `title` in reports."""

    name: str
    title: str
    score: Callable[[Tensor, Tensor], float]
    higher_is_better: bool = True

    def merit(self, score: float) -> float:
        """Return a number that is larger for a better score."""
        return score if self.higher_is_better else -score


def accuracy(logits: Tensor, y: Tensor) -> float:
    """The share of nodes whose largest logit is their class's."""
    return 100 * int((logits.argmax(1) == y).sum()) / len(y)


def balanced_accuracy(logits: Tensor, y: Tensor) -> float:
    """The mean recall of the classes that occur in `y`."""
    sizes = y.bincount()
    hits = y[logits.argmax(1) == y].bincount(minlength=len(sizes))
    return 100 * float((hits.cpu().double() / sizes.cpu()).nanmean())


def roc_auc(logits: Tensor, y: Tensor) -> float:
    """The chance that a node of class 1 is ranked above a node of class 0."""
    from sklearn.metrics import roc_auc_score

    # The margin ranks as the probability does, and keeps confident nodes apart.
    margin = (logits[:, 1] - logits[:, 0]).cpu().double()
    return 100 * float(roc_auc_score(y.cpu().numpy(), margin.numpy()))


ACCURACY = Metric("accuracy", "accuracy", accuracy)
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy)
ROC_AUC = Metric("roc_auc", "ROC AUC", roc_auc)
