import shutil
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture
def checkout(tmp_path):
    """A folder with a copy of the installed topomodelx, and small index files in its manner."""
    installed, root = Path(find_spec("topomodelx").origin).parent, tmp_path / "TopoModelX"
    shutil.copytree(installed, root / "topomodelx", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "docs/api/nn/simplicial").mkdir(parents=True)
    (root / "docs/api/nn/simplicial/index.rst").write_text(".. toctree::\n\n   hsn\n   san")
    (root / "docs/conf.py").write_text("nbsphinx_thumbnails = {\n}\n")
    return root


@pytest.fixture
def contribute(tmp_path, monkeypatch):
    """Write modules into the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(**modules):
        for name, text in modules.items():
            Path(f"{name}.py").write_text(textwrap.dedent(text).lstrip(), "utf-8")

    return write
