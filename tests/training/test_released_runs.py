"""Runs of format version 1 still load and predict the same.

Each folder of fixtures/models-1 was written by commit 3f710f5, which trained for three epochs on
`nodes()` or `flows()`. predictions.json holds the first class's probability, as it predicted then.
"""

import json
from pathlib import Path

import pytest
import torch

from topo_sheaf.data import FlowDataset, Split
from topo_sheaf.lifting import from_edges
from topo_sheaf.training import load_run

FOLDER = Path(__file__).parent / "fixtures" / "models-1"
EDGES = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6), (6, 7), (2, 5)]


def waves(*shape):
    return torch.arange(shape[0] * shape[1]).square().view(shape).double().sin().float()


def nodes(max_rank):
    """Three triangles, a square, a leaf and an isolated node, with weights on the edges."""
    weight = [0.5 + k % 3 for k in range(len(EDGES))]
    cx = from_edges(EDGES, 9, max_rank, x=waves(9, 3), weight=weight)
    return cx.replace(y=torch.arange(9) % 2)


def flows():
    """A flow on each of six copies of that complex."""
    cx = from_edges([(u + 8 * k, v + 8 * k) for k in range(6) for u, v in EDGES], 48, 2)
    batch, labels = torch.arange(6).repeat_interleave(len(EDGES)), torch.arange(6) % 2
    split, values = (
        Split(*torch.arange(6).chunk(3)),
        waves(len(batch), 1) * 3.0 ** (batch[:, None] - 3),
    )
    return FlowDataset(cx, [split], flows=values, batch=batch, labels=labels)


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*") if path.is_dir()))
def test_a_released_run_predicts_the_same(name):
    run = load_run(FOLDER / name)
    data = flows() if name == "flow" else nodes(run.config.max_rank)
    expected = torch.tensor(json.loads((FOLDER / "predictions.json").read_text())[name])
    torch.testing.assert_close(run.predict(data).probabilities[:, 0], expected, atol=2e-5, rtol=0)
