"""Link prediction from end to end, and that nothing gives the held-out edges away."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import RandomLinkSplit

import topo_sheaf as ts
from topo_sheaf.core.state import to_tensors
from topo_sheaf.data import Files, LinkDataset, Split, edge_splits, read_dataset
from topo_sheaf.lifting import from_edges, from_simplices
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.tasks.examples.pairs import Pairs
from topo_sheaf.tasks.metrics import roc_auc
from topo_sheaf.training import load_run, preset, train, tune
from topo_sheaf.training.models import task_of

QUICK = {"task": "link", "splits": 1, "epochs": 3}


def communities():
    return nx.planted_partition_graph(8, 15, 0.6, 0.005, seed=0)


def split_holding_out(cx, held_out):
    is_held_out = np.array([edge in held_out for edge in cx.cells(1)])
    rows = np.flatnonzero(is_held_out)
    return Split(np.flatnonzero(~is_held_out), rows[:5], rows[5:])


def seen_by_the_model(dataset):
    examples = dataset.task.for_split(dataset.splits[0]).examples
    return to_tensors(examples.complex) | {"features": examples.features}


@pytest.mark.parametrize("lifting", [{"max_rank": 3}, {"max_ring": 5}], ids=str)
def test_the_model_sees_what_it_would_if_the_held_out_edges_had_never_existed(lifting):
    graph, rng = nx.gnp_random_graph(25, 0.3, seed=0), np.random.default_rng(0)
    for *_, attributes in graph.edges(data=True):
        attributes.update(weight=rng.random(), length=rng.random())
    options = {"weight": "weight", "edge_x": "length", **lifting}
    whole = ts.lift(graph, **options)
    held_out = whole.cells(1)[::5]
    seen = seen_by_the_model(LinkDataset(whole, split_holding_out(whole, held_out)))
    graph.remove_edges_from(held_out)
    rest = ts.lift(graph, **options)
    expected = to_tensors(rest) | {"features": LinkDataset(rest).features}
    assert rest.shape[2] and rest.shape[2] != whole.shape[2]
    torch.testing.assert_close(seen, expected, rtol=0, atol=0)


def test_a_listed_simplex_goes_with_its_held_out_edge():
    cx = from_simplices([(0, 1, 2), (1, 2, 3), (3, 4), (3, 5), (4, 5)], 6)
    dataset = LinkDataset(cx, Split(range(1, 8), [0]))
    assert dataset.task.for_split(dataset.splits[0]).examples.complex.cells(2) == [(1, 2, 3)]


@pytest.mark.parametrize("batch_size", [None, 100])
def test_training_is_the_same_whichever_edges_are_held_out(batch_size):
    known = communities()
    absent, losses = sorted(map(sorted, nx.non_edges(known))), []
    for extra in (absent[:40], absent[-40:]):
        cx = from_edges([*known.edges, *extra], 120, 2)
        dataset = LinkDataset(cx, split_holding_out(cx, set(map(tuple, extra))))
        report = train(dataset, model="sheaf_hsn", batch_size=batch_size, **QUICK)
        losses.append([epoch.train_loss for epoch in report.splits[0].history.epochs])
    assert losses[0] == losses[1]


def test_a_random_graph_is_at_chance_unless_edges_are_left_in(monkeypatch):
    cx = ts.lift(nx.gnm_random_graph(400, 2000, seed=0), 2)
    dataset = LinkDataset(cx, edge_splits(2000, 1, test=0.3), structure="position")
    report = train(dataset, model="sheaf_hsn", epochs=40)
    assert abs(report.test_mean - 50) < 5  # Three standard errors.
    assert abs(report.heuristics["common neighbours"] - 50) < 5
    monkeypatch.setattr(Pairs, "_hiding", lambda self, pairs: self.complex)
    assert train(dataset, model="sheaf_hsn", epochs=40).test_mean > 65


@pytest.mark.parametrize("batch_size", [None, 200])
def test_communities_are_learned_from_the_edges_alone(batch_size):
    report = train(ts.lift(communities(), 1), **QUICK | {"epochs": 30}, batch_size=batch_size)
    summary = report.to_dict()
    assert report.test_mean > 85 and summary["heuristics"]["common neighbours"] > 85
    assert (summary["metric"], summary["baseline"]) == ("roc_auc", 50)
    assert summary["ranking"][0]["roc_auc"] == pytest.approx(report.test_mean)
    assert summary["ranking"][0]["hits_at_20"] > 85


@pytest.mark.parametrize("model", [name for name in MODELS if task_of(name) == "node"])
def test_every_node_model_is_an_encoder(model):
    first, *_, last = train("karate", model=model, lr=0.003, **QUICK).splits[0].history.epochs
    assert first.val_loss != last.val_loss


def test_fit_and_evaluate_take_a_model_under_a_pair_head():
    dataset = LinkDataset(ts.lift(communities(), 1))
    model = ts.nn.WithHead(ts.nn.NSD(dataset.in_channels, 16, 1), ts.nn.PairHead(16))
    history = ts.fit(model, dataset, epochs=30)
    assert history.best.val_score == ts.evaluate(model, dataset, part="val")
    assert 0 < ts.evaluate(model, dataset, metric="mrr") < ts.evaluate(model, dataset)
    with pytest.raises(ValueError, match="only edges"):
        ts.evaluate(model, dataset, part="train")
    with pytest.raises(ValueError, match="WithHead"):
        ts.fit(model.model, dataset)


def test_folds_test_every_edge_once():
    dataset = train("karate", task="link", folds=3, epochs=1).dataset
    tested = torch.cat([split.test for split in dataset.splits])
    assert sorted(tested[dataset.y[tested] == 1].tolist()) == list(range(78))


def test_links_have_defaults_of_their_own():
    config = train("karate", **QUICK).config
    assert config == preset("karate", **QUICK) and config.weight_decay == 0


def test_pyg_data_needs_no_features_and_its_node_masks_are_ignored():
    edge_index = torch.tensor(list(communities().to_directed().edges)).T
    data = Data(edge_index=edge_index, num_nodes=120, train_mask=torch.ones(120, dtype=torch.bool))
    expected = train(ts.lift(communities(), 1), **QUICK)
    assert train(data, **QUICK).test_mean == expected.test_mean


def test_random_edges_between_two_types_are_at_chance():
    data, pairs = HeteroData(), torch.randperm(100 * 200)[:2000]
    data["user"].x, data["item"].x = torch.randn(100, 3), torch.randn(200, 3)
    data["user", "buys", "item"].edge_index = torch.stack([pairs // 200, pairs % 200])
    report = train(data, **QUICK | {"epochs": 15})
    assert abs(report.test_mean - 50) < 9  # Three standard errors.
    examples = report.dataset.task.examples
    drawn = examples.draw(report.dataset.splits[0].train, 0, 1)[0]
    assert {(u[:4], v[:4]) for u, v in examples.ids + drawn.ids} == {("item", "user")}


def test_pygs_link_split_is_refused_with_the_remedy():
    data = Data(edge_index=torch.tensor([*communities().to_directed().edges]).T, num_nodes=120)
    with pytest.raises(ValueError, match="before any RandomLinkSplit"):
        train(RandomLinkSplit(is_undirected=True)(data), task="link")


def test_tuning_scores_links():
    result = tune("karate", task="link", trials=2, splits=1, epochs=3)
    assert result.baseline == 50 and result.to_dict()["config"]["task"] == "link"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("links"), nx.relabel_nodes(communities(), "n{}".format)
    report = train(ts.lift(graph, 1), task="link", splits=2, epochs=20, out=folder)
    return report, load_run(folder), report.dataset.complex


def test_a_saved_run_repeats_its_test_score(saved):
    report, run, cx = saved
    for index, result in enumerate(report.splits):
        predictions, test = run.predict(cx, split=index), report.dataset.splits[index].test
        assert predictions.held_out[test].all()
        score = roc_auc(predictions.probabilities[test].log(), report.dataset.y[test])
        assert score == pytest.approx(result.test, abs=0.05)


def test_given_pairs_are_scored_by_id_and_those_trained_on_are_marked(saved):
    report, run, cx = saved
    split, ids = report.dataset.splits[0], report.dataset.task.examples.ids
    trained, held_out = ids[split.train[0]], ids[split.test[0]]
    pairs = [trained[::-1], held_out, ("n0", "n119"), ("n119", "n0")]
    predictions = run.predict(cx, pairs=pairs, split=0)
    assert predictions.ids == pairs
    assert predictions.held_out.tolist() == [False, True, True, True]
    torch.testing.assert_close(predictions.probabilities[2], predictions.probabilities[3])

    rest = from_edges(np.delete(cx.edges.numpy(), int(split.test[0]), 0), cx.nodes, 1)
    unseen = run.predict(rest, pairs=pairs, split=0)
    assert unseen.probabilities.equal(predictions.probabilities)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("n0", "nobody")], "'nobody', which is no node"),
        ([("n3", "n3")], "'n3' to itself"),
        ([["n0", "n1", "n2"], ["n3", "n4", "n5"]], "Transpose"),
        (("n0", "n1"), "two node ids"),
        ([], "no pairs"),
    ],
)
def test_bad_pairs_are_refused(saved, pairs, message):
    with pytest.raises(ValueError, match=message):
        saved[1].predict(saved[2], pairs=pairs)


def test_all_the_edges_of_a_new_graph_cannot_be_hidden_at_once(saved):
    with pytest.raises(ValueError, match="name the pairs"):
        saved[1].predict(ts.lift(communities(), 1))


def test_other_tasks_are_not_mistaken_for_links():
    with pytest.raises(ValueError, match="predicts no links"):
        ts.training.Run.of(train("karate", splits=1, epochs=1)).predict(pairs=[(0, 1)])
    with pytest.raises(ValueError, match="set of flows"):
        train("trajectories", task="link")
    graph = nx.karate_club_graph()
    edges = dict(zip(("source", "target"), map(list, zip(*graph.edges, strict=True)), strict=True))
    nodes = {"id": list(graph), "label": [club for _, club in graph.nodes(data="club")]}
    with pytest.raises(ValueError, match="would give the held-out ones away"):
        train(read_dataset(Files(edges, nodes)), task="link")
