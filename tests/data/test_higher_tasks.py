from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.training import train


@pytest.fixture(scope="module")
def walks():
    return ts.load_dataset("trajectories", max_rank=2)


def test_a_bowtie_is_labelled_by_its_filled_wing():
    cx = ts.load_dataset("bowtie", max_rank=2).complex
    assert cx.shape == (1500, 1800, 300) and (cx.y >= 0).sum() == 300
    for centre, *wing in cx.cells(2):
        assert cx.x_0[wing, 0].tolist() == [2 * cx.y[centre] - 1] * 2


def test_the_torus_is_labelled_by_its_faces():
    cx = ts.load_dataset("torus", max_rank=2).complex
    faces, filled = ts.lift(nx.Graph(cx.cells(1))).cells(2), set(cx.cells(2))
    assert (*cx.shape[:2], len(faces)) == (1024, 3072, 2048) and 950 < len(filled) < 1100
    x, totals = cx.x_0[:, 0].numpy(), np.zeros(1024)
    for face in faces:
        totals[list(face)] += x[list(face)].sum() * (1 if face in filled else -1)
    assert np.where(abs(totals) < 1e-5, -1, totals > 0).tolist() == cx.y.tolist()


def test_a_walk_is_closed_and_its_class_is_whether_it_bounds(walks):
    cx = walks.complex
    assert not (cx.incidence_matrix(1) @ walks.flows).any()
    n_edges, n_triangles = cx.shape[1] // 300, cx.shape[2] // 300
    sides, signs = cx.incidence(2).faces.view(300, -1) % n_edges, cx.incidence(2).signs.float()
    for index in range(0, 300, 3):
        boundary = torch.zeros(n_edges, n_triangles)
        boundary[sides[index], torch.arange(3 * n_triangles) // 3] = signs[: 3 * n_triangles]
        flow = walks.flows[walks.batch == index]
        harmonic = flow - boundary @ torch.linalg.lstsq(boundary, flow).solution
        assert (harmonic.norm() > 0.1) == walks.y[index]


def test_only_test_walks_are_reoriented(walks):
    edges = walks.complex.edges.view(300, -1) % 64
    for split in walks.splits:
        assert (edges[torch.cat([split.train, split.val])] == edges[0]).all()
        assert len(edges[split.test].unique(dim=0)) == 100


def test_bad_flows_are_named(walks):
    with pytest.raises(ValueError, match="one row for each edge"):
        replace(walks, flows=walks.flows[1:])
    with pytest.raises(ValueError, match="0 to 299"):
        replace(walks, batch=walks.batch + 1)
    with pytest.raises(ValueError, match="feature_norm"):
        walks.normalized()


def test_flows_and_nodes_need_their_own_models(walks):
    with pytest.raises(ValueError, match="train one of: 'flow'"):
        train(walks, model="simplicial")
    with pytest.raises(ValueError, match="prediction for each node"):
        train("karate", model="flow")


@pytest.mark.parametrize("model", ["sheaf_hsn", "simplicial"])
def test_triangles_solve_the_bowties_and_the_graph_does_not(model):
    assert train("bowtie", model=model, splits=1, epochs=15).test_mean >= 99
    assert train("bowtie", model=model, splits=1, epochs=15, max_rank=1).test_mean < 60


def test_the_torus_is_learned():
    assert train("torus", splits=1, epochs=100).test_mean > 80


def test_reoriented_walks_are_classified(walks):
    assert train(walks, splits=1, epochs=25, hidden_channels=8, n_layers=2).test_mean > 70
