import copy
import gc
import pickle
import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from topomodelx.nn.simplicial.hsn_layer import HSNLayer as UpstreamHSN
from torch import nn
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, Sequential

import topo_sheaf as ts
from tests.interop.complexes import EDGES
from topo_sheaf import nn as ours
from topo_sheaf.interop import EdgeIndexWrapper, MixedNetwork, Stack

# One direction, the other, a repeat and a self-loop; node 8 is isolated.
MESSY = torch.tensor([*EDGES, (1, 0), (4, 2), (4, 2), (5, 5)]).T.contiguous()


class Spy(nn.Module):
    def forward(self, x_0, incidence_1, adjacency_0):
        self.seen = incidence_1, adjacency_0
        return adjacency_0 @ x_0


def lifted(edge_index, weight=None, n_nodes=9):
    return ts.lift(Data(edge_index=edge_index, num_nodes=n_nodes), weight=weight)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 3))), st.booleans())
def test_edges_and_weights_are_read_as_lift_reads_them(rows, weighted):
    table = torch.tensor(rows, dtype=torch.int64).view(-1, 3).T
    edge_index, weight, spy = table[:2], table[2].float() if weighted else None, Spy()
    EdgeIndexWrapper(spy)(torch.ones(7, 1), edge_index, weight)
    cx = lifted(edge_index, weight, 7)
    assert_close(spy.seen[0], cx.incidence_matrix(1, signed=False))
    assert_close(spy.seen[1].to_dense(), cx.adjacency_matrix(0).to_dense())


