"""Saving, resuming and applying runs."""

import csv
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.data.pets import EDGES, IDS, NODES, changed, write
from topo_sheaf.data import Dataset, GraphFiles, load_dataset, read_dataset
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.training import (
    Predictions,
    Run,
    load_run,
    predict_logits,
    train,
)
from topo_sheaf.training.runs import folder as run_folder
from topo_sheaf.training.runs.manifest import Manifest

FIXTURES = Path(__file__).parent / "fixtures"
QUICK = {"splits": 2, "epochs": 3, "hidden_channels": 8}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(run_folder, "curves_png", lambda report: b"")


@pytest.fixture
def files(tmp_path):
    return write(tmp_path)


@pytest.fixture
def out(tmp_path, files):
    train(files, out=tmp_path / "run", **QUICK)
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def outcome(report):
    results = (*report.splits, *(report.control.splits if report.control else ()))
    weights = [[w.tolist() for w in result.model.state_dict().values()] for result in results]
    return [(result.split, result.test, result.history) for result in results], weights


@pytest.mark.parametrize("model", MODELS)
def test_every_model_predicts_from_its_folder_what_it_did_in_memory(model, files, tmp_path):
    data = "trajectories" if model == "flow" else files
    report = train(data, out=tmp_path / "run", model=model, splits=1, epochs=1)
    state = torch.get_rng_state()
    loaded = load_run(tmp_path / "run").predict(data)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(loaded.probabilities, Run.of(report).predict(report.dataset).probabilities)
    rows, y = report.dataset.splits[0].test, report.dataset.y
    score = 100 * (loaded.probabilities.argmax(1) == y)[rows].double().mean().item()
    assert score == pytest.approx(report.test_mean)


@pytest.mark.parametrize(("norm", "p"), [({"feature_norm": "l1"}, 1), ({"feature_norm": "l2"}, 2)])
def test_probabilities_are_the_mean_over_splits_on_normalised_features(files, tmp_path, norm, p):
    report = train(files, out=tmp_path / "run", **norm, **QUICK)
    assert report.dataset.x_0.to_dense().norm(p, dim=1).max() == pytest.approx(1)
    each = [predict_logits(r.model, report.dataset.complex).softmax(1) for r in report.splits]
    run = load_run(tmp_path / "run")
    torch.testing.assert_close(run.predict(files, all_splits=True).probabilities, sum(each) / 2)
    torch.testing.assert_close(run.predict(files, split=1).probabilities, each[1])
    saved = pd.read_csv(tmp_path / "run/predictions.csv")
    torch.testing.assert_close(
        torch.tensor(saved.p_dog).float(), run.predict(files).probabilities[:, 1]
    )
    assert saved.held_out.tolist() == run.predict(files).held_out.tolist() != [True] * 24


def test_predictions_follow_ids_in_a_new_graph(out, files, tmp_path):
    before = load_run(out).predict(files)
    nodes = [[*cells[-2::-1]] for cells in (NODES[0], ["new", 1, "aaa", True, ""], *NODES[:0:-1])]
    after = load_run(out).predict(write(tmp_path / "new", EDGES, nodes))
    assert list(after.ids) == ["new", *IDS[::-1]]
    torch.testing.assert_close(after.probabilities[1:].flip(0), before.probabilities)


