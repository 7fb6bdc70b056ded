"""Predictions for whole graphs, from every kind of set."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader

import topo_sheaf as ts
from topo_sheaf.core.domains.parts import Parts
from topo_sheaf.core.state import to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.data import Files, GraphSet, kfold_splits
from topo_sheaf.interop import Lift, MixedNetwork
from topo_sheaf.lifting import from_edges, sets
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.tasks.examples import graphs as graph_task
from topo_sheaf.training import Run, load_run, preset, train, tune
from topo_sheaf.training.models import task_of

QUICK = {"splits": 1, "epochs": 2, "hidden_channels": 8}
SHAPES = [kind(n) for n in range(3, 13) for kind in (nx.cycle_graph, nx.path_graph)]
LABELS = [0, 1] * 10


def pyg_graphs(labels=LABELS):
    result = []
    for graph, label in zip(SHAPES, labels, strict=True):
        edges = torch.tensor(list(graph.edges)).T
        x, bonds = torch.arange(len(graph))[:, None] % 2.0, edges.sum(0)[:, None].float()
        result.append(Data(x, edges, bonds, torch.tensor([label])))
    return result


def in_memory(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


@pytest.mark.parametrize("how", [{"max_rank": 1}, {"max_rank": 3}, {"max_ring": 5}])
def test_taking_parts_equals_their_union(how):
    shapes = [nx.wheel_graph(6), nx.empty_graph(0), nx.complete_graph(5), nx.empty_graph(2)]
    parts = []
    for graph in [*shapes, nx.petersen_graph()]:
        rows = torch.rand(graph.number_of_edges())
        parts.append(ts.lift(graph, x=torch.rand(len(graph)), edge_x=rows, weight=rows, **how))
    union = Parts(disjoint_union(parts))
    for numbers in ([4, 0, 2], [2, 2, 3, 1, 4]):
        got, expected = union.take(np.array(numbers)), disjoint_union([parts[k] for k in numbers])
        assert_close(to_tensors(got), to_tensors(expected))
        assert got.part_sizes == expected.part_sizes


@pytest.mark.parametrize("how", [{"max_rank": 2}, {"max_ring": 4}])
def test_interleaved_graphs_are_sorted_into_parts(how):
    edges, x = [(0, 2), (2, 4), (0, 4), (1, 3), (3, 5), (1, 5), (5, 6)], np.arange(7)
    cx = ts.lift(from_edges(edges, 7, x=x, edge_x=list(map(sum, edges))), **how)
    union = sets.with_parts(cx, [2, 0, 2, 0, 2, 0, 0], ["a", "empty", "b"])
    assert (union.part_sizes, union.x_0[:, 0].tolist()) == ((4, 0, 3), [1, 3, 5, 6, 0, 2, 4])
    assert union.cells(2) == [(0, 1, 2), (4, 5, 6)]
    assert_close(union.x_1, union.x_0[union.edges].sum(1))
    with pytest.raises(ValueError, match="joins node 5 of graph 'a' to node 6 of graph 'b'"):
        sets.with_parts(cx, [1, 0, 1, 0, 1, 0, 1], "ab")


@pytest.mark.parametrize(
    "pack",
    [
        list,
        in_memory,
        Batch.from_data_list,
        lambda graphs: DataLoader(in_memory(graphs), 7, shuffle=True),
        lambda graphs: [Lift(1)(graph) for graph in graphs],
    ],
    ids=["list", "data set", "batch", "loader", "lifted"],
)
def test_every_kind_of_set_gives_the_same_run(pack, monkeypatch):
    complexes = [ts.lift(graph, 1) for graph in pyg_graphs()]
    expected = Run.of(train(GraphSet.of(complexes, LABELS), **QUICK)).predict(complexes)
    monkeypatch.setattr(sets, "_BLOCK", 6)
    got = Run.of(train(pack(pyg_graphs()), **QUICK)).predict(pack(pyg_graphs()))
    assert_close(got.probabilities, expected.probabilities)


def test_three_loaders_are_one_split():
    graphs = pyg_graphs()
    loaders = tuple(DataLoader(graphs[a:b], 4) for a, b in ((0, 12), (12, 16), (16, 20)))
    (split,) = GraphSet.of(loaders).splits
    assert (split.val.tolist(), split.test.tolist()) == ([12, 13, 14, 15], [16, 17, 18, 19])


@pytest.mark.parametrize("model", [name for name in MODELS if task_of(name) == "node"])
def test_every_model_predicts_for_a_graph_as_if_it_were_alone(model, monkeypatch):
    dataset = GraphSet.of(SHAPES, LABELS)
    run = Run.of(train(dataset, model=model, max_ring=6, **QUICK | {"epochs": 1}))
    together = run.predict(SHAPES).probabilities
    monkeypatch.setattr(graph_task, "CELLS_AT_ONCE", 1)
    assert_close(run.predict(SHAPES[::-1]).probabilities, together.flip(0), atol=1e-4, rtol=0)


def test_rings_count_even_for_a_model_that_ignores_edges():
    shapes = [nx.cycle_graph(12), nx.disjoint_union_all([nx.cycle_graph(6)] * 2)] * 15
    dataset = GraphSet.of(shapes, [0, 1] * 15)
    settings = {"model": "mlp", "splits": 1, "epochs": 30, "batch_size": 6}
    assert train(dataset, max_ring=6, **settings).test_mean == 100
    assert train(dataset, **settings).test_mean == 50


@pytest.mark.parametrize(
    ("labels", "metric"),
    [
        ([len(graph) + 0.5 for graph in SHAPES], "mae"),
        ([[k % 2, k % 3 == 0] for k in range(20)], "roc_auc"),
    ],
)
def test_amounts_and_several_labels(labels, metric):
    report = train(pyg_graphs(labels), **QUICK)
    assert report.dataset.metric == metric
    assert Run.of(report).predict(pyg_graphs()[:3]).ids == [0, 1, 2]


def test_a_saved_run_predicts_by_id_and_aligns_categories(tmp_path):
    graphs = [graph.copy() for graph in SHAPES]
    for k, graph in enumerate(graphs):
        nx.set_edge_attributes(graph, "ab"[k % 2], "bond")
    ids = [f"m{k}" for k in range(20)]
    dataset = GraphSet.of(graphs, LABELS, ids=ids, edge_x="bond", max_ring=6)
    report = train(dataset, out=tmp_path, control=True, **QUICK)
    assert report.control is not None
    assert (tmp_path / "predictions.csv").read_text().startswith('"graph",')
    run = load_run(tmp_path)
    predictions = run.predict(dataset)
    assert predictions.ids == ids
    assert predictions.held_out.logical_not().nonzero()[:, 0].equal(dataset.splits[0].train)
    alone = run.predict(ts.lift(graphs[1], edge_x="bond"))
    assert_close(alone.probabilities, predictions.probabilities[1:2])
    nx.set_edge_attributes(graphs[1], "c", "bond")
    with pytest.raises(ValueError, match="bond=c"):
        run.predict(ts.lift(graphs[1], edge_x="bond"))


def test_fit_takes_a_pooled_network_and_shuffled_batches():
    model, sizes = MixedNetwork(3, 8, 2, "sheaf", pool="sum"), []
    model.register_forward_pre_hook(lambda m, args: sizes.append(m.training and args[1].part_sizes))
    dataset = GraphSet.of(SHAPES, LABELS)
    history = ts.fit(model, dataset, epochs=2, batch_size=6, subgraphs=1)
    batches = [batch for batch in sizes if batch]
    assert list(map(len, batches)) == [6] * 4 and batches[:2] != batches[2:]
    assert sorted(batches[0] + batches[1]) == sorted(batches[2] + batches[3])
    assert ts.evaluate(model, dataset, part="val") == history.best.val_score


def test_folds_test_each_graph_once_and_validate_on_others():
    y = torch.tensor([0] * 31 + [1] * 10 + [-1] * 3)
    folds = kfold_splits(y, 5)
    for part in ("val", "test"):
        assert torch.cat([getattr(s, part) for s in folds]).sort()[0].tolist() == list(range(41))
    assert all(y[s.test].sum() == y[s.val].sum() == 2 and len(s.rows) == 41 for s in folds)
    report = train(pyg_graphs(), folds=4, epochs=1, hidden_channels=8)
    assert [len(split.test) for split in report.dataset.splits] == [5] * 4
    assert Run.of(report).predict(pyg_graphs()).held_out.all()


def test_tuning_a_set():
    result = tune(pyg_graphs(), trials=2, **QUICK)
    assert len(result.trials) == 2


def test_bad_sets_are_named():
    by_node = [Data(graph.x, graph.edge_index, y=graph.x[:, 0].long()) for graph in pyg_graphs()]
    part = DataLoader(pyg_graphs(), sampler=[0, 1])
    for call, message in [
        (lambda: train([]), "no graphs"),
        (lambda: train(SHAPES), r"GraphSet.of\(graphs, labels\)"),
        (lambda: train(by_node), "a label for each node"),
        (lambda: train(part), "only some"),
        (lambda: GraphSet.of(SHAPES, [0, 1]), "each of the 20 graphs"),
        (lambda: GraphSet.of(SHAPES, LABELS, ids="ab" * 10), "distinct ids"),
        (lambda: train("karate", pool="sum"), "leave out pool"),
        (lambda: train(pyg_graphs(), folds=2), "at least 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_folds_and_rings_on_a_set_in_files(tmp_path):
    def write(name, header, rows):
        (tmp_path / name).write_text("\n".join([header, *(",".join(map(str, r)) for r in rows)]))
        return tmp_path / name

    listed = list(enumerate(SHAPES))
    edges = write("e.csv", "graph,source,target", [(k, *e) for k, g in listed for e in g.edges])
    table = write("g.csv", "graph,label", [(k, "ab"[k % 2]) for k, _ in listed])
    files, settings = Files(edges, graphs=table), {"epochs": 1, "hidden_channels": 8}
    report = train(files, folds=4, max_ring=6, out=tmp_path / "run", **settings)
    assert [split["test"] for split in report.dataset.read.to_dict()["splits"]] == [5] * 4
    assert report.dataset.read.n_higher_cells == [4]
    assert load_run(tmp_path / "run").predict(files).held_out.all()
    parts = ["train", "train", "val", "val", "test"] * 4
    write("g.csv", "graph,label,split", [(k, "ab"[k % 2], parts[k]) for k, _ in listed])
    with pytest.raises(ValueError, match="their own splits"):
        train(files, folds=4, **settings)


def test_graphs_without_a_label_or_without_edges_are_predicted():
    graphs = pyg_graphs()
    run = Run.of(train(graphs, **QUICK))
    bare = Data(graphs[1].x, graphs[1].edge_index, graphs[1].edge_attr)
    atoms = [Data(torch.ones(1, 1), torch.zeros(2, 0).long(), b) for b in (torch.ones(0, 1), None)]
    together = run.predict([graphs[1], bare, *atoms], all_splits=True).probabilities
    assert_close(together[0], together[1])
    for atom in atoms:
        assert_close(run.predict([atom]).probabilities[0], together[2])


def test_edge_types_are_features():
    graphs = pyg_graphs()
    for k, graph in enumerate(graphs):
        graph.edge_type = torch.full((graph.num_edges,), 7 * (k % 2))
    cx = GraphSet.of(graphs).complex
    assert cx.x_1_names == ["edge_attr[0]", "edge_type=0", "edge_type=7"]
    assert_close(cx.x_1[:, 2], cx.batch(1) % 2.0)
    run = Run.of(train(graphs, **QUICK))
    assert_close(run.predict(graphs[1]).probabilities, run.predict(graphs).probabilities[1:2])


def test_batches_are_smaller_in_a_small_set():
    sizes = [preset(GraphSet.of(SHAPES * k, LABELS * k)).batch_size for k in (1, 12, 40)]
    assert (sizes, preset("nci1").batch_size, preset("nci1").model) == ([8, 20, 64], 64, "residual")
