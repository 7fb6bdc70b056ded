"""A script that runs notebook cells, and records what they print and draw.

It reads a JSON list of code from stdin, and writes the outputs of each cell, in the notebook
format, to the file that its argument names. Modules in the current folder come first.
"""

import base64
import contextlib
import io
import json
import sys
from pathlib import Path
from typing import Any


def run(code: str, namespace: dict[str, Any]) -> list[dict[str, Any]]:
    """Run one cell, and return its printed text and its figures."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, "<cell>", "exec"), namespace)
    outputs: list[dict[str, Any]] = []
    if text := printed.getvalue().splitlines(keepends=True):
        outputs.append({"name": "stdout", "output_type": "stream", "text": text})
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            pyplot.figure(number).savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
            data = {"image/png": base64.b64encode(image.getvalue()).decode()}
            outputs.append({"data": data, "metadata": {}, "output_type": "display_data"})
        pyplot.close("all")
    return outputs


if __name__ == "__main__":
    sys.path.insert(0, str(Path.cwd()))
    sys.modules["topo_sheaf"] = None  # type: ignore[assignment]  # TopoModelX will not have it.
    names = {"__name__": "__main__"}
    Path(sys.argv[1]).write_text(json.dumps([run(code, names) for code in json.load(sys.stdin)]))
