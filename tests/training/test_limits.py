"""What is refused at once, and how the faults of other machines are reported."""

import errno
import os
import subprocess
import sys

import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.cli import main
from topo_sheaf.data import Dataset, Split
from topo_sheaf.lifting import from_edges, from_simplices
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.training import build_model, memory, preset, train, tune


@pytest.fixture(autouse=True)
def eight_gigabytes(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 8 * 10**9)


@pytest.mark.parametrize(
    "flags",
    [
        "train --n-layers 1000000",
        "train --model mlp --n-layers 1000000 --hidden-channels 1",
        "train --stalk-dim 1000",
        "train karate --stalk-dim 1000 --maps general",
        "train karate --hidden-channels 40000",
        "train karate --model hsn --hidden-channels 40000 --batch-size 5",
        "train --model polynomial --degree 1000000",
        "tune --n-layers 1000000",
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_it_is_built(flags, capsys, tmp_path):
    assert main([*flags.split(), "--out", str(tmp_path / "out")]) == 1
    assert "GB of memory" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_estimate_counts_the_graph_and_the_jobs(monkeypatch):
    small, large = (ts.load_dataset(name).task for name in ("karate", "heterophilic"))
    config = preset("custom", stalk_dim=100, maps="general", hidden_channels=102, n_layers=2)
    memory.check_memory(small, config, jobs=3)
    memory.check_memory(large, config)
    with pytest.raises(MemoryError, match=r"but there are 8.0 GB.*--jobs 1"):
        memory.check_memory(large, config, jobs=3)


def test_the_triangles_that_a_model_reads_are_counted(monkeypatch, caplog):
    cx = from_simplices([range(60)], 60, 2, x=torch.ones(60, 1), y=torch.arange(60) % 2)
    task = Dataset(cx).task
    monkeypatch.setattr(memory, "LARGE", 5 * 10**7)
    memory.check_memory(task, preset("custom", model="nsd"))
    assert not caplog.text
    memory.check_memory(task, preset("custom", model="sheaf_hsn"))
    assert "60 + 1,770 + 34,220 cells will need at least 0.1 GB" in caplog.text
    monkeypatch.setattr(memory, "memory_limit", lambda: memory.LARGE)
    with pytest.raises(MemoryError, match=r"34,220 cells.*--max-rank 1"):
        memory.check_memory(task, preset("custom", model="sheaf_hsn"))


def test_a_trial_that_cannot_fit_fails_alone():
    result = tune("karate", trials=2, splits=1, epochs=1, space={"hidden_channels": [400_000]})
    assert result.counts == {"complete": 1, "failed": 1}


@pytest.mark.parametrize("model", MODELS)
def test_the_weights_are_counted_exactly(model):
    task, config = ts.load_dataset("karate").task, preset("karate", model=model)
    if "n_layers" in config.model_settings:
        config = preset("karate", model=model, n_layers=7)
    state = torch.get_rng_state()
    counted = memory._model_size(task, config)[0]
    assert torch.equal(state, torch.get_rng_state())
    assert counted == sum(weight.numel() for weight in build_model(config, 34, 2).parameters())


def test_ids_as_classes_are_refused():
    cx = from_edges([(0, 1)], 50_000, x=torch.ones(50_000, 1), y=torch.arange(50_000) % 10_000)
    with pytest.raises(MemoryError, match=r"10,000 classes for 50,000.*not an id"):
        train(Dataset(cx, Split([0], [1], [2])))


@pytest.mark.parametrize("device", ["mps", "mps:0"])
def test_apples_gpu_is_refused_with_the_reason(device):
    with pytest.raises(ValueError, match="'mps' is not supported"):
        train("karate", device=device)


@pytest.mark.parametrize("error", [OSError(errno.ENOLCK, "No locks"), NotImplementedError()])
def test_a_file_system_without_locks_is_named(error, tmp_path, monkeypatch):
    def acquire(*_, **__):
        raise error

    monkeypatch.setattr("filelock.FileLock.acquire", acquire)
    with pytest.raises(OSError, match=r"has no locks.*local disk"):
        train("karate", out=tmp_path)


def test_a_journal_needs_no_symbolic_link(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "symlink")
    assert tune("karate", trials=1, splits=1, epochs=1, storage=tmp_path / "journal").ranking


UNGUARDED = """
import torch
from topo_sheaf.training import train
torch.accelerator.is_available = lambda: True  # Workers are then spawned, as on Windows and macOS.
train("heterophilic", splits=2, epochs=1, jobs=2)
"""


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=240)
    assert "ChildProcessError: The worker processes could not start" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_closed_pipe_ends_the_command_silently():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "topo_sheaf", "train", "--help"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
