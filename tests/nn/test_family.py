"""Each relative of NSD against its equation in dense matrices, and the controls."""

from functools import partial

import networkx as nx
import pytest
import torch
from torch.nn.functional import elu, gelu, leaky_relu
from torch.testing import assert_close
from torch_geometric.nn import GATConv

import topo_sheaf as ts
from tests.nn.graphs import (
    dense_laplacian,
    dense_map,
    dense_mix,
    matrices,
    randomized,
    reference_map,
    sample_graph,
)
from topo_sheaf import nn
from topo_sheaf.nn.layers.residual import OPERATORS
from topo_sheaf.training import build_model, fit, predict_logits, preset

MAPS = ["diagonal", "orthogonal", "general", "identity"]
NAMES = ["connection", "attention", "wave", "polynomial", "bundle", "cooperative", "residual"]
N = 10


@pytest.fixture
def graph():
    graph = sample_graph()
    nx.set_edge_attributes(
        graph, {edge: 0.5 + k / 4 for k, edge in enumerate(graph.edges)}, "weight"
    )
    return graph


@pytest.fixture
def call(graph):
    return matrices(graph, weight="weight")


@pytest.fixture
def x():
    return torch.randn(N, 12, dtype=torch.float64)


def eye(size):
    return torch.eye(size, dtype=torch.float64)


def kept(layer, x):
    return (1 + layer.eps.tanh()).repeat(N, 1) * x.view(N * layer.n_dims, -1)


def node_numbers(layer, x, a):
    """The mean of Φ over each node's neighbours."""
    pairs = torch.cat([x[:, None].expand(-1, N, -1), x.expand(N, -1, -1)], 2)
    numbers = torch.tanh(pairs @ layer.learner.weight.T)
    return (a[:, :, None] * numbers).sum(1) / a.sum(1, keepdim=True).clamp(min=1e-30)


@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize("maps", MAPS)
def test_attention(graph, call, x, maps, residual):
    layer = randomized(nn.SheafAttentionLayer(12, 2, maps, fixed=["high_pass"], residual=residual))
    weights, m = call[1].to_dense() + eye(N), x.new_zeros(N, 3, N, 3)
    for v in graph:
        scores = torch.cat([x[v].expand(N, -1), x], 1) @ layer.score.weight[0]
        terms = weights[v] * leaky_relu(scores, 0.2).exp()
        m[v, :, v] = terms[v] / terms.sum() * eye(3)
        for u in graph[v]:
            transport = dense_map(layer, x[v], x[u]).T @ dense_map(layer, x[u], x[v])
            m[v, :, u] = terms[u] / terms.sum() * torch.block_diag(transport, -eye(1))
    m, z = m.view(3 * N, -1), dense_mix(layer, x)
    expected = x + elu(m @ z - z).view_as(x) if residual else elu(m @ z).view_as(x)
    assert_close(layer(x, *call), expected)


def test_attention_with_identity_maps_is_pygs(graph, x):
    layer = randomized(nn.SheafAttentionLayer(12, 1, "identity", residual=False, update_func=None))
    gat = GATConv(12, 12, bias=False).double()
    with torch.no_grad():
        gat.lin.weight.copy_(layer.w1 * layer.w2.T)
        layer.score.weight.copy_(
            (torch.cat([gat.att_dst, gat.att_src]) @ gat.lin.weight).view(1, -1)
        )
    edge_index = torch.tensor(list(graph.to_directed().edges)).T
    assert_close(layer(x, *matrices(graph)), gat(x, edge_index))


def test_attention_ignores_an_edge_of_no_weight_however_large_its_score(graph, x):
    layer, x = randomized(nn.SheafAttentionLayer(12)), 1e4 * x
    incidence_1, _ = matrices(graph)
    graph.remove_edges_from(list(graph.edges)[::2])
    assert_close(layer(x, incidence_1, matrices(graph)[1]), layer(x, *matrices(graph)))


