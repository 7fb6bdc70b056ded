import networkx as nx
import pytest
import torch
from topomodelx.base.conv import Conv
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.sheaves import (
    COMPLEXES,
    DOUBLE,
    dense_coboundary,
    dense_laplacian,
    dense_scale,
    uneven,
)
from topo_sheaf.lifting import from_edges

KINDS = ["coboundary", "transpose", "full", "up", "down"]
NORMALIZATIONS = [None, "symmetric", "augmented"]


def operator_of(sheaf, kind, rank, normalization):
    if kind in ("full", "up", "down"):
        return sheaf.laplacian(rank, kind, normalization=normalization)
    coboundary = sheaf.coboundary(rank, normalization=normalization)
    return coboundary.T if kind == "transpose" else coboundary


def matrix_of(sheaf, kind, rank, normalization):
    if kind in ("full", "up", "down"):
        return dense_laplacian(sheaf, rank, kind, normalization)
    matrix = dense_coboundary(sheaf, rank)
    matrix = matrix @ dense_scale(matrix.T @ matrix, sheaf.stalk_dims[rank], normalization)
    return matrix.T if kind == "transpose" else matrix


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("kind", KINDS)
class TestEveryOperator:
    """What holds of each operator, at every rank, the first, the last and empty ones included."""

    @pytest.fixture(params=COMPLEXES)
    def pairs(self, request, kind, normalization, device):
        sheaf = uneven(COMPLEXES[request.param]()).to(device)
        cases = [(sheaf, kind, rank, normalization) for rank in range(sheaf.max_rank + 1)]
        return [(operator_of(*case), matrix_of(*case)) for case in cases]

    def test_every_form_is_the_matrix_of_the_equation(self, pairs):
        for operator, matrix in pairs:
            assert operator.shape == matrix.shape
            assert operator.to_sparse().is_coalesced()
            assert_close(operator.to_dense(), matrix)
            assert_close(operator.T.to_dense(), matrix.T)
            assert_close(torch.tensor(operator.to_scipy().toarray()), matrix.cpu())

            (n_out, n_in), (d_out, d_in) = operator.cells, operator.block
            x = torch.randn(n_in * d_in, 5).to(matrix)
            y = matrix @ x
            assert_close(operator @ x, y)
            assert_close(operator @ x.float(), y.float())
            assert_close(operator @ x[:, 0], y[:, 0])
            assert_close(operator @ x.view(n_in, d_in, 5), y.view(n_out, d_out, 5))
            assert_close(operator @ x.view(n_in, d_in * 5), y.view(n_out, d_out * 5))
            with pytest.raises(ValueError, match=f"acts on {n_in} cells"):
                operator @ x.new_ones(len(x) + 1, 5)

            conv = Conv(5, 3).to(x.device, DOUBLE)
            assert_close(conv(x, operator.to_sparse()), y @ conv.weight)

    @pytest.mark.parametrize("rank", range(3))
    def test_gradients_reach_the_maps_and_the_signal(self, kind, normalization, rank):
        cx = COMPLEXES["polygons"]()
        maps = [stack.requires_grad_() for stack in uneven(cx).maps]
        width = operator_of(ts.Sheaf(cx, maps), kind, rank, normalization).shape[1]

        def apply(x, *maps):
            operator = operator_of(ts.Sheaf(cx, maps), kind, rank, normalization)
            return operator.multiply(x), operator.to_sparse() @ x, operator.to_dense()

        x = torch.randn(width, 2, dtype=DOUBLE, requires_grad=True)
        assert torch.autograd.gradcheck(apply, (x, *maps), fast_mode=True)


def test_one_edge_by_hand():
    maps = {((0,), (0, 1)): [[1, 2], [0, 1]], ((1,), (0, 1)): [[0, 1], [3, 0]]}
    sheaf = ts.Sheaf.from_maps(ts.lift(nx.path_graph(2)), maps)
    assert sheaf.coboundary(0).to_dense().tolist() == [[-1, -2, 0, 1], [0, -1, 3, 0]]
    expected = [[1, 2, 0, -1], [2, 5, -3, -2], [0, -3, 9, 0], [-1, -2, 0, 1]]
    assert sheaf.laplacian(0).to_dense().tolist() == expected


@pytest.mark.parametrize("name", ["simplicial", "polygons"])
def test_the_constant_sheaf_has_the_hodge_laplacians_of_toponetx(name):
    cx = COMPLEXES[name]()
    sheaf, theirs = ts.Sheaf.constant(cx, 2), cx.to_toponetx()
    for rank in range(cx.max_rank + 1):
        hodge = torch.tensor(theirs.hodge_laplacian_matrix(rank).toarray()).float().contiguous()
        assert_close(sheaf.laplacian(rank).to_dense(), torch.kron(hodge, torch.eye(2)))


def test_the_down_laplacian_of_a_star_is_applied_without_being_formed():
    n = 100_000  # Its matrix would have ten billion entries.
    edges = torch.stack([torch.zeros(n, dtype=torch.long), torch.arange(1, n + 1)], 1)
    sheaf = ts.Sheaf.constant(from_edges(edges, n + 1))
    assert (sheaf.laplacian(1) @ torch.ones(n) == n + 1).all()


