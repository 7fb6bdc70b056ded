"""What a stack must know of a TopoModelX layer."""

from collections.abc import Callable
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple, NoReturn

import torch
from torch import nn

from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.wiring import Wiring
from topo_sheaf.nn.resetting import reset_parts


def reset_module(module: nn.Module) -> None:
    """Draw new weights with the module's own method or, if it has none, with those of its parts."""
    reset_parts(nn.ModuleList([module]))


class Adapter(NamedTuple):
    """How to build and call one of TopoModelX's layers, without importing it beforehand.

    Attributes
    ----------
    path : str
        The module below ``topomodelx.nn`` and the class, with a colon between them.
    arguments : callable
        Gives the constructor's arguments, from the width and the highest rank.
    wiring : callable
        Gives the `Wiring` of a built layer.
    options : dict, optional
        The constructor's keyword arguments.
    reset : callable
        Draws new weights for a built layer.
    """

    path: str
    arguments: Callable[[int, int], tuple[Any, ...]]
    wiring: Callable[[Any], Wiring]
    options: dict[str, Any] | None = None
    reset: Callable[[nn.Module], None] = reset_module

    @property
    def qualified_name(self) -> str:
        """The full name of the module and that of the class, with a colon between them."""
        return f"topomodelx.nn.{self.path}"

    def build(self, channels: int, max_rank: int) -> nn.Module:
        """Build the layer, with fresh weights."""
        arguments = self.arguments(channels, max_rank)
        if find_spec("topomodelx") is None:
            raise ModuleNotFoundError(
                f"{self.path.partition(':')[2]} comes from TopoModelX, which is not installed. "
                "Run: pip install --no-deps topomodelx",
                name="topomodelx",
            )
        layer = resolve_name(self.qualified_name)(*arguments, **(self.options or {}))
        self.reset(layer)  # SCoNe's constructor leaves its weights unset.
        return layer


def refused(path: str, reason: str) -> Adapter:
    """Describe a layer that cannot be stacked, whether it is given by name or as a module."""

    def refuse(*_: Any) -> NoReturn:
        name = path.partition(":")[2]
        raise ValueError(f"{name} cannot be stacked: {reason}. Call it on its own.")

    return Adapter(path, refuse, refuse)


def on_device(layer: Any, matrices: Matrices) -> Callable[..., Any]:
    """Prepare a layer that makes tensors of torch's default dtype on the default device."""
    if matrices.dtype != torch.get_default_dtype():
        raise ValueError(
            f"{type(layer).__name__} computes in torch's default dtype, "
            f"{torch.get_default_dtype()}, but the stack has {matrices.dtype}: convert the stack, "
            f"or call torch.set_default_dtype({matrices.dtype})."
        )

    def run(*arguments: Any) -> Any:
        with matrices.complex.device:
            return layer(*arguments)

    return layer if matrices.complex.device == torch.get_default_device() else run