def test_wave(graph, call, x):
    model = randomized(nn.SheafWaveNetwork(12, 6, 2, n_layers=3, fixed=["low_pass"]))
    previous = now = model.encode(x)
    for layer in model.layers:
        force = elu(dense_laplacian(layer, now, graph) @ dense_mix(layer, now)).view_as(now)
        previous, now = now, 2 * now - previous - force
    assert_close(model(x, *call), model.readout(now))
    with pytest.raises(ValueError, match=r"previous has shape \(1, 6\)"):
        layer(now, *call, previous=now[:1])


@pytest.mark.parametrize(("maps", "degree"), [("diagonal", 1), ("orthogonal", 2), ("general", 6)])
def test_polynomial(graph, call, x, maps, degree):
    layer = randomized(nn.PolynomialSheafLayer(12, 3, maps, fixed=["high_pass"], degree=degree))
    values, vectors = torch.linalg.eigh(dense_laplacian(layer, x, graph))
    angles = (values - 1).clamp(-1, 1).acos()
    response = layer.logits.softmax(0) @ torch.cos(torch.arange(degree + 1)[:, None] * angles)
    response = response + layer.alpha * (1 - values / 2)
    expected = kept(layer, x) - elu(vectors * response @ vectors.T @ dense_mix(layer, x))
    assert_close(layer(x, *call), expected.view_as(x))


@pytest.mark.parametrize("time", [0.0, 1.0, 200.0])
@pytest.mark.parametrize("maps", ["orthogonal", "diagonal"])
def test_bundle(call, x, maps, time):
    layer, a = randomized(nn.BundleLayer(12, 3, maps, n_bundles=2, time=time)), call[1].to_dense()
    numbers = node_numbers(layer, x, a).view(N, 3, 2).mT.flatten(0, 1)
    own = [reference_map(row, 3) if maps == "orthogonal" else row.exp().diag() for row in numbers]
    frames = torch.block_diag(*own)
    laplacian = (a.sum(1).diag() - a) / a.sum(1, keepdim=True).clamp(min=1e-30)
    heated = torch.matrix_exp(-time * laplacian) @ layer.linear((frames @ x.view(-1, 2)).view_as(x))
    assert_close(layer(x, *call), x + (frames.inverse() @ heated.view(-1, 2)).view_as(x).relu())


@pytest.mark.parametrize(
    ("kernel", "powers"), {"sum": (0, 0), "mean": (1, 0), "symmetric": (0.5, 0.5)}.items()
)
def test_one_hop_between_frames(call, x, kernel, powers):
    layer = randomized(nn.BundleLayer(12, 3, n_bundles=1, kernel=kernel, residual=False))
    a = call[1].to_dense()
    frames = torch.block_diag(*(reference_map(row, 3) for row in node_numbers(layer, x, a)))
    a = a + (a.sum(1) == 0).diag() * (kernel != "sum")
    hop = a / a.sum(1, keepdim=True) ** powers[0] / a.sum(0) ** powers[1]
    received = hop @ layer.linear((frames @ x.view(-1, 4)).view_as(x))
    assert_close(layer(x, *call), (frames.T @ received.view(-1, 4)).view_as(x).relu())


def test_a_bundle_cut_to_one_hop_mixes_a_node_with_its_neighbours_mean(call, x):
    cut = randomized(nn.BundleLayer(12, degree=1, residual=False, update_func=None))
    others = [
        nn.BundleLayer(12, residual=False, update_func=None, **kernel).double()
        for kernel in ({"time": 0}, {"kernel": "mean"})
    ]
    for layer in others:
        layer.load_state_dict(cut.state_dict())
    own, mean = torch.special.i0e(eye(1)), 2 * torch.special.i1e(eye(1))
    assert_close(
        cut(x, *call), (own * others[0](x, *call) + mean * others[1](x, *call)) / (own + mean)
    )


def test_a_bundles_sheaf_is_flat_and_its_sections_do_not_diffuse(x):
    cx = ts.lift(nx.wheel_graph(N))
    layer = randomized(nn.BundleLayer(12, 2, n_bundles=3, residual=False, update_func=None))
    sheaf = layer.sheaf(x, cx)
    assert sheaf.betti(0) == 6
    with torch.no_grad():
        layer.linear.weight.zero_()  # What is left is the bias, carried into each node's frames.
    section = layer(x, cx.incidence_matrix(1))
    assert section.std(0).min() > 0
    assert_close(sheaf.laplacian(0) @ section, torch.zeros_like(section))


