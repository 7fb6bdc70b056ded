"""Training the cells of the plan, one split at a time."""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from experiments.plan import Cell
from experiments.records import Records, digest
from topo_sheaf import Sheaf
from topo_sheaf.data import Dataset
from topo_sheaf.training import Config
from topo_sheaf.training.experiment import prepare, train_split
from topo_sheaf.training.fitting import Callback
from topo_sheaf.training.steps import model_inputs
from topo_sheaf.training.workers import run_tasks


def score_records(folder: Path) -> Records:
    """One row for each trained model. Cells with the same settings share their rows."""
    return Records(folder, "scores", ["dataset", "digest", "split"])


def scores_of(cell: Cell, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that were trained with the cell's present settings."""
    digests = [digest(replace(cell.config, seed=seed)) for seed in cell.seeds]
    return table[(table.dataset == cell.dataset) & table.digest.isin(digests)]


def run_cells(cells: Iterable[Cell], folder: Path, jobs: int = 1) -> None:
    """Train whatever is not on record, each model on one thread, and record each as it ends."""
    records, tasks = score_records(folder), {}
    done = records.done()
    for cell in cells:
        for config in (replace(cell.config, seed=seed) for seed in cell.seeds):
            for split in range(cell.splits):
                if (key := (cell.dataset, digest(config), split)) not in done:
                    tasks.setdefault(key, partial(_score, cell, config, split))
    with closing(run_tasks([*tasks.values()], min(jobs, len(tasks)), 1, lambda *_: None)) as rows:
        for count, (_, row) in enumerate(rows, start=1):
            records.add(row)
            title = f"{row['dataset']}, {row['cell']}, split {row['split']}"
            print(f"{count}/{len(tasks)} {title}: validation {row['val']}", file=sys.stderr)


def _score(cell: Cell, config: Config, split: int, callback: Callback) -> dict[str, Any]:
    dataset = _dataset(cell.dataset, config.max_rank, config.feature_norm)
    result = train_split(dataset, config, split, callback)
    return {
        "dataset": cell.dataset,
        "digest": digest(config),
        "split": split,
        "cell": cell.name,
        "seed": config.seed,
        "epoch": result.history.best.number,
        "val": round(result.val, 2),
        "test": round(result.test, 2),
        "energy": _energy(result.model, dataset) if config.max_rank == 1 else None,
    }


@cache
def _dataset(name: str, max_rank: int, norm: Any) -> Dataset:
    return prepare(name, Config(max_rank=max_rank, feature_norm=norm))


@torch.no_grad()
def _energy(model: Any, dataset: Dataset) -> float | None:
    """Return the Dirichlet energy on the graph of the last hidden features, scaled to norm 1."""
    if not hasattr(model, "hidden_states"):
        return None
    cx = dataset.complex
    (x,) = deque(model.hidden_states(*model_inputs(model, cx, dataset.features)), maxlen=1)
    x = torch.nn.functional.normalize(x.double().flatten(), dim=0, eps=1e-300).view(x.shape)
    graph = Sheaf.constant(cx, stalk_dim=1, dtype=torch.float64)
    return float(f"{graph.dirichlet_energy(x, 0, 'augmented'):.3g}")
