import math

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.surfaces import graph, rotation
from topo_sheaf.core.analysis.solvers import singular_values

PIECES = [nx.grid_2d_graph(9, 9), nx.complete_graph(4), nx.path_graph(5), nx.empty_graph(1)]


def gated_bundle(kind, dtype):
    """A bundle on four components, whose one twist, if any, lies in the first."""
    cx = graph(nx.disjoint_union_all(PIECES))
    sheaf = ts.Sheaf.random(cx, 3, commuting=kind != "twisted", seed=0, dtype=torch.float64)
    maps = sheaf.maps[0]
    if kind == "about an axis":
        maps[0, :2] = rotation(0.5) @ maps[0, :2]
    gates = torch.rand(len(cx.edges), dtype=torch.float64) + 0.1
    return ts.Sheaf(cx, [maps * gates.repeat_interleave(2)[:, None, None]]).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("kind", "count"), [("flat", 12), ("about an axis", 10), ("twisted", 6)])
def test_sections_of_a_bundle_take_no_solver(kind, count, dtype, monkeypatch):
    sheaf = gated_bundle(kind, dtype)
    with monkeypatch.context() as patch:
        patch.delattr(singular_values, "solve_large")
        basis = sheaf.global_sections()
    assert_close(basis.T @ basis, torch.eye(count, dtype=dtype))
    assert (sheaf.coboundary() @ basis).norm() < 100 * torch.finfo(dtype).eps
    for normalization in (None, "symmetric", "augmented"):
        laplacian = sheaf.to(torch.float64).laplacian(normalization=normalization)
        gap = torch.linalg.eigvalsh(laplacian.to_dense())[count].item()
        assert sheaf.spectral_gap(0, normalization) == pytest.approx(gap, rel=1e-5)


def test_a_slight_twist_far_from_the_root_is_seen():
    """Rounding along the tail adds up to more than the twist, but lies on no cycle."""
    network = nx.path_graph(3000)
    network.add_edge(2997, 2999)
    sheaf = ts.Sheaf.random(graph(network), 2, commuting=True, seed=0, dtype=torch.float64)
    assert sheaf.to(torch.float32).betti(0) == 2
    sheaf.maps[0][-1] = rotation(1e-4) @ sheaf.maps[0][-1]
    assert sheaf.to(torch.float32).betti(0) == 0


def test_the_gap_of_a_flat_bundle_is_that_of_its_graph():
    sheaf = ts.Sheaf.random(graph(nx.grid_2d_graph(40, 30)), 4, commuting=True)
    assert sheaf.spectral_gap() == pytest.approx(4 * math.sin(math.pi / 80) ** 2, rel=1e-6)
