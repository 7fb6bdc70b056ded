"""How a run's graph was read, kept so that another graph can be read the same way."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_lists import merge_edges
from topo_sheaf.data.files.drift import check_like_training
from topo_sheaf.data.files.encoding import Category, Column, Number, encode_columns, fit_number
from topo_sheaf.data.files.graph_tables import GraphTables, read_tables
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.sources import Headings
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Table
from topo_sheaf.lifting import MAX_CELLS, from_edges, structural
from topo_sheaf.lifting.closure import closure
from topo_sheaf.linalg.sparse import SPARSE_DENSITY

#: Positions hold on a graph that shares this much of its edges with the one trained on.
LEAST_OVERLAP = 0.8


@dataclass(frozen=True)
class Schema:
    """The recipe for a graph's features, as plain data.

    Attributes
    ----------
    columns : sequence of Number or Category
        The features from the node table, in order.
    degrees : sequence of Number
        The scales of the degree profile, if that follows them.
    sketch : sequence of int, or None
        A sample of the edges, if positions follow that.
    id, label, weight : str or None
        The names of those columns.
    simplices : bool
        Whether the simplices were listed, rather than filled in.
    ends : sequence of str
        The names of the edge table's two columns of ids.
    decimal : str or None
        The decimal mark, if it was given.
    relative_weights : bool
        Whether each graph's weights are divided by their median, so that their unit is immaterial.
    """

    columns: Sequence[Column]
    degrees: Sequence[Number] = ()
    sketch: Sequence[int] | None = None
    id: str = "id"
    label: str | None = None
    weight: str | None = None
    simplices: bool = False
    ends: Sequence[str] = ()
    decimal: Literal["point", "comma"] | None = None
    relative_weights: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as JSON's dicts and lists."""
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def plain(cls, in_channels: int) -> Self:
        """Return the schema that takes the columns x0, x1, ... as they are."""
        return cls([Number(f"x{index}") for index in range(in_channels)])

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_dict`."""
        columns = [(Category if "values" in each else Number)(**each) for each in data["columns"]]
        degrees = [Number(**each) for each in data["degrees"]]
        return cls(**{**data, "columns": columns, "degrees": degrees})

    def encodes_like(self, saved: Mapping[str, Any] | None) -> bool:
        """Whether a schema that `to_dict` gave makes the same features and weights as this one."""

        def essence(schema: Schema) -> tuple[object, ...]:
            schema = Schema.from_dict(schema.to_dict())
            return schema.columns, schema.degrees, schema.sketch, schema.relative_weights

        return saved is not None and essence(self) == essence(self.from_dict(saved))

    def with_structure(self, structure: str, cx: Complex) -> Self:
        """Add features made from the edges of `cx`: "none", "degree" or "position"."""
        if structure == "none":
            return self
        edges = cx.edges.numpy()
        profile = structural.degree_profile(edges, cx.shape[0])
        names = ("degree", "least", "greatest", "mean", "spread")
        degrees = [fit_number(k, v) or Number(k) for k, v in zip(names, profile.T, strict=True)]
        if structure == "degree":
            return replace(self, degrees=degrees)
        return replace(self, degrees=degrees, sketch=structural.edge_sketch(edges, _hashes(cx)))

    def read(self, files: GraphFiles, max_rank: int) -> Complex:
        """Read a graph, and give it the features that this schema describes."""
        if self.weight is None and files.weight is not None:
            raise ValueError("The run was trained without edge weights: leave out --weight.")
        files = replace(
            files, weight=files.weight or self.weight, decimal=files.decimal or self.decimal
        )
        names = [column.name for column in self.columns] + ([self.label] if self.label else [])
        tables = read_tables(files, Headings(names, self.id, self.ends))
        if self.simplices and tables.simplices is None:
            raise ValueError("The run was trained on a list of simplices: give --simplices too.")
        if self.label is None and tables.nodes.find(f"x{len(self.columns)}") is not None:
            raise ValueError(
                f"{tables.nodes.origin} has more than the {len(self.columns)} features a node that "
                "the run takes: give features like those it was trained on."
            )
        nodes, summary = tables.nodes, tables.summary
        check_like_training(self.columns, nodes, files.extrapolate)
        cx = self.encode(build_complex(tables, max_rank, self.relative_weights), nodes, summary)
        others = nodes.without({nodes.require(name, "") for name in summary.features})
        summary.unused_columns |= dict.fromkeys(others.names, "no features of the run")
        summary.log()
        return cx

    def encode(self, cx: Complex, nodes: Table, summary: Summary) -> Complex:
        """Return `cx` with features from the node table and from its edges."""
        summary.n_nodes, summary.n_edges = cx.shape[:2]
        blocks = encode_columns(self.columns, nodes, summary)
        if self.degrees:
            summary.structure = "degree" if self.sketch is None else "position"
            profile = structural.degree_profile(cx.edges.numpy(), cx.shape[0])
            blocks += [scale.encode(v) for scale, v in zip(self.degrees, profile.T, strict=True)]
        x = sparse.hstack(blocks, format="csc")
        if self.sketch is not None:
            return cx.replace(x_0=self._with_positions(cx, x))
        if x.nnz <= SPARSE_DENSITY * x.shape[0] * x.shape[1]:
            return cx.replace(x_0=x)
        return cx.replace(x_0=x.toarray(order="C"))

    def _with_positions(self, cx: Complex, x: sparse.csc_array) -> Any:
        edges, hashes = cx.edges.numpy(), _hashes(cx)
        shared = structural.overlap(self.sketch or (), structural.edge_sketch(edges, hashes))
        if shared < LEAST_OVERLAP:
            raise ValueError(
                "The run learned from where each node lies in its graph, which says nothing about "
                f"this one: they share about {shared:.0%} of their edges, and {LEAST_OVERLAP:.0%} "
                "are needed. Train on this graph, or train with --structure degree, which "
                "carries over to any graph."
            )
        positions = structural.positions(edges, hashes)
        if x.shape[1] > positions.shape[1] / SPARSE_DENSITY:
            return sparse.hstack([x, sparse.csc_array(positions)])
        return torch.from_numpy(np.hstack([x.toarray(), positions])).to(torch.get_default_dtype())


def _hashes(cx: Complex) -> np.ndarray:
    return structural.id_hashes(list(map(str, cx.nodes)))


def build_complex(tables: GraphTables, max_rank: int, relative_weights: bool) -> Complex:
    """Fill the graph's cliques up to `max_rank` or, if simplices are listed, only those."""
    if tables.simplices is None:
        edges, weights = tables.edges, tables.weights
        if weights is not None:
            edges, weights = _without_empty_reversals(edges, weights, len(tables.ids))
            weights = (
                weights / _unit(edges, weights, len(tables.ids)) if relative_weights else weights
            )
        return from_edges(edges, tables.ids, max_rank, weight=weights)
    edges = np.sort(tables.edges[tables.edges[:, 0] != tables.edges[:, 1]])
    cells = [table for table in (edges, *tables.simplices) if len(table)]
    return Complex(closure(len(tables.ids), cells, max_rank, MAX_CELLS), tuple(tables.ids))


def _without_empty_reversals(
    edges: NDArray[np.int64], weights: NDArray[np.float64], n_nodes: int
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Take a weight of 0 to mean no arc, where the opposite arc has a weight to give the edge."""
    kept = weights > 0
    kept[~kept] = ~np.isin(edges[~kept] @ [1, n_nodes], edges[kept] @ [n_nodes, 1])
    return edges[kept], weights[kept]


def _unit(edges: NDArray[np.int64], weights: NDArray[np.float64], n_nodes: int) -> float:
    """Return the median weight of the merged edges, or more if others would then overflow."""
    merged = np.asarray(merge_edges(edges, n_nodes, weights)[1])
    return max(float(np.median(merged[merged > 0])), merged.max() / 1e12) if merged.any() else 1.0
