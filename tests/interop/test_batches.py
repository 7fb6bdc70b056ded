import networkx as nx
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader

import topo_sheaf as ts
from tests.interop.complexes import STACKABLE, cell_complex, mixed_complex
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.interop import ComplexData, Lift, MixedNetwork, pool_cells
from topo_sheaf.lifting import from_simplices


def graphs():
    shapes = [nx.path_graph(5), nx.cycle_graph(3), nx.empty_graph(2), nx.complete_graph(5)]
    shapes += [nx.empty_graph(0), nx.wheel_graph(6), nx.cycle_graph(6), nx.empty_graph(1)]
    result = []
    for number, graph in enumerate(shapes):
        edges = torch.tensor(list(graph.edges), dtype=torch.int64).view(-1, 2).T
        data = Data(torch.randn(len(graph), 3), edges, y=torch.tensor([number % 2]))
        result.append(data.update({"edge_weight": torch.rand(edges.shape[1])}))
    return result


def assert_same_cells(got, expected):
    assert (got.shape, got.is_simplicial) == (expected.shape, expected.is_simplicial)
    for rank in range(1, expected.max_rank + 1):
        assert_close(got.incidence_matrix(rank), expected.incidence_matrix(rank))
    assert_close(got.adjacency_matrix(0), expected.adjacency_matrix(0))


def assert_side_by_side(batch, complexes):
    for rank in range(1, 4):
        blocks = [cx.incidence_matrix(rank).to_dense() for cx in complexes]
        assert_close(batch.complex.incidence_matrix(rank).to_dense(), torch.block_diag(*blocks))
    for rank in range(4):
        counts = torch.tensor([cx.skeleton(3).shape[rank] for cx in complexes])
        assert_close(getattr(batch, f"batch_{rank}").cpu(), torch.repeat_interleave(counts))


@pytest.mark.parametrize("max_rank", range(4))
def test_the_transform_lifts_as_lift_does_and_keeps_the_graph(max_rank):
    for graph in graphs():
        lifted = Lift(max_rank, weight="edge_weight")(graph)
        assert_same_cells(lifted.complex, ts.lift(graph, max_rank, weight=True))
        assert all(lifted[key] is value for key, value in graph) and "lifted" not in graph


