"""Which files hold a user's graph, and how to read them. Each field is also a flag.

Nothing here loads torch or pyarrow, so that ``--help`` answers at once.
"""

import os
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from topo_sheaf._checks import check_count, check_option

#: A path or, from Python, a pandas or Arrow table or a dict of columns.
Source = Any
Names = tuple[str, ...]


def is_path(source: Source) -> bool:
    """Whether `source` names a file, rather than being a table."""
    return isinstance(source, str | os.PathLike)


@dataclass(frozen=True, eq=False)
class GraphFiles:
    """The files of a graph: all that a prediction needs."""

    edges: Annotated[Source, "A table of edges, or a whole graph (GraphML, GML, npz, ...)."] = None
    nodes: Annotated[Source, "A row for each node (id, features, label), or a label a line."] = None
    _: KW_ONLY
    simplices: Annotated[Source, "The node ids of one simplex in each row, or a mesh."] = None
    hyperedges: Annotated[Source, "The node ids of one group in each row, or an HIF file."] = None
    graphs: Annotated[Source, "For a set of graphs: a row for each, with its id in 'graph'."] = None
    flows: Annotated[Source, "Flows on the graph: paths, or values on its edges."] = None
    id: Annotated[str | None, "The column of node ids, by name or by number from 1."] = None
    source: Annotated[str | None, "The column of an edge's one end."] = None
    target: Annotated[str | None, "The column of its other end."] = None
    weight: Annotated[str | None, "The column of edge weights, to use them."] = None
    undirected: Annotated[bool, "Take the edges to have no direction."] = False
    unknown_nodes: Annotated[
        Literal["refuse", "add", "drop"], "What to do with an id that the node table lacks."
    ] = "refuse"
    first_id: Annotated[int | None, "The id of the first line's node, in a file of labels."] = None
    encoding: Annotated[str, "Of text files without a byte-order mark, such as cp1252."] = "utf-8"
    decimal: Annotated[
        Literal["point", "comma"] | None, "The decimal mark. The other one separates thousands."
    ] = None
    comment: Annotated[str | None, "Skip the lines that start with this, and no others."] = None
    extrapolate: Annotated[
        Names, "Columns to predict from, though their values are unlike those in training."
    ] = ()

    def __post_init__(self) -> None:
        check_option("unknown_nodes", self.unknown_nodes, ("refuse", "add", "drop"))
        check_option("decimal", self.decimal, (None, "point", "comma"))
        if self.first_id is not None:
            check_count("first_id", self.first_id, least=0)
        for field in fields(self):
            if (value := getattr(self, field.name)) is None:
                continue
            kind = get_args(field.type)[0]
            if kind in (Names, Names | None):
                values = [value] if isinstance(value, str | int) else value
                object.__setattr__(self, field.name, tuple(map(str, values)))
            elif kind == str | None and isinstance(value, int):  # The number of a column.
                object.__setattr__(self, field.name, str(value))
        if (self.edges is None and self.simplices is None) == (self.hyperedges is None):
            raise ValueError("Give --edges, --simplices or both; or else --hyperedges alone.")
        if (self.source is None) != (self.target is None):
            raise ValueError("Give both --source and --target, or neither.")
        if self.source is not None and self.source == self.target:
            raise ValueError(f"--source and --target are both {self.source!r}: name two columns.")
        if self.graphs is not None and (self.edges is None or self.simplices is not None):
            raise ValueError("A set of --graphs is read from --edges, and from no groups.")
        if self.flows is not None and any(
            x is not None for x in (self.graphs, self.weight, self.hyperedges)
        ):
            raise ValueError("Flows lie on one unweighted graph: give only --edges or --simplices.")
        if self.weight is not None and self.simplices is not None:
            raise ValueError("The edges of listed simplices have no weights: leave out --weight.")

    @property
    def paths(self) -> list[Path]:
        """The files that will be read."""
        sources = (self.edges, self.simplices, self.hyperedges, self.nodes, self.graphs, self.flows)
        return [Path(source).expanduser() for source in sources if is_path(source)]

    @property
    def name(self) -> str:
        """What reports call the data."""
        return str(Path(*self.paths[0].absolute().parts[-2:])) if self.paths else "tables"


@dataclass(frozen=True, eq=False, kw_only=True)
class Files(GraphFiles):
    """A task in files or tables. The manual's "Your own data" has the rules.

    Examples
    --------
    >>> from topo_sheaf.data import read_dataset
    >>> nodes = {"id": list("abcdef"), "age": [3, 1, 4, 1, 5, 9], "pet": ["cat", "dog"] * 3}
    >>> edges = {"source": list("abc"), "target": list("cde")}
    >>> read_dataset(Files(edges, nodes, label="pet")).complex
    Complex(simplicial, shape=(6, 3), x_0=(6, 1), classes=2, directed)
    """

    label: Annotated[Names, "The columns to predict, of the nodes, edges or graphs."] = ()
    task: Annotated[
        Literal["classify", "regress", "multilabel", "link"] | None,
        "What to predict, if the labels do not show it. Links need no labels.",
    ] = None
    edge_features: Annotated[Names, "Columns of the edge table that are features."] = ()
    unlabelled: Annotated[Names | None, "The labels, other than blanks, that mean none."] = None
    split: Annotated[Names, "Columns that say train, val or test for each node, or masks."] = ()
    ignore: Annotated[Names, "Columns that are no features."] = ()
    categorical: Annotated[
        Names, "Columns of categories, though they look like something else."
    ] = ()
    structure: Annotated[
        Literal["none", "degree", "direction", "position"] | None,
        "Features made from the graph: by default position if there are no others.",
    ] = None
    metric: Annotated[
        str | None,
        "The score: accuracy, balanced_accuracy, roc_auc, f1, mae, rmse, r2, pearson, mrr or "
        "hits_at_20.",
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_option("structure", self.structure, (None, "none", "degree", "direction", "position"))
        check_option("task", self.task, (None, "classify", "regress", "multilabel", "link"))
        if self.structure == "direction" and (self.task == "link" or self.edges is None):
            raise ValueError("--structure direction needs --edges, and labels: choose degree.")
        if self.task == "link" and (self.label or self.graphs is not None):
            raise ValueError("Links are predicted in one graph: leave out --label and --graphs.")
        if self.edge_features and (self.edges is None or self.simplices is not None):
            raise ValueError("--edge-features come from --edges alone, and groups have none.")
