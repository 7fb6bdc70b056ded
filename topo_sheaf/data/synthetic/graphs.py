"""Data sets that need no download."""

import numpy as np
import torch

from topo_sheaf.data.dataset import Dataset
from topo_sheaf.lifting import from_edges, lift


def karate(max_rank: int = 1) -> Dataset:
    """Zachary's karate club (1977), labelled by faction, with node indicators as features."""
    import networkx as nx

    cx = lift(nx.karate_club_graph(), max_rank, y="club")
    return Dataset(cx.replace(x_0=torch.eye(cx.shape[0])), metric="accuracy", name="karate")


def heterophilic(max_rank: int = 1) -> Dataset:
    """A graph in which some edges join like classes and most join unlike ones.

    Each of 1,000 nodes has one of two classes and one of three kinds. Its features are its kind,
    and four numbers in which its class is mostly drowned by noise. An edge within a kind joins
    equal classes, and an edge across kinds joins different ones. Neighbours therefore tell a
    node's class once each message has the sign that its edge calls for, as a sheaf can give it.
    """
    n_nodes, n_kinds, n_pairs, signal = 1000, 3, 16_000, 0.25
    # The legacy generator is the one whose stream NumPy promises never to change.
    rng = np.random.RandomState(0)
    y, kind = rng.randint(2, size=n_nodes), rng.randint(n_kinds, size=n_nodes)
    noisy_class = signal * (2 * y[:, None] - 1) + rng.normal(size=(n_nodes, 4))
    x = np.concatenate([np.eye(n_kinds)[kind], noisy_class], axis=1)
    pairs = rng.randint(n_nodes, size=(n_pairs, 2))
    u, v = pairs.T
    edges = pairs[(y[u] == y[v]) == (kind[u] == kind[v])]
    return Dataset(
        from_edges(edges, n_nodes, max_rank, x=x, y=y), metric="accuracy", name="heterophilic"
    )
