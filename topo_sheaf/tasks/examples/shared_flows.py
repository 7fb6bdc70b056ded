"""Predictions for whole edge flows that all lie on one complex."""

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.lifting.flows import reference_flows
from topo_sheaf.tasks.examples.base import Examples, Sampler
from topo_sheaf.tasks.examples.keys import hash_edges, hash_ids

#: A prediction takes as many flows at a time as have this many edges in all.
EDGES_AT_ONCE = 2**17


class SharedFlows(Examples):
    """Flows on one complex. They are kept sparse, and only a batch of them is made dense.

    Parameters
    ----------
    cx : Complex
    flows : torch.Tensor, shape = (n_flows, n_edges) or (n_flows, n_edges, in_channels)
        Dense or sparse.
    ids : sequence, optional
        The name of each flow.
    reference : bool or torch.Tensor
        Whether the model gets `reference_flows`, or the flows to take in their place.
    scale : list of float, optional
        What each channel is divided by: by default, the typical size of its non-zero values.
    """

    kind, model_task = "shared flow", "flow"

    def __init__(
        self,
        cx: Complex,
        flows: Tensor,
        ids: Sequence[Hashable] | None = None,
        reference: bool | Tensor = True,
        scale: Sequence[float] | None = None,
    ) -> None:
        self.complex, self._values = cx, _as_rows(flows, len(cx.edges))
        self.given = {"flows": flows, "ids": ids}
        self._ids = range(len(flows)) if ids is None else list(ids)
        if len(set(self._ids)) != len(flows) or len(self._ids) != len(flows):
            raise ValueError(f"ids must hold a different name for each of the {len(flows)} flows.")
        self.n_channels = self._values.shape[1] // len(cx.edges)
        channel = self._values.indices % self.n_channels
        if scale is None:
            squares = np.bincount(channel, self._values.data**2, self.n_channels)
            counts = np.bincount(channel, minlength=self.n_channels)
            scale = [float(f"{size:.4g}") or 1.0 for size in np.sqrt(squares / counts.clip(min=1))]
        if len(scale) != self.n_channels:
            raise ValueError(f"The run takes {len(scale)} channels, but got {self.n_channels}.")
        self._values.data /= np.array(scale)[channel]
        self.scale, self.mesh = list(scale), _fingerprint(cx) if reference is True else None
        if isinstance(reference, bool):
            self.reference = reference_flows(cx) if reference else None
        else:
            self.reference = self.given["reference"] = _checked_reference(reference, len(cx.edges))

    def __len__(self) -> int:
        return self._values.shape[0]

    @property
    def ids(self) -> Sequence[Hashable]:
        return self._ids

    @cached_property
    def features(self) -> Tensor:  # type: ignore[override]
        """The scaled flows, as a sparse ``(n_flows, n_edges, in_channels)`` tensor."""
        entries, shape = self._values.tocoo(), (len(self), len(self.complex.edges), self.n_channels)
        index = np.stack([entries.row, *np.divmod(entries.col, self.n_channels)])
        values = torch.from_numpy(entries.data)
        return torch.sparse_coo_tensor(
            torch.from_numpy(index), values, shape, check_invariants=False, is_coalesced=True
        )

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        return () if self.reference is None else (torch.arange(len(self)), self.reference)

    @property
    def sizes(self) -> dict[str, Any]:
        n_references = 0 if self.reference is None else self.reference.shape[1]
        return {"in_channels": self.n_channels, "reference_channels": n_references}

    @property
    def settings(self) -> dict[str, Any]:
        return {"scale": self.scale, "mesh": self.mesh, "reference": self.reference is not None}

    @classmethod
    def rebuild(
        cls,
        cx: Complex,
        settings: Mapping[str, Any],
        flows: Tensor | None = None,
        ids: Sequence[Hashable] | None = None,
        reference: Tensor | None = None,
    ) -> Self:
        if flows is None:
            raise ValueError("The run predicts for flows: give them with --flows, or flows=.")
        if settings["mesh"] not in (None, _fingerprint(cx)):
            raise ValueError(
                "The run measures directions on the complex that it was trained on, but this one "
                "has other node ids, edges or faces. Give the same complex, in any order."
            )
        if (reference is not None) != (settings["reference"] and settings["mesh"] is None):
            remedy = "give them as reference=" if reference is None else "leave out reference="
            own = "with" if reference is None else "without"
            raise ValueError(f"The run was trained {own} reference flows of your own: {remedy}.")
        chosen = settings["reference"] if reference is None else reference
        return cls(cx, flows, ids, chosen, settings["scale"])

    def id_names(self, node_id: str) -> str:
        return "flow"

    def keys(self) -> Tensor:
        """Hash each id with the flow's magnitudes, which the order of the nodes does not change."""
        rounded = torch.from_numpy(abs(self._values.data)).bfloat16().view(torch.int16).numpy()
        places = hash_edges(self.complex)[self._values.indices // self.n_channels]
        keys = hash_ids(self.ids).copy()
        np.add.at(keys, self._values.tocoo().row, places * rounded)
        return torch.from_numpy(keys)

    def normalized(self, norm: str) -> Self:
        raise ValueError("The data has flows, not node features: leave out feature_norm.")

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        flows = {"flow_indices": self.features.indices(), "flow_values": self.features.values()}
        own = {"reference": self.given["reference"]} if "reference" in self.given else {}
        return {"labels": y} | flows | own

    def _select(self, rows: np.ndarray) -> Self:
        part = copy.copy(self)
        vars(part).pop("features", None)
        part._values, part._ids = self._values[rows], [self._ids[row] for row in rows]
        return part

    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        return lambda rows, _: (self._select(rows), torch.arange(len(rows)))

    def parts(self, rows: Tensor | None) -> Iterator[tuple[Examples, Tensor | None]]:
        wanted = np.arange(len(self)) if rows is None else rows.cpu().numpy()
        count = max(1, EDGES_AT_ONCE // len(self.complex.edges))
        for start in range(0, len(wanted), count):
            yield self._select(wanted[start : start + count]), None


def _as_rows(flows: Tensor, n_edges: int) -> sparse.csr_array:
    """Check the flows, and return a row for each, with an edge's channels side by side."""
    if not isinstance(flows, Tensor):
        raise TypeError(f"flows must be a torch.Tensor, but got {type(flows).__name__}.")
    if flows.ndim not in (2, 3) or flows.shape[1] != n_edges or not flows.numel():
        raise ValueError(
            f"flows has shape {tuple(flows.shape)}, but expected (n_flows, {n_edges}) or "
            f"(n_flows, {n_edges}, in_channels): a value on each edge, for one flow or more."
        )
    flows = flows.detach().cpu().to_sparse_coo().coalesce()
    index, values = flows.indices().numpy(), flows.values().double().numpy()
    if not np.isfinite(values).all():
        row = index[0, np.isfinite(values).argmin()]
        raise ValueError(f"Flow {row} holds NaN or infinity: give 0 where nothing flows.")
    columns = np.ravel_multi_index(tuple(index[1:]), flows.shape[1:])
    rows = sparse.csr_array((values, (index[0], columns)), (len(flows), flows.shape[1:].numel()))
    rows.eliminate_zeros()
    return rows


def _checked_reference(reference: Tensor, n_edges: int) -> Tensor:
    shape = tuple(getattr(reference, "shape", ()))
    if not isinstance(reference, Tensor) or len(shape) != 2 or shape[0] != n_edges or not shape[1]:
        raise ValueError(
            f"reference must be True, False or a tensor of shape ({n_edges}, n_references), but "
            f"got {type(reference).__name__} of shape {shape}."
        )
    if not reference.isfinite().all():
        raise ValueError("The reference flows hold NaN or infinity: they must be finite.")
    return reference.detach()


def _fingerprint(cx: Complex) -> str:
    """Hash the edges and the faces, on which `reference_flows` depends."""
    edges, sides = hash_edges(cx), cx.incidence(2)
    faces = np.zeros(sides.shape[1], np.int64)
    np.add.at(faces, sides.cells.cpu().numpy(), edges[sides.faces.cpu().numpy()])
    return f"{int(np.append(edges, faces * faces).sum()) % 2**64:016x}"
