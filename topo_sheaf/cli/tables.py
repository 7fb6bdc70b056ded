"""Reports as text."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from topo_sheaf.cli.flags import text

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from topo_sheaf.tasks.targets.base import Details
    from topo_sheaf.training import Report, Tuning

#: The most trials, and the most rows of per-class figures, that a table shows.
SHOWN_TRIALS, SHOWN_ROWS = 3, 20
NO_BETTER = "The model is no better than the constant predictor, which ignores the data"


def print_report(report: Report) -> None:
    """Print the splits, the per-class figures, and the mean test scores."""
    runs, show = [report, report.control] if report.control else [report], report.metric.text
    headings = ["split", "best epoch", "epochs", "validation", "test", "control test"]
    table = _table(headings[: 4 + len(runs)])
    for row, result in enumerate(report.splits):
        counts = (result.split, result.history.best.number, len(result.history.epochs))
        scores = (result.val, *(run.splits[row].test for run in runs))
        table.add_row(*map(str, counts), *map(show, scores))
    means = (report.val_mean, *(run.test_mean for run in runs))
    table.add_row("mean", "", "", *map(show, means), style="bold")

    console, dataset, metric = _console(), report.dataset, report.metric
    nodes, edges = dataset.complex.shape[:2]
    count = len(dataset.complex.part_sizes)
    graphs = f"{count:,} graphs, " if dataset.task.examples.kind == "graph" else ""
    console.print(
        f"{dataset.name}: {graphs}{nodes:,} nodes, {edges:,} edges, {dataset.task.target} "
        f"({report.seconds:.1f} s)"
    )
    console.print(table)
    _print_details(console, report.details, "test")
    for run in runs:
        title = run.title if run is report else f"{run.title} (control)"
        spread = f" ± {show(run.test_std)}" if len(run.splits) > 1 else ""
        print(f"{title}: test {metric.title} {show(run.test_mean)}{spread}")
    print(f"constant predictor: test {metric.title} {show(report.baseline)}")
    for name, score in report.heuristics.items():
        print(f"{name}: test {metric.title} {show(score)}")
    if not report.beats_baseline:
        leads = metric.merit(report.test_mean) > metric.merit(report.baseline)
        print(NO_BETTER + (": its lead is within the spread of the splits." if leads else "."))


def print_tuning(result: Tuning) -> None:
    """Print the best trials side by side, and the per-class figures of the first."""
    best, metric = result.ranking[:SHOWN_TRIALS], result.data.task.target.metric
    table = _table(["", *(f"trial {trial.number}" for trial in best)], "left")
    table.add_row("validation", *(metric.text(trial.val_mean or 0) for trial in best), style="bold")
    for name in dict.fromkeys(name for trial in result.trials for name in trial.settings):
        table.add_row(name, *(text((result.base | trial.settings)[name]) for trial in best))
    counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(result.counts.items()))
    console = _console()
    console.print(f"{result.study}: {counts}; splits a trial: {result.n_splits}")
    console.print(table)
    _print_details(console, result.details, "validation")
    print(f"best trial: validation {metric.title} {metric.text(result.best.val_mean or 0)}")
    print(f"constant predictor: validation {metric.title} {metric.text(result.baseline)}")
    if not result.beats_baseline:
        print(f"{NO_BETTER}.")
    print(f"best config: {json.dumps(result.to_dict()['config'])}")


def _print_details(console: Console, details: Details, part: str) -> None:
    for name, rows in details.items():
        table = _table(list(rows[0]))
        for row in rows[:SHOWN_ROWS]:
            table.add_row(*map(_figure, row.values()))
        rest = f" (the first {SHOWN_ROWS} of {len(rows):,}; --json has all)"
        title = f"{name.replace('_', ' ')}, over the {part} parts of all splits"
        console.print(title + rest * (len(rows) > SHOWN_ROWS))
        console.print(table)


def _console() -> Console:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def _table(headings: list[str], justify: Any = "right") -> Table:
    from rich import box
    from rich.table import Column, Table

    return Table(*(Column(each, justify=justify) for each in headings), box=box.SIMPLE_HEAD)


def _figure(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 or not value else f"{value:.3g}"
    shown = "-" if value is None else str(value)
    return shown if shown.isprintable() else repr(shown)  # A class's name may hold control codes.
