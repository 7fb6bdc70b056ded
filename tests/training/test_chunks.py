import copy

import networkx as nx
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import topo_sheaf as ts
from topo_sheaf.cli import main
from topo_sheaf.lifting import from_edges
from topo_sheaf.linalg import backends
from topo_sheaf.nn import HSN, NSD, ContinuousNSD, SheafHSN
from topo_sheaf.training import load_run, predict_logits, steps, train

FIXED = ("low_pass", "high_pass")


class Phi(nn.Module):
    runs_in_chunks = True

    def __init__(self, channels, n_outputs):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(channels, n_outputs), nn.BatchNorm1d(n_outputs))

    def forward(self, x_v, x_u):
        return self.net(x_v - 2 * x_u)


MODELS = {
    "diagonal": lambda: NSD(5, 8, 3, maps="diagonal", fixed=FIXED, dropout=0.5),
    "orthogonal": lambda: NSD(5, 8, 3, stalk_dim=3, fixed=FIXED[1:], encoder_layers=2),
    "general": lambda: NSD(5, 8, 3, 3, maps="general", gate=True, learner="mlp"),
    "identity": lambda: NSD(5, 8, 3, maps="identity", fixed=FIXED),
    "shared": lambda: NSD(5, 8, 3, 3, maps="general", fixed=FIXED, shared_sheaf=True),
    "symmetric": lambda: NSD(5, 8, 3, normalization="symmetric", learner="tied"),
    "unnormalised": lambda: NSD(5, 8, 3, maps="diagonal", normalization=None),
    "own learner": lambda: NSD(5, 8, 3, maps="diagonal", learner=Phi),
    "continuous": lambda: ContinuousNSD(5, 8, 3, solver="bosh3"),
    "evolving": lambda: ContinuousNSD(5, 8, 3, solver="euler", evolving=True),
    "polynomial": lambda: ts.nn.PolynomialNSD(5, 8, 3, dropout=0.2, degree=2),
    "wave": lambda: ts.nn.SheafWaveNetwork(5, 8, 3),
    "residual": lambda: ts.nn.ResidualNSD(5, 8, 3, dropout=0.2),
    "hsn": lambda: HSN(5, 8, 3, dropout=0.5),
    "sheaf hsn": lambda: SheafHSN(5, 8, 3, dropout=0.2, max_rank=1),
    "attention": lambda: ts.nn.SheafAttentionNetwork(5, 8, 3, fixed=FIXED, dropout=0.2),
    "cooperative": lambda: ts.nn.CooperativeSheafNetwork(5, 8, 3),
    "one hop": lambda: ts.nn.ResidualNSD(5, 8, 3, operator="symmetric", dropout=0.2),
    "plain hsn": lambda: HSN(5, 8, 3, residual=False),
}


