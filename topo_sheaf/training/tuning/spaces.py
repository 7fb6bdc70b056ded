"""Search spaces, and drawing a config from one."""

from __future__ import annotations

import json
import math
import os
import tomllib
from collections.abc import Collection, Mapping
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from topo_sheaf.training.config import RUN_SETTINGS, Config, setting_kind, settings_of
from topo_sheaf.training.config_files import check_setting, is_of, upgraded
from topo_sheaf.training.models import build_model, stalk_size
from topo_sheaf.training.runtime import seeded

if TYPE_CHECKING:
    from optuna import Trial

Space = dict[str, Any]

# These decide which data is loaded or how it is scored, and so must be the same in every trial.
_NOT_SEARCHED = (
    "model",
    "task",
    "max_rank",
    "max_ring",
    "hops",
    "folds",
    "splits",
    "control",
    "device",
    "seed",
)


def search_space(model: str, held: Collection[str] = ()) -> Space:
    """Return what `tune` searches for a model, less the settings that are `held`.

    Examples
    --------
    >>> search_space("hsn")["n_layers"], "maps" in search_space("hsn")
    ({'low': 1, 'high': 4}, False)
    """
    file = resources.files(__package__).joinpath("spaces.toml")
    tables = tomllib.loads(file.read_text(encoding="utf-8"))
    names = {*settings_of(model), *RUN_SETTINGS}.difference(held)
    if "hidden_channels" in held:  # Which other stalks might not divide.
        names -= {"stalk_dim", "fixed"}
    space = {
        k: values for k, values in (tables["any"] | tables.get(model, {})).items() if k in names
    }
    for name, values in space.items():
        if isinstance(values, list):
            space[name] = [each for each in values if is_of(setting_kind(name, model), each)]
    return space


def read_space(source: Mapping[str, Any] | str | os.PathLike[str], model: str) -> Space:
    """Check a user's space, which is a mapping or the path of a TOML file."""
    try:
        if not isinstance(source, Mapping):
            source = upgraded(tomllib.loads(Path(source).expanduser().read_text("utf-8-sig")))
    except ValueError as error:
        raise ValueError(f"{source} is not a TOML file of a search space: {error}") from error
    for name, values in source.items():
        is_range = _is_range(values)
        if not (is_range or (isinstance(values, list | tuple) and values)):
            raise ValueError(
                f"The space of {name} is {values!r}, but must be a list of choices, or a range "
                "with low <= high, and with log = true only if low is positive."
            )
        for value in (values["low"], values["high"]) if is_range else values:
            check_setting(name, value, model)
        if name in _NOT_SEARCHED or name not in {*settings_of(model), *RUN_SETTINGS}:
            raise ValueError(f"{name} cannot be searched for the model {model!r}: leave it out.")
    return json.loads(json.dumps(dict(source)))


def _is_range(values: Any) -> bool:
    if not isinstance(values, dict) or values.keys() - {"log"} != {"low", "high"}:
        return False
    low, high = values["low"], values["high"]
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        return False
    return -math.inf < low <= high < math.inf and (low > 0 or not values.get("log"))


def feasible(space: Space, base: Config) -> Space:
    """Leave out the choices and settings that the model refuses beside the rest of `base`."""
    if "stalk_dim" in space:
        base = base.replace(stalk_dim=max(base.stalk_dim, 2))

    def builds(name: str, value: Any) -> bool:
        try:
            with seeded(0, torch.device("cpu")), torch.device("meta"):
                build_model(_widened(base.replace(**{name: value})), 1, 2)
        except ValueError:
            return False
        return True

    kept = dict(space)
    for name in space.keys() & base.model_settings:
        if isinstance(space[name], list):
            kept[name] = [choice for choice in space[name] if builds(name, choice)]
        elif not builds(name, space[name]["high"]):
            del kept[name]
    return {name: values for name, values in kept.items() if values}


def draw(trial: Trial, space: Space, base: Config) -> Config:
    """Ask Optuna for a value of each setting in `space`, and lay them over `base`."""

    def suggest(name: str, values: Any) -> Any:
        if isinstance(values, dict):
            is_whole = setting_kind(name, base.model) in (int, int | None)
            return (trial.suggest_int if is_whole else trial.suggest_float)(name, **values)
        # Optuna stores only numbers and text as choices.
        labels = [json.dumps(value) if isinstance(value, list) else value for value in values]
        return values[labels.index(trial.suggest_categorical(name, labels))]

    config = base.replace(**{name: suggest(name, space[name]) for name in sorted(space)})
    resized = space.keys() & {"hidden_channels", "stalk_dim", "fixed", "n_bundles"}
    return _widened(config) if resized else config


def _widened(config: Config) -> Config:
    """Round the width up to a multiple of the stalk's dimensions."""
    size = stalk_size(config) * (config.model_settings.get("n_bundles") or 1)
    return config.replace(hidden_channels=-(-config.hidden_channels // size) * size)
