"""Time and memory from 100,000 to a million nodes: NSD with 2 layers and 32 channels."""

from itertools import count
from pathlib import Path

import numpy as np
import torch

import topo_sheaf as ts
from benchmarks.harness import Job, figure, isolated, table
from topo_sheaf.data import Dataset, stratified_splits
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import build_model, predict_logits, preset
from topo_sheaf.training.batches import MiniBatch
from topo_sheaf.training.steps import CHUNK_SIZE

SIZES = (100_000, 300_000, 1_000_000)
CONFIG = preset("random", hidden_channels=32, n_layers=2, batch_size=256)


def task(n_nodes: int) -> tuple[torch.nn.Module, Dataset]:
    """Five random edges a node: the graph has no locality for a cache or a partition to use."""
    rng = np.random.default_rng(0)
    edges, y = rng.integers(n_nodes, size=(5 * n_nodes, 2)), rng.integers(4, size=n_nodes)
    cx = from_edges(edges, n_nodes, x=torch.randn(n_nodes, 32), y=y)
    return build_model(CONFIG, 32, 4), Dataset(cx, stratified_splits(cx.y, 1))


def full_batch_epoch(n_nodes: int) -> Job:
    model, data = task(n_nodes)
    return lambda: ts.fit(model, data, epochs=1, chunk_size=CHUNK_SIZE)


def prediction(n_nodes: int) -> Job:
    model, data = task(n_nodes)
    return lambda: predict_logits(model, data.complex, CHUNK_SIZE).shape


def mini_batch_step(n_nodes: int) -> Job:
    model, data = task(n_nodes)
    batches = MiniBatch(model, data.task, data.splits[0].train, CONFIG)
    losses = (loss for epoch in count(1) for loss in batches.gradients(epoch))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return lambda: (next(losses), optimizer.step(), optimizer.zero_grad())


def row(n_nodes: int) -> list[str]:
    epoch = isolated(full_batch_epoch, n_nodes, seconds=3, warm_up=0)
    logits = isolated(prediction, n_nodes, seconds=1, warm_up=0)
    step = isolated(mini_batch_step, n_nodes, seconds=1, warm_up=0.3)
    times = [f"{figure(epoch.ms / 1e3)} s", f"{figure(logits.ms / 1e3)} s", f"{figure(step.ms)} ms"]
    memory = [f"{figure(timing.gb)} GB" for timing in (epoch, logits, step)]
    return [f"{n_nodes:,}", *map(", ".join, zip(times, memory, strict=True))]


def run(images: Path) -> str:
    header = ["Nodes", "Full-batch epoch in chunks", "Prediction in chunks", "Mini-batch step"]
    return table(header, map(row, SIZES))
