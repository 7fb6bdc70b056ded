"""``train --task link`` and ``predict --pairs`` as commands."""

import csv
import io
import json

import networkx as nx
import pytest

from topo_sheaf.cli import main

EDGES = [(f"n{u}", f"n{v}") for u, v in nx.planted_partition_graph(6, 12, 0.6, 0.01, seed=0).edges]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(command.split()), *capsys.readouterr())


def write(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_named_data_set_is_reported_with_its_baselines(run, tmp_path):
    status, out, _ = run("train karate --task link --splits 1 --epochs 3 --control --out run")
    assert status == 0
    for text in ("mrr", "(control): test ROC AUC", "test ROC AUC 50.00", "common neighbours: test"):
        assert text in out
    write(tmp_path / "pairs.csv", "source,target", [(33, 0), (4, 5)])
    rows = rows_of(run("predict run --pairs pairs.csv")[1])
    assert [(row["source"], row["target"]) for row in rows] == [("33", "0"), ("4", "5")]
    status, _, err = run("predict run --pairs pairs.csv --out pairs.csv --overwrite")
    assert status and "is an input" in err


@pytest.mark.parametrize("nodes", ["", "--nodes nodes.csv --structure position"])
def test_files_in_and_scores_of_pairs_out(run, tmp_path, nodes):
    write(tmp_path / "edges.csv", "source,target", EDGES)
    write(tmp_path / "nodes.csv", "id,size", [(f"n{k}", k * 7 % 5 / 2) for k in range(72)])
    write(tmp_path / "pairs.csv", "source,target", [("n1", "n0"), ("n0", "n71")])
    command = f"train --edges edges.csv {nodes} --task link --splits 2 --epochs 40 --jobs 1"
    summary = json.loads(run(f"{command} --out run --json")[1])
    assert summary["metric"] == "roc_auc" and summary["test_mean"] > 80

    predict = f"predict run --edges edges.csv {nodes.removesuffix(' --structure position')}"
    assert run(predict)[1] == (tmp_path / "run" / "predictions.csv").read_text()
    within, across = rows_of(run(f"{predict} --pairs pairs.csv")[1])
    assert (within["source"], within["prediction"], across["prediction"]) == (
        "n1",
        "link",
        "no_link",
    )


def test_the_edge_table_may_hold_the_split(run, tmp_path):
    parts = [{0: "val", 1: "test"}.get(row % 8, "train") for row in range(len(EDGES))]
    write(
        tmp_path / "edges.csv",
        "source,target,split",
        [(*e, p) for e, p in zip(EDGES, parts, strict=True)],
    )
    assert run("train --edges edges.csv --task link --epochs 2 --out run")[0] == 0
    rows = rows_of((tmp_path / "run" / "predictions.csv").read_text())
    trained = {frozenset((r["source"], r["target"])) for r in rows if r["held_out"] == "false"}
    assert trained == {
        frozenset(e) for e, part in zip(EDGES, parts, strict=True) if part == "train"
    }
