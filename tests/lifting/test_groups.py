"""Hypergraphs and combinatorial complexes."""

import copy
import pickle
from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.core.domains.cell_list import CellList
from topo_sheaf.core.domains.parts import Parts
from topo_sheaf.core.state import from_tensors, to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.lifting import from_hyperedges, from_ranked_cells

GROUPS = [[3, 1, 2], [4], [0, 1], [], [2, 1, 3, 3], [1, 0], [0, 1]]
RANKED = {1: [[0, 1], [1, 2], [3, 4]], 2: [[0, 1, 2], [2, 3]], 4: [[0, 1, 2, 3]]}


def hypergraph():
    return from_hyperedges(GROUPS, 6, x=torch.eye(6), y=list("aabbcc"), edge_x=torch.arange(7.0))


def combinatorial():
    data = {"x": torch.eye(6), "y": list("aabbcc"), "edge_x": [1, 2, 3], "weight": [4, 5, 6]}
    return from_ranked_cells(RANKED, 6, **data)


def assert_same(first, second):
    one, other = to_tensors(first), to_tensors(second)
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert type(first.structure) is type(second.structure)


def test_repeated_groups_are_weights_and_singletons_and_isolated_nodes_stay():
    hg = hypergraph()
    assert hg.shape == (6, 3)
    assert hg.cells(1) == [(1, 2, 3), (4,), (0, 1)]
    assert hg.edge_weight.tolist() == [2, 1, 3]
    assert hg.x_1[:, 0].tolist() == pytest.approx([2, 1, 13 / 3])
    columns = [[0, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 0], [1, 1, 0, 0, 0, 0]]
    assert hg.incidence_matrix(1).to_dense().T.tolist() == columns
    assert hg.incidence(1).cells.tolist() == [0, 0, 0, 1, 2, 2]
    assert (hg.locate((3, 2, 1)), hg.locate([4])) == ((1, 0), (0, 4))
    assert from_hyperedges(GROUPS, 6, weight=range(7)).edge_weight.tolist() == [4, 1, 13]
    assert from_hyperedges(GROUPS[:4], 6).edge_weight is None


@pytest.mark.parametrize(
    "groups",
    [
        [{1, 0}, (2, 1)],
        torch.tensor([[1, 0], [1, 2]]),
        [torch.tensor([0, 1]), np.array([1, 2], np.int32)],
        (range(k, k + 2) for k in range(2)),
        CellList(np.array([0, 1, 2, 1]), np.array([2, 2])),
    ],
)
def test_forms_of_groups(groups):
    assert from_hyperedges(groups, "abc").cells(1) == [("a", "b"), ("b", "c")]


