"""Finding the module that defines a class, and adapting its imports to TopoModelX."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

PACKAGE = "topomodelx.nn.simplicial"
REFERENCE = "topo_sheaf.upstream.reference"
REFERENCE_MODULES = {
    "SheafDiffusionLayer": "sheaf_diffusion_layer",
    "NSD": "nsd",
    "SheafHSNLayer": "sheaf_hsn_layer",
    "SheafHSN": "sheaf_hsn",
}
REFERENCE_MODELS = {"SheafDiffusionLayer": "NSD", "SheafHSNLayer": "SheafHSN"}

# What TopoModelX depends on, by the names under which it is imported.
_AVAILABLE = {
    *("gudhi", "matplotlib", "networkx", "numpy", "pandas", "requests", "scipy", "sklearn"),
    *("topomodelx", "toponetx", "torch", "torch_geometric", "tqdm"),
    *sys.stdlib_module_names,
}
_NEWER_THAN_3_10 = ("annotationlib", "compression", "tomllib")
_HOW_TO_PORT = (
    f"To port it, write a module with a subclass of SheafMessagePassing, from {REFERENCE}."
    "sheaf_diffusion_layer, or with a torch.nn.Module on topomodelx's Conv or MessagePassing. "
    'Then pass it as module:Class. "Offer it upstream" in docs/contributing.md has an example.'
)


@dataclass(frozen=True)
class Source:
    """A class called `name`, with the dotted name and the text of the module that defines it."""

    name: str
    module: str
    text: str

    @property
    def stem(self) -> str:
        """The name of the module's file, without its suffix."""
        return self.module.rpartition(".")[2]

    @property
    def destination(self) -> str:
        """The dotted name of the module in TopoModelX."""
        return f"{PACKAGE}.{self.stem}"

    @property
    def path(self) -> str:
        """The path of the module in a checkout."""
        return f"{self.destination.replace('.', '/')}.py"

    @property
    def is_reference(self) -> bool:
        """Whether this is one of our reference layers or models."""
        return self.module.startswith(f"{REFERENCE}.")

    @property
    def docstring(self) -> str:
        """The docstring of the class, or nothing."""
        return ast.get_docstring(_classes(self.text)[self.name]) or ""

    def imports(self) -> Iterator[tuple[str, ast.stmt]]:
        """Yield the absolute name of each module that is imported, with the import statement."""
        parents = self.module.split(".")
        for node in ast.walk(ast.parse(self.text)):
            if isinstance(node, ast.Import):
                yield from ((alias.name, node) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield ".".join(filter(None, [*parents[: -node.level], node.module])), node


def find(given: str | type, checkout: Path) -> Source:
    """Read the module of a class, of the name of a reference class, or of ``"module:Class"``."""
    if isinstance(given, type):
        given = f"{given.__module__}:{given.__qualname__}"
    module, colon, name = str(given).rpartition(":")
    if not colon or module.partition(".")[0] == "topo_sheaf":
        if name not in REFERENCE_MODULES:
            raise ValueError(
                f"{name!r} is not among the reference classes, which are "
                f"{', '.join(REFERENCE_MODULES)}. {_HOW_TO_PORT}"
            )
        file = Path(__file__).with_name("reference") / f"{REFERENCE_MODULES[name]}.py"
        return Source(name, f"{REFERENCE}.{file.stem}", file.read_text("utf-8"))
    if module == "__main__" or not all(map(str.isidentifier, [*module.split("."), name])):
        raise ValueError(
            f"Cannot export {given!r}: expected module:Class, such as my_layer:MyLayer, for a "
            "class at the top level of a module other than the running script."
        )
    file = _file_of(module, checkout)
    try:
        text = file.read_text("utf-8-sig")
        classes = _classes(text)
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{file} must be valid Python 3.10 in UTF-8: {error}.") from None
    if name not in classes:
        raise ValueError(
            f"{file} defines no class {name} (its classes: {', '.join(classes) or 'none'}). Give "
            "the module that holds the class statement."
        )
    return Source(name, module, text)


def _classes(text: str) -> dict[str, ast.ClassDef]:
    body = ast.parse(text, feature_version=(3, 10)).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def _file_of(module: str, checkout: Path) -> Path:
    for folder in (Path.cwd(), checkout):
        if (file := folder / f"{module.replace('.', '/')}.py").is_file():
            return file
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:
        spec = None
    if spec is None or not str(spec.origin).endswith(".py"):
        raise ValueError(
            f"Found no Python module {module} in the current folder, the checkout or the Python "
            "path. Write its dotted name without .py, as in my_layer:MyLayer."
        )
    return Path(str(spec.origin))


def new_requirements(source: Source, moved: Mapping[str, str]) -> set[str]:
    """Return the packages that `source` imports and TopoModelX does not depend on.

    An import that is neither an installed package nor among the `moved` modules is refused.
    """
    requirements = set()
    for module, node in source.imports():
        package, where = module.partition(".")[0], f"{source.module}, line {node.lineno},"
        if module in moved:
            if isinstance(node, ast.Import):
                raise ValueError(f"{where} must be written as 'from {module} import ...'.")
        elif package == "topo_sheaf":
            raise ValueError(f"{where} imports {module}, which TopoModelX lacks. {_HOW_TO_PORT}")
        elif package in _NEWER_THAN_3_10:
            raise ValueError(f"{where} imports {module}, but TopoModelX also runs on Python 3.10.")
        elif package not in _AVAILABLE:
            if not (installed := packages_distributions().get(package)):
                raise ValueError(
                    f"{where} imports {module}, which is no installed package. Only the modules "
                    "of the layer and the model are copied: move what they use into them, or "
                    "install the package."
                )
            requirements.add(installed[0])
    return requirements


def relocated(source: Source, moved: Mapping[str, str]) -> str:
    """Return the text of `source`, with its imports from `moved` modules under their new names."""
    lines = source.text.split("\n")
    for module, node in source.imports():
        if module in moved:
            row, new = node.lineno - 1, f"from {moved[module]} "
            lines[row] = re.sub(r"\bfrom\s+[\w.]+\s", new, lines[row], count=1)
    return _with_own_imports_last("\n".join(lines))


def _with_own_imports_last(text: str) -> str:
    """Gather the leading imports from topomodelx in a sorted last group, as its ruff asks."""
    lines, tree = text.split("\n"), ast.parse(text)
    own: list[tuple[bool, str, list[str]]] = []
    others: list[str] = []
    body = tree.body[ast.get_docstring(tree) is not None :]
    start = end = body[0].lineno - 1
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        statement, end = lines[end : node.end_lineno], node.end_lineno or end
        module = node.names[0].name if isinstance(node, ast.Import) else node.module or ""
        if module.partition(".")[0] == "topomodelx":
            is_from = isinstance(node, ast.ImportFrom)
            own.append((is_from, module, [line for line in statement if line.strip()]))
        else:
            others += statement
    groups = "\n".join(others), "\n".join(line for *_, part in sorted(own) for line in part)
    header = "\n\n".join(group.strip("\n") for group in groups if group)
    return "\n".join([*lines[:start], header, *lines[end:]]) if own else text
