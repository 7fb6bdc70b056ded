"""Predictions for whole edge flows."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.keys import hash_ids, hash_rows


class Flows(Examples):
    """`count` edge flows, side by side on a disjoint union of complexes.

    `flows` has a row for each edge, and `batch` gives the number of the flow that it belongs to.
    """

    kind = model_task = "flow"

    def __init__(self, cx: Complex, flows: Tensor, batch: Tensor, count: int) -> None:
        n_edges = len(cx.edges)
        if flows.ndim != 2 or len(flows) != n_edges or batch.shape != (n_edges,):
            raise ValueError(
                f"flows has shape {tuple(flows.shape)} and batch {tuple(batch.shape)}, "
                f"but expected ({n_edges}, in_channels) and ({n_edges},): one row for each edge."
            )
        if batch.unique().tolist() != list(range(count)):
            raise ValueError(f"batch must use each of the numbers 0 to {count - 1}, one a label.")
        self.complex, self.features, self.batch, self.count = cx, flows, batch, count

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        return (self.batch,)

    @property
    def ids(self) -> Sequence[Hashable]:
        return range(self.count)

    def __len__(self) -> int:
        return self.count

    def keys(self) -> Tensor:
        keys, places = hash_ids(self.ids).copy(), hash_ids(range(len(self.batch)))
        np.add.at(keys, self.batch.cpu().numpy(), hash_rows(self.features) * places)
        return torch.from_numpy(keys)

    def normalized(self, norm: str) -> Self:
        """Refuse: dividing each row by its norm would leave only the signs of a flow."""
        raise ValueError("The data has flows, not node features: leave out feature_norm.")

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        raise ValueError(
            "Mini-batches are drawn around nodes, but this task classifies whole flows: "
            "leave out batch_size."
        )

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        return {"flows": self.features, "batch": self.batch, "labels": y}
