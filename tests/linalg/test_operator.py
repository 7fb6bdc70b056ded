import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.testing import assert_close

from topo_sheaf.linalg.blocks import as_full
from topo_sheaf.linalg.operator import BlockMatrix
from topo_sheaf.linalg.pattern import BlockPattern

BLOCKS = st.sampled_from([(1, 1), (2, 3), (3, 1), (3,)])
POSITIONS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), max_size=12)


def random_matrix(positions, block):
    rows, cols = torch.tensor(positions, dtype=torch.long).view(-1, 2).T
    values = torch.randn(*block, len(rows), dtype=torch.float64)
    return BlockPattern(rows, cols, (4, 5), block), values


@given(POSITIONS, BLOCKS)
def test_products_and_conversions_match_the_dense_matrix(positions, block):
    pattern, values = random_matrix(positions, block)
    expected = values.new_zeros(4, block[0], 5, block[-1])
    for (row, col), entry in zip(positions, as_full(values, block[0]).unbind(2), strict=True):
        expected[row, :, col] += entry
    expected, matrix = expected.view(4 * block[0], -1), BlockMatrix(pattern, values)
    for ours, dense in ((matrix, expected), (matrix.T, expected.T), (matrix.T.T, expected)):
        x = torch.randn(dense.shape[1], 2, dtype=torch.float64)
        assert_close(ours.to_dense(), dense)
        assert_close(torch.tensor(ours.to_scipy().toarray()), dense)
        assert_close(ours @ x, dense @ x)
        assert_close(ours @ x.float(), (dense @ x).float())
        assert_close(ours @ x[:, 0], dense @ x[:, 0])
        by_cell = x.view(ours.cells[1], -1, 2), (dense @ x).view(ours.cells[0], -1, 2)
        assert_close(ours @ by_cell[0], by_cell[1])
        if ours.block[1] > 1:
            assert_close(ours @ by_cell[0].flatten(1), by_cell[1].flatten(1))


@pytest.mark.parametrize("block", [(2, 3), (3,)])
@pytest.mark.parametrize("transposed", [False, True])
def test_first_and_second_derivatives(block, transposed):
    pattern, values = random_matrix([(0, 1), (3, 1), (0, 0), (2, 4), (0, 1)], block)
    x = values.new_empty(BlockMatrix(pattern, values).shape[not transposed], 2).normal_()
    inputs = values.requires_grad_(), x.requires_grad_()

    def run(values, x):
        return BlockMatrix(pattern, values, transposed=transposed) @ x

    assert torch.autograd.gradcheck(run, inputs)
    assert torch.autograd.gradgradcheck(run, inputs)


def test_a_signal_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"shape \(7, 2\).*\(15, f\)"):
        BlockMatrix(*random_matrix([(0, 1)], (2, 3))) @ torch.ones(7, 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_more_repeated_blocks_than_the_dense_matrix_has_room_for(dtype):
    pattern = BlockPattern(torch.tensor([0, 0, 0]), torch.tensor([1, 0, 1]), (1, 2))
    values = torch.ones(3, dtype=dtype, requires_grad=True)
    (BlockMatrix(pattern, values) @ torch.tensor([2, 7], dtype=dtype)).sum().backward()
    assert values.grad.tolist() == [7, 2, 7]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # Torch's own, on entering forward mode.
@pytest.mark.parametrize("dual", [0, 1])
def test_a_forward_mode_tangent_is_refused_rather_than_dropped(dual):
    pattern, values = random_matrix([(0, 1)], (1, 1))
    inputs = [values, values.new_ones(5, 2)]
    with forward_ad.dual_level():
        inputs[dual] = forward_ad.make_dual(inputs[dual], torch.ones_like(inputs[dual]))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            BlockMatrix(pattern, inputs[0]) @ inputs[1]


@given(POSITIONS, POSITIONS, BLOCKS)
def test_operators_compose_as_their_matrices_do(first, second, block):
    a, b = (BlockMatrix(*random_matrix(positions, block)) for positions in (first, second))
    ours = (a.transpose(1, 0) @ b + b.T @ b) @ a.add(b).T
    a, b = a.to_dense(), b.to_dense()
    dense = (a.T @ b + b.T @ b) @ (a + b).T
    for operator, matrix in ((ours, dense), (ours.T, dense.T)):
        x = torch.randn(matrix.shape[1], 2, dtype=torch.float64)
        assert_close(torch.mm(operator, x), matrix @ x)
        assert_close(operator.to_dense(), matrix)


def test_what_operators_cannot_do_is_named():
    a = BlockMatrix(*random_matrix([(0, 1)], (1, 1)))
    with pytest.raises(ValueError, match="inner sizes"):
        a @ a
    with pytest.raises(ValueError, match="sizes differ"):
        a + a.T
    with pytest.raises(TypeError, match="to_sparse"):
        a + torch.ones(4, 5)
    with pytest.raises(TypeError, match="from the left"):
        torch.mm(torch.ones(2, 4), a)
