import multiprocessing
import os
import statistics

import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.training import Epoch, prepare, preset, train, train_split
from topo_sheaf.training.workers import run_tasks


def outcome(result):
    return result.split, result.test, result.history


def test_a_splits_result_depends_on_the_seed_and_its_number_alone():
    config = preset("karate", epochs=4, splits=3, feature_norm="l1")
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    serial = train("karate", config)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads

    torch.manual_seed(1)
    parallel = train("karate", config, jobs=2)
    assert list(map(outcome, parallel.splits)) == list(map(outcome, serial.splits))
    alone = train_split(prepare("karate", config), config, 2)
    assert alone.history.best == pytest.approx(serial.splits[2].history.best, abs=1e-5)
    assert train("karate", config, seed=1).splits[2].history != alone.history
    for result in parallel.splits:
        assert ts.evaluate(result.model, parallel.dataset, result.split) == result.test


def test_the_report_summarises_its_splits_and_the_settings_that_applied():
    report = train("heterophilic", model="hsn", splits=3, epochs=2, control=True).to_dict()
    tests = [split["test"] for split in report["splits"]]
    assert report["test_mean"] == pytest.approx(sum(tests) / 3)
    assert report["test_std"] == pytest.approx(statistics.pstdev(tests))
    assert report["val_mean"] == pytest.approx(sum(s["val"] for s in report["splits"]) / 3)
    assert "maps" not in report["config"]
    assert report["control"] is None


def test_learned_maps_beat_the_identity_on_the_built_in_graph():
    report = train("heterophilic", splits=2, epochs=100)
    assert not ts.nn.map_parameters(report.control.splits[0].model)
    assert report.test_mean > 90
    assert report.test_mean > report.control.test_mean + 5


def test_the_published_settings_learn_cornell(data_dir):
    if not (data_dir / "cornell-2020").is_dir() or not list(data_dir.glob("*/cornell.npz")):
        pytest.skip(f"real data: cornell_2020 is not in {data_dir}")
    assert (
        train("cornell_2020", preset("cornell_2020", "paper"), splits=1, epochs=200).val_mean > 75
    )


def endless(callback):
    while True:
        callback(Epoch(1, 0.0, 0.0, 0.0))


def diverge(callback):
    raise FloatingPointError("diverged")


def die(callback):
    os._exit(1)


@pytest.mark.parametrize(
    ("task", "error"), [(diverge, FloatingPointError), (die, ChildProcessError)]
)
def test_a_failure_in_one_worker_stops_them_all(task, error):
    before = set(multiprocessing.active_children())
    with pytest.raises(error):
        list(run_tasks([endless, task, endless], 2, 1, lambda *_: None))
    assert set(multiprocessing.active_children()) == before


def test_an_interrupt_while_watching_stops_the_workers():
    def interrupt(position, epoch):
        raise KeyboardInterrupt

    before = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt):
        list(run_tasks([endless] * 3, 2, 1, interrupt))
    assert set(multiprocessing.active_children()) == before
