"""Two gloo processes on the loopback interface, against one process."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import topo_sheaf as ts
from topo_sheaf.cli import main
from topo_sheaf.training.runs import checkpoints

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

# The first process has two parts of a batch and the second one, and the last batch is short.
TRAIN = "train karate --splits 2 --epochs 3 --batch-size 3 --subgraphs 3 --neighbours 3 2 --json"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def test_two_processes_resume_a_run_to_the_weights_of_one(tmp_path, port, capsys, monkeypatch):
    alone, shared = tmp_path / "alone", tmp_path / "shared"
    assert main([*TRAIN.split(), "--out", str(alone)]) == 0
    expected = json.loads(capsys.readouterr().out)

    def save_and_stop(file, state, save=checkpoints.CheckpointFile.save):
        save(file, state)
        if "split-1" in file.path.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(checkpoints.CheckpointFile, "save", save_and_stop)
    assert main([*TRAIN.split(), "--jobs", "1", "--out", str(shared)]) == 130

    launch = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, "-m", *launch.split(), "-m", "topo_sheaf", *TRAIN.split()]
    done = subprocess.run(
        [*command, "--out", shared], env=os.environ | LOOPBACK, capture_output=True, timeout=240
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["test_mean"] == expected["test_mean"]
    assert [done.stderr.count(text) for text in (b"split 0:", b"split 1:", b"Saved")] == [0, 1, 1]
    assert done.stderr.count(b"after epoch 1") == 1
    weights = [load_file(folder / "split-1.safetensors") for folder in (alone, shared)]
    names = [name for name in weights[0] if name.startswith("model.")]
    assert names
    for name in names:
        torch.testing.assert_close(weights[0][name], weights[1][name], rtol=0, atol=1e-4)


FAILING = """
import os, torch, topo_sheaf as ts
data, process = ts.load_dataset("karate"), int(os.environ["RANK"])
torch.manual_seed(process)  # The first process's weights must win.
model = ts.nn.NSD(34, 8, 2)
print(ts.fit(model, data, batch_size=1, epochs=1).best.val_loss)  # The second has no node.
try:
    ts.fit(model, data, batch_size=8, epochs=2 + process)
except ValueError as error:
    print(error)
ts.fit(model, data, batch_size=8, callback=lambda epoch: 1 / (1 - process))
"""


def test_processes_that_disagree_or_fail_leave_none_waiting(port):
    """No launcher watches these two, as none watches the processes of another machine."""
    team = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_PORT": port}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, "-c", FAILING], env=team | {"RANK": rank}, **pipes)
        for rank in "01"
    ]
    try:
        first, second = (process.communicate(timeout=240) for process in processes)
    finally:
        for process in processes:
            process.kill()
    alone = ts.fit(ts.nn.NSD(34, 8, 2), ts.load_dataset("karate"), batch_size=1, epochs=1)
    assert float(first[0].split()[0]) == pytest.approx(alone.best.val_loss, rel=1e-5)
    assert "different data, splits or settings" in first[0]
    assert first[0] == second[0]
    assert "ZeroDivisionError" in second[1]
    assert "RuntimeError" in first[1]


def test_without_batches_the_first_process_trains_alone(monkeypatch, capsys, caplog, tmp_path):
    for name, value in (LOOPBACK | {"WORLD_SIZE": "2", "RANK": "0"}).items():
        monkeypatch.setenv(name, value)
    assert main(["train", "karate", "--splits", "1", "--epochs", "1"]) == 0
    assert "test accuracy" in capsys.readouterr().out
    assert "--batch-size" in caplog.text
    assert main(["train", "karate", "--batch-size", "4", "--subgraphs", "1"]) == 1
    assert "set subgraphs to 2" in capsys.readouterr().err

    monkeypatch.setenv("RANK", "1")
    with caplog.at_level("WARNING", "topo_sheaf"):  # Puts back the level that the command sets.
        assert main(["train", "karate", "--out", str(tmp_path / "run")]) == 0
    assert capsys.readouterr() == ("", "")
    assert not (tmp_path / "run").exists()


SET = """
import sys, networkx as nx
from topo_sheaf.data import GraphSet
from topo_sheaf.training import train
graphs = [shape(n) for n in range(3, 13) for shape in (nx.cycle_graph, nx.path_graph)]
dataset = GraphSet.of(graphs, [0, 1] * 10, max_ring=6)
train(dataset, splits=1, epochs=2, batch_size=5, select_by="loss", model="nsd", out=sys.argv[1])
"""


def test_two_processes_share_the_batches_of_a_set_of_graphs(tmp_path, port, monkeypatch):
    script = tmp_path / "train.py"
    script.write_text(SET)
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [sys.executable, *launch.split(), script, tmp_path / "shared"]
    done = subprocess.run(command, env=os.environ | LOOPBACK, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr.decode()
    monkeypatch.setattr(sys, "argv", ["train.py", str(tmp_path / "alone")])
    exec(SET, {})
    weights = [load_file(tmp_path / run / "split-0.safetensors") for run in ("alone", "shared")]
    alone, shared = ({k: v for k, v in each.items() if k.startswith("model.")} for each in weights)
    assert alone
    torch.testing.assert_close(alone, shared, rtol=0, atol=1e-4)