@pytest.mark.parametrize("n_nodes", [0, 3])
def test_no_hyperedges(n_nodes):
    hg = from_hyperedges([], n_nodes)
    assert hg.incidence_matrix(1).shape == (n_nodes, 0)
    assert hg.subcomplex([]).shape == (0, 0)
    assert_same(from_tensors(to_tensors(hg)), hg)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([[0, 3]], "from 0 to 2"),
        ([["a", "b"]], "Labels go in"),
        ([0, 1], "collection of row numbers"),
        ([[[0, 1]]], "flat collection"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_hyperedges(groups, 3)


def test_adjacency_sums_the_weights_of_shared_hyperedges():
    hg = from_hyperedges([[0, 1, 2], [0, 1]], 4, weight=[0.5, 2])
    expected = [[0, 2.5, 0.5, 0], [2.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [0, 0, 0, 0]]
    assert hg.adjacency_matrix(0).to_dense().tolist() == expected


def test_a_huge_hyperedge_is_stored_but_not_multiplied_out():
    hg = from_hyperedges([range(100_000)], 100_000)
    assert len(hg.incidence(1).faces) == 100_000
    with pytest.raises(ValueError, match="max_entries"):
        hg.adjacency_matrix(0)
    with pytest.raises(ValueError, match="needs edges with two ends"):
        hg.edges  # noqa: B018


def test_containment_between_any_two_ranks():
    cc = combinatorial()
    assert cc.shape == (6, 3, 2, 0, 1)
    for high in range(1, 5):
        for low in range(high):
            expected = [[set(a) <= set(b) for b in cc.cells(high)] for a in cc.cells(low)]
            assert cc.containment_matrix(low, high).to_dense().tolist() == expected
        assert cc.incidence_matrix(high).to_dense().tolist() == expected


@pytest.mark.parametrize(
    "cells", [{1: [[0, 1, 2]], 2: [[0, 1]]}, {1: [[0, 1]], 3: [[1, 0]]}, {2: [[1]]}]
)
def test_ranks_must_grow_with_the_sets(cells):
    with pytest.raises(ValueError, match="lies within"):
        from_ranked_cells(cells, 3)


@pytest.mark.parametrize("build", [hypergraph, combinatorial])
class TestBothKinds:
    def test_copies_and_saved_tensors(self, build):
        cx = build()
        for other in (copy.deepcopy(cx), pickle.loads(pickle.dumps(cx)), ts.lift(cx)):
            assert_same(other, cx)
        assert_same(from_tensors(to_tensors(cx)), cx)

    def test_damaged_tensors_are_refused(self, build):
        state = to_tensors(build())
        for key, change in (("members_1", torch.zeros_like), ("sizes_1", torch.ones_like)):
            with pytest.raises(ValueError, match="describe no complex"):
                from_tensors(state | {key: change(state[key])})

    def test_subcomplex_keeps_the_groups_that_it_holds_whole(self, build):
        cx = build()
        part = cx.subcomplex([0, 1, 3, 4])
        rows = [k for k, cell in enumerate(cx.cells(1)) if 2 not in cell]
        assert part.cells(1) == [cx.cells(1)[k] for k in rows]
        assert torch.equal(part.x_1, cx.x_1[rows])
        assert torch.equal(part.edge_weight, cx.edge_weight[rows])

    def test_union_is_block_diagonal_and_comes_apart(self, build):
        parts = [build(), build().subcomplex([0, 1, 3, 4]), build().subcomplex([5])]
        union = disjoint_union(parts)
        for rank in range(1, union.max_rank + 1):
            blocks = [part.incidence_matrix(rank).to_dense() for part in parts]
            assert torch.equal(union.incidence_matrix(rank).to_dense(), torch.block_diag(*blocks))
        assert_same(Parts(union).take(np.array([1, 2, 0])), disjoint_union([*parts[1:], parts[0]]))

    def test_to_toponetx_and_back(self, build):
        pytest.importorskip("toponetx")
        cx = build()
        theirs = cx.to_toponetx()
        assert type(theirs).__name__ == cx.structure.toponetx_class
        assert_same(ts.lift(theirs, x="x", y="y", edge_x="x", weight=True), cx)
        for rank in {1, cx.max_rank}:
            ours = cx.containment_matrix(0, rank).to_dense()
            assert theirs.incidence_matrix(0, rank).toarray().tolist() == ours.tolist()


def test_toponetx_hypergraph_with_colours_and_repeats():
    tnx = pytest.importorskip("toponetx")
    theirs = tnx.ColoredHyperGraph()
    for size, (cell, colour) in enumerate([("ca", 1), ("ac", 1), ("b", 1), ("abc", 3)]):
        theirs.add_cell(list(cell), rank=colour, size=size)
    theirs.add_node("z")
    hg = ts.lift(theirs, edge_x="size")
    assert hg.x_1.tolist() == [[0.5], [2], [3]]
    assert hg.nodes == list("abcz")
    assert hg.cells(1) == [("a", "c"), ("b",), ("a", "b", "c")]
    assert hg.edge_weight.tolist() == [2, 1, 1]


@pytest.mark.parametrize("hops", [1, 2, 10**9])
def test_neighbourhoods_are_balls_and_equal_ones_are_weights(hops):
    graph = nx.gnp_random_graph(25, 0.06, seed=0, directed=True)
    hg = ts.lift(graph, x=torch.eye(25), hops=hops)
    balls = Counter(tuple(sorted(nx.ego_graph(graph, v, hops, undirected=True))) for v in graph)
    weights = [1] * hg.shape[1] if hg.edge_weight is None else hg.edge_weight.tolist()
    assert dict(zip(hg.cells(1), weights, strict=True)) == balls
    assert hg.direction is None
    assert torch.equal(hg.x_0, torch.eye(25))


def test_neighbourhoods_that_are_too_large_are_refused():
    star = ts.lifting.from_edges([(0, leaf) for leaf in range(1, 100_000)], 100_000)
    assert ts.lift(star, hops=1).shape == (100_000, 100_000)
    with pytest.raises(ValueError, match="Lower hops"):
        ts.lift(star, hops=2, max_cells=10**6)
    with pytest.raises(ValueError, match="leave out max_rank"):
        ts.lift(star, hops=1, max_ring=4)


def test_clique_expansion_has_the_same_adjacency_and_nodes():
    hg = hypergraph()
    graph = ts.lifting.clique_expansion(hg)
    assert torch.equal(graph.adjacency_matrix(0).to_dense(), hg.adjacency_matrix(0).to_dense())
    assert (graph.shape, graph.x_1, graph.class_names) == ((6, 4), None, list("abc"))


def test_simplices_that_blow_up_point_to_hyperedges():
    with pytest.raises(ValueError, match="--hyperedges"):
        ts.lifting.from_simplices([range(1000)], 1000, max_rank=2)


@pytest.mark.parametrize("prefix", ["hyper", ""])
def test_pyg_hypergraphs_and_their_batches(prefix):
    pyg = pytest.importorskip("torch_geometric.data")
    from torch_geometric.data.hypergraph_data import HyperGraphData

    def as_data(hg):
        incidence = hg.incidence(1)
        index = torch.stack([incidence.faces, incidence.cells]).flip(1)
        own = {"edge_index": index, "edge_attr": hg.x_1, "edge_weight": hg.edge_weight}
        kind = pyg.Data if prefix else HyperGraphData
        return kind(x=hg.x_0, **{prefix + name: value for name, value in own.items()})

    # More hyperedges than nodes, whose numbers collide in a batch of plain Data.
    data = {"x": torch.eye(2, 6), "edge_x": [1, 2, 3], "weight": [4, 5, 6]}
    parts = [from_hyperedges([[0], [1], [0, 1]], 2, **data), hypergraph().replace(y=None)]
    assert_same(ts.lift(as_data(parts[1]), weight=True), parts[1])
    batch = ts.lift(pyg.Batch.from_data_list(list(map(as_data, parts))), weight=True)
    assert_same(batch, disjoint_union(parts))
    assert batch.part_sizes == (2, 6)
    with pytest.raises(TypeError, match="is a hypergraph"):
        ts.interop.Lift()(as_data(parts[0]))


def test_pyg_hyperedges_without_members_drop_with_their_features():
    pyg = pytest.importorskip("torch_geometric.data")
    index = torch.tensor([[0, 1, 1], [0, 0, 2]])
    data = pyg.Data(hyperedge_index=index, hyperedge_attr=torch.arange(3.0), num_nodes=4)
    hg = ts.lift(data)
    assert (hg.shape, hg.x_1.tolist()) == ((4, 2), [[0], [2]])
