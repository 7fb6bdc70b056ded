"""A whole run: a fresh model on each split of a data set."""

import os
import time
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.data.catalog import dataset_names, load_dataset
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import Files
from topo_sheaf.data.flows import FlowDataset
from topo_sheaf.training import distributed
from topo_sheaf.training.config import Config, with_implied
from topo_sheaf.training.fitting import Callback, History, evaluate, fit
from topo_sheaf.training.manifest import Manifest
from topo_sheaf.training.models import build_model, idle_settings
from topo_sheaf.training.presets import preset
from topo_sheaf.training.progress import EpochBars
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.run_folder import RunFolder
from topo_sheaf.training.runs import Run
from topo_sheaf.training.runtime import derive_seed, find_device, seeded
from topo_sheaf.training.workers import run_tasks

# Up to this many cells, an epoch is mostly Python and a second thread adds little.
SMALL_COMPLEX = 20_000


def train(
    data: str | Files | Dataset,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = 1,
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Train and score a model on each split, as ``topo-sheaf train`` does.

    Parameters
    ----------
    data : str, Files or Dataset
        A data set, its name, or your own files.
    config : Config, optional
        By default the data set's `preset`.
    out : path, optional
        A folder that keeps each split as it ends, for `load_run`. If it holds this run already,
        the run resumes; if it holds another, a FileExistsError is raised.
    jobs : int or None
        How many splits train at once, in worker processes. None means one for each of torch's
        threads if the complex is small and on the CPU, and otherwise 1.
    progress : bool
        Show progress on stderr.
    **settings
        Fields of `Config` to change. With `batch_size`, the processes of ``torchrun`` train
        together, and only the first shows progress and writes to `out`.

    Examples
    --------
    >>> report = train("karate", splits=2, epochs=5)
    >>> [result.split for result in report.splits]
    [0, 1]
    """
    start = time.perf_counter()
    config = config_for(data, config, settings)
    dataset = prepare(data, config)
    if (count := config.splits or len(dataset.splits)) > len(dataset.splits):
        raise ValueError(
            f"{dataset.name} has {len(dataset.splits)} splits, but {count} were asked for."
        )

    configs = [config]
    if config.control and config.maps != "identity" and "maps" not in idle_settings(config):
        configs.append(replace(config, maps="identity", gate=None, control=False))
    plan = [(each, index) for each in configs for index in range(count)]
    if together := config.batch_size is not None and distributed.team()[1] > 1:
        distributed.join(find_device(config.device or "cpu"), config.subgraphs)
        jobs, (out, progress) = 1, (None, False) if distributed.team()[0] else (out, progress)
    claim = nullcontext() if out is None else RunFolder.claim(out, Manifest.of(dataset, config))
    with claim as folder:
        done = folder.resume([each for each, _ in plan]) if folder else {}
        done = distributed.from_first(done) if together else done
        resumed = len(done)
        with closing(train_splits(dataset, plan, jobs, progress, skip={*done})) as trained:
            for position, result in trained:
                done[position] = result
                if folder:
                    folder.save(position, result)
        results = tuple(done[position] for position in range(len(plan)))
        seconds = time.perf_counter() - start
        control = Report(dataset, configs[1], results[count:], seconds) if configs[1:] else None
        report = Report(dataset, config, results[:count], seconds, control)
        if folder and (resumed < len(plan) or not folder.is_finished()):
            run = Run(folder.manifest, dict(enumerate(report.splits)))
            folder.finish(report, run.predict(dataset))
    return report


def config_for(
    data: str | Files | Dataset, config: Config | None, settings: Mapping[str, Any]
) -> Config:
    """Lay `settings` over `config` or, without one, over the data set's preset."""
    if not isinstance(data, Dataset | Files):
        check_option("data set", data, dataset_names())
    key = data.name if isinstance(data, Dataset) else data
    return replace(config, **with_implied(settings)) if config else preset(key, **settings)


def prepare(data: str | Files | Dataset, config: Config) -> Dataset:
    """Load a data set if it is given by name or in files, and treat it as `config` says."""
    if isinstance(data, Files):
        from topo_sheaf.data.files.reading import read_dataset

        data = read_dataset(data, config.max_rank)
    dataset = data if isinstance(data, Dataset) else load_dataset(data, config.max_rank)
    if (has_flows := isinstance(dataset, FlowDataset)) != (config.model == "flow"):
        raise ValueError(
            f"{dataset.name} classifies {'edge flows' if has_flows else 'nodes'}, which the model "
            f"{config.model!r} does not: choose "
            + ("'flow', the simplicial sheaf network for flows." if has_flows else "another model.")
        )
    return dataset.normalized(config.feature_norm) if config.normalize_features else dataset


def train_split(
    dataset: Dataset, config: Config, index: int, callback: Callback | None = None
) -> SplitResult:
    """Build, fit and score a model on split `index` of a data set that `prepare` returned.

    Its randomness depends on ``config.seed`` and `index` alone. `callback` is `fit`'s.
    """
    start = time.perf_counter()
    model, history = fit_split(dataset, config, index, callback)
    test = evaluate(model, dataset, index, chunk_size=config.chunk_size)
    return SplitResult(index, test, time.perf_counter() - start, history, model)


def fit_split(
    dataset: Dataset, config: Config, index: int, callback: Callback | None = None
) -> tuple[torch.nn.Module, History]:
    """Act as `train_split`, but leave the test nodes alone."""
    split = dataset.split(index)
    seed = derive_seed(config.seed, index)
    with seeded(seed, torch.device("cpu")):
        model = build_model(config, dataset.in_channels, dataset.n_classes)
    return model, fit(model, dataset, split, config, callback=callback, seed=seed)


def train_splits(
    dataset: Dataset,
    plan: Sequence[tuple[Config, int]],
    jobs: int | None,
    progress: bool,
    skip: Collection[int] = (),
) -> Generator[tuple[int, SplitResult], None, None]:
    """Train each (config, split number) of `plan`, and yield its position and result as it ends.

    The positions in `skip` are left out. The others get the threads that they would have had.
    """
    first = plan[0][0]
    jobs, n_threads = share_cores(dataset, find_device(first.device or "cpu"), jobs, len(plan))
    todo = {position: step for position, step in enumerate(plan) if position not in skip}
    tasks = [partial(train_split, dataset, config, index) for config, index in todo.values()]
    titles = [f"{'split' if each is first else 'control'} {index}" for each, index in todo.values()]
    jobs = min(jobs, len(tasks))
    with EpochBars(first.epochs, progress) as bars:
        results = run_tasks(tasks, jobs, n_threads, lambda at, epoch: bars.show(titles[at], epoch))
        with closing(results):
            for at, result in results:
                yield list(todo)[at], result  # First, so that a split is saved once it is shown.
                outcome = f"validation {result.val:.2f} at epoch {result.history.best.number}"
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
