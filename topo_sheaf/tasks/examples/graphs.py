"""Predictions for whole graphs or complexes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.limits import MAX_CELLS
from topo_sheaf.core.domains.parts import Parts
from topo_sheaf.lifting import lift
from topo_sheaf.lifting.orientation import on_nonorientable_surface
from topo_sheaf.nn.heads.graphs import GraphHead
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.keys import hash_ids, hash_rows
from topo_sheaf.tasks.examples.nodes import Nodes

#: About so many cells are predicted for at a time.
CELLS_AT_ONCE = 2**15


class Graphs(Examples):
    """The complexes that a union joins. Without `x_0`, their nodes get `shape_features`."""

    kind = "graph"

    def __init__(self, cx: Complex) -> None:
        self.nodes = Nodes(cx.replace(x_0=shape_features(cx)) if cx.x_0 is None else cx)
        self.complex, self.features = self.nodes.complex, self.nodes.features
        self.batch_size = min(max(len(self) // 12, 8), 64)  # A small set needs its steps too.

    def __len__(self) -> int:
        return len(self.complex.part_sizes)

    @property
    def ids(self) -> Sequence[Hashable]:
        return self.complex.part_ids or list(range(len(self)))

    def id_names(self, node_id: str) -> str:
        return "graph"

    def cell_ids(self, rank: int, node_id: str) -> tuple[Sequence[Any], tuple[str, ...]]:
        """Name a node by its graph, and by its id there or else its row there."""
        cx, graphs, (cells, names) = self.complex, self.ids, super().cell_ids(rank, node_id)
        owners, starts = cx.batch(0).tolist(), np.cumsum([0, *cx.part_sizes]).tolist()
        are_rows = cx.nodes == list(range(cx.shape[0]))
        own = {  # The readers of files make ids distinct by putting the graph's before them.
            node: node - starts[at] if are_rows else str(node).removeprefix(f"{graphs[at]}: ")
            for node, at in zip(cast(list[Any], cx.nodes), owners, strict=True)
        }
        rows = zip(cx.batch(rank).tolist(), cells if rank else zip(cells), strict=True)
        ids = [(graphs[at], *map(own.__getitem__, cell)) for at, cell in rows]
        if rank and isinstance(names, str):  # All members of a group share one column.
            ids = [(graph, tuple(members)) for graph, *members in ids]
        return ids, ("graph", *([names] if isinstance(names, str) else names))

    def keys(self) -> Tensor:
        cx, keys = self.complex.to("cpu"), hash_ids(self.ids).copy()
        owners, edges = cx.batch(0).numpy(), cx.structure.cell_list(1)
        np.add.at(keys, owners, hash_rows(self.features))
        places = np.arange(len(owners)) - self._parts.offsets[owners, 0] + 1
        np.add.at(keys, cx.batch(1).numpy(), edges.sum(places) * edges.sum(places**2))
        return torch.from_numpy(keys)

    def normalized(self, norm: str) -> Self:
        return type(self)(self.nodes.normalized(norm).complex)

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        return {"labels": y, "graphs": self.keys()}

    @property
    def sizes(self) -> dict[str, Any]:
        return self.nodes.sizes

    @property
    def settings(self) -> dict[str, Any]:
        cx = self.complex
        return {"max_rank": cx.max_rank, "max_ring": cx.max_ring}

    @classmethod
    def head(
        cls,
        settings: Mapping[str, Any],
        ranks: Sequence[int],
        n_outputs: int,
        config: Mapping[str, Any],
    ) -> nn.Module:
        return GraphHead(
            config["hidden_channels"], n_outputs, settings["max_rank"], ranks,
            config["pool"] or "sum", config.get("signed", False), config.get("dropout", 0.0),
        )  # fmt: skip

    @classmethod
    def rebuild(cls, cx: Complex, settings: Mapping[str, Any]) -> Self:
        limit = MAX_CELLS + sum(cx.shape)
        if settings["max_ring"] not in (None, cx.max_ring):
            cx = lift(cx, max_ring=settings["max_ring"], max_cells=limit)
        elif cx.max_rank != settings["max_rank"]:
            cx = lift(cx, settings["max_rank"], max_cells=limit)
        return cls(cx)

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        return lambda rows, _: (type(self)(self._parts.take(rows)), torch.arange(len(rows)))

    def parts(self, rows: Tensor | None) -> Iterator[tuple[Examples, Tensor | None]]:
        numbers = np.arange(len(self), dtype=np.int64) if rows is None else rows.cpu().numpy()
        blocks = self._parts.counts[numbers].sum(axis=1).cumsum() // CELLS_AT_ONCE
        for block in np.split(numbers, np.flatnonzero(np.diff(blocks)) + 1):
            yield type(self)(self._parts.take(block)), None

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.complex)


def shape_features(cx: Complex) -> Tensor:
    """Give each node 1, the logarithm of 1 + its degree, and whether its surface is one-sided.

    The last comes from the cohomology of a sheaf: see `on_nonorientable_surface`. No number of
    layers could find it, since orientability cannot be seen from any neighbourhood of fixed size.
    """
    degrees = np.bincount(cx.structure.cell_list(1).corners, minlength=cx.shape[0])
    columns = np.ones(cx.shape[0]), np.log1p(degrees), on_nonorientable_surface(cx)
    return torch.tensor(np.column_stack(columns), dtype=torch.get_default_dtype())
