"""From the trials on record to the presets, by validation score alone."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from experiments.plan import MAPS, PAPER
from experiments.records import changed, recorded
from experiments.search import searches, trial_records
from topo_sheaf.training import Config, presets
from topo_sheaf.training.experiment import fit_split, prepare
from topo_sheaf.training.runtime import threads

FILE = Path(presets.__file__).with_name("tuned_presets.toml")
#: How many of the best trials of each kind are trained again, and from which seeds.
FINALISTS, REPEAT_SEEDS = {"best": 4} | dict.fromkeys(MAPS, 2), (10, 11)
HEADER = """\
# Written by `python -m experiments --search`, in the form of presets.toml. Each is the trial of its
# kind with the best validation score: see docs/results.md.
"""


def learns_maps(config: Config) -> bool:
    """Whether the model has restriction maps other than the identity."""
    return config.model_settings.get("maps", "identity") != "identity"


def _is_nsd(maps: str, config: Config) -> bool:
    return config.model == "nsd" and config.maps == maps


KINDS: dict[str, Callable[[Config], bool]] = {
    "best": learns_maps,
    # With two dimensions or more, every kind of map can take these settings.
    "nsd": lambda config: config.model == "nsd" and learns_maps(config) and config.stalk_dim > 1,
    **{maps: partial(_is_nsd, maps) for maps in MAPS},
    "triangles": lambda config: config.max_rank == 2 and learns_maps(config),
    "hsn": lambda config: config.model == "hsn",
    "gcn": lambda config: config.model == "gcn",
    "mlp": lambda config: config.model == "mlp",
}


class Candidate(NamedTuple):
    """Settings, with their mean validation score over some models, and that from the first seed."""

    models: int
    val: float
    first_val: float
    config: Config


def candidates(folder: Path) -> dict[str, list[Candidate]]:
    """Rank each data set's complete trials: those with the most models first, and then by score.

    A pilot or a repeat is in no search, and has all its settings on record.
    """
    starts = {(s.dataset, s.name): replace(s.start, splits=s.splits) for s in searches()}
    scores: dict[tuple[str, Config], dict[int, float]] = {}
    for row in trial_records(folder).read().query("outcome == 'complete'").itertuples():
        start, settings = starts.get((row.dataset, row.search)), json.loads(row.settings)
        config = replace(start, **settings) if start else recorded(settings)
        scores.setdefault((row.dataset, replace(config, seed=0)), {})[config.seed] = row.val
    found: dict[str, list[Candidate]] = {}
    for (dataset, config), by_seed in scores.items():
        models, val = config.splits * len(by_seed), fmean(by_seed.values())
        found.setdefault(dataset, []).append(Candidate(models, val, by_seed[0], config))
    return {name: sorted(each, key=lambda c: (-c.models, -c.val)) for name, each in found.items()}


def repeat_finalists(dataset: str, folder: Path) -> None:
    """Train the best few trials from further seeds, since the best of many is partly lucky."""
    records = trial_records(folder)
    repeats = records.read().query("dataset == @dataset and search == 'repeat'").settings
    tried = [recorded(json.loads(settings)) for settings in repeats]
    ranked = sorted(candidates(folder)[dataset], key=lambda c: (-c.config.splits, -c.first_val))
    finalists = (
        candidate.config
        for kind, count in FINALISTS.items()
        for candidate in [each for each in ranked if KINDS[kind](each.config)][:count]
    )
    for config in (replace(each, seed=seed) for each in finalists for seed in REPEAT_SEEDS):
        if config in tried:
            continue
        data = prepare(dataset, config)
        with threads(1):
            val = fmean(fit_split(data, config, i)[1].best.val_score for i in range(config.splits))
        row = {"dataset": dataset, "search": "repeat", "trial": len(tried), "outcome": "complete"}
        records.add(row | {"val": round(val, 2), "settings": json.dumps(changed(config))})
        tried.append(config)


def presets_text(folder: Path) -> str:
    """Return what `FILE` should hold."""
    lines = [HEADER]
    for dataset, trials in candidates(folder).items():
        lines.append(f"[{dataset}]")
        for name, is_of_kind in KINDS.items():
            best = next((trial for trial in trials if is_of_kind(trial.config)), None)
            if best and (name not in MAPS or dataset in PAPER):
                lines.append(f"{name} = {_inline(replace(best.config, splits=None))}")
        lines.append("")
    return "\n".join(lines)


def _inline(config: Config) -> str:
    """Write the model, its maps, and the other settings that differ from the model's defaults."""
    default = Config(**presets.model_defaults(config.model)).to_dict()
    pairs = {"model": config.model} | {
        key: value
        for key, value in config.to_dict().items()
        if key == "maps" or value != default[key]
    }
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in pairs.items()) + " }"
