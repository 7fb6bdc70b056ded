import copy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.optimizer import register_optimizer_step_pre_hook

import topo_sheaf as ts
from topo_sheaf.data import Dataset, Split
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import NSD, map_parameters
from topo_sheaf.tasks.metrics import roc_auc


class Plain(nn.Module):
    """A user's module, which cannot take sparse features."""

    def __init__(self, out_channels=2):
        super().__init__()
        self.net = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(24, 8), nn.BatchNorm1d(8), nn.Linear(8, out_channels)
        )

    def forward(self, x_0, incidence_1, adjacency_0):
        return self.net(x_0 + adjacency_0 @ x_0)


@pytest.fixture
def data():
    """Sparse features that say a little about the class, so that models overfit."""
    y = torch.arange(80) % 2
    x = (torch.rand(80, 24) < 0.04 + 0.3 * (torch.arange(24) == y[:, None])).float()
    return Dataset(from_edges(torch.randint(80, (60, 2)), 80, x=x, y=y))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize("select_by", ["loss", "score", "both"])
def test_training_stops_after_patience_and_restores_the_first_best_epoch(data, device, select_by):
    model, copies = Plain(), []
    history = ts.fit(
        model,
        data,
        patience=7,
        select_by=select_by,
        device=str(device),
        callback=lambda _: copies.append(copy.deepcopy(model)),
    )
    key = {
        "loss": lambda e: e.val_loss,
        "score": lambda e: -e.val_score,
        "both": lambda e: (-e.val_score, e.val_loss),
    }[select_by]
    assert history.best == min(history.epochs, key=key)
    assert len(history.epochs) == history.best.number + 7
    assert same_weights(model, copies[history.best.number - 1])
    assert not same_weights(model, copies[-1])
    assert not model.training
    assert ts.evaluate(model, data, part="val") == history.best.val_score


@pytest.mark.parametrize("sheaf_decay", [None, 0.0, 2.0])
def test_epochs_equal_a_loop_written_by_hand(data, sheaf_decay):
    model = NSD(24, 8, 2, maps="general").double()
    twin, split, cx = copy.deepcopy(model), data.splits[3], data.complex
    history = ts.fit(model, data, 3, epochs=4, weight_decay=0.1, sheaf_decay=sheaf_decay)

    maps = set(map_parameters(twin))
    groups = [
        {"params": p, "weight_decay": sheaf_decay if p in maps and sheaf_decay is not None else 0.1}
        for p in twin.parameters()
    ]
    optimizer = torch.optim.Adam(groups, lr=0.01)

    def loss(rows):
        return cross_entropy(twin(cx.x_0.double(), cx.incidence_matrix(1))[rows], cx.y[rows])

    for epoch in history.epochs:
        optimizer.zero_grad()
        (train_loss := loss(split.train)).backward()
        optimizer.step()
        expected = (train_loss.item(), loss(split.val).item())
        assert (epoch.train_loss, epoch.val_loss) == pytest.approx(expected, abs=1e-11)


def test_a_cycle_rises_for_a_tenth_and_falls_and_clipping_bounds_each_gradient(data):
    rates, norms = [], []

    def record(optimizer, *_):
        (group,) = optimizer.param_groups
        rates.append(group["lr"])
        norms.append(torch.cat([p.grad.flatten() for p in group["params"]]).norm().item())

    with register_optimizer_step_pre_hook(record):
        ts.fit(Plain(), data, epochs=39, patience=1, lr=0.04, schedule="one_cycle", clip=1e-3)
    assert rates[:4] == pytest.approx([0.01, 0.02, 0.03, 0.04])
    assert rates[3:] == sorted(set(rates[3:]), reverse=True)
    assert rates[21] == pytest.approx(0.02) and 0 < rates[-1] < 1e-4
    assert norms == pytest.approx([1e-3] * 39, rel=1e-2)


def test_the_seed_decides_the_result_and_the_global_generator_is_untouched(data):
    start, histories = Plain(), []
    for outer, seed in [(1, 0), (2, 0), (1, 1)]:
        state = torch.manual_seed(outer).get_state()
        histories.append(ts.fit(copy.deepcopy(start), data, epochs=3, seed=seed))
        assert torch.equal(torch.get_rng_state(), state)
    assert histories[0] == histories[1] != histories[2]


def test_test_labels_change_nothing_but_the_test_score(data):
    y, test = data.y.clone(), data.splits[0].test
    y[test] = 1 - y[test]
    flipped = replace(data, complex=data.complex.replace(y=y))
    model = Plain()
    twin = copy.deepcopy(model)
    assert ts.fit(model, data, epochs=20) == ts.fit(twin, flipped, epochs=20)
    assert same_weights(model, twin)
    assert ts.evaluate(model, data) + ts.evaluate(twin, flipped) == pytest.approx(100)


@pytest.mark.parametrize("stored_sparse", [False, True])
@pytest.mark.parametrize("build", [Plain, lambda: NSD(24, 8, 2)])
def test_features_are_sparse_for_models_that_accept_it_and_never_rebuilt(
    data, build, stored_sparse
):
    cx = data.complex.replace(x_0=data.x_0.to_sparse()) if stored_sparse else data.complex
    model, calls = build(), []
    model.register_forward_pre_hook(lambda _, args: calls.append(args))
    ts.fit(model, cx, epochs=2)
    assert calls[0][0].is_sparse == isinstance(model, NSD)
    assert len(calls) == 4
    assert len({tuple(map(id, args)) for args in calls}) == 1


