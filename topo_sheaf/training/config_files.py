"""Settings that are stored in files: reading, checking, upgrading and comparing them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from topo_sheaf.training.config import Config, setting_kind


def check_setting(name: str, value: Any, model: str) -> None:
    """Raise unless `name` is a setting, and `value` is of the type that it has for `model`."""
    kind = setting_kind(name, model)
    if not is_of(kind, value):
        text = kind.__name__ if type(kind) is type else str(kind).replace("typing.", "")
        raise ValueError(f"{name} must be {text}, but got {value!r}.")


def is_of(kind: Any, value: Any) -> bool:
    """Tell whether a value from JSON or TOML has the type `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in arguments
    if origin is tuple:
        return isinstance(value, list | tuple) and all(is_of(arguments[0], v) for v in value)
    if origin is UnionType or arguments:
        return any(is_of(option, value) for option in arguments)
    is_number = kind is float and isinstance(value, int)
    return (is_number or isinstance(value, kind)) and isinstance(value, bool) == (kind is bool)


def upgraded(settings: Mapping[str, Any], norm: str = "l1") -> dict[str, Any]:
    """Translate settings, or a space of them, that were stored in format version 1.

    There `normalize_features` said whether to apply `feature_norm`, which was `norm` if left out.

    Examples
    --------
    >>> upgraded({"normalize_features": False, "feature_norm": "l2"})
    {'feature_norm': 'none'}
    >>> upgraded({"normalize_features": [False, True]}, "l2")
    {'feature_norm': ['none', 'l2']}
    """
    settings = dict(settings)
    if "normalize_features" not in settings:
        return settings
    switch, norm = settings.pop("normalize_features"), settings.get("feature_norm", norm)
    if isinstance(switch, list):
        norms = norm if isinstance(norm, list) else [norm]
        return settings | {
            "feature_norm": [n for on in switch for n in (norms if on else ["none"])]
        }
    return settings | {"feature_norm": norm if switch else "none"}


def changed_settings(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Describe each of the `given` settings that a stored run or study had otherwise.

    One that was not stored is newer than the file, and what ran then is its default now.

    Examples
    --------
    >>> changed_settings({"lr": 0.1}, {"lr": 0.1, "clip": 1.0, "schedule": "constant"})
    ['clip None, not 1.0']
    """
    old, new = json.loads(json.dumps([Config(**upgraded(stored)).to_dict(), dict(given)]))
    return [
        f"{k} {old[k]!r}, not {value!r}" for k, value in new.items() if old.get(k, value) != value
    ]


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read settings, to pass as keywords to `train` or `preset`.

    The file is a JSON object of settings of `Config`, or has such an object under ``"config"``, as
    do the file that `tune` writes and a saved run's ``run.json``.
    """
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        settings = content.get("config", content) if isinstance(content, dict) else content
        if not isinstance(settings, dict):
            raise ValueError("It holds no object.")
        settings = upgraded(settings)
        for name, value in settings.items():
            check_setting(name, value, settings.get("model", Config.model))
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f'{path} is not a JSON file of settings, such as {{"lr": 0.01}}: {error}'
        ) from error
    return settings
