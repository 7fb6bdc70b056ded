"""Pajek's format (Batagelj and Mrvar).

Networkx's reader does not serve: it merges vertices that share a label, fails on the unlisted
vertices that igraph writes, and takes the neighbours in an ``*Edgeslist`` for weights.
"""

import re
from typing import Any

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.formats.graphs import FILE_ID, from_records
from topo_sheaf.data.files.tables import GraphFile, listing

_WORD = re.compile(r'"([^"]*)"|(\S+)')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SECTIONS = ("*network", "*vertices", "*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
#: The file states this count and need not list the vertices, so its size does not bound it.
MAX_VERTICES = 20_000_000


def read_pajek(content: Content) -> GraphFile:
    """Read a network. If every vertex has a label of its own, that is its id."""
    lines = content.text.splitlines()
    with parsing(content.origin, "Pajek"):
        vertices, edges, skipped = _parse(lines)
        labels = {number: cells.get("label", "") for number, cells in vertices.items()}
        names = {number: number for number in vertices}
        if len({*labels.values(), ""}) > len(labels):
            names = labels
            for number, cells in vertices.items():
                cells[FILE_ID] = number
                del cells["label"]
        nodes = [(names[number], cells) for number, cells in vertices.items()]
        listed = [(names[u], names[v], cells) for u, v, cells, _ in edges]
        if is_directed := any(is_arc for *_, is_arc in edges):
            listed += [(names[v], names[u], cells) for u, v, cells, is_arc in edges if not is_arc]
        graph = from_records(content, nodes, listed)
    notes = (f"The file is read up to its section {listing(skipped)}.",) if skipped else ()
    return GraphFile(graph.nodes, graph.edges, notes=notes, is_directed=is_directed)


def _parse(lines: list[str]) -> tuple[dict[int, dict[str, Any]], list[Any], list[str]]:
    vertices: dict[int, dict[str, Any]] = {}
    edges: list[tuple[int, int, dict[str, Any], bool]] = []
    section, row, n_columns_skipped = "", 0, 0
    for line in lines:
        words = [quoted or plain for quoted, plain in _WORD.findall(line)]
        if not words or words[0].startswith("%"):
            continue
        if words[0].startswith("*"):
            section, row = words[0].lower(), 0
            if section not in _SECTIONS:
                return vertices, edges, [words[0]]
            if section == "*vertices":
                if vertices or int(words[1]) > MAX_VERTICES:
                    raise ValueError(f"one network of up to {MAX_VERTICES:,} vertices is expected")
                vertices = {number: {} for number in range(1, int(words[1]) + 1)}
                # The matrix of a two-mode network has a column for each vertex of the second mode.
                n_columns_skipped = int(words[2]) if words[2:] else 0
        elif section == "*vertices":
            vertices[int(words[0])].update(_vertex_attributes(words[1:]))
        elif section == "*matrix":
            row += 1
            weights = enumerate(map(float, words), n_columns_skipped + 1)
            edges += [
                (row, column, {"weight": weight}, True) for column, weight in weights if weight
            ]
        elif section.endswith("list"):
            edges += [(int(words[0]), int(word), {}, section == "*arcslist") for word in words[1:]]
        elif section in ("*edges", "*arcs"):
            weight = {"weight": words[2]} if words[2:] and _NUMBER.fullmatch(words[2]) else {}
            cells = weight | _pairs(words[2 + len(weight) :])
            edges.append((int(words[0]), int(words[1]), cells, section == "*arcs"))
    if not vertices:
        raise ValueError("it has no *Vertices")
    return vertices, edges, []


def _vertex_attributes(words: list[str]) -> dict[str, str]:
    """Read a label, skip a position and a shape, and read pairs of a name and a value."""
    rest = words[1:]
    while rest and _NUMBER.fullmatch(rest[0]):
        rest.pop(0)
    return _pairs(rest[len(rest) % 2 :]) | dict(zip(["label"], words, strict=False))


def _pairs(words: list[str]) -> dict[str, str]:
    return dict(zip(words[::2], words[1::2], strict=False))
