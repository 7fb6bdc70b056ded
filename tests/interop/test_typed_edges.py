"""Features on edges in stacks and through PyG's call, and heterogeneous graphs."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import HeteroData
from torch_geometric.nn import GATConv, GINEConv, Sequential
from torch_geometric.transforms import ToUndirected

import topo_sheaf as ts
from tests.nn.graphs import randomized
from tests.nn.test_edge_features import featured
from topo_sheaf import nn
from topo_sheaf.interop import EdgeIndexWrapper, MixedNetwork, Stack
from topo_sheaf.training import load_run, train

NAMES = "sheaf sheaf_conv attention polynomial bundle cooperative residual sheaf_hsn"


@pytest.fixture
def x():
    return torch.randn(10, 8, dtype=torch.float64)


def as_pyg(cx):
    return torch.cat([cx.edges, cx.edges.flip(1)]).T, cx.x_1.repeat(2, 1)


@pytest.mark.parametrize("name", NAMES.split())
def test_a_stack_and_the_wrapper_give_a_layer_the_features_of_the_complex(name, x, edge_log):
    stack, cx = randomized(Stack(name, 8, edge_channels=3)).eval(), featured()
    (layer,), (edge_index, edge_attr) = stack.layers, as_pyg(cx)
    expected = layer(x, cx)
    assert_close(stack(x, cx), expected)
    assert_close(stack.sheaves(x, cx)[0].maps, layer.sheaf(x, cx).maps)
    for module in (layer, stack):
        assert_close(EdgeIndexWrapper(module)(x, edge_index, edge_attr=edge_attr), expected)
        assert_close(EdgeIndexWrapper(module)(x, cx), expected)
    other = cx.replace(x_1=-cx.x_1)  # It shares the cached matrices.
    assert_close(stack(x, other), layer(x, other))
    assert not edge_log.text


def test_the_wrapper_takes_weights_and_features_and_passes_their_gradients(x):
    conv, cx = EdgeIndexWrapper(nn.SheafDiffusionLayer(8, edge_channels=3)).double(), featured()
    edge_index, edge_attr = as_pyg(cx)
    weight = torch.rand(len(edge_attr), dtype=torch.float64) + 0.5
    assert torch.autograd.gradcheck(
        lambda weight, edge_attr: conv(x, edge_index, weight, edge_attr=edge_attr),
        (weight.requires_grad_(), edge_attr.requires_grad_()),
        fast_mode=True,
    )
    model = Sequential("x, edge_index, edge_attr", [(conv, "x, edge_index, edge_attr -> x")])
    assert_close(model(x, edge_index, edge_attr), conv(x, cx))
    with pytest.raises(ValueError, match="edge_attr must be a tensor with 32 rows"):
        conv(x, edge_index, edge_attr=edge_attr[1:])


@pytest.mark.parametrize(
    "build",
    [lambda: GINEConv(torch.nn.Linear(8, 8), edge_dim=3), lambda: GATConv(8, 8, edge_dim=3)],
)
def test_pygs_layers_in_a_stack_get_edge_attr(build, x, edge_log):
    conv, cx = build().double(), featured()
    edge_index, edge_attr = as_pyg(cx)
    item = conv if isinstance(conv, GATConv) else (conv, "x, edge_index, edge_attr")
    assert_close(Stack([item])(x, cx), conv(x, edge_index, edge_attr))
    assert not edge_log.text


def test_layers_on_edges_get_the_encoded_features(x, edge_log):
    stack, cx = Stack("simplicial_sheaf", 8, edge_channels=3).double(), featured()
    lifted = nn.lift_features(x, cx, signed=False)
    lifted["rank_1"] = lifted["rank_1"] + stack.edge_encoder(cx.x_1)
    expected = stack.layers[0](lifted, *nn.rank_matrices(cx, signed=False))
    assert_close(stack({"rank_0": x}, cx), expected)
    assert not edge_log.text


@pytest.mark.parametrize(
    "build", [lambda: MixedNetwork(8, 8, 2), lambda: Stack("hsn", 8, edge_channels=3)]
)
def test_a_stack_that_ignores_them_says_so(build, x, edge_log):
    build().double()(x, featured())
    assert "Stack ignores the features" in edge_log.text


def test_a_wrapped_layer_that_ignores_them_says_so(x, edge_log):
    edge_index, edge_attr = as_pyg(featured())
    EdgeIndexWrapper(nn.HSNLayer(8)).double()(x, edge_index, edge_attr=edge_attr)
    assert "HSNLayer ignores the features" in edge_log.text


def reviews(n_items=300):
    """Each item has three reviews, and its class is whether most of them like it."""
    data, items = HeteroData(), torch.arange(n_items).repeat_interleave(3)
    edges = torch.stack([torch.arange(3 * n_items) % 50, items])
    likes = torch.rand(3 * n_items) < 0.5
    data["user"].x, data["item"].num_nodes = torch.randn(50, 2), n_items
    data["user", "likes", "item"].edge_index = edges[:, likes]
    data["user", "dislikes", "item"].edge_index = edges[:, ~likes]
    data["item"].y = (likes.view(-1, 3).sum(1) > 1).long()
    for part, name in enumerate(("train", "val", "test")):
        data["item"][f"{name}_mask"] = torch.arange(n_items) % 3 == part
    return data


def test_types_become_columns():
    data = HeteroData()
    data["b"].x, data["a"].x = torch.tensor([[5.0, 6.0]]), torch.tensor([[2.0], [3.0]])
    data["b", "to", "a"].edge_index = torch.tensor([[0], [1]])
    data["b", "to", "a"].edge_attr = torch.tensor([7.0])
    data["a", "near", "a"].edge_index = torch.tensor([[0], [1]])
    data["b"].y = torch.tensor([0.5])
    cx = ts.lift(data)
    assert cx.cells(1) == [("a:0", "a:1"), ("a:1", "b:0")]
    assert cx.x_0.tolist() == [[1, 2, 0, 0, 0], [1, 3, 0, 0, 0], [0, 0, 1, 5, 6]]
    assert cx.x_1.tolist() == [[1, 0, 0], [0, 1, 7]]
    assert cx.x_1_names == ["a__near__a", "b__to__a", "b__to__a[0]"]
    assert cx.y.flatten().nan_to_num(-9).tolist() == [-9, -9, 0.5]


def test_the_features_of_many_types_stay_sparse():
    data = HeteroData()
    for kind in "abcdefgh":
        data[kind].x = torch.randn(4, 3)
    x_0 = ts.lift(data).x_0
    assert x_0.is_sparse and x_0.shape == (32, 32)
    assert_close(x_0.to_dense()[4:8, 5:8], data["b"].x)


@pytest.mark.parametrize("transform", [lambda data: data, ToUndirected()])
def test_a_heterogeneous_graph_trains_on_its_masks_and_is_predicted_by_id(transform, tmp_path):
    data = transform(reviews())
    report = train(data, out=tmp_path, epochs=120, control=True)
    assert report.dataset.splits[0].test.tolist() == list(range(2, 300, 3))
    assert report.splits[0].test > 95 and report.control.splits[0].test < 70
    predictions = load_run(tmp_path).predict(data)
    assert list(predictions.ids[:2]) == ["item:0", "item:1"]
    assert (predictions.probabilities[:300].argmax(1) == data["item"].y).float().mean() > 0.95


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data["user"].update({"y": torch.zeros(50)}), "Name one"),
        (lambda data: data["item"].update({"y": torch.zeros(7)}), "300 nodes.*7 values"),
        (lambda data: data["item"].pop("num_nodes"), "'item' has no x"),
        (lambda data: data["likes"].edge_index[0].fill_(50), "user__likes__item"),
    ],
)
def test_bad_heterogeneous_graphs_are_named(spoil, message):
    spoil(data := reviews())
    with pytest.raises(ValueError, match=message):
        ts.lift(data)
