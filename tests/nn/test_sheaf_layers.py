from itertools import product

import networkx as nx
import pytest
import torch
from torch.nn.functional import elu
from torch.testing import assert_close

from tests.nn.graphs import dense_laplacian, dense_mix, matrices, randomized, sample_graph
from topo_sheaf.core.graph import read_graph
from topo_sheaf.lifting import lift
from topo_sheaf.nn import (
    NSD,
    MapLearner,
    SheafConvLayer,
    SheafDiffusionLayer,
    map_parameters,
)

OPTIONS = [
    {"maps": "diagonal", "stalk_dim": 1},
    {"maps": "diagonal", "stalk_dim": 2, "fixed": ("high_pass", "low_pass"), "gate": True},
    {"maps": "orthogonal", "stalk_dim": 2, "gate": False, "epsilon": False},
    {"maps": "orthogonal", "stalk_dim": 3, "learner": "tied"},
    {"maps": "orthogonal", "stalk_dim": 5, "fixed": ("low_pass",)},
    {"maps": "orthogonal", "stalk_dim": 3, "orthogonal": "cayley"},
    {"maps": "orthogonal", "stalk_dim": 3, "orthogonal": "matrix_exp"},
    {"maps": "general", "stalk_dim": 1},
    {"maps": "general", "stalk_dim": 3, "fixed": ("high_pass",), "gate": True},
    {"maps": "identity", "stalk_dim": 2},
]


def weighted_graph():
    graph = sample_graph()
    for u, v in graph.edges:
        graph[u][v]["weight"] = 1 + (u * v) % 5
    return graph


def features(n=10, channels=12):
    return torch.randn(n, channels, dtype=torch.float64)


def is_in_reference(options, normalization):
    """Tell whether tests/upstream/test_reference.py already compares this case."""
    is_plain = options.keys() <= {"maps", "stalk_dim", "fixed"} and options["maps"] != "identity"
    return is_plain and normalization == "augmented"


CASES = [c for c in product(OPTIONS, ["augmented", "symmetric", None]) if not is_in_reference(*c)]


