"""An epoch for each kind of target, on nodes and on edges."""

from pathlib import Path

import torch

import topo_sheaf as ts
from benchmarks.graphs import random_edges
from benchmarks.harness import Job, figure, isolated, table
from topo_sheaf.data import Dataset, Split
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import preset
from topo_sheaf.training.models import build_for

#: For each number of nodes, the epochs of one timed call, over which its set-up is spread.
SIZES = {1_000: 30, 50_000: 3}
CASES = {
    "4 classes on nodes": (0, lambda n: torch.randint(4, (n,))),
    "4 amounts on nodes": (0, lambda n: torch.randn(n, 4)),
    "50 labels on nodes": (0, lambda n: (torch.rand(n, 50) < 0.1).float()),
    "1 amount on edges": (1, torch.randn),
}


def epochs(case: str, n_nodes: int) -> Job:
    rank, draw = CASES[case]
    cx = from_edges(random_edges(n_nodes, 5 * n_nodes), n_nodes, x=torch.randn(n_nodes, 32))
    part = torch.arange(cx.shape[rank]) % 5
    data = Dataset(cx, Split(part < 3, part == 3, part == 4), rank=rank, labels=draw(len(part)))
    model = build_for(preset(data), data.task.blueprint)
    return lambda: ts.fit(model, data, epochs=SIZES[n_nodes]).best.number


def run(images: Path) -> str:
    def cell(case: str, n_nodes: int) -> str:
        ms, gb, _ = isolated(epochs, case, n_nodes, seconds=0.3, warm_up=0)
        return f"{figure(ms / SIZES[n_nodes])} ms, {figure(gb)} GB"

    rows = ([case, *(cell(case, n_nodes) for n_nodes in SIZES)] for case in CASES)
    return table(["Task", *(f"{n_nodes:,} nodes" for n_nodes in SIZES)], rows)
