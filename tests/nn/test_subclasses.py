"""Users' own layers and models, and one model in the place of another."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from topo_sheaf import nn

CX, X = ts.lift(nx.wheel_graph(6)), torch.arange(48.0).sin().view(6, 8)


def around(layer_type):
    return type("Own", (nn.NSD,), {"layer_type": layer_type})


def seeded(kind, *args, **kwargs):
    torch.manual_seed(0)
    return kind(8, 8, 2, *args, **kwargs)(X, CX)


class Scaled(nn.SheafLayer):
    def __init__(self, channels, stalk_dim, *, fixed, learner, scale=1, **options):
        super().__init__(channels, stalk_dim, fixed=fixed, learner=learner, **options)
        self.scale = scale

    def update(self, x_0, laplacian):
        return x_0 - self.scale * (laplacian @ x_0)


def test_a_subclass_has_the_keywords_and_defaults_of_its_own_layer():
    assert around(Scaled)(8, 8, 2, scale=3).layers[1].scale == 3
    assert around(nn.SheafConvLayer)(8, 8, 2).layers[0].update_func == "relu"
    assert around(nn.SheafConvLayer)(8, 8, 2, update_func="elu").layers[0].update_func == "elu"
    with pytest.raises(ValueError, match="leave out shared_sheaf"):
        around(nn.SheafAttentionLayer)(8, 8, 2, shared_sheaf=True)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(nn.PolynomialNSD, {"degree": 4}), (nn.ConnNSD, {}), (nn.BundleNetwork, {"time": 2.0})],
)
def test_a_subclass_around_a_relatives_layer_is_that_relative(kind, options):
    options = {"dropout": 0.5, **options}
    assert_close(seeded(around(kind.layer_type), **options), seeded(kind, **options))


@pytest.mark.parametrize(
    ("kind", "off"),
    [
        (nn.BundleNetwork, {"gate": None}),
        (nn.CooperativeSheafNetwork, {"gate": False}),
        (nn.SheafAttentionNetwork, {"shared_sheaf": False}),
        (nn.ConnNSD, {"shared_sheaf": True, "learner": "linear", "gate": False}),
        (nn.ContinuousNSD, {"epsilon": False}),
    ],
)
def test_a_relative_takes_nsds_positions_and_options_that_are_off(kind, off):
    expected = seeded(kind, 2, dropout=0.5)
    assert_close(seeded(kind, 2, 2, "orthogonal", (), 0.5, **off), expected)
    with pytest.raises(TypeError, match="n_layers"):
        kind(8, 8, 2, 2, n_layers=3)


def test_a_blocks_operator_takes_its_own_options_and_names_what_it_lacks():
    model = nn.ResidualNSD(8, 8, 2, operator="polynomial", epsilon=True)
    assert "layers.0.layer.eps" in model.state_dict()
    assert nn.ResidualSheafLayer(8, operator="attention", residual=True).layer.residual
    with pytest.raises(ValueError, match="leave out sheaf"):
        nn.ResidualSheafLayer(8, operator="bundle")(X, CX, sheaf=ts.Sheaf.constant(CX, 2))


@pytest.mark.parametrize("name", ["step", "laplacian", "edge_maps"])
def test_an_override_that_would_never_run_is_refused(name):
    with pytest.raises(TypeError, match=f"defines {name}.*override"):
        type("Own", (nn.SheafLayer,), {name: lambda self, x_0, graph: x_0})


@pytest.mark.parametrize("signed", [True, False])
def test_modules_on_every_rank_take_the_features_of_the_nodes_alone(signed):
    lifted = nn.lift_features(X, CX, signed=signed)
    for module in (
        nn.SimplicialSheafLayer(8, 2, signed=signed),
        nn.SimplicialSheafNetwork(8, 4, 3, signed=signed),
    ):
        assert_close(module(X, CX), module(lifted, CX)["rank_0"])


def test_a_cooperative_leaf_edge_of_weight_0_gets_its_slope():
    layer, cx = nn.CooperativeSheafLayer(8).double(), ts.lift(nx.path_graph(6))
    a = cx.adjacency_matrix(0).to_dense().double()
    leaf = torch.zeros_like(a).index_put((torch.tensor([0, 1]), torch.tensor([1, 0])), a[0, 1])

    def loss(weight):
        return layer(X.double(), cx.incidence_matrix(1), a + (weight - 1) * leaf).square().sum()

    zero = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(loss(zero), zero)
    assert_close(slope, (loss(1e-8) - loss(0.0)).detach() / 1e-8, rtol=1e-4, atol=0)
