"""Drawing the losses and scores of a run, epoch by epoch."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from topo_sheaf.training.fitting import History
    from topo_sheaf.training.report import Report


def draw_history(
    ax: Axes, history: History, show: str, line: Mapping[str, Any], marker: Mapping[str, Any]
) -> None:
    """Draw the validation "loss" or "score", a dotted training loss, and the kept epoch."""
    numbers = [epoch.number for epoch in history.epochs]
    ax.plot(numbers, [getattr(epoch, f"val_{show}") for epoch in history.epochs], **line)
    if show == "loss":
        ax.plot(numbers, [epoch.train_loss for epoch in history.epochs], ":", **line)
    kept = history.best.number, getattr(history.best, f"val_{show}")
    ax.plot(*kept, markeredgecolor="black", zorder=3, **marker)


def curves_png(report: Report) -> bytes:
    """Return the picture that a saved run keeps: each split of the model and of its control."""
    from matplotlib.figure import Figure

    figure, picture = Figure(figsize=(11, 4), layout="constrained"), io.BytesIO()
    losses, scores = figure.subplots(1, 2)
    losses.set(xlabel="Epoch", ylabel="Loss (dotted: training)")
    scores.set(xlabel="Epoch", ylabel=f"Validation {report.metric.title}")
    for run, colour, shape in ((report, "#0072b2", "o"), (report.control, "#e69f00", "s")):
        if run is None:
            continue
        line, marker = {"color": colour, "linewidth": 0.8}, {"color": colour, "marker": shape}
        for result in run.splits:
            draw_history(losses, result.history, "loss", line, marker)
            draw_history(scores, result.history, "score", line, marker)
        scores.plot([], label=run.title, **marker)
    baseline = report.dataset.task.baseline(len(report.splits), "val")
    scores.axhline(baseline, color="0.4", linestyle="--", label="constant predictor")
    scores.legend(loc="best", title="A marker is the kept epoch")
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
