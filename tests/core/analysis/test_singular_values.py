"""Every solver against dense linear algebra, and against closed forms where that is too large."""

import math

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.surfaces import bundle, graph, torus
from topo_sheaf.core.analysis.solvers import factorization, lobpcg, preconditioner

NORMALIZATIONS = st.sampled_from([None, "symmetric", "augmented"])


@st.composite
def sheaves(draw):
    """Commuting sheaves up to rank 3, and sheaves on graphs with zero, singular and oblong maps."""
    seed, nodes = draw(st.integers(0, 10_000)), draw(st.integers(2, 9))
    network = nx.gnp_random_graph(nodes, draw(st.sampled_from([0.2, 0.5, 0.8])), seed)
    network.add_edge(0, 1)
    kind = draw(st.sampled_from(["orthogonal", "diagonal", "general"]))
    max_rank = draw(st.sampled_from([1, 1, 2, 3]))
    dims = draw(st.lists(st.integers(1, 3), min_size=max_rank + 1, max_size=max_rank + 1))
    dims = dims if draw(st.booleans()) else dims[0]
    commuting = max_rank > 1 or draw(st.booleans())
    cx = ts.lift(network, max_rank)
    sheaf = ts.Sheaf.random(cx, dims, kind, commuting=commuting, seed=seed, dtype=torch.float64)
    if max_rank == 1:
        torch.manual_seed(seed)
        u, values, v = torch.linalg.svd(sheaf.maps[0], full_matrices=False)
        kept = torch.rand(values.shape) >= draw(st.sampled_from([0, 0.2, 0.6]))
        kept[0] = True
        sheaf = ts.Sheaf(cx, [u * (values * kept)[:, None] @ v])
    return sheaf, draw(st.integers(0, max_rank))


def dense_modes(sheaf, rank, normalization=None):
    laplacian = sheaf.laplacian(rank, normalization=normalization).to_dense()
    values, vectors = torch.linalg.eigh(laplacian)
    return laplacian, values, vectors[:, values < 1e-12]


def dense_rank(sheaf, rank):
    return int((torch.linalg.svdvals(sheaf.coboundary(rank).to_dense()) > 1e-10).sum())


@given(sheaves(), st.sampled_from([torch.float32, torch.float64]))
def test_cohomology_agrees_with_dense_svd(case, dtype):
    sheaf, rank = case
    size = sheaf.laplacian(rank).shape[0]
    expected = size - dense_rank(sheaf, rank) - (dense_rank(sheaf, rank - 1) if rank else 0)
    assert sheaf.to(dtype).betti(rank) == expected
    basis, (_, _, kernel) = sheaf.to(dtype).cohomology(rank).double(), dense_modes(sheaf, rank)
    assert_close(basis @ basis.T, kernel @ kernel.T, atol=1e-4, rtol=0)


@given(sheaves(), NORMALIZATIONS)
def test_spectrum_and_diffusion_agree_with_dense_algebra(case, normalization):
    sheaf, rank = case
    laplacian, expected, kernel = dense_modes(sheaf, rank, normalization)
    x = torch.randn(len(expected), 2, dtype=torch.float64)
    for time in (0, 0.3, 40):
        heat = torch.matrix_exp(-time * laplacian)
        assert_close(sheaf.diffuse(x, time, rank, normalization), heat @ x)
    for time in (1e16, math.inf):
        assert_close(sheaf.diffuse(x, time, rank, normalization), kernel @ (kernel.T @ x))
    if len(expected):
        k = (len(expected) + 1) // 2
        values, vectors = sheaf.eigenpairs(k, rank, normalization)
        assert_close(values, expected[:k])
        assert_close(laplacian @ vectors, vectors * values)
        assert_close(vectors.T @ vectors, torch.eye(k).double())
    if kernel.shape[1] < len(expected):
        gap = sheaf.spectral_gap(rank, normalization)
        assert gap == pytest.approx(expected[kernel.shape[1]].item())


NETWORKS = {
    "grid": lambda: nx.grid_2d_graph(17, 19),
    "expander": lambda: nx.random_regular_graph(12, 320, seed=0),
    "hubs": lambda: nx.barabasi_albert_graph(320, 3, seed=0),
    "tail": lambda: nx.compose(nx.random_regular_graph(12, 200, 0), nx.path_graph(range(199, 320))),
}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("commuting", [True, False])
@pytest.mark.parametrize("max_fill", [factorization.MAX_FILL, 20_000])
def test_iteration_agrees_with_dense_algebra(name, commuting, max_fill, monkeypatch):
    monkeypatch.setattr(factorization, "MAX_FILL", max_fill)
    cx = graph(NETWORKS[name]())
    sheaf = ts.Sheaf.random(cx, 2, commuting=commuting, dtype=torch.float64)
    laplacian, expected, kernel = dense_modes(sheaf, 0)
    for narrowed in (sheaf, sheaf.to(torch.float32)):
        basis = narrowed.global_sections().double()
        assert_close(basis @ basis.T, kernel @ kernel.T, atol=1e-6, rtol=0)
    assert sheaf.spectral_gap() == pytest.approx(expected[2 * commuting].item(), rel=1e-7)
    values, vectors = sheaf.eigenpairs(4)
    assert_close(values, expected[:4])
    assert_close(laplacian @ vectors, vectors * values)


def test_repeated_eigenvalues_all_appear():
    values, _ = ts.Sheaf.constant(torus(20), dtype=torch.float64).eigenpairs(7)
    assert values.tolist() == pytest.approx([0] + [4 - 4 * math.cos(math.pi / 10)] * 6)


def test_maps_that_do_not_commute_still_have_a_gap():
    sheaf = ts.Sheaf.random(torus(), dtype=torch.float64)
    assert sheaf.spectral_gap(1) == pytest.approx(dense_modes(sheaf, 1)[1][0].item())


def test_an_expander_is_not_factorised_but_its_tail_is():
    network = nx.compose(nx.random_regular_graph(10, 8000, 0), nx.path_graph(range(7999, 9000)))
    matrix = ts.Sheaf.constant(graph(network)).coboundary().to_scipy().astype(float)
    solve = preconditioner.Preconditioner(matrix, torch.arange(9000).numpy(), 1e-13)
    assert not solve.exact
    assert len(solve._columns) == 1000


def test_an_unconverged_solver_raises(monkeypatch):
    monkeypatch.setattr(lobpcg, "MAX_ITERATIONS", 2)
    with pytest.raises(RuntimeError, match="did not converge"):
        bundle(graph(nx.grid_2d_graph(15, 15)), 1.0, torch.float32, gauged=True).spectral_gap()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_mesh_that_cannot_be_factorised_still_converges(dtype, monkeypatch):
    monkeypatch.setattr(factorization, "MAX_FILL", 0)
    sheaf = bundle(graph(nx.grid_2d_graph(10, 60)), 0, dtype, gauged=True)
    assert sheaf.global_sections().shape[1] == 2
    assert sheaf.spectral_gap() == pytest.approx(4 * math.sin(math.pi / 120) ** 2)
