"""A task, and its two halves: the examples that get a prediction, and the target predicted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.tasks.metrics import Metric
from topo_sheaf.tasks.splits import Split

#: From some examples' outputs and targets to their mean loss.
Loss = Callable[[Tensor, Tensor], Tensor]
#: From row numbers to a small set of examples that holds them, and to their rows in that set.
Sampler = Callable[[np.ndarray, np.random.Generator], tuple["Examples", Tensor]]
#: Named tables, each a list of rows, ready for JSON.
Details = dict[str, list[dict[str, Any]]]


class Examples(ABC):
    """The things that a model returns one row of outputs for, such as the nodes of a complex.

    The model is called as ``model(features, *structure, *extra_inputs)``, where the structure is
    made from `complex`.
    """

    #: A model suits these examples if its attribute `task` is this word.
    kind: ClassVar[str]
    complex: Complex
    features: Tensor

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        """The arguments of the model that follow the structure."""
        return ()

    @property
    @abstractmethod
    def ids(self) -> Sequence[Hashable]:
        """The name of each example in a file of predictions."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def keys(self) -> Tensor:
        """Hash each example's id and features, so that a run recognises those it trained on."""

    @abstractmethod
    def normalized(self, norm: str) -> Self:
        """Return the examples with features of unit "l1" or "l2" norm."""

    @abstractmethod
    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        """Return what draws mini-batches, with cells up to `max_rank`."""

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        """Return whatever of the features and the targets `y` is not stored in `complex`."""
        return {}


class Target(ABC):
    """A kind of value to predict, with its loss, its metric and its decoding.

    ``str(target)`` describes it in the heading of a report, as in "3 classes".
    """

    metric: Metric
    output_names: list[Any]

    @property
    def n_outputs(self) -> int:
        """How many numbers a model must return for each example."""
        return len(self.output_names)

    @property
    def loss_settings(self) -> list[Any]:
        """Whatever changes the loss from its plain form, as JSON, so that runs are told apart."""
        return []

    @abstractmethod
    def check(self, y: Tensor, split: Split) -> None:
        """Raise unless a model can be trained and scored on this split of the targets `y`."""

    @abstractmethod
    def loss(self, y: Tensor) -> Loss:
        """Return the loss for the part of a split that has the targets `y`, and for its batches."""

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
    def predictions(
        self, ids: Sequence[Hashable], values: Tensor, id_name: str, held_out: Tensor | None
    ) -> Any:
        """Return decoded values as an object with ``to_csv``, ``content_for`` and ``save``."""


@dataclass(frozen=True, eq=False)
class Task:
    """Examples, their targets `y`, the kind of those targets, and the splits."""

    examples: Examples
    y: Tensor
    target: Target
    splits: tuple[Split, ...]

    def __post_init__(self) -> None:
        for split in self.splits:
            if not isinstance(split, Split):
                raise TypeError(
                    f"splits holds a {type(split).__name__}: make each a Split(train, val, test)."
                )
            self.target.check(self.y, split)

    def baseline(self, n_splits: int, part: str) -> float:
        """Return the constant predictor's mean score on one part of the first `n_splits` splits."""
        y = self.y.cpu()

        def score(split: Split) -> float:
            scored = y[getattr(split, part)]
            outputs = self.target.constant(y[split.train]).expand(len(scored), -1)
            return self.target.metric.score(outputs, scored)

        return fmean(map(score, self.splits[:n_splits]))
