"""What every kind of domain can do with its cells."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from topo_sheaf.core.domains.attributes import LabelledNodes
from topo_sheaf.core.domains.cell_list import CellList, Integers, Mask
from topo_sheaf.core.domains.edge_lists import Weights
from topo_sheaf.core.domains.saved_arrays import SavedArrays

if TYPE_CHECKING:
    from topo_sheaf.core.domains.simplices import Simplices

Cell = tuple[Hashable, ...]


class Boundary(NamedTuple):
    """An incidence matrix by columns: cell `j` has the faces `faces[starts[j] : starts[j + 1]]`."""

    signs: NDArray[np.int8]
    faces: Integers
    starts: Integers

    @classmethod
    def unsigned(cls, faces: Integers, counts: Integers) -> "Boundary":
        """List faces whose signs are all +1, given how many each cell has."""
        return cls(np.ones(len(faces), np.int8), faces, np.append(0, counts.cumsum(dtype=np.int64)))


class Cells(ABC):
    """The cells of a domain on the nodes 0, ..., n - 1, without labels or data. They never change.

    All that differs between kinds of domain is a method here, so that `Complex`, unions, saved
    files and conversions need not ask which kind they have.

    Attributes
    ----------
    shape : tuple of int
        The number of cells of each rank, zeros included.
    name : str
        What the kind is called in messages.
    is_oriented : bool
        Whether cells have orientations, and those of rank 1 are edges with a tail and a head.
        Otherwise cells are plain sets, and `graph`, `on_graph` and `supported_by` raise.
    has_empty_cell : bool
        Whether every node has the empty set as a face, which makes B_0 a row of ones.
    has_signed_adjacency : bool
        Whether adjacency matrices can carry the signs of the Laplacians.
    saved_keys : tuple of str
        The keys by which its saved arrays are told from those of other kinds.
    toponetx_class : str
        The name of TopoNetX's class for the kind.
    """

    shape: tuple[int, ...]
    name: ClassVar[str]
    is_oriented: ClassVar[bool] = True
    has_empty_cell: ClassVar[bool] = False
    has_signed_adjacency: ClassVar[bool] = False
    saved_keys: ClassVar[tuple[str, ...]] = ()
    toponetx_class: ClassVar[str]

    def count(self, rank: int) -> int:
        """Return the number of cells of a rank, which is 0 for a rank that the domain lacks."""
        return self.shape[rank] if 0 <= rank < len(self.shape) else 0

    @property
    def graph(self) -> "Simplices":
        """The nodes and the edges."""
        raise self.no_edges()

    @classmethod
    def no_edges(cls, needs: str = "This") -> ValueError:
        """Return the error for something that `needs` two-ended edges, which this kind lacks."""
        return ValueError(
            f"{needs} needs edges with two ends, but the cells of a {cls.name} domain are groups "
            "of any size. Make a graph of it with topo_sheaf.lifting.clique_expansion(cx), or use "
            "what is made for groups, such as the model 'hypergraph' on nodes."
        )

    def contained(self, rank: int, within: int) -> Boundary:
        """List, for each cell of the rank `within`, the cells of `rank` whose nodes it all has."""
        from scipy.sparse import csc_array

        def members(cells: CellList) -> csc_array:
            entries = np.ones(len(cells.corners), np.int32)
            starts = np.append(cells.starts, len(entries))
            return csc_array((entries, cells.corners, starts), (self.shape[0], len(cells.sizes)))

        inner, outer = self.cell_list(rank), self.cell_list(within)
        if rank == 0 and not self.is_oriented:
            return Boundary.unsigned(*outer)
        shared = (members(outer).T @ members(inner)).tocsr()
        shared.data[shared.data < inner.sizes[shared.indices]] = 0
        shared.eliminate_zeros()
        shared.sort_indices()
        return Boundary.unsigned(shared.indices.astype(np.int64), np.diff(shared.indptr))

    @abstractmethod
    def boundary(self, rank: int) -> Boundary:
        """Return the faces of each cell of a rank, in ascending order and with their signs."""

    @abstractmethod
    def cell_list(self, rank: int) -> CellList:
        """Return the nodes of the cells of a rank, in arrays."""

    @abstractmethod
    def nodes_of(self, rank: int) -> Iterable[Sequence[int]]:
        """Yield the nodes of each cell of a rank."""

    @abstractmethod
    def locate(self, nodes: Sequence[int]) -> tuple[int, int] | None:
        """Return the rank and the row of the cell on these nodes, if there is one."""

    @abstractmethod
    def skeleton(self, rank: int) -> Self:
        """Return the ranks up to `rank`, which are empty above the domain's own."""

    @abstractmethod
    def induced(self, is_chosen: Mask) -> Self:
        """Return the chosen nodes and the cells among them, renumbered in the same order."""

    @abstractmethod
    def take_parts(self, rows: Sequence[Integers], shifts: Integers, counts: Integers) -> Self:
        """Return some of the domains that this one is a union of, side by side.

        `rows` lists their cells of each rank. `counts` and `shifts`, of shape (n_parts, n_ranks),
        hold how many cells each part has, and by how much their rows change.
        """

    @classmethod
    @abstractmethod
    def disjoint_union(cls, parts: Sequence[Self]) -> Self:
        """Put domains that have equally many ranks side by side."""

    @classmethod
    def on_graph(cls, graph: "Simplices", cells: CellList, max_rank: int) -> Self:
        """Return a graph with cells above its edges. It must have all the edges of those cells."""
        raise cls.no_edges()

    @classmethod
    def supported_by(cls, graph: "Simplices", cells: CellList) -> CellList:
        """Return those cells of this kind whose edges are all in a graph."""
        raise cls.no_edges()

    @abstractmethod
    def to_arrays(self) -> dict[str, Integers]:
        """Return the cells as new arrays, by name."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, saved: SavedArrays, shape: tuple[int, ...]) -> Self:
        """Rebuild the cells from `to_arrays`, or raise a ValueError if they are not valid."""

    @classmethod
    @abstractmethod
    def toponetx_rank(cls, source: Any) -> int:
        """Return the highest rank of a TopoNetX complex."""

    @classmethod
    @abstractmethod
    def from_toponetx(
        cls, source: Any, max_rank: int, weight: Any
    ) -> tuple[Self, LabelledNodes, Weights | None]:
        """Read a TopoNetX complex's cells, its nodes, and the edge attribute called `weight`."""

    @staticmethod
    @abstractmethod
    def add_to_toponetx(target: Any, cell: Cell, rank: int, attributes: dict[str, Any]) -> None:
        """Add one cell above rank 0 to a TopoNetX complex."""

    @staticmethod
    @abstractmethod
    def toponetx_attributes(source: Any, cells: Sequence[Cell], rank: int) -> list[dict[Any, Any]]:
        """Return TopoNetX's own, writable dict of attributes for each cell of a rank above 0."""

    @classmethod
    def toponetx_edge_list(
        cls, source: Any, edges: Sequence[Cell]
    ) -> tuple[Integers, list[dict[Any, Any]]]:
        """Return the row among `edges`, and the attributes, of each rank-1 cell that it lists."""
        return np.arange(len(edges), dtype=np.int64), cls.toponetx_attributes(source, edges, 1)
