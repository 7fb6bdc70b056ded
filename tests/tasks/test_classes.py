"""Rare classes, the constant predictor and per-class figures, against scikit-learn."""

import copy
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn.functional import cross_entropy

import topo_sheaf as ts
from topo_sheaf.cli import main
from topo_sheaf.data import Dataset, Split, catalog
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import MLP, NSD
from topo_sheaf.training import predict_logits, train, tune


def graph(y, shift=0.0):
    """Random edges, and four features whose mean moves by `shift` with the class number."""
    rng, y = np.random.default_rng(0), np.asarray(y)
    x = rng.normal(size=(len(y), 4)) + shift * y[:, None]
    return from_edges(rng.integers(len(y), size=(2 * len(y), 2)), len(y), x=x, y=y)


def labels(*sizes):
    return np.arange(len(sizes)).repeat(sizes)


@pytest.fixture(scope="module")
def rare():
    return graph(labels(1940, 60), shift=1.2)


@pytest.mark.parametrize(
    ("sizes", "given", "metric", "balanced"),
    [
        ((60, 40), None, "accuracy", False),
        ((50, 50, 1), None, "accuracy", False),
        ((97, 3), None, "balanced_accuracy", True),
        ((50, 50, 10), None, "balanced_accuracy", True),
        ((97, 3), "accuracy", "accuracy", False),
        ((97, 3), "roc_auc", "roc_auc", True),
        ((60, 40), "roc_auc", "roc_auc", False),
        ((60, 40), "balanced_accuracy", "balanced_accuracy", True),
    ],
)
def test_the_labels_choose_the_metric_and_the_loss(sizes, given, metric, balanced):
    dataset = Dataset(graph(labels(*sizes)), metric=given)
    assert (dataset.metric, dataset.task.target.weights == "balanced") == (metric, balanced)


def test_a_class_that_validation_lacks_still_counts_and_is_named(caplog):
    split = Split([*range(40), *range(50, 90), *range(100, 105)], [*range(40, 45), *range(90, 95)])
    assert Dataset(graph(labels(50, 50, 5)), split).metric == "balanced_accuracy"
    assert "No validation example has the class 2" in caplog.text
    with pytest.raises(ValueError, match="class 1, so the epoch that never predicts it"):
        Dataset(graph(labels(100, 5)), split)


def test_test_labels_do_not_choose_the_metric():
    split = Split([0, 10], [1, 11], [2, *range(12, 50)])
    assert Dataset(graph(labels(10, 40)), split).metric == "accuracy"


@pytest.mark.parametrize("name", [*catalog.BUILT_IN, "texas", "cornell_2020", "minesweeper"])
def test_named_data_sets_keep_their_metric_and_the_plain_loss(name, request):
    if name in catalog.PUBLISHED:
        folder = request.getfixturevalue("data_dir")
        if not list(folder.glob(f"*/{name.partition('_')[0]}.npz")):
            pytest.skip(f"real data: {name} is not in {folder}")
    dataset = ts.load_dataset(name)
    assert dataset.metric == ("roc_auc" if name == "minesweeper" else "accuracy")
    assert dataset.task.target.loss(dataset.y) is cross_entropy


def test_both_losses_weigh_classes_as_scikit_learn_does():
    data, model = Dataset(graph(labels(70, 20, 10))), MLP(4, 8, 3).double()
    split, before = data.splits[0], predict_logits(model, data.complex)
    epoch = ts.fit(model, data, epochs=1).best
    for rows, logits, loss in [
        (split.train, before, epoch.train_loss),
        (split.val, predict_logits(model, data.complex), epoch.val_loss),
    ]:
        weights = compute_sample_weight("balanced", data.y[rows].numpy())
        expected = metrics.log_loss(data.y[rows], logits[rows].softmax(1), sample_weight=weights)
        assert loss == pytest.approx(expected)


def test_the_parts_of_a_batch_add_up_to_the_balanced_loss():
    data, model = Dataset(graph(labels(54, 6))), NSD(4, 8, 2).double()
    twin, full = copy.deepcopy(model), ts.fit(model, data, epochs=3)
    sampled = ts.fit(twin, data, epochs=3, batch_size=99, subgraphs=7, neighbours=[60] * 8)
    np.testing.assert_allclose(sampled.epochs, full.epochs, rtol=1e-8)


