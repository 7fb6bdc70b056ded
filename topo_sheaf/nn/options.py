"""The choices that the arguments of layers and models offer."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from torch import nn

Maps = Literal["orthogonal", "diagonal", "general", "identity"]
Fixed = Literal["low_pass", "high_pass"]
Orthogonal = Literal["householder", "cayley", "matrix_exp"]
Learner = Literal["linear", "mlp", "tied"] | nn.Module | Callable[..., nn.Module]
Activation = Literal["elu", "relu", "leaky_relu", "sigmoid", "tanh"] | None
Kernel = Literal["heat", "sum", "mean", "symmetric"]


def changed(function: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """Return those of `arguments` that differ from the defaults of `function`.

    Examples
    --------
    >>> changed(lambda size=2, gate=None: None, size=2, gate=False)
    {'gate': False}
    """
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if value != parameters[name].default}


def taken_by(constructor: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Leave out those of `arguments` that `constructor` lacks, as long as they ask for nothing.

    Examples
    --------
    >>> taken_by(lambda dropout: None, {"dropout": 0.5, "gate": False, "fixed": ["low_pass"]})
    {'dropout': 0.5, 'fixed': ['low_pass']}
    """
    parameters = inspect.signature(constructor).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return arguments
    return {k: v for k, v in arguments.items() if k in parameters or not _asks_nothing(k, v)}


def _asks_nothing(name: str, value: Any) -> bool:
    if name in ("fixed", "gate", "epsilon", "shared_sheaf"):
        return not value
    # The others only say how maps are learned, which is moot where none are.
    is_usual_learner = (name, value) == ("learner", "linear")
    return is_usual_learner or name in ("orthogonal", "map_dropout", "edge_channels")
