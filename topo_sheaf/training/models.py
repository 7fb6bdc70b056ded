"""From a config to a model."""

import inspect
from dataclasses import fields
from pkgutil import resolve_name

from torch import nn

from topo_sheaf._checks import check_option
from topo_sheaf.tasks.task import Examples
from topo_sheaf.training.config import MODELS, Config, ModelConfig

# What ``input_dropout=None`` means. Many features, such as words, overfit without dropout, while
# a table's few columns are each needed.
WIDE, WIDE_DROPOUT = 100, 0.6


def _settings_taken(model: str) -> set[str]:
    check_option("model", model, MODELS)
    constructor, options, without, _ = MODELS[model]
    return {*inspect.signature(resolve_name(constructor)).parameters, *options} - {*without}


def unused_settings(model: str) -> set[str]:
    """Name the fields of `ModelConfig` that the model called `model` has no use for."""
    return {field.name for field in fields(ModelConfig)} - _settings_taken(model)


def idle_settings(config: Config) -> set[str]:
    """Act as `unused_settings`, and add those of sheaves that no layer of a mixed model takes."""
    unused = unused_settings(config.model)
    if config.model != "mixed":
        return unused
    from topo_sheaf.interop.layers import settings_taken

    return unused | ({"maps", "stalk_dim", "fixed"} - settings_taken(config.layers))


def check_suits(model: str, examples: Examples, holder: str) -> None:
    """Raise unless the model called `model` makes predictions for this kind of example."""
    if MODELS[model].task != examples.kind:
        suitable = ", ".join(repr(k) for k, entry in MODELS.items() if entry.task == examples.kind)
        raise ValueError(
            f"{holder} needs a prediction for each {examples.kind}, but the model {model!r} makes "
            f"one for each {MODELS[model].task}. For this data, train one of: {suitable}."
        )


def build_model(config: Config, in_channels: int, out_channels: int) -> nn.Module:
    """Build the model that `config` describes, with fresh weights.

    Examples
    --------
    >>> type(build_model(Config(model="hsn"), in_channels=8, out_channels=2)).__name__
    'HSN'
    """
    constructor = resolve_name(MODELS[config.model].constructor)
    taken = _settings_taken(config.model)
    settings = {name: value for name, value in vars(config).items() if name in taken}
    if settings.get("input_dropout", 0) is None:
        settings["input_dropout"] = WIDE_DROPOUT if in_channels >= WIDE else 0.0
    return constructor(in_channels=in_channels, out_channels=out_channels, **settings)
