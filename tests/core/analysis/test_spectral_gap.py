"""The gap of large graphs: its value, and that the work done for it is what the graph needs."""

import math

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from tests.core.surfaces import cycle, graph
from topo_sheaf.core.analysis.solvers import component, factorization, well_conditioned
from topo_sheaf.lifting import from_edges

WELL_CONDITIONED = {
    "expander": lambda: nx.random_regular_graph(6, 400, seed=0),
    "torus": lambda: nx.grid_2d_graph(18, 21, periodic=True),
    "hubs": lambda: nx.barabasi_albert_graph(400, 3, seed=0),
    "two parts and a lone node": lambda: nx.disjoint_union_all(
        [nx.random_regular_graph(8, 220, 0), nx.empty_graph(1), nx.random_regular_graph(4, 200, 0)]
    ),
}


def expander(n):
    """Three random cycles through all the nodes."""
    tours = [np.random.default_rng(seed).permutation(n) for seed in range(3)]
    return from_edges(np.vstack([np.column_stack([tour, np.roll(tour, 1)]) for tour in tours]), n)


def dense_gap(sheaf, normalization=None):
    values = torch.linalg.eigvalsh(sheaf.laplacian(normalization=normalization).to_dense())
    return values[values > 1e-11][0].item()


@pytest.mark.parametrize("name", WELL_CONDITIONED)
@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("normalization", [None, "symmetric", "augmented"])
def test_a_well_conditioned_bundle_needs_no_factorisation(name, flat, normalization, monkeypatch):
    monkeypatch.delattr(component, "Preconditioner")
    cx = graph(WELL_CONDITIONED[name]())
    maps = ts.Sheaf.random(cx, 2, commuting=flat, seed=0, dtype=torch.float64).maps[0]
    weights = 1 + torch.rand(len(cx.edges), dtype=torch.float64) / 4
    sheaf = ts.Sheaf(cx, [maps * weights.repeat_interleave(2)[:, None, None]])
    expected = dense_gap(sheaf, normalization)
    assert sheaf.spectral_gap(0, normalization) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("weight", [1e-2, 1e-9])
def test_a_weak_bridge_between_expanders_sets_the_gap(weight):
    network = nx.disjoint_union(*(nx.random_regular_graph(6, 200, seed) for seed in (0, 1)))
    network.add_edge(0, 200)
    sheaf = ts.Sheaf.constant(graph(network), dtype=torch.float64)
    for node in (0, 200):
        sheaf[(node,), (0, 200)].mul_(weight)
    assert sheaf.spectral_gap() == pytest.approx(weight**2 / 100, rel=1e-4, abs=0)


def test_ten_times_the_nodes_of_an_expander_take_few_more_steps(monkeypatch):
    """The lowest eigenvalues draw together as n^(-2/3), so Lanczos steps grow as n^(1/3)."""
    steps, orthogonal = [], well_conditioned._orthogonal

    def counted(vector, kernel):
        steps[-1] += 1
        return orthogonal(vector, kernel)

    monkeypatch.setattr(well_conditioned, "_orthogonal", counted)
    monkeypatch.delattr(component, "Preconditioner")
    for n in (2000, 20_000):
        steps.append(0)
        gap = ts.Sheaf.constant(expander(n)).spectral_gap()
        assert gap == pytest.approx(6 - 2 * math.sqrt(5), rel=0.03)  # The Alon-Boppana bound.
    assert 0 < steps[1] < 3 * steps[0]


def test_a_torus_is_factorised_once_and_with_little_fill(monkeypatch):
    fills, splu = [], factorization.splu

    def counted(*args, **kwargs):
        factors = splu(*args, **kwargs)
        fills.append(factors.nnz)
        return factors

    monkeypatch.setattr(factorization, "splu", counted)
    sheaf = ts.Sheaf.constant(graph(nx.grid_2d_graph(50, 400, periodic=True)))
    assert sheaf.spectral_gap() == pytest.approx(4 * math.sin(math.pi / 400) ** 2, rel=1e-8)
    assert len(fills) == 1
    assert fills[0] < 80 * 20_000


def test_a_long_cycle_goes_straight_to_the_factorisation(monkeypatch):
    monkeypatch.delattr(well_conditioned, "eigsh")
    gap = ts.Sheaf.constant(cycle(50_000)).spectral_gap()
    assert gap == pytest.approx(4 * math.sin(math.pi / 50_000) ** 2, rel=1e-8, abs=0)


@pytest.mark.parametrize(
    ("network", "gap"),
    [
        (lambda: nx.complete_graph(200), 200),
        (lambda: nx.complete_bipartite_graph(3, 300), 3),
        (lambda: nx.hypercube_graph(8), 2),
        (lambda: nx.wheel_graph(301), 1 + 4 * math.sin(math.pi / 300) ** 2),
    ],
)
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_symmetric_graphs_have_their_known_gaps_at_any_scale(network, gap, scale):
    cx = graph(network())
    sheaf = ts.Sheaf(cx, [ts.Sheaf.constant(cx, dtype=torch.float64).maps[0] * scale])
    assert sheaf.spectral_gap() == pytest.approx(gap * scale**2, rel=1e-7, abs=0)
