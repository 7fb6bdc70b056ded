"""Small complexes, and their normalised matrices written out densely."""

from importlib.util import find_spec

import networkx as nx
import toponetx as tnx
import torch

import topo_sheaf as ts
from topo_sheaf.lifting import from_edges, from_hyperedges, from_ranked_cells

REFUSED = {"dist2cycle", "dhgcn"}
NOT_INSTALLED = set() if find_spec("torch_scatter") else {"allset_transformer"}
STACKABLE = [name for name in ts.interop.layer_names() if name not in REFUSED | NOT_INSTALLED]

# A tetrahedron, a triangle on one of its edges, a hollow square, and an isolated node.
EDGES = [*nx.complete_graph(4).edges, (2, 4), (3, 4), (4, 5), (5, 6), (6, 7), (4, 7)]


def mixed_complex(max_rank=2, **options):
    return from_edges(EDGES, 9, max_rank, **options)


def cell_complex():
    return ts.lift(tnx.CellComplex([[0, 3, 2, 1], [1, 2, 4], [4, 5, 6, 7, 2]], ranks=2))


# Hyperedges of one to five nodes. Each of the 7 nodes is in one.
GROUPS = [[0, 1, 2], [2, 3], [1, 3, 4, 5, 6], [6], [0, 6], [2, 4, 5], [0, 3, 5, 6], [1, 4]]


def hypergraph(n_nodes=7):
    return from_hyperedges(GROUPS, n_nodes)


def combinatorial_complex():
    pairs_and_a_triple = [[0, 1], [1, 2], [2, 3, 4], [4, 5], [0, 5]]
    return from_ranked_cells({1: pairs_and_a_triple, 2: [[0, 1, 2, 5], [1, 2, 3, 4, 5]]}, 7)


class Dense:
    """Incidences b, their normalised forms n, and the Laplacians that those give."""

    def __init__(self, cx, signed=False):
        self.b = {k: cx.incidence_matrix(k, signed).to_dense() for k in (1, 2, 3)}
        sizes = {k: b.abs() for k, b in self.b.items()}
        self.n = {1: _scale(sizes[1] @ sizes[1].T)[:, None] * self.b[1]}
        self.n |= {k: self.b[k] * _scale(sizes[k].T @ sizes[k]) for k in (2, 3)}
        self.up = {k: self.n[k + 1] @ self.n[k + 1].T for k in (0, 1, 2)}
        self.down = {k: self.n[k].T @ self.n[k] for k in (1, 2)}
        self.hodge = {k: self.up[k] + self.down.get(k, 0) for k in (0, 1, 2)}
        self.cx = cx
        self.adjacency, self.edge_adjacency = (_scaled(cx.adjacency_matrix(k)) for k in (0, 1))

    def lifted(self, x_0):
        x_1 = mean(self.b[1].T, x_0)
        return x_0, x_1, mean(self.b[2].T, x_1)


def mean(matrix, x):
    return matrix @ x / matrix.abs().sum(1, keepdim=True).clamp(min=1)


def _scaled(adjacency):
    adjacency = adjacency.to_dense()
    return _scale(adjacency)[:, None] * adjacency * _scale(adjacency)


def _scale(matrix):
    return torch.nan_to_num(matrix.sum(1).rsqrt(), posinf=0)
