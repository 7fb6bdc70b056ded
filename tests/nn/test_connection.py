"""Conn-NSD: its connection against a dense construction, and when it is computed."""

import networkx as nx
import pytest
import torch
from torch.nn.functional import elu
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.graphs import dense_mix, matrices, randomized, sample_graph
from topo_sheaf import nn
from topo_sheaf.core.graph import Graph, read_graph
from topo_sheaf.nn.learners import tangents


def dense_connection(x, graph, d):
    """The augmented Laplacian, with each tangent direction signed as the model signs it."""
    generic = torch.from_numpy(tangents.np.random.default_rng(0).uniform(-1, 1, x.shape[1]))
    frames, n = {}, len(x)
    for v in graph:
        others = nx.node_connected_component(graph, v) - {v, *graph[v]}
        others = sorted(others, key=lambda u: (x[u] - x[v]).norm())
        near = [*graph[v], *others[: max(d - graph.degree[v], 0)]]
        directions = torch.linalg.svd(x[near] - x[v]).Vh[:d].T
        frames[v] = directions * (generic @ directions).sign()
    laplacian = x.new_zeros(n, d, n, d)
    for v, u in graph.to_directed().edges:
        left, _, right = torch.linalg.svd(frames[v].T @ frames[u])
        laplacian[v, :, u] = -left @ right / ((graph.degree[v] + 1) * (graph.degree[u] + 1)) ** 0.5
        laplacian[v, :, v] += torch.eye(d) / (graph.degree[v] + 1)
    return laplacian.view(n * d, -1)


def with_hub():
    graph = nx.star_graph(70)
    graph.add_edges_from([(1, 2), (2, 3), (1, 3), (3, 4)])
    return graph


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("graph", [sample_graph(), with_hub()], ids=["small", "hub"])
def test_the_model_and_its_gradient_follow_the_equation(graph, sparse, monkeypatch):
    monkeypatch.setattr(tangents, "_TIE_BREAK", 0)
    monkeypatch.setattr(tangents, "_CHUNK", 100)
    x = torch.randn(len(graph), 40, dtype=torch.float64)
    model, laplacian = randomized(nn.ConnNSD(40, 6, 2, stalk_dim=3)), dense_connection(x, graph, 3)
    hidden = model.encode(x)
    for layer in model.layers:
        kept = (1 + layer.eps.tanh()).repeat(len(x), 1) * hidden.view(-1, 2)
        hidden = (kept - elu(laplacian @ dense_mix(layer, hidden))).view_as(hidden)
    given = x.to_sparse() if sparse else x
    results = model(given, *matrices(graph)), model.readout(hidden)
    gradients = [torch.autograd.grad(y.square().sum(), [*model.parameters()]) for y in results]
    assert_close((results[0], gradients[0]), (results[1], gradients[1]), atol=1e-4, rtol=1e-4)
    sheaf = model.sheaves(given, ts.lift(graph))[1]
    got = sheaf.laplacian(0, normalization="augmented").to_dense()
    assert_close(got, laplacian, atol=1e-5, rtol=0)


@pytest.mark.parametrize("width", [2, 30])
def test_ties_in_bags_of_words_are_not_settled_by_numbering(width):
    graph = nx.disjoint_union_all(
        [nx.random_labeled_tree(40, seed=0), with_hub(), nx.path_graph(2)]
    )
    x = torch.nn.functional.one_hot(torch.randint(width, (len(graph), 2)), width).sum(1).double()
    model, new = randomized(nn.ConnNSD(width, 6, 2, stalk_dim=3)), torch.randperm(len(graph))
    relabelled = nx.relabel_nodes(graph, dict(enumerate(new.tolist())))
    moved = model(x[new.argsort()], *matrices(relabelled))[new]
    assert_close(moved, model(x, *matrices(graph)), atol=1e-4, rtol=1e-4)


def test_singular_overlaps_on_a_grid_are_not_settled_by_numbering(data_dir):
    cx = ts.load_dataset("minesweeper").complex
    forth, back = (
        tangents.aligning_transports(cx.x_0, Graph(edges, cx.shape[0]), 4)
        for edges in (cx.edges, cx.edges.flip(1))
    )
    assert_close(forth, back.transpose(0, 1), atol=1e-3, rtol=0)


def test_equal_features_give_the_constant_sheaf():
    graph = read_graph(matrices(with_hub())[0])
    transports = tangents.aligning_transports(torch.ones(71, 5), graph, 2)
    assert_close(transports, torch.eye(2).double()[:, :, None].expand_as(transports))


@pytest.mark.parametrize(
    "model", [nn.ConnNSD(5, 4, 2, dropout=0.5), nn.ResidualNSD(5, 4, 2, operator="connection")]
)
def test_the_connection_is_computed_once_and_is_never_stale(model, monkeypatch):
    calls, compute = [], tangents.aligning_transports
    monkeypatch.setattr(tangents, "aligning_transports", lambda *a: calls.append(a) or compute(*a))
    x, (incidence_1, adjacency_0) = torch.randn(10, 5), matrices(sample_graph())
    model.train()(x, incidence_1, adjacency_0)
    before = model.eval()(x.clone(), incidence_1, adjacency_0)
    heavier = model(x, incidence_1, 3 * adjacency_0)
    assert len(calls) == 1 and not torch.allclose(before, heavier)
    x.numpy()[0] += 1  # This leaves no trace on the tensor.
    assert_close(model(x, incidence_1), model(x, incidence_1.clone()))
    assert len(calls) == 3


def test_a_long_path_needs_no_matrix_of_distances():
    n = 50_000
    x, graph = torch.randn(n, 3), read_graph(ts.lift(nx.path_graph(n), 1).incidence_matrix(1))
    transports = tangents.aligning_transports(x, graph, 3).permute(2, 0, 1)
    assert_close(transports @ transports.mT, torch.eye(3).double().expand_as(transports))


def test_features_that_are_not_finite_are_named():
    with pytest.raises(ValueError, match="NaN or infinity"):
        nn.ConnNSD(2, 4, 2)(torch.full((10, 2), torch.nan), *matrices(sample_graph()))
