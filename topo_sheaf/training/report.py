"""The results of a run."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, pstdev
from typing import Any

from torch import Tensor, nn

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.tasks.metrics import Metric
from topo_sheaf.tasks.targets.base import Details
from topo_sheaf.training.config import Config
from topo_sheaf.training.fitting import History
from topo_sheaf.training.models import active_settings


@dataclass(frozen=True)
class SplitResult:
    """A model trained on one split, and its test score.

    `tally` has the sums behind the report's per-class figures. A loaded run has none.
    `target_state` is what decodes the model's outputs, such as the scale of each amount.
    """

    split: int
    test: float
    seconds: float
    history: History
    model: nn.Module = field(repr=False)
    tally: Tensor | None = field(default=None, repr=False, compare=False)
    target_state: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def val(self) -> float:
        """The validation score of the kept weights."""
        return self.history.best.val_score

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, ready for JSON."""
        return {
            "split": self.split,
            "val": self.val,
            "test": self.test,
            "best_epoch": self.history.best.number,
            "epochs": len(self.history.epochs),
            "seconds": self.seconds,
        }


@dataclass(frozen=True, repr=False)
class Report:
    """The results of one config on a data set's splits.

    Attributes
    ----------
    dataset : Dataset
        The data as the models saw it, so normalised if the config says so.
    config : Config
    splits : tuple of SplitResult
    seconds : float
        Wall time of the whole run, with loading and the control.
    control : Report or None
        The same run with identity maps, if the config asks for it.
    """

    dataset: Dataset
    config: Config
    splits: tuple[SplitResult, ...]
    seconds: float
    control: "Report | None" = None

    @property
    def val_mean(self) -> float:
        """The mean validation score: the figure to choose settings by."""
        return fmean(result.val for result in self.splits)

    @property
    def test_mean(self) -> float:
        """The mean test score."""
        return fmean(result.test for result in self.splits)

    @property
    def test_std(self) -> float:
        """The population standard deviation of the test scores, as the literature reports it."""
        return pstdev(result.test for result in self.splits)

    @property
    def metric(self) -> Metric:
        """What the scores measure."""
        return self.dataset.task.target.metric

    @cached_property
    def baseline(self) -> float:
        """The mean test score of the constant predictor, such as the largest training class."""
        return self.dataset.task.baseline(len(self.splits), "test")

    @cached_property
    def heuristics(self) -> dict[str, float]:
        """The mean test score of each simple predictor that the task has, by its name."""
        return self.dataset.task.heuristics(len(self.splits), "test")

    @property
    def beats_baseline(self) -> bool:
        """Whether the model leads the constant predictor by more than the spread of its scores."""
        return beats(self.metric, self.test_mean, self.baseline, self.test_std)

    @property
    def details(self) -> Details:
        """Under "per_class" or "per_target", figures over the test parts of all the splits."""
        tallies = [result.tally for result in self.splits if result.tally is not None]
        return self.dataset.task.target.details(sum(tallies[1:], tallies[0])) if tallies else {}

    @property
    def title(self) -> str:
        """The model's name, with its kind of maps if it has any."""
        has_maps = "maps" in active_settings(self.config)
        return f"{self.config.model}, {self.config.maps} maps" if has_maps else self.config.model

    def to_dict(self) -> dict[str, Any]:
        """Return the figures and the settings that applied, ready for JSON."""
        return {
            "dataset": self.dataset.name,
            "model": self.config.model,
            "task": self.dataset.task.target.kind,
            "examples": self.dataset.task.examples.kind,
            "metric": self.metric.name,
            "test_mean": self.test_mean,
            "test_std": self.test_std,
            "val_mean": self.val_mean,
            "baseline": self.baseline,
            "beats_baseline": self.beats_baseline,
            "heuristics": self.heuristics,
            **self.details,
            "read": self.dataset.read and self.dataset.read.to_dict(),
            "seconds": self.seconds,
            "splits": [result.to_dict() for result in self.splits],
            "config": self.config.to_dict(),
            "control": self.control and self.control.to_dict(),
        }

    def __repr__(self) -> str:
        return (
            f"Report({self.dataset.name}, {self.title}: test {self.metric.name} "
            f"{self.metric.text(self.test_mean)} ± {self.metric.text(self.test_std)}, "
            f"{comparison(self.metric, self.baseline, self.beats_baseline, self.details)}, "
            f"splits: {len(self.splits)})"
        )


def beats(metric: Metric, score: float, baseline: float, spread: float = 0.0) -> bool:
    """Whether `score` is better than `baseline` by more than `spread`, and than rounding."""
    return metric.merit(score) - metric.merit(baseline) > spread + 1e-9 * abs(baseline)


def comparison(metric: Metric, baseline: float, is_beaten: bool, details: Details) -> str:
    """Sum up the constant predictor's score and the recall of the worst classes, for a repr."""
    text = (
        f"{'' if is_beaten else 'no better than the '}constant predictor: {metric.text(baseline)}"
    )
    rows = [row for row in details.get("per_class", ()) if row["recall"] is not None]
    lowest = sorted(rows, key=lambda row: row["recall"])[:3]
    recalls = ", ".join(f"{row['class']!r} {row['recall']:.1f}" for row in lowest)
    return text + (f", {'lowest ' * (len(rows) > 3)}recall: {recalls}" if rows else "")
