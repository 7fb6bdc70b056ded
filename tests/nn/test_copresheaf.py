"""Copresheaf message passing, against its equation and on every kind of domain."""

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.graphs import randomized
from topo_sheaf import nn
from topo_sheaf.lifting import from_hyperedges, from_ranked_cells
from topo_sheaf.training import train

ARCS = nx.DiGraph([(0, 1), (2, 1), (2, 3), (3, 2), (3, 0), (0, 2), (4, 0)])
DOMAINS = {
    "simplicial": lambda: ts.lift(nx.wheel_graph(5)),
    "cell": lambda: ts.lift(nx.house_graph(), max_ring=4),
    "directed": lambda: ts.lift(ARCS),
    "hypergraph": lambda: from_hyperedges([[0, 1, 2], [2, 3], [0, 1, 2], [3]], nodes=5),
    "combinatorial": lambda: from_ranked_cells({1: [[0, 1], [1, 2, 3]], 2: [[0, 1, 2, 3, 4]]}, 5),
}


def by_equation(conv, x_source, matrix, x_target, roles=None):
    d, rows = conv.map_type.stalk_dim, []
    for x, weights in enumerate(matrix.abs()):
        total = x_source.new_zeros(d, conv.channels // d)
        for y in weights.nonzero()[:, 0]:
            transport = torch.eye(d).double()
            if conv.learner is not None:
                rest = x_source.new_tensor([1, 0 if roles is None else roles[x, y]])
                numbers = (conv.learner.weight @ torch.cat([x_target[x], x_source[y], rest])).tanh()
                transport = transport + (
                    numbers.diag() if len(numbers) == d else numbers.view(d, d)
                )
            total = total + weights[y] / weights.sum() * transport @ x_source[y].view(d, -1)
        rows.append(total.flatten())
    return conv.linear(torch.stack(rows))


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize("maps", ["general", "diagonal", "identity"])
def test_a_convolution_follows_its_equation_on_any_matrix(maps, chunk_size):
    conv = randomized(nn.CopresheafConv(6, 3, maps))
    x_source, x_target = (torch.randn(n, 6).double().requires_grad_() for n in (7, 5))
    matrix = torch.randn(5, 7).double() * (torch.rand(5, 7) < 0.5)
    matrix[2] = 0
    with nn.in_chunks(chunk_size):
        results = [conv(x_source, matrix.to_sparse(), x_target)]
    results.append(by_equation(conv, x_source, matrix, x_target))
    assert_close(*results)
    assert_close(conv(x_source, matrix, x_target), results[1])
    assert_close(
        *(torch.autograd.grad(y.square().sum(), [x_source, *conv.parameters()]) for y in results)
    )


def test_maps_start_as_the_identity():
    conv, x, matrix = nn.CopresheafConv(4), torch.randn(3, 4), torch.rand(3, 3)
    assert_close(conv(x, matrix), conv.linear(matrix / matrix.sum(1, keepdim=True) @ x))


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("domain", DOMAINS)
def test_the_layer_follows_its_equation_on_every_domain(domain, chunk_size):
    cx = DOMAINS[domain]()
    layer = randomized(nn.CopresheafLayer(4, cx.max_rank))
    xs = [torch.randn(count, 4).double() for count in cx.shape]
    totals = [linear(x) for linear, x in zip(layer.own, xs, strict=True)]
    for k in range(cx.max_rank):
        matrix = cx.incidence_matrix(k + 1).to_dense().double()
        roles = matrix * (cx.direction if k == 0 and cx.direction is not None else 0)
        weighted = matrix if cx.edge_weight is None else matrix * cx.edge_weight
        totals[k + 1] += by_equation(layer.upward[k], xs[k], matrix.T, xs[k + 1], roles.T)
        totals[k] += by_equation(layer.downward[k], xs[k + 1], weighted, xs[k], roles)
    with nn.in_chunks(chunk_size):
        result = layer({f"rank_{k}": x for k, x in enumerate(xs)}, cx)
    expected = [x + torch.nn.functional.elu(total) for x, total in zip(xs, totals, strict=True)]
    assert_close(list(result.values()), expected)


def test_arcs_matter_and_the_numbering_of_their_nodes_does_not():
    layer, x, new = randomized(nn.CopresheafLayer(4)), torch.randn(5, 4).double(), [3, 0, 4, 2, 1]
    y = layer(x, ts.lift(ARCS))
    assert not torch.allclose(y, layer(x, ts.lift(ARCS.reverse())))
    relabelled = ts.lift(nx.relabel_nodes(ARCS, dict(enumerate(new))))
    assert_close(layer(x[torch.tensor(new).argsort()], relabelled)[new], y)


def test_it_learns_who_sends_more_than_it_receives():
    graph = nx.gnm_random_graph(300, 900, seed=0, directed=True)
    y = [int(graph.out_degree(v) > graph.in_degree(v)) for v in graph]
    cx = ts.lift(graph, 1, x=torch.ones(300, 1), y=y)
    report = train(cx, model="copresheaf", splits=1, epochs=60, dropout=0.0, control=True)
    assert report.test_mean > 90 and report.control.test_mean < 65
