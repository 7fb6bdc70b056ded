"""The layers that follow arcs beside PyG's DirGNNConv: 64 channels, forward and backward."""

from functools import partial
from pathlib import Path

import torch

import topo_sheaf as ts
from benchmarks.harness import figure, median_ms, table
from topo_sheaf import nn

GRAPHS, CHANNELS = ("texas_directed", "chameleon_directed", "squirrel_directed"), 64
LAYERS = {
    "`InOutSheafLayer`": nn.InOutSheafLayer,
    "with identity maps": partial(nn.InOutSheafLayer, maps="identity"),
    "`PhaseSheafLayer`": nn.PhaseSheafLayer,
    "`CooperativeSheafLayer`": nn.CooperativeSheafLayer,
}


def column(name: str) -> list[str]:
    from torch_geometric.nn import DirGNNConv, GCNConv

    cx = ts.load_dataset(name).complex
    x_0 = torch.randn(cx.shape[0], CHANNELS, requires_grad=True)

    def cell(layer: torch.nn.Module, graph: object) -> str:
        return f"{figure(median_ms(lambda: layer(x_0, graph).sum().backward(), 0.5, 0.2))} ms"

    theirs = DirGNNConv(GCNConv(CHANNELS, CHANNELS, cached=True))
    ours = [cell(build(CHANNELS), cx) for build in LAYERS.values()]
    return [*ours, cell(theirs, cx.arcs()[0].T.contiguous())]


def run(images: Path) -> str:
    rows = zip([*LAYERS, "PyG's `DirGNNConv` around `GCNConv`"], *map(column, GRAPHS), strict=True)
    return table(["Layer", *GRAPHS], rows)
