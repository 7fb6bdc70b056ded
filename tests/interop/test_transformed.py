"""A lifted graph's cells follow whatever PyG does to its nodes and edges afterwards."""

import copy

import networkx as nx
import pytest
import torch
import torch_geometric.transforms as T
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.loader.utils import filter_data
from torch_geometric.utils import dropout_edge, from_networkx

import topo_sheaf as ts
from topo_sheaf.interop import ComplexData, Lift
from topo_sheaf.lifting import from_simplices

LIFTS = [Lift(0), Lift(1), Lift(3, weight="edge_weight"), Lift(max_ring=5)]
TUBE = [(0, 1, 3), (1, 3, 4), (1, 2, 4), (2, 4, 5), (0, 2, 5), (0, 3, 5)]


def graph(shape=None):
    """A graph with an isolated node, whose features are the nodes' first numbers."""
    shape = nx.disjoint_union(nx.empty_graph(1), shape or nx.gnp_random_graph(12, 0.5, seed=1))
    data = from_networkx(shape)
    ends = data.edge_index.float()
    x, weight = torch.arange(len(shape))[:, None].float(), ends.prod(0) + 1
    return Data(x, data.edge_index, ends.sum(0)[:, None], edge_weight=weight)


def tube(**attributes):
    return Data(torch.arange(6.0)[:, None], face=torch.tensor(TUBE).T, **attributes)


def dropped(data):
    data.edge_index, kept = dropout_edge(data.edge_index, 0.5)
    for name in {"edge_attr", "edge_weight"} & set(data.keys()):
        data[name] = data[name][kept]
    return data


def rewired_in_place(data):
    data.edge_index.numpy()[:, :7] = 0
    return data


def sampled(data):
    """What PyG's neighbour loaders do with a sample: here, every other edge, renumbered."""
    columns = torch.arange(0, data.num_edges, 2)
    nodes, (rows, cols) = data.edge_index[:, columns].unique(return_inverse=True)
    last = len(nodes) - 1
    return filter_data(data, nodes.flip(0), last - rows, last - cols, columns)


CHANGES = {
    "link split": lambda data: T.RandomLinkSplit(0.2, 0.2, is_undirected=True)(data)[0],
    "subgraph": lambda data: data.subgraph(torch.randperm(data.num_nodes)[:-1]),
    "permutation": lambda data: data.subgraph(torch.randperm(data.num_nodes)),
    "edge subgraph": lambda data: data.edge_subgraph(torch.rand(data.num_edges) < 0.4),
    "no edges": lambda data: data.edge_subgraph(torch.zeros(data.num_edges, dtype=torch.bool)),
    "dropout": dropped,
    "in place": rewired_in_place,
    "isolated nodes": T.RemoveIsolatedNodes(),
    "components": T.LargestConnectedComponents(),
    "virtual node": T.VirtualNode(),
    "loader": lambda data: next(iter(RandomNodeLoader(data, 2, shuffle=True))),
    "sampler": sampled,
}


def plain(data):
    return Data(**{key: value for key, value in data if not key.startswith("lifted")})


def cells(cx):
    return [sorted(map(sorted, cx.cells(rank))) for rank in range(cx.max_rank + 1)]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("lift", LIFTS, ids=repr)
# Without triangles, the stored corners are as many as the edges, and PyG might take them for those.
@pytest.mark.parametrize("shape", [None, nx.cycle_graph(9)], ids=["dense", "cycle"])
def test_lifting_before_a_change_equals_lifting_after_it(shape, lift, change):
    data = lift(graph(shape))
    assert data.complex.shape[0] == data.num_nodes  # Now there is a complex that could go stale.
    data = CHANGES[change](data)
    fresh = lift(plain(data))
    assert cells(data.complex) == cells(ts.lift(data)) == cells(fresh.complex)
    assert_close(data.complex.adjacency_matrix(0), fresh.complex.adjacency_matrix(0))
    assert len(data.x_1) == len(data.batch_1) == len(data.complex.edges)
    assert_close(data["x_1"], fresh.x_1)


