"""Targets on edges and higher cells, and embeddings."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.cli import main
from topo_sheaf.data import Dataset, Files
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import NSD, CellHead, WithHead
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.training import Run, load_run, train
from topo_sheaf.training.models import task_of


@pytest.fixture
def cx():
    return ts.lift(nx.powerlaw_cluster_graph(120, 4, 0.7, seed=0), 2, x=torch.randn(120, 3))


def test_whether_the_ends_of_an_edge_differ_is_learned_and_written_by_id(cx, tmp_path):
    cx = cx.replace(x_0=cx.x_0.sign())
    u, v = cx.x_0[cx.edges, 0].T
    data = Dataset(cx, rank=1, labels=np.where(u == v, "same", "other"))
    report = train(data, splits=2, epochs=40, control=True, out=tmp_path)
    assert min(report.test_mean, report.control.test_mean) > 95 > 65 > report.baseline
    saved = pd.read_csv(tmp_path / "predictions.csv")
    assert saved[["source", "target"]].to_numpy().tolist() == cx.edges.tolist()
    again = load_run(tmp_path).predict(cx)
    assert (again.classes, again.held_out.tolist()) == (
        list(saved.prediction),
        list(saved.held_out),
    )
    assert (~saved.held_out).sum() == len(np.intersect1d(*(s.train for s in data.splits[:2])))
    for _ in range(2):
        again.save(tmp_path.parent / "edges.tsv")


@pytest.mark.parametrize("model", [name for name in MODELS if task_of(name) == "node"])
def test_every_model_predicts_for_triangles_and_embeds_them(model, cx):
    data = Dataset(cx, rank=2, labels=torch.rand(cx.shape[2], 2))
    report = train(data, model=model, splits=1, epochs=1, hidden_channels=8)
    run, rows = Run.of(report), data.splits[0].test
    predictions = run.predict(cx)
    assert (predictions.values - data.y)[rows].abs().mean().item() == pytest.approx(
        report.test_mean
    )
    assert predictions.to_arrow().column_names[:4] == ["node_1", "node_2", "node_3", "prediction_0"]
    outputs = report.splits[0].model.head.output(run.embed(cx).values)
    torch.testing.assert_close(data.decode(outputs), predictions.values)


def test_an_edges_own_features_reach_its_prediction(cx):
    x_1 = torch.randn(cx.shape[1], 2)
    data = Dataset(cx.replace(x_1=x_1), rank=1, labels=x_1[:, 0] * 3)
    report = train(data, model="nsd", splits=1, epochs=50, dropout=0.0)
    assert report.test_mean < report.baseline / 3
    with pytest.raises(ValueError, match="takes 2 features an edge, but the data has 0"):
        Run.of(report).predict(cx)


@pytest.mark.parametrize("rank", [1, 2])
def test_outputs_do_not_depend_on_how_nodes_are_numbered(cx, rank):
    model, order = WithHead(NSD(3, 8, 1), CellHead(8, 2, rank)).double().eval(), torch.randperm(120)
    other = from_edges(order.argsort()[cx.edges], 120, 2, x=cx.x_0[order])
    row_of = {cell: row for row, cell in enumerate(cx.cells(rank))}
    rows = [row_of[tuple(sorted(order[list(cell)].tolist()))] for cell in other.cells(rank)]
    torch.testing.assert_close(model(other.x_0.double(), other), model(cx.x_0.double(), cx)[rows])


def test_polygons_of_different_sizes_are_listed_by_their_corners():
    graph = nx.disjoint_union_all(nx.cycle_graph(size) for size in (3, 4, 5) * 3)
    cx = ts.lift(graph, max_ring=5, x=torch.randn(36, 2))
    table = (
        Run.of(train(Dataset(cx, rank=2, labels=torch.rand(9)), splits=1, epochs=1))
        .predict(cx)
        .to_arrow()
    )
    assert [column.null_count for column in table.columns[:5]] == [0, 0, 0, 3, 6]


def test_bad_cell_tasks_are_named(cx):
    for options, message in [
        ({"rank": 3, "labels": []}, "no cells of rank 3"),
        ({"rank": 1}, "one for each cell"),
        ({"rank": 1, "labels": torch.rand(120)}, f"each of the {cx.shape[1]} cells"),
    ]:
        with pytest.raises(ValueError, match=message):
            Dataset(cx, **options)
    with pytest.raises(ValueError, match="leave out batch_size"):
        train(Dataset(cx, rank=1, labels=torch.rand(cx.shape[1])), batch_size=9)


def test_embeddings_are_what_the_read_out_sees(tmp_path, capsys):
    report = train("karate", splits=2, epochs=2, out=tmp_path / "run")
    run, cx = load_run(tmp_path / "run"), report.dataset.complex
    nodes = run.embed(split=1)
    logits = report.splits[1].model.readout(nodes.values)
    torch.testing.assert_close(logits.softmax(1), run.predict(split=1).probabilities)
    torch.testing.assert_close(
        run.embed(rank=1, split=1, chunk_size=9).values, nodes.values[cx.edges].mean(1)
    )

    command = [
        "embed",
        str(tmp_path / "run"),
        "--split",
        "1",
        "--out",
        str(out := tmp_path / "e.csv"),
    ]
    assert main([*command, "--rank", "1"]) == main(command) == 0
    saved = pd.read_csv(out, index_col="id")
    assert list(saved.index) == list(nodes.ids)
    np.testing.assert_allclose(saved, nodes.values, rtol=1e-6)
    assert main([*command, "--rank", "2"]) == main(["predict", *command[1:]]) == 1
    errors = capsys.readouterr().err
    assert "no embeddings of rank 2" in errors and "not a file of predictions" in errors


def test_nodes_and_cells_of_a_set_are_embedded_under_their_graph_and_own_id(tmp_path):
    nodes = pd.DataFrame(
        [(f"g{k}", name, k + row) for row, name in enumerate("cab") for k in range(8)],
        columns=["graph", "id", "x"],
    )
    edges = pd.DataFrame(
        [(f"g{k}", *ends) for k in range(8) for ends in ("ab", "bc", "ac")],
        columns=["graph", "source", "target"],
    )
    graphs = pd.DataFrame({"graph": [f"g{k}" for k in range(8)], "label": list("pq") * 4})
    files = Files(edges, nodes, graphs=graphs)
    run = Run.of(train(files, model="mlp", max_ring=3, splits=1, epochs=1))
    table = (
        run.embed(files, rank=0)
        .to_arrow()
        .to_pandas()
        .merge(nodes, on=["graph", "id"], validate="1:1")
    )
    assert len(table) == 24
    assert (table.groupby("x").embedding_0.std().dropna() < 1e-6).all()  # An MLP sees only x.
    for rank, first in [(1, {"source": "c", "target": "a"}), (2, {"node_1": "c", "node_3": "b"})]:
        embeddings = run.embed(files, rank=rank)
        assert embeddings.to_arrow().to_pylist()[0].items() >= {"graph": "g0", **first}.items()
        embeddings.save(tmp_path / "again.csv")

    paths = [ts.lift(nx.path_graph(size), x=torch.ones(size, 1)) for size in (2, 3)]
    assert run.embed(paths, rank=0).ids == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]
    with pytest.raises(ValueError, match=r"not for each graph.*WithHead"):
        ts.fit(NSD(1, 8, 2), files)
