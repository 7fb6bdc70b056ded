"""An epoch of NSD, beside the baseline, PyG's GCN and, if it is importable, sheaf-mpnn."""

import ctypes
import platform
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import topo_sheaf as ts
from benchmarks.baseline import Baseline
from benchmarks.harness import Job, Timing, epoch, figure, steady, table
from benchmarks.workloads import WORKLOADS, Workload
from topo_sheaf.data import Dataset
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.models.network import Network
from topo_sheaf.training.steps import model_inputs


def load(name: str) -> tuple[Dataset, Workload]:
    return ts.load_dataset(name).normalized(), WORKLOADS[name]


def ours(name: str) -> Job:
    data, size = load(name)
    model = size.nsd(data.in_channels, data.n_classes)
    inputs = model_inputs(model, data.complex, data.x_0)
    return epoch(model, lambda: inputs, data.y)


def baseline(name: str) -> Job:
    data, size = load(name)
    x = data.x_0.to_dense()
    model = Baseline(size, data.complex.edges, x.shape, data.n_classes)
    return epoch(model, lambda: [x], data.y, fused=False)


def baseline_keeping_memory(name: str) -> Job:
    """Tell glibc never to hand memory back, which spares the baseline its page faults."""
    mmap_max, trim_threshold = -4, -1
    ctypes.CDLL(None).mallopt(mmap_max, 0)
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    return baseline(name)


def sheaf_mpnn(name: str) -> Job:
    from sheaf_mpnn import NSDModel, NSDVariant

    data, size = load(name)
    model = NSDModel(
        data.in_channels,
        data.n_classes,
        stalk_dim=size.stalk_dim + len(size.fixed),
        hidden_dim=size.features,
        num_layers=size.n_layers,
        variant=NSDVariant[size.maps.upper()],
        input_dropout=size.input_dropout,
        dropout=size.dropout,
    )
    inputs = data.x_0.to_dense(), data.complex.adjacency_matrix(0).indices()
    return epoch(model, lambda: inputs, data.y)


class GCN(Network):
    """PyG's layers, as wide and as many as NSD's, with torch's encoder and dropout or with ours."""

    def __init__(self, size: Workload, data: Dataset, tuned: bool) -> None:
        from torch_geometric.nn import GCNConv

        width, rates = size.channels, (size.dropout, size.input_dropout)
        super().__init__(data.in_channels, width, data.n_classes, *rates, size.encoder_layers)
        self.layers.extend(GCNConv(width, width, cached=True) for _ in range(size.n_layers))
        self.accepts_sparse = tuned

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        drop = dropout if self.accepts_sparse else functional.dropout
        if self.accepts_sparse:
            x = self.encode(x)
        else:
            x = functional.elu(self.encoder(drop(x, self.input_dropout, self.training)))
            x = (self.second or nn.Identity())(drop(x, self.dropout, self.training))
        for layer in self.layers:
            x = functional.elu(layer(drop(x, self.dropout, self.training), adjacency))
        return self.readout(x)


def gcn(name: str, tuned: bool = False) -> Job:
    return gcn_epoch(*load(name), tuned)


def gcn_epoch(data: Dataset, size: Workload, tuned: bool) -> Job:
    model = GCN(size, data, tuned)
    x, _, adjacency = model_inputs(model, data.complex, data.x_0)
    inputs = x, torch.Tensor.to_sparse_csr(adjacency)
    return epoch(model, lambda: inputs, data.y)


def measure(name: str) -> dict[str, Timing]:
    timings = {"baseline": steady(baseline, name)}
    if platform.libc_ver()[0] == "glibc":
        timings["keeping memory"] = steady(baseline_keeping_memory, name)
    if find_spec("sheaf_mpnn"):
        timings["sheaf-mpnn"] = steady(sheaf_mpnn, name)
    timings["GCN"], timings["tuned GCN"] = steady(gcn, name), steady(gcn, name, True)
    return timings | {"topo_sheaf": steady(ours, name)}


def plot(results: dict[str, dict[str, Timing]], path: Path) -> None:
    from matplotlib.figure import Figure

    ax = Figure(figsize=(7, 3.2), layout="constrained").subplots()
    styles = {"baseline": "s", "sheaf-mpnn": "D", "GCN": "^", "topo_sheaf": "o"}
    colours = "#999999", "#E69F00", "#009E73", "#0072B2"
    for (who, marker), colour in zip(styles.items(), colours, strict=True):
        if times := [timings[who].ms for timings in results.values() if who in timings]:
            ax.plot(times, list(results), marker, color=colour, label=who, markersize=8)
    ax.set(xscale="log", xlabel="milliseconds an epoch")
    ax.invert_yaxis()
    ax.grid(axis="y", color="0.9")
    ax.legend(loc="upper right")
    ax.figure.savefig(path, dpi=100)


def run(images: Path) -> str:
    results = {name: measure(name) for name in WORKLOADS}
    plot(results, images / "speed.png")
    others = [who for who in results["texas"] if who != "topo_sheaf"]

    def row(name: str, timings: dict[str, Timing]) -> list[object]:
        own = timings["topo_sheaf"]
        cells = (f"{figure(timings[who].ms)} ({timings[who].ms / own.ms:.2f}×)" for who in others)
        return [name, own.ms, *cells, f"{own.gb:.2f} / {timings['baseline'].gb:.2f}"]

    header = ["Workload", "topo_sheaf", *others, "GB, ours / baseline"]
    return table(header, (row(*item) for item in results.items()))
