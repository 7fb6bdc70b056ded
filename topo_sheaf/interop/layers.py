"""The layers that a stack knows by name, and the wiring of any layer."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import nn

from topo_sheaf import nn as ours
from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.interop import topomodelx
from topo_sheaf.interop.matrices import Form, Matrices
from topo_sheaf.interop.topomodelx.adapter import Adapter, reset_module
from topo_sheaf.interop.topomodelx.sheaf_cwn import SheafCWNLayer
from topo_sheaf.interop.wiring import Wiring, by_rank, parameters_of, wiring_by_name
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.options import Maps

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

Layer = str | nn.Module | tuple[nn.Module, Wiring | str]


class _Entry(NamedTuple):
    build: Callable[..., nn.Module]
    wiring: Wiring | str | None = None

    @property
    def settings(self) -> set[str]:
        """The names of the parameters of `build`."""
        return set(inspect.signature(self.build).parameters)


def _sheaf_hsn(
    channels: int, max_rank: int, stalk_dim: int, maps: Maps, edge_channels: int
) -> nn.Module:
    return ours.SheafHSNLayer(
        channels, stalk_dim, maps, max_rank=min(max_rank, 2), centred=True,
        edge_channels=edge_channels,
    )  # fmt: skip


_FOLLOWING_ARCS = {
    "in_out": _Entry(ours.InOutSheafLayer),
    "phase": _Entry(ours.PhaseSheafLayer),
    "directed_cooperative": _Entry(ours.CooperativeSheafLayer),
    "copresheaf": _Entry(ours.CopresheafLayer),
}
_BUILT_IN = {
    "sheaf": _Entry(ours.SheafDiffusionLayer),
    "sheaf_conv": _Entry(ours.SheafConvLayer),
    "continuous": _Entry(ours.ContinuousDiffusionLayer),
    "attention": _Entry(ours.SheafAttentionLayer),
    "polynomial": _Entry(ours.PolynomialSheafLayer),
    "bundle": _Entry(ours.BundleLayer),
    "cooperative": _Entry(partial(ours.CooperativeSheafLayer, directed=False)),
    "residual": _Entry(ours.ResidualSheafLayer),
    "simplicial_sheaf": _Entry(ours.SimplicialSheafLayer),
    **_FOLLOWING_ARCS,
    "hypergraph_sheaf": _Entry(ours.HypergraphSheafLayer),
    "sheaf_hsn": _Entry(_sheaf_hsn),
    "hsn": _Entry(ours.HSNLayer),
    **{name: _Entry(adapter.build) for name, adapter in topomodelx.LAYERS.items()},
}
_WITH_A_SHEAF = (
    ours.GraphLayer,
    ours.ResidualSheafLayer,
    ours.SimplicialSheafLayer,
    ours.HypergraphSheafLayer,
)
_REGISTERED: dict[str, _Entry] = {}
_ADAPTERS = {each.qualified_name: each for each in topomodelx.LAYERS.values()}


def layer_names() -> list[str]:
    """List the names that a `Stack` accepts."""
    return [*_BUILT_IN, *_REGISTERED]


def register_layer(
    name: str, build: Callable[..., nn.Module], wiring: Wiring | str | None = None
) -> None:
    """Let stacks build a layer of your own by name. Registering a name again replaces it.

    Parameters
    ----------
    name : str
        A name that no built-in layer has.
    build : callable
        A class or function that is given the width, and those of `max_rank`, `stalk_dim`, `maps`,
        `fixed`, `signed`, `dropout` and `edge_channels` that it names.
    wiring : Wiring or str, optional
        The layer's arguments, unless the names of its ``forward``'s parameters tell.
    """
    if not (isinstance(name, str) and name.isidentifier()) or name in _BUILT_IN:
        raise ValueError(
            f"Cannot register {name!r}: give a name of letters, digits and underscores that is "
            f"none of {', '.join(_BUILT_IN)}."
        )
    if isinstance(build, nn.Module) or not callable(build):
        raise TypeError(
            f"build must be a class or a function of the width, but got a {type(build).__name__}. "
            "A layer that is already built goes straight into the stack's list."
        )
    _REGISTERED[name] = _Entry(build, wiring)


def split_names(layers: str) -> list[str]:
    """Split text such as ``"sheaf,hsn"`` into the names of layers."""
    return layers.replace(",", " ").split()


def settings_taken(layers: str) -> set[str]:
    """Name the settings that any of these layers takes.

    Examples
    --------
    >>> "maps" in settings_taken("sheaf,hsn"), "maps" in settings_taken("hsn,sccn")
    (True, False)
    """
    return set().union(*(_entry(name).settings for name in split_names(layers)))


def follows_arcs(layers: str) -> bool:
    """Tell whether any of these built-in layers reads the directions of the edges."""
    return not _FOLLOWING_ARCS.keys().isdisjoint(split_names(layers))


def _entry(name: str) -> _Entry:
    check_option("layer", name, layer_names())
    return (_BUILT_IN | _REGISTERED)[name]


def resolve(
    layer: Layer, channels: int | None, settings: Mapping[str, Any]
) -> tuple[nn.Module, Wiring | None]:
    """Turn an item of a stack's list into a module and its wiring."""
    module: Any = layer
    wiring = None
    if isinstance(layer, str):
        entry = _entry(layer)
        if channels is None:
            raise ValueError(
                f"The layer {layer!r} is given by name, so pass its width as channels."
            )
        taken = {name: settings[name] for name in entry.settings & settings.keys()}
        module, wiring = entry.build(channels, **taken), entry.wiring
    elif isinstance(layer, tuple) and len(layer) == 2:
        module, wiring = layer
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"A layer is a name, a torch.nn.Module or a pair (module, wiring), but got {module!r}."
        )
    if wiring is None:
        return module, wiring_of(module)
    return module, wiring if isinstance(wiring, Wiring) else Wiring(wiring)


