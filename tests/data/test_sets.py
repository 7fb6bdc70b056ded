"""The published sets of graphs, and what rings and orientations tell a model."""

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.core.domains.parts import Parts
from topo_sheaf.interop import MixedNetwork
from topo_sheaf.lifting import from_simplices
from topo_sheaf.lifting.orientation import on_nonorientable_surface
from topo_sheaf.training import Run, train

# Graphs, nodes, edges, node features, and the size of the first class.
FACTS = {
    "mutag": (188, 3371, 3721, 7, 63),
    "proteins": (1113, 43471, 81044, 3, 663),
    "nci1": (4110, 122747, 132753, 37, 2053),
    "imdb_binary": (1000, 19773, 96531, 3, 500),
    "surfaces": (712, 6329, 18726, 3, 519),
}


@pytest.fixture
def load(data_dir):
    def load(name):
        try:
            return ts.load_dataset(name, folder=data_dir)
        except OSError:
            pytest.skip(f"real data: {name} is not in {data_dir}")

    return load


@pytest.mark.parametrize("name", FACTS)
def test_published_sets(load, name):
    dataset = load(name)
    sizes = len(dataset), *dataset.complex.shape[:2], dataset.in_channels
    assert (*sizes, int((dataset.y == 0).sum())) == FACTS[name]
    assert len(dataset.splits) == 5
    assert len(dataset.splits[0].train) == pytest.approx(len(dataset) / 2, abs=1)
    assert dataset.complex.batch(0)[dataset.complex.edges].diff().eq(0).all()


def test_mutag_has_its_bond_types(load):
    cx = load("mutag").complex
    assert cx.x_1_names == ["aromatic", "double", "single", "triple"]
    assert cx.x_1.amax(1).eq(1).all()


def subdivided(cx, rng):
    """The barycentric subdivision of a surface, with its nodes in a random order."""
    (n_nodes, n_edges, _), sides = cx.shape, cx.incidence(2)
    middles = torch.stack([n_nodes + sides.faces, n_nodes + n_edges + sides.cells], 1)
    triangles = torch.cat([cx.edges[sides.faces].view(-1, 1), middles.repeat_interleave(2, 0)], 1)
    return from_simplices(rng.permutation(sum(cx.shape))[triangles], sum(cx.shape))


def band(twisted):
    """A cylinder or a Möbius strip, of five squares."""
    last = (1, 0) if twisted else (0, 1)
    squares = [(k, k + 1, k + 3, k + 2) for k in range(0, 8, 2)] + [(8, 9, *last[::-1])]
    return ts.lift(nx.compose_all(map(nx.cycle_graph, squares)), max_ring=4)


def test_a_twist_makes_a_band_non_orientable():
    assert band(True).shape == band(False).shape == (10, 15, 5)
    assert on_nonorientable_surface(band(True)).all()
    assert not on_nonorientable_surface(band(False)).any()


def test_orientability_is_learned_and_survives_subdivision(load):
    dataset, rng = load("surfaces"), np.random.default_rng(0)
    firsts = np.cumsum([0, *dataset.complex.part_sizes[:-1]])
    assert (on_nonorientable_surface(dataset.complex)[firsts] == (dataset.y == 0).numpy()).all()
    run, rows = Run.of(train(dataset, splits=1, epochs=12)), dataset.splits[0].test
    parts = Parts(dataset.complex)
    finer = [subdivided(parts.take(np.array([row])), rng) for row in rows]
    assert run.predict(finer).probabilities.argmax(1).equal(dataset.y[rows])


def outputs(graphs):
    model = MixedNetwork(1, 16, 16, "simplicial_sheaf,simplicial_sheaf", pool="sum").double()
    with torch.no_grad():
        complexes = (ts.lift(graph, max_ring=6) for graph in graphs)
        return torch.cat([model(torch.ones(cx.shape[0], 1).double(), cx) for cx in complexes])


def assert_told_apart(graphs):
    shuffled = nx.relabel_nodes(graphs[0], dict(enumerate(torch.randperm(len(graphs[0])).tolist())))
    result = outputs([shuffled, *graphs])
    assert torch.dist(result[0], result[1]) < 1e-8
    assert torch.pdist(result[1:]).min() > 1e-4


def test_rings_tell_the_rooks_graph_from_shrikhandes():
    rook = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
    steps = [(0, 1), (1, 0), (1, 1)]
    other = nx.Graph(((a, b), ((a + i) % 4, (b + j) % 4)) for a, b in rook for i, j in steps)
    assert nx.is_strongly_regular(rook) and nx.is_strongly_regular(other)
    assert_told_apart([nx.convert_node_labels_to_integers(graph) for graph in (rook, other)])


@pytest.mark.parametrize("family", ["sr16622", "sr251256", "sr261034", "sr291467"])
def test_rings_tell_strongly_regular_graphs_apart(family, data_dir):
    if not (path := data_dir / "strongly-regular" / f"{family}.g6").exists():
        pytest.skip(f"real data: {path} is missing")
    assert_told_apart(nx.read_graph6(path))
