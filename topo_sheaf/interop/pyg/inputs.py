"""The arguments of PyG's ``(x, edge_index, edge_weight, batch)`` call, checked and lifted."""

from collections.abc import Sequence

import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_lists import as_rows
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.lifting import from_edges
from topo_sheaf.lifting.pyg_graphs import part_sizes
from topo_sheaf.linalg.cache import memo_of


class GraphInputs:
    """One graph, or a batch of them. A bipartite graph's targets are numbered after its sources.

    Attributes
    ----------
    x : torch.Tensor, shape = (n_nodes, channels)
        The features of all nodes.
    edge_index : torch.Tensor, shape = (2, n_edges)
        The edges, as rows of `x`.
    """

    def __init__(
        self, x: Tensor | tuple[Tensor, Tensor], edge_index: Tensor, batch: Tensor | None
    ) -> None:
        self._given_edges, self._batch = edge_index, batch
        self.x = _side_by_side(x) if isinstance(x, tuple | list) else x
        self._n_sources = len(x[0]) if isinstance(x, tuple | list) else None
        _check_graph(self.x, edge_index, batch)
        self.edge_index = edge_index
        if self._n_sources is not None:
            self.edge_index = edge_index + torch.tensor(
                [[0], [self._n_sources]], device=self.x.device
            )

    def lift(self, max_rank: int, max_cells: int) -> Complex:
        """Return the clique complex, which is built once for as long as the edges stay the same."""
        tensors = [self._given_edges] + ([] if self._batch is None else [self._batch])
        key = len(tensors), len(self.x), self._n_sources, max_rank, max_cells
        return memo_of(tensors[0]).latest(key, tensors, lambda: self._lift(max_rank, max_cells))

    def of_targets(self, output: Tensor) -> Tensor:
        """Return the rows of a bipartite graph's targets, or all rows for another graph."""
        return output if self._n_sources is None else output[self._n_sources :]

    def _lift(self, max_rank: int, max_cells: int) -> Complex:
        n_nodes, batch = len(self.x), self._batch
        if self._n_sources is not None:
            as_rows("edge_index[0]", self._given_edges[0], self._n_sources)
            as_rows("edge_index[1]", self._given_edges[1], n_nodes - self._n_sources)
        arcs = to_numpy(self.edge_index).T
        cx = from_edges(arcs, n_nodes, max_rank, directed=None, max_cells=max_cells)
        if batch is not None and n_nodes:
            cx.part_sizes = part_sizes(batch)
        return cx.to(self.edge_index.device)


def checked_weights(weight: Tensor, n_columns: int, dtype: torch.dtype) -> Tensor:
    """Return edge weights as a vector, or raise unless they are valid."""
    if not isinstance(weight, Tensor) or weight.shape not in ((n_columns,), (n_columns, 1)):
        raise ValueError(
            f"edge_weight must be a tensor of shape ({n_columns},), one number for each column of "
            f"edge_index, but got {getattr(weight, 'shape', type(weight).__name__)}."
        )
    weight = weight.flatten().to(dtype)
    if not (weight.isfinite() & (weight >= 0)).all():
        raise ValueError(
            "edge_weight must be finite and not negative: pass learned weights through softplus."
        )
    return weight


def checked_attributes(edge_attr: Tensor, n_columns: int, dtype: torch.dtype) -> Tensor:
    """Return edge features as a matrix, or raise unless they have a row for each listed edge."""
    if not isinstance(edge_attr, Tensor) or edge_attr.shape[:1] != (n_columns,):
        raise ValueError(
            f"edge_attr must be a tensor with {n_columns} rows, one for each column of edge_index, "
            f"but got {getattr(edge_attr, 'shape', type(edge_attr).__name__)}."
        )
    return edge_attr.unsqueeze(-1).flatten(1).to(dtype)


def _side_by_side(pair: Sequence[Tensor]) -> Tensor:
    """Put the features of a bipartite graph's targets below those of its sources."""
    shapes = [tuple(x.shape) if isinstance(x, Tensor) else None for x in pair]
    if len(pair) != 2 or None in shapes or pair[0].shape[1:] != pair[1].shape[1:]:
        raise ValueError(
            "The sources and the targets of a bipartite graph need features of one width, but got "
            f"the shapes {shapes}. Put a torch_geometric.nn.Linear(-1, channels) before this "
            "layer: to_hetero gives each node type its own."
        )
    return torch.cat(list(pair))


def _check_graph(x: Tensor, edge_index: Tensor, batch: Tensor | None) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"x must be a tensor of node features, but got {type(x).__name__}.")
    if not (isinstance(edge_index, Tensor) and edge_index.layout == torch.strided):
        raise TypeError(
            "edge_index must be a dense tensor of shape (2, n_edges). Convert a sparse adjacency "
            "matrix with torch_geometric.utils.to_edge_index."
        )
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise ValueError(f"edge_index has shape {tuple(edge_index.shape)}, not (2, n_edges).")
    if batch is not None and batch.shape != x.shape[:1]:
        raise ValueError(f"batch has shape {tuple(batch.shape)}, but expected ({len(x)},).")
