"""The layers that follow arcs, against their equations in dense matrices."""

import math
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from torch.nn.functional import elu
from torch.testing import assert_close

from tests.nn.graphs import dense_map, dense_mix, randomized
from tests.nn.test_contract import outputs_and_gradients
from tests.training.test_released_runs import nodes
from topo_sheaf import nn
from topo_sheaf.data import Dataset
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import Config, load_run, train
from topo_sheaf.training.runs.manifest import Manifest

ARCS = torch.tensor([[0, 1], [2, 1], [1, 3], [3, 1], [4, 0], [2, 4], [3, 2], [4, 1]])
N, MAPS = 6, ["diagonal", "orthogonal", "general"]
LAYERS = {
    "in_out": lambda: nn.InOutSheafLayer(12, 3, gate=True, dropout=0.3),
    "phase": lambda: nn.PhaseSheafLayer(12, 3, "diagonal", charge=0.1),
    "general phase": lambda: nn.PhaseSheafLayer(12, 2, "general"),
    "cooperative": lambda: nn.CooperativeSheafLayer(12, 3),
}


def directed(arcs=ARCS):
    weight = [1.0, 2.0, 0.5, 0.5, 3.0, 1.5, 1.0, 2.5]
    return from_edges(arcs, N, weight=weight, directed=True)


def entering(cx):
    """A[v, u] is the weight of the arc from u to v."""
    (arcs, rows), a = cx.arcs(), torch.zeros(N, N, dtype=torch.float64)
    return a.index_put((arcs[:, 1], arcs[:, 0]), cx.edge_weight[rows].double())


def eye(size):
    return torch.eye(size, dtype=torch.float64)


@pytest.fixture
def x():
    return torch.randn(N, 12, dtype=torch.float64)


@pytest.mark.parametrize("maps", [*MAPS, "identity"])
def test_in_and_out_transport(x, maps):
    layer, cx = randomized(nn.InOutSheafLayer(12, 3, maps, incoming_share=0.3)), directed()
    a, n = entering(cx), x.new_zeros(N, 3, N, 3)
    scaled = a / ((1 + a.sum(1, keepdim=True)) * (1 + a.sum(0))) ** 0.25
    for v, u in a.nonzero().tolist():
        n[v, :, u] = scaled[v, u] * dense_map(layer, x[v], x[u]).T @ dense_map(layer, x[u], x[v])
    n = n.view(3 * N, -1)
    y = 0.3 * n @ layer.incoming(x).view(-1, 4) + 0.7 * n.T @ layer.outgoing(x).view(-1, 4)
    y = y.relu().view_as(x)
    assert_close(layer(x, cx), x + y / (1 + y.square().mean(1, keepdim=True)).sqrt())


@pytest.mark.parametrize("maps", [*MAPS, "identity"])
def test_the_phase_is_a_real_sheaf_with_the_complex_laplacian(x, maps):
    layer, cx = randomized(nn.PhaseSheafLayer(12, 3, maps, charge=0.1)), directed()
    plain = nn.SheafDiffusionLayer(12, 3, maps).double()
    plain.learner, plain.gate = layer.learner, layer.gate
    real = plain.sheaf(x, cx).laplacian(0, normalization="augmented").to_dense()
    arcs = (entering(cx).T > 0).double()
    angles = torch.kron(2 * math.pi * 0.1 * (arcs - arcs.T).contiguous(), x.new_ones(3, 3))
    turn = torch.tensor([[0.0, -1.0], [1.0, 0.0]], dtype=torch.float64)
    expected = torch.kron(real * angles.cos(), eye(2)) + torch.kron(real * angles.sin(), turn)
    assert_close(layer.sheaf(x, cx).laplacian(0, normalization="augmented").to_dense(), expected)
    kept = (1 + layer.eps.tanh()).repeat(N, 1) * x.view(-1, 2)
    assert_close(layer(x, cx), (kept - elu(expected @ dense_mix(layer, x))).view_as(x))