@pytest.mark.parametrize("transform", [Lift(3), Lift(max_ring=6, weight="edge_weight")], ids=repr)
@pytest.mark.parametrize("name", STACKABLE)
def test_batches_equal_separate_runs(name, transform):
    dataset = [transform(graph) for graph in graphs()]
    batch = next(iter(DataLoader(dataset, batch_size=len(dataset))))
    tolerance = 5e-3 if name == "continuous" else 1e-5  # Its adaptive steps are shared.
    for pool in (None, "mean"):
        model = MixedNetwork(3, 4, 2, ["sheaf", name], max_rank=transform.max_rank, pool=pool)
        model.eval()  # In training, batch normalisation looks across the batch.
        with torch.no_grad():
            separate = torch.cat([model(data.x, data.complex) for data in dataset])
            assert_close(model(batch.x, batch.complex), separate, atol=tolerance, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
def test_workers_give_the_same_batches():
    dataset = [Lift(3, weight="edge_weight")(graph) for graph in graphs()]
    here, there = (list(DataLoader(dataset, batch_size=3, num_workers=n)) for n in (0, 2))
    for start, own, sent in zip((0, 3, 6), here, there, strict=True):
        assert_same_cells(sent.complex, own.complex)
        assert_side_by_side(sent, [data.complex for data in dataset[start : start + 3]])


@pytest.mark.parametrize("transform", [Lift(), Lift(max_ring=6, weight="edge_weight")], ids=repr)
def test_a_pre_transform_survives_saving(transform, tmp_path, device):
    raw = graphs()

    class Saved(InMemoryDataset):
        processed_file_names = "data.pt"

        def process(self):
            self.save([self.pre_transform(graph) for graph in raw], self.processed_paths[0])

    Saved(tmp_path, pre_transform=transform, log=False)
    dataset = Saved(tmp_path, pre_transform=transform, log=False)
    dataset.load(dataset.processed_paths[0])
    torch.load(dataset.processed_paths[0], weights_only=True)
    expected = [transform(graph).complex.to(device) for graph in raw]
    batch = next(iter(DataLoader(dataset, batch_size=len(raw)))).to(device)
    assert_side_by_side(batch, expected)
    for data, cx in zip(batch.clone().to_data_list(), expected, strict=True):
        assert_same_cells(data.complex, cx)
    with pytest.warns(UserWarning, match="pre_transform"):
        Saved(tmp_path, pre_transform=Lift(3), log=False)


def test_any_complexes_batch_whatever_their_ranks():
    hollow = from_simplices([(0, 1), (1, 2), (0, 2)], 4)
    for complexes in (
        [hollow, mixed_complex(3), hollow],
        [mixed_complex(), cell_complex(), hollow],
    ):
        batch = Batch.from_data_list([ComplexData.from_complex(cx) for cx in complexes])
        assert_side_by_side(batch, complexes)
        assert_side_by_side(Batch.from_data_list([batch, batch]), complexes * 2)
        assert_same_cells(ts.lift(batch), batch.complex)


def test_a_union_knows_its_parts_as_a_batch_does():
    complexes = [ts.lift(graph.clone().update({"y": None})) for graph in graphs()]
    union, batch = disjoint_union(complexes), Lift()(Batch.from_data_list(graphs()))
    for rank in range(3):
        assert_close(union.batch(rank), getattr(batch, f"batch_{rank}"))


def test_a_batch_of_graphs_is_lifted_graph_by_graph():
    raw = graphs()
    assert_side_by_side(Lift()(Batch.from_data_list(raw)), [ts.lift(graph) for graph in raw])


def test_rings_are_the_chordless_cycles():
    edges = torch.tensor(list(nx.grid_2d_graph(2, 3).edges)) @ torch.tensor([3, 1])
    cx = Lift(max_ring=6)(Data(edge_index=edges.T, num_nodes=6)).complex
    assert sorted(map(sorted, cx.cells(2))) == [[0, 1, 3, 4], [1, 2, 4, 5]]
    with pytest.raises(ValueError, match="max_cells=14"):
        Lift(max_ring=6, max_cells=14)(Data(edge_index=edges.T, num_nodes=6))


def test_edge_attributes_follow_the_complexs_edges():
    edge_index = torch.tensor([[2, 1, 1, 0], [1, 1, 2, 1]])
    graph = Data(edge_index=edge_index, edge_attr=torch.tensor([2, 9, 4, 7]), num_nodes=3)
    assert Lift()(graph).x_1.tolist() == [7, 2]
    graph.edge_attr = graph.edge_attr[:, None].float()
    assert Lift()(graph).x_1.tolist() == [[7], [3]]


def test_classes_are_numbered_alike_across_complexes():
    cx = ts.lift(nx.path_graph(3))
    assert ComplexData.from_complex(cx.replace(y=[2, None, 5])).y.tolist() == [2, -1, 5]
    named = cx.replace(y=["dog", "dog", "eel"])
    assert ComplexData.from_complex(named, ["cat", "dog", "eel"]).y.tolist() == [1, 1, 2]
    with pytest.raises(ValueError, match="whole data set"):
        ComplexData.from_complex(named)


def test_the_complex_is_kept_until_the_cells_change():
    data = Lift(weight="edge_weight")(graphs()[0])
    assert data.complex is data.complex
    data.edge_weight.numpy()[:] = 3
    assert data.complex.edge_weight.tolist() == [3] * 4
    assert data.subgraph(torch.tensor([0, 1])).complex.shape == (2, 1, 0)


def test_what_cannot_be_batched_is_named():
    graph = graphs()[0]
    unlike = Batch.from_data_list([Lift()(graph), Lift(weight="edge_weight")(graph)])
    with pytest.raises(ValueError, match="all or none"):
        ts.lift(unlike)
    with pytest.raises(ValueError, match="above rank 2"):
        ts.lift(Batch.from_data_list([Lift(3)(graph), Lift(max_ring=4)(graph)]))
    with pytest.raises(TypeError, match="to_homogeneous"):
        Lift()(HeteroData())


@pytest.mark.parametrize(
    ("pool", "expected"),
    [("sum", [[-3, 0], [6, -5]]), ("mean", [[-1.5, 0], [3, -5]]), ("max", [[-1, 0], [4, -5]])],
)
def test_pooling(pool, expected):
    parts = from_simplices([], 2, 1), from_simplices([(0, 1)], 2)
    cx = Batch.from_data_list([ComplexData.from_complex(part) for part in parts]).complex
    features = {"rank_1": torch.tensor([[-5.0]]), "rank_0": torch.tensor([[-1.0, -2, 2, 4]]).T}
    assert pool_cells(features, cx, pool).tolist() == expected
    assert pool_cells(features, cx, pool, signed=True)[1, 1] == 5


def test_whole_complexes_are_told_apart_where_their_graphs_are_the_same():
    fan = [(0, 1), (1, 2), (0, 2), (2, 3), (0, 3)]
    dataset = [
        ComplexData.from_complex(from_simplices(fan + filled, 4, 2, x=torch.ones(4)), y=len(filled))
        for filled in ([], [(0, 1, 2)], [(0, 1, 2), (0, 2, 3)])
    ]
    model = MixedNetwork(1, 8, 3, "sheaf,sccn", pool="sum")
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        for batch in DataLoader(dataset, batch_size=3, shuffle=True):
            optimizer.zero_grad()
            logits = model(batch.x, batch.complex)
            torch.nn.functional.cross_entropy(logits, batch.y).backward()
            optimizer.step()
    assert_close(logits.argmax(1), batch.y)
