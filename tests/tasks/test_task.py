"""The trainer knows a task only through its interface."""

from dataclasses import dataclass

import pytest
import torch
from torch.nn.functional import mse_loss

from topo_sheaf.data import Dataset, Split
from topo_sheaf.lifting import from_edges
from topo_sheaf.tasks.metrics import Metric
from topo_sheaf.tasks.nodes import Nodes
from topo_sheaf.tasks.task import Target, Task
from topo_sheaf.training import train, tune


class Amount(Target):
    """A target without classes, whose score is an error."""

    metric = Metric("mae", "error", lambda out, y: float((out - y).abs().mean()), False)
    output_names = ("amount",)

    def check(self, y, split):
        assert y[split.rows].isfinite().all()

    def loss(self, y):
        return mse_loss

    def constant(self, y):
        return y.mean(0)

    def tally(self, outputs, y):
        return torch.tensor([len(y)])

    def details(self, tally):
        return {"sizes": [{"scored": int(tally)}]}

    def decode(self, outputs):
        return outputs

    def predictions(self, ids, values, id_name, held_out):
        return values


@dataclass(frozen=True, eq=False)
class Amounts(Dataset):
    def _make_task(self):
        return Task(Nodes(self.complex), self.x_0.sum(1, keepdim=True), Amount(), self.splits)


@pytest.fixture
def data():
    cx = from_edges(torch.randint(90, (90, 2)), 90, x=torch.randn(90, 3))
    return Amounts(cx, Split(range(50), range(50, 70), range(70, 90)))


@pytest.mark.parametrize("settings", [{}, {"batch_size": 50, "subgraphs": 1}])
def test_the_least_error_is_kept_and_beats_the_baseline(data, settings):
    report = train(data, model="mlp", epochs=30, dropout=0.0, select_by="score", **settings)
    history = report.splits[0].history
    assert history.best.val_score == min(epoch.val_score for epoch in history.epochs)
    assert report.baseline == pytest.approx(float((data.y[70:] - data.y[:50].mean()).abs().mean()))
    assert report.beats_baseline and report.test_mean < report.baseline / 2
    assert report.to_dict()["sizes"] == [{"scored": 20}]


def test_a_search_ranks_the_least_error_first(data):
    result = tune(data, model="mlp", trials=2, epochs=20, space={"lr": [0.0]})
    assert result.best.number == 0
    assert result.best.val_mean < result.trials[1].val_mean