@pytest.mark.parametrize(("options", "normalization"), CASES, ids=str)
@pytest.mark.parametrize("weight", [None, "weight"])
def test_diffusion_follows_its_equation(options, normalization, weight):
    graph, x = weighted_graph() if weight else sample_graph(), features()
    layer = randomized(SheafDiffusionLayer(12, normalization=normalization, **options))
    with torch.no_grad():
        flow = elu(dense_laplacian(layer, x, graph) @ dense_mix(layer, x))
        keep = 1 if layer.eps is None else 1 + layer.eps.tanh()
        expected = (keep * x.view(10, layer.n_dims, -1)).view(10, 12) - flow.view(10, 12)
    assert_close(layer(x, *matrices(graph, weight=weight)), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_gradients_by_features_weights_and_adjacency(options):
    incidence, adjacency = matrices(weighted_graph(), weight="weight")
    layer = randomized(SheafDiffusionLayer(12, **options))
    names, weights = zip(*layer.named_parameters(), strict=True)
    mask = adjacency.to_dense() != 0

    def run(x, adjacency, *weights):
        state = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(layer, state, (x, incidence, adjacency * mask))

    inputs = (features().requires_grad_(), adjacency.to_dense().requires_grad_(), *weights)
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


def test_convolution_follows_its_equation():
    layer, x = randomized(SheafConvLayer(12, 3, "general", out_channels=6)), features()
    with torch.no_grad():
        z = dense_mix(layer, x)
        expected = (z - dense_laplacian(layer, x, sample_graph()) @ z).relu().view(10, 6)
    assert_close(layer(x, *matrices(sample_graph())), expected)


def test_convolution_with_identity_maps_is_gcn():
    layer, x = randomized(SheafConvLayer(12, 1, "identity")), features()
    incidence, adjacency = matrices(sample_graph())
    looped = adjacency.to_dense() + torch.eye(10)
    scale = looped.sum(1).rsqrt()
    expected = (scale[:, None] * looped * scale) @ x @ layer.w2 * layer.w1
    assert_close(layer(x, incidence), expected.relu())


class Constant(torch.nn.Module):
    def __init__(self, numbers):
        super().__init__()
        self.numbers = torch.nn.Parameter(numbers)

    def forward(self, x_v, x_u):
        return self.numbers + 0.1 * (x_v - 2 * x_u)[:, : len(self.numbers)]


@pytest.mark.parametrize("start", [torch.eye(3), torch.zeros(3, 3)], ids=["identity", "zero"])
def test_general_maps_have_right_gradients_at_repeated_eigenvalues(start):
    layer = SheafDiffusionLayer(12, 3, "general", learner=Constant(start.flatten())).double()
    x = features()
    x[:, :9] = 0  # Every degree block is now a multiple of the identity.
    incidence, _ = matrices(sample_graph())
    assert torch.autograd.gradcheck(lambda x: layer(x, incidence), x.requires_grad_())


def test_a_users_learner_gets_each_ends_own_features_first():
    class Reference(MapLearner):
        def forward(self, x_0, graph):
            return 1 + 0.1 * (x_0[graph.ends] - 2 * x_0[graph.opposite])[:, :2].T

    ours = SheafDiffusionLayer(12, 2, "diagonal", learner=lambda _, n: Constant(torch.ones(n)))
    reference = SheafDiffusionLayer(12, 2, "diagonal", learner=Reference())
    reference.load_state_dict(ours.state_dict(), strict=False)
    x, (incidence, _) = features().float(), matrices(sample_graph())
    assert_close(ours(x, incidence), reference(x, incidence))
    with pytest.raises(ValueError, match=r"gave 5 numbers.*need 2"):
        SheafDiffusionLayer(12, 2, "diagonal", learner=Constant(torch.ones(5)))(x, incidence)


def test_each_layer_owns_its_learner():
    model = NSD(3, 4, 2, n_layers=3, maps="diagonal", learner=Constant(torch.ones(2)))
    assert len(map_parameters(model)) == 3


def test_map_parameters_are_the_learners_and_gates():
    model = NSD(3, 4, 2, n_layers=1)
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    found = [names[id(parameter)] for parameter in map_parameters(model)]
    assert found == ["layers.0.learner.weight", "layers.0.gate.weight"]


def test_a_shared_sheaf_is_the_first_layers():
    model, x = randomized(NSD(12, 6, 2, n_layers=3, shared_sheaf=True)), features()
    with torch.no_grad():
        hidden = model.encode(x)
        laplacian = dense_laplacian(model.layers[0], hidden, sample_graph())
        for layer in model.layers:
            flow = elu(laplacian @ dense_mix(layer, hidden)).view(10, 2, 3)
            hidden = ((1 + layer.eps.tanh()) * hidden.view(10, 2, 3) - flow).view(10, 6)
    assert_close(model(x, *matrices(sample_graph())), model.readout(hidden))
    assert len(map_parameters(model)) == 2


def test_signs_and_a_plain_adjacency_change_nothing():
    layer, x = randomized(SheafDiffusionLayer(12, 3)), features()
    incidence, adjacency = matrices(sample_graph())
    expected = layer(x, incidence)
    assert_close(layer(x, incidence.abs(), adjacency.to_dense() + 7 * torch.eye(10)), expected)
    assert_close(layer(x, incidence, adjacency.to_dense().triu()), expected)
    shuffled = incidence.to_dense()[:, torch.randperm(incidence.shape[1])]
    assert_close(layer(x, shuffled, adjacency), expected)


@pytest.mark.parametrize("maps", ["diagonal", "orthogonal", "general"])
def test_sixteen_layers_on_a_star_stay_finite(maps):
    model = NSD(4, 12, 2, n_layers=16, stalk_dim=3, maps=maps)
    logits = model(torch.randn(1001, 4), *matrices(nx.star_graph(1000)))
    logits.square().mean().backward()
    assert logits.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_a_long_path_stores_a_linear_number_of_entries():
    incidence, _ = matrices(nx.path_graph(100_000), max_rank=1)
    layer, x = SheafDiffusionLayer(2), torch.randn(100_000, 2)
    layer(x, incidence).sum().backward()
    assert layer.operator(x, read_graph(incidence)).to_scipy().nnz == 4 * (3 * 100_000 - 2)


def test_dropout_spares_the_skip_term():
    layer, x = SheafDiffusionLayer(12, dropout=0.9), features().float()
    assert_close(layer(x, *matrices(nx.empty_graph(10))), x)
    assert not torch.allclose(*(layer(x, *matrices(sample_graph())) for _ in range(2)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("maps", ["diagonal", "orthogonal", "general"])
def test_half_precision_weights(maps, dtype):
    model, x = NSD(12, 6, 2, maps=maps, fixed=["low_pass"]), features(301).float()
    structure = matrices(nx.star_graph(300))
    expected = model(x, *structure)
    logits = model.to(dtype)(x.to(dtype), *structure)
    assert logits.dtype == dtype
    assert (logits - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channels": 10, "stalk_dim": 3}, "not divisible.*such as 12"),
        ({"fixed": ["low_pass"] * 3}, "5 dimensions"),
        ({"stalk_dim": 1}, '"diagonal"'),
        ({"stalk_dim": 0}, "stalk_dim must be"),
        ({"maps": "bundle"}, "Unknown maps 'bundle'.*'general'"),
        ({"orthogonal": "euler"}, "Unknown orthogonal"),
        ({"fixed": ["lp"]}, "Unknown fixed dimension 'lp'"),
        ({"learner": "gnn"}, "Unknown learner"),
        ({"normalization": "row"}, "Unknown normalization"),
        ({"update_func": "gelu"}, "Unknown update_func"),
        ({"dropout": 1.5}, "dropout must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SheafDiffusionLayer(**{"channels": 12, **options})


def test_unknown_keywords_are_not_ignored():
    with pytest.raises(TypeError, match="stalk_size"):
        NSD(3, 4, 2, stalk_size=2)


def test_hooks_on_a_learner_run_and_change_nothing():
    layer, x, calls = randomized(SheafDiffusionLayer(12, 3)), features(), []
    expected = layer(x, *matrices(sample_graph()))
    layer.learner.register_forward_hook(lambda *arguments: calls.append(arguments))
    assert_close(layer(x, *matrices(sample_graph())), expected)
    assert len(calls) == 1


@pytest.mark.parametrize("weight", [1e6, 1e8])
def test_heavy_edges_do_not_drown_nearly_singular_maps_in_rounding(weight):
    cx = lift(nx.balanced_tree(2, 7))
    structure = cx.incidence_matrix(1), cx.adjacency_matrix(0) * weight
    layer, x = SheafDiffusionLayer(9, 3, "general"), 30 * torch.randn(cx.shape[0], 9)
    result = layer(x, *structure)
    result.sum().backward()
    assert layer.learner.weight.grad.isfinite().all()
    assert_close(result.double(), layer.double()(x.double(), *structure), rtol=0, atol=0.1)


def test_a_learner_may_give_one_number_for_each_pair_as_a_vector():
    layer = SheafDiffusionLayer(2, 1, "diagonal", learner=torch.nn.CosineSimilarity())
    sheaf = layer.sheaf(torch.tensor([[1.0, 0.0], [-2.0, 0.0]]), lift(nx.path_graph(2)))
    assert sheaf[(0,), (0, 1)].item() == -1


def test_a_function_of_features_and_a_missing_dropout_are_refused():
    with pytest.raises(TypeError, match="Wrap a function"):
        SheafDiffusionLayer(4, learner=lambda x_v, x_u: x_v - x_u)
    with pytest.raises(ValueError, match="dropout must be"):
        SheafDiffusionLayer(4, dropout=None)


def test_a_matrix_for_a_complex_and_a_coboundary_for_a_laplacian_are_refused():
    cx, x, layer = lift(nx.path_graph(3)), torch.randn(3, 4), SheafDiffusionLayer(4)
    incidence_1 = cx.incidence_matrix(1)
    for method in (layer.sheaf, NSD(4, 4, 2).sheaves):
        with pytest.raises(TypeError, match=r"must be a topo_sheaf\.Complex"):
            method(x, incidence_1)
    with pytest.raises(ValueError, match="square"):
        layer(x, incidence_1, sheaf=layer.sheaf(x, cx).coboundary(0))
