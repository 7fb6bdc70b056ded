"""The models that have a name, and their settings.

A model declares its settings once, as the parameters of its constructor. Their types and defaults
are read from the signature and their help from the docstring, and the flags, config files, presets
and search spaces follow. Models are imported on first use, so listing them does not load torch.
"""

import functools
import inspect
import operator
import re
import sys
from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from topo_sheaf._checks import check_option

#: Each class takes `in_channels`, `hidden_channels` and `out_channels`. Its attribute `task` names
#: the kind of example that it predicts for, if that is not "node".
MODELS = {
    "nsd": "topo_sheaf.nn:NSD",
    "hsn": "topo_sheaf.nn:HSN",
    "sheaf_hsn": "topo_sheaf.nn:SheafHSN",
    "simplicial": "topo_sheaf.nn:SimplicialNodeClassifier",
    "hypergraph": "topo_sheaf.nn:HypergraphSheafNetwork",
    "flow": "topo_sheaf.nn:FlowClassifier",
    "continuous": "topo_sheaf.nn:ContinuousNSD",
    "connection": "topo_sheaf.nn:ConnNSD",
    "attention": "topo_sheaf.nn:SheafAttentionNetwork",
    "wave": "topo_sheaf.nn:SheafWaveNetwork",
    "polynomial": "topo_sheaf.nn:PolynomialNSD",
    "bundle": "topo_sheaf.nn:BundleNetwork",
    "cooperative": "topo_sheaf.nn:CooperativeSheafNetwork",
    "copresheaf": "topo_sheaf.nn:CopresheafNetwork",
    "directed": "topo_sheaf.nn:DirectedSheafNetwork",
    "residual": "topo_sheaf.nn:ResidualNSD",
    "identity": "topo_sheaf.nn.models.controls:IdentityNSD",
    "mlp": "topo_sheaf.nn:MLP",
    "mixed": "topo_sheaf.interop:MixedNetwork",
    "gcn": "topo_sheaf.interop:GCN",
}

# The data and the task decide these parameters, so they are no settings.
_FROM_THE_TASK = ("in_channels", "out_channels", "edge_channels", "reference_channels", "pool")


class Setting(NamedTuple):
    """A setting's type, made only of what JSON can hold, and its default."""

    kind: Any
    default: Any


def model_class(model: str) -> Any:
    """Import the class of the model with this name."""
    check_option("model", model, MODELS)
    return resolve_name(MODELS[model])


def model_settings(model: str) -> dict[str, Setting]:
    """Return the parameters of a model's constructor that can be given as plain data.

    Examples
    --------
    >>> model_settings("polynomial")["degree"]
    Setting(kind=<class 'int'>, default=3)
    """
    return dict(_settings(model_class(model)))


@functools.cache
def _settings(constructor: Any) -> dict[str, Setting]:
    """Read the settings. One without a usable annotation has the type that other models give it."""
    settings = {}
    for name, (kind, default) in _declared(constructor).items():
        if kind is inspect.Parameter.empty:
            others = (_declared(model_class(model)).get(name, (kind,))[0] for model in MODELS)
            kind = next((other for other in others if other is not kind), type(default))
        if (kind := _plain_part(kind)) not in (None, NoneType) and name not in _FROM_THE_TASK:
            settings[name] = Setting(kind, default)
    return settings


def _declared(constructor: Any) -> dict[str, tuple[Any, Any]]:
    """Return each parameter's annotation, or `empty` if it cannot be read, and its default."""
    declared = {}
    for each in inspect.signature(constructor).parameters.values():
        kind = each.annotation
        if isinstance(kind, str):
            holder = SimpleNamespace(__annotations__={"kind": kind})
            try:
                kind = get_type_hints(holder, vars(sys.modules[constructor.__module__]))["kind"]
            except NameError:  # It names something that only type checkers import.
                kind = each.empty
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            declared[each.name] = kind, each.default
    return declared


def _plain_part(kind: Any) -> Any:
    """Return the part of a type that JSON can hold, with sequences as tuples, or None."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        parts = [part for part in map(_plain_part, arguments) if part is not None]
        return functools.reduce(operator.or_, parts) if parts else None
    if origin in (Sequence, tuple, list):
        item = _plain_part(arguments[0])
        return item and tuple[item, ...]  # type: ignore[valid-type]
    return kind if origin is Literal or kind in (bool, int, float, str, NoneType) else None


def model_with(name: str, first: Iterable[str] = ()) -> str | None:
    """Return a model that has the setting `name`, trying those in `first` before the others."""
    return next((model for model in (*first, *MODELS) if name in model_settings(model)), None)


def setting_help(model: str, name: str) -> str:
    """Return the description of a setting in a NumPy docstring.

    That of the model is tried first, then those of its `layer_type`, and then the other models'.
    """
    own = model_class(model)
    layer = getattr(own, "layer_type", None)
    for source in (own, layer, *getattr(layer, "__mro__", ()), *own.__mro__):
        if text := _described(source).get(name):
            return text
    return next(filter(None, (_described(model_class(m)).get(name) for m in MODELS)), "")


@functools.cache
def _described(source: Any) -> dict[str, str]:
    """Map each parameter that has an entry of its own to its description, as plain text."""
    from docstring_parser import numpydoc

    entries = numpydoc.parse(source.__doc__ or "").params
    return {
        entry.arg_name: re.sub(r"\s+", " ", (entry.description or "").replace("`", ""))
        for entry in entries
        if entry.args[0] == "param"
    }
