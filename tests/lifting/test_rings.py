import networkx as nx
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.core.state import from_tensors, to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.lifting import from_simplices, rings
from topo_sheaf.lifting.removal import without_edges

GRAPHS = [
    *nx.graph_atlas_g()[::37],
    nx.petersen_graph(),
    nx.wheel_graph(12),
    *(nx.gnp_random_graph(18, p, seed=1) for p in (0.15, 0.3, 0.6)),
]


@pytest.mark.parametrize("chunk", [30, rings.CHUNK])
@pytest.mark.parametrize("max_ring", [3, 5, 12])
def test_rings_are_the_chordless_cycles(max_ring, chunk, monkeypatch):
    monkeypatch.setattr(rings, "CHUNK", chunk)
    for graph in GRAPHS:
        cx = ts.lift(graph, max_ring=max_ring)
        expected = nx.chordless_cycles(graph, length_bound=max_ring)
        assert sorted(map(sorted, cx.cells(2))) == sorted(map(sorted, expected))
        assert from_tensors(to_tensors(cx)).max_ring == max_ring  # It checks that they are cycles.


def test_a_union_has_the_rings_of_its_parts_in_order():
    parts = [ts.lift(graph, max_ring=6) for graph in GRAPHS]
    union = disjoint_union(parts)
    assert ts.lift(union, max_ring=6).cells(2) == union.cells(2)
    assert (union.max_ring, union.skeleton(1).max_ring) == (6, None)


def test_hubs_and_long_rings_are_no_trouble():
    assert ts.lift(nx.windmill_graph(20_000, 3), max_ring=6).shape[2] == 20_000
    assert ts.lift(nx.cycle_graph(120), max_ring=200).shape == (120, 120, 1)


def test_bad_ring_settings_are_named():
    with pytest.raises(ValueError, match="leave out max_rank=3"):
        ts.lift(nx.cycle_graph(4), 3, max_ring=4)
    with pytest.raises(ValueError, match="Lower max_ring"):
        ts.lift(nx.complete_bipartite_graph(60, 60), max_ring=4, max_cells=10_000)


@pytest.mark.parametrize("how", [{"max_rank": 3}, {"max_ring": 5}])
def test_removing_edges_equals_lifting_without_them(how):
    graph = nx.karate_club_graph()
    options = {"weight": "weight", "edge_x": "weight", "y": "club", **how}
    cx = ts.lift(graph, **options)
    mask = torch.rand(78) < 0.3
    graph.remove_edges_from(cx.edges[mask].tolist())
    got, expected = to_tensors(without_edges(cx, mask)), to_tensors(ts.lift(graph, **options))
    torch.testing.assert_close(got, expected)


def test_removing_edges_fills_nothing():
    cx = from_simplices([(0, 1, 2), (1, 3), (2, 3), (3, 4, 5)], 6)
    assert without_edges(cx, [edge == (4, 5) for edge in cx.cells(1)]).cells(2) == [(0, 1, 2)]
    with pytest.raises(ValueError, match="boolean mask"):
        without_edges(cx, [0, 1])
