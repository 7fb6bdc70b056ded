"""A task: the examples that get a prediction, their targets, and the splits."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from statistics import fmean
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.targets.base import Target

#: Each kind of examples and of target, by the name that a saved run stores.
EXAMPLES = {
    "node": "topo_sheaf.tasks.examples.nodes:Nodes",
    "cell": "topo_sheaf.tasks.examples.cells:Cells",
    "graph": "topo_sheaf.tasks.examples.graphs:Graphs",
    "flow": "topo_sheaf.tasks.examples.flows:Flows",
    "shared flow": "topo_sheaf.tasks.examples.shared_flows:SharedFlows",
    "edge flow": "topo_sheaf.tasks.examples.partial_flows:PartialFlow",
    "link": "topo_sheaf.tasks.examples.pairs:Pairs",
}
TARGETS = {
    "classify": "topo_sheaf.tasks.targets.classes:Classes",
    "regress": "topo_sheaf.tasks.targets.amounts:Amounts",
    "multilabel": "topo_sheaf.tasks.targets.labels:Labels",
    "link": "topo_sheaf.tasks.targets.links:Links",
}


class Blueprint(NamedTuple):
    """What building a model needs to know of a task, as plain data that a saved run keeps."""

    kind: str
    settings: dict[str, Any]
    sizes: dict[str, Any]
    n_outputs: int

    @property
    def examples(self) -> type[Examples]:
        """The class of the examples."""
        return resolve_name(EXAMPLES[self.kind])


@dataclass(frozen=True, eq=False)
class Task:
    """Examples, their targets `y`, the kind of those targets, and the splits."""

    examples: Examples
    y: Tensor
    target: Target
    splits: tuple[Split, ...]

    @property
    def blueprint(self) -> Blueprint:
        """What a model for this task is built from."""
        examples = self.examples
        return Blueprint(examples.kind, examples.settings, examples.sizes, self.target.n_outputs)

    def for_split(self, split: Split) -> Self:
        """Return the task as a model of this split sees it, with nothing of the held-out rows."""
        examples = self.examples.without(torch.cat([split.val, split.test]))
        return replace(self, examples=examples, target=self.target_for(split))

    def target_for(self, split: Split) -> Target:
        """Return the target, fitted to the training part of a split."""
        return self.target.fitted(self.y.cpu()[split.train])

    def baseline(self, n_splits: int, part: str) -> float:
        """Return the constant predictor's mean score on one part of the first `n_splits` splits."""
        y = self.y.cpu()

        def score(split: Split) -> float:
            scored, target = y[getattr(split, part)], self.target_for(split)
            return target.score(target.constant(y[split.train]).expand(len(scored), -1), scored)

        return fmean(map(score, self.splits[:n_splits]))

    def heuristics(self, n_splits: int, part: str) -> dict[str, float]:
        """Return the mean score of each predictor that the examples offer without training."""
        scores: dict[str, list[float]] = {}
        for split in self.splits[:n_splits]:
            task, rows = self.for_split(split), getattr(split, part)
            for name, outputs in task.examples.heuristics(rows).items():
                scores.setdefault(name, []).append(task.target.score(outputs, self.y.cpu()[rows]))
        return {name: fmean(each) for name, each in scores.items()}
