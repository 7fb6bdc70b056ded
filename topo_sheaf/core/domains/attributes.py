"""Features, labels and weights of graphs whose nodes have labels, gathered by label."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.domains.cell_list import CellList, Integers
from topo_sheaf.core.domains.edge_features import as_edge_columns, side_by_side
from topo_sheaf.core.node_data import as_features, plain, sorted_labels

Attributes = Mapping[Hashable, Any]


class LabelledNodes:
    """The nodes of a networkx graph or a TopoNetX complex, put in row order.

    Parameters
    ----------
    nodes : mapping
        The attributes of each node, by label, in the graph's own order.
    """

    def __init__(self, nodes: Mapping[Hashable, Attributes]) -> None:
        check_labels(nodes)
        self._nodes = nodes
        self.labels = sorted_labels(nodes)
        self.row_of = {label: row for row, label in enumerate(self.labels)}

    def rows(self, cells: Iterable[Iterable[Hashable]]) -> Integers:
        """Return the rows of the nodes of some cells, one cell after another."""
        return np.fromiter(map(self.row_of.__getitem__, chain.from_iterable(cells)), np.int64)

    def cell_list(self, cells: Collection[Collection[Hashable]]) -> CellList:
        """Return some cells, given by the labels of their nodes, in arrays."""
        return CellList(self.rows(cells), np.fromiter(map(len, cells), np.int64))

    def features(self, x: Any) -> Any:
        """Return, in row order, an attribute, several side by side, a mapping or an array."""
        if isinstance(x, list | tuple) and x and all(isinstance(name, str) for name in x):
            parts = [as_features(self.features(name), len(self.labels)) for name in x]
            sparse = any(part.is_sparse for part in parts)
            return torch.cat([part.to_sparse() if sparse else part for part in parts], dim=1)
        values = self.gather("x", x)
        if not isinstance(x, str | Mapping):
            return values
        for label, value in zip(self.labels, values, strict=True):
            if value is None:
                raise ValueError(
                    f"Node {label!r} has no features{f' {x!r}' if isinstance(x, str) else ''}. "
                    "Give every node its features, or lift without x."
                )
        tensors = [value for value in values if isinstance(value, Tensor)]
        if not tensors:
            return values
        if len(tensors) == len(values) and len({tensor.shape for tensor in tensors}) == 1:
            return torch.stack(tensors)
        return [plain(value) for value in values]

    def gather(self, argument: str, source: Any) -> Any:
        """Return each node's value in row order, with None where it has none."""
        if isinstance(source, str):
            _check_attribute(argument, source, "node", self._nodes.values())
            return [self._nodes[label].get(source) for label in self.labels]
        if hasattr(source, "iloc"):  # A table of pandas has labels too.
            if len(repeats := source.index[source.index.duplicated()]):
                raise ValueError(
                    f"{argument} has several rows for node {plain(repeats[0])!r}: keep only one."
                )
            # As objects, pandas' integer labels do not turn into floats where some are missing.
            values = source.to_numpy(object if argument == "y" else None)
            return self.gather(argument, dict(zip(source.index, values, strict=True)))
        if isinstance(source, Mapping):
            if self.labels and not any(label in source for label in self.labels):
                raise ValueError(
                    f"{argument} must be keyed by node labels like {self.labels[0]!r}."
                )
            return [source.get(label) for label in self.labels]
        if source is not None and self.labels != list(self._nodes):
            raise ValueError(
                f"{argument} is an array, but the graph's nodes are not in sorted order, so its "
                f"rows could follow either order. Name an attribute, or pass a mapping such as "
                f"{argument}=dict(zip(nodes, {argument}))."
            )
        return source


def check_labels(labels: Iterable[Hashable]) -> None:
    """Raise if a node label is a tensor."""
    if any(issubclass(kind, Tensor) for kind in set(map(type, labels))):
        raise TypeError(
            "Node labels are tensors, which count as different nodes even when they are equal. "
            "Use plain numbers: call .tolist() on the tensor that they came from."
        )


def edge_weights(weight: Any, edges: Iterable[Attributes]) -> Any:
    """Return the weight of each edge. As in networkx, an edge without the attribute weighs 1."""
    if hasattr(weight, "iloc") or isinstance(weight, Mapping):
        raise TypeError(
            f"weight is a {type(weight).__name__}, whose order need not be that of the graph's "
            "edges. Store it with networkx.set_edge_attributes, and pass the attribute's name."
        )
    name = "weight" if weight is True else weight
    if not isinstance(name, str):
        return weight
    attributes: Sequence[Attributes] = list(edges)
    _check_attribute("weight", name, "edge", attributes)
    return [plain(edge.get(name, 1)) for edge in attributes]


def edge_features(edge_x: Any, edges: Iterable[Attributes]) -> Any:
    """Return the edges' attribute, or several side by side. Anything but names is left as it is."""
    names = [edge_x] if isinstance(edge_x, str) else edge_x
    if hasattr(edge_x, "iloc") or isinstance(edge_x, Mapping):
        raise TypeError(
            f"edge_x is a {type(edge_x).__name__}, whose order need not be that of the graph's "
            "edges. Store it with networkx.set_edge_attributes, and pass the attribute's name."
        )
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        return edge_x
    attributes, parts = list(edges), {}
    for name in names:
        _check_attribute("edge_x", name, "edge", attributes)
        values = [plain(edge.get(name)) for edge in attributes]
        parts[name] = as_edge_columns(values, len(values), name)
    return side_by_side(parts)


def _check_attribute(argument: str, name: str, kind: str, cells: Collection[Attributes]) -> None:
    if cells and not any(name in attributes for attributes in cells):
        known = list(dict.fromkeys(chain.from_iterable(cells)))
        raise ValueError(f"{argument}={name!r} is no attribute of any {kind}; they have {known}.")
