"""A complex as a PyG ``Data``, which batches, saves and moves as any other does."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import is_sparse, to_edge_index

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_features import in_columns
from topo_sheaf.core.node_data import UNLABELLED, to_numpy
from topo_sheaf.interop.pyg.edges import EdgeMerger
from topo_sheaf.interop.pyg.stored_cells import Recipe, Source, StoredCells, flattened, store
from topo_sheaf.lifting.pyg_graphs import is_mesh, read_faces, with_own_edge_attributes
from topo_sheaf.linalg.cache import memo_of

_FEATURES_NAME = re.compile(r"x_[1-9]\d*")
_BATCH_NAME = re.compile(r"batch_(\d+)")


class ComplexData(Data):
    """A PyG graph that also has the cells of a complex. `Lift` and `from_complex` make one.

    The cells always agree with ``edge_index``, whatever changes it later. Cliques and rings are
    then found anew. Any other cell goes as soon as one of its nodes or edges does.

    Attributes
    ----------
    batch_0, batch_1, ... : torch.Tensor, shape = (n_cells,)
        For each cell of a rank, the number of its complex in the batch.
    x_1 : torch.Tensor, shape = (n_edges, ...)
        The graph's ``edge_attr``, if it has one, for each edge of the complex: averaged over
        repeats and directions, or the first one's if it is not floating-point.
    lifted : dict
        How the graph was lifted, and the cells that it had then. Read `complex` instead.
    lifted_id : torch.Tensor, shape = (n_nodes,)
        An id for each node, by which its cells are found after nodes are dropped or renumbered.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> from torch_geometric.data import Batch
    >>> graphs = nx.path_graph(3), nx.cycle_graph(3)
    >>> batch = Batch.from_data_list([ComplexData.from_complex(ts.lift(g)) for g in graphs])
    >>> batch.complex, batch.batch_1
    (Complex(simplicial, shape=(6, 5, 1)), tensor([0, 0, 1, 1, 1]))
    """

    @classmethod
    def from_complex(
        cls,
        cx: Complex,
        class_names: Sequence[Hashable] | None = None,
        edge_columns: Sequence[str] | None = None,
        **attributes: Any,
    ) -> Self:
        """Return a complex as PyG data, with its `x`, `y`, `edge_index`, and data on the edges.

        Parameters
        ----------
        cx : Complex
            Any simplicial or cell complex. An edge with a direction is listed only that way.
        class_names : sequence, optional
            The node classes of the whole data set, unless they are numbers from 0 already.
        edge_columns : sequence of str, optional
            The `x_1_names` of the whole data set, if the edge features were made from text.
        **attributes
            Further attributes, or replacements, such as the complex's own label `y`.
        """
        arcs, rows = cx.arcs()
        own = {"x": cx.x_0, "edge_index": arcs.T.contiguous()}
        if (weight := cx.edge_weight) is not None:
            own["edge_weight"] = weight[rows]
        if cx.x_1 is not None and "edge_attr" not in attributes:
            own["edge_attr"] = _shared_edge_features(cx, edge_columns)[rows]
        if "y" not in attributes:
            own["y"] = _shared_classes(cx, class_names)
        data = cls.from_dict(own | attributes)
        recipe = Recipe(Source.GIVEN, cx.max_rank)
        return data.set_cells(cx, recipe, None if weight is None else "edge_weight")

    def set_cells(self, cx: Complex, recipe: Recipe, weight: str | None) -> Self:
        """Store the cells that `recipe` gave on this graph, and the name of its edge weights."""
        # PyG takes any tensor of the right length for data on the nodes or on the edges, and would
        # filter it with them. It leaves a dict alone.
        self.lifted = {**store(cx, recipe), "weight": weight or ""}
        self.lifted_id = torch.arange(1, cx.shape[0] + 1, device=cx.device)
        if "x" not in self:
            self.num_nodes = cx.shape[0]
        return self

    @property
    def complex(self) -> Complex:
        """The cells as a `Complex`: for a batch, all its complexes side by side.

        Its `x_1` is the graph's ``edge_attr``, and it has no other features. It is the same object
        for as long as the nodes, the edges and the data on the edges stay the same.
        """
        cx, values = self.bare_complex(), self._store.get("edge_attr")
        if not isinstance(values, Tensor) or "edge_attr" in flattened(self.lifted["weight"]):
            return cx
        edge_index, _ = self.edge_list()

        def build() -> Complex:
            return with_own_edge_attributes(cx, self, ["edge_attr"])

        if values.requires_grad:
            return build()
        return memo_of(cx).latest("edge features", [edge_index, values], build)

    def bare_complex(self) -> Complex:
        """Return `complex` without its edge features."""
        if not (isinstance(self._store.get("lifted"), dict) and "lifted_id" in self._store):
            raise ValueError(f"{self} has no cells: pass it through Lift().")
        edge_index, weight = self._weighted_edges()
        summary = self.lifted["summary"]
        inputs = [edge_index, self.lifted_id, summary, self.lifted["corners"], weight]
        inputs.append(self._store.get("face"))

        def build() -> Complex:
            stored = self.stored_cells()
            follows_face = is_mesh(self) and stored.has_same_nodes and Source.MESH in summary[:, 2]
            faces = read_faces(self) if follows_face else None
            return stored.complex(to_numpy(edge_index).T, weight, faces).to(summary.device)

        # Several lifts of one graph share its edge_index, and each keeps its own complex.
        key = "complex", self.num_nodes, weight is None, to_numpy(summary).tobytes()
        tensors = [torch.as_tensor(each) for each in inputs if each is not None]
        return memo_of(edge_index).latest(key, tensors, build)

    def stored_cells(self) -> StoredCells:
        """Return the cells as they were lifted, with what has become of the nodes since."""
        return StoredCells(self.lifted, to_numpy(self.lifted_id), self.num_nodes)

    def edge_list(self) -> tuple[Tensor, Tensor | None]:
        """Return the present edges, and their values if ``ToSparseTensor`` made them a matrix."""
        if self.edge_index is not None:
            return self.edge_index, None
        matrix = self._store.get("adj_t", self._store.get("adj"))
        if matrix is None:
            return self.lifted_id.new_empty(2, 0), None
        edge_index, entries = to_edge_index(matrix if is_sparse(matrix) else matrix.to_sparse(2))
        return edge_index.flip(0) if "adj_t" in self._store else edge_index, entries

    def _weighted_edges(self) -> tuple[Tensor, Tensor | None]:
        edge_index, entries = self.edge_list()
        name, *others = set(flattened(self.lifted["weight"]))
        if others:
            raise ValueError(
                "Some complexes of this batch have edge weights, or have them under another name: "
                "give them to all or none."
            )
        if not name or (entries is not None and name not in self._store):
            return edge_index, entries if name else None
        return edge_index, self._on_columns(name, edge_index)

    def _on_columns(self, name: str, edge_index: Tensor) -> Tensor:
        """Return an attribute, or raise unless it has a row for each column of `edge_index`."""
        values = self._store.get(name)
        if values is None or len(values) != edge_index.shape[1]:
            raise ValueError(
                f"The graph has {edge_index.shape[1]} edges, but {name} has "
                f"{0 if values is None else len(values)} rows. When you change edge_index, change "
                f"{name} with it, as data.edge_subgraph(mask) does."
            )
        return torch.as_tensor(values)

    def _check_follows_cells(self, key: str) -> None:
        """Raise if a user's own features on cells are of cells that have since changed."""
        count = self.bare_complex().structure.count(int(key.removeprefix("x_")))
        if len(self._store[key]) != count or (self.lifted_id.diff() < 0).any():
            raise ValueError(
                f"The cells have changed since {key} was set, and PyG does not filter it. "
                "Keep edge features in edge_attr, which follows the edges, or make the data anew "
                f"with ComplexData.from_complex(data.complex, {key}=...)."
            )

    def _is_derived(self, key: str) -> bool:
        """Tell whether an attribute is computed from the present graph each time it is read."""
        if key == "x_1":
            return key not in self._store and "edge_attr" in self._store
        return bool(_BATCH_NAME.fullmatch(key)) and key not in self._store

    def __getattr__(self, key: str) -> Any:
        if _FEATURES_NAME.fullmatch(key) and key in self._store and "lifted" in self._store:
            self._check_follows_cells(key)
        if not self._is_derived(key):
            return super().__getattr__(key)
        if key != "x_1":
            return self.bare_complex().batch(int(key.removeprefix("batch_")))
        edge_index, _ = self.edge_list()
        values = self._on_columns("edge_attr", edge_index)
        return EdgeMerger(edge_index, self.bare_complex()).attributes(values)

    def __getitem__(self, key: str) -> Any:
        return (
            getattr(self, key) if _FEATURES_NAME.fullmatch(str(key)) else super().__getitem__(key)
        )

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "lifted_id":
            return sum(row[0] + 1 for row in self._store["lifted"]["summary"].tolist())
        return super().__inc__(key, value, *args, **kwargs)