def logistic_recall(data, n_splits):
    x, y, recalls = data.x_0.numpy(), data.y.numpy(), []
    for split in data.splits[:n_splits]:
        model = LogisticRegression(class_weight="balanced").fit(x[split.train], y[split.train])
        recalls.append(metrics.recall_score(y[split.test], model.predict(x[split.test])))
    return 100 * np.mean(recalls)


@pytest.mark.parametrize(
    "settings", [{"epochs": 25}, {"epochs": 5, "batch_size": 300, "subgraphs": 1}]
)
def test_the_defaults_find_a_rare_class(rare, settings):
    data = Dataset(rare)
    report = train(data, splits=3, **settings)
    common, scarce = report.details["per_class"]
    assert scarce["recall"] > logistic_recall(data, 3) - 10
    assert common["recall"] > 75
    assert (report.baseline, report.beats_baseline) == (50, True)


def test_fit_finds_a_rare_class_in_a_plain_complex(rare):
    ts.fit(model := NSD(4, 8, 2), rare, epochs=40)
    test = Dataset(rare).splits[0].test
    predicted = predict_logits(model, rare).argmax(1)
    assert metrics.recall_score(rare.y[test], predicted[test]) > 0.7


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_the_reports_figures_are_scikit_learns(metric):
    data = Dataset(graph(labels(60, 30, 15), shift=1.0), metric=metric)
    report, y, score = train(data, splits=2, epochs=9), data.y, getattr(metrics, f"{metric}_score")
    true, predicted, constant = [], [], []
    for result, split in zip(report.splits, data.splits, strict=False):
        true.append(y[split.test])
        predicted.append(predict_logits(result.model, data.complex).argmax(1)[split.test])
        assert result.test == pytest.approx(100 * score(true[-1], predicted[-1]))
        dummy = DummyClassifier().fit(split.train[:, None], y[split.train])
        constant.append(100 * score(true[-1], dummy.predict(split.test[:, None])))
    figures = json.loads(json.dumps(report.to_dict()))
    assert figures["baseline"] == pytest.approx(np.mean(constant))
    assert figures["read"] is None
    *shares, support = metrics.precision_recall_fscore_support(
        torch.cat(true), torch.cat(predicted), zero_division=np.nan
    )
    table = pd.DataFrame(figures["per_class"]).astype(float)
    np.testing.assert_allclose(table[["precision", "recall", "f1"]].T, 100 * np.array(shares))
    assert table.support.tolist() == support.tolist()


def test_the_baseline_of_a_search_is_on_the_validation_nodes():
    split = Split([0, 1, 10], [2, 3, 4, 11], [5, 12, 13, 14])
    data = Dataset(graph(labels(10, 10)), split, "accuracy")
    result = tune(data, trials=1, epochs=2)
    assert (result.to_dict()["baseline"], train(data, epochs=1).baseline) == (75, 25)
    recalls = [row["recall"] * row["support"] for row in result.to_dict()["per_class"]]
    assert sum(recalls) / 4 == pytest.approx(result.best.val_mean)
    assert replace(data, metric="roc_auc").task.baseline(1, "test") == 50


@pytest.mark.parametrize("command", ["train", "tune --trials 1"])
def test_a_model_that_learned_nothing_is_called_so(command, tmp_path, capsys):
    """Every node looks the same, so any model is a constant predictor."""
    ring = np.stack([np.arange(100), np.roll(np.arange(100), 1)], 1)
    cx = from_edges(ring, 100, x=np.ones((100, 1)), y=labels(90, 10))
    assert "no better than the constant predictor: 50.00" in repr(train(Dataset(cx), epochs=2))

    np.savez(file := tmp_path / "ring.npz", edges=ring, y=labels(50, 50))
    flags = f"--edges {file} --structure degree --epochs 2 --splits 2"
    assert main([*command.split(), *flags.split()]) == 0
    out = capsys.readouterr().out
    assert "accuracy 50.00" in out and "recall" in out
    assert "no better than the constant predictor" in out


def test_a_model_that_learned_is_not(capsys):
    assert main(["train", "karate", "--splits", "1", "--epochs", "30"]) == 0
    out = capsys.readouterr().out
    assert "constant predictor: test accuracy 50.00" in out and "no better" not in out
