"""Classifying paths on one mesh, and filling in a flow, on small and large triangulated grids."""

from pathlib import Path

import numpy as np
import torch

import topo_sheaf as ts
from benchmarks.graphs import lattice
from benchmarks.harness import Job, isolated, table, timed
from topo_sheaf.lifting import from_edges, path_flows
from topo_sheaf.training import train

CASES = [("paths", 12, 200), ("paths", 60, 200), ("filling in", 20, 1), ("filling in", 180, 1)]
EPOCHS = 2


def dataset(task: str, side: int, n_flows: int) -> ts.data.Dataset:
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    diagonals = np.column_stack([corners, corners + side + 1])
    cx = from_edges(np.vstack([lattice(side, side), diagonals]), side * side, 2)
    if task == "filling in":
        flow = cx.incidence_matrix(2) @ torch.randn(cx.shape[2])
        return ts.data.PartialFlowDataset(cx, flows=flow)
    rows = [range(k % side * side, (k % side + 1) * side) for k in range(n_flows)]
    paths = [row[:: 1 - 2 * (k % 2)] for k, row in enumerate(rows)]
    return ts.data.FlowDataset(cx, flows=path_flows(cx, paths), labels=torch.arange(n_flows) % 2)


def flows(task: str, side: int, n_flows: int) -> Job:
    train(dataset(task, 4, 20), splits=1, epochs=1)  # Imports are not timed.

    def job() -> list[float]:
        building, data = timed(lambda: dataset(task, side, n_flows))
        training, _ = timed(lambda: train(data, splits=1, epochs=EPOCHS))
        return [len(data.complex.edges), building, training / EPOCHS]

    return job


def run(images: Path) -> str:
    rows = []
    for task, side, n_flows in CASES:
        timing = isolated(flows, task, side, n_flows, seconds=0, warm_up=0)
        n_edges, *seconds = timing.result
        rows.append([task, n_flows, f"{n_edges:,}", *seconds, timing.gb])
    return table(["Task", "Flows", "Edges", "Building, s", "An epoch, s", "GB"], rows)
