"""Map learners read the features on edges, and a module that does not says so."""

import inspect

import networkx as nx
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.graphs import dense_map, randomized, sample_graph
from tests.nn.test_contract import CHANNELS, MODULES, outputs_and_gradients
from topo_sheaf import nn
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import load_run, train

TAKING = [n for n, b in MODULES.items() if "edge_channels" in inspect.signature(b.func).parameters]
READING = [name for name in TAKING if name != "identity"]


def featured(graph=None, width=3):
    cx = ts.lift(sample_graph() if graph is None else graph)
    return cx.replace(x_1=torch.randn(cx.shape[1], width, dtype=torch.float64))


def features():
    return torch.randn(10, CHANNELS, dtype=torch.float64)


@pytest.mark.parametrize("name", READING)
def test_edge_features_count_whole_or_in_chunks_and_in_any_numbering(name, edge_log):
    module, x, cx = randomized(MODULES[name](edge_channels=3)), features(), featured()
    x_1 = cx.x_1.clone().requires_grad_()

    def results():
        trained = outputs_and_gradients(module, x, cx)
        output = module(x, cx.replace(x_1=x_1))
        return trained, torch.autograd.grad(output.square().sum(), x_1)[0]

    expected = results()
    assert expected[1].any() and all(gradient.any() for gradient in expected[0][1])
    with nn.in_chunks(4):
        assert_close(results(), expected, rtol=1e-8, atol=1e-8)

    new = torch.randperm(10)
    moved = from_edges(new[cx.edges], 10, 2, edge_x=cx.x_1)
    assert_close(module.eval()(x[new.argsort()], moved)[new], module(x, cx))
    assert not edge_log.text


@pytest.mark.parametrize("maps", ["diagonal", "orthogonal", "general"])
def test_the_maps_follow_their_equation(maps):
    layer = randomized(nn.SheafDiffusionLayer(12, 3, maps, gate=False, edge_channels=3))
    x, cx = features(), featured()
    sheaf, sign = layer.sheaf(x, cx), layer.sign.edge
    s = (1 + 3 * sign(cx.x_1)[:, 0]).tanh()
    assert s.min() < 0 < s.max()
    # U x_e is what one more feature of a node would add, if V had those columns.
    plain = nn.SheafDiffusionLayer(15, 3, maps, gate=False).double()
    own, other = layer.learner.weight.chunk(2, 1)
    term = layer.learner.edge.weight
    plain.learner.weight.data = torch.cat([own, term, other, 0 * term], 1)
    for (u, v), x_e, s_e in zip(cx.edges.tolist(), cx.x_1, s, strict=True):
        x_u, x_v = torch.cat([x[u], x_e]), torch.cat([x[v], x_e])
        size = s_e.abs().sqrt()
        assert_close(sheaf[(u,), (u, v)], size * dense_map(plain, x_u, x_v))
        assert_close(sheaf[(v,), (u, v)], s_e.sign() * size * dense_map(plain, x_v, x_u))
    assert_close(layer(x, cx), layer(x, cx, sheaf=sheaf))
    assert torch.autograd.gradcheck(
        lambda x_1: layer(x, cx.replace(x_1=x_1)), cx.x_1.clone().requires_grad_(), fast_mode=True
    )


def test_a_users_learner_gets_the_features_of_each_pairs_edge():
    class ByType(torch.nn.Module):
        def __init__(self, channels, n_outputs, edge_channels):
            super().__init__()
            self.linear = torch.nn.Linear(edge_channels, n_outputs)

        def forward(self, x_v, x_u, x_e):
            return self.linear(x_e)

    layer = nn.SheafHSNLayer(12, 2, "diagonal", learner=ByType, edge_channels=3).double()
    cx = featured()
    maps = layer.sheaf(features(), cx).maps[0].diagonal(dim1=1, dim2=2)
    assert_close(maps, layer.learner.phi.linear(cx.x_1).repeat_interleave(2, 0))


@pytest.mark.parametrize("name", MODULES)
def test_a_module_that_ignores_them_says_so_once(name, edge_log):
    module, x, cx = MODULES[name]().double().eval(), features(), featured()
    expected = module(x, cx.replace(x_1=None))
    assert not edge_log.text
    assert_close([module(x, cx), module(x, cx)], [expected] * 2)
    assert edge_log.text.count("ignores the features on the edges") == 1


def test_the_identity_control_is_blind_and_says_so(edge_log):
    model = nn.NSD(CHANNELS, 4, 2, maps="identity", edge_channels=3).double()
    assert_close(*(model(torch.ones(10, CHANNELS).double(), featured()) for _ in range(2)))
    assert "NSD ignores" in edge_log.text


@pytest.mark.parametrize("name", READING)
def test_missing_features_or_another_width_are_named(name):
    module, cx = MODULES[name](edge_channels=3).double(), ts.lift(sample_graph())
    with pytest.raises(ValueError, match="edge_channels=3, but got no features"):
        module(features(), cx)
    with pytest.raises(ValueError, match="edge_channels=3, but got 2 features"):
        module(features(), featured(width=2))


def majority_of_edge_types(n=600, types=("a", "b")):
    """All nodes look alike and have five edges. The class is the type that most of them have."""
    edges = np.array(nx.random_regular_graph(5, n, seed=0).edges)
    kinds = np.random.default_rng(0).integers(2, size=len(edges))
    y = (np.bincount(edges.ravel(), kinds.repeat(2)) > 2).astype(int)
    return from_edges(edges, n, 1, x=torch.ones(n, 1), y=y, edge_x=np.array(types)[kinds])


@pytest.mark.parametrize("model", ["nsd", "residual", "mixed"])
def test_labels_that_depend_only_on_edge_types_are_learned_but_not_by_the_control(model):
    report = train(majority_of_edge_types(), model=model, splits=1, epochs=120, control=True)
    assert report.splits[0].test > 95
    assert report.control.splits[0].test < 60


def test_fit_says_so_if_a_users_model_is_given_no_edge_features(edge_log):
    class Own(torch.nn.Linear):
        def forward(self, x_0, incidence_1, adjacency_0):
            return super().forward(x_0)

    ts.fit(Own(1, 2), majority_of_edge_types(40), epochs=1)
    assert "Own ignores" in edge_log.text


def test_a_saved_run_matches_categories_by_name(tmp_path):
    cx = majority_of_edge_types(40)
    train(cx, out=tmp_path, splits=1, epochs=3)
    run, n_edges = load_run(tmp_path), cx.shape[1]
    only_b = run.predict(cx.replace(x_1=["b"] * n_edges)).probabilities
    as_numbers = cx.replace(x_1=torch.tensor([0.0, 1.0]).repeat(n_edges, 1))
    assert_close(only_b, run.predict(as_numbers).probabilities)
    assert not torch.allclose(only_b, run.predict(cx).probabilities)
    with pytest.raises(ValueError, match="'c', which is none of"):
        run.predict(majority_of_edge_types(40, ("a", "c")))
    with pytest.raises(ValueError, match="got no features"):
        run.predict(cx.replace(x_1=None))
