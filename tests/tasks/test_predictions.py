"""Held-out predictions, and which files they may replace."""

import errno
import os

import numpy as np
import pandas as pd
import pytest
import torch

from topo_sheaf._files import write_atomically
from topo_sheaf.cli import main
from topo_sheaf.data import Dataset
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import Predictions, Run, load_run, predict_logits, train, tune

SOME = Predictions(["a", "é"], ["x", "y"], torch.eye(2))


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    """Random labels, and features from which a model learns its training nodes by heart."""
    rng, out = np.random.default_rng(0), tmp_path_factory.mktemp("run")
    edges, x = rng.integers(200, size=(200, 2)), rng.normal(size=(200, 300))
    y = np.where(np.arange(200) < 190, rng.integers(2, size=200), -1)
    data = Dataset(from_edges(edges, 200, x=x, y=y))
    return train(data, model="mlp", splits=4, epochs=15, input_dropout=0.0, out=out), out


def test_written_predictions_agree_with_random_labels_only_by_chance(memorised):
    report, out = memorised
    y, saved = report.dataset.y.numpy(), pd.read_csv(out / "predictions.csv")
    everything = load_run(out).predict(report.dataset, all_splits=True)
    assert (np.array(everything.classes) == y)[:190].mean() > 0.75
    assert (saved.prediction == y)[:190][saved.held_out[:190]].mean() < 0.62
    assert everything.held_out[190:].all() and everything.held_out[:190].float().mean() < 0.1


def test_a_node_gets_the_mean_of_the_splits_that_did_not_train_on_it(memorised):
    report, out = memorised
    cx, saved = report.dataset.complex, pd.read_csv(out / "predictions.csv")
    each = torch.stack([predict_logits(r.model, cx).softmax(1) for r in report.splits])
    unseen = [[i for i in range(4) if n not in report.dataset.splits[i].train] for n in range(200)]
    expected = torch.stack([each[s or [0, 1, 2, 3], n].mean(0) for n, s in enumerate(unseen)])
    assert saved.held_out.tolist() == list(map(bool, unseen))
    assert not saved.held_out.all()
    torch.testing.assert_close(torch.tensor(saved.p_1).float(), expected[:, 1])
    for run in (load_run(out), Run.of(report)):
        torch.testing.assert_close(run.predict(cx.replace(y=None)).probabilities, expected)
        torch.testing.assert_close(run.predict(cx, all_splits=True).probabilities, each.mean(0))
        alone = run.predict(cx, split=2)
        assert torch.equal(alone.probabilities, each[2])
        assert alone.held_out.tolist() == [2 in splits for splits in unseen]


def test_trained_nodes_are_known_by_id_with_the_same_features_or_nearly_the_same_graph(memorised):
    report, out = memorised
    run, cx = load_run(out), report.dataset.complex
    held_out = run.predict(cx).held_out
    assert torch.equal(run.predict(cx.subcomplex(range(50, 200))).held_out, held_out[50:])
    assert torch.equal(run.predict(cx.replace(x_0=cx.x_0.to_sparse())).held_out, held_out)
    changed = from_edges(cx.edges[5:], 200, x=cx.x_0.round(decimals=1))
    assert torch.equal(run.predict(changed).held_out, held_out)
    assert run.predict(from_edges((cx.edges + 1) % 200, 200, x=changed.x_0)).held_out is None


@pytest.mark.parametrize("name", ["p.csv.zip", "p.csv.bz2", "p.feather", "p.xlsx"])
def test_a_format_that_is_not_written_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=r"\.csv, \.tsv or \.parquet"):
        SOME.save(tmp_path / name)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.parquet"])
def test_only_earlier_predictions_are_replaced_unasked(name, tmp_path):
    path = tmp_path / name
    path.touch()
    wide = Predictions(["a"], range(101), torch.eye(101)[:1], held_out=torch.tensor([True]))
    for predictions in (SOME, wide, SOME):
        predictions.save(path)
    annotated = SOME.to_arrow().to_pandas().assign(note="checked")
    for content in (annotated.to_csv(index=False).encode(), annotated.to_parquet(), b"id,label"):
        path.write_bytes(content)
        with pytest.raises(FileExistsError, match="not a file of predictions"):
            SOME.save(path)
        assert path.read_bytes() == content
    SOME.save(path, overwrite=True)
    assert path.read_bytes() == SOME.content_for(path)


def test_the_files_of_any_run_are_never_replaced(memorised, tmp_path, capsys):
    out = memorised[1]
    SOME.save(out / "more/mine.csv")
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    with pytest.raises(FileExistsError, match="inside the run"):
        SOME.save(out / "more/mine.csv")
    train("karate", splits=1, epochs=1, out=tmp_path)
    for name in ("predictions.csv", "curves.png", "split-9.safetensors"):
        assert main(["predict", str(tmp_path), "--out", str(out / name), "--overwrite"]) == 1
        assert "belongs to the run" in capsys.readouterr().err
    (tmp_path / "metrics.json").unlink()
    with pytest.raises(FileExistsError, match="belongs to the run"):
        tune("karate", out=tmp_path / "metrics.json")
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_a_replaced_file_keeps_its_mode(tmp_path):
    SOME.save(path := tmp_path / "p.csv")
    path.chmod(0o600)
    SOME.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(path := tmp_path / "kept.txt", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"write .*kept\.txt: No space left.*Free some") as caught:
        write_atomically(path, b"new")
    assert caught.value.errno == errno.ENOSPC
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_text_lists_the_five_likeliest_of_many_classes_and_parquet_all(tmp_path):
    names, probabilities = [f"={k}a" for k in range(4000)], torch.randn(20, 4000).softmax(1)
    predictions = Predictions(range(20), names, probabilities)
    predictions.save(tmp_path / "p.csv")
    predictions.save(tmp_path / "p.parquet")
    table, (values, numbers) = pd.read_csv(tmp_path / "p.csv"), probabilities.topk(5)
    assert table.shape == (20, 11)
    np.testing.assert_allclose(table.filter(like="probability"), values, rtol=1e-6)
    expected = [[f"'{names[k]}" for k in row] for row in numbers]
    assert table.filter(like="prediction").to_numpy().tolist() == expected
    assert pd.read_parquet(tmp_path / "p.parquet").shape == (20, 4002)
