"""Amounts and several labels, and users' own losses, metrics and weights."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch.nn import functional
from torch_geometric.data import Data

import topo_sheaf as ts
from topo_sheaf.cli.tables import print_report
from topo_sheaf.data import Dataset, Split
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import MLP, NSD
from topo_sheaf.training import Metric, load_run, predict_logits, train, tune

N, NAN = 200, float("nan")


@pytest.fixture
def cx():
    return from_edges(torch.randint(N, (2 * N, 2)), N, x=torch.randn(N, 3))


def with_gaps(y):
    y = y.masked_fill(torch.rand(y.shape) < 0.2, NAN)
    y[:5] = NAN
    return y


@pytest.fixture
def amounts(cx):
    y = cx.x_0[:, :2].double() * torch.tensor([4e4, 1e-3]) + torch.tensor([1e9, 0])
    return Dataset(cx, labels=with_gaps(y), names=["price", "dose"])


@pytest.fixture
def labels(cx):
    return Dataset(cx, labels=with_gaps((cx.x_0 > torch.tensor([0, 0.5, 1.2])).float()))


@pytest.mark.parametrize(
    ("given", "target", "kind", "second"),
    [
        (["a", "b"], None, "classify", 1),
        (torch.tensor([[0], [1]]), None, "classify", 1),
        (torch.tensor([0.0, 1.0]), None, "classify", 1),
        (torch.tensor([2.0, 7.0]), "classify", "classify", 1),
        ([2.5, 4.0], None, "regress", [4]),
        (np.array([3, -1]), "regress", "regress", [-1]),
        (torch.tensor([30, 70]), "regress", "regress", [70]),
        ([[3, -1], [7, -2]], None, "regress", [7, -2]),
        ([[0, 1, 1], [1, 0, -1]], None, "multilabel", [1, 0, NAN]),
        (torch.tensor([[False, True], [True, False]]), None, "multilabel", [1, 0]),
    ],
)
def test_the_labels_decide_the_kind_of_target(cx, given, target, kind, second):
    rows = np.arange(N) % 2
    data = Dataset(
        cx,
        labels=[given[k] for k in rows] if isinstance(given, list) else given[rows],
        target=target,
    )
    assert data.task.target.kind == kind
    np.testing.assert_equal(data.y[1].tolist(), second)


def test_whole_numbers_that_became_classes_can_be_amounts_again(cx):
    report = train(
        cx.replace(y=[None] + [5, 20, 90] * 66 + [5]), task="regress", splits=1, epochs=1
    )
    np.testing.assert_equal(report.dataset.y[:4, 0].tolist(), [NAN, 5, 20, 90])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": torch.rand(N - 1)}, "each of the 200 nodes"),
        ({"labels": torch.rand(N, 2, 2)}, "each of the 200 nodes"),
        ({"labels": 1 / torch.arange(N)}, "row 0 is infinite"),
        ({"labels": torch.full((N,), 2.5)}, "is 2.5 wherever"),
        ({"labels": torch.rand(N, 2) * torch.tensor([1, NAN])}, "target 1 has no values"),
        ({"labels": torch.rand(N), "target": "classify"}, "fractions"),
        ({"labels": torch.rand(N, 2), "target": "multilabel"}, "0, 1 or missing"),
        ({"labels": ["a", "b"] * 100, "target": "regress"}, "must be numbers, but one is 'a'"),
        ({"labels": torch.rand(N, 2), "names": ["a", "a"]}, "distinct names"),
        ({"labels": torch.rand(N), "metric": "accuracy"}, "choose one of 'mae'"),
        ({"labels": torch.rand(N), "class_weight": "balanced"}, "no classes"),
        ({"labels": torch.ones(N, 2)}, "ROC AUC needs a label"),
        ({"labels": ["a", "b"] * 100, "class_weight": [1, -1]}, "at least 0"),
        ({"labels": ["a", "b"] * 100, "class_weight": {"c": 1}}, "class_weight 'c'"),
        ({"labels": [1.5, NAN] + [2.5] * 198, "splits": Split([0, 1], [2])}, "row 1, which has no"),
        (
            {
                "labels": [[1.5, NAN]] + [[2.5, 3], [1, 4.5]] * 99 + [[0, 0]],
                "splits": Split([0], [2]),
            },
            "1 has no value in the training",
        ),
    ],
)
def test_bad_targets_are_named(cx, options, message):
    with pytest.raises(ValueError, match=message):
        Dataset(cx, **options)


@pytest.mark.parametrize(
    "settings", [{"epochs": 60}, {"epochs": 25, "batch_size": 60, "subgraphs": 1}]
)
def test_amounts_of_any_unit_are_learned_and_reported_in_it(amounts, settings, tmp_path, capsys):
    report = train(amounts, splits=2, dropout=0.0, out=tmp_path, **settings)
    figures, run, errors, constant = (
        json.loads((tmp_path / "metrics.json").read_text()),
        load_run(tmp_path),
        [],
        [],
    )
    for index, split in enumerate(amounts.splits[:2]):
        y, predicted = amounts.y[split.test], run.predict(amounts.complex, split=index).values
        errors.append((predicted[split.test] - y).abs().nanmean(0).mean())
        constant.append((amounts.y[split.train].nanmedian(0).values - y).abs().nanmean(0).mean())
        outputs = predict_logits(report.splits[index].model, amounts.complex)
        torch.testing.assert_close(amounts.decode(outputs, index), predicted)
    assert (figures["task"], figures["metric"], figures["beats_baseline"]) == (
        "regress",
        "mae",
        True,
    )
    assert figures["test_mean"] == pytest.approx(np.mean(errors))
    assert figures["baseline"] == pytest.approx(np.mean(constant))
    assert all(row["r2"] > 80 for row in figures["per_target"])
    saved = pd.read_csv(tmp_path / "predictions.csv")
    assert list(saved) == ["id", "prediction_price", "prediction_dose", "held_out"]
    assert saved.prediction_price.mean() == pytest.approx(1e9, abs=2e4)
    print_report(report)
    assert "2 amounts" in (out := capsys.readouterr().out) and "mean absolute error" in out


def test_amounts_are_standardised_without_the_held_out_ones(amounts):
    split, y = amounts.splits[0], amounts.y.clone()
    y[split.test] *= 1000
    first, second = (
        train(Dataset(amounts.complex, split, labels=each), epochs=3) for each in (amounts.y, y)
    )
    assert first.splits[0].history == second.splits[0].history
    state = first.splits[0].target_state
    np.testing.assert_allclose(state["centre"], np.nanmean(y[split.train], 0))
    np.testing.assert_allclose(state["scale"], np.nanstd(y[split.train], 0))


@pytest.mark.parametrize(
    ("kind", "metric", "oracle"),
    [
        ("amounts", "mae", metrics.mean_absolute_error),
        ("amounts", "rmse", metrics.root_mean_squared_error),
        ("amounts", "r2", lambda *pair: 100 * metrics.r2_score(*pair)),
        ("labels", "roc_auc", lambda *pair: 100 * metrics.roc_auc_score(*pair)),
        ("labels", "f1", None),
    ],
)
def test_scores_skip_missing_values_and_are_scikit_learns(kind, metric, oracle, request):
    data = request.getfixturevalue(kind)
    model, rows = MLP(3, 8, data.n_classes), data.splits[0].test
    values, y = data.decode(predict_logits(model, data.complex))[rows], data.y[rows]
    known = ~y.isnan()
    if oracle is None:
        expected = 100 * metrics.f1_score(y[known], values[known] > 0.5)
    else:
        expected = np.mean(
            [oracle(t[k], v[k]) for t, v, k in zip(y.T, values.T, known.T, strict=True)]
        )
    assert ts.evaluate(model, data, metric=metric) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["amounts", "labels"])
def test_the_parts_of_a_batch_add_up_despite_missing_values(kind, request):
    data = request.getfixturevalue(kind)
    model = NSD(3, 8, data.n_classes).double()
    twin, full = copy.deepcopy(model), ts.fit(model, data, epochs=2)
    sampled = ts.fit(twin, data, epochs=2, batch_size=N, subgraphs=3, neighbours=[N] * 6)
    np.testing.assert_allclose(sampled.epochs, full.epochs, rtol=1e-6)


def test_several_labels_are_learned_with_the_rare_ones(labels, tmp_path):
    report = train(labels, splits=2, epochs=40, select_by="loss", control=True, out=tmp_path)
    assert (report.baseline, report.metric.name) == (50, "roc_auc")
    assert min(report.test_mean, report.control.test_mean) > 90
    assert all(row["recall"] > 70 for row in report.details["per_class"])
    predictions, saved = (
        load_run(tmp_path).predict(labels.complex),
        pd.read_csv(tmp_path / "predictions.csv"),
    )
    np.testing.assert_allclose(saved.filter(regex="^p_"), predictions.probabilities, rtol=1e-5)
    assert saved.filter(like="prediction_").to_numpy().tolist() == predictions.labels.tolist()
    for _ in range(2):
        predictions.save(tmp_path.parent / "again.csv")


def test_a_search_ranks_the_least_error_first(amounts):
    result = tune(amounts, model="mlp", trials=2, splits=1, epochs=20, space={"lr": [0.0]})
    assert result.best.number == 0 and result.beats_baseline
    assert result.best.val_mean < result.trials[1].val_mean


def test_a_users_loss_and_metric_decide_the_training(cx, tmp_path):
    y, model = cx.x_0.sum(1) * 50 + 7, MLP(3, 8, 1)
    data = Dataset(cx, labels=y)
    rows, outputs = data.splits[0].train, predict_logits(model, cx)
    standard = (y - y[rows].mean()) / y[rows].std(correction=0)
    history = ts.fit(model, data, epochs=1, loss=functional.huber_loss)
    assert history.best.train_loss == pytest.approx(
        functional.huber_loss(outputs[rows, 0], standard[rows]).item(), rel=1e-5
    )

    def worst(amounts, y):
        return (amounts - y).abs().max()

    for metric, best in [(worst, min), (Metric("worst", "worst", worst), max)]:
        history = train(data, splits=1, epochs=9, metric=metric).splits[0].history
        assert history.best.val_score == best(epoch.val_score for epoch in history.epochs)
    train(data, splits=1, epochs=2, metric=worst, loss=functional.huber_loss, out=tmp_path)
    assert load_run(tmp_path).predict(cx).values.shape == (N, 1)
    with pytest.raises(FileExistsError, match="another run"):
        train(data, splits=1, epochs=2, metric=worst, loss=functional.mse_loss, out=tmp_path)


def test_class_weights_are_torchs(cx):
    data, model = Dataset(cx, labels=list("abbc") * 50), MLP(3, 8, 3)
    rows, logits = data.splits[0].train, predict_logits(model, cx)
    expected = functional.cross_entropy(logits[rows], data.y[rows], torch.tensor([1, 0.5, 4]))
    for weights in ([1, 0.5, 4], {"b": 0.5, "c": 4}, torch.tensor([2, 1, 8])):
        history = ts.fit(copy.deepcopy(model), data, epochs=1, class_weight=weights)
        assert history.best.train_loss == pytest.approx(expected.item())


def test_a_graph_of_pygs_keeps_its_masks(cx, tmp_path):
    part = torch.stack([torch.arange(N) % 3, torch.arange(N) // 70], 1)
    masks = {f"{name}_mask": part == k for k, name in enumerate(("train", "val", "test"))}
    graph = Data(cx.x_0, cx.edges.T, y=cx.x_0[:, :1] * 9, **masks)
    report = train(graph, epochs=2, model="simplicial", out=tmp_path)
    assert (report.metric.name, report.dataset.complex.max_rank) == ("mae", 2)
    assert [s.train.tolist() for s in report.dataset.splits] == [
        list(range(0, N, 3)),
        list(range(70)),
    ]
    assert ts.evaluate(report.splits[1].model, graph, 1) == report.splits[1].test
    assert load_run(tmp_path).predict(graph).held_out.tolist() == (part > 0).any(1).tolist()
    del graph.val_mask
    with pytest.raises(ValueError, match="no val_mask"):
        ts.fit(MLP(3, 8, 1), graph)
