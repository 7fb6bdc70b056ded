"""Degrees square the maps, so nearly singular maps need more than float32 to be normalised."""

import copy

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from topo_sheaf import nn
from topo_sheaf.training import predict_logits

OPTIONS = {"stalk_dim": 3, "maps": "general", "normalization": "symmetric"}


@pytest.fixture
def tree():
    """A leaf's degree is the square of one map, and among 700 leaves some are nearly singular."""
    return ts.lift(nx.random_labeled_tree(2000, seed=0)).replace(x_0=torch.randn(2000, 12))


@pytest.mark.parametrize("kind", [nn.SheafDiffusionLayer, nn.SheafConvLayer, nn.SheafHSNLayer])
def test_a_layer_agrees_with_float64(tree, kind):
    layer, incidence_1 = kind(12, **OPTIONS), tree.incidence_matrix(1)
    expected = copy.deepcopy(layer).double()(tree.x_0.double(), incidence_1)
    assert_close(layer(tree.x_0, incidence_1).double(), expected, atol=1e-3, rtol=0)


def test_a_layer_agrees_with_its_own_sheaf(tree):
    layer, call = nn.SheafDiffusionLayer(12, **OPTIONS), (tree.x_0, tree.incidence_matrix(1))
    assert_close(layer(*call), layer(*call, sheaf=layer.sheaf(tree.x_0, tree)), atol=1e-4, rtol=0)


def test_a_cooperative_layer_agrees_with_float64(tree):
    layer, incidence_1 = nn.CooperativeSheafLayer(12, **OPTIONS), tree.incidence_matrix(1)
    expected = copy.deepcopy(layer).double()(tree.x_0.double(), incidence_1)
    error = (layer(tree.x_0, incidence_1) - expected).norm(dim=1)
    assert (error < 0.05 * expected.norm(dim=1)).all()  # Its operator is not bounded.


def test_chunks_agree_with_float64(tree):
    model = nn.NSD(12, 12, 12, n_layers=1, **OPTIONS)
    expected = predict_logits(copy.deepcopy(model).double(), tree)
    assert_close(predict_logits(model, tree, 500).double(), expected, atol=1e-3, rtol=0)
