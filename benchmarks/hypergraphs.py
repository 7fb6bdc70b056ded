"""Our hypergraph layer beside PyG's `HypergraphConv`: 64 channels, forward and backward."""

from pathlib import Path

import numpy as np
import torch

import topo_sheaf as ts
from benchmarks.harness import QUICK, Job, isolated, table
from topo_sheaf.lifting import from_hyperedges

#: The number of nodes, of hyperedges, and of members in each.
CASES = [(2000, 1000, 4), (2000, 80_000, 9), (100_000, 1, 100_000)]


def layer_pass(n_nodes: int, n_hyperedges: int, size: int, ours: bool) -> Job:
    from torch_geometric.nn import HypergraphConv

    rng = np.random.default_rng(0)
    cx = from_hyperedges([rng.choice(n_nodes, size, False) for _ in range(n_hyperedges)], n_nodes)
    x_0 = torch.randn(n_nodes, 64, requires_grad=True)
    if ours:
        layer = ts.nn.HypergraphSheafLayer(64)
        return lambda: layer(x_0, cx)[0].sum().backward()
    conv, index = HypergraphConv(64, 64), cx.incidence_matrix(1).indices()
    return lambda: conv(x_0, index).sum().backward()


def run(images: Path) -> str:
    rows = [
        [f"{count:,}" for count in case]
        + [isolated(layer_pass, *case, ours, **QUICK).ms for ours in (True, False)]
        for case in CASES
    ]
    return table(["Nodes", "Hyperedges", "Members", "topo_sheaf, ms", "PyG, ms"], rows)