MODULES = {
    "layer": lambda: ours.SheafDiffusionLayer(4),
    "hsn layer": lambda: ours.HSNLayer(4),
    "upstream": lambda: UpstreamHSN(4),
    "nsd": lambda: ours.NSD(4, 6, 2, fixed=["low_pass"]),
    "hsn": lambda: ours.HSN(4, 6, 2),
    "sheaf hsn": lambda: ours.SheafHSN(4, 6, 2),
    "sheaf hsn on edges": lambda: ours.SheafHSN(4, 6, 2, max_rank=1),
    "simplicial": lambda: ours.SimplicialNodeClassifier(4, 6, 2),
    "stack": lambda: Stack("sheaf,hsn,sccn", 4, signed=True),
    "mixed": lambda: MixedNetwork(4, 6, 2, "scone,topomodelx_hsn"),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", MODULES)
def test_a_wrapped_module_equals_its_own_call(name, weighted, device):
    module, x = MODULES[name]().to(device), torch.randn(9, 4, device=device)
    edge_index = MESSY.to(device)
    weight = torch.rand(MESSY.shape[1], device=device) if weighted else None
    cx, wrapper = lifted(edge_index, weight), EdgeIndexWrapper(module)
    matrices = cx.incidence_matrix(1, signed=False), cx.adjacency_matrix(0)
    expected = module(x, *(module.structure(cx) if hasattr(module, "structure") else matrices))
    for each in (wrapper, copy.deepcopy(wrapper), pickle.loads(pickle.dumps(wrapper))):
        assert_close(each(x, edge_index, weight), expected)
    assert (wrapper.in_channels, wrapper.out_channels) == (4, expected.shape[1])


@pytest.mark.parametrize("name", ["layer", "hsn layer", "hsn", "sheaf hsn", "simplicial", "stack"])
def test_edge_weights_receive_their_gradient(name):
    wrapper, x = EdgeIndexWrapper(MODULES[name]()).double(), torch.randn(9, 4).double()
    weight = (torch.rand(MESSY.shape[1]).double() + 0.5).requires_grad_()
    assert torch.autograd.gradcheck(lambda w: wrapper(x, MESSY, w), weight, fast_mode=True)
    assert torch.autograd.grad(wrapper(x, MESSY, weight).square().sum(), weight)[0][:-1].all()


def test_wrappers_share_matrices_until_anything_changes():
    x, edge_index, weight = torch.ones(9, 1), MESSY.clone(), torch.ones(MESSY.shape[1])
    first, second = Spy(), Spy()
    with torch.inference_mode():
        EdgeIndexWrapper(first)(x, edge_index, weight)
    wrapper = EdgeIndexWrapper(second)
    wrapper(x.clone().requires_grad_(), edge_index, weight).sum().backward()
    assert all(a is b for a, b in zip(first.seen, second.seen, strict=True))
    # Writes through NumPy leave a tensor's version as it was.
    for array, value in [(weight.numpy(), 5), (edge_index.numpy()[0], 8)]:
        array[0] = value
        expected = lifted(edge_index, weight).adjacency_matrix(0) @ x
        assert_close(wrapper(x, edge_index, weight), expected)
    assert wrapper(torch.ones(11, 1), edge_index).shape == (11, 1)


def test_matrices_go_with_their_edge_index():
    edge_index, spy = MESSY.clone(), Spy()
    gc.disable()
    try:
        EdgeIndexWrapper(spy)(torch.ones(9, 1), edge_index, torch.ones(MESSY.shape[1]))
        matrices = [weakref.ref(matrix) for matrix in vars(spy).pop("seen")]
        assert all(matrix() is not None for matrix in matrices)
        del edge_index
        assert all(matrix() is None for matrix in matrices)
    finally:
        gc.enable()


def test_it_serves_in_pygs_sequential():
    sheaf, gcn, x = ours.SheafDiffusionLayer(4), GCNConv(3, 4), torch.randn(9, 3)
    steps = [(each, "x, edge_index -> x") for each in (gcn, EdgeIndexWrapper(sheaf))]
    model = Sequential("x, edge_index", [*steps, nn.ReLU()])
    expected = sheaf(gcn(x, MESSY), lifted(MESSY).incidence_matrix(1)).relu()
    assert_close(model(x, MESSY), expected)
    assert_close(model(x, EdgeIndex(MESSY)), expected)
    assert_close(model(x, MESSY.int()), expected)
    model.reset_parameters()
    assert not torch.allclose(sheaf(gcn(x, MESSY), lifted(MESSY).incidence_matrix(1)), expected)


@pytest.mark.parametrize("pool", [None, "sum"])
def test_topobenchs_call_on_a_batch_equals_separate_runs(pool):
    backbone = EdgeIndexWrapper(MixedNetwork(3, 4, 2, "sheaf,sca_cmps", pool=pool))
    graphs = [Data(torch.randn(9, 3), MESSY), Data(torch.randn(4, 3), MESSY[:, :4])]
    batch = Batch.from_data_list(graphs)
    got = backbone(batch.x, batch.edge_index, batch=batch.batch, edge_weight=None)
    assert_close(got, torch.cat([backbone(graph.x, graph.edge_index) for graph in graphs]))


def test_a_layer_on_higher_ranks_runs_as_a_stack_of_one():
    layer, x = ours.SimplicialSheafLayer(4, 3), torch.randn(9, 4)
    expected = Stack([layer])(x, ts.lift(lifted(MESSY), 3))
    assert_close(EdgeIndexWrapper(layer)(x, MESSY), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MESSY.T,), r"\(2, n_edges\)"),
        ((MESSY + 2,), "from 0 to 8"),
        ((MESSY.float(),), "integers"),
        ((torch.eye(9).to_sparse(),), "to_edge_index"),
        ((MESSY, torch.ones(16, 3)), r"shape \(16,\)"),
        ((MESSY, -torch.ones(16)), "not negative"),
        ((MESSY, None, torch.arange(9).flip(0)), "ascend"),
    ],
)
def test_bad_graphs_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        EdgeIndexWrapper(Stack("sheaf", 4))(torch.ones(9, 4), *arguments)


def test_weights_are_never_dropped_unseen():
    with pytest.raises(ValueError, match="leave out edge_weight"):
        EdgeIndexWrapper(Stack("scone", 4))(torch.ones(9, 4), MESSY, torch.ones(16))


@pytest.mark.parametrize("name", MODULES)
def test_a_complex_stands_in_for_the_edges(name):
    wrapper, x, weight = EdgeIndexWrapper(MODULES[name]()), torch.randn(9, 4), torch.rand(16)
    assert_close(wrapper(x, lifted(MESSY, weight)), wrapper(x, MESSY, weight))
    with pytest.raises(ValueError, match="pass it alone"):
        wrapper(x, lifted(MESSY), weight)
