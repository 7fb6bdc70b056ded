import copy
import itertools
import json
import pickle

import networkx as nx
import pytest
import torch
from topomodelx.nn.simplicial.hsn_layer import HSNLayer as UpstreamHSN
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch
from torch_geometric.nn import GCNConv, GraphNorm

import topo_sheaf as ts
from tests.interop.by_hand import UNUSED
from tests.interop.complexes import EDGES, STACKABLE, Dense, mean, mixed_complex
from topo_sheaf.cli import main
from topo_sheaf.interop import (
    ComplexData,
    EdgeIndexWrapper,
    MixedNetwork,
    Stack,
    Wiring,
    layers,
    register_layer,
)
from topo_sheaf.lifting import from_edges, from_hyperedges
from topo_sheaf.nn import HSNLayer, SheafConvLayer, SheafDiffusionLayer, SimplicialSheafLayer
from topo_sheaf.nn.ranks import lift_features, rank_matrices
from topo_sheaf.training.models import build_model
from topo_sheaf.training.presets import preset


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_sheaf_layers_and_both_hsn_layers_chain_on_the_same_three_arguments(order):
    cx, x_0 = mixed_complex(), torch.randn(9, 4)
    chain = nn.ModuleList([SheafDiffusionLayer(4), SheafConvLayer(4), HSNLayer(4), UpstreamHSN(4)])
    ours = HSNLayer(4, update_func="sigmoid")
    ours.load_state_dict(chain[3].state_dict())
    incidence_1, adjacency_0 = cx.incidence_matrix(1), cx.adjacency_matrix(0)
    got = expected = x_0
    for index in order:
        got = chain[index](got, incidence_1, adjacency_0)
        layer = ours if index == 3 else chain[index]
        expected = layer(expected, incidence_1.to_dense(), adjacency_0.to_dense())
    assert_close(got, expected, atol=1e-4, rtol=1e-4)
    got.square().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in chain.parameters())


def test_our_layers_get_what_they_get_by_hand():
    cx, x_0 = mixed_complex(weight=torch.rand(len(EDGES))), torch.randn(9, 4)
    stack = Stack("sheaf, sheaf_conv, continuous, sheaf_hsn, hsn, simplicial_sheaf", 4)
    *on_nodes, sheaf_hsn, hsn, simplicial = stack.layers
    incidences, adjacencies = rank_matrices(cx, signed=False)
    x = x_0
    for layer in on_nodes:
        x = layer(x, cx.incidence_matrix(1), cx.adjacency_matrix(0))
    x = sheaf_hsn(x, cx.incidence_matrix(1), cx.adjacency_matrix(0), cx.incidence_matrix(2))
    x = hsn(x, Dense(cx).n[1], Dense(cx).adjacency)
    expected = simplicial(lift_features(x, incidences), incidences, adjacencies)
    assert_close(stack({"rank_0": x_0}, cx), expected)
    assert_close(stack(x_0, cx), expected["rank_0"])


def test_output_is_handed_over_between_layers_that_share_no_rank():
    cx, x_0 = mixed_complex(), torch.randn(9, 4)
    stack, m = Stack(["scone", nn.Tanh(), "sheaf", "scone"], 4), Dense(cx)
    first, _, sheaf, last = stack.layers
    x_1 = first(mean(m.b[1].T, x_0), m.n[1], m.n[2]).tanh()
    nodes = sheaf(x_0 + mean(m.b[1], x_1), m.b[1])
    x_1 = last(x_1 + mean(m.b[1].T, nodes), m.n[1], m.n[2])
    assert_close(stack({"rank_0": x_0}, cx), {"rank_0": nodes, "rank_1": x_1})
    assert_close(stack(x_0, cx), nodes + mean(m.b[1], x_1))


