"""Filling in a flow that is known on some edges only."""

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor, nn

from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.heads.flows import FlowFillingHead
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.keys import hash_edges, hash_rows
from topo_sheaf.tasks.targets.amounts import Amounts
from topo_sheaf.tasks.targets.base import Loss

Mask = NDArray[np.bool_]

#: The model starts from a least-squares estimate with each of these penalties. Jia et al. take 0.1.
PENALTIES = (0.1, 0.5, 2.0)
#: The share of the training edges that an epoch hides from the model, and predicts.
HIDDEN_SHARE = 0.2
#: To predict every edge, the known ones are hidden in this many groups, one after another.
N_FOLDS = 5


def least_squares_flow(
    cx: Complex, flow: NDArray[np.float64], seen: Mask, penalty: float
) -> NDArray[np.float64]:
    """Fill in the edges that are not `seen`, so that flow is conserved as nearly as possible.

    It minimises ‖B f‖² + penalty² ‖f‖² over those edges, where B f is the net flow into each node
    (Jia, Schaub, Segarra and Benson, KDD 2019, https://arxiv.org/abs/1905.07451).
    """
    edges, n_nodes = cx.edges.cpu().numpy(), cx.shape[0]
    signs, starts = np.tile([-1.0, 1.0], len(edges)), np.arange(0, edges.size + 1, 2)
    gradient = sparse.csr_array((signs, edges.ravel(), starts), (len(edges), n_nodes))
    result, free = np.where(seen, flow, 0), gradient[np.flatnonzero(~seen)]
    matrix = (free.T @ free + penalty**2 * sparse.eye_array(n_nodes)).tocsr()
    jacobi = sparse.diags_array(1 / matrix.diagonal())
    potential, failed = cg(matrix, gradient.T @ result, rtol=1e-7, M=jacobi)
    if failed:
        raise RuntimeError("The least-squares estimate of the flow did not converge.")
    result[~seen] = -(free @ potential)
    return result


class PartialFlow(Examples):
    """The edges of a complex, whose flows are predicted from those on the other edges.

    The model reads a batch of signals. Each is the flow with some edges hidden, and its
    least-squares estimates. An example is one edge of one signal.
    """

    kind, model_task, signed = "edge flow", "flow", True

    def __init__(self, cx: Complex, flow: Tensor) -> None:
        if not isinstance(flow, Tensor):
            raise TypeError(f"flows must be a torch.Tensor, but got {type(flow).__name__}.")
        if flow.shape != (len(cx.edges),) or flow.isinf().any():
            raise ValueError(
                f"flows has shape {tuple(flow.shape)} or is infinite, but expected a number for "
                f"each of the {len(cx.edges)} edges, with NaN where it is unknown."
            )
        self.complex, self.given = cx, {"flows": flow}
        self.flow = flow.detach().cpu().double().numpy()
        if not np.nan_to_num(self.flow).any():
            raise ValueError("No edge has a known flow other than 0, so nothing can be filled in.")
        self.seen, self.rows = ~np.isnan(self.flow)[None], np.arange(len(flow))

    def _view(self, seen: Mask, rows: NDArray[np.int64]) -> Self:
        """Return the examples `rows` of the signals that show the edges `seen`, a row for each."""
        view = copy.copy(self)
        vars(view).pop("features", None)
        view.seen, view.rows = seen, rows
        return view

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def ids(self) -> Sequence[Hashable]:
        return self.complex.cells(1)

    def id_names(self, node_id: str) -> tuple[str, ...]:
        return "source", "target"

    def keys(self) -> Tensor:
        sizes = torch.from_numpy(np.nan_to_num(abs(self.flow), nan=-1))
        return torch.from_numpy(hash_edges(self.complex) + hash_rows(sizes[:, None]))

    def normalized(self, norm: str) -> Self:
        raise ValueError("The data has flows, not node features: leave out feature_norm.")

    @property
    def unit(self) -> float:
        """The typical size of the flows that the model sees, by which its input is divided."""
        values = self.flow[self.seen.any(0)]
        return float(np.sqrt(np.square(values).sum() / max(len(values), 1))) or 1.0

    @cached_property
    def features(self) -> Tensor:  # type: ignore[override]
        """Each signal's estimates, and then its seen values: ``(n_signals, n_edges, channels)``."""
        flow = self.flow / self.unit
        signals = [
            [least_squares_flow(self.complex, flow, seen, penalty) for penalty in PENALTIES]
            + [np.where(seen, flow, 0)]
            for seen in self.seen
        ]
        return torch.from_numpy(np.array(signals)).mT.contiguous()

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        rows = torch.from_numpy(self.rows)
        return rows, self.features.flatten(0, 1)[rows, :-1], torch.tensor(self.unit)

    @property
    def sizes(self) -> dict[str, Any]:
        return {"in_channels": len(PENALTIES) + 1}

    @classmethod
    def head(
        cls,
        settings: Mapping[str, Any],
        ranks: Sequence[int],
        n_outputs: int,
        config: Mapping[str, Any],
    ) -> nn.Module:
        return FlowFillingHead(config["hidden_channels"], len(PENALTIES))

    @classmethod
    def rebuild(cls, cx: Complex, settings: Mapping[str, Any], flows: Tensor | None = None) -> Self:
        if flows is None:
            raise ValueError("The run fills in a flow: give its known part as --flows or flows=.")
        return cls(cx, flows)

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        raise ValueError(
            "A flow is filled in on the whole graph: leave out batch_size, and use chunk_size to "
            "save memory."
        )

    def without(self, rows: Tensor) -> Self:
        seen = self.seen.copy()
        seen[:, rows.cpu().numpy()] = False
        return self._view(seen, self.rows)

    def draw(self, rows: Tensor, seed: int, epoch: int) -> tuple[Examples, Tensor]:
        """Hide some of the training edges, to be predicted from the others."""
        shuffled = np.random.default_rng([seed, epoch]).permutation(rows.cpu().numpy())
        hidden = shuffled[: max(1, round(HIDDEN_SHARE * len(rows)))]
        seen = self.without(torch.from_numpy(hidden)).seen
        return self._view(seen, hidden), torch.from_numpy(self.flow[hidden, None])

    def parts(self, rows: Tensor | None) -> Iterator[tuple[Examples, Tensor | None]]:
        """Score `rows` from the seen edges, or predict all edges, none from its own value.

        An unknown edge is then predicted from all known ones, and a known one from the other folds.
        """
        if rows is not None:
            yield self, rows
            return
        known = ~np.isnan(self.flow)
        fold = np.where(known, hash_edges(self.complex) % N_FOLDS, N_FOLDS)
        seen = known & (fold != np.arange(N_FOLDS + 1)[:, None])
        yield self._view(seen, fold * len(fold) + np.arange(len(fold))), None

    def heuristics(self, rows: Tensor) -> dict[str, Tensor]:
        return {"least squares": self.features[0, rows.cpu(), :1] * self.unit}


class FlowAmounts(Amounts):
    """Flows that a model returns in their own unit, so that it can fill in flows of any size."""

    def fitted(self, y: Tensor) -> Self:
        return super().fitted(torch.ones(1, 1))

    def default_loss(self, y: Tensor) -> Loss:
        loss, size = super().default_loss(y), float(y.square().nanmean().sqrt()) or 1.0
        return lambda outputs, y: loss(outputs / size, y / size)
