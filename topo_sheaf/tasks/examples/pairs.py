"""Predictions for pairs of nodes: whether they are linked."""

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting import structural
from topo_sheaf.lifting.removal import without_edges
from topo_sheaf.linalg.sparse import SPARSE_DENSITY
from topo_sheaf.nn.heads.pairs import PairHead
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.common_neighbours import common_neighbours
from topo_sheaf.tasks.examples.keys import hash_ids
from topo_sheaf.tasks.examples.nodes import Nodes
from topo_sheaf.tasks.examples.non_edges import NonEdges, edges_and_non_edges, node_types

#: An epoch hides this share of the training edges, and trains the model to find them.
HIDDEN = 0.3
#: At least this share of the edges must stay in the graph when pairs are held out.
LEAST_VISIBLE = 0.1


class Pairs(Examples):
    """Pairs of nodes. A model never trains on, or is scored on, an edge that its graph contains.

    Parameters
    ----------
    cx : Complex
        The graph that the model sees. Its `x_0`, if any, must not be computed from its edges.
    pairs : numpy.ndarray, shape = (n_pairs, 2)
        Rows of nodes.
    structure : {"none", "degree", "position"}
        The features that follow `x_0`. They are computed anew whenever edges are hidden.
    """

    kind = "link"

    def __init__(self, cx: Complex, pairs: Integers, structure: str) -> None:
        check_option("structure", structure, ("none", "degree", "position"))
        if cx.x_0 is None and structure == "none":
            raise ValueError("The graph has no node features: choose structure degree or position.")
        x_0 = cx.x_0  # Converted here once, or the model's input would be in every epoch.
        if x_0 is not None and not x_0.is_sparse:
            is_sparse = x_0.count_nonzero() <= SPARSE_DENSITY * x_0.numel()
            cx = cx.replace(x_0=x_0.detach().to_sparse()) if is_sparse else cx
        self.complex, self.pairs, self.structure = cx, pairs, structure
        self._types, has_positions = node_types(cx.nodes), structure == "position"
        self._hashes = structural.id_hashes(list(map(str, cx.nodes))) if has_positions else None

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def features(self) -> Tensor:  # type: ignore[override]
        """`x_0`, and then the features that are made from the edges of this very complex."""
        x_0, edges = self.complex.x_0, to_numpy(self.complex.edges)
        if x_0 is not None and self.structure == "none":
            return x_0
        blocks: list[np.ndarray] = [structural.degree_profile(edges, self.complex.shape[0])]
        if self._hashes is not None:
            blocks.append(structural.positions(edges, self._hashes))
        made = torch.from_numpy(np.hstack(blocks, dtype=np.float32)).to(self.complex.device)
        if x_0 is None:
            return made.to(torch.get_default_dtype())
        if x_0.is_sparse and x_0.shape[1] > made.shape[1] / SPARSE_DENSITY:
            return torch.cat([x_0, made.to(x_0.dtype).to_sparse()], 1).coalesce()
        return torch.cat([x_0.to_dense(), made.to(x_0.dtype)], 1)

    @property
    def nodes(self) -> Nodes:
        """The nodes, with all their features."""
        return Nodes(self.complex.replace(x_0=self.features))

    @property
    def ids(self) -> Sequence[Hashable]:
        labels = self.complex.nodes
        return [(labels[u], labels[v]) for u, v in zip(*self.pairs.T.tolist(), strict=True)]

    def id_names(self, node_id: str) -> tuple[str, ...]:
        return "source", "target"

    def keys(self) -> Tensor:
        cx = self.complex  # Structural features are left out, since any new edge changes them.
        of_nodes = hash_ids(cx.nodes) if cx.x_0 is None else Nodes(cx).keys().numpy()
        return torch.from_numpy(of_nodes[self.pairs].sum(1))

    def normalized(self, norm: str) -> Self:
        if self.complex.x_0 is None:
            return self
        return self._with(self.pairs, Nodes(self.complex).normalized(norm).complex)

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        return (torch.from_numpy(self.pairs),)

    @property
    def sizes(self) -> dict[str, Any]:
        return self.nodes.sizes

    @property
    def settings(self) -> dict[str, Any]:
        return {"structure": self.structure}

    @classmethod
    def head(
        cls,
        settings: Mapping[str, Any],
        ranks: Sequence[int],
        n_outputs: int,
        config: Mapping[str, Any],
    ) -> nn.Module:
        return PairHead(config["hidden_channels"])

    @classmethod
    def rebuild(
        cls, cx: Complex, settings: Mapping[str, Any], pairs: Integers | None = None
    ) -> Self:
        """Return `pairs` of rows, or without them the pairs of a `LinkDataset` on `cx`."""
        return cls(cx, edges_and_non_edges(cx) if pairs is None else pairs, settings["structure"])

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        sample_nodes = self.nodes.sampler(neighbours, max_rank)

        def sample(rows: np.ndarray, rng: np.random.Generator) -> tuple[Examples, Tensor]:
            ends, places = np.unique(self.pairs[rows].ravel(), return_inverse=True)
            part, rows_in_part = sample_nodes(ends, rng)
            pairs = rows_in_part.numpy()[places].reshape(-1, 2)
            return Pairs(part.complex, pairs, "none"), torch.arange(len(rows))

        return sample

    def parts(self, rows: Tensor | None) -> Iterator[tuple[Examples, Tensor | None]]:
        yield self if rows is None else self._with(self.pairs[to_numpy(rows)]), None

    def without(self, rows: Tensor) -> Self:
        visible = self._hiding(self.pairs[to_numpy(rows)])
        if visible.shape[1] < LEAST_VISIBLE * self.complex.shape[1]:
            raise ValueError(
                "Held-out edges are taken out of the graph before they are scored, but only "
                f"{visible.shape[1]:,} of its {self.complex.shape[1]:,} edges would stay. Hold out "
                "fewer or, to predict on a new graph, name the pairs to score with --pairs."
            )
        return self if visible is self.complex else self._with(self.pairs, visible)

    def draw(self, rows: Tensor, seed: int, epoch: int) -> tuple[Examples, Tensor]:
        """Hide a new share of the training edges, and pair them with as many new non-edges.

        Held-out edges are non-edges here like any others: avoiding them would tell where they are.
        """
        rng, count = np.random.default_rng([seed, epoch, 1]), max(1, round(HIDDEN * len(rows)))
        hidden = self.pairs[np.sort(rng.choice(to_numpy(rows), count, replace=False))]
        absent = NonEdges(to_numpy(self.complex.edges), self._types)
        pairs = np.concatenate([hidden, absent.sample(count, rng, replace=True)])
        return self._with(pairs, self._hiding(hidden)), (torch.arange(2 * count) < count).long()

    def heuristics(self, rows: Tensor) -> dict[str, Tensor]:
        cx, pairs = self.complex, self.pairs[to_numpy(rows)]
        counts = torch.from_numpy(common_neighbours(to_numpy(cx.edges), cx.shape[0], pairs)).float()
        return {"common neighbours": torch.stack([torch.full_like(counts, 0.5), counts], 1)}

    def _hiding(self, pairs: Integers) -> Complex:
        """Return the complex without those of `pairs` that are its edges."""
        found = self.complex.structure.graph.find(np.sort(pairs))
        is_hidden = np.zeros(self.complex.shape[1], bool)
        is_hidden[found[found >= 0]] = True
        return without_edges(self.complex, is_hidden)

    def _with(self, pairs: Integers, cx: Complex | None = None) -> Self:
        """Return other pairs: on this complex and its features, or on another with these nodes."""
        result = copy.copy(self)
        result.pairs = pairs
        if cx is None:
            result.features = self.features
        else:
            result.complex = cx
            vars(result).pop("features", None)
        return result
