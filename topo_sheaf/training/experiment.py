"""A whole run: a fresh model on each split of a data set."""

import copy
import logging
import os
import time
from collections.abc import Generator, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.data.catalog import dataset_names
from topo_sheaf.data.conversion import OBJECTIVE, as_dataset, with_logged_rings
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import Files
from topo_sheaf.lifting import lift
from topo_sheaf.tasks.splits import kfold_splits
from topo_sheaf.training import distributed
from topo_sheaf.training.config import Config
from topo_sheaf.training.fitting import Callback, Checkpoint, History, fit_task, score_part
from topo_sheaf.training.memory import check_memory
from topo_sheaf.training.models import active_settings, build_for, check_suits, follows_arcs
from topo_sheaf.training.presets import preset, preset_for
from topo_sheaf.training.progress import EpochBars
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.runs.folder import RunFolder
from topo_sheaf.training.runs.manifest import Manifest
from topo_sheaf.training.runs.recognition import Hashes
from topo_sheaf.training.runs.run import Run
from topo_sheaf.training.runtime import derive_seed, find_device, seeded
from topo_sheaf.training.workers import run_tasks

log = logging.getLogger("topo_sheaf")

# Up to this many cells, an epoch is mostly Python and a second thread adds little.
SMALL_COMPLEX = 20_000


