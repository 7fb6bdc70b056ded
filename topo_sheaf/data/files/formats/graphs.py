"""Graphs with attributes: GraphML, GEXF, GML, node-link JSON and networkx's edge lists."""

from __future__ import annotations

import copy
import io
import json
import operator
import re
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import pyarrow as pa

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.tables import GraphFile, Table, listing

if TYPE_CHECKING:
    import networkx as nx

Attributes = Mapping[str, Any]

_GRAPHML, _GEXF = "http://graphml.graphdrawing.org/xmlns", "http://www.gexf.net/1.2draft"
#: The column for a file's own numbers or ids, where something else gives the nodes their ids.
FILE_ID = "file_id"
#: Marks the name of a GEXF attribute whose value changes over time.
_CHANGING = "changing over time: "
_GML_GRAPH = re.compile(r"^\s*graph\s*\[", re.MULTILINE)
_GML_NUMBER = re.compile(r'"[^"]*"|(?<=\s)(?:([+-]?\d+)([eE][+-]?\d+)|((?i:[+-]?inf|nan)))(?=\s)')


def read_graphml(content: Content) -> GraphFile:
    """Read GraphML, as networkx, Gephi, igraph and yEd write it."""
    import networkx as nx

    with parsing(content.origin, "GraphML"):
        root, ids = _parse_xml(content, _GRAPHML)
        for key in root.iterfind("{*}key"):
            key.set("attr.name", key.get("attr.name", key.get("id", "")))
        for value in (*root.iterfind(".//{*}data"), *root.iterfind(".//{*}default")):
            value.text = (value.text or "").strip() or None
        _unmix_directions(root, "edgedefault", "directed")
        if len(graphs := root.findall("{*}graph")) > 1:
            raise ValueError(f"it holds {len(graphs)} graphs, and one is expected")
        return _from_networkx(content, nx.read_graphml(_to_stream(root)), ids)


def read_gexf(content: Content) -> GraphFile:
    """Read any version of GEXF, without its drawing and its time spans."""
    import networkx as nx

    with parsing(content.origin, "GEXF"):
        root, ids = _parse_xml(content, _GEXF)
        for element in root.iter():
            for name in ("start", "end"):
                element.attrib.pop(name, None)
            for child in element.findall("{*}spells"):
                element.remove(child)
        _unmix_directions(root, "defaultedgetype", "type")
        for attribute in root.iterfind(".//{*}attribute"):
            attribute.set("type", "string")  # Version 1.3 has types that networkx lacks.
        for changing in root.iterfind(".//{*}attributes[@mode='dynamic']"):
            changing.set("mode", "static")
            for attribute in changing:
                attribute.set("title", f"{_CHANGING}{attribute.get('title')}")
        return _from_networkx(content, nx.read_gexf(_to_stream(root)), ids)


def _parse_xml(content: Content, namespace: str) -> tuple[ElementTree.Element, list[str]]:
    """Return the document in the namespace that networkx knows, and its nodes' ids.

    Each version and each writer has a namespace of its own. Networkx merges repeated nodes and
    adds unknown ones, so the ids are listed here, where such faults still show.
    """
    root = ElementTree.parse(content.stream).getroot()
    own = root.tag[: root.tag.find("}") + 1]
    for element in root.iter():
        if "}" not in (name := element.tag.removeprefix(own)):
            element.tag = f"{{{namespace}}}{name}"
    return root, [node.attrib["id"] for node in root.iter(f"{{{namespace}}}node")]


def _unmix_directions(root: ElementTree.Element, default: str, own: str) -> None:
    """If any edge is an arc, list the others in both directions, as networkx takes no mixture."""
    graphs = root.findall(".//{*}graph")
    usual = graphs[0].get(default) if graphs else None
    edges = [(parent, edge) for parent in root.iter() for edge in parent.findall("{*}edge")]
    is_arc = [edge.attrib.pop(own, usual) in ("true", "directed") for _, edge in edges]
    for graph in graphs:
        graph.set(default, "directed" if any(is_arc) else "undirected")
    for parent, edge in compress(edges, map(operator.not_, is_arc)) if any(is_arc) else ():
        parent.append(reverse := copy.deepcopy(edge))
        reverse.attrib = {
            **edge.attrib,
            "source": edge.attrib["target"],
            "target": edge.attrib["source"],
        }


def _to_stream(root: ElementTree.Element) -> io.BytesIO:
    return io.BytesIO(ElementTree.tostring(root))


