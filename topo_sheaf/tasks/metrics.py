"""Metrics, which compare outputs with targets. All but errors are in percent."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Metric:
    """A score of outputs against targets: its `name` in JSON, and its `title` in reports.

    `score` gets logits, or amounts in their own units, and the targets of the same examples.
    """

    name: str
    title: str
    score: Callable[[Tensor, Tensor], float]
    higher_is_better: bool = True
    percent: bool = True

    def text(self, score: float) -> str:
        """Write a percentage to two decimals, and any other score to four digits."""
        return f"{score:.2f}" if self.percent else significant(score)

    def merit(self, score: float) -> float:
        """Return a number that is larger for a better score."""
        return score if self.higher_is_better else -score


def significant(value: float) -> str:
    """Write a number to four digits, and in full from 1,000 on."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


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


def mean_roc_auc(logits: Tensor, y: Tensor) -> float:
    """The mean ROC AUC of the labels that are 1 for some examples and 0 for others."""
    from scipy.stats import rankdata

    # A missing label ranks above all the others, whose ranks it then leaves as they are.
    ranks = rankdata(logits.cpu().double().masked_fill(y.cpu().isnan(), math.inf).numpy(), axis=0)
    ones, zeros = ((y == value).cpu().numpy() for value in (1, 0))
    pairs = ones.sum(0) * zeros.sum(0)
    ordered = (ranks * ones).sum(0) - ones.sum(0) * (ones.sum(0) + 1) / 2
    return 100 * float((ordered[pairs > 0] / pairs[pairs > 0]).mean())


def micro_f1(logits: Tensor, y: Tensor) -> float:
    """The F1 score over all the known labels of all examples."""
    true, predicted = y == 1, (logits > 0) & ~y.isnan()
    return 200 * int((true & predicted).sum()) / max(1, int(true.sum() + predicted.sum()))


def mae(amounts: Tensor, y: Tensor) -> float:
    """The mean absolute error of each amount, averaged over the amounts."""
    return float((amounts - y).abs().nanmean(0).nanmean())


def rmse(amounts: Tensor, y: Tensor) -> float:
    """The root mean squared error of each amount, averaged over the amounts."""
    return float((amounts - y).square().nanmean(0).sqrt().nanmean())


def pearson(amounts: Tensor, y: Tensor) -> float:
    """Pearson's correlation of each amount with its prediction, averaged. A constant has none."""
    amounts = amounts.where(~y.isnan(), math.nan)
    varies = (amounts - amounts.nanmedian(0).values).abs().nansum(0) > 0
    one, other = (values - values.nanmean(0) for values in (amounts, y))
    sizes = (one.square().nansum(0) * other.square().nansum(0)).sqrt()
    return 100 * float(((one * other).nansum(0) / sizes).where(varies & (sizes > 0), 0).mean())


def r2(amounts: Tensor, y: Tensor) -> float:
    """The share of each amount's variance that is explained, averaged over those that vary."""
    errors, spread = ((y - other).square().nansum(0) for other in (amounts, y.nanmean(0)))
    return 100 * float((1 - errors / spread)[spread > 0].mean().nan_to_num())


MEAN_ROC_AUC = Metric("roc_auc", "mean ROC AUC", mean_roc_auc)
MICRO_F1 = Metric("f1", "micro F1", micro_f1)
MAE = Metric("mae", "mean absolute error", mae, higher_is_better=False, percent=False)
RMSE = Metric("rmse", "root mean squared error", rmse, higher_is_better=False, percent=False)
PEARSON = Metric("pearson", "Pearson's r", pearson)
R2 = Metric("r2", "R²", r2)
ACCURACY = Metric("accuracy", "accuracy", accuracy)
BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy)
ROC_AUC = Metric("roc_auc", "ROC AUC", roc_auc)
