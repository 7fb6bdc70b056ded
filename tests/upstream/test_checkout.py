"""Exports to a copy of the installed topomodelx."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from topo_sheaf import nn
from topo_sheaf.cli import main
from topo_sheaf.upstream import export

LAYER = "topomodelx/nn/simplicial/sheaf_diffusion_layer.py"
NOTEBOOK = "tutorials/simplicial/nsd_train.ipynb"

HEAT_LAYER = '''
    """Plain diffusion."""

    from topo_sheaf.upstream.reference.sheaf_diffusion_layer import SheafMessagePassing


    class HeatLayer(SheafMessagePassing):
        """One step of the heat equation."""

        def forward(self, x_0, incidence_1):
            delta = self.coboundary(x_0, incidence_1)
            return x_0 - self.propagate(self.propagate(x_0, delta), delta.transpose())
'''
HOP_LAYER = """
    import torch

    from topomodelx.base.conv import Conv


    class Hop(torch.nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.conv = Conv(channels, channels)

        def forward(self, x, adjacency_0):
            return x + self.conv(x, adjacency_0)
"""
HOP_MODEL = """
    import lazy_loader
    import torch
    from hop_layer import Hop


    class Hopper(torch.nn.Module):
        def __init__(self, in_channels, hidden_channels, out_channels):
            super().__init__()
            self.layer, self.readout = Hop(in_channels), torch.nn.Linear(in_channels, out_channels)

        def forward(self, x, adjacency_0):
            return self.readout(self.layer(x, adjacency_0))
"""

# Runs in the checkout, where topo_sheaf cannot be imported.
UPSTREAM_TESTS = """
import os, sys

sys.modules["topo_sheaf"] = None
import pytest, topomodelx

assert os.path.samefile(topomodelx.__path__[0], "topomodelx")
sys.exit(pytest.main(["-q", "-W", "error", "-p", "no:hypothesispytest", "test"]))
"""


def snapshot(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def run_in(checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    run = subprocess.run(
        [sys.executable, *arguments], cwd=checkout, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def printed(notebook):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return "".join("".join(each["text"]) for each in outputs if each.get("name") == "stdout")


def accuracy(path):
    return float(printed(json.loads(path.read_bytes())).rpartition("Test accuracy:")[2])


def test_the_exported_tests_pass_and_the_tutorials_learn(checkout, contribute):
    contribute(heat_layer=HEAT_LAYER, hop_layer=HOP_LAYER, hopper=HOP_MODEL)
    assert Path(LAYER) in export(checkout, "heat_layer:HeatLayer").written
    with (checkout / LAYER).open("a") as file:
        file.write("# Changed in review.\n")
    export(checkout, nn.SheafHSNLayer)
    assert (checkout / LAYER).read_text("utf-8").endswith("# Changed in review.\n")
    requirements = export(checkout, "hop_layer:Hop", "hopper:Hopper").requirements
    assert [name.replace("_", "-") for name in requirements] == ["lazy-loader"]

    for name in (
        "heat_layer",
        "heat",
        "nsd",
        "sheaf_hsn_layer",
        "sheaf_hsn",
        "hop_layer",
        "hopper",
    ):
        assert (checkout / f"test/nn/simplicial/test_{name}.py").is_file()
    assert "skipped" not in run_in(checkout, "-c", UPSTREAM_TESTS)
    for name in ("heat", "nsd", "sheaf_hsn"):  # Guessing gives one half.
        assert accuracy(checkout / f"tutorials/simplicial/{name}_train.ipynb") > 0.6
    assert [path for path, text in snapshot(checkout).items() if b"topo_sheaf" in text] == []
    copy = checkout / "topomodelx/nn/simplicial/hop_layer.py"
    assert copy.read_text() == Path("hop_layer.py").read_text()


def test_the_command_writes_a_request_and_replaces_files_only_when_told(
    checkout, capsys, monkeypatch
):
    monkeypatch.setitem(sys.modules, "topomodelx", None)  # The checkout's own is enough.
    before = snapshot(checkout)
    assert main(["export", str(checkout)]) == 0
    original = snapshot(checkout)
    changed = {path for path in original if original[path] != before.get(path)}
    assert changed == set(capsys.readouterr().out.splitlines()[:-2])
    assert changed == {
        LAYER,
        NOTEBOOK,
        "topomodelx/nn/simplicial/nsd.py",
        "test/nn/simplicial/test_sheaf_diffusion_layer.py",
        "test/nn/simplicial/test_nsd.py",
        "docs/api/nn/simplicial/sheaf_diffusion_layer.rst",
        "docs/api/nn/simplicial/nsd.rst",
        "docs/api/nn/simplicial/index.rst",
        "docs/_thumbnails/simplicial/nsd_train.png",
        "docs/conf.py",
        "pull_request_nsd.md",
    }
    assert original["docs/_thumbnails/simplicial/nsd_train.png"].startswith(b"\x89PNG")
    for path in (NOTEBOOK, "pull_request_nsd.md"):
        assert b"2202.04579" in original[path] and b"$$" in original[path]

    (checkout / LAYER).write_bytes(original[LAYER].replace(b"\n", b"\r\n"))
    (checkout / NOTEBOOK).write_bytes(original[NOTEBOOK].replace(b"Epoch 1:", b"Rerun 1:"))
    (checkout / "docs/_thumbnails/simplicial/nsd_train.png").write_bytes(b"A better drawing.")
    assert export(checkout).written == []

    (checkout / LAYER).write_text("# Mine.\n")
    (checkout / NOTEBOOK).write_text("Mine too.")
    (checkout / "pull_request_nsd.md").unlink()
    edited = snapshot(checkout)
    with pytest.raises(FileExistsError, match=f"(?s){LAYER}.*{NOTEBOOK}.*--overwrite"):
        export(checkout)
    assert snapshot(checkout) == edited
    assert len(export(checkout, overwrite=True).written) == 3
    thumbnail = {"docs/_thumbnails/simplicial/nsd_train.png": b"A better drawing."}
    assert snapshot(checkout) == original | thumbnail


@pytest.mark.tutorials
def test_jupyter_prints_what_the_notebook_shows(checkout, monkeypatch):
    import nbclient
    import nbformat

    export(checkout)
    notebook = nbformat.read(checkout / NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    shown = printed(notebook)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    executed = nbclient.execute(notebook, cwd=checkout)
    assert printed(executed) == shown
    assert "image/png" in executed.cells[-1].outputs[-1].data


@pytest.mark.parametrize("folder", ["missing", ".", "TopoModelX/topomodelx"])
def test_other_folders_are_refused(checkout, folder, capsys):
    before = sorted(checkout.parent.rglob("*"))
    assert main(["export", str(checkout.parent / folder)]) == 1
    assert "not a TopoModelX checkout" in capsys.readouterr().err
    assert sorted(checkout.parent.rglob("*")) == before


def test_an_installation_is_refused(checkout):
    (checkout / "TopoModelX-0.0.1.dist-info").mkdir()
    with pytest.raises(ValueError, match="installed"):
        export(checkout)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["SheafConvLayer"], "not among the reference classes.*To port it"),
        ([nn.BundleLayer], "not among the reference classes.*To port it"),
        (["NSD"], "is a model"),
        (["SheafHSNLayer", "NSD"], "not the model of SheafHSNLayer"),
        (["hop_layer:Hop", "hop_layer:Hop"], "modules of two names"),
        (["hop_layer:Skip"], "defines no class Skip.*Hop"),
        (["hop_layer.py:Hop"], "without .py"),
        (["absent:Hop"], "Found no Python module absent"),
        (["../hop_layer:Hop"], "expected module:Class"),
        (["__main__:Hop"], "running script"),
    ],
)
def test_other_names_are_refused(checkout, contribute, names, message):
    contribute(hop_layer=HOP_LAYER)
    with pytest.raises(ValueError, match=message):
        export(checkout, *names)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("import torch", "from topo_sheaf.nn import SheafLayer", ValueError, "line 1.*To port it"),
        ("import torch", "import topo_sheaf.upstream.reference.nsd", ValueError, "written as"),
        ("import torch", "import my_helpers", ValueError, "my_helpers.*move what they use"),
        ("import torch", "from . import helpers", ValueError, "move what they use"),
        ("import torch", "import torch as", ValueError, "valid Python 3.10"),
        ("import torch", "import topomodelx.absent", ImportError, "needs topomodelx.absent"),
        ("import torch", "import tomllib", ValueError, "also runs on Python 3.10"),
        ("x + self", "x / 0 + self", RuntimeError, "The loss is nan"),
        ("x, adjacency_0):", "x, laplacian_1):", ValueError, "no layer on nodes. To port it"),
        ("x + self", "x.T + self", RuntimeError, r"(?s)tutorial.*hop_layer\.py.*size of tensor"),
    ],
)
def test_a_module_that_cannot_go_upstream_writes_nothing(
    checkout, contribute, old, new, error, message
):
    contribute(hop_layer=HOP_LAYER.replace(old, new))
    before = snapshot(checkout)
    with pytest.raises(error, match=message):
        export(checkout, "hop_layer:Hop")
    assert snapshot(checkout) == before


def test_a_module_cannot_take_the_place_of_a_reference_that_it_needs(checkout, contribute):
    contribute(nsd_layer=HEAT_LAYER)
    with pytest.raises(ValueError, match=r"nsd\.py: rename your module"):
        export(checkout, "nsd_layer:HeatLayer", overwrite=True)