def sheaves_of(module: nn.Module, features: Any, cx: Complex) -> list["Sheaf"]:
    """Return the sheaves that a layer or a model learns from its input, if it learns any."""
    if callable(sheaves := getattr(module, "sheaves", None)):
        return sheaves(features, cx)
    if isinstance(module, _WITH_A_SHEAF):
        return [module.sheaf(features, cx)]
    return []


def _adapters_of(layer: nn.Module) -> Iterator[tuple[Any, Adapter]]:
    """Yield those of TopoModelX's classes that the layer is an instance of, with their adapters."""
    for base in type(layer).__mro__:
        if adapter := _ADAPTERS.get(f"{base.__module__}:{base.__name__}"):
            yield base, adapter


def reset_layer(layer: nn.Module) -> None:
    """Draw new weights for any layer, even one of TopoModelX's whose own method fails."""
    next((adapter.reset for _, adapter in _adapters_of(layer)), reset_module)(layer)


def wiring_of(layer: nn.Module) -> Wiring | None:
    """Work out how to call a layer. None means that it takes a lone tensor, as ``ReLU`` does."""
    parameters = parameters_of(layer.forward)
    for base, adapter in _adapters_of(layer):
        if type(layer).forward is base.forward:
            return adapter.wiring(layer)
        if len(parameters) == len(parameters_of(base.forward)):
            wiring = adapter.wiring(layer)  # The subclass's code may need real tensors.
            return replace(wiring, form="normalized") if wiring.form == "operator" else wiring
    if isinstance(layer, ours.SimplicialSheafLayer | ours.SimplicialSheafNetwork):
        return _on_every_rank(by_rank("x", layer.ranks), layer.max_rank)
    if isinstance(layer, ours.SimplicialNodeClassifier):
        return _on_every_rank("x_0", layer.max_rank)
    if isinstance(layer, ours.CopresheafLayer | ours.CopresheafNetwork):
        features = "x_0" if isinstance(layer, Network) else by_rank("x", layer.ranks)
        return Wiring((features, f"chain_{layer.max_rank}"), skip=True)
    if isinstance(layer, ours.HypergraphSheafLayer | ours.HypergraphSheafNetwork):
        domain = "whole_complex" if layer.edge_channels else "incidence_1, weight_1"
        writes = [0] if isinstance(layer, Network) else [0, 1]
        return Wiring(f"x_0, {domain}", "plain", writes, skip=True)
    if isinstance(layer, SheafCWNLayer):
        arguments = "x_0, x_1, x_2, adjacency_0?, incidence_2, incidence_1.T"
        return Wiring(arguments, "plain", writes=[1], skip=True)
    if isinstance(layer, ours.GraphLayer | ours.ResidualSheafLayer | Network):
        return _self_normalizing(layer)
    if isinstance(layer, ours.HSNLayer):
        form: Form = "operator" if type(layer).forward is ours.HSNLayer.forward else "normalized"
        return replace(wiring_by_name(layer), form=form, signed=False)
    if len(parameters) == 1 and not parameters[0].name.startswith("x_"):
        return None
    return wiring_by_name(layer)


def _on_every_rank(features: str | Mapping[str, str], max_rank: int) -> Wiring:
    incidences = by_rank("incidence", range(1, max_rank + 1))
    return Wiring(
        (features, incidences, {"rank_0": "adjacency_0?"}), "plain", skip=True, prepare=_on_edges
    )


def _self_normalizing(layer: nn.Module) -> Wiring:
    """Wire our layers and models on nodes, which take a complex's own matrices."""
    arguments = {name: name for name in wiring_by_name(layer).names}
    defaults = {p.name: p.default for p in parameters_of(layer.forward)}
    if defaults.get("adjacency_0", ...) is None:
        arguments["adjacency_0"] = "adjacency_0?"
    reads_features = getattr(layer, "edge_channels", 0)
    if reads_features or getattr(layer, "follows_arcs", False):
        arguments["incidence_1"] = "edge_graph" if reads_features else "directed_graph"
        arguments.pop("adjacency_0", None)
    if getattr(layer, "max_rank", 2) < 2:
        arguments.pop("incidence_2", None)
    skip = not isinstance(layer, ours.SheafHSNLayer)
    return Wiring(arguments, "plain", skip=skip, prepare=_on_edges)


def _on_edges(layer: nn.Module, matrices: Matrices) -> nn.Module:
    if not matrices.complex.is_oriented:
        raise matrices.complex.structure.no_edges(type(layer).__name__)
    return layer