@pytest.mark.parametrize("normalization", ["augmented", None])
@pytest.mark.parametrize("maps", ["orthogonal", "diagonal", "general"])
def test_cooperative(graph, call, x, maps, normalization):
    layer = randomized(nn.CooperativeSheafLayer(12, 3, maps, normalization=normalization))
    a = call[1].to_dense()
    build = {
        "orthogonal": lambda numbers: (1 + numbers[-1]) * reference_map(numbers[:-1], 3),
        "diagonal": torch.diag,
        "general": lambda numbers: numbers.view(3, 3),
    }[maps]
    s, t = (torch.block_diag(*map(build, half)) for half in node_numbers(layer, x, a).chunk(2, 1))
    assert_close([torch.block_diag(*each) for each in layer.node_maps(x, *call)], [s, t])
    across, degree = torch.kron(a, eye(3)), torch.kron(a.sum(1).diag(), eye(3))
    both = s.T @ degree @ s + t.T @ degree @ t - t.T @ across @ s - s.T @ across @ t
    assert_close(layer.sheaf(x, ts.lift(graph, weight="weight")).laplacian(0).to_dense(), both)
    z = dense_mix(layer, x)
    for own in (s, t):
        degree = own.T @ torch.kron(a.sum(1).diag(), eye(3)) @ own
        values, vectors = torch.linalg.eigh(degree)
        scale = vectors * (values + 1).rsqrt() @ vectors.T if normalization else eye(3 * N)
        z = scale @ (degree - t.T @ torch.kron(a, eye(3)) @ s) @ scale @ z
    assert_close(layer(x, *call), (kept(layer, x) - elu(z)).view_as(x))


def test_a_cooperative_node_can_speak_without_listening():
    class Roles(torch.nn.Module):
        def forward(self, x_v, x_u):
            return torch.stack([torch.ones_like(x_v[:, 0]), (x_v[:, 0] > 0).double()], 1)

    layer = nn.CooperativeSheafLayer(2, 1, "diagonal", learner=Roles()).double()
    x = torch.tensor([[-1.0, 2.0], [1.0, 3.0]], dtype=torch.float64)
    edge = torch.tensor([[-1.0], [1.0]])
    slopes = torch.autograd.functional.jacobian(lambda x: layer(x, edge), x)
    assert not slopes[0, :, 1].any() and slopes[1, :, 0].any()


