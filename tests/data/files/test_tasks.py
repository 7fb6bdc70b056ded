"""The table that holds the labels decides what is predicted, and their values decide how."""

import numpy as np
import pytest
import torch

from tests.data.files.ring import (
    MASS,
    PAIRS,
    N,
    advice,
    files,
    lines,
    nodes,
    read,
    save,
)
from topo_sheaf.cli import main
from topo_sheaf.data import Files, GraphFiles, read_dataset
from topo_sheaf.training import load_run, train

NAN = float("nan")


def assert_rows(dataset, rows):
    expected = torch.tensor(rows, dtype=dataset.y.dtype)
    torch.testing.assert_close(dataset.y[: len(rows)], expected, equal_nan=True)


def test_fractions_are_amounts(tmp_path):
    dataset = read(tmp_path, nodes=nodes(label=[2.0, 2.5, "", 4.0] * 15))
    assert (dataset.metric, dataset.read.n_labelled) == ("mae", 45)
    assert_rows(dataset, [[2], [2.5], [NAN], [4]])
    assert all(2 not in split.rows for split in dataset.splits)


def test_whole_numbers_are_amounts_if_said_so(tmp_path):
    table = nodes(label=[-999, *(18 + v % 25 for v in range(1, N))])
    (task,) = advice("task", "may hold amounts", tmp_path, nodes=table)
    dataset = read(tmp_path, nodes=table, task=task.rstrip(","), unlabelled=[-999])
    assert_rows(dataset, [[NAN], [19], [20]])


def test_several_columns_are_amounts_or_labels(tmp_path):
    table = nodes(a=[1, 0, ""] * 20, b=[0, 1, 1, 0] * 15, c=[3, 7] * 30)
    dataset = read(tmp_path, nodes=table, label=["a", "b"], ignore="label")
    assert (dataset.read.task, dataset.read.label) == ("multilabel", ["a", "b"])
    assert_rows(dataset, [[1, 0], [0, 1], [NAN, 1]])
    assert read(tmp_path, nodes=table, label=["a", "c"]).read.task == "regress"
    with pytest.raises(ValueError, match="row 2, column 'c': a label must be 0, 1 or empty"):
        read(tmp_path, nodes=table, label=["a", "c"], task="multilabel")
    with pytest.raises(ValueError, match="classes come from one column"):
        read(tmp_path, nodes=table, label=["a", "b"], task="classify")


@pytest.mark.parametrize(
    "cells",
    [
        ["a|b", "b|c", "", "a"],
        ["\"['a', 'b']\"", "\"['b', 'c']\"", "", "['a']"],
        ["[1 1 0]", "[0 1 1]", "NA", "[1 0 0]"],
        ["1;1;0", "0;1;1", "", "1;0;0"],
    ],
)
def test_a_cell_may_list_several_labels(cells, tmp_path):
    dataset = read(tmp_path, nodes=nodes(label=cells * 15), task="multilabel")
    assert_rows(dataset, [[1, 1, 0], [0, 1, 1], [NAN] * 3, [1, 0, 0]])


def test_an_amount_on_another_scale_is_no_feature(tmp_path):
    price = 1.5 + np.arange(N) * 7 % N
    dataset = read(tmp_path, nodes=nodes(label=price, log_price=np.log(price), near=price + MASS))
    assert dataset.read.features == ["mass", "near"]


BONDS = [[u, v, ["single", "double"][u % 2], 0.5 + v % 3] for u, v in PAIRS]


def edge_table(rows=BONDS, header=("bond", "length")):
    return lines([["u", "v", *header], *rows])


def test_labels_in_the_edge_table_follow_their_edges(tmp_path):
    rows = [[v, u, *rest] for u, v, *rest in BONDS[::-1]] + [BONDS[0], [3, 3, "single", 1]]
    dataset = read(tmp_path, edge_table(rows), label="bond", edge_features="length")
    assert (dataset.read.examples, dataset.read.n_labelled) == ("edges", len(PAIRS))
    assert dataset.y.tolist() == [1 - u % 2 for u, _ in PAIRS]
    amounts = read(tmp_path, edge_table(rows), label="length", edge_features="bond")
    assert_rows(amounts, [[length] for *_, length in BONDS])
    with pytest.raises(ValueError, match=r"rows 2, 122 list one edge.*different labels"):
        read(
            tmp_path,
            edge_table([*BONDS, [1, 0, "double", 1]]),
            label="bond",
            edge_features="length",
        )
    with pytest.raises(ValueError, match="cannot also be"):
        read(tmp_path, edge_table(), label="bond", edge_features=["bond", "length"])


def test_edge_features_are_encoded_as_in_training(tmp_path):
    dataset = read(tmp_path, edge_table(BONDS[::-1]), edge_features=["bond", "length"])
    assert dataset.complex.x_1[:, :2].tolist() == [[u % 2, 1 - u % 2] for u, _ in PAIRS]
    assert dataset.read.unused_edge_columns == []
    new = GraphFiles(save(tmp_path, "new.csv", edge_table(BONDS[:2])), tmp_path / "n.txt")
    assert torch.equal(dataset.schema.read(new, 1).x_1, dataset.complex.x_1[:2])
    with pytest.raises(ValueError, match=r"lacks columns .*'bond', 'length'"):
        dataset.schema.read(files(tmp_path), 1)


