import networkx as nx
import pytest
import toponetx as tnx
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import topo_sheaf as ts
from tests.lifting.strategies import (
    assert_matrices_match,
    assert_same,
    cell_complexes,
    dense,
    graphs,
    karate,
)
from topo_sheaf.lifting import from_edges


@given(graphs(), st.integers(1, 5))
def test_clique_lifts_equal_toponetx(graph, max_rank):
    cx, sc = ts.lift(graph, max_rank), tnx.graph_to_clique_complex(graph, max_rank)
    assert cx.shape == (*sc.shape, *[0] * (max_rank - sc.dim))
    for rank in range(sc.dim + 1):
        assert cx.cells(rank) == [simplex.elements for simplex in sc.skeleton(rank)]
    assert_matrices_match(cx, sc)


@given(cell_complexes())
def test_cell_complexes_equal_toponetx_and_come_back(cc):
    cx = ts.lift(cc)
    assert cx.shape == cc.shape
    assert cx.cells(2) == [cell.elements for cell in cc.cells]
    assert_matrices_match(cx, cc)
    back = cx.to_toponetx()
    assert isinstance(back, tnx.CellComplex)
    assert_same(ts.lift(back), cx)


def vietoris_rips(graph):
    nx.set_edge_attributes(graph, {edge: i % 4 for i, edge in enumerate(graph.edges)}, "weight")
    return tnx.weighted_graph_to_vietoris_rips_complex(graph, r=2)


@pytest.mark.parametrize(
    "their_lift", [tnx.graph_to_neighbor_complex, vietoris_rips, tnx.homology_cycle_cell_complex]
)
@settings(max_examples=5)
@given(graph=graphs())
def test_toponetx_own_lifts_are_read_as_they_are(their_lift, graph):
    theirs = their_lift(graph)
    cx = ts.lift(theirs)
    assert cx.shape == theirs.shape
    assert_matrices_match(cx, theirs)
    assert_same(ts.lift(cx.to_toponetx()), cx)


@pytest.mark.parametrize("kind", [tnx.SimplicialComplex, tnx.CellComplex])
def test_max_rank_cuts_or_pads_and_never_fills(kind):
    theirs = kind([(0, 1, 2), (1, 3), (2, 3)])
    for max_rank in range(5):
        cx = ts.lift(theirs, max_rank)
        assert cx.shape == (4, 5, 1, 0, 0)[: max_rank + 1]
        assert_same(cx, ts.lift(theirs).skeleton(max_rank))
        assert cx.incidence_matrix(2).shape == (5 * (max_rank > 0), max_rank > 1)
    assert not any(ts.lift(kind()).shape)
    with pytest.raises(ValueError, match="at least 10 cells"):
        ts.lift(theirs, max_cells=9)


@pytest.mark.parametrize("kind", [tnx.graph_to_clique_complex, tnx.CellComplex])
def test_attributes_follow_labels_and_not_insertion(kind):
    graph = nx.Graph([("c", "a", {"w": 2}), ("b", "a", {"w": 3})])
    nx.set_node_attributes(graph, {"a": 1.0, "b": 2.0, "c": 3.0}, "x")
    nx.set_node_attributes(graph, {"c": "yes", "a": "no"}, "kind")
    cx = ts.lift(kind(graph), x="x", y="kind", weight="w")
    assert cx.x_0.tolist() == [[1], [2], [3]]
    assert (cx.y.tolist(), cx.edge_weight.tolist()) == ([0, -1, 1], [3, 2])
    with pytest.raises(ValueError, match="Node 'b' has no features"):
        ts.lift(kind(graph), x="kind")
    with pytest.raises(ValueError, match="either order"):
        ts.lift(kind(graph), x=torch.eye(3))
    with pytest.raises(TypeError, match="name an edge attribute"):
        ts.lift(kind(graph), weight=[1, 2])


def test_a_polygon_takes_its_signs_from_its_cycle():
    for cycle, signs in [((0, 1, 2, 3), [1, -1, 1, 1]), ((2, 1, 0, 3), [-1, 1, -1, -1])]:
        assert dense(ts.lift(tnx.CellComplex([cycle])).incidence_matrix(2).t()) == [signs]


@pytest.mark.parametrize("cycle", [(0, 1, 2, 0, 3, 4), (0, 1)])
def test_non_regular_cells_are_refused(cycle):
    cc = tnx.CellComplex([(5, 6, 7)], regular=False)
    cc.add_cell(cycle, rank=2)
    with pytest.raises(ValueError, match=r"cell \(0, 1.*not regular"):
        ts.lift(cc)


def test_a_simplicial_complex_is_read_as_it_is_after_edits():
    sc = tnx.SimplicialComplex([(5, 1, 2, -3), (0, 1, 2), (7, 8)])
    sc.remove_nodes([-3])
    sc.remove_maximal_simplex((7, 8))
    cx = ts.lift(sc)
    assert (cx.nodes, cx.cells(2)) == ([0, 1, 2, 5, 7, 8], [(0, 1, 2), (1, 2, 5)])
    assert_matrices_match(cx, sc)


def test_a_complex_that_toponetx_left_without_some_faces_is_refused():
    sc = tnx.SimplicialComplex([(1, 2, 3, 5)])
    sc.remove_nodes([3])
    with pytest.raises(ValueError, match=r"simplex \(2, 3\) but not all its faces"):
        ts.lift(sc)


def test_other_kinds_of_complex_are_refused():
    with pytest.raises(TypeError, match="Cannot lift a PathComplex"):
        ts.lift(tnx.PathComplex())


@pytest.mark.parametrize("sparse", [False, True])
def test_node_data_and_weights_go_there_and_back(sparse):
    cx = karate(3)
    cx = cx.replace(x_0=cx.x_0.to_sparse()) if sparse else cx
    sc = cx.to_toponetx()
    assert type(sc) is tnx.SimplicialComplex
    assert (sc[("33",)]["y"], sc["0", "1"]["weight"]) == ("Officer", 4)
    assert_same(ts.lift(sc, x="x", y="y", weight="weight"), cx)


def test_stored_features_are_copies_without_a_graph():
    x = torch.zeros(2, 1, requires_grad=True)
    stored = from_edges([(0, 1)], 2, x=x).to_toponetx()[(0,)]["x"]
    assert not stored.requires_grad
    stored += 1
    assert not x.any()


@pytest.mark.parametrize("labels", [[(0, 0), (0, 1), (1, 0)], ["a", 1, 2], ["b", "c", "a"]])
def test_labels_that_toponetx_cannot_keep_need_relabelling(labels):
    cx = from_edges([(0, 1), (1, 2), (0, 2)], labels, 2)
    with pytest.raises(ValueError, match="relabel=True"):
        cx.to_toponetx()
    sc = cx.to_toponetx(relabel=True)
    assert [sc[(row,)]["label"] for row in range(3)] == labels
    assert_matrices_match(cx, sc)


def test_a_complex_too_large_for_toponetx_is_refused():
    with pytest.raises(ValueError, match=r"157 cells.*raise max_cells"):
        karate().to_toponetx(max_cells=156)
