"""`EdgeIndexWrapper` wherever PyG expects a ``MessagePassing``."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import explain
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import (
    GATConv,
    GCNConv,
    HeteroConv,
    Linear,
    SAGEConv,
    to_hetero,
    to_hetero_with_bases,
)

from tests.interop.test_edge_index import MESSY, MODULES
from topo_sheaf import nn as ours
from topo_sheaf.interop import EdgeIndexWrapper, Stack

PATH = torch.tensor([[0, 1, 1, 2, 2, 3, 3, 4, 4, 5], [1, 0, 2, 1, 3, 2, 4, 3, 5, 4]])
WEIGHTED = MODULES | {
    "general": lambda: ours.SheafDiffusionLayer(4, maps="general"),
    "pyg inside": lambda: Stack([ours.SheafDiffusionLayer(4), GCNConv(4, 4), SAGEConv(4, 4)]),
    **{
        name: lambda name=name: Stack(name, 4)
        for name in ("sheaf_conv", "attention", "polynomial", "bundle", "cooperative", "residual")
    },
}


def sheaf():
    return EdgeIndexWrapper(ours.SheafDiffusionLayer(4))


class Chain(nn.Module):
    def __init__(self, *convs):
        super().__init__()
        self.convs = nn.ModuleList(convs)

    def forward(self, x, edge_index):
        for conv in self.convs:
            x = conv(x, edge_index)
        return x


def explainer(model, algorithm, kind="model", nodes="attributes"):
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    return explain.Explainer(model, algorithm, kind, config, nodes, "object")


def masked(model, x, edge_index, mask, *weight):
    set_masks(model, mask, edge_index, apply_sigmoid=False)
    try:
        return model(x, edge_index, *weight)
    finally:
        clear_masks(model)


@pytest.mark.parametrize("after", [(), (GCNConv(4, 3),)], ids=["alone", "before a GCNConv"])
def test_gnn_explainer_scores_the_edges_that_the_sheaf_layer_uses(after):
    model, x = Chain(sheaf(), *after), torch.randn(6, 4)
    before, keys = model(x, PATH), list(model.state_dict())
    scores = explainer(model, explain.GNNExplainer(epochs=3))(x, PATH, index=0).edge_mask
    # The degrees reach one edge further than the features do. A GCNConv alone scores only (1, 0).
    reach = 4 + 2 * len(after)
    assert scores[:reach].all() and not scores[reach:].any()
    assert_close(model(x, PATH), before)
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize("name", ["layer", "nsd", "stack", "pyg inside"])
def test_gnn_explainer_takes_any_wrapped_module_on_a_messy_graph(name):
    model, x = EdgeIndexWrapper(WEIGHTED[name]()), torch.randn(9, 4)
    for _ in range(2):
        scores = explainer(model, explain.GNNExplainer(epochs=2))(x, MESSY).edge_mask
        assert scores[:-1].all() and scores[-1] == 0  # The last is a self-loop.


@pytest.mark.filterwarnings("ignore:Converting a tensor")  # PGExplainer does.
def test_the_other_explainers():
    x, target = torch.randn(6, 4), torch.arange(6) % 2
    model, algorithm = Chain(sheaf(), sheaf()), explain.PGExplainer(epochs=1)
    trained = explainer(model, algorithm, "phenomenon", None)
    algorithm.train(0, model, x, PATH, target=target, index=0)
    assert all(p.grad.any() for p in algorithm.mlp.parameters())
    assert trained(x, PATH, target=target, index=0).edge_mask[1] > 0

    attending = explainer(Chain(sheaf(), GATConv(4, 2)), explain.AttentionExplainer(), nodes=None)
    assert attending(x, PATH).edge_mask.all()

    model = Chain(sheaf(), EdgeIndexWrapper(ours.NSD(4, 6, 2)))
    before = model(x, PATH)
    algorithm = explain.GraphMaskExplainer(2, epochs=2, log=False)
    assert explainer(model, algorithm)(x, PATH).edge_mask.shape == (10,)
    assert_close(model(x, PATH), before)
    model.convs[0].message_scale, model.convs[0].message_replacement = torch.zeros(10), None
    assert_close(model.convs[0](x, PATH), model.convs[0](x, PATH, torch.ones(10) * 5))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", WEIGHTED)
def test_a_mask_of_ones_changes_nothing(name, weighted):
    model, x = EdgeIndexWrapper(WEIGHTED[name]()).eval(), torch.randn(9, 4)
    weight = [torch.rand(16)] * weighted
    assert_close(masked(model, x, MESSY, torch.ones(16), *weight), model(x, MESSY, *weight))


def test_a_mask_of_zero_cuts_the_edge():
    x, kept = torch.randn(6, 4), torch.arange(10) // 2 != 1
    for model in (sheaf(), EdgeIndexWrapper(Stack([SAGEConv(4, 4, aggr="sum")]))):
        assert_close(masked(model, x, PATH, kept.float()), model(x, PATH[:, kept]))


def test_a_module_that_cannot_be_masked_says_so():
    model = EdgeIndexWrapper(Stack("scone", 4))
    with pytest.raises(ValueError, match="explain = False"):
        masked(model, torch.randn(9, 4), MESSY, torch.ones(16))
    model.explain = False
    assert masked(model, torch.randn(9, 4), MESSY, torch.ones(16)).shape == (9, 4)


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("name", WEIGHTED)
def test_a_weight_at_zero_gets_its_slope(name, directions):
    if directions == 2 and name.startswith(("sheaf hsn", "simplicial")):
        pytest.skip("a coboundary holds the root of the weight, which has no slope at 0")
    wrapper = EdgeIndexWrapper(WEIGHTED[name]()).double().eval()
    x, edge_index = torch.randn(9, 4).double(), torch.cat([MESSY[:, :12], MESSY[:, :12].flip(0)], 1)
    zeros = torch.zeros(24).double().index_fill(0, torch.tensor([0, 12][:directions]), 1)
    weight = ((torch.rand(24).double() + 0.5) * (1 - zeros)).requires_grad_()
    probe = torch.randn_like(wrapper(x, edge_index))

    def loss(weight):
        return (wrapper(x, edge_index, weight) * probe).sum()

    slope = torch.autograd.grad(loss(weight), weight)[0] @ zeros
    step = (loss(weight.detach() + 1e-8 * zeros) - loss(weight.detach())) / 1e-8
    assert slope != 0
    assert_close(slope, step.detach(), rtol=1e-2, atol=1e-4)


def hetero_graph():
    x = {"paper": torch.randn(6, 3), "author": torch.randn(4, 5)}
    writes = torch.tensor([[0, 1, 1, 3], [0, 0, 4, 5]])
    edges = {
        ("paper", "cites", "paper"): PATH,
        ("author", "writes", "paper"): writes,
        ("paper", "by", "author"): writes.flip(0),
    }
    return x, edges, (list(x), list(edges))


class Encoded(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.conv = Linear(-1, 4), sheaf()

    def forward(self, x, edge_index):
        return self.conv(self.encoder(x), edge_index)


def test_to_hetero_gives_each_edge_type_a_layer():
    x, edges, metadata = hetero_graph()
    model = to_hetero(Encoded(), metadata)
    out = model(x, edges)
    encoders, convs = model.encoder, model.conv
    paper, author = (encoders[kind](x[kind]) for kind in x)
    joined = edges["author", "writes", "paper"] + torch.tensor([[0], [4]])
    written = convs["author__writes__paper"](torch.cat([author, paper]), joined)[4:]
    assert_close(out["paper"], convs["paper__cites__paper"](paper, PATH) + written)
    assert out["author"].shape == (4, 4)


def test_a_heterogeneous_model_is_explained():
    class Papers(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = to_hetero(Chain(sheaf(), sheaf()), metadata)

        def forward(self, x, edge_index):
            return self.model(x, edge_index)["paper"]

    x, edges, metadata = hetero_graph()
    x = {kind: torch.randn(len(features), 4) for kind, features in x.items()}
    explanation = explainer(Papers(), explain.GNNExplainer(epochs=2))(x, edges)
    assert all(explanation[kind].edge_mask.all() for kind in edges)


def test_hetero_conv_and_bases():
    x, edges, metadata = hetero_graph()
    x = {kind: torch.randn(len(features), 4) for kind, features in x.items()}
    conv = HeteroConv({kind: sheaf() for kind in edges})
    model = to_hetero_with_bases(Chain(sheaf()), metadata, num_bases=2)
    for each in (conv, model):
        out = each(x, edges)
        assert {kind: value.shape for kind, value in out.items()} == {k: x[k].shape for k in x}
    out["paper"].square().sum().backward()
    assert all(p.grad.all() for name, p in model.named_parameters() if "edge_type_weight" in name)


def test_bad_bipartite_graphs_are_named():
    x, edges, _ = hetero_graph()
    writes, pair = edges["author", "writes", "paper"], (torch.ones(4, 4), torch.ones(6, 4))
    for features in ((x["author"], x["paper"]), (pair[0], None)):
        with pytest.raises(ValueError, match=r"Linear\(-1, channels\)"):
            sheaf()(features, writes)
    with pytest.raises(ValueError, match=r"edge_index\[0\].*from 0 to 3"):
        sheaf()(pair, writes.flip(0))
