"""Every kind of task on hypergraphs and combinatorial complexes."""

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.data import Dataset, GraphSet
from topo_sheaf.lifting import from_hyperedges, from_ranked_cells
from topo_sheaf.tasks.examples.group_sampling import GroupSampler
from topo_sheaf.training import load_run, train

SETTINGS = {"model": "hypergraph", "splits": 1, "hidden_channels": 8, "n_layers": 1, "lr": 0.05}
CLASSES = np.arange(80) % 2


def groups(count, size, seed=0):
    """Distinct groups, each within one class."""
    rng = np.random.default_rng(seed)
    return [2 * rng.choice(40, size, replace=False) + k % 2 for k in range(count)]


def features():
    return CLASSES[:, None] + 0.3 * np.random.default_rng(0).normal(size=(80, 3))


def hypergraph():
    return from_hyperedges(groups(60, 5), 80, x=features(), y=CLASSES, weight=np.arange(60) + 1)


def trained(data, folder, **settings):
    report = train(data, out=folder / "run", **SETTINGS | {"epochs": 30} | settings)
    assert report.splits[0].test > 85
    return load_run(folder / "run")


@pytest.mark.parametrize(
    "settings", [{}, {"batch_size": 32, "epochs": 10}, {"model": "mlp"}], ids=str
)
def test_nodes(tmp_path, settings):
    hg = hypergraph()
    assert not trained(hg, tmp_path, **settings).predict(hg).held_out.all()


@pytest.mark.parametrize("rank", [1, 2])
def test_groups_also_without_faces(tmp_path, rank):
    cc = from_ranked_cells({1: groups(60, 5), 2: groups(60, 6, seed=1)}, 80, x=features())
    run = trained(Dataset(cc, labels=np.arange(60) % 2, rank=rank), tmp_path)
    table = run.predict(cc).to_arrow()
    assert table["members"][0].as_py() == str(cc.cells(rank)[0])


def test_groups_without_faces_get_the_mean_of_their_nodes():
    cc = from_ranked_cells({2: [[0, 2]]}, 3)
    assert ts.nn.lift_features(torch.tensor([[1.0], [9.0], [5.0]]), cc)["rank_2"].item() == 3


def test_whole_hypergraphs_without_features(tmp_path):
    graphs = [from_hyperedges(groups(2 + 6 * (k % 2), 2, k), 80) for k in range(40)]
    run = trained(GraphSet.of(graphs, labels=[0, 1] * 20), tmp_path, epochs=60, lr=0.01)
    assert len(run.predict(graphs[:3]).ids) == 3


def test_a_run_on_neighbourhoods_lifts_new_graphs_too(tmp_path):
    graph = ts.lift(nx.circulant_graph(80, [2, 4]), 1, x=features(), y=CLASSES)
    run = trained(graph, tmp_path, hops=2)
    lifted = run.predict(ts.lift(graph, hops=2)).probabilities
    assert torch.equal(run.predict(graph).probabilities, lifted)
    with pytest.raises(ValueError, match="only predictions for nodes or whole graphs"):
        train(graph, task="link", hops=1)
    with pytest.raises(ValueError, match="has groups: leave it out"):
        train(hypergraph(), hops=1)


@pytest.mark.parametrize("settings", [{"task": "link"}, {"model": "nsd"}, {"model": "gcn"}])
def test_what_needs_edges_is_refused(settings):
    with pytest.raises(ValueError, match=r"needs edges with two ends.*clique_expansion"):
        train(hypergraph(), **{"splits": 1, "epochs": 1} | settings)


def test_a_sample_with_room_for_all_is_the_whole_neighbourhood():
    hg, seeds = hypergraph(), np.array([7, 2])
    part, rows = GroupSampler(hg, [99]).sample(seeds, np.random.default_rng(0))
    wanted = [k for k, cell in enumerate(hg.cells(1)) if {2, 7} & set(cell)]
    assert part.cells(1) == [hg.cells(1)[k] for k in wanted]
    assert torch.equal(part.edge_weight, hg.edge_weight[wanted])
    assert torch.equal(part.x_0[rows], hg.x_0[seeds])


def test_a_sample_is_bounded_and_keeps_its_seed_s_degree():
    hg = from_hyperedges([[0, *range(k, k + 50)] for k in range(1, 31)], 82)
    sampler, rng = GroupSampler(hg, [3]), np.random.default_rng(0)
    part, _ = sampler.sample(np.array([0]), rng)
    assert part.edge_weight.tolist() == [10, 10, 10]
    assert all(cell[0] == 0 and len(cell) <= 4 for cell in part.cells(1))
    assert sampler.sample(np.array([81]), rng)[0].shape == (1, 0)
