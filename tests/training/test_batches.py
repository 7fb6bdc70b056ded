import copy
import tracemalloc
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.data import Dataset
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import HSN, NSD, SheafHSN
from topo_sheaf.tasks.examples.sampling import NeighbourSampler
from topo_sheaf.training import FitConfig, train


@pytest.fixture
def data():
    edges, weight = torch.randint(60, (150, 2)), torch.rand(150)
    x = torch.randn(60, 5).relu().to_sparse()
    return Dataset(from_edges(edges, 60, 2, x=x, y=torch.arange(60) % 3, weight=weight))


@pytest.mark.parametrize("build", [lambda *sizes: NSD(*sizes, maps="general"), HSN, SheafHSN])
def test_one_batch_that_leaves_no_edge_out_is_a_full_batch(data, build, device):
    model = build(5, 8, 3).to(device, torch.float64)
    twin = copy.deepcopy(model)
    full = ts.fit(model, data, epochs=3)
    sampled = ts.fit(twin, data, epochs=3, batch_size=99, subgraphs=5, neighbours=[60] * 8)
    np.testing.assert_allclose(sampled.epochs, full.epochs, rtol=1e-8)


def test_a_sample_is_the_subcomplex_on_its_edges():
    graph = nx.gnm_random_graph(25, 170, seed=0)
    cx = ts.lift(graph, 3).replace(x_0=torch.randn(25, 4).relu().to_sparse())
    sampler, rng = NeighbourSampler(cx, [10, 10]), np.random.default_rng(0)
    for seeds in ([3, 1], [24], [9, 2, 1]):
        part, rows = sampler.sample(np.array(seeds), rng)
        expected = ts.lift(graph.edge_subgraph(part.cells(1)), 3)
        assert [part.nodes[row] for row in rows] == seeds
        assert 0 < part.shape[3] < cx.shape[3]
        assert all(part.cells(rank) == expected.cells(rank) for rank in range(4))
        assert torch.equal(part.x_0.to_dense(), cx.x_0.to_dense()[part.nodes])


def test_each_edge_of_a_seed_keeps_its_weight_on_average():
    cx = from_edges(list(nx.complete_graph(7).edges), 7, weight=np.arange(1.0, 22))
    sampler, rng = NeighbourSampler(cx, [4, 2]), np.random.default_rng(0)
    total = torch.zeros(7, 7)
    for _ in range(1000):
        part, _ = sampler.sample(np.array([0, 1]), rng)
        u, v = torch.tensor(part.nodes)[part.edges].T
        total[u, v] += part.edge_weight / 1000
    expected = cx.adjacency_matrix(0).to_dense().triu()
    torch.testing.assert_close(total[:2], expected[:2], rtol=0.1, atol=0)


def test_a_sample_around_a_hub_needs_no_memory_on_the_scale_of_the_graph():
    n = 100_000
    spokes = np.stack([np.zeros(n, int), np.arange(n)], 1)
    sampler = NeighbourSampler(from_edges(spokes, n, x=torch.ones(n, 1).to_sparse()), [5, 5, 5])
    rng = np.random.default_rng(0)
    tracemalloc.start()
    part, _ = sampler.sample(np.array([7, 8]), rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert part.shape == (8, 7)
    assert peak < n / 2


def test_batches_follow_the_seed_and_never_the_test_labels(data):
    y, test = data.y.clone(), data.splits[0].test
    y[test] = (y[test] + 1) % 3
    changed = replace(data, complex=data.complex.replace(y=y))
    start, state = NSD(5, 8, 3, dropout=0.3), torch.get_rng_state()
    first, again, other = (
        ts.fit(copy.deepcopy(start), each, epochs=2, batch_size=16, neighbours=[2, 2], seed=seed)
        for each, seed in [(data, 0), (changed, 0), (data, 1)]
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), state)


def test_sampled_subgraphs_teach_what_only_the_edges_can_tell():
    report = train("heterophilic", splits=1, epochs=20, batch_size=150, subgraphs=1)
    assert report.test_mean > 90 > report.control.test_mean


@pytest.mark.parametrize(
    "settings",
    [{"batch_size": 0}, {"chunk_size": -1}, {"subgraphs": 0}]
    + [{"neighbours": bad} for bad in (5, (), (3, 0))],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        FitConfig(**settings)


def test_flows_are_refused():
    with pytest.raises(ValueError, match="whole flows"):
        train("trajectories", batch_size=8)
