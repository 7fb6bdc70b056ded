"""Choosing a preset, and laying the user's settings over it."""

import functools
import math
import tomllib
from dataclasses import fields, replace
from importlib import resources
from typing import Any

from topo_sheaf._checks import check_option
from topo_sheaf.data.catalog import dataset_names
from topo_sheaf.data.files import Files
from topo_sheaf.training.config import Config, with_implied
from topo_sheaf.training.models import unused_settings

Settings = dict[str, Any]

#: Under the model's defaults, for data that is not in the catalog. docs/your-data.md has scores.
OWN_DATA: Settings = {
    "input_dropout": None,
    "dropout": 0.3,
    "weight_decay": 1e-3,
    "select_by": "both",  # A few validation nodes are soon all right, by luck.
}


@functools.cache
def tables() -> dict[str, dict[str, Settings]]:
    """Read the presets, keyed by data set and then by name. Those that a search found are first."""
    tuned, written = (
        tomllib.loads(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))
        for name in ("tuned_presets.toml", "presets.toml")
    )
    return {key: tuned.get(key, {}) | written.get(key, {}) for key in tuned | written}


def preset(dataset: str | Files, name: str | None = None, /, **overrides: Any) -> Config:
    """Return the settings for a data set, with `overrides` laid over them.

    Parameters
    ----------
    dataset : str or Files
        The data set's name. One without presets gets the model's defaults.
    name : str, optional
        Which of its presets to start from. By default it is the first with the `model` asked
        for, and if possible with the `maps` asked for. The default model is the first preset's.
    **overrides
        Fields of `Config`. A new `stalk_dim` or `fixed` keeps the number of channels in each
        stalk dimension, unless `hidden_channels` is given too.

    Examples
    --------
    >>> config = preset("texas", "paper", stalk_dim=4)
    >>> config.maps, config.n_layers, config.hidden_channels
    ('orthogonal', 4, 80)
    """
    for key in overrides:
        check_option("setting", key, [field.name for field in fields(Config)])
    if "layers" in overrides:
        overrides.setdefault("model", "mixed")
    overrides = with_implied(overrides)
    if isinstance(dataset, Files):
        if dataset.simplices is not None:
            overrides.setdefault("model", "sheaf_hsn")  # One that reads them.
        dataset = dataset.name
    chosen = _choose(dataset, name, overrides)
    model = (chosen | overrides).get("model", Config.model)
    unused = unused_settings(model)
    if refused := sorted(unused & set(overrides)):
        whose = "" if "model" in overrides else f" of {dataset}'s preset"
        raise ValueError(
            f"The model {model!r}{whose} does not take {' or '.join(refused)}: "
            "leave that out, or choose another model, such as --model nsd."
        )
    own = {} if dataset in dataset_names() else OWN_DATA
    base = Config(**own | tables()["defaults"].get(model, {}) | chosen)
    config = replace(base, **overrides)
    if "hidden_channels" not in overrides and _stalk_size(config) != _stalk_size(base):
        channels = base.hidden_channels // _stalk_size(base) * _stalk_size(config)
        if model == "mixed":  # Some of its layers have no fixed dimensions.
            channels += -channels % math.lcm(config.stalk_dim, _stalk_size(config))
        config = replace(config, hidden_channels=channels)
    return config


def _choose(dataset: str, name: str | None, overrides: Settings) -> Settings:
    presets = {} if dataset == "defaults" else tables().get(dataset, {})
    if name is not None:
        if not presets:
            raise ValueError(f"{dataset} has no presets, so leave out the preset {name!r}.")
        check_option(f"{dataset} preset", name, presets)
        return presets[name]

    model = overrides.get("model", next(iter(presets.values()), {}).get("model"))
    suitable = [settings for settings in presets.values() if settings["model"] == model]
    return max(suitable, key=lambda each: each.get("maps") == overrides.get("maps"), default={})


def _stalk_size(config: Config) -> int:
    return config.stalk_dim + len(config.fixed)
