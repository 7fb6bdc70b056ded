"""Writing a pull request into a TopoModelX checkout."""

import base64
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from topo_sheaf._files import write_atomically
from topo_sheaf.upstream import companions, indexes, sources
from topo_sheaf.upstream.sources import PACKAGE, REFERENCE, REFERENCE_MODELS, Source
from topo_sheaf.upstream.trial import Trial

_MODEL_WIDTHS = ("in_channels", "hidden_channels", "out_channels")
_MOVED = {f"{REFERENCE}.{m}": f"{PACKAGE}.{m}" for m in sources.REFERENCE_MODULES.values()}


class Export(NamedTuple):
    """What `export` did. Paths are relative to the checkout.

    Attributes
    ----------
    written, unchanged : list of pathlib.Path
        The files that were written, and those that were already right.
    requirements : list of str
        The packages that these files import, and TopoModelX does not yet depend on.
    """

    written: list[Path]
    unchanged: list[Path]
    requirements: list[str]


def export(
    checkout: str | os.PathLike[str],
    layer: str | type = "SheafDiffusionLayer",
    model: str | type | None = None,
    *,
    overwrite: bool = False,
) -> Export:
    """Write everything that a pull request for a layer on nodes needs into a TopoModelX checkout.

    That is the layer, its model, their tests and API pages, a tutorial with its outputs, and the
    text of the request. The tutorial is first run in a scratch copy of the checkout, so this
    executes the layer's code. Nothing is written if it fails.

    Parameters
    ----------
    checkout : path
        The folder that holds ``topomodelx/``.
    layer : str or type
        ``"SheafDiffusionLayer"``, ``"SheafHSNLayer"``, or your own class or ``"module:Class"``.
        Its module may import TopoModelX and `topo_sheaf.upstream.reference`, but no other part of
        `topo_sheaf`. It is built as ``layer(channels)``, and called with the nodes' features and
        some of ``incidence_1``, ``adjacency_0`` and ``incidence_2``.
    model : str or type, optional
        The same for a model, built as ``model(in_channels, hidden_channels, out_channels)``. By
        default, a reference layer has its own model, and one is written for your layer.
    overwrite : bool
        Whether to replace files that exist with other content.

    Raises
    ------
    ValueError
        If `checkout` is no TopoModelX checkout, or the layer has to be ported first.
    FileExistsError
        If a file would change and `overwrite` is false.
    ImportError, RuntimeError
        If the tutorial needs a package that is not installed, or fails.
    """
    root = _checked_root(checkout)
    pair = _layer_and_model(layer, model, root)
    with tempfile.TemporaryDirectory() as scratch:
        draft = _Draft(root, Path(scratch), overwrite)
        draft.add(*pair)
    written = [path for path in draft.files if not draft.is_current(path)]
    for path in written:
        write_atomically(root / path, draft.files[path])
    unchanged = [Path(path) for path in draft.files if path not in written]
    return Export([*map(Path, written)], unchanged, sorted(draft.requirements))


def _checked_root(checkout: str | os.PathLike[str]) -> Path:
    root = Path(checkout).expanduser()
    for path in ("topomodelx/base/message_passing.py", "topomodelx/nn/simplicial/__init__.py"):
        if not (root / path).is_file():
            raise ValueError(
                f"{root} is not a TopoModelX checkout: it has no {path}. Give the top "
                "folder of a clone of https://github.com/pyt-team/TopoModelX."
            )
    if any(file.name.lower().startswith("topomodelx-") for file in root.glob("*.dist-info")):
        raise ValueError(f"{root} holds an installed TopoModelX, not a checkout: give a clone.")
    return root


def _layer_and_model(
    given_layer: str | type, given_model: str | type | None, root: Path
) -> tuple[Source, Source | None]:
    layer = sources.find(given_layer, root)
    own_model = REFERENCE_MODELS.get(layer.name) if layer.is_reference else None
    if layer.is_reference and not own_model:
        raise ValueError(
            f"{layer.name} is a model: give the layer {' or '.join(REFERENCE_MODELS)}."
        )
    if not (given_model := given_model or own_model):
        return layer, None
    model = sources.find(given_model, root)
    if model.is_reference and model.name != own_model:
        raise ValueError(f"{model.name} is not the model of {layer.name}: leave out the model.")
    if model.stem == layer.stem:
        raise ValueError(f"TopoModelX wants {model.name} and its layer in modules of two names.")
    return layer, model


