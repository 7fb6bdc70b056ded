import tracemalloc
from itertools import combinations, takewhile
from math import comb

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.lifting import cliques, closure, from_edges, from_simplices


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"WORDS_PER_PAIR": 0},
        {"WORDS_PER_PAIR": 0, "CHUNK": 20},
        {"WORDS_PER_PAIR": 10**6, "CHUNK": 20},
        {"WORDS_PER_PAIR": 10**6, "CORE_NODES": 70},
    ],
    ids=["default", "pairs", "pairs in chunks", "bits in chunks", "bits for the core"],
)
@pytest.mark.parametrize("n_nodes", [128, 129, 200])
def test_every_search_finds_the_cliques_of_networkx(monkeypatch, settings, n_nodes):
    for name, value in settings.items():
        monkeypatch.setattr(cliques, name, value)
    graph = nx.gnp_random_graph(n_nodes, 0.13, seed=n_nodes)
    graph.add_edges_from(nx.complete_graph(range(3, n_nodes, 25)).edges)
    expected = takewhile(lambda clique: len(clique) <= 5, nx.enumerate_all_cliques(graph))
    expected = sorted((tuple(sorted(clique)) for clique in expected), key=lambda c: (len(c), c))
    cx = ts.lift(graph, 4, max_cells=len(expected))
    assert [cell for rank in range(5) for cell in cx.cells(rank)] == expected
    with pytest.raises(ValueError, match=f"at least {len(expected):,} cells"):
        ts.lift(graph, 4, max_cells=len(expected) - 1)


@pytest.mark.parametrize("max_rank", range(6))
def test_k4_at_every_rank(max_rank):
    assert ts.lift(nx.complete_graph(4), max_rank).shape == (4, 6, 4, 1, 0, 0)[: max_rank + 1]


def test_high_ranks_of_a_graph_whose_cells_would_overflow_a_positional_code():
    members = np.arange(12) * 9000
    edges = members[np.array(nx.complete_graph(12).edges)]
    cx = from_edges(edges, 100_000, max_rank=11)
    assert cx.shape[1:] == tuple(comb(12, size) for size in range(2, 13))
    assert cx.cells(11) == [tuple(members)]
    assert not (cx.incidence_matrix(6) @ cx.incidence_matrix(7).to_dense()).any()


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_k200_at_rank_5_is_refused_with_its_count_before_memory_is_spent():
    count = sum(comb(200, size) for size in range(1, 7))

    def refuse():
        with pytest.raises(ValueError, match=f"{count:,} cells.*Lower max_rank.*raise max_cells"):
            ts.lift(nx.complete_graph(200), 5)

    assert peak_bytes(refuse) < 20e6


def test_a_graph_without_a_large_clique_is_refused_in_constant_memory():
    edges = np.array(nx.turan_graph(400, 4).edges)  # 104 million cells up to rank 3.

    def refuse():
        with pytest.raises(ValueError, match="more than max_cells=30,000,000"):
            from_edges(edges, 400, 3)

    assert peak_bytes(refuse) < 80e6


def test_an_astronomical_count_is_still_printed():
    with pytest.raises(ValueError, match=r"at least 10\^\d+ cells"):
        from_simplices([range(100)], 100)


@pytest.mark.parametrize("hub", [0, 50_000, 100_000])
def test_a_hub_costs_linear_memory_wherever_it_is_numbered(hub):
    rim = np.delete(np.arange(100_001), hub)
    spokes = np.column_stack([rim, np.full_like(rim, hub)])
    edges = np.concatenate([spokes, np.column_stack([rim[1:], rim[:-1]])])

    def fan():
        assert from_edges(edges, 100_001, 3).shape == (100_001, 199_999, 99_999, 0)

    assert peak_bytes(fan) < 60e6


def test_a_long_path_takes_linear_memory():
    def path():
        cx = from_edges(np.arange(99_999)[:, None] + np.arange(2), 100_000, 2)
        assert cx.hodge_laplacian_matrix(1).values().shape == (3 * 99_999 - 2,)

    from_edges([], 1).incidence_matrix(1)
    assert peak_bytes(path) < 60e6


def test_the_limit_counts_nodes_and_edges_too():
    with pytest.raises(ValueError, match="at least 7 cells"):
        ts.lift(nx.path_graph(4), 1, max_cells=6)


@pytest.mark.parametrize("chunk", [7, closure.CHUNK])
def test_the_closure_of_maximal_cliques_is_the_clique_complex(monkeypatch, chunk):
    monkeypatch.setattr(closure, "CHUNK", chunk)
    graph = nx.gnp_random_graph(14, 0.7, seed=1)
    simplices = list(nx.find_cliques(graph)) * 2
    for max_rank in (None, 0, 2, 9):
        cx = from_simplices(simplices, 14, max_rank)
        expected = ts.lift(graph, max(map(len, simplices)) - 1 if max_rank is None else max_rank)
        assert cx.shape == expected.shape
        assert all(cx.cells(rank) == expected.cells(rank) for rank in range(10))
    assert from_simplices(simplices, 14, max_cells=sum(cx.shape)).shape[2] == cx.shape[2]
    with pytest.raises(ValueError, match=f"at least {sum(cx.shape)} cells"):
        from_simplices(simplices, 14, max_cells=sum(cx.shape) - 1)


def test_simplices_fill_nothing_else():
    assert from_simplices([{0, 1}, {1, 2}, {0, 2}], 4, 2).shape == (4, 3, 0)
    assert from_simplices(torch.tensor([[2, 0, 1], [3, 2, 1]]), 4).shape == (4, 5, 2)
    assert from_simplices([], 2).shape == (2,)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("chameleon", (2277, 31371, 343_066)), ("squirrel_filtered", (2223, 46998, 1_743_514))],
)
def test_triangles_of_real_graphs(data_dir, name, shape):
    edges = np.load(data_dir / "heterophilous-graphs" / f"{name}.npz")["edges"]
    assert from_edges(edges, shape[0], 2).shape == shape


def test_an_absurd_rank_is_refused():
    with pytest.raises(ValueError, match="past the limit of 1,000"):
        ts.lift(nx.path_graph(3), max_rank=10**7)


def test_large_simplices_are_refused_before_any_face_is_listed():
    def refuse():
        for tables, rank in [([np.arange(400)[None]], 3), ([np.arange(4000).reshape(10, 400)], 2)]:
            with pytest.raises(ValueError, match="Lower max_rank"):
                closure.closure(4000, tables, rank, 30_000_000)

    assert peak_bytes(refuse) < 1e6


def test_a_closure_needs_little_more_memory_than_its_result():
    result = []
    peak = peak_bytes(lambda: result.append(from_simplices([range(400)], 400, 2)))
    assert result[0].shape == (400, 79_800, 10_586_800)
    assert peak < 3 * 8 * sum(result[0].shape)


def test_no_key_overflows_where_numpy_counts_in_32_bits(monkeypatch):
    """NumPy 1.26 does so on Windows."""
    arange, n = np.arange, 70_000
    monkeypatch.setattr(np, "arange", lambda *limits, dtype=np.int32: arange(*limits, dtype=dtype))
    clique = list(combinations(range(n - 6, n), 2))
    with pytest.raises(ValueError, match=f"at least {n + 57:,} cells"):
        from_edges(clique, n, 5, max_cells=n + 20)
    for cx in (from_edges(clique, n, 2), from_simplices([range(n - 6, n)], n, 2)):
        assert cx.cells(2) == list(combinations(range(n - 6, n), 3))
        assert cx.incidence(2).cells.dtype == cx.batch(2).dtype == torch.int64
