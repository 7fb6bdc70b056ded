"""The Hypergraph Interchange Format (HIF), which XGI, HyperNetX and HypergraphX write."""

import json
from collections import defaultdict

import numpy as np

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.formats.graphs import from_records
from topo_sheaf.data.files.formats.groups import groups_of
from topo_sheaf.data.files.tables import GraphFile, Groups, listing


def read_hif(content: Content) -> GraphFile:
    """Read the hyperedges with their weights, and the nodes with their attributes."""
    text = content.text
    with parsing(content.origin, "HIF", 'Give an object with a list of "incidences".'):
        document, members = json.loads(text), defaultdict(list)
        for incidence in document["incidences"]:
            members[incidence["edge"]].append(str(incidence["node"]))
        nodes = [(str(each["node"]), _attributes(each)) for each in document.get("nodes", ())]
        edges = {each["edge"]: _attributes(each) for each in document.get("edges", ())}
        weights = np.array([edges.get(edge, {}).get("weight", 1) for edge in members], float)
        unused = {name for each in edges.values() for name in each if name != "weight"}
        unused.update(*map(_attributes, document["incidences"]))
    # Only the nodes that have attributes, or that are in no hyperedge, need be listed.
    listed = {name for name, _ in nodes}
    mentioned = dict.fromkeys(name for group in members.values() for name in group)
    nodes += [(name, {}) for name in mentioned if name not in listed]

    graph, groups = (
        from_records(content, nodes, []),
        groups_of(content.origin, enumerate(members.values(), 1)),
    )
    notes = graph.notes
    if unused:
        notes += (
            f"The attributes {listing(sorted(unused))} of hyperedges or incidences are not used.",
        )
    groups = Groups(groups.members, groups.sizes, None if (weights == 1).all() else weights)
    return GraphFile(graph.nodes, groups=groups, notes=notes)


def _attributes(record: dict) -> dict:
    """Return what a record says beside its ids. The format keeps some of that out of "attrs"."""
    own = {name: record[name] for name in ("weight", "direction") if name in record}
    return record.get("attrs", {}) | own
