"""The searches of searches.toml, whose best trials became the presets."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from experiments.records import Records, recorded
from topo_sheaf.training import Config, tune
from topo_sheaf.training.runtime import threads


class Search(NamedTuple):
    """A study of `tune`. Its first trial is `start`, which also gives whatever is not searched."""

    dataset: str
    name: str
    trials: int
    splits: int
    start: Config
    space: dict[str, Any]


def searches() -> Iterator[Search]:
    """Read searches.toml."""
    file = tomllib.loads(Path(__file__).with_name("searches.toml").read_text(encoding="utf-8"))
    for entry in file["search"]:
        for dataset in entry["datasets"]:
            start, space = recorded(entry["start"]), file["spaces"][entry["space"]]
            yield Search(dataset, entry["name"], entry["trials"], entry["splits"], start, space)


def trial_records(folder: Path) -> Records:
    """Every trial's outcome, mean validation score, and the settings that it drew."""
    return Records(folder, "trials", ["dataset", "search", "trial"])


def run_search(search: Search, folder: Path) -> None:
    """Run or resume a search, unless its last trial is on record."""
    records = trial_records(folder)
    if (search.dataset, search.name, search.trials - 1) in records.done():
        return
    (folder / "studies").mkdir(parents=True, exist_ok=True)
    with threads(1):
        result = tune(
            search.dataset,
            search.start,
            trials=search.trials,
            splits=search.splits,
            space=search.space,
            storage=folder / "studies" / f"{search.dataset}-{search.name}.journal",
            progress=True,
        )
    ended = [trial for trial in result.trials if trial.outcome != "unfinished"]
    records.add(
        *(
            {
                "dataset": search.dataset,
                "search": search.name,
                "trial": number,
                "outcome": trial.outcome,
                "val": trial.val_mean and round(trial.val_mean, 2),
                "settings": json.dumps(_rounded(trial.settings)) if trial.val_mean else None,
            }
            for number, trial in enumerate(ended)
        )
    )


def _rounded(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: float(f"{v:.2g}") if isinstance(v, float) else v for k, v in settings.items()}
