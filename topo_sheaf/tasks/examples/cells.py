"""Predictions for the edges, or the higher cells of one rank, of a complex."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.heads.cells import CellHead
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.nodes import Nodes


class Cells(Examples):
    """The cells of one rank above 0, in the order of ``cx.cells(rank)``."""

    kind, belongs_to_graph = "cell", True

    def __init__(self, cx: Complex, rank: int) -> None:
        check_count("rank", rank)
        if rank > cx.max_rank or not cx.shape[rank]:
            raise ValueError(
                f"The complex, of shape {cx.shape}, has no cells of rank {rank}: lift it with "
                f"max_rank={rank}, or choose another rank."
            )
        self.nodes, self.rank = Nodes(cx), rank
        self.complex, self.features = cx, self.nodes.features

    def __len__(self) -> int:
        return self.complex.shape[self.rank]

    @cached_property
    def ids(self) -> Sequence[Hashable]:
        return self.complex.cells(self.rank)

    def id_names(self, node_id: str) -> str | tuple[str, ...]:
        return self.cell_ids(self.rank, node_id)[1]

    def keys(self) -> Tensor:
        keys = self.nodes.keys().numpy()
        if not self.complex.is_oriented:  # A group need not have faces one rank down.
            return torch.from_numpy(self.complex.structure.cell_list(self.rank).sum(keys))
        for rank in range(1, self.rank + 1):
            incidence, sums = self.complex.incidence(rank), np.zeros(self.complex.shape[rank], "i8")
            np.add.at(sums, incidence.cells.cpu().numpy(), keys[incidence.faces.cpu().numpy()])
            keys = sums
        return torch.from_numpy(keys)

    def normalized(self, norm: str) -> Self:
        return type(self)(self.nodes.normalized(norm).complex, self.rank)

    @property
    def sizes(self) -> dict[str, Any]:
        return self.nodes.sizes

    @property
    def settings(self) -> dict[str, Any]:
        x_1 = self.complex.x_1 if self.rank == 1 else None
        return {"rank": self.rank, "edge_channels": 0 if x_1 is None else x_1.shape[1]}

    @classmethod
    def head(
        cls,
        settings: Mapping[str, Any],
        ranks: Sequence[int],
        n_outputs: int,
        config: Mapping[str, Any],
    ) -> nn.Module:
        return CellHead(
            config["hidden_channels"], n_outputs, own_features=settings["rank"] in ranks,
            dropout=config.get("dropout", 0.0), **settings,
        )  # fmt: skip

    @classmethod
    def rebuild(cls, cx: Complex, settings: Mapping[str, Any]) -> Self:
        cells = cls(cx, settings["rank"])
        if cells.settings != settings:
            raise ValueError(
                f"The run takes {settings['edge_channels']} features an edge, but the data has "
                f"{cells.settings['edge_channels']}: give features like those it was trained on."
            )
        return cells

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        raise ValueError(
            "Mini-batches are drawn around nodes, but this task predicts for cells: leave out "
            "batch_size, and use chunk_size to save memory."
        )
