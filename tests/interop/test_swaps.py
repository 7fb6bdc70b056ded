"""Sheaf layers in the place of a layer of one of TopoModelX's own models."""

import toponetx as tnx
import torch
from topomodelx.nn.cell.cwn import CWN
from topomodelx.nn.hypergraph.unigcn import UniGCN
from torch.testing import assert_close

import topo_sheaf as ts
from tests.interop.complexes import cell_complex, hypergraph
from topo_sheaf.interop import SheafCWNLayer, Stack


def cwn_matrices(cx):
    return cx.adjacency_matrix(1), cx.incidence_matrix(2), cx.incidence_matrix(1).T


def test_the_layer_is_the_edges_part_of_a_simplicial_sheaf_layer():
    cx, layer = cell_complex(), SheafCWNLayer(4)
    xs = [torch.randn(count, 4) for count in cx.shape]
    expected = layer.layer({f"rank_{k}": x for k, x in enumerate(xs)}, cx)["rank_1"]
    assert_close(layer(*xs, *cwn_matrices(cx)), expected)
    features = {f"rank_{k}": x for k, x in enumerate(xs)}
    assert_close(Stack([layer])(features, cx)["rank_1"], expected)


def test_it_trains_inside_cwn_on_the_matrices_of_toponetx():
    source = tnx.CellComplex([[0, 3, 2, 1], [1, 2, 4]], ranks=2)
    matrices = [torch.tensor(m.toarray()).float().to_sparse() for m in cwn_matrices(source)]
    model = CWN(3, 3, 3, hid_channels=4, n_layers=2)
    model.layers[1] = ts.interop.SheafCWNLayer(4)
    model(*(torch.randn(count, 3) for count in source.shape), *matrices)[
        1
    ].square().sum().backward()
    for weight in model.parameters():
        assert not weight.requires_grad or (weight.grad.isfinite().all() and weight.grad.any())


def test_the_hypergraph_layer_trains_inside_unigcn():
    model = UniGCN(3, hidden_channels=4, n_layers=2)
    model.layers[1] = ts.nn.HypergraphSheafLayer(4)
    x_0, x_1 = model(torch.randn(7, 3), hypergraph().incidence_matrix(1))
    assert (x_0.shape, x_1.shape) == ((7, 4), (8, 4))
    x_0.square().sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())
