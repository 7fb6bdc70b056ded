"""Features, classes and splits from a node table."""

import json
import math

import networkx as nx
import numpy as np
import pytest
import torch

from tests.data.pets import EDGES, IDS, NODES, changed, read, with_column, write
from topo_sheaf.data import Files, GraphFiles, read_dataset
from topo_sheaf.data.files.features.encoding import MAX_CATEGORIES, Category, Number
from topo_sheaf.data.files.features.schema import Schema
from topo_sheaf.training import train

PARTS = ["train", "Training", "train", "train", "valid", "val", "test", "TEST"] * 3


def with_labels(labels):
    return with_column("pet", labels, [cells[:-1] for cells in NODES])


def test_features_follow_the_equation(tmp_path):
    rows = with_column("size", [1, 2, 3, 4, 5, ""] * 4, [[cells[0], cells[-1]] for cells in NODES])
    rows = with_column("coat", ["Red", "red", "grey", ""] * 6, rows)
    rows = with_column("born", ["1970-01-03", "1970-01-01", "1970-01-01"] * 8, rows)
    dataset = read(tmp_path, nodes=rows)
    assert dataset.schema.columns == [
        Number("born", 0, 2),
        Category("coat", ["grey", "red"]),
        Number("size", 3, 2 / 1.349, gaps=True),
    ]
    expected = [[3 * math.asinh(1 / 3), 0, 1, -3 * math.asinh(1.349 / 3), 0], [0, 0, 1, 0, 1]]
    torch.testing.assert_close(dataset.x_0[[0, 5]], torch.tensor(expected))


def test_features_depend_on_neither_labels_nor_ids_nor_splits(tmp_path):
    clean = read(tmp_path)
    rows = with_labels(sorted("xyz" * 8))
    for name, values in {
        "fold": PARTS,
        "train_mask": [1, 0, 0] * 8,
        "val_mask": [0, 1, 0] * 8,
        "test_mask": [0, 0, 1] * 8,
        "name": IDS,
        "row": range(24),
        "Unnamed: 0": [5, 3, 1] * 8,
    }.items():
        rows = with_column(name, values, rows)
    other = read(tmp_path, nodes=rows)
    assert other.schema == clean.schema
    assert torch.equal(other.x_0, clean.x_0)


def test_numbers_are_codes_if_said_so_or_padded_with_zeros(tmp_path):
    rows = with_column("zip", ["01", "12"] * 12, with_column("ward", [3, 5.0, 5] * 8))
    columns = read(tmp_path, nodes=rows, categorical=["ward"]).schema.columns
    assert columns[-2:] == [Category("ward", ["3", "5"]), Category("zip", ["01", "12"])]


def test_text_with_many_values_stays_sparse_and_bounded():
    rows = np.arange(6000)
    nodes = {"id": rows, "label": rows % 2, "name": [f"n{row}" for row in rows]}
    nodes["street"] = [f"s{row // 3}" for row in rows]
    x = read_dataset(Files({"u": rows[1:], "v": rows[:-1]}, nodes)).x_0
    assert (x.is_sparse, x.shape[1], len(x.values())) == (True, MAX_CATEGORIES, 3 * MAX_CATEGORIES)


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["cat", "dog", "NA", "n/a"], {}, ["cat", "dog", None, None]),
        (["EU", "AS", "NA"], {}, ["EU", "AS", "NA"]),
        (["cat", "NA", ""], {}, ["cat", "NA", None]),
        (["10", "9", "9.0", "NaN"], {}, ["10", "9", "9", None]),
        (["-1", "1"], {}, ["-1", "1"]),
        (["0", "1", "2", "-1"], {}, ["0", "1", "2", None]),
        (["0", "1", "-1"], {"unlabelled": ()}, ["0", "1", "-1"]),
        (["C", "c", "C++", "todo"], {"unlabelled": "todo"}, ["C", "c", "C++", None]),
    ],
)
def test_which_labels_are_classes(labels, options, classes, tmp_path):
    dataset = read(tmp_path, nodes=with_labels((labels * 12)[:24]), **options)
    names = [*dataset.complex.class_names, None]
    assert [names[number] for number in dataset.y[: len(labels)]] == classes
    assert all(len(split.rows) == (dataset.y >= 0).sum() for split in dataset.splits)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["cat"] * 24, "only the class 'cat'"),
        ([""] * 24, "no labels"),
        (np.arange(24) * 7, "amounts or ids"),
        (["0", "1", "-1"] * 8, "-1 may be a class"),
        (["cat", "dog"] + [""] * 22, "three labelled nodes"),
    ],
)
def test_labels_that_make_no_task(labels, message, tmp_path):
    with pytest.raises(ValueError, match=f"nodes.csv, column 'pet'.*{message}"):
        read(tmp_path, nodes=with_labels(labels))