def test_operators_keep_the_maps_they_were_built_from():
    sheaf = ts.Sheaf.constant(COMPLEXES["polygons"]())
    operators = [sheaf.coboundary(0), sheaf.laplacian(0), sheaf.laplacian(1)]
    expected = [dense_coboundary(sheaf, 0), dense_laplacian(sheaf, 0), dense_laplacian(sheaf, 1)]
    sheaf.maps[0].mul_(2)
    assert_close([operator.to_dense() for operator in operators], expected)
    assert_close(sheaf.laplacian(0).to_dense(), 4 * expected[1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_maps_compute_in_float32(dtype):
    sheaf = uneven(COMPLEXES["polygons"](), dtype=dtype)
    for rank in range(3):
        expected = dense_laplacian(sheaf.to(DOUBLE), rank, normalization="augmented").float()
        assert_close(sheaf.laplacian(rank, normalization="augmented").to_dense(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, DOUBLE])
@pytest.mark.parametrize(("least", "eigenvalue"), [(1e-4, 2.0), (0, 0.0)])
def test_nearly_singular_float32_maps_are_told_from_singular_ones(least, eigenvalue, dtype):
    cx = ts.lift(nx.Graph((k, k + 1) for k in range(0, 60, 2)))
    turns = ts.Sheaf.random(cx, 2).maps[0]
    maps = turns[:1] @ torch.tensor([1.0, least]).diag() @ turns
    for rank in (0, 1):
        laplacian = ts.Sheaf(cx, [maps]).to(dtype).laplacian(rank, normalization="symmetric")
        values = torch.linalg.eigvalsh(laplacian.to_dense().double())
        expected = torch.tensor([eigenvalue, 2.0]).double() / (rank + 1)
        assert_close(values[-60:], expected.repeat_interleave(30), rtol=0, atol=1e-5)


def test_bad_ranks_and_options_are_named():
    sheaf = uneven(COMPLEXES["polygons"]())
    for method in (sheaf.coboundary, sheaf.laplacian, sheaf.require_commuting):
        with pytest.raises(ValueError, match="ranks 0 to 2"):
            method(3)
        with pytest.raises(ValueError, match="whole number"):
            method(-1)
    for rank in (0, 1):
        with pytest.raises(ValueError, match="Unknown part 'upper'"):
            sheaf.laplacian(rank, "upper")
        with pytest.raises(ValueError, match="Unknown normalization 'sym'"):
            sheaf.laplacian(rank, normalization="sym")
    with pytest.raises(TypeError, match="Tensor"):
        sheaf.dirichlet_energy([1.0] * 12)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("name", COMPLEXES)
def test_the_energy_is_the_quadratic_form(name, normalization, device):
    sheaf = uneven(COMPLEXES[name]()).to(device)
    for rank, (n, d) in enumerate(zip(sheaf.complex.shape, sheaf.stalk_dims, strict=True)):
        x = torch.randn(n * d, 5, dtype=DOUBLE, device=device)
        expected = (x.T @ dense_laplacian(sheaf, rank, normalization=normalization) @ x).trace()
        assert_close(sheaf.dirichlet_energy(x, rank, normalization), expected)
        assert_close(sheaf.dirichlet_energy(x.view(n, d * 5), rank, normalization), expected)


def test_a_small_energy_is_not_lost_beside_a_large_section():
    sheaf = ts.Sheaf.constant(ts.lift(nx.path_graph(3)))
    assert sheaf.dirichlet_energy(4096 + torch.tensor([0, 0, 2**-10]), 0, None) == 2**-20


def test_the_energy_and_the_defect_have_gradients():
    cx = COMPLEXES["simplicial"]()
    x = torch.randn(cx.shape[1], 6, dtype=DOUBLE, requires_grad=True)

    def numbers(x, *maps):
        sheaf = ts.Sheaf(cx, maps)
        return sheaf.dirichlet_energy(x, 1), sheaf.commutativity_defect()

    maps = [stack.requires_grad_() for stack in uneven(cx).maps]
    assert torch.autograd.gradcheck(numbers, (x, *maps), fast_mode=True)


def test_huge_singular_maps_are_normalised_to_float32s_precision():
    cx = ts.lift(nx.path_graph(30))
    maps = 1e4 * torch.randn(58, 1, 3)
    single, double = (
        ts.Sheaf(cx, [maps.to(dtype)]).coboundary(0, normalization="augmented").to_dense()
        for dtype in (torch.float32, torch.float64)
    )
    assert_close(single.double(), double, rtol=0, atol=1e-5)


@pytest.mark.parametrize("shape", [(6,), (6, 3), (3, 4), (3, 2, 4)], ids=str)
def test_a_signal_keeps_its_form_through_an_empty_rank(shape):
    sheaf = ts.Sheaf.constant(ts.lift(nx.empty_graph(3)), 2)
    first, second, x = sheaf.coboundary(0), sheaf.coboundary(1), torch.ones(shape)
    assert_close(first.T @ (first @ x), 0 * x)
    assert_close(first.T @ (second.T @ (second @ (first @ x))), 0 * x)


def test_multiply_takes_a_flat_signal_of_any_width_through_an_empty_rank():
    delta, x = ts.Sheaf.constant(ts.lift(nx.empty_graph(3)), 2).coboundary(0), torch.ones(6, 4)
    assert_close(delta.T.multiply(delta.multiply(x)), 0 * x)
    assert not vars(delta @ x)
