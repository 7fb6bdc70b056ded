"""Direction as data on the edges."""

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.core.domains.given_data import with_direction
from topo_sheaf.core.domains.parts import Parts
from topo_sheaf.core.state import from_tensors, to_tensors
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.lifting import from_edges
from topo_sheaf.lifting.removal import without_edges
from topo_sheaf.lifting.sets import with_parts
from topo_sheaf.tasks.examples.sampling import NeighbourSampler

GRAPH = nx.gnp_random_graph(12, 0.3, seed=0, directed=True)
ARCS = set(GRAPH.edges)


def arcs_of(cx, labels=None):
    labels = cx.nodes if labels is None else labels
    return {(labels[u], labels[v]) for u, v in cx.arcs()[0].tolist()}


def pyg_data(arcs):
    data = pytest.importorskip("torch_geometric.data")
    return data.Data(edge_index=torch.tensor(sorted(arcs)).T, num_nodes=12)


def test_signs_follow_the_order_of_edges():
    cx = ts.lift(nx.MultiDiGraph(["ab", "ab", "ca", "bc", "cb", "cc"]))
    assert cx.cells(1) == [("a", "b"), ("a", "c"), ("b", "c")]
    assert cx.direction.tolist() == [1, -1, 0]
    assert repr(cx).endswith("directed)")


@pytest.mark.parametrize(
    "source",
    [
        lambda graph: graph,
        nx.to_numpy_array,
        nx.to_scipy_sparse_array,
        lambda graph: torch.tensor(nx.to_numpy_array(graph)).to_sparse(),
        lambda graph: pyg_data(graph.to_directed().edges),
    ],
)
def test_every_source_keeps_its_arcs_and_nothing_else_changes(source):
    directed, undirected = ts.lift(source(GRAPH)), ts.lift(source(GRAPH.to_undirected()))
    assert arcs_of(directed) == ARCS
    assert undirected.direction is None
    torch.testing.assert_close(to_tensors(directed.replace(direction=None)), to_tensors(undirected))


def test_a_list_of_edges_is_directed_only_if_asked():
    assert from_edges([(1, 0)], 2).direction is None
    assert from_edges([(1, 0)], 2, directed=True).direction.tolist() == [-1]
    assert from_edges([], 2, directed=True).direction.tolist() == []


def test_copies_and_parts_keep_it():
    cx = ts.lift(GRAPH, x=torch.eye(12))
    for same in (cx.skeleton(1), ts.lift(cx, 3), ts.lift(cx, max_ring=4)):
        assert arcs_of(same) == ARCS
    assert arcs_of(from_tensors(to_tensors(cx))) == ARCS
    assert cx.skeleton(0).direction is None
    assert arcs_of(cx.subcomplex(range(3, 10))) == set(GRAPH.subgraph(range(3, 10)).edges)
    without = without_edges(cx, (cx.edges == 4).any(1))
    assert arcs_of(without) == {arc for arc in ARCS if 4 not in arc}
    sample, _ = NeighbourSampler(cx, [2, 2]).sample(np.array([5]), np.random.default_rng(0))
    kept = set(map(frozenset, sample.cells(1)))
    assert arcs_of(sample) == {arc for arc in ARCS if frozenset(arc) in kept}


def test_unions_keep_it():
    union = disjoint_union([ts.lift(nx.path_graph(2)), ts.lift(GRAPH)])
    assert union.direction[0] == 0
    assert arcs_of(Parts(union).take(np.array([1]))) == ARCS
    mixed = from_edges([(2, 0), (1, 3)], 4, directed=True)
    assert arcs_of(with_parts(mixed, [1, 0, 1, 0], "ab"), [1, 3, 0, 2]) == {(2, 0), (1, 3)}


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")  # PyG raises it.
def test_lifted_pyg_data_keeps_it():
    data = pyg_data(ARCS)
    from torch_geometric.transforms import ToSparseTensor, ToUndirected

    from topo_sheaf.interop import ComplexData, Lift

    assert arcs_of(Lift()(data).complex) == ARCS
    assert arcs_of(ToSparseTensor(layout=torch.sparse_coo)(Lift()(data)).complex) == ARCS
    assert ToUndirected()(Lift()(data)).complex.direction is None
    cx = ts.lift(GRAPH, weight=np.arange(len(ARCS)), edge_x=np.arange(len(ARCS)))
    torch.testing.assert_close(to_tensors(ComplexData.from_complex(cx).complex), to_tensors(cx))


def test_bad_directions_are_refused():
    cx = from_edges([(0, 1)], 3)
    for direction in ([2], [1, 1]):
        with pytest.raises(ValueError, match="-1 or 0 for each of the 1 edges"):
            cx.replace(direction=direction)
    with pytest.raises(ValueError, match="rows 1 and 2, but no edge"):
        with_direction(cx, [(2, 1)])
