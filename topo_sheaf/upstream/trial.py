"""Running exported code in a scratch copy of the checkout, before anything is written."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from topo_sheaf.upstream.sources import Source

MATRICES = ("incidence_1", "adjacency_0", "incidence_2")
_TIMEOUT = 1000  # Seconds, which is what TopoModelX's tests give a cell.

# Prints the names of the matrices that a class takes, or null if it cannot be built and called.
_INSPECTION = """
import inspect, json, torch
from {module} import {name} as kind

def matrices():
    if not issubclass(kind, torch.nn.Module):
        return None
    forward = inspect.signature(kind.forward)
    names = [name for name in {matrices} if name in forward.parameters]
    try:
        inspect.signature(kind).bind(*{widths})
        forward.bind("self", "x_0", **dict.fromkeys(names))
    except TypeError:
        return None
    return names

print(json.dumps(matrices()))
"""


class Trial:
    """A copy of the `topomodelx` package of `checkout` in the folder `scratch`."""

    def __init__(self, checkout: Path, scratch: Path) -> None:
        self.folder = scratch
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(checkout / "topomodelx", scratch / "topomodelx", ignore=ignored)

    def add(self, path: str, text: str) -> None:
        """Write a module into the copy."""
        (self.folder / path).write_text(text, "utf-8")

    def run(self, cells: Sequence[str], purpose: str) -> list[list[dict[str, Any]]]:
        """Run `cells` in a new Python process, and return the notebook outputs of each."""
        script, outputs = Path(__file__).with_name("_run_cells.py"), self.folder / "outputs.json"
        outputs.unlink(missing_ok=True)
        try:
            process = subprocess.run(
                [sys.executable, "-P", script, outputs],
                input=json.dumps(cells),
                cwd=self.folder,
                # With one thread, sums keep their order, and the same code prints the same text.
                env=os.environ | {"MPLBACKEND": "agg", "OMP_NUM_THREADS": "1"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"Nothing was written: {purpose} took over {_TIMEOUT} s.") from None
        if outputs.exists():
            return json.loads(outputs.read_text("utf-8"))
        report = process.stderr.rpartition("Traceback (most recent call last):")[2]
        report = report.replace(f"{self.folder}{os.sep}", "").rstrip()
        if missing := re.search(r"^ModuleNotFoundError: No module named '([\w.]+)'", report, re.M):
            raise ImportError(
                f"Nothing was written, because {purpose} needs {missing[1]}, which is neither in "
                f"the checkout nor installed for {sys.executable}. Install it and export again."
            )
        frames = report[max(report.find('  File "<cell>"'), 0) :]
        raise RuntimeError(f"Nothing was written, because {purpose} failed:\n{frames}")

    def matrices(self, source: Source, role: str, widths: tuple[str, ...]) -> list[str]:
        """Check that the class can be built from `widths`, and name the matrices that it takes."""
        code = _INSPECTION.format(
            module=source.destination, name=source.name, matrices=MATRICES, widths=widths
        )
        ((printed, *_),) = self.run([code], f"importing {source.name}")
        if not (names := json.loads(printed["text"][-1])):
            raise ValueError(
                f"{source.name} is no {role} on nodes. To port it, make it a torch.nn.Module that "
                f"is built as {source.name}({', '.join(widths)}), and whose forward takes the "
                f"nodes' features and then some of {', '.join(MATRICES)}, under those names. Give "
                "any other parameter a default."
            )
        return names
