"""The interface of the values that are predicted: classes, amounts and sets of labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.tasks.metrics import Metric
from topo_sheaf.tasks.splits import Split

#: From some examples' outputs and targets to their mean loss.
Loss = Callable[[Tensor, Tensor], Tensor]
#: A metric's name, a `Metric`, or a function of outputs and targets.
MetricLike = str | Metric | Callable[[Tensor, Tensor], Any] | None
#: "balanced", "equal", or a weight for each class, in order or by name.
ClassWeight = str | Sequence[float] | Mapping[Any, float] | Tensor | None
#: Named tables, each a list of rows, ready for JSON.
Details = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """A kind of value to predict, with its loss, its metric and its decoding.

    ``str(target)`` describes it in the heading of a report, as in "3 classes".

    Attributes
    ----------
    output_names : list
        The name of each number that a model returns for an example.
    metric : Metric
    own_loss : callable or None
        The user's loss, in place of the default one.
    state : dict
        What `fitted` learned from a split's training targets, as JSON. A saved split keeps it.
    """

    #: The key of the class in `TARGETS`.
    kind: ClassVar[str]
    #: The metrics that have a name. The first gives a user's function its direction.
    metrics: ClassVar[Sequence[Metric]]

    output_names: list[Any]
    metric: Metric
    own_loss: Loss | None = field(default=None, kw_only=True)
    state: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @classmethod
    @abstractmethod
    def of(
        cls, y: Tensor, names: list[Any], split: Split, metric: MetricLike, weights: ClassWeight
    ) -> Self:
        """Make the target for `y`. Defaults are chosen without reading the test part of `split`."""

    @classmethod
    def metric_for(cls, metric: MetricLike) -> Metric:
        """Look up a metric's name, or wrap a function. None gives the first of `metrics`."""
        if isinstance(metric, Metric):
            return metric
        if callable(metric):
            name = getattr(metric, "__name__", "custom").strip("<>")
            return replace(cls.metrics[0], name=name, title=name, score=metric, percent=False)
        named = {each.name: each for each in cls.metrics}
        check_option("metric", metric or cls.metrics[0].name, named)
        return named[metric or cls.metrics[0].name]

    @property
    def n_outputs(self) -> int:
        """How many numbers a model must return for each example."""
        return len(self.output_names)

    @staticmethod
    def strata(y: Tensor) -> Tensor:
        """Number the groups that splits divide evenly. An example without a target gets -1."""
        return torch.where(y.isnan().all(1), -1, 0)

    def check(self, y: Tensor, split: Split) -> None:
        """Raise unless a model can be trained and scored on this split of the targets `y`."""
        split.check(self.strata(y))

    def fitted(self, y: Tensor) -> Self:
        """Return the target with the `state` that the training targets `y` give it."""
        return self

    @abstractmethod
    def default_loss(self, y: Tensor) -> Loss:
        """Return a loss that is a mean over rows, so that the parts of a batch add up."""

    def loss(self, y: Tensor) -> Loss:
        """Return the loss for the part of a split that has the targets `y`, and for its batches."""
        return self.own_loss or self.default_loss(y)

    @property
    def loss_settings(self) -> list[Any]:
        """Whatever changes the loss from its plain form, as JSON, so that runs are told apart."""
        loss = self.own_loss
        return [] if loss is None else [getattr(loss, "__qualname__", type(loss).__name__)]

    def score(self, outputs: Tensor, y: Tensor) -> float:
        """Return the metric of a model's outputs."""
        return float(self.metric.score(outputs, y))

    @abstractmethod
    def constant(self, y: Tensor) -> Tensor:
        """Return the one row of outputs that best fits all the training targets `y`."""

    @abstractmethod
    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Return the sums that `details` needs. The tallies of several splits add up."""

    @abstractmethod
    def details(self, tally: Tensor) -> Details:
        """Return the figures that a report shows beside the score."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> Tensor:
        """Turn outputs into values that can be averaged over several models."""

    @abstractmethod
    def predictions(self, ids: Any, values: Tensor, id_name: Any, held_out: Tensor | None) -> Any:
        """Return decoded values as a table of predictions."""
