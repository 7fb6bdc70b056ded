"""A set of graphs or complexes, with a prediction for each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, Self

import numpy as np
from torch.utils.data import DataLoader

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.lifting.sets import is_set, lift_set, members
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.graphs import Graphs
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.splits import kfold_splits as kfold_splits


@dataclass(frozen=True, eq=False, repr=False)
class GraphSet(Dataset):
    """A `Dataset` that has a target for each graph. `GraphSet.of` makes one from the graphs.

    Its `complex` is their union, and its `labels` and splits go by the graphs' numbers.

    Examples
    --------
    >>> import networkx as nx
    >>> graphs = [kind(n) for n in range(3, 9) for kind in (nx.cycle_graph, nx.path_graph)]
    >>> rings = GraphSet.of(graphs, labels=["ring", "chain"] * 6, max_ring=8)
    >>> len(rings), rings.complex.shape, rings.splits[0]
    (12, (66, 60, 6), Split(train: 8, val: 2, test: 2))
    """

    @classmethod
    def of(
        cls,
        graphs: Any,
        labels: Any = "y",
        *,
        ids: Sequence[Hashable] | None = None,
        max_rank: int = 1,
        **options: Any,
    ) -> Self:
        """Lift every graph once, and return them as a data set.

        Parameters
        ----------
        graphs : sequence, PyG Dataset or DataLoader
            Anything that `lift` takes. Two or three such collections, in a tuple, are the training,
            validation and test parts of one split.
        labels : str or array_like
            A value or a row for each graph, or the name of the graphs' attribute that holds it.
        ids : sequence, optional
            The name of each graph in predictions. By default its number.
        max_rank : int
            Cliques are filled up to this rank. A complex or a mesh keeps its own cells.
        **options
            Fields of `Dataset`, such as `splits` and `metric`; and arguments of `lift`, such as
            `x`, `edge_x` and `max_ring`.
        """
        names = {field.name for field in fields(cls)}
        own = {name: options.pop(name) for name in names & options.keys()}
        if isinstance(graphs, tuple) and len(graphs) in (2, 3) and all(map(is_set, graphs)):
            parts: list[Any] = [p.dataset if isinstance(p, DataLoader) else p for p in graphs]
            ends = np.cumsum(list(map(len, parts)))
            own.setdefault("splits", Split(*np.split(np.arange(ends[-1]), ends[:-1])))
            graphs = chain.from_iterable(map(members, graphs))
        attribute = labels if isinstance(labels, str) else None
        cx, found = lift_set(graphs, max_rank, attribute, **options)
        if attribute and all(label is None for label in found):
            raise ValueError(
                f"No graph has the attribute {labels!r}. Make the data set with "
                "GraphSet.of(graphs, labels), where labels has a value or a row for each graph."
            )
        if ids is not None:
            if not len(set(ids)) == len(ids) == len(cx.part_sizes):
                raise ValueError(f"The {len(cx.part_sizes):,} graphs need as many distinct ids.")
            cx.part_ids = list(ids)
        return cls(cx, labels=_whole_numbers_as_array(found) if attribute else labels, **own)

    def __len__(self) -> int:
        return len(self.complex.part_sizes)

    def _examples(self) -> Examples:
        return Graphs(self.complex)


def _whole_numbers_as_array(labels: list[Any]) -> Any:
    """In an array of integers -1 means no label, as it does in PyG."""
    return np.array(labels) if all(type(label) is int for label in labels) else labels
