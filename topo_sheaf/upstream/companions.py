"""What goes with a layer in a pull request: a model, tests, a tutorial, API pages and a text."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from topo_sheaf.upstream.sources import PACKAGE, REFERENCE, Source

_TEMPLATES = Path(__file__).with_name("templates")
_LINE_LENGTH = 88  # TopoModelX's formatter wraps longer lines.
_MATRIX_DOCS = {
    "incidence_1": ("(n_nodes, n_edges)", "Incidence matrix :math:`B_1`."),
    "adjacency_0": ("(n_nodes, n_nodes)", "Adjacency matrix of the nodes."),
    "incidence_2": ("(n_edges, n_triangles)", "Incidence matrix :math:`B_2`."),
}


def _fill(template: str, **fields: str) -> str:
    return Template((_TEMPLATES / f"{template}.txt").read_text("utf-8")).substitute(fields)


def _import_of(source: Source) -> str:
    line = f"from {source.destination} import {source.name}"
    wrapped = f"from {source.destination} import (\n    {source.name},\n)"
    return line if len(line) <= _LINE_LENGTH else wrapped


def scaffolded_model(layer: Source, matrices: Sequence[str]) -> Source:
    """Write a model for a layer that has none: an encoder, a stack of layers and a readout."""
    name, stem = layer.name.removesuffix("Layer"), layer.stem.removesuffix("_layer")
    name = name if name not in ("", layer.name) else f"{layer.name}Model"
    stem = stem if stem not in ("", layer.stem) else f"{layer.stem}_model"
    text = _fill(
        "model",
        name=name,
        layer=layer.name,
        import_line=_import_of(layer),
        parameters=", ".join(matrices),
        arguments="\n".join(f"{' ' * 16}{each}={each}," for each in matrices),
        docs="\n".join(
            "        {} : torch.sparse, shape = {}\n            {}".format(
                each, *_MATRIX_DOCS[each]
            )
            for each in matrices
        ),
    )
    return Source(name, f"{PACKAGE}.{stem}", text)


def unit_tests(source: Source, matrices: Sequence[str], is_model: bool) -> str:
    """Write the tests that any layer or model should pass, and a reference layer's own."""
    imports, own = _import_of(source), ""
    if source.is_reference and not is_model:
        own = _fill("reference_tests") + _fill(f"{source.stem}_tests")
        if source.name == "SheafHSNLayer":
            imports = f"from {PACKAGE}.hsn_layer import HSNLayer\n{imports}"
    kinds = '[{"maps": maps} for maps in ("diagonal", "orthogonal", "general")]'
    shared = _fill(
        "tests",
        name=source.name,
        imports=imports,
        matrices=json.dumps(list(matrices)),
        options=kinds if source.is_reference else "[{}]",
        widths="CHANNELS, 24, 3" if is_model else "CHANNELS",
        out_channels="3" if is_model else "CHANNELS",
    )
    return shared + own


def api_page(source: Source) -> str:
    """Write the page of the API reference for the module of `source`."""
    title = f"{source.name}\n{'=' * len(source.name)}"
    return f"{title}\n\n.. automodule:: {source.destination}\n    :members:\n"


def description(layer: Source) -> str:
    """Turn the introduction and the references in the docstring of `layer` into Markdown."""
    introduction, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", layer.docstring, flags=re.M)
    references = dict(zip(parts[::2], parts[1::2], strict=True)).get("References", "")
    text = re.sub(
        r"^\.\. math::(.*\n(?:\n?[ ]+.*\n)*)",
        lambda match: f"$$\n{' '.join(match[1].split())}\n$$\n",
        f"{introduction}\n",
        flags=re.M,
    )
    text = re.sub(r":math:`(.*?)`", r"$\1$", text, flags=re.S).replace("]_", "]")
    cited = [" ".join(each.split()) for each in re.split(r"^\.\. ", references, flags=re.M)]
    return "\n\n".join(filter(None, [text.strip(), *cited]))


def tutorial(layer: Source, model: Source, matrices: Sequence[str]) -> list[tuple[str, str]]:
    """Return the type and the text of each cell of the tutorial."""
    fields = {
        "model": model.name,
        "description": description(layer),
        "import_line": _import_of(model),
        "matrices": "\n".join(
            f'    "{name}": from_sparse(domain.{name[:-2]}_matrix(rank={name[-1]})),'
            for name in matrices
        ),
    }
    template = (_TEMPLATES / "tutorial.txt").read_text("utf-8")
    _, *parts = re.split(r"^%% (\w+)\n", template, flags=re.M)
    cells = zip(parts[::2], parts[1::2], strict=True)
    return [(kind, Template(text).substitute(fields).strip()) for kind, text in cells]


def notebook(cells: Sequence[tuple[str, str]], outputs: Sequence[list[dict[str, Any]]]) -> str:
    """Write a notebook, given the outputs of each of its code cells."""
    results, entries = enumerate(outputs, start=1), []
    for kind, text in cells:
        entry: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": text.splitlines(True)}
        if kind == "code":
            entry["execution_count"], entry["outputs"] = next(results)
        entries.append(entry)
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    language = {"name": "python", "pygments_lexer": "ipython3"}
    metadata = {"kernelspec": kernel, "language_info": language}
    content = {"cells": entries, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def cells_of(notebook: bytes) -> list[tuple[str, str]]:
    """Return the type and the text of each cell, or nothing if this is no notebook."""
    try:
        cells = json.loads(notebook)["cells"]
        return [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (ValueError, LookupError, TypeError):
        return []


def request_text(layer: Source, model: Source, paths: Sequence[str], needs: Sequence[str]) -> str:
    """Write the title and the body of the pull request that adds the files at `paths`."""
    imported = {module for source in (layer, model) for module, _ in source.imports()}
    bases = sorted(module for module in imported - {layer.module} if module.startswith(REFERENCE))
    return _fill(
        "request",
        layer=layer.name,
        model=model.name,
        stem=model.stem,
        bases="".join(f" It builds on `{base.replace(REFERENCE, PACKAGE)}`." for base in bases),
        description=description(layer),
        files="\n".join(f"- `{path}`" for path in paths),
        dependencies=f"New dependencies: {', '.join(needs)}." if needs else "No new dependencies.",
        tests=" ".join(path for path in paths if path.startswith("test/")),
    )
