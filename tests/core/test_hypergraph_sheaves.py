"""Sheaves on hypergraphs and combinatorial complexes, against their equation written out."""

import math

import networkx as nx
import numpy as np
import pytest
import toponetx
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.sheaves import assert_same, dense_scale
from topo_sheaf.lifting import from_hyperedges
from topo_sheaf.nn import HypergraphSheafLayer, in_chunks
from topo_sheaf.training import train

DOUBLE = torch.float64
GROUPS = [[0, 1, 2, 3, 4], [2, 5], [5], [4, 5, 6], [0, 1, 2, 3, 4, 5, 6], [7, 8]]


def hypergraph(**options):
    """With a singleton, nested groups, two components and the isolated node 9."""
    return from_hyperedges(GROUPS, 10, **options)


def combinatorial():
    cc = toponetx.CombinatorialComplex()
    cc.add_cells_from([[0, 1], [1, 2], [2, 3, 4], [5, 6]], ranks=1)
    cc.add_cells_from([[0, 1, 2, 3, 4], [0, 1, 2], [4, 5, 7]], ranks=2)
    return ts.lift(cc)


def dense_laplacian(sheaf, rank, part="full", normalization=None):
    """Σ ‖F x - mean‖², over the faces of each cell above and the cells on each face below."""
    dim = sheaf.stalk_dims[rank]
    size, groups = sheaf.complex.shape[rank] * dim, {}
    for k, maps in enumerate(sheaf.maps):
        incidence = sheaf.complex.incidence(k + 1)
        pairs = zip(incidence.faces.tolist(), incidence.cells.tolist(), maps, strict=True)
        for face, cell, matrix in pairs:
            if k == rank and part != "down":
                groups.setdefault(("up", cell), []).append((face, matrix))
            if k + 1 == rank and part != "up":
                groups.setdefault(("down", face), []).append((cell, matrix.T))
    laplacian, identity = torch.zeros(size, size, dtype=DOUBLE), torch.eye(size, dtype=DOUBLE)
    for members in groups.values():
        rows = torch.stack([m @ identity[v * dim : (v + 1) * dim] for v, m in members])
        deviations = (rows - rows.mean(0)).flatten(0, 1)
        laplacian = laplacian + deviations.T @ deviations
    scale = dense_scale(laplacian, dim, normalization)
    return scale @ laplacian @ scale


@pytest.mark.parametrize("normalization", [None, "symmetric", "augmented"])
@pytest.mark.parametrize("domain", [hypergraph, combinatorial])
def test_operators_and_spectra_follow_the_equation(domain, normalization):
    cx = domain()
    sheaf = ts.Sheaf.random(cx, (2, 3, 2)[: cx.max_rank + 1], "general", seed=0, dtype=DOUBLE)
    for rank in range(cx.max_rank + 1):
        for part in ("down", "up", "full"):
            expected = dense_laplacian(sheaf, rank, part, normalization)
            operator = sheaf.laplacian(rank, part, normalization=normalization)
            x = torch.randn(len(expected), 2, dtype=DOUBLE)
            assert_close((operator.to_dense(), operator @ x), (expected, expected @ x))
        values, vectors = torch.linalg.eigh(expected)
        kernel = vectors[:, values < 1e-11]
        assert_close(sheaf.dirichlet_energy(x, rank, normalization), (x * (expected @ x)).sum())
        assert_close(sheaf.eigenpairs(4, rank, normalization)[0], values[:4])
        assert_close(sheaf.diffuse(x, 0.7, rank, normalization), (-0.7 * expected).matrix_exp() @ x)
        assert_close(sheaf.diffuse(x, math.inf, rank, normalization), kernel @ (kernel.T @ x))
        gap = values[kernel.shape[1]].item()
        assert sheaf.spectral_gap(rank, normalization) == pytest.approx(gap)
    delta = sheaf.coboundary(0).to_dense()
    assert_close(delta.T @ delta, dense_laplacian(sheaf, 0))


def test_pairs_have_half_the_laplacian_of_their_graph():
    graph = ts.lift(nx.petersen_graph(), max_rank=1)
    sheaf = ts.Sheaf.random(graph, 2, "general", dtype=DOUBLE)
    pairs = ts.Sheaf(from_hyperedges(graph.edges.tolist(), 10), sheaf.maps)
    assert_close(2 * pairs.laplacian().to_dense(), sheaf.laplacian().to_dense())


@pytest.mark.parametrize("dtype", [torch.float32, DOUBLE])
@pytest.mark.parametrize("maps", ["orthogonal", "diagonal", "general"])
def test_a_flat_sheaf_has_sections_in_each_component(maps, dtype):
    sheaf = ts.Sheaf.random(hypergraph(), 2, maps, commuting=True, seed=0, dtype=dtype)
    sections = sheaf.global_sections()
    assert sheaf.betti() == sections.shape[1] == 6
    assert (sheaf.laplacian() @ sections).abs().max() < 1e-5
    gap = torch.linalg.eigvalsh(dense_laplacian(sheaf.to(DOUBLE), 0))[6].item()
    assert sheaf.spectral_gap() == pytest.approx(gap)
    assert ts.Sheaf.random(hypergraph(), 2, "general", seed=0).betti() == 4


