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
from topo_sheaf.core.domains.given_data import with_edge_data
from topo_sheaf.data.files.complexes import build_complex
from topo_sheaf.data.files.features.drift import check_like_training
from topo_sheaf.data.files.features.encoding import (
    Category,
    Column,
    Number,
    encode_columns,
    fit_number,
)
from topo_sheaf.data.files.joining.graph_tables import GraphTables, read_tables
from topo_sheaf.data.files.joining.sources import Headings
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.tables import name_key
from topo_sheaf.lifting import structural
from topo_sheaf.lifting.sets import with_parts
from topo_sheaf.linalg.sparse import SPARSE_DENSITY

#: Positions hold on a graph that shares this much of its edges with the one trained on.
LEAST_OVERLAP = 0.8
#: The columns of a degree profile. Only that of a directed model has the last three.
_DEGREES = ("degree", "least", "greatest", "mean", "spread", "out", "in", "out minus in")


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
    edge_columns : sequence of Number or Category
        The features from the edge table.
    hyperedges, directed : bool
        Whether the files held a hypergraph, and whether their edges were arcs.
    is_set, per_graph : bool
        Whether the tables hold many graphs, and whether each of those gets one prediction.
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
    edge_columns: Sequence[Column] = ()
    hyperedges: bool = False
    directed: bool = False
    is_set: bool = False
    per_graph: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as JSON's dicts and lists."""
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def plain(cls, in_channels: int) -> Self:
        """Return the schema that takes the columns x0, x1, ... as they are."""
        return cls([Number(f"x{index}") for index in range(in_channels)], directed=True)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_dict`."""
        columns = {
            key: [(Category if "values" in each else Number)(**each) for each in data.get(key, ())]
            for key in ("columns", "degrees", "edge_columns")
        }
        return cls(**{**data, **columns})

    def encodes_like(self, saved: Mapping[str, Any] | None) -> bool:
        """Whether a schema that `to_dict` gave makes the same features and weights as this one."""

        def essence(schema: Schema) -> tuple[object, ...]:
            schema = Schema.from_dict(schema.to_dict())
            features = schema.columns, schema.edge_columns, schema.degrees, schema.sketch
            return *features, schema.relative_weights

        return saved is not None and essence(self) == essence(self.from_dict(saved))

    def with_structure(self, structure: str, cx: Complex) -> Self:
        """Add features made from the edges of `cx`, as `Files.structure` names them."""
        if structure == "none":
            return self
        profile = _degree_profile(cx, structure == "direction").T
        degrees = [fit_number(k, v) or Number(k) for k, v in zip(_DEGREES, profile, strict=False)]
        sketch = structural.edge_sketch(*_hashed_graph(cx)) if structure == "position" else None
        return replace(self, degrees=degrees, sketch=sketch)

    @property
    def structure(self) -> str:
        """The choice that `with_structure` was given."""
        if self.sketch is not None:
            return "position"
        return {0: "none", len(_DEGREES): "direction"}.get(len(self.degrees), "degree")

    def read(self, files: GraphFiles, max_rank: int) -> Complex:
        """Read a graph, and give it the features that this schema describes."""
        if self.weight is None and files.weight is not None:
            raise ValueError("The run was trained without edge weights: leave out --weight.")
        if files.graphs is not None and not self.is_set:
            raise ValueError("The run was trained on one graph: leave out --graphs.")
        weight, decimal = files.weight or self.weight, files.decimal or self.decimal
        files = replace(files, weight=weight, decimal=decimal)
        names = [column.name for column in self.columns] + ([self.label] if self.label else [])
        of_edges = [column.name for column in self.edge_columns]
        tables = read_tables(files, Headings(names, self.id, self.ends, of_edges, self.is_set))
        nodes, summary = tables.nodes, tables.summary
        is_plain = not (self.label or self.ends)  # The run was not trained on files.
        if self.hyperedges != tables.is_hypergraph and not is_plain:
            kind = "a hypergraph: give --hyperedges" if self.hyperedges else "no hypergraph"
            raise ValueError(f"The run was trained on {kind}.")
        if self.simplices and tables.groups is None:
            raise ValueError("The run was trained on a list of simplices: give --simplices too.")
        if is_plain and nodes.find(f"x{len(self.columns)}") is not None:
            raise ValueError(
                f"{nodes.origin} has more than the {len(self.columns)} features a node that "
                "the run takes: give features like those it was trained on."
            )
        check_like_training(self.columns, nodes, files.extrapolate)
        check_like_training(self.edge_columns, tables.edge_table, files.extrapolate)
        cx = self.encode(
            build_complex(tables, max_rank, self.relative_weights, self.directed), tables
        )
        others = nodes.without({nodes.require(name, "") for name in summary.features})
        summary.unused_columns |= dict.fromkeys(others.names, "no features of the run")
        summary.log()
        return cx

    def encode(self, cx: Complex, tables: GraphTables) -> Complex:
        """Return `cx` with features from the tables and from its edges."""
        cx = self._with_features(cx, tables)
        return with_parts(cx, tables.graph_of, tables.graph_ids) if self.per_graph else cx

    def _with_features(self, cx: Complex, tables: GraphTables) -> Complex:
        summary = tables.summary
        summary.n_nodes, summary.n_edges, *summary.n_higher_cells = cx.shape
        summary.n_one_way = None if cx.direction is None else int(cx.direction.count_nonzero())
        summary.features = [column.name for column in self.columns]
        summary.edge_features = [column.name for column in self.edge_columns]
        if self.edge_columns:
            x_1 = sparse.hstack(encode_columns(self.edge_columns, tables.edge_table, summary))
            cx = with_edge_data(cx, tables.edges, torch.from_numpy(x_1.toarray()))
            used = {*map(name_key, summary.edge_features)}
            summary.unused_edge_columns = [
                n for n in summary.unused_edge_columns if name_key(n) not in used
            ]
        blocks = encode_columns(self.columns, tables.nodes, summary)
        if self.degrees:
            summary.structure = self.structure
            profile = _degree_profile(cx, self.structure == "direction")
            blocks += [scale.encode(v) for scale, v in zip(self.degrees, profile.T, strict=True)]
        if not blocks:
            return cx
        x = sparse.hstack(blocks, format="csc")
        if self.sketch is not None:
            return cx.replace(x_0=self._with_positions(cx, x))
        if x.nnz <= SPARSE_DENSITY * x.shape[0] * x.shape[1]:
            return cx.replace(x_0=x)
        return cx.replace(x_0=x.toarray(order="C"))

    def _with_positions(self, cx: Complex, x: sparse.csc_array) -> Any:
        edges, hashes = _hashed_graph(cx)
        shared = structural.overlap(self.sketch or (), structural.edge_sketch(edges, hashes))
        if shared < LEAST_OVERLAP:
            raise ValueError(
                "The run learned from where each node lies in its graph, which says nothing about "
                f"this one: they share about {shared:.0%} of their edges, and {LEAST_OVERLAP:.0%} "
                "are needed. Train on this graph, or train with --structure degree, which "
                "carries over to any graph."
            )
        positions = structural.positions(edges, hashes)[: cx.shape[0]]
        if x.shape[1] > positions.shape[1] / SPARSE_DENSITY:
            return sparse.hstack([x, sparse.csc_array(positions)])
        return torch.from_numpy(np.hstack([x.toarray(), positions])).to(torch.get_default_dtype())


def _graph(cx: Complex) -> tuple[NDArray[np.int64], int]:
    """Return the edges and the number of nodes. A hyperedge is a node, joined to its members."""
    if cx.is_oriented:
        return cx.edges.numpy(), cx.shape[0]
    members = cx.incidence(1)
    return torch.stack([members.faces, cx.shape[0] + members.cells], 1).numpy(), sum(cx.shape[:2])


def _degree_profile(cx: Complex, directed: bool) -> NDArray[np.float64]:
    profile = structural.degree_profile(*_graph(cx))[: cx.shape[0]]
    if not directed:
        return profile
    sent, received = (
        np.log1p(np.bincount(ends, minlength=len(profile))) for ends in cx.arcs()[0].T
    )
    return np.column_stack([profile, sent, received, sent - received])


def _hashed_graph(cx: Complex) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Return the edges of `_graph`, and a hash of each node's id, or of a hyperedge's members."""
    (edges, count), hashes = _graph(cx), structural.id_hashes(list(map(str, cx.nodes)))
    if count > len(hashes):
        hashes = np.pad(hashes, ((0, count - len(hashes)), (0, 0)))
        np.add.at(hashes, edges[:, 1], hashes[edges[:, 0]])
    return edges, hashes
