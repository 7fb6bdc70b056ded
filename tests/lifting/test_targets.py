"""Amounts and multi-hot rows stay what they are, from every source."""

from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import toponetx
import torch
from torch.testing import assert_close
from torch_geometric.data import Data

import topo_sheaf as ts
from topo_sheaf.core.state import from_tensors, to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.lifting import from_edges, from_simplices

NAN = float("nan")
TARGETS = {
    "ratings": [2.0, 2.5, 4.0, 2.5],
    "whole prices": [250.0, 300.0, 300.0, 990.0],
    "whole ratings": [1.0, 2.0, 3.0, 2.0],
    "all different": [0.0, 1.0, 2.0, 3.0],
    "with a hole": [0.5, NAN, -1.0, 7.0],
    "multi-hot": [[0, 1, 1], [1, 0, 0], [0, 0, 0], [0, 1, 1]],
    "flags": [[True, False], [False, True], [True, True], [False, False]],
    "several amounts": [[0.5, 1.0], [NAN, 2.0], [3.0, 4.0], [5.0, 6.0]],
}


def path(y, kind=nx.Graph):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, dict(enumerate(y)), "y")
    return ts.lift(kind(graph), y="y")


def table(y):
    return pd.DataFrame(y) if np.ndim(y) == 2 else pd.Series(y)


SOURCES = {
    "attribute": path,
    "attribute of tensors": lambda y: path(torch.tensor(y)),
    "attribute of arrays": lambda y: path(np.array(y)),
    "tuples": lambda y: path([tuple(row) if isinstance(row, list) else row for row in y]),
    "simplicial": lambda y: path(y, toponetx.SimplicialComplex),
    "cell": lambda y: path(y, toponetx.CellComplex),
    "list": lambda y: ts.lift(nx.path_graph(4), y=y),
    "dict": lambda y: ts.lift(nx.path_graph(4), y=dict(enumerate(y))),
    "array": lambda y: ts.lift(np.eye(4), y=np.array(y)),
    "objects": lambda y: ts.lift(np.eye(4), y=np.array(y, object)),
    "tensor": lambda y: from_edges([], 4, y=torch.tensor(y)),
    "pandas by label": lambda y: ts.lift(nx.path_graph(4), y=table(y)[::-1]),
    "pandas by row": lambda y: from_simplices([], 4, y=table(y)),
    "pyg": lambda y: ts.lift(Data(y=torch.tensor(y), num_nodes=4)),
    "pyg by name": lambda y: ts.lift(Data(other=torch.tensor(y), num_nodes=4), y="other"),
    "pyg list": lambda y: ts.lift(Data(y=y, num_nodes=4)),
    "replace": lambda y: path("abab").replace(y=y),
    "replace by array": lambda y: path("abab").replace(y=np.array(y)),
    "round trip": lambda y: ts.lift(path(y).to_toponetx(), y="y"),
    "saved": lambda y: from_tensors(to_tensors(path(y))),
    "union": lambda y: disjoint_union([path(y)] * 2).subcomplex(range(4)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", TARGETS)
def test_amounts_and_rows_stay(kind, source):
    cx = SOURCES[source](TARGETS[kind])
    assert cx.class_names is None
    assert_close(cx.y, torch.tensor(TARGETS[kind]), equal_nan=True, check_dtype=False)
    assert cx.y.is_floating_point() == torch.tensor(TARGETS[kind]).is_floating_point()


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([1.5, None, 2, Decimal(3)], [1.5, NAN, 2, 3]),
        (pd.Series([1.5, None, 2, 3], dtype="Float64"), [1.5, NAN, 2, 3]),
        ([[1, 0], None, [0, 1], [1, None]], [[1, 0], [NAN, NAN], [0, 1], [1, NAN]]),
        (sp.csr_array(np.eye(4)), torch.eye(4).tolist()),
    ],
)
def test_missing_amounts_are_nan(y, expected):
    assert_close(from_edges([], 4, y=y).y, torch.tensor(expected).double(), equal_nan=True)


@pytest.mark.parametrize(
    ("y", "numbers"),
    [
        ([1.0, 0.0, 0.0, 1.0], [1, 0, 0, 1]),
        ([-1.0, 1.0, 1.0, 1.0], [0, 1, 1, 1]),
        (np.array([2.0, 0.0, 1.0, 1.0]), [2, 0, 1, 1]),
        (pd.Series([1, None, 2, 2]), [0, -1, 1, 1]),
        (pd.Series([10, None, 30, 30], dtype="Int64"), [0, -1, 1, 1]),
        ([10, NAN, 30, 30], [0, -1, 1, 1]),
        ([(0, 2), (1, 1), (0, 2), None], [0, 1, 0, -1]),
        ([("a", 1), ("b", 1), ("a", 1), None], [0, 1, 0, -1]),
    ],
)
def test_class_numbers_stay_classes(y, numbers):
    for cx in (from_edges([], 4, y=y), ts.lift(nx.path_graph(4), y=y)):
        assert cx.y.tolist() == numbers
        assert len(cx.class_names) == max(numbers) + 1


@pytest.mark.parametrize("y", [[[0, 2], [1], [], [1]], [["a", "b"]] * 4, [{1, 2}] * 4])
def test_lists_of_labels_are_no_classes(y):
    with pytest.raises(ValueError, match="multi-hot"):
        path(y)


def test_amounts_need_a_row_for_each_node():
    with pytest.raises(ValueError, match="each of the 4 nodes"):
        from_edges([], 4, y=[0.5, 1.5])


def test_amounts_keep_their_precision():
    y = [1e9 + 0.5, 1e9 + 1.5, 1e39, 1e-50]
    assert from_edges([], 4, y=y).y.tolist() == from_edges([], 4, y=np.array(y)).y.tolist() == y
