"""Search spaces, and drawing a config from one."""

from __future__ import annotations

import json
import math
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from topo_sheaf.training.config import Config
from topo_sheaf.training.config_files import KINDS, check_setting
from topo_sheaf.training.models import build_model, unused_settings
from topo_sheaf.training.runtime import seeded

if TYPE_CHECKING:
    from optuna import Trial

Space = dict[str, Any]

# These decide which data is loaded or how it is scored, and so must be the same in every trial.
_NOT_SEARCHED = ("model", "max_rank", "splits", "control", "device", "seed")


def search_space(model: str, held: Collection[str] = ()) -> Space:
    """Return what `tune` searches for a model, less the settings that are `held`.

    Examples
    --------
    >>> search_space("hsn")["n_layers"], "maps" in search_space("hsn")
    ({'low': 1, 'high': 4}, False)
    """
    file = resources.files(__package__).joinpath("spaces.toml")
    tables = tomllib.loads(file.read_text(encoding="utf-8"))
    left_out = {*held, *unused_settings(model)}
    if "hidden_channels" in held:  # Which other stalks might not divide.
        left_out |= {"stalk_dim", "fixed"}
    space = tables["any"] | tables.get(model, {})
    return {name: values for name, values in space.items() if name not in left_out}


def read_space(source: Mapping[str, Any] | str | os.PathLike[str], model: str) -> Space:
    """Check a user's space, which is a mapping or the path of a TOML file."""
    try:
        if not isinstance(source, Mapping):
            source = tomllib.loads(Path(source).expanduser().read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{source} is not a TOML file of a search space: {error}") from error
    for name, values in source.items():
        if name in _NOT_SEARCHED or name in unused_settings(model):
            raise ValueError(f"{name} cannot be searched for the model {model!r}: leave it out.")
        is_range = _is_range(values)
        if not (is_range or (isinstance(values, list | tuple) and values)):
            raise ValueError(
                f"The space of {name} is {values!r}, but must be a list of choices, or a range "
                "with low <= high, and with log = true only if low is positive."
            )
        for value in (values["low"], values["high"]) if is_range else values:
            check_setting(name, value)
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
        base = replace(base, stalk_dim=max(base.stalk_dim, 2))

    def builds(name: str, value: Any) -> bool:
        try:
            with seeded(0, torch.device("cpu")):
                build_model(_widened(replace(base, **{name: value})), 1, 2)
        except ValueError:
            return False
        return True

    kept = dict(space)
    for name in space.keys() & {"maps", "operator", "fixed"}:
        kept[name] = [choice for choice in space[name] if builds(name, choice)]
    if "time" in space and not builds("time", space["time"]["high"]):
        del kept["time"]
    return {name: values for name, values in kept.items() if values}


def draw(trial: Trial, space: Space, base: Config) -> Config:
    """Ask Optuna for a value of each setting in `space`, and lay them over `base`."""
    config = replace(base, **{name: _suggest(trial, name, space[name]) for name in sorted(space)})
    resized = space.keys() & {"hidden_channels", "stalk_dim", "fixed", "n_bundles"}
    return _widened(config) if resized else config


def _widened(config: Config) -> Config:
    """Round the width up to a multiple of the stalk's dimensions."""
    unused = unused_settings(config.model)
    if "stalk_dim" in unused:
        return config
    size = config.stalk_dim + (0 if "fixed" in unused else len(config.fixed))
    size *= config.n_bundles or 1
    return replace(config, hidden_channels=-(-config.hidden_channels // size) * size)


def _suggest(trial: Trial, name: str, values: Any) -> Any:
    if isinstance(values, dict):
        low, high, log = values["low"], values["high"], bool(values.get("log"))
        if KINDS[name] in (int, int | None):
            return trial.suggest_int(name, low, high, log=log)
        return trial.suggest_float(name, low, high, log=log)
    # Optuna stores only numbers and text as choices.
    labels = [json.dumps(value) if isinstance(value, list) else value for value in values]
    return values[labels.index(trial.suggest_categorical(name, labels))]
