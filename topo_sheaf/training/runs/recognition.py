"""Telling which examples a saved model trained on, from hashes alone."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.keys import hash_ids

#: A graph counts as the one trained on if it has this share of a sample of so many of its edges.
SHARE, SAMPLE = 0.8, 256
_NONE = torch.zeros(0, dtype=torch.int64)


class TrainedOn(NamedTuple):
    """Hashes of a split's training examples, of their ids alone, and of some edges of the graph.

    The last two are empty unless an id names the same example wherever the graph is the same.
    """

    examples: Tensor = _NONE
    ids: Tensor = _NONE
    edges: Tensor = _NONE


class Hashes:
    """The hashes of a set of examples, each computed once."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.keys = examples, examples.keys()

    @cached_property
    def ids(self) -> Tensor:
        return torch.tensor(hash_ids(self.examples.ids))

    @cached_property
    def edges(self) -> np.ndarray:
        """A hash of the ids of each edge's or hyperedge's nodes, in any order."""
        cx = self.examples.complex
        if not cx.is_oriented:
            return cx.structure.cell_list(1).sum(hash_ids(cx.nodes))
        first, second = hash_ids(cx.nodes)[cx.edges.cpu().numpy()].T
        return first * second + first + second

    def record(self, rows: Tensor) -> TrainedOn:
        """Return what a split that trained on `rows` keeps."""
        if not self.examples.belongs_to_graph:
            return TrainedOn(self.keys[rows])
        edges = self.edges if len(self.edges) <= SAMPLE else np.partition(self.edges, SAMPLE)
        return TrainedOn(self.keys[rows], self.ids[rows], torch.tensor(edges[:SAMPLE]))

    def find(self, record: TrainedOn) -> Tensor:
        """Mark the examples that have a recorded id, and the same features or graph as then."""
        found = torch.isin(self.keys, record.examples)
        if len(record.edges) and np.isin(self.edges, record.edges.numpy()).sum() >= SHARE * len(
            record.edges
        ):
            found |= torch.isin(self.ids, record.ids)
        return found