def test_held_out_edges_are_in_no_cell():
    whole = Lift()(graph())
    train, _, test = T.RandomLinkSplit(0.1, 0.3, is_undirected=True)(whole)
    held_out = test.edge_label_index[:, test.edge_label == 1].T.tolist()
    assert held_out and all(whole.complex.locate(edge) for edge in held_out)
    for cx in (train.complex, ts.lift(train), test.complex):
        assert not any(set(e) <= set(c) for e in held_out for c in cx.cells(1) + cx.cells(2))
    assert_close(train.x_1[:, 0], train.complex.edges.sum(1).float())


def given_complexes():
    x = torch.arange(8.0)
    simplices = from_simplices([(0, 1, 2, 3), (3, 4, 5), (5, 6), (4, 6), (1, 2, 6)], 8, x=x)
    rings = ts.lift(Lift(max_ring=5)(graph()))
    mesh = Data(x[:, None], face=torch.tensor(TUBE).T + 1)
    return [ComplexData.from_complex(cx) for cx in (simplices, rings)] + [Lift()(mesh)]


@pytest.mark.parametrize("change", [name for name in CHANGES if name != "virtual node"])
@pytest.mark.parametrize("kind", range(3), ids=["simplices", "polygons", "mesh"])
def test_given_cells_last_exactly_as_long_as_their_edges(kind, change):
    data = given_complexes()[kind]
    before = data.complex
    data = CHANGES[change](data)
    row_of = {int(number): row for row, number in enumerate(data.x)}
    edges = set(map(frozenset, data.edge_index.T.tolist()))

    def is_left(cell):
        shape = nx.complete_graph(cell) if before.is_simplicial else nx.cycle_graph(cell)
        return all(frozenset(map(row_of.get, side)) in edges for side in shape.edges)

    for rank in range(2, before.max_rank + 1):
        left = [sorted(map(row_of.get, cell)) for cell in before.cells(rank) if is_left(cell)]
        assert cells(data.complex)[rank] == sorted(left)
    assert set(map(frozenset, data.complex.cells(1))) == {e for e in edges if len(e) == 2}


@pytest.mark.parametrize("change", ["subgraph", "dropout", "isolated nodes", "virtual node"])
def test_changed_graphs_batch_and_collate(change):
    shapes = [None, nx.wheel_graph(6), nx.cycle_graph(4), nx.complete_graph(4)]
    lifts = [Lift(), Lift(max_ring=5), Lift(0), Lift()]
    graphs = [lift(graph(shape)) for shape, lift in zip(shapes, lifts, strict=True)]
    graphs[-1] = ComplexData.from_complex(ts.lift(graphs[-1]), **plain(graphs[-1]).to_dict())
    graphs = [CHANGES[change](data) for data in graphs]
    batch, dataset = Batch.from_data_list(graphs), InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    for rank in range(3):
        counts = [data.complex.skeleton(2).shape[rank] for data in graphs]
        assert_close(getattr(batch, f"batch_{rank}"), torch.repeat_interleave(torch.tensor(counts)))
    for number, data in enumerate(graphs):
        part = batch.complex.subcomplex(batch.batch == number)
        own = [[[v - int(batch.ptr[number]) for v in c] for c in each] for each in cells(part)]
        assert own == cells(data.complex.skeleton(2))
        assert cells(batch[number].complex) == cells(dataset[number].complex) == cells(data.complex)


def test_a_batch_may_change_too():
    batch = Batch.from_data_list([Lift()(graph()), Lift()(graph(nx.wheel_graph(6)))])
    part = dropped(batch.subgraph(torch.rand(batch.num_nodes) < 0.8))
    assert cells(part.complex) == cells(ts.lift(Data(part.x, part.edge_index)))
    assert_close(part.batch_0, part.batch)
    with pytest.raises(ValueError, match="graph by graph"):
        ts.lift(batch.subgraph(torch.arange(batch.num_nodes).flip(0)))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_edges_may_move_into_a_matrix_or_go():
    data = Lift(weight="edge_weight")(graph())
    moved = T.ToSparseTensor(layout=torch.sparse_coo)(data)
    assert cells(moved.complex) == cells(data.complex)
    assert_close(moved.complex.edge_weight, data.complex.edge_weight)
    assert_close(moved.x_1, data.x_1)
    data = Lift()(graph())
    del data.edge_index
    assert data.complex.shape == (13, 0, 0)


