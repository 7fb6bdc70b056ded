"""Readers of the published data sets that come as arrays or as text."""

from typing import BinaryIO

import numpy as np
import torch

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.lifting import from_edges, from_simplices
from topo_sheaf.tasks.splits import PARTS, Split, stratified_splits

SCORED_BY_AUC = ("minesweeper", "tolokers", "questions")


def heterophilous(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read a graph in the format of Platonov et al. (2023), with its ten splits."""
    (file,) = open_files([f"heterophilous-graphs/{name}.npz"], folder)
    with np.load(file) as arrays:
        x, y, edges = arrays["node_features"], arrays["node_labels"], arrays["edges"]
        splits = masked_splits(arrays)
    cx = from_edges(edges, len(y), max_rank, x=x, y=y)
    metric = "roc_auc" if name in SCORED_BY_AUC else "accuracy"
    return Dataset(cx, splits, metric, name, class_weight="equal")


def cornell_2020(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read Cornell as Pei et al. (2020) first released it, with Texas's features and labels."""
    edge_file, node_file, corrected = open_files(
        [
            "cornell-2020/out1_graph_edges.txt",
            "cornell-2020/out1_node_feature_label.txt",
            "heterophilous-graphs/cornell.npz",
        ],
        folder,
    )
    edges = np.loadtxt(edge_file, dtype=np.int64, skiprows=1)
    # A line is the node's number, its comma-separated features and its class.
    lines = [line.replace(",", " ") for line in _lines(node_file)[1:]]
    table = np.loadtxt(lines, dtype=np.int64)
    table = table[table[:, 0].argsort()]
    cx = from_edges(edges, len(table), max_rank, x=table[:, 1:-1], y=table[:, -1])
    with np.load(corrected) as arrays:
        return Dataset(cx, masked_splits(arrays), "accuracy", name)


def contact(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read a school's contacts (Chodrow, Veldt and Benson, 2021): each group that met is a simplex.

    Nothing is published but the groups and the classes. Features are therefore node indicators,
    and the splits are ours, with a tenth of each class to train on and a tenth to validate.
    """
    stem = f"{name.replace('_', '-')}-classes"
    kinds = ("hyperedges", "node-labels", "label-names")
    files = open_files([f"contact/{kind}-{stem}.txt" for kind in kinds], folder)
    groups, numbers, class_names = map(_lines, files)
    simplices = [[int(person) - 1 for person in group.split(",")] for group in groups]
    labels = [class_names[int(number) - 1] for number in numbers]
    cx = from_simplices(simplices, len(labels), max_rank, x=torch.eye(len(labels)), y=labels)
    return Dataset(cx, stratified_splits(Dataset(cx).y, train=0.1, val=0.1), "accuracy", name)


def masked_splits(arrays: np.lib.npyio.NpzFile) -> list[Split]:
    """Read the ten splits of a file in the format of Platonov et al."""
    masks = (arrays[f"{part}_masks"].astype(bool) for part in PARTS)
    return [Split(*parts) for parts in zip(*masks, strict=True)]


def _lines(file: BinaryIO) -> list[str]:
    return file.read().decode().splitlines()
