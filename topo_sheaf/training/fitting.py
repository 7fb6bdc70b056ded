"""Training one model on one split, and scoring it."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.data.conversion import OBJECTIVE, as_dataset
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.nn import map_parameters
from topo_sheaf.tasks.splits import PARTS, Split
from topo_sheaf.tasks.targets.base import MetricLike
from topo_sheaf.tasks.task import Task
from topo_sheaf.training import distributed
from topo_sheaf.training.batches import MiniBatch
from topo_sheaf.training.config import FitConfig
from topo_sheaf.training.progress import EpochBars
from topo_sheaf.training.runtime import (
    derive_seed,
    find_device,
    generator_states,
    seeded,
    set_generator_states,
)
from topo_sheaf.training.steps import FullBatch, Predictor, top_rank


class Epoch(NamedTuple):
    """The figures of one epoch. Epochs count from 1. Scores other than errors are in percent."""

    number: int
    train_loss: float
    val_loss: float
    val_score: float


Callback = Callable[[Epoch], object]


@dataclass(frozen=True)
class History:
    """The epoch whose weights were kept, and all the epochs that ran."""

    best: Epoch
    epochs: tuple[Epoch, ...] = field(repr=False)


class TrainingState(NamedTuple):
    """All that decides the rest of a training: the epochs so far, and named tensors.

    The tensors are the weights, the best weights, Adam's moments and the random generators.
    """

    history: History
    tensors: dict[str, Tensor]


class Checkpoint(Protocol):
    """A place that keeps a recent `TrainingState`."""

    def load(self) -> TrainingState | None: ...
    def is_due(self) -> bool: ...
    def save(self, state: TrainingState) -> None: ...
    def discard(self) -> None: ...


def fit(
    model: nn.Module,
    data: Any,
    split: int | Split = 0,
    config: FitConfig | None = None,
    *,
    callback: Callback | None = None,
    progress: bool = False,
    **settings: Any,
) -> History:
    """Train a model with Adam, stopping early on the validation nodes.

    The model is left in evaluation mode with the weights of its best epoch, even if training is
    interrupted. Test labels are never used, and torch's random state is left as it was. The
    features are constants: no gradient reaches whatever made them.

    Parameters
    ----------
    model : torch.nn.Module
        Called as ``model(x_0, incidence_1, adjacency_0)`` for logits of shape
        (n_nodes, n_classes). A method ``structure(cx)`` may give other arguments to follow
        `x_0`, and a method ``penalty()`` a term to add to the training loss.
    data : Dataset, Complex or PyG Data
        A complex needs `x_0` and `y`, and gets the default splits of `Dataset`. So does a graph
        of PyG's, unless it has masks. A model learns amounts standardised: see `Dataset.decode`.
    split : int or Split
        One of the data set's splits, or your own.
    config : FitConfig, optional
    callback : callable, optional
        Called with each `Epoch`. It may raise to end the training.
    progress : bool
        Show a progress bar on stderr.
    **settings
        Fields of `FitConfig` to change: `lr`, `schedule`, `clip`, `weight_decay`, `sheaf_decay`,
        `epochs`, `patience`, `select_by`, `seed` and `device`, without which the model stays put.
        `batch_size`, `neighbours` and `subgraphs` train on sampled subgraphs, which the processes
        of ``torchrun`` share. `chunk_size` is that of `predict_logits`. `loss`, `metric` and
        `class_weight` replace the data set's.

    Raises
    ------
    FloatingPointError
        If the training or validation loss is not finite.

    Examples
    --------
    >>> import topo_sheaf as ts
    >>> dataset = ts.load_dataset("karate")
    >>> model = ts.nn.NSD(dataset.in_channels, 8, dataset.n_classes)
    >>> history = fit(model, dataset, epochs=5)
    >>> history.best.val_score == evaluate(model, dataset, part="val")
    True
    """
    dataset = _as_dataset(model, data, settings)
    config = replace(config or FitConfig(batch_size=dataset.task.examples.batch_size), **settings)
    progress = progress and (config.batch_size is None or distributed.process_rank() == 0)
    with EpochBars(config.epochs, progress) as bars:

        def watch(epoch: Epoch) -> None:
            bars.show("training", epoch.number)
            if callback is not None:
                callback(epoch)

        return fit_task(model, dataset.task, dataset.split(split), config, watch)


@torch.inference_mode(False)
def fit_task(
    model: nn.Module,
    task: Task,
    split: Split,
    config: FitConfig,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
) -> History:
    """Train `model` on one split of a task, resuming from `checkpoint` and saving to it."""
    if config.device is not None:
        model.to(find_device(config.device))
    training = _Training(model, task.for_split(split), split, config)
    with seeded(derive_seed(config.seed), training.steps.device):
        state = None if checkpoint is None else checkpoint.load()
        state = state if config.batch_size is None else distributed.from_first(state)
        if state is not None:
            training.restore(state)
        try:
            while not training.is_over():
                epoch = training.run_epoch()
                if checkpoint is not None and checkpoint.is_due():
                    checkpoint.save(training.state())
                if callback is not None:
                    callback(epoch)
        except FloatingPointError:
            if checkpoint is not None:  # Resuming would diverge again.
                checkpoint.discard()
            raise
        finally:
            if training.epochs:
                model.load_state_dict(training.best_weights)
            model.zero_grad()
            model.eval()
    return training.history()


def evaluate(
    model: nn.Module,
    data: Any,
    split: int | Split = 0,
    part: str = "test",
    *,
    chunk_size: int | None = None,
    metric: MetricLike = None,
) -> float:
    """Score a model by the data set's metric: an error in its own units, or else in percent.

    Parameters
    ----------
    model, data, split
        As given to `fit`. The model is scored in evaluation mode, and left in the mode it was in.
    part : {"test", "val", "train"}
        The nodes to score.
    chunk_size : int, optional
        As in `predict_logits`.
    metric : str, Metric or callable, optional
        Another metric than the data set's.
    """
    check_option("part", part, PARTS)
    dataset = _as_dataset(model, data, {} if metric is None else {"metric": metric})
    return score_part(model, dataset.task, dataset.split(split), part, chunk_size)[0]


def score_part(
    model: nn.Module, task: Task, split: Split, part: str, chunk_size: int | None
) -> tuple[float, Tensor]:
    """Return a model's score on one part of a split, and the tally for the target's details."""
    rows = getattr(split, part)
    if not len(rows):
        raise ValueError(f"The split has no {part} nodes: score another part.")
    task = task.for_split(split)
    outputs = Predictor.on(model, task, chunk_size).finite(rows)
    y = task.y.to(outputs.device)[rows.to(outputs.device)]
    return task.target.score(outputs, y), task.target.tally(outputs, y)


def _as_dataset(model: nn.Module, data: Any, settings: dict[str, Any]) -> Dataset:
    """Convert `data`, and take the keywords that are for the data set out of `settings`."""
    if isinstance(data, str):
        raise TypeError(f"data must not be a name: use topo_sheaf.load_dataset({data!r}).")
    return as_dataset(
        data,
        top_rank(model),
        **{name: settings.pop(name) for name in OBJECTIVE if name in settings},
    )


class _Training:
    """A model in training, with its optimizer, its epochs so far and the best of them."""

    def __init__(self, model: nn.Module, task: Task, split: Split, config: FitConfig) -> None:
        self.model, self.config, self.target = model, config, task.target
        kind = FullBatch if config.batch_size is None else MiniBatch
        self.steps = kind(model, task, split.train, config)
        self.val = split.val.to(self.steps.device)
        self.val_y = task.y.to(self.steps.device)[self.val]
        self.val_loss = task.target.loss(self.val_y)
        self.optimizer = _adam(model, config)
        self.optimizer.zero_grad()
        self.epochs: list[Epoch] = []
        self.best = 0  # The position of the best among the epochs.
        self.best_weights: dict[str, Any] = {}

    def run_epoch(self) -> Epoch:
        """Take an epoch's steps, validate, and keep the weights if they are the best so far."""
        number, train_loss = len(self.epochs) + 1, 0.0
        for group in self.optimizer.param_groups:
            group["lr"] = _rate(self.config, number)
        for loss in self.steps.gradients(number):
            train_loss += _finite(loss, "training", number)
            if self.config.clip is not None:
                nn.utils.clip_grad_norm_(self.model.parameters(), self.config.clip)
            self.optimizer.step()
            self.optimizer.zero_grad()
        outputs = self.steps.predict(self.val)
        val_loss = _finite(self.val_loss(outputs, self.val_y).item(), "validation", number)
        epoch = Epoch(number, train_loss, val_loss, self.target.score(outputs, self.val_y))
        if not self.epochs or self._merit(epoch) > self._merit(self.epochs[self.best]):
            self.best_weights, self.best = _snapshot(self.model), len(self.epochs)
        self.epochs.append(epoch)
        return epoch

    def _merit(self, epoch: Epoch) -> tuple[float, ...]:
        score, fit = self.target.metric.merit(epoch.val_score), -epoch.val_loss
        return {"score": (score,), "loss": (fit,), "both": (score, fit)}[self.config.select_by]

    def is_over(self) -> bool:
        """Whether the epochs or, at a constant learning rate, the patience have run out."""
        waited = len(self.epochs) - 1 - self.best
        is_stale = self.config.schedule == "constant" and waited >= self.config.patience
        return is_stale or len(self.epochs) >= self.config.epochs

    def history(self) -> History:
        return History(self.epochs[self.best], tuple(self.epochs))

    def state(self) -> TrainingState:
        groups = {
            "model": self.model.state_dict(),
            "best": self.best_weights,
            "random": dict(enumerate(generator_states(self.steps.device))),
            **{
                f"adam{at}": moments for at, moments in self.optimizer.state_dict()["state"].items()
            },
        }
        tensors = {f"{group}.{k}": v for group, each in groups.items() for k, v in each.items()}
        return TrainingState(self.history(), tensors)

    def restore(self, state: TrainingState) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for name, tensor in state.tensors.items():
            group, _, key = name.partition(".")
            groups.setdefault(group, {})[key] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.best_weights, random = groups.pop("best"), groups.pop("random")
        set_generator_states([random[key] for key in sorted(random)], self.steps.device)
        moments = {int(group.removeprefix("adam")): each for group, each in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.epochs, self.best = list(state.history.epochs), state.history.best.number - 1


def _adam(model: nn.Module, config: FitConfig) -> torch.optim.Adam:
    maps = list(map_parameters(model))
    taken = set(map(id, maps))
    others = [parameter for parameter in model.parameters() if id(parameter) not in taken]
    groups: list[dict[str, Any]] = [{"params": others + maps}]
    if config.sheaf_decay is not None:
        groups = [{"params": others}, {"params": maps, "weight_decay": config.sheaf_decay}]
    return torch.optim.Adam(groups, config.lr, weight_decay=config.weight_decay, fused=True)


def _rate(config: FitConfig, number: int) -> float:
    """Return the learning rate of an epoch. A cycle rises in a line and falls as a cosine."""
    if config.schedule == "constant":
        return config.lr
    peak = math.ceil(config.epochs / 10)
    if number <= peak:
        return config.lr * number / peak
    return config.lr * (1 + math.cos(math.pi * (number - peak) / (config.epochs + 1 - peak))) / 2


def _finite(loss: float, kind: str, number: int) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The {kind} loss became {loss} at epoch {number}, so training stopped. "
            "Lower the learning rate, and check the features for huge or missing values."
        )
    return loss


def _snapshot(model: nn.Module) -> dict[str, Any]:
    state = model.state_dict()
    for key, value in state.items():
        state[key] = value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
    return state