@pytest.mark.parametrize("name", STACKABLE)
def test_a_model_reaches_every_weight_and_ignores_numbering(name, device):
    model = MixedNetwork(3, 8, 2, ["sheaf", name]).to(device).eval()
    x_0, number = torch.randn(9, 3, device=device), torch.randperm(9)
    logits = model(x_0, mixed_complex())
    renumbered = from_edges(number[torch.tensor(EDGES)], 9, 2)
    assert_close(model(x_0[number.argsort()], renumbered)[number], logits, atol=1e-5, rtol=1e-4)
    logits.square().sum().backward()
    used = [p for key, p in model.named_parameters() if not key.endswith(UNUSED)]
    assert all(p.grad.isfinite().all() and p.grad.any() for p in used)


@pytest.mark.parametrize("name", STACKABLE)
def test_missing_ranks_are_empty(name):
    model = MixedNetwork(3, 4, 2, [name]).eval()  # Batch normalisation cannot train on one edge.
    for cx in (from_edges([], 3, 0), from_edges([(0, 1)], 3, 1), from_edges([(0, 1)], 3, 2)):
        model(torch.randn(3, 3), cx).sum().backward()
        assert all(p.grad is None or p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("name", sorted(set(STACKABLE) - {"continuous"}))
def test_deep_residual_stacks_stay_bounded_at_a_hub(name):
    cx = ts.lift(nx.wheel_graph(60))
    stack = Stack([name] * 24, 4, residual=True)
    features = stack({"rank_0": torch.randn(60, 4)}, cx)
    assert max(x.square().mean().sqrt() for x in features.values()) < 1000


def test_flows_follow_their_cells_when_nodes_are_renumbered():
    stack = Stack("scone,simplicial_sheaf,hsn,sccnn,scnn", 4, signed=True, residual=True)
    cx, number = mixed_complex(), torch.randperm(9)
    other = from_edges(number[torch.tensor(EDGES)], 9, 2)
    ends = number[cx.edges]
    rows = torch.tensor([other.locate(edge)[1] for edge in ends.tolist()])
    signs = (ends[:, 1] - ends[:, 0]).sign()[:, None]
    flow = torch.randn(len(rows), 4)
    expected = stack({"rank_1": flow}, cx)
    got = stack({"rank_1": (signs * flow)[rows.argsort()]}, other)
    assert_close(got["rank_1"][rows] * signs, expected["rank_1"], atol=1e-4, rtol=1e-4)
    assert_close(got["rank_0"][number], expected["rank_0"], atol=1e-4, rtol=1e-4)


class Smooth(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.linear = nn.Linear(channels, channels)

    def forward(self, x_1, laplacian_up_1, gain=2.0):
        return gain * self.linear(laplacian_up_1 @ x_1)


def test_a_users_layer_is_wired_by_its_parameters_or_by_a_list(monkeypatch):
    monkeypatch.setattr(layers, "_REGISTERED", {})
    cx, x_1 = mixed_complex(), torch.randn(len(EDGES), 4)
    register_layer("smooth", Smooth)
    stack = Stack("smooth", 4)
    (layer,), m = stack.layers, Dense(cx)
    plain = Wiring("x_1, laplacian_down_1", form="plain")
    for each, matrix in [
        (stack, m.up[1]),
        (Stack([(layer, "x_1, laplacian_1")]), m.hodge[1]),
        (Stack([(layer, plain)]), m.b[1].T @ m.b[1]),
    ]:
        assert_close(each({"rank_1": x_1}, cx), {"rank_1": layer(x_1, matrix)})


def test_a_pyg_convolution_is_a_layer_too():
    cx, x_0, conv = mixed_complex(weight=torch.rand(len(EDGES))), torch.randn(9, 4), GCNConv(4, 6)
    adjacency = cx.adjacency_matrix(0)
    assert_close(Stack([conv])(x_0, cx), conv(x_0, adjacency.indices(), adjacency.values()))


def test_free_maps_are_penalised_through_the_model():
    layer = SimplicialSheafLayer(4, 2, flat=False)
    model = MixedNetwork(3, 4, 2, ["sheaf", layer])
    model(torch.randn(9, 3), mixed_complex())
    assert model.penalty() == layer.penalty() > 0


def test_copies_reloads_resets_and_precision():
    model, cx, x_0 = MixedNetwork(3, 4, 2, STACKABLE).eval(), mixed_complex(), torch.randn(9, 3)
    expected = model(x_0, cx)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(x_0, cx), expected)
    twin.reset_parameters()
    for old, new in zip(model.stack.layers, twin.stack.layers, strict=True):
        assert not all(map(torch.equal, old.parameters(), new.parameters()))
    twin.load_state_dict(model.state_dict())
    assert_close(twin(x_0, cx), expected)
    model = MixedNetwork(
        3, 4, 2, [n for n in STACKABLE if n not in ("scnn", "sccnn", "hmc")]
    ).eval()
    expected = model(x_0, cx)
    assert_close(model.double()(x_0.double(), cx).float(), expected, atol=1e-3, rtol=1e-3)


class Opaque(nn.Module):
    def forward(self, h, graph):
        return h


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Stack("sheaf,scnnn", 4), "Unknown layer 'scnnn'.*'sccn'"),
        (lambda: Stack("sheaf"), "pass its width"),
        (lambda: Stack(" ", 4), "at least one"),
        (lambda: Stack([HSNLayer]), "torch.nn.Module"),
        (lambda: Stack([Opaque()]), "takes 'h'"),
        (lambda: Stack([(Opaque(), "x_0, incidence")]), "'incidence'"),
        (lambda: register_layer("sccn", Smooth), "Cannot register"),
        (lambda: Stack("sccn", 4)(torch.ones(8, 4), mixed_complex()), r"\(9, channels\)"),
        (lambda: Stack("sccn", 4)(torch.ones(9, 5), mixed_complex()), r"\(n_cells, 4\)"),
        (lambda: Stack("sccn", 4)(torch.ones(9, 4).double(), mixed_complex()), "dtype"),
        (lambda: Stack("sccn", 4)({0: torch.ones(9, 4)}, mixed_complex()), "'rank_0'"),
        (lambda: Stack("sccn", 4)(torch.ones(9, 4), torch.ones(2, 3)), "EdgeIndexWrapper"),
        (lambda: Stack([(Opaque(), "x_0, x_1")])(torch.ones(9, 4), mixed_complex()), "writes="),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_command_line_trains_a_list_of_layers(capsys):
    flags = "--layers sheaf,hsn,sccn --splits 1 --epochs 30 --json"
    main(["train", "karate", *flags.split()])
    report = json.loads(capsys.readouterr().out)
    assert (report["model"], report["config"]["layers"]) == ("mixed", "sheaf,hsn,sccn")
    assert report["test_mean"] > 80


