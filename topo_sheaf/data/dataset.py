"""A node classification task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self, cast

import torch
from torch import Tensor

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.data.splits import Split, stratified_splits

METRICS = ("accuracy", "balanced_accuracy", "roc_auc")


class ReadSummary(Protocol):
    """What was used of a user's files, and what was left out."""

    def lines(self) -> list[str]:
        """Return the summary as text."""

    def to_dict(self) -> dict[str, Any]:
        """Return the summary, ready for JSON."""


def row_normalized(x: Tensor, norm: str = "l1") -> Tensor:
    """Divide each row, unless it is zero, by its absolute sum (l1) or by its length (l2)."""
    check_option("norm", norm, ("l1", "l2"))
    x = _divided(x, x.abs().sum(1).to_dense())  # After this, no square can overflow.
    return x if norm == "l1" else _divided(x, (x * x).sum(1).to_dense().sqrt())


def _divided(x: Tensor, sizes: Tensor) -> Tensor:
    return x * torch.where(sizes > 0, 1 / sizes, 0)[:, None]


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

    Examples
    --------
    >>> import networkx as nx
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

    def __post_init__(self) -> None:
        check_option("metric", self.metric, (*METRICS, None))
        if not isinstance(self.complex, Complex):
            raise TypeError(
                f"Expected a Complex, but got {type(self.complex).__name__}: lift it first."
            )
        self._check_data()
        if self.y.is_floating_point() or self.y.ndim != 1:
            raise ValueError(
                f"y must hold one class number a node, but is {self.y.dtype} of shape "
                f"{tuple(self.y.shape)}. Pass cx.replace(y=) a list of labels to number them."
            )
        splits = (self.splits,) if isinstance(self.splits, Split) else tuple(self.splits)
        object.__setattr__(self, "splits", splits or stratified_splits(self.y))
        for split in self.splits:
            if not isinstance(split, Split):
                raise TypeError(
                    f"splits holds a {type(split).__name__}: make each a Split(train, val, test)."
                )
            self._check(split)
        if self.metric is None:
            y, first = self.y.cpu(), self.splits[0]
            counts = y[torch.cat([first.train, first.val])].bincount()[y[first.val].unique()]
            metric = "balanced_accuracy" if counts.max() > 2 * counts.min() else "accuracy"
            object.__setattr__(self, "metric", metric)

    def _check_data(self) -> None:
        if self.complex.x_0 is None:
            raise ValueError(
                "The complex has no node features. Lift it with x=, or give each node an "
                "indicator with cx.replace(x_0=torch.eye(cx.shape[0]))."
            )
        if self.complex.y is None:
            raise ValueError("The complex has no labels. Lift it with y=, or use cx.replace(y=).")

    def _check(self, split: Split) -> None:
        split.check(self.y)
        if self.metric != "roc_auc":
            return
        if self.n_classes != 2:
            raise ValueError(
                f"ROC AUC needs two classes, but there are {self.n_classes}: use 'accuracy'."
            )
        if any(len(self.y[rows].unique()) == 1 for rows in (split.val, split.test)):
            raise ValueError(
                "ROC AUC needs both classes among the validation and the test nodes of each "
                "split. Use stratified_splits, or 'accuracy'."
            )

    @property
    def x_0(self) -> Tensor:
        """Node features, of shape (n_nodes, in_channels)."""
        return cast(Tensor, self.complex.x_0)

    @property
    def features(self) -> Tensor:
        """What a model takes as its first argument: here, `x_0`."""
        return self.x_0

    @property
    def y(self) -> Tensor:
        """Each node's class number, or -1 where it has none."""
        return cast(Tensor, self.complex.y)

    @property
    def in_channels(self) -> int:
        """The number of features of a node."""
        return self.features.shape[1]

    @property
    def n_classes(self) -> int:
        """The number of logits that a model must give for a node."""
        return max(int(self.y.max()) + 1, len(self.complex.class_names or ()))

    def split(self, which: int | Split) -> Split:
        """Return the split numbered `which`, or check the caller's own against the labels."""
        if isinstance(which, Split):
            self._check(which)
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
        return replace(self, complex=self.complex.replace(x_0=row_normalized(self.x_0, norm)))

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, shape={self.complex.shape}, in_channels={self.in_channels}, "
            f"n_classes={self.n_classes}, splits={len(self.splits)}, metric={self.metric!r})"
        )
