"""Chunks on what the shared contract leaves out: users' own code, higher cells and memory."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.complexes import COMPLEXES, random_features
from tests.nn.graphs import randomized, sample_graph
from tests.nn.test_contract import outputs_and_gradients
from topo_sheaf import nn
from topo_sheaf.linalg.backends import per_cell


class TwoHop(nn.SheafLayer):
    def update(self, x_0, laplacian):
        return x_0 - laplacian @ (laplacian @ x_0)


class TwoHopNetwork(nn.NSD):
    layer_type = TwoHop


class AsksForTheMatrix(nn.SheafLayer):
    def update(self, x_0, laplacian):
        return (laplacian.to_dense() @ x_0.view(laplacian.shape[0], -1)).view_as(x_0)


class ByDegree(nn.MapLearner):
    def forward(self, x_0, graph):
        return x_0[graph.opposite, :2].T / graph.ends.bincount()[graph.ends]


class Centred(nn.LinearLearner):
    def forward(self, x_0, graph):
        numbers = super().forward(x_0, graph)
        return numbers - numbers.mean(1, keepdim=True)


class Noisy(torch.nn.Sequential):
    def __init__(self, channels, n_outputs):
        norm = torch.nn.BatchNorm1d(n_outputs, track_running_stats=False)
        super().__init__(torch.nn.Linear(channels, n_outputs), norm, torch.nn.Dropout(0.5))

    def forward(self, x_v, x_u):
        return super().forward(x_v - 2 * x_u.softmax(0))


class Local(nn.MapLearner):
    runs_in_chunks = True

    def forward(self, x_0, graph):
        return per_cell(torch.mul)(graph.from_faces(x_0.T[:2]), graph.from_opposite(x_0.T[2:4]))


def hooked():
    layer = nn.SheafDiffusionLayer(6)
    layer.learner.register_forward_hook(lambda _, __, numbers: numbers.softmax(1))
    return layer


OWN = {
    "update rule": lambda: TwoHop(6, 2, "general", fixed=["high_pass"]),
    "model": lambda: TwoHopNetwork(6, 4, 2, dropout=0.5),
    "dense matrix": lambda: AsksForTheMatrix(6, 3),
    "global learner": lambda: nn.SheafDiffusionLayer(6, 2, "diagonal", learner=ByDegree()),
    "subclassed learner": lambda: nn.SheafAttentionLayer(6, learner=Centred),
    "random learner": lambda: nn.BundleLayer(6, learner=Noisy),
    "local learner": lambda: nn.SheafDiffusionLayer(6, 2, "diagonal", learner=Local()),
    "hook": hooked,
}


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_code_is_exact_in_chunks(name):
    module, x, cx = randomized(OWN[name]()), torch.randn(10, 6).double(), ts.lift(sample_graph())

    def results():
        trained = outputs_and_gradients(module, x, cx)
        with torch.no_grad():
            return trained, module.eval()(x, cx)

    expected = results()
    with nn.in_chunks(3):
        assert_close(results(), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("maps", ["orthogonal", "general"])
@pytest.mark.parametrize("name", COMPLEXES)
def test_flows_on_higher_cells_are_exact_in_chunks(name, maps, flat):
    cx = COMPLEXES[name]()
    layer = randomized(nn.SimplicialSheafLayer(6, cx.max_rank, 3, maps, flat=flat))
    features = random_features(cx, 6)

    def results():
        outputs = layer(features, cx)
        loss = sum(x.square().sum() for x in outputs.values()) + layer.penalty()
        gradients = torch.autograd.grad(loss, [*layer.parameters()])
        return outputs, gradients, layer.sheaf(features, cx).maps

    expected = results()
    with nn.in_chunks(2):
        assert_close(results(), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", [nn.SheafDiffusionLayer, nn.HSNLayer, nn.BundleLayer])
def test_second_derivatives_by_features_and_weights_are_right_in_chunks(kind):
    layer, cx = randomized(kind(4, update_func="tanh")), ts.lift(nx.wheel_graph(5))
    a = cx.adjacency_matrix(0).to_dense().double()

    def run(x, scale):
        with nn.in_chunks(3):
            return layer(x, cx) + layer(x, cx.incidence_matrix(1), a * scale)

    inputs = torch.randn(5, 4).double().requires_grad_(), (1 + a).requires_grad_()
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


@pytest.mark.parametrize("name", ["update rule", "local learner"])
def test_nothing_that_is_saved_for_the_gradient_is_as_long_as_the_edges(name):
    cx, layer, sizes = ts.lift(nx.complete_graph(60), 1), OWN[name](), []

    def note(tensor):
        sizes.append(tensor.numel() * tensor.is_floating_point())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        with nn.in_chunks(100):
            layer(torch.randn(60, 6, requires_grad=True), cx)
        assert 0 < max(sizes) < cx.shape[1]
        layer(torch.randn(60, 6, requires_grad=True), cx)
        assert max(sizes) > cx.shape[1]


def test_a_bad_size_is_named():
    with pytest.raises(ValueError, match="chunk_size must be"), nn.in_chunks(0):
        pass