def test_the_gap_of_a_large_hypergraph_agrees_with_dense_algebra():
    rng = np.random.default_rng(0)
    cx = from_hyperedges([rng.choice(250, rng.integers(2, 9), False) for _ in range(300)], 250)
    for sheaf in (ts.Sheaf.constant(cx), ts.Sheaf.random(cx, 2, seed=0)):
        values = torch.linalg.eigvalsh(sheaf.to(DOUBLE).laplacian().to_dense())
        assert sheaf.spectral_gap() == pytest.approx(values[values > 1e-9][0].item(), rel=1e-6)


def test_what_needs_orientations_is_refused():
    sheaf, higher = ts.Sheaf.constant(hypergraph()), ts.Sheaf.constant(combinatorial())
    for call in (lambda: sheaf.betti(1), higher.commutativity_defect, higher.require_commuting):
        with pytest.raises(ValueError, match="no orientations"):
            call()
    with pytest.raises(ValueError, match="hypergraph"):
        sheaf.transport([0, 1])


@pytest.mark.parametrize("domain", [hypergraph, combinatorial])
def test_sheaves_are_saved_and_attached(domain, tmp_path):
    sheaf = ts.Sheaf.random(domain(), 2, "general")
    sheaf.save(tmp_path / "sheaf.safetensors")
    assert_same(ts.Sheaf.load(tmp_path / "sheaf.safetensors"), sheaf)
    assert_same(ts.Sheaf.from_maps(sheaf.complex, dict(sheaf.items())), sheaf)
    sheaf.attach(target := sheaf.complex.to_toponetx())
    assert_same(ts.Sheaf.from_toponetx(target), sheaf)


@pytest.mark.parametrize("maps", ["diagonal", "orthogonal", "general", "identity"])
@pytest.mark.parametrize("normalization", ["augmented", "symmetric"])
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_the_layer_follows_its_equation(maps, normalization, chunk_size):
    cx, x = hypergraph(weight=[1, 2, 3, 0, 0.5, 1]), torch.randn(10, 6, dtype=DOUBLE)
    layer = HypergraphSheafLayer(6, 2, maps, normalization=normalization).double()
    with torch.no_grad():
        layer.w1.normal_(), layer.w2.normal_(), layer.eps.normal_()
    laplacian = dense_laplacian(layer.sheaf(x, cx).detach(), 0, normalization=normalization)
    z = (layer.w1 @ x.view(10, 2, 3) @ layer.w2).view(20, 3)
    kept = (1 + layer.eps.tanh()) * x.view(10, 2, 3)
    expected = kept.view(10, 6) - torch.nn.functional.elu(laplacian @ z).view(10, 6)
    with in_chunks(chunk_size):
        x_0, x_1 = layer(x, cx)
    assert_close(x_0, expected)
    assert_close(layer(x, cx.incidence_matrix(1), cx.edge_weight.double()), (x_0, x_1))
    plain = layer.sheaf(x, hypergraph())
    means = [plain[(v,), (4, 5, 6)] @ x_0[v].view(2, 3) for v in (4, 5, 6)]
    assert_close(x_1[3], torch.stack(means).mean(0).flatten())


def test_maps_read_the_features_of_the_hyperedges():
    cx, layer = hypergraph(edge_x=torch.randn(6, 3)), HypergraphSheafLayer(4, edge_channels=3)
    layer(torch.randn(10, 4), cx)[0].square().sum().backward()
    assert layer.edge_learner.linear.weight.grad.any()


def test_bad_weights_are_named():
    layer, x, incidence = (
        HypergraphSheafLayer(4),
        torch.ones(10, 4),
        hypergraph().incidence_matrix(1),
    )
    for weight, message in ((-torch.ones(6), "zero or more"), (torch.ones(2), r"expected \(6,\)")):
        with pytest.raises(ValueError, match=message):
            layer(x, incidence, weight)


def test_labels_spread_to_nodes_whose_features_say_nothing():
    assert train("karate", model="hypergraph", splits=1, epochs=60).splits[0].val > 80


def test_a_huge_hyperedge_is_never_multiplied_out():
    n = 100_000
    cx, x = from_hyperedges([range(n)], n), torch.randn(n, 2, requires_grad=True)
    sheaf = ts.Sheaf.constant(cx)
    assert_close(sheaf.laplacian() @ x, x - x.mean(0))
    assert sheaf.betti() == 1
    HypergraphSheafLayer(2)(x, cx)[0].sum().backward()
    assert x.grad.isfinite().all()


def test_a_hypergraph_trains_its_own_model_by_default():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    groups = [2 * rng.choice(60, 8, False) + k % 2 for k in range(100)]
    x = torch.from_numpy(y[:, None] + rng.normal(size=(120, 1))).float()
    report = train(from_hyperedges(groups, 120, x=x, y=y), splits=1, epochs=40)
    assert report.config.model == "hypergraph"
    assert report.splits[0].test > 90


def test_the_constant_sheaf_counts_a_repeated_group_as_often_as_it_is_listed():
    def laplacian(groups):
        return ts.Sheaf.constant(ts.lifting.from_hyperedges(groups, 4)).laplacian(0).to_dense()

    groups = [[0, 1, 2], [2, 3], [3, 2]]
    torch.testing.assert_close(laplacian(groups), sum(laplacian([group]) for group in groups))
