"""TopoModelX's layers on cell complexes, hypergraphs and combinatorial complexes."""

import json
from importlib.util import find_spec

import networkx as nx
import pytest
import torch
from topomodelx.nn.cell.can_layer import CANLayer
from topomodelx.nn.cell.ccxn_layer import CCXNLayer
from topomodelx.nn.hypergraph.hnhn_layer import HNHNLayer
from topomodelx.nn.hypergraph.unigcn_layer import UniGCNLayer
from topomodelx.nn.hypergraph.unisage_layer import UniSAGELayer
from torch import nn
from torch.testing import assert_close

import topo_sheaf as ts
from tests.interop.by_hand import ON_CELLS, ON_HYPERGRAPHS, normalized, plain, train_beside_by_hand
from tests.interop.complexes import (
    GROUPS,
    NOT_INSTALLED,
    cell_complex,
    combinatorial_complex,
    hypergraph,
    mixed_complex,
)
from topo_sheaf.cli import main
from topo_sheaf.core.union import disjoint_union
from topo_sheaf.interop import Matrices, MixedNetwork, Stack
from topo_sheaf.lifting import from_hyperedges

HYPERGRAPH_LAYERS = [
    pytest.param(name, marks=pytest.mark.skipif(name in NOT_INSTALLED, reason="no torch_scatter"))
    for name in ON_HYPERGRAPHS
]


class Averaged(UniGCNLayer):
    def forward(self, x, members):
        return super().forward(x, members.to_dense())


@pytest.mark.parametrize("name", ON_CELLS)
@pytest.mark.parametrize("make", [cell_complex, mixed_complex, combinatorial_complex])
def test_a_layer_on_cells_equals_calling_by_hand(name, make):
    cx = make()
    first = "sheaf" if cx.is_oriented else nn.Linear(4, 4)
    train_beside_by_hand(Stack([first, name], 4), ON_CELLS[name], cx)


@pytest.mark.parametrize("name", HYPERGRAPH_LAYERS)
def test_a_layer_on_hyperedges_equals_calling_by_hand(name):
    train_beside_by_hand(Stack([nn.Linear(4, 4), name], 4), ON_HYPERGRAPHS[name], hypergraph())


@pytest.mark.parametrize(
    ("build", "call", "make"),
    [
        (lambda: CCXNLayer(4, 4, 4, att=True), ON_CELLS["ccxn"], combinatorial_complex),
        (lambda: CANLayer(4, 6, heads=2, version="v2"), ON_CELLS["can"], combinatorial_complex),
        (lambda: UniGCNLayer(4, 6, aggr_norm=True), plain, hypergraph),
        (lambda: Averaged(4, 6, aggr_norm=True), plain, hypergraph),
        (lambda: UniSAGELayer(4, 6, e_aggr="sum", v_aggr="sum"), normalized, hypergraph),
        (lambda: HNHNLayer(4, 6, alpha=0.5, beta=1.0), plain, hypergraph),
        (lambda: HNHNLayer(4, 6, use_normalized_incidence=False), normalized, hypergraph),
    ],
)
def test_options_that_change_the_call_are_followed(build, call, make):
    train_beside_by_hand(Stack([nn.Linear(4, 4), build()]), call, make())


def test_the_users_layer_keeps_its_settings():
    layer = HNHNLayer(4, 4)
    Stack([layer])(torch.randn(7, 4), hypergraph())
    assert layer.use_normalized_incidence and layer.incidence_1 is None


@pytest.mark.parametrize("name", HYPERGRAPH_LAYERS)
def test_isolated_nodes_and_dropout_leave_gradients_finite(name):
    model = MixedNetwork(3, 4, 2, [name, name], dropout=0.5)
    model(torch.randn(20, 3), hypergraph(20)).square().sum().backward()
    assert all(p.grad is None or p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("name", HYPERGRAPH_LAYERS)
def test_a_batch_of_hypergraphs_equals_separate_runs(name):
    parts = [hypergraph(9), from_hyperedges([], 2), from_hyperedges([[0, 1, 3]], 4)]
    model, xs = MixedNetwork(3, 4, 2, [name]).eval(), [torch.randn(p.shape[0], 3) for p in parts]
    apart = torch.cat([model(x, part) for x, part in zip(xs, parts, strict=True)])
    assert_close(model(torch.cat(xs), disjoint_union(parts)), apart)


def test_the_normalized_incidence_of_a_hypergraph_has_norm_one():
    matrix = Matrices(hypergraph(9)).get("incidence_1").to_dense()
    assert_close(torch.linalg.matrix_norm(matrix, 2), torch.tensor(1.0))


def test_repeated_groups_weigh_in_the_adjacency():
    hg = from_hyperedges([*GROUPS, [2, 1, 0]], 7)
    assert Matrices(hg).get("adjacency_0", "plain").to_dense()[0, 1] == 2


def test_the_linear_layers_take_a_huge_hyperedge_among_many():
    n = 100_000  # The dense incidence matrix would have 5 billion entries.
    hg = from_hyperedges([range(n), *([k, k + 1] for k in range(0, n, 2))], n)
    stack = Stack("allset,hmpnn,hnhn,unigcn,unisage", 2, residual=True)
    stack(torch.randn(n, 2), hg).mean().backward()
    assert all(p.grad.isfinite().all() for p in stack.layers[0].parameters())


@pytest.mark.parametrize("name", ["hmc", "hypergat", "hypersage", "unigcnii", "unigin"])
def test_the_others_are_refused_before_any_layer_runs(name):
    stack, cx = Stack(["sheaf", name], 4), ts.lift(nx.path_graph(11_000))
    stack.layers[0].register_forward_pre_hook(lambda *_: pytest.fail("a layer ran"))
    with pytest.raises(ValueError, match="max_entries=100,000,000"):
        stack(torch.randn(11_000, 4), cx)


def test_layers_that_cannot_be_stacked_are_refused_with_the_reason():
    with pytest.raises(ValueError, match="takes no hyperedges"):
        Stack("dhgcn", 4)
    with pytest.raises(ValueError, match="add_self_loops=True"):
        Stack([CANLayer(4, 4, add_self_loops=False)])


@pytest.mark.skipif(find_spec("torch_scatter") is not None, reason="torch_scatter is installed")
def test_a_missing_extension_is_named():
    with pytest.raises(ModuleNotFoundError, match=r"pip install .* torch-scatter"):
        Stack("allset_transformer", 4)


def test_the_command_line_trains_layers_of_several_domains(capsys):
    main(
        [
            "train",
            "karate",
            *["--layers", "sheaf,cwn,unigcn", "--splits", "1", "--epochs", "30", "--json"],
        ]
    )
    assert json.loads(capsys.readouterr().out)["test_mean"] > 80


@pytest.mark.parametrize("edge_channels", [0, 2])
def test_the_hypergraph_sheaf_layer_gets_weights_and_features(edge_channels):
    edge_x = torch.randn(len(GROUPS), 2) if edge_channels else None
    hg = from_hyperedges(GROUPS, 8, weight=torch.rand(len(GROUPS)), edge_x=edge_x)
    stack = Stack("hypergraph_sheaf,unisage", 4, edge_channels=edge_channels)
    (sheaf, unisage), x_0 = stack.layers, torch.randn(8, 4)
    expected = unisage(sheaf(x_0, hg)[0][:7], hg.incidence_matrix(1).to_dense()[:7])[0]
    assert_close(stack(x_0, hg)[:7], expected)
    assert_close(stack.sheaves(x_0, hg)[0].maps, sheaf.sheaf(x_0, hg).maps)
