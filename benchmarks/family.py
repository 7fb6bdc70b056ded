"""Each relative of the plain sheaf layer beside it: 64 channels, forward and backward."""

from functools import partial
from pathlib import Path

import torch

import topo_sheaf as ts
from benchmarks.harness import figure, median_ms, table, timed
from topo_sheaf import nn
from topo_sheaf.core.graph import read_graph

GRAPHS, CHANNELS = ("texas", "minesweeper", "chameleon", "squirrel"), 64
LAYERS = {
    "`SheafDiffusionLayer`": nn.SheafDiffusionLayer,
    "with identity maps": partial(nn.SheafDiffusionLayer, maps="identity"),
    "`ConnectionLayer`": nn.ConnectionLayer,
    "`SheafAttentionLayer`": nn.SheafAttentionLayer,
    "`SheafWaveLayer`": nn.SheafWaveLayer,
    "`PolynomialSheafLayer`": nn.PolynomialSheafLayer,
    "`BundleLayer`": nn.BundleLayer,
    "`CooperativeSheafLayer`": nn.CooperativeSheafLayer,
    "`ResidualSheafLayer`": nn.ResidualSheafLayer,
}


def column(name: str) -> list[str]:
    dataset = ts.load_dataset(name)
    cx = dataset.complex
    matrices = cx.incidence_matrix(1), cx.adjacency_matrix(0)
    x_0, previous = torch.randn(2, cx.shape[0], CHANNELS).unbind()
    x_0.requires_grad_()

    def layer_ms(layer: torch.nn.Module) -> float:
        extra = {"previous": previous} if isinstance(layer, nn.SheafWaveLayer) else {}
        return median_ms(lambda: layer(x_0, *matrices, **extra).sum().backward(), 0.5, 0.2)

    plain, *others = (layer_ms(build(CHANNELS)) for build in LAYERS.values())
    features = dataset.features.to_sparse()
    once, _ = timed(
        lambda: nn.ConnectionLayer(CHANNELS).restriction_maps(features, read_graph(*matrices))
    )
    return [f"{figure(plain)} ms", *(f"{ms / plain:.1f}×" for ms in others), f"{figure(once)} s"]


def run(images: Path) -> str:
    torch.manual_seed(0)
    rows = zip([*LAYERS, "The input's connection, once"], *map(column, GRAPHS), strict=True)
    return table(["Layer", *GRAPHS], rows)