def test_a_model_may_choose_its_arguments_and_add_a_penalty(data):
    class Custom(nn.Linear):
        def structure(self, cx):
            return (cx.shape,)

        def forward(self, x_0, shape):
            assert shape == data.complex.shape
            return super().forward(x_0)

        def penalty(self):
            return 100 * (self.bias[0] - 1) ** 2

    model = Custom(24, 2)
    ts.fit(model, data, epochs=1, lr=0.1)
    history = ts.fit(model, data, epochs=1)
    assert history.best.train_loss > 20 > history.best.val_loss


def test_a_subclass_gets_the_complex_unless_it_has_its_own_call_or_structure(data):
    class Layered(NSD):
        layer_type = ts.nn.SheafConvLayer

    class Called(NSD):
        def forward(self, x_0, incidence_1, adjacency_0):
            return super().forward(x_0, incidence_1, adjacency_0)

    class Structured(NSD):
        def structure(self, cx):
            return (cx.incidence_matrix(1),)

    calls = []
    for kind in (Layered, Called, Structured):
        (model := kind(24, 8, 2)).register_forward_pre_hook(lambda _, args: calls.append(args[1:]))
        ts.evaluate(model, data)
    assert [list(map(type, call)) for call in calls] == [
        [ts.Complex],
        [torch.Tensor] * 2,
        [torch.Tensor],
    ]


def test_a_loss_that_is_not_finite_stops_training_and_keeps_the_best_weights(data):
    model = Plain()

    def spoil(epoch):
        if epoch.number == 3:
            nn.init.constant_(model.net[1].weight, torch.nan)

    with pytest.raises(FloatingPointError, match="training loss became nan at epoch 4"):
        ts.fit(model, data, callback=spoil)
    assert all(parameter.isfinite().all() for parameter in model.parameters())


def test_evaluate_scores_the_part_without_dropout_and_keeps_each_mode(data):
    model, cx = Plain(), data.complex
    hits = model.eval()(cx.x_0, None, cx.adjacency_matrix(0)).argmax(1) == cx.y
    model.train().net[2].eval()
    for part in ("train", "val", "test"):
        expected = 100 * hits[getattr(data.splits[2], part)].double().mean().item()
        assert ts.evaluate(model, data, 2, part) == pytest.approx(expected)
    assert (model.training, model.net[2].training) == (True, False)


def test_roc_auc_counts_ordered_pairs_even_where_probabilities_saturate(data):
    logits = torch.tensor([[0.0, 50.0], [0.0, 70.0], [5.0, 65.0], [1.0, 61.0]])
    assert roc_auc(logits, torch.tensor([0, 1, 0, 1])) == 87.5
    model, cx, val = Plain(), data.complex, data.splits[0].val
    best = ts.fit(model, replace(data, metric="roc_auc"), epochs=2).best
    logits = model(cx.x_0, None, cx.adjacency_matrix(0)).detach()
    assert best.val_score == roc_auc(logits[val], cx.y[val])


def test_the_bar_goes_to_stderr_and_only_when_asked(data, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    ts.fit(Plain(), data, epochs=2)
    assert capsys.readouterr() == ("", "")
    ts.fit(Plain(), data, epochs=2, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "2/2" in err


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda data: ts.fit(Plain(5), data), ValueError, r"\(80, 2\), but returned \(80, 5\)"),
        (lambda data: ts.fit(Plain(), "texas"), TypeError, "load_dataset"),
        (lambda data: ts.fit(Plain(), data, clip=0), ValueError, "clip must be a positive"),
        (lambda data: ts.fit(Plain(), data, schedule="cosine"), ValueError, "one_cycle"),
        (lambda data: ts.fit(Plain(), data, epochs=0), ValueError, "epochs"),
        (lambda data: ts.fit(Plain(), data, lr=float("nan")), ValueError, "lr"),
        (lambda data: ts.fit(Plain(), data, select_by="test"), ValueError, "select_by"),
        (lambda data: ts.fit(Plain(), data, device="cuda:99"), ValueError, "device 'cuda:99'"),
        (lambda data: ts.evaluate(Plain(), data, Split([0], [1])), ValueError, "no test nodes"),
    ],
)
def test_bad_input_is_named(data, call, error, message):
    with pytest.raises(error, match=message):
        call(data)


@pytest.mark.parametrize("settings", [{}, {"chunk_size": 30}, {"batch_size": 20}])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", [NSD, ts.nn.SheafHSN])
def test_features_are_constants_however_they_were_made(kind, sparse, settings):
    encoder, model, karate = nn.Linear(34, 6), kind(6, 4, 2), ts.load_dataset("karate").complex

    def data():
        x = encoder(torch.eye(34)).tanh()
        cx = from_edges(karate.edges, 34, 2, weight=torch.arange(78) / 50)
        return Dataset(cx.replace(x_0=x.to_sparse() if sparse else x, y=karate.y.clone()))

    def history(dataset):
        return ts.fit(copy.deepcopy(model), dataset, epochs=2, **settings)

    with torch.no_grad():
        expected = history(data())
    with torch.inference_mode():
        inferred = data()
    assert history(data()) == history(inferred) == expected
    assert encoder.weight.grad is None
