"""The citation graphs of Yang et al. (2016), which are published as pickles."""

import collections
import pickle
from typing import Any, BinaryIO

import numpy as np
from scipy.sparse import csr_matrix

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.lifting import from_edges
from topo_sheaf.tasks.splits import PARTS, Split

# All that the files refer to, by the names it had when they were written.
CONTAINERS = {
    "__builtin__.list": list,
    "builtins.set": set,
    "collections.defaultdict": collections.defaultdict,
    "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "scipy.sparse.csr.csr_matrix": csr_matrix,
}


class _ContainerUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in CONTAINERS:
            raise ValueError(
                f"A published pickle holds only arrays and lists, not {module}.{name}."
            )
        return CONTAINERS[f"{module}.{name}"]


def unpickle(file: BinaryIO) -> Any:
    """Read a pickle of arrays, lists and dicts, and refuse one that names anything else."""
    return _ContainerUnpickler(file, encoding="latin1").load()


def planetoid(name: str, max_rank: int, folder: Folder) -> Dataset:
    """Read a citation graph, with the ten splits of Pei et al. (2020).

    A node that no file describes has zero features and no label, and is in no split.
    """
    kinds = ("test.index", "graph", "allx", "ally", "tx", "ty")
    files = open_files(
        [f"planetoid/ind.{name}.{kind}" for kind in kinds]
        + [f"geom-gcn-splits/{name}_split_0.6_0.2_{index}.npz" for index in range(10)],
        folder,
    )
    neighbours, first_x, first_y, last_x, last_y = map(unpickle, files[1 : len(kinds)])
    # The first block describes the first nodes, and the last block those that the index lists.
    rows = np.concatenate([np.arange(len(first_y)), np.loadtxt(files[0], dtype=np.int64)])
    x = np.zeros((rows.max() + 1, first_x.shape[1]), dtype=np.float32)
    x[rows] = np.concatenate([first_x.toarray(), last_x.toarray()])
    one_hot = np.concatenate([first_y, last_y])
    y = np.full(len(x), -1)
    y[rows] = np.where(one_hot.any(1), one_hot.argmax(1), -1)

    edges = [(u, v) for u, others in neighbours.items() for v in others]
    cx = from_edges(edges, len(x), max_rank, x=x, y=y)
    return Dataset(cx, [_split(file, y >= 0) for file in files[len(kinds) :]], "accuracy", name)


def _split(file: BinaryIO, labelled: np.ndarray) -> Split:
    with np.load(file) as arrays:
        return Split(*(arrays[f"{part}_mask"].astype(bool) & labelled for part in PARTS))
