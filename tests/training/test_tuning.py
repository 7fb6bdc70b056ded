import json
import re
import shutil
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import optuna
import pytest
import torch
from sqlalchemy.exc import OperationalError

import topo_sheaf as ts
from topo_sheaf.data import Dataset
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.training import (
    Config,
    build_model,
    preset,
    read_config,
    search_space,
    train,
    tune,
)
from topo_sheaf.training.tuning import studies, trials
from topo_sheaf.training.tuning.spaces import draw, read_space

QUICK = {"splits": 1, "epochs": 2, "n_layers": 1}


@pytest.fixture
def data():
    y = torch.arange(90) % 3
    x = torch.randn(90, 3) + 2 * torch.eye(3)[y]
    return Dataset(from_edges(torch.randint(90, (90, 2)), 90, x=x, y=y))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_can_be_built_throughout_its_space(model):
    space, base = search_space(model), preset("custom", model=model)
    assert read_space(space, model) == space
    assert {"lr", "hidden_channels"} <= space.keys()
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    configs = {draw(study.ask(), space, base) for _ in range(20)}
    assert len(configs) == 20
    for config in configs:
        build_model(config, 3, 2)


def test_train_repeats_the_best_trial_and_the_first_trial_is_the_preset(data, tmp_path):
    held = {"epochs": 4, "maps": "general", "hidden_channels": 8}
    result = tune(data, trials=4, splits=2, out=tmp_path / "best.json", **held)
    assert result.counts == {"complete": 4}
    assert result.trials[0].val_mean == train(data, splits=2, **held).val_mean
    report = train(data, **read_config(tmp_path / "best.json") | {"splits": 2})
    assert report.val_mean == pytest.approx(max(trial.val_mean for trial in result.trials))
    assert report.config == replace(result.config, splits=2)
    assert result.config.splits is None
    assert not any(held.keys() & trial.settings.keys() for trial in result.trials)


@pytest.mark.parametrize(("layers", "has_maps"), [("hsn", False), ("sheaf,hsn", True)])
def test_maps_are_searched_only_if_a_layer_of_the_stack_has_them(data, layers, has_maps):
    drawn = tune(data, trials=2, layers=layers, splits=1, epochs=2).trials[1].settings
    assert "lr" in drawn
    assert ("maps" in drawn) == has_maps


def test_a_norm_that_is_held_applies_in_every_trial(data):
    result = tune(data, trials=2, feature_norm="l2", **QUICK)
    assert result.config.feature_norm == "l2"
    assert "feature_norm" not in result.trials[1].settings


def test_test_nodes_play_no_part(data):
    split = data.splits[0]
    without = replace(data, splits=[ts.data.Split(split.train, split.val)])
    y = data.y.index_fill(0, split.test, -1)
    unlabelled = replace(without, complex=data.complex.replace(y=y))
    assert tune(data, trials=3, **QUICK).trials == tune(unlabelled, trials=3, **QUICK).trials


def test_hopeless_trials_are_pruned_and_diverging_ones_end_nothing(data):
    space = {"lr": [0.0, 0.05, 0.051, 0.052, 1e30]}
    result = tune(data, trials=14, space=space, splits=1, epochs=11, n_layers=1, seed=1)
    outcomes = {(trial.settings.get("lr"), trial.outcome) for trial in result.trials}
    assert {(0.0, "pruned"), (1e30, "failed")} <= outcomes
    assert len(result.trials) == 14
    assert all("loss became" in trial.error for trial in result.trials if trial.outcome == "failed")
    with pytest.raises(RuntimeError, match=r"No trial is complete.*loss became"):
        tune(data, trials=2, lr=1e30, **QUICK)