def test_a_layer_that_pools_over_graphs_is_told_the_batch():
    parts, norm = [mixed_complex(), from_edges([(0, 1), (1, 2)], 3)], GraphNorm(4)
    xs = [torch.randn(cx.shape[0], 4) + k for k, cx in enumerate(parts)]
    batch = Batch.from_data_list(
        [ComplexData.from_complex(cx, x=x) for cx, x in zip(parts, xs, strict=True)]
    )
    apart = torch.cat([norm(x) for x in xs])
    assert_close(Stack([norm])(batch.x, batch.complex), apart)
    assert_close(EdgeIndexWrapper(norm)(batch.x, batch.edge_index, batch=batch.batch), apart)


def test_weights_are_refused_where_a_plain_laplacian_would_drop_them():
    class Smooth(nn.Module):
        def forward(self, x_0, laplacian_0):
            return laplacian_0 @ x_0

    graph = torch.randn(3, 2), torch.tensor([[0, 1], [1, 2]])
    with pytest.raises(ValueError, match="leave out edge_weight"):
        EdgeIndexWrapper(Smooth())(*graph, torch.tensor([1.0, 5.0]))
    stacked = EdgeIndexWrapper(Stack([Smooth()]))
    assert not torch.allclose(stacked(*graph, torch.tensor([1.0, 5.0])), stacked(*graph))


def test_sheaf_hsn_by_name_sends_nothing_where_there_is_no_signal():
    zeros = torch.zeros(9, 4)
    assert_close(Stack("sheaf_hsn", 4)(zeros, mixed_complex()), zeros)


