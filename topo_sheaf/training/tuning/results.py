"""The results of a search."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.tasks.metrics import significant
from topo_sheaf.tasks.targets.base import Details
from topo_sheaf.training.config import Config
from topo_sheaf.training.report import beats, comparison


@dataclass(frozen=True)
class Trial:
    """A trial's number, outcome, mean validation score, and settings.

    The outcome is "complete", "pruned", "failed", or "unfinished" for one that is running or was
    stopped. Only a complete trial has a score, and only a failed one an error. `tally` has the
    sums behind the per-class figures.
    """

    number: int
    outcome: str
    val_mean: float | None
    settings: dict[str, Any]
    error: str | None = None
    tally: list[Any] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        result = (
            self.outcome if self.val_mean is None else f"validation {significant(self.val_mean)}"
        )
        return f"trial {self.number}: {result}" + (f" ({self.error})" if self.error else "")


@dataclass(frozen=True, repr=False)
class Tuning:
    """The trials of a study, from every worker.

    Attributes
    ----------
    study : str
    data : Dataset
    base : dict
        The settings that each trial's own are laid over.
    n_splits : int
        How many splits a trial trains on.
    trials : tuple of Trial
    """

    study: str
    data: Dataset
    base: dict[str, Any]
    n_splits: int
    trials: tuple[Trial, ...] = ()

    @property
    def dataset(self) -> str:
        """The name of the data set."""
        return self.data.name

    @property
    def metric(self) -> str:
        """The name of the score."""
        return self.data.task.target.metric.name

    @property
    def baseline(self) -> float:
        """The constant predictor's mean validation score."""
        return self.data.task.baseline(self.n_splits, "val")

    @property
    def beats_baseline(self) -> bool:
        """Whether the best trial scored better than the constant predictor."""
        return beats(self.data.task.target.metric, self.best.val_mean or 0, self.baseline)

    @property
    def details(self) -> Details:
        """Under "per_class", each class's validation figures in the best trial."""
        tally = self.best.tally
        return (
            {}
            if tally is None
            else self.data.task.target.details(torch.tensor(tally, dtype=torch.float64))
        )

    @property
    def ranking(self) -> list[Trial]:
        """The complete trials, best first. Of equals, the earlier comes first."""
        complete = [trial for trial in self.trials if trial.outcome == "complete"]
        merit = self.data.task.target.metric.merit
        return sorted(complete, key=lambda trial: -merit(trial.val_mean or 0))

    @property
    def best(self) -> Trial:
        """The trial with the best mean validation score."""
        return self.ranking[0]

    @property
    def config(self) -> Config:
        """The best trial's settings, for `train`."""
        return Config(**self.base | self.best.settings)

    @property
    def counts(self) -> Counter[str]:
        """How many trials have each outcome."""
        return Counter(trial.outcome for trial in self.trials)

    def to_dict(self) -> dict[str, Any]:
        """Return the best trial and the list of all, ready for JSON and for `read_config`."""
        return {
            "study": self.study,
            "dataset": self.dataset,
            "model": self.base["model"],
            "metric": self.metric,
            "val_mean": self.best.val_mean,
            "baseline": self.baseline,
            "beats_baseline": self.beats_baseline,
            **self.details,
            "read": self.data.read and self.data.read.to_dict(),
            "n_splits": self.n_splits,
            "best_trial": self.best.number,
            "config": self.base | self.best.settings,
            "trials": [
                {k: v for k, v in vars(trial).items() if k != "tally"} for trial in self.trials
            ],
        }

    def __repr__(self) -> str:
        best = "no result"
        if self.ranking:
            metric = self.data.task.target.metric
            beside = comparison(metric, self.baseline, self.beats_baseline, self.details)
            best = f"best validation {metric.text(self.best.val_mean or 0)}, {beside}"
        return f"Tuning({self.study}: {len(self.trials)} trials, {best})"