class _Draft:
    """The content that each file of the checkout at `root` should have, by its path."""

    def __init__(self, root: Path, scratch: Path, overwrite: bool) -> None:
        self.root, self.overwrite, self.trial = root, overwrite, Trial(root, scratch)
        self.files: dict[str, bytes] = {}
        self.requirements: set[str] = set()

    def existing(self, path: str) -> bytes | None:
        """Return what the checkout holds at `path`, if anything."""
        try:
            return (self.root / path).read_bytes()
        except FileNotFoundError:
            return None

    def is_current(self, path: str) -> bool:
        """Say whether the checkout has the drafted file, up to the line endings that git sets."""
        old = self.existing(path)
        return old is not None and old.splitlines() == self.files[path].splitlines()

    def add(self, layer: Source, model: Source | None) -> None:
        """Draft a layer, its model and their companions."""
        moved = _MOVED | {layer.module: layer.destination}
        given = [layer, model] if model else [layer]
        needs = {name for source in given for name in sources.new_requirements(source, moved)}
        self.requirements |= needs
        for source in given:
            self._add_references(source, besides=layer)

        texts = {source.path: sources.relocated(source, moved) for source in given}
        for path, text in texts.items():
            self.trial.add(path, text)
        to_layer = to_model = self.trial.matrices(layer, "layer", ("channels",))
        if model is None:
            model = companions.scaffolded_model(layer, to_layer)
            texts[model.path] = model.text
            self.trial.add(model.path, model.text)
        elif not model.is_reference:
            to_model = self.trial.matrices(model, "model", _MODEL_WIDTHS)
        for source, matrices in ((layer, to_layer), (model, to_model)):
            tests = companions.unit_tests(source, matrices, is_model=source is model)
            texts[f"test/nn/simplicial/test_{source.stem}.py"] = tests
            texts[f"docs/api/nn/simplicial/{source.stem}.rst"] = companions.api_page(source)
        for path, text in texts.items():
            if self.files.get(path) not in (None, text.encode()):
                raise ValueError(f"A reference layer needs {path}: rename your module.")

        name = f"{model.stem}_train"
        notebook = f"tutorials/simplicial/{name}.ipynb"
        thumbnail = f"docs/_thumbnails/simplicial/{name}.png"
        request = companions.request_text(layer, model, sorted([*texts, notebook]), sorted(needs))
        texts[f"pull_request_{model.stem}.md"] = request
        self.files |= {path: text.encode() for path, text in texts.items()}

        cells, old = companions.tutorial(layer, model, to_model), self.existing(notebook)
        same_cells = old is not None and companions.cells_of(old) == cells
        differing = [p for p in texts if self.existing(p) is not None and not self.is_current(p)]
        self._check_overwrite(differing + [notebook] * (old is not None and not same_cells))

        image = self.existing(thumbnail)  # An author may have drawn a better one, so it stays.
        is_fresh = same_cells and self.is_current(layer.path) and self.is_current(model.path)
        if not (is_fresh and image):
            code = [text for kind, text in cells if kind == "code"]
            outputs = self.trial.run(code, f"the tutorial for {model.name}")
            old = old if is_fresh else companions.notebook(cells, outputs).encode()
            image = image or base64.b64decode(outputs[-1][-1]["data"]["image/png"])
        self.files |= {notebook: old or b"", thumbnail: image}
        self._add_to_indexes([layer.stem, model.stem], name)

    def _add_references(self, source: Source, besides: Source) -> None:
        """Draft the reference layers that `source` imports, unless the checkout has them."""
        imported = {module for module, _ in source.imports()} - {besides.module}
        for names in REFERENCE_MODELS.items():
            layer, model = (sources.find(name, self.root) for name in names)
            used = [each for each in (layer, model) if each.module in imported]
            if any(not (self.trial.folder / each.path).exists() for each in used):
                self.add(layer, model)

    def _check_overwrite(self, differing: list[str]) -> None:
        if differing and not self.overwrite:
            raise FileExistsError(
                f"Nothing was written, because these files in {self.root} hold something else:\n  "
                + "\n  ".join(differing)
                + "\nTo replace them, pass --overwrite (overwrite=True in Python)."
            )

    def _add_to_indexes(self, pages: list[str], notebook: str) -> None:
        def text(path: str) -> str:
            return (self.files.get(path) or self.existing(path) or b"").decode()

        self.files[indexes.API_INDEX] = indexes.with_pages(text(indexes.API_INDEX), pages).encode()
        if config := text(indexes.SPHINX_CONFIG):
            self.files[indexes.SPHINX_CONFIG] = indexes.with_thumbnail(config, notebook).encode()
