"""What a stack must know of a TopoModelX layer."""

from collections.abc import Callable
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

from torch import nn

from topo_sheaf.interop.wiring import Wiring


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
    """

    path: str
    arguments: Callable[[int, int], tuple[Any, ...]]
    wiring: Callable[[Any], Wiring]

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
        layer = resolve_name(self.qualified_name)(*arguments)
        layer.reset_parameters()  # SCoNe's constructor leaves its weights unset.
        return layer
