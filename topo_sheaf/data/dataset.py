"""A complex, and what is to be predicted on it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol, Self, cast

from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.tasks.building import make_task
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.cells import Cells
from topo_sheaf.tasks.examples.nodes import Nodes
from topo_sheaf.tasks.splits import Split, stratified_splits
from topo_sheaf.tasks.targets.base import ClassWeight, Loss, MetricLike
from topo_sheaf.tasks.task import Task


class ReadSummary(Protocol):
    """What was used of a user's files, and what was left out."""

    n_higher_cells: list[int]

    def lines(self) -> list[str]:
        """Return the summary as text."""

    def to_dict(self) -> dict[str, Any]:
        """Return the summary, ready for JSON."""

    def set_splits(self, splits: Sequence[Split], sources: Sequence[str]) -> None:
        """Record the sizes of the splits, and where they come from."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """A complex with features on its nodes, what to predict, the splits, and how it is scored.

    Parameters
    ----------
    complex : Complex
        With `x_0`, dense or sparse COO, and with `y` unless `labels` are given.
    splits : sequence of Split, optional
        By default ten 60/20/20 splits, stratified by class, and the same ones every time.
    metric : str, Metric or callable, optional
        For classes "accuracy", "balanced_accuracy" (the default if one class has over twice the
        nodes of another) or "roc_auc". For amounts "mae", "rmse", "r2" or "pearson", and for
        several labels "roc_auc" or "f1". Or your function of logits, or predicted amounts, and
        targets.
    name : str
        Shown in reports, and the key of the data set's presets.
    rank : int
        The rank of the cells that have the labels: 0 for nodes, and 1 for edges.
    labels : array_like, optional
        A value or a row for each of those cells, with None or NaN where one is missing.
    target : {"classify", "regress", "multilabel"}, optional
        By default names and whole numbers are classes, rows of 0 and 1 are several labels, and
        other numbers are amounts.
    names : sequence, optional
        The names of the amounts, of the labels, or of the classes that a tensor numbers.
    loss : callable, optional
        Your mean loss, from outputs and targets. Amounts are standardised in both.
    class_weight : "balanced", "equal", sequence or mapping, optional
        The weight of each class in the default loss. By default imbalanced classes are balanced,
        unless the metric is accuracy.
    read, schema : optional
        For a data set from files: what was read, and how it became features.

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
    metric: MetricLike = None
    name: str = "custom"
    _: KW_ONLY
    rank: int = 0
    labels: Any = None
    target: str | None = None
    names: Sequence[Any] | None = None
    loss: Loss | None = None
    class_weight: ClassWeight = None
    read: ReadSummary | None = None
    schema: Any = None
    task: Task = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.complex, Complex):
            raise TypeError(
                f"Expected a Complex, but got {type(self.complex).__name__}: lift it first."
            )
        if isinstance(self.splits, Split):
            object.__setattr__(self, "splits", (self.splits,))
        task = self._make_task()
        vars(self).update(task=task, splits=task.splits)
        if self.metric is None:
            vars(self).update(metric=task.target.metric.name)

    def _examples(self) -> Examples:
        """Return the things that get a prediction."""
        return Cells(self.complex, self.rank) if self.rank else Nodes(self.complex)

    def _default_splits(self, strata: Tensor) -> Sequence[Split]:
        """Draw splits that divide each stratum evenly, and leave out those marked -1."""
        return stratified_splits(strata)

    def _make_task(self) -> Task:
        examples, labels, names = self._examples(), self.labels, self.names
        if labels is None and isinstance(examples, Nodes):
            labels, names = self.complex.y, names or self.complex.class_names
        if labels is None:
            raise ValueError(
                f"There are no labels: give labels= one for each {examples.kind}. For nodes you "
                "may also lift with y=, or use cx.replace(y=)."
            )
        return make_task(
            examples, labels, tuple(self.splits) or self._default_splits, target=self.target,
            names=names, metric=self.metric, loss=self.loss, class_weight=self.class_weight,
        )  # fmt: skip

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
        """Each example's class number or -1, or its row of amounts or labels, with NaN gaps."""
        return self.task.y

    @property
    def strata(self) -> Tensor:
        """The group of each row that splits divide evenly, or -1 for a row that they leave out."""
        return self.task.target.strata(self.y)

    @property
    def in_channels(self) -> int:
        """The number of features of a node."""
        return self.features.shape[-1]

    @property
    def n_classes(self) -> int:
        """How many outputs a model must give for an example: classes, amounts or labels."""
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

    def decode(self, outputs: Tensor, split: int | Split = 0) -> Tensor:
        """Turn the outputs of a model that trained on `split` into probabilities or amounts."""
        return self.task.target_for(self.split(split)).decode(outputs)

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
            f"n_classes={self.n_classes}, splits={len(self.splits)}, "
            f"metric={self.task.target.metric.name!r})"
        )
