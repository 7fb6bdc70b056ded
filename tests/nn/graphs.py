"""Small inputs, and the sheaf layers' equations written densely, for what the reference lacks."""

import networkx as nx
import torch

import topo_sheaf as ts
from topo_sheaf.upstream.reference.sheaf_diffusion_layer import SheafMessagePassing


def sample_graph(seed=0):
    """Ten nodes with triangles, a leaf and an isolated node."""
    graph = nx.gnm_random_graph(8, 15, seed=seed)
    graph.add_edge(3, 8)
    graph.add_node(9)
    return graph


def matrices(graph, **options):
    cx = ts.lift(graph, **options)
    return cx.incidence_matrix(1), cx.adjacency_matrix(0, dtype=torch.float64)


def randomized(module):
    """Move every weight off its special starting value."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return module.double()


def reference_map(numbers, d, maps="orthogonal"):
    """One diagonal, general or Householder map, as the reference layer makes it."""
    return SheafMessagePassing(d, d, maps).restriction_maps(numbers[None])[0]


def dense_map(layer, x_v, x_u):
    d, kind, pair = layer.stalk_dim, layer.map_type, torch.cat([x_v, x_u])
    identity = torch.eye(d, dtype=pair.dtype)
    if kind.maps == "identity":
        result = identity
    else:
        pieces = pair.view(layer.learner.ties, -1)
        numbers = torch.tanh(layer.learner.weight @ pieces.sum(0))
        if kind.maps != "orthogonal" or kind.orthogonal == "householder":
            result = reference_map(numbers, d, kind.maps)
        else:
            lower = torch.zeros_like(identity)
            lower[tuple(torch.tril_indices(d, d, -1))] = numbers
            skew = lower - lower.T
            cayley = (identity + skew / 2) @ torch.linalg.inv(identity - skew / 2)
            result = cayley if kind.orthogonal == "cayley" else torch.linalg.matrix_exp(skew)
    if layer.gate is not None:
        for ends in (pair, torch.cat([x_u, x_v])):
            result = result * torch.sigmoid(layer.gate.weight @ ends)
    return result


def dense_laplacian(layer, x, graph):
    n, k = len(x), layer.n_dims
    delta = x.new_zeros(graph.number_of_edges(), k, n, k)
    for edge, (u, v, weight) in enumerate(graph.edges(data="weight", default=1)):
        signs = [x.new_tensor(1.0 if name == "low_pass" else -1.0) for name in layer.fixed]
        at_u = torch.block_diag(dense_map(layer, x[u], x[v]), *[sign.abs() for sign in signs])
        at_v = torch.block_diag(dense_map(layer, x[v], x[u]), *signs)
        delta[edge, :, u], delta[edge, :, v] = -at_u * weight**0.5, at_v * weight**0.5
    delta = delta.view(-1, n * k)
    laplacian = delta.T @ delta
    if layer.normalization is None:
        return laplacian
    degree = laplacian * torch.block_diag(*x.new_ones(n, k, k))
    values, vectors = torch.linalg.eigh(degree)
    values = values + (layer.normalization == "augmented")
    scale = vectors * torch.where(values > 1e-12, values.rsqrt(), 0) @ vectors.T
    return scale @ laplacian @ scale


def dense_mix(layer, x):
    stacked = x.view(len(x) * layer.n_dims, -1)
    return torch.kron(torch.eye(len(x), dtype=x.dtype), layer.w1) @ stacked @ layer.w2
