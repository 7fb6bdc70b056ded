import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch

import topo_sheaf as ts
from tests.lifting.strategies import assert_same, dense, karate
from topo_sheaf.lifting import from_edges, from_simplices
from topo_sheaf.linalg.sparse import silence_sparse_warnings

MESSY = [(1, 0), (0, 1), (0, 1), (2, 1), (0, 2), (2, 2), (4, 4), (2, 3)]


def pyg(edges=MESSY, **attributes):
    from torch_geometric.data import Data

    return Data(edge_index=torch.tensor(edges).T, num_nodes=6, **attributes)


def networkx(kind):
    graph = nx.empty_graph(range(5, -1, -1), kind)
    graph.add_edges_from(MESSY)
    return graph


def matrix(values=(1,) * 8):
    return sp.coo_array((values, np.array(MESSY).T), shape=(6, 6))


INPUTS = {
    "Graph": lambda: networkx(nx.Graph),
    "DiGraph": lambda: networkx(nx.DiGraph),
    "MultiGraph": lambda: networkx(nx.MultiGraph),
    "MultiDiGraph": lambda: networkx(nx.MultiDiGraph),
    "PyG": pyg,
    "coo_array": matrix,
    "csr_matrix": lambda: sp.csr_matrix(matrix()),
    "lil": lambda: matrix().tolil(),
    "boolean": lambda: matrix().tocsc() > 0,
    "NumPy": lambda: matrix().toarray(),
    "torch": lambda: torch.tensor(matrix().toarray()),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_messy_graphs_are_ordinary(kind):
    cx = ts.lift(INPUTS[kind]())
    assert cx.nodes == list(range(6))
    assert cx.cells(1) == [(0, 1), (0, 2), (1, 2), (2, 3)]
    assert cx.cells(2) == [(0, 1, 2)]
    assert cx.x_0 is cx.y is cx.class_names is cx.edge_weight is None


def test_inputs_are_not_changed():
    graph, data, entries = networkx(nx.MultiDiGraph), pyg(y=torch.arange(6)), matrix()
    repeated = sp.csr_array(([1.0, 0.0, 2.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    for source, state in [
        (graph, lambda: (list(graph.nodes(data=True)), list(graph.edges(data=True)))),
        (data, data.to_dict),
        (entries, lambda: (entries.data, entries.coords)),
        (repeated, lambda: (repeated.data, repeated.indices, repeated.indptr)),
    ]:
        before = repr(state())
        ts.lift(source, weight=sp.issparse(source))
        assert repr(state()) == before


@pytest.mark.parametrize("n_nodes", [0, 1, 3])
def test_graphs_without_edges(n_nodes):
    from torch_geometric.data import Data

    for graph in (nx.empty_graph(n_nodes), sp.csr_array((n_nodes,) * 2), Data(num_nodes=n_nodes)):
        cx = ts.lift(graph, x=np.ones((n_nodes, 2)), y=["a"] * n_nodes)
        assert cx.shape == (n_nodes, 0, 0)
        assert cx.edges.shape == (0, 2)
        assert cx.hodge_laplacian_matrix(0).shape == (n_nodes, n_nodes)


def test_stored_zeros_are_no_edges():
    assert ts.lift(matrix([0, 1, -1, 0, 1, 1, 1, 1])).cells(1) == [(0, 2), (2, 3)]


def test_labels_far_apart():
    cx = ts.lift(nx.cycle_graph([9001, 17, 4242]))
    assert (cx.shape, cx.nodes) == ((3, 3, 1), [17, 4242, 9001])
    assert dense(cx.incidence_matrix(1)) == [[-1, -1, 0], [1, 0, -1], [0, 1, 1]]
    assert dense(cx.incidence_matrix(2)) == [[1], [-1], [1]]


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        ([(1, 0), (0, 1), (0, 0)], [(0, 0), (0, 1), (1, 0)]),
        (["b", 1, (0, 0)], ["b", 1, (0, 0)]),
        ([frozenset("ab"), frozenset("a"), frozenset("c")], None),
    ],
)
def test_rows_are_sorted_if_the_labels_can_be(labels, rows):
    cx = ts.lift(nx.cycle_graph(labels))
    assert cx.nodes == (rows or labels)
    assert cx.locate(labels) == (2, 0)


def test_node_data_is_gathered_by_label():
    graph = nx.Graph()
    for node in (30, 4, 100):
        graph.add_node(node, size=node, tensor=torch.tensor([node, -node]), kind=f"k{node}")
    graph.nodes[4]["mixed"] = torch.ones(2)
    nx.set_node_attributes(graph, {30: [2, 2], 100: np.full(2, 3)}, "mixed")
    cx = ts.lift(graph, x=["size", "tensor", "mixed"], y="kind")
    assert cx.x_0.dtype == torch.float32
    assert cx.x_0.tolist() == [[4, 4, -4, 1, 1], [30, 30, -30, 2, 2], [100, 100, -100, 3, 3]]
    assert [cx.class_names[k] for k in cx.y] == ["k4", "k30", "k100"]
    assert ts.lift(graph, x={100: 3, 4: 1, 30: 2}).x_0.tolist() == [[1], [2], [3]]


def test_a_table_of_pandas_is_read_by_its_index():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": [3, 1, 2], "kind": pd.array(["c", pd.NA, "b"])}, index=[2, 0, 1])
    cx = ts.lift(nx.path_graph(3), x=table[["a"]], y=table["kind"])
    assert (cx.x_0.tolist(), cx.y.tolist()) == ([[1], [2], [3]], [-1, 0, 1])


@pytest.mark.parametrize(
    ("y", "numbers", "names"),
    [
        (["b", None, float("nan"), "a"], [1, -1, -1, 0], ["a", "b"]),
        ([10, 2, 10, 7], [2, 0, 2, 1], [2, 7, 10]),
        (["z", 1, (0, 1), 1], [0, 1, 2, 1], ["z", 1, (0, 1)]),
        (list(torch.tensor([5, 5, 3, 3])), [1, 1, 0, 0], [3, 5]),
        (np.array([1, -1, 0, 1]), [1, -1, 0, 1], [0, 1]),
        (np.array([1, -1, -1, 1]), [1, 0, 0, 1], [-1, 1]),
        (np.array(["q", "p", "p", "q"]), [1, 0, 0, 1], ["p", "q"]),
        (torch.tensor([[2.0], [torch.nan], [1.0], [1.0]]), [1, -1, 0, 0], [1, 2]),
        (torch.tensor([True, False, True, True]), [1, 0, 1, 1], [False, True]),
    ],
)
def test_labels_of_any_type_become_class_numbers(y, numbers, names):
    cx = ts.lift(nx.path_graph(4), y=y)
    assert (cx.y.tolist(), cx.y.dtype, cx.class_names) == (numbers, torch.int64, names)


def test_a_node_without_the_label_attribute_is_unlabelled():
    cx = karate()
    assert (cx.y == -1).nonzero().tolist() == [[cx.nodes.index("7")]]


@pytest.mark.parametrize(
    "convert",
    [sp.csr_array, sp.coo_matrix, torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr],
)
def test_sparse_features_stay_sparse(convert):
    silence_sparse_warnings()
    x = torch.eye(6)[:, [3, 1, 1, 0]]
    x_0 = ts.lift(matrix(), x=convert(x)).x_0
    assert x_0.layout == torch.sparse_coo
    assert x_0.is_coalesced()
    assert torch.equal(x_0.to_dense(), x)


def test_tensors_keep_their_precision_and_gradient():
    x = torch.rand(6, 2, dtype=torch.float64, requires_grad=True)
    assert ts.lift(matrix(), x=x).x_0 is x
    assert ts.lift(matrix(), x=np.ones((6, 2))[::-1]).x_0.dtype == torch.float32


def test_pyg_brings_its_own_data(device):
    data = pyg(x=torch.rand(6, 2), y=torch.tensor([0, 3, 3, -1, 0, 0]), other=torch.arange(6) * 2)
    cx = ts.lift(data.to(device))
    assert torch.equal(cx.x_0, data.x)
    assert torch.equal(cx.y, data.y)
    assert cx.class_names == [0, 1, 2, 3]
    assert cx.incidence_matrix(1).device == data.x.device
    assert ts.lift(data, x="other", y="other").y.tolist() == list(range(6))


def test_pyg_targets_that_are_no_node_classes():
    assert ts.lift(pyg(y=torch.tensor([1]))).y is None
    for y in (torch.rand(6), torch.eye(6).long()):
        cx = ts.lift(pyg(y=y))
        assert torch.equal(cx.y, y)
        assert cx.class_names is None
    assert ts.lift(pyg(y=torch.tensor([-1, 1] * 3))).y.tolist() == [0, 1] * 3
    assert ts.lift(pyg(y=torch.tensor([10**9, 5] * 3))).class_names == [5, 10**9]


def test_an_edge_of_weight_5():
    graph = nx.Graph([(0, 1, {"weight": 5}), (1, 2)])
    assert dense(ts.lift(graph).adjacency_matrix(0))[1] == [1, 0, 1]
    cx = ts.lift(graph, weight="weight")
    assert dense(cx.adjacency_matrix(0)) == [[0, 5, 0], [5, 0, 1], [0, 1, 0]]
    assert dense(cx.adjacency_matrix(0, signed=True))[1] == [-5, 0, -1]
    assert dense(cx.incidence_matrix(1))[1] == [1, -1]


def test_repeated_edges_add_and_directions_are_averaged():
    weights = [7.0, 1.0, 2.0, 0.1, 4.0, 9.0, 9.0, 6.0]
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([(*edge, w) for edge, w in zip(MESSY, weights, strict=True)], "w")
    precise = torch.tensor(weights, dtype=torch.float64)
    for cx in (
        ts.lift(graph, weight="w"),
        ts.lift(matrix(weights), weight=True),
        ts.lift(pyg(edge_weight=precise), weight=True),
        ts.lift(pyg(edge_attr=precise[:, None]), weight="edge_attr"),
        from_edges(MESSY, 6, weight=weights),
    ):
        assert torch.equal(cx.edge_weight, torch.tensor([5, 4, 0.1, 6]))
        assert cx.adjacency_matrix(0, dtype=torch.float64)[1, 2].item() == 0.1


def test_an_edge_of_weight_0_stays_but_is_not_stored():
    cx = from_edges([(0, 1), (1, 2)], 3, weight=[0, 2])
    assert cx.shape == (3, 2)
    assert cx.adjacency_matrix(0).values().tolist() == [2, 2]


def test_a_complex_is_lifted_further_or_cut_down():
    assert_same(ts.lift(karate(3)), karate(3))
    for own, wanted in [(1, 2), (2, 4), (3, 1), (2, 0)]:
        source = karate(own)
        source.incidence(2)
        cx = ts.lift(source, wanted)
        assert_same(cx, karate(wanted))
        assert torch.equal(cx.incidence(2).faces, karate(wanted).incidence(2).faces)
        assert_same(source, karate(own))


def test_lifting_further_never_fills_what_was_left_open():
    cx = from_simplices([(0, 1, 2), (0, 3), (1, 3), (2, 3)], 4)
    assert ts.lift(cx, 3).shape == (4, 6, 1, 0)


def test_given_labels_keep_their_order():
    cx = from_edges(torch.tensor([[2, 0]]), np.array(["z", "007", "a"]), y=["p", "q", "p"])
    assert (cx.nodes, cx.cells(1), cx.y.tolist()) == (["z", "007", "a"], [("z", "a")], [0, 1, 0])
    assert pickle.loads(pickle.dumps(cx)).locate(("a", "z")) == (1, 0)


def with_x(*values):
    graph = nx.path_graph("abc")
    nx.set_node_attributes(graph, dict(zip("abc", values, strict=False)), "x")
    return graph


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ts.lift(MESSY), TypeError, "Cannot lift a list.*from_edges"),
        (lambda: ts.lift(matrix(), -1), ValueError, "max_rank must be a whole number"),
        (lambda: ts.lift(matrix(), 2.0), ValueError, "max_rank must be a whole number"),
        (lambda: ts.lift(sp.csr_array((2, 3))), ValueError, r"square.*\(2, 3\)"),
        (lambda: ts.lift(matrix(), x="x"), TypeError, "x must be an array in row order"),
        (lambda: ts.lift(pyg(), y=dict.fromkeys(range(6))), TypeError, "y must be an array"),
        (lambda: ts.lift(matrix(), weight=np.ones(8)), ValueError, "weight=True"),
        (lambda: ts.lift(matrix(), x=np.ones((5, 2))), ValueError, r"6 nodes.*\(5, 2\)"),
        (lambda: ts.lift(matrix(), x=np.ones(6) * 1j), ValueError, "real numbers"),
        (lambda: ts.lift(matrix(), y=[0, 1]), ValueError, "each of the 6 nodes"),
        (lambda: ts.lift(matrix(), y=[{}] * 6), TypeError, "hashable"),
        (lambda: ts.lift(pyg(), x="pos"), ValueError, "x='pos' is no attribute"),
        (lambda: ts.lift(with_x(1, 2, 3), y="X"), ValueError, r"y='X'.*they have \['x'\]"),
        (lambda: ts.lift(with_x(), weight="w"), ValueError, "no attribute of any edge"),
        (lambda: ts.lift(with_x(1, 2), x="x"), ValueError, "Node 'c' has no features 'x'"),
        (lambda: ts.lift(with_x(1, np.nan, 3), x="x"), ValueError, "of node 'b' is missing"),
        (lambda: ts.lift(with_x([1], [2], [None]), x="x"), ValueError, "of node 'c' is missing"),
        (lambda: ts.lift(with_x([1], [2], [3, 4]), x="x"), ValueError, "the same number"),
        (lambda: ts.lift(with_x("red", 2, 3), x="x"), ValueError, "Encode text"),
        (lambda: ts.lift(with_x(), y={0: "a"}), ValueError, "keyed by node labels like 'a'"),
        (lambda: ts.lift(nx.path_graph("ba"), x=np.eye(2)), ValueError, "either order"),
        (lambda: ts.lift(nx.path_graph(list(torch.arange(3)))), TypeError, "tolist"),
        (lambda: ts.lift(karate(), weight=True), ValueError, "keeps its own weights"),
        (lambda: from_edges(np.array(MESSY).T, 6), ValueError, "Transpose"),
        (lambda: from_edges(MESSY, 4), ValueError, "from 0 to 3.*holds 4"),
        (lambda: from_edges([(0, -1)], 4), ValueError, "holds -1"),
        (lambda: from_edges([(0.5, 1)], 4), TypeError, "integers"),
        (lambda: from_edges([], "aba"), ValueError, "'a' occurs 2 times"),
        (lambda: from_edges([(0, 1)], 2, weight=[-1]), ValueError, "not negative"),
        (lambda: from_edges([(0, 1)], 2, weight=[np.nan]), ValueError, "finite"),
        (lambda: from_edges([(0, 1)], 2, weight=[1, 2]), ValueError, "each of the 1 edges"),
        (lambda: from_edges([], 2, x=sp.diags([1, np.inf])), ValueError, "1 of node 1"),
        (lambda: from_simplices([(0, 1, 0)], 2), ValueError, "repeats a node"),
        (lambda: from_simplices([0, 1], 2), TypeError, "collection of row numbers"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_lifting_imports_no_other_graph_library_and_gives_no_warning():
    script = """
import sys, torch, topo_sheaf as ts
before = set(sys.modules)
ts.lift, ts.Complex
assert not any(name.startswith("scipy") for name in set(sys.modules) - before)
ts.lift(torch.ones(3, 3), x=torch.eye(3)).hodge_laplacian_matrix(1)
assert not {"networkx", "toponetx", "torch_geometric", "pandas"} & (set(sys.modules) - before)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


@pytest.mark.parametrize("no_edge", [np.nan, np.inf])
def test_a_matrix_that_marks_missing_edges_otherwise_than_by_zero_is_refused(no_edge):
    with pytest.raises(ValueError, match=r"at \(0, 2\).*write 0"):
        ts.lift(np.array([[0, 1, no_edge], [1, 0, 1], [no_edge, 1, 0]]))


def test_pandas_objects_are_never_read_against_their_index():
    import pandas as pd

    path, shuffled = nx.path_graph(3), pd.Series([2, 1, 0], index=[2, 1, 0])
    cx = ts.lift(path)
    assert ts.lift(path, x=shuffled).x_0.flatten().tolist() == [0, 1, 2]
    assert cx.replace(y=shuffled.loc[cx.nodes]).y.tolist() == [0, 1, 2]
    for call in (
        lambda: ts.lift(cx, x=shuffled),
        lambda: ts.lift(np.ones((3, 3)), y=shuffled),
        lambda: cx.replace(x_0=shuffled),
        lambda: cx.replace(y=shuffled),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()
    with pytest.raises(ValueError, match="several rows for node 2"):
        ts.lift(path, y=pd.Series(list("abab"), index=[0, 1, 2, 2]))
    with pytest.raises(TypeError, match="set_edge_attributes"):
        ts.lift(path, weight=pd.Series({(1, 2): 5, (0, 1): 7}))


def test_torchs_ignored_class_is_no_label():
    cx = ts.lift(pyg(y=torch.tensor([0, 1, -100, 1, 0, -100])))
    assert (cx.y.tolist(), cx.class_names) == ([0, 1, -1, 1, 0, -1], [0, 1])


def test_a_pyg_batch_keeps_its_parts():
    from torch_geometric.data import Batch

    cx = ts.lift(Batch.from_data_list([pyg([(0, 1)]), pyg()]))
    assert cx.part_sizes == (6, 6)
    assert (cx.batch(1).tolist(), cx.batch(2).tolist()) == ([0, 1, 1, 1, 1], [1])
    part = Batch.from_data_list([pyg([(0, 1)]), pyg()]).subgraph(torch.tensor([0, 1, 7]))
    assert ts.lift(part).part_sizes == (2, 1)