def test_every_layer_can_be_built_on_the_meta_device_to_count_its_weights():
    with torch.device("meta"):
        shapes = [weight.shape for weight in Stack(STACKABLE, 4).parameters()]
    assert shapes == [weight.shape for weight in Stack(STACKABLE, 4).parameters()]


@pytest.mark.parametrize("stalk_dim", [2, 3, 5])
@pytest.mark.parametrize("other", ["simplicial_sheaf", "phase"])
def test_the_default_width_suits_layers_with_and_without_fixed_dimensions(stalk_dim, other):
    config = preset("karate", layers=f"sheaf,{other}", stalk_dim=stalk_dim)
    assert build_model(config, 4, 2)(torch.randn(9, 4), mixed_complex()).shape == (9, 2)


def test_sheaves_are_those_that_the_layers_learn_from_what_they_read():
    cx, x = ts.lift(nx.karate_club_graph(), weight="weight"), torch.randn(34, 5)
    model = MixedNetwork(5, 8, 2, "sheaf,hsn,sheaf_hsn,scone,simplicial_sheaf,residual").eval()
    with_maps, inputs = [model.stack.layers[k] for k in (0, 2, 4, 5)], []
    for layer in with_maps:
        layer.register_forward_pre_hook(
            lambda _, args, named: inputs.append(args[0] if args else named["x_0"]),
            with_kwargs=True,
        )
    model(x, cx)
    expected = [layer.sheaf(own, cx) for layer, own in zip(with_maps, list(inputs), strict=True)]
    for module in (model, EdgeIndexWrapper(model)):
        assert_close([s.maps for s in module.sheaves(x, cx)], [s.maps for s in expected])
    (alone,) = EdgeIndexWrapper(with_maps[0]).sheaves(inputs[0], cx)
    assert_close(alone.maps, expected[0].maps)
    assert Stack("hsn", 5).sheaves(x, cx) == []


@pytest.mark.parametrize("name", STACKABLE)
def test_a_mixed_network_is_exact_in_chunks(name):
    cx = ts.lift(nx.karate_club_graph(), weight="weight")
    model, x = MixedNetwork(3, 4, 2, ["sheaf", name]).eval(), torch.randn(34, 3, requires_grad=True)
    results = []
    for size in (None, 30):
        with ts.nn.in_chunks(size):
            logits = model(x, cx)
        results.append((logits, *torch.autograd.grad(logits.square().sum(), x)))
    assert_close(*results, atol=1e-3 if name == "continuous" else 1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["in_out", "phase", "directed_cooperative", "copresheaf"])
def test_layers_that_follow_arcs_get_the_directions_of_each_call(name):
    cx = mixed_complex(weight=torch.rand(len(EDGES)), directed=True)
    stack, x_0 = Stack(name, 4), torch.randn(9, 4)
    for weight in stack.parameters():
        nn.init.normal_(weight)
    (layer,), reverse = stack.layers, cx.replace(direction=-cx.direction)
    assert not torch.allclose(layer(x_0, cx), layer(x_0, reverse))
    for each in (cx, reverse):
        assert_close(stack(x_0, each), layer(x_0, each))
    arcs, edges = cx.arcs()
    assert_close(EdgeIndexWrapper(layer)(x_0, arcs.T, cx.edge_weight[edges]), layer(x_0, cx))
    assert layers.follows_arcs(f"hsn,{name}")


def test_the_name_cooperative_takes_each_edge_both_ways():
    stack, x_0 = Stack("cooperative", 4), torch.randn(9, 4)
    assert_close(stack(x_0, mixed_complex(directed=True)), stack(x_0, mixed_complex()))
    assert not layers.follows_arcs("cooperative")


def test_on_a_hypergraph_the_copresheaf_layer_runs_and_layers_on_edges_say_why_not():
    hg, x_0 = from_hyperedges([[0, 1, 2], [2, 3], [2, 1, 0]], 5), torch.randn(5, 4)
    stack = Stack("copresheaf", 4)
    assert_close(stack(x_0, hg), stack.layers[0](x_0, hg))
    for name in ("sheaf", "simplicial_sheaf"):
        with pytest.raises(ValueError, match="Layer needs edges with two ends"):
            Stack(name, 4)(x_0, hg)
