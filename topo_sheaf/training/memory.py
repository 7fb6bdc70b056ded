"""Refusing a run that cannot fit in memory, before anything is allocated for it."""

import logging
import sys
from pathlib import Path

import psutil
import torch

from topo_sheaf.core.domains.limits import USE_HYPEREDGES
from topo_sheaf.tasks.task import Task
from topo_sheaf.training.config import Config
from topo_sheaf.training.models import active_settings, build_for
from topo_sheaf.training.steps import LARGE_TO_TRAIN, top_rank

log = logging.getLogger("topo_sheaf")

#: A run that fits, but needs more bytes than this, says so before it starts.
LARGE = 4 * 10**9
#: With more outputs for each example than the first, all examples may have the second in all.
MANY_OUTPUTS, MAX_OUTPUTS = 1000, 2**28
#: Past these sizes a model may fit in memory, but building it or one epoch looks like a hang.
MAX_SIZES = {"hidden_channels": 2**14, "n_layers": 2**12, "stalk_dim": 2**8}
# Weights are held with their gradients, Adam's two moments and the best epoch's copy.
_COPIES = 5
# The least that any model keeps for the backward pass: arrays of hidden features and of maps for
# each layer, and of outputs. Python and autograd add some bytes for each of a model's modules.
_STATES, _MAPS, _OUTPUTS, _MODULE_BYTES = 4, 8, 3, 8000
# Each cell above the edges that a model reads also takes this many numbers, for its incidences.
_PER_CELL = 340


def check_memory(task: Task, config: Config, jobs: int = 1, n_models: int = 0) -> None:
    """Raise a MemoryError if `n_models` cannot be trained, `jobs` at a time, and held.

    The estimate is low, so that a run which fits is not refused.
    """
    n_rows, n_outputs = len(task.examples), task.target.n_outputs
    if n_outputs > MANY_OUTPUTS and n_rows * n_outputs > MAX_OUTPUTS:
        raise MemoryError(
            f"{n_outputs:,} classes for {n_rows:,} examples make {n_rows * n_outputs:,} logits in "
            f"every epoch, but over {MANY_OUTPUTS:,} classes the limit is {MAX_OUTPUTS:,}. Check "
            "that the label is not an id or an amount, or merge the rare classes."
        )
    n_weights, n_modules, rank = _model_size(task, config)
    shape = task.examples.complex.shape[: rank + 1]
    numbers = n_weights * (jobs * _COPIES + max(0, n_models - jobs))
    if torch.device(config.device or "cpu").type == "cpu":
        numbers += jobs * _activations(task, config, sum(shape[2:]))
    needed = numbers * torch.get_default_dtype().itemsize + jobs * n_modules * _MODULE_BYTES
    given = {name: size for name, size in active_settings(config).items() if name in MAX_SIZES}
    cells = f"{' + '.join(f'{count:,}' for count in shape)} cells"
    advice = f" {USE_HYPEREDGES}" if task.examples.complex.is_simplicial and any(shape[2:]) else ""
    if needed > (limit := memory_limit()):
        sizes = ", ".join(f"{name}={size:,}" for name, size in given.items())
        remedy = "Make the model smaller"
        remedy += (
            ", leave out the cells above the edges with --max-rank 1" if any(shape[2:]) else ""
        )
        remedy += ", train fewer splits at once with --jobs 1" if jobs > 1 else ""
        raise MemoryError(
            f"Training a model of {n_weights:,} weights ({sizes}) on {cells} needs at least "
            f"{needed / 1e9:,.1f} GB of memory, but there are {limit / 1e9:,.1f} GB. {remedy}, or "
            f"use --batch-size or --chunk-size if the graph is large.{advice}"
        )
    for name, size in given.items():
        if size > MAX_SIZES[name]:
            raise MemoryError(
                f"{name} is {size:,}, but the limit is {MAX_SIZES[name]:,}: this model of "
                f"{n_weights:,} weights would need over {needed / 1e9:,.1f} GB of memory. Choose "
                "a smaller one, or build it yourself and train it with topo_sheaf.fit."
            )
    if needed > LARGE:
        log.warning(
            f"Training on {cells} will need at least {needed / 1e9:,.1f} GB of memory.{advice}"
        )


def _model_size(task: Task, config: Config) -> tuple[int, int, int]:
    """Return the numbers of weights and modules, and the top rank read, without allocating them.

    A deep model is extrapolated from one of two layers and one of three.
    """

    def size(n_layers: int) -> tuple[int, int, int]:
        with torch.device("meta"):
            model = build_for(config.replace(n_layers=n_layers), task.blueprint)
        parts = list(model.modules())
        return sum(weight.numel() for weight in model.parameters()), len(parts), top_rank(model)

    if (depth := config.model_settings.get("n_layers", 1)) <= 3:
        return size(depth)
    (weights, modules, rank), (more_weights, more_modules, _), rest = size(2), size(3), depth - 2
    return (
        weights + rest * (more_weights - weights),
        modules + rest * (more_modules - modules),
        rank,
    )


def _activations(task: Task, config: Config, n_higher: int) -> int:
    """Count the numbers that one step keeps for its backward pass."""
    settings, (n_nodes, n_edges) = active_settings(config), task.examples.complex.shape[:2]
    states, depth = n_nodes * config.hidden_channels, settings.get("n_layers", 1)
    outputs = len(task.examples) * task.target.n_outputs
    if config.batch_size is not None:  # Only validation sees a whole graph.
        return outputs + 2 * states // len(task.examples.complex.part_sizes)
    total = _OUTPUTS * outputs + depth * max(_STATES, settings.get("degree") or 0) * states
    total += _PER_CELL * n_higher
    if config.chunk_size is None and n_edges <= LARGE_TO_TRAIN:
        total += _STATES * depth * n_higher * config.hidden_channels
        d = settings.get("stalk_dim", 0)
        entries = {"diagonal": d, "orthogonal": d * d, "general": d * d}
        total += _MAPS * depth * n_edges * entries.get(settings.get("maps", ""), 0)
    return total


def memory_limit() -> int:
    """Return the bytes of memory and swap, or on Linux the lower limit of a container or ulimit."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        container = Path("/sys/fs/cgroup/memory.max")
        if container.exists() and (text := container.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)