def small_world(weighted=False, n_edges=60):
    """A hub, random edges of which some weigh nothing, and an isolated node."""
    edges = torch.randint(29, (n_edges, 2))
    edges[: n_edges // 3, 0] = 0
    weight = torch.randint(4, (n_edges,)) / 3 if weighted else None
    return from_edges(edges, 30, x=torch.randn(30, 5, dtype=torch.float64), weight=weight)


def whole(model, cx):
    adjacency_0 = cx.adjacency_matrix(0, dtype=torch.float64)
    return model.eval()(cx.x_0, cx.incidence_matrix(1, dtype=torch.float64), adjacency_0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_chunks_give_the_logits_of_the_whole_graph(name, weighted, device):
    cx, model = small_world(weighted), MODELS[name]().to(device, torch.float64)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    results = [predict_logits(model, cx, size) for size in (17, None)]
    assert model.training
    for logits in results:
        torch.testing.assert_close(logits, whole(model, cx.to(device)), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_training_in_chunks_is_full_batch_training_with_the_same_dropout(name, device):
    cx, model = small_world(True).replace(y=torch.arange(30) % 3), MODELS[name]().double()
    twin = copy.deepcopy(model)
    settings = {"epochs": 3, "device": str(device), "select_by": "loss"}
    expected, chunked = ts.fit(model, cx, **settings), ts.fit(twin, cx, chunk_size=32, **settings)
    torch.testing.assert_close(chunked.epochs, expected.epochs, rtol=1e-8, atol=0)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", ["general", "shared"])
def test_heavy_edges_keep_their_digits_in_float32(name):
    weight = torch.tensor([1e8, 1, 1]).repeat(6)[:-1]
    edges, x = [(u, u + 1) for u in range(17)], torch.randn(18, 5)
    cx = from_edges(edges, 18, x=x, weight=weight).replace(y=torch.arange(18) % 3)
    model = MODELS[name]()
    torch.testing.assert_close(
        predict_logits(model, cx, 5), predict_logits(model, cx), atol=1e-4, rtol=0
    )
    expected = ts.fit(copy.deepcopy(model), cx, epochs=2)
    chunked = ts.fit(model, cx, epochs=2, chunk_size=5)
    torch.testing.assert_close(chunked.epochs, expected.epochs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["general", "hsn"])
@pytest.mark.parametrize("n_edges", [0, 9])
def test_single_edges_no_edges_and_sparse_features(name, n_edges):
    cx, model = small_world(n_edges=n_edges), MODELS[name]().double()
    cx = cx.replace(x_0=cx.x_0.relu().to_sparse())
    torch.testing.assert_close(predict_logits(model, cx, 1), whole(model, cx))


@pytest.mark.parametrize(
    "name", ["shared", "hsn", "sheaf hsn", "attention", "cooperative", "one hop"]
)
def test_a_large_graph_gets_chunks_and_never_two_numbers_for_each_edge(name, monkeypatch):
    monkeypatch.setattr(steps, "LARGE_TO_PREDICT", 5000)
    monkeypatch.setattr(steps, "LARGE_TO_TRAIN", 5000)
    monkeypatch.setattr(steps, "CHUNK_SIZE", 100)
    cx, model = ts.lift(nx.complete_graph(130), 1).replace(x_0=torch.randn(130, 5)), MODELS[name]()
    sizes = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.is_floating_point():
                sizes.append(result.numel())
            return result

    with Watch():
        ts.fit(model, cx.replace(y=torch.arange(130) % 3), epochs=1)
        predict_logits(model, cx)
    assert 0 < max(sizes) <= cx.shape[1]


class Own(nn.Module):
    """A user's model, which is given matrices, and checkpoints its layer."""

    def __init__(self):
        super().__init__()
        self.first, self.layer = nn.Linear(5, 8), ts.nn.SheafDiffusionLayer(8, dropout=0.5)
        self.last = nn.Linear(8, 3)

    def forward(self, x_0, incidence_1, adjacency_0):
        call = self.first(x_0), incidence_1, adjacency_0
        return self.last(checkpoint(self.layer, *call, use_reentrant=False))


def test_a_users_model_trains_and_predicts_in_chunks():
    cx, model = small_world(True).replace(y=torch.arange(30) % 3), Own().double()
    twin = copy.deepcopy(model)
    expected, chunked = ts.fit(model, cx, epochs=3), ts.fit(twin, cx, epochs=3, chunk_size=16)
    torch.testing.assert_close(chunked.epochs, expected.epochs, rtol=1e-8, atol=0)
    torch.testing.assert_close(predict_logits(twin, cx, 10), whole(model, cx))


def test_a_saved_run_predicts_the_same_in_chunks(tmp_path, monkeypatch):
    train("karate", splits=1, epochs=2, out=tmp_path)
    run = load_run(tmp_path)
    expected = run.predict().probabilities
    monkeypatch.setattr(backends.Backend, "matrix", None)
    torch.testing.assert_close(run.predict(chunk_size=10).probabilities, expected)
    assert main(["predict", str(tmp_path), "--chunk-size", "10"]) == 0
