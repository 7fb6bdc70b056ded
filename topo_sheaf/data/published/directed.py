"""Readers of the published directed graphs."""

import numpy as np
import torch

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.data.published.graphs import masked_splits
from topo_sheaf.lifting import from_edges


def wikipedia(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read the links between Wikipedia's pages, as Platonov et al. (2023) publish them."""
    (file,) = open_files([f"heterophilous-graphs/{name}.npz"], folder)
    with np.load(file) as arrays:
        return _on_arcs(name, arrays["edges"], arrays, max_rank)


def geom_gcn_arcs(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Put the arcs of Pei et al. (2020) under the nodes and splits of the undirected data set."""
    stem = name.removesuffix("_directed")
    listed = f"geom-gcn-arcs/{'film' if stem == 'actor' else stem}/out1_graph_edges.txt"
    arc_file, file = open_files([listed, f"heterophilous-graphs/{stem}.npz"], folder)
    with np.load(file) as arrays:
        return _on_arcs(name, np.loadtxt(arc_file, dtype=np.int64, skiprows=1), arrays, max_rank)


def _on_arcs(name: str, arcs: np.ndarray, arrays: np.lib.npyio.NpzFile, max_rank: int) -> Dataset:
    x, y = arrays["node_features"], arrays["node_labels"]
    cx = from_edges(arcs, len(y), max_rank, x=x, y=y, directed=True)
    return Dataset(cx, masked_splits(arrays), "accuracy", name, class_weight="equal")


def telegram(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read the weighted arcs between Telegram's channels (Bovet and Grindrod, 2020).

    No features or splits are published. Every node gets the feature 1, and the splits are ours.
    """
    from scipy.sparse import load_npz

    files = open_files(["telegram/telegram_adj.npz", "telegram/telegram_labels.npy"], folder)
    matrix, y = load_npz(files[0]).tocoo(), np.load(files[1])
    arcs, x = np.stack([matrix.row, matrix.col], 1), torch.ones(len(y), 1)
    cx = from_edges(arcs, len(y), max_rank, x=x, y=y, weight=matrix.data, directed=True)
    return Dataset(cx, (), "accuracy", name)
