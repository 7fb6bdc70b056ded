"""Predictions for the nodes of one complex."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.group_sampling import GroupSampler
from topo_sheaf.tasks.examples.keys import hash_ids, hash_rows
from topo_sheaf.tasks.examples.sampling import NeighbourSampler


class Nodes(Examples):
    """The nodes of a complex that has `x_0`."""

    kind, belongs_to_graph = "node", True

    def __init__(self, cx: Complex) -> None:
        if cx.x_0 is None:
            raise ValueError(
                "The complex has no node features. Lift it with x=, or give each node an "
                "indicator with cx.replace(x_0=torch.eye(cx.shape[0]))."
            )
        self.complex, self.features = cx, cx.x_0

    @property
    def ids(self) -> Sequence[Hashable]:
        return self.complex.nodes

    def __len__(self) -> int:
        return self.complex.shape[0]

    def keys(self) -> Tensor:
        return torch.from_numpy(hash_ids(self.ids) + hash_rows(self.features))

    def normalized(self, norm: str) -> Self:
        return type(self)(self.complex.replace(x_0=row_normalized(self.features, norm)))

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        own = self.complex.y
        return {} if own is not None and own.data_ptr() == y.data_ptr() else {"labels": y}

    @classmethod
    def rebuild(cls, cx: Complex, settings: Mapping[str, Any]) -> Self:
        return cls(cx)

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        cx = self.complex if max_rank >= self.complex.max_rank else self.complex.skeleton(max_rank)
        sampler = (NeighbourSampler if cx.is_oriented else GroupSampler)(cx, neighbours)

        def sample(rows: np.ndarray, rng: np.random.Generator) -> tuple[Examples, Tensor]:
            part, rows_in_part = sampler.sample(rows, rng)
            return Nodes(part), rows_in_part

        return sample


def row_normalized(x: Tensor, norm: str = "l1") -> Tensor:
    """Divide each row, unless it is zero, by its absolute sum (l1) or by its length (l2)."""
    check_option("norm", norm, ("l1", "l2"))
    x = _divided(x, x.abs().sum(1).to_dense())  # After this, no square can overflow.
    return x if norm == "l1" else _divided(x, (x * x).sum(1).to_dense().sqrt())


def _divided(x: Tensor, sizes: Tensor) -> Tensor:
    return x * torch.where(sizes > 0, 1 / sizes, 0)[:, None]
