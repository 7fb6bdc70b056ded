"""The PyG transform that lifts graphs to complexes."""

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

from topo_sheaf.core.domains.limits import MAX_CELLS, check_limits
from topo_sheaf.interop.pyg.complex_data import ComplexData
from topo_sheaf.interop.pyg.edges import both_directions
from topo_sheaf.interop.pyg.stored_cells import Recipe, Source
from topo_sheaf.lifting.pyg_graphs import attribute, is_mesh, read_cells
from topo_sheaf.lifting.pyg_hypergraphs import is_hypergraph
from topo_sheaf.lifting.rings import check_max_ring, with_rings


class Lift(BaseTransform):
    """Lift each graph of a PyG data set, as a ``transform`` or a ``pre_transform``.

    The result is a `ComplexData` with all of the graph's attributes, whose cells follow any later
    change of its edges. A mesh, which has a ``face``, keeps its own faces and has nothing filled;
    it gets an ``edge_index`` if it has none.

    Parameters
    ----------
    max_rank : int
        The highest rank. Cliques of up to ``max_rank + 1`` nodes are filled.
    max_ring : int, optional
        Make a cell complex instead, with a polygon on each chordless cycle of up to so many nodes.
    weight : str, optional
        The attribute that holds edge weights, such as ``"edge_weight"``.
    max_cells : int
        Refuse a graph whose complex would have more cells.

    Examples
    --------
    >>> square = Data(edge_index=torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]), num_nodes=4)
    >>> Lift()(square).complex.shape, Lift(max_ring=6)(square).complex.shape
    ((4, 4, 0), (4, 4, 1))
    """

    def __init__(
        self,
        max_rank: int = 2,
        *,
        max_ring: int | None = None,
        weight: str | None = None,
        max_cells: int = MAX_CELLS,
    ) -> None:
        check_limits(max_rank, max_cells)
        if max_ring is not None:
            check_max_ring(max_ring, max_rank)
        self.max_rank, self.max_ring = max_rank, max_ring
        self.weight, self.max_cells = weight, max_cells

    def forward(self, data: Data) -> ComplexData:
        """Lift a graph, or each graph of a batch."""
        if not isinstance(data, Data):
            raise TypeError(
                f"Lift takes a PyG Data, but got a {type(data).__name__}. Use to_homogeneous() on "
                "a HeteroData, and ComplexData.from_complex on a Complex."
            )
        if is_hypergraph(data):
            raise TypeError(
                f"Lift takes graphs and meshes, but {data} is a hypergraph. It needs no transform: "
                "call topo_sheaf.lift on it or on a batch."
            )
        if isinstance(data, Batch):
            return Batch.from_data_list([self(graph) for graph in data.to_data_list()])
        result = ComplexData.from_dict(data.to_dict())
        if isinstance(data, ComplexData) and is_mesh(data):
            result.face = _present_face(data)
        name = "edge_weight" if self.weight is True else self.weight or None  # type: ignore[comparison-overlap]
        weight = attribute(data, "weight", name)
        if self.max_ring is None:
            cx = read_cells(result, self.max_rank, weight, self.max_cells)
            source = Source.MESH if is_mesh(data) else Source.CLIQUES
        else:
            graph = read_cells(result, 1, weight, self.max_cells)
            cx, source = with_rings(graph, self.max_ring, self.max_cells), Source.RINGS
        if is_mesh(data) and data.edge_index is None:
            result.edge_index = both_directions(cx)
        if data.edge_attr is not None:
            del result.x_1
        recipe = Recipe(source, self.max_rank, self.max_ring or 0, self.max_cells)
        return result.set_cells(cx, recipe, name)

    def __repr__(self) -> str:
        # PyG compares this with the saved one, to tell whether a processed data set is stale.
        return f"Lift(max_rank={self.max_rank}, max_ring={self.max_ring}, weight={self.weight!r})"


def _present_face(mesh: ComplexData) -> Tensor:
    """Return a lifted mesh's ``face``, which PyG leaves as it was when it renumbers the nodes."""
    stored = mesh.stored_cells()
    if stored.has_same_nodes:
        return mesh.face
    size = len(mesh.face)
    recipe = Recipe(*stored.recipes[0])
    if recipe.source != Source.MESH or recipe.max_rank < size - 1:
        raise ValueError(
            "The nodes of this mesh have changed since it was lifted without its faces, and PyG "
            "does not renumber face. Lift the whole mesh as you need it, and change it afterwards."
        )
    faces = mesh.bare_complex().cells(size - 1)
    return torch.tensor(faces, dtype=torch.int64, device=mesh.face.device).view(-1, size).T
