"""Imports run one way, in the order that the contributing guide lists the folders."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs" / "contributing.md").read_text("utf-8").partition("## The architecture")[2]
ROWS = re.findall(r"^\| (`.*?) \|", GUIDE.partition("\n## ")[0], re.MULTILINE)
LEVELS = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"`(\w+)", row)}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if found := re.match(r"topo_sheaf\.([a-z]\w*)", prefix + alias.name):
                    yield found[1]


def test_no_part_imports_one_above_it():
    package = ROOT / "topo_sheaf"
    parts = {
        path: path.relative_to(package).parts[0].removesuffix(".py")
        for path in package.rglob("*.py")
    }
    assert {part for part in parts.values() if not part.startswith("_")} == set(LEVELS)
    upward = [
        f"{path.relative_to(package)} imports {other}"
        for path, part in parts.items()
        if part in LEVELS
        for other in imported_parts(path)
        if LEVELS[other] < LEVELS[part]
    ]
    assert not upward