def train(
    data: Any,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = 1,
    callback: Callback | None = None,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Train and score a model on each split, as ``topo-sheaf train`` does.

    Parameters
    ----------
    data : str, Files, Dataset, Complex or PyG Data
        A data set, its name, your own files, or a graph with features and labels.
    config : Config, optional
        By default the data set's `preset`.
    out : path, optional
        A folder that keeps the run, for `load_run`. If it holds this run already, the run
        resumes from a recent epoch; if it holds another, a FileExistsError is raised.
    jobs : int or None
        How many splits train at once, in worker processes. None means one for each of torch's
        threads if the complex is small and on the CPU, and otherwise 1.
    callback : callable, optional
        Called with each `Epoch` of one split after another, and then of the control's. It may
        raise to end the run. It runs in this process, so `jobs` must not be above 1.
    progress : bool
        Show progress on stderr.
    **settings
        Settings of `Config` to change. With `batch_size`, the processes of ``torchrun`` train
        together, and only the first shows progress and writes to `out`. `loss`, `metric` and
        `class_weight` replace the data set's.

    Examples
    --------
    >>> report = train("karate", splits=2, epochs=5)
    >>> [result.split for result in report.splits]
    [0, 1]
    """
    start = time.perf_counter()
    dataset, config = resolve(data, config, settings)
    return run_splits(dataset, config, start, out, jobs, callback, progress)


def run_splits(
    dataset: Dataset,
    config: Config,
    start: float,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = 1,
    callback: Callback | None = None,
    progress: bool = False,
) -> Report:
    """Train on the data set and config that `resolve` returned, for a run begun at `start`."""
    if callback is not None and (jobs := 1 if jobs is None else jobs) != 1:
        raise ValueError(f"A callback runs in this process, but jobs is {jobs}: set jobs=1.")
    dataset = prepare(dataset, config)
    if (count := config.splits or len(dataset.splits)) > len(dataset.splits):
        raise ValueError(
            f"{dataset.name} has {len(dataset.splits)} splits, but {count} were asked for."
        )

    configs = [config]
    if config.control and active_settings(config).get("maps", "identity") != "identity":
        configs.append(config.replace(maps="identity", gate=None, control=False))
    plan = [(each, index) for each in configs for index in range(count)]
    device = find_device(config.device or "cpu")
    if together := config.batch_size is not None and distributed.world_size() > 1:
        distributed.join(device, config.subgraphs)
        jobs, (out, progress) = 1, (None, False) if distributed.process_rank() else (out, progress)
    jobs, n_threads = share_cores(dataset, device, jobs, len(plan))
    check_memory(dataset.task, config, jobs, len(plan))
    claim = nullcontext() if out is None else RunFolder.claim(out, Manifest.of(dataset, config))
    with claim as folder:
        done = folder.resume(dataset.task, [each for each, _ in plan]) if folder else {}
        done = distributed.from_first(done) if together else done
        resumed = len(done)
        todo = {position: step for position, step in enumerate(plan) if position not in done}
        hashes = Hashes(dataset.task.examples) if folder else None
        trained = _train_splits(dataset, todo, folder, (jobs, n_threads), progress, callback)
        with closing(trained):
            for position, result in trained:
                done[position] = result
                if folder and hashes:
                    folder.save(position, result, hashes.record(dataset.splits[result.split].train))
        results = tuple(done[position] for position in range(len(plan)))
        seconds = time.perf_counter() - start
        control = Report(dataset, configs[1], results[count:], seconds) if configs[1:] else None
        report = Report(dataset, config, results[:count], seconds, control)
        if folder and (resumed < len(plan) or not folder.is_finished()):
            run = Run.of(report, folder.manifest)
            folder.finish(report, run.predict(dataset))
    return report


def resolve(
    data: Any, config: Config | None, settings: Mapping[str, Any], preset_name: str | None = None
) -> tuple[Dataset, Config]:
    """Load the data, and lay `settings` over `config` or, without one, over the data's preset.

    The features are not yet normalised. Some defaults depend on the kind of task, which only the
    loaded data can tell.
    """
    objective = {name: settings[name] for name in OBJECTIVE if name in settings}
    settings = {name: value for name, value in settings.items() if name not in OBJECTIVE}
    if isinstance(data, str):
        check_option("data set", data, dataset_names())
    if config is not None:
        config = config.replace(**settings)
        return _loaded(data, config, objective), config
    named = data if isinstance(data, str | Files | Dataset) else Dataset.name
    first = preset(named, preset_name, **settings)
    dataset = _as_dataset(data, first, objective)
    config = preset_for(named, dataset, preset_name, settings)
    if config.max_rank != first.max_rank:
        return _loaded(data, config, objective), config
    return _loaded(dataset, config, {}), config


def _as_dataset(data: Any, config: Config, objective: Mapping[str, Any]) -> Dataset:
    max_rank = 1 if config.max_ring else config.max_rank
    return as_dataset(data, max_rank, config.task, follows_arcs(config), **objective)


def _loaded(data: Any, config: Config, objective: Mapping[str, Any]) -> Dataset:
    dataset = _as_dataset(data, config, objective)
    check_suits(config.model, dataset.task.examples, dataset.name)
    if config.pool is not None and dataset.task.examples.kind != "graph":
        raise ValueError(f"{dataset.name} has no target for each graph: leave out pool.")
    if config.max_ring and config.max_ring != dataset.complex.max_ring:
        cx, read = with_logged_rings(dataset.complex, config.max_ring), copy.copy(dataset.read)
        if read is not None:
            read.n_higher_cells = list(cx.shape[2:])
        dataset = replace(dataset, complex=cx, read=read)
    if config.hops not in (None, dataset.complex.hops):
        if dataset.task.examples.kind not in ("node", "graph"):
            raise ValueError(
                f"hops replaces the edges of {dataset.name} by hyperedges, so it serves only "
                "predictions for nodes or whole graphs: leave it out."
            )
        dataset = replace(dataset, complex=lift(dataset.complex, hops=config.hops))
    return dataset if config.folds is None else _in_folds(dataset, config.folds)


def _in_folds(dataset: Dataset, count: int) -> Dataset:
    """Return the data set with folds for its splits. Splits in a user's files are not replaced."""
    folds, read = kfold_splits(dataset.strata, count), copy.copy(dataset.read)
    if read is not None:
        source = read.to_dict()["splits"][0]["from"]
        if source not in ("random draws", "folds"):
            raise ValueError(f"The files have their own splits, from {source}: leave out --folds.")
        read.set_splits(folds, ["folds"])
        if source != "folds":
            log.info(f"The splits are {count} folds instead.")
    return replace(dataset, splits=folds, read=read)


def prepare(data: Any, config: Config) -> Dataset:
    """Load a data set if it is given by name or in files, and treat it as `config` says."""
    dataset = _loaded(data, config, {})
    return dataset if config.feature_norm == "none" else dataset.normalized(config.feature_norm)


def train_split(
    dataset: Dataset,
    config: Config,
    index: int,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
) -> SplitResult:
    """Build, fit and score a model on split `index` of a data set that `prepare` returned.

    Its randomness depends on ``config.seed`` and `index` alone. `callback` is called with each
    `Epoch`, and `checkpoint` keeps the state from which an interrupted split resumes.
    """
    start = time.perf_counter()
    model, history = fit_split(dataset, config, index, callback, checkpoint)
    test, tally = score_part(model, dataset.task, dataset.splits[index], "test", config.chunk_size)
    state = dataset.task.target_for(dataset.splits[index]).state
    return SplitResult(index, test, time.perf_counter() - start, history, model, tally, state)


def fit_split(
    dataset: Dataset,
    config: Config,
    index: int,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
) -> tuple[torch.nn.Module, History]:
    """Build and fit a model on split `index`, without reading its test part."""
    split = dataset.split(index)
    seed = derive_seed(config.seed, index)
    with seeded(seed, torch.device("cpu")):
        model = build_for(config, dataset.task.blueprint)
    config = config.replace(seed=seed)
    return model, fit_task(model, dataset.task, split, config, callback, checkpoint)


def _train_splits(
    dataset: Dataset,
    todo: Mapping[int, tuple[Config, int]],
    folder: RunFolder | None,
    cores: tuple[int, int],
    progress: bool,
    callback: Callback | None,
) -> Generator[tuple[int, SplitResult], None, None]:
    """Train each (config, split number) of `todo`, and yield its position and result as it ends."""
    if not todo:
        return
    tasks = [
        partial(train_split, dataset, *step, checkpoint=folder.checkpoint(at) if folder else None)
        for at, step in todo.items()
    ]
    titles = [f"{'split' if at == index else 'control'} {index}" for at, (_, index) in todo.items()]
    show = dataset.task.target.metric.text
    jobs, n_threads = min(cores[0], len(tasks)), cores[1]
    with EpochBars(next(iter(todo.values()))[0].epochs, progress) as bars:
        results = run_tasks(
            tasks, jobs, n_threads, lambda at, epoch: bars.show(titles[at], epoch), callback
        )
        with closing(results):
            for at, result in results:
                yield list(todo)[at], result  # First, so that a split is saved once it is shown.
                outcome = f"validation {show(result.val)} at epoch {result.history.best.number}"
                bars.finish(titles[at], outcome)


def share_cores(
    dataset: Dataset, device: torch.device, jobs: int | None, n_tasks: int
) -> tuple[int, int]:
    """Decide how many splits train at once, and on how many threads each.

    Sums are rounded differently on different numbers of threads. A small complex always gets
    one, so its results are the same for any number of jobs.
    """
    cores = torch.get_num_threads()
    small = sum(dataset.complex.shape) <= SMALL_COMPLEX
    if jobs is None:
        jobs = cores if small and device.type == "cpu" else 1
    check_count("jobs", jobs)
    jobs = min(jobs, n_tasks)
    return jobs, 1 if small else max(1, cores // jobs)
