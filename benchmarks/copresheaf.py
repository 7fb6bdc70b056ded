"""A copresheaf convolution beside TopoModelX's and PyG's: 64 channels, forward and backward."""

from pathlib import Path

import torch
from topomodelx.base.conv import Conv
from torch_geometric.nn import GATConv

from benchmarks.graphs import random_edges
from benchmarks.harness import figure, median_ms, table
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import CopresheafConv

SIZES, CHANNELS = (1_000, 50_000), 64


def column(n_nodes: int) -> dict[str, str]:
    adjacency = from_edges(random_edges(n_nodes, 5 * n_nodes), n_nodes, 1).adjacency_matrix(0)
    x = torch.randn(n_nodes, CHANNELS, requires_grad=True)
    cases = {
        "`CopresheafConv`, general maps": (CopresheafConv(CHANNELS), adjacency),
        "with identity maps": (CopresheafConv(CHANNELS, maps="identity"), adjacency),
        "TopoModelX's `Conv`": (Conv(CHANNELS, CHANNELS), adjacency),
        "PyG's `GATConv`, 4 heads": (GATConv(CHANNELS, CHANNELS // 4, 4), adjacency.indices()),
    }

    def ms(layer: torch.nn.Module, neighbourhood: torch.Tensor) -> float:
        return median_ms(lambda: layer(x, neighbourhood).sum().backward(), 0.7, 0.3)

    return {name: f"{figure(ms(*case))} ms" for name, case in cases.items()}


def run(images: Path) -> str:
    torch.manual_seed(0)
    columns = [column(n_nodes) for n_nodes in SIZES]
    rows = ([name, *(each[name] for each in columns)] for name in columns[0])
    return table(["Layer", *(f"{n_nodes:,} nodes" for n_nodes in SIZES)], rows)