def test_data_that_the_run_cannot_read_is_refused(out, tmp_path):
    run = load_run(out)
    other = read_dataset(write(tmp_path / "other", nodes=changed(NODES, 2, "mass", "80")))
    for data, message in [
        (None, "give the graph"),
        ("karate", "give the graph"),
        (other, "own feature encoding"),
        (load_dataset("karate"), "takes 5 features"),
        (GraphFiles(tmp_path / "edges.csv"), "no --nodes table, lacks columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            run.predict(data)


def test_a_run_cut_off_at_any_write_resumes_to_the_same_result(files, tmp_path, monkeypatch):
    settings = QUICK | {"control": True}
    whole, rename = train(files, out=tmp_path / "whole", **settings), Path.replace
    for writes in range(8):
        left, out = iter(range(writes)), tmp_path / f"{writes}"

        def cut_off(draft, path, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return rename(draft, path)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", cut_off)
            train(files, out=out, **settings)
        kept = contents(out)
        assert len([name for name in kept if run_folder.is_run_file(name)]) == writes
        assert outcome(train(files, out=out, **settings)) == outcome(whole)
        assert kept.items() <= contents(out).items()
        assert contents(out)["predictions.csv"] == contents(tmp_path / "whole")["predictions.csv"]


def test_the_same_run_is_recognised_in_moved_files_and_left_alone(out, tmp_path):
    before = contents(out)
    train(write(tmp_path / "moved"), out=out, device="cpu", **QUICK)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ({}, {"seed": 1}, "seed 0, not 1"),
        ({}, {"splits": 1}, "splits 2, not 1"),
        ({}, {"model": "hsn"}, "model 'nsd', not 'hsn'"),
        ({"edges": EDGES[:-1]}, {}, "other data"),
        ({"nodes": changed(NODES, 2, "mass", "0.5")}, {}, "other data"),
        ({"nodes": changed(NODES, 2, "pet", "dog")}, {}, "other data"),
        ({"nodes": changed(NODES, 1, "mass", "length")}, {}, "other data"),
    ],
)
def test_another_run_is_refused(tables, settings, message, out, tmp_path):
    before = contents(out)
    with pytest.raises(FileExistsError, match=message):
        train(write(tmp_path, **tables), out=out, **QUICK | settings)
    assert contents(out) == before


def test_foreign_files_are_kept_and_a_run_without_results_gives_way(files, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"metrics\.json"):
        train(files, out=tmp_path, **QUICK)
    assert (tmp_path / "metrics.json").read_text() == "mine"
    with pytest.raises(ValueError, match="multiple of"):
        train(files, out=tmp_path / "run", hidden_channels=7)
    train(files, out=tmp_path / "run", **QUICK)
    assert load_run(tmp_path / "run").config.hidden_channels == 8


@pytest.mark.parametrize("name", ["run.json", "split-1.safetensors"])
def test_a_damaged_file_is_named(name, out, files):
    whole = (out / name).read_bytes()
    at = whole.index(b"cat") if name == "run.json" else len(whole) - 9
    for content in (b"", b"[]", whole[: len(whole) // 2], whole[:at] + b"b" + whole[at + 1 :]):
        (out / name).write_bytes(content)
        for action in (lambda: load_run(out), lambda: train(files, out=out, **QUICK)):
            with pytest.raises(ValueError, match=f"{name} is damaged"):
                action()
        assert (out / name).read_bytes() == content


def test_missing_misplaced_and_newer_files_are_told_apart(out, caplog):
    shutil.copy(out / "split-0.safetensors", out / "split-1.safetensors")
    with pytest.raises(ValueError, match="another run or split"):
        load_run(out)
    (out / "split-1.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"split-1\.safetensors is missing"):
        load_run(out)
    (out / "metrics.json").unlink()
    assert list(load_run(out).splits) == [0]
    assert "1 of its 2 splits" in caplog.text

    manifest = Manifest.read(path := out / "run.json")
    replace(manifest, config=manifest.config | {"novelty": 1}).write(path)
    with pytest.raises(ValueError, match=r"novelty.*upgrade"):
        load_run(out)
    path.write_text(json.dumps({"format": "topo_sheaf.Run", "version": 3}))
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        load_run(out)


def test_a_data_set_made_in_python_is_saved_and_applied_to_complexes(tmp_path):
    cx = load_dataset("karate").complex
    cx = cx.replace(y=[("side", side) for side in cx.y.tolist()])
    train(Dataset(cx), out=tmp_path, **QUICK)
    predictions = load_run(tmp_path).predict(cx.replace(y=None))
    assert (predictions.ids, predictions.class_names) == (cx.nodes, ["('side', 0)", "('side', 1)"])


def test_files_are_lifted_as_far_as_the_complex_trained_on(tmp_path):
    files = write(tmp_path, [*EDGES, ["p0", "p4"]])
    dataset = read_dataset(files, max_rank=1)
    run = Run.of(train(dataset, model="sheaf_hsn", **QUICK))
    assert torch.equal(run.predict(files).probabilities, run.predict(dataset).probabilities)


def test_a_run_on_a_named_data_set_takes_a_matrix_of_features(tmp_path):
    run, cx = Run.of(train("karate", **QUICK)), load_dataset("karate").complex
    np.savez(tmp_path / "g.npz", edges=cx.edges.numpy(), x=cx.x_0.numpy())
    from_file = run.predict(GraphFiles(tmp_path / "g.npz"))
    torch.testing.assert_close(from_file.probabilities, run.predict().probabilities)
    np.savez(tmp_path / "g.npz", edges=cx.edges.numpy(), x=cx.x_0.repeat(1, 2).numpy())
    with pytest.raises(ValueError, match="more than the 34 features"):
        run.predict(GraphFiles(tmp_path / "g.npz"))


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    predictions = Predictions(["a"], ["x", "y"], torch.eye(2)[:1])
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        predictions.save(pipe)
        assert reader.read() == predictions.to_csv()
    assert pipe.is_fifo()


def test_spreadsheets_get_text_and_parquet_gets_exact_ids(tmp_path):
    ids = ["007", "Zoë", "-3", 'a;"b"', "=1+1", "+A1", "-2+3", "@x", "\t=x"]
    predictions = Predictions(ids, ["=A1", "b"], torch.eye(2)[[0] * 9], "=id")
    predictions.save(tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "prediction", "p_=A1", "p_b"]
    assert [row[0] for row in rows] == ids[:4] + [f"'{name}" for name in ids[4:]]
    assert rows[0][1:] == ["'=A1", "1", "0"]
    predictions.save(tmp_path / "p.parquet")
    assert pd.read_parquet(tmp_path / "p.parquet")["=id"].tolist() == ids


@pytest.mark.parametrize("version", range(1, run_folder.RUN.version + 1))
def test_runs_of_every_format_version_still_predict_the_same(version):
    folder = FIXTURES / f"run-{version}"
    predictions = load_run(folder).predict(GraphFiles(folder / "edges.csv", folder / "nodes.csv"))
    saved = pd.read_csv(folder / "predictions.csv")
    assert predictions.classes == saved.prediction.tolist()
    torch.testing.assert_close(predictions.probabilities[:, 1], torch.tensor(saved.p_dog).float())
    assert (predictions.held_out is None) == (version == 1)
    assert version == 1 or predictions.held_out.tolist() == saved.held_out.tolist()


def test_a_run_from_before_a_setting_existed_had_its_default(files, tmp_path, monkeypatch):
    out, newer = tmp_path / "run", {"schedule", "clip", "normalization"}
    with monkeypatch.context() as patch:

        def older(dataset, config, of=Manifest.of):
            manifest = of(dataset, config)
            return replace(
                manifest, config={k: v for k, v in manifest.config.items() if k not in newer}
            )

        patch.setattr(Manifest, "of", older)
        whole = train(files, out=out, **QUICK)
    assert not newer & load_run(out).manifest.config.keys()
    (out / "split-1.safetensors").unlink()
    for changes, message in [
        ({"schedule": "one_cycle"}, "schedule 'constant', not 'one_cycle'"),
        ({"clip": 1.0}, "clip None, not 1.0"),
        ({"normalization": None}, "normalization 'augmented', not None"),
    ]:
        with pytest.raises(FileExistsError, match=message):
            train(files, out=out, **QUICK | changes)
    assert outcome(train(files, out=out, **QUICK)) == outcome(whole)
