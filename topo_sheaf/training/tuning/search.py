"""Searching for settings with Optuna, on validation scores alone."""

import json
import math
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from topo_sheaf._checks import check_count
from topo_sheaf._files import is_run_file, run_around, write_json
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.training.config import Config
from topo_sheaf.training.distributed import world_size
from topo_sheaf.training.experiment import resolve, share_cores
from topo_sheaf.training.memory import check_memory
from topo_sheaf.training.models import active_settings
from topo_sheaf.training.runs.manifest import Manifest
from topo_sheaf.training.runtime import find_device, threads
from topo_sheaf.training.tuning.results import Tuning
from topo_sheaf.training.tuning.spaces import Space, feasible, read_space, search_space

SPLITS = 3


def tune(
    data: Any,
    config: Config | None = None,
    *,
    trials: int = 50,
    timeout: float | None = None,
    storage: str | os.PathLike[str] | None = None,
    study: str | None = None,
    space: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    **settings: Any,
) -> Tuning:
    """Search for the settings with the best mean validation score, as ``topo-sheaf tune`` does.

    The first trial is `config` itself. No trial is scored on its test nodes.

    Parameters
    ----------
    data : str, Files, Dataset, Complex or PyG Data
    config : Config, optional
        Gives whatever is not searched. By default the data set's `preset`.
    trials : int
        Stop once the study has this many complete, pruned or failed trials, from any worker.
    timeout : float, optional
        Stop after this many seconds, even within a trial, once the study has a complete one.
    storage : str or path, optional
        A database URL, an SQLite file (``.db``) or a journal file, for the study to resume from
        and for workers to share.
    study : str, optional
        Its name there, by default that of the data set and the model.
    space : mapping or path, optional
        What to search in place of `search_space`, or a TOML file of the same.
    out : path, optional
        A JSON file that is kept up to date with the best config, for `read_config`.
    progress : bool
        Print a line on stderr for each trial.
    **settings
        Settings of `Config` to hold fixed. `splits` is how many splits a trial trains on, by
        default up to three.

    Examples
    --------
    >>> result = tune("karate", trials=2, splits=1, epochs=3, maps="diagonal")
    >>> result.config.maps, len(result.trials)
    ('diagonal', 2)
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    # Only these two need Optuna.
    from topo_sheaf.training.tuning.studies import open_study
    from topo_sheaf.training.tuning.trials import read_trials, run_trial

    check_count("trials", trials)
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, but got {timeout!r}.")
    n_splits = settings.pop("splits", None)
    dataset, base = resolve(data, config, settings)
    check_memory(dataset.task, base)
    searched = _space(space, base, settings)
    n_splits = _check_job(dataset, base, n_splits)

    about = Manifest.of(dataset, base)
    empty = Tuning(study or f"{dataset.name}-{base.model}", dataset, about.config, n_splits)
    setup = {"dataset": dataset.name, "fingerprint": about.fingerprint, "space": searched}
    setup |= {"config": about.config | {"splits": n_splits}, "metric": about.metric}
    metric = dataset.task.target.metric
    # As in `train`, so that it repeats the best trial's score.
    _, n_threads = share_cores(dataset, find_device(base.device or "cpu"), jobs=1, n_tasks=1)
    opening = open_study(storage, empty.study, setup, metric, is_default_space=space is None)
    with opening as (opened, searched), threads(n_threads):
        result = replace(empty, trials=read_trials(opened))
        path = None if out is None else _check_out(Path(out).expanduser(), result)
        while True:
            if path and result.ranking:
                write_json(path, result.to_dict())
            ended = [trial for trial in result.trials if trial.outcome != "unfinished"]
            limit = deadline if result.ranking else math.inf
            if len(ended) >= trials or time.monotonic() > limit:
                break
            # If the first trial's worker was killed, the base config gets the last one.
            is_base = len(ended) == trials - 1 and all(trial.settings for trial in ended)
            number = run_trial(opened, dataset, base, {} if is_base else searched, n_splits, limit)
            result = replace(empty, trials=read_trials(opened))
            if progress:
                print(result.trials[number], file=sys.stderr, flush=True)
    if not result.ranking:
        errors = [trial.error for trial in result.trials if trial.error]
        raise RuntimeError(f"No trial is complete. The last error was: {errors[-1]}")
    return result


def _space(given: Any, base: Config, held: Mapping[str, Any]) -> Space:
    if given is None:
        idle = base.model_settings.keys() - active_settings(base).keys()
        space = feasible(search_space(base.model, {*held, *idle}), base)
    else:
        space = read_space(given, base.model)
    if both := sorted(space.keys() & held):
        raise ValueError(f"{both[0]} is both held fixed and in the search space: choose one.")
    if not space:
        raise ValueError("There is nothing to search: hold fewer settings fixed, or give a space.")
    return space


def _check_job(dataset: Dataset, base: Config, n_splits: int | None) -> int:
    """Raise now for what would fail every trial, and return how many splits a trial gets."""
    if base.batch_size is not None and world_size() > 1:
        raise ValueError("tune does not run under torchrun: start it several times on one storage.")
    find_device(base.device or "cpu")
    if n_splits is None:
        return min(SPLITS, base.splits or SPLITS, len(dataset.splits))
    check_count("splits", n_splits)
    dataset.split(n_splits - 1)
    return n_splits


def _check_out(path: Path, result: Tuning) -> Path:
    """Allow a file to be replaced only by a study that has its best trial, and so loses nothing."""
    if is_run_file(path.resolve().name) and (run := run_around(path)) == path.resolve().parent:
        raise FileExistsError(f"{path} belongs to the run in {run}: choose another --out.")
    if not path.exists():
        return path
    with suppress(ValueError, LookupError, TypeError, IsADirectoryError):
        saved = json.loads(path.read_bytes())
        best = result.trials[saved["best_trial"]]
        if saved["study"] == result.study and saved["val_mean"] == best.val_mean:
            return path
    raise FileExistsError(
        f"{path} exists, and is not this study's result: delete it, or choose another --out. "
        "Only a study with --storage resumes."
    )
