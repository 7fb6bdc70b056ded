"""The choices that the arguments of layers and models offer."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from torch import nn

Maps = Literal["orthogonal", "diagonal", "general", "identity"]
Fixed = Literal["low_pass", "high_pass"]
Orthogonal = Literal["householder", "cayley", "matrix_exp"]
Learner = Literal["linear", "mlp", "tied"] | nn.Module | Callable[[int, int], nn.Module]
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