def test_residual_block(graph, call, x):
    block = randomized(nn.ResidualSheafLayer(12, 3, "general")).train()
    z = (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt() * block.norm.weight
    z = z + block.norm.bias
    laplacian = dense_laplacian(block.layer, z, graph)
    received = ((eye(3 * N) - laplacian) @ dense_mix(block.layer, z)).view_as(x)
    expected = x + block.output(gelu(block.hidden(torch.cat([z, received], 1))))
    assert_close(block(x, *call), expected)
    learned = block.sheaf(x, ts.lift(graph, weight="weight"))
    assert_close(learned.laplacian(0, normalization="augmented").to_dense(), laplacian)


@pytest.mark.parametrize("operator", [*OPERATORS, nn.HSNLayer(12), nn.SheafWaveLayer(12)], ids=str)
def test_a_block_wraps_any_operator(call, x, operator):
    block = nn.ResidualSheafLayer(12, operator=operator).double().eval()
    block(x.requires_grad_(), *call)[8].square().sum().backward()
    assert x.grad[3].any() and not x.grad[9].any()  # The leaf's neighbour, and an isolated node.
    assert all(parameter.grad is not None for parameter in block.parameters())


@pytest.mark.parametrize(
    ("operator", "options"),
    [("bundle", {"degree": 1}), *((hop, {"kernel": hop}) for hop in ("sum", "mean", "symmetric"))],
)
def test_a_blocks_bundles_have_no_skip_term_or_activation(call, x, operator, options):
    named = randomized(nn.ResidualSheafLayer(12, operator=operator))
    inner = nn.BundleLayer(12, residual=False, update_func=None, **options)
    built = nn.ResidualSheafLayer(12, operator=inner).double().train(named.training)
    built.load_state_dict(named.state_dict())
    assert_close(named(x, *call), built(x, *call))


def test_blocks_share_the_sheaf_that_the_first_would_learn(call, x):
    alone, shared = (
        nn.ResidualNSD(12, 8, 2, 1, shared_sheaf=flag).double() for flag in (False, True)
    )
    shared.load_state_dict(alone.state_dict())
    assert_close(shared(x, *call), alone(x, *call))


@pytest.mark.parametrize(
    "kind",
    [
        nn.BundleLayer,
        nn.CooperativeSheafLayer,
        nn.PolynomialSheafLayer,
        nn.SheafAttentionLayer,
        nn.SheafWaveLayer,
        nn.ResidualSheafLayer,
    ],
)
def test_a_layers_dropout_acts_in_training(call, x, kind):
    layer = kind(12, maps="identity", dropout=0.5).double()
    assert not torch.equal(layer(x, *call), layer(x, *call))
    assert torch.equal(layer.eval()(x, *call), layer(x, *call))


@pytest.mark.parametrize("kind", [nn.MLP, ts.interop.GCN])
def test_a_controls_layers_drop_features(call, x, kind):
    model = kind(12, 64, 2, 1, dropout=0.5).double()
    encoded, last = model.hidden_states(x, *call)
    model.encode = lambda _: encoded
    _, whole = model.eval().hidden_states(x, *call)
    assert 0.3 < last.count_nonzero() / whole.count_nonzero() < 0.7


@pytest.mark.parametrize("name", [*NAMES, "gcn"])
def test_an_edge_of_no_weight_is_no_edge(graph, x, name):
    model = build_model(preset("karate", model=name), 12, 2).double().eval()
    incidence_1, adjacency_0 = matrices(graph)
    whole = model(x, incidence_1, adjacency_0)
    graph.remove_edges_from(list(graph.edges)[::3])
    thinned = model(x, incidence_1, matrices(graph)[1])
    assert_close(thinned, model(x, *matrices(graph)))
    assert not torch.allclose(thinned, whole)


def test_a_block_trains_on_one_node():
    block, x = nn.ResidualSheafLayer(4), torch.randn(1, 4)
    assert_close(block.train()(x, torch.zeros(1, 0)), block.eval()(x, torch.zeros(1, 0)))


@pytest.mark.parametrize("name", ["attention", "bundle", "cooperative", "gcn"])
def test_edge_weights_get_their_gradient(call, x, name):
    model = build_model(preset("karate", model=name, hidden_channels=8), 12, 2).double().eval()
    a = call[1].to_dense()
    weighted = lambda scale: model(x, call[0], a * scale)  # noqa: E731
    assert torch.autograd.gradcheck(
        weighted, (1 + torch.rand_like(a)).requires_grad_(), fast_mode=True
    )


def test_gcn_and_mlp(call, x):
    gcn, mlp = randomized(ts.interop.GCN(12, 6, 2)), randomized(nn.MLP(12, 6, 2))
    looped = call[1].to_dense() + eye(N)
    scale = looped.sum(1).rsqrt()
    with_edges, without = gcn.encode(x), mlp.encode(x)
    for conv, linear in zip(gcn.layers, mlp.layers, strict=True):
        with_edges = (scale[:, None] * looped * scale @ conv.lin(with_edges) + conv.bias).relu()
        without = elu(linear(without))
    assert_close(gcn(x, *call), gcn.readout(with_edges))
    assert_close(mlp(x, *call), mlp.readout(without))


def test_the_identity_control_has_the_constant_sheaf(x):
    model = build_model(preset("karate", model="identity", fixed=()), 12, 2).double()
    cx = ts.lift(sample_graph())
    constant = ts.Sheaf.constant(cx, stalk_dim=2).laplacian(0).to_dense().double()
    for sheaf in model.sheaves(x, cx):
        assert_close(sheaf.laplacian(0).to_dense(), constant)
    assert not nn.map_parameters(model)
    with pytest.raises(ValueError, match="does not take maps"):
        preset("karate", model="identity", maps="general")


@pytest.mark.parametrize("name", [*NAMES, "mlp", "gcn"])
def test_models_train_in_batches_and_are_exact_in_chunks(name):
    data = ts.load_dataset("karate")
    model = build_model(preset("karate", model=name, dropout=0.0), data.in_channels, data.n_classes)
    history = fit(model, data, epochs=4, batch_size=64, subgraphs=1, neighbours=(20, 20), lr=0.003)
    assert history.epochs[-1].train_loss < history.epochs[0].train_loss
    whole = predict_logits(model, data.complex)
    assert_close(predict_logits(model, data.complex, 10), whole, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_each_model_has_a_control_that_learns_no_maps(call, x, name):
    model = build_model(preset("karate", model=name, maps="identity"), 12, 2).double()
    model(x, *call).square().sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert not any("learner" in key for key in model.state_dict())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.BundleLayer(12, 2, n_bundles=4), "multiple of 8"),
        (lambda: nn.BundleLayer(12, time=float("inf")), "time must be"),
        (lambda: nn.BundleLayer(12, kernel="max"), "Unknown kernel 'max'"),
        (lambda: nn.ResidualNSD(4, 8, 2, n_bundles=2), "'laplacian' has no n_bundles"),
        (lambda: nn.ResidualNSD(4, 8, 2, operator="sum", gate=True), "'sum' has no gate"),
        (lambda: nn.ResidualNSD(4, 8, 2, operator="sum", shared_sheaf=True), "leave out shared"),
        (lambda: nn.BundleLayer(12, kernel="sum", time=5), "leave out time"),
        (lambda: nn.ResidualSheafLayer(4, 4, operator=nn.HSNLayer(4)), "leave out stalk_dim"),
        (lambda: nn.ConnectionLayer(12, 1), "2 or more, but got 1"),
        (lambda: nn.BundleLayer(12, time=1e12), "at most"),
        (lambda: nn.PolynomialSheafLayer(12, normalization=None), "spectrum"),
        (lambda: nn.PolynomialSheafLayer(12, degree=0), "degree must be"),
        (lambda: nn.ConnectionLayer(12, maps="general"), "'orthogonal', 'identity'"),
        (lambda: nn.ResidualNSD(3, 12, 2, operator="wave"), "Unknown operator 'wave'"),
        (lambda: nn.ResidualSheafLayer(4, operator=nn.HSNLayer(4), gate=True), "already built"),
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (partial(nn.BundleLayer, 12), "normalization fixed gate"),
        (partial(nn.SheafAttentionLayer, 12), "normalization epsilon"),
        (partial(nn.CooperativeSheafLayer, 12), "fixed gate"),
        (partial(nn.SheafWaveLayer, 12), "epsilon"),
        (partial(nn.ContinuousDiffusionLayer, 12), "epsilon"),
        (partial(nn.ResidualNSD, 3, 12, 2), "update_func"),
        (partial(nn.ConnNSD, 3, 12, 2), "learner gate"),
        (partial(nn.SheafAttentionNetwork, 3, 12, 2), "shared_sheaf"),
    ],
)
def test_an_option_that_would_mean_nothing_does_not_exist(build, names):
    for name in names.split():
        with pytest.raises(TypeError, match=name):
            build(**{name: "on"})


@pytest.mark.parametrize("kind", [nn.SheafAttentionLayer, nn.BundleLayer, nn.CooperativeSheafLayer])
def test_a_sheaf_that_would_not_be_used_is_refused(kind):
    cx = ts.lift(sample_graph())
    with pytest.raises(TypeError, match="sheaf"):
        kind(12)(torch.randn(N, 12), cx.incidence_matrix(1), sheaf=ts.Sheaf.constant(cx, 2))
