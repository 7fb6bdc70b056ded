"""Diffusion and the Hodge decomposition."""

import math

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.surfaces import graph, path, sphere, torus
from topo_sheaf.core.analysis.solvers import projection


def range_projector(operator):
    u, values, _ = torch.linalg.svd(operator.to_dense(), full_matrices=False)
    return u[:, values > 1e-9] @ u[:, values > 1e-9].T


COMPLEXES = {
    "sphere": lambda: sphere(3),
    "torus": lambda: torus(8),
    "cliques": lambda: ts.lift(nx.gnp_random_graph(22, 0.5, seed=1), 3),
}


@pytest.mark.parametrize("name", COMPLEXES)
@pytest.mark.parametrize("rank", [1, 2])
def test_hodge_parts_are_the_orthogonal_projections(name, rank):
    sheaf = ts.Sheaf.random(COMPLEXES[name](), 2, "general", commuting=True, dtype=torch.float64)
    x = torch.randn(sheaf.laplacian(rank).shape[0], 2, dtype=torch.float64)
    gradient = range_projector(sheaf.coboundary(rank - 1)) @ x
    curl = range_projector(sheaf.coboundary(rank).T) @ x
    expected = gradient, curl, x - gradient - curl
    assert_close(tuple(sheaf.hodge_decomposition(x, rank)), expected)
    narrow = sheaf.to(torch.float32).hodge_decomposition(x, rank)
    assert_close(tuple(narrow), expected, atol=1e-4, rtol=0)


def test_a_flow_on_a_long_ladder_keeps_its_smoothest_gradient():
    cx = graph(nx.ladder_graph(3000))
    sheaf = ts.Sheaf.random(cx, 1, "diagonal", commuting=True, seed=0)
    flow = sheaf.coboundary() @ sheaf.eigenpairs(2)[1][:, 1].double()
    assert sheaf.diffuse(flow, math.inf, 1, None).norm() < 1e-6 * flow.norm()


def test_an_unconverged_projection_raises(monkeypatch):
    monkeypatch.setattr(projection, "MAX_ITERATIONS", 1)
    with pytest.raises(RuntimeError, match="did not converge"):
        ts.Sheaf.constant(torus(12)).hodge_decomposition(torch.randn(432), 1)


@pytest.mark.parametrize("time", [1e3, 2e7])
def test_a_mode_of_a_long_path_decays_at_its_own_rate(time):
    n = 10_000
    mode = torch.cos(math.pi * (torch.arange(n) + 0.5) / n)
    gain = math.exp(-time * 4 * math.sin(math.pi / 2 / n) ** 2)
    assert_close(ts.Sheaf.constant(path(n)).diffuse(1 + mode, time, 0, None), 1 + gain * mode)


@pytest.mark.parametrize("time", [0.5, math.inf])
def test_signals_keep_their_form(time, device):
    sheaf = ts.Sheaf.random(sphere().to(device), 2, commuting=True)
    x = torch.randn(8, 3, device=device)
    expected = sheaf.diffuse(x, time)
    for shape in [(4, 6), (4, 2, 3)]:
        assert_close(sheaf.diffuse(x.view(shape), time), expected.view(shape))
    assert_close(sheaf.diffuse(x[:, 0], time), expected[:, 0])
    with pytest.raises(ValueError, match="has shape"):
        sheaf.diffuse(x.T, time)


@pytest.mark.parametrize("time", [-1, math.nan, torch.tensor(1.0, requires_grad=True)])
def test_time_is_a_number_that_is_not_negative(time):
    with pytest.raises(ValueError, match="time must be"):
        ts.Sheaf.constant(sphere()).diffuse(torch.ones(4), time)


def test_finite_diffusion_is_differentiable_in_the_maps():
    cx = path(3)
    maps = torch.randn(4, 2, 2, dtype=torch.float64, requires_grad=True)
    x = torch.randn(6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda maps, x: ts.Sheaf(cx, [maps]).diffuse(x, 0.7), (maps, x), fast_mode=True
    )


def test_projections_have_a_gradient_by_the_signal_and_refuse_one_by_the_maps():
    sheaf = ts.Sheaf.random(sphere(), 2, commuting=True)
    sheaf.maps[0].requires_grad_()
    x, weights = torch.randn(8, requires_grad=True), torch.randn(8)
    loss = sheaf.diffuse(x, math.inf) @ weights
    (gradient,) = torch.autograd.grad(loss, x, retain_graph=True)
    assert_close(gradient, sheaf.diffuse(weights, math.inf))
    with pytest.raises(RuntimeError, match="no gradient by the maps"):
        loss.backward()
    assert not sheaf.global_sections().requires_grad


def test_times_may_come_from_a_tensor():
    sheaf, x = ts.Sheaf.constant(ts.lift(nx.path_graph(3))), torch.arange(3.0)
    assert_close(sheaf.diffuse(x, torch.linspace(0, 1, 3)[1]), sheaf.diffuse(x, 0.5))