def test_a_class_of_one_node_is_trained_on_and_named(tmp_path, caplog):
    dataset = read(tmp_path, nodes=changed(NODES, 2, "pet", "emu"))
    assert all(0 in split.train for split in dataset.splits)
    assert "'emu'" in caplog.text


def test_a_split_column_is_followed_and_a_missing_part_comes_from_training(tmp_path):
    (split,) = read(tmp_path, nodes=with_column("Split", PARTS)).splits
    assert (split.val.tolist(), split.test.tolist()) == ([4, 5, 12, 13, 20, 21], [6, 7, 14, 15])
    (split,) = read(tmp_path, nodes=with_column("set", ["train"] * 20 + ["test"] * 4)).splits
    assert (len(split.train), len(split.val), split.test.tolist()) == (16, 4, [20, 21])
    with pytest.raises(ValueError, match="row 3, column 'split': 'trian' is no part"):
        read(tmp_path, nodes=changed(with_column("split", PARTS), 3, "split", "trian"))


def test_a_schema_encodes_other_files_by_column_name_with_its_own_statistics(tmp_path):
    dataset = read(tmp_path)
    schema = Schema.from_dict(json.loads(json.dumps(dataset.schema.to_dict())))
    header = ["TAME", "Town", "Mass", "ID", "other"]
    rows = [header, *([*cells[3::-1], "x"] for cells in (NODES[3], NODES[1]))]
    cx = schema.read(write(tmp_path, EDGES[:2], rows), 1)
    assert cx.nodes == ["NA", "007"]
    assert torch.equal(cx.x_0, dataset.x_0[[2, 0]])
    cx = schema.read(write(tmp_path, EDGES[:2], changed(rows, 2, "Town", "new")), 1)
    assert cx.x_0[0, 2:].tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match=r"lacks columns .*'tame'"):
        schema.read(write(tmp_path, EDGES[:2], [cells[1:] for cells in rows]), 1)


def test_a_schema_remembers_which_columns_are_the_ends(tmp_path):
    edges = [["via", "a", "b"], *(["7", *cells] for cells in EDGES[1:])]
    dataset = read(tmp_path, edges, source="a", target="b")
    assert torch.equal(dataset.schema.read(write(tmp_path, edges), 1).edges, dataset.complex.edges)


def ends(graph):
    return dict(zip(("source", "target"), zip(*graph.edges, strict=True), strict=True))


def communities(seed):
    return nx.planted_partition_graph(3, 40, 0.3, 0.02, seed=seed)


def test_without_features_communities_are_learned_and_only_a_like_graph_is_accepted():
    graph = communities(0)
    files = Files(ends(graph), {"id": range(120), "label": np.arange(120) // 40})
    report = train(files, splits=1, epochs=15)
    assert report.val_mean > 90

    schema, trained = report.dataset.schema, report.dataset.complex
    again = schema.read(GraphFiles(ends(graph), {"id": range(119, -1, -1)}), 1)
    torch.testing.assert_close(again.x_0.flip(0), trained.x_0, atol=1e-4, rtol=0)
    graph.add_edges_from(("new", str(node)) for node in range(8))
    grown = schema.read(GraphFiles(ends(nx.relabel_nodes(graph, str))), 1)
    assert (trained.x_0 @ grown.x_0[grown.nodes.index("new")]).argmax() < 40
    with pytest.raises(ValueError, match="--structure degree"):
        schema.read(GraphFiles(ends(communities(1))), 1)


def test_degrees_mean_the_same_on_any_graph():
    nodes = {"id": range(7), "label": [0, 1, 1, 1, 1, 0, 0]}
    dataset = read_dataset(Files(ends(nx.star_graph(4)), nodes, structure="degree"))
    other = nx.relabel_nodes(nx.disjoint_union(nx.star_graph(4), nx.path_graph(9)), "n{}".format)
    cx = dataset.schema.read(GraphFiles(ends(other)), 1)
    assert torch.equal(cx.x_0[[cx.nodes.index("n0"), cx.nodes.index("n1")]], dataset.x_0[:2])
    assert len(dataset.x_0.unique(dim=0)) == 3


def test_the_warning_of_gaps_names_their_columns_and_the_first_row(tmp_path, caplog):
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("id,age,mass,label\na,1,5,x\nb,2,,x\nc,,7,x\nd,4,9,y\ne,8,3,y\n")
    read_dataset(Files({"source": ["a"], "target": ["b"]}, nodes))
    assert "typical ones in 'age', 'mass'. The first is in row 3." in caplog.text