def test_what_cannot_follow_a_change_is_refused():
    data = Lift(weight="edge_weight")(graph())
    data.edge_index = data.edge_index[:, :9]
    with pytest.raises(ValueError, match="9 edges, but edge_weight has"):
        ts.lift(data)
    mesh = Lift()(tube())
    mesh.x = torch.ones(9, 1)
    with pytest.raises(ValueError, match="replaced or repeated"):
        ts.lift(mesh)


@pytest.mark.parametrize("max_rank", [None, 2, 3])
@pytest.mark.parametrize("with_edges", [False, True])
def test_a_mesh_lifts_to_its_own_faces(with_edges, max_rank):
    mesh = T.FaceToEdge(remove_faces=False)(tube()) if with_edges else tube()
    lifted = Lift(max_rank or 2)(mesh)
    for cx in (ts.lift(mesh, max_rank), lifted.complex, ts.lift(lifted, max_rank)):
        assert cx.shape == (6, 12, 6, 0)[: (max_rank or 2) + 1]
        assert cx.cells(2) == sorted(TUBE)
    for batch in (Batch.from_data_list([each] * 2) for each in (mesh, lifted)):
        assert ts.lift(batch).batch(2).tolist() == [0] * 6 + [1] * 6
    assert ts.lift(mesh, 1).shape == (6, 12)


def test_tetrahedra_and_degenerate_faces():
    solid = Data(face=torch.tensor([[3, 0, 1, 2]]).T, num_nodes=4)
    assert (ts.lift(solid).shape, Lift()(solid).complex.shape) == ((4, 6, 4, 1), (4, 6, 4))
    surface = Data(face=torch.combinations(torch.arange(4), 3).T, num_nodes=4)
    assert ts.lift(surface, 3).shape == ts.lift(Lift()(surface), 3).shape == (4, 6, 4, 0)
    flat = Data(face=torch.tensor([[0, 1, 2], [2, 3, 3], [2, 1, 0], [4, 4, 4]]).T, num_nodes=5)
    assert ts.lift(flat).shape == Lift()(flat).complex.shape == (5, 4, 1)


def test_a_mesh_follows_its_edges_and_its_face():
    mesh = T.FaceToEdge(remove_faces=False)(tube())
    cut = mesh.edge_subgraph((torch.tensor([1, 3]) != mesh.edge_index.sort(0)[0].T).any(1))
    assert ts.lift(cut).shape == Lift()(cut).complex.shape == (6, 11, 4)
    lifted = Lift()(tube())
    assert T.FaceToEdge()(lifted).complex.shape == (6, 12, 6)
    edited = copy.copy(lifted)
    edited.face = edited.face[:, 1:]
    assert edited.complex.cells(2) == sorted(TUBE[1:])
    part = lifted.subgraph(torch.tensor([4, 3, 1, 0]))
    assert Lift(3)(part).complex.cells(2) == part.complex.cells(2) == [(0, 1, 2), (1, 2, 3)]
    with pytest.raises(ValueError, match="does not renumber face"):
        ts.lift(mesh.subgraph(torch.tensor([4, 3, 1, 0])))
    with pytest.raises(ValueError, match="Transpose"):
        ts.lift(Data(face=torch.tensor(TUBE), num_nodes=6))


@pytest.mark.parametrize("change", ["link split", "permutation"])
def test_a_users_own_features_on_cells_are_not_left_stale(change):
    cx = ts.lift(graph(), edge_x=False)
    data = ComplexData.from_complex(cx, x_1=torch.ones(cx.shape[1]), x_2=torch.ones(cx.shape[2]))
    assert len(Batch.from_data_list([data, data]).x_2) == 2 * cx.shape[2]
    for name in ("x_1", "x_2"):
        with pytest.raises(ValueError, match=f"changed since {name} was set"):
            getattr(CHANGES[change](data), name)
