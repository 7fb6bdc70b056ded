"""A graph whose missing edges are to be predicted."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import torch

from topo_sheaf._checks import check_count
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.node_data import plain
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.tasks.building import make_task
from topo_sheaf.tasks.examples.non_edges import edges_and_non_edges, with_non_edges
from topo_sheaf.tasks.examples.pairs import Pairs
from topo_sheaf.tasks.splits import Split
from topo_sheaf.tasks.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class LinkDataset(Dataset):
    """Link prediction: telling held-out edges from pairs of nodes that are not joined.

    The examples are the edges, in the order of `Complex.edges`, and then as many non-edges. The
    model of a split sees the complex without its validation and test edges and the cells on them.

    Parameters
    ----------
    complex : Complex
        Its `x_0` is optional, and must not be computed from its edges: use `structure` for that.
    splits : sequence of Split, optional
        Rows of ``complex.edges``, by default those of `edge_splits`. Non-edges are added to the
        validation and test parts. An edge that is in no part is only seen, and never predicted.
    metric : {"roc_auc", "mrr", "hits_at_20"}, Metric or callable, optional
    name, loss
        As in `Dataset`.
    structure : {"none", "degree", "position"}, optional
        Features to compute from the edges that the model sees. By default positions are used if
        the nodes have no features.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> LinkDataset(ts.lift(nx.karate_club_graph())).splits[0]
    Split(train: 66, val: 8, test: 16)
    """

    _: KW_ONLY
    structure: str | None = None

    @property
    def strata(self) -> torch.Tensor:
        """One group, of the edges alone: non-edges are added to whatever splits those."""
        return torch.zeros(self.complex.shape[1], dtype=torch.int64)

    def _make_task(self) -> Task:
        cx, n_edges = self.complex, self.complex.structure.count(1)
        if self.labels is not None or self.rank or self.target not in (None, "link"):
            raise ValueError(
                "A LinkDataset predicts the edges themselves: for labels, make a Dataset."
            )
        if not cx.is_oriented:
            raise cx.structure.no_edges("Link prediction")
        if len(cx.part_sizes) > 1:
            raise ValueError(
                f"Links are predicted in one graph, but this complex joins {len(cx.part_sizes):,}, "
                "and pairs from two of them would be trivial non-edges: give one graph."
            )
        structure = self.structure or ("position" if cx.x_0 is None else "none")
        examples = Pairs(cx, edges_and_non_edges(cx), structure)
        y = (torch.arange(len(examples)) < n_edges).long()

        def extended(index: int, split: Split) -> Split:
            if not isinstance(split, Split) or split.rows.max() >= n_edges:
                return split  # A copy's splits have their non-edges. `make_task` checks them.
            split.check(y[:n_edges])
            return with_non_edges(split, n_edges, len(examples) - n_edges, index)

        splits = [extended(*each) for each in enumerate(self.splits or edge_splits(n_edges))]
        return make_task(
            examples,
            y,
            splits,
            target="link",
            names=["no_link", "link"],
            metric=self.metric,
            loss=self.loss,
            class_weight=self.class_weight,
        )


def edge_splits(
    n_edges: int, count: int = 10, *, val: float = 0.05, test: float = 0.1, seed: int = 0
) -> tuple[Split, ...]:
    """Draw random splits of the rows of `Complex.edges`, for a `LinkDataset`.

    Parameters
    ----------
    n_edges : int
    count : int
        How many splits to draw.
    val, test : float
        The shares of the edges that are held out, of at least one edge each. The rest train.
    seed : int

    Examples
    --------
    >>> edge_splits(200, count=1)
    (Split(train: 170, val: 10, test: 20),)
    """
    check_count("count", count)
    if not (val > 0 and test > 0 and val + test < 1):
        raise ValueError(
            f"val and test must be positive and sum to less than 1, but got {val} and {test}."
        )
    n_val, n_test = (max(1, round(share * n_edges)) for share in (val, test))
    if n_edges <= n_val + n_test:
        raise ValueError(
            f"The graph has {n_edges} edges: too few to hold some out for validation and for the "
            "test, and to train on the rest."
        )

    def draw(index: int) -> Split:
        order = np.random.default_rng([seed, index]).permutation(n_edges)
        return Split(order[n_val + n_test :], order[:n_val], order[n_val : n_val + n_test])

    return tuple(map(draw, range(count)))


def as_links(data: Dataset, **objective: Any) -> LinkDataset:
    """Return the task of predicting the edges of a data set's complex."""
    if isinstance(data, LinkDataset):
        return replace(data, **objective) if objective else data
    if (kind := data.task.examples.kind) not in ("node", "cell"):
        raise ValueError(
            f"Links are predicted in one graph, but {data.name} is a set of {kind}s: leave out "
            "--task link, or choose another data set."
        )
    if data.schema is not None:
        raise ValueError(
            f"{data.name} was read for its labels, and its features may be computed from all its "
            "edges, which would give the held-out ones away: pass its Files, with task='link'."
        )
    return LinkDataset(data.complex, name=data.name, **objective)


def rows_of_pairs(pairs: Any, ids: Sequence[Hashable]) -> Integers:
    """Look up pairs of node ids, from a list, an array, a table or a file.

    An id also matches a node whose id has the same text.

    Examples
    --------
    >>> rows_of_pairs([("b", 7)], ["7", "a", "b"])
    array([[2, 0]])
    """
    if isinstance(pairs, str | os.PathLike | Mapping) or hasattr(pairs, "columns"):
        from topo_sheaf.data.files.joining.pairs import read_pairs

        rows = read_pairs(pairs, ids)
    else:
        rows = _looked_up(list(plain(pairs)), ids)
    if len(loops := rows[rows[:, 0] == rows[:, 1], 0]):
        raise ValueError(f"A pair joins the node {ids[loops[0]]!r} to itself: leave it out.")
    return rows


def _looked_up(listed: list[Any], ids: Sequence[Hashable]) -> Integers:
    if not listed:
        raise ValueError("There are no pairs to score: list at least one.")
    row_of = {key: row for each in (map(str, ids), ids) for row, key in enumerate(each)}

    def rows_of(pair: Any) -> list[int]:
        pair = plain(pair)
        if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise ValueError(
                f"Each pair must be two node ids, but one is {pair!r:.60}. Transpose an edge_index."
            )
        rows = [row_of.get(node, row_of.get(str(node), -1)) for node in map(plain, pair)]
        if -1 in rows:
            raise ValueError(
                f"The pair {tuple(pair)!r} names {pair[rows.index(-1)]!r}, which is no node of the "
                "graph: add the node, or leave the pair out."
            )
        return rows

    return np.array([rows_of(pair) for pair in listed], np.int64)
