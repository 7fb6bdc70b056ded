"""What features on the edges add to an epoch of NSD."""

from pathlib import Path

import torch

import topo_sheaf as ts
from benchmarks.graphs import random_edges
from benchmarks.harness import Job, epoch, figure, median_ms, table
from topo_sheaf.lifting import from_edges

SIZES, WIDTHS = (1_000, 50_000), (0, 4, 64)


def job(n_nodes: int, width: int) -> Job:
    cx = from_edges(random_edges(n_nodes, 5 * n_nodes), n_nodes, x=torch.randn(n_nodes, 32))
    cx = cx.replace(x_1=torch.randn(cx.shape[1], width) if width else None)
    model = ts.nn.NSD(32, 64, 4, edge_channels=width)
    return epoch(model, lambda: (cx.x_0, cx), torch.arange(n_nodes) % 4)


def run(images: Path) -> str:
    rows = [
        [str(width), *(f"{figure(median_ms(job(n, width), 1, 0.5))} ms" for n in SIZES)]
        for width in WIDTHS
    ]
    return table(["Edge features", *(f"{n:,} nodes" for n in SIZES)], rows)
