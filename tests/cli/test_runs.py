"""``train --out`` and ``predict`` as commands, with real signals."""

import glob
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.data.pets import EDGES, changed, write
from topo_sheaf.cli import main
from topo_sheaf.training import load_run, train
from topo_sheaf.training.runs import folder as run_folder

GRAPH = "--edges edges.csv --nodes nodes.csv"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path)
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_files_in_and_predictions_out(run, tmp_path):
    status, out, _ = run(f"train {GRAPH} --label pet --out run --splits 2 --epochs 20 --json")
    assert status == 0
    assert json.loads(out) == json.loads((tmp_path / "run/metrics.json").read_text())
    assert "pet" in json.dumps(json.loads(out)["read"])
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")

    assert run(f"predict run {GRAPH} --out p.csv")[:2] == (0, "")
    saved = (tmp_path / "p.csv").read_text("utf-8-sig")
    assert saved == (tmp_path / "run/predictions.csv").read_text("utf-8-sig")
    assert saved == run(f"predict run {GRAPH}")[1]
    unlabelled = [line.split(",")[:2] for line in saved.splitlines()[-2:]]
    assert unlabelled == [['"p16"', '"cat"'], ['"p17"', '"dog"']]

    write(tmp_path / "bad", changed(EDGES, 3, "target", "x"))
    for command, message in [
        (f"predict run {GRAPH} --out nodes.csv", "is an input"),
        (f"predict run {GRAPH} --out run/run.json", "belongs to the run"),
        (f"predict run {GRAPH} --out nodes.csv --overwrite", "is an input"),
        (f"predict run {GRAPH} --out bad/nodes.csv", "not a file of predictions"),
        (f"predict run {GRAPH} --split 2", "Unknown split 2"),
        ("predict run --graph bad/edges.csv --nodes nodes.csv", "row 3, column 'target'"),
        (f"predict bad {GRAPH}", "holds no run"),
        (f"train {GRAPH} --label pet --out run", "holds another run"),
        (f"train {GRAPH} --label pet --out p.csv", "is a file"),
        (f"train {GRAPH}", "--label"),
        (f"train karate {GRAPH}", "for your own files"),
        ("train edges.csv", "--edges edges.csv"),
        ("train --edges absent.csv", "no file absent.csv"),
    ]:
        status, out, err = run(command)
        assert (status, out) == (1, "")
        assert message in err


# The command, held after its first save so that it cannot finish before the signal comes.
# A shell that starts the tests in the background makes them ignore SIGINT.
COMMAND = """
import signal, sys, time
from topo_sheaf.cli import main
from topo_sheaf.training.runs.folder import RunFolder
def save_and_wait(*arguments, save=RunFolder.save):
    save(*arguments)
    for _ in range(600):
        time.sleep(0.1)
RunFolder.save = save_and_wait
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""
FLAGS = "train karate --epochs 12 --hidden-channels 8 --out run"


@pytest.fixture(scope="module")
def undisturbed():
    report = train("karate", epochs=12, hidden_channels=8)
    return [(result.test, result.history) for result in report.splits]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_run_keeps_its_splits_and_resumes(name, status, run, undisturbed, monkeypatch):
    command = [sys.executable, "-c", COMMAND, *FLAGS.split(), "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as child:
        try:
            while not glob.glob("run/split-*"):  # Any, as one worker may start far behind.
                assert child.poll() is None
                time.sleep(0.002)
            child.send_signal(signal.SIGSTOP)
            with monkeypatch.context() as patch:
                patch.setattr(run_folder, "LOCK_SECONDS", 0)
                assert "Another process is training" in run(FLAGS)[2]
            # A terminal interrupts the workers too, whereas only the parent is killed.
            (os.killpg if name == "SIGINT" else os.kill)(child.pid, getattr(signal, name))
            child.send_signal(signal.SIGCONT)
            assert b"Traceback" not in child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert child.returncode == status

    kept = load_run("run").splits
    assert 0 < len(kept) < 10
    assert run(f"{FLAGS} --jobs 1")[0] == 0
    resumed = load_run("run").splits
    assert [(result.test, result.history) for result in resumed.values()] == undisturbed
    assert all(resumed[index].seconds == kept[index].seconds for index in kept)
    assert len(run("predict run")[1].splitlines()) == 1 + 34
