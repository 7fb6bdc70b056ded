"""A node classification task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, cast

from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.tasks.classes import classification
from topo_sheaf.tasks.nodes import Nodes
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.task import Task


class ReadSummary(Protocol):
    """What was used of a user's files, and what was left out."""

    def lines(self) -> list[str]:
        """Return the summary as text."""

    def to_dict(self) -> dict[str, Any]:
        """Return the summary, ready for JSON."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A complex with features and labels on its nodes, its splits, and how it is scored.

    Parameters
    ----------
    complex : Complex
        With `x_0`, dense or sparse COO, and `y`.
    splits : sequence of Split, optional
        By default ten stratified 60/20/20 splits, the same ones every time.
    metric : {"accuracy", "balanced_accuracy", "roc_auc"}, optional
        By default balanced accuracy if one class has over twice the nodes of another, and
        otherwise accuracy. ROC AUC needs two classes.
    name : str
        Shown in reports, and the key of the data set's presets.
    read : ReadSummary, optional
        For a data set from files, what was read.
    balance_classes : bool, optional
        Give every class the same weight in the loss. By default this is done for balanced
        accuracy, and for ROC AUC if one class has over twice the nodes of the other.

    Attributes
    ----------
    task : Task
        All that the trainer uses: the examples, their targets, the loss and the metric.

    Examples
    --------
    >>> import networkx as nx, torch
    >>> import topo_sheaf as ts
    >>> cx = ts.lift(nx.karate_club_graph(), max_rank=1, y="club")
    >>> Dataset(cx.replace(x_0=torch.eye(34)), name="club")
    Dataset('club', shape=(34, 78), in_channels=34, n_classes=2, splits=10, metric='accuracy')
    """

    complex: Complex
    splits: Sequence[Split] = ()
    metric: str | None = None
    name: str = "custom"
    read: ReadSummary | None = field(default=None, kw_only=True)
    balance_classes: bool | None = field(default=None, kw_only=True)
    task: Task = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.complex, Complex):
            raise TypeError(
                f"Expected a Complex, but got {type(self.complex).__name__}: lift it first."
            )
        if isinstance(self.splits, Split):
            object.__setattr__(self, "splits", (self.splits,))
        task = self._make_task()
        vars(self).update(task=task, splits=task.splits, metric=task.target.metric.name)

    def _make_task(self) -> Task:
        nodes = Nodes(self.complex)
        if self.complex.y is None:
            raise ValueError("The complex has no labels. Lift it with y=, or use cx.replace(y=).")
        return classification(nodes, self.complex.y, self.splits, self.metric, self.balance_classes)

    @property
    def x_0(self) -> Tensor:
        """Node features, of shape (n_nodes, in_channels)."""
        return cast(Tensor, self.complex.x_0)

    @property
    def features(self) -> Tensor:
        """What a model takes as its first argument: for nodes, `x_0`."""
        return self.task.examples.features

    @property
    def y(self) -> Tensor:
        """Each example's class number, or -1 where it has none."""
        return self.task.y

    @property
    def in_channels(self) -> int:
        """The number of features of a node."""
        return self.features.shape[1]

    @property
    def n_classes(self) -> int:
        """The number of logits that a model must give for a node."""
        return self.task.target.n_outputs

    def split(self, which: int | Split) -> Split:
        """Return the split numbered `which`, or check the caller's own against the labels."""
        if isinstance(which, Split):
            self.task.target.check(self.y, which)
            return which
        check_count("split", which, least=0)
        if which >= len(self.splits):
            raise ValueError(
                f"There is no split {which}: {self.name} has splits 0 to {len(self.splits) - 1}."
            )
        return self.splits[which]

    def normalized(self, norm: str = "l1") -> Self:
        """Return a copy in which each node's features have norm 1, unless all are 0.

        Parameters
        ----------
        norm : {"l1", "l2"}
            The sum of absolute values, or the length. With bags of words, the first leaves long
            documents with much shorter vectors than short ones.
        """
        return replace(self, complex=self.task.examples.normalized(norm).complex)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, shape={self.complex.shape}, in_channels={self.in_channels}, "
            f"n_classes={self.n_classes}, splits={len(self.splits)}, metric={self.metric!r})"
        )
