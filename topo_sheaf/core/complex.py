"""A complex: its cells, their incidences, and the data on its nodes and edges."""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.domains.cell_list import Integers
from topo_sheaf.core.domains.cells import Boundary, Cells
from topo_sheaf.core.domains.edge_features import as_edge_columns
from topo_sheaf.core.domains.edge_lists import Direction, Weights
from topo_sheaf.core.domains.neighbourhoods import Neighbourhoods
from topo_sheaf.core.domains.targets import as_targets
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.node_data import (
    as_features,
    as_mask,
    check_row_order,
    numbered_classes,
    plain,
    to_numpy,
)
from topo_sheaf.linalg.cache import Memo

UNCHANGED: Any = object()


class Complex(Neighbourhoods):
    """A domain with its data: a simplicial, cell or combinatorial complex, or a hypergraph.

    `topo_sheaf.lift` makes one. Its cells have TopoNetX's order and signs.

    Parameters
    ----------
    structure : Cells
        The cells, in terms of row numbers. Their class is the kind of domain.
    nodes : sequence, optional
        The distinct label of each row; by default its number.
    weights : numpy.ndarray, shape = (n_edges,), optional
        The weight of each edge.
    direction : numpy.ndarray, shape = (n_edges,), optional
        Which way each edge runs, as the attribute of that name.

    Attributes
    ----------
    x_0 : torch.Tensor or None, shape = (n_nodes, channels)
        Node features, dense or sparse COO.
    x_1 : torch.Tensor or None, shape = (n_edges, channels)
        Edge features, dense, in the order of `edges`.
    x_1_names : list of str or None
        The name of each column of `x_1`, such as "bond=double", if some were made from text.
    direction : torch.Tensor or None, shape = (n_edges,)
        As int8: +1 where an edge's arc runs along `edges`, -1 where it runs against them, and 0
        where it runs both ways. None if the graph is undirected.
    y : torch.Tensor or None, shape = (n_nodes,) or (n_nodes, n_targets)
        The class number of each node, or -1 if it has no label; or else amounts or multi-hot rows.
    class_names : list or None
        The label that each class number stands for. None if `y` holds no classes.
    max_ring : int or None
        The size of the largest rings that were looked for, if its polygons are its graph's rings.
    hops : int or None
        The radius of its hyperedges, if `lift` has just made them of a graph's neighbourhoods.
    device : torch.device
        Where its tensors and matrices are.
    part_sizes : tuple of int
        The number of nodes of each complex that it joins: one number, unless it is a batch.
    part_ids : list or None
        The name of each of those complexes, if they have names.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.cycle_graph("abc"))
    >>> cx
    Complex(simplicial, shape=(3, 3, 1))
    >>> cx.cells(1)
    [('a', 'b'), ('a', 'c'), ('b', 'c')]
    >>> cx.incidence_matrix(2).to_dense().T
    tensor([[ 1., -1.,  1.]])
    """

    def __init__(
        self,
        structure: Cells,
        nodes: Sequence[Hashable] | None = None,
        weights: Weights | None = None,
        direction: Direction | None = None,
    ) -> None:
        self.structure = structure
        self._labels = range(structure.shape[0]) if nodes is None else nodes
        self._weights = weights if len(structure.shape) > 1 else None
        # A memo for each rank, so that skeleta share the ranks they have and keep no others alive.
        self._memos = [Memo() for _ in structure.shape]
        self.device = torch.device("cpu")
        self.part_sizes = structure.shape[:1]
        self.part_ids: list[Hashable] | None = None
        self.x_0: Tensor | None = None
        self.x_1: Tensor | None = None
        self.x_1_names: list[str] | None = None
        self.direction: Tensor | None = None
        if direction is not None and len(structure.shape) > 1:
            self.direction = torch.from_numpy(direction)
        self.max_ring: int | None = None
        self.hops: int | None = None
        self.y: Tensor | None = None
        self.class_names: list[Hashable] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells of each rank, zeros included."""
        return self.structure.shape

    @property
    def max_rank(self) -> int:
        """The highest rank, whether or not it has cells."""
        return len(self.shape) - 1

    @property
    def is_simplicial(self) -> bool:
        """Whether this is a simplicial complex, as a graph is."""
        return self.structure.name == "simplicial"

    @property
    def is_oriented(self) -> bool:
        """Whether cells have orientations, unlike in hypergraphs and combinatorial complexes."""
        return self.structure.is_oriented

    @cached_property
    def nodes(self) -> list[Hashable]:
        """The node labels, in row order."""
        return list(self._labels)

    @property
    def edges(self) -> Tensor:
        """The rows of each edge's nodes, lower first, with shape (n_edges, 2). Read-only."""
        if not self.is_oriented:
            raise self.structure.no_edges()
        return self.incidence(1).faces.view(-1, 2)

    def arcs(self) -> tuple[Tensor, Tensor]:
        """Return the (source, target) rows of each arc, and the row of the edge that it is on.

        Arcs along `edges` come first. An edge without a direction has two arcs.
        """
        edges = self.edges
        ways = edges.new_zeros(len(edges)) if self.direction is None else self.direction
        along, against = (ways >= 0).nonzero()[:, 0], (ways <= 0).nonzero()[:, 0]
        return torch.cat([edges[along], edges[against].flip(1)]), torch.cat([along, against])

    @property
    def edge_weight(self) -> Tensor | None:
        """The weight of each edge, with shape (n_edges,), if lifted with `weight=`."""
        if self._weights is None:
            return None
        return torch.tensor(self._weights, dtype=torch.get_default_dtype(), device=self.device)

    @property
    def weight_array(self) -> NDArray[np.float64] | None:
        """`edge_weight` as it is stored: in float64, on the CPU. Read-only."""
        return self._weights

    def incidence(self, rank: int) -> Incidence:
        """Return which faces bound the cells of a rank. It is built once, and read-only."""
        check_count("rank", rank, least=0)
        return self._incidence(rank, "incidence", rank - 1, lambda: self.structure.boundary(rank))

    def containment(self, rank: int, to_rank: int) -> Incidence:
        """Return the non-zeros of `containment_matrix`. They are built once, and read-only."""
        check_count("rank", rank, least=0)
        check_count("to_rank", to_rank, least=rank + 1)
        return self._incidence(to_rank, rank, rank, lambda: self.structure.contained(rank, to_rank))

    def _incidence(
        self, rank: int, key: Hashable, face_rank: int, boundary: Callable[[], Boundary]
    ) -> Incidence:
        def build() -> Incidence:
            signs, faces, starts = boundary()
            cells = np.arange(len(starts) - 1, dtype=np.int64).repeat(np.diff(starts))
            f, c, s = (torch.from_numpy(array).to(self.device) for array in (faces, cells, signs))
            return Incidence(f, c, s, (self.structure.count(face_rank), self.structure.count(rank)))

        return (self._memos[rank] if rank <= self.max_rank else Memo())(key, build)

    def batch(self, rank: int) -> Tensor:
        """Return, for each cell of a rank, the number of the complex in a batch that it is from."""
        check_count("rank", rank, least=0)
        parts = np.arange(len(self.part_sizes), dtype=np.int64).repeat(self.part_sizes)
        if rank:
            cells = self.structure.cell_list(rank)
            parts = parts[cells.corners[cells.starts]]
        return torch.from_numpy(parts).to(self.device)

    def cells(self, rank: int) -> list[tuple[Hashable, ...]]:
        """List the cells of a rank in row order, each as a tuple of node labels."""
        check_count("rank", rank, least=0)
        label_of = list(self._labels).__getitem__
        return [tuple(map(label_of, cell)) for cell in self.structure.nodes_of(rank)]

    def locate(self, cell: Iterable[Hashable]) -> tuple[int, int]:
        """Return the rank and the row of a cell, or raise a KeyError.

        Parameters
        ----------
        cell : iterable of node labels
            A simplex or a group in any order, or a polygon from any corner in either direction.
        """
        labels = plain(cell)
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise KeyError(f"A cell is a tuple of node labels: write ({cell!r},) for a node.")
        try:
            rows = [self._row_of[k.item() if isinstance(k, Tensor) else k] for k in labels]
        except KeyError as error:
            raise KeyError(
                f"{cell!r} is no cell of this complex: it has no node {error}."
            ) from None
        if (found := self.structure.locate(rows)) is None:
            raise KeyError(f"{cell!r} is no cell of {self!r}; its `cells(rank)` lists them.")
        return found

    def skeleton(self, rank: int) -> Self:
        """Return the complex with `max_rank == rank`: higher ranks go, and new ones are empty."""
        check_count("rank", rank, least=0)
        result = copy.copy(self)
        result.structure = self.structure.skeleton(rank)
        if rank < 1:
            result._weights = result.x_1 = result.x_1_names = result.direction = None
        result.max_ring = self.max_ring if rank >= 2 else None
        result._memos = self._memos[: rank + 1] + [Memo() for _ in range(rank - self.max_rank)]
        return result

    def subcomplex(self, rows: Any) -> Self:
        """Return some of the nodes, with their labels and data, and all the cells among them.

        The cells of each rank keep their order and orientation, whatever the order of `rows`.

        Parameters
        ----------
        rows : array_like
            Row numbers, as in a `Split`, or a boolean mask of shape (n_nodes,).

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.lift(nx.cycle_graph("abcd")).subcomplex([0, 1, 3]).cells(1)
        [('a', 'b'), ('a', 'd')]
        """
        is_chosen = as_mask(rows, self.shape[0])
        ends = self.structure.cell_list(1)
        edges = ends.all(is_chosen[ends.corners]).nonzero()[0]
        part = self.with_cells(self.structure.induced(is_chosen), edges, is_chosen.nonzero()[0])
        part._labels, part.max_ring = list(compress(self._labels, is_chosen)), self.max_ring
        owners = to_numpy(self.batch(0))[is_chosen]
        part.part_sizes = tuple(np.bincount(owners, minlength=len(self.part_sizes)).tolist())
        return part

    def with_cells(
        self, structure: Cells, edges: Integers | None = None, nodes: Integers | None = None
    ) -> Self:
        """Return other cells with this complex's data.

        Parameters
        ----------
        structure : Cells
            The new cells.
        edges, nodes : numpy.ndarray, optional
            For each of their edges and nodes, its row here. By default they are the same ones.
            Given `nodes`, the result is one complex whose nodes are labelled by their rows.
        """
        result = copy.copy(self)
        result.structure, result.max_ring, result.hops = structure, None, None
        result._memos = [Memo() for _ in structure.shape]
        if edges is not None:
            result._weights = None if self._weights is None else self._weights[edges]
            result.x_1, result.direction = _take(self.x_1, edges), _take(self.direction, edges)
        if nodes is not None:
            result.x_0, result.y = _take(self.x_0, nodes), _take(self.y, nodes)
            result._labels, result.part_sizes = range(len(nodes)), (len(nodes),)
            result.part_ids = None
            result.__dict__ = result.__getstate__()
        return result

    def on_same_nodes(self, structure: Cells, weights: Weights | None) -> Self:
        """Return other cells, with their weights, and with this complex's nodes and their data."""
        result = self.skeleton(0).with_cells(structure)
        result._weights = weights
        return result

    def replace(
        self,
        *,
        x_0: Any = UNCHANGED,
        x_1: Any = UNCHANGED,
        y: Any = UNCHANGED,
        class_names: Any = UNCHANGED,
        direction: Any = UNCHANGED,
    ) -> Self:
        """Return a copy that shares the structure, with other data. None removes it.

        Parameters
        ----------
        x_0 : tensor or array, shape = (n_nodes, channels), optional
            Features in row order.
        x_1 : tensor, array or sequence, shape = (n_edges, channels), optional
            Features in the order of `edges`: numbers, or one text for each edge.
        y : tensor or sequence, shape = (n_nodes,), optional
            A tensor is taken as it is, as class numbers if it holds integers; they keep
            their names. An array or a list is read as by `lift`: its labels are numbered afresh,
            and its amounts or rows of numbers stay as they are.
        class_names : sequence, optional
            The name of each class number.
        direction : tensor or array, shape = (n_edges,), optional
            +1, -1 or 0 for each of `edges`.
        """
        check_row_order("x_0", x_0, self._labels)
        check_row_order("y", y, self._labels)
        result = copy.copy(self)
        if x_0 is not UNCHANGED:
            result.x_0 = None if x_0 is None else as_features(x_0, self.shape[0]).to(self.device)
        if x_1 is None:
            result.x_1 = result.x_1_names = None
        elif x_1 is not UNCHANGED:
            values, result.x_1_names = as_edge_columns(x_1, self.structure.count(1))
            result.x_1 = values.to(self.device)
        if y is not UNCHANGED:
            result.y, result.class_names = (None, None) if y is None else self._targets(y)
        if class_names is not UNCHANGED:
            result.class_names = None if class_names is None else list(plain(class_names))
        if direction is not UNCHANGED:
            result.direction = None if direction is None else self._direction(direction)
        return result

    def to(self, device: torch.device | str | int) -> Self:
        """Return the complex on a device, leaving this one where it is."""
        device = torch.empty(0, device=device).device  # Gives "cuda" its index.
        if device == self.device:
            return self
        result = copy.copy(self)
        result.device = device
        result._memos = [Memo() for _ in self.shape]
        for name in ("x_0", "x_1", "y", "direction"):
            if (data := getattr(self, name)) is not None:
                setattr(result, name, data.to(device))
        return result

    def to_toponetx(self, relabel: bool = False, *, max_cells: int = 3_000_000) -> Any:
        """Return a TopoNetX complex of the same kind, with the same matrices.

        Nodes carry the attributes "x" and "y" (the class's name), and edges "weight" and "x".

        Parameters
        ----------
        relabel : bool
            Call each node by its row number, and keep its label as the attribute "label".
            TopoNetX needs this unless the labels are ascending numbers or ascending text.
        max_cells : int
            Refuse a complex with more cells: TopoNetX keeps Python objects for each.
        """
        from topo_sheaf.core.domains.toponetx_complexes import to_toponetx

        return to_toponetx(self, relabel, max_cells)

    def __repr__(self) -> str:
        parts = [self.structure.name, f"shape={self.shape}"]
        if self.x_0 is not None:
            parts.append(f"x_0={'sparse' if self.x_0.is_sparse else ''}{tuple(self.x_0.shape)}")
        if self.x_1 is not None:
            parts.append(f"x_1={tuple(self.x_1.shape)}")
        if self.class_names is not None:
            parts.append(f"classes={len(self.class_names)}")
        elif self.y is not None:
            parts.append(f"y={tuple(self.y.shape)}")
        if self._weights is not None:
            parts.append("weighted")
        if self.direction is not None:
            parts.append("directed")
        if self.device.type != "cpu":
            parts.append(f"device='{self.device}'")
        return f"Complex({', '.join(parts)})"

    def __copy__(self) -> Self:
        result = object.__new__(type(self))
        result.__dict__.update(self.__dict__)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is cached out of pickles and deep copies."""
        return {k: v for k, v in self.__dict__.items() if k not in ("nodes", "_row_of")}

    @cached_property
    def _row_of(self) -> dict[Hashable, int]:
        return {label: row for row, label in enumerate(self._labels)}

    def _direction(self, direction: Any) -> Tensor:
        values, n_edges = to_numpy(direction), self.structure.graph.count(1)
        if values.shape != (n_edges,) or not ((values == 0) | (abs(values) == 1)).all():
            raise ValueError(
                f"direction must hold +1, -1 or 0 for each of the {n_edges} edges, but has shape "
                f"{values.shape} and the values {np.unique(values)[:5].tolist()}."
            )
        return torch.from_numpy(values.astype(np.int8)).to(self.device)

    def _targets(self, y: Any) -> tuple[Tensor, list[Hashable] | None]:
        if not isinstance(y, Tensor):
            y, names = as_targets(y, self.shape[0])
            return y.to(self.device), names
        if y.shape[:1] != self.shape[:1]:
            raise ValueError(
                f"y must have a row for each of the {self.shape[0]} nodes, but has shape "
                f"{tuple(y.shape)}."
            )
        if y.is_floating_point() or y.ndim > 1:
            return y.to(self.device), None
        y = y.to(self.device, torch.int64)
        return y, max(self.class_names or [], numbered_classes(y), key=len)


def _take(values: Tensor | None, rows: Integers) -> Tensor | None:
    return (
        None if values is None else values.index_select(0, torch.from_numpy(rows).to(values.device))
    )


def check_complex(cx: object) -> None:
    """Raise unless `cx` is a `Complex`."""
    if not isinstance(cx, Complex):
        raise TypeError(
            f"cx must be a topo_sheaf.Complex, but got {type(cx).__name__}: "
            "pass lift(...) of your graph or TopoNetX complex."
        )
