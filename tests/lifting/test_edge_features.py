import networkx as nx
import numpy as np
import pytest
import toponetx
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

import topo_sheaf as ts
from topo_sheaf.core.state import from_tensors, to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.interop import ComplexData, Lift
from topo_sheaf.lifting import from_edges

EDGES, VALUES = [(2, 1), (1, 1), (1, 2), (0, 1)], [2, 9, 4, 7]


def molecule(*bonds):
    graph = nx.empty_graph(range(len(bonds), -1, -1))
    for k, bond in enumerate(bonds):
        graph.add_edge(k + 1, k, bond=bond, length=k + 0.5)
    return graph


def test_repeated_and_opposite_edges_are_averaged():
    graph = nx.MultiDiGraph([(*edge, {"v": v}) for edge, v in zip(EDGES, VALUES, strict=True)])
    data = Data(edge_index=torch.tensor(EDGES).T, edge_attr=torch.tensor(VALUES), num_nodes=3)
    cx = from_edges(EDGES, 3, edge_x=VALUES)
    for each in (
        cx,
        ts.lift(graph, edge_x="v"),
        ts.lift(data),
        ts.lift(data, edge_x="edge_attr", max_ring=5),
        ts.lift(Lift()(data)),
        Lift()(data).complex,
        ComplexData.from_complex(cx).complex,
        ts.lift(cx.to_toponetx(), edge_x="x"),
        ts.lift(cx, 3),
        from_tensors(to_tensors(cx)),
    ):
        assert_close(each.x_1, torch.tensor([[7.0], [3.0]]))
    for each in (ts.lift(data, edge_x=False), ts.lift(data, weight="edge_attr"), cx.skeleton(0)):
        assert each.x_1 is None
    assert cx.subcomplex([1, 2]).x_1.tolist() == [[3]]
    assert Batch.from_data_list([Lift()(data)] * 2).complex.x_1.tolist() == [[7], [3]] * 2


@pytest.mark.parametrize("kind", [nx.Graph, toponetx.SimplicialComplex, toponetx.CellComplex])
def test_text_becomes_named_columns(kind):
    cx = ts.lift(kind(molecule("single", "double", None)), edge_x=["bond", "length"])
    assert cx.x_1_names == ["bond=double", "bond=single", "length[0]"]
    assert cx.x_1.tolist() == [[0, 1, 0.5], [1, 0, 1.5], [0, 0, 2.5]]


def test_complexes_agree_on_their_categories():
    parts = [ts.lift(molecule(*bonds), edge_x="bond") for bonds in (["b"], [], ["c", "a"])]
    union = disjoint_union(parts)
    assert union.x_1_names == ["bond=a", "bond=b", "bond=c"]
    assert union.x_1.argmax(1).tolist() == [1, 2, 0]
    data = ComplexData.from_complex(parts[0], edge_columns=union.x_1_names)
    assert data.complex.x_1.tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="edge_columns"):
        ComplexData.from_complex(parts[0])
    with pytest.raises(ValueError, match="same edge features"):
        disjoint_union([parts[0], parts[0].replace(x_1=None)])


def test_features_of_a_lifted_graph_stay_fresh_and_get_gradients():
    data = Lift()(Data(edge_index=torch.tensor(EDGES).T, edge_attr=torch.ones(4, 1), num_nodes=3))
    assert data.complex is data.complex
    data.edge_attr.numpy()[3] = 5
    assert data.complex.x_1.tolist() == [[5], [1]]
    data.edge_attr.requires_grad_()
    data.complex.x_1.sum().backward()
    assert data.edge_attr.grad.flatten().tolist() == [0.5, 0, 0.5, 1]


def test_an_unfit_edge_attr_is_left_out_aloud(caplog):
    data = Data(edge_index=torch.tensor(EDGES).T, edge_attr=torch.ones(9), num_nodes=3)
    assert ts.lift(data).x_1 is Lift()(data).complex.x_1 is None
    assert caplog.text.count("9 rows, but 4 edges") == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_edges(EDGES, 3, edge_x=[1, 2]), "2 rows, but 4 edges"),
        (lambda: from_edges(EDGES, 3, edge_x=[1, 2, 3, np.nan]), r"edge \(0, 1\) is missing"),
        (lambda: from_edges(EDGES, 3, edge_x="bond"), "must be an array"),
        (lambda: ts.lift(molecule("a"), edge_x="Bond"), "no attribute of any edge"),
        (lambda: ts.lift(molecule([1], [1, 2]), edge_x="bond"), "the same number"),
        (lambda: ts.lift(molecule(*map(str, range(1001))), edge_x="bond"), "1,001 different"),
        (lambda: ts.lift(np.ones((2, 2)), edge_x=[1]), r"replace\(x_1=\)"),
    ],
)
def test_bad_edge_features_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
