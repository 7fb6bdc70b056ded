"""The target of link prediction, and the metrics that rank edges against non-edges."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from topo_sheaf.tasks.metrics import ROC_AUC, Metric
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.targets.base import ClassWeight, Details, MetricLike
from topo_sheaf.tasks.targets.classes import Classes

#: The K of Hits@K.
HITS = 20


def _ranks(logits: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Return how many non-edges score above each edge, and how many places it shares in a tie."""
    margin, is_edge = (logits[:, 1] - logits[:, 0]).cpu().double(), y.cpu() == 1
    rivals, own = (-margin[~is_edge]).sort().values, -margin[is_edge]
    above, not_below = (torch.searchsorted(rivals, own, right=right) for right in (False, True))
    return above.double(), (not_below - above + 1).double()


def mrr(logits: Tensor, y: Tensor) -> float:
    """The mean reciprocal rank of each edge among all the non-edges, with ties in random order.

    >>> logits = torch.tensor([[0, 3.0], [0, 2.0], [0, 1.0]])
    >>> round(mrr(logits, torch.tensor([1, 0, 1])), 6)
    75.0
    """
    above, places = _ranks(logits, y)
    harmonic = (above + places + 1).digamma() - (above + 1).digamma()  # The sum of 1 / rank.
    return 100 * float((harmonic / places).mean())


def hits(logits: Tensor, y: Tensor) -> float:
    """The share of edges that fewer than `HITS` non-edges outrank, with ties in random order."""
    above, places = _ranks(logits, y)
    return 100 * float(((HITS - above) / places).clamp(0, 1).mean())


@dataclass(frozen=True, eq=False)
class Links(Classes):
    """Whether a pair of nodes is an edge (1) or not (0)."""

    kind = "link"
    metrics = (ROC_AUC, Metric("mrr", "MRR", mrr), Metric(f"hits_at_{HITS}", f"Hits@{HITS}", hits))

    @classmethod
    def of(
        cls, y: Tensor, names: list[Any], split: Split, metric: MetricLike, weights: ClassWeight
    ) -> Self:
        if weights is not None:
            raise ValueError(
                "Link prediction trains on as many non-edges as edges: leave out class_weight."
            )
        return cls(names, cls.metric_for(metric))

    def __str__(self) -> str:
        return "link prediction"

    def check(self, y: Tensor, split: Split) -> None:
        split.check(y)
        y = y.cpu()
        has_one_kind = any(len(y[rows].unique()) == 1 for rows in (split.val, split.test))
        if has_one_kind or not y[split.train].all():
            raise ValueError(
                f"{split} does not fit this graph. Give LinkDataset(cx, splits) the rows 0 to "
                f"{int(y.sum()) - 1} of cx.edges, where each edge is once. It adds the non-edges."
            )

    def score(self, outputs: Tensor, y: Tensor) -> float:
        if y.all():
            raise ValueError(
                "The training part has only edges, which the model sees: score 'val' or 'test'."
            )
        return super().score(outputs, y)

    def tally(self, outputs: Tensor, y: Tensor) -> Tensor:
        scores = [metric.score(outputs, y) for metric in self.metrics]
        return torch.tensor([1, int(y.sum()), int((y == 0).sum()), *scores], dtype=torch.float64)

    def details(self, tally: Tensor) -> Details:
        n_edges, n_non_edges, *scores = (tally[1:] / tally[0]).tolist()
        means = {metric.name: score for metric, score in zip(self.metrics, scores, strict=True)}
        return {"ranking": [{"edges": round(n_edges), "non_edges": round(n_non_edges), **means}]}
