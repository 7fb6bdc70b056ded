"""Published hypergraphs. Each has ten stratified 50/25/25 splits, the shares that papers use."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.data.published.planetoid import unpickle
from topo_sheaf.lifting import from_hyperedges
from topo_sheaf.tasks.splits import stratified_splits


def citations(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read papers that are grouped by who cites them, or by author (Yadati et al., 2019)."""
    papers, grouping = name.split("_")
    parts = ("features", "hypergraph", "labels")
    files = open_files([f"hypergcn/{grouping}/{papers}/{part}.pickle" for part in parts], folder)
    features, groups, labels = map(unpickle, files)
    return _dataset(name, groups.values(), features.toarray(), np.array(labels))


def congress_bills(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read the members of the US Congress, grouped by the bills they sponsored (Fowler, 2006).

    The data has no features. Those here are the papers' (Chien et al., 2022): the one-hot label in
    100 columns, plus standard normal noise.
    """
    parts = ("hyperedges", "node-labels")
    bills, parties = open_files([f"congress-bills/{p}-congress-bills.txt" for p in parts], folder)
    groups = [[int(member) - 1 for member in line.split(b",")] for line in bills]
    y = np.loadtxt(parties, dtype=np.int64) - 1
    x = np.random.RandomState(0).standard_normal((len(y), 100)) + np.eye(100)[y]
    return _dataset(name, groups, x, [("democrat", "republican")[party] for party in y])


def ntu2012(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read 3D models, each grouped with its nearest neighbours (Feng et al., 2019)."""
    files = open_files([f"ntu2012/NTU2012.{part}" for part in ("content", "edges")], folder)
    table, members = np.loadtxt(files[0]), np.loadtxt(files[1], dtype=np.int64)
    members = members[members[:, 1].argsort(kind="stable")]
    groups = np.split(members[:, 0], np.flatnonzero(np.diff(members[:, 1])) + 1)
    return _dataset(name, groups, table[:, 1:-1], table[:, -1].astype(np.int64))


def _dataset(name: str, groups: Iterable[Collection[int]], x: np.ndarray, y: Any) -> Dataset:
    cx = from_hyperedges(list(groups), len(x), x=x, y=y)
    splits = stratified_splits(cx.y, train=0.5, val=0.25)  # type: ignore[arg-type]
    return Dataset(cx, splits, "accuracy", name)
