import pytest
import torch
from torch.testing import assert_close

from topo_sheaf.linalg import batched, blocks
from topo_sheaf.linalg.orthogonal import PARAMETRIZATIONS
from topo_sheaf.linalg.roots import inverse_root


def batch_first(stack):
    return blocks.as_full(stack, len(stack)).permute(2, 0, 1)


def gram(factors):
    return blocks.product(blocks.transpose(factors), factors)


@pytest.mark.parametrize("left", [(3,), (2, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 4)])
@pytest.mark.parametrize("n", [5, 2000])
def test_products_match_matmul(left, right, n):
    a, b = (torch.randn(*shape, n).double().requires_grad_() for shape in (left, right))
    assert_close(batch_first(blocks.product(a, b)), batch_first(a) @ batch_first(b))
    assert torch.autograd.gradcheck(blocks.product, (a, b), fast_mode=True)
    assert torch.autograd.gradgradcheck(blocks.product, (a, b), fast_mode=True)


@pytest.mark.parametrize("name", PARAMETRIZATIONS)
@pytest.mark.parametrize("d", [2, 3, 4, 8])
def test_parametrizations_are_orthogonal_with_one_determinant(name, d):
    numbers = 3 * torch.randn(d * (d - 1) // 2, 6).double()
    matrices = batch_first(PARAMETRIZATIONS[name](numbers, d))
    assert_close(matrices.mT @ matrices, torch.eye(d).double().expand(6, d, d))
    assert_close(matrices.det(), matrices[0].det().expand(6))
    assert torch.autograd.gradcheck(
        PARAMETRIZATIONS[name], (numbers.requires_grad_(), d), fast_mode=True
    )


@pytest.mark.parametrize("scale", [0, 1e-3, 1, 30])
@pytest.mark.parametrize("rank", [1, 4])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-3)])
def test_the_augmented_root_matches_eigenvectors(scale, rank, dtype, tolerance):
    matrices = gram(scale * torch.randn(rank, 4, 50).double())
    values, vectors = torch.linalg.eigh(batch_first(matrices))
    expected = vectors * (values + 1).rsqrt()[:, None] @ vectors.mT
    root = inverse_root(matrices.to(dtype), augmented=True)
    assert_close(batch_first(root).double(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("rank", [0, 2, 4])
def test_singular_blocks_take_the_pseudo_inverse(rank):
    matrices = gram(torch.randn(rank, 3, 20).double())
    root = batch_first(inverse_root(matrices, augmented=False))
    assert_close(root @ root, torch.linalg.pinv(batch_first(matrices), rtol=1e-12))


@pytest.mark.parametrize("augmented", [True, False])
@pytest.mark.parametrize("start", ["identity", "singular", "generic"])
def test_the_roots_gradient_is_right(augmented, start):
    identity = torch.eye(3)[:, :, None]
    factors = {"identity": identity, "singular": identity[:2], "generic": torch.randn(5, 3, 2)}
    assert torch.autograd.gradcheck(
        lambda factors: inverse_root(gram(factors), augmented=augmented),
        factors[start].double().requires_grad_(),
    )


def test_the_pseudo_inverse_refuses_a_second_derivative():
    factors = torch.randn(3, 3, 2, requires_grad=True)
    total = inverse_root(gram(factors), augmented=False).sum()
    with pytest.raises(NotImplementedError, match="first derivative"):
        torch.autograd.grad(total, factors, create_graph=True)


@pytest.mark.parametrize("function", [torch.linalg.eigh, torch.linalg.svd, torch.linalg.svdvals])
def test_a_large_batch_is_decomposed_in_parts(function, monkeypatch):
    monkeypatch.setattr(batched, "MAX_BATCH", 4)
    matrices, sizes = torch.randn(10, 3, 3), []
    result = batched.decompose(lambda part: sizes.append(len(part)) or function(part), matrices)
    torch.testing.assert_close(result, function(matrices))
    assert sizes == [4, 4, 2]


def test_inverse_roots_never_ask_for_32000_eigensystems_at_once(monkeypatch):
    eigh, sizes = torch.linalg.eigh, []
    monkeypatch.setattr(torch.linalg, "eigh", lambda part: sizes.append(len(part)) or eigh(part))
    matrices = torch.eye(2)[:, :, None] * torch.arange(1, 40_001)
    roots = inverse_root(matrices, augmented=False)
    torch.testing.assert_close(roots[0, 0], matrices[0, 0].rsqrt())
    assert sum(sizes) == 40_000 and max(sizes) < 32_000
