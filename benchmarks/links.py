"""An epoch of link prediction, beside one of node classification with the same model."""

import statistics
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.graphs import random_edges
from benchmarks.harness import Job, figure, isolated, table
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import train

#: The number of epochs to time for each number of nodes.
EPOCHS = {1_000: 50, 100_000: 3}
CASES = {
    "Nodes, 64 features": ("classify", True),
    "Links, 64 features": ("link", True),
    "Links, no features, so positions": ("link", False),
}


def epochs(n_nodes: int, case: str) -> Job:
    """Return a job that trains one split, and gives the median milliseconds between its epochs."""
    task, has_features = CASES[case]
    x, y = torch.randn(n_nodes, 64) if has_features else None, torch.randint(4, (n_nodes,))
    cx = from_edges(random_edges(n_nodes, 5 * n_nodes), n_nodes, 1, x=x, y=y)

    def job() -> float:
        ends: list[float] = []
        settings = {"task": task, "splits": 1, "epochs": EPOCHS[n_nodes] + 1}
        train(cx, callback=lambda _: ends.append(time.perf_counter()), **settings)
        return 1e3 * statistics.median(np.diff(ends))

    return job


def run(images: Path) -> str:
    rows = {case: [case] for case in CASES}
    for n_nodes in EPOCHS:
        for case, row in rows.items():
            _, gb, ms = isolated(epochs, n_nodes, case, seconds=0.01, warm_up=0)
            row.append(f"{figure(ms)} ms, {figure(gb)} GB")
    return table(["Task", *(f"{n_nodes:,} nodes" for n_nodes in EPOCHS)], rows.values())
