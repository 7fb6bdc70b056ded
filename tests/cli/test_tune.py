import json
import subprocess
import sys

import pytest

from topo_sheaf.cli import main

QUICK = ["karate", "--splits", "1", "--epochs", "2", "--n-layers", "1"]

# A worker that says when it is inside its first trial, and waits there for a line of input.
WORKER = """
import sys
from topo_sheaf.cli import main
from topo_sheaf.training.tuning import trials
fit_split = trials.fit_split
def held(*arguments):
    trials.fit_split = fit_split
    print("inside", flush=True)
    input()
    return fit_split(*arguments)
trials.fit_split = held
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("storage", ["sqlite:///study.db", "study.journal"])
def test_two_workers_share_a_study_that_outlives_a_killed_one(
    storage, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    arguments = ["tune", *QUICK, "--trials", "5", "--storage", storage, "--json"]
    command = [sys.executable, "-c", WORKER, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as killed, subprocess.Popen(command, **pipes) as other:
        assert killed.stdout.readline() == other.stdout.readline() == "inside\n"
        killed.kill()
        trials = json.loads(other.communicate("\n", timeout=240)[0])["trials"]
    assert sorted(trial["outcome"] for trial in trials) == ["complete"] * 5 + ["unfinished"]
    complete = [trial["settings"] for trial in trials if trial["outcome"] == "complete"]
    assert len(set(map(json.dumps, complete))) == 5
    assert {} in complete  # The preset itself, whichever worker had it.

    assert main([*arguments, "--trials", "6"]) == 0
    resumed = json.loads(capsys.readouterr().out)["trials"]
    assert (resumed[:-1], len(resumed)) == (trials, 7)


def test_train_takes_the_best_config_and_flags_replace_it(tmp_path, capsys):
    best, space = tmp_path / "best.json", tmp_path / "space.toml"
    space.write_text('lr = {low = 0.1, high = 0.2}\nfixed = [[], ["low_pass"]]')
    assert main(["tune", *QUICK, "--trials", "4", "--space", str(space), "--out", str(best)]) == 0
    saved, printed = json.loads(best.read_text()), capsys.readouterr()
    assert "4 complete" in printed.out
    assert "trial 3: validation" in printed.err
    assert all(0.1 <= trial["settings"]["lr"] <= 0.2 for trial in saved["trials"][1:])

    assert main(["train", "karate", "--config", str(best), "--splits", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["val_mean"] == saved["val_mean"]
    assert report["config"] == saved["config"] | {"splits": 1, "device": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr = 1", "not a JSON file"),
        ("[]", "no object"),
        ('{"lr": "fast"}', "lr must be float"),
        ('{"epochs": true}', "epochs must be int"),
        ('{"fixed": "low_pass"}', "fixed must be"),
        ('{"speed": 1}', "Unknown setting 'speed'"),
    ],
)
def test_a_bad_config_is_named(text, message, tmp_path, capsys):
    (file := tmp_path / "bad.json").write_text(text)
    assert main(["train", "karate", "--config", str(file)]) == 1
    error = capsys.readouterr().err
    assert "bad.json" in error
    assert message in error
