"""From a config to a model."""

import inspect
import re
from typing import Any

from torch import nn

from topo_sheaf.nn.heads.with_head import WithHead
from topo_sheaf.nn.registry import MODELS, model_class, model_settings
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.task import Blueprint
from topo_sheaf.training.config import Config

# What ``input_dropout=None`` means. Many features, such as words, overfit without dropout, while
# a table's few columns are each needed.
WIDE, WIDE_DROPOUT = 100, 0.6


def build_model(config: Config, in_channels: int, out_channels: int, **sizes: Any) -> nn.Module:
    """Build the model that `config` describes, with fresh weights.

    It gets those of the further `sizes`, such as `edge_channels`, that its constructor takes.

    Examples
    --------
    >>> type(build_model(Config(model="hsn"), in_channels=8, out_channels=2)).__name__
    'HSN'
    """
    taken = model_settings(config.model)
    settings = {name: value for name, value in config.to_dict().items() if name in taken}
    if settings.get("input_dropout", 0) is None:
        settings["input_dropout"] = WIDE_DROPOUT if in_channels >= WIDE else 0.0
    constructor = model_class(config.model)
    settings |= {k: v for k, v in sizes.items() if k in inspect.signature(constructor).parameters}
    return constructor(in_channels=in_channels, out_channels=out_channels, **settings)


def build_for(config: Config, blueprint: Blueprint) -> nn.Module:
    """Build a model for a task, with the head that its examples ask for."""
    model = build_model(config, out_channels=blueprint.n_outputs, **blueprint.sizes)
    ranks = getattr(model, "ranks", (0,))
    head = blueprint.examples.head(blueprint.settings, ranks, blueprint.n_outputs, config.to_dict())
    return model if head is None else WithHead(model, head)


def active_settings(config: Config) -> dict[str, Any]:
    """Return the model's settings that have an effect.

    A model whose layers are themselves a setting names the others in its method `idle_settings`.
    """
    settings = config.model_settings
    idle = getattr(model_class(config.model), "idle_settings", lambda _: ())(settings)
    return {name: value for name, value in settings.items() if name not in idle}


def stalk_size(config: Config) -> int:
    """Count the learned and the fixed dimensions of a stalk. A model without stalks has 1."""
    settings = config.model_settings
    kinds = [settings.get("transport"), *re.findall(r"\w+", settings.get("layers", ""))]
    parts = 2 if "phase" in kinds else 1  # Real and imaginary.
    return parts * (settings.get("stalk_dim", 1) + len(settings.get("fixed", ())))


def check_suits(model: str, examples: Examples, holder: str) -> None:
    """Raise unless the model called `model` makes predictions for this kind of example."""
    if task_of(model) != examples.model_task:
        suitable = ", ".join(
            repr(other) for other in MODELS if task_of(other) == examples.model_task
        )
        raise ValueError(
            f"{holder} needs a prediction for each {examples.kind}, but the model {model!r} makes "
            f"one for each {task_of(model)}. For this data, train one of: {suitable}."
        )


def task_of(model: str) -> str:
    """Return what a model's own read-out predicts for."""
    return getattr(model_class(model), "task", "node")


def follows_arcs(config: Config) -> bool:
    """Tell whether the directions of the edges can change a run's result."""
    settings = config.model_settings
    if "layers" in settings:
        from topo_sheaf.interop.layers import follows_arcs as any_follows_arcs

        return any_follows_arcs(settings["layers"])
    return bool(settings.get("directed", getattr(model_class(config.model), "follows_arcs", False)))
