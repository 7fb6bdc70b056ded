"""Data sets of edge flows, and a generated one of walks round holes."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.lifting import from_simplices
from topo_sheaf.tasks.building import make_task
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.flows import Flows
from topo_sheaf.tasks.examples.partial_flows import FlowAmounts, PartialFlow
from topo_sheaf.tasks.examples.shared_flows import SharedFlows
from topo_sheaf.tasks.splits import Split, stratified_splits
from topo_sheaf.tasks.task import Task

SIDE, HOLES = 8, (18, 45)
RIM = np.array([1, SIDE + 1, SIDE, -1, -SIDE - 1, -SIDE])
"""The steps from a node of the triangulated grid to its six neighbours, in order round it."""


@dataclass(frozen=True, eq=False, repr=False)
class FlowDataset(Dataset):
    """Edge flows with a class or amounts for each whole flow. The splits list flows, not nodes.

    The flows share one complex or, given `batch`, lie side by side on a disjoint union. A flow has
    a value for each of ``complex.edges``, which runs from the edge's lower node to its higher one.

    Parameters
    ----------
    complex, splits, metric, name
        As in `Dataset`, but the complex needs no features or labels.
    flows : torch.Tensor, shape = (n_flows, n_edges) or (n_flows, n_edges, in_channels)
        Dense or sparse. With `batch`, the shape is ``(n_edges, in_channels)``.
    labels : array_like
        The target of each flow, as in `Dataset`.
    batch : torch.Tensor, shape = (n_edges,), optional
        The number of the flow that each edge of a disjoint union belongs to.
    ids : sequence, optional
        The names of flows that share a complex, for the predictions.
    reference : bool or torch.Tensor of shape (n_edges, n_references)
        For flows that share a complex, the fixed flows by which a model tells a flow from its
        reverse. True takes `reference_flows`, which ties a run to this complex.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.cycle_graph("abc"))
    >>> flows = ts.lifting.path_flows(cx, ["abc", "cba"] * 5)
    >>> FlowDataset(cx, flows=flows, labels=["forth", "back"] * 5).reference_channels
    128
    """

    flows: Tensor = field(kw_only=True)
    labels: Any = field(kw_only=True)
    batch: Tensor | None = field(default=None, kw_only=True)
    ids: Sequence[Hashable] | None = field(default=None, kw_only=True)
    reference: bool | Tensor = field(default=True, kw_only=True)

    def _examples(self) -> Examples:
        if self.batch is None:
            return SharedFlows(self.complex, self.flows, self.ids, self.reference)
        if self.ids is not None or not isinstance(self.reference, bool):
            raise ValueError(
                "ids and reference are for flows that share a complex: leave them out, or batch."
            )
        return Flows(self.complex, self.flows, self.batch, len(self.labels))

    @property
    def reference_channels(self) -> int:
        """The number of reference flows, which a `FlowClassifier` must be built for."""
        return self.task.examples.sizes.get("reference_channels", 0)


@dataclass(frozen=True, eq=False, repr=False)
class PartialFlowDataset(Dataset):
    """One flow, known on some edges, that is to be filled in. The splits list edges.

    A model sees the flow on the training edges only.

    Parameters
    ----------
    complex, metric, name
        As in `Dataset`, but the complex needs no features or labels.
    splits : sequence of Split, optional
        By default ten 80/10/10 splits of the known edges.
    flows : torch.Tensor, shape = (n_edges,)
        The flow along each edge, from its lower node to its higher one, or NaN if it is unknown.
    """

    flows: Tensor = field(kw_only=True)

    def _make_task(self) -> Task:
        if self.target not in (None, "regress") or self.labels is not None:
            raise ValueError("The flows are the amounts to predict: leave out labels and the task.")
        task = make_task(
            PartialFlow(self.complex, self.flows), self.flows.double(),
            tuple(self.splits) or partial(stratified_splits, train=0.8, val=0.1), target="regress",
            names=self.names or ["flow"], metric=self.metric, loss=self.loss,
            class_weight=self.class_weight,
        )  # fmt: skip
        return replace(task, target=FlowAmounts(**vars(task.target)))


def trajectories(max_rank: int = 1) -> FlowDataset:
    """Closed walks on a mesh with two holes, classed by whether they go round a hole.

    Each of 300 walks has its own copy of the mesh, and runs along part of a hole's rim, with the
    hole inside it or outside. On average, either class's walks are as long and follow as much rim.
    The 200 that train and validate share their orientations. Each of the 100 test walks has its
    nodes renumbered at random, which reverses about half of its edges and triangles: the test of
    Bodnar et al. (2021, arXiv 2103.03212).
    """
    from scipy.sparse import csr_array

    n_walks, n_seen, n_nodes, rng = 300, 200, SIDE**2, np.random.RandomState(0)
    corners = np.arange(n_nodes).reshape(SIDE, SIDE)[:-1, :-1].reshape(-1, 1, 1)
    faces = (corners + np.array([[0, *RIM[:2]], [0, *RIM[1:3]]])).reshape(-1, 3)
    filled, labels = np.isin(faces, HOLES).sum(1) == 0, torch.arange(n_walks) % 2
    simplices, loops = [], []
    for index in range(n_walks):
        rows = index * n_nodes + (
            rng.permutation(n_nodes) if index >= n_seen else np.arange(n_nodes)
        )
        simplices.append(rows[faces[filled]])
        inside = rows[faces[_region(faces, filled, bool(labels[index]), rng)]]
        loops.append(inside[:, :: rng.choice([-1, 1])])
    cx = from_simplices(np.concatenate(simplices), n_walks * n_nodes, max_rank)

    # Going round every face of a region leaves only the walk along its border.
    tails = np.concatenate(loops)
    steps = np.ones(tails.size), (tails.ravel(), np.roll(tails, 1, axis=1).ravel())
    counts = csr_array(steps, shape=cx.shape[:1] * 2)
    net = (counts - counts.T)[tuple(cx.edges.T.numpy())]
    flows = torch.tensor(net, dtype=torch.get_default_dtype())[:, None]

    seen, test = stratified_splits(labels[:n_seen], train=0.75), torch.arange(n_seen, n_walks)
    splits = [Split(split.train, torch.cat([split.val, split.test]), test) for split in seen]
    batch = cx.edges[:, 0] // n_nodes
    return FlowDataset(
        cx, splits, "accuracy", "trajectories", flows=flows, batch=batch, labels=labels
    )


def _region(
    faces: np.ndarray, filled: np.ndarray, with_hole: bool, rng: np.random.RandomState
) -> np.ndarray:
    """Mark the faces around a few nodes that start at a hole's rim, and perhaps the hole's too."""
    hole = rng.choice(HOLES)
    rim = hole + np.roll(RIM, rng.randint(6))
    core = list(rim[: rng.randint(1, 4)])
    for _ in range(rng.randint(4)):
        core.append(rng.choice(np.setdiff1d(faces[filled & np.isin(faces, core).any(1)], rim)))
    return (filled & np.isin(faces, core).any(1)) | (with_hole & (faces == hole).any(1))
