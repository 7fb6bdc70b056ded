import gc
import weakref

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import topo_sheaf as ts
from tests.interop.complexes import EDGES, Dense, cell_complex, mixed_complex
from topo_sheaf.interop import Matrices, Stack


@given(st.integers(2, 9), st.floats(0.2, 0.9), st.integers(0, 99), st.booleans())
def test_normalised_matrices_follow_their_formulas_and_have_norm_at_most_one(n, p, seed, signed):
    cx = ts.lift(nx.gnp_random_graph(n, p, seed), 3)
    matrices, dense = Matrices(cx, signed=signed), Dense(cx, signed)
    expected = {"adjacency_0": dense.adjacency, "incidence_2.T": dense.n[2].T}
    for kind, each in [("incidence", dense.n), ("laplacian_up", dense.up)]:
        expected |= {f"{kind}_{rank}": matrix for rank, matrix in each.items()}
    expected |= {f"laplacian_down_{rank}": matrix for rank, matrix in dense.down.items()}
    for name, matrix in expected.items():
        assert_close(matrices.get(name).to_dense(), matrix)
        assert_close(matrices.get(name, "lazy") @ torch.eye(matrix.shape[1]), matrix)
        assert not matrix.numel() or torch.linalg.matrix_norm(matrix, 2) <= 1 + 1e-5


@pytest.mark.parametrize("make", [mixed_complex, cell_complex])
def test_normalising_keeps_the_harmonic_flows(make):
    cx = make()
    matrices = Matrices(cx, torch.float64, signed=True)
    first, second = (matrices.get(f"incidence_{rank}").to_dense() for rank in (1, 2))
    assert (first @ second).abs().max() < 1e-12
    plain, scaled = (matrices.get("laplacian_1", f).to_dense() for f in ("plain", "normalized"))
    assert_close(torch.linalg.pinv(plain) @ plain, torch.linalg.pinv(scaled) @ scaled)


def test_plain_matrices_are_the_complexs_own():
    cx = mixed_complex(weight=torch.rand(len(EDGES)))
    matrices = Matrices(cx, signed=True)
    for name, own in [
        ("incidence_2", cx.incidence_matrix(2)),
        ("adjacency_0", cx.adjacency_matrix(0)),
        ("coadjacency_1", cx.coadjacency_matrix(1, signed=True)),
        ("laplacian_1", cx.hodge_laplacian_matrix(1)),
    ]:
        assert_close(matrices.get(name, "plain"), own)
    assert_close(matrices.get("edge_index"), cx.adjacency_matrix(0).indices())
    assert_close(matrices.get("edge_weight"), cx.adjacency_matrix(0).values())


def test_weights_enter_the_adjacency_and_the_laplacian_of_the_nodes():
    weight = torch.rand(len(EDGES)).index_fill(0, torch.tensor(0), 0)
    cx = mixed_complex(weight=weight)
    matrices, adjacency = Matrices(cx, signed=True), Dense(cx).adjacency
    assert_close(matrices.get("adjacency_0").to_dense(), adjacency)
    connected = torch.diag(adjacency.any(1).float())
    assert_close(matrices.get("laplacian_0").to_dense(), (connected - adjacency) / 2)


def test_a_matrix_past_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"laplacian_down_1 would hold 400,000,000 entries"):
        Matrices(ts.lift(nx.star_graph(20_000))).get("laplacian_down_1")


def test_only_what_layers_need_is_built_and_only_once(monkeypatch):
    built, build = [], Matrices._build
    monkeypatch.setattr(Matrices, "_build", lambda *args: built.append(args[1:]) or build(*args))
    cx, x_0 = mixed_complex(), torch.randn(9, 4)
    with torch.inference_mode():
        Stack("sheaf,hsn,sheaf", 4)(x_0, cx)
    first = list(built)
    Stack("hsn,sheaf", 4)(x_0, cx.replace(x_0=x_0)).sum().backward()
    assert built == first and len(set(built)) == len(built)
    assert {name.removesuffix("?") for name, _ in built} == {"incidence_1", "adjacency_0"}


def test_matrices_go_with_their_complex_without_waiting_for_the_collector():
    cx, stack = (
        mixed_complex(weight=torch.ones(len(EDGES))),
        Stack("sheaf,hsn,sccn", 4, signed=True),
    )
    gc.disable()
    try:
        matrices = weakref.ref(stack.run(torch.randn(9, 4), cx)[2].memo)
        assert matrices() is not None
        del cx
        assert matrices() is None
    finally:
        gc.enable()