@pytest.mark.parametrize("maps", MAPS)
def test_the_cooperative_layer_sends_along_arcs(x, maps):
    layer, cx = randomized(nn.CooperativeSheafLayer(12, 3, maps, normalization=None)), directed()
    s, t = (torch.block_diag(*each) for each in layer.node_maps(x, cx))
    a = entering(cx)
    across = t.T @ torch.kron(a, eye(3)) @ s
    out = s.T @ torch.kron(a.sum(0).diag(), eye(3)) @ s - across
    into = t.T @ torch.kron(a.sum(1).diag(), eye(3)) @ t - across
    kept = (1 + layer.eps.tanh()).repeat(N, 1) * x.view(-1, 4)
    assert_close(layer(x, cx), (kept - elu(into @ out @ dense_mix(layer, x))).view_as(x))
    assert_close(layer.sheaf(x, cx).laplacian(0).to_dense(), out + into.T)


@pytest.mark.parametrize("name", LAYERS)
def test_direction_counts_in_chunks_and_in_any_numbering(name, x):
    layer, cx = randomized(LAYERS[name]()), directed()
    expected = outputs_and_gradients(layer, x, cx)
    with nn.in_chunks(3):
        assert_close(outputs_and_gradients(layer, x, cx), expected)
    output, new = layer.eval()(x, cx), torch.randperm(N)
    assert_close(layer(x[new.argsort()], directed(new[ARCS]))[new], output)
    reversed_ = cx.replace(direction=-cx.direction)  # It shares the caches of cx.
    assert_close(layer(x, reversed_), layer(x, directed(ARCS.flip(1))))
    assert not torch.allclose(layer(x, reversed_), output)
    both_ways = cx.replace(direction=0 * cx.direction)
    assert_close(layer(x, both_ways), layer(x, cx.replace(direction=None)))


@pytest.mark.parametrize("name", ["cooperative", "residual-sum", "nsd"])
def test_a_released_run_ignores_direction(name):
    run, cx = load_run(Path(__file__).parents[1] / "training/fixtures/models-1" / name), nodes(1)
    one_way = cx.replace(direction=torch.ones(cx.shape[1], dtype=torch.int8))
    assert_close(run.predict(one_way).probabilities, run.predict(cx).probabilities)


@pytest.mark.parametrize(
    ("settings", "follows"),
    [
        *(({"model": name}, True) for name in ("directed", "cooperative", "copresheaf")),
        ({"model": "mixed", "layers": "sheaf,in_out"}, True),
        ({"model": "mixed", "layers": "sheaf,cooperative"}, False),
        ({"model": "cooperative", "directed": False}, False),
        ({"model": "nsd"}, False),
    ],
)
def test_reversed_arcs_are_other_data_only_to_a_run_that_follows_them(settings, follows):
    cx = senders(20)
    both = cx, cx.replace(direction=-cx.direction)
    one, other = (Manifest.of(Dataset(each), Config(**settings)).fingerprint for each in both)
    assert (one != other) == follows


def senders(n=500):
    """All nodes look alike and have five edges. The class is whether most of them point away."""
    edges = np.array(nx.random_regular_graph(5, n, seed=0).edges)
    arcs = np.random.default_rng(0).permuted(edges, axis=1)
    y = (np.bincount(arcs[:, 0], minlength=n) > 2).astype(int)
    return from_edges(arcs, n, x=torch.ones(n, 1), y=y, directed=True)


@pytest.mark.parametrize("transport", ["in_out", "phase"])
def test_sending_more_than_receiving_is_learned_only_from_the_arcs(transport, tmp_path):
    cx, settings = senders(), {"model": "directed", "transport": transport, "splits": 1}
    assert train(cx, out=tmp_path, epochs=60, **settings).splits[0].test > 95
    assert (load_run(tmp_path).predict(cx).probabilities.argmax(1) == cx.y).float().mean() > 0.95
    assert train(cx.replace(direction=None), epochs=20, **settings).splits[0].test < 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"charge": 0.1}, "'in_out' has no charge"),
        ({"transport": "phase", "incoming_share": 1}, "'phase' has no incoming_share"),
        ({"transport": "phase", "stalk_dim": 4}, "multiple of 8"),
        ({"incoming_share": 2}, "from 0 to 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        nn.DirectedSheafNetwork(3, 12, 2, **options)
