"""Choosing a preset, and laying the user's settings over it."""

import functools
import math
import tomllib
from importlib import resources
from typing import Any

from topo_sheaf._checks import check_option
from topo_sheaf.data.catalog import GRAPH_SETS, dataset_names
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import Files
from topo_sheaf.nn.registry import model_settings, model_with
from topo_sheaf.training.config import RUN_SETTINGS, Config, setting_kind, settings_of
from topo_sheaf.training.models import stalk_size

Settings = dict[str, Any]

#: Under the model's defaults, for data that is not in the catalog. docs/your-data.md has scores.
OWN_DATA: Settings = {
    "input_dropout": None,
    "dropout": 0.3,
    "weight_decay": 1e-3,
    "select_by": "both",  # A few validation nodes are soon all right, by luck.
}
#: The default models for a list of layers, and for files that list their simplices or flows.
STACK_MODEL, SIMPLICES_MODEL, FLOWS_MODEL = "mixed", "sheaf_hsn", "flow"


@functools.cache
def tables() -> dict[str, dict[str, Settings]]:
    """Read the presets, keyed by data set and then by name. Those that a search found are first."""
    tuned, written = (
        tomllib.loads(resources.files(__package__).joinpath(name).read_text(encoding="utf-8"))
        for name in ("tuned_presets.toml", "presets.toml")
    )
    return {key: tuned.get(key, {}) | written.get(key, {}) for key in tuned | written}


def preset(dataset: str | Files | Dataset, name: str | None = None, /, **overrides: Any) -> Config:
    """Return the settings for a data set, with `overrides` laid over them.

    Parameters
    ----------
    dataset : str, Files or Dataset
        One without presets gets the model's defaults. A `Dataset` also gets those of its task.
    name : str, optional
        Which of its presets to start from. By default it is the first with the `model` asked
        for, and if possible with the `maps` asked for. The default model is the first preset's.
    **overrides
        Settings of `Config`. A new `stalk_dim` or `fixed` keeps the number of channels in each
        stalk dimension, unless `hidden_channels` is given too.

    Examples
    --------
    >>> config = preset("texas", "paper", stalk_dim=4)
    >>> config.maps, config.n_layers, config.hidden_channels
    ('orthogonal', 4, 80)
    """
    return preset_for(dataset, dataset, name, overrides)


def preset_for(
    dataset: str | Files | Dataset, loaded: str | Files | Dataset, name: str | None, given: Settings
) -> Config:
    """Return the preset of `dataset`, over the defaults for the kind of task that `loaded` is."""
    overrides = dict(given)
    if overrides.get("hops") is not None and "layers" not in overrides:
        overrides.setdefault("model", "hypergraph")
    if "layers" in overrides:
        overrides.setdefault("model", STACK_MODEL)
    if isinstance(dataset, Files) and dataset.flows is not None:
        overrides.setdefault("model", FLOWS_MODEL)
    if isinstance(dataset, Files) and dataset.simplices is not None:
        overrides.setdefault("model", SIMPLICES_MODEL)
    for_kinds = _kind_defaults(loaded, overrides.get("task"))
    if isinstance(loaded, Dataset) and not loaded.complex.is_oriented:
        for_kinds = for_kinds | {"model": "hypergraph"}
    dataset = dataset if isinstance(dataset, str) else dataset.name
    chosen = _choose(dataset, name, overrides)
    model = (for_kinds | chosen | overrides).get("model", Config.model)
    for_model = for_kinds.get(model, {})
    for_kinds = {k: v for k, v in for_kinds.items() if k != "model" and not isinstance(v, dict)}
    if refused := sorted(overrides.keys() - {*settings_of(model), *RUN_SETTINGS}):
        for key in refused:
            setting_kind(key, model)  # Raises if no model has it.
        whose = "" if "model" in overrides else f" of {dataset}'s preset"
        raise ValueError(
            f"The model {model!r}{whose} does not take {' or '.join(refused)}: "
            f"leave that out, or choose another model, such as --model {model_with(refused[0])}."
        )
    own = {} if dataset in dataset_names() else OWN_DATA
    base = Config(**own | model_defaults(model) | for_kinds | for_model | chosen)
    config = base.replace(**overrides)
    if "hidden_channels" not in overrides and stalk_size(config) != stalk_size(base):
        channels = base.hidden_channels // stalk_size(base) * stalk_size(config)
        if "layers" in config.model_settings:  # Some of them have no fixed dimensions.
            channels += -channels % math.lcm(
                stalk_size(config.replace(fixed=())), stalk_size(config)
            )
        config = config.replace(hidden_channels=channels)
    return config


def model_defaults(model: str) -> Settings:
    """Return what lies under every preset of a model: its own depth and rank, and its table."""
    declared = model_settings(model)
    own = {name: declared[name].default for name in ("n_layers", "max_rank") if name in declared}
    return {"model": model} | own | tables()["defaults"].get(model, {})


def _kind_defaults(dataset: str | Files | Dataset, asked: str | None) -> Settings:
    """Return the tables of a loaded data set's target and examples, or else of the task `asked`."""
    kinds = tables().get("kinds", {})
    if not isinstance(dataset, Dataset):
        return kinds.get("graph" if dataset in GRAPH_SETS else asked or "", {})
    task = dataset.task
    own = {} if task.examples.batch_size is None else {"batch_size": task.examples.batch_size}
    return kinds.get(task.target.kind, {}) | kinds.get(task.examples.kind, {}) | own


def _choose(dataset: str, name: str | None, overrides: Settings) -> Settings:
    presets = {} if dataset in ("defaults", "kinds") else tables().get(dataset, {})
    if name is not None:
        if not presets:
            raise ValueError(f"{dataset} has no presets, so leave out the preset {name!r}.")
        check_option(f"{dataset} preset", name, presets)
        return presets[name]

    task = None if overrides.get("task") == "classify" else overrides.get("task")
    presets = {key: each for key, each in presets.items() if each.get("task") == task}
    model = overrides.get("model", next(iter(presets.values()), {}).get("model"))
    suitable = [settings for settings in presets.values() if settings["model"] == model]
    return max(suitable, key=lambda each: each.get("maps") == overrides.get("maps"), default={})
