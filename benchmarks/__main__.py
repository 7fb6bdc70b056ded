"""Run benchmarks, print their tables, and write them between their markers in docs/."""

from importlib import import_module
from typing import Literal, get_args

import tyro

from benchmarks.pages import DOCS, rewrite

Suite = Literal[
    "epochs",
    "floor",
    "hsn",
    "simplicial",
    "maps",
    "interfaces",
    "commands",
    "interop",
    "lifting",
    "reading",
    "links",
    "family",
    "copresheaf",
    "analysis",
    "flows",
    "hypergraphs",
    "scaling",
    "targets",
    "graph_sets",
    "edge_features",
    "direction",
]


def main(suites: tuple[Suite, ...] = get_args(Suite), /) -> None:
    """Time the given suites, or all of them, on an otherwise idle machine."""
    for suite in suites:
        text = import_module(f"benchmarks.{suite}").run(DOCS / "images")
        print(text, end="\n\n", flush=True)
        rewrite(f"benchmark: {suite}", text)


if __name__ == "__main__":
    tyro.cli(main)
