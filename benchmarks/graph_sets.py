"""Lifting a set of molecule-sized graphs, and an epoch on it."""

from pathlib import Path

import networkx as nx
import torch
from torch_geometric.data import Data

import topo_sheaf as ts
from benchmarks.harness import Job, figure, isolated, table
from topo_sheaf.data import GraphSet
from topo_sheaf.training import preset
from topo_sheaf.training.models import build_for

SIZES = (1_000, 10_000)


def molecules(count: int) -> list[Data]:
    """Chains of 15 to 44 nodes, in which a ring of six closes at every tenth node."""
    shapes = []
    for size in range(15, 45):
        edges = [*nx.path_graph(size).edges, *((k, k + 5) for k in range(0, size - 5, 10))]
        shapes.append((size, torch.tensor(edges).T))
    return [
        Data(torch.randn(size, 16), edges.clone(), y=torch.tensor([number % 2]))
        for number, (size, edges) in zip(range(count), shapes * count, strict=False)
    ]


def lifting(count: int) -> Job:
    graphs = molecules(count)
    return lambda: len(GraphSet.of(graphs, max_ring=6))


def epoch(count: int) -> Job:
    dataset = GraphSet.of(molecules(count), max_ring=6)
    config = preset(dataset, epochs=1)
    model = build_for(config, dataset.task.blueprint)
    return lambda: ts.fit(model, dataset, config=config).best.number


def run(images: Path) -> str:
    def cell(step: object, count: int) -> str:
        ms, gb, _ = isolated(step, count, seconds=0.1, warm_up=0)
        return f"{figure(ms / 1000)} s, {figure(gb)} GB"

    steps = {"Lift, with rings": lifting, "An epoch of the default model": epoch}
    rows = ([name, *(cell(step, count) for count in SIZES)] for name, step in steps.items())
    return table(["Step", *(f"{count:,} graphs" for count in SIZES)], rows)
