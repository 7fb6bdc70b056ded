"""The tables of docs/results.md, from the scores on record."""

import math
from pathlib import Path

import pandas as pd

from benchmarks.harness import table
from experiments import plan
from experiments.scores import score_records, scores_of
from experiments.search import trial_records

NOT_RUN = "not run"


class Results:
    """The scores of the plan's cells, by data set and cell name."""

    def __init__(self, folder: Path) -> None:
        scores = score_records(folder).read()
        self.cells = {(c.dataset, c.name): c for name in plan.GOALS for c in plan.cells(name)}
        self.rows = {key: scores_of(cell, scores) for key, cell in self.cells.items()}
        self.trials = trial_records(folder).read().dataset.value_counts()

    def by_split(self, dataset: str, name: str, column: str = "test") -> pd.Series:
        """Return each split's mean over the seeds. It is empty if the cell was not run."""
        rows = self.rows.get((dataset, name), ())
        return rows.groupby("split")[column].mean() if len(rows) else pd.Series(dtype=float)

    def by_depth(self, dataset: str, model: str, column: str) -> list[float]:
        """Return the depth study's mean at each depth, or NaN where a split is missing."""
        scores = (self.by_split(dataset, f"{model} {depth}", column) for depth in plan.DEPTHS)
        return [each.reindex(range(plan.DEEP_SPLITS)).mean(skipna=False) for each in scores]

    def gains(self, dataset: str, name: str, control: str) -> pd.Series:
        """Return a cell's lead over a control, on each split that both have."""
        return (self.by_split(dataset, name) - self.by_split(dataset, control)).dropna()

    def score(self, dataset: str, name: str) -> str:
        """Write the mean and the standard deviation over the splits."""
        scores = self.by_split(dataset, name)
        return _written(scores, f"{scores.mean():.1f}", scores.std(ddof=0))

    def gain(self, dataset: str, name: str, control: str) -> str:
        """Write the mean lead and its standard error."""
        gains = self.gains(dataset, name, control)
        return _written(gains, f"{round(gains.mean(), 1) + 0:+.1f}".replace("-", "−"), gains.sem())

    def model(self, dataset: str, name: str) -> str:
        """Describe a cell's model in a few words."""
        config = self.cells[dataset, name].config
        hop = config.model_settings.get("operator") or config.model_settings.get("kernel")
        return f"`{config.model}`{f' ({hop})' if hop else ''} × {config.n_layers}, {config.maps}"


def _written(values: pd.Series, mean: str, spread: float) -> str:
    if len(values) < 2:
        return f"{mean} (1 split)" if len(values) else NOT_RUN
    unbroken = f"{mean} ± {spread:.1f}".replace(" ", "\N{NARROW NO-BREAK SPACE}")
    return unbroken + f" ({len(values)} splits)" * (len(values) < plan.SPLITS)


def best(results: Results) -> str:
    """Each data set's default preset beside its goal and its controls."""
    rows = (
        [
            f"`{name}`",
            results.model(name, "best"),
            f"**{results.score(name, 'best')}**",
            f"{goal:.1f}",
            results.gain(name, "best", "best identity"),
            *(results.score(name, control) for control in ("gcn", "mlp")),
            results.trials[name],
        ]
        for name, goal in plan.GOALS.items()
    )
    header = ["Data set", "Model", "Score", "Goal", "Lead over identity maps", "GCN", "MLP"]
    return table([*header, "Trials"], rows)


def paper(results: Results) -> str:
    """The three kinds of NSD and the controls, above the paper's figures."""
    rows, cells = [], (*plan.MAPS, "identity")
    for name, published in plan.PAPER.items():
        rows.append([f"`{name}`", "tuned", *(results.score(name, c) for c in (*cells, "hsn"))])
        if (name, "authors' identity") in results.cells:
            rows.append(
                ["", "authors'", *(results.score(name, f"authors' {c}") for c in cells), ""]
            )
        rows.append(["", "*paper*", *(f"*{figure:.1f}*" for figure in published), "", ""])
    header = ["Data set", "Settings", "Diag-NSD", "O(d)-NSD", "Gen-NSD", "Identity maps", "HSN"]
    return table(header, rows)


def triangles(results: Results) -> str:
    """The best model with triangles, against itself without them and against the best preset."""
    rows = (
        [
            f"`{name}`",
            results.score(name, "triangles"),
            results.gain(name, "triangles", "triangles removed"),
            results.gain(name, "triangles", "best"),
        ]
        for name in plan.GOALS
    )
    return table(["Data set", "Score", "Lead over no triangles", "Lead over the best preset"], rows)


def depth(results: Results) -> str:
    """Accuracy at each depth."""
    rows = (
        [f"`{name}`, {title}"]
        + [
            NOT_RUN if math.isnan(mean) else f"{mean:.1f}"
            for mean in results.by_depth(name, model, "test")
        ]
        for name in plan.DEEP_ON
        for model, title in plan.DEEP_MODELS.items()
    )
    return table([f"Layers ({plan.DEEP_SPLITS} splits)", *map(str, plan.DEPTHS)], rows)


TABLES = {write.__name__: write for write in (best, paper, triangles, depth)}
