"""The parts of link prediction: non-edges, splits, metrics, the heuristic and the head."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
import torch

import topo_sheaf as ts
from topo_sheaf.data import LinkDataset, Split, edge_splits
from topo_sheaf.lifting import from_edges
from topo_sheaf.tasks.examples import common_neighbours as heuristic
from topo_sheaf.tasks.examples.non_edges import NonEdges
from topo_sheaf.tasks.targets import links


def as_set(pairs):
    return set(map(tuple, np.asarray(pairs).tolist()))


def logits(*scores):
    return torch.tensor([[0.0, score] for score in scores])


@pytest.mark.parametrize("density", [0.1, 0.5, 0.97])
def test_the_non_edges_are_exactly_the_complement(density):
    graph = nx.gnp_random_graph(25, density, seed=0)
    absent = NonEdges(ts.lift(graph, 1).edges.numpy(), np.zeros(25, int))
    drawn = absent.sample(len(absent), np.random.default_rng(0))
    assert drawn.tolist() == sorted(map(sorted, nx.non_edges(graph)))


@pytest.mark.parametrize("seed", range(5))
def test_typed_non_edges_are_the_complement_among_the_types_that_edges_join(seed):
    rng, graph = np.random.default_rng(seed), nx.gnm_random_graph(20, 8, seed=seed)
    types = rng.integers(4, size=20)
    joined = {frozenset(types[[*edge]]) for edge in graph.edges}
    expected = [sorted(pair) for pair in nx.non_edges(graph) if frozenset(types[[*pair]]) in joined]
    absent = NonEdges(np.array(graph.edges), types)
    assert sorted(absent.sample(len(absent), rng).tolist()) == sorted(expected)


def test_non_edges_are_drawn_among_more_pairs_than_memory_holds():
    n = 1_000_000
    path = np.column_stack([np.arange(n - 1), np.arange(1, n)])
    low, high = NonEdges(path, np.zeros(n, int)).sample(10_000, np.random.default_rng(0)).T
    assert (high - low > 1).all() and high.max() < n
    assert low.mean() == pytest.approx(n / 3, rel=0.03)


@pytest.mark.parametrize(
    "graph",
    [
        nx.karate_club_graph(),
        nx.path_graph(4),
        nx.gnp_random_graph(30, 0.95, seed=0),
        nx.Graph(list(combinations(range(8), 2))[2:]),
    ],
    ids=["sparse", "tiny", "dense", "two non-edges"],
)
def test_held_out_parts_have_distinct_edges_and_true_non_edges(graph):
    dataset = LinkDataset(ts.lift(graph, 1))
    pairs = dataset.task.examples.ids
    assert len(set(pairs)) == len(pairs)
    assert dataset.y.tolist() == [int(graph.has_edge(*pair)) for pair in pairs]
    for split in dataset.splits:
        assert int(dataset.y[split.rows].sum()) == graph.number_of_edges()
        assert dataset.y[split.train].all()
        assert dataset.y[split.val].unique().tolist() == [0, 1]
        assert dataset.y[split.test].unique().tolist() == [0, 1]


def test_a_copy_and_a_second_data_set_have_the_same_pairs_and_splits():
    first = LinkDataset(ts.load_dataset("karate").complex)
    for other in (first.normalized(), LinkDataset(first.complex)):
        assert other.task.examples.ids == first.task.examples.ids
        assert all(a.rows.equal(b.rows) for a, b in zip(first.splits, other.splits, strict=True))


def test_an_edge_in_no_part_is_seen_but_never_trained_on():
    cx, split = ts.lift(nx.karate_club_graph(), 1), Split(range(40), range(40, 50), range(50, 60))
    dataset = LinkDataset(cx, split)
    visible = dataset.task.for_split(dataset.splits[0]).examples
    assert visible.complex.edges.equal(torch.cat([cx.edges[:40], cx.edges[60:]]))
    drawn, y = visible.draw(split.train, 0, 1)
    assert as_set(drawn.pairs[y.numpy() == 1]) < as_set(cx.edges[:40])


def test_each_epoch_hides_its_own_edges_and_draws_its_own_non_edges():
    dataset = LinkDataset(ts.lift(nx.karate_club_graph(), 2))
    split = dataset.splits[0]
    visible = dataset.task.for_split(split).examples
    known, seen = as_set(visible.complex.edges), set()
    for epoch in range(1, 6):
        drawn, y = visible.draw(split.train, 0, epoch)
        edges, non_edges = (as_set(drawn.pairs[y.numpy() == label]) for label in (1, 0))
        assert edges < known and not non_edges & known
        assert as_set(drawn.complex.edges) == known - edges
        assert drawn.features.equal(LinkDataset(from_edges([*known - edges], 34)).features)
        assert np.array_equal(drawn.pairs, visible.draw(split.train, 0, epoch)[0].pairs)
        seen |= {frozenset(edges), frozenset(non_edges)}
    assert len(seen) == 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda cx: LinkDataset(ts.lift(nx.complete_graph(5))), "joins all of its pairs"),
        (lambda cx: LinkDataset(ts.lift(nx.empty_graph(5))), "has no edges"),
        (lambda cx: LinkDataset(from_edges([(0, 1), (2, 3)], 4)), "2 edges: too few"),
        (lambda cx: LinkDataset(cx, structure="none"), "no node features"),
        (lambda cx: LinkDataset(cx, structure="positions"), "position"),
        (lambda cx: LinkDataset(cx, metric="accuracy"), "roc_auc"),
        (lambda cx: LinkDataset(cx, class_weight="balanced"), "leave out class_weight"),
        (lambda cx: LinkDataset(cx, labels=[0] * 78), "make a Dataset"),
        (lambda cx: LinkDataset(cx, edge_splits(2 * 78)), "rows 0 to 77 of cx.edges"),
        (lambda cx: LinkDataset(cx, Split(*np.eye(34, dtype=bool)[:3])), "mask of length 34"),
        (lambda cx: edge_splits(78, val=0.5, test=0.5), "sum to less than 1"),
    ],
)
def test_what_cannot_be_a_link_task_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make(ts.lift(nx.karate_club_graph(), 1))


def test_ranking_metrics_average_over_every_order_of_ties(monkeypatch):
    monkeypatch.setattr(links, "HITS", 2)
    scores, y = [3, 2, 0, 2, 2, 1], [1, 1, 1, 0, 0, 0]
    ranks = []
    for order in permutations(range(6)):
        ranked = sorted(order, key=lambda row: -scores[row])
        ranks += [1 + sum(not y[row] for row in ranked[: ranked.index(edge)]) for edge in range(3)]
    given = logits(*scores), torch.tensor(y)
    assert links.mrr(*given) == pytest.approx(100 * np.mean(1 / np.array(ranks)))
    assert links.hits(*given) == pytest.approx(100 * np.mean(np.array(ranks) <= 2))


@pytest.mark.parametrize("block", [7, 2**22])
def test_common_neighbours_are_those_of_networkx(monkeypatch, block):
    monkeypatch.setattr(heuristic, "_BLOCK", block)
    graph = nx.karate_club_graph()
    graph.add_node(34)
    pairs = list(permutations(graph, 2))
    counts = heuristic.common_neighbours(np.array(graph.edges), 35, np.array(pairs))
    assert counts.tolist() == [len(nx.common_neighbors(graph, *pair)) for pair in pairs]


def test_the_head_ignores_the_order_within_a_pair():
    head, features = ts.nn.PairHead(8), {"rank_0": torch.randn(6, 8)}
    pairs = torch.tensor(list(combinations(range(6), 2)))
    scores = head(features, None, pairs)
    assert scores.equal(head(features, None, pairs.flip(1))) and scores[:, 1].std() > 0
    with pytest.raises(ValueError, match="Transpose"):
        head(features, None, pairs.T)
