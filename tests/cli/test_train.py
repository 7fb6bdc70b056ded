import json
import subprocess
import sys

import pytest

from tests.data.conftest import offline as offline
from topo_sheaf import training
from topo_sheaf.cli import main


@pytest.fixture
def run(capsys):
    def run(command):
        status = main(["train", *command.split()])
        return status, *capsys.readouterr()

    return run


def test_json_is_one_object_that_agrees_with_python(run):
    status, out, err = run("karate --splits 2 --epochs 3 --maps general --seed 4 --json")
    report = json.loads(out)
    expected = training.train("karate", splits=2, epochs=3, maps="general", seed=4)
    assert status == 0
    assert (report["dataset"], report["model"], report["metric"]) == ("karate", "nsd", "accuracy")
    for key in ("test_mean", "test_std", "val_mean"):
        assert report[key] == getattr(expected, key)
    assert [split["test"] for split in report["splits"]] == [s.test for s in expected.splits]
    assert report["seconds"] > 0
    assert "split 1" in err


def test_the_default_run_shows_the_control(run):
    status, out, _ = run("--splits 1 --epochs 2")
    expected = training.train("heterophilic", splits=1, epochs=2)
    scores = (expected.val_mean, expected.test_mean, expected.control.test_mean)
    assert status == 0
    assert ["mean", *(f"{score:.2f}" for score in scores)] in map(str.split, out.splitlines())
    assert "identity maps (control)" in out


def test_flags_override_the_preset_even_with_default_or_empty_values(run):
    flags = "--splits 1 --epochs 1 --json"
    config = json.loads(run(f"{flags} --lr 0.01 --no-control")[1])["config"]
    assert (config["lr"], config["control"], config["patience"]) == (0.01, False, 50)
    assert json.loads(run(f"karate --fixed {flags}")[1])["config"]["fixed"] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("texsa", "Unknown data set 'texsa'"),
        ("texas", "texas.npz"),
        ("karate --model hsn --stalk-dim 3", "does not take stalk_dim"),
        ("karate --hidden-channels 7 --jobs 2", "hidden_channels) is not divisible"),
        ("karate --layers hsn --maps general --stalk-dim 3", "'hsn' takes --maps or --stalk-dim"),
        ("karate --layers hsn,bundle --maps general --fixed low_pass", "takes --fixed:"),
        ("karate --model nsd --charge 0.1", "such as --model directed"),
        ("karate --model directed --charge 0.1", "other transport, --transport phase"),
        ("karate --model directed --transport phase --stalk-dim 3 --hidden-channels 8", "of 6"),
        ("karate --splits 11", "has 10 splits"),
        ("karate --splits 0", "splits must be"),
        ("karate --neighbours 3", "add --batch-size"),
        ("karate --jobs 0", "jobs must be"),
        ("karate --device abacus", "device 'abacus'"),
        ("karate --lr 1e30", "loss became"),
    ],
)
def test_errors_are_one_message(run, command, message, tmp_path, monkeypatch):
    monkeypatch.setenv("TOPO_SHEAF_DATA", str(tmp_path))
    status, out, err = run(f"{command} --json")
    assert (status, out) == (1, "")
    assert err.startswith("topo-sheaf: ")
    assert message in err
    assert "Traceback" not in err


def test_a_stack_without_sheaves_has_no_maps_to_show_control_or_hold(run, tmp_path, capsys):
    status, out, err = run(f"karate --layers hsn --control --splits 1 --epochs 1 --out {tmp_path}")
    assert status == 0
    assert "mixed: test accuracy" in out and "control" not in out and "±" not in out
    assert "no control is trained" in err
    assert "maps" in training.read_config(tmp_path / "run.json")
    assert run(f"karate --config {tmp_path / 'run.json'}")[0] == 0
    assert main(["tune", "karate", "--layers", "hsn", "--maps", "general"]) == 1
    assert "takes --maps" in capsys.readouterr().err


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "topo_sheaf", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--stalk-dim" in done.stdout
    assert "tyro" in imported
    assert not imported & {"torch", "numpy"}
