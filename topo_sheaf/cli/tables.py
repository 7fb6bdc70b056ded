"""Reports as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topo_sheaf.training import Report

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
}


def print_report(report: Report) -> None:
    """Print a table of the splits, and then the mean test score of the model and its control."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    runs = [report, report.control] if report.control else [report]
    table = Table(box=box.SIMPLE_HEAD)
    headings = ["split", "best epoch", "epochs", "validation", "test", "control test"]
    for heading in headings[: 4 + len(runs)]:
        table.add_column(heading, justify="right")
    for row, result in enumerate(report.splits):
        counts = (result.split, result.history.best.number, len(result.history.epochs))
        scores = (result.val, *(run.splits[row].test for run in runs))
        table.add_row(*map(str, counts), *(f"{score:.2f}" for score in scores))
    means = (report.val_mean, *(run.test_mean for run in runs))
    table.add_row("mean", "", "", *(f"{mean:.2f}" for mean in means), style="bold")

    console = Console(markup=False, highlight=False, emoji=False)
    dataset = report.dataset
    nodes, edges = dataset.complex.shape[:2]
    console.print(
        f"{dataset.name}: {nodes:,} nodes, {edges:,} edges, {dataset.n_classes} classes "
        f"({report.seconds:.1f} s)"
    )
    console.print(table)
    for run in runs:
        title = run.title if run is report else f"{run.title} (control)"
        metric = METRIC_NAMES[str(dataset.metric)]
        spread = f" ± {run.test_std:.2f}" if len(run.splits) > 1 else ""
        console.print(f"{title}: test {metric} {run.test_mean:.2f}{spread}")
