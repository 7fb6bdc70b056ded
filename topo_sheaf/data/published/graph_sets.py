"""Readers of the published sets of graphs and of surfaces."""

import json
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.data.graph_set import GraphSet
from topo_sheaf.lifting import from_edges, from_simplices
from topo_sheaf.tasks.splits import stratified_splits

BONDS = ("aromatic", "single", "double", "triple")


def tagged_graphs(name: str, max_rank: int, folder: Folder) -> GraphSet:
    """Read a set in the format of Zhang et al. (2018). A node's tag, if they differ, is one-hot.

    Each graph has a line with its size and label, and then a line for each node: its tag, its
    degree and its neighbours.
    """
    (file,) = open_files([f"graph-sets/{name.replace('_', '').upper()}.txt"], folder)
    lines = (list(map(int, line.split())) for line in file)
    tags: list[int] = []
    sizes, labels, edges = [], [], []
    for _ in range(next(lines)[0]):
        size, label = next(lines)
        first = len(tags)
        for node in range(first, first + size):
            tag, _, *neighbours = next(lines)
            edges += [(node, first + other) for other in neighbours]
            tags.append(tag)
        sizes.append(size)
        labels.append(label)
    x = _one_hot(tags) if len(set(tags)) > 1 else None
    return _as_set(from_edges(edges, len(tags), max_rank, x=x), sizes, labels, name)


def mutag(name: str, max_rank: int, folder: Folder) -> GraphSet:
    """Read MUTAG (Debnath et al., 1991) in TUDataset's format, with its atoms and bond types."""
    parts = "A", "edge_labels", "graph_indicator", "graph_labels", "node_labels"
    files = open_files([f"mutag/MUTAG_{part}.txt" for part in parts], folder)
    edges, bonds, graphs, labels, atoms = (np.loadtxt(f, np.int64, delimiter=",") for f in files)
    cx = from_edges(
        edges - 1, len(atoms), max_rank, x=_one_hot(atoms), edge_x=np.take(BONDS, bonds)
    )
    return _as_set(cx, np.bincount(graphs - 1).tolist(), labels, name)


def surfaces(name: str, max_rank: int, folder: Folder) -> GraphSet:
    """Read Lutz's triangulations of surfaces with up to 9 nodes, labelled by orientability."""
    files = open_files([f"surfaces/2_manifolds_all{end}.txt" for end in ("", "_type")], folder)
    listed, types = (file.read().decode() for file in files)
    sign_of = dict(re.findall(r"(\w+):\s*\(\s*([+-])", types))
    found = dict(re.findall(r"(\w+)=(\[\[.*?\]\])", listed, re.DOTALL))
    meshes = [np.array(json.loads(text)) - 1 for text in found.values()]
    sizes = [int(mesh.max()) + 1 for mesh in meshes]
    firsts = np.cumsum([0, *sizes[:-1]])
    triangles = np.concatenate([mesh + first for mesh, first in zip(meshes, firsts, strict=True)])
    cx = from_simplices(triangles, sum(sizes), max(max_rank, 2))
    cx.part_ids = list(found)
    labels = ["orientable" if sign_of[each] == "+" else "non-orientable" for each in found]
    return _as_set(cx, sizes, labels, name)


def _one_hot(tags: Any) -> Tensor:
    numbers = np.unique(tags, return_inverse=True)[1]
    return torch.eye(numbers.max() + 1)[numbers]


def _as_set(cx: Complex, sizes: list[int], labels: Any, name: str) -> GraphSet:
    """Give the graphs five stratified 50/25/25 splits: the shares that TopoBench uses."""
    cx.part_sizes = tuple(sizes)
    classes = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    splits = stratified_splits(classes, 5, train=0.5, val=0.25)
    return GraphSet(cx, splits, "accuracy", name, labels=labels)