def read_gml(content: Content) -> GraphFile:
    """Read GML. If every node has a label of its own, that is its id, as in networkx."""
    import networkx as nx

    def strict(number: re.Match[str]) -> str:
        """Spell 1e-05, Inf and NaN, which igraph and Gephi write, as networkx reads them."""
        return f"{number[1]}.0{number[2]}" if number[1] else (number[3] or "").upper() or number[0]

    text = _GML_NUMBER.sub(strict, content.text)
    text = _GML_GRAPH.sub(r"\g<0> multigraph 1 ", text, 1)  # Few writers declare repeated edges.
    with parsing(content.origin, "GML"):
        graph = nx.parse_gml(text, label=None)
        names = {node: str(label) for node, label in graph.nodes(data="label", default="")}
        if len({*names.values(), ""}) > len(names):
            for node, attributes in graph.nodes.items():
                del attributes["label"]
                attributes[FILE_ID] = node
            graph = nx.relabel_nodes(graph, names)
        return _from_networkx(content, graph, graph)


def is_networkx_edge_list(content: Content) -> bool:
    """Whether the lines are like ``0 1 {'weight': 4}``, which `write_edgelist` gives by default."""
    return re.match(r"(#.*\n)*\S+ \S+ \{.*\}\r?(\n|$)", content.text) is not None


def read_networkx_edge_list(content: Content) -> GraphFile:
    """Read such a list. Its attributes are parsed as literals, and never run."""
    import networkx as nx

    with parsing(content.origin, "a networkx edge list", "Write it with data=False."):
        lines = re.sub(
            r"(?m)^#(?!\S+ \S+ \{).*|np\.\w+\(([^()]*)\)", r"\1", content.text
        ).splitlines()
        graph = nx.parse_edgelist(lines, comments=None, create_using=nx.MultiDiGraph)
    return from_records(content, None, graph.edges(data=True))


def read_node_link(content: Content) -> GraphFile:
    """Read the JSON of networkx and D3, or of Gephi, which has "key" and "attributes"."""

    def flat(record: dict[str, Any]) -> dict[str, Any]:
        nested = record.pop("attributes", {})
        return {**nested, **record}

    remedy = 'Give an object with a list of "nodes" and a list of "links" or "edges".'
    text = content.text
    with parsing(content.origin, "node-link JSON", remedy):
        graph = json.loads(text)
        nodes = [flat(node) for node in graph["nodes"]]
        edges = [flat(edge) for edge in graph["links" if "links" in graph else "edges"]]
        # Nodes without an id are linked by their place in the list.
        key = next((key for key in ("id", "key") if key in nodes[0]), None)
        return from_records(
            content,
            [(node.pop(key) if key else place, node) for place, node in enumerate(nodes)],
            [(edge.pop("source"), edge.pop("target"), edge) for edge in edges],
            graph.get("directed", graph.get("options", {}).get("type") != "undirected"),
        )


def _from_networkx(content: Content, graph: nx.Graph, ids: Iterable[Any]) -> GraphFile:
    node_default, edge_default = (graph.graph.get(f"{k}_default", {}) for k in ("node", "edge"))
    nodes = [(name, node_default | graph.nodes.get(name, {})) for name in ids]
    edges = [(u, v, edge_default | attributes) for u, v, attributes in graph.edges(data=True)]
    return from_records(content, nodes, edges, graph.is_directed())


def from_records(
    content: Content,
    nodes: Iterable[tuple[Any, Attributes]] | None,
    edges: Iterable[tuple[Any, Any, Attributes]],
    is_directed: bool = True,
) -> GraphFile:
    """Make a column of each attribute. A list of numbers gives a column for each of them."""
    nested: list[str] = []

    def table(kind: str, keys: list[str], rows: list[Any]) -> Table:
        columns = {key: _as_text(row[place] for row in rows) for place, key in enumerate(keys)}
        for name in dict.fromkeys(name for row in rows for name in row[-1]):
            default = 1 if (kind, name) == ("edge", "weight") else None
            values = [row[-1].get(name, default) for row in rows]
            name = f"file_{name}" if name in keys else name
            if all(map(_is_vector, values)) and any(values):
                columns[name] = pa.array(values, pa.list_(pa.float64()))
            elif name.startswith(_CHANGING) or any(isinstance(v, dict | list) for v in values):
                nested.append(name.removeprefix(_CHANGING))
            else:
                columns[name] = _as_text(values)
        return Table.of(f"{content.origin} ({kind}s)", columns.items())

    node_table = None if nodes is None else table("node", ["id"], list(nodes))
    edge_table = table("edge", ["source", "target"], list(edges))
    note = f"The attributes {listing(dict.fromkeys(nested))} are not used: they hold no one value."
    return GraphFile(node_table, edge_table, None, (note,) if nested else (), is_directed)


def _is_vector(value: object) -> bool:
    return value is None or (
        isinstance(value, list) and all(type(x) in (int, float) for x in value)
    )


def _as_text(values: Iterable[object]) -> pa.Array:
    return pa.array(["" if value is None else str(value) for value in values], pa.string())
