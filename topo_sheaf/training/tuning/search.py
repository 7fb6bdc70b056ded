"""Searching for settings with Optuna, on validation scores alone."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topo_sheaf._checks import check_count
from topo_sheaf._files import is_run_file, run_around, write_json
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import Files
from topo_sheaf.training.config import Config, with_implied
from topo_sheaf.training.distributed import world_size
from topo_sheaf.training.experiment import config_for, prepare, share_cores
from topo_sheaf.training.memory import check_memory
from topo_sheaf.training.models import idle_settings
from topo_sheaf.training.runs.manifest import Manifest
from topo_sheaf.training.runtime import derive_seed, find_device, threads
from topo_sheaf.training.tuning.spaces import Space, draw, feasible, read_space, search_space
from topo_sheaf.training.tuning.trials import (
    OUTCOMES,
    OutOfTime,
    Pruned,
    Trial,
    Tuning,
    validation_score,
)

if TYPE_CHECKING:
    import optuna

SPLITS = 3
# Settings that do not go together, a diverging loss, and lack of memory (RuntimeError in torch).
_TRIAL_ERRORS = (ValueError, FloatingPointError, MemoryError, RuntimeError)


def tune(
    data: str | Files | Dataset,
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
    data : str, Files or Dataset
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
        Fields of `Config` to hold fixed. `splits` is how many splits a trial trains on, by
        default up to three.

    Examples
    --------
    >>> result = tune("karate", trials=2, splits=1, epochs=3, maps="diagonal")
    >>> result.config.maps, len(result.trials)
    ('diagonal', 2)
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    from topo_sheaf.training.tuning.studies import open_study

    check_count("trials", trials)
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, but got {timeout!r}.")
    n_splits = settings.pop("splits", None)
    base = config_for(data, config, settings)
    dataset = prepare(data, replace(base, normalize_features=False))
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
    with open_study(storage, empty.study, setup, metric) as opened, threads(n_threads):
        path = None if out is None else _check_out(Path(out).expanduser(), opened)
        while True:
            result = replace(empty, trials=tuple(map(Trial.of, opened.get_trials(deepcopy=False))))
            if path and result.ranking:
                write_json(path, result.to_dict())
            left = trials - sum(result.counts[outcome] for outcome in OUTCOMES)
            limit = deadline if result.ranking else math.inf
            if left <= 0 or time.monotonic() > limit:
                break
            # If the first trial's worker was killed, the base config gets the last one.
            tried = any(not t.settings and t.outcome in OUTCOMES for t in result.trials)
            space_now = {} if left == 1 and not tried else searched
            done = _run_trial(opened, dataset, base, space_now, n_splits, limit)
            if progress:
                print(done, file=sys.stderr, flush=True)
    if not result.ranking:
        errors = [trial.error for trial in result.trials if trial.error]
        raise RuntimeError(f"No trial is complete. The last error was: {errors[-1]}")
    return result


def _space(given: Any, base: Config, held: Mapping[str, Any]) -> Space:
    if given is None:
        space = feasible(
            search_space(base.model, {*with_implied(held), *idle_settings(base)}), base
        )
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


def _check_out(path: Path, study: optuna.Study) -> Path:
    """Allow a file to be replaced only by a study that has its best trial, and so loses nothing."""
    if is_run_file(path.resolve().name) and (run := run_around(path)) == path.resolve().parent:
        raise FileExistsError(f"{path} belongs to the run in {run}: choose another --out.")
    if not path.exists():
        return path
    with suppress(ValueError, LookupError, TypeError, IsADirectoryError):
        saved = json.loads(path.read_bytes())
        best = Trial.of(study.get_trials(deepcopy=False)[saved["best_trial"]])
        if saved["study"] == study.study_name and saved["val_mean"] == best.val_mean:
            return path
    raise FileExistsError(
        f"{path} exists, and is not this study's result: delete it, or choose another --out. "
        "Only a study with --storage resumes."
    )


def _run_trial(
    study: optuna.Study, dataset: Dataset, base: Config, space: Space, n_splits: int, limit: float
) -> Trial:
    from optuna.samplers import TPESampler
    from optuna.trial import TrialState

    trial = study.ask()
    # Seeded by the trial, so that workers differ and a resumed study goes on as it would have.
    study.sampler = TPESampler(seed=derive_seed(base.seed, trial.number), multivariate=False)
    score, state = None, TrialState.FAIL
    try:
        config = draw(trial, space, base) if trial.number else base
        names = [k for k, v in vars(config).items() if k in trial.params or v != getattr(base, k)]
        trial.set_user_attr("settings", {name: getattr(config, name) for name in names})
        score, state = (
            validation_score(trial, dataset, config, n_splits, limit),
            TrialState.COMPLETE,
        )
    except Pruned:
        state = TrialState.PRUNED
    except OutOfTime:
        pass
    except _TRIAL_ERRORS as error:
        trial.set_user_attr("error", str(error).partition("\n")[0] or type(error).__name__)
    finally:
        record = study.tell(trial, score, state)
    return Trial.of(record)