def test_the_time_budget_stops_a_trial_but_not_the_first(data, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def fit_split(dataset, config, index, watch, real=trials.fit_split):
        return real(dataset, config, index, lambda e: (clock.insert(0, clock[0] + 1), watch(e)))

    monkeypatch.setattr(trials, "fit_split", fit_split)
    assert tune(data, timeout=0.5, **QUICK).counts == {"complete": 1}
    assert tune(data, timeout=4.5, **QUICK).counts == {"complete": 2, "unfinished": 1}


@pytest.mark.parametrize("storage", ["{}/new/study.journal", "{}/study.db"])
def test_a_study_resumes_as_if_it_had_gone_on_and_refuses_another_job(data, storage, tmp_path):
    storage = storage.format(tmp_path)
    tune(data, trials=2, storage=storage, **QUICK)
    resumed, whole = (tune(data, trials=3, storage=s, **QUICK) for s in (storage, None))
    assert json.dumps(resumed.to_dict()) == json.dumps(whole.to_dict())

    other = replace(data, complex=data.complex.replace(x_0=data.x_0 + 1))
    for dataset, changes, message in [
        (other, {}, "other data"),
        (data, {"epochs": 3}, "epochs 2, not 3"),
        (data, {"splits": 2}, "splits 1, not 2"),
        (data, {"space": {"lr": [0.1]}}, "another search space"),
    ]:
        with pytest.raises(ValueError, match=message):
            tune(dataset, storage=storage, **QUICK | changes)
    assert len(tune(other, trials=1, storage=storage, study="other", **QUICK).trials) == 1


def test_a_study_from_before_a_setting_existed_had_its_default(data, tmp_path):
    journal = tmp_path / "journal"
    tune(data, trials=1, storage=journal, **QUICK)
    older, removed = re.subn(r'"schedule": ?"constant", ?"clip": ?null, ?', "", journal.read_text())
    assert removed == 1
    journal.write_text(older)
    for changes, message in [
        ({"schedule": "one_cycle"}, "schedule 'constant', not 'one_cycle'"),
        ({"clip": 1.0}, "clip None, not 1.0"),
    ]:
        with pytest.raises(ValueError, match=message):
            tune(data, trials=2, storage=journal, **QUICK | changes)
    assert journal.read_text().count('"clip"') == 0
    assert tune(data, trials=2, storage=journal, **QUICK).counts == {"complete": 2}


def test_a_study_and_its_result_from_format_version_1_go_on(tmp_path):
    """Its space switched `normalize_features`, and its base config had the L2 norm."""
    shutil.copytree(Path(__file__).parent / "fixtures/study-1", tmp_path, dirs_exist_ok=True)
    where = {"storage": tmp_path / "study.journal", "out": tmp_path / "best.json"}
    base = Config(model="hsn", epochs=12)
    assert Config(**read_config(where["out"])) == base
    result = tune("karate", base, trials=9, splits=1, **where)
    norms = [trial.settings.get("feature_norm") for trial in result.trials]
    assert norms[:6] == [None, "none", "none", "none", "l2", "none"]
    assert len(norms) == 9 and set(norms[6:]) <= {"none", "l2"}
    with pytest.raises(ValueError, match="feature_norm 'none', not 'l2'"):
        tune("karate", replace(base, feature_norm="l2"), splits=1, **where)


@pytest.mark.parametrize("argument", ["storage", "out"])
def test_a_file_that_is_something_else_is_left_alone(data, argument, tmp_path):
    (file := tmp_path / "notes").write_text("id,label")
    with pytest.raises((ValueError, FileExistsError), match="notes"):
        tune(data, **QUICK, **{argument: file})
    assert file.read_text() == "id,label"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1/studies",
        "postgresql://ann:hun%74er2@127.0.0.1/studies",
        "postgresql://ann:a@hunter2@127.0.0.1/studies",
        "postgresql://127.0.0.1/studies?password=hunter2",
        "postgresql://ann:hunter2/studies",
        "postgresql:/ann:hunter2@127.0.0.1/studies",
    ],
)
def test_no_error_shows_the_password(data, url, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise OperationalError(None, None, Exception("no login with hunter2"))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "RDBStorage", refuse)
    monkeypatch.setattr(studies, "PAUSE_SECONDS", 0)
    with pytest.raises(OSError, match="storage failed") as caught:
        tune(data, storage=url, **QUICK)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"lr": {"low": 1, "high": 0}}}, "low <= high"),
        ({"space": {"lr": {"low": 0, "high": 1, "log": True}}}, "low is positive"),
        ({"space": {"n_layers": {"low": 1.5, "high": 3}}}, "n_layers must be int"),
        ({"space": {"speed": [1]}}, "Unknown setting 'speed'"),
        ({"space": {"time": [1.0]}}, "time cannot be searched"),
        ({"space": {"lr": [0.1]}, "lr": 0.1}, "both held"),
        ({"hidden_channels": 7}, "multiple of 4"),
        ({"splits": 11}, "splits 0 to 9"),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_bad_input_is_refused_before_a_study_is_made(data, arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tune(data, storage=tmp_path / "study.db", **arguments)
    assert not list(tmp_path.iterdir())


def test_without_optuna_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, studies.__name__)
    with pytest.raises(ImportError, match=r"pip install -e '\.\[tune\]'"):
        tune("karate")


def test_a_result_is_replaced_only_by_the_study_that_it_came_from(data, tmp_path):
    out, journal = tmp_path / "best.json", tmp_path / "journal"
    tune(data, trials=2, storage=journal, out=out, **QUICK)
    before = out.read_bytes()
    for storage, path in [(None, out), (tmp_path / "other", out), (tmp_path / "new",) * 2]:
        with pytest.raises(FileExistsError, match="not this study's result"):
            tune(data, trials=1, storage=storage, out=path, **QUICK)
    assert out.read_bytes() == before
    tune(data, trials=3, storage=journal, out=out, **QUICK)
    assert out.read_bytes() != before


@pytest.mark.parametrize(
    "held",
    [
        {"model": "residual", "operator": "connection"},
        {"model": "residual", "operator": "sum", "n_bundles": 4},
        {"model": "residual", "gate": True},
        {"model": "residual", "chunk_size": 30},
        {"model": "bundle", "kernel": "symmetric"},
    ],
    ids=str,
)
def test_no_trial_is_spent_on_what_the_held_settings_rule_out(held):
    assert not tune("karate", trials=6, **QUICK, **held).counts["failed"]