def test_links_follow_the_split_of_the_edge_table_and_pairs_are_scored(tmp_path, capsys):
    parts = [[*pair, ["train", "train", "val", "test"][k % 4]] for k, pair in enumerate(PAIRS)]
    edges = save(tmp_path, "e.csv", lines([["source", "target", "split"], *parts]))
    report = train(Files(edges, task="link"), epochs=2, out=tmp_path / "run")
    cells, (split,) = report.dataset.complex.cells(1), report.dataset.splits
    held_out = [sorted(map(int, cells[row])) for row in split.test if row < len(cells)]
    assert sorted(held_out) == PAIRS[3::4]
    assert report.dataset.complex.x_0 is None

    command = ["predict", str(tmp_path / "run"), "--edges", str(edges), "--pairs"]
    assert main([*command, str(save(tmp_path, "p.txt", "0 30\n5 6\n"))]) == 0
    assert [line[:8] for line in capsys.readouterr().out.splitlines()[1:]] == [
        '"0","30"',
        '"5","6",',
    ]
    assert main([*command, str(save(tmp_path, "p.txt", "0 30\n5 600\n"))]) == 1
    assert "row 2, column 2: the node '600' is not in the graph" in capsys.readouterr().err


def graph_set(count=24):
    """Cycles and paths of several lengths, each of which numbers its own nodes from 0."""
    sizes = [4 + g % 5 for g in range(count)]
    edges = [[f"g{g}", v, (v + 1) % n] for g, n in enumerate(sizes) for v in range(n - g % 2)]
    atoms = [[f"g{g}", v, "CN"[v % 2]] for g, n in enumerate(sizes) for v in range(n)]
    graphs = [[f"g{g}", ["cycle", "path"][g % 2], n + 0.5] for g, n in enumerate(sizes)]
    return {
        "edges": lines([["graph", "source", "target"], *edges]),
        "nodes": lines([["graph", "id", "atom"], *sorted(atoms, key=lambda row: row[1])]),
        "graphs": lines([["graph", "shape", "size"], *graphs]),
    }


def set_files(folder, kind=Files, tables=None, **options):
    saved = {k: save(folder, f"{k}.csv", text) for k, text in (tables or graph_set()).items()}
    return kind(**saved, **options)


def test_a_set_of_graphs_is_trained_on_and_predicted_by_id(tmp_path):
    given = set_files(tmp_path, label="size")
    report = train(given, epochs=40, splits=1, out=tmp_path / "run")
    summary = report.dataset.read
    assert (summary.n_graphs, summary.n_nodes, summary.examples) == (24, 142, "graphs")
    assert any("'shape'" in note and "not used" in note for note in summary.notes)
    assert_rows(report.dataset, [[4.5], [5.5]])

    run = load_run(tmp_path / "run")
    whole = run.predict(GraphFiles(given.edges, given.nodes, graphs=given.graphs))
    fewer = graph_set(3)
    del fewer["graphs"]
    part = run.predict(set_files(tmp_path, GraphFiles, fewer))
    assert (list(whole.ids), list(part.ids)) == ([f"g{g}" for g in range(24)], ["g0", "g1", "g2"])
    torch.testing.assert_close(part.values, whole.values[:3])


def test_a_set_needs_no_node_table_and_its_label_is_no_feature_of_the_nodes(tmp_path):
    tables = graph_set()
    tables["nodes"] = "".join(
        f"{line},{'kind' if 'atom' in line else int(line.split(',')[0][1:]) % 2}\n"
        for line in tables["nodes"].splitlines()
    )
    assert read_dataset(set_files(tmp_path, tables=tables, label="shape")).read.features == ["atom"]
    del tables["nodes"]
    dataset = read_dataset(set_files(tmp_path, tables=tables, label="shape"))
    assert (dataset.read.features, dataset.y.tolist()) == ([], [0, 1] * 12)


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("edges", "graph,", "molecule,", "has no column 'graph'"),
        ("edges", "g3,0,1", "g3,0,9", "the node 'g3: 9' is not in"),
        ("graphs", "g3,", "G3,", "The graph 'g3' has nodes, but no row"),
        ("graphs", "g3,", "g2,", "row 5, column 'graph': the graph 'g2' repeats"),
        ("graphs", "g3,", "g99,path,1\ng3,", "the graph 'g99' has no nodes"),
    ],
)
def test_faults_in_a_set_are_named(table, old, new, message, tmp_path):
    tables = graph_set()
    tables[table] = tables[table].replace(old, new)
    with pytest.raises(ValueError, match=message):
        read_dataset(set_files(tmp_path, tables=tables, label="shape"))