def _shared_edge_features(cx: Complex, columns: Sequence[str] | None) -> Any:
    """Give edge features the columns of the whole data set: each complex knows only its own."""
    if cx.x_1 is None or cx.x_1_names is None:
        return cx.x_1
    if columns is None:
        raise ValueError(
            f"The edges have the categories {cx.x_1_names}. List those of the whole data set as "
            "edge_columns, so that all its complexes give them the same columns."
        )
    return in_columns(cx.x_1, cx.x_1_names, columns)


def _shared_classes(cx: Complex, class_names: Sequence[Hashable] | None) -> Tensor | None:
    """Number node classes as the whole data set does: each complex knows only its own."""
    if cx.y is None or cx.class_names is None:
        return cx.y
    own: list[Any] = cx.class_names
    if class_names is None and all(isinstance(name, int) and name >= 0 for name in own):
        return cx.y.new_tensor([*own, UNLABELLED])[cx.y]
    names = list(class_names or ())
    if any(name not in names for name in own):
        raise ValueError(
            f"The nodes have the classes {own}, but class_names is {class_names}. List the classes "
            "of the whole data set there, so that all its complexes number them alike, or pass y=."
        )
    return cx.y.new_tensor([*map(names.index, own), UNLABELLED])[cx.y]


# PyG saves a data set's class with its tensors, and would load an unlisted one by running code.
torch.serialization.add_safe_globals([ComplexData])
