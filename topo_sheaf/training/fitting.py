"""Training one model on one split, and scoring it."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.splits import PARTS, Split
from topo_sheaf.nn import map_parameters
from topo_sheaf.training.batches import MiniBatch
from topo_sheaf.training.config import FitConfig
from topo_sheaf.training.distributed import team
from topo_sheaf.training.metrics import SCORES
from topo_sheaf.training.progress import EpochBars
from topo_sheaf.training.runtime import derive_seed, find_device, seeded
from topo_sheaf.training.steps import FullBatch, Predictor, constant


class Epoch(NamedTuple):
    """The figures of one epoch. Epochs count from 1, and scores are in percent."""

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


@torch.inference_mode(False)
def fit(
    model: nn.Module,
    data: Dataset | Complex,
    split: int | Split = 0,
    config: FitConfig | None = None,
    *,
    callback: Callback | None = None,
    progress: bool = False,
    **settings: Any,
) -> History:
    """Train a node classifier with Adam, stopping early on the validation nodes.

    The model is left in evaluation mode with the weights of its best epoch, even if training is
    interrupted. Test labels are never used, and torch's random state is left as it was. The
    features are constants: no gradient reaches whatever made them.

    Parameters
    ----------
    model : torch.nn.Module
        Called as ``model(x_0, incidence_1, adjacency_0)`` for logits of shape
        (n_nodes, n_classes). A method ``structure(cx)`` may give other arguments to follow
        `x_0`, and a method ``penalty()`` a term to add to the training loss.
    data : Dataset or Complex
        A complex needs `x_0` and `y`, and gets the default splits of `Dataset`.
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
        of ``torchrun`` share. `chunk_size` is that of `predict_logits`.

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
    config = replace(config or FitConfig(), **settings)
    dataset = _as_dataset(data)
    split = dataset.split(split)
    if config.device is not None:
        model.to(find_device(config.device))
    steps = (FullBatch if config.batch_size is None else MiniBatch)(model, dataset, config)
    progress = progress and (config.batch_size is None or team()[0] == 0)
    epochs: list[Epoch] = []
    best, weights = None, None
    with seeded(derive_seed(config.seed), steps.device), EpochBars(config.epochs, progress) as bars:
        try:
            for epoch in _epochs(steps, split, str(dataset.metric), config):
                epochs.append(epoch)
                if best is None or _merit(epoch, config) > _merit(best, config):
                    best, weights = epoch, _snapshot(model)
                bars.show("training", epoch.number)
                if callback is not None:
                    callback(epoch)
                if config.schedule == "constant" and epoch.number - best.number >= config.patience:
                    break
        finally:
            if weights is not None:
                model.load_state_dict(weights)
            model.zero_grad()
            model.eval()
    return History(best or epochs[0], tuple(epochs))


def evaluate(
    model: nn.Module,
    data: Dataset | Complex,
    split: int | Split = 0,
    part: str = "test",
    *,
    chunk_size: int | None = None,
) -> float:
    """Score a model, in percent, by the data set's metric.

    Parameters
    ----------
    model, data, split
        As given to `fit`. The model is scored in evaluation mode, and left in the mode it was in.
    part : {"test", "val", "train"}
        The nodes to score.
    chunk_size : int, optional
        As in `predict_logits`.
    """
    check_option("part", part, PARTS)
    dataset = _as_dataset(data)
    predictor = Predictor.on(model, dataset, chunk_size)
    rows = getattr(dataset.split(split), part).to(predictor.device)
    if not len(rows):
        raise ValueError(f"The split has no {part} nodes: score another part.")
    logits = predictor().index_select(0, rows)
    if not logits.isfinite().all():
        raise FloatingPointError("The logits are not finite: check the weights and the features.")
    return SCORES[str(dataset.metric)](logits, dataset.y.to(rows.device)[rows])


def _as_dataset(data: Dataset | Complex) -> Dataset:
    if not isinstance(data, Dataset | Complex):
        raise TypeError(
            f"data must be a Dataset or a Complex, but got {type(data).__name__}. "
            "Make one with topo_sheaf.load_dataset or topo_sheaf.lift."
        )
    return data if isinstance(data, Dataset) else Dataset(data)


def _epochs(
    steps: FullBatch | MiniBatch, split: Split, metric: str, config: FitConfig
) -> Iterator[Epoch]:
    optimizer = _adam(steps.model, config)
    train, val = constant(split.train).to(steps.device), split.val.to(steps.device)
    y = steps.y[val]
    optimizer.zero_grad()
    for number in range(1, config.epochs + 1):
        train_loss = 0.0
        for group in optimizer.param_groups:
            group["lr"] = _rate(config, number)
        for loss in steps.gradients(train, number):
            train_loss += _finite(loss, "training", number)
            if config.clip is not None:
                nn.utils.clip_grad_norm_(steps.model.parameters(), config.clip)
            optimizer.step()
            optimizer.zero_grad()
        logits = steps.predict(val)
        val_loss = _finite(cross_entropy(logits, y).item(), "validation", number)
        yield Epoch(number, train_loss, val_loss, SCORES[metric](logits, y))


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


def _merit(epoch: Epoch, config: FitConfig) -> tuple[float, ...]:
    score, fit = epoch.val_score, -epoch.val_loss
    return {"score": (score,), "loss": (fit,), "both": (score, fit)}[config.select_by]


def _snapshot(model: nn.Module) -> dict[str, Any]:
    state = model.state_dict()
    for key, value in state.items():
        state[key] = value.clone() if isinstance(value, Tensor) else copy.deepcopy(value)
    return state
