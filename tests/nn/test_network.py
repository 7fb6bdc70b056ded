import pytest
import torch
from torch.nn.functional import elu
from torch.testing import assert_close

from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.models.network import Network

LAYOUTS = [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.Tensor.clone]


def bag_of_words():
    return torch.rand(40, 200) * (torch.rand(40, 200) < 0.03)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_features_encode_as_dense_ones(layout, device):
    network, x = Network(200, 8, 2).to(device), bag_of_words().to(device)
    given = layout(x)

    def results(hidden):
        return hidden, *torch.autograd.grad(hidden.square().sum(), network.encoder.parameters())

    assert_close(results(network.encode(given)), results(elu(network.encoder(x))))


def test_changed_features_are_read_again():
    network, x = Network(200, 8, 2), bag_of_words()
    network.encode(x)
    x.numpy()[:, 0] += 1
    assert_close(network.encode(x), elu(network.encoder(x)))


def test_sparse_features_get_gradients():
    network, x = Network(200, 8, 2), bag_of_words().requires_grad_()
    sparse = x.detach().to_sparse().requires_grad_()
    (network.encode(sparse).sum() + network.encode(x).sum()).backward()
    assert_close(sparse.grad.to_dense(), x.grad * (x != 0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_input_dropout_draws_a_new_mask_each_time(layout):
    network, x = Network(200, 8, 2, input_dropout=0.5), layout(bag_of_words())
    assert not torch.equal(network.encode(x), network.encode(x))
    assert torch.equal(network.eval().encode(x), network.encode(x))


@pytest.mark.parametrize("p", [0.01, 0.5, 0.73])
@pytest.mark.parametrize("rows", [3001, 100_001])
def test_dropout_is_unbiased_and_independent(p, rows, device):
    kept = dropout(torch.ones(rows, 5, device=device), p)
    noise = 5 / rows**0.5
    assert_close(kept.unique().cpu(), torch.tensor([0, 1 / (1 - p)]), rtol=1e-4, atol=0)
    assert ((kept == 0).float().mean(0) - p).abs().max() < noise * (p * (1 - p)) ** 0.5
    assert (kept.T.corrcoef().cpu() - torch.eye(5)).abs().max() < noise


@pytest.mark.parametrize("size", [100, 500_000])
def test_dropout_follows_torchs_seed(size):
    def draw(seed):
        torch.manual_seed(seed)
        return dropout(torch.ones(size), 0.5)

    assert torch.equal(draw(1), draw(1))
    assert not torch.equal(draw(1), draw(2))
