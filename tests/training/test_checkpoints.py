"""Resuming within a split."""

import shutil
from itertools import count

import pytest
import torch

from topo_sheaf.training import train
from topo_sheaf.training.runs import checkpoints, folder

QUICK = {"splits": 2, "epochs": 8, "hidden_channels": 8, "input_dropout": 0.2}


@pytest.fixture(autouse=True)
def every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(checkpoints, "SHARE", float("inf"))
    monkeypatch.setattr(folder, "curves_png", lambda report: b"")


def interrupted(out, after, **settings):
    seen = count(1)

    def stop(epoch):
        if next(seen) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("karate", out=out, callback=stop, **QUICK | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"maps": "general", "sheaf_decay": 0.1, "schedule": "one_cycle"},
        {"model": "residual", "patience": 2, "epochs": 40, "select_by": "loss", "lr": 0.1},
        {"batch_size": 8},
    ],
    ids=str,
)
def test_an_interrupted_split_goes_on_from_its_last_epoch_to_the_same_result(settings, tmp_path):
    every, rest = [], []
    whole = train("karate", callback=every.append, **QUICK | settings)
    assert every == [epoch for result in whole.splits for epoch in result.history.epochs]
    interrupted(tmp_path, len(every) - 1, **settings)
    resumed = train("karate", out=tmp_path, callback=rest.append, **QUICK | settings)
    assert rest == every[-1:]
    assert resumed.details == whole.details
    for first, second in zip(whole.splits, resumed.splits, strict=True):
        assert (first.history, first.test) == (second.history, second.test)
        weights = first.model.state_dict(), second.model.state_dict()
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list(tmp_path.glob("checkpoint-*"))


def test_workers_resume_too(tmp_path):
    interrupted(tmp_path, 5)
    resumed, whole = train("karate", out=tmp_path, jobs=2, **QUICK), train("karate", **QUICK)
    assert [r.history for r in resumed.splits] == [r.history for r in whole.splits]


def test_a_checkpoint_is_kept_from_other_runs_and_checked(tmp_path):
    interrupted(tmp_path, 5)
    with pytest.raises(FileExistsError, match="seed 0, not 1"):
        train("karate", out=tmp_path, seed=1, **QUICK)
    first, second = (tmp_path / f"checkpoint-split-{index}.safetensors" for index in (0, 1))
    shutil.copy(first, second)
    with pytest.raises(ValueError, match="another run or split"):
        train("karate", out=tmp_path, **QUICK)
    second.write_bytes(second.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"split-1\.safetensors is damaged.*delete it"):
        train("karate", out=tmp_path, **QUICK)


def test_a_run_that_diverged_gives_way_to_another(tmp_path, monkeypatch):
    rates = iter([0.01, 0.01, 1e30])
    with monkeypatch.context() as patch, pytest.raises(FloatingPointError, match="epoch 3"):
        patch.setattr("topo_sheaf.training.fitting._rate", lambda *_: next(rates))
        train("karate", out=tmp_path, **QUICK)
    assert train("karate", out=tmp_path, lr=1e-3, **QUICK).config.lr == 1e-3


def test_saving_waits_until_it_is_a_small_share_of_the_time(tmp_path, monkeypatch):
    clock, saves = [0.0], []

    def write(*_):
        saves.append(clock[0])
        clock[0] += 0.5

    monkeypatch.setattr(checkpoints, "SECONDS", 2)
    monkeypatch.setattr(checkpoints, "SHARE", 0.01)
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(
        type(checkpoints.CHECKPOINT),
        "write",
        lambda kind, *a: write() if kind is checkpoints.CHECKPOINT else None,
    )
    train(
        "karate",
        out=tmp_path,
        splits=1,
        epochs=12,
        callback=lambda _: clock.insert(0, clock[0] + 10),
    )
    assert saves == [10, 60.5, 111]


def test_a_callback_needs_this_process():
    with pytest.raises(ValueError, match="set jobs=1"):
        train("karate", callback=print, jobs=2)
